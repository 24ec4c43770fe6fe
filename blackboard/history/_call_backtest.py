"""Put a recorded call before today's guards."""

import copy
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from .. import gate
from ..actions import (
    ActionSpec,
    GuardSpec,
    HostTool,
    Kind,
    Param,
    Spec,
    ToolSpec,
    host_tool_spec,
    is_set,
    rules_for,
)
from ..board import Entry, Escalate, MigrationError, Reject, moment
from ..gate import Ask, GuardVerdict, Precedents, ProposedCall, Ruling, Source, ThreadCalls, Who
from ..memory._rows import origin_of
from ..memory._sources import origins_behind
from ..models import Turn
from ..runtime._calls import call_on, idempotency_key
from ..runtime.journal import Span, rows
from ..runtime.steps import (
    Behind,
    Vouchers,
    action_arguments,
    argument_for_a_guard,
    behind_a_step,
    behind_a_tool_call,
    calls_of_run,
    confirmation_for,
    guards_before_confirming,
    in_full,
    marks_in,
    place_in,
    reply_with,
)
from ..store import Tx, grants, records, requests
from ..tools import BadArguments, as_json
from ._recording import calls_elsewhere
from ._scene import ERASED, Backtested, Change, Scene, Skip, skip, why_skipped

Proposed = (
    rows.CallAllowed | rows.CallAsked | rows.CallRefused | rows.CallUnenforced | rows.Began | rows.ToolResult
)
"""The first row about a call. It is one of the last two if the call did not come to the gate then."""
_OUTCOMES: dict[str, Backtested] = {"allowed": "granted", "rejected": "rejected", "escalated": "escalated"}


def judge_again(scene: Scene, span: Span, row: Proposed, at: float) -> None:
    name = row.step if isinstance(row, rows.Began) else row.tool
    step = scene.graph.specs.get(span.step)
    spec = next((one for one in (step, *step.tools) if one.name == name), None) if step else None
    if spec is None and scene.state.start.hosted:
        spec = host_tool_spec(HostTool(name, reply_with(scene.state, row.item).read_only))
    if not isinstance(row, rows.AtTheGate):
        has_a_gate_now = spec and (
            spec.guards or _confirmation_for(span, spec) or _has_weak_sources(scene, span, spec, row.item)
        )
        if not has_a_gate_now or (isinstance(row, rows.ToolResult) and not row.ran):
            return
    try:
        if spec is None:
            raise Skip("the agent no longer has the tool or action")
        given = _arguments(scene, span, spec, row, row.item)
        ruling = _today(scene, span, spec, row, given, at)
    except (Skip, MigrationError, BadArguments) as error:
        skip(scene.found, why_skipped(error))
        return
    before, was = _then(scene, row)
    altered = _other_people(scene, row, ruling) if isinstance(row, rows.CallAsked) else ""
    reason = altered or ruling.reason
    change = Change(
        scene.root_id, name, before, _OUTCOMES[ruling.outcome], was, reason, None, as_json(given), moment(at)
    )
    scene.note(change, altered=bool(altered))
    if not scene.state.start.enforced and ruling.outcome != "allowed":
        scene.found.unenforced.append(change)
    asks = [ask.who for ask in ruling.asks if not ask.forced]
    if (ruling.outcome == "rejected" and before != "rejected") or (asks and (before == "granted" or altered)):
        scene.object_to(span, asks[0] if asks else None)


def _confirmation_for(span: Span, spec: Spec) -> Escalate[Any] | None:
    """An item of a list that nobody confirmed would now be confirmed with its list."""
    if confirmation_for(spec) or any(asked.item == rows.WHOLE_LIST for asked in span.all(rows.CallAsked)):
        return confirmation_for(spec)
    return spec.confirmation


def _other_people(scene: Scene, row: rows.CallAsked, ruling: Ruling) -> str:
    """How those who would be asked differ from those who were."""
    now = [ask.who for ask in ruling.asks]
    before = [ask.who for ask in gate.one_for_each_role(Ask(Who(*who)) for who in row.asks)]
    if not before:
        with scene.host.db.read() as tx:
            before = [gate.terms_of(requests.find(tx, row.request)).who]
        now = now[:1]
    if not now or set(now) == set(before):
        return ""
    return f"it would ask {' and '.join(map(str, now))}, not {' and '.join(map(str, before))}"


