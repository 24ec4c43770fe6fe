"""A conversation as runs record it: the requester's messages, and a record of each stretch of a run.

A stretch lasts until its run ends or waits. Its record has the reply if there was one, a note of each effect and
request, and where in the journal its tool calls are. It rests on all that the run had read.
"""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from ..board import MAX_TEXT, Authority, Message, Origin, Principal, Record, printable, to_json
from ..store import Edge, Tx, Where, attachments, audit, link, records
from ..store.records import StoredRecord
from ._observations import Said, audit_entry, observation_of
from ._rows import columns_from_supports, origin_of, require
from ._sources import most_authority

_MARK = "This rests on a source that has since been revoked."
_PAGE = 4


@dataclass(frozen=True)
class Stretch:
    reply: Message | None = None
    cut_off: bool = False
    """The reply is only as far as the model had got."""
    notes: Sequence[Mapping[str, str]] = ()
    """Each has its `text`, the key that it is `about`, and perhaps a `request`."""
    rounds: Mapping[str, Any] = field(default_factory=dict)
    """The `nodes` whose tool calls belong to the conversation, and the range of its `rows` in the journal."""
    refused: Mapping[str, Any] = field(default_factory=dict)
    """The `turn` that a provider would not take, and whether that was only for its `attachments`.

    If it would not take the results of some calls, this has instead the row of their `round`.
    """


def source_of(thread: str) -> str:
    return f"thread:{thread}"


def add_request(
    tx: Tx, scope: str, thread: str, by: Principal, message: Message, *, queued: bool, learner: str | None
) -> str:
    """The requester's turn. One that is `queued` has no place in the conversation until its run has the turn."""
    said = Said(_text_of(message), by, source_of(thread), scope, role="user")
    attached = not all(isinstance(part, str) for part in message.parts)
    row = observation_of(said, tx.now)
    row.unlearned = learner
    row.turn = None if queued else records.last_turn(tx, said.source, scope) + 1
    return _add(tx, row, message, {"attached": True} if attached else {})


def queued_messages(tx: Tx, scope: str, thread: str) -> list[StoredRecord]:
    return records.find(tx, Where(source=source_of(thread), scope=scope, queued=True))


def written_since(tx: Tx, turn: StoredRecord) -> list[StoredRecord]:
    """What the speaker of that turn has said in its thread after it."""
    theirs = Where(source=turn.source, scope=turn.scope, role="user", speaker=turn.speaker, live_at=tx.now)
    answered = records.find(tx, theirs, {"after_turn": turn.turn}) if turn.turn else []
    return [*answered, *(row for row in records.find(tx, theirs, {"queued": True}) if row.id != turn.id)]


def add_stretch(
    tx: Tx,
    scope: str,
    thread: str,
    stretch: Stretch,
    *,
    agent: str,
    run_id: str,
    read: Mapping[str, int],
    origins: Sequence[Origin],
) -> str:
    """`read` has the records that it was made from, with their authority then, and `origins` all the sources."""
    by = Principal(agent, Authority(min([most_authority(origins), *read.values()])))
    role: Literal["assistant", "tool"] = "assistant" if stretch.reply else "tool"
    text = (
        _text_of(stretch.reply)
        if stretch.reply
        else _storable("\n".join(one["text"] for one in stretch.notes))
    )
    row = observation_of(Said(text, by, source_of(thread), scope, role=role), tx.now)
    last, since = _covered(tx, row, read)
    row = replace(row, turn=last + 1, run_id=run_id)
    if not (stretch.reply or stretch.notes):
        row = replace(row, hidden=True, text="", terms="", length=0)
    facts = {name: part for name, part in vars(stretch).items() if part and name != "reply"}
    id = _add(tx, row, stretch.reply, facts | {"since": since}, origins)
    link(tx, [one.id for one in records.briefs_among(tx, "id", read)], id, Edge.INFORMED)
    return id


