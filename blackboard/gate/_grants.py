"""Grants: the only source of an `Approved` value's authority."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from ..board import Authority, Packed
from ..memory._reader import in_force
from ..memory._rows import View
from ..store import Edge, Tx, above, audit, grants, link, link_each, new_id, records


@dataclass(frozen=True)
class GrantProposal:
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
    agreeing: Sequence[str] = ()
    """Those of its memories that agree with the candidate, and that the rule saw only as a count."""
    disputes: Sequence[str] = ()
    """The weaker claims against the candidate, which whoever is asked is shown."""
    heeds_disputes: bool = False
    """A yes counts only if it was given in the face of each."""

    @property
    def memory_edge(self) -> Edge:
        return Edge.INFORMED if self.confirmation else Edge.DERIVED


def write_grant(
    tx: Tx,
    proposal: GrantProposal,
    value: Packed | None,
    reason: str,
    approvers: Sequence[str] = (),
    authority: Authority = Authority.UNTRUSTED,
) -> str:
    """`authority` is the approvers'. Revoking the grant takes that much, or as much as its memories have."""
    if not approvers:
        behind = records.load(tx, proposal.memories).values()
        authority = Authority(min((row.authority for row in behind), default=Authority.MEMBER))
    ends = [end for end in (proposal.expires, proposal.ttl and tx.now + proposal.ttl) if end is not None]
    grant = grants.StoredGrant(
        id=new_id("grt"),
        run_id=proposal.run_id,
        rule=proposal.rule,
        scope=proposal.scope,
        value=value,
        memories=list(proposal.memories),
        approvers=list(approvers),
        authority=int(authority),
        reason=reason,
        skips=list(proposal.skips),
        standing=proposal.standing,
        created=tx.now,
        expires=min(ends, default=None),
        state="live",
        candidate=proposal.candidate,
    )
    grants.create(tx, grant)
    link(tx, proposal.memories, grant.id, proposal.memory_edge)
    link(tx, proposal.upon, grant.id, Edge.QUOTED)
    link_each(tx, [(id, grant.id) for id in proposal.disputes], Edge.CONTRADICTS)
    facts = {"run": grant.run_id, "rule": grant.rule, "memories": grant.memories, "expires": grant.expires}
    audit.log(tx, "grant", grant.id, facts | {"standing": bool(grant.standing)}, reason=reason)
    return grant.id


def dead_grants(tx: Tx, ids: Collection[str], view: View) -> list[str]:
    """The grants among `ids` that are revoked, expired or erased, or whose memory this run could not promote now."""
    live = grants.still_live(tx, ids)
    keyed = {memory for memory in live.values() if memory}
    promotable = in_force(tx, view, keyed) if keyed else set()
    return sorted(set(ids) - {id for id, memory in live.items() if memory is None or memory in promotable})


def end_grant(tx: Tx, id: str) -> None:
    """The running code would not give it. A standing yes stays, for the code that would."""
    grant = grants.find(tx, id)
    if grant.state == "live" and grant.standing is None:
        grants.lapse(tx, [id])
        audit.log(tx, "lapse", id, {})


def standing_grant(tx: Tx, proposal: GrantProposal, only: str | None = None) -> str | None:
    """An earlier yes to the same proposal, no older than its `ttl` is now."""
    if proposal.ttl is None or proposal.standing is None:
        return None
    for grant in grants.standing(tx, proposal.standing):
        recent = grant.state_at(tx.now) == "live" and grant.created + proposal.ttl > tx.now
        if recent and only in (None, grant.id) and not _has_news(tx, proposal, grant.id):
            return grant.id
    return None


def _has_news(tx: Tx, proposal: GrantProposal, grant: str) -> bool:
    """Whether the proposal heeds a dispute that those who gave the grant were not shown."""
    if not (proposal.heeds_disputes and proposal.disputes):
        return False
    return not {edge.parent for edge in above(tx, [grant])}.issuperset(proposal.disputes)


def memories_behind(tx: Tx, ids: Collection[str]) -> tuple[list[str], list[str]]:
    """The memories that these grants promoted, and the advice behind them."""
    found = grants.among(tx, ids)
    promoted = [grant.candidate for grant in found if grant.candidate]
    return promoted, [id for grant in found for id in grant.memories if id not in promoted]
