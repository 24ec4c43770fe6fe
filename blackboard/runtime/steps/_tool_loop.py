"""`Loop[T]`: a model chooses between tools until it has an answer."""

import json
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from ...actions import ActionSpec
from ...board import (
    AuthorityError,
    BlackboardError,
    InputError,
    Loop,
    Message,
    ModelError,
    StepError,
    validate_count,
)
from ...gate import typed
from ...memory._claims import Claim
from ...models import Dialogue, FinalAnswer, TooManyRounds, Turn, converse, history_in, turns_of
from ...tools import Tool, undeclared_tool
from .._calls import Call, accept
from .._outcomes import Ending, Waiting
from ..drivers import Task
from ..journal import read_state, rows
from ._functions import gather, newly_read, raise_unless_it_ran, start
from ._interface import StepRuntime
from ._invocation import Completed, Errored, Parked
from ._stored_prompts import from_store, to_store
from ._toolbox import LoopTools
from ._transcript import HandedOver, JournalledPartner, MustWait

ROUNDS = 25
_STORED_OPTIONS = ("system", "role", "max_tokens", "context_tokens", "settings")


def tool_loop(rt: StepRuntime, call: Call[ActionSpec]) -> Waiting[Ending | None]:
    if rt.state.open is None:
        rt.recorder.open(call)
    match (yield from run_loop(rt, call)):
        case Parked(ending):
            return ending
        case Errored(error):
            rt.fail(call, error)
        case Completed(result, claims):
            yield from rt.commit(call, result, claims, grants=grants_used(rt, call))
    return None


def grants_used(rt: StepRuntime, call: Call) -> list[str]:
    """The step's own, and those that its tools were given and that still stand."""
    known = rt.state.grants
    given = (id for row in rt.state.current.results.values() for id in row.grants)
    return sorted({*rt.recorder.nearest_grants(call), *known.among(given, known.held)})


def run_loop(
    rt: StepRuntime, call: Call[ActionSpec], item: int = 0, extra: Callable[..., Any] | None = None
) -> Waiting[Completed | Errored | Parked]:
    """From the step's function to its answer. Under `refine=`, `item` and `extra` are the draft's."""
    current = rt.state.current
    while True:
        try:
            return (yield from _from_the_start(rt, call, partial(start, rt, call, None, item, extra)))
        except MustWait as waiting:
            return Parked(waiting.ending)
        except _FunctionFailed as failed:
            error = failed.error
        except (ModelError, InputError, StepError, AuthorityError) as raised:
            error = raised
        raise_unless_it_ran(error)
        # The function's own failures have been retried already.
        if not current.transcript or current.has_acted or current.restarts >= call.spec.retry:
            return Errored(error)
        rt.meter.require("tokens", "dollars", "seconds")
        rt.journal.append(rows.LoopDropped(node=call.node, step=call.spec.name))
        call.attempts = max(call.attempts, current.restarts + 1)


class _FunctionFailed(Exception):
    def __init__(self, error: Exception) -> None:
        self.error = error


def _from_the_start(
    rt: StepRuntime, call: Call[ActionSpec], start_function: Callable[[], Task]
) -> Waiting[Completed]:
    deadline = call.spec.timeout and time.monotonic() + call.spec.timeout
    transcript = rt.state.current.transcript
    undeclared: list[Tool] = []
    function = None
    turns = None
    # Tools that the function itself supplies can only be had by calling it again.
    if not transcript or transcript[0].content["undeclared"]:
        function = yield from rt.tasks.wait_for(start_function())
        claims = gather(rt, call, function)
        if function.error:
            raise _FunctionFailed(function.error)
        if not (transcript or isinstance(function.value, Loop)):
            return Completed(accept(call.spec, function.value, call.advised, rt.graph.classes), claims)
        undeclared = _undeclared(call.spec, function.value)
        if not transcript:
            turns = yield from _begin(rt, call, function.value, bool(undeclared), list(claims))
        claims.clear()
    answer = yield from _converse(LoopTools(rt, call, undeclared, function), turns, deadline)
    call.used_a_model = True
    return Completed(accept(call.spec, answer, call.advised, rt.graph.classes))


