"""The ruling on one call of a tool or an action. It needs no run and no database.

Any rejection refuses the call, and nobody is asked. Otherwise the reasons to ask are gathered into one request for
each role. If there are none, or each has its yes, the call is allowed.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..actions import GuardSpec
from ..board import Allow, Authority, Escalate, Reject, digest, printable, seconds
from ._rulings import Ask, Gaps, Reason, RuleSaid, Ruling, SaidNo, UnderFloor, Who
from ._sources import Source

_SOURCES_NAMED = 3
_EVERY_REASON = "*"
_CLOCK_TIME = re.compile(r"\d\d?:\d\d(:\d\d(\.\d+)?)?")


@dataclass(frozen=True)
class GuardVerdict:
    guard: str
    verdict: Allow | Reject | Escalate[Any]
    floor: Authority = Authority.UNTRUSTED
    ask: str | None = None
    """The role to ask if the guard allows a call that weak advice or a gap stands behind."""
    gaps: Mapping[str, str] = field(default_factory=dict)
    worded_by_a_model: bool = False

    @property
    def key(self) -> str:
        """Stands for its reason, without the parts that would differ each time that the guard runs."""
        words = "" if self.worded_by_a_model else _CLOCK_TIME.sub("", self.verdict.reason)
        return f"{digest(self.guard)[:8]}:{digest(words)[:8]}"


@dataclass(frozen=True)
class CallAnswer:
    """What became of a request about this call."""

    request: str
    marks: Sequence[str]
    """Of the asks that it answers."""
    shows: Sequence[str] = ()
    is_open: bool = False
    grant: str | None = None
    """Its yes, while that is live."""
    no: SaidNo | None = None
    revoked: bool = False
    """A person took its yes back."""

    def answers(self, ask: Ask) -> bool:
        shown = _EVERY_REASON in self.shows or set(ask.shows) <= set(self.shows)
        return ask.mark in self.marks and shown and bool(self.is_open or self.grant)


def guard_verdict(
    guard: GuardSpec, returned: object, gaps: Mapping[str, str], used_a_model: bool = False
) -> GuardVerdict:
    """`returned` is what the guard returned or raised."""
    return GuardVerdict(guard.name, _checked(returned), guard.min_authority, guard.ask, gaps, used_a_model)


def _checked(returned: object) -> Allow | Reject | Escalate[Any]:
    """Only `Allow`, or an `Escalate` with no value, lets a call go on. An error or any other result refuses it."""
    if isinstance(returned, BaseException):
        return Reject(printable(f"its guard raised {returned!r}"[:2000]))
    if isinstance(returned, Escalate) and (returned.value is not None or returned.ttl is not None):
        return Reject("its guard escalated with a value or a ttl, which only a promotion can")
    if isinstance(returned, Allow | Reject | Escalate):
        return returned
    return Reject(f"its guard returned a {type(returned).__name__} instead of Allow, Reject or Escalate")


def confirm_verdicts(role: str | None) -> list[GuardVerdict]:
    """`confirm=` is a built-in guard that always escalates."""
    return [GuardVerdict("confirm=", Escalate(to=role))] if role else []


def rule_on_call(
    arguments: Mapping[str, Any],
    verdicts: Sequence[GuardVerdict],
    sources: Sequence[Source],
    answers: Sequence[CallAnswer] = (),
) -> Ruling:
    """`arguments` are JSON, as a person is shown them."""
    if refusal := _refusal(verdicts, answers):
        return refusal
    reasons: list[Reason] = []
    asks = []
    for verdict in verdicts:
        own = _reasons_of(verdict, sources)
        reasons += own
        if ask := _ask_for(verdict, own):
            asks.append(ask)
    return _with_answers(reasons, [_marked(ask, arguments) for ask in one_for_each_role(asks)], answers)


def rule_on_list(
    arguments: Mapping[str, Any], role: str, items: Mapping[int, Ruling], answers: Sequence[CallAnswer]
) -> Ruling:
    """For a fan-out with `confirm=`, whose list is confirmed as a whole. `items` has the rulings on its items.

    What their guards would ask of the same role is asked in the same request.
    """
    rejected = (ruling for ruling in items.values() if ruling.outcome == "rejected")
    if refusal := _refusal((), answers) or next(rejected, None):
        return refusal
    plain = _marked(Ask(Who(role)), arguments)
    shown = [(item, ask) for item, ruling in items.items() for ask in ruling.asks if ask.who.role == role]
    items_by_question = defaultdict(list)
    for item, ask in shown:
        items_by_question[ask.question].append(str(item + 1))
    question = " ".join(
        f"Item {', '.join(which)}: {text}" for text, which in items_by_question.items() if text
    )
    [whole] = one_for_each_role([plain, *(replace(ask, question="") for _, ask in shown)])
    whole = replace(whole, question=question, covers=[plain.mark, *(ask.mark for _, ask in shown)])
    reasons = [reason for ruling in items.values() for reason in ruling.reasons]
    return _with_answers(reasons, [_marked(whole, arguments)], answers)


def _refusal(verdicts: Sequence[GuardVerdict], answers: Sequence[CallAnswer]) -> Ruling | None:
    """A person's no stands even if the guard that asked them has since been removed."""
    for no in filter(None, (answer.no for answer in answers)):
        words = f"a person said no: {no.text}".removesuffix(": ") if no.by else no.text
        return Ruling("rejected", words, [no])
    for one in verdicts:
        if isinstance(one.verdict, Reject):
            words = one.verdict.reason or f"the guard {one.guard} rejected it"
            return Ruling("rejected", words, [RuleSaid(one.guard, one.verdict.reason)])
    return None


