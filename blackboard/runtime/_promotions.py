"""Perform a promotion: try each candidate until one passes."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ..actions import Kind, fingerprint
from ..board import (
    Escalate,
    Packed,
    Promote,
    Record,
    Reject,
    StepError,
    digest,
    label,
    pack,
    unpack,
    watching,
)
from ..governance import (
    Offer,
    Ruling,
    checked,
    end_grant,
    find_grant,
    grant_stands,
    offer_for,
    old_request_stands,
    request_stands,
    rule_on,
)
from ..memory import View, candidates, doubt_about, load
from ..store import Edge, Tx, audit, link, person
from ._actions import make_task
from ._asking import note_request, parked, proposal_for, read_answer, withdraw
from ._calls import Call, Result, arguments, call_on, readable
from ._events import Judged, StepEnded
from ._outcomes import Ending
from ._planning import Route
from ._recording import begin, describe_error, done_facts, hold_open, refuse
from ._state import Row
from ._workers import NotStarted

if TYPE_CHECKING:
    from ._engine import Engine


def promote(engine: "Engine", call: Call) -> Ending | None:
    spec, state = call.spec, engine.state
    if state.open and state.open.request:
        return _take_decision(engine, call)
    try:
        key = _key(engine, call)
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


def _key(engine: "Engine", call: Call) -> str | None:
    if not (function := call.spec.key):
        return None
    with watching(engine.watch(call.spec.name)):
        return label(function.call(**arguments(function, call.entries, engine.graph.classes)), "A key")


def _sought(engine: "Engine", call: Call, key: str | None) -> str:
    assert call.spec.candidate
    authority, confidence = engine.graph.floor(call.spec, engine.feeds_effect)
    keyed = "" if key is None else f" with the key {key!r}"
    return (
        f"{engine.journal.scope} sees no {call.spec.candidate.cls.__name__}{keyed} "
        f"at {authority.name} authority and confidence {confidence:g} or more"
    )


def _verdict(engine: "Engine", call: Call, record: Record | None) -> Promote[Any] | Escalate[Any] | Reject:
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
    return checked(answer, output.cls, engine.graph.classes)


def _offer(
    engine: "Engine",
    tx: Tx,
    call: Call,
    verdict: Promote[Any] | Escalate[Any],
    memory: str | None,
    skips: list[str],
) -> Offer | None:
    proposal = proposal_for(engine, call, sorted({*call.behind, *filter(None, [memory])}), skips)
    floor = engine.graph.floor(call.spec, engine.feeds_effect)
    return offer_for(tx, verdict, replace(proposal, candidate=memory), engine.graph.name, floor)


def _judge(engine: "Engine", call: Call, record: Record | None) -> None:
    verdict = _verdict(engine, call, record)
    mark = "" if isinstance(verdict, Reject) else _mark(call, pack(verdict.value, granted=True))
    assert engine.state.open
    if isinstance(verdict, Escalate) and any(
        row.facts.get("denied") == mark for row in engine.state.open.verdicts
    ):
        verdict = Reject("a person has just denied the same value")
    skips, adds = ([], []) if isinstance(verdict, Reject) else _difference(engine, call)
    id = record.id if record else None
    with engine.journal.writing(audited=True) as tx:
        if engine.dead_grants(tx, call.grants):
            raise NotStarted
        offer, ruling = None, Ruling(verdict.reason)
        if not isinstance(verdict, Reject):
            offer = _offer(engine, tx, call, verdict, id, skips)
            ruling = rule_on(tx, offer, adds) if offer else Ruling("its memory ended while the rule ran")
        outcome = "granted" if ruling.grant else "escalated" if ruling.request else "rejected"
        _note_verdict(engine, tx, call, id, outcome, ruling.reason)
        if offer and ruling.request:
            facts = {"memory": id, "offer": mark, "skips": skips, "forced": offer.forced}
            note_request(
                engine, tx, call, ruling.request, "promotion", code=_code(engine, call, offer.doubt), **facts
            )
        elif offer and ruling.grant:
            _admit(engine, tx, call, ruling.grant, offer.value, skips, _code(engine, call, offer.doubt))
    _report(engine, call, id, outcome, ruling.reason)


def _mark(call: Call, value: Packed) -> str:
    """Tells whether a step offers the same value twice, and is too short to give the value away."""
    return digest(call.node, {name: part for name, part in value.items() if name != "homes"})[:8]


def _code(engine: "Engine", call: Call, doubt: str | None) -> str:
    """Changes when a verdict might: with the rule's code, classes or floor, or with a doubt about its memory."""
    spec, [[output]] = call.spec, call.spec.outcomes
    functions = [one.call for one in (spec.body, spec.key, *spec.when) if one]
    classes = [param.cls for param in spec.params if param.kind is not Kind.CONTEXT]
    return fingerprint(functions, output.cls, classes, engine.graph.floor(spec, engine.feeds_effect), doubt)


def _code_now(engine: "Engine", call: Call, memory: str | None) -> str:
    with engine.host.db.read() as tx:
        behind = load(tx, sorted({*call.behind, *filter(None, [memory])}))
        doubt = doubt_about(tx, behind.values(), engine.journal.scope)
    return _code(engine, call, doubt.cause if doubt else None)


