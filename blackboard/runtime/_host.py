"""What a runtime lends to each of its runs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

from ..actions import Agent, Graph, graph_of
from ..board import InputError, in_a_run
from ..memory._writer import Writer
from ..memory.search import Search
from ..models import Models
from ..store import UNBOUNDED, Database, Pool
from ..store.batches import Batches
from ._events import Listener
from ._outcomes import Budget
from ._snapshot import Snapshot
from ._world import Tape
from .drivers import Driver, Leases
from .journal import Crowd

StuckHook = Callable[[str, Sequence[type[BaseModel]]], Iterable[BaseModel] | None]


@dataclass(frozen=True)
class Host:
    db: Database
    writer: Writer
    search: Search
    models: Models
    services: Mapping[type, object]
    listeners: Sequence[Listener]
    concurrency: int
    budget: Budget
    on_stuck: StuckHook | None
    as_run: Callable[[Snapshot], Any]
    """Makes the `Run` that a `RunEnded` event carries."""
    leases: Leases
    batches: Batches
    step_pool: Pool
    """For the sync steps of runs whose callers do not block."""
    graphs: dict[str, Graph] = field(default_factory=dict)
    """The agents that the runtime has met, by name."""
    driving: set[Driver] = field(default_factory=set)
    """The drivers of the runs that are under way."""
    tape: Tape | None = None
    """Set for a replay, whose database is a scratch one."""

    def graph(self, agent: Agent) -> Graph:
        graph = graph_of(agent)
        self.graphs[graph.name] = graph
        return graph

    def async_driver(self) -> Driver:
        # A step that waits for a run of its own holds a thread meanwhile, so that run must not queue for one.
        return Driver(turns=self.db.pool, steps=UNBOUNDED if in_a_run() else self.step_pool)

    def crowd(self, driver: Driver) -> Crowd | None:
        return Crowd(self.batches, driver.wake) if driver.shares_threads else None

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
        # A replay calls no effect, so it may not need every service.
        for cls, spec in () if self.tape else graph.services.items():
            try:
                self.service(cls)
            except InputError as error:
                raise InputError(f"{spec.name} cannot run. {error}") from None
        if budget["dollars"] is not None:
            self.models.require_prices()
