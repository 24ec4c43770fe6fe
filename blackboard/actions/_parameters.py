"""What a function's signature says, once it has been read."""

import enum
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from pydantic import BaseModel

from ..board import Advice, Approved, fact, facts_of, is_model, stored_name


class Kind(enum.Enum):
    REQUIRED = enum.auto()
    OPTIONAL = enum.auto()
    EACH = enum.auto()
    ALL = enum.auto()
    CONTEXT = enum.auto()
    SERVICE = enum.auto()
    ADVICE = enum.auto()
    RECALL = enum.auto()
    CANDIDATE = enum.auto()
    DRAFT = enum.auto()
    FEEDBACK = enum.auto()
    ARGUMENT = enum.auto()
    """Of a tool, what the model supplies. Of a guard, one of its call's arguments."""


@dataclass(frozen=True)
class Param:
    """`fact` is set when the value comes from the board."""

    name: str
    kind: Kind
    cls: Any
    fact: str = ""
    slot: str | None = None
    allow_advice: bool = False
    default: Any = field(default=None, compare=False)
    wanted: Advice | None = field(default=None, compare=False)
    """For pushed advice, its `Advice(...)`."""

    @property
    def many(self) -> bool:
        return self.kind in (Kind.EACH, Kind.ALL)

    @property
    def key(self) -> str:
        """What it is bound by: parameters of one step with equal keys get the same value."""
        return (
            self.fact or f"{self.kind.name}:{stored_name(self.cls)}{f':{self.name}' if self.wanted else ''}"
        )


@dataclass(frozen=True)
class Output:
    cls: type[BaseModel]
    name: str | None = None
    many: bool = False

    @cached_property
    def slot(self) -> str:
        return fact(self.cls, self.name, self.many)

    @cached_property
    def facts(self) -> tuple[str, ...]:
        return facts_of(self.cls, self.name, self.many)


@dataclass(frozen=True)
class Function:
    """A user's function: the step itself, or its condition, cost, key or critic."""

    call: Callable[..., Any]
    name: str
    params: tuple[Param, ...]
    is_async: bool = False

    @cached_property
    def needs(self) -> tuple[str, ...]:
        return tuple(p.fact for p in self.params if p.fact and p.kind is not Kind.OPTIONAL)


def is_set(param: Param) -> bool:
    """`All[ApprovedX]`: every memory that passes its promotion."""
    return param.many and is_model(param.cls, Approved)
