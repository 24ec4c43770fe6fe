"""Score records against a query: BM25, and in a conversation of short turns, the turns around each one.

The index is read as arrays. Only a shortlist of the matches is fetched, and scored in full.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy

from ...store import Tx, Where, index, terms, totals
from ...store.index import Hit

# BM25's usual constants.
_K1 = 1.2
_B = 0.75
# In a conversation the answer often lies a turn or two from the words of the question. These are their shares.
_NEIGHBOURS = {1: 0.5, 2: 0.25}
_SOURCE_SHARE = 0.3
# At this mean length in words, turns are half way between needing their neighbours and standing alone.
_SELF_CONTAINED = 60
_MEANING_SHARE = 0.4


@dataclass(frozen=True)
class _Matches:
    """Each occurrence of a query term is in `counts`, at a place in `seqs` (`rows`) and among the terms (`columns`)."""

    seqs: Any
    rows: Any
    columns: Any
    counts: Any
    rarity: Any

    def best_first(self) -> Any:
        """By their terms alone, since nothing else is known of them yet. The newer of two equals comes first."""
        weights = self.rarity[self.columns] * self.counts / (self.counts + _K1)
        scores = numpy.bincount(self.rows, weights, len(self.seqs))
        return self.seqs[numpy.argsort(scores, kind="stable")[::-1]]

    def table(self, seqs: Any) -> Any:
        """How often each term occurs in each of these records, whose numbers are in order."""
        wanted = self.seqs[self.rows]
        at = numpy.minimum(seqs.searchsorted(wanted), len(seqs) - 1)
        found = seqs[at] == wanted
        table = numpy.zeros((len(seqs), len(self.rarity)))
        table[at[found], self.columns[found]] = self.counts[found]
        return table


def scored(
    tx: Tx,
    asked: Sequence[str],
    parts: Sequence[str],
    where: Sequence[Where],
    least: int,
    limit: int,
    near: Mapping[int, float],
) -> tuple[list[Hit], list[float], bool]:
    """The best records, their scores, and whether there may be more.

    `near` has the similarity of those that are near in meaning. No record under the authority `least` has any
    bearing on the result.
    """
    total = totals.of(tx, parts, least)
    matches = _matches(tx, asked, parts, total.records, where if least else None)
    mean_length = max(total.words, 1) / max(total.records, 1)
    shortness = 1 / (1 + (mean_length / _SELF_CONTAINED) ** 4)
    # The shortlist is made without lengths, so it must be longer where they matter.
    wanted = int(max(limit, 10) * (6 + 24 * (1 - shortness)))
    hits = _shortlist(tx, matches.best_first(), where, wanted)
    more = len(hits) == wanted
    centres = [hit for hit in hits[: 2 * max(limit, 10)] if hit.turn]
    if near:
        known = {hit.seq for hit in hits}
        hits += index.hits(tx, near.keys() - known, where)
        closest = set(sorted(near, key=lambda seq: (-near[seq], -seq))[:limit])
        centres += [hit for hit in hits if hit.seq in closest and hit.turn]
    if not hits:
        return [], [], False
    shortlisted = len(hits)
    neighbours, turns = _neighbours(tx, centres, hits, where, least) if shortness > 0.01 else ([], {})
    # With room for every match, the matches are the answer. Neighbours compete only for a crowded list.
    listed = {hit.seq for hit in hits} if shortlisted <= limit else None
    hits = sorted([*hits, *neighbours])
    seqs = numpy.array([hit.seq for hit in hits])
    context = _Context(hits, turns, shortness)
    scores = _bm25(matches.table(seqs), matches.rarity, hits, context, mean_length)
    if near:
        scores = (1 - _MEANING_SHARE) * scores / (scores.max() or 1) + _MEANING_SHARE * _meaning(
            near, hits, context
        )
    kept = [
        n for n, (hit, score) in enumerate(zip(hits, scores.tolist(), strict=True))
        if (score > 0 if listed is None else hit.seq in listed)
    ]  # fmt: skip
    return [hits[n] for n in kept], scores[kept].tolist(), more


def _matches(
    tx: Tx, asked: Sequence[str], parts: Sequence[str], total: int, only: Sequence[Where] | None
) -> _Matches:
    columns = {part[: terms.PREFIX] + term: n for part in parts for n, term in enumerate(asked)}
    found = index.occurrences(tx, list(columns))
    # One number stands for a record and a term, so that one sort counts them all.
    pairs = [
        numpy.fromstring(seqs, "int64", sep=",") * len(asked) + columns[term] for term, seqs in found.items()
    ]
    unique, counts = numpy.unique(numpy.concatenate([*pairs, numpy.empty(0, "int64")]), return_counts=True)
    seq, column = numpy.divmod(unique, max(len(asked), 1))
    if only is not None:
        passes = numpy.isin(seq, index.passing(tx, numpy.unique(seq).tolist(), only))
        seq = seq[passes]
        column = column[passes]
        counts = counts[passes]
    first = numpy.ones(len(seq), bool)
    first[1:] = seq[1:] != seq[:-1]
    spread = numpy.bincount(column, minlength=len(asked))
    rarity = numpy.log1p((numpy.maximum(total - spread, 0) + 0.5) / (spread + 0.5))
    return _Matches(seq[first], first.cumsum() - 1, column, counts, rarity)


def _shortlist(tx: Tx, seqs: Any, where: Sequence[Where], wanted: int) -> list[Hit]:
    """The first that pass the filters, in the order given."""
    found: list[Hit] = []
    start = 0
    size = wanted
    while len(found) < wanted and start < len(seqs):
        page = seqs[start : start + size].tolist()
        passing = {hit.seq: hit for hit in index.hits(tx, page, where)}
        found += [passing[seq] for seq in page if seq in passing]
        start = start + size
        size = 2 * size
    return found[:wanted]


def _neighbours(
    tx: Tx, centres: Sequence[Hit], known: Sequence[Hit], where: Sequence[Where], least: int
) -> tuple[list[Hit], dict[int, int]]:
    """The turns around `centres` that are not `known`. With `least`, also each turn's place among the strong ones."""
    reach = max(_NEIGHBOURS)
    places = dict[int, int]()
    if least:
        # A weak turn must not part two strong ones.
        sources = {(hit.source, hit.scope) for hit in known if hit.turn}
        order = {source: index.turns(tx, *source, least) for source in sources}
        places = {seq: n for seqs in order.values() for n, seq in enumerate(seqs)}
        around = {
            seq
            for hit in centres
            for seq in order[hit.source, hit.scope][
                max(places[hit.seq] - reach, 0) : places[hit.seq] + reach + 1
            ]
        }
    else:
        around = index.around(tx, [hit.seq for hit in centres], reach)
    return index.hits(tx, around.difference([hit.seq for hit in known]), where), places


