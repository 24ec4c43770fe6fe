"""The loop: plan, pick the next step, have its kind carry it out, and plan again."""

from collections.abc import Callable
from functools import partial
from itertools import islice

from .. import gate
from ..actions import ActionSpec, DelegateSpec, Kind, PromotionSpec, SetSpec, StepSpec, TurnSpec
from ..board import Record, StepError, stored_name, with_subclasses
from ..memory._reader import by_id
from ..planner import GaveUp
from ..store import Tx
from ._calls import Call, call_on
from ._dead_ends import no_plan, note_broken
from ._earlier_steps import Keeping
from ._events import Planned, StepStarted
from ._live_grants import LiveGrants
from ._outcomes import Ending, NotStarted, Status, Waiting
from ._plans import Broken, may_disappoint
from ._sleep import wake_if_due
from .drivers import Skipped, Task
from .journal import rows
from .steps import (
    Delegation,
    Reuse,
    StepRuntime,
    act,
    apply_pins,
    delegate,
    gather_step,
    open_turn,
    promote,
    start,
)

_MOVES: dict[type[StepSpec], Callable[..., Waiting[Ending | None]]] = {
    ActionSpec: act,
    DelegateSpec: delegate,
    PromotionSpec: promote,
    SetSpec: gather_step,
    TurnSpec: open_turn,
}
"""Each makes one move on a step of its kind, and returns an `Ending` if the run must wait."""


