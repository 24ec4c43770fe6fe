"""Memory as an operator sees it: any scope and any state, with each record as its own scope sees it."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby

from ..board import Record, moment, visible_from, way_round
from ..store import EVERYWHERE, Database, Tx, Where, ancestors, audit, records, vectors
from ..store.records import StoredRecord
from ._reader import MAX_RESULTS, READS_MEMORY, checked_query
from ._rivals import precedence, ranked_against_rivals
from ._rows import View, require
from ._thread_notes import for_showing
from .search import Search

_ENDINGS = ("revoke", "supersede", "rescind", "forget")


def _standing(tx: Tx, rows: Sequence[StoredRecord]) -> list[Record]:
    found: dict[str, Record] = {}
    for scope, group in groupby(sorted(rows, key=lambda row: row.scope), lambda row: row.scope):
        found |= {
            record.id: record
            for record in ranked_against_rivals(tx, View(scope), [for_showing(tx, row) for row in group])
        }
    return [found[row.id] for row in rows]


def as_they_stand(tx: Tx, ids: Sequence[str]) -> list[Record]:
    """The records that have not been erased, each with the state that a listing would give it."""
    rows = records.load(tx, ids)
    return _standing(tx, [rows[id] for id in ids if id in rows])


def listed(tx: Tx, rows: Sequence[StoredRecord]) -> list[Record]:
    way_round(READS_MEMORY)
    audit.log(tx, "read", "", {"as": "listing", "records": [row.id for row in rows]})
    return _standing(tx, rows)


def look_through(
    db: Database, search: Search, scope: str | None, query: str, *, ended: bool, offset: int, limit: int
) -> list[Record]:
    """What the scope sees, and what lies under it; with None, everything. With no query, the newest come first.

    Otherwise those whose key or speaker it is come first, and then the best matches.
    """
    where = Where(related_to=scope, unhidden=True, live_at=None if ended else db.now())
    lock = scope or EVERYWHERE
    if not (query := query.strip()):
        with db.write(lock) as tx:
            return listed(tx, records.find(tx, where, order="newest", limit=limit, offset=offset))
    query = checked_query(query)
    with db.read() as tx:
        scopes = sorted({*(visible_from(scope) if scope else ()), *vectors.scopes(tx, scope)})
        named = [
            row.id
            for exact in (Where(key=query), Where(speaker=query))
            for row in records.find(tx, where | exact, order="newest", limit=MAX_RESULTS)
            # A fork's copy does not name who said the original.
            if "key" in exact or not row.source.startswith("fork_")
        ]
    # Every page is cut from one ranking, so that none repeats or misses a record.
    best = next(search.ranked(query, scopes, [where], MAX_RESULTS, 0), []) if scopes else []
    ids = list(dict.fromkeys([*named, *best]))[:MAX_RESULTS]
    with db.write(lock) as tx:
        rows = records.load(tx, page := ids[offset : offset + limit])
        return listed(tx, [rows[id] for id in page if id in rows])


def versions_of(tx: Tx, id: str, limit: int, offset: int) -> list[Record]:
    """The claims under its type and key, in its scope and the wider and narrower ones. Newest first."""
    row = require(tx, id)
    same = Where(related_to=row.scope, type=row.type, key=row.key)
    if row.key:
        return _standing(tx, records.find(tx, same, order="newest", limit=limit, offset=offset))
    return []


def holder_of(tx: Tx, row: StoredRecord, apart_from: Collection[str] = ()) -> str | None:
    """The claim that is in force under the record's key, in its scope."""
    if row.key is None:
        return None
    rivals = records.briefs(tx, View(row.scope).sees(tx.now), {"type": row.type, "key": row.key})
    left = [one for one in rivals if one.id not in apart_from and one.learned_from == row.learned_from]
    return max(left, key=precedence).id if left else None


def heirs_of(tx: Tx, ids: Collection[str]) -> list[Record]:
    """The claims that have lost their keys, and would come into force if those records ended."""
    heirs = (holder_of(tx, row, ids) for row in records.load(tx, ids).values() if holder_of(tx, row) in ids)
    return as_they_stand(tx, list(dict.fromkeys(filter(None, heirs))))


@dataclass(frozen=True)
class End:
    """How a record or a grant came to end. `through` is what was ended itself, or else what replaced it."""

    how: str
    at: datetime
    by: str | None
    reason: str
    through: str
    through_is_erased: bool = False


def end_of(tx: Tx, id: str, ended: float | None = None) -> End | None:
    """`ended` is when, if that is known. It finds an event that is about some other record."""

    def names_it(event: audit.StoredEvent) -> bool:
        facts = json.loads(event.facts)
        reached = (facts.get(name) or () for name in ("roots", "records", "grants"))
        return event.kind in _ENDINGS and (event.subject == id or any(id in ids for ids in reached))

    events = list(filter(names_it, audit.about(tx, ancestors(tx, [id]))))
    if not events and ended is not None:
        events = list(filter(names_it, audit.at_the_time(tx, ended, _ENDINGS)))
    if not events:
        return None
    # A record that was superseded may be revoked afterwards, and is then shown as revoked.
    event = min(events, key=lambda one: (one.kind != "revoke", one.at))
    through = json.loads(event.facts).get("by") or event.subject
    return End(
        event.kind,
        moment(event.at),
        event.actor,
        json.loads(event.content or "{}").get("reason", ""),
        through,
        through.startswith("mem_") and not records.load(tx, [through]),
    )


def neighbour_of_erased(tx: Tx, id: str) -> str | None:
    """A claim that is still there, and that the erased one superseded or was superseded by."""
    own = audit.about(tx, [id])
    stored = [event.at for event in own if event.kind == "remember"]
    for event in [*own, *(audit.at_the_time(tx, stored[0], ["supersede"]) if stored else ())]:
        facts = json.loads(event.facts)
        pair = [facts["by"], *facts["roots"]] if event.kind == "supersede" and "by" in facts else []
        if id in pair and (left := records.load(tx, pair)):
            return next(iter(left))
    return None
