"""When each waiting run can go on, so that a keeper need not look at the others; and a rerun's children."""

import json
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    _add_alarms()
    _number_children()
    _drop_unread_facts()


def _number_children() -> None:
    """A rerun could go on with one delegate's run. It can now go on with several, each under its item."""
    connection = op.get_bind()
    reruns = sa.text("SELECT run_id, facts FROM journal WHERE seq = 0 AND facts LIKE :keeps")
    for run_id, facts in connection.execute(reruns, {"keeps": '%"keeps"%'}).all():
        if (start := json.loads(facts)).get("keeps"):
            changed = json.dumps(start | {"keeps": _numbered(start["keeps"])})
            update = sa.text("UPDATE journal SET facts = :facts WHERE run_id = :run AND seq = 0")
            connection.execute(update, {"facts": changed, "run": run_id})


def _drop_unread_facts() -> None:
    """A delegate's failure after an effect is fatal, and its row says that too."""
    connection = op.get_bind()
    failures = sa.text("SELECT run_id, seq, facts FROM journal WHERE kind = 'delegate_failed'")
    for run_id, seq, facts in connection.execute(failures).all():
        left = {name: fact for name, fact in json.loads(facts).items() if name != "after_an_effect"}
        update = sa.text("UPDATE journal SET facts = :facts WHERE run_id = :run AND seq = :seq")
        connection.execute(update, {"facts": json.dumps(left), "run": run_id, "seq": seq})


def _numbered(keeps: dict[str, Any]) -> dict[str, Any]:
    inside = keeps.pop("inside", None)
    return keeps | {"children": {"0": _numbered(inside)} if inside else {}}


def _add_alarms() -> None:
    op.add_column("runs", sa.Column("wakes_at", sa.Double()))
    is_set = sa.text("wakes_at IS NOT NULL")
    op.create_index("runs_by_waking", "runs", ["wakes_at"], sqlite_where=is_set, postgresql_where=is_set)
    asking = "FROM requests WHERE run_id = runs.id AND state = 'open' AND kind <> 'lift'"
    op.execute(
        "UPDATE runs SET wakes_at = "
        f"CASE WHEN EXISTS (SELECT 1 {asking}) THEN (SELECT min(deadline) {asking}) ELSE 0 END "
        "WHERE status = 'waiting' AND parent IS NULL"
    )
