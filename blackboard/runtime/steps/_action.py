"""An action: which of its parts comes next, and the plain case in which its function is called once."""

from ... import gate
from ...board import Wait
from .._calls import Call, Result
from .._outcomes import Ending, Waiting
from ..drivers import Skipped, Task
from ._confirm import confirm, confirmation_stands
from ._drafts import refine
from ._fan_out import fan_out
from ._functions import arguments_on_record, gather, outcome_is_unknown, raise_unless_it_ran, result_of, start
from ._gate import needs_gate
from ._guarded import admit
from ._interface import StepRuntime
from ._outcome import ask_about_outcomes, take_outcomes
from ._tool_loop import tool_loop
from ._wait import ask_for_value, note_skipped_wait, take_value


def act(rt: StepRuntime, call: Call, started: Task | None = None) -> Waiting[Ending | None]:
    """One move on an action. While its step stays open, the loop comes back for the next."""
    spec, current = call.spec, rt.state.open
    if spec.loop:
        return (yield from refine(rt, call, spec.critic) if spec.critic else tool_loop(rt, call))
    if current and current.request and current.request.kind == "value":
        return (yield from take_value(rt, call, current.request))
    if current and current.outcome_requests:
        return (yield from take_outcomes(rt, call))
    agreed = not spec.confirm or (call.confirmed and confirmation_stands(rt, call))
    if current and current.outcome_unknown and not (spec.idempotent and agreed):
        return ask_about_outcomes(rt, call, {})
    if not agreed:
        return confirm(rt, call)
    if spec.critic:
        return (yield from refine(rt, call, spec.critic))
    if spec.each:
        return (yield from fan_out(rt, call, spec.each))
    if needs_gate(rt, spec):
        admitted, ending = yield from admit(rt, call)
        if not admitted:
            return ending
    elif spec.effect and not call.governed:
        yield from rt.recorder.intend(call, 0, arguments_on_record(rt, call, 0))
    return (yield from _once(rt, call, started or start(rt, call)))


def _once(rt: StepRuntime, call: Call, task: Task) -> Waiting[Ending | None]:
    yield from rt.tasks.wait_for(task)
    if task.error and not gate.failure_counts(
        call.spec, advised=call.advised, beside_advice=task.beside_advice
    ):
        yield from rt.tasks.wait(lambda: not rt.tasks.advised_at_work())
        task = yield from rt.tasks.wait_for(start(rt, call))
    claims = gather(call, task)
    if call.spec.waits and isinstance(task.value, Wait):
        return ask_for_value(rt, call, task.value, claims)
    if call.spec.waits and not task.error:
        note_skipped_wait(rt, call)
    result = result_of(rt, call, task)
    if isinstance(result, Result):
        yield from rt.commit(call, result, claims)
    elif outcome_is_unknown(rt, call, task, result) and not isinstance(result, Skipped):
        return ask_about_outcomes(rt, call, {0: result})
    else:
        raise_unless_it_ran(result)
        rt.fail(call, result)
    return None
