"""What ends with a record, and what is strong enough to stand without it."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ..board import Authority
from ..store import (
    Edge,
    Reach,
    Tx,
    below,
    descendants,
    end_reached,
    promoted_from,
    reach_of,
    records,
    with_prefix,
)
from ._doubts import ask_for_review
from ._supports import authority_if_groundless, weaken

_RECORDS = ("mem_", "obs_")


@dataclass(frozen=True)
class Cascade:
    """`reviews` maps each memory that outlasts its evidence to that evidence."""

    nodes: list[str]
    reviews: Mapping[str, str]
    revoked: bool

    def reach(self, tx: Tx, spare: str | None = None) -> Reach:
        reach = reach_of(tx, self.nodes, advice_too=self.revoked, spare=spare)
        return replace(reach, reviews=tuple(self.reviews))

    def carry_out(self, tx: Tx, reach: Reach, reason: str, also_weakened: Collection[str] = ()) -> None:
        """`also_weakened` are records that stay, and support nothing any more."""
        end_reached(tx, reach, reason)
        weaken(tx, [*reach.records, *also_weakened], self.revoked)
        ask_for_review(tx, self.reviews)


def cascade(
    tx: Tx,
    roots: Iterable[Any],
    *,
    revoked: bool,
    by: Authority = Authority.UNTRUSTED,
    spare: Collection[str] = (),
    run_id: str | None = None,
) -> Cascade:
    """Follow the lineage down from records or grants that end. Nothing is changed.

    What only read one as advice ends if it was `revoked`, and not if it was superseded or expired. A memory with
    more authority than what it rests on stays in force: someone confirmed it, and it stands on them. If it has
    ended already, it is marked as revoked only on the word of someone, `by`, with its authority.

    The memories in `spare`, and those written by `run_id`, stay too.
    """
    frontier: dict[str, int] = {row.id: row.authority for row in roots}
    ended = dict.fromkeys(frontier)
    marked = dict[str, None]()
    follows = (Edge.DERIVED, Edge.INFORMED) if revoked else (Edge.DERIVED,)
    reviews: dict[str, str] = {}
    while frontier:
        edges = [edge for edge in below(tx, frontier) if edge.child not in ended and edge.child not in spare]
        edges.sort(key=lambda edge: (frontier[edge.parent], edge.parent))
        strongest = {child: parent for parent, child, kind in edges if kind in follows}
        ending_next = {id: 0 for id in strongest if not id.startswith(_RECORDS)}
        for row in records.briefs_among(tx, "id", with_prefix(_RECORDS, strongest)):
            if run_id and row.run_id == run_id:
                continue
            if row.authority <= frontier[strongest[row.id]]:
                ending_next[row.id] = row.authority
            elif row.ended is None:
                reviews[row.id] = strongest[row.id]
            elif row.authority <= by:
                marked[row.id] = None
        for memory in records.load(tx, {child for _, child, kind in edges if kind == Edge.SUPPORTS}).values():
            if (left := authority_if_groundless(tx, memory, ended)) is not None:
                ending_next.setdefault(memory.id, left)
        frontier = dict(sorted(ending_next.items()))
        ended.update(dict.fromkeys(frontier))
    return Cascade(
        list(ended | marked), {id: cause for id, cause in reviews.items() if id not in ended}, revoked
    )


def expire(tx: Tx, rows: Collection[Any]) -> None:
    """End records now. What cites a memory among them as evidence expires with it; an observation just fades."""
    ids = [row.id for row in rows]
    reach = cascade(tx, [row for row in rows if row.id.startswith("mem_")], revoked=False).reach(tx)
    records.expire(tx, {*ids, *reach.records})
    end_reached(tx, replace(reach, records=()), "a memory that it relied on was forgotten")


def end_grants(
    tx: Tx, memories: Collection[str], reason: str, *, under: str | None = None, run_id: str | None = None
) -> Reach:
    """End the grants and requests that promoted these memories, in and `under` a scope, apart from a run's own."""
    reach = reach_of(tx, descendants(tx, promoted_from(tx, memories, under, run_id), [Edge.DERIVED]))
    end_reached(tx, reach, reason)
    return reach
