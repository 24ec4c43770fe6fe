"""An HNSW index over the `vectors` table, where PostgreSQL has the pgvector extension.

Each model gets a table, since a column of vectors has one size. It is only a copy, and is filled again if dropped.
"""

import struct
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from sqlalchemy import Float, bindparam, column, literal_column, select, table, text
from sqlalchemy.exc import DBAPIError

from ..board import digest
from ._database import Tx
from ._dialects import POSTGRES
from ._where import R, Shape, Where, bound, conditions
from .tables import records

_MOST_DIMENSIONS = 2000
_OLDEST = [0, 8]
"""The first that goes on searching when filters turn down what it has found."""
_PAGE = 2000
_SEARCH_WIDELY = text(
    "SELECT set_config('hnsw.ef_search', '200', true), set_config('hnsw.iterative_scan', 'relaxed_order', true)"
)


def _table(model: str) -> str:
    return f"vectors_{digest(model)[:16]}"


def prepare(tx: Tx, model: str, dimensions: int) -> str | None:
    """Make the model's table. Returns the reason if pgvector cannot be used."""
    if dimensions > _MOST_DIMENSIONS:
        return f"it indexes vectors of at most {_MOST_DIMENSIONS:,} numbers"
    name = _table(model)
    if tx.run(text("SELECT to_regclass(:name)"), name=name).scalar():
        return None
    try:
        with tx.connection.begin_nested():
            tx.run(text("CREATE EXTENSION IF NOT EXISTS vector"))
            version = str(
                tx.run(text("SELECT extversion FROM pg_extension WHERE extname = 'vector'")).scalar()
            )
            if [int(number) for number in version.split(".")[:2]] < _OLDEST:
                return f"it is version {version}, and 0.8 is needed"
            key = "seq bigint PRIMARY KEY REFERENCES records (seq) ON DELETE CASCADE"
            tx.run(text(f"CREATE TABLE {name} ({key}, embedding vector({dimensions:d}) NOT NULL)"))
    except DBAPIError as error:
        return str(error.orig).partition("\n")[0]
    return None


def copy_vectors(tx: Tx, model: str, scope: str, after: int, ids: list[str] | None) -> None:
    """Bring the table up to date with the scope's records after that number, or only with those `ids`."""
    name = _table(model)
    lacking = text(
        "SELECT seq FROM records JOIN vectors USING (id) WHERE model = :model AND scope = :scope AND seq > :after "
        f"AND NOT hidden AND NOT EXISTS (SELECT FROM {name} WHERE {name}.seq = records.seq)"
        + ("" if ids is None else " AND id = ANY(:ids)")
    )
    stored = text(
        "SELECT seq, vector FROM records JOIN vectors USING (id) WHERE model = :model AND seq = ANY(:seqs)"
    )
    insert = text(
        f"INSERT INTO {name} SELECT seq, CAST(embedding AS vector) "
        "FROM unnest(CAST(:seqs AS bigint[]), CAST(:embeddings AS text[])) AS new (seq, embedding) "
        "ON CONFLICT DO NOTHING"
    )
    seqs = [row.seq for row in tx.all(lacking, model=model, scope=scope, after=after, ids=ids)]
    for start in range(0, len(seqs), _PAGE):
        rows = tx.all(stored, model=model, seqs=seqs[start : start + _PAGE])
        tx.run(insert, seqs=[row.seq for row in rows], embeddings=[_literal(row.vector) for row in rows])
    # Until it has counted the new rows, PostgreSQL would plan as if the tables were empty.
    if len(seqs) >= _PAGE:
        tx.run(text(f"ANALYZE records, {name}"))


def build_index(tx: Tx, model: str) -> None:
    """Call it after `copy_vectors`: an index over many rows is built much faster than they are added to one."""
    name = _table(model)
    if not tx.run(text("SELECT to_regclass(:name)"), name=f"{name}_nearest").scalar():
        # A parallel build would ask for all that as shared memory, of which a container has only 64 MB.
        tx.run(text("SET LOCAL maintenance_work_mem = '512MB'"))
        tx.run(text("SET LOCAL max_parallel_maintenance_workers = 0"))
        tx.run(
            text(
                f"CREATE INDEX IF NOT EXISTS {name}_nearest ON {name} USING hnsw (embedding vector_cosine_ops)"
            )
        )


def nearest(
    tx: Tx, model: str, vector: bytes, where: Sequence[Where], limit: int, *, exact: bool
) -> dict[int, float]:
    """The cosine similarity of the nearest records that meet every `Where`, by their numbers."""
    shape, values = bound(where)
    if not exact:
        tx.run(_SEARCH_WIDELY)
    rows = tx.all(_nearest(_table(model), shape, exact), query=_literal(vector), most=limit, **values)
    return {row.seq: 1 - row.distance for row in rows}


@lru_cache(maxsize=256)
def _nearest(name: str, shape: Shape, exact: bool) -> Any:
    copies = table(name, column("seq"), column("embedding"))
    query = text("CAST(:query AS vector)")
    distance = copies.c.embedding.op("<=>", return_type=Float)(query)
    # PostgreSQL uses the index only when the order is the bare distance.
    order = (distance + literal_column("0"), R.seq.desc()) if exact else (distance,)
    return (
        select(R.seq, distance.label("distance"))
        .select_from(copies.join(records, R.seq == copies.c.seq))
        .where(*conditions(shape, POSTGRES))
        .order_by(*order)
        .limit(bindparam("most"))
    )


def _literal(vector: bytes) -> str:
    numbers = struct.unpack(f"<{len(vector) // 4}f", vector)
    return f"[{','.join(['%.7g'] * len(numbers)) % numbers}]"
