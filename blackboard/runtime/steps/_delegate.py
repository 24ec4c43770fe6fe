"""`delegate`: another agent, run as one step, or once for each item of a list."""

from ...actions import DelegateSpec, Kind
from ...board import StepError
from ...store import Tx
from .._calls import Call, Result
from .._outcomes import Ending, Waiting
from .._snapshot import Snapshot
from ..drivers import Task
from ..journal import rows
from ._child_runs import Launch, how_it_stands, passed_on, read_by, start_child
from ._fan_out import fan_out
from ._functions import raise_unless_it_ran
from ._interface import StepRuntime
from ._invocation import Completed, Errored, Invocation, Outcome, Parked
from ._invoker import invoke


def delegate(
    rt: StepRuntime, call: Call[DelegateSpec], started: Task | None = None
) -> Waiting[Ending | None]:
    """`started` is its run, if that was started ahead of its turn."""
    if rt.state.open is None:
        rt.recorder.transaction(call, lambda tx: open_delegate(rt, tx, call))
    if call.spec.each:
        return (yield from fan_out(rt, call, call.spec.each, Delegation))
    outcome = yield from invoke(rt, Delegation(rt, call, started=started))
    if isinstance(outcome, Parked):
        return outcome.ending
    if isinstance(outcome, Completed):
        child = rt.state.children.of(call.node)[0]
        yield from rt.commit(call, outcome.value, kind=rows.Delegated, child=child.id)
    elif isinstance(outcome, Errored):
        raise_unless_it_ran(outcome.error)
        child = rt.state.children.of(call.node)[0]
        rt.fail(call, outcome.error, rows.DelegateFailed, child=child.id)
    return None


def open_delegate(rt: StepRuntime, tx: Tx, call: Call) -> None:
    rt.recorder.begin(tx, call, acting=call.spec.acts)
    rt.recorder.hold_open(call, acted=rt.recorder.nearest_grants(call) if call.spec.acts else [])


class Delegation(Invocation):
    """The child asks for itself about any effect whose outcome is unknown."""

    call: Call[DelegateSpec]

    def __init__(self, rt: StepRuntime, call: Call, item: int = 0, started: Task | None = None) -> None:
        super().__init__(rt, call, item)
        self._started = started

    def start(self) -> Task:
        return self._started or start_child(self.rt, self.call, self.item, self._launch)

    def _launch(self) -> Launch:
        inputs = [
            passed_on(self.rt, self.call, param, self.item if param.kind is Kind.EACH else None)
            for param in self.call.spec.params
        ]
        return Launch(self.call.spec.outcomes[0][0].slot, inputs)

    def outcome_of(self, task: Task) -> Outcome:
        call = self.call
        outcome = how_it_stands(self.rt, call, task)
        if not isinstance(outcome, Completed):
            return outcome
        child: Snapshot = outcome.value
        [[output]] = call.spec.outcomes
        call.read |= read_by(child)
        result = next((entry for entry in child.result if output.slot in entry.facts), None)
        if result is None:
            failures = [row.content for row in child.state.failed.values() if row.content]
            why = " ".join([*failures[-1:], child.ending.reason])
            return Errored(StepError(f"{call.spec.name} is {child.ending.status} ({child.id}): {why}"))
        call.unrecorded.others += sorted(result.sources)
        return Completed(Result(0, [result.value], [output.facts]))
