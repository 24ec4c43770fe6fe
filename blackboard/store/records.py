"""The `records` table: observations and memories."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, NamedTuple, TypedDict

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Double,
    Integer,
    Text,
    and_,
    bindparam,
    func,
    or_,
    select,
    tuple_,
)

from ..board import visible_from
from . import attachments
from ._database import IDS, Tx
from .tables import records, under, vectors

R = records.c
Condition = ColumnElement[bool]
Order = Literal["oldest", "newest", "strongest", "most important", "most authority"]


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


class Where(TypedDict, total=False):
    """Which records. Each entry narrows them, apart from one that is None or False."""

    id: str | None
    path: str | None
    """An id, or `scope/Type/key`."""
    scope: str | None
    scopes: Sequence[str] | None
    under: str | None
    """That scope and the narrower ones."""
    related_to: str | None
    """That scope, the narrower ones and the wider ones."""
    type: str | None
    types: Sequence[str] | None
    observations: bool
    memories: bool
    unhidden: bool
    no_namesake_of_episode: bool
    """Not a user's own class that is called `Episode`."""
    key: str | None
    keyed: bool
    subject: str | None
    speaker: str | None
    source: str | None
    said_by_a_user: bool
    holding_text: str | None
    origin_holding: str | None
    since: float | None
    until: float | None
    created_by: float | None
    min_authority: int | None
    max_authority: int | None
    min_confidence: float | None
    min_importance: float | None
    weaker_than: tuple[int, float, float] | None
    """Those that come after this authority, confidence and number in the order `strongest`."""
    live_at: float | None
    was_live_at: float | None
    unexpired_at: float | None
    unended: bool
    waiting: bool
    """Held, or in force with a doubt."""
    seen_by_run: str | None
    """Not written by that run, and not revoked."""


def _unexpired(name: str) -> Condition:
    return or_(R.expires.is_(None), R.expires > bindparam(name))


def _listed(name: str) -> Any:
    return bindparam(name, expanding=True)


def _scope(name: str) -> Any:
    return bindparam(name, type_=R.scope.type)


def _weaker_than(name: str) -> Condition:
    kinds: tuple[Any, ...] = (Integer, Double, BigInteger)
    parts = (bindparam(f"{name}_{n}", type_=kind) for n, kind in enumerate(kinds))
    return tuple_(R.authority, R.confidence, R.seq) < tuple_(*parts)


_PATH = R.scope + "/" + func.coalesce(R.type, "Observation") + "/" + func.coalesce(R.key, R.id)
# Each is given the name under which its value is bound.
_CONDITIONS: dict[str, Callable[[str], Condition]] = {
    "path": lambda name: or_(R.id == bindparam(name), bindparam(name) == _PATH),
    "scopes": lambda name: R.scope.in_(_listed(name)),
    "under": lambda name: under(R.scope, _scope(name)),
    "related_to": lambda name: R.scope.in_(_listed(f"{name}_wider")) | under(R.scope, _scope(name)),
    "types": lambda name: R.type.in_(_listed(name)),
    "observations": lambda _: R.type.is_(None),
    "memories": lambda _: R.type.is_not(None),
    "unhidden": lambda _: ~R.hidden,
    "no_namesake_of_episode": lambda _: R.hidden | (R.type != "Episode"),
    "keyed": lambda _: R.key.is_not(None),
    "said_by_a_user": lambda _: R.origin.contains('"role":"user"'),
    "since": lambda name: R.at >= bindparam(name),
    "until": lambda name: R.at <= bindparam(name),
    "created_by": lambda name: R.created <= bindparam(name),
    "min_authority": lambda name: R.authority >= bindparam(name),
    "max_authority": lambda name: R.authority <= bindparam(name),
    "min_confidence": lambda name: R.confidence >= bindparam(name),
    "min_importance": lambda name: R.importance >= bindparam(name),
    "weaker_than": _weaker_than,
    "live_at": lambda name: and_(R.state == "live", _unexpired(name)),
    "was_live_at": lambda name: and_(
        R.state != "held",
        R.created <= bindparam(name),
        or_(R.ended.is_(None), R.ended > bindparam(name)),
        _unexpired(name),
    ),
    "unexpired_at": _unexpired,
    "unended": lambda _: R.ended.is_(None),
    "waiting": lambda _: (R.state == "held") | ((R.state == "live") & R.doubts.is_not(None)),
    "seen_by_run": lambda name: or_(R.run_id.is_(None), R.run_id != bindparam(name)) & (R.state != "revoked"),
}
_ORDERS: dict[Order, tuple[Any, ...]] = {
    "oldest": (R.seq,),
    "newest": (R.seq.desc(),),
    "strongest": (R.authority.desc(), R.confidence.desc(), R.seq.desc()),
    "most important": (R.authority.desc(), R.importance.desc(), R.seq.desc()),
    "most authority": (R.authority.desc(), R.seq.desc()),
}
_Shape = tuple[tuple[str, str], ...]
"""Each entry that narrows, with the name under which its value is bound."""

