"""End records and grants, and everything that stands on them. Revocation and supersession both do this."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from ..board import within
from . import grants, journal, records, requests, runs
from ._database import Tx
from ._lineage import Edge, above, below, sources_node
from .runs import UNFINISHED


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


def with_prefix(prefix: str | tuple[str, ...], ids: Iterable[str]) -> list[str]:
    return [one for one in ids if one.startswith(prefix)]


def reach_of(tx: Tx, ended: Collection[str], *, advice_too: bool = False, spare: str | None = None) -> Reach:
    """The runs and requests that these records and grants take with them. `spare` is a run that is left out."""
    used = (Edge.ACTED, Edge.ENABLED, Edge.ADVISED) if advice_too else (Edge.ACTED, Edge.ENABLED)
    # A step that waits for a value is dropped with a grant that it stands on, and so is its question.
    upon = [edge.child for edge in below(tx, with_prefix("grt_", ended))]
    asked = [
        request
        for request in requests.among(tx, dict.fromkeys(with_prefix("req_", [*ended, *upon])))
        if request.state == "open" and request.kind != "outcome"
        if request.id in ended or (request.kind == "value" and request.run_id != spare)
    ]
    touched = dict.fromkeys((row.run_id for row in asked), False)
    for _, child, kind in below(tx, ended):
        if kind in used:
            touched[run_of(child)] = touched.get(run_of(child), False) or kind != Edge.ENABLED
    status: dict[str, str] = {}
    parents: dict[str, str] = {}
    level = list(touched)
    # What reaches a run reaches the run whose step it is.
    while rows := runs.among(tx, level):
        status |= {row.id: row.status for row in rows}
        for row in rows:
            if row.parent:
                parents[row.id] = row.parent
                touched[row.parent] = touched.get(row.parent, False) or touched[row.id]
        level = [row.parent for row in rows if row.parent]

    def root(run: str) -> str:
        return root(parents[run]) if parents.get(run) else run

    states = sorted(item for item in status.items() if root(item[0]) != spare)
    return Reach(
        records=tuple(with_prefix(("obs_", "mem_"), ended)),
        grants=tuple(with_prefix("grt_", ended)),
        requests=tuple(row.id for row in asked),
        stopped=tuple(run for run, status in states if status in UNFINISHED and touched[run]),
        replanned=tuple(run for run, status in states if status in UNFINISHED and not touched[run]),
        finished=tuple(run for run, status in states if status not in UNFINISHED),
    )


def promoted_from(tx: Tx, memories: Collection[str], under: str | None, spare: str | None) -> list[str]:
    """The live grants and open requests whose rule judged one of these memories."""
    children = [edge.child for edge in below(tx, memories)]
    found: list[grants.StoredGrant | requests.StoredRequest] = [
        grant
        for grant in grants.among(tx, with_prefix("grt_", children))
        if grant.state == "live" and grant.candidate in memories
    ]
    # A standing yes may hold more widely than it is lost. What a run that loses it has asked goes all the same.
    upon = [edge.child for edge in below(tx, [grant.id for grant in found]) if edge.kind == Edge.DERIVED]
    for request in requests.among(tx, {*with_prefix("req_", [*children, *upon])}):
        judged = (request.terms["proposal"] or {}).get("candidate")
        if request.state == "open" and (request.id in upon or judged in memories):
            found.append(request)
    return [row.id for row in found if row.run_id != spare and (under is None or within(row.scope, under))]


def end_reached(tx: Tx, reach: Reach, reason: str) -> None:
    records.end(tx, reach.records, "revoked")
    grants.lapse(tx, reach.grants)
    requests.withdraw(tx, reach.requests)
    stop_runs(tx, reach.stopped, reason)


def stop_runs(tx: Tx, ids: Collection[str], reason: str) -> None:
    """Stop unfinished runs and the runs that they started. Whoever drives one notices at its next write."""
    if ids:
        close_runs(tx, runs.stop(tx, runs.with_children(tx, list(ids)), reason))


def close_runs(tx: Tx, ids: Collection[str]) -> None:
    """Withdraw the open requests of runs that have ended, and drop their values if they asked for that."""
    requests.withdraw_of_runs(tx, ids)
    if purged := runs.with_children(tx, runs.to_be_purged(tx, ids)):
        journal.blank_runs(tx, purged)
        requests.blank(tx, requests.of_runs(tx, purged))
        records.update(tx, unread_results(tx, purged), source="(purged)")


def unread_results(tx: Tx, run_ids: Collection[str]) -> list[str]:
    """The results in these runs from which nothing was made that outlives them. Nothing needs their names."""
    nodes = [edge.parent for edge in above(tx, map(sources_node, run_ids))]
    used = {edge.parent for edge in below(tx, nodes) if not edge.child.startswith(("run_", "req_"))}
    return [id for id in nodes if id not in used]
