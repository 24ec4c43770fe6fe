"""Perform a promotion: try each candidate until one passes."""

from typing import TYPE_CHECKING, Any

from ..board import Escalate, Packed, Record, Reject, StepError, digest, facts_of, label, pack, unpack
from ..governance import Ruling, checked, dead_grants, grant_value, rule_on
from ..memory import View, candidates, load
from ..store import Edge, Tx, audit, link, person
from ._actions import make_task, readable
from ._asking import note_request, parked, proposal_for, read_answer
from ._calls import Call, Result, arguments
from ._events import Judged, StepEnded
from ._outcomes import Ending
from ._planning import Route
from ._recording import begin, describe_error, done_facts, hold_open, refuse
from ._workers import NotStarted

if TYPE_CHECKING:
    from ._engine import Engine


def promote(engine: "Engine", call: Call) -> Ending | None:
    spec, state = call.spec, engine.state
    if state.open and state.open.request:
        return _take_decision(engine, call)
    try:
        key = label(spec.key.call(**arguments(spec.key, call.entries)), "A key") if spec.key else None
    except Exception as error:
        refuse(engine, call, f"its key function raised {describe_error(error)}", denied=False)
        return None
    with engine.journal.writing(audited=True) as tx:
        begin(engine, tx, call)
        hold_open(engine, call)
        view = View(engine.journal.scope, engine.root_id, call.node)
        found = (
            candidates(tx, view, spec.candidate.cls, engine.graph.floor(spec, engine.feeds_effect), key)
            if spec.candidate
            else [None]
        )
    assert state.open
    current = state.open
    tried = {row.facts["memory"] for row in current.verdicts}
    for record in found:
        if (record and record.id) not in tried:
            _judge(engine, call, record)
            if state.open is None:
                return None
            if current.request:
                return parked(engine)
    denied = any(row.facts["verdict"] == "denied" for row in current.verdicts)
    # The verdicts hold the reasons, where erasing a memory reaches them.
    refuse(engine, call, "nothing passed" if current.verdicts else _sought(engine, call, key), denied=denied)
    return None


def _sought(engine: "Engine", call: Call, key: str | None) -> str:
    assert call.spec.candidate
    authority, confidence = engine.graph.floor(call.spec, engine.feeds_effect)
    keyed = "" if key is None else f" with the key {key!r}"
    return (
        f"{engine.journal.scope} sees no {call.spec.candidate.cls.__name__}{keyed} "
        f"at {authority.name} authority and confidence {confidence:g} or more"
    )


def _judge(engine: "Engine", call: Call, record: Record | None) -> None:
    spec, [[output]] = call.spec, call.spec.outcomes
    memory = record and spec.candidate and readable(record, spec.candidate)
    answer: object = StepError("the memory no longer fits its class")
    if memory is not None or record is None:
        task = engine.workers.start(make_task(engine, call, spec.body, extra=lambda _: memory))
        engine.wait_for(task)
        if isinstance(task.error, NotStarted):
            raise task.error
        answer = task.error or task.value
    engine.check_budget("tokens", "dollars", "seconds")
    verdict = checked(answer, output.cls)
    offer = "" if isinstance(verdict, Reject) else _fingerprint(call, pack(verdict.value, granted=True))
    assert engine.state.open
    if isinstance(verdict, Escalate) and any(
        row.facts.get("denied") == offer for row in engine.state.open.verdicts
    ):
        verdict = Reject("a person has just denied the same value")
    skips, adds = ([], []) if isinstance(verdict, Reject) else _difference(engine, call)
    id = record.id if record else None
    with engine.journal.writing(audited=True) as tx:
        if dead_grants(tx, call.grants):
            raise NotStarted
        ruling = Ruling(verdict.reason)
        if not isinstance(verdict, Reject):
            proposal = proposal_for(engine, call, sorted({*call.behind, *filter(None, [id])}), skips)
            ruling = rule_on(
                tx,
                verdict,
                proposal,
                engine.graph.name,
                engine.graph.floor(spec, engine.feeds_effect),
                adds,
                id,
            )
        outcome = "granted" if ruling.grant else "escalated" if ruling.request else "rejected"
        _note_verdict(engine, tx, call, id, outcome, ruling.reason)
        if ruling.request:
            note_request(engine, tx, call, ruling.request, "promotion", memory=id, offer=offer, skips=skips)
        elif ruling.grant and ruling.value:
            _admit(engine, tx, call, ruling.grant, ruling.value, skips)
    _report(engine, call, id, outcome, ruling.reason)


