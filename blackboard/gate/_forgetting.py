"""Forget one memory: erase it and its earlier versions, and blank their words wherever they went."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache

from ..board import Authority, InputError, Message, Principal, digest, stored_name, to_json
from ..memory._blanking import Blanker
from ..memory._endings import cascade
from ..memory._known_rules import is_a_rule
from ..memory._learned import learned_from, replaced_by
from ..memory._rows import origin_columns, origin_of, require
from ..memory._rules import leave_marks
from ..store import (
    LATER,
    RESULT,
    UNFINISHED,
    Edge,
    Reach,
    Tx,
    Where,
    above,
    attachments,
    audit,
    descendants,
    event_node,
    grants,
    journal,
    ledger,
    person,
    records,
    requests,
    run_of,
    runs,
    sources_node,
    stop_runs,
    thread_node,
    unlink,
    with_prefix,
)
from ..store.records import StoredRecord
from ..store.terms import indexed, shelf_of
from ._revocation import authors_of, require_authority

_CARRY_WORDS = [kind for kind in Edge if kind not in (Edge.CONTRADICTS, Edge.VOUCHES, *LATER)]
_ONLY_READ = frozenset({"loop", "call", "cut"})
"""The rows of a journal from which no later step takes a value."""
_WITH_WORDS = ("quote", "quotes", "notes", "lesson")


def may_forget(tx: Tx, id: str, by: Principal) -> StoredRecord:
    row = require(tx, id)
    if row.type is None:
        raise InputError(
            f"{id} is an observation, and record= takes a memory. Revoke it, or erase all that its speaker said."
        )
    for one in _versions(tx, row):
        own = by.name == one.learned_from or by.name in authors_of(one)
        require_authority(
            by, max(one.authority, (one.giver or 0) * bool(one.learned_from)), own, f"erase {one.id}"
        )
    return row


def forget(
    tx: Tx,
    row: StoredRecord,
    by: str,
    *,
    asked_in: Sequence[str] = (),
    spare: Collection[str] = (),
    dry_run: bool = False,
) -> Reach:
    """`asked_in` are the messages that asked for it. The runs in `spare` go on. Scrub the database afterwards."""
    versions = _versions(tx, row)
    ids = [one.id for one in versions]
    cited = [id for one in versions for support in origin_of(one)[0] for id in support.cited]
    ended = set(cascade(tx, versions, revoked=False).nodes)
    kept = [one for one in learned_from(tx, row.learned_from or "", row.scope) if one.id not in ended]
    blanker = Blanker.of(versions, kept)
    in_passing = blanker.without_single_words()
    mentions = [one.id for one in _messages_of_its_speaker(tx, row) if in_passing.text(one.text) != one.text]
    reached = descendants(tx, [*ids, *with_prefix("obs_", cited), *asked_in, *mentions], _CARRY_WORDS)
    readers = runs.with_children(tx, sorted(set(map(run_of, with_prefix("run_", reached)))))
    others = [one for one in _holders(tx, row, [*reached, *ended], readers, ended) if one.id not in ids]
    copies = [one for one in others if _is_a_note(tx, one)]
    ending = cascade(tx, [*versions, *(one for one in copies if _loses_a_field(one, blanker))], revoked=False)
    reach = ending.reach(tx)
    if dry_run:
        return replace(reach, finished=tuple(sorted({*readers, *reach.finished} - {*reach.stopped})))
    blankers = _for_other_people(tx, row, readers, blanker)
    ending.carry_out(tx, reach, "a memory that it relied on was erased")
    records.delete(tx, ids)
    unlink(tx, ids)
    leave_marks(tx, versions)
    for one in others:
        is_elsewhere = one.role == "user" and one.id not in (*cited, *asked_in)
        fitting = in_passing if is_elsewhere else blankers.get(one.run_id or "", blanker)
        _blank_record(tx, one.id, fitting, whole=one.type is None or one.id in ended or one in copies)
    stopped = [run for run in readers if _blank_run(tx, run, blankers.get(run, blanker), run in spare)]
    asked = {*with_prefix("req_", reached), *requests.of_runs(tx, readers)}
    given = {*with_prefix("grt_", reached), *grants.of_runs(tx, readers)}
    _blank_decisions(tx, asked, given, blanker, blankers)
    events = audit.about(tx, [*ids, *asked, *given, *readers])
    holding = (one for one in events if one.content and blanker.data(one.content) != one.content)
    blanked = audit.blank(tx, [event_node(one.lane, one.seq) for one in holding])
    finished = (run.id for run in runs.among(tx, readers) if run.status not in UNFINISHED)
    stopped += reach.stopped
    reach = replace(
        reach, stopped=tuple(sorted(set(stopped))), finished=tuple(sorted({*finished} - {*stopped}))
    )
    audit.log(tx, "erase", row.id, {**vars(reach), "blanked": blanked}, actor=by)
    return reach


def _versions(tx: Tx, row: StoredRecord) -> list[StoredRecord]:
    if row.learned_from and row.key:
        same = Where(scope=row.scope, type=row.type, key=row.key, learned_from=row.learned_from)
        return [one for one in records.find(tx, same) if one.id == row.id or _is_earlier(one, row)]
    found = [row]
    for one in found:
        found += [old for old in replaced_by(tx, one) if old not in found]
    return found


def _is_earlier(version: StoredRecord, row: StoredRecord) -> bool:
    """A correction that was undone is newer than the memory that came back, or than the one that it lost to."""
    return version.seq < row.seq or (row.ended is None and version.ended is not None)


def _messages_of_its_speaker(tx: Tx, row: StoredRecord) -> list[StoredRecord]:
    """They may have given the address in passing, before it was learned."""
    if row.learned_from is None:
        return []
    return records.find(tx, Where(scope=row.scope, speaker=row.learned_from, role="user"))


def _holders(
    tx: Tx, row: StoredRecord, reached: Sequence[str], readers: Sequence[str], ended: Collection[str]
) -> list[StoredRecord]:
    """The records that may repeat its words. Another person's own messages are left alone."""
    speakers = {name for support in origin_of(row)[0] for name in support.speakers}
    nodes = [node(run) for run in readers for node in (thread_node, sources_node)]
    ids = {*with_prefix(("obs_", "mem_"), reached), *(edge.parent for edge in above(tx, nodes))}
    found = records.among(tx, "id", ids)
    return [one for one in found if one.role != "user" or one.speaker in speakers or one.id in ended]


