"""A conversation as a model is given it: the whole transcript, from its latest summary on."""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..board import Message, visible_from
from ..models import History, Recalled, Turn, said_by, shortened, summary_turn, without_attachments
from ..store import Tx, Where, records
from ..store.records import StoredRecord
from ._rounds import leave_out_refused, leave_out_revoked, rounds_in, turns_in
from ._thread_notes import CUT_OFF, Notes, role_of
from ._threads import covers_from, facts_of, parts_of, source_of

# A conversation that no model has ever had to shorten is not read without end.
MOST_RECORDS = 20_000
_REFUSED = "[This message is left out, since the model refused it.]"
Row = tuple[StoredRecord, dict[str, Any]]


@dataclass(frozen=True)
class Place:
    """Who reads which conversation."""

    scope: str
    thread: str
    run_id: str
    turn: str | None
    """The message that the run was started with."""
    asker: str | None


@dataclass(frozen=True)
class Reading:
    messages: list[tuple[StoredRecord, Message]]
    history: History
    behind: list[StoredRecord]
    """The few records that stand in lineage for all of it."""


def read_history(tx: Tx, place: Place, limit: int | None) -> Reading:
    return _read(tx, place, latest_cut(tx, place), limit, Where(live_at=tx.now), None)


def behind_a_thread(tx: Tx, place: Place) -> list[StoredRecord]:
    """The few records that stand for the whole conversation, whatever has been summarised."""
    return frontier(rows_since(tx, place, {}, Where(live_at=tx.now), MOST_RECORDS), place.scope)


def read_again(tx: Tx, place: Place, reading: Mapping[str, Any]) -> Reading:
    """As it was, apart from what has since been erased or pruned."""
    cut = records.load(tx, [reading["cut"]]).get(reading["cut"]) if "cut" in reading else None
    then = Where(was_live_at=reading["at"], up_to=reading["last"])
    return _read(
        tx,
        replace(place, run_id=reading["run"]),
        cut,
        reading.get("limit"),
        then,
        reading.get("requests", {}),
    )


def _read(
    tx: Tx,
    place: Place,
    cut: StoredRecord | None,
    limit: int | None,
    when: Where,
    states: Mapping[str, str] | None,
) -> Reading:
    done = facts_of(cut) if cut else {}
    found = rows_since(tx, place, done, when, MOST_RECORDS if limit is None else 2 * limit + 100)
    asked = next((int(row.seq) for row, _ in found if row.id == place.turn), None)
    if asked is not None:
        # Of what came after this turn, only notes count. They may come from a run that waited.
        found = [(row, facts) for row, facts in found if row.seq < asked or "notes" in facts]
    notes = Notes(tx, found, states)
    speakers = {row.speaker for row, _ in found if role_of(row) == "user"} | {place.asker}
    is_a_group = len(speakers - {None}) > 1 or bool(done.get("group"))
    made = list(_Renderer(tx, found, notes, done, asked, is_a_group))
    if cut and cut.text:
        summary = summary_turn(cut.text, done["summarised"])
        made.insert(0, (cut, [summary.text], [summary]))
    if limit is not None:
        made = made[max(len(made) - limit, 0) :]
    reading = {"at": tx.now, "run": place.run_id, "last": max((row.seq for row, _ in found), default=0)}
    more = {"cut": cut and cut.id, "limit": limit, "requests": notes.states}
    reading |= {name: value for name, value in more.items() if value not in (None, {})}
    turns = [turn for _, _, own in made for turn in own]
    history = History(turns, place.asker if is_a_group else None, reading, limit is None)
    messages = [
        (row, Recalled(tuple(parts), tuple(own), history).attach_to(_message(row, parts)))
        for row, parts, own in made
    ]
    first = made[0][0].seq if made and made[0][0] is not cut else 0
    shown = [(row, facts) for row, facts in found if made and row.seq >= first]
    return Reading(
        messages, history, [*(row for row, _, _ in made[:1] if row is cut), *frontier(shown, place.scope)]
    )


def _message(row: StoredRecord, parts: list[Any]) -> Message:
    return Message.model_construct(role=role_of(row), parts=parts)


def rows_since(tx: Tx, place: Place, done: Mapping[str, Any], when: Where, most: int) -> list[Row]:
    """Oldest first. A message that is still queued has no turn, and so is left out."""
    by_scope = []
    for scope in visible_from(place.scope):
        where = Where(
            source=source_of(place.thread), scope=scope, observations=True, not_written_by=place.run_id
        )
        where |= {
            "after_turn": done.get("turn", 0) if scope == place.scope else 0,
            "after": done.get("summarised"),
        }
        by_scope.append(records.find(tx, where, when, order="last turn", limit=most)[::-1])
    return [(row, facts_of(row)) for row in heapq.merge(*by_scope, key=lambda row: row.seq)]


