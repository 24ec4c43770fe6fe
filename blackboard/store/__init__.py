"""Transactions, and one module for each table. Apart from memory's search index, no other package holds SQL."""

from . import attachments, audit, batches, forks, grants, journal, records, requests, runs
from ._cascade import (
    Reach,
    close_runs,
    end_reached,
    promoted_from,
    reach_of,
    run_of,
    stop_runs,
    with_prefix,
)
from ._copying import copy_database
from ._database import EVERYWHERE, IDS, AnyRow, Database, Tx, Unreachable
from ._lineage import (
    LATER,
    Edge,
    above,
    ancestors,
    below,
    descendants,
    link,
    link_each,
    new_id,
    person,
    unlink,
    unlink_from,
)
from ._pools import UNBOUNDED, HasPool, Job, Pool, twin
from ._pruning import prune_runs
from .runs import UNFINISHED, with_children

__all__ = [
    "EVERYWHERE",
    "IDS",
    "LATER",
    "UNBOUNDED",
    "UNFINISHED",
    "AnyRow",
    "Database",
    "Edge",
    "HasPool",
    "Job",
    "Pool",
    "Reach",
    "Tx",
    "Unreachable",
    "above",
    "ancestors",
    "attachments",
    "audit",
    "batches",
    "below",
    "close_runs",
    "copy_database",
    "descendants",
    "end_reached",
    "forks",
    "grants",
    "journal",
    "link",
    "link_each",
    "new_id",
    "person",
    "promoted_from",
    "prune_runs",
    "reach_of",
    "records",
    "requests",
    "run_of",
    "runs",
    "stop_runs",
    "twin",
    "unlink",
    "unlink_from",
    "with_children",
    "with_prefix",
]
