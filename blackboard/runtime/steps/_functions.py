"""Call a step's function: bind its arguments, start it, and take what it made."""

from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Any

from ...actions import Function, Kind, Param
from ...board import BlackboardError, NotPerformed, Shortlist, watched
from ...memory._claims import Claim
from .._calls import Call, Result, accept, arguments, readable
from .._outcomes import NotStarted
from ..drivers import Attempt, Skipped, Task
from ..journal import rows
from ._context import StepContext, recall_for
from ._interface import StepRuntime
from ._shown import arguments_shown


def start(
    rt: StepRuntime,
    call: Call,
    function: Function | None = None,
    item: int = 0,
    extra: Callable[[Param], Any] | None = None,
    as_of: datetime | None = None,
) -> Task:
    """`extra` supplies a candidate, a draft or a critique. `as_of` stands in for the clock."""
    spec, function = call.spec, function or call.spec.body

    def prepare(attempt: Attempt) -> Callable[[], Any]:
        call.began = call.began or rt.host.db.now()
        context = StepContext(rt, call, attempt, item, as_of)

        def supply(param: Param) -> Any:
            match param.kind:
                case Kind.CONTEXT:
                    return context
                case Kind.SERVICE:
                    return rt.host.service(param.cls)
                case Kind.RECALL:
                    return recall_for(rt, call, attempt, item)
                case Kind.ADVICE:
                    values = (readable(record, param) for record in (call.advice or {})[param.key])
                    kind = Shortlist if (call.node, param.key) in rt.state.limited else list
                    return kind(value for value in values if value is not None)
            return extra and extra(param)

        rt.recorder.start(call, item, partial(arguments_on_record, rt, call, item))
        if rt.tape and (recorded := rt.tape.instead_of(rt.graph, call, item)):
            return recorded
        bound = partial(function.call, **arguments(function, call.entries, rt.graph.classes, supply, item))
        return watched(bound, rt.watch(spec.name, not spec.effect))

    began = rt.state.open is not None and item in rt.state.open.outcome_unknown
    unknown = bool(spec.effect and (call.began_before if call.start_recorded else began))
    return rt.tasks.start(
        Task(spec, prepare, function.is_async and not rt.tape, call.advised, outcome_unknown=unknown)
    )


def arguments_on_record(rt: StepRuntime, call: Call, item: int) -> Any:
    """An effect action's arguments are journalled where a guard or a thread may come to need them."""
    wanted = call.spec.effect and not call.within and (rt.guarded or rt.state.start.turn)
    return arguments_shown(call, rt.graph.classes, item).data if wanted else None


def gather(call: Call, task: Task) -> list[Claim]:
    """Note what the finished task recalled, and return what it asked to remember."""
    attempt: Attempt = task.attempt
    call.attempts = max(call.attempts, task.attempts)
    call.note(list(attempt.recalled.values()))
    return attempt.claims


def result_of(rt: StepRuntime, call: Call, task: Task) -> Result | Exception:
    try:
        return task.error or accept(
            call.spec, task.value, call.advised and not call.spec.gated, rt.graph.classes
        )
    except BlackboardError as error:
        return error


def outcome_is_unknown(rt: StepRuntime, call: Call, task: Task, error: Exception, item: int = 0) -> bool:
    """Only an effect that never started, or said every time that it did nothing, is known not to have happened."""
    if not call.spec.effect:
        return False
    if task.outcome_unknown or not isinstance(error, NotPerformed | NotStarted | Skipped):
        return True
    if rt.state.open and item in rt.state.open.outcome_unknown:
        rt.journal.append(rows.Answered(node=call.node, item=item), even_if_stopped=True)
    return False


def raise_unless_it_ran(error: Exception | None) -> None:
    if isinstance(error, NotStarted | Skipped):
        raise error


def newly_read(call: Call) -> rows.Read:
    fresh = {id: call.read[id] for id in list(call.read)[call.journalled :]}
    call.journalled = len(call.read)
    return fresh
