"""The search index: BM25 over the full-text index, then optional embeddings and a reranker. It owns `vectors`."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

from sqlalchemy import Text, cast, column, func, select, text
from sqlalchemy.dialects.postgresql import ARRAY

from ..board import moment, needs_extra, visible_from
from ..store import IDS, AnyRow, Database, Tx
from ..store.records import Condition, R, Where, conditions
from ..store.tables import records, vectors
from ._policies import Policies, Retrieval, retained
from ._terms import prefix, query_terms, terms

_COLUMNS = (R.id, R.seq, R.type, R.scope, R.source, R.turn, R.speaker, R.at, R.importance, R.length, R.hidden)
_MAX_TERMS = 64
_POOL = 50
_SATURATION = 0.8
# Length counts against a record only past this many times the mean: short turns seldom hold the facts.
_LONG = 4
# In a conversation the answer often lies a turn or two from the words of the question.
_CONTEXT = {-2: 0.25, -1: 0.5, 0: 1.0, 1: 0.5, 2: 0.25}
_SOURCE_SHARE = 0.3
_NAMED_BOOST = 2
_FIRST_PERSON = frozenset({"i", "my", "mine", "myself"})
_MONTHS = "january february march april may june july august september october november december"
_DATE = re.compile(rf"\b({'|'.join(_MONTHS.split())})\b(?:[ ,]+\d\d?(?:st|nd|rd|th)?\b)?(?:[ ,]+(\d{{4}}))?")
_DENSE_SHARE = 0.3
_RERANK_SHARE = 0.3

Scored = dict[str, tuple[float, AnyRow]]


def rank(
    db: Database,
    query: str,
    scope: str,
    where: Sequence[Where],
    limit: int,
    policies: Policies,
    models: Retrieval,
    least: int,
    asker: str | None = None,
) -> list[str]:
    """Ids, best first. No record under the authority `least` has any bearing on their order."""
    asked = query_terms(query)[:_MAX_TERMS]
    if not asked:
        return []
    with db.read() as tx:
        scored, now = _lexical(tx, asked, scope, where, limit, least), tx.now
    if models.embed:
        scored = _blend(scored, _dense(db, query, where, models), _DENSE_SHARE)
    named, dates = set(asked), _DATE.findall(query.casefold())
    meant = asker if _FIRST_PERSON.intersection(re.findall(r"\w+", query.casefold())) else None

    def best(scores: Scored) -> list[str]:
        def key(id: str) -> tuple[float, int]:
            score, row = scores[id]
            return -score * _weight(row, named, meant, dates, now, policies), -row.seq

        return sorted(scores, key=key)

    order = best(scored)
    if models.rerank and order:
        pool = {id: scored[id] for id in order[: max(_POOL, limit)]}
        texts = _texts(db, list(pool))
        judged = zip(texts, models.rerank(query, list(texts.values())), strict=True)
        order = best(_blend(pool, {id: (float(score), pool[id][1]) for id, score in judged}, _RERANK_SHARE))
    return order


def _lexical(tx: Tx, asked: list[str], scope: str, where: Sequence[Where], limit: int, least: int) -> Scored:
    scopes = visible_from(scope)
    wanted = {prefix(one) + term: term for one in scopes for term in asked}
    narrowed, values = conditions(tx, *where)
    rows = tx.all(select(*_COLUMNS, R.terms).where(_contains(tx, list(wanted)), *narrowed), **values)
    if not rows:
        return {}
    counted = narrowed if least else [R.scope.in_(scopes)]
    total, mean = tx.all(select(func.count(), func.avg(R.length)).where(*counted), **values)[0]
    turns_at = _turns_at(tx, {row.source for row in rows if row.turn}, scopes, least) if least else {}
    rows = _renumbered(rows, turns_at)
    counts = {row.id: Counter(wanted[term] for term in row.terms.split() if term in wanted) for row in rows}
    spread = Counter(term for found in counts.values() for term in found)
    rarity = {term: math.log(1 + (total - n + 0.5) / (n + 0.5)) for term, n in spread.items()}
    # A speaker's name mostly occurs in what others say to them. `_weight` favours what they said instead.
    for term in rarity.keys() & {
        term for name in {row.speaker for row in rows} for term in terms(name or "")
    }:
        rarity[term] *= 0.1

    nearby: dict[Any, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for row in rows:
        around = [(_place(row, step), share) for step, share in _CONTEXT.items()]
        for place, share in [*around, ((row.source, row.scope), 1.0)] if row.turn else [(row.id, 1.0)]:
            for term, n in counts[row.id].items():
                nearby[place][term] += share * n

    def weigh(found: dict[str, float], length: float = 0) -> float:
        norm = _SATURATION * max(1, length / (_LONG * float(mean or 1)))
        return sum(rarity[term] * n / (n + norm) for term, n in found.items())

    # A turn also gains from its whole source being about the query. A memory is a source of its own.
    sources = {
        place: weigh(nearby.pop(place)) for place in {(row.source, row.scope) for row in rows if row.turn}
    }

    def score(place: Any, length: float = 0) -> float:
        own = weigh(nearby[place], length)
        return own + _SOURCE_SHARE * (sources[place[:2]] if isinstance(place, tuple) else own)

    found = {row.id: row for row in rows}
    # With room for every match, the matches are the answer; neighbours compete only for a crowded list.
    if len(rows) > limit:
        turns = [place for place in nearby if isinstance(place, tuple)]
        places = set(sorted(turns, key=lambda place: (-score(place), place))[: 4 * max(limit, _POOL)])
        if least:
            ids = [id for id, place in turns_at.items() if place in places]
            near = _renumbered(
                tx.among(select(*_COLUMNS).where(R.id.in_(IDS), *narrowed), ids, **values), turns_at
            )
        else:
            around_them = (R.source.in_({p[0] for p in places}), R.turn.in_({p[2] for p in places}))
            near = tx.all(select(*_COLUMNS).where(*around_them, *narrowed), **values)
        found |= {row.id: row for row in near if _place(row) in places}
    return {id: (score(_place(row), row.length), row) for id, row in found.items()}


def _turns_at(tx: Tx, sources: set[str], scopes: list[str], least: int) -> dict[str, tuple[str, str, int]]:
    """Each turn's place in its source once the weaker turns are left out, so that those cannot part neighbours."""
    number = func.row_number().over(partition_by=(R.source, R.scope), order_by=R.turn)
    query = select(R.id, R.source, R.scope, number).where(
        R.source.in_(IDS), R.scope.in_(scopes), R.turn.is_not(None), R.authority >= least
    )
    return {id: (source, scope, turn) for id, source, scope, turn in tx.among(query, sources)}


