"""Where steps turn to a recording instead of the world, when a run is replayed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from ..actions import Graph, Param
from ..board import EffectCall, Record, Remembered
from ..memory._reader import Reader
from ..models import Models, Turn
from ..store import Tx
from ._calls import Call


@dataclass(frozen=True)
class Played:
    """What a tool gave, in place of calling it."""

    result: Turn
    ran: bool


class Tape(Protocol):
    """A replay takes one step at a time, so each question is about the step that it last entered."""

    def enter(self, graph: Graph, call: Call) -> None: ...

    def models(self, item: int | None) -> Models:
        """Models that give the recorded replies. `item` is None for the step's own loop."""

    def instead_of(self, graph: Graph, call: Call, item: int) -> Callable[[], Any] | None:
        """What to call in place of an effect's function."""

    def advice(self, tx: Tx, param: Param) -> tuple[list[Record], bool]:
        """What was pushed to the parameter, and whether a limit left any out."""

    def reader(self, *arguments: Any) -> Reader: ...

    def now(self) -> float: ...

    def bring_candidates(self, cls: type[Remembered], key: str | None) -> None:
        """Make the store hold those memories as they were."""

    def calls_elsewhere(self) -> dict[str, EffectCall]:
        """What `ctx.calls` held from other runs."""
