"""A memory's later supports: the same claim made again, and a person's confirmation."""

from collections.abc import Collection
from typing import Any

from ..board import Record
from ..store import AnyRow, Edge, Tx, ancestors, audit, below, link
from ..store.tables import edges, records
from ._rows import R, Support, is_held, load, origin_of, record_of, require, weighed

_MAX_SUPPORTS = 50


def reinforce(tx: Tx, row: AnyRow, support: Support) -> Record:
    supports, notes = origin_of(row)
    known = {id for one in supports for id in one.evidence}
    # A claim that rests on this very record is an echo, and would make a cycle.
    if (
        set(support.evidence) <= known
        or row.id in ancestors(tx, support.evidence)
        or len(supports) >= _MAX_SUPPORTS
    ):
        return record_of(row, tx.now)
    add_support(tx, row, support, notes)
    audit.log(tx, "reinforce", row.id, {"evidence": support.evidence})
    return record_of(require(tx, row.id), tx.now)


def add_support(tx: Tx, row: AnyRow, support: Support, notes: dict[str, Any], **more: Any) -> None:
    supports, _ = origin_of(row)
    tx.run(records.update().where(R.id == row.id).values(**weighed([*supports, support], notes), **more))
    link(tx, set(support.evidence) - set(supports[0].evidence), row.id, Edge.SUPPORTS)


def weaken(tx: Tx, fallen: Collection[str]) -> None:
    """Take from each memory the later supports that rested on fallen records."""
    gone = set(fallen)
    supported = {edge.child for edge in below(tx, gone) if edge.kind == Edge.SUPPORTS}
    for row in load(tx, supported - gone).values():
        (first, *later), notes = origin_of(row)
        left = [first, *(support for support in later if gone.isdisjoint(support.evidence))]
        state = "held" if row.state == "live" and is_held(left, notes) else row.state
        tx.run(records.update().where(R.id == row.id).values(**weighed(left, notes), state=state))
        lost = {id for support in later for id in support.evidence} - {
            id for one in left for id in one.evidence
        }
        tx.run(edges.delete().where(edges.c.child == row.id, edges.c.parent.in_(lost)))