def _then(scene: Scene, row: Proposed) -> tuple[Backtested, str]:
    with scene.host.db.read() as tx:
        match row:
            case rows.CallRefused():
                return "rejected", row.content["reason"] if row.content else ""
            case rows.CallUnenforced():
                return row.would_be, row.content["reason"] if row.content else ""
            case rows.CallAsked():
                return "escalated", requests.find(tx, row.request).content.get("reason", "")
            case rows.CallAllowed():
                grant = grants.find(tx, row.grants[0])
                # An item that the yes to its whole list covered has no request of its own.
                return (
                    ("escalated", "") if grant.approvers and not grant.standing else ("granted", grant.reason)
                )
    return "granted", "nothing held it up"


def _arguments(scene: Scene, span: Span, spec: Spec, row: Proposed, item: int) -> dict[str, Any]:
    if scene.state.start.content is None:
        raise Skip(ERASED)
    if not isinstance(spec, ToolSpec):
        entries = {fact: _kept(entry) for fact, entry in span.inputs.items() if not fact.startswith("after:")}
        call = call_on(spec, span.node, entries, 0)
        return action_arguments(call, scene.graph.classes, None if item == rows.WHOLE_LIST else item).values
    reply = reply_with(scene.state, item)
    if reply.content is None:
        raise Skip(ERASED)
    written = Turn.from_json(reply.content).calls[item - reply.first_item].arguments
    on_record = row.content if isinstance(row, rows.Began) else None
    if isinstance(row, rows.CallAsked) and row.content:
        on_record = row.content["arguments"]
    return spec.tool.arguments(written, on_record)


def _kept(entry: Entry) -> Entry:
    if entry.value is None:
        raise Skip(ERASED)
    return entry


def _today(scene: Scene, span: Span, spec: Spec, row: Proposed, given: dict[str, Any], at: float) -> Ruling:
    """The gate's ruling, before any person has answered."""
    call = _proposed(scene, span, spec, row, given, at)
    if row.item != rows.WHOLE_LIST or not (isinstance(spec, ActionSpec) and spec.each):
        verdicts = _verdicts(scene, span, spec.guards, row, given, at)
        return gate.rule_on_call(
            replace(call, verdicts=[*gate.confirm_verdicts(_confirmation_for(span, spec)), *verdicts])
        )
    if not (spec.confirm and spec.each.name in given):
        return gate.rule_on_call(call)
    items = {}
    for item, guards in guards_before_confirming(spec, range(len(given[spec.each.name]))):
        verdicts = _verdicts(scene, span, guards, row, _arguments(scene, span, spec, row, item), at)
        items[item] = gate.rule_on_call(ProposedCall(spec.name, {}, verdicts))
    return gate.rule_on_list(replace(call, verdicts=gate.confirm_verdicts(spec.confirmation)), items, ())


def _proposed(
    scene: Scene, span: Span, spec: Spec, row: Proposed, given: dict[str, Any], at: float
) -> ProposedCall:
    """Its precedents are as recorded. Its sources have today's `trust=`, and its values are vouched for anew."""
    recorded = row.content.get("precedents") if isinstance(row, rows.AtTheGate) and row.content else None
    precedents = replace(Precedents.from_json(recorded), marked=())
    if spec.floor is None or (spec.each and spec.confirm and row.item != rows.WHOLE_LIST):
        return ProposedCall(spec.name, {}, precedents=precedents)
    behind = _behind(scene, span, spec, row.item)
    with scene.host.db.read() as tx:
        weak = gate.under(spec.floor, _sources(tx, scene, behind))
        if isinstance(row, rows.AtTheGate) and row.weakest is not None and row.weakest < 0:
            weak.append(Source("", row.weakest, live=False, name="advice that had ended"))
        if weak and row.item != rows.WHOLE_LIST:
            place = place_in(scene.state, scene.graph.name, scene.scope, scene.root_id, spec)
            vouchers = Vouchers(
                tx,
                scene.state,
                scene.run_id,
                scene.root_id,
                place,
                spec.floor,
                scene.graph,
                scene.root.trust,
                behind.read,
                behind.entries,
                at,
            )
            precedents = replace(
                precedents, marked=[vouchers.voucher_for(*mark) for mark in marks_in(spec, given)]
            )
        weak = gate.with_quotes(tx, weak, (), None, None)[0]
    return ProposedCall(spec.name, {}, (), spec.floor, spec.ask, weak, precedents)


