"""Transactions, the audit chain and lineage edges."""

from . import audit
from ._cascade import UNFINISHED, Reach, close_runs, fall, having, reach_of, run_of, stop_runs, with_children
from ._copying import copy_database
from ._database import EVERYWHERE, IDS, AnyRow, Database, Tx
from ._lineage import Edge, ancestors, below, descendants, link, link_each, new_id, person, unlink

__all__ = [
    "EVERYWHERE",
    "IDS",
    "UNFINISHED",
    "AnyRow",
    "Database",
    "Edge",
    "Reach",
    "Tx",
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
    "reach_of",
    "run_of",
    "stop_runs",
    "unlink",
    "with_children",
]
