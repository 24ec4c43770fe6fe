"""The `journal` table: each run's rows, in order."""

import json
import math
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from sqlalchemy import bindparam, select

from . import attachments
from ._database import IDS, Database, Tx
from ._schema import REVISIONS, VERSION
from .tables import journal, runs


class StoredRow(NamedTuple):
    """`facts` holds names, ids and numbers. `content` holds values and words, and can be erased. Both are JSON."""

    run_id: str
    seq: int
    kind: str
    at: float
    node: str
    facts: str
    content: str | None


_SHARED_FROM = {"loop": 600, "input": 10_000}
_INSERT = journal.insert()
_REWRITE = journal.update().where(journal.c.run_id == bindparam("run"), journal.c.seq == bindparam("n"))
_ROWS = select(journal).where(journal.c.run_id == bindparam("run")).order_by(journal.c.seq)
_OF_KINDS = select(journal).where(
    journal.c.run_id.in_(IDS), journal.c.kind.in_(bindparam("kinds", expanding=True))
)
_ONE = select(journal.c.seq).where(journal.c.run_id == bindparam("run"), journal.c.seq == bindparam("at"))
_CONTENT = _ONE.with_only_columns(journal.c.content)
_VERDICTS = select(journal.c.node, journal.c.facts).where(
    journal.c.run_id.in_(IDS),
    journal.c.kind.in_(["verdict", "member", "call_allowed", "call_refused", "call_asked"]),
)
_IF_HELD = select(*(bindparam(column.name, type_=column.type) for column in journal.c)).where(
    runs.c.id == bindparam("run_id"),
    runs.c.epoch == bindparam("fence"),
    runs.c.status == "running",
    select(VERSION).scalar_subquery() == REVISIONS[-1],
)
_APPEND_IF_HELD = _INSERT.from_select(list(journal.c), _IF_HELD.with_for_update(of=runs)).execution_options(
    preserve_rowcount=True
)


def read(tx: Tx, run_id: str) -> list[StoredRow]:
    return [_filled(tx, StoredRow(*row)) for row in tx.all(_ROWS, run=run_id)]


def words_at(tx: Tx, run_id: str, seq: int) -> Any:
    """The content of one row, with references in place of its attachments. None if it is gone."""
    return json.loads(tx.run(_CONTENT, run=run_id, at=seq).scalar() or "null")


def facts_at(tx: Tx, run_id: str, seq: int) -> dict[str, Any]:
    query = select(journal.c.facts).where(journal.c.run_id == run_id, journal.c.seq == seq)
    facts: dict[str, Any] = json.loads(tx.run(query).scalar() or "{}")
    return facts


def of_kinds(tx: Tx, run_ids: Collection[str], kinds: Sequence[str]) -> list[StoredRow]:
    """In no order, with references in place of their attachments."""
    return [StoredRow(*row) for row in tx.among(_OF_KINDS, run_ids, kinds=list(kinds))]


def rewrite(tx: Tx, run_id: str, change: Callable[[str, str], str]) -> None:
    """Put each row's kind and content, as JSON, through `change`."""
    rows = read(tx, run_id)
    changed = [row._replace(content=row.content and change(row.kind, row.content)) for row in rows]
    if changed != rows:
        attachments.drop(tx, [run_id])
        kept = (_shortened(tx, row) for row in changed)
        tx.many(_REWRITE, [{"run": run_id, "n": row.seq, "content": row.content} for row in kept])


def _filled(tx: Tx, row: StoredRow) -> StoredRow:
    if row.content:
        return row._replace(content=attachments.filled(tx, row.content))
    return row


def _shortened(tx: Tx, row: StoredRow) -> StoredRow:
    content = row.content
    if content is None:
        return row
    shared = _long_texts(json.loads(content)) if _may_share(row) else []
    if attachments.any_in(content):
        content = attachments.put(tx, row.run_id, content, row.node)
    return row._replace(content=attachments.share(tx, row.run_id, content, row.node, shared))


def _may_share(row: StoredRow) -> bool:
    """A loop's start repeats the system text of other runs, and the message that its own run was given."""
    return len(row.content or "") > _SHARED_FROM.get(row.kind, math.inf)


def _long_texts(data: Any) -> list[str]:
    if isinstance(data, dict | list):
        return [
            text for part in (data.values() if isinstance(data, dict) else data) for text in _long_texts(part)
        ]
    return [data] if isinstance(data, str) and len(data) > _SHARED_FROM["loop"] else []


def count_verdicts(tx: Tx, run_ids: Collection[str]) -> int:
    """Count one for each memory that a rule judged, and one for each call that came to the gate."""
    return len({(row.node, json.loads(row.facts).get("item")) for row in tx.among(_VERDICTS, run_ids)})


def has(tx: Tx, run_id: str, seq: int) -> bool:
    return tx.one(_ONE, run=run_id, at=seq) is not None


def append(tx: Tx, rows: Sequence[StoredRow]) -> None:
    tx.insert_all(journal, [_shortened(tx, row)._asdict() for row in rows])


def append_if_held(db: Database, row: StoredRow, fence: int) -> bool:
    """The common commit, as one statement. False if the run was stopped or taken, or if the row takes more than one."""
    if attachments.any_in(row.content) or _may_share(row):
        return False
    return bool(db.write_one(_APPEND_IF_HELD, {**row._asdict(), "fence": fence}))


def blank_runs(tx: Tx, run_ids: Collection[str]) -> None:
    tx.among(journal.update().where(journal.c.run_id.in_(IDS)).values(content=None), run_ids)
    attachments.drop(tx, run_ids)


def blank_nodes(tx: Tx, run_id: str, nodes: Collection[str]) -> None:
    blank = journal.update().where(journal.c.run_id == run_id, journal.c.node.in_(IDS)).values(content=None)
    tx.among(blank, nodes)
    attachments.drop(tx, [run_id], nodes)


def delete_runs(tx: Tx, run_ids: Collection[str]) -> None:
    tx.among(journal.delete().where(journal.c.run_id.in_(IDS)), run_ids)
    attachments.drop(tx, run_ids)
