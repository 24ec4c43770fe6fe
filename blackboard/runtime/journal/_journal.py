"""One run's journal, as the process that holds its lease reads and writes it."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from ...board import StoreError, backoff
from ...store import EVERYWHERE, UNFINISHED, Database, Tx, Unreachable, batches, journal, requests, runs
from ...store.batches import Batches, RunWrite
from .._outcomes import Ending, Halted, Status, Waiting
from ._holders import HOSTED, LEASE_SECONDS, is_held, lease
from ._state import State
from .rows import Began, Row, decode, encode

T = TypeVar("T")
# A full disk or a corrupt file seldom mends itself, and whoever waits should hear of it.
_BRIEFLY = 1.0


class Fenced(Exception):
    """Another process has taken the run over."""


def read_state(tx: Tx, run_id: str) -> State:
    state = State()
    for stored in journal.read(tx, run_id):
        try:
            state.apply(decode(stored), stored.at)
        except (ValueError, LookupError, TypeError, AssertionError) as error:
            raise StoreError(
                f"Row {stored.seq} of {run_id}'s journal is corrupt. Restore it from a backup."
            ) from error
    return state


def persistently(db: Database, attempt: Callable[[], T]) -> T:
    """Try again after a store error, for as long as a lease lasts."""
    first = None
    failures = 0
    while True:
        try:
            result = attempt()
        except StoreError as error:
            first = first or time.monotonic()
            if isinstance(error, Unreachable):
                if db.outage.seconds_so_far(first) > LEASE_SECONDS:
                    raise
            elif time.monotonic() - first > _BRIEFLY:
                raise
        else:
            db.outage.end()
            return result
        failures += 1
        time.sleep(backoff(failures, 0.02, 0.5))


@dataclass(frozen=True)
class SharedCommits:
    """Lets a run commit its rows together with those of other runs. `wake` is called when such a commit has ended."""

    batches: Batches
    wake: Callable[[], None]

    @property
    def is_worthwhile(self) -> bool:
        return self.batches.is_busy

    def commit(self, write: RunWrite) -> Waiting[bool]:
        self.batches.add(write, self.wake)
        while write.written is None:
            yield
        return write.written


class Journal:
    def __init__(self, db: Database, run_id: str, scope: str, epoch: int, state: State) -> None:
        self.db = db
        self.run_id = run_id
        self.scope = scope
        self.epoch = epoch
        self.state = state
        self.stopped: Ending | None = None
        self.redacted = False
        """Its values were erased or purged, so no more may be written."""
        self.shared_commits: SharedCommits | None = None
        self.to_ledger: Callable[[Tx, Sequence[Row]], None] | None = None
        """For a run in a conversation, it is given the rows of each transaction."""
        self.has_turn = False
        """It was stored at a moment when its conversation was free, and took the turn then."""
        self._pending: list[Row] = []
        self._taken = 0.0
        """When this process took it, unless it has just been stored. It is -1 if nothing came of that."""
        self._was_due: float | None = None
        self._waited: tuple[Ending, int] | None = None
        """If it was waiting when this process took it: for what, and how many rows it had."""

    @classmethod
    def create(
        cls, tx: Tx, db: Database, run_id: str, first: Sequence[Row], *, held: bool, **columns: Any
    ) -> "Journal":
        runs.create_all(tx, [{"id": run_id, **(lease(db) if held else {}), **columns}])
        journal.append(tx, [encode(row, run_id, seq, tx.now) for seq, row in enumerate(first)])
        return cls._begun(db, run_id, columns["scope"], first, tx.now)

    @classmethod
    def create_in(
        cls,
        shared_commits: SharedCommits,
        db: Database,
        run_id: str,
        first: Sequence[Row],
        quotes: str | None,
        columns: Mapping[str, Any],
    ) -> "Waiting[Journal | None]":
        """Store a new, held run in a commit that it shares with other runs. Returns None if that failed."""
        now = db.now()
        stored = [encode(row, run_id, seq, now) for seq, row in enumerate(first)]
        if not (
            yield from shared_commits.commit(RunWrite(run_id, 1, stored, lease(db) | dict(columns), quotes))
        ):

            def was_written() -> bool:
                with db.read() as tx:
                    return runs.exists(tx, run_id)

            if not persistently(db, was_written):
                return None
        return cls._begun(db, run_id, columns["scope"], first, now)

    @classmethod
    def _begun(cls, db: Database, run_id: str, scope: str, first: Sequence[Row], at: float) -> "Journal":
        made = cls(db, run_id, scope, 1, State())
        for row in first:
            made.state.apply(row, at)
        return made

    @classmethod
    def acquire(cls, db: Database, run_id: str, *, if_kept: bool = False) -> "Journal | Status":
        """Take the lease. Returns the run's status instead if it has ended, or if a live process holds it."""
        with db.write(None) as tx:
            run = runs.find(tx, run_id)
            if run.status not in UNFINISHED or is_held(run, tx.real) or (if_kept and not run.kept):
                return Status(run.status)
            if not runs.take(tx, run, **lease(db)):
                return Status(run.status)
            taken = cls(db, run_id, run.scope, run.epoch + 1, read_state(tx, run_id))
            taken._taken = tx.now
            taken._was_due = run.wakes_at
            if run.status == "waiting":
                taken._waited = Ending(Status.WAITING, run.reason or ""), len(taken.state.rows)
            return taken

    @classmethod
    def take_over(cls, db: Database, run_id: str) -> "Journal":
        """For a host's turn, which has no lease. Whoever took it before is fenced off, and can take it back."""
        with db.write(None) as tx:
            run = runs.take_over(tx, run_id, HOSTED)
            taken = cls(db, run_id, run.scope, run.epoch, read_state(tx, run_id))
        if run.status == "waiting":
            taken._waited = Ending(Status.WAITING, run.reason or ""), len(taken.state.rows)
        if run.status == "stopped":
            taken.stopped = Ending(Status.STOPPED, run.reason or "")
        return taken

    def read(self, query: Callable[[Tx], T]) -> T:
        def attempt() -> T:
            with self.db.read() as tx:
                return query(tx)

        return persistently(self.db, attempt)

    def write(
        self,
        change: Callable[[Tx], T],
        *,
        audited: bool = False,
        even_if_stopped: bool = False,
        remembers: bool = False,
        everywhere: bool = False,
    ) -> T:
        """A transaction that only the lease's holder can commit. The rows added in it are folded in afterwards.

        After a store error `change` is called again, unless its rows turn out to have been committed. One that
        `remembers` has its tenant to itself, and not just its conversation.
        """
        if everywhere:
            lock = EVERYWHERE
        elif audited or self.to_ledger:
            lock = self.scope
        else:
            lock = None
        sent: list[tuple[T, float]] = []

        def attempt(tx: Tx) -> tuple[T, float]:
            released = self._renew(tx)
            if sent and (released or (self._pending and journal.has(tx, self.run_id, len(self.state.rows)))):
                return sent[-1]
            if self.stopped and not even_if_stopped:
                raise Halted(self.stopped)
            self._pending = []
            result = change(tx)
            first = len(self.state.rows)
            if self.to_ledger:
                self.to_ledger(tx, self._pending)
            journal.append(
                tx, [encode(row, self.run_id, n, tx.now) for n, row in enumerate(self._pending, first)]
            )
            sent.append((result, tx.now))
            return sent[-1]

        thread = None if remembers else self.state.thread
        result, at = persistently(self.db, lambda: self.db.change(lock, thread, attempt))
        for row in self._pending:
            self.state.apply(row, at)
        return result

    @property
    def next_seq(self) -> int:
        """Inside `write`: the number that the next row will get."""
        return len(self.state.rows) + len(self._pending)

    def add(self, row: Row) -> None:
        """Inside `write`."""
        self._pending.append(replace(row, content=None) if self.redacted else row)

    def append(self, row: Row, *, even_if_stopped: bool = False) -> None:
        """A row by itself."""
        if self.to_ledger and self._bears_on_the_ledger([row]):
            self.write(lambda tx: self.add(row), even_if_stopped=even_if_stopped)
            return
        stored = encode(row, self.run_id, len(self.state.rows), self.db.now())
        try:
            written = journal.append_if_held(self.db, stored, self.epoch)
        except StoreError:
            written = False
        self._settle([row], stored.at, written, even_if_stopped)

    def commit(self, *rows: Row, even_if_stopped: bool = False) -> Waiting[None]:
        """Rows by themselves. Where many runs are busy, this waits for a commit that it shares with theirs."""
        is_plain = not (self.to_ledger and self._bears_on_the_ledger(rows))
        if self.shared_commits and self.shared_commits.is_worthwhile and is_plain:
            now = self.db.now()
            stored = [encode(row, self.run_id, n, now) for n, row in enumerate(rows, len(self.state.rows))]
            written = yield from self.shared_commits.commit(RunWrite(self.run_id, self.epoch, stored))
            self._settle(rows, now, written, even_if_stopped)
        elif len(rows) == 1:
            self.append(rows[0], even_if_stopped=even_if_stopped)
        else:
            self.write(lambda tx: list(map(self.add, rows)), even_if_stopped=even_if_stopped)

    def _bears_on_the_ledger(self, rows: Sequence[Row]) -> bool:
        under_way = self.state.open and self.state.open.outcome_unknown
        return bool(under_way) or any(isinstance(row, Began) for row in rows)

    def _settle(self, rows: Sequence[Row], at: float, written: bool, even_if_stopped: bool) -> None:
        """After a quick write. If it did not go through, or may not have, a full transaction finds out why."""
        seq = len(self.state.rows)
        if written or self.write(lambda tx: journal.has(tx, self.run_id, seq), even_if_stopped=True):
            for row in rows:
                self.state.apply(row, at)
        else:
            self.write(lambda tx: list(map(self.add, rows)), even_if_stopped=even_if_stopped)

    @property
    def had_waited(self) -> bool:
        return self._waited is not None

    def still_waiting(self, root_id: str) -> Ending | None:
        """How it stood before this resumption, if it waited then for something that it still waits for."""
        if not self._waited or self._waited[1] != len(self.state.rows):
            return None
        if (self.state.wakes_at or 0) > self.db.now() or self.read(
            lambda tx: requests.holding_up(tx, root_id)
        ):
            self._taken = -1
            return self._waited[0]
        return None

    def refresh(self) -> None:
        """Learn whether someone has stopped the run, or taken it."""
        self.write(lambda tx: None, even_if_stopped=True)

    def mark_running(self) -> None:
        self.write(
            lambda tx: runs.update(
                tx, self.run_id, self.epoch, status="running", reason=None, kept=True, wakes_at=None
            )
        )

    def finish(
        self,
        ending: Ending,
        also: Callable[[Tx, Ending], None] | None = None,
        *,
        paused: bool = False,
        last: Callable[[Tx], None] | None = None,
    ) -> Waiting[Ending]:
        """Give up the lease. A stop by someone else stands over any other ending.

        `also` is called in the same transaction. So is `last`, once the run has its status, and under every lock.
        """
        sleeps_until = self.state.wakes_at if self._taken >= 0 else self._was_due
        is_plain = not (
            also or paused or sleeps_until is not None or (self._taken and ending.status is Status.WAITING)
        )
        if self.shared_commits and self.shared_commits.is_worthwhile and is_plain:
            write = RunWrite(self.run_id, self.epoch, ending=(ending.status.value, ending.reason))
            if (yield from self.shared_commits.commit(write)):
                return ending

        def change(tx: Tx) -> Ending:
            final = self.stopped or ending
            if also:
                also(tx, final)
            batches.give_up(
                tx,
                [self.run_id],
                final.status.value,
                final.reason,
                kept=not paused,
                sleeps_until=sleeps_until,
                taken=self._taken,
            )
            if last:
                last(tx)
            return final

        return self.write(change, audited=also is not None, even_if_stopped=True, everywhere=last is not None)

    def release(self, *, paused: bool = False) -> None:
        """After an error. If this fails too, the lease runs out by itself."""
        with suppress(StoreError), self.db.write(None) as tx:
            runs.update(tx, self.run_id, self.epoch, leased_until=0, **({"kept": False} if paused else {}))

    def _renew(self, tx: Tx) -> bool:
        """True if this process has already given the run up."""
        renewal = runs.renew(
            tx, self.run_id, self.epoch, 0 if self.state.start.hosted else tx.real + LEASE_SECONDS
        )
        if renewal is None:
            raise Fenced
        if renewal.status == "stopped":
            self.stopped = Ending(Status.STOPPED, renewal.reason or "")
            self.redacted = renewal.redacted
        return renewal.released
