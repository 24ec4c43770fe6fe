"""Restraint: a rule holds until someone lifts it on purpose. Any other end leaves it in doubt.

Any memory may turn out to be a rule for some agent, so these facts are kept about all of them.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from ..board import Authority, Principal, digest, stored_name, visible_from
from ..store import PROHIBITION, Edge, Tx, Where, below, descendants, new_id, records, with_prefix
from ..store.records import StoredRecord
from ._keys import lifts_by_replacing
from ._kinds import Prohibition
from ._prohibitions import ban_in
from ._rivals import agree, precedence
from ._rows import Support, View, columns_from_supports, is_live, is_trait, origin_columns, origin_of


@dataclass(frozen=True)
class RuleFloor:
    """What a rule must have to be among its promotion's candidates, and what of that the developer set."""

    authority: int = int(Authority.UNTRUSTED)
    confidence: float = 0
    set_authority: int | None = None
    set_confidence: float | None = None


@dataclass(frozen=True)
class Rule:
    row: StoredRecord
    doubt: str | None = None
    """Why it is in doubt. None if it is in force."""


def rules_among(tx: Tx, scope: str, where: Where, floor: RuleFloor, run: View | None = None) -> list[Rule]:
    """The rules that a run in this scope must heed, oldest first. `run` cannot see all of them."""
    rows = records.find(tx, {"scopes": visible_from(scope), "not_lifted": True}, where)
    found = [rule for row in rows if (rule := rule_of(tx, row, scope, floor, run))]
    in_force = {
        rule.row.value for rule in found if rule.doubt is None and (rule.row.giver or 0) >= Authority.MEMBER
    }
    return [rule for rule in found if rule.doubt is None or rule.row.value not in in_force]


def rule_of(tx: Tx, row: StoredRecord, scope: str, floor: RuleFloor, run: View | None = None) -> Rule | None:
    """None if it was lifted, or if nobody who could give a rule is behind it."""
    giver = row.giver or 0
    if giver < (floor.set_authority or 0) or (
        not row.run_id and row.confidence < (floor.set_confidence or 0)
    ):
        return None
    doubt = why_it_ended(row, tx.now)
    is_held = row.state == "held" and not _ran_out(row, tx.now)
    if doubt is None and not (is_live(row, tx.now) or is_held):
        return None
    if doubt is None and (holder := _holder_of_its_key(tx, row, scope)):
        on_purpose = len(holder.scope) > len(row.scope) or holder.seq > row.seq
        if on_purpose and (lifts_by_replacing(holder) or 0) >= giver:
            return None
        doubt = f"{holder.id} has its key"
    doubt = doubt or _why_left_out(row, floor, run)
    if doubt and giver < Authority.MEMBER:
        return None
    return Rule(row, doubt)


def why_it_ended(row: StoredRecord, now: float) -> str | None:
    """How a rule came to end without being lifted. None if it has not ended, or was lifted."""
    if (row.lifted is not None and row.lifted >= (row.giver or 0)) or _ran_out(row, now):
        return None
    if row.state == "erased":
        return "it was erased, so its words cannot be read"
    if row.state == "superseded":
        return "a run, a file or a weaker person replaced it, or its replacement was revoked"
    if row.ended is not None:
        if row.lifted is not None:
            return "whoever revoked it has less authority than its giver"
        return "something that it rested on was revoked or replaced"
    if row.expires is not None and row.expires <= now:
        return "it was forgotten, or expired with its evidence"
    return None


def _ran_out(row: StoredRecord, now: float) -> bool:
    """By its own `ttl=`."""
    ends = (one.own_end if one.cut_short else one.expires for one in origin_of(row)[0])
    return all(end is not None and end <= now for end in ends)


def _holder_of_its_key(tx: Tx, row: StoredRecord, scope: str) -> StoredRecord | None:
    if row.key is None:
        return None
    rivals = records.find(tx, View(scope).sees(tx.now), {"type": row.type, "key": row.key})
    holder = max([row, *(one for one in rivals if one.learned_from == row.learned_from)], key=precedence)
    if holder.id == row.id or (holder.scope == row.scope and agree(row, holder)):
        return None
    return holder


def _why_left_out(row: StoredRecord, floor: RuleFloor, run: View | None) -> str | None:
    if row.state == "held":
        return "the write filter holds it"
    if row.role == PROHIBITION and not floor.authority:
        # It needs no promotion, and is as good as its giver unless something weaker had a part in it.
        floor = replace(floor, authority=min(int(Authority.AGENT), row.giver or 0))
    if row.authority < floor.authority or row.confidence < floor.confidence:
        if row.authority < min(Authority.AGENT, row.giver or 0):
            return "the agent had read a less trusted source before it stored it"
        return "it is under the floor of its promotion"
    if run and row.run_id == run.run_id:
        return "this same run stored it"
    if run and row.learned_from not in (None, run.asker):
        return "it was learned from someone else, so this run cannot see it"
    return None


