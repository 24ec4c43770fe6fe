"""Annotations that change what a parameter means. Type checkers see through them."""

import enum
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias, TypeVar

T = TypeVar("T")


class Mark(enum.Enum):
    INJECTED = enum.auto()
    ALLOW_ADVICE = enum.auto()
    EACH = enum.auto()
    ALL = enum.auto()


@dataclass(frozen=True)
class Named:
    """`Annotated[T, Named("left")]` is a slot of its own, apart from every other `T`."""

    name: str


Injected: TypeAlias = Annotated[T, Mark.INJECTED]
AllowAdvice: TypeAlias = Annotated[T, Mark.ALLOW_ADVICE]
Each: TypeAlias = Annotated[T, Mark.EACH]
All: TypeAlias = Annotated[list[T], Mark.ALL]


def mark_governed(function: Any) -> None:
    """Note that a function is an effect, a promotion or confirmed, so that no model is given it as a tool."""
    for layer in _layers(function):
        with suppress(AttributeError, TypeError):
            layer.__governed__ = True


def is_governed(function: Any) -> bool:
    return any(getattr(layer, "__governed__", False) for layer in _layers(function))


def _layers(function: Any) -> Iterator[Any]:
    yield function
    for attribute in ("__func__", "__wrapped__", "func"):
        if callable(inner := getattr(function, attribute, None)):
            yield from _layers(inner)
