"""Commit the writes of many runs together, so that they share each transaction and each disk sync."""

import threading
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from . import journal, runs
from ._cascade import close_runs, stop_runs
from ._database import Database, Tx
from ._lineage import Edge, link_each
from .journal import StoredRow

_LARGEST = 500


@dataclass(eq=False)
class RunWrite:
    """One run's part of a batch. It counts only if the run is new, or is running under the epoch `fence`."""

    run_id: str
    fence: int
    rows: Sequence[StoredRow] = ()
    new: Mapping[str, Any] | None = None
    """The columns of a run that is to be created."""
    quotes: str | None = None
    """The person whose words a new run holds."""
    ending: tuple[str, str] | None = None
    """The status and the reason with which its driver gives it up."""
    written: bool | None = field(default=None, init=False)
    """None until its batch has ended. After False, its run must find out by itself what became of it."""


class Batches:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._waiting: list[tuple[RunWrite, Callable[[], None]]] = []
        self._lock = threading.Lock()

    @property
    def is_busy(self) -> bool:
        """Whether a write would have company. One that would not is quicker alone."""
        return bool(self._waiting) or self._db.pool.has_backlog

    def add(self, write: RunWrite, when_done: Callable[[], None]) -> None:
        """The batch goes to the back of the store's queue, so all the work that is ahead of it can join."""
        with self._lock:
            self._waiting.append((write, when_done))
            first = len(self._waiting) == 1
        if first:
            self._db.pool.submit(self._commit_waiting)

    def _commit_waiting(self) -> None:
        with self._lock:
            waiting = self._waiting
            self._waiting = []
        by_lock = defaultdict(list)
        for write, when_done in waiting:
            by_lock[self._lock_for(write)].append((write, when_done))
        # One tenant may have to wait for its lock.
        for lock in [lock for lock in by_lock if lock is not None]:
            self._db.pool.submit(partial(self._commit_all, lock, by_lock[lock]))
        self._commit_all(None, by_lock[None])

    def _commit_all(self, lock: str | None, group: list[tuple[RunWrite, Callable[[], None]]]) -> None:
        for start in range(0, len(group), _LARGEST):
            self._commit(lock, group[start : start + _LARGEST])

    def _lock_for(self, write: RunWrite) -> str | None:
        """An erasure must not miss a run that begins with its person's words. SQLite has one writer in any case."""
        if write.new and write.quotes and not self._db.dialect.one_writer:
            return str(write.new["scope"]).partition("/")[0]
        return None

    def _commit(self, lock: str | None, batch: list[tuple[RunWrite, Callable[[], None]]]) -> None:
        written: set[RunWrite] = set()
        # Each run meets the error again when it tries alone, and can then raise it to its own caller.
        with suppress(Exception):
            with self._db.write(lock) as tx:
                sent = _write_all(tx, [write for write, _ in batch])
            written = set(sent)
        for write, when_done in batch:
            write.written = write in written
            when_done()


def _write_all(tx: Tx, writes: list[RunWrite]) -> list[RunWrite]:
    """Returns those that it wrote."""
    runs.create_all(tx, [{"id": write.run_id, **write.new} for write in writes if write.new])
    link_each(tx, [(write.quotes, write.run_id) for write in writes if write.quotes], Edge.QUOTED)
    epochs = runs.lock_running(tx, [write.run_id for write in writes if not write.new])
    held = [write for write in writes if write.new or epochs.get(write.run_id) == write.fence]
    journal.append(tx, [row for write in held for row in write.rows])
    endings = defaultdict(list)
    for write in held:
        if write.ending:
            endings[write.ending].append(write.run_id)
    for (status, reason), ids in endings.items():
        give_up(tx, ids, status, reason)
    return held


def give_up(
    tx: Tx,
    ids: Sequence[str],
    status: str,
    reason: str,
    *,
    kept: bool = True,
    sleeps_until: float | None = None,
    taken: float = 0,
) -> None:
    """Release runs that the caller has locked. One that has ended takes its child runs and open requests along."""
    runs.release(tx, ids, status, reason, kept)
    if status == "waiting":
        runs.set_alarms(tx, ids, sleeps_until, taken)
    elif status not in runs.UNFINISHED:
        stop_runs(tx, runs.children(tx, ids), "the run that started it ended")
        close_runs(tx, ids)
