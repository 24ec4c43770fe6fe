"""Revocation: declare a record or a grant wrong, and end all that rests on it."""

from collections.abc import Sequence
from dataclasses import replace

from ..board import Authority, AuthorityError, NotFound, Principal, validate_label, within
from ..memory._claims import rewrite_on_remaining_supports
from ..memory._endings import cascade
from ..memory._results import source_label
from ..memory._rows import origin_of
from ..memory._rules import note_revoked, note_unconfirmed
from ..memory._threads import mark_replies
from ..memory.importers import note_revocation
from ..store import (
    EVERYWHERE,
    RESULT,
    Database,
    Edge,
    Reach,
    Tx,
    audit,
    below,
    grants,
    records,
    requests,
    with_prefix,
)
from ..store.grants import StoredGrant
from ..store.records import StoredRecord


def revoke(
    db: Database,
    id: str | None,
    source: str | None,
    scope: str | None,
    by: Principal,
    reason: str,
    dry_run: bool,
) -> Reach:
    with db.write(EVERYWHERE) as tx:
        roots = _roots(tx, id, source, scope)
        for row in roots:
            own = row.approvers if isinstance(row, StoredGrant) else authors_of(row)
            require_authority(by, row.authority, by.name in own, f"revoke {row.id}")
        ids = [row.id for row in roots]
        ending = cascade(tx, roots, revoked=True, by=by.authority)
        reach = ending.reach(tx)
        asked = (
            one for run in reach.stopped for one in requests.holding_up(tx, run) if one.kind != "outcome"
        )
        reach = replace(reach, requests=tuple(dict.fromkeys([*reach.requests, *(one.id for one in asked)])))
        if not dry_run:
            bystanders = list(records.load(tx, set(reach.records) - set(ids)).values())
            named = list(records.load(tx, ids).values())
            supported = [edge.child for edge in below(tx, ids) if edge.kind == Edge.SUPPORTS]
            # A conversation is not deleted: its later replies stay, and count as untrusted.
            replies = [row for row in bystanders if row.role in ("assistant", "tool") and row.ended is None]
            ended = tuple(sorted(set(reach.records) - {row.id for row in replies}))
            grants.update(tx, with_prefix("grt_", ids), state="revoked")
            note_revocation(tx, named, by)
            note_revoked(tx, named, set(ended), by)
            records.update(tx, ended, state="revoked")
            ending.carry_out(
                tx,
                replace(reach, records=ended),
                f"{ids[0]}, which it relied on, was revoked",
                also_weakened=[row.id for row in replies],
            )
            mark_replies(tx, replies)
            note_unconfirmed(tx, supported, by)
            audit.log(tx, "revoke", ids[0], {"roots": ids, **vars(reach)}, actor=by.name, reason=reason)
            rewrite_on_remaining_supports(tx, bystanders)
        return reach


def _roots(
    tx: Tx, id: str | None, source: str | None, scope: str | None
) -> Sequence[StoredRecord | StoredGrant]:
    found: Sequence[StoredRecord | StoredGrant]
    if id and id.startswith("grt_"):
        found = _with_twins(
            tx, [one for one in grants.among(tx, [id]) if not scope or within(one.scope, scope)]
        )
    else:
        rows = records.find(tx, {"id": id, "source": source, "under": scope})
        if source and not rows:
            rows = records.find(tx, {"source": source_label(source), "under": scope, "role": RESULT})
        # A memory that only shares the source ends through its evidence, and may have other support.
        found = [row for row in rows if row.type is None] or rows
    if not found:
        what = f"observation, memory or grant {id!r}" if id else f"record from the source {source!r}"
        raise NotFound(f"There is no {what}. List memory, or ask why of a run, to find it.")
    return found


def _with_twins(tx: Tx, found: list[StoredGrant]) -> list[StoredGrant]:
    """Add the copies of each standing yes. Runs that waited together may each have been given one."""
    twins = (twin for one in found if one.standing for twin in grants.standing(tx, one.standing))
    return [*found, *(twin for twin in twins if twin not in found)]


def authors_of(row: StoredRecord) -> list[str]:
    """Nobody owns a memory that several people claimed or that another vouched for."""
    supports = origin_of(row)[0] if row.role != RESULT else []
    speakers = {
        name for support in supports for name in support.speakers or filter(None, [support.given_by.name])
    }
    return list(speakers) if len(speakers) == 1 else []


def require_authority(by: Principal, authority: int, own: bool, what: str) -> None:
    if by.authority < authority and not own:
        raise AuthorityError(
            f"{by.name} has {by.authority.name} authority, and it takes {Authority(authority).name}, or being "
            f"the speaker, to {what}. Ask someone who has it, or revoke the observation that holds your own words."
        )


def scope_of(db: Database, id: str) -> str:
    """Where an observation, memory or grant holds."""
    with db.read() as tx:
        return _roots(tx, validate_label(id, "An id"), None, None)[0].scope
