"""Delete the runs that ended long ago, and leave erasure a way to all that they wrote elsewhere."""

import json
import time
from collections import defaultdict
from typing import Any

from ..board import within
from . import audit, grants, journal, ledger, records, requests, runs
from ._cascade import unread_results
from ._database import Database, Tx
from ._lineage import (
    Edge,
    above,
    below,
    event_node,
    link_each,
    nodes_within_runs,
    unlink,
)
from ._locks import tenant_of

_PRUNED = "pruned"
_AT_A_TIME = 100


def prune_runs(db: Database, before: float, actor: str) -> list[str]:
    """A few at a time, under their own tenant's lock. Each run goes whole, with its children and reruns."""
    by_tenant = defaultdict(list)
    with db.read() as tx:
        for id, scope in runs.ended_before(tx, before).items():
            by_tenant[tenant_of(scope)].append(id)
        within_runs = nodes_within_runs(tx) if by_tenant else {}
    pruned = []
    for tenant, ids in by_tenant.items():
        for start in range(0, len(ids), _AT_A_TIME):
            began = time.monotonic()
            with db.write(tenant) as tx:
                if gone := _prune(tx, ids[start : start + _AT_A_TIME], before, within_runs):
                    audit.log(tx, "prune", "", {"runs": gone}, actor=actor)
            pruned += gone
            if db.dialect.one_writer and db.on_disk:
                # SQLite keeps no queue. Other writers get in only if they find it free.
                time.sleep(time.monotonic() - began)
    return pruned


def _prune(tx: Tx, some: list[str], before: float, within_runs: dict[str, set[str]]) -> list[str]:
    family = set(some)
    while more := {id for edge in _reruns(tx, family) for id in edge[:2]} - family:
        family |= more
    old = set(runs.ended_before(tx, before, family))
    # A rerun learns from all its relatives which effects have happened, so they go together.
    old -= {id for edge in _reruns(tx, old) if not old >= {*edge[:2]} for id in edge[:2]}
    _note_verdicts(tx, sorted(old))
    ids = runs.with_children(tx, sorted(old))
    unread = unread_results(tx, ids)
    records.delete(tx, unread)
    unlink(tx, unread)
    ledger.delete_outside_threads(tx, ids)
    steps = [node for id in ids for node in within_runs.get(id, ())]
    going = list({*ids, *requests.of_runs(tx, ids), *(edge.parent for edge in below(tx, steps))})
    _bypass(tx, going)
    unlink(tx, {*going, *steps})
    journal.delete_runs(tx, ids)
    requests.delete(tx, requests.of_runs(tx, ids))
    runs.delete(tx, ids)
    return ids


def _reruns(tx: Tx, ids: set[str]) -> list[Any]:
    return [edge for edge in (*above(tx, ids), *below(tx, ids)) if edge.kind == Edge.RERAN]


def _note_verdicts(tx: Tx, ids: list[str]) -> None:
    """So that a backtest can say how many verdicts it can no longer see."""
    counts = [
        (run, journal.count_verdicts(tx, runs.with_children(tx, [run.id]))) for run in runs.among(tx, ids)
    ]
    noted = [[run.agent, run.scope, run.created, n] for run, n in counts if n]
    for start in range(0, len(noted), 1000):
        audit.log(tx, "prune-verdicts", _PRUNED, {}, runs=noted[start : start + 1000])


def pruned_verdicts(tx: Tx, agent: str, scope: str | None, since: float | None) -> int:
    return sum(
        n
        for event in audit.about(tx, [_PRUNED])
        for name, where, started, n in json.loads(event.content or "{}").get("runs", ())
        if name == agent and (scope is None or within(where, scope)) and (since is None or started >= since)
    )


def _bypass(tx: Tx, going: list[str]) -> None:
    """Erasure went through these to memories, grants and reasons in the audit. Now it goes there directly."""
    staying: dict[str, list[str]] = defaultdict(list)
    for record in records.briefs_among(tx, "run_id", going):
        staying[str(record.run_id)].append(record.id)
    for grant, run in grants.of_runs(tx, going).items():
        staying[run].append(grant)
    for parent, child, _ in below(tx, going):
        staying[parent].append(child)
    for event in audit.about(tx, going):
        if event.has_words:
            staying[event.subject].append(event_node(event.lane, event.seq))
    gone = set(going)
    pairs = set[tuple[str, str]]()
    for parent, child, _ in above(tx, going):
        reached = [] if parent in gone else [child]
        seen = set(reached)
        for node in reached:
            pairs.update((parent, kept) for kept in staying[node] if kept not in gone)
            reached += (further := {kept for kept in staying[node] if kept in gone} - seen)
            seen |= further
    link_each(tx, pairs, Edge.QUOTED)