class RunLoop:
    def __init__(self, rt: StepRuntime) -> None:
        self._rt = rt
        self._state = rt.state
        self._grants = LiveGrants(rt)
        self._ahead: dict[str, tuple[Call[StepSpec], Task]] = {}
        self._announced: set[str] = set()
        keeps = rt.state.start.keeps
        self._reuse = Reuse(rt, Keeping(**keeps)) if keeps else None

    def run(self, max_steps: int | None) -> Waiting[Ending]:
        """Until the run ends or waits, or has taken `max_steps` more steps. Raises `Halted` if it is stopped."""
        rt = self._rt
        state = self._state
        first = self._state.steps
        while not (ending := self._asleep() or state.ending):
            if max_steps is not None and state.steps - first >= max_steps:
                return Ending(Status.RUNNING)
            before = state.steps
            try:
                rt.tasks.require_going()
                ending = yield from self._advance()
            except Skipped:
                # The run is stopping, which this wait carries out once nothing is in flight.
                yield from rt.tasks.wait(lambda: False)
            except NotStarted:
                self._grants.drop_open_step()
            except Broken as broken:
                note_broken(rt, broken)
            rt.tasks.drain()
            if ending and not (state.ending and state.ending.status is Status.FAILED):
                return ending
            rt.meter.steps += state.steps > before
        return rt.meter.refused or ending

    def _asleep(self) -> Ending | None:
        has_failed = self._state.ending and self._state.ending.status is not Status.DONE
        return None if has_failed else wake_if_due(self._rt.journal, self._rt.host.world)

    def _advance(self) -> Waiting[Ending | None]:
        rt = self._rt
        resumed = self._state.open is not None
        if (yield from self._grants.before_choosing()):
            return None
        if self._reuse and (yield from self._reuse.next_in_order()):
            return None
        call = self._reopened() if self._state.open else (yield from self._choose())
        if not isinstance(call, Call):
            return call
        if call.spec.tools and not self._state.open:
            call = rt.planner.towards_tools(call.spec) or call
        if (yield from self._grants.before_giving(call)):
            return None
        if not resumed:
            rt.meter.require("steps", before_more=True)
            rt.meter.require("tokens", "dollars")
        rt.host.world.enter(rt.graph, call)
        if self._reuse and (yield from self._reuse.instead_of(call)):
            return None
        # A step that runs agents is counted once they have ended.
        with rt.meter.reserving(not any(one.inner_steps for one in (call.spec, *call.spec.tools))):
            return (yield from self._move(call))

    def _move(self, call: Call[StepSpec]) -> Waiting[Ending | None]:
        rt = self._rt
        self._announce(call)
        if call.node not in self._ahead and not self._may_start_now(call):
            yield from rt.tasks.wait(lambda: self._may_start_now(call))
        if self._state.open or not call.spec.overlaps:
            return (yield from _MOVES[type(call.spec)](rt, call))
        started = self._ahead.pop(call.node, None) or (call, self._start(call))
        self._look_ahead(call.spec)
        return (yield from _MOVES[type(call.spec)](rt, *started))

    def _start(self, call: Call[StepSpec]) -> Task:
        if isinstance(call.spec, DelegateSpec):
            return Delegation(self._rt, call).start()
        return start(self._rt, call)

    def _choose(self) -> Waiting[Call[StepSpec] | Ending | None]:
        rt = self._rt
        state = self._state
        if rt.graph.utility:
            return rt.planner.most_valuable() or no_plan(rt)
        reusable = state.plan and state.shape == rt.graph.shape and rt.planner.still_holds()
        if reusable and (call := rt.planner.ready(rt.graph.specs[state.plan[0][0]])):
            return call
        route = rt.planner.best()
        if isinstance(route, GaveUp):
            rt.note_error(
                StepError("The planner reached its search limit. Split the agent, or fix the goal.")
            )
            return Ending(Status.FAILED, "the planner gave up; a plan may exist")
        if route is None:
            return no_plan(rt)
        yield from rt.journal.commit(
            rows.Planned(steps=route.steps, cost=route.cost, optimal=route.optimal, shape=rt.graph.shape)
        )
        rt.emit(Planned(rt.run_id, tuple(route.names), route.cost))
        for node, (stale, task) in list(self._ahead.items()):
            if stale.spec.name not in route.names:
                rt.tasks.cancel(task)
                del self._ahead[node]
        return rt.planner.ready(rt.graph.specs[route.names[0]])

    def _reopened(self) -> Call[StepSpec]:
        """The open step, with the entries and the advice that it was opened with."""
        state = self._state
        current = state.current
        row = current.row
        grants = state.grants_behind(row)
        if current.confirmed and current.confirmed.grant:
            grants |= state.grants.bits([current.confirmed.grant])
        entries = {fact: state.board.entries[id] for fact, id in row.inputs.items()}
        watched = [state.board.entries[id] for id in row.watched]
        call = call_on(self._rt.graph.specs[row.step], row.node, entries, grants, watched)
        call.advice = (
            self._rt.journal.read(partial(_advice_as_read, call.spec, row)) if call.spec.advice else {}
        )
        parts: list[rows.Item | rows.Round | rows.Asked | None] = [
            *current.items.values(),
            *current.rounds,
            current.request,
        ]
        for part in filter(None, parts):
            call.read |= part.read
        call.read |= row.read
        call.read |= current.read
        apply_pins(call, current.pins)
        call.begun = True
        call.confirmed = current.confirmed is not None
        return call

    def _announce(self, call: Call[StepSpec]) -> None:
        if call.node not in self._announced:
            self._announced.add(call.node)
            self._rt.emit(StepStarted(self._rt.run_id, call.spec.name))

    def _may_start_now(self, call: Call[StepSpec]) -> bool:
        """Advice must not be able to change another step's result by starving it."""
        tasks = self._rt.tasks
        graph = self._rt.graph
        if not call.advised and not call.spec.overlaps:
            return not tasks.advised_at_work()
        for other in tasks.active:
            if other.advised != call.advised and (other.child or call.spec.inner_steps):
                return False
            if other.advised != call.advised:
                advised, plain = (call.spec, other.spec) if call.advised else (other.spec, call.spec)
                if not gate.may_overlap(advised, plain, plain.name in graph.steering):
                    return False
        return True

    def _look_ahead(self, head: StepSpec) -> None:
        """Start the independent steps that come next in the plan. Their results wait for their turn."""
        rt = self._rt
        plan = self._state.plan
        if (
            len(plan) < 3
            or rt.host.concurrency == 1
            or (self._reuse and self._reuse.has_more)
            or not head.makes.isdisjoint(rt.graph.specs[plan[1][0]].needs)
        ):
            return
        coming = set(head.makes)
        unsure = may_disappoint(rt.graph, head)
        room = (rt.meter.limits["steps"] or 0) - rt.meter.steps
        for name, outcome in islice(plan, 1, int(min(4 * rt.host.concurrency, max(room, 1)))):
            spec = rt.graph.specs[name]
            if len(rt.tasks.active) >= rt.host.concurrency or not spec.overlaps:
                return
            if not coming.isdisjoint((*spec.inputs, *spec.needs)) or rt.planner.finishes(spec, outcome):
                return
            if (unsure and not may_disappoint(rt.graph, spec)) or not (call := rt.planner.ready(spec)):
                return
            if call.node not in self._ahead:
                if self._grants.unjudged_in(call) or not self._may_start_now(call):
                    return
                self._announce(call)
                self._ahead[call.node] = call, self._start(call)
            coming |= spec.makes
            unsure = unsure or may_disappoint(rt.graph, spec)


def _advice_as_read(spec: StepSpec, opened: rows.Opened, tx: Tx) -> dict[str, list[Record]]:
    """A parameter whose key has changed since, such as by gaining `Advice(...)`, gets what was read of its class."""
    read = {key: by_id(tx, ids) for key, ids in opened.advice.items()}
    every = {record.id: record for found in read.values() for record in found}
    for param in spec.advice:
        if param.kind is Kind.ADVICE and param.key not in read:
            names = {stored_name(cls) for cls in with_subclasses(param.cls)}
            read[param.key] = [record for record in every.values() if record.type in names]
    return read
