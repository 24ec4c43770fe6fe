"""Connections and transactions, on SQLite or PostgreSQL."""

import os
import sqlite3
import threading
import time
import weakref
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any, TypeVar

from sqlalchemy import (
    URL,
    BindParameter,
    Connection,
    CursorResult,
    Engine,
    Executable,
    Insert,
    Row,
    bindparam,
    create_engine,
    text,
)
from sqlalchemy.dialects.sqlite.base import SQLiteDialect
from sqlalchemy.exc import DBAPIError
from sqlalchemy.pool import NullPool

from ..board import Clock, StoreError, needs_extra, timestamp
from ._schema import is_current, prepare, refuse_foreign_file
from ._urls import shown, url_of

T = TypeVar("T")
AnyRow = Row[*tuple[Any, ...]]
EVERYWHERE = "/"
IDS: BindParameter[Any] = bindparam("ids", expanding=True)
_LANES = 64
_LOCK_SPACE = 0x626B6264
_BUSY_SECONDS = 120
_LOCK = text(
    f"SELECT pg_advisory_xact_lock({_LOCK_SPACE}, n) "
    "FROM generate_series(CAST(:first AS int), CAST(:last AS int)) AS n"
)


def batches(items: Iterable[T]) -> Iterator[list[T]]:
    """Lists short enough for an SQL `IN`."""
    whole = list(items)
    return (whole[n : n + 500] for n in range(0, len(whole), 500))


class Tx:
    """One transaction. `lane` is the audit chain that it has locked, and `now` the time when it began."""

    def __init__(self, connection: Connection, lane: int | None, now: float) -> None:
        self.connection = connection
        self.lane = lane
        self.now = now
        self.sqlite = connection.dialect.name == "sqlite"
        self.head: tuple[int, str] | None = None

    def run(self, statement: Executable, /, **values: Any) -> CursorResult[*tuple[Any, ...]]:
        return self.connection.execute(statement, values)

    def many(self, statement: Executable, rows: Sequence[Mapping[str, Any]]) -> None:
        if rows:
            self.connection.execute(statement, rows)

    def all(self, statement: Executable, /, **values: Any) -> Sequence[AnyRow]:
        return self.run(statement, **values).all()

    def one(self, statement: Executable, /, **values: Any) -> AnyRow | None:
        return self.run(statement, **values).first()

    def among(self, statement: Executable, ids: Iterable[Any], /, **values: Any) -> list[AnyRow]:
        """Run a statement that has an expanding `ids` parameter, for any number of ids."""
        results = (self.run(statement, ids=batch, **values) for batch in batches(ids))
        return [row for result in results if result.returns_rows for row in result]


