"""Tell of memory that reaches a run unmarked: as an `AdviceWarning` and a line in `why`, or as an error if strict."""

import inspect
import sys
import warnings
from collections.abc import Awaitable, Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from ..actions import Graph
from ..board import USE_RECALL, AdviceWarning, Record, Remembered, Report, nested_in, parts_of, watching

_PACKAGE = str(Path(__file__).parents[1])


def warn(text: str) -> None:
    """Point at the nearest line of the user's own code."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        level, frame = level + 1, frame.f_back
    warnings.warn(text, AdviceWarning, stacklevel=level)


def memory_in_inputs(graph: Graph, inputs: Iterable[Any]) -> Iterator[str]:
    """What lies in untyped fields and subclasses. `check()` has already told of what the signatures declare."""
    declared = tuple(
        cls for param in graph.inputs for cls in nested_in(param.cls) if issubclass(cls, Remembered)
    )
    for value in inputs:
        for part in parts_of(value):
            if isinstance(part, Remembered | Record) and not isinstance(part, declared):
                yield f"An input carries a {type(part).__name__}, and there it is not advice. {USE_RECALL}."
                break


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