def _is_a_note(tx: Tx, row: StoredRecord) -> bool:
    """A memory that an agent wrote, such as a summary, and that nobody has confirmed."""
    is_an_agents = row.type is not None and row.learned_from is None and row.authority <= Authority.AGENT
    return is_an_agents and not is_a_rule(tx, row)


def _loses_a_field(row: StoredRecord, blanker: Blanker) -> bool:
    """It would then say something else, or no longer fit its class."""
    fields = json.loads(row.value or "{}").get("data", {}) | {"statement": ""}
    return row.ended is None and blanker.data({"data": fields}) != {"data": fields}


def _for_other_people(
    tx: Tx, row: StoredRecord, readers: Sequence[str], blanker: Blanker
) -> dict[str, Blanker]:
    """By run. Ann's "vegetarian" is no reason to change Bob's lunch, if Bob has said so himself."""
    speakers = {person(name) for support in origin_of(row)[0] for name in support.speakers}

    @cache
    def words_from(name: str, source: str, scope: str) -> list[str]:
        said = records.find(tx, Where(source=source, scope=scope, speaker=name, role="user"))
        return [one.text for one in (*said, *learned_from(tx, name, scope))]

    blankers = {}
    for run in runs.among(tx, readers):
        if any(edge.parent in speakers for edge in above(tx, [run.id])):
            continue
        turns = records.among(tx, "id", [edge.parent for edge in above(tx, [thread_node(run.id)])])
        others = {
            (one.speaker or "", one.source)
            for one in turns
            if one.role == "user" and person(one.speaker or "") not in speakers
        }
        theirs = [one for name, source in others for one in words_from(name, source, run.scope)]
        blankers[run.id] = blanker.sparing(theirs)
    return blankers


