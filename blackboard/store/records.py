"""The `records` table: observations and memories."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from operator import attrgetter
from typing import Any, Literal, NamedTuple

from sqlalchemy import (
    bindparam,
    func,
    select,
)

from . import attachments, index, totals
from ._database import IDS, Tx
from ._dialects import Dialect
from ._where import IS_PROHIBITION, NOT_LIFTED, RESULT, R, Shape, bound, conditions, unexpired
from ._where import Where as Where
from .tables import records, vectors

Order = Literal["oldest", "newest", "strongest", "most important", "most authority", "last turn"]


@dataclass
class StoredRecord:
    """`origin` is JSON that holds its supports. `seq` is infinite until it is stored, since it then comes last."""

    seq: float
    id: str
    type: str | None
    scope: str
    key: str | None
    subject: str | None
    text: str
    value: str | None
    source: str
    speaker: str | None
    turn: int | None
    origin: str
    authority: int
    confidence: float
    importance: float
    at: float
    created: float
    expires: float | None
    ended: float | None
    state: str
    fingerprint: str
    run_id: str | None
    terms: str
    length: int
    doubts: str | None
    hidden: bool
    role: str | None = None
    """For a turn of a conversation: "user", "assistant" or "tool". Otherwise `RESULT`, `PROHIBITION` or None."""
    file: str | None = None
    folder: str | None = None
    """For an imported observation, digests of its file and of the path that was loaded; or `SEVERAL`."""
    barred: int | None = None
    """For imported words that were revoked, the authority up to which nobody may import them again."""
    giver: int | None = None
    """The authority of the strongest person who gave it. A step may have stored their words with less."""
    lifted: int | None = None
    """If a person ended it on purpose, their authority."""
    learned_from: str | None = None
    """The person in whose runs alone it is seen, unless it is a prohibition."""
    unlearned: str | None = None
    """For a message, the agent that has yet to learn from it."""


class Brief(NamedTuple):
    """What it takes to compare records, for walks that meet many."""

    id: str
    seq: int
    type: str | None
    key: str | None
    scope: str
    authority: int
    at: float
    ended: float | None
    run_id: str | None
    hidden: bool
    learned_from: str | None


_ORDERS: dict[Order, tuple[Any, ...]] = {
    "oldest": (R.seq,),
    "newest": (R.seq.desc(),),
    "last turn": (R.turn.desc(),),
    "strongest": (R.authority.desc(), R.confidence.desc(), R.seq.desc()),
    "most important": (R.authority.desc(), R.importance.desc(), R.seq.desc()),
    "most authority": (R.authority.desc(), R.seq.desc()),
}
_WRITTEN = tuple(column.name for column in R if column.name != "seq")
_written = attrgetter(*_WRITTEN)
_COUNTED = select(R.scope, R.type, R.hidden, R.authority, R.length).where(
    R.id.in_(IDS), R.role.is_distinct_from(RESULT)
)
_BY_IDS = select(records).where(R.id.in_(IDS))
_UPDATE = records.update().where(R.id.in_(IDS))
_END = _UPDATE.where(R.ended.is_(None))
_EXPIRE = _UPDATE.where(unexpired("now"))
_ANY_PROHIBITION = select(R.seq).where(IS_PROHIBITION, R.scope.in_(IDS), NOT_LIFTED).limit(1)
_LAST_TURN = select(func.max(R.turn)).where(R.source == bindparam("source"), R.scope == bindparam("scope"))


@lru_cache(maxsize=512)
def _query(
    shape: Shape, dialect: Dialect, brief: bool, by: str | None, order: Order | None, paged: bool
) -> Any:
    """Built once for each shape, since that costs more than running it."""
    query = select(*(R[name] for name in Brief._fields)) if brief else select(records)
    query = query.where(*conditions(shape, dialect))
    if by:
        query = query.where(R[by].in_(IDS))
    if order:
        query = query.order_by(*_ORDERS[order])
    if paged:
        return query.limit(bindparam("most")).offset(bindparam("skipped"))
    return query


def find(
    tx: Tx, *where: Where, order: Order = "oldest", limit: int | None = None, offset: int = 0
) -> list[StoredRecord]:
    """The records that meet every `Where`."""
    shape, values = bound(where)
    if limit is not None:
        values |= {"most": limit, "skipped": offset}
    query = _query(shape, tx.dialect, False, None, order, limit is not None)
    return [StoredRecord(*row) for row in tx.all(query, **values)]


def among(
    tx: Tx, by: Literal["id", "fingerprint", "run_id", "source"], wanted: Iterable[str], *where: Where
) -> list[StoredRecord]:
    """The records that have one of the `wanted` values in the column `by`, and meet every `Where`. Oldest first."""
    shape, values = bound(where)
    rows = tx.among(_query(shape, tx.dialect, False, by, None, False), wanted, **values)
    return sorted((StoredRecord(*row) for row in rows), key=lambda record: record.seq)


def briefs(tx: Tx, *where: Where) -> list[Brief]:
    shape, values = bound(where)
    return [Brief(*row) for row in tx.all(_query(shape, tx.dialect, True, None, None, False), **values)]


def briefs_among(
    tx: Tx, by: Literal["id", "key", "run_id"], wanted: Iterable[str], *where: Where
) -> list[Brief]:
    shape, values = bound(where)
    return [
        Brief(*row) for row in tx.among(_query(shape, tx.dialect, True, by, None, False), wanted, **values)
    ]


def load(tx: Tx, ids: Iterable[str]) -> dict[str, StoredRecord]:
    return {row.id: StoredRecord(*row) for row in tx.among(_BY_IDS, ids)}


def count_by_authority(tx: Tx, *where: Where) -> dict[int, int]:
    shape, values = bound(where)
    query = select(R.authority, func.count()).where(*conditions(shape, tx.dialect)).group_by(R.authority)
    return {row[0]: row[1] for row in tx.all(query, **values)}


def any_prohibition(tx: Tx, scopes: Sequence[str]) -> bool:
    """Whether these scopes hold one that nobody has lifted. Every call asks this, so it must be quick."""
    return bool(tx.among(_ANY_PROHIBITION, scopes))


def types_given(tx: Tx, least: int) -> list[str]:
    """The types of the memories that people with that much authority have given, and not lifted."""
    query = select(R.type).where(R.type.is_not(None), R.giver >= least, NOT_LIFTED).distinct()
    return [row.type for row in tx.all(query)]


def sources_holding(tx: Tx, text: str) -> list[str]:
    """The names of sources in which this text occurs, in any case."""
    query = select(R.source).where(R.source.icontains(text, autoescape=True)).distinct()
    return [row.source for row in tx.all(query)]


def last_turn(tx: Tx, source: str, scope: str) -> int:
    return int(tx.run(_LAST_TURN, source=source, scope=scope).scalar() or 0)


def insert(tx: Tx, new: Sequence[StoredRecord]) -> None:
    if not new:
        return
    if any(row.type for row in new):
        tx.require_the_tenant()
    tx.number_in_order({row.scope for row in new if row.role != RESULT})
    before = index.newest(tx) if tx.dialect.index_new_records is not None else 0
    tx.insert_rows(records, _WRITTEN, list(map(_written, new)))
    index.add_between(tx, before)
    # A result has no words here, and to count it would have every run in a scope wait for one row.
    searched = [row for row in new if row.role != RESULT]
    totals.add(tx, searched)
    tx.new_records += searched


def put_back(tx: Tx, row: StoredRecord) -> None:
    """Store a record under the number of one that was deleted, so that it has that one's place."""
    tx.require_the_tenant()
    tx.insert_rows(records, ("seq", *_WRITTEN), [(int(row.seq), *_written(row))])
    index.add_between(tx, int(row.seq) - 1, int(row.seq))
    totals.add(tx, [row])
    tx.new_records.append(row)