class Database:
    def __init__(self, where: str | os.PathLike[str] | None, clock: Clock) -> None:
        self.clock = clock
        url = url_of(where)
        self.sqlite = url.get_backend_name() == "sqlite"
        self.name = shown(url)
        self.on_disk = url.database not in (None, "", ":memory:") or not self.sqlite
        self._engine = _engine(url)
        self._lock = threading.Lock()
        self._pid = os.getpid()
        self._held: list[Connection] = []
        self.close = weakref.finalize(self, _close, self._engine, self._held, self._pid)
        try:
            with self.read() as tx:
                ready = is_current(tx.connection, self.name)
            if not ready:
                with self.write(EVERYWHERE) as tx:
                    prepare(tx.connection, self.name)
        except BaseException:
            self.close()
            raise

    def now(self) -> float:
        return timestamp(self.clock(), "The clock's time")

    def read(self) -> AbstractContextManager[Tx]:
        return self._transaction("BEGIN", None)

    def write(self, scope: str | None) -> AbstractContextManager[Tx]:
        """Exclude other writers in the scope's tenant, or `EVERYWHERE`. With None, rows guard themselves."""
        return self._transaction("BEGIN IMMEDIATE", scope)

    def write_one(self, statement: Insert, values: Mapping[str, Any]) -> int:
        """One prebuilt statement as a transaction of its own. Returns the rows written.

        Every step pays for this, so on SQLite its compiled text goes straight to the driver.
        """
        if not self.sqlite:
            with self.write(None) as tx:
                return tx.run(statement, **values).rowcount
        sql, constants = _compiled(statement)
        with self._connection() as connection:
            return _driver(connection).execute(sql, constants | dict(values)).rowcount

    def scrub(self) -> None:
        """Leave no copy of deleted rows in the database's files."""
        with self._connection() as connection:
            if not self.sqlite:
                connection.execution_options(isolation_level="AUTOCOMMIT").exec_driver_sql(
                    "VACUUM records, vectors, edges, grants, requests, runs, journal, audit"
                )
                return
            driver = _driver(connection)
            driver.execute("INSERT INTO record_terms(record_terms) VALUES ('optimize')")
            # secure_delete misses the copies that page splits leave in the unused part of a page.
            driver.execute("VACUUM")
            if driver.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise StoreError(
                    f"The rows are gone, but another program is reading {self.name}, so its write-ahead "
                    "log still holds them. Close that program."
                )

    @contextmanager
    def _transaction(self, begin: str, scope: str | None) -> Iterator[Tx]:
        with self._connection() as connection:
            lane = None if scope is None else 0
            if self.sqlite:
                driver = _driver(connection)
                driver.execute(begin)
                try:
                    yield Tx(connection, lane, self.now())
                    driver.commit()
                finally:
                    driver.rollback()
                return
            if scope == EVERYWHERE:
                connection.execute(_LOCK, {"first": 0, "last": _LANES - 1})
            elif scope is not None:
                lane = zlib.crc32(scope.partition("/")[0].encode()) % _LANES
                connection.execute(_LOCK, {"first": lane, "last": lane})
            yield Tx(connection, lane, self.now())
            connection.commit()

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        if not self.close.alive:
            raise StoreError("This Runtime is closed. Make a new one.")
        if self._pid != os.getpid() and self.on_disk:
            _INHERITED.append(self._held.copy())
            self._held.clear()
            self._engine.dispose(close=False)
            self._pid, self._lock = os.getpid(), threading.Lock()
        try:
            if self.sqlite:
                with self._lock:
                    if not self._held or self._held[0].invalidated:
                        self._held[:] = [self._engine.connect()]
                        refuse_foreign_file(_driver(self._held[0]), self.name)
                        _configure(_driver(self._held[0]))
                    yield self._held[0]
            else:
                with self._engine.connect() as connection:
                    yield connection
        except (DBAPIError, sqlite3.Error) as error:
            raise _explained(getattr(error, "orig", error), self.name) from error


# Connections that came through a fork. Closing one would drop the parent's locks.
_INHERITED: list[list[Connection]] = []


def _close(engine: Engine, held: list[Connection], pid: int) -> None:
    if pid == os.getpid():
        for connection in held:
            connection.close()
        engine.dispose()


@cache
def _compiled(statement: Insert) -> tuple[str, dict[str, Any]]:
    compiled = statement.compile(dialect=SQLiteDialect(paramstyle="named"))
    return str(compiled), dict(compiled.params)


def _driver(connection: Connection) -> sqlite3.Connection:
    driver: Any = connection.connection.driver_connection
    return driver  # type: ignore[no-any-return]


def _configure(driver: sqlite3.Connection) -> None:
    give_up = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            # Switching to WAL ignores the busy timeout when several processes do it at once.
            driver.execute("PRAGMA journal_mode=WAL").fetchall()
            break
        except sqlite3.OperationalError as error:
            if "locked" not in str(error) or time.monotonic() > give_up:
                raise
            time.sleep(0.01)
    driver.executescript("PRAGMA synchronous=FULL; PRAGMA secure_delete=ON")


def _engine(url: URL) -> Engine:
    if url.get_backend_name() == "sqlite":
        options = {"check_same_thread": False, "isolation_level": None, "timeout": _BUSY_SECONDS}
        return create_engine(url, poolclass=NullPool, connect_args=options, hide_parameters=True)
    with needs_extra("postgres"):
        return create_engine(url, pool_pre_ping=True, pool_size=8, max_overflow=-1, hide_parameters=True)


def _explained(error: BaseException, name: str) -> StoreError:
    cause = str(error).strip()
    remedies = {
        "is full": "Free some space and try again; all that was committed is intact.",
        "no space left": "Free some space and try again; all that was committed is intact.",
        "disk i/o": "The disk may be full or failing. Free some space and try again.",
        "not a database": "Name another file, or restore this one from a backup.",
        "malformed": "The file is corrupt. Restore it from a backup.",
        "unable to open": "Check that its folder exists and can be written to.",
        "readonly": "Make the file and its folder writable.",
        "locked": "Another program has held it for minutes. End that program's transaction.",
    }
    remedy = next(
        (r for sign, r in remedies.items() if sign in cause.lower()), "Check the database and retry."
    )
    return StoreError(f"Cannot use the database {name}: {cause}. {remedy}")
