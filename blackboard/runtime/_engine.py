"""The loop: plan, run the next step, put its result on the board, and plan again."""

import asyncio
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any

from ..actions import Graph, Spec
from ..board import Authority, AuthorityError, Principal, Report, StepError, watching, way_round
from ..governance import close, dead_grants, open_requests
from ..memory import View, by_id
from ..planner import GaveUp
from ..store import Edge, Tx, link
from ._actions import act, make_task
from ._calls import Call, call_on
from ._confirming import apply_pins
from ._delegation import delegate
from ._episodes import write_episode
from ._events import Event, Listener, Planned, RunEnded, RunStarted, StepEnded, StepStarted
from ._fitting import check_fit
from ._host import Host
from ._journal import Fenced, Halted, Journal, stop_children
from ._outcomes import Ending, Meter, Status
from ._planning import Broken, Planner, Target, may_disappoint
from ._promotions import judge_again, promote
from ._recording import describe_error
from ._run import Run, load_run
from ._starting import input_rows
from ._stuck import diagnose
from ._ways_round import memory_in_inputs, warn
from ._workers import NotStarted, Task, Workers

_GRACE_SECONDS = 60


@dataclass
class Driver:
    """What the caller of one `run` or `resume` brings to it."""

    listeners: Sequence[Listener] = ()
    loop: asyncio.AbstractEventLoop | None = None
    streaming: bool = False
    tick: Callable[[], None] = field(default=lambda: None)
    """Called every so often. It may raise to leave the run for another process."""
    enough: Callable[[int], bool] = field(default=lambda steps: False)
    """Given the steps taken so far, whether to leave the run as RUNNING for a later resumption."""
    cancelled: bool = False


def resume(host: Host, graph: Graph, run_id: str, driver: Driver, parent: "Engine | None" = None) -> Run:
    def keep_waiting() -> bool:
        parent.tick() if parent else driver.tick()
        return parent is not None or not driver.cancelled

    journal = Journal.acquire(host.db, run_id, keep_waiting)
    if journal is None:
        return load_run(host.db, run_id, graph)
    try:
        check_fit(graph, journal.state)
        host.check_ready(graph, journal.state.start.facts["budget"])
        for way in () if parent else graph.ways_round:
            warn(str(way))
    except BaseException:
        journal.release()
        raise
    return Engine(host, graph, journal, driver, parent).drive(resuming=True)