def _still_stands(
    engine: "Engine", call: Call, memory: str | None, asked: Row | None, grant: str | None
) -> bool:
    """Put a memory before today's rule, and compare what comes of it with a request or a grant from before."""
    spec, record = call.spec, None
    if (spec.candidate is None) != (memory is None):
        return False
    if spec.candidate:
        try:
            key = _key(engine, call)
        except Exception:
            return False
        view, floor = (
            View(engine.journal.scope, engine.root_id, call.node),
            engine.graph.floor(spec, engine.feeds_effect),
        )
        with engine.journal.writing(audited=True) as tx:
            if not (found := candidates(tx, view, spec.candidate.cls, floor, key, only=memory)):
                return False
        [record] = found
    if engine.planner.false_condition(spec) or isinstance(verdict := _verdict(engine, call, record), Reject):
        return False
    with engine.journal.writing(audited=True) as tx:
        if not (offer := _offer(engine, tx, call, verdict, memory, [])):
            return False
        if asked is None:
            return grant is not None and grant_stands(tx, grant, offer)
        request = asked.facts["request"]
        if "code" not in asked.facts and _mark(call, offer.value) == asked.facts["offer"]:
            return old_request_stands(tx, request, offer)
        return request_stands(tx, request, offer)


def judge_again(engine: "Engine", grants: Iterable[str]) -> None:
    """After a resumption: disown each of these grants that the running code would not give."""
    state = engine.state
    for grant in grants:
        promoted = state.promoted[grant]
        facts, call = promoted.done.facts, None
        spec = engine.graph.specs.get(facts["step"])
        entries = {fact: state.board.entries[id] for fact, id in facts["inputs"].items()}
        if spec and spec.role == "promotion" and entries.keys() >= set(spec.required):
            call = call_on(spec, promoted.done.node, entries, frozenset(facts["grants"]) - {grant})
            if _code_now(engine, call, promoted.memory) == promoted.code:
                continue
        try:
            stands = call is not None and _still_stands(engine, call, promoted.memory, promoted.asked, grant)
        except NotStarted:
            stands = False
        code = call and _code_now(engine, call, promoted.memory)
        with engine.journal.writing(audited=True) as tx:
            if not stands:
                end_grant(tx, grant)
            again = {"step": facts["step"], "grant": grant, "stands": stands, "code": code}
            engine.journal.add("rejudged", promoted.done.node, again)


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


def _admit(
    engine: "Engine", tx: Tx, call: Call, grant: str, value: Packed, skips: list[str], code: str | None
) -> None:
    """The only place where an `Approved` value reaches the board."""
    [[output]] = call.spec.outcomes
    cls = output.cls if call.advised else type(unpack(value, output.cls, engine.graph.classes, granted=True))
    call.grants |= {grant}
    link(tx, [grant], call.node, Edge.ENABLED)
    facts = done_facts(engine, call, Result(0, [value], [engine.graph.classes.facts(cls, output.name)]))
    engine.journal.add("done", call.node, facts | {"grant": grant, "skips": skips, "code": code}, [value])


def _take_decision(engine: "Engine", call: Call) -> Ending | None:
    current = engine.state.open
    assert current and current.request
    asked, answer = current.request.facts, read_answer(engine)
    denied, grant, memory = answer.state in ("denied", "expired"), answer.given.get("grant"), asked["memory"]
    if answer.state in ("open", "approved") and current.code != _code_now(engine, call, memory):
        if _still_stands(engine, call, memory, current.request, grant):
            engine.journal.append("rejudged", call.node, {"code": _code_now(engine, call, memory)})
        else:
            withdraw(engine, call, answer.request, again=memory)
            if engine.planner.false_condition(call.spec):
                raise NotStarted
            return None
    if answer.state == "open":
        return parked(engine, answer.request)
    if denied and memory is None:
        engine.emit(Judged(engine.run_id, call.spec.name, None, "denied", answer.reason))
        refuse(engine, call, answer.reason, denied=True, by=answer.by)
        return None
    with engine.journal.writing(audited=True) as tx:
        value = find_grant(tx, grant).value if grant and not engine.dead_grants(tx, [grant]) else None
        outcome = "granted" if value else "denied" if denied else "rejected"
        reason = answer.reason if value or denied else "its grant or its request ended while the run waited"
        more = {"denied": asked["offer"]} if denied else {}
        _note_verdict(engine, tx, call, memory, outcome, reason, answer.by, **more)
        if grant and value:
            _admit(engine, tx, call, grant, value, asked["skips"], current.code)
        elif not (denied and asked.get("forced")):
            # Superseded advice takes a request with it, and the run goes on by asking again.
            engine.journal.add(
                "answered", call.node, {"again": memory} if call.advised and not denied else {}
            )
    _report(engine, call, memory, outcome, reason)
    if denied and asked.get("forced"):
        refuse(engine, call, answer.reason, denied=True, by=answer.by, forced=True)
    return None


def _report(engine: "Engine", call: Call, memory: str | None, outcome: str, reason: str) -> None:
    engine.emit(Judged(engine.run_id, call.spec.name, memory, outcome, reason))
    if outcome == "granted":
        engine.emit(StepEnded(engine.run_id, call.spec.name, "done"))
