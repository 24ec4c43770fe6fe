"""The full-text index: FTS5 on SQLite, and GIN on PostgreSQL. It says where terms occur, and ranks nothing.

FTS5's own `bm25()` is not used. Its statistics count every record, so weak ones would reorder strong ones.
"""

from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from sqlalchemy import bindparam, func, select

from ._database import IDS, Tx
from ._dialects import Dialect
from ._where import R, Shape, Where, bound, conditions
from .tables import records

_NEWEST = select(func.max(R.seq))
_TURNS = (
    select(R.seq)
    .where(R.source == bindparam("source"), R.scope == bindparam("scope"), R.turn.is_not(None))
    .where(R.authority >= bindparam("least"))
    .order_by(R.turn)
)
_TEXTS = select(R.seq, R.speaker, R.text).where(R.seq.in_(IDS))
_CENTRE = records.alias()
_NEAR = records.alias()
_AROUND = (
    select(_NEAR.c.seq)
    .distinct()
    .where(
        _CENTRE.c.seq.in_(IDS),
        _NEAR.c.source == _CENTRE.c.source,
        _NEAR.c.scope == _CENTRE.c.scope,
        _NEAR.c.turn.between(_CENTRE.c.turn - bindparam("reach"), _CENTRE.c.turn + bindparam("reach")),
    )
)


class Hit(NamedTuple):
    """What ranking knows of a record."""

    seq: int
    id: str
    type: str | None
    hidden: bool
    scope: str
    source: str
    turn: int | None
    speaker: str | None
    at: float
    importance: float
    length: int


def newest(tx: Tx) -> int:
    return int(tx.run(_NEWEST).scalar() or 0)


def add_between(tx: Tx, after: int, last: int = 2**63 - 1) -> None:
    """Index the records with these numbers. PostgreSQL does so by itself."""
    if tx.dialect.index_new_records is not None:
        tx.run(tx.dialect.index_new_records, seq=after, last=last)


def occurrences(tx: Tx, terms: Sequence[str]) -> dict[str, str]:
    """For each term that occurs, the numbers of its records with commas between: one for each time that it does."""
    rows = tx.all(tx.dialect.term_occurrences, terms=tx.dialect.as_list(terms))
    return {row.term: row.seqs for row in rows}


def hits(tx: Tx, seqs: Collection[int], where: Sequence[Where]) -> list[Any]:
    """The records among `seqs` that meet every `Where`, with the fields of a `Hit`."""
    shape, values = bound(where)
    return tx.among(_among(shape, tx.dialect, Hit._fields), seqs, **values)


def passing(tx: Tx, seqs: Collection[int], where: Sequence[Where]) -> list[int]:
    shape, values = bound(where)
    return [row[0] for row in tx.among(_among(shape, tx.dialect, ("seq",)), seqs, **values)]


@lru_cache(maxsize=256)
def _among(shape: Shape, dialect: Dialect, columns: tuple[str, ...]) -> Any:
    return select(*(R[name] for name in columns)).where(R.seq.in_(IDS), *conditions(shape, dialect))


def turns(tx: Tx, source: str, scope: str, least: int) -> list[int]:
    """The numbers of a source's observations that have at least that authority, in order."""
    return [row[0] for row in tx.all(_TURNS, source=source, scope=scope, least=least)]


def around(tx: Tx, seqs: Collection[int], reach: int) -> set[int]:
    """The numbers of these observations, and of those that many turns or fewer away in their sources."""
    return {row[0] for row in tx.among(_AROUND, seqs, reach=reach)}


def texts(tx: Tx, seqs: Collection[int]) -> dict[int, str]:
    """What a model reads of each record."""
    return {row.seq: spoken(row) for row in tx.among(_TEXTS, seqs)}


def spoken(row: Any) -> str:
    return f"{row.speaker}: {row.text}" if row.speaker else str(row.text)
