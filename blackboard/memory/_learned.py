"""The memories that were learned from one person: list them, add one, and take one back."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from ..board import Authority, visible_from
from ..store import Edge, Tx, Where, audit, below, records
from ..store.records import StoredRecord
from ._claims import Claim, insert, remember
from ._endings import cascade
from ._known_rules import is_a_rule
from ._proposals import Proposal, quotes_of
from ._rows import columns_from_supports, is_live, origin_columns, origin_of, require, unstored_copy


def learned_from(tx: Tx, name: str, scope: str, types: Sequence[str] | None = None) -> list[StoredRecord]:
    """Those that are in force or held, oldest first."""
    theirs = Where(learned_from=name, scopes=visible_from(scope), types=types)
    return records.find(tx, theirs, {"states": ["live", "held"], "unexpired_at": tx.now})


def claim_for(proposal: Proposal, said: StoredRecord) -> Claim:
    assert proposal.value
    notes = {"quote": proposal.quote, "learned_from": said.speaker}
    return Claim(proposal.value, [said.id], said.scope, proposal.key, ceiling=Authority.AGENT, notes=notes)


def free_key(key: str, taken: Sequence[str | None]) -> str:
    numbered = (f"{key} {n}" for n in itertools.count(2))
    return next(one for one in itertools.chain([key], numbered) if one not in taken)


def store(tx: Tx, claim: Claim) -> StoredRecord:
    """Where it repeats a memory, that keeps the new quote too, so that forgetting it can blank both."""
    row = require(tx, remember(tx, claim).id)
    if claim.notes["quote"] not in quotes_of(row):
        supports, notes = origin_of(row)
        notes["quotes"] = [*notes.get("quotes", ()), claim.notes["quote"]]
        records.update(tx, [row.id], **origin_columns(supports, notes))
    return row


def replaced_by(tx: Tx, row: StoredRecord) -> list[StoredRecord]:
    rivals = [edge.child for edge in below(tx, [row.id]) if edge.kind == Edge.CONTRADICTS]
    older = records.among(tx, "id", rivals, {"states": ["superseded", "revoked"], "up_to": int(row.seq)})
    # A rule is not superseded. It is lifted in favour of another.
    return [old for old in older if old.state == "superseded" or (old.learned_from and is_a_rule(tx, old))]


def take_back(tx: Tx, row: StoredRecord, by: str, authority: int, reason: str) -> None:
    """End it on purpose. They were its speaker's own words, so what merely read it stands."""
    ending = cascade(tx, [row], revoked=False)
    reach = ending.reach(tx)
    ending.carry_out(tx, reach, f"{row.id}, which it relied on, was taken back")
    # A turn that was regenerated has left a copy of its rule in doubt.
    theirs = Where(scope=row.scope, type=row.type, learned_from=row.learned_from)
    copies = [one.id for one in records.find(tx, theirs, {"states": ["revoked"]}) if one.value == row.value]
    records.update(tx, [row.id, *copies], lifted=authority)
    audit.log(tx, "revoke", row.id, {"roots": [row.id], **vars(reach)}, actor=by, reason=reason)


def restore_predecessor(tx: Tx, row: StoredRecord) -> StoredRecord | None:
    """Once `row` has ended: what it had replaced holds again, on its speaker's word alone."""
    same_key = Where(
        scope=row.scope, type=row.type, key=row.key, learned_from=row.learned_from, live_at=tx.now
    )
    for old in [] if records.find(tx, same_key, limit=1) else replaced_by(tx, row)[-1:]:
        (first, *_), notes = origin_of(old)
        said = records.load(tx, first.cited)
        if len(said) == len(first.cited) and all(is_live(one, tx.now) for one in said.values()):
            columns = columns_from_supports([replace(first, said=tx.now)], notes)
            copy = unstored_copy(old, state="live", ended=None, created=tx.now, **columns)
            return require(tx, insert(tx, copy, first).id)
    return None
