"""The gate before one call of a tool or of an effect action: its sets, its guards, and the people who must agree.

It keeps nothing but the requests that it has made. After a wait or a crash every guard runs again, so a call is
allowed only by the code and the memory of the moment at which it starts.
"""

import copy
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

from ... import gate
from ...actions import Kind, Param, Spec, is_set
from ...board import Allow, EffectCall, Entry, Escalate, Reject
from ...gate import Ask
from ...memory._threads import weakest_advice
from ...store import Edge, Tx, audit, index, link, person
from .._calls import Call, call_on
from .._outcomes import Ending, Status, Waiting
from ..journal import rows
from ._effect_calls import effect_calls
from ._functions import raise_unless_it_ran, start
from ._interface import StepRuntime
from ._sets import Gathered, gather_for


@dataclass(frozen=True)
class Proposed:
    """A call that is to be judged. `item` tells it from the step's other calls."""

    call: Call
    item: int
    arguments: Mapping[str, Any]
    """As its function will get them."""
    content: dict[str, Any]
    """The same as JSON, under "arguments", and as a person reads them, under "shown"."""


@dataclass(frozen=True)
class Refusal:
    reason: str
    by: str | None = None
    denied: bool = False
    forced: bool = False


@dataclass
class _Judgement:
    verdicts: list[tuple[Spec, Allow | Escalate[Any], Mapping[str, str]]] = field(default_factory=list)
    sets: dict[str, Gathered] = field(default_factory=dict)
    grants: list[str] = field(default_factory=list)
    """Those of the `Approved` values that the guards were given."""
    calls: dict[str, EffectCall] | None = None
    """What `ctx.calls` held, if any guard could look."""


def needs_gate(rt: StepRuntime, spec: Spec, item: int | None = None) -> bool:
    """A call that a person was asked about passes the gate even if its guards have gone, so that their no counts."""
    asked = rt.state.open.call_requests if rt.state.open else {}
    return bool(
        (asked if item is None else item in asked)
        or spec.guards
        or (spec.confirm and spec.role == "tool")
        or _refreshed(spec)
    )


def _refreshed(spec: Spec) -> list[Param]:
    """The sets that it is given as they are now. A person who confirmed an action saw its set as it was then."""
    fresh = spec.role == "tool" or (spec.effect and not spec.confirm)
    return [param for param in spec.params if fresh and is_set(param) and param.kind is Kind.ALL]


def pass_gate(rt: StepRuntime, propose: Callable[[], Proposed]) -> Waiting[Ending | Refusal | None]:
    """None if the call may start. Its intent is then on record, in the transaction that allowed it.

    `propose` is called again once the call has been given its sets, which are among its arguments.
    """
    proposed = propose()
    while True:
        if refusal := _refused_by_a_person(rt, proposed):
            return _refuse(rt, proposed, refusal, _Judgement())
        judgement = _Judgement()
        if parked := (yield from _gather_sets(rt, proposed.call.spec, judgement)):
            return parked
        for param in _refreshed(proposed.call.spec):
            _give(proposed.call, param, judgement.sets[param.fact].entry(param, rt))
            proposed = propose()
        if refusal := (yield from _judge(rt, proposed, judgement)):
            return _refuse(rt, proposed, refusal, judgement)
        settled, ending = rt.recorder.transaction(proposed.call, partial(_settle, rt, proposed, judgement))
        if settled:
            return ending


def _give(call: Call, param: Param, entry: Entry) -> None:
    call.entries[param.fact] = (
        replace(entry, id=call.entries[param.fact].id) if param.fact in call.entries else entry
    )
    call.grants |= entry.grants


def _refused_by_a_person(rt: StepRuntime, proposed: Proposed) -> Refusal | None:
    for asked in rt.state.current.call_requests.get(proposed.item, ()):
        answer = rt.journal.write(partial(gate.answer_to, id=asked.request), audited=True)
        if answer.state in ("denied", "expired"):
            reason = (
                answer.reason
                if answer.by is None
                else f"a person said no{answer.reason and f': {answer.reason}'}"
            )
            return Refusal(reason, answer.by, denied=True, forced=asked.forced)
    return None