def rewrite(tx: Tx, row: StoredRecord) -> None:
    """Change a record's words. The old ones leave the text index, and their vectors go."""
    tx.require_the_tenant()
    totals.add(tx, tx.among(_COUNTED, [row.id]), -1, erased=True)
    for table in (records, vectors):
        tx.among(table.delete().where(table.c.id.in_(IDS)), [row.id])
    put_back(tx, row)


def move_to_end(tx: Tx, row: StoredRecord) -> None:
    """Give a turn the next number in its source. The text index goes by `seq`, so the row is written again."""
    tx.number_in_order([row.scope])
    turn = last_turn(tx, row.source, row.scope) + 1
    tx.among(records.delete().where(R.id.in_(IDS)), [row.id])
    before = index.newest(tx)
    tx.insert_rows(records, _WRITTEN, [_written(replace(row, turn=turn))])
    index.add_between(tx, before)


def update(tx: Tx, ids: Collection[str], **changes: Any) -> None:
    if ids:
        tx.require_the_tenant()
    if "authority" in changes:
        moved = [row for row in load(tx, ids).values() if row.authority != changes["authority"]]
        totals.add(tx, moved, -1)
        totals.add(tx, [replace(row, authority=changes["authority"]) for row in moved])
    tx.among(_UPDATE, ids, **changes)


def end(tx: Tx, ids: Collection[str], state: str) -> None:
    """End the records, apart from those that have ended already."""
    if ids:
        tx.require_the_tenant()
    tx.among(_END, ids, state=state, ended=tx.now)


def expire(tx: Tx, ids: Collection[str]) -> None:
    tx.require_the_tenant()
    tx.among(_EXPIRE, ids, now=tx.now, expires=tx.now)


def delete(tx: Tx, ids: Collection[str]) -> None:
    """Delete the records, their vectors and their attachments. The database takes them out of its text index."""
    if ids:
        tx.require_the_tenant()
    totals.add(tx, tx.among(_COUNTED, ids), -1, erased=True)
    for table in (records, vectors):
        tx.among(table.delete().where(table.c.id.in_(IDS)), ids)
    attachments.drop(tx, ids)
