"""Delete the runs that ended long ago, and leave erasure a way to all that they wrote elsewhere."""

from collections import defaultdict

from . import audit, grants, journal, records, requests, runs
from ._database import Tx
from ._lineage import (
    Edge,
    above,
    below,
    event_node,
    link_each,
    steps_with_edges_out,
    unlink,
    unlink_into_runs,
)


def prune_runs(tx: Tx, before: float) -> list[str]:
    ids = runs.with_children(tx, runs.ended_before(tx, before))
    going = list({*ids, *requests.of_runs(tx, ids), *steps_with_edges_out(tx, ids)})
    _bypass(tx, going)
    unlink(tx, going)
    unlink_into_runs(tx, ids)
    journal.delete_runs(tx, ids)
    requests.delete(tx, requests.of_runs(tx, ids))
    runs.delete(tx, ids)
    return ids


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
    gone, pairs = set(going), set[tuple[str, str]]()
    for parent, child, _ in above(tx, going):
        reached = [] if parent in gone else [child]
        seen = set(reached)
        for node in reached:
            pairs.update((parent, kept) for kept in staying[node] if kept not in gone)
            reached += (further := {kept for kept in staying[node] if kept in gone} - seen)
            seen |= further
    link_each(tx, pairs, Edge.QUOTED)
