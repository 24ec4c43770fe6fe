"""Things that a run's steps share, such as a connection, and that are closed when the run ends or waits."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import ContextVar
from typing import Any, Protocol, TypeVar


class Resource(Protocol):
    def close(self) -> Future[Any]:
        """Begin to close, without blocking. The future is done once it has."""


R = TypeVar("R", bound=Resource)
_OPEN: ContextVar["RunResources | None"] = ContextVar("blackboard_resources", default=None)
_LOCK = threading.Lock()


class RunResources:
    """Making one makes it the current run's, in this context and in the copies that its steps get."""

    def __init__(self) -> None:
        self.held: dict[object, Any] | None = {}
        _OPEN.set(self)

    def close(self) -> list[Future[Any]]:
        with _LOCK:
            held = self.held or {}
            self.held = None
        return [resource.close() for resource in held.values()]


def of_this_run(key: object, make: Callable[[], R]) -> R | None:
    """The current run's resource under that key, made on first use. None outside a run."""
    resources = _OPEN.get()
    with _LOCK:
        if resources is None or resources.held is None:
            return None
        if key not in resources.held:
            resources.held[key] = make()
        found: R = resources.held[key]
        return found


def in_a_run() -> bool:
    """Whether the calling code is a step, or was called by one."""
    return _OPEN.get() is not None
