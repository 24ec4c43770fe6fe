"""Indexes that keep lists of runs, and the search for stopped ones, quick among many."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.drop_index("runs_by_status", "runs")
    op.create_index("runs_by_status", "runs", ["status", "created"])
    op.create_index("runs_by_scope", "runs", ["scope", "created"])
    left = sa.text("status = 'stopped' AND holder IS NOT NULL")
    op.create_index(
        "runs_left_stopped", "runs", ["status", "holder"], sqlite_where=left, postgresql_where=left
    )
    op.create_index("attachment_uses_by_digest", "attachment_uses", ["digest"])
    op.drop_column("attachments", "uses")
