"""A run as it stands at one moment. `Run` is the view of this that users get."""

from dataclasses import dataclass, field

from ..actions import Graph
from ..board import Entry
from ..memory._lessons import Lesson, lesson_from
from ..store import Database, runs
from ._outcomes import Ending, Status
from .journal import State, messages_shown, read_state


@dataclass(frozen=True)
class Snapshot:
    id: str
    agent: str
    scope: str
    ending: Ending
    state: State
    graph: Graph | None
    error: Exception | None = None
    """The exception with which a step failed, if that happened in this process."""
    learned: Lesson = field(default_factory=Lesson)

    @property
    def result(self) -> list[Entry]:
        return self.state.result if self.ending.status is Status.DONE else []

    @property
    def advised(self) -> bool:
        return any(entry.advised for entry in self.result)


def load_snapshot(db: Database, run_id: str, graph: Graph | None) -> Snapshot:
    with db.read() as tx:
        run = runs.find(tx, run_id)
        state = read_state(tx, run_id)
        learned = lesson_from(tx, messages_shown(state.studied))
    ending = Ending(Status(run.status), run.reason or "")
    return Snapshot(run_id, run.agent, run.scope, ending, state, graph, learned=learned)
