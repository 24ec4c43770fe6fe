"""A conversation as runs record it: the requester's turns, the replies, and notes of effects and requests."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from ..board import MAX_TEXT, Authority, Message, Origin, Principal, printable, to_json
from ..store import UNFINISHED, Edge, Tx, attachments, audit, link, records, requests, runs
from ..store.records import StoredRecord
from ._observations import Said, audit_entry, observation_of
from ._rows import columns_from_supports, origin_of
from ._sources import most_authority

_MARK = "This rests on a source that has since been revoked."


def source_of(thread: str) -> str:
    return f"thread:{thread}"


def add_request(tx: Tx, scope: str, thread: str, by: Principal, message: Message) -> str:
    """The requester's turn."""
    said = Said(_text_of(message), by, source_of(thread), scope, role="user")
    attached = not all(isinstance(part, str) for part in message.parts)
    return _add(tx, said, message, {"attached": True} if attached else {}, None)


def add_reply(
    tx: Tx,
    scope: str,
    thread: str,
    said: Message | str,
    *,
    agent: str,
    run_id: str,
    read: Mapping[str, int],
    origins: Sequence[Origin],
    note: Mapping[str, Any] | None = None,
) -> str:
    """The assistant's turn; or with `note`, a note of an effect or a request.

    `read` has the records that it was made from, with their authority then, and `origins` all the sources.
    """
    by = Principal(agent, Authority(min([most_authority(origins), *read.values()])))
    text = _text_of(said) if isinstance(said, Message) else _storable(said)
    role: Literal["assistant", "tool"] = "tool" if note else "assistant"
    id = _add(
        tx,
        Said(text, by, source_of(thread), scope, role=role),
        said if isinstance(said, Message) else None,
        {"note": note} if note else {},
        run_id,
        origins,
    )
    link(tx, [row.id for row in records.briefs_among(tx, "id", read)], id, Edge.INFORMED)
    return id


def mark_replies(tx: Tx, rows: Iterable[StoredRecord]) -> None:
    """A source behind them was revoked. They stay in their conversations, and count as untrusted."""
    for row in rows:
        (first, *_), notes = origin_of(row)
        untrusted = replace(first, authority=int(Authority.UNTRUSTED), origins=[[row.id, 0, row.id]])
        records.update(tx, [row.id], **columns_from_supports([untrusted], notes | {"marked": _MARK}))


def _add(
    tx: Tx,
    said: Said,
    message: Message | None,
    notes: dict[str, Any],
    run_id: str | None,
    origins: Sequence[Origin] = (),
) -> str:
    row = observation_of(said, tx.now)
    [support], known = origin_of(row)
    supports = [replace(support, origins=origins)]
    if message and message.parts != [said.text]:
        notes = notes | {"parts": message.model_dump(mode="json")["parts"]}
    # Kept as text, so that the references to attachments pass unchanged through anything that rewrites the notes.
    kept = {
        name: attachments.put(tx, row.id, to_json(notes[name])) for name in notes.keys() & {"parts", "note"}
    }
    turn = records.last_turn(tx, said.source, said.scope) + 1
    row = replace(row, turn=turn, run_id=run_id, **columns_from_supports(supports, known | notes | kept))
    records.insert(tx, [row])
    audit.log_each(tx, "observe", [audit_entry(row)])
    return row.id


def _text_of(message: Message) -> str:
    return _storable("\n".join(part if isinstance(part, str) else f"[{part!r}]" for part in message.parts))


def _storable(text: str) -> str:
    """For search and listings. Where this changes a message, its exact parts are kept beside it."""
    return printable(text)[:MAX_TEXT] if text.strip() else "(nothing)"


def _notes(tx: Tx, rows: Iterable[StoredRecord]) -> dict[str, tuple[StoredRecord, dict[str, Any]]]:
    """The latest note about each effect or request."""
    latest = {}
    for row in rows:
        if text := origin_of(row)[1].get("note"):
            note = json.loads(attachments.filled(tx, text))
            latest[note["about"]] = row, note
    return latest


def _request_state(tx: Tx, row: StoredRecord, note: Mapping[str, Any]) -> str:
    """What has become of the request that a note tells of. "open" if its run may still act on it."""
    asked = requests.among(tx, [note["request"]])
    going = any(run.status in UNFINISHED for run in runs.among(tx, [row.run_id or ""]))
    state = asked[0].state_at(tx.now) if asked else "withdrawn"
    if state == "approved" and "name" in note:
        return "open" if going else "approved, but its run ended first"
    return state


def request_states(tx: Tx, rows: Sequence[StoredRecord]) -> dict[str, str]:
    """By id, what has by now become of each request that these turns tell of."""
    noted = _notes(tx, rows).values()
    return {note["request"]: _request_state(tx, row, note) for row, note in noted if "request" in note}


def as_messages(
    tx: Tx, rows: Sequence[StoredRecord], states: Mapping[str, str]
) -> list[tuple[StoredRecord, Message]]:
    """A note is the assistant's, in square brackets. Only the latest about each thing is kept.

    `states` says how each request stands, as `request_states` gives it.
    """
    latest = {row.id: note for row, note in _notes(tx, rows).values()}
    found = []
    for row in rows:
        notes = origin_of(row)[1]
        role: Literal["user", "assistant"] = "user" if notes.get("role", "user") == "user" else "assistant"
        parts = json.loads(attachments.filled(tx, notes["parts"])) if "parts" in notes else [row.text]
        if row.id in latest:
            state = states.get(latest[row.id].get("request", ""), "open")
            since = "" if state == "open" else f" That request has since been {state}."
            parts = [f"[{row.text}{since}]"]
        elif "note" in notes:
            continue
        if role == "assistant" and not all(isinstance(part, str) for part in parts):
            # No provider takes an attachment from the assistant, so its name stands in for it.
            parts = [row.text]
        if "marked" in notes:
            parts = [f"[{notes['marked']}]", *parts]
        found.append((row, Message(role=role, parts=parts)))
    return found
