"""`All[ApprovedX]`: put every candidate before its promotion, and keep the verdicts up to date."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from ... import gate
from ...actions import Kind, Param, PromotionSpec, SetSpec, rules_for
from ...board import Authority, Entry, Packed, Record
from ...memory._reader import Candidates
from ...store import Edge, Tx, grants, link
from .._calls import Call, Result, bind
from .._events import Judged
from .._outcomes import Ending, Status, Waiting
from ..journal import rows
from ._interface import StepRuntime
from ._judgement import Judgement, judge, key_for, note_verdict, offer_digest, version_of_rule
from ._review import member_stands

_NAMED = 20
_IN_ONE_COMMIT = 100


@dataclass
class CurrentSet:
    values: dict[str, Packed] = field(default_factory=dict)
    """By grant."""
    gaps: dict[str, str] = field(default_factory=dict)
    """The memories that may belong in the set and are not in it, each with why."""
    waiting: list[rows.Member] = field(default_factory=list)
    checks: list[Callable[[Tx], bool]] = field(default_factory=list)

    def is_current(self, tx: Tx) -> bool:
        """Whether no candidate has come or gone since, and no grant has ended."""
        return all(check(tx) for check in self.checks)

    @property
    def parked(self) -> Ending | None:
        if not self.waiting:
            return None
        asked = ", ".join(str(member.request) for member in self.waiting)
        return Ending(Status.WAITING, f"{self.waiting[0].step} waits for a decision: {asked}")

    def entry(self, param: Param, rt: StepRuntime, extra: Sequence[Packed] = ()) -> Entry:
        """The set as an entry of the board. It counts as granted, since each value is read from its grant."""
        bits = rt.state.grants.bits(self.values)
        return Entry(param.fact, [param.fact], [*self.values.values(), *extra], grants=bits, granted=True)


def gather_step(rt: StepRuntime, call: Call[SetSpec]) -> Waiting[Ending | None]:
    """The step that puts a set on the board."""
    if rt.state.open is None:
        rt.recorder.open(call)
    found = yield from _gather(rt, call.spec.rules)
    while not (found.parked or rt.journal.write(found.is_current, audited=True)):
        found = yield from _gather(rt, call.spec.rules)
    if found.parked:
        return found.parked
    members = (rt.state.members.get((node, id)) for node in _nodes(rt, call.spec.rules) for id in found.gaps)
    if any(member and member.forced for member in members):
        rt.refuse(call, "a request about one of its memories was refused", denied=True, forced=True)
        return None
    rt.journal.write(lambda tx: link(tx, found.values, call.node, Edge.ENABLED), audited=True)
    behind = sorted({*rt.recorder.nearest_grants(call), *found.values})
    result = Result(0, [list(found.values.values())], [call.spec.outcomes[0][0].facts])
    yield from rt.commit(call, result, kind=rows.Gathered, grants=behind, members=list(found.values))
    return None


def _nodes(rt: StepRuntime, rules: tuple[PromotionSpec, ...]) -> list[str]:
    return [call.node for rule in rules if (call := bind(rt.run_id, rule, rt.state.board))]


def gather_for(rt: StepRuntime, param: Param) -> Waiting[CurrentSet]:
    return (yield from _gather(rt, rules_for(param, rt.graph.promotions)))


def _gather(rt: StepRuntime, rules: tuple[PromotionSpec, ...]) -> Waiting[CurrentSet]:
    found = CurrentSet()
    for rule in rules:
        call = bind(rt.run_id, rule, rt.state.board)
        if call is None:
            found.gaps[rule.name] = "one of its inputs has gone stale"
        elif not rt.planner.false_condition(rule):
            call.grants |= rt.state.grants.upon
            yield from _gather_from(rt, call, found)
    view = rt.recorder.view()
    granted = list(found.values)
    found.checks.append(lambda tx: not gate.dead_grants(tx, granted, view))
    return found


def _gather_from(rt: StepRuntime, call: Call[PromotionSpec], found: CurrentSet) -> Waiting[None]:
    try:
        key = key_for(rt, call)
    except Exception as error:
        found.gaps[call.spec.name] = f"its key function raised {type(error).__name__}"
        return
    if call.spec.candidate:
        rt.host.world.before_reading_candidates(call.spec.candidate.cls, key)
    read = partial(_candidates, rt, call, key)
    pool = rt.journal.write(read, audited=True)
    found.checks.append(lambda tx: read(tx).deciding == pool.deciding)
    for left_out in pool.too_weak[:_NAMED]:
        if (call.node, left_out.id) not in rt.state.members:
            _record(rt, call, left_out.id, "ineligible", f"it is under the floor of {call.spec.name}")
    live = _live_values(rt, (one.grant for one in rt.state.members.values() if one.of == call.node))
    unjudged = []
    for record in pool.candidates:
        if not (yield from _has_a_verdict(rt, call, record, live)):
            unjudged.append(record)
    live |= yield from _judge(rt, call, unjudged)
    for record in pool.candidates:
        member = rt.state.members[call.node, record.id if record else None]
        if member.grant and member.verdict == "granted":
            if value := live.get(member.grant):
                found.values[member.grant] = value
        elif member.verdict == "escalated":
            found.waiting.append(member)
        elif member.gap:
            found.gaps[member.memory or member.step] = member.content or "it could not be judged"


@dataclass
class _Pool:
    candidates: list[Record | None] = field(default_factory=list)
    too_weak: list[Record] = field(default_factory=list)
    """Those under the floor, down to an agent's. They are named in `why`."""

    @property
    def deciding(self) -> list[str]:
        return [one.id for one in self.candidates if one]


