"""`refine=`: an action that drafts and is criticised in turn. It is one step, however many rounds it takes."""

from pydantic import BaseModel

from ...actions import ActionSpec, Function, Kind, Param, Refinement
from ...board import StepError, unpack
from .._calls import Call, Result, packed
from .._outcomes import Ending, Waiting
from ..journal import rows
from ._functions import newly_read, raise_unless_it_ran, start
from ._interface import StepRuntime
from ._invocation import Completed, Errored, Invocation, Outcome, Parked
from ._tool_loop import grants_used, run_loop


def refine(rt: StepRuntime, call: Call[ActionSpec], refinement: Refinement) -> Waiting[Ending | None]:
    """Drafts and critiques take turns in the step's `rounds`, starting with a draft."""
    rt.recorder.open(call)
    rounds = rt.state.current.rounds
    while len(rounds) < 2 * refinement.max_drafts and not (rounds and rounds[-1].accepted):
        rt.meter.require("seconds", "tokens", "dollars")
        match (yield from _next_round(rt, call, refinement.critic)):
            case Parked(ending):
                return ending
            case Errored(error):
                raise_unless_it_ran(error)
                rt.fail(call, error)
                return None
            case Completed(result, claims):
                row = rows.Round(
                    node=call.node,
                    accepted=not result.values,
                    read=newly_read(call),
                    continues=call.spec.acts,
                    content=result.values,
                )
                yield from rt.recorder.keep(call, row, claims)
    [[output]] = call.spec.outcomes
    yield from rt.commit(
        call,
        Result(0, [], [output.facts]),
        kind=rows.Refined,
        round=len(rounds) - 2,
        accepted=rounds[-1].accepted,
        grants=grants_used(rt, call),
    )
    return None


def _next_round(rt: StepRuntime, call: Call[ActionSpec], critic: Function) -> Waiting[Outcome]:
    rounds = rt.state.current.rounds

    def latest(param: Param) -> BaseModel | None:
        """The newest draft or critique."""
        own = rounds[1::2] if param.kind is Kind.FEEDBACK else rounds[::2]
        return unpack(own[-1].content[0], param.cls, rt.graph.classes) if own else None

    drafting = len(rounds) % 2 == 0
    if drafting and call.spec.loop:
        return (yield from run_loop(rt, call, len(rounds), latest))
    invocation = Invocation(rt, call, len(rounds)) if drafting else _Critique(rt, call, len(rounds))
    task = yield from rt.tasks.wait_for(
        start(rt, call, call.spec.body if drafting else critic, len(rounds), latest)
    )
    return invocation.outcome_of(task)


class _Critique(Invocation):
    def accept(self, returned: object) -> Result:
        """None accepts the draft."""
        if returned is None:
            return Result(0, [], [])
        cls = next(param.cls for param in self.call.spec.params if param.kind is Kind.FEEDBACK)
        if not isinstance(returned, cls):
            raise StepError(
                f"The critic of {self.call.step} returned {type(returned).__name__}. Return {cls.__name__} or None."
            )
        return Result(0, [packed(returned, self.rt.graph.classes)], [])
