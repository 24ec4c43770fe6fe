"""A promotion: try each candidate until one passes."""

from collections.abc import Iterator, Sequence
from typing import Any

from ... import gate
from ...board import Escalate, Packed, Record, Reject, pack, unpack
from ...gate import Answer, Ruling
from ...memory._reader import Candidates
from ...store import Edge, Tx, audit, grants, index, link, person, records
from .._calls import Call, Result
from .._events import Judged, StepEnded
from .._outcomes import Ending, NotStarted, Waiting
from .._plans import Route
from ..journal import describe_error, rows
from ._interface import StepRuntime
from ._review import request_stands
from ._rule import circumstances, key_for, offer_digest, offer_for, run_rule, verdict_from, version_of_rule


def promote(rt: StepRuntime, call: Call) -> Waiting[Ending | None]:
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
                return rt.parked()
    verdicts = state.current.verdicts
    # The verdicts hold the reasons, where erasing a memory reaches them.
    reason = "no memory was approved" if verdicts else _sought(rt, call, key)
    rt.refuse(call, reason, denied=any(row.verdict == "denied" for row in verdicts))
    return None


def _candidates(rt: StepRuntime, call: Call, key: str | None) -> Iterator[Record | None]:
    """They are read a few at a time, since the first usually passes. A rule that takes no memory is tried once."""
    param = call.spec.candidate
    found = Candidates(rt.recorder.view(call), param.cls, rt.floor(call), key) if param else None

    if rt.tape and param:
        rt.tape.bring_candidates(param.cls, key)

    def open_and_read(tx: Tx) -> Candidates | None:
        rt.recorder.begin(tx, call)
        rt.recorder.hold_open(call, horizon=index.newest(tx) if found else None)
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


def _sought(rt: StepRuntime, call: Call, key: str | None) -> str:
    assert call.spec.candidate
    authority, confidence = rt.floor(call)
    keyed = "" if key is None else f" with the key {key!r}"
    return (
        f"the scope {rt.journal.scope} has no {call.spec.candidate.cls.__name__}{keyed} at {authority.name} authority "
        f"and confidence {confidence:g} or more. If it has a weaker one, that counts in a new run once such a person "
        "confirms it"
    )


def _judge(rt: StepRuntime, call: Call, record: Record | None) -> Waiting[None]:
    verdict = verdict_from(rt, call, (yield from run_rule(rt, call, record)))
    mark = offer_digest(call, pack(verdict.value, granted=True)) if isinstance(verdict, Escalate) else ""
    if mark and any(row.denied == mark for row in rt.state.current.verdicts):
        verdict = Reject("a person has just denied the same value")
    skips, adds = ([], []) if isinstance(verdict, Reject) else _difference(rt, call)
    id = record.id if record else None

    def rule_on(tx: Tx) -> tuple[rows.Verdict, str]:
        rt.recorder.require_grants(tx, call)
        offer, ruling = None, Ruling(verdict.reason)
        if not isinstance(verdict, Reject):
            offer = offer_for(rt, tx, call, verdict, record, skips)
            ruling = gate.rule_on(tx, offer, adds) if offer else Ruling("its memory ended while the rule ran")
        outcome: rows.Verdict = "granted" if ruling.grant else "escalated" if ruling.request else "rejected"
        _note_verdict(rt, tx, call, id, outcome, ruling.reason, **circumstances(rt, tx, record, offer))
        if offer and ruling.request:
            facts = {
                "memory": id,
                "offer": offer_digest(call, offer.value),
                "skips": skips,
                "forced": offer.forced,
            }
            rt.recorder.note_request(
                tx, call, ruling.request, "promotion", code=version_of_rule(rt, call, offer), **facts
            )
        elif offer and ruling.grant:
            _admit(
                rt,
                tx,
                call,
                ruling.grant,
                offer.value,
                skips,
                version_of_rule(rt, call, offer),
                offer.terms is None,
            )
        return outcome, ruling.reason

    _report(rt, call, id, *rt.recorder.transaction(call, rule_on))


def _difference(rt: StepRuntime, call: Call) -> tuple[list[str], list[str]]:
    """The actions that a grant would take out of the plan, and those that it would put in."""
    if rt.graph.utility:
        return [], []
    specs, other = rt.graph.specs, rt.planner.route(without=[call.spec.name])
    granted = [name for name, _ in rt.state.plan if specs[name].role != "promotion"]
    refused = (
        [name for name in other.names if specs[name].role != "promotion"] if isinstance(other, Route) else []
    )
    return [name for name in refused if name not in granted], [
        name for name in granted if name not in refused
    ]


