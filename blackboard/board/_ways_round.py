"""Notice when a step's code gets at memory by a way that the gate cannot follow."""

import inspect
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

Report = Callable[[str], None]
USE_RECALL = "Take a `memory: Recall` or `list[YourMemory]` parameter instead, so that the advice is marked"

_REPORT: ContextVar[Report | None] = ContextVar("blackboard_way_round", default=None)


@contextmanager
def watching(report: Report | None) -> Iterator[None]:
    """Around users' code that a run calls: `report` hears of each way round that it takes."""
    token = _REPORT.set(report)
    try:
        yield
    finally:
        _REPORT.reset(token)


def is_watched() -> bool:
    return _REPORT.get() is not None


def way_round(what: str) -> None:
    """Say what the calling code just did, such as "reads rt.memory". Outside a run, this does nothing."""
    if report := _REPORT.get():
        report(what)


def watched(call: Callable[[], Any], report: Report) -> Callable[[], Any]:
    """`call`, with `report` told of the ways round that it takes, on whichever thread or loop it runs."""

    async def awaited(pending: Awaitable[Any]) -> Any:
        with watching(report):
            return await pending

    def called() -> Any:
        with watching(report):
            value = call()
        return awaited(value) if inspect.isawaitable(value) else value

    return called
