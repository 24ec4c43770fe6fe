"""A run's part in learning: it is done beside the reply, and before any effect that it could bear on."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from .. import gate
from ..actions import ActionSpec, Function, Graph
from ..board import Authority, Record, StepError, StoreError
from ..memory._learner import ROLE, brief_on, propose
from ..memory._lessons import Lesson, lesson_from, notes_on
from ..memory._results import quote_from
from ..memory._threads import source_of
from ..models import Exchange, carry_out, carry_out_async
from ..store import EVERYWHERE, Tx, Where, records
from ..store.records import StoredRecord
from ._events import Event
from ._host import Host
from ._model_events import Reporting
from ._outcomes import Meter, Usage, Waiting
from ._outlines import outline
from .drivers import Attempt, Skipped, Task, Tasks
from .journal import Journal, describe_error, messages_shown, rows

_SECONDS = 120.0
_MOST_RETRIED = 3


class _Watch(Reporting):
    def __init__(self, run_id: str, emit: Callable[[Event], Sequence[object]], meter: Meter) -> None:
        super().__init__(run_id, ROLE, emit)
        self.usage = Usage()
        self._meter = meter
        self._deadline = time.monotonic() + _SECONDS

    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def spent(self, done: Exchange, usage: Usage) -> None:
        self.usage += usage
        self._meter.spend(usage)


def _why_it_failed(error: BaseException) -> str:
    if isinstance(error, StepError) and isinstance(error.__cause__, TimeoutError):
        return f"the model took more than {_SECONDS:g} seconds. Give the role {ROLE!r} a faster one."
    return describe_error(error)


def _was_left(tx: Tx, said: StoredRecord) -> bool:
    return bool(notes_on(said).failures) or not any(
        run.status == "running" and (run.leased_until or tx.real) >= tx.real
        for run in gate.runs_started_by(tx, said)
    )


def _has_finished(task: Task, require_going: Callable[[], object]) -> bool:
    if not task.finished:
        require_going()
    return task.finished


class Learning:
    """It has tasks of its own, so that no step waits for it or is counted with it."""

    def __init__(
        self,
        host: Host,
        graph: Graph,
        journal: Journal,
        tasks: Tasks,
        meter: Meter,
        emit: Callable[[Event], Sequence[object]],
    ) -> None:
        self._host = host
        self._graph = graph
        self._journal = journal
        self._tasks = tasks
        self._watch = partial(_Watch, journal.run_id, emit, meter)
        state = journal.state
        self._requester = state.requester.name if state.requester else None
        self._is_on = bool(graph.learns and state.thread and host.world.learns)
        # A run that a worker takes step by step tries each message once, and again after each wait.
        self._tried = set() if journal.had_waited else {row.message for row in state.studied}
        self._retries_left = _MOST_RETRIED
        self._under_way: tuple[StoredRecord, Task, _Watch] | None = None
        self._told_from = len(state.studied)
        self._erased: list[Record] = []

    @property
    def has_forgotten(self) -> bool:
        return bool(self._erased)

    def begin(self) -> None:
        if self._is_on:
            self._start_next(queued=False)

    def catch_up(self, require_going: Callable[[], None]) -> Waiting[None]:
        """Before an effect of this run or a child. A message that is still queued may forbid it too."""
        if self._is_on and self._graph.learns_what_binds:
            yield from self._finish_all(queued=True, require_going=require_going)

    def finish(self) -> Waiting[None]:
        if self._is_on:
            yield from self._finish_all(queued=False)
            own = self._journal.state.start.turn
            if own and all(row.message != own for row in self._journal.state.studied):
                # An earlier turn has learned from it, and it is this run's to show.
                self._journal.append(rows.Studied(message=own, is_its_requesters=True))

    def cancel(self) -> None:
        self._tasks.cancel_all()

    def is_behind(self, tx: Tx) -> bool:
        return self._is_on and self._graph.learns_what_binds and self._next(tx, queued=True) is not None

    def failures(self, tx: Tx) -> list[gate.Unlearned]:
        """The messages of the thread that could have given a rule for this run."""
        if not (self._is_on and self._graph.learns_what_binds):
            return []
        return [
            gate.Unlearned(row.id, row.speaker or "", quote_from([row.text]), row.speaker == self._requester)
            for row in self._unlearned(tx)
            if self._may_bind(row) and not notes_on(row).to_forget
        ]

    def forgetting(self) -> Callable[[Tx], None] | None:
        """What the run's last transaction must do, if someone has asked for something to be forgotten."""

        def asked(tx: Tx) -> list[StoredRecord]:
            return [row for row in self._unlearned(tx) if row.turn and notes_on(row).to_forget]

        def forget(tx: Tx) -> None:
            spare = [self._journal.run_id]
            self._erased = [one for row in asked(tx) for one in gate.forget_as_asked(tx, row, spare)]

        return forget if self._is_on and self._journal.read(asked) else None

    def lessons(self) -> tuple[Lesson, Lesson]:
        """Once the run has been given up: all that it has learned, and what of that is news."""
        studied = self._journal.state.studied
        if self._is_on and self._journal.read(self._was_cut_short):
            cut_short = Lesson(error="the run was stopped first")
            return cut_short, cut_short
        if not studied:
            return Lesson(), Lesson()
        whole, news = (
            self._journal.read(partial(lesson_from, messages=messages_shown(part), erased=self._erased))
            for part in (studied, studied[self._told_from :])
        )
        try:
            with gate.scrubbing(self._host.db, dry_run=not self._erased):
                return whole, news
        except StoreError as error:
            return replace(whole, error=str(error)), replace(news, error=str(error))

    def _was_cut_short(self, tx: Tx) -> bool:
        state = self._journal.state
        own = [state.start.turn] if state.start.turn and not self._erased else []
        unlearned = records.among(tx, "id", own, {"unlearned": self._graph.name, "live_at": tx.now})
        return bool(unlearned) and all(row.message not in own for row in state.studied)

    def _unlearned(self, tx: Tx) -> list[StoredRecord]:
        """The thread's, and those of the requester's other threads that no run is about to learn from."""
        marked = Where(unlearned=self._graph.name, scope=self._journal.scope, live_at=tx.now)
        here = records.find(tx, marked, {"source": source_of(self._journal.state.thread or "")})
        theirs = records.find(tx, marked, {"speaker": self._requester})
        left = [row for row in theirs if row not in here and _was_left(tx, row)]
        return sorted([*here, *left], key=lambda row: (row.turn is None, row.seq))

    def _may_bind(self, said: StoredRecord) -> bool:
        return said.speaker == self._requester or said.authority >= Authority.MEMBER

    def _next(self, tx: Tx, *, queued: bool) -> StoredRecord | None:
        for row in self._unlearned(tx):
            notes = notes_on(row)
            is_due = row.turn is not None or (queued and self._may_bind(row))
            may_retry = self._retries_left or not notes.failures
            if is_due and may_retry and not notes.to_forget and row.id not in self._tried:
                return row
        return None

    def _start_next(self, *, queued: bool) -> None:
        graph = self._graph
        said = self._journal.read(partial(self._next, queued=queued))
        if said is None:
            return
        self._tried.add(said.id)
        self._retries_left -= bool(notes_on(said).failures)
        brief = self._journal.read(lambda tx: brief_on(tx, said, graph.learns, outline(graph).tools))
        watch = self._watch()
        awaited = self._tasks.loop is not None

        def prepare(attempt: Attempt) -> Callable[[], Any]:
            steps = propose(self._host.world.models(None), brief, watch)
            return partial(carry_out_async if awaited else carry_out, steps)

        spec = ActionSpec(name=ROLE, where="", body=Function(propose, ROLE, (), False), timeout=_SECONDS)
        self._under_way = said, self._tasks.start(Task(spec, prepare, awaited, advised=False)), watch

    def _finish_all(self, *, queued: bool, require_going: Callable[[], object] = bool) -> Waiting[None]:
        while True:
            if self._under_way is None:
                self._start_next(queued=queued)
            if self._under_way is None:
                return
            said, task, watch = self._under_way
            yield from self._tasks.wait(partial(_has_finished, task, require_going))
            if self._under_way is None or self._under_way[1] is not task:
                # Another child waited for it too.
                continue
            self._under_way = None
            if isinstance(task.error, Skipped):
                raise task.error
            self._keep(said, task, watch.usage)

    def _keep(self, said: StoredRecord, task: Task, usage: Usage) -> None:
        host = self._host
        graph = self._graph
        screened = None if task.error else gate.screen(host.db, host.writer, said, task.value)
        effects = [name for inner in graph.family for name, spec in inner.gated_calls.items() if spec.effect]
        is_theirs = said.speaker == self._requester and said.turn is not None

        def change(tx: Tx) -> None:
            # Another run may have learned from it meanwhile, or someone may have revoked it.
            for row in records.among(tx, "id", [said.id], {"unlearned": graph.name, "live_at": tx.now}):
                if screened:
                    gate.learn(tx, row, screened, gate.Tools(outline(graph).tools, effects))
                elif task.error:
                    gate.note_failure(tx, row, _why_it_failed(task.error))
            spent = list(vars(usage).values())
            self._journal.add(rows.Studied(message=said.id, is_its_requesters=is_theirs, usage=spent))

        crosses_a_fork = screened is not None and any(
            claim.lock == EVERYWHERE for _, claim in screened.claims
        )
        self._journal.write(change, audited=True, remembers=True, everywhere=crosses_a_fork)
