"""A run's state is the fold of its journal. The live loop and a resumption both build it here."""

from collections import Counter, deque
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, assert_never

from ...actions import marker
from ...board import Authority, Board, Entry, Origin, Principal
from .._outcomes import Ending, Status, Usage
from . import rows
from ._children import Children
from ._grant_bits import GrantBits
from ._parts import Effect, Granted, Made, OpenStep


class State:
    def __init__(self) -> None:
        self.rows: list[rows.Row] = []
        self.times: list[float] = []
        self.start = rows.Started(goal=(None, None), budget={}, episode=False)
        self.board = Board()
        self.plan: deque[Sequence[Any]] = deque()
        self.shape = ""
        self.open: OpenStep | None = None
        self.ending: Ending | None = None
        self.asleep: rows.Started | rows.Done | None = None
        """The row whose `wakes_at` the run is waiting for."""
        self.result: list[Entry] = []
        self.fresh: list[Entry] = []
        """What the last step made."""
        self.made: dict[str, Made] = {}
        self.refused: dict[str, rows.Refused] = {}
        self.failed: dict[str, rows.Failed] = {}
        self.runs: Counter[str] = Counter()
        self.actions: list[str] = []
        self.children = Children()
        self.grants = GrantBits()
        self.granted: dict[str, Granted] = {}
        self.called_a_model: set[str] = set()
        self.authority_read: dict[str, int] = {}
        """For each record that advised a step, its lowest authority when read."""
        self.all_read: dict[str, int] = {}
        """The same, with what the open step has read so far."""
        self.sources: dict[str, list[Origin]] = {}
        """By node, the results, attachments and answers that it took in itself."""
        self.cleared: list[Origin] = []
        """The sources behind those results of its children that have passed the gate."""
        self.unenforced = 0
        self.has_a_no = False
        self.studied: list[rows.Studied] = []
        self.idle_rules: dict[str, str] = {}
        self.effects: dict[tuple[str, int], Effect] = {}
        """By node and item."""
        self.limited: set[tuple[str, str]] = set()
        """By node and key, the advice from which a limit has left some out."""
        self.tool_runs: Counter[str] = Counter()
        self.members: dict[tuple[str, str | None], rows.Member] = {}
        """By the rule's node and the memory."""
        self.ways_round: list[str] = []
        self.out_of_budget = False
        self.steps = 0
        self.elapsed = 0.0
        self.usage = Usage()
        self.usage_by_step: dict[str, Usage] = {}
        self._redo: set[str] = set()
        self._judged_at = 0.0

    def has_made(self, node: str) -> bool:
        """Whether the step has run on those entries, and is not to run again since a grant was judged again."""
        return node in self.made and node not in self._redo

    def grants_behind(self, row: rows.Opened | rows.Done | rows.Refused) -> int:
        bits = self.grants.upon | self.grants.bits(row.grants)
        for id in (*row.inputs.values(), *row.watched):
            bits |= self.board.entries[id].grants
        return bits

    def apply(self, row: rows.Row, at: float) -> None:
        self.rows.append(row)
        self.times.append(at)
        for id, (authority, _) in getattr(row, "read", {}).items():
            self.all_read[id] = min(int(authority), self.all_read.get(id, int(authority)))
        if sources := getattr(row, "sources", None):
            self.sources.setdefault(row.node, []).extend(Origin(*one) for one in sources)
        match row:
            case rows.Done():
                self._done(row)
            case rows.Started():
                self.start = row
                self.asleep = None if row.wakes_at is None else row
                self.all_read |= self.read_by_its_caller
                self.grants.upon = self.grants.held = self.grants.bits(row.grants)
            case rows.Woke():
                self.asleep = None
            case rows.Rebudgeted():
                self.start = replace(self.start, budget=row.budget)
                self.out_of_budget = False
            case rows.OutOfBudget():
                self.out_of_budget = True
            case rows.Confirmed():
                self.current.confirmed = row if row.grant else None
            case rows.Input():
                self._input(row)
            case rows.Planned():
                self.plan = deque(row.steps)
                self.shape = row.shape
                self.fresh = []
            case rows.Opened():
                self.open = OpenStep(row)
                if row.acted:
                    self.grants.acted |= self.grants_behind(row)
                if row.child:
                    self.children.add(row.node, 0, row.child, row.step)
            case rows.ChildStarted():
                self.children.add(row.node, row.item, row.child, row.tool)
            case rows.ChildReported():
                self._child_reported(row)
            case rows.Dropped():
                self.children.close(self.open.row.node if self.open else "")
                self.open = None
                self.plan.clear()
            case rows.Asked():
                self._asked(row)
            case rows.Answered():
                self._answered(row)
            case rows.Judged():
                self.current.verdicts.append(row)
                self._judged_at = self._judged_at if self.current.request else at
            case rows.Rejudged():
                self._rejudged(row)
            case rows.Began():
                self.current.outcome_unknown.add(row.item)
                self.effects.setdefault((row.node, row.item), Effect(row))
                self.grants.acted |= self.grants.bits(row.grants) | self.grants_behind(self.current.row)
            case rows.Item():
                self._settle(row.item, performed=not row.skipped)
                self.current.items[row.item] = row
            case rows.Round():
                self._round(row)
            case rows.LoopStarted() | rows.Replied() | rows.TranscriptCut():
                self.current.transcript.append(row)
                if isinstance(row, rows.Replied):
                    self.current.calls_made += row.calls
                if isinstance(row, rows.LoopStarted):
                    self.current.read |= row.read
            case rows.Reconsidered():
                self.current.reconsidered[row.item] = row
            case rows.LoopDropped():
                self.current.transcript.clear()
                self.current.restarts += 1
            case rows.ToolResult():
                self._tool_result(row)
            case rows.CallAsked():
                self.current.call_requests.setdefault(row.item, []).append(row)
                self.elapsed = row.elapsed
            case rows.AdviceLimited():
                self.limited.add((row.node, row.key))
            case rows.Member():
                self.members[row.of, row.memory] = row
            case rows.ModelCall():
                self.called_a_model.add(row.of or row.node)
                self._spend(row.step, row.usage)
            case rows.Studied():
                self.studied.append(row)
                self._spend("learn", row.usage)
            case rows.Lapsed():
                self._lapsed(row)
            case rows.WayRound():
                self.ways_round.append(row.text)
                self.ending = Ending(Status.FAILED, row.text) if row.fatal else self.ending
            case rows.IdleRule():
                self.idle_rules[row.rule] = row.why
            case rows.CallUnenforced():
                self.unenforced += 1
            case rows.CallRefused():
                self.has_a_no |= row.denied
            case (
                rows.Unremembered()
                | rows.Heard()
                | rows.CallAllowed()
                | rows.Raised()
                | rows.Carried()
                | rows.Consulted()
            ):
                pass
            case rows.Failed():
                self._failed(row)
            case rows.Refused():
                self._refused(row)
            case _:
                assert_never(row)

    @property
    def requester(self) -> Principal | None:
        who = (self.start.content or {}).get("by")
        return Principal(who[0], Authority(who[1]), who[2]) if who else None

    @property
    def thread(self) -> str | None:
        thread: str | None = (self.start.content or {}).get("thread")
        return thread

    @property
    def wakes_at(self) -> float | None:
        """When the run, or the first of the children that it waits for, has slept enough."""
        if self.asleep:
            return self.asleep.wakes_at
        reports = self.children.reports(self.open.row.node) if self.open else ()
        return min((one.wakes_at for one in reports if one.wakes_at is not None), default=None)

    @property
    def read_by_its_caller(self) -> dict[str, int]:
        """If a model called this run: the records that it had read, each with its authority then."""
        return dict(self.start.brief["read"]) if self.start.brief else {}

    @property
    def sources_of_its_caller(self) -> list[Origin]:
        return [Origin(*one) for one in self.start.brief["sources"]] if self.start.brief else []

    @property
    def has_acted(self) -> bool:
        """In the run itself, in a child, or in the run that it went on from."""
        carried = bool(self.start.keeps and self.start.keeps["has_acted"])
        kept = any(isinstance(made.row, rows.Kept) and made.row.effect for made in self.made.values())
        return bool(self.effects) or self.children.have_acted or carried or kept

    @property
    def current(self) -> OpenStep:
        assert self.open, "the journal opens a step before it says more about it"
        return self.open

    @property
    def judged_at(self) -> float:
        """When the open promotion's rule last gave a verdict."""
        return self._judged_at

    def _input(self, row: rows.Input) -> None:
        entry = Entry(
            row.slot,
            row.facts,
            row.content,
            advised=row.advised,
            memories=frozenset(row.memories),
            grants=self.grants.bits(row.grants),
            node=row.node,
            granted=row.granted,
            from_thread=row.from_thread,
            sources=frozenset(Origin(*one) for one in row.sources),
            by_model=row.by_model,
            given=not row.made,
        )
        self.board.put([entry])
        self.authority_read |= row.authorities
        self.all_read |= row.authorities
        self.grants.held |= entry.grants
        if row.final:
            self.result = [entry]
            self.ending = Ending(Status.DONE)

    def _child_reported(self, row: rows.ChildReported) -> None:
        self.children.note(row)
        self.cleared += (Origin(*one) for one in row.cleared)
        self.steps += row.inner_steps
        self._spend(row.step, row.usage)
        self.elapsed = row.elapsed
        self.grants.acted |= self.grants.bits(row.acted)
        if row.by_model:
            self.called_a_model.add(row.node)
        if row.has_acted and self.open and self.open.row.node == row.node:
            self.open.performed += 1

    def _round(self, row: rows.Round) -> None:
        current = self.current
        current.rounds.append(row)
        if not row.continues:
            current.transcript.clear()
        elif len(current.rounds) % 2 == 0:
            current.transcript.append(row)

    def _asked(self, row: rows.Asked) -> None:
        current = self.current
        self.elapsed = row.elapsed
        if row.kind == "outcome":
            current.request = None
            current.outcome_requests[row.item or 0] = row
        else:
            current.request = row
            current.code = row.code

    def _answered(self, row: rows.Answered) -> None:
        current = self.current
        current.request = None
        if row.again:
            current.verdicts = [one for one in current.verdicts if one.memory not in row.again]
        if row.item is not None:
            self._settle(row.item, performed=False)

    def _tool_result(self, row: rows.ToolResult) -> None:
        current = self.current
        current.results[row.item] = row
        current.read |= row.read
        current.performed += row.kept_effect or (row.ran and row.item in current.outcome_unknown)
        self.tool_runs[row.tool] += row.ran
        self._settle(row.item, performed=row.ran)

    def _settle(self, item: int, *, performed: bool) -> None:
        place = self.current.row.node, item
        if not performed:
            self.effects.pop(place, None)
        elif place in self.effects:
            self.effects[place].performed = True
        self.current.outcome_unknown.discard(item)
        self.current.outcome_requests.pop(item, None)

    def _rejudged(self, row: rows.Rejudged) -> None:
        if row.grant is None:
            self.current.code = row.code
        elif row.stands:
            self.granted[row.grant].code = row.code
        else:
            self.grants.overruled |= self.grants.bits([row.grant])

    def _lapsed(self, row: rows.Lapsed) -> None:
        dead = self.grants.bits(row.grants)
        again = self.grants.bits(row.again)
        self.board.withdraw(dead)
        self.grants.held &= ~dead
        self.plan.clear()
        for node, made in self.made.items():
            if made.grants & again and not made.row.effect and self.has_made(node):
                self._redo.add(node)
                self.runs[made.row.step] -= 1

    def _done(self, row: rows.Done) -> None:
        parents = [self.board.entries[id] for id in row.inputs.values()]
        grants = self.grants_behind(row)
        values = self.values_of(row)
        memories = frozenset(row.read).union(*(p.memories for p in parents)) if row.advised else frozenset()
        from_thread = any(parent.from_thread for parent in parents)
        given = row.answered or isinstance(row, rows.FromTheGate)
        sources = self._sources_of(row, parents)
        used_a_model = row.by_model or row.node in self.called_a_model
        by_model = not given and (used_a_model or any(parent.by_model for parent in parents))
        made = [
            Entry(
                slot,
                facts,
                values and values[n],
                row.step,
                parents,
                row.advised,
                memories,
                grants,
                row.node,
                granted=isinstance(row, rows.FromTheGate),
                grant=row.grant if isinstance(row, rows.Promoted) else None,
                from_thread=from_thread,
                sources=sources,
                by_model=by_model,
                given=given,
            )
            for n, (slot, facts) in enumerate(row.out)
        ]
        if row.followed:
            ran = Entry(
                marker(row.step),
                [marker(row.step)],
                None,
                row.step,
                parents,
                grants=grants,
                lasting=row.effect,
            )
        replaced = self.board.put([*made, ran] if row.followed else made)
        if self.open and 0 in self.open.outcome_unknown:
            self._settle(0, performed=True)
        if grants:
            self._note_grants(row, grants)
        if isinstance(row, rows.Kept):
            self.grants.acted |= self.grants.bits(row.acted)
            self.tool_runs.update(row.tool_runs)
        self._redo.discard(row.node)
        self.asleep = None if row.wakes_at is None else row
        self.made[row.node] = Made(row, made, grants)
        self.fresh = made
        self.runs[row.step] += 1
        self.actions += [row.step] * row.times
        if not isinstance(row, rows.FromTheGate):
            self.result = made or self.result
        if row.final and not self.ending:
            self.result = made
            self.ending = Ending(Status.DONE)
        hoped_for = bool(self.plan) and tuple(self.plan[0]) == (row.step, row.outcome)
        self._ended(row, as_planned=hoped_for and not replaced and not row.surprise)

    def _sources_of(self, row: rows.Done, parents: Sequence[Entry]) -> frozenset[Origin]:
        """What a person sent or agreed to, or a promotion granted, no longer counts as what it was made from."""
        if row.answered or isinstance(row, rows.FromTheGate):
            return frozenset(Origin(*one) for one in row.sources)
        own = frozenset(self.sources.get(row.node, ()))
        return own if row.gated else own.union(*(parent.sources for parent in parents))

    @property
    def all_sources(self) -> list[Origin]:
        own = (origin for of_a_step in self.sources.values() for origin in of_a_step)
        return [*self.sources_of_its_caller, *self.cleared, *own]

    def values_of(self, row: rows.Done) -> Any:
        if isinstance(row, rows.FannedOut):
            parts = [self.current.items[n].content for n in range(row.items)]
            if None in parts:
                return None
            return [[value for part in parts for value in part]]
        if isinstance(row, rows.Refined):
            return self.current.rounds[row.round].content
        return row.content

    def _note_grants(self, row: rows.Done, grants: int) -> None:
        if isinstance(row, rows.Delegated | rows.FannedOut) and (children := self.children.of(row.node)):
            from_inside = grants & ~self.grants.held
            ids = [child.id for child in children.values()]
            self.granted |= {id: Granted(row, children=ids) for id in self.grants.ids(from_inside)}
        elif isinstance(row, rows.Gathered):
            self.granted |= {id: Granted(row) for id in row.members}
            self.grants.overruled &= ~self.grants.bits(row.members)
        elif isinstance(row, rows.Promoted):
            memory = self.current.verdicts[-1].memory
            bit = self.grants.bits([row.grant])
            asked = self.current.request
            counted = self.current.counted_others(memory)
            self.granted[row.grant] = Granted(row, asked, memory, row.code, self._judged_at, counted)
            self.grants.overruled &= ~bit
            if row.own:
                self.grants.own |= bit
        elif self.open and (yes := self.open.confirmed) and yes.grant:
            self.granted[yes.grant] = Granted(row, confirmation=yes.request)
            self.grants.own |= self.grants.bits([yes.grant])
        self.grants.held |= grants

    def _failed(self, row: rows.Failed) -> None:
        self.failed[row.step] = row
        for item in list(self.open.outcome_unknown) if self.open else ():
            # A step fails with one of these only once a person has said that it did not happen.
            self._settle(item, performed=False)
        self.actions += [row.step] * row.items
        if row.fatal:
            self.ending = Ending(Status.FAILED, row.fatal)
        self._ended(row)

    def _refused(self, row: rows.Refused) -> None:
        self.refused[row.node] = row
        self.actions += [row.step] * row.items
        if row.fatal:
            self.ending = Ending(Status.STOPPED, row.fatal)
        elif row.denials:
            parents = [self.board.entries[id] for id in row.inputs.values()]
            value: Any = row.content and {"type": row.denials[0], "data": {"step": row.step, **row.content}}
            entry = Entry(row.denials[0], row.denials, value, row.step, parents, node=row.node, granted=True)
            entry.grants = self.grants_behind(row)
            entry.from_thread = any(p.from_thread for p in parents)
            self.board.put([entry])
        self._close(row.node)

    def _ended(self, row: rows.Done | rows.Failed, as_planned: bool = False) -> None:
        self.elapsed = row.elapsed or self.elapsed
        for id, (authority, _) in row.read.items():
            self.authority_read[id] = min(int(authority), self.authority_read.get(id, int(authority)))
        if isinstance(row, rows.OfChild):
            self.steps += row.inner_steps
            self._spend(row.step, row.usage)
        if isinstance(row, rows.Delegated):
            self.grants.acted |= self.grants.bits(row.acted)
        self._close(row.node, as_planned)

    def _spend(self, step: str, usage: Iterable[Any]) -> None:
        spent = Usage(*usage)
        self.usage += spent
        self.usage_by_step[step] = self.usage_by_step.get(step, Usage()) + spent

    def _close(self, node: str, as_planned: bool = False) -> None:
        self.children.close(node)
        self.steps += 1
        self.open = None
        if as_planned:
            self.plan.popleft()
        else:
            self.plan.clear()


def messages_shown(studied: Sequence[rows.Studied]) -> list[str]:
    """A run shows only what was learned from its own requester."""
    return [row.message for row in studied if row.is_its_requesters]
