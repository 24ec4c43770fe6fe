"""The `forks` table: what each fork handed from some scopes to another."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import select

from ..board import NotFound, to_json, validate_label
from ._database import Tx
from .tables import forks

F = forks.c


@dataclass(frozen=True)
class StoredFork:
    id: str
    lineage: str
    successor: str
    predecessors: list[str]
    traits: list[list[Any]]
    created: float


def create(tx: Tx, fork: StoredFork) -> None:
    lists = {"predecessors": to_json(fork.predecessors), "traits": to_json(fork.traits)}
    tx.run(forks.insert(), **vars(fork) | lists)


def find(tx: Tx, id: str) -> StoredFork:
    row = tx.one(select(forks).where(F.id == validate_label(id, "A fork's id")))
    if row is None:
        raise NotFound(f"There is no fork {id!r}. Use the id from its receipt.")
    lists = {"predecessors": json.loads(row.predecessors), "traits": json.loads(row.traits)}
    return StoredFork(**row._asdict() | lists)


def lineage_of(tx: Tx, scopes: Sequence[str]) -> str | None:
    """The lineage of the first fork into one of these scopes, or out of exactly these."""
    related = F.successor.in_(scopes) | (F.predecessors == to_json(scopes))
    lineage: str | None = tx.run(select(F.lineage).where(related).order_by(F.created).limit(1)).scalar()
    return lineage


def any_out_of(tx: Tx, tenant: str) -> bool:
    """Whether the tenant was forked. It may also be True if one whose name starts the same was."""
    named = F.predecessors.contains(to_json(tenant).removesuffix('"'), autoescape=True)
    return tx.one(select(F.id).where(named).limit(1)) is not None
