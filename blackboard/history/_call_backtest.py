"""Put a recorded call before today's guards."""

import copy
from typing import Any

from .. import gate
from ..actions import Kind, Param, Spec, is_set, rules_for
from ..board import Authority, EffectCall, Entry, Escalate, MigrationError, Reject, moment
from ..models import ToolCall, name_for_models
from ..runtime._calls import idempotency_key
from ..runtime.journal import Span, rows
from ..runtime.steps import arguments_of, as_json, calls_of_run
from ..store import grants, requests
from ._recording import calls_elsewhere
from ._scene import ERASED, Change, Outcome, Scene, Skip, skip

AtTheGate = rows.CallAllowed | rows.CallAsked | rows.CallRefused
Proposed = AtTheGate | rows.Began | rows.ToolResult
"""The first row about a call. It is one of the last two if the call had no guard then."""


def judge_again(scene: Scene, span: Span, row: Proposed, at: float) -> None:
    name = row.step if isinstance(row, rows.Began) else row.tool
    step = scene.graph.specs.get(span.step)
    spec = next((one for one in (step, *step.tools) if one.name == name), None) if step else None
    if not isinstance(row, AtTheGate) and not (spec and spec.guards and getattr(row, "ran", True)):
        return
    try:
        if spec is None:
            raise Skip("the agent no longer has the tool or action")
        given = _arguments(scene, span, spec, row)
        after, reason = _today(scene, span, spec, row, given, at)
    except (Skip, MigrationError, ValueError) as error:
        skip(
            scene.found, str(error) if isinstance(error, Skip) else "a stored value no longer fits its class"
        )
        return
    before, was = _then(scene, row)
    scene.note(Change(scene.root_id, name, before, after, was, reason, None, as_json(given), moment(at)))


def _then(scene: Scene, row: Proposed) -> tuple[Outcome, str]:
    if isinstance(row, rows.CallRefused):
        return "rejected", row.content["reason"] if row.content else ""
    with scene.host.db.read() as tx:
        if isinstance(row, rows.CallAsked):
            question = requests.find(tx, row.request).content.get("question", "")
            return "escalated", question.partition("with these arguments?")[2].strip()
        return "granted", grants.find(tx, row.grants[0]).reason if isinstance(
            row, rows.CallAllowed
        ) else "it had no guard"


def _arguments(scene: Scene, span: Span, spec: Spec, row: Proposed) -> dict[str, Any]:
    if scene.state.start.content is None:
        raise Skip(ERASED)
    if spec.role != "tool":
        entries = {param: span.inputs[param.fact] for param in spec.params if param.fact in span.inputs}
        return {
            param.name: gate.value_of(
                _kept(entry), param.cls, scene.graph.classes, row.item if param.kind is Kind.EACH else None
            )
            for param, entry in entries.items()
        }
    reply = next(one for one in reversed(scene.state.current.transcript) if isinstance(one, rows.Replied))
    if reply.content is None:
        raise Skip(ERASED)
    written = reply.content["calls"][row.item - reply.first_item][2]
    on_record = row.content if isinstance(row, rows.Began | rows.CallAsked) else None
    return arguments_of(spec, None, ToolCall("", name_for_models(spec.name), written), on_record)


def _kept(entry: Entry) -> Entry:
    if entry.value is None:
        raise Skip(ERASED)
    return entry


def _today(
    scene: Scene, span: Span, spec: Spec, row: Proposed, given: dict[str, Any], at: float
) -> tuple[Outcome, str]:
    asks = [f"{spec.name} has confirm="] if spec.confirm and spec.role == "tool" else []
    reasons, weakest = list[str](), _weakest(scene, span, row)
    for guard in spec.guards:
        entries = {
            param.fact: entry
            for param in guard.params
            if param.fact and (entry := _entry(scene, span, param, row))
        }

        def argument(param: Param) -> Any:
            return copy.deepcopy(given.get(param.name, None if param.default is ... else param.default))

        calls = (
            _calls(scene, span, row) if any(param.kind is Kind.CONTEXT for param in guard.params) else None
        )
        verdict = gate.guard_verdict(scene.call(guard, entries, argument, span, at, calls))
        if isinstance(verdict, Reject):
            return "rejected", verdict.reason
        (asks if isinstance(verdict, Escalate) else reasons).append(verdict.reason)
        if weakest is not None and weakest < (
            Authority.OWNER if guard.min_authority is None else guard.min_authority
        ):
            asks.append(f"advice behind it is under the floor of {guard.name}")
        if any(member.gap for param in guard.params if is_set(param) for member in _members(scene, param)):
            asks.append(f"a set that {guard.name} takes has a gap")
    return "escalated" if asks else "granted", "; ".join(filter(None, asks or reasons))


def _weakest(scene: Scene, span: Span, row: Proposed) -> int | None:
    if isinstance(row, AtTheGate):
        return row.weakest
    current = scene.state.current
    behind = {
        *current.row.read,
        *current.read,
        *(id for entry in span.inputs.values() for id in entry.memories),
    }
    return min((scene.state.all_read.get(id, 0) for id in behind), default=None)


def _members(scene: Scene, param: Param) -> list[rows.Member]:
    promotions = [
        spec for spec in scene.graph.specs.values() if spec.role == "promotion" and not spec.gathers
    ]
    names = {rule.name for rule in rules_for(param, promotions)}
    return [member for member in scene.state.members.values() if member.step in names]


def _entry(scene: Scene, span: Span, param: Param, row: Proposed) -> Entry | None:
    """A set is as the run had it. What today's promotions would put in it shows as changes of their own."""
    if not is_set(param):
        entry = span.inputs.get(param.fact) or scene.state.board.newest(param.fact)
        if entry is None and param.kind is not Kind.OPTIONAL:
            raise Skip("its guard now takes a value that the run did not have")
        return entry and _kept(entry)
    members = _members(scene, param)
    if not members and not isinstance(row, AtTheGate):
        raise Skip("its guard now takes a set that the run did not gather")
    ids = [member.grant for member in members if member.verdict == "granted" and member.grant]
    # A guard that refused the call may have come before the one that took this set.
    ids = (
        [id for id in ids if id in row.seen]
        if isinstance(row, rows.CallAllowed | rows.CallAsked) and row.seen
        else ids
    )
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
