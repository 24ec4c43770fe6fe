"""What a runtime lends to each of its runs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from ..actions import Graph
from ..board import InputError
from ..llm import Models
from ..memory import Memory
from ..store import Database
from ._events import Listener
from ._outcomes import Budget

StuckHook = Callable[[str, Sequence[type[BaseModel]]], Iterable[BaseModel] | None]


@dataclass(frozen=True)
class Host:
    db: Database
    memory: Memory
    models: Models
    services: Mapping[type, object]
    listeners: Sequence[Listener]
    concurrency: int
    budget: Budget
    on_stuck: StuckHook | None

    def service(self, cls: type) -> object:
        if cls in self.services:
            return self.services[cls]
        found = [service for kind, service in self.services.items() if cls in kind.__mro__]
        if len(found) != 1:
            raise InputError(
                f"The runtime has {'several services' if found else 'no service'} for Injected[{cls.__name__}]. "
                f"Pass Runtime(services={{{cls.__name__}: ...}})."
            )
        return found[0]

    def check_ready(self, graph: Graph, budget: Mapping[str, Any]) -> None:
        """Refuse before the first step what would otherwise fail halfway."""
        for cls, spec in graph.services.items():
            try:
                self.service(cls)
            except InputError as error:
                raise InputError(f"{spec.name} cannot run. {error}") from None
        if budget["dollars"] is not None:
            self.models.require_prices()
