"""Columns for what queries need of a record's origin, and notes that format 0001 did not keep."""

import json
from collections import defaultdict
from typing import Any

import sqlalchemy as sa
from alembic import op

from blackboard.board import digest

revision = "0006"
down_revision = "0005"

_PAGE = sa.text(
    "SELECT seq, id, type, subject, text, source, origin, authority, created, state, run_id "
    "FROM records WHERE seq > :after ORDER BY seq LIMIT 2000"
)
_UPDATE = sa.text(
    "UPDATE records SET origin = :origin, role = :role, file = :file, folder = :folder, barred = :barred "
    "WHERE seq = :seq"
)
_IMPORTED_WITH = sa.text(
    "SELECT value, key FROM records JOIN edges ON edges.child = records.id "
    "WHERE edges.parent = :id AND records.created = :created AND records.text = :text ORDER BY seq LIMIT 1"
)


def upgrade() -> None:
    for name in ("role", "file", "folder"):
        op.add_column("records", sa.Column(name, sa.Text()))
    op.add_column("records", sa.Column("barred", sa.Integer()))
    connection = op.get_bind()
    steps = _Steps(connection)
    after = 0
    while rows := connection.execute(_PAGE, {"after": after}).all():
        after = rows[-1].seq
        changes = [change for row in rows if (change := _changes(connection, row, steps))]
        if changes:
            connection.execute(_UPDATE, changes)


def _changes(connection: sa.Connection, row: Any, steps: "_Steps") -> dict[str, Any] | None:
    notes = json.loads(row.origin)
    added: dict[str, Any] = {}
    if row.type is None and row.source.startswith("file:") and "words" not in notes.get("part", {}):
        added["part"] = _part(connection, row, notes.get("part", {}))
    if row.type not in (None, "Episode") and row.run_id and "steps" not in notes:
        added["steps"] = steps.of(row.run_id)
    notes |= added
    part = notes.get("part", {})
    if not (added or part or notes.get("role")):
        return None
    places = list(part.get("files", {}).items()) or [(None, None)]
    file, folder = places[0] if len(places) == 1 else ("*", "*")
    origin = json.dumps(notes, separators=(",", ":")) if added else row.origin
    return {
        "seq": row.seq,
        "origin": origin,
        "role": notes.get("role"),
        "file": file,
        "folder": folder,
        "barred": part.get("barred"),
    }


def _part(connection: sa.Connection, row: Any, known: dict[str, Any]) -> dict[str, Any]:
    """An import kept a whole item in one record, and said nothing of its place. Its words then stand for all of it."""
    made = connection.execute(
        _IMPORTED_WITH, {"id": row.id, "created": row.created, "text": row.text}
    ).first()
    memory = digest(made.value, made.key)[:24] if made else None
    words = digest(row.text, row.subject, memory)[:24]
    part = {"words": words, "content": words, "files": known.get("files", {})}
    if memory:
        part["memory"] = memory
    if row.state == "revoked":
        part["barred"] = row.authority
    return part


class _Steps:
    """The steps that may have written a memory that names none: those of its run, or if that was pruned, all."""

    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection
        self._by_run: dict[str, set[str]] | None = None

    def of(self, run_id: str) -> list[str]:
        if self._by_run is None:
            self._by_run = self._read()
        return sorted(self._by_run.get(run_id) or set().union(*self._by_run.values()))

    def _read(self) -> dict[str, set[str]]:
        parents = {
            run.id: run.parent for run in self._connection.execute(sa.text("SELECT id, parent FROM runs"))
        }
        found = defaultdict(set)
        ran = "SELECT runs.id, agent, facts FROM journal JOIN runs ON runs.id = run_id WHERE kind IN ('done', 'open')"
        for run_id, agent, facts in self._connection.execute(sa.text(ran)):
            while parents.get(run_id):
                run_id = parents[run_id]
            found[run_id].add(f"{agent}/{json.loads(facts)['step']}")
        return found
