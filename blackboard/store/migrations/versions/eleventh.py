"""Turn-taking, a thread's notes and tool calls on its replies, and lineage that grows by a constant a turn."""

import json
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"

_TURNS = sa.text(
    "SELECT seq, id, role, text, origin, run_id FROM records WHERE seq > :after AND source LIKE 'thread:%' "
    "AND role IN ('assistant', 'tool') AND run_id IS NOT NULL ORDER BY seq LIMIT 2000"
)
_UNLINK = sa.text("DELETE FROM edges WHERE child = :child AND kind = :kind AND parent = :parent")
_READERS = sa.text("SELECT child, kind FROM edges WHERE parent = :id AND kind IN ('advised', 'informed')")
_LOOPS = sa.text("SELECT node FROM journal WHERE run_id = :run AND kind = 'loop'")
_RESULTS = sa.text("SELECT node, facts FROM journal WHERE run_id = :run AND kind = 'done'")
# Each run was given its requester's last hundred turns. Few had a step that took them.
_UNUSED_CONVERSATIONS = (
    "DELETE FROM edges WHERE kind = 'advised' AND child LIKE '%/thread' "
    "AND substr(child, 1, 20) IN (SELECT id FROM runs WHERE status = 'done' AND NOT EXISTS "
    "(SELECT 1 FROM journal WHERE run_id = runs.id AND kind != 'input' AND facts LIKE '%Conversation%'))"
)
_WHOLE_JOURNAL = [0, 2**31 - 1]


def upgrade() -> None:
    in_line = sa.text("turn_state IS NOT NULL")
    op.add_column("runs", sa.Column("turn_state", sa.Text()))
    op.add_column("runs", sa.Column("told", sa.Integer(), nullable=False, server_default="0"))
    op.create_index(
        "runs_in_line", "runs", ["thread", "scope"], sqlite_where=in_line, postgresql_where=in_line
    )
    connection = op.get_bind()
    # Until now, a thread was told of each row as it was written.
    connection.execute(
        sa.text("UPDATE runs SET told = (SELECT count(*) FROM journal WHERE run_id = runs.id)")
    )
    connection.execute(
        sa.text("UPDATE journal SET facts = :facts WHERE kind = 'cut'"), {"facts": '{"step": ""}'}
    )
    _mark_loops(connection)
    replies = _convert_turns(connection)
    # Newest first, so that a reply still has all its own edges when a later reader is compared with it.
    for id in reversed(replies):
        _shrink(connection, id)
    connection.execute(sa.text(_UNUSED_CONVERSATIONS))


def _mark_loops(connection: sa.Connection) -> None:
    """In a chat that waits, so that its calls go into its thread when it ends."""
    waiting = sa.text(
        "SELECT run_id, seq, facts FROM journal JOIN runs ON runs.id = run_id "
        "WHERE kind = 'loop' AND thread IS NOT NULL AND status IN ('running', 'waiting')"
    )
    for row in connection.execute(waiting).all():
        facts = json.dumps(json.loads(row.facts) | {"converses": True})
        connection.execute(
            sa.text("UPDATE journal SET facts = :facts WHERE run_id = :run AND seq = :seq"),
            {"facts": facts, "run": row.run_id, "seq": row.seq},
        )


def _convert_turns(connection: sa.Connection) -> list[str]:
    """Returns the ids of the replies, oldest first."""
    replies = []
    after = 0
    while rows := connection.execute(_TURNS, {"after": after}).all():
        after = rows[-1].seq
        for row in rows:
            facts = json.loads(row.origin)
            if "note" in facts:
                note = json.loads(facts.pop("note"))
                kept = {name: note[name] for name in ("about", "request", "name") if name in note}
                facts["notes"] = [kept | {"text": row.text}]
            elif row.role == "assistant":
                replies.append(row.id)
                facts |= _rounds(connection, row.run_id)
            connection.execute(
                sa.text("UPDATE records SET origin = :origin WHERE seq = :seq"),
                {"origin": json.dumps(facts, separators=(",", ":")), "seq": row.seq},
            )
    return replies


def _rounds(connection: sa.Connection, run: str) -> dict[str, Any]:
    loops = set(connection.scalars(_LOOPS, {"run": run}))
    final = [
        row.node for row in connection.execute(_RESULTS, {"run": run}) if json.loads(row.facts).get("final")
    ]
    nodes = [node for node in final if node in loops]
    return {"rounds": {"nodes": nodes, "rows": _WHOLE_JOURNAL}} if nodes else {}


def _shrink(connection: sa.Connection, reply: str) -> None:
    """Whatever read a reply needs no edge of its own from the turns that this reply rests on."""
    turns = sa.text(
        "SELECT parent FROM edges JOIN records ON id = parent "
        "WHERE child = :child AND kind = 'informed' AND source LIKE 'thread:%'"
    )
    behind = list(connection.scalars(turns, {"child": reply}))
    is_a_turn_or_a_step = sa.text("SELECT 1 FROM records WHERE id = :id AND source LIKE 'thread:%'")
    for child, kind in connection.execute(_READERS, {"id": reply}).all():
        if behind and (kind == "advised" or connection.scalar(is_a_turn_or_a_step, {"id": child})):
            connection.execute(_UNLINK, [{"child": child, "kind": kind, "parent": id} for id in behind])