def _renumbered(rows: Sequence[AnyRow], places: dict[str, tuple[str, str, int]]) -> Sequence[Any]:
    return [
        SimpleNamespace(**row._asdict() | {"turn": places[row.id][2]}) if row.id in places else row
        for row in rows
    ]


def _place(row: AnyRow, step: int = 0) -> Any:
    return (row.source, row.scope, row.turn + step) if row.turn else row.id


def _contains(tx: Tx, any_of: list[str]) -> Condition:
    if tx.sqlite:
        match = text("SELECT rowid FROM record_terms WHERE record_terms MATCH :terms")
        return R.seq.in_(
            match.bindparams(terms=" OR ".join(f'"{t}"' for t in any_of)).columns(column("rowid"))
        )
    return func.string_to_array(R.terms, text("' '")).bool_op("&&")(cast(any_of, ARRAY(Text)))


def _weight(
    row: AnyRow,
    asked: set[str],
    asker: str | None,
    dates: list[tuple[str, str]],
    now: float,
    policies: Policies,
) -> float:
    age = max(now - row.at, 0)
    weight: float = (0.5 + row.importance) * (1 + 0.05 * 0.5 ** (age / (30 * 86400)))
    if row.speaker and (row.speaker == asker or not asked.isdisjoint(terms(row.speaker))):
        weight *= _NAMED_BOOST
    if dates:
        at = moment(row.at)
        if any(
            _MONTHS.split()[at.month - 1] == month and year in ("", str(at.year)) for month, year in dates
        ):
            weight *= _NAMED_BOOST
    return weight * retained(policies, row, now)


def _blend(first: Scored, second: Scored, share: float) -> Scored:
    blended: Scored = {}
    for scores, part in ((first, 1 - share), (second, share)):
        values = [score for score, _ in scores.values()] or [0]
        low, span = min(values), max(values) - min(values)
        for id, (score, row) in scores.items():
            blended[id] = (blended.get(id, (0, row))[0] + part * ((score - low) / span if span else 1), row)
    return blended


def _texts(db: Database, ids: list[str]) -> dict[str, str]:
    with db.read() as tx:
        rows = tx.among(select(R.id, R.speaker, R.text).where(R.id.in_(IDS)).order_by(R.seq), ids)
    return {row.id: f"{row.speaker}: {row.text}" if row.speaker else row.text for row in rows}


def _dense(db: Database, query: str, where: Sequence[Where], models: Retrieval) -> Scored:
    """Compares the query with every record that passes the filters, embedding each on first need."""
    with needs_extra("embeddings"):
        import numpy

    assert models.embed
    joined = records.outerjoin(vectors, (vectors.c.id == R.id) & (vectors.c.model == models.name))
    with db.read() as tx:
        narrowed, values = conditions(tx, *where)
        rows = tx.all(select(*_COLUMNS, vectors.c.vector).select_from(joined).where(*narrowed), **values)
    stored = {row.id: row.vector for row in rows if row.vector}
    if texts := _texts(db, [row.id for row in rows if not row.vector]):
        made = numpy.asarray(models.embed(list(texts.values())), dtype="<f4")
        stored |= {id: vector.tobytes() for id, vector in zip(texts, made, strict=True)}
        with db.write(rows[0].scope) as tx:
            lacking = select(R.id).select_from(joined).where(R.id.in_(IDS), vectors.c.id.is_(None))
            new = [
                {"id": r.id, "model": models.name, "vector": stored[r.id]} for r in tx.among(lacking, texts)
            ]
            tx.many(vectors.insert(), new)
    if not (rows := [row for row in rows if row.id in stored]):
        return {}
    matrix = numpy.frombuffer(b"".join(stored[row.id] for row in rows), dtype="<f4").reshape(len(rows), -1)
    scores = matrix @ numpy.asarray(models.embed([query]))[0] / (numpy.linalg.norm(matrix, axis=1) + 1e-9)
    return {
        rows[n].id: (float(scores[n]), rows[n]) for n in numpy.argsort(-scores, kind="stable")[: 4 * _POOL]
    }


def count_vectors(tx: Tx) -> int:
    return int(tx.run(select(func.count()).select_from(vectors)).scalar() or 0)