def critique_text(critique: rows.Round) -> str:
    """All that a later draft adds to a transcript that holds effects."""
    data = json.dumps(critique.content[0]["data"], ensure_ascii=False)
    return f"A reviewer has criticised that answer: {data}\nGive a better one. What has been done stays done."


def _undeclared(spec: ActionSpec, loop: object) -> list[Tool]:
    declared = [tool.body.call for tool in spec.tools]
    given = loop.options.get("tools", ()) if isinstance(loop, Loop) else ()
    if not isinstance(given, Iterable):
        raise InputError(f"Loop's tools= is {given!r}. Pass a list of functions.")
    return [undeclared_tool(function) for function in given if function not in declared]


def _begin(
    rt: StepRuntime, call: Call[ActionSpec], loop: Loop[Any], undeclared: bool, claims: Sequence[Claim]
) -> Waiting[list[Turn]]:
    spec = call.spec
    assert spec.loop
    turns = turns_of(loop.prompt)
    # It raises for a mistaken option, before that is on record.
    Dialogue(rt.host.world.models(None), spec.loop.answer, turns, loop.options)
    rounds = validate_count(loop.options.get("max_rounds", spec.loop.max_rounds or ROUNDS), "max_rounds=")
    options = {name: value for name, value in loop.options.items() if name in _STORED_OPTIONS}
    history = history_in(loop.prompt)
    content = {**to_store(turns, history), "options": options, "undeclared": undeclared}
    converses = rt.thread is not None and (history is not None or spec.loop.answer is Message)
    row = rows.LoopStarted(
        node=call.node,
        step=spec.name,
        rounds=rounds,
        read=newly_read(call),
        converses=converses,
        content=content,
    )
    yield from rt.recorder.keep(call, row, claims)
    return turns


def _converse(tools: LoopTools, turns: list[Turn] | None, deadline: float | None) -> Waiting[Any]:
    """`turns` is None if the loop began before the run was resumed."""
    spec = tools.call.spec
    first = tools.rt.state.current.transcript[0]
    assert spec.loop and isinstance(first, rows.LoopStarted)
    turns = turns or from_store(tools.rt, first.content)
    dialogue = _Dialogue(tools.rt.host.world.models(None), spec.loop.answer, turns, first.content["options"])
    dialogue.has_whole_thread = (
        first.content.get("whole", False) and not tools.rt.state.current.transcript[1:]
    )
    partner = JournalledPartner(tools, deadline)
    try:
        answer = yield from converse(dialogue, partner, first.rounds)
        while critique := partner.next_critique():
            dialogue.go_on(Turn("user", critique_text(critique)))
            answer = yield from converse(dialogue, partner, first.rounds)
        return answer
    except HandedOver as handed:
        return _answer_of(tools, handed.row)
    except TooManyRounds:
        raise StepError(
            f"{spec.name} still called tools after {first.rounds} rounds. Raise max_rounds=, or give it a smaller task."
        ) from None


def _answer_of(tools: LoopTools, handoff: rows.ToolResult) -> Any:
    rt = tools.rt
    id = rt.state.children.of(handoff.node)[handoff.item].id
    made = rt.journal.read(lambda tx: read_state(tx, id)).result
    wanted = {outs[0].slot for outs in tools.call.spec.outcomes if outs}
    entry = next(entry for entry in made if not wanted.isdisjoint(entry.facts))
    return typed(entry, rt.graph.children[handoff.tool].classes)


class _Dialogue(Dialogue):
    def take(self, turn: Turn) -> FinalAnswer | None:
        """This runs the validators of the user's class. The reply is on record, so an error must end the step."""
        try:
            return super().take(turn)
        except BlackboardError:
            raise
        except Exception as error:
            raise StepError(
                f"Reading the model's answer raised {error!r}. Have a validator raise ValueError to ask for a repair."
            ) from error
