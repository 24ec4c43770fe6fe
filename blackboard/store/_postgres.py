"""Connections to PostgreSQL, and statements that take a list as one array."""

import re
import time
from collections.abc import Mapping
from typing import Any
from weakref import WeakKeyDictionary

from sqlalchemy import URL, Connection, CursorResult, Engine, create_engine, text

from ..board import needs_extra

_LIST = re.compile(r"(NOT )?IN \(__\[POSTCOMPILE_(\w+)\]\)")
VECTOR_TABLES = text(
    "SELECT tablename FROM pg_tables WHERE schemaname = current_schema() AND tablename ~ '^vectors_[0-9a-f]{16}$'"
)
"""Those made for pgvector, one for each model."""
_COMPILED: WeakKeyDictionary[Any, dict[tuple[str, ...], tuple[str, dict[str, Any], set[str]]]] = (
    WeakKeyDictionary()
)


def engine(url: URL, max_connections: int) -> Engine:
    with needs_extra("postgres"):
        return create_engine(
            url,
            pool_pre_ping=True,
            pool_size=max_connections,
            max_overflow=0,
            pool_timeout=None,
            hide_parameters=True,
            # Each statement must see what was committed while it waited for its lock, whatever the server's default.
            isolation_level="READ COMMITTED",
            # A pooler in transaction mode gives each transaction another session, which has prepared nothing.
            connect_args={"prepare_threshold": None},
        )


class ServerClock:
    """The server's time, carried on between its answers by a clock that nobody sets."""

    def __init__(self) -> None:
        self._offset = time.time() - time.monotonic()

    def now(self) -> float:
        return time.monotonic() + self._offset

    def ask(self, connection: Connection) -> None:
        sent = time.monotonic()
        self.saw(
            connection.exec_driver_sql("SELECT date_part('epoch', clock_timestamp())").scalar_one(), sent
        )

    def saw(self, its_time: float, sent: float) -> None:
        """It had that time at some moment since `sent`. This clock moves only as far as that proves it wrong."""
        self._offset = min(max(self._offset, its_time - time.monotonic()), its_time - sent)


def run_with_arrays(connection: Connection, statement: Any, values: Mapping[str, Any]) -> CursorResult[Any]:
    """The driver takes longer to read a statement with hundreds of placeholders than the server takes to run it."""
    forms = _COMPILED.setdefault(statement, {})
    keys = tuple(values)
    if keys not in forms:
        compiled = statement.compile(dialect=connection.dialect, column_keys=list(keys))
        sql = _LIST.sub(lambda found: f"{'<> ALL' if found[1] else '= ANY'}(%({found[2]})s)", str(compiled))
        forms[keys] = sql, dict(compiled.params), {name for _, name in _LIST.findall(str(compiled))}
    sql, constants, lists = forms[keys]
    given = {**constants, **values}
    return connection.exec_driver_sql(sql, given | {name: list(given[name]) for name in lists})