def _candidates(rt: StepRuntime, call: Call[PromotionSpec], key: str | None, tx: Tx) -> _Pool:
    rule = call.spec
    floor = rt.floor(call)
    pool = _Pool()
    if rule.candidate is None:
        return _Pool([None])
    lowest = min(floor[0], Authority.AGENT), 0
    page = Candidates(rt.recorder.view(call), rule.candidate.cls, lowest, key, page_size=100)
    while page.has_more:
        page = page.next_page(tx)
        for one in page.records:
            if one.authority >= floor[0] and one.confidence >= floor[1]:
                pool.candidates.append(one)
            else:
                pool.too_weak.append(one)
    return pool


def _live_values(rt: StepRuntime, among: Iterable[str | None]) -> dict[str, Packed]:
    ids = list(filter(None, among))

    def read(tx: Tx) -> dict[str, Packed]:
        dead = gate.dead_grants(tx, ids, rt.recorder.view())
        return {one.id: one.value for one in grants.among(tx, set(ids) - set(dead)) if one.value}

    return rt.journal.read(read) if ids else {}


def _has_a_verdict(
    rt: StepRuntime, call: Call[PromotionSpec], record: Record | None, live: dict[str, Packed]
) -> Waiting[bool]:
    """Whether an earlier verdict on a candidate still holds. One that does not is let go."""
    place = call.node, record.id if record else None
    earlier = rt.state.members.get(place)
    if earlier and earlier.verdict == "escalated":
        earlier = _take_answer(rt, call, earlier)
        if earlier and earlier.grant:
            live |= _live_values(rt, [earlier.grant])
    if earlier and earlier.grant and earlier.grant not in live:
        earlier = _if_revoked(rt, call, earlier)
    if earlier and earlier.verdict != "ineligible":
        if place in rt.judged_now or (yield from member_stands(rt, call, earlier)):
            rt.judged_now.add(place)
            return True
        rt.journal.write(partial(_let_go, rt, earlier), audited=True)
    return False


def _take_answer(rt: StepRuntime, call: Call[PromotionSpec], asked: rows.Member) -> rows.Member | None:
    """Record a person's answer about a candidate. Returns None if the request was withdrawn, to judge it afresh."""
    answer = rt.journal.write(partial(gate.answer_to, id=str(asked.request)), audited=True)
    if answer.state == "open":
        return asked
    if answer.state not in ("approved", "denied", "expired"):
        return None
    verdict: rows.Verdict = "granted" if answer.state == "approved" else "denied"
    kept = {"request": asked.request, "code": asked.code, "offer": asked.offer, "judged_at": asked.judged_at}
    forced = asked.forced and verdict == "denied"
    facts: dict[str, Any] = kept | {
        "grant": answer.given.get("grant"),
        "gap": answer.state == "expired" or forced,
    }
    _record(rt, call, asked.memory, verdict, answer.reason, answer.by, forced=forced, **facts)
    rt.emit(Judged(rt.run_id, call.spec.name, asked.memory, verdict, answer.reason))
    return rt.state.members[call.node, asked.memory]


def _if_revoked(rt: StepRuntime, call: Call[PromotionSpec], member: rows.Member) -> rows.Member | None:
    """A person who revoked its grant has decided that it is out. If the grant only ran out, it is judged afresh."""
    if rt.journal.read(lambda tx: grants.find(tx, str(member.grant)).state) != "revoked":
        return None
    _record(rt, call, member.memory, "denied", "its grant was revoked", code=member.code)
    return rt.state.members[call.node, member.memory]


def _let_go(rt: StepRuntime, member: rows.Member, tx: Tx) -> None:
    if member.request:
        rt.recorder.take_back(tx, member.request)
    if member.grant:
        rt.recorder.end_unless_acted_on(tx, member.grant)


def _judge(
    rt: StepRuntime, call: Call[PromotionSpec], candidates: Sequence[Record | None]
) -> Waiting[dict[str, Packed]]:
    """Returns the values that it granted."""

    def keep(tx: Tx, judged: Judgement) -> None:
        offer = judged.offer
        acted = judged.acted
        facts = {"code": version_of_rule(rt, call, offer), "gap": not judged.deliberate, **judged.facts}
        if offer:
            facts |= {"grant": acted.grant, "offer": offer_digest(call, offer.value), "judged_at": tx.now}
        if offer and offer.ask and acted.request:
            facts |= {"request": acted.request, "forced": offer.ask.forced}
            link(tx, rt.recorder.sources(call), acted.request, Edge.QUOTED)
        note_verdict(rt, tx, call, rows.Member, judged.memory, judged.verdict, acted.reason, **facts)

    # A verdict that may have cost a call to a model or a service is stored at once, so that a crash cannot lose it.
    costly = any(param.kind in (Kind.CONTEXT, Kind.SERVICE) for param in call.spec.params)
    size = 1 if costly else _IN_ONE_COMMIT
    granted: dict[str, Packed] = {}
    for first in range(0, len(candidates), size):
        judgements = yield from judge(rt, call, candidates[first : first + size], keep)
        rt.judged_now.update((call.node, one.memory) for one in judgements)
        granted |= _live_values(rt, (one.acted.grant for one in judgements))
    return granted


def _record(rt: StepRuntime, call: Call[PromotionSpec], *verdict: Any, **facts: Any) -> None:
    rt.journal.write(lambda tx: note_verdict(rt, tx, call, rows.Member, *verdict, **facts), audited=True)
