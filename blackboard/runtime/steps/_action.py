"""An action: which of its parts comes next, and the plain case in which its function is called once."""

from ... import gate
from ...actions import ActionSpec
from ...board import Wait
from .._calls import Call
from .._outcomes import Ending, NotStarted, Waiting
from ..drivers import Task
from ..journal import OpenStep
from ._drafts import refine
from ._fan_out import fan_out
from ._functions import raise_unless_it_ran
from ._interface import StepRuntime
from ._invocation import (
    Barred,
    Completed,
    Errored,
    GivenUp,
    Happened,
    Invocation,
    Outcome,
    Parked,
    given_up,
    refuse,
    reported_result,
)
from ._invoker import invoke
from ._tool_loop import tool_loop
from ._wait import ask_for_value, note_skipped_wait, take_value


def act(rt: StepRuntime, call: Call[ActionSpec], started: Task | None = None) -> Waiting[Ending | None]:
    """One move on an action. `started` is its function, if that was started ahead of its turn."""
    spec = call.spec
    current = rt.state.open
    if spec.refine:
        return (yield from refine(rt, call, spec.refine))
    if spec.loop:
        return (yield from tool_loop(rt, call))
    if current and current.request:
        return (yield from take_value(rt, call, current.request))
    if current and _no_longer_applies(rt, spec, current):
        raise NotStarted
    if spec.each:
        return (yield from fan_out(rt, call, spec.each))
    match (yield from invoke(rt, _Once(rt, call, started))):
        case Parked(ending):
            return ending
        case Completed(Wait() as wait, claims):
            return ask_for_value(rt, call, wait, claims)
        case Completed(result, claims):
            if spec.waits:
                note_skipped_wait(rt, call)
            yield from rt.commit(call, result, claims)
        case Happened(answer):
            yield from rt.commit(call, reported_result(spec, answer))
        case GivenUp():
            rt.fail(call, given_up(spec))
        case Errored(error):
            raise_unless_it_ran(error)
            rt.fail(call, error)
        case Barred() as barred:
            refuse(rt, call, barred)
    return None


def _no_longer_applies(rt: StepRuntime, spec: ActionSpec, current: OpenStep) -> bool:
    """Its code changed while it waited to be confirmed, and a condition is now false. A no still counts."""
    asked = [row for of_item in current.call_requests.values() for row in of_item]
    if current.confirmed or current.items or current.outcome_unknown:
        return False
    if all(row.code in (None, spec.code) for row in asked) or not rt.planner.false_condition(spec):
        return False
    return all(rt.recorder.answer_to(row).state not in ("denied", "expired") for row in asked)


class _Once(Invocation):
    def __init__(self, rt: StepRuntime, call: Call[ActionSpec], started: Task | None) -> None:
        super().__init__(rt, call)
        self._started = started

    def perform(self) -> Waiting[Outcome]:
        tasks = self.rt.tasks
        task = yield from tasks.wait_for(self._started or self.start())
        if task.error and not gate.failure_counts(
            self.call.spec, advised=self.call.advised, beside_advice=task.beside_advice
        ):
            yield from tasks.wait(lambda: not tasks.advised_at_work())
            task = yield from tasks.wait_for(self.start())
        return self.outcome_of(task)
