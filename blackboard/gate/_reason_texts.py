"""The gate's reasons about a call, in words for a person or a model."""

from collections.abc import Iterable

from ._rulings import (
    Doubted,
    EarlierNo,
    ErasedCalls,
    Gaps,
    Objection,
    Prohibited,
    Reason,
    Repeated,
    RuleSaid,
    SaidNo,
    UnderFloor,
    Unlearned,
)

_SOURCES_NAMED = 3


def in_words(reasons: Iterable[Reason]) -> str:
    return " ".join(filter(None, map(_sentence, reasons)))


def _sentence(reason: Reason) -> str:
    match reason:
        case RuleSaid(text=text):
            return text
        case UnderFloor():
            return _about_sources(reason)
        case Gaps(memories):
            listed = "; ".join(f"{id}: {why}" for id, why in memories.items())
            return f"Its guard may not have seen every rule. Left out: {listed}."
        case Prohibited(_, giver, statement):
            return f"{giver} has forbidden it: {statement!r}"
        case Doubted(rule, statement, why):
            return f"A rule that was never lifted may forbid it: {statement!r} ({rule}). It is in doubt, since {why}."
        case Unlearned(message, speaker, quote):
            return f"A message from {speaker} may forbid it, and could not be learned from: {quote!r} ({message})."
        case ErasedCalls(guard):
            return (
                f"The guard {guard} counts this conversation's earlier calls, and some of those were erased."
            )
        case SaidNo(by, text):
            return f"a person said no: {text}".removesuffix(": ") if by else text
        case EarlierNo():
            return _about_a_no(reason)
        case Repeated("waiting", request):
            return f"the same call already waits for a person, in {request}"
        case Repeated("abandoned"):
            return "The same call was begun earlier in this conversation. It has no result, and may have happened."
        case Repeated():
            return "the same call was begun earlier in this conversation, and may have happened"
        case Objection(step, who):
            would = f"put to {who}" if who else "refuse"
            return f"It rests on {step}, which was kept from an earlier run, and which today's rules would {would}."
    return ""


def _about_sources(reason: UnderFloor) -> str:
    named = "; ".join(map(str, reason.sources[:_SOURCES_NAMED]))
    if more := reason.sources[_SOURCES_NAMED:]:
        named += f"; and {len(more)} more"
    read = f"It was proposed after reading something that is trusted less than {reason.floor.name}: {named}."
    return " ".join([*map(str, sorted(reason.marked, key=lambda value: value.vouched)), read])


def _about_a_no(no: EarlierNo) -> str:
    reason = f": {no.text!r}" if no.text and no.by else ""
    if no.to_this_call:
        return (
            f"a person said no to this same call{reason}"
            if no.by
            else "nobody approved this same call in time"
        )
    return f"Earlier, {no.by or 'nobody'} {'said no to' if no.by else 'approved'} {no.call}{reason}."
