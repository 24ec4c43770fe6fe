"""Who holds a run's lease, and whether they are still there."""

import json
import os
import socket
from functools import cache
from typing import Any

from ...board import to_json
from ...store import Database
from ...store.runs import StoredRun

LEASE_SECONDS = 30.0
HOSTED = "host"
"""The holder of a turn that another framework drives."""


def lease(db: Database) -> dict[str, Any]:
    holder = _holder(os.getpid()) if db.on_disk else "memory"
    return {"holder": holder, "leased_until": db.real_time() + LEASE_SECONDS}


def is_held(run: StoredRun, real_time: float) -> bool:
    """A lease lasts until it runs out by the database's clock, or until its process is seen to be dead."""
    if run.holder is None or (run.leased_until or 0) < real_time:
        return False
    if run.holder in ("memory", _holder(os.getpid())):
        return True
    machine, pid, born = json.loads(run.holder)
    return bool(machine != _machine() or ((now := _born(pid)) is not None and abs(now - born) < 2))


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
        if process.status() == psutil.STATUS_ZOMBIE:
            return None
        return process.create_time()
    except psutil.NoSuchProcess:
        return None
