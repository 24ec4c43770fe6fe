"""Doubts, hidden episodes, the memory that a grant promoted, and whether a keeper may resume a run.

The journal and the lineage also gain kinds of row, which the first release must not try to read.
"""

import json

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_EPISODE_FIELDS = {"statement", "run_id", "agent", "status", "actions"}


def upgrade() -> None:
    op.add_column("records", sa.Column("doubts", sa.Text()))
    op.add_column("records", sa.Column("hidden", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("grants", sa.Column("candidate", sa.Text()))
    op.add_column("runs", sa.Column("kept", sa.Boolean(), nullable=False, server_default=sa.true()))
    op.drop_index("grants_by_run", "grants")
    op.create_index("grants_by_run", "grants", ["run_id", "state", "expires"])
    # Nothing resumed an abandoned run by itself before, so nobody expects one to wake up now.
    op.execute("UPDATE runs SET kept = FALSE WHERE status = 'running'")
    connection = op.get_bind()
    _hide_episodes(connection)
    _name_candidates(connection)
    _restore_erased_approvers(connection)


def _hide_episodes(connection: sa.Connection) -> None:
    found = connection.execute(sa.text("SELECT id, value FROM records WHERE type = 'Episode'")).all()
    if ids := [{"id": id} for id, value in found if json.loads(value)["data"].keys() == _EPISODE_FIELDS]:
        connection.execute(sa.text("UPDATE records SET hidden = TRUE WHERE id = :id"), ids)


def _name_candidates(connection: sa.Connection) -> None:
    """The journal says which of a grant's memories its rule judged. That matters only to runs that go on."""
    rows = connection.execute(
        sa.text(
            "SELECT kind, facts FROM journal WHERE kind IN ('verdict', 'asked', 'done') AND run_id IN "
            "(SELECT id FROM runs WHERE status IN ('running', 'waiting') OR parent IS NOT NULL) ORDER BY run_id, seq"
        )
    )
    name_grant = sa.text("UPDATE grants SET candidate = :memory WHERE id = :id")
    judged = None
    for kind, text in rows.all():
        facts = json.loads(text)
        if kind == "verdict":
            judged = facts["memory"]
        elif kind == "done" and "grant" in facts:
            connection.execute(name_grant, {"id": facts["grant"], "memory": judged})
        elif kind == "asked" and facts.get("memory"):
            which = {"id": facts["request"]}
            for old, answer in connection.execute(
                sa.text("SELECT terms, answer FROM requests WHERE id = :id"), which
            ):
                terms = json.loads(old)
                terms["proposal"]["candidate"] = facts["memory"]
                update = sa.text("UPDATE requests SET terms = :terms WHERE id = :id")
                connection.execute(update, which | {"terms": json.dumps(terms)})
                if answer:
                    connection.execute(
                        name_grant, {"id": json.loads(answer)["grant"], "memory": facts["memory"]}
                    )


def _restore_erased_approvers(connection: sa.Connection) -> None:
    """Erasure emptied a grant's list of approvers. The audit chain still shows that a decision came just before."""
    connection.execute(
        sa.text(
            "UPDATE grants SET approvers = '[null]' WHERE approvers = '[]' AND value IS NULL AND id IN "
            "(SELECT made.subject FROM audit AS made JOIN audit AS earlier ON earlier.lane = made.lane "
            "AND earlier.seq = made.seq - 1 WHERE made.kind = 'grant' AND earlier.kind = 'decide' "
            "AND earlier.at = made.at)"
        )
    )
