"""The ruling on one candidate for a promotion or a set. It needs no run and no database.

A rule's `Reject` stands. Its `Promote` becomes a request if something that no rule can waive calls for a person.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from pydantic import BaseModel

from ..board import (
    Authority,
    AuthorityError,
    Escalate,
    InputError,
    Promote,
    Registry,
    Reject,
    pack,
    printable,
    seconds,
)
from ._rulings import Ask, Disputed, InDoubt, Reason, RevokedBefore, RuleSaid, Ruling, UnderFloor, Who
from ._sources import Floor, Source

Proposing: TypeAlias = Promote[Any] | Escalate[Any]


@dataclass(frozen=True)
class Circumstances:
    """All that the gate goes by, apart from the rule's verdict."""

    floor: Floor
    sources: Sequence[Source]
    """The candidate, the claims that agree with it, and the advice behind the rule's other inputs."""
    doubt: InDoubt | None = None
    revoked_before: bool = False
    disputes: Sequence[str] = ()
    on_dispute: str | None = None
    """The role that the rule names for a dispute. Without one, a dispute is only shown."""


def checked_verdict(verdict: object, granted: type[BaseModel], classes: Registry) -> Proposing | Reject:
    """The verdict if it is one that the rule declared, and otherwise a rejection."""
    if isinstance(verdict, BaseException):
        return Reject(printable(f"the rule raised {verdict!r}"[:2000]))
    if isinstance(verdict, Reject):
        return verdict
    if not isinstance(verdict, Promote | Escalate):
        return Reject(f"the rule returned a {type(verdict).__name__} instead of Promote, Reject or Escalate")
    if isinstance(verdict, Escalate) and verdict.covers is not None:
        return Reject(
            "the rule escalated with covers=, which is for guards; a promotion's yes stands by ttl="
        )
    if not isinstance(verdict.value, granted):
        return Reject(f"the rule offered a {type(verdict.value).__name__} instead of a {granted.__name__}")
    try:
        classes.admit(type(verdict.value))
        pack(verdict.value, granted=True)
    except (InputError, AuthorityError) as error:
        return Reject(str(error))
    return verdict


def rule_on_candidate(rule: str, verdict: Proposing | Reject, given: Circumstances) -> Ruling:
    """Rule as if nobody had answered yet. `offer_for` then adds what a standing yes changes."""
    said = RuleSaid(rule, verdict.reason)
    if isinstance(verdict, Reject):
        return Ruling("rejected", verdict.reason, [said])
    reasons: list[Reason] = [said]
    if weak := [source for source in given.sources if not source.meets(given.floor)]:
        reasons.append(UnderFloor(rule, given.floor[0], weak))
    if given.doubt:
        reasons.append(given.doubt)
    if given.revoked_before and isinstance(verdict, Promote):
        reasons.append(RevokedBefore())
    ask: Ask | None
    if isinstance(verdict, Escalate):
        ask = _as_the_rule_asks(verdict, given, bool(weak))
    else:
        ask = _in_spite_of_the_rule(verdict, given, weak)
    if given.disputes and given.on_dispute:
        reasons.append(Disputed(given.disputes))
        ask = ask or Ask(Who(None), verdict.reason, forced=True)
        ask = replace(ask, who=ask.who._replace(role=ask.who.role or given.on_dispute))
    if ask is None:
        return Ruling("allowed", verdict.reason, reasons)
    by_dispute_alone = isinstance(verdict, Promote) and not ask.question
    return Ruling("escalated", "its memory is disputed" if by_dispute_alone else ask.question, reasons, [ask])


def _as_the_rule_asks(verdict: Escalate[Any], given: Circumstances, weak: bool) -> Ask:
    least = Authority.OWNER if weak else Authority.MEMBER
    question = verdict.reason
    if given.doubt:
        question = f"{question} (its memory is in doubt, since {given.doubt.text})".strip()
    who = Who(verdict.to, int(least), verdict.quorum, verdict.not_speaker)
    return Ask(who, question, seconds(verdict.timeout, "timeout="))


def _in_spite_of_the_rule(verdict: Promote[Any], given: Circumstances, weak: Sequence[Source]) -> Ask | None:
    if weak:
        cause = f"{weak[0].id} is under the floor"
    elif given.doubt:
        cause = f"its memory is in doubt, since {given.doubt.text}"
    elif given.revoked_before:
        cause = "an earlier grant from this memory was revoked"
    else:
        return None
    if weak or given.revoked_before:
        least = int(Authority.OWNER)
    else:
        # A doubt is settled by someone as strong as the memory.
        least = max([int(Authority.MEMBER), *(source.authority for source in given.sources)])
    person = "an owner" if least == Authority.OWNER else "a person"
    question = f"{verdict.reason} ({person} must agree: {cause})".strip()
    return Ask(Who(None, least), question, forced=not given.revoked_before)
