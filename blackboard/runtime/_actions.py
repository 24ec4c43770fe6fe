"""Perform an action: once, once per item, or in rounds with a critic."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from ..actions import SKIPS_A_PERSON, Function, Kind, Param, fingerprint
from ..board import AuthorityError, BlackboardError, NotPerformed, StepError, Wait, fact, unpack
from ..governance import Terms, close, find, terms_of
from ..memory import Claim
from ._asking import ask_for_value, parked, put_question, read_answer, withdraw
from ._calls import Call, Result, accept, arguments, packed, readable
from ._confirming import arguments_shown, confirm, confirmation_stands
from ._context import StepContext, idempotency_key
from ._outcomes import Ending
from ._recording import begin, commit, describe_error, fail, hold_open, is_governed, remembering
from ._ways_round import watched
from ._workers import Attempt, NotStarted, Task

if TYPE_CHECKING:
    from ._engine import Engine


def make_task(
    engine: "Engine",
    call: Call,
    function: Function,
    item: int = 0,
    extra: Callable[[Param], Any] | None = None,
) -> Task:
    spec = call.spec

    def prepare(attempt: Attempt) -> Callable[[], Any]:
        context = attempt.context = StepContext(engine, call, attempt, item)

        def supply(param: Param) -> Any:
            match param.kind:
                case Kind.CONTEXT:
                    return context
                case Kind.SERVICE:
                    return engine.host.service(param.cls)
                case Kind.RECALL:
                    return context._reader()
                case Kind.ADVICE:
                    return [
                        v for one in (call.advice or {})[param.key] if (v := readable(one, param)) is not None
                    ]
            return extra and extra(param)

        if spec.effect or call.grants or (call.advised and not call.begun):
            with engine.journal.writing(audited=is_governed(call)) as tx:
                begin(engine, tx, call, acting=spec.effect)
                if spec.effect:
                    hold_open(engine, call)
                    engine.journal.add(
                        "began", call.node, {"step": spec.name, "item": item, "grants": sorted(call.grants)}
                    )
        bound = partial(
            function.call, **arguments(function, call.entries, engine.graph.classes, supply, item)
        )
        return watched(bound, engine.watch(spec.name, fatal=not spec.effect))

    return Task(spec.name, prepare, function.is_async, spec.retry, spec.timeout, spec.effect, call.advised)


def gather(call: Call, task: Task) -> list[Claim]:
    """Note what the finished task recalled, and return what it asked to remember."""
    context: StepContext | None = task.attempt.context
    if context and context._recall:
        call.note(list(context._recall._seen.values()))
    return context._claims if context else []


def act(engine: "Engine", call: Call, started: Task | None) -> Ending | None:
    """One move on an action. While its step stays open, the loop comes back for the next."""
    spec, current = call.spec, engine.state.open
    asked = current.request.facts["kind"] if current and current.request else None
    if asked == "value":
        return _take_value(engine, call)
    if asked == "outcome":
        return _take_outcome(engine, call)
    agreed = not spec.confirm or (call.confirmed and confirmation_stands(engine, call))
    if current and current.doubted and not (spec.idempotent and agreed):
        return _ask_outcome(engine, call, min(current.doubted), "its result was never recorded")
    if not agreed:
        return confirm(engine, call)
    if spec.critic:
        _refine(engine, call, spec.critic)
        return None
    return _fan_out(engine, call) if spec.each else _once(engine, call, started)


def _start(engine: "Engine", call: Call, item: int) -> Task:
    task = make_task(engine, call, call.spec.body, item)
    task.doubted = bool(engine.state.open and item in engine.state.open.doubted)
    return engine.workers.start(task)


def _outcome(engine: "Engine", call: Call, task: Task) -> Result | Exception:
    try:
        return task.error or accept(
            call.spec, task.value, call.advised and not call.spec.gated, engine.graph.classes
        )
    except BlackboardError as error:
        return error


def _in_doubt(task: Task, error: Exception) -> bool:
    """Only an effect that never started, or said every time that it did nothing, is known not to have happened."""
    return task.effect and (task.doubted or not isinstance(error, NotPerformed | NotStarted))


def _once(engine: "Engine", call: Call, started: Task | None) -> Ending | None:
    task = started or _start(engine, call, 0)
    engine.wait_for(task)
    if task.error and task.disturbed and not call.advised and not call.spec.effect:
        # A failure opens another route, so it counts only if no advised step could have caused it.
        engine.workers.wait_for_advised()
        engine.wait_for(task := _start(engine, call, 0))
    claims = gather(call, task)
    if isinstance(task.value, Wait) and call.spec.waits:
        return ask_for_value(engine, call, task.value, claims)
    if call.spec.waits and not call.spec.waits_optionally and not task.error:
        _note_skipped_wait(engine, call)
    result = _outcome(engine, call, task)
    if isinstance(result, Result):
        commit(engine, call, result, claims)
    elif _in_doubt(task, result):
        return _ask_outcome(engine, call, 0, result)
    else:
        _give_up(engine, call, result)
    return None


def _note_skipped_wait(engine: "Engine", call: Call) -> None:
    """It declares only `Wait[T]` and returned a `T`, which `check()` could not foresee."""
    effect = engine.graph.unconfirmed_effect_after.get(
        call.spec.name, "an effect" if engine.feeds_effect else None
    )
    if effect and call.advised and not call.spec.gated:
        with suppress(AuthorityError):
            engine.watch(call.spec.name)(SKIPS_A_PERSON.format(effect=effect))


def _give_up(engine: "Engine", call: Call, error: Exception) -> None:
    if isinstance(error, NotStarted):
        raise error
    fail(engine, call, error)


def _fan_out(engine: "Engine", call: Call) -> Ending | None:
    spec = call.spec
    assert spec.each
    total = len(call.entries[spec.each.fact].value or ())
    with engine.journal.writing(audited=is_governed(call)) as tx:
        begin(engine, tx, call)
        hold_open(engine, call)
    current = engine.state.open
    assert current
    todo = deque(n for n in range(total) if n not in current.items)
    running: dict[Task, int] = {}
    errors: dict[int, Exception] = {}
    while running or (todo and not errors and not engine.workers.closing):
        while todo and not errors and not engine.workers.closing and len(running) < engine.host.concurrency:
            running[_start(engine, call, todo[0])] = todo[0]
            todo.popleft()
        engine.workers.wait(lambda: any(task.finished for task in running))
        for task in [task for task in running if task.finished]:
            item, claims, result = running.pop(task), gather(call, task), _outcome(engine, call, task)
            if isinstance(result, Result):
                _keep_item(engine, call, item, result, claims)
                continue
            errors[item] = result
            if spec.effect and not _in_doubt(task, result):
                engine.journal.append("answered", call.node, {"item": item})
    if current.doubted:
        first = min(current.doubted)
        return _ask_outcome(engine, call, first, errors.get(first, "its result was never recorded"))
    if errors:
        _give_up(engine, call, errors[min(errors)])
    elif not todo:
        commit(engine, call, Result(0, [], [out.facts for out in spec.results[0]]), items=total)
    return None


def _keep_item(engine: "Engine", call: Call, item: int, result: Result, claims: list[Claim]) -> None:
    values = [one for value in result.values for one in (value if isinstance(value, list) else [value])]
    with remembering(engine, call, claims, even_if_stopped=call.spec.effect):
        engine.journal.add("item", call.node, {"item": item, **_newly_read(call)}, values)


def _newly_read(call: Call) -> dict[str, Any]:
    fresh = {id: call.read[id] for id in list(call.read)[call.journalled :]}
    call.journalled = len(call.read)
    return {"read": fresh} if fresh else {}


def _ask_outcome(engine: "Engine", call: Call, item: int, cause: Exception | str) -> Ending:
    spec = call.spec
    if isinstance(cause, NotStarted):
        cause = "a grant behind it ended before it could be retried"
    elif isinstance(cause, Exception):
        engine.error, cause = cause, describe_error(cause)
    expects = [[fact(out.cls, many=out.many) for out in outs] for outs in spec.outcomes]
    content = {
        "question": f"Did {spec.name} (key {idempotency_key(call, item)}) happen? Its outcome is unknown: {cause}",
        **arguments_shown(call, engine.graph.classes, item).content,
    }
    with engine.journal.writing(audited=True) as tx:
        put_question(engine, tx, call, "outcome", Terms(spec.confirm, expects=expects), content, item=item)
    return parked(engine)


def _take_value(engine: "Engine", call: Call) -> Ending | None:
    answer, spec = read_answer(engine), call.spec
    assert spec.waits
    late = StepError(f"{spec.name} got no {spec.waits.slot}: its request is {answer.state}.")
    if answer.state in ("open", "answered") and _asks_someone_else(engine, call, answer.request):
        withdraw(engine, call, answer.request)
    elif answer.state == "open":
        return parked(engine)
    elif answer.state == "answered":
        commit(
            engine,
            call,
            Result(spec.outcomes.index((spec.waits,)), answer.given["values"], [spec.waits.facts]),
        )
    elif spec.effect:
        return _ask_outcome(engine, call, 0, late)
    else:
        fail(engine, call, late)
    return None


def _asks_someone_else(engine: "Engine", call: Call, request: str) -> bool:
    """Whether changed code would wait for another role. Only running the step can tell, so an effect is not asked."""
    assert engine.state.open
    code = fingerprint([call.spec.body.call])
    if call.spec.effect or engine.state.open.code in (None, code):
        return False
    engine.wait_for(task := _start(engine, call, 0))
    if isinstance(task.error, NotStarted):
        raise task.error
    if isinstance(task.value, Wait) and task.value.to != _role_asked(engine, request):
        return True
    engine.journal.append("rejudged", call.node, {"code": fingerprint([call.spec.body.call])})
    return False


def _role_asked(engine: "Engine", request: str) -> str | None:
    with engine.host.db.read() as tx:
        return terms_of(find(tx, request)).role


def _take_outcome(engine: "Engine", call: Call) -> Ending | None:
    assert engine.state.open and engine.state.open.request
    item, answer, spec = engine.state.open.request.facts["item"], read_answer(engine), call.spec
    if _role_asked(engine, answer.request) != spec.confirm:
        with engine.journal.writing(audited=True) as tx:
            close(tx, answer.request, "withdrawn")
        return _ask_outcome(engine, call, item, "another role must now say")
    if answer.state == "open":
        return parked(engine)
    if answer.state != "answered":
        return _ask_outcome(engine, call, item, "the earlier request was withdrawn")
    if answer.given["happened"]:
        outcome = answer.given["outcome"]
        result = Result(outcome, answer.given["values"], [out.facts for out in spec.outcomes[outcome]])
        if not spec.each:
            commit(engine, call, result)
            return None
        _keep_item(engine, call, item, result, [])
    elif not answer.given["retry"] and engine.state.open.doubted == {item}:
        fail(engine, call, NotPerformed(f"A person said that {spec.name} did not happen."))
        return None
    engine.journal.append("answered", call.node, {"item": item})
    return None


def _refine(engine: "Engine", call: Call, critic: Function) -> None:
    """Rounds alternate a draft and its critique. The step is one action, however many it takes."""
    spec, [[output]] = call.spec, call.spec.outcomes
    with engine.journal.writing(audited=is_governed(call)) as tx:
        begin(engine, tx, call)
        hold_open(engine, call)
    assert engine.state.open
    rounds, feedback = engine.state.open.rounds, next(p.cls for p in spec.params if p.kind is Kind.FEEDBACK)

    def latest(param: Param) -> BaseModel | None:
        mine = rounds[param.kind is Kind.FEEDBACK :: 2]
        return unpack(mine[-1].content[0], param.cls, engine.graph.classes) if mine else None

    while len(rounds) < 2 * spec.max_rounds and not (rounds and rounds[-1].facts["accepted"]):
        engine.check_budget("seconds", "tokens", "dollars")
        drafting = len(rounds) % 2 == 0
        task = engine.workers.start(
            make_task(engine, call, spec.body if drafting else critic, len(rounds), latest)
        )
        engine.wait_for(task)
        claims = gather(call, task)
        result = _outcome(engine, call, task) if drafting else _critique(engine, critic, feedback, task)
        if isinstance(result, Exception):
            _give_up(engine, call, result)
            return
        with remembering(engine, call, claims):
            engine.journal.add(
                "round", call.node, {"accepted": not result.values, **_newly_read(call)}, result.values
            )
    summary = {"round": len(rounds) - 2, "accepted": rounds[-1].facts["accepted"]}
    commit(engine, call, Result(0, [], [output.facts]), **summary)


def _critique(engine: "Engine", critic: Function, cls: type[BaseModel], task: Task) -> Result | Exception:
    if task.error or task.value is None:
        return task.error or Result(0, [], [])
    if not isinstance(task.value, cls):
        return StepError(
            f"{critic.name} returned {type(task.value).__name__}. Return {cls.__name__} or None."
        )
    try:
        return Result(0, [packed(task.value, engine.graph.classes)], [])
    except BlackboardError as error:
        return error