def _fingerprint(call: Call, value: Packed) -> str:
    return digest(call.node, value)[:8]


def _difference(engine: "Engine", call: Call) -> tuple[list[str], list[str]]:
    """The actions that a grant would take out of the plan, and those that it would put in."""
    if engine.graph.utility:
        return [], []
    specs, other = engine.graph.specs, engine.planner.route(without=[call.spec.name])
    granted = [name for name, _ in engine.state.plan if specs[name].role != "promotion"]
    refused = (
        [name for name in other.names if specs[name].role != "promotion"] if isinstance(other, Route) else []
    )
    return [name for name in refused if name not in granted], [
        name for name in granted if name not in refused
    ]


def _note_verdict(
    engine: "Engine",
    tx: Tx,
    call: Call,
    memory: str | None,
    verdict: str,
    reason: str,
    by: str | None = None,
    **more: Any,
) -> None:
    node, facts = (
        f"{call.node}/{memory}",
        {"step": call.spec.name, "memory": memory, "verdict": verdict, **more},
    )
    if memory:
        row = load(tx, [memory]).get(memory)
        reason = reason if row else "its memory was erased"
        facts["stood"] = row and [row.authority, row.confidence]
    quoted = [*call.behind, *call.grants, *filter(None, [memory, by and person(by)])]
    link(tx, quoted, node, Edge.QUOTED)
    audit.log(tx, "verdict", node, facts)
    engine.journal.add("verdict", node, facts, reason)


def _admit(engine: "Engine", tx: Tx, call: Call, grant: str, value: Packed, skips: list[str]) -> None:
    """The only place where an `Approved` value reaches the board."""
    [[output]] = call.spec.outcomes
    cls = output.cls if call.advised else type(unpack(value, output.cls))
    call.grants |= {grant}
    link(tx, [grant], call.node, Edge.ENABLED)
    facts = done_facts(engine, call, Result(0, [value], [facts_of(cls, output.name)]))
    engine.journal.add("done", call.node, facts | {"grant": grant, "skips": skips}, [value])


def _take_decision(engine: "Engine", call: Call) -> Ending | None:
    assert engine.state.open and engine.state.open.request
    asked, answer = engine.state.open.request.facts, read_answer(engine)
    if answer.state == "open":
        return parked(engine)
    denied, grant, memory = answer.state in ("denied", "expired"), answer.given.get("grant"), asked["memory"]
    if denied and memory is None:
        engine.emit(Judged(engine.run_id, call.spec.name, None, "denied", answer.reason))
        refuse(engine, call, answer.reason, denied=True, by=answer.by)
        return None
    with engine.journal.writing(audited=True) as tx:
        value = grant_value(tx, grant) if grant and not dead_grants(tx, [grant]) else None
        outcome = "granted" if value else "denied" if denied else "rejected"
        reason = answer.reason if value or denied else "its grant or its request ended while the run waited"
        more = {"denied": asked["offer"]} if denied else {}
        _note_verdict(engine, tx, call, memory, outcome, reason, answer.by, **more)
        if grant and value:
            _admit(engine, tx, call, grant, value, asked["skips"])
        else:
            engine.journal.add("answered", call.node, {})
    _report(engine, call, memory, outcome, reason)
    return None


def _report(engine: "Engine", call: Call, memory: str | None, outcome: str, reason: str) -> None:
    engine.emit(Judged(engine.run_id, call.spec.name, memory, outcome, reason))
    if outcome == "granted":
        engine.emit(StepEnded(engine.run_id, call.spec.name, "done"))