def _behind(scene: Scene, span: Span, spec: Spec, item: int) -> Behind:
    current = scene.state.current
    call = call_on(scene.graph.specs[span.step], span.node, dict(span.inputs), 0)
    call.read = {**current.row.read, **current.read}
    if isinstance(spec, ToolSpec):
        return in_full(behind_a_tool_call(scene.state, call, item), scene.graph, scene.state)
    counted = {param.key for param in spec.advice if not param.allow_advice}
    behind = in_full(behind_a_step(call), scene.graph, scene.state)
    return replace(
        behind, read=[*behind.read, *(id for key in counted for id in current.row.advice.get(key, ()))]
    )


def _sources(tx: Tx, scene: Scene, behind: Behind) -> list[Source]:
    """Each record counts as it did when it was read, whatever has become of it."""
    found = records.load(tx, behind.read)
    then = {id: scene.state.all_read.get(id, 0) for id in behind.read}
    if any(id not in found or ("marked" in origin_of(found[id])[1] and then[id]) for id in then):
        raise Skip(ERASED)
    origins = [*origins_behind(tx, then), *behind.results]
    return gate.sources_of_a_call(tx, (), origins, scene.state.requester, scene.root.trust)


def _has_weak_sources(scene: Scene, span: Span, spec: Spec, item: int) -> bool:
    if spec.floor is None:
        return False
    with scene.host.db.read() as tx, suppress(Skip):
        return bool(gate.under(spec.floor, _sources(tx, scene, _behind(scene, span, spec, item))))
    return False


def _verdicts(
    scene: Scene, span: Span, guards: Sequence[GuardSpec], row: Proposed, given: dict[str, Any], at: float
) -> list[GuardVerdict]:
    verdicts = []
    for guard in guards:
        found = {param.fact: _entry(scene, span, param, row) for param in guard.params if param.fact}
        entries = {fact: entry for fact, entry in found.items() if entry}
        earlier = (
            _calls(scene, span, row) if any(param.kind is Kind.CONTEXT for param in guard.params) else None
        )
        calls = copy.deepcopy(list(earlier.calls.values())) if earlier else None
        if earlier and earlier.erased:
            raise Skip(ERASED)
        returned = scene.call(guard, entries, partial(argument_for_a_guard, given), span, at, calls)
        members = [member for param in guard.params if is_set(param) for member in _members(scene, param)]
        gaps = {member.memory or member.step: member.content or "" for member in members if member.gap}
        verdicts.append(replace(gate.guard_verdict(guard, returned), gaps=gaps))
        if isinstance(verdicts[-1].verdict, Reject):
            break
    return verdicts


def _members(scene: Scene, param: Param) -> list[rows.Member]:
    names = {rule.name for rule in rules_for(param, scene.graph.promotions)}
    return [
        member for member in scene.state.members.values() if member.step in names and not member.overtaken
    ]


def _entry(scene: Scene, span: Span, param: Param, row: Proposed) -> Entry | None:
    """A set is as the run had it. What today's promotions would put in it shows as changes of their own."""
    if not is_set(param):
        entry = span.inputs.get(param.fact) or scene.state.board.newest(param.fact)
        if entry is None and param.kind is not Kind.OPTIONAL:
            raise Skip("its guard now takes a value that the run did not have")
        return entry and _kept(entry)
    members = _members(scene, param)
    if not members and not isinstance(row, rows.AtTheGate):
        raise Skip("its guard now takes a set that the run did not gather")
    ids = [member.grant for member in members if member.verdict == "granted" and member.grant]
    # A guard that refused the call may have come before the one that took this set.
    if isinstance(row, rows.CallAllowed | rows.CallAsked) and row.seen:
        ids = [id for id in ids if id in row.seen]
    with scene.host.db.read() as tx:
        found = {grant.id: grant.value for grant in grants.among(tx, ids)}
    if len(values := [value for id in ids if (value := found.get(id))]) < len(ids):
        raise Skip(ERASED)
    return Entry(param.fact, [param.fact], values, granted=True)


def _calls(scene: Scene, span: Span, row: Proposed) -> ThreadCalls:
    started_by = scene.state.start.content
    with scene.host.db.read() as tx:
        found = calls_elsewhere(tx, scene.host, scene.root_id, scene.scope, started_by, row)
    found.calls.update(scene.other_calls | calls_of_run(scene.state, scene.root_id, scene.graph))
    found.calls.pop(idempotency_key(span.node, row.item), None)
    return found