def _gather_sets(rt: StepRuntime, spec: Spec, judgement: _Judgement) -> Waiting[Ending | None]:
    for param in (*_refreshed(spec), *(p for guard in spec.guards for p in guard.params if is_set(p))):
        if param.fact not in judgement.sets:
            judgement.sets[param.fact] = yield from gather_for(rt, param)
    return next((one.parked for one in judgement.sets.values() if one.parked), None)


def _judge(rt: StepRuntime, proposed: Proposed, judgement: _Judgement) -> Waiting[Refusal | None]:
    spec = proposed.call.spec
    if any(param.kind is Kind.CONTEXT for guard in spec.guards for param in guard.params):
        judgement.calls = rt.journal.read(partial(effect_calls, rt, proposed.call.node, proposed.item))
    for guard in spec.guards:
        verdict = gate.guard_verdict((yield from _run_guard(rt, proposed, guard, judgement)))
        if isinstance(verdict, Reject):
            return Refusal(verdict.reason or f"the guard {guard.name} rejected it")
        gaps = {id: why for p in guard.params if is_set(p) for id, why in judgement.sets[p.fact].gaps.items()}
        judgement.verdicts.append((guard, verdict, gaps))
    return None


def _run_guard(rt: StepRuntime, proposed: Proposed, guard: Spec, judgement: _Judgement) -> Waiting[object]:
    """What it returned or raised."""
    call, entries = proposed.call, dict[str, Entry]()
    for param in (param for param in guard.params if param.fact):
        if is_set(param):
            entries[param.fact] = judgement.sets[param.fact].entry(param, rt)
            judgement.grants += judgement.sets[param.fact].values
        elif entry := call.entries.get(param.fact):
            entries[param.fact] = entry
            judgement.grants += filter(None, [entry.grant])
        # The rest is for a guard that was added after its step had begun.
        elif (entry := rt.state.board.newest(param.fact)) and not (entry.grants or entry.advised):
            entries[param.fact] = entry
        elif param.kind is not Kind.OPTIONAL or (entry and not entry.granted):
            return Reject(
                f"its guard {guard.name} needs a {param.fact}, which this step was not started with"
            )
    # Whether those grants are live is checked when the call is allowed.
    judging = replace(
        call_on(guard, call.node, entries, 0),
        advice={},
        begun=True,
        within=call.step,
        calls=None if judgement.calls is None else list(judgement.calls.values()),
    )

    def argument(param: Param) -> Any:
        return copy.deepcopy(
            proposed.arguments.get(param.name, None if param.default is ... else param.default)
        )

    task = yield from rt.tasks.wait_for(start(rt, judging, item=proposed.item, extra=argument))
    raise_unless_it_ran(task.error)
    rt.meter.require("tokens", "dollars", "seconds")
    return task.error or task.value


def _settle(rt: StepRuntime, proposed: Proposed, judgement: _Judgement, tx: Tx) -> tuple[bool, Ending | None]:
    """Ask the next person, or allow the call. False if what the guards saw has changed since."""
    call, item = proposed.call, proposed.item
    rt.recorder.require_grants(tx, call)
    if judgement.calls is not None and judgement.calls != effect_calls(rt, call.node, item, tx):
        return False, None
    if not all(one.is_current(tx) for one in judgement.sets.values()):
        return False, None
    requester = rt.principal.name if rt.principal else None
    asks = gate.people_to_ask(tx, call.spec, judgement.verdicts, call.behind, requester)
    marks = {ask.mark(proposed.content["arguments"]): ask for ask in asks}
    answers = {
        one.mark: gate.answer_to(tx, one.request) for one in rt.state.current.call_requests.get(item, ())
    }
    for mark in answers.keys() - marks.keys():
        gate.close(tx, answers[mark].request, "withdrawn")
    link(tx, judgement.grants, call.node, Edge.ENABLED)
    approvals = []
    for mark, ask in marks.items():
        answer = answers.get(mark)
        if answer and answer.state in ("denied", "expired"):
            return False, None
        grant = answer and answer.given.get("grant")
        if grant and not gate.dead_grants(tx, [grant], rt.recorder.view()):
            approvals.append(grant)
        else:
            request = (
                answer.request
                if answer and answer.state == "open"
                else _ask(rt, tx, proposed, judgement, ask, mark)
            )
            return True, Ending(Status.WAITING, f"{call.spec.name} waits for a decision: {request}")
    _allow(rt, tx, proposed, judgement, approvals)
    return True, None