class Engine:
    def __init__(
        self, host: Host, graph: Graph, journal: Journal, driver: Driver, parent: "Engine | None" = None
    ) -> None:
        self.host, self.graph, self.journal, self.driver, self.parent = host, graph, journal, driver, parent
        self.run_id, self.state = journal.run_id, journal.state
        self.root_id: str = parent.root_id if parent else self.run_id
        self.streaming = driver.streaming
        self.strict: bool = graph.strict or bool(parent and parent.strict)
        step = parent.state.open.facts["step"] if parent and parent.state.open else None
        self.feeds_effect: bool = bool(
            parent and (parent.feeds_effect or step in parent.graph.before_effects)
        )
        start, private = self.state.start.facts, self.state.start.content or {}
        who = private.get("by")
        self.principal = Principal(who[0], Authority(who[1]), who[2]) if who else None
        self.thread: str | None = private.get("thread")
        self.planner = Planner(self.run_id, graph, self.state, Target(*start["goal"]), self.watch)
        self.meter: Meter = parent.meter if parent else Meter(start["budget"], self.state.elapsed)
        self.meter.steps += self.state.steps
        self.meter.spend(self.state.usage)
        self.workers = Workers(driver.loop, self.tick)
        self.error: Exception | None = None
        self._listeners = [*host.listeners, *driver.listeners]
        self._ahead: dict[str, tuple[Call, Task]] = {}
        self._announced: set[str] = set()
        self._unjudged = dict.fromkeys(self.state.promoted)
        """The grants from before this resumption that have not been held against the running code."""

    def drive(self, resuming: bool = False) -> Run:
        try:
            try:
                self.emit(
                    RunStarted(self.run_id, self.graph.name, self.parent.run_id if self.parent else None)
                )
                if resuming:
                    self.journal.mark_running()
                for way in () if self.parent else self.graph.ways_round:
                    self._note_way_round(way.text, fatal=False)
                ending = self._loop()
                if self.driver.cancelled and ending.status is Status.WAITING:
                    self._check_stop()
            except Halted as halt:
                ending = halt.ending
            finally:
                self.workers.closing = True
                self.workers.cancel_all()
            self.workers.drain()
            if self.state.open and ending.status is Status.WAITING:
                self.emit(StepEnded(self.run_id, self.state.open.facts["step"], "waiting", ending.reason))
            ending = self.journal.finish(ending, lambda tx: self._on_finish(tx, ending))
        except Fenced:
            return resume(self.host, self.graph, self.run_id, self.driver, self.parent)
        except BaseException:
            self.journal.release()
            raise
        if ending.status is Status.STOPPED:
            run = load_run(self.host.db, self.run_id, self.graph)
        else:
            run = Run(
                self.run_id, self.graph.name, self.journal.scope, ending, self.state, self.graph, self.error
            )
        self.emit(RunEnded(self.run_id, run))
        if not self.parent and run.advised:
            way_round(
                "runs an agent whose result is advised. Use agent.delegate(), so that the advice is marked"
            )
        return run

    def emit(self, event: Event) -> list[object]:
        if not self._listeners:
            return []
        # A listener belongs to the application, even when a step's model call sets it off.
        with watching(None):
            return [listener(event) for listener in self._listeners]

    def watch(self, step: str, fatal: bool = True) -> Report:
        """What to tell when this step's code goes round the gate. It may be called from any thread."""

        def report(what: str) -> None:
            text = f"{step} {what}."
            self.workers.post(partial(self._note_way_round, text, fatal and self.strict))
            if self.strict:
                self.error = AuthorityError(text)
                raise self.error
            warn(text)

        return report

    def _note_way_round(self, text: str, fatal: bool) -> None:
        if fatal or text not in self.state.ways_round:
            with self.journal.writing(even_if_stopped=True):
                self.journal.add("way_round", "", {"text": text, "fatal": fatal})
        if fatal and self.parent:
            self.parent.error = self.error
            self.parent._note_way_round(text, fatal)

    def dead_grants(self, tx: Tx, ids: Collection[str]) -> list[str]:
        """Those that this run may no longer stand on."""
        dead = dead_grants(tx, ids, View(self.journal.scope, self.root_id))
        return sorted(self.state.disowned.intersection(ids).union(dead))

    def tick(self) -> None:
        """While steps run. A sync effect cannot be stopped, so its result is awaited and kept."""
        self.journal.poll()
        try:
            self.parent.tick() if self.parent else self.driver.tick()
            self._check_stop()
        except Halted:
            self.workers.closing = True
            acting = [
                task
                for task in self.workers.active
                if task.effect and not task.is_async and not task.retry_at
            ]
            if not acting or self.meter.seconds_left < -_GRACE_SECONDS:
                raise

    def wait_for(self, task: Task) -> None:
        self.workers.wait(lambda: task.finished)

    def check_budget(self, *kinds: str, before_more: bool = False) -> None:
        if reason := self.meter.spent(*kinds, before_more=before_more):
            raise Halted(Ending(Status.STOPPED, reason))

    def record_call(self, call: Call, facts: dict[str, Any], content: dict[str, str]) -> None:
        # A rule's prompt may quote its candidate, which no edge ties to this step.
        with self.journal.writing(even_if_stopped=True):
            self.journal.add("call", call.node, facts, None if call.spec.candidate else content)

    def run_child(self, graph: Graph, run_id: str) -> Run:
        return resume(self.host, graph, run_id, self.driver, self)

    def _check_stop(self) -> None:
        if self.driver.cancelled or self.journal.stopped:
            raise Halted(self.journal.stopped or Ending(Status.STOPPED, "it was cancelled"))
        self.check_budget("seconds")

    def _on_finish(self, tx: Tx, ending: Ending) -> None:
        if self.state.start.facts.get("episode") and not self.journal.redacted:
            write_episode(
                tx,
                self.run_id,
                self.graph.name,
                self.journal.scope,
                self.journal.stopped or ending,
                self.state,
            )

    def _loop(self) -> Ending:
        first = self.state.steps
        while not (ending := self.state.ending):
            if not self.parent and self.driver.enough(self.state.steps - first):
                return Ending(Status.RUNNING)
            before = self.state.steps
            try:
                ending = self._advance()
            except NotStarted:
                self._drop_open()
            except Broken as broken:
                self._break(broken)
            self.workers.drain()
            if self.state.ending and self.state.ending.status is Status.FAILED:
                return Ending(Status.STOPPED, self.meter.refused) if self.meter.refused else self.state.ending
            if ending:
                return ending
            self.meter.steps += self.state.steps > before
        if self.meter.refused:
            return Ending(Status.STOPPED, self.meter.refused)
        return ending

    def _advance(self) -> Ending | None:
        self._check_stop()
        self._sweep()
        if self._unjudged and self._judge_again(self._unused_grants()):
            return None
        call = self._reopened() if self.state.open else self._choose()
        if not isinstance(call, Call):
            return call
        # A grant that an effect has used is history, unless a step is about to be given its value.
        awaits_word = self.state.open and self.state.open.request and self.state.open.doubted
        if not awaits_word and self._judge_again(self._given_to(call)):
            return None
        if self.state.open is None:
            self.check_budget("steps", before_more=True)
            self.check_budget("tokens", "dollars")
        self._announce(call)
        if not call.advised and not _overlaps(call.spec):
            self.workers.wait_for_advised()
        if call.spec.role == "promotion":
            return promote(self, call)
        if call.spec.child:
            return delegate(self, call)
        if not _overlaps(call.spec) or self.state.open:
            return act(self, call, None)
        started = self._ahead.pop(call.node, None) or self._launch(call)
        self._look_ahead(call.spec)
        return act(self, *started)

    def _unused_grants(self) -> list[str]:
        standing = {grant for entry in self.state.board.entries if entry.live for grant in entry.grants}
        self._unjudged = {grant: None for grant in self._unjudged if grant in standing}
        return [grant for grant in self._unjudged if grant not in self.state.acted]

    def _given_to(self, call: Call) -> list[str]:
        watched = [
            self.state.board.newest(p.fact) for function in call.spec.deciders for p in function.params
        ]
        given = {entry.grant for entry in (*call.entries.values(), *watched) if entry}
        return [grant for grant in self._unjudged if grant in given]

    def _judge_again(self, grants: list[str]) -> bool:
        """True if one of them was disowned."""
        for grant in grants:
            del self._unjudged[grant]
        judge_again(self, grants)
        return not self.state.disowned.isdisjoint(grants)

    def _announce(self, call: Call) -> None:
        if call.node not in self._announced:
            self._announced.add(call.node)
            self.emit(StepStarted(self.run_id, call.spec.name))

    def _launch(self, call: Call) -> tuple[Call, Task]:
        self._announce(call)
        return call, self.workers.start(make_task(self, call, call.spec.body))

    def _look_ahead(self, head: Spec) -> None:
        """Start the independent steps that come next in the plan. Their results wait for their turn."""
        plan = self.state.plan
        if len(plan) < 3 or not head.makes.isdisjoint(self.graph.specs[plan[1][0]].needs):
            return
        coming, unsure = set(head.makes), may_disappoint(self.graph, head)
        room = (self.meter.limits["steps"] or 0) - self.meter.steps
        for name, outcome in islice(plan, 1, int(min(4 * self.host.concurrency, max(room, 1)))):
            spec = self.graph.specs[name]
            if len(self.workers.active) >= self.host.concurrency or not _overlaps(spec):
                return
            if not coming.isdisjoint((*spec.inputs, *spec.needs)) or self.planner.finishes(spec, outcome):
                return
            if (unsure and not may_disappoint(self.graph, spec)) or not (call := self.planner.ready(spec)):
                return
            if self._given_to(call):
                return
            if call.node not in self._ahead:
                self._ahead[call.node] = self._launch(call)
            coming |= spec.makes
            unsure = unsure or may_disappoint(self.graph, spec)

    def _sweep(self) -> None:
        """Take what stands on a dead grant off the board."""
        if not self.state.grants and not self.state.acted:
            return
        with self.host.db.read() as tx:
            dead = self.dead_grants(tx, self.state.grants | self.state.acted)
        in_doubt = self.state.open and self.state.open.doubted
        if (stood := sorted(self.state.acted.intersection(dead))) and not in_doubt:
            raise Halted(Ending(Status.STOPPED, f"an effect stood on {stood[0]}, which has ended"))
        if not self.state.upon.isdisjoint(dead) and not in_doubt:
            raise Halted(Ending(Status.STOPPED, "a grant behind the step that started it has ended"))
        if dead and not in_doubt:
            # After changed code the rule gets its say. And no other route may open because advice has ended.
            again = [id for id in dead if id in self.state.disowned or self._was_advised(id)]
            self.journal.append("lapsed", "", {"grants": dead, "again": again})
            if self.state.open and not set(dead).isdisjoint(self.state.open.facts["grants"]):
                self._drop_open()

    def _was_advised(self, grant: str) -> bool:
        promoted = self.state.promoted.get(grant)
        inputs = promoted.done.facts["inputs"].values() if promoted else ()
        return any(self.state.board.entries[id].advised for id in inputs)

    def _drop_open(self) -> None:
        """A step did not start, since a grant had died."""
        current = self.state.open
        if current and current.confirmed:
            raise Halted(Ending(Status.STOPPED, f"the confirmation of {current.facts['step']} has ended"))
        with self.journal.writing(audited=True) as tx:
            stop_children(tx, self.run_id)
            for request in open_requests(tx, run_id=self.root_id):
                close(tx, request.id, "withdrawn")
            self.journal.add("dropped", "", {})

    def _reopened(self) -> Call:
        current = self.state.open
        assert current
        facts = current.facts
        entries = {fact: self.state.board.entries[id] for fact, id in facts["inputs"].items()}
        grants = frozenset([*facts["grants"], *filter(None, [current.confirmed])])
        call = call_on(self.graph.specs[facts["step"]], current.node, entries, grants)
        with self.host.db.read() as tx:
            # The first format keyed advice by the class's own name.
            read = facts["advice"]
            call.advice = {
                p.key: by_id(tx, read.get(p.key) or read.get(f"ADVICE:{p.cls.__name__}", []))
                for p in call.spec.advice
            }
        for row in (*current.items.values(), *current.rounds, *filter(None, [current.request])):
            call.read |= row.facts.get("read", {})
        call.read |= facts["read"]
        if current.confirmation:
            apply_pins(call, current.confirmation.content or {})
        call.begun, call.confirmed = True, bool(current.confirmed)
        return call

    def _choose(self) -> Call | Ending | None:
        state, planner = self.state, self.planner
        if self.graph.utility:
            return planner.most_valuable() or self._no_plan()
        reusable = state.plan and state.shape == self.graph.shape and planner.still_holds()
        if reusable and (call := planner.ready(self.graph.specs[state.plan[0][0]])):
            return call
        route = planner.best()
        if isinstance(route, GaveUp):
            self.error = StepError("The planner reached its search limit. Split the agent, or fix the goal.")
            return Ending(Status.FAILED, "the planner gave up; a plan may exist")
        if route is None:
            return self._no_plan()
        self.journal.append("plan", "", {**vars(route), "shape": self.graph.shape})
        self.emit(Planned(self.run_id, tuple(route.names), route.cost))
        for node, (stale, task) in list(self._ahead.items()):
            if stale.spec.name not in route.names:
                self.workers.cancel(task)
                del self._ahead[node]
        return planner.ready(self.graph.specs[route.names[0]])

    def _no_plan(self) -> Ending | None:
        state = self.state
        if self.graph.utility and self.planner.target == Target() and not state.failed:
            return Ending(Status.DONE)
        reason = (
            diagnose(self.planner)
            if self.planner.target != Target() or self.graph.goals
            else "an action failed"
        )
        if state.failed:
            return Ending(Status.FAILED, reason)
        if any(row.facts["denied"] for row in state.refused.values()):
            return Ending(Status.STOPPED, reason)
        return None if self._supplied() else Ending(Status.STUCK, reason)

    def _supplied(self) -> bool:
        """Let the stuck hook add inputs. It is told what is missing, and nothing that memory could have shaped."""
        if self.host.on_stuck is None:
            return False
        have, wanted = self.state.board.facts(), {param.fact: param for param in self.graph.inputs}
        missing = [param.cls for fact, param in wanted.items() if fact not in have]
        with watching(self.watch("The stuck hook")):
            given = list(self.host.on_stuck(self.run_id, missing) or ())
            for text in memory_in_inputs(self.graph, given):
                way_round(f"was answered so: {text.removesuffix('.')}")
        rows = [row for row in input_rows(self.graph, given, {}, 0) if row.facts["slot"] not in have]
        with self.journal.writing():
            for row in rows:
                self.journal.add(row.kind, row.node, row.facts, row.content)
        return bool(rows)

    def _break(self, broken: Broken) -> None:
        self.error, node = broken.error, f"{self.run_id}/{broken.spec.name}/broken"
        with self.journal.writing(audited=True) as tx:
            link(tx, self.state.grants, node, Edge.QUOTED)
            facts = {"step": broken.spec.name, "fatal": f"{broken.what} raised"}
            self.journal.add("failed", node, facts, describe_error(broken.error))


def _overlaps(spec: Spec) -> bool:
    """Only a plain action may start before its turn: it changes nothing and cannot park the run."""
    return not (spec.acts or spec.gated or spec.each or spec.waits or spec.critic or spec.child)