def put_notes_in_place_of(
    tx: Tx, erased: StoredRecord, notes: Sequence[Mapping[str, str]], origins: Sequence[Origin]
) -> str:
    by = Principal(erased.speaker or "agent", Authority(min(most_authority(origins), erased.authority)))
    text = _storable("\n".join(note["text"] for note in notes))
    row = observation_of(Said(text, by, erased.source, erased.scope, role="tool"), erased.at)
    [support], known = origin_of(row)
    columns = columns_from_supports([replace(support, origins=origins)], known | {"notes": notes})
    records.put_back(tx, replace(row, seq=erased.seq, turn=erased.turn, run_id=erased.run_id, **columns))
    return row.id


def _covered(tx: Tx, new: StoredRecord, read: Collection[str]) -> tuple[int, int]:
    """The thread's last turn, and the first of the unbroken run of turns up to it that are all behind `read`."""
    last = records.last_turn(tx, new.source, new.scope)
    since = last + 1
    in_thread = Where(source=new.source, scope=new.scope, after_turn=max(last - _PAGE, 0))
    for row in records.find(tx, in_thread, order="last turn"):
        if (row.turn or 0) < since:
            if row.id not in read and row.ended is None:
                break
            since = covers_from(row, facts_of(row)) if row.id in read else row.turn or 0
    return last, since


def covers_from(row: StoredRecord, facts: Mapping[str, Any]) -> int:
    """The first turn for which this record stands in lineage. To read it is to read every turn from there to it."""
    return int(facts.get("since", row.turn or 0))


def facts_of(row: StoredRecord) -> dict[str, Any]:
    facts: dict[str, Any] = json.loads(row.origin)
    return facts


def without_attachments(tx: Tx, record: Record) -> Record:
    """For a model that writes a memory from it. A turn's speaker may not have written its attachments' names."""
    if record.role != "user":
        return record
    row = require(tx, record.id)
    parts = (
        part if isinstance(part, str) else "[an attachment]" for part in parts_of(tx, row, facts_of(row))
    )
    return replace(record, text=_storable("\n".join(parts)))


def parts_of(tx: Tx, row: StoredRecord, facts: Mapping[str, Any]) -> list[Any]:
    """What was said, as the parts of a `Message`. Nothing for a stretch that had no reply."""
    if row.role == "tool" and ("since" in facts or "notes" in facts):
        return []
    if "parts" not in facts:
        return [row.text]
    parts = Message(parts=json.loads(attachments.filled(tx, facts["parts"]))).parts
    # No provider takes an attachment from the assistant, so its name stands in for it.
    return parts if row.role == "user" or all(isinstance(part, str) for part in parts) else [row.text]


def mark_replies(tx: Tx, rows: Iterable[StoredRecord]) -> None:
    """A source behind them was revoked. They stay in their conversations, and count as untrusted."""
    for row in rows:
        (first, *_), notes = origin_of(row)
        untrusted = replace(first, authority=int(Authority.UNTRUSTED), origins=[[row.id, 0, row.id]])
        records.update(tx, [row.id], **columns_from_supports([untrusted], notes | {"marked": _MARK}))


def _add(
    tx: Tx, row: StoredRecord, message: Message | None, facts: dict[str, Any], origins: Sequence[Origin] = ()
) -> str:
    [support], known = origin_of(row)
    if message and message.parts != [row.text]:
        # Kept as text, so that the references to attachments pass unchanged through anything that rewrites it.
        facts["parts"] = attachments.put(tx, row.id, to_json(message.model_dump(mode="json")["parts"]))
    row = replace(row, **columns_from_supports([replace(support, origins=origins)], known | facts))
    records.insert(tx, [row])
    audit.log_each(tx, "observe", [audit_entry(row)])
    return row.id


def _text_of(message: Message) -> str:
    return _storable("\n".join(part if isinstance(part, str) else f"[{part!r}]" for part in message.parts))


def _storable(text: str) -> str:
    """For search and listings. Where this changes a message, its exact parts are kept beside it."""
    return printable(text)[:MAX_TEXT] if text.strip() else "(nothing)"
