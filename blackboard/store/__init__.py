"""Transactions, the audit chain and lineage edges."""

from . import audit, census, journal, runs
from ._cascade import (
    UNFINISHED,
    Reach,
    close_runs,
    fall,
    having,
    promoted_from,
    reach_of,
    run_of,
    stop_runs,
    with_children,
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
)
from ._pools import UNBOUNDED, HasPool, Job, Pool, twin
from ._pruning import prune_runs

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
    "audit",
    "below",
    "census",
    "close_runs",
    "copy_database",
    "descendants",
    "fall",
    "having",
    "journal",
    "link",
    "link_each",
    "new_id",
    "person",
    "promoted_from",
    "prune_runs",
    "reach_of",
    "run_of",
    "runs",
    "stop_runs",
    "twin",
    "unlink",
    "with_children",
]
