"""From the verdicts of a call's guards to a refusal, or to the people who must agree before it is allowed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..actions import Spec
from ..board import Allow, Authority, Escalate, Reject, digest, printable, seconds
from ..memory._reader import by_id
from ..memory._threads import under_floor
from ..store import Tx
from ._requests import Terms

_NAMED = 3


@dataclass(frozen=True)
class Ask:
    """One yes that a call needs."""

    terms: Terms
    question: str
    timeout: float | None = None
    forced: bool = False
    """Nobody would be asked, were it not for weak advice or a gap in a set."""
    about: Sequence[str] = ()
    """The memories that it tells the person of. A yes does not cover others."""

    def mark(self, arguments: Mapping[str, Any]) -> str:
        """Equal for two requests if a yes to one answers the other."""
        return digest(self.terms.who, sorted(self.about), arguments)[:16]


def guard_verdict(returned: object) -> Allow | Reject | Escalate[Any]:
    """Only `Allow`, or an `Escalate` with no value, lets a call go on. An error or any other result refuses it."""
    if isinstance(returned, BaseException):
        return Reject(printable(f"its guard raised {returned!r}"[:2000]))
    if isinstance(returned, Escalate) and (returned.value is not None or returned.ttl is not None):
        return Reject("its guard escalated with a value or a ttl, which only a promotion can")
    if isinstance(returned, Allow | Reject | Escalate):
        return returned
    return Reject(f"its guard returned a {type(returned).__name__} instead of Allow, Reject or Escalate")


def people_to_ask(
    tx: Tx,
    guarded: Spec,
    verdicts: Sequence[tuple[Spec, Allow | Escalate[Any], Mapping[str, str]]],
    advice: Sequence[str],
    requester: str | None,
) -> list[Ask]:
    """`verdicts` has each guard with its verdict, and the gaps in its sets. Equal requests are made once."""
    asks = [Ask(Terms(guarded.confirm), "")] if guarded.confirm and guarded.role == "tool" else []
    for guard, verdict, gaps in verdicts:
        if isinstance(verdict, Escalate):
            terms = Terms(verdict.to, quorum=verdict.quorum, not_speaker=verdict.not_speaker)
            question = " ".join(filter(None, [verdict.reason, _about_gaps(gaps)]))
            asks.append(Ask(terms, question, seconds(verdict.timeout, "timeout="), about=list(gaps)))
        elif question := " ".join(
            filter(None, [_about_weak_advice(tx, guard, advice, requester), _about_gaps(gaps)])
        ):
            terms = Terms(guard.ask, int(Authority.MEMBER if guard.ask else Authority.OWNER))
            asks.append(Ask(terms, question, forced=True, about=list(gaps)))
    merged: dict[object, Ask] = {}
    for ask in asks:
        first = merged.setdefault(ask.terms.who, ask)
        if first is not ask:
            merged[ask.terms.who] = replace(
                first,
                question=f"{first.question} {ask.question}".strip(),
                timeout=min(filter(None, [first.timeout, ask.timeout]), default=None),
                forced=first.forced and ask.forced,
                about=sorted({*first.about, *ask.about}),
            )
    return list(merged.values())


def _about_weak_advice(tx: Tx, guard: Spec, advice: Sequence[str], requester: str | None) -> str:
    floor = Authority.OWNER if guard.min_authority is None else guard.min_authority
    if not (weak := under_floor(tx, advice, floor, requester)):
        return ""
    found = {record.id: record for record in by_id(tx, weak[:_NAMED])}
    named = [
        f"{id} ({one.authority.name}{'' if one.state == 'live' else f', {one.state}'}): {one.text[:200]!r}"
        if (one := found.get(id))
        else id
        for id in weak[:_NAMED]
    ]
    more = f" and {len(weak) - _NAMED} more" if len(weak) > _NAMED else ""
    return (
        f"The guard {guard.name} allows it, but there is advice behind it that is under that guard's floor, "
        f"min_authority=Authority.{floor.name}: {'; '.join(named)}{more}."
    )


def _about_gaps(gaps: Mapping[str, str]) -> str:
    listed = "; ".join(f"{id}: {why}" for id, why in gaps.items())
    return listed and f"Its guard may not have seen every rule. Left out: {listed}."
