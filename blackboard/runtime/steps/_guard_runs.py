"""Run a call's guards, on its arguments and on the sets that they take."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from ... import gate
from ...actions import GuardSpec, Kind, Param, Spec, ToolSpec, is_set
from ...board import Allow, Entry, Packed, Reject
from ...gate import Doubted, GuardVerdict, ThreadCalls
from .._calls import Call, Unrecorded, call_on
from .._outcomes import Ending, Waiting
from ._arguments import Arguments
from ._doubtful_rules import DoubtfulRules, doubtful_rules
from ._effect_calls import effect_calls, origins_of_calls
from ._functions import gather, raise_unless_it_ran, start
from ._interface import StepRuntime
from ._invocation import Invocation
from ._sets import CurrentSet, gather_for


@dataclass
class Findings:
    """What the guards said about one call, and what they were given."""

    arguments: Arguments
    verdicts: list[GuardVerdict] = field(default_factory=list)
    sets: dict[str, CurrentSet] = field(default_factory=dict)
    doubtful: dict[str, DoubtfulRules] = field(default_factory=dict)
    """For each set that a guard takes, its rules in doubt."""
    doubts: list[Doubted] = field(default_factory=list)
    """Those that made a difference."""
    grants: list[str] = field(default_factory=list)
    """Those of the `Approved` values that they were given."""
    calls: ThreadCalls | None = None
    """What `ctx.calls` held, if any guard could look."""
    read_calls: bool = False
    """One did look."""
    quoted: set[str] = field(default_factory=set)
    """The nodes of the people whose words a guard's reason may repeat."""
    reason_sources: Unrecorded = field(default_factory=Unrecorded)
    """What the guard that rejected the call had read."""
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
        found.verdicts.append(verdict := (yield from _verdict(rt, invocation, guard, found)))
        if isinstance(verdict.verdict, Reject):
            break
        yield from _try_rules_in_doubt(rt, invocation, guard, verdict, found)
    return found


def _verdict(
    rt: StepRuntime, invocation: Invocation, guard: GuardSpec, found: Findings
) -> Waiting[GuardVerdict]:
    returned, judging = yield from _run(rt, invocation, guard, found, {})
    gaps = {
        id: why for param in filter(is_set, guard.params) for id, why in found.sets[param.fact].gaps.items()
    }
    looked = found.calls if judging.read_calls else None
    verdict = replace(
        gate.guard_verdict(guard, returned),
        gaps=gaps,
        worded_by_a_model=judging.used_a_model,
        missed_calls=bool(looked and looked.erased),
    )
    reason = verdict.verdict.reason
    if reason and reason not in guard.constants:
        found.quoted.update(looked.requesters if looked else ())
        if isinstance(verdict.verdict, Reject):
            found.reason_sources = judging.unrecorded
            found.reason_sources.others += judging.sources
            if looked:
                found.reason_sources.others += rt.journal.read(
                    partial(origins_of_calls, rt, judging.node, looked)
                )
    return verdict


def _try_rules_in_doubt(
    rt: StepRuntime, invocation: Invocation, guard: GuardSpec, verdict: GuardVerdict, found: Findings
) -> Waiting[None]:
    """The guard must say the same with each such rule alone, and with all of them."""
    readable = []
    for param in filter(is_set, guard.params):
        if param.fact not in found.doubtful:
            found.doubtful[param.fact] = yield from doubtful_rules(rt, param)
        found.doubts += (replace(doubt, role=guard.ask) for doubt in found.doubtful[param.fact].unreadable)
        readable += [(param.fact, doubt, value) for doubt, value in found.doubtful[param.fact].values]
    before = len(found.doubts)
    for chosen in [[one] for one in readable] + [readable] * (len(readable) > 1):
        if len(chosen) > 1 and len(found.doubts) > before:
            break
        extra: dict[str, list[Packed]] = {}
        for fact, _, value in chosen:
            extra.setdefault(fact, []).append(value)
        returned, _ = yield from _run(rt, invocation, guard, found, extra)
        other = gate.guard_verdict(guard, returned)
        if not isinstance(other.verdict, Allow) and other.verdict != verdict.verdict:
            found.doubts += (replace(doubt, role=guard.ask) for _, doubt, _ in chosen)


def _give(call: Call, param: Param, entry: Entry) -> None:
    if earlier := call.entries.get(param.fact):
        entry = replace(entry, id=earlier.id)
    call.entries[param.fact] = entry
    call.grants |= entry.grants


def _run(
    rt: StepRuntime,
    invocation: Invocation,
    guard: GuardSpec,
    found: Findings,
    extra: Mapping[str, list[Packed]],
) -> Waiting[tuple[object, Call]]:
    """What it returned or raised, and its call. `extra` has more values for its sets."""
    call = invocation.call
    entries: dict[str, Entry] = {}
    for param in (param for param in guard.params if param.fact):
        if is_set(param):
            entries[param.fact] = found.sets[param.fact].entry(param, rt, extra.get(param.fact, ()))
            found.grants += found.sets[param.fact].values
        elif entry := call.entries.get(param.fact):
            entries[param.fact] = entry
            found.grants += filter(None, [entry.grant])
        # The rest is for a guard that was added after its step had begun.
        elif (entry := rt.state.board.newest(param.fact)) and not (entry.grants or entry.advised):
            entries[param.fact] = entry
        elif param.kind is not Kind.OPTIONAL or (entry and not entry.granted):
            lacking = f"its guard {guard.name} needs a {param.fact}, which this step was not started with"
            return Reject(lacking), call_on(guard, call.node, {}, 0)
    # Whether those grants are live is checked when the call is allowed.
    judging = replace(call_on(guard, call.node, entries, 0), advice={}, begun=True, within=call.step)
    if found.calls is not None:
        judging.calls = list(found.calls.calls.values())
    argument = partial(argument_for_a_guard, found.arguments.values)
    task = yield from rt.tasks.wait_for(start(rt, judging, item=invocation.item, extra=argument))
    raise_unless_it_ran(task.error)
    rt.meter.require("tokens", "dollars", "seconds")
    gather(rt, judging, task)
    found.read_calls |= judging.read_calls
    return task.error or task.value, judging


def argument_for_a_guard(values: Mapping[str, Any], param: Param) -> Any:
    """A copy, so that no guard can change the call."""
    default = None if param.default is ... else param.default
    return copy.deepcopy(values.get(param.name, default))
