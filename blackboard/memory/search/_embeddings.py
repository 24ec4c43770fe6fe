"""Make a vector for each record when it is written, and find the records that are nearest to a query."""

import logging
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy

from ...board import InputError, ModelError, visible_from
from ...store import EVERYWHERE, Database, Tx, Where, index, pgvector, terms, totals, vectors
from ...store.records import StoredRecord
from ...store.totals import Totals
from .._policies import Progress

log = logging.getLogger("blackboard.memory")

Embed = Callable[[Sequence[str]], Any]
_NONE = Totals(0, 0, 0)
_BATCH = 64
_WORTH_A_WARNING = 200
_WORTH_AN_INDEX = 2000
_MOST_CACHED_BYTES = 512 * 2**20


@dataclass(frozen=True)
class _Known:
    """A scope whose records up to the number `newest` all have vectors. Without pgvector, it holds them."""

    totals: Totals = _NONE
    newest: int = 0
    seqs: Any = None
    matrix: Any = None


class Embeddings:
    def __init__(self, db: Database, model: str, embed: Embed, embed_query: Embed | None) -> None:
        self._db = db
        self._model = model
        self._for_records = embed
        self._for_queries = embed_query or embed
        self._known: dict[str, _Known] = {}
        self._lock = threading.Lock()
        self._size: int | None = None
        self._pgvector: bool | None = None if db.dialect.has_extensions else False

    def add_new(self, new: Sequence[StoredRecord], progress: Progress | None = None) -> None:
        """For records that have just been committed. They are safe, so a failure here must not fail their write."""
        new = [row for row in new if not row.hidden]
        by_scope = defaultdict(list)
        for row in new:
            by_scope[row.scope].append(row.id)
        try:
            self._add([row.id for row in new], progress, {row.scope.partition("/")[0] for row in new})
            for scope, ids in by_scope.items():
                self._copy_to_pgvector(scope, ids=ids)
        except Exception as error:
            log.warning(
                "New records (%d) were stored without vectors, since the embedder raised %r. "
                "`rt.memory.embed()` or the next search makes them.",
                len(new),
                error,
            )

    def add_all(self, within: str | None, progress: Progress | None) -> int:
        with self._db.read() as tx:
            scopes = vectors.scopes(tx, within)
            lacking = [id for scope in scopes for id in vectors.lacking(tx, self._model, scope)]
        self._add(lacking, progress, {scope.partition("/")[0] for scope in scopes})
        for scope in scopes:
            self._copy_to_pgvector(scope)
        return len(lacking)

    def nearest(
        self, query: str, scopes: Sequence[str], where: Sequence[Where], limit: int, least: int
    ) -> dict[int, float]:
        """The cosine similarity of the nearest records, by their numbers. It is exact if `least` is set."""
        [vector] = self._embed(self._for_queries, [query])
        known = [self._caught_up(one) for one in scopes]
        with self._db.read() as tx:
            if not self._pgvector:
                return _scan(tx, known, vector, where, limit)
            # Weak records shape an approximate index, and with it which strong ones it finds.
            if not least and sum(one.totals.records for one in known) >= _WORTH_AN_INDEX:
                found = pgvector.nearest(tx, self._model, vector.tobytes(), where, limit, exact=False)
                if len(found) == limit:
                    return found
            return pgvector.nearest(tx, self._model, vector.tobytes(), where, limit, exact=True)

    def _caught_up(self, scope: str) -> _Known:
        known = self._known.get(scope, _Known())
        with self._db.read() as tx:
            now = _totals(tx, scope)
            if now == known.totals:
                return known
            if now.erased != known.totals.erased:
                known = _Known()
            newest = vectors.newest(tx, scope, known.newest)
            lacking = vectors.lacking(tx, self._model, scope, known.newest)
        if len(lacking) > _WORTH_A_WARNING:
            log.warning(
                "This search must first embed %d records in %s. To do that ahead of time, run "
                "`blackboard memory embed` or `rt.memory.embed()`.",
                len(lacking),
                scope,
            )
        self._add(lacking, None, {scope.partition("/")[0]})
        if not self._copy_to_pgvector(scope, known.newest):
            with self._db.read() as tx:
                rows = [
                    row for row in vectors.stored(tx, self._model, scope, known.newest) if row[0] <= newest
                ]
            known = _with(known, rows)
        return self._remember(scope, replace(known, totals=now, newest=newest))

    def _remember(self, scope: str, known: _Known) -> _Known:
        """The scopes that were loaded longest ago make room."""
        with self._lock:
            self._known.pop(scope, None)
            held = sum(one.matrix.nbytes for one in self._known.values() if one.matrix is not None)
            while held > _MOST_CACHED_BYTES:
                dropped = self._known.pop(next(iter(self._known)))
                held -= 0 if dropped.matrix is None else dropped.matrix.nbytes
            self._known[scope] = known
        return known

    def _add(self, ids: Sequence[str], progress: Progress | None, tenants: set[str]) -> None:
        for start in range(0, len(ids), _BATCH):
            with self._db.read() as tx:
                texts = vectors.texts_to_embed(tx, self._model, ids[start : start + _BATCH])
            if texts:
                made = {
                    id: one.tobytes()
                    for id, one in zip(texts, self._embed(self._for_records, [*texts.values()]), strict=True)
                }
                with self._db.write(min(tenants) if len(tenants) == 1 else EVERYWHERE) as tx:
                    vectors.add(tx, self._model, made)
            if progress:
                progress(min(start + _BATCH, len(ids)), len(ids))

    def _embed(self, function: Embed, texts: list[str]) -> Any:
        made = function(texts)
        try:
            made = numpy.asarray(made, dtype="<f4")
        except (TypeError, ValueError):
            made = numpy.empty(0)
        if made.ndim != 2 or len(made) != len(texts) or not made.size or not numpy.isfinite(made).all():
            raise ModelError(
                f"The embedder {self._model!r} did not return {len(texts)} lists of finite numbers, all of one "
                "length. Have `embed` return one for each text."
            )
        if self._size is None:
            with self._db.read() as tx:
                self._size = vectors.size(tx, self._model) or made.shape[1]
        if made.shape[1] != self._size:
            raise InputError(
                f"The embedder makes vectors of {made.shape[1]} numbers, and those stored under the name "
                f"{self._model!r} have {self._size}. Give each model its own Retrieval(name=)."
            )
        return _unit(made)

    def _copy_to_pgvector(self, scope: str, after: int = 0, ids: list[str] | None = None) -> bool:
        """False if pgvector is not in use."""
        if self._pgvector is None:
            with self._db.write(EVERYWHERE) as tx:
                if (size := self._size or vectors.size(tx, self._model)) is None:
                    return False
                if reason := pgvector.prepare(tx, self._model, size):
                    log.warning("Searches will scan every vector, since pgvector cannot be used: %s.", reason)
            self._pgvector = reason is None
        if self._pgvector:
            with self._db.write(scope) as tx:
                pgvector.copy_vectors(tx, self._model, scope, after, ids)
                large = sum(_totals(tx, one).records for one in visible_from(scope)) >= _WORTH_AN_INDEX
            if large:
                with self._db.write(None) as tx:
                    pgvector.build_index(tx, self._model)
        return self._pgvector


