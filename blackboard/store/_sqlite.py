"""SQLite without the per-statement cost of SQLAlchemy, which is several times that of the statement itself."""

import re
import sqlite3
import threading
import time
from collections import namedtuple
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any
from weakref import WeakKeyDictionary

from sqlalchemy import URL, Connection, Engine, create_engine
from sqlalchemy.dialects.sqlite.base import SQLiteDialect
from sqlalchemy.pool import NullPool

from ..board import StoreError, to_json

BUSY_SECONDS = 120
OLDEST = (3, 35)
"""The first with `RETURNING`."""
_DIALECT = SQLiteDialect(paramstyle="named")
_LIST = re.compile(r"\(__\[POSTCOMPILE_(\w+)\]\)")
_opening = threading.local()


@cache
def _engine() -> Engine:
    """One for all files, so that each statement is compiled once in a process, however many runtimes it opens."""
    return create_engine(
        "sqlite://", poolclass=NullPool, creator=lambda: _opening.connect(), hide_parameters=True
    )


def connect(url: URL) -> Connection:
    if sqlite3.sqlite_version_info < OLDEST:
        raise StoreError(
            f"This Python has SQLite {sqlite3.sqlite_version}, and {OLDEST[0]}.{OLDEST[1]} or later is needed. "
            "Use a newer Python, or PostgreSQL."
        )
    arguments, options = _engine().dialect.create_connect_args(url)
    options = {**options, "check_same_thread": False, "isolation_level": None, "timeout": BUSY_SECONDS}
    _opening.connect = partial(sqlite3.connect, *arguments, cached_statements=512, **options)
    return _engine().connect()


def driver_of(connection: Connection) -> sqlite3.Connection:
    driver: Any = connection.connection.driver_connection
    return driver  # type: ignore[no-any-return]


def configure(driver: sqlite3.Connection) -> None:
    give_up = time.monotonic() + BUSY_SECONDS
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


@cache
def insert_text(table: str, columns: tuple[str, ...]) -> str:
    names = ", ".join(f'"{name}"' for name in columns)
    return f"INSERT INTO {table} ({names}) VALUES ({', '.join('?' * len(columns))})"


@dataclass
class Rows:
    """The part of SQLAlchemy's result that the store uses."""

    rows: list[Any]
    rowcount: int
    returns_rows: bool

    def __iter__(self) -> Iterator[Any]:
        return iter(self.rows)

    def all(self) -> list[Any]:
        return self.rows

    def first(self) -> Any:
        return self.rows[0] if self.rows else None

    def scalar(self) -> Any:
        return self.rows[0][0] if self.rows else None


class Compiled:
    """A statement as text for the driver. A list goes in as JSON, so that one text serves every length."""

    def __init__(self, statement: Any, keys: Sequence[str]) -> None:
        compiled = statement.compile(dialect=_DIALECT, column_keys=list(keys))
        self._lists = set(_LIST.findall(str(compiled)))
        self._text = _LIST.sub(r"(SELECT value FROM json_each(:\1))", str(compiled))
        self._constants = dict(compiled.params)
        self._row: Callable[[Any], Any] | None = None

    def run(self, driver: sqlite3.Connection, values: Mapping[str, Any]) -> Rows:
        given = {**self._constants, **values}
        for name in self._lists:
            given[name] = to_json(list(given[name]))
        cursor = driver.execute(self._text, given)
        if cursor.description is None:
            return Rows([], cursor.rowcount, returns_rows=False)
        if self._row is None:
            kind: Any = namedtuple("Row", [column[0] for column in cursor.description], rename=True)  # type: ignore[misc]
            self._row = partial(tuple.__new__, kind)
        return Rows(list(map(self._row, cursor)), cursor.rowcount, returns_rows=True)

    def run_many(self, driver: sqlite3.Connection, rows: Sequence[Mapping[str, Any]]) -> None:
        driver.executemany(self._text, [{**self._constants, **row} for row in rows])


_SEEN: WeakKeyDictionary[Any, dict[tuple[str, ...], Compiled]] = WeakKeyDictionary()


def compiled(statement: Any, values: Mapping[str, Any]) -> Compiled | None:
    """The statement as text for the driver. None on its first use, since only one that is used again is worth it."""
    forms = _SEEN.get(statement)
    if forms is None:
        _SEEN[statement] = {}
        return None
    keys = tuple(values)
    if keys not in forms:
        forms[keys] = Compiled(statement, keys)
    return forms[keys]
