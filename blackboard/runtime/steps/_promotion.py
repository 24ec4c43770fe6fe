"""A promotion: try each candidate until one passes."""

from collections.abc import Iterator, Sequence
from functools import partial

from ... import gate
from ...actions import PromotionSpec
from ...board import Packed, Record, unpack
from ...gate import Answer
from ...memory._reader import Candidates
from ...store import Edge, Tx, grants, index, link
from .._calls import Call, Result
from .._events import Judged, StepEnded
from .._outcomes import Ending, NotStarted, Waiting
from .._plans import Route
from ..journal import describe_error, rows
from ._interface import StepRuntime, waiting_for
from ._judgement import Judgement, judge, key_for, note_verdict, offer_digest, version_of_rule
from ._review import request_stands


def promote(rt: StepRuntime, call: Call[PromotionSpec]) -> Waiting[Ending | None]:
    state = rt.state
    if state.open and state.open.request:
        return (yield from _take_decision(rt, call, state.open.request))
    try:
        key = key_for(rt, call)
    except Exception as error:
        rt.refuse(call, f"its key function raised {describe_error(error)}", denied=False)
        return None
    tried = {row.memory for row in state.open.verdicts} if state.open else set()
    for record in _candidates(rt, call, key):
        if (record and record.id) not in tried:
            yield from _judge(rt, call, record)
            if state.open is None:
                return None
            if state.open.request:
                return waiting_for(call.step, "a decision", state.open.request.request)
    verdicts = state.current.verdicts
    # The verdicts hold the reasons, where erasing a memory reaches them.
    reason = "no memory was approved" if verdicts else _sought(rt, call, key)
    rt.refuse(call, reason, denied=any(row.verdict == "denied" for row in verdicts))
    return None


def _candidates(rt: StepRuntime, call: Call[PromotionSpec], key: str | None) -> Iterator[Record | None]:
    """They are read a few at a time, since the first usually passes. A rule that takes no memory is tried once."""
    param = call.spec.candidate
    found = Candidates(rt.recorder.view(call), param.cls, rt.floor(call), key) if param else None

    if param:
        rt.host.world.before_reading_candidates(param.cls, key)

    def open_and_read(tx: Tx) -> Candidates | None:
        rt.recorder.begin(tx, call)
        rt.recorder.hold_open(call, newest_record=index.newest(tx) if found else None)
        return found and found.next_page(tx)

    page = rt.recorder.transaction(call, open_and_read)
    # The first try follows at once, so the check of its grants need not be made twice.
    call.start_recorded = not rt.state.current.verdicts
    if page is None:
        yield None
        return
    yield from page.records
    while page.has_more:
        page = rt.journal.write(page.next_page, audited=True)
        yield from page.records


def _sought(rt: StepRuntime, call: Call[PromotionSpec], key: str | None) -> str:
    assert call.spec.candidate
    authority, confidence = rt.floor(call)
    keyed = "" if key is None else f" with the key {key!r}"
    return (
        f"the scope {rt.journal.scope} has no {call.spec.candidate.cls.__name__}{keyed} at {authority.name} authority "
        f"and confidence {confidence:g} or more. If it has a weaker one, that counts in a new run once such a person "
        "confirms it"
    )


def _judge(rt: StepRuntime, call: Call[PromotionSpec], record: Record | None) -> Waiting[None]:
    def keep(tx: Tx, judged: Judgement) -> None:
        offer = judged.offer
        acted = judged.acted
        note_verdict(rt, tx, call, rows.Judged, judged.memory, judged.verdict, acted.reason, **judged.facts)
        code = version_of_rule(rt, call, offer)
        if offer and acted.grant:
            _admit(rt, tx, call, acted.grant, offer.value, judged.skips, code, own=not acted.standing)
        elif offer and offer.ask and acted.request:
            facts = {"memory": judged.memory, "skips": judged.skips, "forced": offer.ask.forced, "code": code}
            rt.recorder.note_request(
                tx, call, acted.request, "promotion", offer=offer_digest(call, offer.value), **facts
            )

    denied = [row.denied for row in rt.state.current.verdicts]
    [judged] = yield from judge(
        rt, call, [record], keep, denied=denied, change_of_plan=partial(_difference, rt, call)
    )
    if judged.verdict == "granted":
        rt.emit(StepEnded(rt.run_id, call.spec.name, "done"))


