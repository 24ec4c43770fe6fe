"""End records and grants, and everything that stands on them. Revocation and supersession both do this."""

import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from sqlalchemy import select

from ..board import within
from ._database import IDS, Tx
from ._lineage import Edge, below
from .tables import grants, journal, records, requests, runs

UNFINISHED = ("running", "waiting")
_END_RECORDS = records.update().where(records.c.id.in_(IDS), records.c.ended.is_(None))
_END_GRANTS = grants.update().where(grants.c.id.in_(IDS), grants.c.state == "live")
_END_REQUESTS = requests.update().where(requests.c.id.in_(IDS))


@dataclass(frozen=True)
class Reach:
    """The ids of all that a revocation or an erasure touches."""

    records: tuple[str, ...] = ()
    grants: tuple[str, ...] = ()
    requests: tuple[str, ...] = ()
    stopped: tuple[str, ...] = ()
    """Unfinished runs that cannot go on."""
    replanned: tuple[str, ...] = ()
    """Unfinished runs that go on without it."""
    finished: tuple[str, ...] = ()
    """Finished runs that relied on it."""
    reviews: tuple[str, ...] = ()
    """Memories that someone with more authority confirmed. They stay in force, and wait to be reviewed."""


def run_of(node: str) -> str:
    return node.partition("/")[0]


def having(prefix: str | tuple[str, ...], ids: Iterable[str]) -> list[str]:
    return [one for one in ids if one.startswith(prefix)]


def reach_of(tx: Tx, fallen: Collection[str], *, advice_too: bool = False, spare: str | None = None) -> Reach:
    """The runs and requests that these records and grants take with them. `spare` is a run that is left out."""
    used = (Edge.ACTED, Edge.ENABLED, Edge.ADVISED) if advice_too else (Edge.ACTED, Edge.ENABLED)
    pending = select(requests.c.id, requests.c.run_id).where(
        requests.c.id.in_(IDS), requests.c.state == "open", requests.c.kind != "outcome"
    )
    asked = tx.among(pending, having("req_", fallen))
    touched = dict.fromkeys((row.run_id for row in asked), False)
    for _, child, kind in below(tx, fallen):
        if kind in used:
            touched[run_of(child)] = touched.get(run_of(child), False) or kind != Edge.ENABLED
    status: dict[str, str] = {}
    parents: dict[str, str] = {}
    level = list(touched)
    # What reaches a run reaches the run whose step it is.
    while rows := tx.among(select(runs.c.id, runs.c.status, runs.c.parent).where(runs.c.id.in_(IDS)), level):
        status |= {row.id: row.status for row in rows}
        parents |= {row.id: row.parent for row in rows}
        for row in (row for row in rows if row.parent):
            touched[row.parent] = touched.get(row.parent, False) or touched[row.id]
        level = [row.parent for row in rows if row.parent]

    def root(run: str) -> str:
        return root(parents[run]) if parents.get(run) else run

    states = sorted(item for item in status.items() if root(item[0]) != spare)
    return Reach(
        records=tuple(having(("obs_", "mem_"), fallen)),
        grants=tuple(having("grt_", fallen)),
        requests=tuple(row.id for row in asked),
        stopped=tuple(run for run, status in states if status in UNFINISHED and touched[run]),
        replanned=tuple(run for run, status in states if status in UNFINISHED and not touched[run]),
        finished=tuple(run for run, status in states if status not in UNFINISHED),
    )


def promoted_from(tx: Tx, memories: Collection[str], under: str | None, spare: str | None) -> list[str]:
    """The live grants and open requests whose rule judged one of these memories."""
    children = [edge.child for edge in below(tx, memories)]
    live = select(grants).where(grants.c.id.in_(IDS), grants.c.state == "live")
    found = [row for row in tx.among(live, having("grt_", children)) if row.candidate in memories]
    # A standing yes may hold more widely than it is lost. What a run that loses it has asked goes all the same.
    upon = [edge.child for edge in below(tx, [row.id for row in found]) if edge.kind == Edge.DERIVED]
    asking = select(requests).where(requests.c.id.in_(IDS), requests.c.state == "open")
    for row in tx.among(asking, {*having("req_", [*children, *upon])}):
        if row.id in upon or (json.loads(row.terms)["proposal"] or {}).get("candidate") in memories:
            found.append(row)
    return [row.id for row in found if row.run_id != spare and (under is None or within(row.scope, under))]


def fall(tx: Tx, reach: Reach, reason: str) -> None:
    tx.among(_END_RECORDS, reach.records, state="revoked", ended=tx.now)
    tx.among(_END_GRANTS, reach.grants, state="lapsed")
    tx.among(_END_REQUESTS, reach.requests, state="withdrawn")
    stop_runs(tx, reach.stopped, reason)


def stop_runs(tx: Tx, ids: Collection[str], reason: str) -> None:
    """Stop unfinished runs and the runs that they started. Whoever drives one notices at its next write."""
    if ids:
        stop = runs.update().where(runs.c.id.in_(IDS), runs.c.status.in_(UNFINISHED)).returning(runs.c.id)
        stop = stop.values(status="stopped", reason=reason, updated=tx.now)
        close_runs(tx, [row.id for row in tx.among(stop, with_children(tx, list(ids)))])


_ASKED = requests.update().where(requests.c.run_id.in_(IDS))
_WITHDRAW = _ASKED.where(requests.c.state == "open", requests.c.kind != "outcome").values(state="withdrawn")
_PURGED = select(runs.c.id).where(runs.c.id.in_(IDS), runs.c.purge)
_CHILDREN = select(runs.c.id).where(runs.c.parent.in_(IDS))


def with_children(tx: Tx, ids: list[str]) -> list[str]:
    """The runs, and all that they started."""
    return ids and ids + with_children(tx, [row.id for row in tx.among(_CHILDREN, ids)])


def close_runs(tx: Tx, ids: Collection[str]) -> None:
    """Withdraw the open requests of runs that have ended, and drop their values if they asked for that.

    A question about an effect's outcome stays open, since the effect may have happened whatever became of its run.
    """
    tx.among(_WITHDRAW, ids)
    if purged := with_children(tx, [row.id for row in tx.among(_PURGED, ids)]):
        tx.among(journal.update().where(journal.c.run_id.in_(IDS)).values(content=None), purged)
        tx.among(_ASKED.values(content="{}", answer=None), purged)
