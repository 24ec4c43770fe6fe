"""Transactions, the audit chain and lineage edges."""

from . import audit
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
from ._database import EVERYWHERE, IDS, AnyRow, Database, Tx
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
from ._pruning import prune_runs

__all__ = [
    "EVERYWHERE",
    "IDS",
    "LATER",
    "UNFINISHED",
    "AnyRow",
    "Database",
    "Edge",
    "Reach",
    "Tx",
    "above",
    "ancestors",
    "audit",
    "below",
    "close_runs",
    "copy_database",
    "descendants",
    "fall",
    "having",
    "link",
    "link_each",
    "new_id",
    "person",
    "promoted_from",
    "prune_runs",
    "reach_of",
    "run_of",
    "stop_runs",
    "unlink",
    "with_children",
]
