"""A run's state is the fold of its journal. The live loop and a resumption both build it here."""

from collections import Counter, deque
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..actions import marker
from ..board import Board, Entry
from ._outcomes import Ending, Status, Usage


class Row(NamedTuple):
    """`facts` holds names, ids and numbers. `content` holds values and words, and can be erased."""

    kind: str
    at: float
    node: str
    facts: dict[str, Any]
    content: Any


@dataclass
class Open:
    """A step that has left marks in the journal and has not ended. It is taken up before any other."""

    node: str
    facts: dict[str, Any]
    request: Row | None = None
    confirmed: str | None = None
    """The grant that a person's confirmation wrote."""
    confirmation: Row | None = None
    """The row that asked for it, which holds any argument that the person saw otherwise than it is stored."""
    code: str | None = None
    """The fingerprint of the code that asked the open request, or was last found to agree with it."""
    verdicts: list[Row] = field(default_factory=list)
    doubted: set[int] = field(default_factory=set)
    """The items whose effect began and has no known outcome. A step that does not fan out is item 0."""
    items: dict[int, Row] = field(default_factory=dict)
    rounds: list[Row] = field(default_factory=list)


@dataclass
class Promoted:
    """How a promotion came by its grant, for judging it again."""

    done: Row
    memory: str | None
    asked: Row | None
    code: str | None