def _proposal(rt: StepRuntime, call: Call, *, asking: bool) -> gate.Proposal:
    return replace(rt.recorder.proposal(call, call.behind, asking=asking), confirmation=True)


def _ask(rt: StepRuntime, tx: Tx, proposed: Proposed, judgement: _Judgement, ask: Ask, mark: str) -> str:
    call, name = proposed.call, proposed.call.spec.name
    terms = replace(
        ask.terms, adds=[name], proposal=asdict(_proposal(rt, call, asking=True)), agent=rt.graph.name
    )
    words = {"question": f"May {name} run with these arguments? {ask.question}".strip(), **proposed.content}
    request = gate.ask(tx, "confirm", rt.root_id, rt.journal.scope, name, terms, words, ask.timeout)
    link(tx, [call.node, *rt.recorder.sources(call), *ask.about], request, Edge.QUOTED)
    facts: dict[str, Any] = {
        "request": request,
        "mark": mark,
        "forced": ask.forced,
        "effect": call.spec.effect,
    }
    rt.journal.add(
        rows.CallAsked(
            **_about(rt, tx, proposed, judgement),
            elapsed=round(rt.meter.elapsed, 3),
            content=proposed.content["arguments"],
            **facts,
        )
    )
    return request


def _allow(rt: StepRuntime, tx: Tx, proposed: Proposed, judgement: _Judgement, approvals: list[str]) -> None:
    call, spec = proposed.call, proposed.call.spec
    if spec.guards or approvals:
        reasons = "; ".join(verdict.reason for _, verdict, _ in judgement.verdicts if verdict.reason)
        proposal = replace(
            _proposal(rt, call, asking=False), rule=", ".join(guard.name for guard in spec.guards)
        )
        granted = approvals or [gate.write_grant(tx, proposal, None, reasons)]
        for grant in granted:
            link(tx, [call.node], grant, Edge.QUOTED)
        link(tx, granted, call.node, Edge.ACTED if spec.effect else Edge.ENABLED)
        rt.journal.add(rows.CallAllowed(**_about(rt, tx, proposed, judgement), grants=granted))
    rt.recorder.record_start(tx, call, proposed.item, proposed.content["arguments"])


def _refuse(rt: StepRuntime, proposed: Proposed, refusal: Refusal, judgement: _Judgement) -> Refusal:
    call = proposed.call

    def change(tx: Tx) -> None:
        for asked in rt.state.current.call_requests.get(proposed.item, ()):
            gate.close(tx, asked.request, "withdrawn")
        link(tx, judgement.grants, call.node, Edge.ENABLED)
        # In a loop, the reason goes to the model, and from there it can reach anything in the run.
        quoted = [*judgement.grants, *([person(refusal.by)] if refusal.by else [])]
        link(tx, quoted, rt.root_id if call.within else call.node, Edge.QUOTED)
        audit.log(
            tx, "verdict", call.node, {"step": call.spec.name, "item": proposed.item, "verdict": "rejected"}
        )
        words = {"reason": refusal.reason, "arguments": proposed.content["arguments"]}
        rt.journal.add(
            rows.CallRefused(**_about(rt, tx, proposed, judgement), denied=refusal.denied, content=words)
        )

    rt.recorder.transaction(call, change)
    return refusal


def _about(rt: StepRuntime, tx: Tx, proposed: Proposed, judgement: _Judgement) -> dict[str, Any]:
    call, requester = proposed.call, rt.principal.name if rt.principal else None
    facts: dict[str, Any] = {
        "node": call.node,
        "step": call.step,
        "tool": call.spec.name,
        "item": proposed.item,
    }
    facts |= {"seen": sorted(set(judgement.grants)), "weakest": weakest_advice(tx, call.behind, requester)}
    if judgement.calls is not None and (rt.state.start.content or {}).get("thread"):
        waiting = [key for key, one in judgement.calls.items() if one.state == "waiting"]
        facts |= {"horizon": index.newest(tx), "waiting": waiting}
    return facts
