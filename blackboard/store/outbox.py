"""The `notice_outbox` table: a row for each thing that waits for a person. `due` is None once they have been told."""

from collections.abc import Collection

from sqlalchemy import select

from ._database import IDS, Tx
from ._dialects import DIALECTS
from .tables import outbox

_ROW = outbox.c
_ADD = {dialect: dialect.insert(outbox).on_conflict_do_nothing() for dialect in DIALECTS}


def subjects(tx: Tx) -> dict[str, float | None]:
    """For each thing that waits, when its notice is next to be sent."""
    return {row.subject: row.due for row in tx.all(select(outbox))}


def add(tx: Tx, new: Collection[str]) -> None:
    tx.many(_ADD[tx.dialect], [{"subject": subject, "attempts": 0, "due": tx.now} for subject in sorted(new)])


def drop(tx: Tx, gone: Collection[str]) -> None:
    tx.among(outbox.delete().where(_ROW.subject.in_(IDS)), sorted(gone))


def claim(tx: Tx, subject: str, until: float) -> int | None:
    """Keep other processes from sending it until then. Returns which attempt this is, or None if it is not due."""
    due = outbox.update().where(_ROW.subject == subject, _ROW.due <= tx.now)
    attempt: int | None = tx.run(
        due.values(due=until, attempts=_ROW.attempts + 1).returning(_ROW.attempts)
    ).scalar()
    return attempt


def put_off(tx: Tx, subject: str, until: float | None) -> None:
    tx.run(outbox.update().where(_ROW.subject == subject).values(due=until))
