"""What stands behind a call or a candidate, and whether that meets a floor."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from ..board import Authority
from ..memory._rows import is_live
from ..memory._threads import NO_ADVICE, own_strength
from ..store import Tx, records
from ..store.records import StoredRecord

Floor: TypeAlias = tuple[Authority, float]
"""The least authority and confidence that every source must have."""


@dataclass(frozen=True)
class Source:
    """A record that a step read, or a memory that a rule judged."""

    id: str
    authority: int
    confidence: float = 1.0
    live: bool = True
    """False once it was superseded, has expired or is gone. It then meets no floor."""
    description: str = ""
    """For a person who is asked about it."""

    def meets(self, floor: Floor) -> bool:
        return self.live and self.authority >= floor[0] and self.confidence >= floor[1]


def sources_of_a_call(tx: Tx, ids: Sequence[str], requester: str | None) -> list[Source]:
    """The advice behind a call. The requester's own turns meet every floor, since they could have asked for it."""
    found = records.load(tx, ids)
    return [_advice(found[id], tx.now, requester) if id in found else Source(id, 0, live=False) for id in ids]


def _advice(row: StoredRecord, now: float, requester: str | None) -> Source:
    own = own_strength(row, requester)
    live = is_live(row, now)
    standing = Authority(row.authority).name
    if not live:
        standing += f", {'expired' if row.state == 'live' else row.state}"
    return Source(
        row.id,
        row.authority if own is None else own,
        live=live or own == NO_ADVICE,
        description=f" ({standing}): {row.text[:200]!r}",
    )


def weakest(sources: Sequence[Source]) -> int | None:
    """The highest authority that all of them meet. It is negative if one has ended, and None if there are none."""
    return min((source.authority if source.live else -1 for source in sources), default=None)
