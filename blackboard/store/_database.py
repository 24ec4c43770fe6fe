"""Connections and transactions, on SQLite or PostgreSQL."""

import functools
import math
import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from typing import Any, TypeVar

from sqlalchemy import (
    BindParameter,
    Connection,
    CursorResult,
    Engine,
    Executable,
    Insert,
    Row,
    Table,
    bindparam,
    text,
)
from sqlalchemy.exc import DBAPIError

from ..board import Clock, StoreError, system_clock, timestamp, to_json
from . import _locks, _postgres, _sqlite
from ._dialects import POSTGRES, SQLITE
from ._pools import Pool
from ._schema import VERSION, is_current, prepare, refuse_foreign_file, require_current
from ._urls import shown, url_of
from .tables import metadata

T = TypeVar("T")
AnyRow = Row[*tuple[Any, ...]]
IDS: BindParameter[Any] = bindparam("ids", expanding=True)
_BATCH = 500
_LONG_LIST = 16
_OUTAGE_GAP = 2.0
_SQLITE_THREADS = 2
_VERSION = f"SELECT version_num FROM {VERSION.name}"


class Unreachable(StoreError):
    """The server has gone, or the file is busy. Trying again may well work."""


class _NeedsTheTenant(BaseException):
    """No handler of errors may catch it on its way to `Database.change`."""


class Outage:
    """How long the database has been failing, shared so that runs which queue for a thread do not each wait in turn."""

    def __init__(self) -> None:
        self._began = self._last_seen = -math.inf

    def seconds_so_far(self, trying_since: float) -> float:
        """Call it on each failure."""
        now = time.monotonic()
        if now - self._last_seen > _OUTAGE_GAP:
            self._began = now
        self._last_seen = now
        return now - min(self._began, trying_since)

    def end(self) -> None:
        self._last_seen = -math.inf


