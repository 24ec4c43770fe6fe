"""The ruling on one call of a tool or an action. It needs no run and no database.

A prohibition or a rejection refuses the call, and nobody is asked. Otherwise the reasons to ask are gathered into one
request for each role. If there are none, or each has its yes, the call is allowed.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..board import Allow, Authority, Escalate, Reject, digest, is_result, seconds
from ._precedents import Precedents, StandingYes
from ._reason_texts import in_words
from ._rulings import (
    ABANDONED,
    Ask,
    ErasedCalls,
    Gaps,
    Reason,
    Repeated,
    RuleSaid,
    Ruling,
    SaidNo,
    StandingOffer,
    UnderFloor,
    Who,
)
from ._sources import Source, under
from ._verdicts import GuardVerdict

FLOOR_KEY = "floor"
_EVERY_REASON = "*"
_AN_OWNER = Who(None, int(Authority.OWNER))


@dataclass(frozen=True)
class ProposedCall:
    name: str
    arguments: Mapping[str, Any]
    """As JSON, as a person is shown them."""
    verdicts: Sequence[GuardVerdict] = ()
    floor: Authority | None = None
    ask: str | None = None
    """The role that the tool names for its floor."""
    sources: Sequence[Source] = ()
    precedents: Precedents = field(default_factory=Precedents)


@dataclass(frozen=True)
class CallAnswer:
    """What became of a request about this call."""

    request: str
    marks: Sequence[str]
    """Of the asks that it answers."""
    shows: Sequence[str] = ()
    arguments: Mapping[str, Any] | None = None
    """Those that it showed."""
    corrected: bool = False
    """Its approver changed those into the arguments that the call has now."""
    is_open: bool = False
    grant: str | None = None
    """Its yes, while that is live."""
    no: SaidNo | None = None
    revoked: bool = False
    """A person took its yes back."""

    def answers(self, ask: Ask) -> bool:
        mark = _marked(ask, self.arguments or {}).mark if self.corrected else ask.mark
        return mark in self.marks and self.showed(ask.shows) and bool(self.is_open or self.grant)

    def showed(self, keys: Sequence[str]) -> bool:
        """A guard's words may quote an amount, so after a correction they may differ in their numbers."""
        if self.corrected:
            return {key.partition(":")[0] for key in keys} <= {key.partition(":")[0] for key in self.shows}
        return _EVERY_REASON in self.shows or set(keys) <= set(self.shows)


@dataclass
class _Case:
    """All that speaks for asking."""

    reasons: list[Reason] = field(default_factory=list)
    asks: list[Ask] = field(default_factory=list)
    rests_on: list[str] = field(default_factory=list)

    def add(self, reason: Reason, who: Who, **terms: Any) -> None:
        self.reasons.append(reason)
        self.asks.append(Ask(who, in_words([reason]), **terms))


def rule_on_call(call: ProposedCall, answers: Sequence[CallAnswer] = ()) -> Ruling:
    if refusal := _refusal(call, answers):
        return refusal
    # The call's own yes comes first, since a standing one that was given with it may cover less.
    ruling = _ruling(_case_for_asking(call, answers, ()), answers)
    if ruling.outcome == "escalated" and call.precedents.standing:
        ruling = _ruling(_case_for_asking(call, answers, call.precedents.standing), answers)
    repeated = _under_way(call)
    # An equal call that is merely in flight stops only a second request.
    if repeated and not answers and (repeated.request or ruling.outcome == "escalated"):
        return _rejected(repeated)
    return ruling


def rule_on_list(whole: ProposedCall, items: Mapping[int, Ruling], answers: Sequence[CallAnswer]) -> Ruling:
    """For a fan-out with `confirm=`, whose list is confirmed as a whole. `items` has the rulings on its items.

    What their guards would ask of the same role is asked in the same request.
    """
    rejected = (ruling for ruling in items.values() if ruling.outcome == "rejected")
    if refusal := _refusal(whole, answers) or next(rejected, None):
        return refusal
    if (repeated := _under_way(whole)) and not answers:
        return _rejected(repeated)
    case = _case_for_asking(whole, answers, ())
    own = case.asks[0]
    shown = [
        (item, ask) for item, ruling in items.items() for ask in ruling.asks if ask.who.role == own.who.role
    ]
    items_by_question = defaultdict(list)
    for item, ask in shown:
        items_by_question[ask.question].append(str(item + 1))
    questions = [f"Item {', '.join(which)}: {text}" for text, which in items_by_question.items() if text]
    [merged] = one_for_each_role([own, *(replace(ask, question="", offers=()) for _, ask in shown)])
    question = " ".join([merged.question, *questions]).strip()
    merged = replace(merged, question=question, covers=[own.mark, *(ask.mark for _, ask in shown)])
    case.asks[0] = _marked(merged, whole.arguments)
    case.reasons += (reason for ruling in items.values() for reason in ruling.reasons)
    return _ruling(case, answers)


