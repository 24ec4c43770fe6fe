"""From a rule's verdict to a grant, a request or nothing."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from pydantic import BaseModel

from ..board import (
    Authority,
    AuthorityError,
    Escalate,
    InputError,
    Packed,
    Promote,
    Registry,
    Reject,
    comparable,
    describe_value,
    digest,
    pack,
    printable,
    seconds,
)
from ..memory._doubts import doubt_about
from ..memory._reader import in_force
from ..memory._rivals import MOST_DISPUTES, disputes
from ..memory._rows import View, is_live
from ..store import Tx, grants, records
from ..store.records import StoredRecord
from ._grants import Proposal, standing_grant, write_grant
from ._requests import Terms, ask

Floor = tuple[Authority, float]
STANDING_YES = "an earlier yes still stands"


@dataclass(frozen=True)
class Offer:
    """What the running code would give for a verdict. `terms` is None if that takes no person."""

    value: Packed
    shown: str
    reason: str
    proposal: Proposal
    run_scope: str
    terms: Terms | None = None
    timeout: float | None = None
    doubt: str | None = None
    """The weaker record that casts doubt on a memory behind it."""
    forced: bool = False
    """Nobody would be asked, were it not for weaker memory."""
    insisted: bool = False
    """It takes a person for a reason that no change of the rule or its floor would take away."""


@dataclass(frozen=True)
class Ruling:
    """`grant` or `request` is set unless it is a rejection."""

    reason: str
    grant: str | None = None
    request: str | None = None


def checked_verdict(
    verdict: object, granted: type[BaseModel], classes: Registry
) -> Promote[Any] | Escalate[Any] | Reject:
    """The verdict if it is one that the rule declared, and otherwise a rejection."""
    if isinstance(verdict, BaseException):
        return Reject(printable(f"the rule raised {verdict!r}"[:2000]))
    if isinstance(verdict, Reject):
        return verdict
    if not isinstance(verdict, Promote | Escalate):
        return Reject(f"the rule returned a {type(verdict).__name__} instead of Promote, Reject or Escalate")
    if not isinstance(verdict.value, granted):
        return Reject(f"the rule offered a {type(verdict.value).__name__} instead of a {granted.__name__}")
    try:
        classes.admit(type(verdict.value))
        pack(verdict.value, granted=True)
    except (InputError, AuthorityError) as error:
        return Reject(str(error))
    return verdict


def offer_for(
    tx: Tx,
    verdict: Promote[Any] | Escalate[Any],
    proposal: Proposal,
    agent: str,
    floor: Floor,
    on_dispute: str | None,
) -> Offer | None:
    """Apply what the rule cannot waive: the floor, doubts, revocations and disputes. None if its memory has ended."""
    against = disputes(tx, View(proposal.scope, proposal.run_id), proposal.candidate)
    proposal = replace(proposal, disputes=against, heeds_disputes=on_dispute is not None)
    offer = _undisputed(tx, verdict, proposal, agent, floor)
    return _disputed(tx, offer, on_dispute, agent) if offer and against and on_dispute else offer


def _disputed(tx: Tx, offer: Offer, role: str, agent: str) -> Offer:
    """Whatever would have gone through with nobody asked becomes a request to the role."""
    if offer.terms is None:
        terms = Terms(role, expects=[[offer.value["type"]]], agent=agent, about_a_dispute=True)
        return replace(offer, terms=terms, forced=True)
    asked = replace(offer, terms=replace(offer.terms, role=role, about_a_dispute=True))
    if offer.terms.role is None:
        return asked
    earlier = standing_grant(tx, replace(offer.proposal, heeds_disputes=False))
    if earlier is None or standing_grant(tx, offer.proposal):
        return offer
    # This role only lets the earlier yes go on. It cannot make that last longer.
    return replace(
        asked, proposal=replace(offer.proposal, expires=grants.find(tx, earlier).expires), forced=True
    )


def _undisputed(
    tx: Tx, verdict: Promote[Any] | Escalate[Any], proposal: Proposal, agent: str, floor: Floor
) -> Offer | None:
    behind, view = records.load(tx, proposal.memories), View(proposal.scope, proposal.run_id)
    if len(behind) < len(proposal.memories) or (
        proposal.candidate and not in_force(tx, view, [proposal.candidate])
    ):
        return None
    # Advice that was superseded or expired after it was read stays as read, but no longer meets a floor.
    weak = [
        id
        for id, row in behind.items()
        if row.authority < floor[0] or row.confidence < floor[1] or not is_live(row, tx.now)
    ]
    ends = [row.expires for row in behind.values() if row.expires is not None and row.expires > tx.now]
    doubt = doubt_about(tx, behind.values(), proposal.scope)
    offer = Offer(
        pack(verdict.value, granted=True),
        describe_value(verdict.value),
        verdict.reason,
        replace(proposal, expires=min(ends, default=None)),
        proposal.scope,
        doubt=doubt.cause if doubt else None,
        insisted=bool(doubt) or not all(is_live(row, tx.now) for row in behind.values()),
    )
    terms = Terms(
        None, int(Authority.OWNER if weak else Authority.MEMBER), expects=[[offer.value["type"]]], agent=agent
    )
    causes = [f"{id} is under the floor" for id in weak[:1]]
    causes += [f"its memory is in doubt, since {doubt.reason}"] if doubt else []
    if isinstance(verdict, Escalate):
        offer = _escalated(tx, offer, verdict, terms, list(behind.values()))
        return replace(offer, reason=f"{offer.reason} ({causes[-1]})".strip()) if doubt else offer
    if doubt:
        terms = replace(
            terms, min_authority=max(terms.min_authority, *(row.authority for row in behind.values()))
        )
    revoked = grants.any_revoked(tx, proposal.rule, {row.fingerprint for row in behind.values()})
    if revoked:
        causes.append("an earlier grant from this memory was revoked")
        terms = replace(terms, min_authority=int(Authority.OWNER))
    if not causes:
        return offer
    who = "an owner" if terms.min_authority == Authority.OWNER else "a person"
    reason = f"{offer.reason} ({who} must agree: {causes[0]})".strip()
    return replace(offer, terms=terms, reason=reason, forced=not revoked, insisted=offer.insisted or revoked)


def _escalated(
    tx: Tx, offer: Offer, verdict: Escalate[Any], terms: Terms, behind: Sequence[StoredRecord]
) -> Offer:
    terms = replace(terms, role=verdict.to, quorum=verdict.quorum, not_speaker=verdict.not_speaker)
    offer = replace(offer, terms=terms, timeout=seconds(verdict.timeout, "timeout="))
    if verdict.ttl is None:
        return offer
    scope = max((row.scope for row in behind), key=len, default=offer.run_scope)
    proposal = replace(offer.proposal, scope=scope, ttl=seconds(verdict.ttl, "ttl="))

    value = comparable(offer.value) | {"unset": []}
    # One more source that agrees is no reason to ask again.
    alike = [row for row in behind if row.id in (proposal.candidate, *proposal.agreeing)]
    first = sorted(alike, key=lambda row: (-row.authority, row.seq))[:1]
    memories = sorted({*(row.id for row in first), *(row.id for row in behind if row not in alike)})
    parts = (terms.agent, proposal.rule, scope, memories, value, terms.who)
    proposal = replace(proposal, standing=digest(*parts))
    if offer.doubt is None:
        return replace(offer, proposal=proposal)
    # A yes from before the doubt does not cover it.
    covered = standing_grant(tx, replace(proposal, heeds_disputes=False)) is not None
    return replace(offer, proposal=replace(proposal, standing=digest(*parts, offer.doubt)), forced=covered)


def rule_on(tx: Tx, offer: Offer, adds: Sequence[str]) -> Ruling:
    """Grant it, find a standing yes, or ask. `adds` are the actions that a grant would put in the plan."""
    proposal, value = offer.proposal, offer.value
    if offer.terms is None:
        return Ruling(offer.reason, grant=write_grant(tx, proposal, value, offer.reason))
    if standing := standing_grant(tx, proposal):
        return Ruling(STANDING_YES, grant=standing)
    question = offer.reason or f"May {proposal.rule} grant this {value['type']}?"
    if against := proposal.disputes:
        several = f"{len(against)}{' or more' * (len(against) == MOST_DISPUTES)} weaker claims dispute"
        question += f" {several if against[1:] else 'A weaker claim disputes'} its memory: see {against[0]}."
    content = {"question": question, "value": value, "shown": offer.shown}
    terms = replace(offer.terms, adds=list(adds), proposal=asdict(proposal))
    request = ask(
        tx, "promotion", proposal.run_id, offer.run_scope, proposal.rule, terms, content, offer.timeout
    )
    return Ruling(
        offer.reason or ("its memory is disputed" if terms.about_a_dispute else ""), request=request
    )
