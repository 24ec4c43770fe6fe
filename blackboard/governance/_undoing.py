"""Revocation and erasure."""

import json
from collections.abc import Collection, Sequence
from dataclasses import replace

from sqlalchemy import select

from ..board import Authority, AuthorityError, NotFound, Principal, StoreError, label, to_json
from ..memory import Cascade, cascade, load, salvage
from ..store import (
    EVERYWHERE,
    IDS,
    LATER,
    UNFINISHED,
    AnyRow,
    Database,
    Edge,
    Reach,
    Tx,
    audit,
    below,
    descendants,
    having,
    person,
    run_of,
    stop_runs,
    unlink,
)
from ..store.tables import grants, journal, records, requests, runs, under, vectors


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
            own = json.loads(row.approvers) if row.id.startswith("grt_") else _author(row)
            _permit(by, row.authority, by.name in own, f"revoke {row.id}")
        ids = [row.id for row in roots]
        ending = cascade(tx, roots, revoked=True, by=by.authority)
        reach = ending.reach(tx)
        if not dry_run:
            bystanders = list(load(tx, set(reach.records) - set(ids)).values())
            tx.among(grants.update().where(grants.c.id.in_(IDS)).values(state="revoked"), having("grt_", ids))
            tx.among(records.update().where(records.c.id.in_(IDS)).values(state="revoked"), reach.records)
            ending.carry_out(tx, reach, f"{ids[0]}, which it relied on, was revoked")
            audit.log(tx, "revoke", ids[0], {"roots": ids, **vars(reach)}, actor=by.name, reason=reason)
            salvage(tx, bystanders)
        return reach


def _roots(tx: Tx, id: str | None, source: str | None, scope: str | None) -> Sequence[AnyRow]:
    table = grants if id and id.startswith("grt_") else records
    which = table.c.id == id if id else records.c.source == source
    query = select(table).where(which, *([under(table.c.scope, scope)] if scope else []))
    if not (rows := tx.all(query)):
        what = f"observation, memory or grant {id!r}" if id else f"record from the source {source!r}"
        raise NotFound(f"There is no {what}. List memory, or ask why of a run, to find it.")
    if table is grants and rows[0].standing:
        # The same yes may have been given twice, to runs that waited together.
        twins = select(grants).where(grants.c.standing == rows[0].standing, grants.c.state == "live", ~which)
        return [*rows, *tx.all(twins)]
    # A memory that only shares the source falls through its evidence, and may have other support.
    return rows if id else [row for row in rows if row.type is None] or rows


def _author(row: AnyRow) -> list[str]:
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
        spoken = records.c.speaker == label(name, "A principal's name"), records.c.type.is_(None)
        said = tx.all(select(records.c.id, records.c.authority).where(*spoken))
        gone = _erasable(tx, [person(name), *(row.id for row in said)])
        # What someone gave to runs or decided has no authority of its own, so a member may erase it.
        needed = max(
            [row.authority for row in said] + [Authority.MEMBER] * bool(below(tx, [person(name)])), default=0
        )
        _permit(by, needed, by.name == name, f"erase what {name} said")
        # A memory that stood only on their confirmation holds none of their words, so it ends without being erased.
        unsupported = cascade(
            tx, load(tx, having(("obs_", "mem_"), gone)).values(), revoked=True, by=Authority.OWNER
        )
        ending = Cascade(list(dict.fromkeys([*gone, *unsupported.nodes])), {}, revoked=True)
        reach, whole = ending.reach(tx), [node for node in having("run_", gone) if "/" not in node]
        affected = [*reach.stopped, *reach.replanned, *whole]
        states = tx.among(
            select(runs.c.id, runs.c.status).where(runs.c.id.in_(IDS)), {*affected, *reach.finished}
        )
        reach = replace(
            reach,
            stopped=tuple(sorted(row.id for row in states if row.status in UNFINISHED)),
            replanned=(),
            finished=tuple(sorted(row.id for row in states if row.status not in UNFINISHED)),
        )
        if dry_run:
            return reach
        fallen = list(load(tx, reach.records).values())
        ending.carry_out(tx, reach, "something that it relied on was erased")
        _delete(tx, gone, whole, name)
        tx.among(
            runs.update().where(runs.c.id.in_(IDS)).values(erased=True), [*reach.stopped, *reach.finished]
        )
        blanked = audit.blank(tx, gone, name)
        audit.log(
            tx, "erase", "", {**vars(reach), "blanked": blanked}, actor=None if by.name == name else by.name
        )
        salvage(tx, [row for row in fallen if not (row.run_id and row.run_id in whole)])
    return reach


def _erasable(tx: Tx, roots: list[str]) -> list[str]:
    """All that could hold the roots' words. A whole run takes its requests, grants, memories and children."""
    found: list[str] = []
    kinds = [kind for kind in Edge if kind not in (Edge.CONTRADICTS, *LATER)]
    while roots:
        found = descendants(tx, [*found, *roots], kinds)
        whole, known = [node for node in having("run_", found) if "/" not in node], set(found)
        parts = (select(table.c.id).where(table.c.run_id.in_(IDS)) for table in (records, requests, grants))
        queries = [*parts, select(runs.c.id).where(runs.c.parent.in_(IDS))]
        roots = [row.id for query in queries for row in tx.among(query, whole) if row.id not in known]
    return found


def _delete(tx: Tx, gone: Collection[str], whole: Collection[str], name: str) -> None:
    for table in (records, vectors):
        tx.among(table.delete().where(table.c.id.in_(IDS)), having(("obs_", "mem_"), gone))
    for row in tx.among(select(grants).where(grants.c.id.in_(IDS)), having("grt_", gone)):
        approvers = to_json([None if one == name else one for one in json.loads(row.approvers)])
        state = "revoked" if row.state == "revoked" else "erased"
        emptied = grants.update().where(grants.c.id == row.id)
        tx.run(emptied.values(value=None, reason="", standing=None, approvers=approvers, state=state))
    _empty_requests(tx, having("req_", gone), name)
    blank = journal.update().values(content=None)
    tx.among(blank.where(journal.c.run_id.in_(IDS)), whole)
    steps: dict[str, list[str]] = {}
    for node in having("run_", gone):
        steps.setdefault(run_of(node), []).append(node)
    for run, nodes in steps.items():
        tx.among(blank.where(journal.c.run_id == run, journal.c.node.in_(IDS)), nodes)
    stop_runs(tx, whole, "something that it relied on was erased")
    unlink(tx, [person(name), *having(("obs_", "mem_"), gone)])


def _empty_requests(tx: Tx, ids: Collection[str], name: str) -> None:
    for row in tx.among(select(requests).where(requests.c.id.in_(IDS)), ids):
        votes = (
            []
            if row.state == "open"
            else [
                vote | {"by": "(erased)" if vote["by"] == name else vote["by"], "reason": ""}
                for vote in json.loads(row.votes)
            ]
        )
        emptied = requests.update().where(requests.c.id == row.id)
        # Whether an effect happened is still worth knowing, and the question needs none of the erased words.
        state = "withdrawn" if row.state == "open" and row.kind != "outcome" else row.state
        tx.run(emptied.values(content="{}", answer=None, votes=to_json(votes), state=state))


def scope_of(db: Database, id: str) -> str:
    """Where an observation, memory or grant holds."""
    with db.read() as tx:
        return str(_roots(tx, label(id, "An id"), None, None)[0].scope)
