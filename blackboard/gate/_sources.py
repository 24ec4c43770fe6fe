"""What stands behind a call or a candidate, and whether that meets a floor."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from ..board import ANSWER, UNKNOWN, Authority, Origin, Principal, is_result
from ..memory._rows import is_live
from ..memory._sources import origins_of
from ..store import Tx, person, records

Floor: TypeAlias = tuple[Authority, float]
"""The least authority and confidence that every source must have."""


@dataclass(frozen=True)
class Source:
    """Something that a step read, or a memory that a rule judged.

    Attributes:
        id: The record that stands for it, which `rt.revoke` takes. It is empty for an attachment of this run.
        authority: How far it is trusted.
        name: What it is, in words, such as "what fetch returned for https://example.org".
        quote: A short passage from it.
    """

    id: str
    authority: int
    confidence: float = 1.0
    live: bool = True
    """False once it was superseded, has expired or is gone. It then meets no floor."""
    kind: str = ""
    name: str = ""
    quote: str = ""
    private: bool = False
    """The requester may not be shown it."""

    def meets(self, floor: Floor) -> bool:
        return self.live and self.authority >= floor[0] and self.confidence >= floor[1]

    @property
    def is_from_memory(self) -> bool:
        return not (is_result(self.kind) or self.kind == UNKNOWN or self.kind.startswith("attachment"))

    @property
    def key(self) -> str:
        """What a yes to it covers: all that the same tool returns, or else this one source."""
        if is_result(self.kind) or self.kind == UNKNOWN or not self.id:
            return self.kind
        return self.id if self.kind.startswith("who_") else self.kind or self.id

    def __str__(self) -> str:
        standing = ", ".join(
            filter(None, [self.id, Authority(max(self.authority, 0)).name, "" if self.live else "ended"])
        )
        return f"{self.name or 'a source'} ({standing}){f': {self.quote!r}' if self.quote else ''}"


def sources_of_a_call(
    tx: Tx,
    read: Collection[str],
    results: Iterable[Origin],
    requester: Principal | None,
    trust: Mapping[str, Authority],
) -> list[Source]:
    """What counts against a floor, given the records that were read and the other sources.

    The requester's own words do not, since they could have asked for the call, and nor do answers to the run's
    questions. What a run wrote counts as its own sources did. A tool's result has the `trust` of today's code.
    """
    exempt = (ANSWER, requester and person(requester.name))
    found = records.load(tx, read)
    ended = [Source(id, 0, live=False) for id in read if id not in found]
    origins: list[Origin] = []
    for row in sorted(found.values(), key=lambda row: row.seq):
        counted = [origin for origin in origins_of(row) if origin.kind not in exempt]
        origins += counted
        if counted and not is_live(row, tx.now):
            ended.append(Source(row.id, row.authority, live=False))
    origins += (origin for origin in results if origin.kind not in exempt)
    gone = {source.id for source in ended}
    return [
        *(
            Source(record, trust.get(kind, authority), kind=kind)
            for kind, authority, record in dict.fromkeys(origins)
            if record not in gone
        ),
        *ended,
    ]


def under(floor: Authority | None, sources: Iterable[Source]) -> list[Source]:
    return [source for source in sources if floor is not None and not source.meets((floor, 0))]


def weakest(sources: Sequence[Source]) -> int | None:
    """The highest authority that all of them meet. It is negative if one has ended, and None if there are none."""
    return min((source.authority if source.live else -1 for source in sources), default=None)
