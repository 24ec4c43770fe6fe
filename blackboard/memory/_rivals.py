"""How the claims under one key bear on each other: which holds, which agree, and which dispute it."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ..board import Record, digest
from ..store import Tx, Where, records
from ..store.records import Brief, StoredRecord
from ._rows import View, counted_supports, identity_of, origin_of, record_of

MOST_DISPUTES = 20
_PAGE = 200


def precedence(row: StoredRecord | Brief) -> tuple[int, int, float]:
    return row.authority, len(row.scope), row.seq


def agree(one: StoredRecord, other: StoredRecord, fields: Sequence[str] | None = None) -> bool:
    """Whether they are equal in these fields, by default the `__identity__` that the newer was written with."""
    if fields is None:
        fields = identity_of(max(one, other, key=lambda row: row.seq))
    if not fields or not one.value or not other.value:
        return False
    first = json.loads(one.value)["data"]
    second = json.loads(other.value)["data"]
    return all(name in first and name in second and first[name] == second[name] for name in fields)


def ranked_against_rivals(
    tx: Tx, view: View, rows: Sequence[StoredRecord], when: float | None = None
) -> list[Record]:
    """The rows as records, each marked if it has lost its key, with the claims as strong that agree counted."""
    ranked = zip(rows, key_states(tx, view, rows, when), strict=True)
    found = [record_of(row, tx.now if when is None else when, key_state) for row, key_state in ranked]
    return [
        with_agreement(tx, view, row, record, identity_of(row), (row.authority, 0), when)
        if row.value
        else record
        for row, record in zip(rows, found, strict=True)
    ]


def key_states(tx: Tx, view: View, rows: Sequence[StoredRecord], when: float | None = None) -> list[str]:
    """Under one type and key the strongest wins, then the narrowest, then the newest.

    Any in its scope that agree with it hold too. What was learned from a person has keys of its own.
    """
    if not (keys := {row.key for row in rows if row.key is not None}):
        return ["live"] * len(rows)
    types = list({row.type for row in rows if row.type})
    rivals = records.briefs_among(
        tx, "key", keys, view.sees(tx.now, when) | {"shown_to": None}, {"types": types}
    )
    winners = {(rival.type, rival.key, rival.learned_from): rival for rival in sorted(rivals, key=precedence)}

    def key_state(row: StoredRecord) -> str:
        winner = winners.get((row.type, row.key, row.learned_from), row)
        if winner.id == row.id:
            return "live"
        if winner.scope == row.scope and any(
            agree(row, whole) for whole in records.load(tx, [winner.id]).values()
        ):
            return "live"
        if len(winner.scope) > len(row.scope):
            return "overridden"
        return "contested"

    return [key_state(row) for row in rows]


def with_agreement(
    tx: Tx,
    view: View,
    row: StoredRecord,
    record: Record,
    fields: Sequence[str],
    floor: tuple[int, float],
    when: float | None = None,
) -> Record:
    """The record, with the claims that agree in these fields and meet the floor counted in its provenance."""
    if not fields:
        return record
    same = Where(type=row.type, key=row.key, min_authority=floor[0], min_confidence=floor[1])
    rivals = records.find(tx, view.sees(tx.now, when), same) if row.key is not None else []
    return counted_with(
        tx, row, record, [one for one in rivals if one.id != row.id and agree(row, one, fields)]
    )


def counted_with(tx: Tx, row: StoredRecord, record: Record, others: Sequence[StoredRecord]) -> Record:
    speakers = set[str]()
    sources = set[str]()
    independent = 0
    for said_by, said_in in (part for one in (row, *others) for part in occasions(tx, one)):
        independent += bool(said_by) and speakers.isdisjoint(said_by) and sources.isdisjoint(said_in)
        speakers.update(said_by)
        sources.update(said_in)
    counted = replace(
        record.provenance, independent=max(independent, 1), agreeing=tuple(one.id for one in others)
    )
    return replace(record, provenance=counted)


def occasions(tx: Tx, row: StoredRecord) -> list[list[list[str]]]:
    """The speakers and sources of each time that it was claimed. Each record named as its evidence is one time.

    They are digests, so that a fork can pass them on without naming what lies in another scope.
    """
    found: list[list[list[str]]] = []
    supports, notes = origin_of(row)
    for support in counted_supports(row):
        if support == supports[0] and "occasions" in notes:
            found += notes["occasions"]
            continue
        cited = [record_of(one, tx.now).provenance for one in records.among(tx, "id", support.witnesses)]
        named: list[Iterable[Sequence[str]]] = [(one.speakers, one.sources) for one in cited]
        for both in named or [(support.speakers, support.sources)]:
            found.append([[digest(name)[:16] for name in names] for names in both])
    return found


def disputes(tx: Tx, view: View, id: str | None) -> list[str]:
    """The weaker, different claims under a memory's key that were written after it. Strongest first, then newest.

    Only confirming the memory settles them. One that was superseded counts too, and a later claim that agrees with
    the memory changes nothing, so that nobody can bury a dispute by speaking after it.
    """
    row = records.load(tx, [id]).get(id) if id else None
    if row is None or row.key is None:
        return []
    view = replace(view, asker=view.asker or row.learned_from)
    under_key = Where(type=row.type, key=row.key)
    alike = [row]
    if identity_of(row):
        rivals = records.find(tx, view.sees(tx.now), under_key, {"min_authority": row.authority})
        alike += [one for one in rivals if agree(row, one)]
    confirmations = [one.evidence[-1] for claim in alike for one in counted_supports(claim) if one.confirms]
    confirmed = [one.seq for one in records.briefs_among(tx, "id", confirmations)]
    seen = view.sees(tx.now) | Where(live_at=None, unexpired_at=tx.now, states=["live", "superseded"])
    weaker = Where(
        max_authority=row.authority - 1, after=int(max([min(one.seq for one in alike), *confirmed]))
    )
    found: list[str] = []
    offset = 0
    while len(found) < MOST_DISPUTES and (
        page := records.find(tx, seen, under_key, weaker, order="most authority", limit=_PAGE, offset=offset)
    ):
        found += [one.id for one in page if one.value != row.value and not agree(row, one)]
        offset += _PAGE
    return found[:MOST_DISPUTES]