def _difference(rt: StepRuntime, call: Call[PromotionSpec]) -> tuple[list[str], list[str]]:
    """The actions that a grant would take out of the plan, and those that it would put in."""
    if rt.graph.utility:
        return [], []
    specs = rt.graph.specs
    other = rt.planner.route(without=[call.spec.name])
    granted = [name for name, _ in rt.state.plan if specs[name].role != "promotion"]
    refused = (
        [name for name in other.names if specs[name].role != "promotion"] if isinstance(other, Route) else []
    )
    return [name for name in refused if name not in granted], [
        name for name in granted if name not in refused
    ]


def _admit(
    rt: StepRuntime,
    tx: Tx,
    call: Call[PromotionSpec],
    grant: str,
    value: Packed,
    skips: Sequence[str],
    code: str | None,
    own: bool,
) -> None:
    """The only place where an `Approved` value reaches the board."""
    [[output]] = call.spec.outcomes
    classes = rt.graph.classes
    plain = value["type"] == output.facts[0].partition("@")[0]
    cls = output.cls if plain else type(unpack(value, output.cls, classes, granted=True))
    link(tx, [grant], call.node, Edge.ENABLED)
    result = Result(0, [value], [gate.facts_made(output, cls, call.advised, classes)])
    behind = sorted({*rt.recorder.nearest_grants(call), grant})
    rt.journal.add(
        rt.done(call, result, rows.Promoted, grant=grant, grants=behind, own=own, skips=skips, code=code)
    )


def _take_decision(rt: StepRuntime, call: Call[PromotionSpec], asked: rows.Asked) -> Waiting[Ending | None]:
    answer = rt.recorder.answer_to(asked)
    if answer.state in ("open", "approved") and not (yield from request_stands(rt, call, asked, answer)):
        rt.recorder.withdraw(call, asked, again=[asked.memory])
        if rt.planner.false_condition(call.spec):
            raise NotStarted
        return None
    if answer.state == "open":
        return waiting_for(call.step, "a decision", answer.request)
    denied = answer.state in ("denied", "expired")
    verdict: rows.Verdict = "denied"
    reason = answer.reason
    if asked.memory or not denied:
        verdict, reason = rt.recorder.transaction(call, lambda tx: _take(rt, tx, call, asked, answer))
    rt.emit(Judged(rt.run_id, call.spec.name, asked.memory, verdict, reason))
    if verdict == "granted":
        rt.emit(StepEnded(rt.run_id, call.spec.name, "done"))
    if denied and (asked.forced or asked.memory is None):
        rt.refuse(call, answer.reason, denied=True, by=answer.by, forced=asked.forced)
    return None


def _take(
    rt: StepRuntime, tx: Tx, call: Call[PromotionSpec], asked: rows.Asked, answer: Answer
) -> tuple[rows.Verdict, str]:
    id = answer.given.get("grant")
    denied = answer.state in ("denied", "expired")
    grant = grants.find(tx, id) if id and not gate.dead_grants(tx, [id], rt.recorder.view()) else None
    if id and grant and grant.value:
        note_verdict(rt, tx, call, rows.Judged, asked.memory, "granted", answer.reason, answer.by)
        _admit(rt, tx, call, id, grant.value, asked.skips, rt.state.current.code, not grant.standing)
        return "granted", answer.reason
    verdict: rows.Verdict = "denied" if denied else "rejected"
    reason = answer.reason if denied else "its grant or its request ended while the run waited"
    note_verdict(
        rt,
        tx,
        call,
        rows.Judged,
        asked.memory,
        verdict,
        reason,
        answer.by,
        denied=asked.offer if denied else None,
    )
    if not (denied and asked.forced):
        # Superseded advice, or a claim that agreed, takes a request with it. The run goes on by judging again.
        again = not denied and (call.advised or rt.state.current.counted_others(asked.memory))
        rt.journal.add(rows.Answered(node=call.node, again=[asked.memory] if again else []))
    return verdict, reason
