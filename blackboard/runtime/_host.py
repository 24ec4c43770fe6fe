"""What a runtime lends to each of its runs."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

from ..actions import Agent, Graph, graph_of
from ..board import in_a_run
from ..memory._writer import Writer
from ..store import UNBOUNDED, Database, Pool
from ..store.batches import Batches
from ._events import Listener
from ._outcomes import Budget
from ._snapshot import Snapshot
from ._world import World
from .drivers import Driver, Leases
from .journal import SharedCommits

StuckHook = Callable[[str, Sequence[type[BaseModel]]], Iterable[BaseModel] | None]


@dataclass(frozen=True)
class Host:
    db: Database
    writer: Writer
    world: World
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

    def graph(self, agent: Agent) -> Graph:
        graph = graph_of(agent)
        self.graphs[graph.name] = graph
        return graph

    def async_driver(self) -> Driver:
        # A step that waits for a run of its own holds a thread meanwhile, so that run must not queue for one.
        return Driver(turns=self.db.pool, steps=UNBOUNDED if in_a_run() else self.step_pool)

    def shared_commits(self, driver: Driver) -> SharedCommits | None:
        if driver.shares_threads:
            return SharedCommits(self.batches, driver.wake)
        return None
