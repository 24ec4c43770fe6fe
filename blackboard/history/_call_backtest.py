"""Put a recorded call before today's guards."""

import copy
from collections.abc import Sequence
from functools import partial
from typing import Any

from .. import gate
from ..actions import ActionSpec, GuardSpec, Kind, Param, Spec, ToolSpec, is_set, rules_for
from ..board import EffectCall, Entry, MigrationError, Reject, moment
from ..gate import Ask, GuardVerdict, Ruling, Source, Who
from ..models import BadArguments, Turn, as_json
from ..runtime._calls import call_on, idempotency_key
from ..runtime.journal import Span, rows
from ..runtime.steps import (
    action_arguments,
    argument_for_a_guard,
    calls_of_run,
    confirming_role,
    guards_before_confirming,
)
from ..store import grants, requests
from ._recording import calls_elsewhere
from ._scene import ERASED, Backtested, Change, Scene, Skip, skip, why_skipped

Proposed = rows.CallAllowed | rows.CallAsked | rows.CallRefused | rows.Began | rows.ToolResult
"""The first row about a call. It is one of the last two if the call did not come to the gate then."""
_OUTCOMES: dict[str, Backtested] = {"allowed": "granted", "rejected": "rejected", "escalated": "escalated"}


def judge_again(scene: Scene, span: Span, row: Proposed, at: float) -> None:
    name = row.step if isinstance(row, rows.Began) else row.tool
    step = scene.graph.specs.get(span.step)
    spec = next((one for one in (step, *step.tools) if one.name == name), None) if step else None
    if not isinstance(row, rows.AtTheGate):
        has_a_gate_now = spec and (spec.guards or _confirming_role(span, spec))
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


def _confirming_role(span: Span, spec: Spec) -> str | None:
    """An item of a list that nobody confirmed would now be confirmed with its list."""
    if confirming_role(spec) or any(asked.item == rows.WHOLE_LIST for asked in span.all(rows.CallAsked)):
        return confirming_role(spec)
    return spec.confirm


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
            case rows.CallAsked():
                return "escalated", requests.find(tx, row.request).content.get("reason", "")
            case rows.CallAllowed():
                grant = grants.find(tx, row.grants[0])
                # An item that the yes to its whole list covered has no request of its own.
                return ("escalated", "") if grant.approvers else ("granted", grant.reason)
    return "granted", "it had no guard"


def _arguments(scene: Scene, span: Span, spec: Spec, row: Proposed, item: int) -> dict[str, Any]:
    if scene.state.start.content is None:
        raise Skip(ERASED)
    if not isinstance(spec, ToolSpec):
        entries = {fact: _kept(entry) for fact, entry in span.inputs.items() if not fact.startswith("after:")}
        call = call_on(spec, span.node, entries, 0)
        return action_arguments(call, scene.graph.classes, None if item == rows.WHOLE_LIST else item).values
    reply = next(one for one in reversed(scene.state.current.transcript) if isinstance(one, rows.Replied))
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
    weakest = _weakest(scene, span, row)
    sources = [] if weakest is None else [Source("the advice that it had read", weakest, live=weakest >= 0)]
    if row.item != rows.WHOLE_LIST or not (isinstance(spec, ActionSpec) and spec.each):
        verdicts = _verdicts(scene, span, spec.guards, row, given, at)
        return gate.rule_on_call(
            {}, [*gate.confirm_verdicts(_confirming_role(span, spec)), *verdicts], sources
        )
    if not (spec.confirm and spec.each.name in given):
        return gate.rule_on_call({}, [], sources)
    items = {}
    for item, guards in guards_before_confirming(spec, range(len(given[spec.each.name]))):
        verdicts = _verdicts(scene, span, guards, row, _arguments(scene, span, spec, row, item), at)
        items[item] = gate.rule_on_call({}, verdicts, sources)
    return gate.rule_on_list({}, spec.confirm, items, ())


def _verdicts(
    scene: Scene, span: Span, guards: Sequence[GuardSpec], row: Proposed, given: dict[str, Any], at: float
) -> list[GuardVerdict]:
    verdicts = []
    for guard in guards:
        found = {param.fact: _entry(scene, span, param, row) for param in guard.params if param.fact}
        entries = {fact: entry for fact, entry in found.items() if entry}
        calls = (
            _calls(scene, span, row) if any(param.kind is Kind.CONTEXT for param in guard.params) else None
        )
        returned = scene.call(guard, entries, partial(argument_for_a_guard, given), span, at, calls)
        members = [member for param in guard.params if is_set(param) for member in _members(scene, param)]
        gaps = {member.memory or member.step: member.content or "" for member in members if member.gap}
        verdicts.append(gate.guard_verdict(guard, returned, gaps))
        if isinstance(verdicts[-1].verdict, Reject):
            break
    return verdicts


def _weakest(scene: Scene, span: Span, row: Proposed) -> int | None:
    if isinstance(row, rows.AtTheGate):
        return row.weakest
    current = scene.state.current
    behind = {
        *current.row.read,
        *current.read,
        *(id for entry in span.inputs.values() for id in entry.memories),
    }
    return min((scene.state.all_read.get(id, 0) for id in behind), default=None)


def _members(scene: Scene, param: Param) -> list[rows.Member]:
    names = {rule.name for rule in rules_for(param, scene.graph.promotions)}
    return [member for member in scene.state.members.values() if member.step in names]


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
    else:
        ids = ids
    with scene.host.db.read() as tx:
        found = {grant.id: grant.value for grant in grants.among(tx, ids)}
    if len(values := [value for id in ids if (value := found.get(id))]) < len(ids):
        raise Skip(ERASED)
    return Entry(param.fact, [param.fact], values, granted=True)


def _calls(scene: Scene, span: Span, row: Proposed) -> list[EffectCall]:
    started_by = scene.state.start.content
    with scene.host.db.read() as tx:
        found = calls_elsewhere(tx, scene.host, scene.root_id, scene.scope, started_by, row)
    found |= scene.other_calls | calls_of_run(scene.state, scene.root_id, scene.graph)
    found.pop(idempotency_key(span.node, row.item), None)
    return copy.deepcopy(list(found.values()))
