"""The `vectors` table: each record's embedding under each model, as little-endian 32-bit floats."""

from collections.abc import Collection, Mapping, Sequence

from sqlalchemy import bindparam, func, select

from ._database import IDS, Tx
from ._where import R
from .index import spoken
from .tables import records, under, vectors

V = vectors.c
_JOINED = records.outerjoin(vectors, (V.id == R.id) & (V.model == bindparam("name")))
_LATER = (R.scope == bindparam("scope"), R.seq > bindparam("after"), ~R.hidden)
_STORED = select(R.seq, V.vector).select_from(_JOINED).where(*_LATER, V.id.is_not(None)).order_by(R.seq)
_LACKING = select(R.id).select_from(_JOINED).where(~R.hidden, V.id.is_(None))
_LACKING_LATER = _LACKING.where(*_LATER).order_by(R.seq)
_LACKING_AMONG = _LACKING.add_columns(R.speaker, R.text).where(R.id.in_(IDS))
_NEWEST = select(func.max(R.seq)).where(*_LATER)
_SCOPES = select(R.scope).distinct().order_by(R.scope)


def lacking(tx: Tx, model: str, scope: str, after: int = 0) -> list[str]:
    """The ids of the records in just that scope, after that number, that have no vector. Episodes need none."""
    return [row.id for row in tx.all(_LACKING_LATER, name=model, scope=scope, after=after)]


def texts_to_embed(tx: Tx, model: str, ids: Collection[str]) -> dict[str, str]:
    return {row.id: spoken(row) for row in tx.among(_LACKING_AMONG, ids, name=model)}


def add(tx: Tx, model: str, made: Mapping[str, bytes]) -> None:
    """A record that was erased or embedded meanwhile is passed over."""
    new = [{"id": id, "model": model, "vector": made[id]} for id in texts_to_embed(tx, model, made)]
    tx.many(vectors.insert(), new)


def stored(tx: Tx, model: str, scope: str, after: int) -> Sequence[tuple[int, bytes]]:
    """The stored vectors, each with its record's number, oldest first."""
    return [(row.seq, row.vector) for row in tx.all(_STORED, name=model, scope=scope, after=after)]


def newest(tx: Tx, scope: str, after: int) -> int:
    return int(tx.run(_NEWEST, scope=scope, after=after).scalar() or after)


def size(tx: Tx, model: str) -> int | None:
    """How many numbers the model's stored vectors have."""
    found = tx.run(select(func.length(V.vector)).where(V.model == model).limit(1)).scalar()
    return found and int(found) // 4


def scopes(tx: Tx, within: str | None) -> list[str]:
    """The scopes that hold records."""
    return [row.scope for row in tx.all(_SCOPES.where(under(R.scope, within)) if within else _SCOPES)]


def count(tx: Tx) -> int:
    return int(tx.run(select(func.count()).select_from(vectors)).scalar() or 0)