def _totals(tx: Tx, scope: str) -> Totals:
    return totals.of(tx, [terms.part(scope, "observations"), terms.part(scope, "memories")])


def _unit(matrix: Any) -> Any:
    return (matrix / numpy.maximum(numpy.linalg.norm(matrix, axis=1, keepdims=True), 1e-12)).astype("<f4")


def _with(known: _Known, rows: Sequence[tuple[int, bytes]]) -> _Known:
    if not rows:
        return known
    seqs = numpy.array([seq for seq, _ in rows])
    matrix = _unit(numpy.frombuffer(b"".join(vector for _, vector in rows), "<f4").reshape(len(rows), -1))
    if known.matrix is not None:
        seqs = numpy.concatenate([known.seqs, seqs])
        matrix = numpy.concatenate([known.matrix, matrix])
    return replace(known, seqs=seqs, matrix=matrix)


def _scan(
    tx: Tx, known: Sequence[_Known], vector: Any, where: Sequence[Where], limit: int
) -> dict[int, float]:
    if not (known := [one for one in known if one.matrix is not None]):
        return {}
    seqs = numpy.concatenate([one.seqs for one in known])
    # Unlike `@`, this rounds each row alike wherever it lies, so a weak record cannot break a tie.
    similarity = numpy.concatenate([numpy.einsum("ij,j->i", one.matrix, vector) for one in known])
    order = numpy.lexsort((-seqs, -similarity))
    found = dict[int, float]()
    start = 0
    size = 2 * limit
    while len(found) < limit and start < len(order):
        page = order[start : start + size]
        scored = dict(zip(seqs[page].tolist(), similarity[page].tolist(), strict=True))
        passing = set(index.passing(tx, scored, where))
        found |= {seq: score for seq, score in scored.items() if seq in passing}
        start = start + size
        size = 4 * size
    return dict([*found.items()][:limit])