def note_revoked(tx: Tx, roots: Sequence[StoredRecord], ending: Collection[str], by: Principal) -> None:
    """Before they end: `by` lifts the roots, what cites their very words, and the copies that forks made."""
    ids = [row.id for row in roots]
    words = [row.id for row in roots if row.type is None]
    edges = below(tx, words)
    citing = [edge.child for edge in edges if edge.kind == Edge.DERIVED]
    reached = records.load(tx, descendants(tx, ids, [Edge.DERIVED])).values()
    lifted = [row for row in reached if row.id in ending or row.ended is not None]
    for row in lifted:
        cites_them = row.id in citing and _cites_no_other_turn(row, words)
        if not (row.type and (row.id in ids or cites_them or is_trait(row.source))):
            continue
        # Its giver may have less authority today than when they gave it.
        own = {one.given_by.name for one in origin_of(row)[0]} == {by.name}
        records.update(tx, [row.id], lifted=max(row.giver or 0 if own else 0, by.authority, row.lifted or 0))
    doubt_predecessors(tx, [row for row in roots if is_live(row, tx.now)])
    doubt_predecessors(tx, [row for row in lifted if is_live(row, tx.now) and row.id not in ids])


def _cites_no_other_turn(row: StoredRecord, words: Collection[str]) -> bool:
    """What a run stores cites the whole conversation that it was given, so one turn may not be the rule's own."""
    cited = with_prefix("obs_", origin_of(row)[0][0].cited)
    return not row.run_id or set(cited) <= set(words)


def note_unconfirmed(tx: Tx, ids: Collection[str], by: Principal) -> None:
    """After `by` has revoked supports of these memories. If they were strong enough, the rules stay lifted."""
    for row in records.load(tx, ids).values():
        supports, notes = origin_of(row)
        if notes.pop("giver_was", math.inf) <= by.authority:
            records.update(tx, [row.id], **origin_columns(supports, notes))


def doubt_predecessors(tx: Tx, ended: Iterable[StoredRecord]) -> None:
    """A rule that one of these had replaced is lifted no longer."""
    keyed = [row.id for row in ended if row.key is not None]
    rivals = [edge.child for edge in below(tx, keyed) if edge.kind == Edge.CONTRADICTS]
    records.update(
        tx, [row.id for row in records.among(tx, "id", rivals, {"states": ["superseded"]})], lifted=None
    )


def leave_marks(tx: Tx, erased: Iterable[StoredRecord]) -> None:
    """For each kind of memory that a member gave and nobody lifted, keep that there was one. It has no words."""
    marks = {}
    for row in erased:
        if not row.type or (row.giver or 0) < Authority.MEMBER or (row.hidden and row.state != "erased"):
            continue
        if (is_live(row, tx.now) or row.state == "held" or why_it_ended(row, tx.now)) and not _has_twin(
            tx, row
        ):
            mark = _mark_for(row, tx.now)
            marks[mark.fingerprint] = mark
    known = {row.fingerprint for row in records.among(tx, "fingerprint", marks, {"not_lifted": True})}
    records.insert(tx, [mark for fingerprint, mark in marks.items() if fingerprint not in known])


def _has_twin(tx: Tx, row: StoredRecord) -> bool:
    """Whether someone else has given the same, with as much authority and for as long."""
    same = Where(scopes=visible_from(row.scope), type=row.type, holding_text=row.text, live_at=tx.now)
    return any(
        one.value == row.value and (one.expires or math.inf) >= (row.expires or math.inf)
        for one in records.find(tx, same, {"min_giver": row.giver or 0})
    )


def tool_mark(tool: str) -> str:
    """What an erased prohibition keeps of its tool's name."""
    return digest(tool.strip().casefold())[:16]


def _mark_for(row: StoredRecord, now: float) -> StoredRecord:
    prohibits = row.role == PROHIBITION
    ban = ban_in(row) if prohibits else None
    tool = tool_mark(ban.tool) if ban and not ban.is_a_glob else None
    ends = [one.own_end if one.cut_short else one.expires for one in origin_of(row)[0]]
    support = Support(row.giver or 0, expires=None if None in ends else max(filter(None, ends)))
    return StoredRecord(
        seq=math.inf,
        id=new_id("mem"),
        type=stored_name(Prohibition) if prohibits else row.type,
        scope=row.scope,
        key=None,
        subject=tool,
        text="(erased)",
        value=None,
        source="erasure",
        speaker=None,
        turn=None,
        importance=0,
        at=now,
        created=now,
        ended=now,
        state="erased",
        fingerprint=digest("erased", row.scope, row.type, row.giver, tool, support.expires)[:32],
        run_id=None,
        terms="",
        length=0,
        doubts=None,
        hidden=True,
        **columns_from_supports([support], {"prohibits": True} if prohibits else {}),
    )
