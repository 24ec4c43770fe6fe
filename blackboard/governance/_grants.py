"""Grants: the only source of an `Approved` value's authority."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sqlalchemy import bindparam, or_, select

from ..board import Authority, Packed, to_json
from ..memory import load
from ..store import IDS, Edge, Tx, audit, link, new_id
from ..store.tables import edges, grants, records

G = grants.c
_LIVE = (G.state == "live", or_(G.expires.is_(None), G.expires > bindparam("now")))
_STILL_LIVE = select(G.id).where(G.id.in_(IDS), *_LIVE)
_STANDING = select(grants).where(G.standing == bindparam("match"), *_LIVE).order_by(G.created.desc())


@dataclass(frozen=True)
class Proposal:
    """What would be granted. `standing` identifies a yes that outlives its run, for `ttl` seconds."""

    run_id: str
    node: str
    rule: str
    scope: str
    memories: Sequence[str]
    upon: Sequence[str]
    """Earlier grants behind its inputs."""
    skips: Sequence[str]
    """The actions that the plan would have without it."""
    standing: str | None = None
    ttl: float | None = None
    expires: float | None = None


def write_grant(
    tx: Tx,
    proposal: Proposal,
    value: Packed | None,
    reason: str,
    approvers: Sequence[str] = (),
    authority: Authority = Authority.UNTRUSTED,
) -> str:
    """`authority` is the approvers'. Revoking the grant takes that much, or as much as its memories have."""
    id, behind = new_id("grt"), load(tx, proposal.memories).values()
    ends = [end for end in (proposal.expires, proposal.ttl and tx.now + proposal.ttl) if end is not None]
    row = {
        "run_id": proposal.run_id,
        "rule": proposal.rule,
        "scope": proposal.scope,
        "state": "live",
        "memories": to_json(proposal.memories),
        "skips": to_json(proposal.skips),
        "standing": proposal.standing,
        "authority": int(
            authority if approvers else min((row.authority for row in behind), default=Authority.MEMBER)
        ),
        "created": tx.now,
        "expires": min(ends, default=None),
    }
    tx.run(
        grants.insert(),
        id=id,
        value=value and to_json(value),
        reason=reason,
        approvers=to_json(approvers),
        **row,
    )
    link(tx, proposal.memories, id, Edge.DERIVED)
    link(tx, proposal.upon, id, Edge.QUOTED)
    facts = {
        "run": proposal.run_id,
        "rule": proposal.rule,
        "memories": proposal.memories,
        "expires": row["expires"],
    }
    audit.log(tx, "grant", id, facts | {"standing": bool(proposal.standing)}, reason=reason)
    return id


def dead_grants(tx: Tx, ids: Collection[str]) -> list[str]:
    """Those that are revoked, expired or erased."""
    return sorted(set(ids) - {row.id for row in tx.among(_STILL_LIVE, ids, now=tx.now)})


def standing_grant(tx: Tx, match: str) -> tuple[str, Packed] | None:
    row = tx.one(_STANDING, match=match, now=tx.now)
    return row and (row.id, json.loads(row.value))


def grant_value(tx: Tx, id: str) -> Packed | None:
    value = tx.run(select(G.value).where(G.id == id)).scalar()
    return json.loads(value) if value else None


def memories_behind(tx: Tx, ids: Collection[str]) -> list[str]:
    return [
        id
        for row in tx.among(select(G.memories).where(G.id.in_(IDS)), ids)
        for id in json.loads(row.memories)
    ]


def was_revoked(tx: Tx, rule: str, memories: Collection[str]) -> bool:
    """Whether a person took back this rule's grant from one of these memories, or from an equal one."""
    prints = {row.fingerprint for row in load(tx, memories).values()}
    joined = records.join(edges, edges.c.parent == records.c.id).join(grants, G.id == edges.c.child)
    query = (
        select(G.id)
        .select_from(joined)
        .where(records.c.fingerprint.in_(IDS), G.rule == rule, G.state == "revoked")
    )
    return bool(tx.among(query.limit(1), prints))
