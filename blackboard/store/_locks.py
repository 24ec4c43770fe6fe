"""What a write on PostgreSQL locks, and how a process waits for that without holding up its other work.

There are three levels: the whole database, a tenant, and a conversation. A write has one of them to itself, and shares
those above it. It also takes an audit chain that is free, so nobody waits for a chain.

A write that has only a conversation may add to the tenant's turns, grants and requests. Whatever changes a memory, or
what another conversation has stored, calls `Tx.require_the_tenant`.
"""

import threading
import time
import zlib
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from ._pools import Pool
from ._schema import VERSION

EVERYWHERE = "/"
IDLE_SECONDS = 20.0
"""The server ends a write whose process has sent nothing for this long. It is less than a lease."""
WAIT_SECONDS = 120.0
"""The longest that a write waits for a lock."""
TIMED_OUT = "55P03"

_CHAINS, _WHOLE, _TENANTS, _THREADS, _NUMBERING, _MIGRATION = range(0x626B6264, 0x626B626A)
_FIRST_CHAINS = 64
_PATIENCE = 0.25


class Began(NamedTuple):
    lane: int | None
    time: float
    """By the server's clock."""
    version: str


def tenant_of(scope: str) -> str:
    return scope if scope == EVERYWHERE else scope.partition("/")[0]


def _number(name: str) -> int:
    return zlib.crc32(name.encode()) >> 1


def _setting(name: str, seconds: float) -> str:
    return f"set_config('{name}', '{round(seconds * 1000)}', true)"


def begin(connection: Connection, tenant: str | None, thread: str | None, patience: float) -> Began | None:
    """None if the locks were not free in time. It is one statement, and its only values are numbers."""
    steps = [_setting("idle_in_transaction_session_timeout", IDLE_SECONDS)]
    lane = "NULL"
    if tenant is not None:
        steps.append(_setting("lock_timeout", patience))
        if tenant == EVERYWHERE:
            steps.append(f"pg_advisory_xact_lock({_WHOLE}, 0)")
        else:
            steps.append(f"pg_advisory_xact_lock_shared({_WHOLE}, 0)")
            mode = "" if thread is None else "_shared"
            steps.append(f"pg_advisory_xact_lock{mode}({_TENANTS}, {_number(tenant)})")
        if thread:
            steps.append(f"pg_advisory_xact_lock({_THREADS}, {_number(f'{tenant}/{thread}')})")
        first = 0 if tenant == EVERYWHERE else zlib.crc32(tenant.encode()) % _FIRST_CHAINS
        lane = (
            f"CASE WHEN pg_try_advisory_xact_lock({_CHAINS}, {first}) THEN {first} ELSE "
            f"(SELECT n FROM generate_series(0, 9999) n WHERE pg_try_advisory_xact_lock({_CHAINS}, n) LIMIT 1) END"
        )
    steps.append(_setting("lock_timeout", WAIT_SECONDS))
    row = _select(
        connection, [*steps, lane, f"date_part('epoch', clock_timestamp()), version_num FROM {VERSION.name}"]
    )
    return Began(*row[-3:]) if row else None


def allow_pauses(connection: Connection, seconds: float) -> None:
    _select(connection, [_setting("idle_in_transaction_session_timeout", seconds)])


def take_numbering(connection: Connection, scope: str) -> bool:
    """Searches go on from the last record that they saw, so a scope's records are committed in order."""
    lock = f"pg_advisory_xact_lock({_NUMBERING}, {_number(scope)})"
    return bool(
        _select(connection, [_setting("lock_timeout", 1), lock, _setting("lock_timeout", WAIT_SECONDS)])
    )


def _select(connection: Connection, parts: list[str]) -> tuple[Any, ...] | None:
    try:
        return tuple(connection.exec_driver_sql(f"SELECT {', '.join(parts)}").one())
    except DBAPIError as error:
        if getattr(error.orig, "sqlstate", None) == TIMED_OUT:
            return None
        raise


def lock_for_a_migration(connection: Connection) -> None:
    """Every write reads the version first. A released format's writers take one of the first chains instead."""
    connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_MIGRATION}, 0)")
    if connection.exec_driver_sql(f"SELECT to_regclass('{VERSION.name}')").scalar():
        connection.exec_driver_sql(f"LOCK TABLE {VERSION.name} IN ACCESS EXCLUSIVE MODE")
    connection.exec_driver_sql(
        f"SELECT pg_advisory_xact_lock({_CHAINS}, n) FROM generate_series(0, {_FIRST_CHAINS - 1}) AS n"
    )


@dataclass
class _Line:
    first: threading.Lock
    is_blocked: bool = True
    moved: float = 0
    """When one of its waiters last got the lock."""


class Waiters:
    """Once a tenant's lock is slow to come, one thread waits for it with a connection, and the others without."""

    def __init__(self, pool: Pool, max_connections: int) -> None:
        self._pool = pool
        self._lines: WeakValueDictionary[str | None, _Line] = WeakValueDictionary()
        self._lock = threading.Lock()
        # However many tenants are blocked, connections are left for the others, and for renewing leases.
        self._connections = threading.Semaphore(max(max_connections // 4, 1))

    def attempts(self, tenant: str | None) -> Generator[float]:
        """How long each may wait. Close it as soon as one succeeds."""
        line = self._lines.get(tenant)
        if not (line and line.is_blocked):
            yield _PATIENCE
        arrived = time.monotonic()
        with self._lock:
            line = self._lines.setdefault(tenant, _Line(threading.Lock()))
        line.is_blocked = True
        self._pool.stretch()
        try:
            with line.first:
                yield from self._in_front(tenant, line, max(arrived, line.moved) + WAIT_SECONDS)
        finally:
            self._pool.shrink()

    def _in_front(self, tenant: str | None, line: _Line, give_up: float) -> Generator[float]:
        patience = _PATIENCE
        while time.monotonic() < give_up:
            try:
                with self._connections:
                    yield patience
            except GeneratorExit:
                line.is_blocked, line.moved = False, time.monotonic()
                raise
            line.is_blocked = True
            if tenant == EVERYWHERE:
                # While it waits, every tenant queues behind it. It needs them all to pause at once.
                time.sleep(3 * patience)
                patience = min(1.25 * patience, 1.0)
            else:
                time.sleep(0.01)
