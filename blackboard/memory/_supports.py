"""A memory's later supports: the same claim made again, and a person's confirmation."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..board import Record
from ..store import LATER, Edge, Tx, ancestors, audit, below, link, records, unlink_from
from ..store.records import StoredRecord
from ._rows import (
    Support,
    columns_from_supports,
    is_held,
    origin_columns,
    origin_of,
    record_of,
    require,
    union,
)

_MAX_SUPPORTS = 50
_PAGE = 2000


def reinforce(tx: Tx, row: StoredRecord, support: Support) -> Record:
    supports, notes = origin_of(row)
    known = {id for one in supports for id in one.evidence}
    # A claim that rests on this very record is an echo, and would make a cycle.
    nothing_new = set(support.evidence) <= known and any(one.given_by == support.given_by for one in supports)
    if nothing_new or row.id in ancestors(tx, support.evidence) or len(supports) >= _MAX_SUPPORTS:
        return record_of(row, tx.now)
    add_support(tx, row, support, notes)
    audit.log(tx, "reinforce", row.id, {"evidence": support.evidence})
    return record_of(require(tx, row.id), tx.now)


def add_support(tx: Tx, row: StoredRecord, support: Support, notes: dict[str, Any], **more: Any) -> None:
    supports, _ = origin_of(row)
    records.update(tx, [row.id], **columns_from_supports([*supports, support], notes), **more)
    link_later(tx, row.id, supports[0], [support])


def link_first(tx: Tx, id: str, support: Support) -> None:
    link(tx, support.cited, id, Edge.DERIVED)
    link(tx, support.advice, id, Edge.INFORMED)


def link_later(tx: Tx, id: str, first: Support, later: Sequence[Support]) -> None:
    for support in later:
        link(tx, _rests_on(support, False) - set(first.cited), id, Edge.SUPPORTS)
        link(tx, set(support.advice) - set(first.evidence), id, Edge.SECONDS)


def _rests_on(support: Support, advice_too: bool) -> set[str]:
    if support.confirms:
        return set(support.evidence[-1:])
    return set(support.evidence if advice_too else support.cited)


def _without(supports: Sequence[Support], gone: Collection[str], advice_too: bool) -> list[Support]:
    first, *later = supports
    return [first, *(one for one in later if not any(id in gone for id in _rests_on(one, advice_too)))]


def authority_if_groundless(tx: Tx, row: StoredRecord, gone: Collection[str]) -> int | None:
    """A memory may outlast its evidence, and then lose with `gone` the confirmation that let it. What is left then."""
    supports, notes = origin_of(row)
    left: int = columns_from_supports(_without(supports, gone, False), notes)["authority"]
    if left < row.authority:
        for one in records.load(tx, supports[0].evidence).values():
            replaced = one.state == "superseded" and one.id in supports[0].cited
            if one.authority >= left and (replaced or one.state == "revoked" or one.id in gone):
                return left
    return None


def weaken(tx: Tx, ended: Collection[str], advice_too: bool) -> None:
    """Take from each memory the later supports that rested on ended records."""
    gone = set(ended)
    supported = {edge.child for edge in below(tx, gone) if edge.kind in LATER}
    for row in records.load(tx, supported - gone).values():
        supports, notes = origin_of(row)
        left = _without(supports, gone, advice_too)
        if any(one.given_by.authority == row.giver for one in supports if one not in left):
            # A rule stays a rule when the confirmation that made it one is lost.
            notes["giver_was"] = row.giver
        changes = columns_from_supports(left, notes)
        if row.state == "live" and is_held(left, notes):
            changes["state"] = "held"
        if row.expires is not None and row.expires <= tx.now:
            changes["expires"] = row.expires
        records.update(tx, [row.id], **changes)
        lost = set(union(one.evidence for one in supports)) - set(union(one.evidence for one in left))
        unlink_from(tx, lost, row.id)


def rename_everywhere(tx: Tx, name: str, instead: str, sources: Mapping[str, str]) -> None:
    """After an erasure. A memory that holds none of someone's words may still name them, or a source named for them.

    No link leads from a person to such a memory, so every memory is looked at. `sources` has the new names of those.
    """

    def renamed(support: Support) -> Support:
        giver = support.giver
        return replace(
            support,
            speakers=[instead if speaker == name else speaker for speaker in support.speakers],
            sources=[sources.get(source, source) for source in support.sources],
            giver=[instead, giver[1]] if giver and giver[0] == name else giver,
        )

    def rewrite(rows: Sequence[StoredRecord]) -> None:
        for row in rows:
            supports, notes = origin_of(row)
            changed = list(map(renamed, supports))
            if changed != supports or row.speaker == name or row.source in sources:
                records.update(
                    tx,
                    [row.id],
                    speaker=instead if row.speaker == name else row.speaker,
                    source=sources.get(row.source, row.source),
                    **origin_columns(changed, notes),
                )

    rewrite(records.among(tx, "source", sources, {"observations": True}))
    after = 0
    while page := records.find(tx, {"memories": True, "after": after}, limit=_PAGE):
        after = int(page[-1].seq)
        rewrite(page)
