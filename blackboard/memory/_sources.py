"""What a record counts as when it is read: itself, or for what a run wrote, the sources behind it."""

from collections.abc import Iterable, Mapping
from typing import Any

from ..board import UNKNOWN, Authority, Origin, stored_name
from ..store import LATER, Edge, Tx, above, person, records, with_prefix
from ..store.records import StoredRecord
from ._kinds import Summary
from ._rows import Support, counted_supports, origin_of

_REPLIES_FOLLOWED = 3
_EVIDENCE = (Edge.DERIVED, Edge.INFORMED, *LATER)


def origins_of(row: StoredRecord) -> list[Origin]:
    supports, notes = origin_of(row)
    first = supports[0]
    if _is_confirmed(row, supports):
        return [Origin(person(row.learned_from) if row.learned_from else row.id, row.authority, row.id)]
    if first.origins:
        return [Origin(kind, authority, record or row.id) for kind, authority, record in first.origins]
    found = [Origin(_kind(row, supports), row.authority, row.id)]
    if notes.get("attached"):
        found.append(Origin(f"attachment:{row.id}", Authority.UNTRUSTED, row.id))
    return found


def _is_confirmed(row: StoredRecord, supports: list[Support]) -> bool:
    return len(supports) > 1 and any(support.confirms for support in counted_supports(row))


def _kind(row: StoredRecord, supports: list[Support]) -> str:
    """One person's own words count as theirs. A file that they imported does not, nor what was weakened since."""
    first = supports[0]
    weakened = row.authority < min(Authority.AGENT, first.given_by.authority)
    imported = any(source.startswith(("file:", "fork_")) for source in first.sources)
    if len(first.speakers) != 1 or weakened or imported or row.run_id or row.role in ("assistant", "tool"):
        return row.id
    return person(first.speakers[0])


def origins_behind(tx: Tx, read: Mapping[str, int]) -> list[Origin]:
    """Of the records that a step read, given each one's authority then. One that is gone counts as untrusted."""
    found = records.load(tx, read)
    origins = []
    for id, then in read.items():
        if id not in found:
            origins.append(Origin(id, Authority.UNTRUSTED, id))
        elif then < found[id].authority:
            origins.append(Origin(id, then, id))
        else:
            origins += origins_of(found[id])
    return origins


def most_authority(origins: Iterable[Origin]) -> Authority:
    """What may be written after reading these. Unknown sources lower no authority: they count only at a floor."""
    return Authority(min([Authority.AGENT, *(one.authority for one in origins if one.kind != UNKNOWN)]))


def has_unknown_sources(row: StoredRecord) -> bool:
    return any(origin.kind == UNKNOWN for origin in origins_of(row))


def is_model_written(row: StoredRecord) -> bool:
    """Whether a model may have chosen its words, with no person to confirm them since."""
    supports, notes = origin_of(row)
    if _is_confirmed(row, supports) or row.role == "user":
        return False
    made: tuple[Any, ...] = (
        row.run_id,
        supports[0].origins,
        notes.get("quote"),
        row.learned_from,
        row.type == stored_name(Summary),
    )
    return any(made) or row.authority == Authority.AGENT or row.role in ("assistant", "tool")


def authority_at_a_floor(row: StoredRecord) -> int:
    return int(Authority.UNTRUSTED) if has_unknown_sources(row) else row.authority


def said_behind(tx: Tx, ids: Iterable[str]) -> list[str]:
    """The observations behind these records, for showing.

    A reply rests on its whole conversation, so past the last few turns only the sources that it names are given.
    """
    found = dict.fromkeys(ids)
    frontier = list(found)
    replies_left = _REPLIES_FOLLOWED
    while frontier:
        replies = [row for row in records.among(tx, "id", with_prefix("obs_", frontier)) if row.run_id]
        if replies and not replies_left:
            found |= dict.fromkeys(one.record for row in replies for one in origins_of(row) if one.record)
            frontier = sorted(set(frontier) - {row.id for row in replies})
        replies_left -= bool(replies and replies_left)
        reached = {edge.parent for edge in above(tx, frontier) if edge.kind in _EVIDENCE}
        frontier = sorted(reached - found.keys())
        found |= dict.fromkeys(frontier)
    return with_prefix("obs_", found)
