"""Memories that stay in force, but that no rule may promote without a person.

Something weaker cannot end a stronger memory. It can give a reason to look at it again, in two ways:

- review: weaker evidence under a confirmed memory was taken back.
- outdated: the step that wrote it has since said otherwise, and only the advice that it read made that claim weaker.
"""

from collections.abc import Collection, Mapping

from ..board import to_json, visible_from, within
from ..store import Tx, Where, audit, records, with_prefix
from ..store.records import StoredRecord
from ._rivals import agree
from ._rows import Doubt, doubts_of, origin_of


def _set(tx: Tx, row: StoredRecord, doubts: list[Doubt]) -> None:
    stored = to_json([vars(doubt) for doubt in doubts]) if doubts else None
    records.update(tx, [row.id], doubts=stored)


def _raise_doubt(tx: Tx, row: StoredRecord, doubt: Doubt) -> None:
    """Add a doubt to a memory, unless it has one of that kind for that scope already."""
    if all((known.kind, known.scope) != (doubt.kind, doubt.scope) for known in doubts_of(row)):
        _set(tx, row, [*doubts_of(row), doubt])
        audit.log(tx, "doubt", row.id, {"kind": doubt.kind, "cause": doubt.cause})


def ask_for_review(tx: Tx, causes: Mapping[str, str]) -> None:
    for row in records.load(tx, causes).values():
        _raise_doubt(tx, row, Doubt("review", causes[row.id], row.scope))


def keep_review(tx: Tx, row: StoredRecord) -> None:
    """For a memory that was waiting for one when it was exported."""
    _raise_doubt(tx, row, Doubt("exported", row.id, row.scope))


def outdate_earlier_claims(tx: Tx, new: StoredRecord, step: str, unadvised: int) -> None:
    """`new` would have replaced these, had its step's advice not taken its authority below `unadvised`."""
    rivals = Where(scopes=visible_from(new.scope), type=new.type, key=new.key, live_at=tx.now)
    for row in records.find(tx, rivals, {"min_authority": new.authority + 1, "max_authority": unadvised}):
        differs = row.value != new.value and not agree(row, new)
        if differs and step in origin_of(row)[1].get("steps", ()):
            _raise_doubt(tx, row, Doubt("outdated", new.id, new.scope))


def said_again(tx: Tx, row: StoredRecord) -> None:
    """The claim was repeated at its full authority, so it is the latest word in its scope again."""
    if row.doubts:
        kept = [d for d in doubts_of(row) if (d.kind, d.scope) != ("outdated", row.scope)]
        _set(tx, row, kept)


def doubt_about(tx: Tx, rows: Collection[StoredRecord], scope: str) -> Doubt | None:
    """A doubt that a run in this scope must heed, about one of these memories or one that it was made from."""
    for row in rows:
        for doubt in doubts_of(row):
            if within(scope, doubt.scope):
                return doubt
    seen = {row.id for row in rows}
    while cited := {id for row in rows for id in _made_from(row)} - seen:
        seen |= cited
        rows = records.load(tx, sorted(cited)).values()
        for row in rows:
            if row.doubts and row.ended is None:
                return doubts_of(row)[0]
    return None


def _made_from(row: StoredRecord) -> list[str]:
    supports, _ = origin_of(row)
    if any(support.confirms for support in supports):
        return []
    return with_prefix("mem_", supports[0].cited)
