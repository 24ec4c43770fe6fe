"""Revocation and erasure."""

import json
from collections.abc import Collection, Sequence
from dataclasses import replace

from ..board import Authority, AuthorityError, NotFound, Principal, StoreError, validate_label, within
from ..memory import Cascade, cascade, note_revocation, rename_speaker, rewrite_on_remaining_supports
from ..store import (
    EVERYWHERE,
    LATER,
    UNFINISHED,
    Database,
    Edge,
    Reach,
    Tx,
    audit,
    below,
    descendants,
    grants,
    journal,
    person,
    records,
    requests,
    run_of,
    runs,
    sessions,
    stop_runs,
    unlink,
    with_prefix,
)
from ..store.grants import StoredGrant
from ..store.records import StoredRecord

_ERASED = "(erased)"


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
            own = row.approvers if isinstance(row, StoredGrant) else _author(row)
            _permit(by, row.authority, by.name in own, f"revoke {row.id}")
        ids = [row.id for row in roots]
        ending = cascade(tx, roots, revoked=True, by=by.authority)
        reach = ending.reach(tx)
        asked = (
            one
            for run in reach.stopped
            for one in requests.still_open(tx, run_id=run)
            if one.kind != "outcome"
        )
        reach = replace(reach, requests=tuple(dict.fromkeys([*reach.requests, *(one.id for one in asked)])))
        if not dry_run:
            bystanders = list(records.load(tx, set(reach.records) - set(ids)).values())
            grants.update(tx, with_prefix("grt_", ids), state="revoked")
            note_revocation(tx, list(records.load(tx, ids).values()), by)
            records.update(tx, reach.records, state="revoked")
            ending.carry_out(tx, reach, f"{ids[0]}, which it relied on, was revoked")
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
        # A memory that only shares the source ends through its evidence, and may have other support.
        found = [row for row in rows if row.type is None] or rows
    if not found:
        what = f"observation, memory or grant {id!r}" if id else f"record from the source {source!r}"
        raise NotFound(f"There is no {what}. List memory, or ask why of a run, to find it.")
    return found


def _with_twins(tx: Tx, found: list[StoredGrant]) -> list[StoredGrant]:
    """The same standing yes may have been given twice, to runs that waited together."""
    twins = (twin for one in found if one.standing for twin in grants.standing(tx, one.standing))
    return [*found, *(twin for twin in twins if twin not in found)]


def _author(row: StoredRecord) -> list[str]:
    """Nobody owns a memory that several people claimed or that another vouched for."""
    speakers = {name for support in json.loads(row.origin)["supports"] for name in support["speakers"]}
    return list(speakers) if len(speakers) == 1 else []


def _permit(by: Principal, authority: int, own: bool, what: str) -> None:
    if by.authority < authority and not own:
        raise AuthorityError(
            f"{by.name} has {by.authority.name} authority, and it takes {Authority(authority).name}, or being "
            f"the speaker, to {what}. Ask someone who has it, or revoke the observation that holds your own words."
        )


def erase(db: Database, name: str, by: Principal, dry_run: bool) -> Reach:
    try:
        reach = _erase(db, name, by, dry_run)
        if not dry_run:
            db.scrub()
    except StoreError as error:
        raise StoreError(
            f"{error} The words may still be on disk, so erase again once that is fixed."
        ) from error
    return reach


def _erase(db: Database, name: str, by: Principal, dry_run: bool) -> Reach:
    with db.write(EVERYWHERE) as tx:
        said = records.briefs(
            tx, {"speaker": validate_label(name, "A principal's name"), "observations": True}
        )
        gone = _erasable(tx, [person(name), *(row.id for row in said)])
        # What someone gave to runs or decided has no authority of its own, so a member may erase it.
        needed = max((row.authority for row in said), default=0)
        if below(tx, [person(name)]):
            needed = max(needed, Authority.MEMBER)
        _permit(by, needed, by.name == name, f"erase what {name} said")
        # A memory that stood only on their confirmation holds none of their words, so it ends without being erased.
        unsupported = cascade(
            tx,
            records.load(tx, with_prefix(("obs_", "mem_"), gone)).values(),
            revoked=True,
            by=Authority.OWNER,
        )
        ending = Cascade(list(dict.fromkeys([*gone, *unsupported.nodes])), {}, revoked=True)
        reach, whole = ending.reach(tx), [node for node in with_prefix("run_", gone) if "/" not in node]
        affected = [*reach.stopped, *reach.replanned, *whole]
        states = runs.among(tx, {*affected, *reach.finished})
        reach = replace(
            reach,
            stopped=tuple(sorted(row.id for row in states if row.status in UNFINISHED)),
            replanned=(),
            finished=tuple(sorted(row.id for row in states if row.status not in UNFINISHED)),
        )
        if dry_run:
            return reach
        ended = list(records.load(tx, reach.records).values())
        ending.carry_out(tx, reach, "something that it relied on was erased")
        _delete(tx, gone, whole, name)
        runs.mark_erased(tx, [*reach.stopped, *reach.finished])
        blanked = audit.blank(tx, gone, name)
        audit.log(
            tx, "erase", "", {**vars(reach), "blanked": blanked}, actor=None if by.name == name else by.name
        )
        rewrite_on_remaining_supports(tx, [row for row in ended if not (row.run_id and row.run_id in whole)])
        rename_speaker(tx, name, _ERASED)
        sessions.end_all_of(tx, name)
    return reach


def _erasable(tx: Tx, roots: list[str]) -> list[str]:
    """All that could hold the roots' words. A whole run takes its requests, grants, memories and children."""
    found: list[str] = []
    kinds = [kind for kind in Edge if kind not in (Edge.CONTRADICTS, *LATER)]
    while roots:
        found = descendants(tx, [*found, *roots], kinds)
        whole, known = [node for node in with_prefix("run_", found) if "/" not in node], set(found)
        written = [row.id for row in records.briefs_among(tx, "run_id", whole)]
        parts = [
            *written,
            *requests.of_runs(tx, whole),
            *grants.of_runs(tx, whole),
            *runs.children(tx, whole),
        ]
        roots = [id for id in parts if id not in known]
    return found


def _delete(tx: Tx, gone: Collection[str], whole: Collection[str], name: str) -> None:
    records.delete(tx, with_prefix(("obs_", "mem_"), gone))
    for grant in grants.among(tx, with_prefix("grt_", gone)):
        approvers = [None if one == name else one for one in grant.approvers]
        state = "revoked" if grant.state == "revoked" else "erased"
        grants.update(tx, [grant.id], value=None, reason="", standing=None, approvers=approvers, state=state)
    # One that is still open asks whether an effect happened, which is worth knowing and needs none of the words.
    for request in requests.among(tx, with_prefix("req_", gone)):
        votes = [
            {**vote, "by": _ERASED if vote["by"] == name else vote["by"], "reason": ""}
            for vote in request.votes
        ]
        requests.update(tx, request.id, votes=votes)
    requests.blank(tx, with_prefix("req_", gone))
    journal.blank_runs(tx, whole)
    steps: dict[str, list[str]] = {}
    for node in with_prefix("run_", gone):
        steps.setdefault(run_of(node), []).append(node)
    for run, nodes in steps.items():
        journal.blank_nodes(tx, run, nodes)
    stop_runs(tx, whole, "something that it relied on was erased")
    unlink(tx, [person(name), *with_prefix(("obs_", "mem_"), gone)])


def scope_of(db: Database, id: str) -> str:
    """Where an observation, memory or grant holds."""
    with db.read() as tx:
        return _roots(tx, validate_label(id, "An id"), None, None)[0].scope