def frontier(rows: Sequence[Row], scope: str) -> list[StoredRecord]:
    """Each reply rests on all that its run read, so the newest stands for most of what came before it."""
    found = []
    covered = None
    for row, facts in reversed(rows):
        if row.scope != scope:
            found.append(row)
        elif covered is None or (row.turn or 0) < covered:
            found.append(row)
            covered = covers_from(row, facts)
    return found[::-1]


class _Renderer:
    """For each record that says anything: its `Message`'s parts, and the turns that it stands for in a prompt."""

    def __init__(
        self,
        tx: Tx,
        rows: Sequence[Row],
        notes: Notes,
        done: Mapping[str, Any],
        asked: int | None,
        named: bool,
    ) -> None:
        self._tx = tx
        self._rows = rows
        self._notes = notes
        self._done = done
        self._asked = asked
        self._named = named
        with_rounds = [(row, facts) for row, facts in rows if "rounds" in facts and not self._is_later(row)]
        self._last_of_run = {row.run_id: row.id for row, _ in with_rounds}
        parts = [(row, run) for row, facts in with_rounds for run, _ in _parts(row, facts)]
        self._rounds = rounds_in(tx, list({run for _, run in parts}))
        marked = {row.run_id for row, facts in rows if "marked" in facts}
        resting = {run for row, run in parts if row.run_id in marked}
        leave_out_revoked(tx, [one for run in resting for one in self._rounds.get(run, ())])
        refusals = [(row, facts["refused"]) for row, facts in rows if "refused" in facts]
        self._refused = {refused["turn"]: refused for _, refused in refusals if "turn" in refused}
        for row, refused in refusals:
            leave_out_refused(self._rounds.get(row.run_id or "", ()), refused.get("round"))
        self._suspects = set(_replies_before_refusals(rows))

    def _is_later(self, row: StoredRecord) -> bool:
        return self._asked is not None and row.seq > self._asked

    def __iter__(self) -> Iterator[tuple[StoredRecord, list[Any], list[Turn]]]:
        for row, facts in self._rows:
            parts, turns = self._request(row, facts) if role_of(row) == "user" else self._stretch(row, facts)
            if row.seq <= self._done.get("unattached", 0):
                turns = list(map(without_attachments, turns))
            if row.seq <= self._done.get("shortened", 0):
                turns = list(map(shortened, turns))
            if turns:
                yield row, parts, turns

    def _request(self, row: StoredRecord, facts: Mapping[str, Any]) -> tuple[list[Any], list[Turn]]:
        parts = parts_of(self._tx, row, facts)
        refused = self._refused.get(row.id)
        if refused and refused.get("attachments"):
            parts = [without_attachments(Turn.of("user", parts)).text]
        elif refused:
            parts = [_REFUSED]
        kept = [part for part in parts if not isinstance(part, str) or part.strip()] or [row.text]
        return parts, [
            Turn.of("user", said_by(row.speaker if self._named else None, kept), recalled=int(row.seq))
        ]

    def _stretch(self, row: StoredRecord, facts: Mapping[str, Any]) -> tuple[list[Any], list[Turn]]:
        notes = self._notes.of(facts)
        noted = [f"[{text}]" for text in notes.values()]
        turns: list[Turn] = []
        said = (
            []
            if self._is_later(row)
            else [*parts_of(self._tx, row, facts), *[CUT_OFF] * ("cut_off" in facts)]
        )
        told = [_REFUSED] if row.id in self._suspects else said
        if "rounds" in facts and not self._is_later(row):
            is_last = self._last_of_run[row.run_id] == row.id
            for run, where in _parts(row, facts):
                turns += turns_in(self._rounds.get(run, ()), where, is_last, notes, int(row.seq))
        mark = [f"[{facts['marked']}]"] if "marked" in facts and (said or noted or turns) else []
        if text := "\n\n".join([*mark, *(f"[{text}]" for text in notes.values()), *told]):
            turns.append(Turn("assistant", text, recalled=int(row.seq)))
        return [*mark, *noted, *said] or ["[No reply was given.]"], turns


def _parts(row: StoredRecord, facts: Mapping[str, Any]) -> list[tuple[str, Mapping[str, Any]]]:
    """The runs whose calls a stretch tells of, each with where those are in its journal."""
    return [
        (row.run_id or "", facts["rounds"]),
        *((one["run"], one) for one in facts["rounds"].get("handed", ())),
    ]


def _replies_before_refusals(rows: Sequence[Row]) -> Iterator[str]:
    """The last reply is new to a prompt too. If two messages in a row are refused after it, it may be the cause."""
    reply = None
    refusals = 0
    for row, facts in rows:
        if row.role == "assistant":
            reply = row.id
            refusals = 0
        refusals += facts.get("refused", {}).get("attachments") is False
        if reply and refusals > 1:
            yield reply


def cuts_of(thread: str) -> str:
    return f"summary:{thread}"


def latest_cut(tx: Tx, place: Place) -> StoredRecord | None:
    in_force = Where(source=cuts_of(place.thread), scope=place.scope, after_turn=0, live_at=tx.now)
    return next(iter(records.find(tx, in_force, order="last turn", limit=1)), None)
