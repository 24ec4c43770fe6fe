"""Look for a trusted source that names each `Vouched` value of a call."""

import json
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ... import gate
from ...actions import Graph, Kind, Spec
from ...board import Authority, Entry, Origin, marked_values, result_kind, visible_from
from ...gate import MarkedValue, Passed, Place, Returned, Source
from ...memory._proposals import quotes_of
from ...memory._results import words_in, words_of
from ...memory._rows import is_live, origin_of
from ...memory._sources import is_model_written
from ...memory._threads import source_of
from ...store import PROHIBITION, Tx, Where, journal, ledger, records, runs
from ...store.journal import StoredRow
from ...store.ledger import LedgerEntry
from ...store.records import StoredRecord
from ..journal import State, read_state, rows, spans

_OWN_WORDS = "the requester's own words"
_LEDGER_STATES: Any = ("waiting", "unknown", "performed", "refused", "denied", "overruled")


@dataclass
class Vouchers:
    """All that may vouch for a value in one call."""

    tx: Tx
    state: State
    run_id: str
    root_id: str
    place: Place
    floor: Authority
    graph: Graph
    trust: Mapping[str, Authority]
    read: Collection[str]
    """The records behind the call."""
    entries: Iterable[Entry]
    """The values of the board that it was made from."""
    until: float = math.inf
    """For a backtest, the time of the call."""

    def voucher_for(self, argument: str, value: str) -> MarkedValue:
        for find in (
            self._in_own_words,
            self._in_records,
            self.on_a_board,
            self._in_a_yes,
            self._in_results,
        ):
            if found := find(value):
                return MarkedValue(argument, value, True, *found)
        echoed = any(isinstance(one, Returned) and gate.names(value, one.words) for one in self._history)
        return MarkedValue(argument, value, False, echoed=echoed, denied=self._was_denied(value))

    def _in_own_words(self, value: str) -> tuple[str, str | None] | None:
        if self._was_denied(value):
            return None
        root = self.state if self.run_id == self.root_id else read_state(self.tx, self.root_id)
        inputs = (row.content for row in root.rows if isinstance(row, rows.Input) and not row.from_thread)
        if gate.names(value, words_in(list(inputs))):
            return _OWN_WORDS, root.start.turn
        requester = root.requester
        if root.thread and requester:
            said = Where(
                scopes=visible_from(self.place.scope),
                source=source_of(root.thread),
                speaker=requester.name,
                role="user",
            )
            for turn in records.find(self.tx, said, {"live_at": self.tx.now, "holding_text": value}):
                if turn.created <= self.until and gate.names(value, words_of(self.tx, turn)):
                    return _OWN_WORDS, turn.id
        return None

    def _meets_the_floor(self, read: Collection[str], results: Iterable[Origin] = ()) -> bool:
        sources = gate.sources_of_a_call(self.tx, read, results, self.state.requester, self.trust)
        # A message's attachment is no part of its words.
        return not gate.under(
            self.floor, (one for one in sources if not (one.kind.startswith("attachment") and one.id))
        )

    def _in_records(self, value: str) -> tuple[str, str | None] | None:
        requester = self.state.requester
        read = list(records.load(self.tx, self.read).values())
        # A reply stands in lineage for the turns before it, and it is those that may vouch.
        for reply in (row for row in list(read) if row.role in ("assistant", "tool") and row.run_id):
            said = Where(source=reply.source, scope=reply.scope, role="user", up_to=int(reply.seq))
            read += records.find(self.tx, said, {"holding_text": value})
        # A prohibition names a value in order to forbid it.
        for row in (row for row in read if row.role != PROHIBITION):
            if requester and row.learned_from == requester.name and self._quotes(row, value):
                return _OWN_WORDS, row.id
            is_own_turn = requester and row.role == "user" and row.speaker == requester.name
            usable = (
                is_live(row, self.tx.now)
                and not is_model_written(row)
                and not (is_own_turn and self._was_denied(value))
            )
            if usable and gate.names(value, words_of(self.tx, row)) and self._meets_the_floor([row.id]):
                return gate.name_of_source(row), row.id
        return None

    def _quotes(self, learned: StoredRecord, value: str) -> bool:
        """A model chose where the quote starts and ends, so the message itself must have the value whole."""
        if not (is_live(learned, self.tx.now) and gate.names(value, quotes_of(learned))) or self._was_denied(
            value
        ):
            return False
        said = records.load(self.tx, origin_of(learned)[0][0].cited).values()
        return any(gate.names(value, words_of(self.tx, row)) for row in said)

    def on_a_board(self, value: str) -> tuple[str, str | None] | None:
        return self._on_the_board(value) or self._on_its_callers_board(value)

    def _on_the_board(self, value: str) -> tuple[str, str | None] | None:
        todo = list(self.entries)
        seen = set(todo)
        for entry in todo:
            is_an_input = not entry.made_by and self.run_id == self.root_id
            if not is_an_input and gate.names(value, words_in(entry.value)) and self._may_vouch(entry, value):
                own = next(
                    (
                        one.record
                        for one in entry.sources
                        if one.kind == result_kind(self.place.agent, entry.made_by)
                    ),
                    None,
                )
                return f"the {entry.slot}{entry.made_by and f' from {entry.made_by}'}", own
            todo += (fresh := [parent for parent in entry.parents if parent not in seen])
            seen.update(fresh)
        return None

    def _on_its_callers_board(self, value: str) -> tuple[str, str | None] | None:
        """What the step was given whose model called this run. The model's own words for it vouch for nothing."""
        parent = runs.find(self.tx, self.run_id).parent if self.state.start.brief else None
        if parent is None:
            return None
        state = read_state(self.tx, parent)
        step = next(span for span in spans(state) if self.run_id in span.children.values())
        place = replace(self.place, agent=runs.find(self.tx, parent).agent)
        return replace(
            self, state=state, run_id=parent, place=place, entries=step.inputs.values()
        ).on_a_board(value)

    def _may_vouch(self, entry: Entry, value: str) -> bool:
        if entry.given:
            # A child's input may be the requester's own words.
            return bool(entry.made_by) or not self._was_denied(value)
        if not entry.by_model and self._meets_the_floor(entry.memories, entry.sources):
            return not any(map(is_model_written, records.load(self.tx, entry.memories).values()))
        # An action with `trust=` is like a tool, and its inputs are like a tool's arguments.
        made = self.state.made.get(entry.node)
        trusted = self.trust.get(result_kind(self.place.agent, entry.made_by), -1) >= self.floor
        if not (trusted and made) or made.row.by_model or made.row.read:
            return False
        return not any(gate.was_passed(value, list(words_in(parent.value))) for parent in entry.parents)

    def _in_a_yes(self, value: str) -> tuple[str, str | None] | None:
        yes = gate.yes_to_value(self.tx, self.place, value)
        if yes is None or yes.created >= self.until:
            return None
        return f"an earlier yes from {', '.join(filter(None, yes.approvers))}", yes.id

    def _in_results(self, value: str) -> tuple[str, str | None] | None:
        found = gate.first_to_vouch(value, self._history)
        if found is None:
            return None
        if found.record is None:
            return "a tool's own code", None
        return gate.name_of_source(records.load(self.tx, [found.record])[found.record]), found.record

    @cached_property
    def _history(self) -> list[Passed | Returned]:
        """What models passed to tools, and what trusted tools returned, in this run and its thread."""
        tx = self.tx
        root = runs.find(tx, self.root_id)
        scopes = visible_from(root.scope)
        roots = (
            runs.in_thread(tx, scopes, root.thread)
            if root.thread
            else runs.among(tx, runs.family(tx, root.id))
        )
        places = {id: one.place or 0 for one in roots for id in runs.with_children(tx, [one.id])}
        stored = journal.of_kinds(tx, places, ["reply", "tool_result", "consulted"])
        stored = [
            row
            for row in stored
            if row.at <= self.until and (row.run_id != self.run_id or row.seq < len(self.state.rows))
        ]
        vouching = self._vouching(stored)
        timed: list[tuple[tuple[float, ...], Passed | Returned]] = [
            ((row.at, places[row.run_id], row.seq), event)
            for row in stored
            for event in _events(row, vouching)
        ]
        # The ledger outlives a journal that was purged or pruned, and has the arguments of actions too.
        for entry in self._ledger:
            timed.append(((entry.at, entry.place or 0, math.inf), Passed(self._unvouched_in(entry))))
        return [event for _, event in sorted(timed, key=lambda pair: pair[0])]

    @cached_property
    def _ledger(self) -> list[LedgerEntry]:
        root = runs.find(self.tx, self.root_id)
        entries = (
            ledger.in_thread(self.tx, visible_from(root.scope), root.thread, _LEDGER_STATES)
            if root.thread
            else []
        )
        return [entry for entry in entries if entry.at <= self.until]

    def _unvouched_in(self, entry: LedgerEntry) -> list[str]:
        """The marked values of a call that was made have passed the gate."""
        spec = self.graph.gated_calls.get(entry.name)
        made = spec and entry.arguments and entry.state in ("performed", "unknown")
        vouched = {value for _, value in marks_in(spec, entry.arguments or {})} if spec and made else set()
        return [word for word in words_in(entry.arguments) if word not in vouched]

    def _was_denied(self, value: str) -> bool:
        """The requester's words then vouch for it no more, since people quote a false account to warn of it."""
        denied = (entry for entry in self._ledger if entry.state in ("denied", "overruled"))
        return any(gate.names(value, words_in(entry.arguments)) for entry in denied)

    def _vouching(self, stored: Sequence[StoredRow]) -> set[tuple[str, int, str]]:
        """The trusted results that may vouch, each as its row and its id."""
        origins = [Origin(*one) for row in stored for one in json.loads(row.facts).get("sources", ())]
        trusted = [one.record for one in origins if self.trust.get(one.kind, one.authority) >= self.floor]
        notes = {
            row.id: origin_of(row)[1]
            for row in records.load(self.tx, trusted).values()
            if row.state == "live"
        }
        return {(note["row"][0], note["row"][1], id) for id, note in notes.items() if note.get("vouches")}


