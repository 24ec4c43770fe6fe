"""Run a call's guards, on its arguments and on the sets that they take."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from ... import gate
from ...actions import GuardSpec, Kind, Param, Spec, ToolSpec, is_set
from ...board import EffectCall, Entry, Reject
from ...gate import GuardVerdict
from .._calls import Call, call_on
from .._outcomes import Ending, Waiting
from ._arguments import Arguments
from ._effect_calls import effect_calls
from ._functions import raise_unless_it_ran, start
from ._interface import StepRuntime
from ._invocation import Invocation
from ._sets import CurrentSet, gather_for


@dataclass
class Findings:
    """What the guards said about one call, and what they were given."""

    arguments: Arguments
    verdicts: list[GuardVerdict] = field(default_factory=list)
    sets: dict[str, CurrentSet] = field(default_factory=dict)
    grants: list[str] = field(default_factory=list)
    """Those of the `Approved` values that they were given."""
    calls: dict[str, EffectCall] | None = None
    """What `ctx.calls` held, if any guard could look."""
    parked: Ending | None = None
    """Set if no guard has run, since a set waits for a person."""


def refreshed_sets(spec: Spec) -> list[Param]:
    """The sets that it is given as they are now. A person who confirmed an action saw its set as it was then."""
    fresh = isinstance(spec, ToolSpec) or (spec.effect and not spec.confirm)
    return [param for param in spec.params if fresh and is_set(param) and param.kind is Kind.ALL]


def run_guards(rt: StepRuntime, invocation: Invocation, guards: Sequence[GuardSpec]) -> Waiting[Findings]:
    """Stops at the first guard that rejects the call."""
    call = invocation.call
    own_sets = refreshed_sets(call.spec)
    sets: dict[str, CurrentSet] = {}
    for param in (*own_sets, *(param for guard in guards for param in guard.params if is_set(param))):
        if param.fact not in sets:
            sets[param.fact] = yield from gather_for(rt, param)
    for param in own_sets:
        _give(call, param, sets[param.fact].entry(param, rt))
    found = Findings(invocation.arguments(), sets=sets)
    found.parked = next((one.parked for one in sets.values() if one.parked), None)
    if found.parked:
        return found
    if any(param.kind is Kind.CONTEXT for guard in guards for param in guard.params):
        found.calls = rt.journal.read(partial(effect_calls, rt, call.node, invocation.item))
    for guard in guards:
        returned, used_a_model = yield from _run(rt, invocation, guard, found)
        gaps = {
            id: why for param in guard.params if is_set(param) for id, why in sets[param.fact].gaps.items()
        }
        found.verdicts.append(gate.guard_verdict(guard, returned, gaps, used_a_model))
        if isinstance(found.verdicts[-1].verdict, Reject):
            break
    return found


def _give(call: Call, param: Param, entry: Entry) -> None:
    if earlier := call.entries.get(param.fact):
        entry = replace(entry, id=earlier.id)
    call.entries[param.fact] = entry
    call.grants |= entry.grants


def _run(
    rt: StepRuntime, invocation: Invocation, guard: GuardSpec, found: Findings
) -> Waiting[tuple[object, bool]]:
    """What it returned or raised, and whether it asked a model."""
    call = invocation.call
    entries: dict[str, Entry] = {}
    for param in (param for param in guard.params if param.fact):
        if is_set(param):
            entries[param.fact] = found.sets[param.fact].entry(param, rt)
            found.grants += found.sets[param.fact].values
        elif entry := call.entries.get(param.fact):
            entries[param.fact] = entry
            found.grants += filter(None, [entry.grant])
        # The rest is for a guard that was added after its step had begun.
        elif (entry := rt.state.board.newest(param.fact)) and not (entry.grants or entry.advised):
            entries[param.fact] = entry
        elif param.kind is not Kind.OPTIONAL or (entry and not entry.granted):
            return Reject(
                f"its guard {guard.name} needs a {param.fact}, which this step was not started with"
            ), False
    # Whether those grants are live is checked when the call is allowed.
    judging = replace(call_on(guard, call.node, entries, 0), advice={}, begun=True, within=call.step)
    if found.calls is not None:
        judging.calls = list(found.calls.values())
    argument = partial(argument_for_a_guard, found.arguments.values)
    task = yield from rt.tasks.wait_for(start(rt, judging, item=invocation.item, extra=argument))
    raise_unless_it_ran(task.error)
    rt.meter.require("tokens", "dollars", "seconds")
    return task.error or task.value, judging.used_a_model


def argument_for_a_guard(values: Mapping[str, Any], param: Param) -> Any:
    """A copy, so that no guard can change the call."""
    default = None if param.default is ... else param.default
    return copy.deepcopy(values.get(param.name, default))
