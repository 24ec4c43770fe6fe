"""A conversation as people see it: what was said, with a note of each effect and request."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from ..board import DATA_URL, Message, Origin, merged_origins, printable
from ..store import UNFINISHED, Edge, Tx, ledger, link, requests, runs
from ..store.ledger import LedgerEntry
from ..store.records import StoredRecord
from ._results import with_words
from ._threads import facts_of, parts_of, put_notes_in_place_of

CUT_OFF = "[This reply was cut off.]"
_LONGEST = 2000
_OUTCOMES = {
    "waiting": "waits for a person's approval.",
    "unknown": "began; its outcome is unknown.",
    "performed": "was performed.",
}
_RESOLVED = {
    "performed": " It has since been confirmed that it was performed.",
    "refused": " It has since been confirmed that it did not happen.",
}


def note_on(entry: LedgerEntry, outcome: str | None = None) -> dict[str, str]:
    """`outcome` is the call's result, or why it was not allowed."""
    if entry.state == "performed" and outcome is not None:
        what = f"was performed. Its result: {_clipped(outcome)}"
    elif entry.state in _OUTCOMES:
        what = _OUTCOMES[entry.state]
    else:
        what = "did not happen." if outcome is None else f"was not allowed: {_clipped(outcome)}"
    note = {
        "about": entry.key,
        "text": printable(f"{entry.name}({_clipped(as_text(entry.arguments))}) {what}"),
    }
    if entry.state == "waiting" and entry.request:
        note |= {"request": entry.request, "name": entry.name}
    if entry.state == "unknown":
        note["run"] = entry.run_id
    return note


def as_text(data: Any) -> str:
    return DATA_URL.sub(r'"(\1)"', json.dumps(data, ensure_ascii=False))


def _clipped(text: str) -> str:
    return f"{text[:_LONGEST]} (cut)" if len(text) > _LONGEST else text


class Notes:
    """The latest note about each thing among some turns. `states` says how each request stands, or stood."""

    def __init__(
        self,
        tx: Tx,
        turns: Iterable[tuple[StoredRecord, Mapping[str, Any]]],
        states: Mapping[str, str] | None,
    ) -> None:
        self._latest = {note["about"]: (row, note) for row, facts in turns for note in facts.get("notes", ())}
        if states is None:
            asked = ((row, note) for row, note in self._latest.values() if "request" in note)
            states = {note["request"]: _request_state(tx, row, note) for row, note in asked}
            unknown = {note["run"] for _, note in self._latest.values() if "run" in note}
            entries = (entry for run in sorted(unknown) for entry in ledger.of_run(tx, run))
            states |= {entry.key: entry.state for entry in entries}
        self.states = states

    def of(self, facts: Mapping[str, Any]) -> dict[str, str]:
        """By what it is about, the text of each of a turn's notes that no later one has outdated."""
        own = (note for note in facts.get("notes", ()) if self._latest[note["about"]][1] is note)
        return {note["about"]: self._as_it_stands(note) for note in own}

    def drop(self, about: str) -> None:
        if about in self._latest:
            self._latest[about] = self._latest[about][0], {}

    def _as_it_stands(self, note: Mapping[str, str]) -> str:
        if "run" in note:
            return note["text"] + _RESOLVED.get(self.states.get(note["about"], ""), "")
        state = self.states.get(note.get("request", ""), "open")
        return note["text"] + ("" if state == "open" else f" That request has since been {state}.")


def _request_state(tx: Tx, row: StoredRecord, note: Mapping[str, Any]) -> str:
    """What has become of the request that a note tells of. "open" if its run may still act on it."""
    asked = requests.among(tx, [note["request"]])
    going = any(run.status in UNFINISHED for run in runs.among(tx, [row.run_id or ""]))
    state = asked[0].state_at(tx.now) if asked else "withdrawn"
    if state == "approved" and "name" in note:
        return "open" if going else "approved, but its run ended first"
    return state


def as_people_see(
    tx: Tx, rows: Sequence[StoredRecord], states: Mapping[str, str] | None = None, speaking: str | None = None
) -> list[tuple[StoredRecord | None, Message]]:
    """A note is the assistant's, in square brackets. `speaking` is the run whose turn it is, if there is one."""
    turns = [(row, facts_of(row)) for row in rows]
    notes = Notes(tx, turns, states)
    told = {note["about"]: note for _, facts in turns for note in facts.get("notes", ())}
    entries = ledger.of_run(tx, speaking) if speaking else []
    # A note with no request is final, and has the result.
    settled = {about for about, note in told.items() if "request" not in note}
    live = [note_on(one) for one in entries if one.arguments is not None and one.key not in settled]
    live = [note for note in live if note != told.get(note["about"])]
    for note in live:
        notes.drop(note["about"])
    found: list[tuple[StoredRecord | None, Message]] = []
    queued: list[tuple[StoredRecord | None, Message]] = []
    for row, facts in turns:
        mark = [f"[{facts['marked']}]"] if "marked" in facts else []
        found += [(row, Message.assistant(*mark, f"[{text}]")) for text in notes.of(facts).values()]
        if parts := parts_of(tx, row, facts):
            said = Message(role=role_of(row), parts=[*mark, *parts, *[CUT_OFF] * ("cut_off" in facts)])
            (found if row.turn else queued).append((row, said))
    return [*found, *((None, Message.assistant(f"[{note['text']}]")) for note in live), *queued]


def for_showing(tx: Tx, row: StoredRecord) -> StoredRecord:
    """A result gets the start of its words as its text, and a note of a request says what has become of that."""
    notes = facts_of(row).get("notes", ()) if row.role == "tool" else ()
    for asked in requests.among(tx, [note["request"] for note in notes if "request" in note]):
        if (state := asked.state_at(tx.now)) != "open":
            text = next(note["text"] for note in notes if note.get("request") == asked.id)
            row = replace(row, text=row.text.replace(text, f"{text} That request has since been {state}."))
    return with_words(tx, row)


def role_of(row: StoredRecord) -> Literal["user", "assistant"]:
    return "user" if row.role in (None, "user", "summary") else "assistant"


def restore_notes(tx: Tx, erased: Iterable[StoredRecord]) -> None:
    """A thread must still know of its effects once the turns that told of them are erased. The ledger has them."""
    turns = [row for row in erased if row.role in ("assistant", "tool") and row.run_id and row.turn]
    for row in sorted(turns, key=lambda row: row.seq):
        told = {note["about"] for note in facts_of(row).get("notes", ())}
        entries = [
            entry
            for entry in (ledger.of_run(tx, row.run_id or "") if told else ())
            if entry.key in told and entry.arguments is not None and entry.state in ("performed", "unknown")
        ]
        if entries:
            origins = merged_origins(Origin(*one) for entry in entries for one in entry.origins)
            id = put_notes_in_place_of(tx, row, list(map(note_on, entries)), origins)
            link(tx, filter(None, [entries[0].requester]), id, Edge.QUOTED)
