"""Counts of what is stored, for the inventory."""

import json

from sqlalchemy import func, select

from ._database import Tx
from .tables import audit, grants, vectors


def vector_count(tx: Tx) -> int:
    return int(tx.run(select(func.count()).select_from(vectors)).scalar() or 0)


def weakest_exported(tx: Tx) -> list[int | None]:
    """For each export, the lowest authority in it, or None if it was empty."""
    rows = tx.all(select(audit.c.facts).where(audit.c.subject == "export"))
    return [json.loads(row.facts)["weakest"] for row in rows]


def standing_grant_count(tx: Tx, rule: str) -> int:
    standing = (grants.c.standing.is_not(None), grants.c.state == "live", grants.c.expires > tx.now)
    return int(tx.run(select(func.count()).where(grants.c.rule == rule, *standing)).scalar() or 0)
