"""Call a step's function: bind its arguments, start it, and take what it made."""

from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Any

from ...actions import Function, Kind, Param
from ...board import Shortlist, watched
from ...memory._claims import Claim
from .._calls import Call, arguments, readable
from .._outcomes import NotStarted
from ..drivers import Attempt, Skipped, Task
from ..journal import rows
from ._context import StepContext, recall_for
from ._interface import StepRuntime
from ._results import results_of_action


def start(
    rt: StepRuntime,
    call: Call,
    function: Function | None = None,
    item: int = 0,
    extra: Callable[[Param], Any] | None = None,
    as_of: datetime | None = None,
) -> Task:
    """`extra` supplies a candidate, a draft or a critique. `as_of` stands in for the clock."""
    spec = call.spec
    function = function or call.spec.body

    stand_in = rt.host.world.stand_in(rt.graph, call, item)

    def prepare(attempt: Attempt) -> Callable[[], Any]:
        call.began = call.began or rt.host.db.now()
        context = StepContext(rt, call, attempt, item, as_of)

        def supply(param: Param) -> Any:
            match param.kind:
                case Kind.CONTEXT:
                    return context
                case Kind.SERVICE:
                    return rt.host.world.service(param.cls)
                case Kind.RECALL:
                    return recall_for(rt, call, attempt, item)
                case Kind.ADVICE:
                    values = (readable(record, param) for record in (call.advice or {})[param.key])
                    kind = Shortlist if (call.node, param.key) in rt.state.limited else list
                    return kind(value for value in values if value is not None)
            return extra and extra(param)

        rt.recorder.start(call, item)
        if stand_in:
            return stand_in
        bound = partial(function.call, **arguments(function, call.entries, rt.graph.classes, supply, item))
        return watched(bound, rt.watch(spec.name, not spec.effect))

    began = rt.state.open is not None and item in rt.state.open.outcome_unknown
    unknown = bool(spec.effect and (call.began_before if call.start_recorded else began))
    return rt.tasks.start(
        Task(spec, prepare, function.is_async and not stand_in, call.advised, outcome_unknown=unknown)
    )


def gather(rt: StepRuntime, call: Call, task: Task) -> list[Claim]:
    """Note what the finished task read, and return what it asked to remember."""
    attempt: Attempt = task.attempt
    call.attempts = max(call.attempts, task.attempts)
    call.note(list(attempt.recalled.values()))
    call.unrecorded.consulted += [attempt.consulted.pop(0) for _ in range(len(attempt.consulted))]
    if not (attempt.gathered or task.error):
        call.unrecorded.results += results_of_action(rt.graph.name, call.spec)
    attempt.gathered = True
    return attempt.claims


def raise_unless_it_ran(error: Exception | None) -> None:
    if isinstance(error, NotStarted | Skipped):
        raise error


def newly_read(call: Call) -> rows.Read:
    fresh = {id: call.read[id] for id in list(call.read)[call.journalled :]}
    call.journalled = len(call.read)
    return fresh