def _blank_record(tx: Tx, id: str, blanker: Blanker, *, whole: bool) -> None:
    """Unless it is blanked `whole`, it keeps its statement, and only its quote may lose words."""
    row = require(tx, id)
    supports, notes = origin_of(row)
    blanked = notes | {name: blanker.data(notes[name]) for name in _WITH_WORDS if name in notes}
    if "parts" in notes:
        parts = json.loads(attachments.filled(tx, notes["parts"]))
        if (left := blanker.data(parts)) != parts:
            attachments.drop(tx, [id])
            blanked["parts"] = attachments.put(tx, id, to_json(left))
    if blanked != notes:
        row = replace(row, **origin_columns(supports, blanked))
        records.update(tx, [id], origin=row.origin)
    if row.role == RESULT and (source := blanker.text(row.source)) != row.source:
        records.update(tx, [id], source=source)
    value = row.value and blanker.data(json.loads(row.value))
    text = blanker.text(row.text)
    if whole and (text != row.text or (row.value and value != json.loads(row.value))):
        searched = indexed(text if row.terms else "", row.scope, shelf_of(row.type, row.hidden))
        row = replace(row, text=text, value=value and to_json(value), fingerprint=digest(id)[:32], **searched)
        records.rewrite(tx, row)


def _blank_run(tx: Tx, run_id: str, blanker: Blanker, is_spared: bool) -> bool:
    """True if it had to be stopped: it would write the words again, or act on values that have lost some."""

    values_changed = False

    def blanked(kind: str, content: str) -> str:
        nonlocal values_changed
        data = json.loads(content)
        left = data if kind == "start" else blanker.data(data)
        is_only_read = kind in _ONLY_READ or (kind == "input" and (is_spared or _is_a_message(data)))
        values_changed |= left != data and not is_only_read
        return content if left == data else to_json(left)

    journal.rewrite(tx, run_id, blanked)
    for entry in ledger.of_run(tx, run_id):
        if (left := blanker.data({"arguments": entry.arguments})["arguments"]) != entry.arguments:
            attachments.drop(tx, [entry.key])
            ledger.put(tx, replace(entry, arguments=left))
    for run in runs.among(tx, [run_id]):
        is_under_way = run.status == "running" and not is_spared
        would_act = run.status == "waiting" and values_changed
        if is_under_way or would_act:
            stop_runs(tx, [run_id], "a memory that it had read was erased")
            runs.mark_erased(tx, [run_id] if is_under_way else [])
            return True
    return False


def _is_a_message(stored: object) -> bool:
    return isinstance(stored, dict) and stored.get("type") == stored_name(Message)


def _blank_decisions(
    tx: Tx, asked: Collection[str], given: Collection[str], usual: Blanker, by_run: Mapping[str, Blanker]
) -> None:
    for request in requests.among(tx, asked):
        blanker = by_run.get(request.run_id, usual)
        parts = {"content": request.content, "answer": request.answer, "votes": request.votes}
        if (left := {name: blanker.data(part) for name, part in parts.items()}) != parts:
            attachments.drop(tx, [request.id])
            requests.update(tx, request.id, **left)
    for grant in grants.among(tx, given):
        blanker = by_run.get(grant.run_id or "", usual)
        if blanker.data([grant.value, grant.reason]) != [grant.value, grant.reason]:
            state = "revoked" if grant.state == "revoked" else "erased"
            grants.update(tx, [grant.id], value=None, reason="", standing=None, state=state)
