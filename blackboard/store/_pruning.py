"""Delete the runs that ended long ago, and leave erasure a way to all that they wrote elsewhere."""

import json
from collections import defaultdict

from sqlalchemy import func, select

from ._cascade import UNFINISHED, with_children
from ._database import IDS, Tx
from ._lineage import Edge, above, below, event_node, link_each, unlink
from .tables import audit, edges, grants, journal, records, requests, runs

_RUN_ID = len("run_") + 16


def prune_runs(tx: Tx, before: float) -> list[str]:
    ended = (runs.c.status.not_in(UNFINISHED), runs.c.updated <= before, runs.c.parent.is_(None))
    asking = select(requests.c.id).where(requests.c.run_id == runs.c.id, requests.c.state == "open").exists()
    # A process may still be seeing out an effect of a run that was stopped.
    wound_up = (runs.c.status != "stopped") | runs.c.holder.is_(None)
    ids = with_children(tx, [row.id for row in tx.all(select(runs.c.id).where(*ended, ~asking, wound_up))])
    asked = [row.id for row in tx.among(select(requests.c.id).where(requests.c.run_id.in_(IDS)), ids)]
    steps = select(edges.c.parent).where(func.substr(edges.c.parent, 1, _RUN_ID).in_(IDS)).distinct()
    going = list({*ids, *asked, *(row.parent for row in tx.among(steps, ids))})
    _bypass(tx, going)
    unlink(tx, going)
    tx.among(edges.delete().where(func.substr(edges.c.child, 1, _RUN_ID).in_(IDS)), ids)
    for column in (journal.c.run_id, requests.c.run_id, runs.c.id):
        tx.among(column.table.delete().where(column.in_(IDS)), ids)
    return ids


def _bypass(tx: Tx, going: list[str]) -> None:
    """Erasure went through these to memories, grants and reasons in the audit. Now it goes there directly."""
    staying: dict[str, list[str]] = defaultdict(list)
    for table in (records, grants):
        for id, run in tx.among(select(table.c.id, table.c.run_id).where(table.c.run_id.in_(IDS)), going):
            staying[run].append(id)
    for parent, child, _ in below(tx, going):
        staying[parent].append(child)
    for event in tx.among(select(audit).where(audit.c.subject.in_(IDS), audit.c.content.is_not(None)), going):
        if any(json.loads(event.content).values()):
            staying[event.subject].append(event_node(event.lane, event.seq))
    gone, pairs = set(going), set[tuple[str, str]]()
    for parent, child, _ in above(tx, going):
        reached = [] if parent in gone else [child]
        seen = set(reached)
        for node in reached:
            pairs.update((parent, kept) for kept in staying[node] if kept not in gone)
            reached += (further := {kept for kept in staying[node] if kept in gone} - seen)
            seen |= further
    link_each(tx, pairs, Edge.QUOTED)
