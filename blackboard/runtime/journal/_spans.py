"""The one view of a step. `run.steps`, `why`, reruns, replays and backtests all read a journal through it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, TypeVar

from ...board import Entry, Origin
from . import rows
from ._state import State

R = TypeVar("R")
_ABOUT_THE_RUN = (
    rows.Studied,
    rows.Started,
    rows.OutOfBudget,
    rows.Rebudgeted,
    rows.Woke,
    rows.Input,
    rows.Planned,
    rows.Lapsed,
    rows.WayRound,
    rows.IdleRule,
    rows.Rejudged,
)


@dataclass
class Span:
    """One step on one set of entries, from its first row to its last."""

    node: str
    step: str
    began: float
    timed: list[tuple[rows.Row, float]] = field(default_factory=list)
    end: rows.Done | rows.Failed | rows.Refused | None = None
    inputs: dict[str, Entry] = field(default_factory=dict)
    outputs: list[Entry] = field(default_factory=list)
    grants: int = 0
    dropped: bool = False
    """It was opened, and did not start after all."""

    def all(self, cls: type[R]) -> list[R]:
        return [row for row, _ in self.timed if isinstance(row, cls)]

    @property
    def outcome(self) -> Literal["done", "failed", "refused", "unfinished"]:
        match self.end:
            case rows.Done():
                return "done"
            case rows.Failed():
                return "failed"
            case rows.Refused():
                return "refused"
        return "unfinished"

    @property
    def verdicts(self) -> list[rows.Judged | rows.Member]:
        """On the candidates of its own rule, or of the sets that it or its guards took."""
        return [row for row, _ in self.timed if isinstance(row, rows.Judged | rows.Member)]

    @property
    def fully_recorded(self) -> bool:
        """False if the journal lacks its attempts, its traceback and its model's tool calls."""
        return (
            not isinstance(self.end, rows.Ended) or self.end.began is not None or bool(self.all(rows.Raised))
        )

    @property
    def children(self) -> dict[int, str]:
        """By item, the runs that it started."""
        started = (row for row, _ in self.timed if isinstance(row, rows.Opened | rows.ChildStarted))
        return dict(sorted((getattr(row, "item", 0), row.child) for row in started if row.child))

    @property
    def read(self) -> rows.Read:
        return {id: then for row, _ in self.timed for id, then in getattr(row, "read", {}).items()}

    @property
    def sources(self) -> list[Origin]:
        """Those that it took in itself."""
        return [Origin(*one) for row, _ in self.timed for one in getattr(row, "sources", ())]

    @property
    def origin(self) -> str:
        """The node of the step that made its result, which for a kept one is in an earlier run."""
        return self.end.origin if isinstance(self.end, rows.Kept) else self.node


def spans(state: State) -> list[Span]:
    """In the order in which they ended. Those that have not come last."""
    return list(_spans(state))


def _spans(state: State) -> Iterator[Span]:
    going: dict[str, Span] = {}
    opened: Span | None = None
    made: dict[str, list[Entry]] = {}
    for entry in state.board.entries:
        made.setdefault(entry.node, []).append(entry)
    before = state.times[0]
    for row, at in zip(state.rows, state.times, strict=True):
        if isinstance(row, rows.Dropped) and opened:
            opened.dropped = True
            yield going.pop(opened.node)
            opened = None
        if isinstance(row, (*_ABOUT_THE_RUN, rows.Dropped)):
            continue
        of_a_rule = isinstance(row, rows.OnCandidate) or (isinstance(row, rows.ModelCall) and row.of)
        if not (span := opened if of_a_rule else going.get(row.node)):
            if of_a_rule:
                continue
            span = going[row.node] = Span(row.node, getattr(row, "step", ""), before)
        span.timed.append((row, at))
        if isinstance(row, rows.Opened | rows.Done | rows.Failed | rows.Refused):
            span.inputs |= {fact: state.board.entries[id] for fact, id in row.inputs.items()}
            span.grants |= 0 if isinstance(row, rows.Failed) else state.grants_behind(row)
        if isinstance(row, rows.Opened):
            opened = span
            span.began = at
        elif isinstance(row, rows.Done | rows.Failed | rows.Refused):
            if not span.all(rows.Opened):
                span.began = getattr(row, "began", None) or before
            if isinstance(row, rows.Done):
                span.outputs = [made[row.node].pop(0) for _ in row.out]
            span.end = row
            before = at
            opened = None if opened is span else opened
            yield going.pop(row.node)
    yield from going.values()
