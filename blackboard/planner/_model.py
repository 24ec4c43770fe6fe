"""What goes into a search and what comes out."""

import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass


@dataclass(frozen=True, init=False)
class Step:
    """Applicable when all of `needs` hold. It takes away `removes`, then adds `gives`."""

    name: str
    needs: frozenset[Hashable]
    gives: frozenset[Hashable]
    removes: frozenset[Hashable]
    cost: float

    def __init__(
        self,
        name: str,
        needs: Iterable[Hashable] = (),
        gives: Iterable[Hashable] = (),
        removes: Iterable[Hashable] = (),
        cost: float = 1,
    ) -> None:
        if not 0 <= cost < math.inf:
            raise ValueError(f"Step {name!r} costs {cost!r}. Give it a finite cost of 0 or more.")
        vars(self).update(
            name=name, needs=facts(needs), gives=facts(gives), removes=facts(removes), cost=cost
        )


def facts(given: Iterable[Hashable]) -> frozenset[Hashable]:
    if isinstance(given, str):
        raise TypeError(f"Expected a set of facts, not the string {given!r}. Write {{{given!r}}}.")
    return frozenset(given)


@dataclass(frozen=True)
class Plan:
    """Steps in an order that works. `optimal` is false when the limit came before the proof."""

    steps: tuple[Step, ...]
    cost: float
    optimal: bool


@dataclass(frozen=True)
class Unreachable:
    """Proved: no plan exists. `missing` holds the goal facts that no sequence of steps gives."""

    missing: frozenset[Hashable] = frozenset()


@dataclass(frozen=True)
class GaveUp:
    """The limit came before any plan was found. One may exist."""

    limit: int


class Work:
    """Counts operations rather than seconds, so that every machine finds the same plan."""

    def __init__(self, left: int) -> None:
        self.left = left
