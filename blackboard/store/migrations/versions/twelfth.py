"""Whom a memory was learned from, and which messages are still to be learned from."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    for index, column in (("learned", "learned_from"), ("unlearned", "unlearned")):
        op.add_column("records", sa.Column(column, sa.Text()))
        is_set = sa.text(f"{column} IS NOT NULL")
        op.create_index(index, "records", [column, "scope"], sqlite_where=is_set, postgresql_where=is_set)
