"""Put a ruling on a candidate together with the database: find its circumstances, and then grant or ask."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

from ..board import Escalate, Packed, Promote, comparable, describe_value, digest, pack, seconds
from ..memory._doubts import doubt_about
from ..memory._reader import in_force
from ..memory._rivals import MOST_DISPUTES, disputes
from ..memory._rows import View, is_live
from ..memory._sources import authority_at_a_floor
from ..store import Tx, grants, records
from ..store.records import StoredRecord
from ._candidates import Circumstances, Proposing, rule_on_candidate
from ._grants import GrantProposal, standing_grant, write_grant
from ._requests import Terms, open_request
from ._rulings import Ask, Disputed, InDoubt, RevokedBefore, Ruling
from ._sources import Floor, Source


@dataclass(frozen=True)
class Offer:
    """What the running code would give for a verdict, and the ruling on it."""

    ruling: Ruling
    value: Packed
    shown: str
    proposal: GrantProposal
    circumstances: Circumstances
    agent: str
    run_scope: str
    about_a_dispute: bool = False
    """Those who are asked may let the value through, and may not correct it."""

    @property
    def ask(self) -> Ask | None:
        return self.ruling.asks[0] if self.ruling.asks else None

    @property
    def needs_person(self) -> bool:
        """For a reason that no change of the rule or of its floor would take away."""
        lasting = any(isinstance(reason, InDoubt | RevokedBefore) for reason in self.ruling.reasons)
        return lasting or not all(source.live for source in self.circumstances.sources)


@dataclass(frozen=True)
class Acted:
    """What came of an offer: a grant, or a request."""

    reason: str
    grant: str | None = None
    request: str | None = None
    standing: bool = False
    """The grant is an earlier yes that still stands."""


def offer_for(
    tx: Tx, verdict: Proposing, proposal: GrantProposal, agent: str, floor: Floor, on_dispute: str | None
) -> Offer | None:
    """Rule on a verdict with what the database says now. Returns None if a memory behind it has ended."""
    view = View(proposal.scope, proposal.run_id)
    behind = list(records.load(tx, proposal.memories).values())
    if len(behind) < len(proposal.memories):
        return None
    if proposal.candidate and not in_force(tx, view, [proposal.candidate]):
        return None
    doubt = doubt_about(tx, behind, proposal.scope)
    given = Circumstances(
        floor,
        [Source(row.id, authority_at_a_floor(row), row.confidence, is_live(row, tx.now)) for row in behind],
        InDoubt(doubt.cause, doubt.reason) if doubt else None,
        grants.any_revoked(tx, proposal.rule, {row.fingerprint for row in behind}),
        disputes(tx, view, proposal.candidate),
        on_dispute,
    )
    ruling = rule_on_candidate(proposal.rule, verdict, given)
    ends = [row.expires for row in behind if row.expires is not None and row.expires > tx.now]
    offer = Offer(
        ruling,
        pack(verdict.value, granted=True),
        describe_value(verdict.value),
        replace(
            proposal,
            disputes=given.disputes,
            heeds_disputes=on_dispute is not None,
            expires=min(ends, default=None),
        ),
        given,
        agent,
        proposal.scope,
        about_a_dispute=isinstance(verdict, Promote)
        and any(isinstance(one, Disputed) for one in ruling.reasons),
    )
    if isinstance(verdict, Escalate) and verdict.ttl is not None:
        return _as_a_standing_yes(tx, offer, seconds(verdict.ttl, "ttl="), behind)
    return offer


def _as_a_standing_yes(tx: Tx, offer: Offer, ttl: float | None, behind: Sequence[StoredRecord]) -> Offer:
    """Name the proposal so that a later run finds the yes, and heed what has happened since an earlier one."""
    [ask] = offer.ruling.asks
    given = offer.circumstances
    scope = max((row.scope for row in behind), key=len, default=offer.run_scope)
    value = comparable(offer.value) | {"unset": []}
    parts = (
        offer.agent,
        offer.proposal.rule,
        scope,
        _deciding_memories(offer.proposal, behind),
        value,
        ask.who,
    )
    proposal = replace(offer.proposal, scope=scope, ttl=ttl, standing=digest(*parts))
    if given.doubt:
        # A yes from before the doubt does not cover it.
        ask = replace(ask, forced=_yes_whatever_the_disputes(tx, proposal) is not None)
        proposal = replace(proposal, standing=digest(*parts, given.doubt.cause))
    earlier = _yes_whatever_the_disputes(tx, proposal) if given.disputes and given.on_dispute else None
    if earlier and not standing_grant(tx, proposal):
        # The role for disputes only lets the earlier yes go on. It cannot make that last longer.
        ask = replace(ask, who=ask.who._replace(role=given.on_dispute), forced=True)
        proposal = replace(proposal, expires=grants.find(tx, earlier).expires)
        offer = replace(offer, about_a_dispute=True)
    return replace(offer, ruling=replace(offer.ruling, asks=[ask]), proposal=proposal)


def _deciding_memories(proposal: GrantProposal, behind: Sequence[StoredRecord]) -> list[str]:
    """Of the claims that agree, only the strongest and oldest counts. One more is no reason to ask again."""
    alike = [row for row in behind if row.id in (proposal.candidate, *proposal.agreeing)]
    first = sorted(alike, key=lambda row: (-row.authority, row.seq))[:1]
    return sorted(row.id for row in behind if row in first or row not in alike)


def _yes_whatever_the_disputes(tx: Tx, proposal: GrantProposal) -> str | None:
    return standing_grant(tx, replace(proposal, heeds_disputes=False))


def act_on(tx: Tx, offer: Offer, adds: Sequence[str]) -> Acted:
    """Grant it, find a standing yes, or ask. `adds` are the actions that a grant would put in the plan."""
    proposal = offer.proposal
    reason = offer.ruling.reason
    if offer.ask is None:
        return Acted(reason, grant=write_grant(tx, proposal, offer.value, reason))
    if standing := standing_grant(tx, proposal):
        return Acted("an earlier yes still stands", grant=standing, standing=True)
    terms = Terms(
        *offer.ask.who,
        expects=[[offer.value["type"]]],
        adds=list(adds),
        proposal=asdict(proposal),
        agent=offer.agent,
        about_a_dispute=offer.about_a_dispute,
    )
    question = offer.ask.question or f"May {proposal.rule} grant this {offer.value['type']}?"
    content = {
        "question": question + _about_disputes(proposal.disputes),
        "value": offer.value,
        "shown": offer.shown,
    }
    request = open_request(
        tx, "promotion", proposal.run_id, offer.run_scope, proposal.rule, terms, content, offer.ask.timeout
    )
    return Acted(reason or "its memory is disputed" * offer.about_a_dispute, request=request)


def _about_disputes(claims: Sequence[str]) -> str:
    if not claims:
        return ""
    if len(claims) == 1:
        return f" A weaker claim disputes its memory: see {claims[0]}."
    or_more = " or more" if len(claims) == MOST_DISPUTES else ""
    return f" {len(claims)}{or_more} weaker claims dispute its memory: see {claims[0]}."
