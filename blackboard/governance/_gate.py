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
    Reject,
    digest,
    pack,
    printable,
    seconds,
)
from ..memory import is_live, load
from ..store import Tx
from ._grants import Proposal, standing_grant, was_revoked, write_grant
from ._requests import Terms, ask

Floor = tuple[Authority, float]


@dataclass(frozen=True)
class Ruling:
    """`grant` or `request` is set unless it is a rejection."""

    reason: str
    grant: str | None = None
    request: str | None = None
    value: Packed | None = None


def checked(verdict: object, grants: type[BaseModel]) -> Promote[Any] | Escalate[Any] | Reject:
    """The verdict if it is one that the rule declared, and otherwise a rejection."""
    if isinstance(verdict, BaseException):
        return Reject(printable(f"the rule raised {verdict!r}"[:2000]))
    if isinstance(verdict, Reject):
        return verdict
    if not isinstance(verdict, Promote | Escalate):
        return Reject(f"the rule returned a {type(verdict).__name__} instead of Promote, Reject or Escalate")
    if not isinstance(verdict.value, grants):
        return Reject(f"the rule offered a {type(verdict.value).__name__} instead of a {grants.__name__}")
    try:
        pack(verdict.value, granted=True)
    except (InputError, AuthorityError) as error:
        return Reject(str(error))
    return verdict


def rule_on(
    tx: Tx,
    verdict: Promote[Any] | Escalate[Any],
    proposal: Proposal,
    agent: str,
    floor: Floor,
    adds: Sequence[str],
    candidate: str | None,
) -> Ruling:
    """Apply what the rule cannot waive: liveness, the floor, and earlier revocations."""
    behind = load(tx, proposal.memories)
    if len(behind) < len(proposal.memories) or (candidate and not is_live(behind[candidate], tx.now)):
        return Ruling("its memory ended while the rule ran")
    # Advice that has expired since it was read stays as read, but no longer meets a floor.
    weak = [
        id
        for id, m in behind.items()
        if m.authority < floor[0] or m.confidence < floor[1] or not is_live(m, tx.now)
    ]
    ends = [row.expires for row in behind.values() if row.expires is not None and row.expires > tx.now]
    proposal = replace(proposal, expires=min(ends, default=None))
    value, reason = pack(verdict.value, granted=True), verdict.reason
    revoked = was_revoked(tx, proposal.rule, proposal.memories)
    terms, timeout = Terms(None, int(Authority.OWNER), adds=list(adds), expects=[[value["type"]]]), None

    if isinstance(verdict, Promote):
        if not weak and not revoked:
            return Ruling(reason, grant=write_grant(tx, proposal, value, reason), value=value)
        cause = f"{weak[0]} is under the floor" if weak else "an earlier grant from this memory was revoked"
        reason = f"{reason} (an owner must agree: {cause})".strip()
    else:
        needed = int(Authority.OWNER if weak else Authority.MEMBER)
        terms = replace(
            terms,
            role=verdict.to,
            min_authority=needed,
            quorum=verdict.quorum,
            not_speaker=verdict.not_speaker,
        )
        timeout = seconds(verdict.timeout, "timeout=")
        if verdict.ttl is not None:
            scope = max((row.scope for row in behind.values()), key=len, default=proposal.scope)
            who = (terms.role, terms.min_authority, terms.quorum, terms.not_speaker)
            match = digest(agent, proposal.rule, scope, sorted(proposal.memories), value | {"unset": []}, who)
            if standing := standing_grant(tx, match):
                return Ruling("an earlier yes still stands", grant=standing[0], value=standing[1])
            run_scope, proposal = (
                proposal.scope,
                replace(proposal, scope=scope, standing=match, ttl=seconds(verdict.ttl, "ttl=")),
            )
            return _escalate(tx, proposal, run_scope, terms, reason, value, timeout)
    return _escalate(tx, proposal, proposal.scope, terms, reason, value, timeout)


def _escalate(
    tx: Tx, proposal: Proposal, scope: str, terms: Terms, reason: str, value: Packed, timeout: float | None
) -> Ruling:
    content = {"question": reason or f"May {proposal.rule} grant this {value['type']}?", "value": value}
    terms = replace(terms, proposal=asdict(proposal))
    return Ruling(
        reason, request=ask(tx, "promotion", proposal.run_id, scope, proposal.rule, terms, content, timeout)
    )