def _under_way(call: ProposedCall) -> Repeated | None:
    repeated = call.precedents.repeats
    return repeated if repeated and repeated.state != ABANDONED else None


def _rejected(reason: Reason, words: str = "") -> Ruling:
    return Ruling("rejected", in_words([reason]) or words, [reason])


def _refusal(call: ProposedCall, answers: Sequence[CallAnswer]) -> Ruling | None:
    """A person's no stands even if the guard that asked them has since been removed."""
    known = call.precedents
    refusals: list[Reason] = [
        *(answer.no for answer in answers if answer.no),
        *known.prohibited,
        *(no for no in known.nos if no.to_this_call),
        *(objection for objection in known.objections if objection.who is None),
    ]
    if refusals:
        return _rejected(refusals[0])
    for one in call.verdicts:
        if isinstance(one.verdict, Reject):
            return _rejected(RuleSaid(one.guard, one.verdict.reason), f"the guard {one.guard} rejected it")
    return None


def _case_for_asking(
    call: ProposedCall, answers: Sequence[CallAnswer], standing: Sequence[StandingYes]
) -> _Case:
    case = _Case()
    for verdict in call.verdicts:
        _weigh_verdict(case, verdict, standing)
    for doubt in call.precedents.doubts:
        case.add(doubt, _role_or_an_owner(doubt.role), forced=True, about=[doubt.rule])
    for said in call.precedents.unlearned:
        case.add(
            said, _AN_OWNER, forced=True, shows=[_key(said.message)], or_requester=said.is_the_requesters
        )
    for no in call.precedents.nos:
        # Advice may have chosen the call that got the no.
        case.add(no, no.who, forced=True, shows=[no.request], nos=[no.request], or_requester=no.by_requester)
    if (repeated := call.precedents.repeats) and repeated.state == ABANDONED:
        case.add(repeated, _AN_OWNER, forced=True, shows=[ABANDONED], or_requester=True)
    for objection in call.precedents.objections:
        case.add(objection, objection.who or _AN_OWNER, shows=[_key(objection.step)])
    _weigh_floor(case, call, answers, standing)
    case.asks = [_marked(ask, call.arguments) for ask in one_for_each_role(case.asks)]
    return case


def _role_or_an_owner(role: str | None) -> Who:
    return Who(role) if role else _AN_OWNER


def _key(text: str) -> str:
    return digest(text)[:12]


def _weigh_verdict(case: _Case, guard: GuardVerdict, standing: Sequence[StandingYes]) -> None:
    verdict = guard.verdict
    said = RuleSaid(guard.guard, verdict.reason)
    offer = guard.offer
    if yes := next((one for one in standing if offer and one.key == offer.key), None):
        case.rests_on.append(yes.grant)
    elif isinstance(verdict, Escalate) and guard.who:
        shows = [guard.key] if verdict.reason else []
        case.add(
            said,
            guard.who,
            timeout=seconds(verdict.timeout, "timeout="),
            shows=shows,
            offers=[offer] if offer else [],
        )
    else:
        case.reasons.append(said)
    if guard.gaps:
        case.add(Gaps(guard.gaps), _role_or_an_owner(guard.ask), forced=True, about=list(guard.gaps))
    if guard.missed_calls:
        case.add(
            ErasedCalls(guard.guard), _role_or_an_owner(guard.ask), forced=True, shows=[_key(guard.guard)]
        )


