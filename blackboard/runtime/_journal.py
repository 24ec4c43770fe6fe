"""A run's append-only journal, and the fenced lease under which one process writes it."""

import json
import os
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

from sqlalchemy import bindparam, select

from ..board import NotFound, StoreError, label, to_json
from ..store import EVERYWHERE, UNFINISHED, AnyRow, Database, Tx, close_runs, stop_runs
from ..store.tables import journal, runs
from ._outcomes import Ending, Status
from ._state import Row, State

LEASE_SECONDS = 30.0
_MINE = (runs.c.id == bindparam("run"), runs.c.epoch == bindparam("fence"))
_RUN = select(runs).where(runs.c.id == bindparam("run"))
_ROWS = select(journal).where(journal.c.run_id == bindparam("run")).order_by(journal.c.seq)
_RENEW = runs.update().where(*_MINE).returning(runs.c.status, runs.c.reason, runs.c.erased, runs.c.purge)
_UPDATE = runs.update().where(*_MINE)
_CREATE, _APPEND = runs.insert(), journal.insert()
_FENCED_ROW = select(*(bindparam(column.name, type_=column.type) for column in journal.c))
_FENCED_ROW = _FENCED_ROW.where(*_MINE, runs.c.status == "running")
_APPEND_IF_MINE = _APPEND.from_select(list(journal.c), _FENCED_ROW.with_for_update()).execution_options(
    preserve_rowcount=True
)


class Halted(Exception):
    """The run must end now."""

    def __init__(self, ending: Ending) -> None:
        self.ending = ending


class Fenced(Exception):
    """Another process has taken the run over."""


def find_run(tx: Tx, run_id: str) -> AnyRow:
    row = tx.one(_RUN, run=label(run_id, "A run's id"))
    if row is None:
        raise NotFound(f"There is no run {run_id!r} in this database. List the runs to find its id.")
    return row


def read_state(tx: Tx, run_id: str) -> State:
    state = State()
    for row in tx.all(_ROWS, run=run_id):
        try:
            state.apply(
                Row(
                    row.kind, row.at, row.node, json.loads(row.facts), row.content and json.loads(row.content)
                )
            )
        except (ValueError, LookupError, TypeError, AssertionError) as error:
            raise StoreError(
                f"Row {row.seq} of {run_id}'s journal is corrupt. Restore it from a backup."
            ) from error
    return state


