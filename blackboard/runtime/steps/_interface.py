"""What a kind of step may use. It never sees the loop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from ...actions import Graph, PromotionSpec, StepSpec
from ...board import Principal, Reject, Report
from ...gate import Decoded, Floor, Proposing
from ...memory._claims import Claim
from .._calls import Call, Result
from .._events import Event, StepEnded
from .._host import Host
from .._learning import Learning
from .._outcomes import Ending, Meter, Status, Waiting
from .._plans import Planner
from .._snapshot import Snapshot
from ..drivers import OnCaller, Tasks
from ..journal import Journal, Ledger, Recorder, State, Unfinished, describe_error, rows


@dataclass(frozen=True)
class StepRuntime:
    host: Host
    graph: Graph
    state: State
    planner: Planner
    journal: Journal
    recorder: Recorder
    ledger: Ledger
    tasks: Tasks
    learning: Learning
    meter: Meter
    root_id: str
    root: Graph
    """The agent of the outermost run. Its `trust` covers every child's tools."""
    feeds_effect: bool
    """The run is a step of another, and can lead to an effect there."""
    guarded: bool
    """Its agent, or one that it is a step of, has guards."""
    streaming: bool
    emit: Callable[[Event], object]
    emit_from_step: Callable[[Event], list[object]]
    """For a step's own thread. Returns what the listeners did."""
    on_caller: OnCaller
    watch: Callable[[str, bool], Report]
    """Given a step, and whether its run must then fail: what to call when its code goes round the gate."""
    note_error: Callable[[Exception], None]
    run_child: Callable[[Graph, Journal | str, str, Callable[[], bool]], Waiting[Snapshot]]
    """Given its agent, its new journal or its id, its step, and a function that says whether it is to give up."""
    unfinished: Unfinished
    judged_now: set[tuple[str, str | None]] = field(default_factory=set)
    """The members of sets that the running code has judged, or has found to stand."""
    doubtful_values: dict[tuple[str, str], Proposing | Reject | None] = field(default_factory=dict)
    """By a promotion's node and a rule in doubt, what the one says of the other. None if it could not say."""
    decoded_calls: Decoded = field(default_factory=dict)

    @property
    def run_id(self) -> str:
        return self.journal.run_id

    @property
    def principal(self) -> Principal | None:
        return self.state.requester

    @property
    def thread(self) -> str | None:
        return self.state.thread

    def leads_to_an_effect(self, step: str) -> bool:
        """Whether what a child of that step makes can bear on an effect outside the child."""
        return self.feeds_effect or self.graph.feeds_an_effect(step)

    def floor(self, call: Call[PromotionSpec]) -> Floor:
        return self.graph.floor(call.spec, self.feeds_effect)

    def done(
        self, call: Call[StepSpec], result: Result, kind: type[rows.Done] = rows.Done, **more: Any
    ) -> rows.Done:
        final = self.planner.finishes(
            call.spec, result.outcome, [fact for facts in result.facts for fact in facts]
        )
        return self.recorder.done(call, result, final, kind, **more)

    def commit(
        self, call: Call[StepSpec], result: Result, claims: Sequence[Claim] = (), **more: Any
    ) -> Waiting[None]:
        """An effect's result is kept even if the run was stopped meanwhile, since it happened."""
        yield from self.recorder.keep(
            call, self.done(call, result, **more), claims, even_if_stopped=call.spec.acts
        )
        self.emit(StepEnded(self.run_id, call.spec.name, "done"))

    def fail(
        self, call: Call[StepSpec], error: Exception, kind: type[rows.Failed] = rows.Failed, **more: Any
    ) -> None:
        self.meter.require("tokens", "dollars", "seconds")
        self.recorder.fail(call, error, kind, **more)
        self.note_error(error)
        self.emit(
            StepEnded(self.run_id, call.spec.name, "failed", describe_error(error), type(error).__name__)
        )

    def refuse(
        self, call: Call[StepSpec], reason: str, *, denied: bool, by: str | None = None, forced: bool = False
    ) -> None:
        self.recorder.refuse(call, reason, denied=denied, by=by, forced=forced)
        self.emit(StepEnded(self.run_id, call.spec.name, "refused", reason))


def waiting_for(
    name: str, what: Literal["a decision", "a value", "word of its outcome"], request: str
) -> Ending:
    return Ending(Status.WAITING, f"{name} waits for {what}: {request}")
