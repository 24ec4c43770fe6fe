"""Memory as it was when a run looked at it, for replays and backtests. Nothing here is audited or changed."""

import heapq
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ..board import Authority, Record, Remembered, stored_name, with_subclasses
from ..store import Database, Edge, Tx, Where, descendants, records
from ..store.records import StoredRecord
from ._rivals import agree, counted_with, precedence
from ._rows import View, columns_from_supports, is_held, matching, origin_of, record_of, require

_PAGE = 50


@dataclass(frozen=True)
class Moment:
    """A clock can give two events one time. `newest_record` and `seen` then tell which came first."""

    at: float
    newest_record: int | None = None
    """The number of the newest record then."""
    seen: Mapping[str, Sequence[float] | None] = field(default_factory=dict)
    """The records that the run is known to have met then, with their authority and confidence."""


def as_it_was(tx: Tx, row: StoredRecord, then: Moment) -> StoredRecord | None:
    """The record as it stood at that moment, or None if it was not live then."""
    seen = row.id in then.seen
    (supports, notes) = origin_of(row)
    written = row.created < then.at if then.newest_record is None else row.seq <= then.newest_record
    ended = min(row.ended or math.inf, row.expires or math.inf) <= then.at
    if not seen and (ended or not written):
        return None

    def had_come(since: float, evidence: Sequence[str]) -> bool:
        if then.newest_record is None or since != then.at:
            return since <= then.at
        return all(one.seq <= then.newest_record for one in records.briefs_among(tx, "id", evidence))

    supports = [supports[0], *(one for one in supports[1:] if had_come(one.since, one.evidence))]
    if not seen and (is_held(supports, notes) or (row.state == "held" and not notes.get("was_held"))):
        return None
    row = replace(row, **columns_from_supports(supports, notes), state="live", ended=None, doubts=None)
    if row.expires is not None and row.expires <= then.at:
        row.expires = None
    if stood := then.seen.get(row.id):
        row.authority = int(stood[0])
        row.confidence = stood[1]
    return row


def descendants_of(tx: Tx, ids: Sequence[str]) -> set[str]:
    """Those records, and all that cite them."""
    return set(descendants(tx, [require(tx, id).id for id in ids], [Edge.DERIVED]))


def witnesses_of(row: StoredRecord) -> list[str]:
    """The other records that it takes to count this one's sources."""
    return [id for support in origin_of(row)[0] for id in support.witnesses]


def claims_then(
    db: Database, view: View, cls: type[Remembered], key: str | None, then: Moment
) -> Iterator[StoredRecord]:
    """The memories that were live then, whether or not they held their keys. Strongest first, read lazily."""
    where = _visible(view, then), matching({"type": cls}), Where(key=key)
    waiting: list[tuple[tuple[float, ...], StoredRecord]] = []
    last: tuple[int, float, float] | None = None
    with db.read() as tx:
        page = records.among(tx, "id", then.seen, *where[1:])
        met = {row.id for row in page}
        more = True
    while page or more or waiting:
        with db.read() as tx:
            for row in filter(None, (as_it_was(tx, row, then) for row in page)):
                heapq.heappush(waiting, ((-row.authority, -row.confidence, -row.seq), row))
        # A record that has been confirmed since comes too early, and waits here for its turn.
        while waiting and (not more or (last and waiting[0][0] <= tuple(-part for part in last))):
            yield heapq.heappop(waiting)[1]
        page = []
        if more:
            with db.read() as tx:
                rows = records.find(tx, *where, {"weaker_than": last}, order="strongest", limit=_PAGE)
            page = [row for row in rows if row.id not in met]
            more = len(rows) == _PAGE
            last = (rows[-1].authority, rows[-1].confidence, rows[-1].seq) if rows else last


def candidate_then(
    tx: Tx, view: View, row: StoredRecord, cls: type[Remembered], floor: tuple[Authority, float], then: Moment
) -> tuple[Record, bool] | None:
    """One of `claims_then` as a rule with that floor would have got it, and whether it was disputed.

    None if it would have been no candidate.
    """
    if row.authority < floor[0] or row.confidence < floor[1]:
        return None
    same = Where(type=row.type, key=row.key)
    found = records.find(tx, _visible(view, then), same) if row.key is not None else []
    rivals = [was for one in found if one.id != row.id and (was := as_it_was(tx, one, then))]
    winner = max([row, *rivals], key=precedence)
    # One that the run met was in force, whatever else was written at the same instant.
    if (
        winner is not row
        and not (winner.scope == row.scope and agree(row, winner))
        and row.id not in then.seen
    ):
        return None
    record = record_of(row, then.at)
    if fields := next((one.__identity__ for one in with_subclasses(cls) if stored_name(one) == row.type), ()):
        counted = (one for one in rivals if one.authority >= floor[0] and one.confidence >= floor[1])
        record = counted_with(tx, row, record, [one for one in counted if agree(row, one, fields)])
    weaker = (one for one in rivals if one.authority < row.authority and one.seq > row.seq)
    return record, any(one.value != row.value and not agree(row, one) for one in weaker)


def _visible(view: View, then: Moment) -> Where:
    sees = view.sees(then.at) | Where(live_at=None, seen_by_run=None, not_written_by=view.run_id)
    return sees | Where(created_by=then.at, up_to=then.newest_record, not_ended_before=then.at)