class Journal:
    def __init__(self, db: Database, run_id: str, scope: str, epoch: int, state: State) -> None:
        self.db = db
        self.run_id = run_id
        self.scope = scope
        self.state = state
        self.stopped: Ending | None = None
        self.redacted = False
        """Its values were erased or purged, so no more may be written."""
        self._fence = {"run": run_id, "fence": epoch}
        self._pending: list[Row] = []
        self._renewed = time.monotonic()

    @classmethod
    def create(
        cls, tx: Tx, db: Database, run_id: str, rows: list[Row], *, held: bool, **columns: Any
    ) -> "Journal":
        lease = _lease(db) if held else {}
        tx.run(
            _CREATE,
            id=run_id,
            status="running",
            created=tx.now,
            updated=tx.now,
            epoch=1,
            erased=False,
            **lease,
            **columns,
        )
        made = cls(db, run_id, columns["scope"], 1, State())
        made._insert(tx, rows)
        for row in rows:
            made.state.apply(row)
        return made

    @classmethod
    def acquire(cls, db: Database, run_id: str, keep_waiting: Callable[[], bool]) -> "Journal | None":
        """Wait while a live process holds the run. None if it has ended, or the caller gave up."""
        while True:
            with db.write(None) as tx:
                row = find_run(tx, run_id)
                if row.status not in UNFINISHED:
                    return None
                if (
                    not is_held(row)
                    and tx.run(
                        _UPDATE, run=run_id, fence=row.epoch, epoch=row.epoch + 1, **_lease(db)
                    ).rowcount
                ):
                    return cls(db, run_id, row.scope, row.epoch + 1, read_state(tx, run_id))
            if not keep_waiting():
                return None
            time.sleep(0.05)

    @contextmanager
    def writing(
        self, *, audited: bool = False, even_if_stopped: bool = False, everywhere: bool = False
    ) -> Iterator[Tx]:
        """A transaction that only the lease's holder can commit. Rows added in it are folded in afterwards."""
        self._pending = []
        with self.db.write(EVERYWHERE if everywhere else self.scope if audited else None) as tx:
            self._note(
                tx.one(_RENEW, **self._fence, leased_until=time.time() + LEASE_SECONDS, updated=tx.now)
            )
            if self.stopped and not even_if_stopped:
                raise Halted(self.stopped)
            self._now, self._renewed = tx.now, time.monotonic()
            yield tx
            self._insert(tx, self._pending)
        for row in self._pending:
            self.state.apply(row)

    def add(self, kind: str, node: str, facts: dict[str, Any], content: Any = None) -> None:
        self._pending.append(Row(kind, self._now, node, facts, None if self.redacted else content))

    def append(self, kind: str, node: str, facts: dict[str, Any], content: Any = None) -> None:
        with self.writing():
            self.add(kind, node, facts, content)

    def try_append(self, kind: str, node: str, facts: dict[str, Any], content: Any) -> bool:
        """The common commit, as one fenced statement. False if the run was stopped or the lease needs care."""
        if time.monotonic() - self._renewed > LEASE_SECONDS / 3:
            return False
        row = Row(kind, self.db.now(), node, facts, content)
        written = self.db.write_one(_APPEND_IF_MINE, self._fence | self._columns(len(self.state.rows), row))
        if written:
            self.state.apply(row)
        return bool(written)

    def poll(self) -> None:
        """While a step runs: keep the lease, and learn whether someone stopped the run."""
        if time.monotonic() - self._renewed > LEASE_SECONDS / 3:
            with self.writing(even_if_stopped=True):
                return
        with self.db.read() as tx:
            row = tx.one(_RUN, run=self.run_id)
        self._note(row if row and row.epoch == self._fence["fence"] else None)

    def mark_running(self) -> None:
        with self.writing() as tx:
            tx.run(_UPDATE, **self._fence, status="running", reason=None)

    def finish(self, ending: Ending, also: Callable[[Tx], None]) -> Ending:
        """Give up the lease. A stop by someone else stands over any other ending."""
        with self.writing(audited=True, even_if_stopped=True) as tx:
            ending = self.stopped or ending
            also(tx)
            tx.run(_UPDATE, **self._fence, status=ending.status.value, reason=ending.reason, holder=None)
            if ending.status not in UNFINISHED:
                stop_children(tx, self.run_id)
                close_runs(tx, [self.run_id])
        return ending

    def release(self) -> None:
        """After an interrupt or a store error. If this fails too, the lease runs out by itself."""
        with suppress(StoreError), self.db.write(None) as tx:
            tx.run(_UPDATE, **self._fence, holder=None)

    def _note(self, row: AnyRow | None) -> None:
        if row is None:
            raise Fenced
        if row.status == "stopped":
            self.stopped = Ending(Status.STOPPED, row.reason)
            self.redacted = row.erased or row.purge

    def _insert(self, tx: Tx, rows: list[Row]) -> None:
        tx.many(_APPEND, [self._columns(seq, row) for seq, row in enumerate(rows, len(self.state.rows))])

    def _columns(self, seq: int, row: Row) -> dict[str, Any]:
        content = None if row.content is None else to_json(row.content)
        return row._asdict() | {
            "run_id": self.run_id,
            "seq": seq,
            "facts": to_json(row.facts),
            "content": content,
        }


_CHILDREN = select(runs.c.id).where(runs.c.parent == bindparam("run"))


def stop_children(tx: Tx, run_id: str) -> None:
    stop_runs(tx, [row.id for row in tx.all(_CHILDREN, run=run_id)], "the run that started it ended")


def _lease(db: Database) -> dict[str, Any]:
    return {
        "holder": _holder(os.getpid()) if db.on_disk else "memory",
        "leased_until": time.time() + LEASE_SECONDS,
    }


@cache
def _machine() -> str:
    # Containers can share a host name and still number their processes apart.
    namespace = "/proc/self/ns/pid"
    return socket.gethostname() + (os.readlink(namespace) if os.path.islink(namespace) else "")


@cache
def _holder(pid: int) -> str:
    return to_json([_machine(), pid, _born(pid)])


def _born(pid: int) -> float | None:
    import psutil

    try:
        process = psutil.Process(pid)
        return None if process.status() == psutil.STATUS_ZOMBIE else process.create_time()
    except psutil.NoSuchProcess:
        return None


def is_held(run: AnyRow) -> bool:
    """A lease lasts until it runs out, or until its process is seen to be dead."""
    if run.holder is None or run.leased_until < time.time():
        return False
    if run.holder == "memory":
        return True
    machine, pid, born = json.loads(run.holder)
    return bool(machine != _machine() or ((now := _born(pid)) is not None and abs(now - born) < 2))
