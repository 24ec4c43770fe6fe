"""An effect action that has guards, or that takes a set: the gate stands before it, and before each of its items."""

from functools import partial

from ... import gate
from ...actions import Kind
from .._calls import Call
from .._outcomes import Ending, Waiting
from ._gate import Proposed, Refusal, pass_gate
from ._interface import StepRuntime
from ._outcome import ask_about_outcomes
from ._shown import arguments_shown


def admit(rt: StepRuntime, call: Call, item: int = 0) -> Waiting[tuple[bool, Ending | None]]:
    """True if the action may be called now. Otherwise it has been refused, or the run must wait."""
    if rt.state.open is None:
        rt.recorder.open(call)
    outcome = yield from pass_gate(rt, partial(_proposed, rt, call, item))
    if not isinstance(outcome, Refusal):
        return outcome is None, outcome
    if rt.state.current.outcome_unknown:
        return False, ask_about_outcomes(rt, call, {item: "it may not be tried again"})
    rt.refuse(call, outcome.reason, denied=outcome.denied, by=outcome.by, forced=outcome.forced)
    return False, None


def _proposed(rt: StepRuntime, call: Call, item: int) -> Proposed:
    values = {
        param.name: gate.value_of(
            entry, param.cls, rt.graph.classes, item if param.kind is Kind.EACH else None
        )
        for param in call.spec.params
        if (entry := call.entries.get(param.fact))
    }
    return Proposed(call, item, values, arguments_shown(call, rt.graph.classes, item).content)
