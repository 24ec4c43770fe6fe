"""What a model proposes to remember or forget. Each proposal must quote the words that it rests on."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from ..board import Remembered, printable
from ..store import Edge, Tx, Where, below, records
from ..store.records import StoredRecord
from ._quotes import find_quote, pattern_for
from ._rows import origin_of

STANDS_ALONE = (
    'Write each so that it stands alone: name the speaker in place of "I", '
    'and give dates in place of "yesterday".'
)
LONGEST_KEY = 100


@dataclass(frozen=True)
class Proposal:
    value: Remembered | None
    """None to forget what is under the key."""
    quote: str
    key: str | None
    confidence: float = 1.0

    def dropped(self, why: str) -> str:
        """It repeats none of the words, which may be anyone's."""
        what = f"A {type(self.value).__name__}" if self.value else "A request to forget"
        return f"{what}{f' under the key {self.key!r}' if self.key else ''} was dropped, since {why}."


def quoted(value: object) -> str:
    """For a prompt. A model must be able to copy from it, so no letter is escaped."""
    return json.dumps(value, ensure_ascii=False)


def folded_key(key: str | None) -> str | None:
    return printable(" ".join((key or "").split())).casefold()[:LONGEST_KEY] or None


def sift(
    tx: Tx, proposals: Iterable[Proposal], said: StoredRecord, passages: Sequence[str]
) -> tuple[list[Proposal], list[str]]:
    """Those that quote these passages of what was said, each with the very words; and why the others were dropped."""
    revoked = revoked_from(tx, [said.id])
    revoked += [row for row in revoked_from(tx, _regenerated(tx, said)) if row.lifted is not None]
    kept = []
    dropped = []
    for proposal in proposals:
        quote = find_quote(proposal.quote, passages)
        if quote is None:
            dropped.append(proposal.dropped("its quote is not among the speaker's own words"))
        elif proposal.value and any(_is_the_same(row, proposal.value, quote) for row in revoked):
            dropped.append(proposal.dropped("it was learned from these words before, and revoked"))
        else:
            kept.append(replace(proposal, quote=quote))
    return kept, dropped


def _regenerated(tx: Tx, said: StoredRecord) -> list[str]:
    """The same message, as it was recorded for turns that were replaced."""
    theirs = Where(source=said.source, scope=said.scope, speaker=said.speaker, role="user")
    return [row.id for row in records.find(tx, theirs, {"states": ["superseded"]}) if row.text == said.text]


def revoked_from(tx: Tx, observations: Sequence[str]) -> list[StoredRecord]:
    made = [edge.child for edge in below(tx, observations) if edge.kind in (Edge.DERIVED, Edge.SUPPORTS)]
    return records.among(tx, "id", made, {"states": ["revoked"], "memories": True})


def quotes_of(row: StoredRecord) -> list[str]:
    """One for each time that it was learned."""
    notes = origin_of(row)[1]
    return [*filter(None, [notes.get("quote")]), *notes.get("quotes", ())]


def _is_the_same(revoked: StoredRecord, value: Remembered, quote: str) -> bool:
    """A model may word it anew, so the same quote is enough."""
    if pattern_for([revoked.text]).search(value.statement):
        return True
    return any(find_quote(one, [quote]) or find_quote(quote, [one]) for one in quotes_of(revoked))
