"""The `totals` table: how many records and words each part of the search index holds, at each authority.

Ranking needs both, and counting them for each search would take as long as the scope is large.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from sqlalchemy import bindparam, func, select, text

from ._database import Tx
from .tables import totals
from .terms import part, shelf_of

T = totals.c
_ADD = text(
    "INSERT INTO totals (part, authority, records, words, erased) "
    "VALUES (:part, :authority, :records, :words, :erased) "
    "ON CONFLICT (part, authority) DO UPDATE SET records = totals.records + excluded.records, "
    "words = totals.words + excluded.words, erased = totals.erased + excluded.erased"
)
_SUMS = select(func.sum(T.records), func.sum(T.words), func.sum(T.erased)).where(
    T.part.in_(bindparam("parts", expanding=True)), T.authority >= bindparam("least")
)
_LEVELS = (
    select(T.authority)
    .where(T.part.in_(bindparam("parts", expanding=True)), T.records > 0)
    .distinct()
    .order_by(T.authority.desc())
)


class Totals(NamedTuple):
    """Records count in any state, until they are erased."""

    records: int
    words: int
    erased: int


def add(tx: Tx, rows: Iterable[Any], sign: int = 1, *, erased: bool = False) -> None:
    """Count these records, or with a `sign` of -1 stop counting them."""
    lengths = defaultdict(list)
    for row in rows:
        lengths[part(row.scope, shelf_of(row.type, row.hidden)), row.authority].append(row.length)
    changes = [
        {
            "part": where,
            "authority": authority,
            "records": sign * len(found),
            "words": sign * sum(found),
            "erased": len(found) if erased else 0,
        }
        for (where, authority), found in sorted(lengths.items())
    ]
    tx.many(_ADD, changes)


def of(tx: Tx, parts: Sequence[str], least: int = 0) -> Totals:
    """Of the records that have at least that authority."""
    return Totals(*(int(total or 0) for total in tx.all(_SUMS, parts=parts, least=least)[0]))


def authorities(tx: Tx, parts: Sequence[str]) -> list[int]:
    """Those that some record in these parts has, strongest first."""
    return [row.authority for row in tx.all(_LEVELS, parts=parts)]