def _note_verdict(
    rt: StepRuntime,
    tx: Tx,
    call: Call,
    memory: str | None,
    verdict: rows.Verdict,
    reason: str,
    by: str | None = None,
    denied: str | None = None,
    **more: Any,
) -> None:
    node, facts = f"{call.node}/{memory}", dict[str, Any](step=call.spec.name, memory=memory, verdict=verdict)
    if memory:
        row = records.load(tx, [memory]).get(memory)
        reason = reason if row else "its memory was erased"
        facts["stood"] = row and [row.authority, row.confidence]
    link(tx, [*rt.recorder.sources(call), *filter(None, [memory, by and person(by)])], node, Edge.QUOTED)
    audit.log(tx, "verdict", node, facts)
    rt.journal.add(rows.Judged(node=node, denied=denied, content=reason, **facts, **more))


def _admit(
    rt: StepRuntime,
    tx: Tx,
    call: Call,
    grant: str,
    value: Packed,
    skips: Sequence[str],
    code: str | None,
    own: bool,
) -> None:
    """The only place where an `Approved` value reaches the board."""
    [[output]], classes = call.spec.outcomes, rt.graph.classes
    plain = value["type"] == output.facts[0].partition("@")[0]
    cls = output.cls if plain else type(unpack(value, output.cls, classes, granted=True))
    link(tx, [grant], call.node, Edge.ENABLED)
    result = Result(0, [value], [gate.facts_made(output, cls, call.advised, classes)])
    behind = sorted({*rt.recorder.nearest_grants(call), grant})
    rt.journal.add(rt.done(call, result, grant=grant, grants=behind, own=own, skips=skips, code=code))


def _take_decision(rt: StepRuntime, call: Call, asked: rows.Asked) -> Waiting[Ending | None]:
    answer = rt.recorder.answer_to(asked)
    if answer.state in ("open", "approved") and not (yield from request_stands(rt, call, asked, answer)):
        rt.recorder.withdraw(call, asked, again=[asked.memory])
        if rt.planner.false_condition(call.spec):
            raise NotStarted
        return None
    if answer.state == "open":
        return rt.parked(answer.request)
    denied = answer.state in ("denied", "expired")
    if denied and asked.memory is None:
        rt.emit(Judged(rt.run_id, call.spec.name, None, "denied", answer.reason))
    else:
        _report(
            rt,
            call,
            asked.memory,
            *rt.recorder.transaction(call, lambda tx: _take(rt, tx, call, asked, answer)),
        )
    if denied and (asked.forced or asked.memory is None):
        rt.refuse(call, answer.reason, denied=True, by=answer.by, forced=asked.forced)
    return None


def _take(rt: StepRuntime, tx: Tx, call: Call, asked: rows.Asked, answer: Answer) -> tuple[rows.Verdict, str]:
    id, denied = answer.given.get("grant"), answer.state in ("denied", "expired")
    grant = grants.find(tx, id) if id and not gate.dead_grants(tx, [id], rt.recorder.view()) else None
    if id and grant and grant.value:
        _note_verdict(rt, tx, call, asked.memory, "granted", answer.reason, answer.by)
        _admit(rt, tx, call, id, grant.value, asked.skips, rt.state.current.code, not grant.standing)
        return "granted", answer.reason
    verdict: rows.Verdict = "denied" if denied else "rejected"
    reason = answer.reason if denied else "its grant or its request ended while the run waited"
    _note_verdict(rt, tx, call, asked.memory, verdict, reason, answer.by, asked.offer if denied else None)
    if not (denied and asked.forced):
        # Superseded advice, or a claim that agreed, takes a request with it. The run goes on by judging again.
        again = not denied and (call.advised or rt.state.current.counted_others(asked.memory))
        rt.journal.add(rows.Answered(node=call.node, again=[asked.memory] if again else []))
    return verdict, reason


def _report(rt: StepRuntime, call: Call, memory: str | None, verdict: rows.Verdict, reason: str) -> None:
    rt.emit(Judged(rt.run_id, call.spec.name, memory, verdict, reason))
    if verdict == "granted":
        rt.emit(StepEnded(rt.run_id, call.spec.name, "done"))
