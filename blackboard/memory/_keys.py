"""What a new claim under a key does to the others: supersede, override or contest them."""

from collections.abc import Collection

from ..board import Authority, stored_name
from ..store import Edge, Tx, Where, audit, link_each, records
from ..store.records import StoredRecord
from ._endings import cascade, end_grants
from ._kinds import Summary
from ._rivals import agree, precedence
from ._rows import is_live, last_said, origin_of
from ._sources import is_model_written


def is_outdated(tx: Tx, new: StoredRecord, replacing: Collection[str]) -> bool:
    """Whether an equal claim under its key was said later. One that rests on `replacing` is about to end."""
    # A summary is made now, however old its originals are.
    if new.key is None or new.type == stored_name(Summary):
        return False
    same = Where(
        scope=new.scope, type=new.type, key=new.key, min_authority=new.authority, max_authority=new.authority
    )
    return any(
        not agree(row, new) and _was_said_later(tx, row, new, replacing)
        for row in records.find(tx, same, {"live_at": tx.now})
        if row.learned_from == new.learned_from
    )


def _was_said_later(tx: Tx, row: StoredRecord, new: StoredRecord, replacing: Collection[str]) -> bool:
    """By their times, unless one of those is still to come. A clock was then wrong, so the order of storing tells."""
    theirs, ours = _latest_words(tx, row, replacing), _latest_words(tx, new, ())
    if theirs and ours and max(theirs.created, ours.created) > tx.now:
        return theirs.seq > ours.seq
    return last_said(row, replacing) > last_said(new)


def _latest_words(tx: Tx, row: StoredRecord, apart_from: Collection[str]) -> StoredRecord | None:
    """None if they were given a date of their own, as in an import."""
    supports = [one for one in origin_of(row)[0] if not any(id in apart_from for id in one.evidence)]
    strongest = (one for one in supports if one.authority >= row.authority)
    cited = records.load(tx, [id for one in strongest for id in one.evidence if id not in one.advice])
    last = max(cited.values(), key=lambda one: one.seq, default=None)
    return last if last and last.type is None and last.at == last.created else None


def live_or_successors(tx: Tx, ids: Collection[str]) -> list[str]:
    """The live records. One that has ended is replaced by whatever holds its key now, if that is no weaker."""
    current: list[str] = []
    for row in records.load(tx, ids).values():
        if is_live(row, tx.now):
            current.append(row.id)
        elif row.key is not None:
            heirs = Where(
                scope=row.scope, type=row.type, key=row.key, min_authority=row.authority, live_at=tx.now
            )
            found = records.find(tx, heirs, order="most authority")
            current += [heir.id for heir in found if heir.learned_from == row.learned_from][:1]
    return current


def settle_key(tx: Tx, new: StoredRecord) -> str:
    """Returns the state of the new claim: live, or contested if a stronger one in its scope says otherwise."""
    if new.key is None:
        return "live"
    related = Where(related_to=new.scope, type=new.type, key=new.key, live_at=tx.now)
    found = [
        row
        for row in records.find(tx, related, {"learned_from": new.learned_from})
        if row.id != new.id and row.learned_from == new.learned_from
    ]
    # A model can give no more than AGENT, and that must not keep a person from correcting their own words.
    strength = max(new.authority, new.giver or 0, Authority.AGENT) if new.learned_from else new.authority
    rivals = [row for row in found if row.scope == new.scope]
    differing = [row for row in rivals if not agree(row, new)]
    link_each(tx, [(new.id, row.id) for row in differing if row.value != new.value], Edge.CONTRADICTS)
    if beaten := [row for row in differing if row.authority <= strength]:
        _supersede(tx, new, beaten)
    outranked = [row.id for row in found if row.scope != new.scope and precedence(row) < precedence(new)]
    if outranked:
        _override(tx, new, outranked)
    if stronger := [row.id for row in differing if row.authority > strength]:
        audit.log(tx, "contest", new.id, {"against": stronger})
        return "contested"
    return "live"


def lifts_by_replacing(new: StoredRecord) -> int | None:
    """The authority with which a claim lifts a rule whose key it takes. Only a person's own word lifts one."""
    first = origin_of(new)[0][0]
    if (
        is_model_written(new)
        or new.run_id
        or any(name.startswith(("file:", "fork_")) for name in first.sources)
    ):
        return None
    return first.authority


def _supersede(tx: Tx, new: StoredRecord, beaten: list[StoredRecord]) -> None:
    # A run's updates may cite what they replace, and must not take each other down.
    ending = cascade(tx, beaten, revoked=False, spare=[new.id], run_id=new.run_id)
    reach = ending.reach(tx, spare=new.run_id)
    ids = [row.id for row in beaten]
    records.end(tx, ids, "superseded")
    records.update(tx, ids, lifted=lifts_by_replacing(new))
    ending.carry_out(tx, reach, f"{ids[0]}, which it relied on, was superseded by {new.id}")
    audit.log(tx, "supersede", ids[0], {"by": new.id, "roots": ids, **vars(reach)})


def _override(tx: Tx, new: StoredRecord, outranked: list[str]) -> None:
    """They stay in force elsewhere. Runs that can see the new claim lose what they were granted from them."""
    reason = f"a memory that it relied on was overridden by {new.id}"
    reach = end_grants(tx, outranked, reason, under=new.scope, run_id=new.run_id)
    if reach.grants or reach.requests:
        audit.log(tx, "override", outranked[0], {"by": new.id, **vars(reach)})
