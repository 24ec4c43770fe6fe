"""Annotations that change what a parameter means. Type checkers see through them."""

import enum
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias, TypeVar

from ._errors import InputError
from ._inputs import validate_count
from ._people import Authority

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


@dataclass(frozen=True, kw_only=True)
class Advice:
    """Says which memories a step is given: `tips: Annotated[list[RememberedTip], Advice(about=topic)]`.

    Args:
        about: A function of some of the step's other inputs, which returns a query. Memories that match it come first.
        limit: The most memories. If that leaves some out, `render` and `run.explain()` say so.
        min_authority: Weaker memories are not given, and have no bearing on which are.
    """

    about: Callable[..., str] | None = None
    limit: int = 20
    min_authority: Authority = Authority.UNTRUSTED

    def __post_init__(self) -> None:
        if validate_count(self.limit, "limit=") > 1000:
            raise InputError(f"limit={self.limit} is over the most, 1,000. Search through a Recall instead.")
        if not isinstance(self.min_authority, Authority):
            raise InputError("min_authority= takes an authority, such as Authority.MEMBER.")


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