def _events(row: StoredRow, vouching: Collection[tuple[str, int, str]]) -> Iterator[Passed | Returned]:
    content = json.loads(row.content or "{}")
    for _, _, arguments in content.get("calls", ()):
        yield Passed(list(words_in(arguments)))
    if "arguments" in content:
        yield Passed(list(words_in(content["arguments"])))
    facts = json.loads(row.facts)
    if content and facts.get("constant"):
        yield Returned([content["text"]], None)
    for _, _, id in facts.get("sources", ()):
        if content and (row.run_id, row.seq, id) in vouching:
            yield Returned(list(words_in(content["text"])), id)


def with_origin(marked: MarkedValue, holding: Mapping[str, Source]) -> MarkedValue:
    """For a value that nothing vouches for: the weak source that names it."""
    if marked.vouched or (source := holding.get(marked.value)) is None:
        return marked
    return replace(marked, found_in=source.name, source=source.id or None)


def marks_in(spec: Spec, values: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Each `Vouched` value of a call, with its argument."""
    if not spec.has_marks:
        return []
    given = (param for param in spec.params if param.name in values and values[param.name] != param.default)
    hints = ((param, list[param.cls] if param.kind is Kind.ALL else param.cls) for param in given)  # type: ignore[name-defined]
    return list(
        dict.fromkeys(
            mark for param, hint in hints for mark in marked_values(hint, values[param.name], param.name)
        )
    )