def _reasons_of(verdict: GuardVerdict, sources: Sequence[Source]) -> list[Reason]:
    reasons: list[Reason] = [RuleSaid(verdict.guard, verdict.verdict.reason)]
    weak = [source for source in sources if not source.meets((verdict.floor, 0))]
    # A guard that escalates has a person look at the call in any case.
    if weak and isinstance(verdict.verdict, Allow):
        reasons.append(UnderFloor(verdict.guard, verdict.floor, weak))
    if verdict.gaps:
        reasons.append(Gaps(verdict.gaps))
    return reasons


def _ask_for(guard: GuardVerdict, reasons: Sequence[Reason]) -> Ask | None:
    verdict = guard.verdict
    if isinstance(verdict, Escalate):
        who = Who(verdict.to, quorum=verdict.quorum, not_speaker=verdict.not_speaker)
        timeout = seconds(verdict.timeout, "timeout=")
        shows = [guard.key] if verdict.reason else []
        return Ask(who, _in_words(reasons), timeout, about=list(guard.gaps), shows=shows)
    if objections := [reason for reason in reasons if not isinstance(reason, RuleSaid)]:
        who = Who(guard.ask) if guard.ask else Who(None, int(Authority.OWNER))
        return Ask(who, _in_words(objections), forced=True, about=list(guard.gaps))
    return None


def one_for_each_role(asks: Iterable[Ask]) -> list[Ask]:
    merged: dict[str | None, Ask] = {}
    for ask in asks:
        if first := merged.get(ask.who.role):
            ask = Ask(
                first.who.and_also(ask.who),
                f"{first.question} {ask.question}".strip(),
                min(filter(None, [first.timeout, ask.timeout]), default=None),
                first.forced and ask.forced,
                sorted({*first.about, *ask.about}),
                shows=sorted({*first.shows, *ask.shows}),
            )
        merged[ask.who.role] = ask
    return list(merged.values())


def _marked(ask: Ask, arguments: Mapping[str, Any]) -> Ask:
    """Journals store the mark, so a run that waits must get the same one from every later release."""
    return replace(ask, mark=digest(ask.who, sorted(ask.about), arguments)[:16])


def _with_answers(reasons: Sequence[Reason], asks: Sequence[Ask], answers: Sequence[CallAnswer]) -> Ruling:
    asks = [_answered(ask, answers) for ask in asks]
    if all(ask.grant for ask in asks):
        said = [reason.text for reason in reasons if isinstance(reason, RuleSaid) and reason.text]
        return Ruling("allowed", "; ".join(said), reasons, asks)
    return Ruling("escalated", " ".join(filter(None, (ask.question for ask in asks))), reasons, asks)


def _answered(ask: Ask, answers: Sequence[CallAnswer]) -> Ask:
    for answer in reversed(answers):
        if answer.answers(ask):
            return replace(ask, request=answer.request, grant=answer.grant)
    return ask


def _in_words(reasons: Sequence[Reason]) -> str:
    sentences = []
    for reason in reasons:
        match reason:
            case RuleSaid(text=text) if text:
                sentences.append(text)
            case UnderFloor(rule, floor, sources):
                named = "; ".join(source.id + source.description for source in sources[:_SOURCES_NAMED])
                if more := sources[_SOURCES_NAMED:]:
                    named += f" and {len(more)} more"
                sentences.append(
                    f"The guard {rule} allows it, but there is advice behind it that is under that guard's floor, "
                    f"min_authority=Authority.{floor.name}: {named}."
                )
            case Gaps(memories):
                listed = "; ".join(f"{id}: {why}" for id, why in memories.items())
                sentences.append(f"Its guard may not have seen every rule. Left out: {listed}.")
    return " ".join(sentences)
