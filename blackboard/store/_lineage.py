"""The one table of edges that says what was derived from what."""

import enum
import secrets
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from sqlalchemy import select

from ..board import digest
from ._database import IDS, Tx
from ._dialects import DIALECTS
from .tables import edges, records


class Edge(enum.StrEnum):
    DERIVED = "derived"
    """To a memory, grant or request, which ends with its parent."""
    INFORMED = "informed"
    """From advice to what a step wrote or asked after reading it. That ends if the advice is revoked."""
    SUPPORTS = "supports"
    """From later evidence to a memory that stands without it. What is made from the memory then cites both."""
    SECONDS = "seconds"
    """The same, from the advice behind a later claim."""
    ADVISED = "advised"
    """From a memory to a step that it advised. The run stops if it is revoked."""
    ENABLED = "enabled"
    """From a grant to a step. The run plans again without it."""
    ACTED = "acted"
    """From a grant to an effect. The run stops with it."""
    QUOTED = "quoted"
    """To something that may repeat the parent's words. Only erasure follows it."""
    RERAN = "reran"
    """From a run to each rerun that was made of it, or of its other reruns. Only erasure follows it."""
    VOUCHES = "vouches"
    """From a value in a conversation to a person's yes that vouches for it there. Nothing follows it."""
    CONTRADICTS = "contradicts"
    """Between two claims under one key, or from a dispute to a grant given in spite of it. Nothing follows it."""


class StoredEdge(NamedTuple):
    parent: str
    child: str
    kind: str


_INSERT = {dialect: dialect.insert(edges).on_conflict_do_nothing() for dialect in DIALECTS}
_DOWN = select(edges).where(edges.c.parent.in_(IDS))
_UP = select(edges).where(edges.c.child.in_(IDS))
LATER = (Edge.SUPPORTS, Edge.SECONDS)
_EVIDENCE = records.alias("evidence")
_MEMORY = records.alias("memory")
# Weaker evidence adds nothing to a memory, so nothing made from the memory depends on it.
_SUPPORTS = _UP.where(
    edges.c.kind.in_([kind.value for kind in LATER]),
    _EVIDENCE.c.id == edges.c.parent,
    _MEMORY.c.id == edges.c.child,
    _EVIDENCE.c.authority >= _MEMORY.c.authority,
)


def new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(8)}"


def person(name: str) -> str:
    """The node for what a principal gave to runs."""
    return f"who_{digest(name)[:32]}"


def sources_node(run_id: str) -> str:
    """The results that a run has read have an edge to this."""
    return f"{run_id}/sources"


def event_node(lane: int, seq: int) -> str:
    """The node for one audit event, whose words erasure must reach after its subject is gone."""
    return f"evt_{lane}_{seq}"


def link(tx: Tx, parents: Iterable[str], child: str, kind: Edge) -> None:
    cited = list(parents)
    link_each(tx, [(parent, child) for parent in cited], kind)
    if kind not in LATER:
        for parent, _, how in tx.among(_SUPPORTS, [one for one in cited if one.startswith("mem_")]):
            only_advice = how == Edge.SECONDS and kind is Edge.DERIVED
            link_each(tx, [(parent, child)], Edge.INFORMED if only_advice else kind)


def link_each(tx: Tx, pairs: Iterable[tuple[str, str]], kind: Edge) -> None:
    tx.many(_INSERT[tx.dialect], [{"parent": p, "child": c, "kind": kind.value} for p, c in pairs])


def unlink(tx: Tx, ids: Collection[str]) -> None:
    tx.among(edges.delete().where(edges.c.parent.in_(IDS)), ids)
    tx.among(edges.delete().where(edges.c.child.in_(IDS)), ids)


def unlink_from(tx: Tx, parents: Collection[str], child: str) -> None:
    tx.among(edges.delete().where(edges.c.child == child, edges.c.parent.in_(IDS)), parents)


def nodes_within_runs(tx: Tx) -> dict[str, set[str]]:
    """By run, those of its steps and other parts that have an edge. It reads the whole table."""
    found = defaultdict(set)
    for column in (edges.c.parent, edges.c.child):
        for (node,) in tx.all(select(column).where(column.like("run_%/%")).distinct()):
            found[node.partition("/")[0]].add(node)
    return found


def below(tx: Tx, ids: Iterable[str]) -> list[StoredEdge]:
    return [StoredEdge(*row) for row in tx.among(_DOWN, ids)]


def above(tx: Tx, ids: Iterable[str]) -> list[StoredEdge]:
    return [StoredEdge(*row) for row in tx.among(_UP, ids)]


def descendants(tx: Tx, roots: Iterable[str], kinds: Collection[Edge]) -> list[str]:
    """The roots and all that derives from them, nearest first."""
    return _walk(tx, roots, kinds, down=True)


def ancestors(tx: Tx, roots: Iterable[str]) -> list[str]:
    return _walk(tx, roots, [Edge.DERIVED, Edge.INFORMED, *LATER], down=False)


def _walk(tx: Tx, roots: Iterable[str], kinds: Collection[Edge], down: bool) -> list[str]:
    found = dict.fromkeys(roots)
    frontier = list(found)
    while frontier:
        rows = tx.among(_DOWN if down else _UP, frontier)
        reached = {child if down else parent for parent, child, kind in rows if kind in kinds}
        frontier = sorted(node for node in reached if node not in found)
        found.update(dict.fromkeys(frontier))
    return list(found)


def thread_node(run_id: str) -> str:
    """The turns that a run was started with have an edge to this."""
    return f"{run_id}/thread"
