"""When each waiting run can go on, so that a keeper need not look at the others."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.add_column("runs", sa.Column("wakes_at", sa.Double()))
    is_set = sa.text("wakes_at IS NOT NULL")
    op.create_index("runs_by_waking", "runs", ["wakes_at"], sqlite_where=is_set, postgresql_where=is_set)
    asking = "FROM requests WHERE run_id = runs.id AND state = 'open' AND kind <> 'lift'"
    op.execute(
        "UPDATE runs SET wakes_at = "
        f"CASE WHEN EXISTS (SELECT 1 {asking}) THEN (SELECT min(deadline) {asking}) ELSE 0 END "
        "WHERE status = 'waiting' AND parent IS NULL"
    )