class State:
    def __init__(self) -> None:
        self.rows: list[Row] = []
        self.board = Board()
        self.plan: deque[list[Any]] = deque()
        self.shape = ""
        self.open: Open | None = None
        self.ending: Ending | None = None
        self.result: list[Entry] = []
        self.fresh: list[Entry] = []
        """What the last step made."""
        self.made: dict[str, list[Entry]] = {}
        self.refused: dict[str, Row] = {}
        self.failed: dict[str, Row] = {}
        self.runs: Counter[str] = Counter()
        self.actions: list[str] = []
        self.grants: set[str] = set()
        """The grants that live entries stand on."""
        self.acted: set[str] = set()
        """The grants that effects stood on."""
        self.upon: frozenset[str] = frozenset()
        """The grants behind the step that started this run."""
        self.promoted: dict[str, Promoted] = {}
        self.disowned: set[str] = set()
        """The grants that the running code would not give."""
        self.redo: set[str] = set()
        """The steps in `made` that may run again on the same entries, since a grant behind them is judged again."""
        self.authority_read: dict[str, int] = {}
        """For each record that advised a step, its lowest authority when read."""
        self.ways_round: list[str] = []
        self.steps = 0
        self.elapsed = 0.0
        self.usage = Usage()
        self.usage_by_step: dict[str, Usage] = {}

    @property
    def start(self) -> Row:
        return self.rows[0]

    def has_made(self, node: str) -> bool:
        return node in self.made and node not in self.redo

    def apply(self, row: Row) -> None:
        self.rows.append(row)
        self.elapsed = row.facts.get("elapsed", self.elapsed)
        for id, (authority, _) in row.facts.get("read", {}).items():
            self.authority_read[id] = min(authority, self.authority_read.get(id, authority))
        if "usage" in row.facts:
            usage, step = Usage(*row.facts["usage"]), row.facts["step"]
            self.usage += usage
            self.usage_by_step[step] = self.usage_by_step.get(step, Usage()) + usage
        if handler := getattr(self, f"_on_{row.kind}", None):
            handler(row)

    def _on_start(self, row: Row) -> None:
        self.upon = frozenset(row.facts.get("grants", ()))
        self.grants |= self.upon

    def _on_input(self, row: Row) -> None:
        facts = row.facts
        entry = Entry(facts["slot"], facts["facts"], row.content, advised=facts.get("advised", False))
        entry.memories, entry.grants = (
            frozenset(facts.get("memories", ())),
            frozenset(facts.get("grants", ())),
        )
        entry.granted = facts.get("granted", False)
        # The first format did not mark the thread's entry.
        threaded = facts["slot"] == "Conversation" and bool(
            self.rows[0].kind == "start" and (self.start.content or {}).get("thread")
        )
        entry.from_thread = facts.get("from_thread", threaded)
        self.authority_read |= facts.get("authorities", {})
        self.board.put([entry])
        self.grants |= entry.grants
        if facts.get("final"):
            self.result, self.ending = [entry], Ending(Status.DONE)

    def _on_plan(self, row: Row) -> None:
        self.plan, self.shape, self.fresh = deque(row.facts["steps"]), row.facts["shape"], []

    def _on_open(self, row: Row) -> None:
        self.open = Open(row.node, row.facts)
        self.acted.update(row.facts.get("acted", ()))

    def _on_dropped(self, row: Row) -> None:
        self.open = None
        self.plan.clear()

    def _on_asked(self, row: Row) -> None:
        self._current.request, self._current.code = row, row.facts.get("code")
        if row.facts["kind"] == "confirm":
            self._current.confirmation = row

    def _on_answered(self, row: Row) -> None:
        self._current.request = None
        self._current.confirmed = row.facts.get("grant", self._current.confirmed)
        self._current.doubted.discard(row.facts.get("item", -1))
        if "again" in row.facts:
            earlier = self._current.verdicts
            self._current.verdicts = [one for one in earlier if one.facts["memory"] != row.facts["again"]]

    def _on_rejudged(self, row: Row) -> None:
        if "grant" not in row.facts:
            self._current.code = row.facts["code"]
        elif row.facts["stands"]:
            self.promoted[row.facts["grant"]].code = row.facts["code"]
        else:
            self.disowned.add(row.facts["grant"])

    def _on_way_round(self, row: Row) -> None:
        self.ways_round.append(row.facts["text"])
        if row.facts["fatal"]:
            self.ending = Ending(Status.FAILED, row.facts["text"])

    def _on_verdict(self, row: Row) -> None:
        self._current.verdicts.append(row)

    def _on_began(self, row: Row) -> None:
        self._current.doubted.add(row.facts["item"])
        self.acted.update(row.facts["grants"])

    def _on_item(self, row: Row) -> None:
        self._current.doubted.discard(row.facts["item"])
        self._current.items[row.facts["item"]] = row

    def _on_round(self, row: Row) -> None:
        self._current.rounds.append(row)

    def _on_lapsed(self, row: Row) -> None:
        self.board.withdraw(row.facts["grants"])
        self.grants.difference_update(row.facts["grants"])
        if again := set(row.facts.get("again", ())):
            for done in self.rows:
                if (
                    done.kind == "done"
                    and again.intersection(done.facts.get("grants", ()))
                    and self.has_made(done.node)
                ):
                    self.redo.add(done.node)
                    self.runs[done.facts["step"]] -= 1
        self.plan.clear()

    def _on_done(self, row: Row) -> None:
        facts, values = row.facts, row.content
        step, items = facts["step"], self.open.items if self.open else {}
        if "items" in facts:
            parts = [items[n].content for n in range(facts["items"])]
            values = None if None in parts else [[value for part in parts for value in part]]
        elif "round" in facts:
            values = self._current.rounds[facts["round"]].content
        parents = [self.board.entries[id] for id in facts["inputs"].values()]
        grants = frozenset(facts.get("grants", ()))
        advised = facts.get("advised", False)
        memories = (
            frozenset(facts.get("read", ())).union(*(p.memories for p in parents)) if advised else frozenset()
        )
        made = [
            Entry(slot, holds, values and values[n], step, parents, advised, memories, grants)
            for n, (slot, holds) in enumerate(facts["out"])
        ]
        for entry in made:
            entry.grant, entry.granted = facts.get("grant"), "grant" in facts
            entry.from_thread = any(parent.from_thread for parent in parents)
        if "grant" in facts:
            current = self._current
            self.promoted[facts["grant"]] = Promoted(
                row, current.verdicts[-1].facts["memory"], current.request, facts.get("code")
            )
            self.disowned.discard(facts["grant"])
        self.redo.discard(row.node)
        ran = [
            Entry(marker(step), [marker(step)], None, step, parents, grants=grants, lasting="effect" in facts)
        ]
        replaced = self.board.put(made + ran if facts.get("followed") else made)
        self.grants |= grants
        self.acted.update(facts.get("acted", ()))
        self.made[row.node] = self.fresh = made
        self.runs[step] += 1
        if not facts.get("promotion"):
            self.actions += [step] * facts.get("items", 1)
            self.result = made or self.result
        if facts.get("final") and not self.ending:
            self.result, self.ending = made, Ending(Status.DONE)
        self._close(
            row, as_planned=not replaced and bool(self.plan) and self.plan[0] == [step, facts["outcome"]]
        )
        if facts.get("surprise"):
            self.plan.clear()

    def _on_failed(self, row: Row) -> None:
        step = row.facts["step"]
        self.failed[step] = row
        self.actions += [step] * row.facts.get("items", 0)
        if row.facts.get("fatal"):
            self.ending = Ending(Status.FAILED, row.facts["fatal"])
        self._close(row)

    def _on_refused(self, row: Row) -> None:
        facts = row.facts
        self.refused[row.node] = row
        if facts.get("fatal"):
            self.ending = Ending(Status.STOPPED, facts["fatal"])
        elif denials := facts.get("denials"):
            parents = [self.board.entries[id] for id in facts["inputs"].values()]
            grants = frozenset(facts.get("grants", ()))
            value: Any = row.content and {"type": denials[0], "data": {"step": facts["step"], **row.content}}
            entry = Entry(denials[0], denials, value, facts["step"], parents, grants=grants, granted=True)
            entry.from_thread = any(parent.from_thread for parent in parents)
            self.board.put([entry])
        self._close(row)

    def _close(self, row: Row, as_planned: bool = False) -> None:
        self.steps += 1 + row.facts.get("inner_steps", 0)
        self.open = None
        if as_planned:
            self.plan.popleft()
        else:
            self.plan.clear()

    @property
    def _current(self) -> Open:
        assert self.open, "the journal opens a step before it says more about it"
        return self.open
