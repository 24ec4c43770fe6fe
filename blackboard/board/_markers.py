"""Annotations that change what a parameter means. Type checkers see through them."""

import enum
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias, TypeVar

from ._errors import InputError
from ._people import Authority
from ._validation import validate_count

T = TypeVar("T")


class Mark(enum.Enum):
    INJECTED = enum.auto()
    ALLOW_ADVICE = enum.auto()
    EACH = enum.auto()
    ALL = enum.auto()
    VOUCHED = enum.auto()


@dataclass(frozen=True)
class Named:
    """Keeps values of one type apart. `Annotated[T, Named("left")]` matches only a `T` that has the same name.

    Args:
        name: The slot's name. Fill it from an action's return type, or with `rt.run(..., named={"left": value})`.
    """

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
"""`db: Injected[Database]` gets a service from `Runtime(services=[...])`, and not a value from the board."""
AllowAdvice: TypeAlias = Annotated[T, Mark.ALLOW_ADVICE]
"""`note: AllowAdvice[Note]` lets unapproved memory shape this argument of an effect. It must be harmless."""
Vouched: TypeAlias = Annotated[T, Mark.VOUCHED]
"""`to: Vouched[str]` lets a call go ahead after weak sources were read, if a trusted source names this value."""
Each: TypeAlias = Annotated[T, Mark.EACH]
"""`item: Each[T]` runs the action once for each item of a `list[T]` that is on the board."""
All: TypeAlias = Annotated[list[T], Mark.ALL]
"""`items: All[T]` gets a whole list: the results of a fan-out, or every `Approved` value that a promotion grants."""


def mark_governed(function: Any) -> None:
    """Note that a function is an effect, a promotion or confirmed, so that no model is given it as a tool."""
    for layer in layers_of(function):
        with suppress(AttributeError, TypeError):
            layer.__governed__ = True


def is_governed(function: Any) -> bool:
    return any(getattr(layer, "__governed__", False) for layer in layers_of(function))


def attribute_of(function: Any, name: str, default: Any = None) -> Any:
    """Looks through `partial`, bound methods and decorators."""
    return next((getattr(layer, name) for layer in layers_of(function) if hasattr(layer, name)), default)


def layers_of(function: Any) -> Iterator[Any]:
    yield function
    for attribute in ("__func__", "__wrapped__", "func"):
        if callable(inner := getattr(function, attribute, None)):
            yield from layers_of(inner)