class Tx:
    """One transaction. `lane` is the audit chain that it has locked, and `now` the time when it began.

    `real` is that time by the database's clock, which no `clock=` replaces. Leases go by it.
    """

    def __init__(
        self, db: "Database", connection: Connection, lane: int | None, driver: sqlite3.Connection | None
    ) -> None:
        self._driver = driver
        self.connection = connection
        self.lane = lane
        self.now = db.now()
        self.real = db.real_time()
        self.dialect = POSTGRES if driver is None else SQLITE
        self.head: tuple[int, str] | None = None
        self.new_records: list[Any] = []
        self.shares_the_tenant = False

    def require_the_tenant(self) -> None:
        """Before a change that other conversations' writes must not overlap."""
        if self.shares_the_tenant:
            raise _NeedsTheTenant

    def allow_pauses(self, seconds: float = 600) -> None:
        """For bulk work, which computes for long between its statements. With 0 it is never taken for frozen."""
        if not self._driver:
            _locks.allow_pauses(self.connection, seconds)

    def number_in_order(self, scopes: Iterable[str]) -> None:
        """Before adding records that can be searched."""
        if self.shares_the_tenant and not all(
            _locks.take_numbering(self.connection, one) for one in sorted(scopes)
        ):
            raise _NeedsTheTenant

    def run(self, statement: Executable, /, **values: Any) -> CursorResult[*tuple[Any, ...]] | _sqlite.Rows:
        """A statement that is built once, with its values as bound parameters, runs several times faster."""
        if self._driver and (compiled := _sqlite.compiled(statement, values)):
            return compiled.run(self._driver, values)
        return self.connection.execute(statement, values)

    def many(self, statement: Executable, rows: Sequence[Mapping[str, Any]]) -> None:
        if rows and self._driver and (compiled := _sqlite.compiled(statement, rows[0])):
            compiled.run_many(self._driver, rows)
        elif rows:
            self.connection.execute(statement, rows)

    def insert_all(self, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
        """Each row gives every column. PostgreSQL gets them as one value, since its driver is slow with many."""
        if self._driver:
            self.many(_insert(table), rows)
        elif rows:
            self.run(_insert_from_json(table), rows=to_json(rows))

    def insert_rows(self, table: Table, columns: tuple[str, ...], rows: Sequence[Sequence[Any]]) -> None:
        """The quickest way to insert many: each row is its values, in the order of `columns`."""
        if self._driver:
            self._driver.executemany(_sqlite.insert_text(table.name, columns), rows)
        else:
            self.many(_insert(table), [dict(zip(columns, row, strict=True)) for row in rows])

    def all(self, statement: Executable, /, **values: Any) -> Sequence[AnyRow]:
        return self.run(statement, **values).all()

    def one(self, statement: Executable, /, **values: Any) -> AnyRow | None:
        return self.run(statement, **values).first()

    def among(self, statement: Executable, ids: Iterable[Any], /, **values: Any) -> list[AnyRow]:
        """Run a statement that has an expanding `ids` parameter, for any number of ids."""
        whole = list(ids)
        rows = list[AnyRow]()
        for start in range(0, len(whole), _BATCH):
            given = {"ids": whole[start : start + _BATCH], **values}
            if self._driver or len(whole) < _LONG_LIST:
                result = self.run(statement, **given)
            else:
                result = _postgres.run_with_arrays(self.connection, statement, given)
            if result.returns_rows:
                rows += result
        return rows


@functools.cache
def _insert(table: Table) -> Insert:
    return table.insert()


@functools.cache
def _insert_from_json(table: Table) -> Executable:
    return text(
        f"INSERT INTO {table.name} SELECT * FROM json_populate_recordset(NULL::{table.name}, CAST(:rows AS json))"
    )


class Database:
    def __init__(self, where: str | os.PathLike[str] | None, clock: Clock, max_connections: int = 8) -> None:
        self.clock = clock
        url = url_of(where)
        self._is_sqlite = url.get_backend_name() == "sqlite"
        self.dialect = SQLITE if self._is_sqlite else POSTGRES
        self.name = shown(url)
        self.on_disk = url.database not in (None, "", ":memory:") or not self._is_sqlite
        self._url = url
        self._engine = None if self._is_sqlite else _postgres.engine(url, max_connections)
        # One connection is left for renewing leases. SQLite has only one, so more threads would just queue for it.
        self.pool = Pool(_SQLITE_THREADS if self._is_sqlite else max(max_connections - 1, 1))
        self.outage = Outage()
        self._waiters = _locks.Waiters(self.pool, max_connections)
        self._server_clock = None if self._is_sqlite else _postgres.ServerClock()
        self.after_new_records: Callable[[list[Any]], None] | None = None
        """Called with the records that a transaction added, once it has committed and holds no lock."""
        self._lock = threading.Lock()
        self._pid = os.getpid()
        self._held: list[Connection] = []
        self.close = weakref.finalize(self, _close, self._engine, self._held, self._lock, self._pid)
        try:
            with self.read() as tx:
                ready = is_current(tx.connection, self.name)
                if self._server_clock:
                    self._server_clock.ask(tx.connection)
            if not ready:
                self._prepare()
        except BaseException:
            self.close()
            raise

    def _prepare(self) -> None:
        with self._transaction("BEGIN IMMEDIATE") as tx:
            if not self._is_sqlite:
                _locks.lock_for_a_migration(tx.connection)
            prepare(tx.connection, self.name)

    def now(self) -> float:
        return self.real_time() if self.clock is system_clock else timestamp(self.clock(), "The clock's time")

    def real_time(self) -> float:
        """All the processes of a SQLite file are on one machine, and share its clock."""
        return round(self._server_clock.now() if self._server_clock else time.time(), 6)

    def read(self) -> AbstractContextManager[Tx]:
        return self._transaction("BEGIN")

    def write(self, scope: str | None) -> AbstractContextManager[Tx]:
        """Exclude other writers in the scope's tenant, or `EVERYWHERE`. With None, rows guard themselves."""
        return self._write(scope, None)

    def noted_read(self, scope: str, thread: str | None) -> AbstractContextManager[Tx]:
        """For a read of memory, which writes only its audit and lineage. No memory changes meanwhile."""
        return self._write(scope, thread or "")

    def change(self, scope: str | None, thread: str | None, change: Callable[[Tx], T]) -> T:
        """A `write` that overlaps those of the tenant's other conversations. If it may not, it is done again alone."""
        if thread and scope not in (None, _locks.EVERYWHERE):
            with suppress(_NeedsTheTenant), self._write(scope, thread) as tx:
                return change(tx)
        with self.write(scope) as tx:
            return change(tx)

    def _write(self, scope: str | None, thread: str | None) -> AbstractContextManager[Tx]:
        if self._is_sqlite:
            transaction = self._transaction("BEGIN IMMEDIATE", None if scope is None else 0, checked=True)
        else:
            transaction = self._write_on_postgres(scope and _locks.tenant_of(scope), thread)
        if self.after_new_records is None:
            return transaction
        return _then(transaction, self.after_new_records)

    def write_one(self, statement: Insert, values: Mapping[str, Any]) -> int:
        """One prebuilt statement as a transaction, which must check the version itself. Returns the rows written."""
        if not self._is_sqlite:
            with self._connection() as connection:
                return (
                    connection.execution_options(isolation_level="AUTOCOMMIT")
                    .execute(statement, values)
                    .rowcount
                )
        if compiled := _sqlite.compiled(statement, values):
            with self._connection() as connection:
                return compiled.run(_sqlite.driver_of(connection), values).rowcount
        with self.write(None) as tx:
            return tx.run(statement, **values).rowcount

    def scrub(self) -> None:
        """Leave no copy of deleted rows in the database's files."""
        with self._connection() as connection:
            if not self._is_sqlite:
                connection.execution_options(isolation_level="AUTOCOMMIT")
                tables = ", ".join([*metadata.tables, *connection.scalars(_postgres.VECTOR_TABLES)])
                connection.exec_driver_sql(f"VACUUM {tables}")
                return
            driver = _sqlite.driver_of(connection)
            driver.execute("INSERT INTO record_terms(record_terms) VALUES ('optimize')")
            # secure_delete misses the copies that page splits leave in the unused part of a page.
            driver.execute("VACUUM")
            if driver.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise StoreError(
                    f"The rows are gone, but another program is reading {self.name}, so its write-ahead "
                    "log still holds them. Close that program."
                )

    @contextmanager
    def _transaction(self, begin: str, lane: int | None = None, *, checked: bool = False) -> Iterator[Tx]:
        with self._connection() as connection:
            if not self._is_sqlite:
                yield Tx(self, connection, lane, None)
                connection.commit()
                return
            driver = _sqlite.driver_of(connection)
            driver.execute(begin)
            try:
                if checked:
                    require_current(driver.execute(_VERSION).fetchone()[0], self.name)
                yield Tx(self, connection, lane, driver)
                driver.commit()
            finally:
                driver.rollback()

    @contextmanager
    def _write_on_postgres(self, tenant: str | None, thread: str | None) -> Iterator[Tx]:
        assert self._server_clock
        with closing(self._waiters.attempts(tenant)) as attempts:
            for patience in attempts:
                with self._connection() as connection:
                    sent = time.monotonic()
                    if began := _locks.begin(connection, tenant, thread, patience):
                        self._server_clock.saw(began.time, sent)
                        attempts.close()
                        require_current(began.version, self.name)
                        tx = Tx(self, connection, began.lane, None)
                        tx.shares_the_tenant = thread is not None
                        yield tx
                        connection.commit()
                        return
        wanted = "some tenant" if tenant == _locks.EVERYWHERE else f"the tenant {tenant!r}"
        raise Unreachable(
            f"Nothing was written: another write, such as an import, has kept {wanted} of {self.name} locked for "
            "minutes. Try again once it has ended, or end its process if that is frozen."
        )

    def _require_open(self) -> None:
        if not self.close.alive:
            raise StoreError("This Runtime is closed. Make a new one.")

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        self._require_open()
        if self._pid != os.getpid() and self.on_disk:
            _INHERITED.append(self._held.copy())
            self._held.clear()
            if self._engine:
                self._engine.dispose(close=False)
            self._pid = os.getpid()
            self._lock = threading.Lock()
        try:
            if self._engine is None:
                with self._lock:
                    self._require_open()
                    if not self._held or self._held[0].invalidated:
                        self._held[:] = [_sqlite.connect(self._url)]
                        refuse_foreign_file(_sqlite.driver_of(self._held[0]), self.name)
                        _sqlite.configure(_sqlite.driver_of(self._held[0]))
                    yield self._held[0]
            else:
                pool = self._engine.pool
                try:
                    with self._engine.connect() as connection:
                        yield connection
                finally:
                    # Closing misses a connection that another thread is using, such as the one that renews leases.
                    if not self.close.alive:
                        pool.dispose()
                        self._engine.pool.dispose()
        except (DBAPIError, sqlite3.Error) as error:
            cause = getattr(error, "orig", error)
            raise (Unreachable if _may_pass(cause) else StoreError)(_explained(cause, self.name)) from error


@contextmanager
def _then(transaction: AbstractContextManager[Tx], tell: Callable[[list[Any]], None]) -> Iterator[Tx]:
    with transaction as tx:
        yield tx
    if tx.new_records:
        tell(tx.new_records)


# Connections that came through a fork. Closing one would drop the parent's locks.
_INHERITED: list[list[Connection]] = []


def _close(engine: Engine | None, held: list[Connection], lock: "threading.Lock", pid: int) -> None:
    if pid == os.getpid():
        # Let a transaction on another thread end first, unless it is stuck.
        if lock.acquire(timeout=5):
            lock.release()
        for connection in held:
            connection.close()
        if engine:
            engine.dispose()


def _may_pass(error: BaseException) -> bool:
    if isinstance(error, sqlite3.Error):
        return "locked" in str(error)
    # No code means no connection. The others: connection, rollback, too many clients, shutdown, and timeouts.
    code: str | None = getattr(error, "sqlstate", None)
    if code:
        return code.startswith(("08", "40", "53300", "57P", "25P03", _locks.TIMED_OUT))
    return type(error).__name__ == "OperationalError"


def _explained(error: BaseException, name: str) -> str:
    cause = str(error).strip()
    remedies = {
        "is full": "Free some space and try again; all that was committed is intact.",
        "no space left": "Free some space and try again; all that was committed is intact.",
        "disk i/o": "The disk may be full or failing. Free some space and try again.",
        "not a database": "Name another file, or restore this one from a backup.",
        "malformed": "The file is corrupt. Restore it from a backup.",
        "unable to open": "Check that its folder exists and can be written to.",
        "readonly": "Make the file and its folder writable.",
        "deadlock": "The write was undone. Try again.",
        "idle-in-transaction": "This process stalled in the middle of a write, which was undone. Try again.",
        "lock timeout": "Another program has held a lock for minutes. End that program's transaction.",
        "locked": "Another program has held it for minutes. End that program's transaction.",
    }
    remedy = next(
        (r for sign, r in remedies.items() if sign in cause.lower()), "Check the database and retry."
    )
    return f"Cannot use the database {name}: {cause}. {remedy}"
