"""Grants: the only source of an `Approved` value's authority."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sqlalchemy import bindparam, or_, select

from ..board import Authority, Packed, to_json
from ..memory import View, in_force, load
from ..store import IDS, Edge, Tx, audit, link, new_id
from ..store.tables import edges, grants, records

G = grants.c
_INSERT = grants.insert()
_LIVE = (G.state == "live", or_(G.expires.is_(None), G.expires > bindparam("now")))
_STILL_LIVE = select(G.id, G.candidate).where(G.id.in_(IDS), *_LIVE)
_BY_ID = select(grants).where(G.id == bindparam("grant"))
_OF_RUN = select(G.id).where(G.run_id == bindparam("run"))
_ENDED = (
    _OF_RUN.where(G.state.in_(["lapsed", "revoked", "erased"])),
    _OF_RUN.where(G.state == "live", G.expires <= bindparam("now")),
)
_REVOKED = (
    select(G.id)
    .select_from(records.join(edges, edges.c.parent == records.c.id).join(grants, G.id == edges.c.child))
    .where(records.c.fingerprint.in_(IDS), G.rule == bindparam("revoked_rule"), G.state == "revoked")
    .limit(1)
)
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
    candidate: str | None = None
    """The one of its memories that a rule judged. The others are advice behind the step's inputs."""
    confirmation: bool = False
    """A person agrees to arguments that they see, so it does not end when advice behind them is superseded."""

    @property
    def memory_edge(self) -> Edge:
        return Edge.INFORMED if self.confirmation else Edge.DERIVED


@dataclass(frozen=True)
class Grant:
    value: Packed | None
    memories: list[str]
    standing: bool
    rule: str
    reason: str
    approvers: list[str | None]
    """None stands for someone who was erased."""
    skips: list[str]
    expires: float | None
    state: str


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
        "candidate": proposal.candidate,
        "authority": int(
            authority if approvers else min((row.authority for row in behind), default=Authority.MEMBER)
        ),
        "created": tx.now,
        "expires": min(ends, default=None),
    }
    tx.run(
        _INSERT,
        id=id,
        value=value and to_json(value),
        reason=reason,
        approvers=to_json(approvers),
        **row,
    )
    link(tx, proposal.memories, id, proposal.memory_edge)
    link(tx, proposal.upon, id, Edge.QUOTED)
    facts = {
        "run": proposal.run_id,
        "rule": proposal.rule,
        "memories": proposal.memories,
        "expires": row["expires"],
    }
    audit.log(tx, "grant", id, facts | {"standing": bool(proposal.standing)}, reason=reason)
    return id


def dead_grants(tx: Tx, ids: Collection[str], view: View) -> list[str]:
    """Those that are revoked, expired or erased, or whose memory the run with this view could not promote now."""
    live = tx.among(_STILL_LIVE, ids, now=tx.now)
    promotable = in_force(tx, view, {row.candidate for row in live if row.candidate})
    return sorted(set(ids) - {row.id for row in live if row.candidate is None or row.candidate in promotable})


def ended_in_run(tx: Tx, run_id: str) -> list[str]:
    """The grants of a run that have ended or expired, found without looking at the others."""
    return [row.id for query in _ENDED for row in tx.all(query, run=run_id, now=tx.now)]


def end_grant(tx: Tx, id: str) -> None:
    """The running code would not give it. A standing yes stays, for the code that would."""
    ending = grants.update().where(G.id == id, G.state == "live", G.standing.is_(None)).values(state="lapsed")
    if tx.run(ending).rowcount:
        audit.log(tx, "lapse", id, {})


def standing_grant(tx: Tx, proposal: Proposal, only: str | None = None) -> str | None:
    """An earlier yes to the same proposal, no older than its `ttl` is now."""
    if proposal.ttl is None:
        return None
    for row in tx.all(_STANDING, match=proposal.standing, now=tx.now):
        if row.created + proposal.ttl > tx.now and only in (None, row.id):
            if row.candidate != proposal.candidate:
                # The first format did not keep it.
                tx.run(grants.update().where(G.id == row.id).values(candidate=proposal.candidate))
            return str(row.id)
    return None


def find_grant(tx: Tx, id: str) -> Grant:
    [row] = tx.all(_BY_ID, grant=id)
    expired = row.state == "live" and row.expires is not None and row.expires <= tx.now
    return Grant(
        value=row.value and json.loads(row.value),
        memories=json.loads(row.memories),
        standing=row.standing is not None,
        rule=row.rule,
        reason=row.reason,
        approvers=json.loads(row.approvers),
        skips=json.loads(row.skips),
        expires=row.expires,
        state="expired" if expired else row.state,
    )


def memories_behind(tx: Tx, ids: Collection[str]) -> tuple[list[str], list[str]]:
    """The memories that these grants promoted, and the advice behind them."""
    rows = tx.among(select(G.memories, G.candidate).where(G.id.in_(IDS)), ids)
    promoted = [row.candidate for row in rows if row.candidate]
    return promoted, [id for row in rows for id in json.loads(row.memories) if id not in promoted]


def was_revoked(tx: Tx, rule: str, memories: Collection[str]) -> bool:
    """Whether a person took back this rule's grant from one of these memories, or from an equal one."""
    prints = {row.fingerprint for row in load(tx, memories).values()}
    return bool(tx.among(_REVOKED, prints, revoked_rule=rule))
