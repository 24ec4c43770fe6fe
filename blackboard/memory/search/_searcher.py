"""Put the records that match a query in order: by their words, by who said them and when, and by any models."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from ...board import Authority, InputError, ModelError, moment
from ...store import Database, Where, index, terms, totals
from ...store.index import Hit
from ...store.records import StoredRecord
from .._policies import Policies, Progress, Retrieval, retained

if TYPE_CHECKING:
    from ._embeddings import Embeddings

_NEAREST = 100
_RERANKED = 30
_RERANK_SHARE = 0.3
_NAMED_BOOST = 2
_FIRST_PERSON = frozenset({"i", "me", "my", "mine", "myself"})
_MONTHS = ("january february march april may june july august september october november december").split()  # noqa: SIM905
_DATE = re.compile(rf"(\w+ +)?\b({'|'.join(_MONTHS)})\b([ ,]+\d\d?(?:st|nd|rd|th)?\b)?(?:[ ,]+(\d{{4}})\b)?")
_BEFORE_A_MONTH = re.compile(r"(in|of|on|during|since|from|until|last|this|early|late|\d\w*) +")


class Search:
    """A runtime's memory search. NumPy is imported only when it is first needed, since that takes a while."""

    def __init__(self, db: Database, policies: Policies, models: Retrieval) -> None:
        self._db = db
        self.policies = policies
        self._models = models
        if models.embed:
            db.after_new_records = self.embed_new

    @cached_property
    def _embeddings(self) -> "Embeddings":
        from ._embeddings import Embeddings

        if self._models.embed is None:
            raise InputError(
                "There is no embedder. Pass Runtime(retrieval=local_models()), or set `embedder` in blackboard.toml."
            )
        return Embeddings(self._db, self._models.name, self._models.embed, self._models.embed_query)

    @property
    def has_models(self) -> bool:
        return bool(self._models.embed or self._models.rerank)

    def embed_new(self, new: Sequence[StoredRecord], progress: Progress | None = None) -> None:
        if self._models.embed:
            self._embeddings.add_new(new, progress)

    def embed_all(self, within: str | None, progress: Progress | None) -> int:
        return self._embeddings.add_all(within, progress)

    def ranked(
        self,
        query: str,
        scopes: Sequence[str],
        where: Sequence[Where],
        limit: int,
        least: int,
        asker: str | None = None,
        *,
        by_meaning: bool = True,
    ) -> Iterator[list[str]]:
        """Ids, best first. No record under the authority `least` has any bearing on their order.

        The first list is nearly always enough. Ask for the next if too many of it have lost their keys.
        """
        from ._scores import scored

        if not (words := terms.query_words(query)):
            return
        asked = terms.query_terms(words)
        parts = [terms.part(one, shelf) for one in scopes for shelf in _shelves(where)]
        near = {}
        if self._models.embed and by_meaning:
            near = self._embeddings.nearest(query, scopes, where, max(_NEAREST, limit), least)
        meant = asker if _FIRST_PERSON.intersection(words) else None
        given: set[str] = set()
        more = True
        while more:
            with self._db.read() as tx:
                hits, scores, more = scored(tx, asked, parts, where, least, limit, near)
            weight = self._weigher(query, set(asked), meant, tx.now)
            order = _best_first(hits, scores, weight)
            if self._models.rerank and order and by_meaning:
                order = self._reranked(query, order, max(_RERANKED, limit), weight)
            ids = [hit.id for hit, _ in order if hit.id not in given]
            yield ids
            given.update(ids)
            limit = 8 * max(limit, 10)

    def strongest(
        self, query: str, scopes: Sequence[str], where: Sequence[Where], limit: int, asker: str | None
    ) -> list[str]:
        """The best few matches of owners, and of members, for which a search keeps places among weaker ones."""
        parts = [terms.part(one, shelf) for one in scopes for shelf in _shelves(where)]
        with self._db.read() as tx:
            levels = totals.authorities(tx, parts)
        places = (limit + 3) // 5
        found: list[str] = []
        for level in (level for level in levels[:-1] if level >= Authority.MEMBER and places):
            strong = [*where, Where(min_authority=level)]
            found += next(self.ranked(query, scopes, strong, places, level, asker, by_meaning=False), [])[
                :places
            ]
        return list(dict.fromkeys(found))[: limit // 2]

    def _weigher(self, query: str, asked: set[str], asker: str | None, now: float) -> Callable[[Hit], float]:
        """What counts apart from the words: importance, age, and a speaker or a month that the query names."""
        months = _months_in(query)
        policies = self.policies

        def weight(hit: Hit) -> float:
            found: float = (0.5 + hit.importance) * (1 + 0.05 * 0.5 ** (max(now - hit.at, 0) / (30 * 86400)))
            if hit.speaker and (hit.speaker == asker or not asked.isdisjoint(_name(hit.speaker))):
                found *= _NAMED_BOOST
            if months and not months.isdisjoint([((at := moment(hit.at)).month, at.year), (at.month, None)]):
                found *= _NAMED_BOOST
            return found * retained(policies, hit, now)

        return weight

    def _reranked(
        self, query: str, order: list[tuple[Hit, float]], size: int, weight: Callable[[Hit], float]
    ) -> list[tuple[Hit, float]]:
        assert self._models.rerank
        with self._db.read() as tx:
            texts = index.texts(tx, [hit.seq for hit, _ in order[:size]])
        if not (first := [(hit, score) for hit, score in order[:size] if hit.seq in texts]):
            return order[size:]
        judged = [float(score) for score in self._models.rerank(query, [texts[hit.seq] for hit, _ in first])]
        if len(judged) != len(first):
            raise ModelError(
                f"The reranker gave {len(judged)} scores for {len(first)} texts. It must give one each."
            )
        before = _from_0_to_1([score * weight(hit) for hit, score in first])
        blended = [
            (1 - _RERANK_SHARE) * old + _RERANK_SHARE * new
            for old, new in zip(before, _from_0_to_1(judged), strict=True)
        ]
        return _best_first([hit for hit, _ in first], blended, lambda _: 1) + order[size:]


def _best_first(
    hits: Sequence[Hit], scores: Sequence[float], weight: Callable[[Hit], float]
) -> list[tuple[Hit, float]]:
    return sorted(zip(hits, scores, strict=True), key=lambda one: (-one[1] * weight(one[0]), -one[0].seq))


def _from_0_to_1(scores: Sequence[float]) -> list[float]:
    low = min(scores)
    high = max(scores)
    return [(score - low) / ((high - low) or 1) for score in scores]


def _shelves(where: Sequence[Where]) -> list[terms.Shelf]:
    """The parts of a scope's index that can hold what the filters let through."""
    given = {name for one in where for name, value in one.items() if value}
    if "observations" in given:
        return ["observations"]
    shelves: list[terms.Shelf] = ["memories"] if given & {"type", "types"} else ["observations", "memories"]
    return shelves if "unhidden" in given else [*shelves, "hidden"]


@lru_cache(maxsize=1024)
def _name(speaker: str) -> frozenset[str]:
    return frozenset(terms.terms(speaker).split())


def _months_in(query: str) -> set[tuple[int, int | None]]:
    """The months that a query names, with any year. "May" and "march" count only where they are used as dates."""
    return {
        (_MONTHS.index(month) + 1, int(year) if year else None)
        for before, month, day, year in _DATE.findall(query.casefold())
        if month not in ("may", "march") or day or year or _BEFORE_A_MONTH.fullmatch(before)
    }
