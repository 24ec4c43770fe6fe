"""What a runtime lends to each of its runs."""

from collections.abc import Callable, Iterable, MutableMapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from pydantic import BaseModel

from ..actions import Agent, Graph, graph_of
from ..board import in_a_run
from ..memory._known_rules import KnownAgent, register
from ..memory._writer import Writer
from ..store import UNBOUNDED, Database, Pool
from ..store.batches import Batches
from ._events import Listener
from ._outcomes import Budget
from ._outlines import outline
from ._snapshot import Snapshot
from ._world import World
from .drivers import Driver, Leases
from .journal import SharedCommits, persistently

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

    known: MutableMapping[Graph, KnownAgent] = field(default_factory=WeakKeyDictionary)
    """What the database has been told of each agent that has run here."""

    def introduce(self, graph: Graph) -> None:
        """Once for each agent: tell the database of its tools and its kinds of rule."""

        def write() -> KnownAgent:
            with self.db.write(None) as tx:
                return register(tx, graph.name, outline(graph))

        if graph not in self.known:
            self.known[graph] = (
                persistently(self.db, write) if graph.gated_calls or graph.tools else KnownAgent()
            )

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