_INSERT = records.insert()
_BY_IDS = select(records).where(R.id.in_(IDS))
_UPDATE = records.update().where(R.id.in_(IDS))
_END = _UPDATE.where(R.ended.is_(None))
_EXPIRE = _UPDATE.where(_unexpired("now"))
_LAST_TURN = select(func.max(R.turn)).where(R.source == bindparam("source"), R.scope == bindparam("scope"))


def _bound(wheres: Sequence[Where]) -> tuple[_Shape, dict[str, Any]]:
    shape, values = [], dict[str, Any]()
    for n, where in enumerate(wheres):
        entries: dict[str, Any] = dict(where)
        for entry, value in entries.items():
            if value is None or value is False:
                continue
            shape.append((entry, name := f"{entry}_w{n}"))
            if entry == "weaker_than":
                values |= {f"{name}_{place}": part for place, part in enumerate(value)}
            elif value is not True:
                values[name] = value
            if entry == "related_to":
                values[f"{name}_wider"] = visible_from(value)
    return tuple(shape), values


def _condition(entry: str, name: str, sqlite: bool) -> Condition:
    if entry in ("holding_text", "origin_holding"):
        column = R.text if entry == "holding_text" else R.origin
        return (func.instr if sqlite else func.strpos)(column, bindparam(name, type_=Text)) > 0
    return _CONDITIONS[entry](name) if entry in _CONDITIONS else R[entry] == bindparam(name)


def conditions(tx: Tx, *where: Where) -> tuple[list[Condition], dict[str, Any]]:
    """For the search index's own statements: the conditions, and the values to run them with."""
    shape, values = _bound(where)
    return [_condition(entry, name, tx.sqlite) for entry, name in shape], values


@lru_cache(maxsize=512)
def _query(shape: _Shape, sqlite: bool, brief: bool, by: str | None, order: Order | None, paged: bool) -> Any:
    """Built once for each shape, since that costs more than running it."""
    query = select(*(R[name] for name in Brief._fields)) if brief else select(records)
    query = query.where(*(_condition(entry, name, sqlite) for entry, name in shape))
    if by:
        query = query.where(R[by].in_(IDS))
    if order:
        query = query.order_by(*_ORDERS[order])
    return query.limit(bindparam("most")).offset(bindparam("skipped")) if paged else query


def find(
    tx: Tx, *where: Where, order: Order = "oldest", limit: int | None = None, offset: int = 0
) -> list[StoredRecord]:
    """The records that meet every `Where`."""
    shape, values = _bound(where)
    if limit is not None:
        values |= {"most": limit, "skipped": offset}
    query = _query(shape, tx.sqlite, False, None, order, limit is not None)
    return [StoredRecord(*row) for row in tx.all(query, **values)]


def among(
    tx: Tx, by: Literal["id", "fingerprint", "run_id", "source"], wanted: Iterable[str], *where: Where
) -> list[StoredRecord]:
    """The same, for any number of values of one column. Oldest first."""
    shape, values = _bound(where)
    rows = tx.among(_query(shape, tx.sqlite, False, by, None, False), wanted, **values)
    return sorted((StoredRecord(*row) for row in rows), key=lambda record: record.seq)


def briefs(tx: Tx, *where: Where) -> list[Brief]:
    shape, values = _bound(where)
    return [Brief(*row) for row in tx.all(_query(shape, tx.sqlite, True, None, None, False), **values)]


def briefs_among(
    tx: Tx, by: Literal["id", "key", "run_id"], wanted: Iterable[str], *where: Where
) -> list[Brief]:
    shape, values = _bound(where)
    return [
        Brief(*row) for row in tx.among(_query(shape, tx.sqlite, True, by, None, False), wanted, **values)
    ]


def load(tx: Tx, ids: Iterable[str]) -> dict[str, StoredRecord]:
    return {row.id: StoredRecord(*row) for row in tx.among(_BY_IDS, ids)}


def count_by_authority(tx: Tx, *where: Where) -> dict[int, int]:
    narrowed, values = conditions(tx, *where)
    query = select(R.authority, func.count()).where(*narrowed).group_by(R.authority)
    return {row[0]: row[1] for row in tx.all(query, **values)}


def last_turn(tx: Tx, source: str, scope: str) -> int:
    return int(tx.run(_LAST_TURN, source=source, scope=scope).scalar() or 0)


def insert(tx: Tx, new: Sequence[StoredRecord]) -> None:
    tx.many(_INSERT, [{name: value for name, value in vars(one).items() if name != "seq"} for one in new])


def update(tx: Tx, ids: Collection[str], **changes: Any) -> None:
    tx.among(_UPDATE, ids, **changes)


def end(tx: Tx, ids: Collection[str], state: str) -> None:
    """One that has ended already stays as it is."""
    tx.among(_END, ids, state=state, ended=tx.now)


def expire(tx: Tx, ids: Collection[str]) -> None:
    tx.among(_EXPIRE, ids, now=tx.now, expires=tx.now)


def delete(tx: Tx, ids: Collection[str]) -> None:
    """With their vectors and attachments. The database takes them out of the full-text index."""
    for table in (records, vectors):
        tx.among(table.delete().where(table.c.id.in_(IDS)), ids)
    attachments.drop(tx, ids)
