"""One process's turn with a run: from taking its lease, through the loop, to giving the lease up."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ..actions import Graph
from ..board import AuthorityError, InputError, Report, RunResources, StoreError, watching, way_round
from ..store import UNFINISHED, Tx, Unreachable, runs
from ..store.runs import StoredRun
from ._compatibility import check_fit
from ._episodes import write_episode
from ._events import Event, Learned, RunEnded, RunStarted, StepEnded
from ._host import Host
from ._learning import Learning
from ._loop import RunLoop
from ._outcomes import Ending, Halted, Meter, Status, Usage, Waiting
from ._plans import Planner, Target
from ._snapshot import Snapshot, load_snapshot
from ._turn_taking import is_within_a_turn, note_turn, wait_for_turn
from .drivers import Driver, Skipped, Stop, Tasks
from .journal import (
    Fenced,
    Journal,
    Ledger,
    Recorder,
    Unfinished,
    ask_about_unknown_outcomes,
    end_stretch,
    leave_line,
    persistently,
    rows,
    withdraw_requests,
)
from .steps import StepRuntime

_log = logging.getLogger("blackboard.runtime")
_GRACE_SECONDS = 60
_ASK_AGAIN_SECONDS = 0.05


@dataclass(frozen=True)
class Parent:
    session: "Session"
    step: str
    has_let_go: Callable[[], bool]
    """Whether the child is to give up, and stay as it is."""


def resume(
    host: Host,
    graph: Graph,
    run_id: str,
    driver: Driver,
    parent: Parent | None = None,
) -> Waiting[Snapshot]:
    """If a live process holds the run, wait for that one first. A keeper does not, and leaves a paused run alone."""
    as_keeper = driver.for_keeper and not parent
    acquire = partial(Journal.acquire, host.db, run_id, if_kept=as_keeper)
    while isinstance(journal := persistently(host.db, acquire) if parent else acquire(), Status):
        if journal not in UNFINISHED or as_keeper or driver.stop or (parent and parent.has_let_go()):
            run = load_snapshot(host.db, run_id, graph)
            for listener in () if parent else driver.listeners:
                listener(RunEnded(run_id, host.as_run(run)))
            return run
        driver.wake_at(time.monotonic() + _ASK_AGAIN_SECONDS)
        yield
    try:
        check_fit(graph, journal.state)
        host.world.check_ready(graph, journal.state.start.budget)
        if journal.state.open and journal.state.open.transcript and not host.world.models(None).roles:
            raise InputError(
                f"{run_id} is in the middle of a loop, and no model is configured. Nothing was changed. "
                "Resume it with Runtime(llm=...), or --model."
            )
    except BaseException:
        journal.release()
        raise
    return (yield from Session(host, graph, journal, driver, parent).drive(resuming=True))


class Session:
    def __init__(
        self, host: Host, graph: Graph, journal: Journal, driver: Driver, parent: Parent | None = None
    ) -> None:
        self.host = host
        self.graph = graph
        self.journal = journal
        self.driver = driver
        self.parent = parent
        self.error: Exception | None = None
        self._changed_elsewhere = False
        journal.shared_commits = host.shared_commits(driver)
        state = journal.state
        outer = parent.session.rt if parent else None
        meter = outer.meter if outer else Meter(state.start.budget, state.elapsed)
        counted = outer.state.children.by_id[journal.run_id] if outer else None
        meter.steps += state.steps - (counted.steps if counted else 0)
        meter.spend(state.usage - (counted.usage if counted else Usage()))
        root_id = outer.root_id if outer else journal.run_id
        guarded = graph.has_guards or bool(outer and outer.guarded)
        ledger = Ledger(state, journal.scope, root_id)
        if state.thread or state.start.brief:
            journal.to_ledger = ledger
        self._thread = None if parent else state.thread
        self._has_turn = journal.has_turn or state.start.hosted
        self._adopted: dict[str, Driver] = {}
        self.rt: StepRuntime = StepRuntime(
            host=host,
            graph=graph,
            state=state,
            planner=Planner(journal.run_id, graph, state, Target(*state.start.goal), self._watch),
            journal=journal,
            recorder=Recorder(
                journal,
                ledger,
                graph,
                root_id,
                meter,
                host.writer,
                host.world,
            ),
            ledger=ledger,
            tasks=Tasks(driver, self._check),
            learning=outer.learning
            if outer
            else Learning(host, graph, journal, Tasks(driver, self._check), meter, self._tell_listeners),
            meter=meter,
            root_id=root_id,
            root=outer.root if outer else graph,
            feeds_effect=bool(outer and parent and outer.leads_to_an_effect(parent.step)),
            guarded=guarded,
            streaming=bool(driver.listeners),
            emit=self._emit,
            emit_from_step=self._tell_listeners,
            on_caller=driver.on_caller,
            watch=self._watch,
            note_error=partial(setattr, self, "error"),
            run_child=self._run_child,
            unfinished=outer.unfinished if outer and state.start.handed_over else Unfinished(),
        )

    def _run_child(
        self, graph: Graph, child: Journal | str, step: str, has_let_go: Callable[[], bool]
    ) -> Waiting[Snapshot]:
        parent = Parent(self, step, has_let_go)
        if isinstance(child, str):
            return resume(self.host, graph, child, self.driver, parent)
        return Session(self.host, graph, child, self.driver, parent).drive()

    def drive(self, resuming: bool = False) -> Waiting[Snapshot]:
        journal = self.journal
        run_id = self.journal.run_id
        self.host.leases.hold(journal, self._on_change_elsewhere)
        resources = None if self.parent else RunResources()
        if not self.parent:
            self.host.driving.add(self.driver)
            self.driver.ended.add_done_callback(lambda _: self.host.driving.discard(self.driver))
        try:
            ending = yield from self._finish((yield from self._loop(resuming)))
        except Fenced:
            if (step := journal.state.open) and step.outcome_unknown:
                _log.warning(
                    "Another process took %s over while an effect of %s was under way here. This one cannot record "
                    "it. If it was done again there, it may have happened twice.",
                    run_id,
                    step.row.step,
                )
            ending = None
        except BaseException as error:
            journal.release(paused=isinstance(error, KeyboardInterrupt) or self.driver.stop is Stop.PAUSE)
            if type(error) in (StoreError, Unreachable) and not self.parent:
                raise StoreError(
                    f"{error} Then resume {run_id}, which goes on from its last recorded step."
                ) from error
            raise
        finally:
            self.host.leases.drop(journal)
            closing = resources.close() if resources else []
        for closed in closing:
            closed.add_done_callback(lambda _: self.driver.wake())
            while not closed.done():
                yield
        if ending is None:
            return (yield from resume(self.host, self.graph, run_id, self.driver, self.parent))
        return self._report(ending)

    def end(self, ending: Ending) -> Waiting[Snapshot]:
        """For a turn that a host has driven."""
        return self._report((yield from self._finish(ending)))

    def _report(self, ending: Ending) -> Snapshot:
        journal = self.journal
        run_id = journal.run_id
        may_have_stopped_itself = ending.status is Status.WAITING and self.rt.learning.has_forgotten
        if ending.status is Status.STOPPED or may_have_stopped_itself:
            run = load_snapshot(self.host.db, run_id, self.graph)
        else:
            run = Snapshot(
                run_id, self.graph.name, journal.scope, ending, journal.state, self.graph, self.error
            )
        if not self.parent:
            learned, news = self.rt.learning.lessons()
            run = replace(run, learned=learned)
            if news:
                self._emit(Learned(run_id, **vars(news)))
        if self.host.listeners or self.driver.listeners:
            self._emit(RunEnded(run_id, self.host.as_run(run)))
        if not self.parent and run.advised:
            way_round(
                "runs an agent whose result is advised. Use other.as_tool() or agent.delegate(), "
                "so that the advice is marked"
            )
        return run

    def _loop(self, resuming: bool) -> Waiting[Ending]:
        tasks = self.rt.tasks
        try:
            self._emit(
                RunStarted(
                    self.journal.run_id,
                    self.graph.name,
                    self.parent.session.journal.run_id if self.parent else None,
                )
            )
            if resuming:
                self.journal.mark_running()
            if self._thread:
                yield from self._take_turn(self._thread)
            for graph in self.graph.family:
                self.host.introduce(graph)
            if not self.parent:
                self.rt.learning.begin()
            ending = yield from RunLoop(self.rt).run(None if self.parent else self.driver.max_steps)
            yield from tasks.let_children_end()
            if not self.parent:
                # The reply stands if the run is stopped now, and the next turn learns what is left.
                with suppress(Halted, Skipped):
                    yield from self.rt.learning.finish()
            if ending.status is Status.WAITING and self.driver.stop is Stop.CANCEL:
                ending = Ending(Status.STOPPED, "it was cancelled")
        except Halted as halt:
            ending = halt.ending
            tasks.unwanted = ending.status is Status.STOPPED
            yield from tasks.let_children_end()
        except (Exception, KeyboardInterrupt):
            yield from tasks.let_effects_end()
            raise
        finally:
            tasks.cancel_all()
            if not self.parent:
                self.rt.learning.cancel()
        tasks.drain()
        # Whoever only looked in on a waiting run, and went away, has not stopped or paused it.
        return (
            self.driver.stop and not self.journal.stopped and self.journal.still_waiting(self.rt.root_id)
        ) or ending

    def _take_turn(self, thread: str) -> Waiting[None]:
        scope = self.journal.scope
        if not (self._has_turn or is_within_a_turn(scope, thread)):
            with self.rt.meter.paused():
                yield from wait_for_turn(self.journal, thread, self.driver, self._check, self._adopt)
        self._has_turn = True
        note_turn(scope, thread)

    def _adopt(self, run: StoredRun) -> bool:
        """Be a keeper to an earlier turn. False if this runtime does not know its agent, or could not resume it."""
        if earlier := self._adopted.get(run.id):
            return not earlier.ended.done()
        if run.agent not in self.host.graphs:
            return False
        driver = self._adopted[run.id] = Driver(loop=self.driver.loop)
        driver.for_keeper = True
        driver.start(resume(self.host, self.host.graphs[run.agent], run.id, driver))
        return True

    def _finish(self, ending: Ending) -> Waiting[Ending]:
        journal = self.journal
        state = self.journal.state
        if state.open and ending.status is Status.WAITING:
            self._emit(StepEnded(journal.run_id, state.open.row.step, "waiting", ending.reason))

        def also(tx: Tx, final: Ending) -> None:
            gives_up_its_turn = self._thread and (paused or final.status is not Status.RUNNING)
            if final.out_of_budget:
                journal.add(rows.OutOfBudget())
            if final.status not in UNFINISHED and self.parent:
                withdraw_requests(tx, self.rt.root_id, [state])
            if final.status not in UNFINISHED:
                ask_about_unknown_outcomes(tx, journal.run_id, state)
            if gives_up_its_turn and self._thread and self._has_turn:
                end_stretch(tx, runs.find(tx, journal.run_id), self._thread, state, self.rt.unfinished)
            elif gives_up_its_turn:
                leave_line(tx, runs.find(tx, journal.run_id), self._thread or "")
            if state.start.episode and not journal.redacted:
                write_episode(tx, journal.run_id, self.graph.name, journal.scope, final, state)

        paused = ending.status is Status.RUNNING and self.driver.stop is Stop.PAUSE
        has_more = ending.out_of_budget or state.start.episode or (state.open and state.open.outcome_unknown)
        has_asked = self.parent and (state.members or state.open)
        goes_on = self.parent or ending.status is Status.RUNNING
        forget = None if goes_on else self.rt.learning.forgetting()
        return (
            yield from journal.finish(
                ending, also if has_more or self._thread or has_asked else None, paused=paused, last=forget
            )
        )

    def _on_change_elsewhere(self) -> None:
        self._changed_elsewhere = True
        self.driver.wake()

    def _check(self) -> float:
        """Raise `Halted` if the run must end and nothing is in flight that it must see out. Else when to look again."""
        tasks = self.rt.tasks
        meter = self.rt.meter
        stop = self.driver.stop or (Stop.DROP if self.parent and self.parent.has_let_go() else None)
        if self._changed_elsewhere:
            self._changed_elsewhere = False
            self.journal.refresh()
        late = meter.spent("seconds")
        if not (stop or late or self.journal.stopped):
            return time.monotonic() + meter.seconds_left
        cancelled = Ending(Status.STOPPED, "it was cancelled") if stop is Stop.CANCEL else None
        ending = self.journal.stopped or cancelled or late or Ending(Status.RUNNING)
        leaving = stop is Stop.LEAVE and ending.status is Status.RUNNING
        tasks.closing = True
        tasks.unwanted = ending.status is Status.STOPPED or bool(
            self.parent and self.parent.session.rt.tasks.unwanted
        )
        if meter.seconds_left < -_GRACE_SECONDS or not any(
            leaving or task.must_end for task in tasks.in_flight
        ):
            raise Halted(ending)
        return time.monotonic() + meter.seconds_left + _GRACE_SECONDS

    def _emit(self, event: Event) -> None:
        if self.host.listeners:
            self.driver.on_caller(partial(_tell, self.host.listeners, event))
        for listener in self.driver.listeners:
            listener(event)

    def _tell_listeners(self, event: Event) -> list[object]:
        return _tell([*self.host.listeners, *self.driver.listeners], event)

    def _watch(self, step: str, fatal: bool = True) -> Report:
        """The error is also journalled, so that a step cannot catch it and carry on."""

        def report(what: str) -> None:
            text = f"{step} {what}."
            self.rt.tasks.post(partial(self.note_way_round, text, fatal))
            self.error = AuthorityError(text)
            raise self.error

        return report

    def note_way_round(self, text: str, fatal: bool) -> None:
        if fatal or text not in self.journal.state.ways_round:
            self.journal.append(rows.WayRound(text=text, fatal=fatal), even_if_stopped=True)
        if fatal and self.parent:
            self.parent.session.error = self.error
            self.parent.session.note_way_round(text, fatal)


def _tell(listeners: Any, event: Event) -> list[object]:
    # A listener belongs to the application, even when a step's model call sets it off.
    with watching(None):
        return [listener(event) for listener in listeners]