class _Context:
    """Which of the records are turns of a conversation, and which of those are neighbours."""

    def __init__(self, hits: Sequence[Hit], turns: Mapping[int, int], shortness: float) -> None:
        by_source = defaultdict(list)
        for n, hit in enumerate(hits):
            if hit.turn:
                by_source[hit.source, hit.scope].append(n)
        source = [0] * len(hits)
        places = [0] * len(hits)
        for number, members in enumerate(by_source.values(), 1):
            # In a conversation several people speak, and speak again. Any other source is a pile of documents.
            if shortness > 0.01 and 2 <= len({hits[n].speaker for n in members}) <= (len(members) + 1) / 2:
                for n in members:
                    source[n] = number
                    places[n] = (number << 32) + turns.get(hits[n].seq, hits[n].turn or 0)
        self.source = numpy.array(source)
        self._sources = len(by_source) + 1
        place = numpy.array(places)
        self.share = (self.source > 0) * shortness
        order = place.argsort()
        self._pairs = []
        for distance, share in _NEIGHBOURS.items():
            later = order[numpy.minimum(place.searchsorted(place + distance, sorter=order), len(place) - 1)]
            [earlier] = (place[later] == place + distance).nonzero()
            self._pairs.append((earlier, later[earlier], share * shortness))

    def from_neighbours(self, values: Any) -> Any:
        gained = numpy.zeros_like(values)
        for earlier, later, share in self._pairs:
            gained[earlier] += share * values[later]
            gained[later] += share * values[earlier]
        return gained

    def of_source(self, values: Any) -> Any:
        """For each record, the sum over its conversation."""
        sums = numpy.zeros((self._sources, values.shape[1]))
        numpy.add.at(sums, self.source, values)
        return sums[self.source]


def _bm25(counts: Any, rarity: Any, hits: Sequence[Hit], context: _Context, mean_length: float) -> Any:
    # Length counts against a document, but not against a short turn: the shortest seldom hold the facts.
    b = _B * (1 - context.share)
    norm = _K1 * (1 - b + b * numpy.array([hit.length for hit in hits]) / mean_length)
    nearby = counts + context.from_neighbours(counts)
    whole = context.of_source(counts)
    own = (nearby / (nearby + norm[:, None]) * rarity).sum(axis=1)
    return own + (own > 0) * _SOURCE_SHARE * context.share * (whole / (whole + _K1) * rarity).sum(axis=1)


def _meaning(near: Mapping[int, float], hits: Sequence[Hit], context: _Context) -> Any:
    """From 0 for the last of the nearest records to 1 for the first. Neighbours gain as they do from words."""
    low = min(near.values())
    high = max(near.values())
    closeness = numpy.array([near.get(hit.seq, low) - low for hit in hits]) / ((high - low) or 1)
    closeness += 1e-6 * numpy.array([hit.seq in near for hit in hits])
    return closeness + context.from_neighbours(closeness)