def _weigh_floor(
    case: _Case, call: ProposedCall, answers: Sequence[CallAnswer], standing: Sequence[StandingYes]
) -> None:
    weak = under(call.floor, call.sources)
    marked = call.precedents.marked
    if call.floor is None or not weak or (marked and all(value.vouched for value in marked)):
        return
    covering = {key: yes.grant for yes in standing if yes.key == FLOOR_KEY for key in yes.sources}
    if not marked and all(source.key in covering for source in weak):
        case.rests_on += dict.fromkeys(covering[source.key] for source in weak)
        return
    reason = UnderFloor(call.name, call.floor, weak, marked)
    case.reasons.append(reason)
    # Advice that is superseded while a request waits is no new reason: the arguments are what they were.
    shows = sorted({_key(source.key) for source in weak if source.live})
    shown = Ask(
        _AN_OWNER,
        in_words([reason]),
        forced=True,
        shows=shows,
        or_requester=not any(one.private for one in weak),
    )
    offer = _floor_offer(call, weak)
    # Whoever is asked for another reason is shown the weak sources, and their yes does for both.
    case.asks = [_also_showing(ask, shown, offer) for ask in one_for_each_role(case.asks)]
    if roles := list(dict.fromkeys(_floor_roles(call))):
        asked = {ask.who.role for ask in case.asks}
        case.asks += (
            replace(
                shown,
                who=Who(role),
                or_requester=False,
                offers=[replace(offer, role=role)],
                question=shown.question * (role not in asked),
            )
            for role in roles
        )
    elif not case.asks:
        alone = _marked(replace(shown, offers=[offer]), call.arguments)
        yes = next((one for one in answers if _agreed_in_spite_of(one, call, shows)), None)
        if yes and yes.grant and not yes.answers(alone):
            case.rests_on.append(yes.grant)
        else:
            case.asks.append(alone)


def _floor_roles(call: ProposedCall) -> Iterator[str]:
    if call.ask:
        yield call.ask
    else:
        yield from (one.ask for one in call.verdicts if one.ask and isinstance(one.verdict, Allow))


def _also_showing(ask: Ask, floor: Ask, offer: StandingOffer) -> Ask:
    """It offers to stand for the floor only if it offers to stand at all."""
    return replace(
        ask,
        question=f"{ask.question} {floor.question}".strip(),
        shows=[*ask.shows, *floor.shows],
        or_requester=ask.or_requester and floor.or_requester,
        offers=[*ask.offers, offer] if ask.offers else (),
    )


def _agreed_in_spite_of(answer: CallAnswer, call: ProposedCall, shows: Sequence[str]) -> bool:
    """A guard that asked may ask no more, as after a correction. Its approver saw the weak sources all the same."""
    same = answer.corrected or digest(answer.arguments) == digest(call.arguments)
    return bool(answer.grant) and same and bool(shows) and answer.showed(shows)


def _floor_offer(call: ProposedCall, weak: Sequence[Source]) -> StandingOffer:
    tools = sorted({source.kind.rpartition("/")[2] for source in weak if is_result(source.kind)})
    covered = [f"whatever {' or '.join(tools)} returns"] if tools else []
    if not all(is_result(source.kind) for source in weak):
        covered.append("these same sources")
    text = f"{call.name} in the same conversation, after reading {' and '.join(covered)}"
    if call.precedents.marked:
        text += ", except with a value that no trusted source names"
    return StandingOffer(FLOOR_KEY, text, sources=sorted({source.key for source in weak}))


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
                or_requester=first.or_requester and ask.or_requester,
                offers=list({offer.key: offer for offer in (*first.offers, *ask.offers)}.values()),
                nos=[*first.nos, *ask.nos],
            )
        merged[ask.who.role] = ask
    return list(merged.values())


def _marked(ask: Ask, arguments: Mapping[str, Any]) -> Ask:
    """Journals store the mark, so a run that waits must get the same one from every later release."""
    return replace(ask, mark=digest(ask.who, sorted(ask.about), arguments)[:16])


def _ruling(case: _Case, answers: Sequence[CallAnswer]) -> Ruling:
    asks = [_answered(ask, answers) for ask in case.asks]
    if all(ask.grant for ask in asks):
        said = [reason.text for reason in case.reasons if isinstance(reason, RuleSaid) and reason.text]
        return Ruling("allowed", "; ".join(said), case.reasons, asks, case.rests_on)
    return Ruling(
        "escalated", " ".join(filter(None, (ask.question for ask in asks))), case.reasons, asks, case.rests_on
    )


def _answered(ask: Ask, answers: Sequence[CallAnswer]) -> Ask:
    for answer in reversed(answers):
        if answer.answers(ask):
            return replace(ask, request=answer.request, grant=answer.grant)
    return ask
