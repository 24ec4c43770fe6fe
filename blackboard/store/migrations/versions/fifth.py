"""The console's sessions, and the outbox of notices that something waits."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "console_sessions",
        sa.Column("digest", sa.Text(), primary_key=True),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("token", sa.Text()),
        sa.Column("groups", sa.Text()),
        sa.Column("expires", sa.Double(), nullable=False),
    )
    op.create_table(
        "notice_outbox",
        sa.Column("subject", sa.Text(), primary_key=True),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("due", sa.Double()),
    )
