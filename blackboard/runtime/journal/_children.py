"""What a run's state keeps about the runs that it has started."""

from collections import defaultdict
from dataclasses import dataclass, field

from .._outcomes import Usage
from . import rows


@dataclass
class Child:
    id: str
    name: str
    """Of the step or the tool that runs it."""
    steps: int = 0
    usage: Usage = field(default_factory=Usage)
    """With `steps`, what its parent has counted of it."""
    report: rows.ChildReported | None = None
    """The latest."""


class Children:
    def __init__(self) -> None:
        self.by_id: dict[str, Child] = {}
        self._of_node: dict[str, dict[int, Child]] = defaultdict(dict)

    def of(self, node: str) -> dict[int, Child]:
        """By item, those of a step that has not ended."""
        return self._of_node.get(node, {})

    def add(self, node: str, item: int, id: str, name: str) -> None:
        self._of_node[node][item] = self.by_id[id] = Child(id, name)

    def note(self, report: rows.ChildReported) -> None:
        child = self.by_id[report.child]
        child.steps += report.inner_steps
        child.usage += Usage(*report.usage)
        child.report = report

    def close(self, node: str) -> None:
        """If the step runs again, it starts new ones."""
        self._of_node.pop(node, None)

    def reports(self, node: str) -> list[rows.ChildReported]:
        return [child.report for child in self.of(node).values() if child.report]

    @property
    def have_acted(self) -> bool:
        return any(child.report and child.report.has_acted for child in self.by_id.values())
