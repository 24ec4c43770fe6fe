"""The `grants` table: what each promotion or confirmation allowed, and whether that still holds."""

import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import bindparam, func, or_, select

from ..board import Packed, to_json
from ._database import IDS, AnyRow, Tx
from .tables import edges, grants, records, under

GrantState = Literal["live", "lapsed", "revoked", "erased", "expired"]

G = grants.c
_JSON = ("value", "memories", "approvers", "skips")
_INSERT = grants.insert()
_BY_IDS = select(grants).where(G.id.in_(IDS))
_UPDATE = grants.update().where(G.id.in_(IDS))
_END = _UPDATE.where(G.state == "live")
_LIVE = (G.state == "live", or_(G.expires.is_(None), G.expires > bindparam("now")))
_STILL_LIVE = (
    select(G.id, G.candidate, records.c.key, records.c.state, records.c.expires)
    .select_from(grants.outerjoin(records, records.c.id == G.candidate))
    .where(G.id.in_(IDS), *_LIVE)
)
_OF_RUNS = select(G.id, G.run_id).where(G.run_id.in_(IDS))
_OF_RUN = select(G.id).where(G.run_id == bindparam("run"))
_ENDED = _OF_RUN.where(G.state.in_(["lapsed", "revoked", "erased"])).union_all(
    _OF_RUN.where(G.state == "live", G.expires <= bindparam("now"))
)
_STANDING = (
    select(grants).where(G.standing == bindparam("match"), G.state == "live").order_by(G.created.desc())
)
_REVOKED = (
    select(G.id)
    .select_from(records.join(edges, edges.c.parent == records.c.id).join(grants, G.id == edges.c.child))
    .where(records.c.fingerprint.in_(IDS), G.rule == bindparam("revoked_rule"), G.state == "revoked")
    .limit(1)
)


@dataclass(frozen=True)
class StoredGrant:
    id: str
    run_id: str
    rule: str
    scope: str
    value: Packed | None
    memories: list[str]
    approvers: list[str | None]
    """None stands for someone who was erased."""
    authority: int
    reason: str
    skips: list[str]
    standing: str | None
    """For a yes that outlives its run, what a later proposal must match."""
    created: float
    expires: float | None
    state: GrantState
    candidate: str | None
    """The one of its memories that a rule judged."""

    def state_at(self, now: float) -> GrantState:
        overdue = self.state == "live" and self.expires is not None and self.expires <= now
        return "expired" if overdue else self.state


def _read(row: AnyRow) -> StoredGrant:
    columns = row._asdict()
    return StoredGrant(**columns | {name: json.loads(columns[name] or "null") for name in _JSON})


def _encoded(columns: dict[str, Any]) -> dict[str, Any]:
    return columns | {name: to_json(columns[name]) for name in _JSON if columns.get(name) is not None}


def create(tx: Tx, grant: StoredGrant) -> None:
    if grant.standing:
        tx.require_the_tenant()
    tx.run(_INSERT, **_encoded(vars(grant)))


def among(tx: Tx, ids: Iterable[str]) -> list[StoredGrant]:
    return [_read(row) for row in tx.among(_BY_IDS, ids)]


def find(tx: Tx, id: str) -> StoredGrant:
    [grant] = among(tx, [id])
    return grant


def still_live(tx: Tx, ids: Iterable[str]) -> dict[str, str | None]:
    """The grants that are live, and whose promoted memory is too. Each maps to that memory if it has a key."""
    return {
        id: None if key is None else memory
        for id, memory, key, state, expires in tx.among(_STILL_LIVE, ids, now=tx.now)
        if memory is None or (state == "live" and (expires is None or expires > tx.now))
    }


def of_runs(tx: Tx, run_ids: Iterable[str]) -> dict[str, str]:
    """Each grant's run."""
    return {row.id: row.run_id for row in tx.among(_OF_RUNS, run_ids)}


def ended_in_run(tx: Tx, run_id: str) -> list[str]:
    """The grants of a run that have ended or expired, found without looking at the others."""
    return [row.id for row in tx.all(_ENDED, run=run_id, now=tx.now)]


def standing(tx: Tx, match: str) -> list[StoredGrant]:
    """The standing yeses to one proposal that nobody has ended, newest first. Some may have expired."""
    return [_read(row) for row in tx.all(_STANDING, match=match)]


def all_standing(tx: Tx, scope: str | None) -> list[StoredGrant]:
    """The standing yeses that are live in a scope and the narrower ones, oldest first."""
    query = select(grants).where(G.standing.is_not(None), *_LIVE).order_by(G.created, G.id)
    return [_read(row) for row in tx.all(query.where(under(G.scope, scope)) if scope else query, now=tx.now)]


def count_standing(tx: Tx, rule: str) -> int:
    query = select(func.count()).where(G.rule == rule, G.standing.is_not(None), *_LIVE)
    return int(tx.run(query, now=tx.now).scalar() or 0)


def any_revoked(tx: Tx, rule: str, fingerprints: Iterable[str]) -> bool:
    """Whether a person took back this rule's grant from a memory with one of these fingerprints."""
    return bool(tx.among(_REVOKED, fingerprints, revoked_rule=rule))


def update(tx: Tx, ids: Collection[str], **changes: Any) -> None:
    tx.require_the_tenant()
    tx.among(_UPDATE, ids, **_encoded(changes))


def lapse(tx: Tx, ids: Collection[str]) -> None:
    tx.among(_END, ids, state="lapsed")
