"""All that a run takes from outside its own code and journal. A replay puts a recording in its place."""

from collections.abc import Callable, Mapping
from typing import Any

from ..actions import Graph, Param
from ..board import Advice, InputError, Principal, Record, Remembered
from ..gate import Decoded, Precedents, Source, ThreadCalls, calls_in_thread
from ..memory._reader import Reader, Relevant, advice, relevant
from ..memory._rows import View
from ..memory.search import Search
from ..models import Models
from ..store import Database, Tx
from ._calls import Call


class World:
    """The real world. `history.Player` overrides these methods to answer from a recording."""

    learns = True

    def __init__(self, db: Database, search: Search, models: Models, services: Mapping[type, object]) -> None:
        self.db = db
        self.search = search
        self.services = services
        self._models = models

    def check_ready(self, graph: Graph, budget: Mapping[str, Any]) -> None:
        """Refuse before the first step what would otherwise fail halfway."""
        for cls, spec in graph.services.items():
            try:
                self.service(cls)
            except InputError as error:
                raise InputError(f"{spec.name} cannot run. {error}") from None
        if budget["dollars"] is not None:
            self._models.require_prices()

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

    def enter(self, graph: Graph, call: Call) -> None:
        """Called before each move on a step."""

    def stand_in(self, graph: Graph, call: Call, item: int) -> Callable[[], Any] | None:
        """What to call in place of the user's function, if anything."""
        return None

    def models(self, item: int | None) -> Models:
        """`item` is None for the step's own loop."""
        return self._models

    def now(self) -> float:
        return self.db.now()

    def has_come(self, time: float) -> bool:
        """Whether a run that sleeps until then may go on."""
        return time <= self.db.now()

    def relevant(self, view: View, param: Param, query: str) -> Relevant:
        return relevant(self.db, self.search, view, param.cls, param.wanted or Advice(), query)

    def advice(self, tx: Tx, view: View, param: Param, ranked: Relevant) -> tuple[list[Record], bool]:
        """The memories for an advice parameter, and whether its limit left any out."""
        return advice(tx, view, param.cls, param.wanted or Advice(), ranked)

    def reader(
        self,
        view: View,
        thread: str | None,
        seen: dict[str, Record],
        turn: str | None,
        asker: Principal | None,
    ) -> Reader:
        """A step's `Recall`. It adds each record that it reads to `seen`."""
        return Reader(self.db, view, self.search, thread, seen, turn, asker)

    def before_reading_candidates(self, cls: type[Remembered], key: str | None) -> None:
        """Called before a rule's candidates are read from the store."""

    def calls_in_thread(self, tx: Tx, scope: str, thread: str | None, decoded: Decoded) -> ThreadCalls:
        """What `ctx.calls` holds of the thread's other runs."""
        return calls_in_thread(tx, scope, thread, decoded) if thread else ThreadCalls()

    def may_have_precedents(self, item: int) -> bool:
        """Whether a call must go before the gate, whatever the database holds."""
        return False

    def was_withdrawn(self, item: int) -> bool:
        """Whether a call is withdrawn, whatever its thread holds."""
        return False

    def sources(self, found: list[Source]) -> list[Source]:
        """Those of a call's sources that count against its floor."""
        return found

    def precedents(self, item: int, found: Precedents) -> Precedents:
        """`found` are those in the database."""
        return found
