"""In a rerun: take a step's result, or its progress, from an earlier run instead of running it.

Nothing that the gate made is ever taken. A result that stood on a grant is kept only once this run has a grant of its
own with the same value. Only an effect is kept without that, since it has happened.
"""

from collections import Counter, deque
from dataclasses import replace
from functools import partial
from typing import Any, cast

from ... import gate
from ...actions import ActionSpec, DelegateSpec, StepSpec
from ...store import Edge, Tx, link, requests, sources_node
from .._calls import Call, Result, bind, call_on
from .._earlier_steps import (
    Keeping,
    grants_of,
    memories_of,
    misfit,
    outcome_for,
    results_of,
    runs_of,
    same_entry,
    same_inputs,
    undone,
)
from .._outcomes import Ending, Halted, Status, Waiting
from ..journal import Span, State, read_state, rows, spans
from ._delegate import open_delegate
from ._interface import StepRuntime
from ._wait import asks_role


class Reuse:
    def __init__(self, rt: StepRuntime, keeps: Keeping) -> None:
        self._rt = rt
        self._keeps = keeps
        self._states = {
            id: rt.journal.read(partial(read_state, run_id=id))
            for id in runs_of([*keeps.results, keeps.unfinished])
        }
        self._earlier: dict[str, tuple[Span, State]] = {
            span.node: (span, state)
            for state in self._states.values()
            for span in spans(state)
            if isinstance(span.end, rows.Done) or span.node == keeps.unfinished
        }
        self._taken = {row.origin for row in rt.state.rows if isinstance(row, rows.Kept)}
        self._ahead = deque(keeps.results)
        self._carried = any(isinstance(row, rows.Carried) for row in rt.state.rows)

    @property
    def has_more(self) -> bool:
        """Some result may yet be kept, so no step should be started ahead of its turn."""
        return any(self._earlier[node][0].origin not in self._taken for node in self._keeps.results)

    def next_in_order(self) -> Waiting[bool]:
        """Before anything is planned: keep the next result that can be. False once there is none."""
        rt = self._rt
        while self._ahead and not rt.state.open:
            span, _ = self._earlier[node := self._ahead.popleft()]
            spec = rt.graph.specs.get(span.step)
            if span.origin in self._taken:
                continue
            if node in self._keeps.effects:
                self._keep_effect(span)
                return True
            if spec and (call := rt.planner.ready(spec)) and (yield from self._keep_result(call, span)):
                return True
        return False

    def instead_of(self, call: Call[StepSpec]) -> Waiting[bool]:
        """True if the step that the planner chose need not be started."""
        if self._rt.state.open:
            return False
        for node in self._keeps.results:
            span, _ = self._earlier[node]
            usable = span.step == call.spec.name and span.origin not in self._taken
            if usable and (yield from self._keep_result(call, span)):
                return True
        if self._carried or self._keeps.unfinished is None:
            return False
        span, _ = self._earlier[self._keeps.unfinished]
        if span.step == call.spec.name and self._can_go_on(call, span):
            self._rt.recorder.transaction(call, partial(self._carry, call, span))
            self._carried = True
            return True
        if self._keeps.has_acted and call.spec.acts:
            raise _cannot_keep(span, f"{call.spec.name} would start without them")
        return False

    def _keep_result(self, call: Call[StepSpec], span: Span) -> Waiting[bool]:
        rt = self._rt
        spec = call.spec
        state = self._earlier[span.node][1]
        if spec.gated or not same_inputs(span.inputs, call.entries) or misfit(rt.graph, spec, span):
            return False
        if not isinstance(span.end, rows.Done) or _had_grants_of_its_own(state, span):
            return False
        if spec.effect or rt.journal.read(lambda tx: undone(tx, state, span)):
            return False
        if (
            isinstance(spec, ActionSpec)
            and spec.waits
            and not (yield from self._was_rightly_answered(cast(Call[ActionSpec], call), span))
        ):
            return False
        return rt.recorder.transaction(call, partial(self._commit, call, span, effect=False))

    def _was_rightly_answered(self, call: Call[ActionSpec], span: Span) -> Waiting[bool]:
        """A person's value is kept if today's code would ask the same role for it."""
        if not (asked := [row for row in span.all(rows.Asked) if row.kind == "value"]):
            return False
        if asked[-1].code == call.spec.code:
            return True
        role = self._rt.journal.read(lambda tx: gate.terms_of(requests.find(tx, asked[-1].request)).role)
        return (yield from asks_role(self._rt, call)) == [role]

    def _keep_effect(self, span: Span) -> None:
        rt = self._rt
        spec = self._rt.graph.specs.get(span.step)
        if spec is None or misfit(rt.graph, spec, span):
            raise _cannot_keep(span, "today's agent has no step that makes its result")
        found = ((fact, rt.state.board.newest(fact)) for fact in span.inputs)
        entries = {fact: entry for fact, entry in found if entry and same_entry(entry, span.inputs[fact])}
        bound = bind(rt.run_id, spec, rt.state.board)
        node = (
            bound.node
            if bound and bound.entries == entries
            else f"{rt.run_id}/{spec.name}/{len(rt.state.rows)}"
        )
        call = call_on(spec, node, entries, rt.state.grants.upon)
        if not rt.recorder.transaction(call, partial(self._commit, call, span, effect=True)):
            raise _cannot_keep(span, "something that it stood on was revoked or erased")

    def _commit(self, call: Call[StepSpec], span: Span, tx: Tx, *, effect: bool) -> bool:
        rt = self._rt
        state = self._earlier[span.node][1]
        old = span.end
        assert isinstance(old, rows.Done)
        if undone(tx, state, span):
            return False
        call.advice = {}
        call.advised = call.advised or any(entry.advised for entry in span.outputs)
        rt.recorder.begin(tx, call)
        acted = self._link(tx, call, span, acted=effect)
        outcome = outcome_for(call.spec, span) or 0
        declared = [out.facts for out in call.spec.results[outcome]]
        facts = declared if call.advised else [tuple(entry.facts) for entry in span.outputs]
        ran = Counter(row.tool for row in span.all(rows.ToolResult) if row.ran)
        more: dict[str, Any] = {"origin": span.origin, "acted": acted, "tool_runs": dict(ran)}
        more["sources"] = sorted({origin for entry in span.outputs for origin in entry.sources})
        more["by_model"] = any(entry.by_model for entry in span.outputs)
        more["answered"] = old.answered
        more["wakes_at"] = old.wakes_at if state.asleep is old else None
        if isinstance(old, rows.Kept):
            more |= {"tool_runs": old.tool_runs, "repeats": old.repeats}
        elif isinstance(old, rows.FannedOut):
            more["repeats"] = old.times
        done = rt.done(
            call, Result(outcome, [entry.value for entry in span.outputs], facts), rows.Kept, **more
        )
        rt.journal.add(replace(done, effect=effect))
        self._taken.add(span.origin)
        return True

    def _link(self, tx: Tx, call: Call[StepSpec], span: Span, *, acted: bool) -> list[str]:
        """So that revoking or erasing what the earlier step stood on reaches this one. Returns its grants."""
        state = self._earlier[span.node][1]
        advice = memories_of(span)
        # Only its authority then is known of advice that an earlier step read.
        call.read |= {
            id: span.read.get(id) or [state.all_read.get(id, 0), 0]
            for id in advice
            if id not in call.memories or id in span.read
        }
        link(tx, advice, call.node, Edge.ADVISED)
        link(tx, results_of(span), sources_node(self._rt.root_id), Edge.ADVISED)
        link(tx, [span.node], call.node, Edge.QUOTED)
        behind = grants_of(state, span) if acted else []
        link(tx, behind, call.node, Edge.ACTED)
        return behind

    def _can_go_on(self, call: Call[StepSpec], span: Span) -> bool:
        spec = call.spec
        state = self._earlier[span.node][1]
        loops = isinstance(spec, ActionSpec) and bool(spec.loop)
        in_parts = isinstance(spec, ActionSpec) and bool(spec.each or spec.loop or spec.refine)
        if not (in_parts or isinstance(spec, DelegateSpec)) or not same_inputs(span.inputs, call.entries):
            return False
        if not span.all(rows.Opened) or span.all(rows.Opened)[0].signature != spec.signature:
            return False
        if span.read and not call.advised:
            return False
        if isinstance(spec, DelegateSpec) and not _progress(span, spec):
            return bool(self._keeps.children)
        if not self._keeps.has_acted and ((spec.acts and not loops) or _had_grants_of_its_own(state, span)):
            return False
        return bool(_progress(span, spec)) and not self._rt.journal.read(lambda tx: undone(tx, state, span))

    def _carry(self, call: Call[StepSpec], span: Span, tx: Tx) -> None:
        rt = self._rt
        spec = call.spec
        if isinstance(spec, DelegateSpec) and not _progress(span, spec):
            open_delegate(rt, tx, call)
        elif reason := undone(tx, self._earlier[span.node][1], span):
            raise _cannot_keep(span, reason)
        else:
            rt.recorder.begin(tx, call)
            self._link(tx, call, span, acted=self._keeps.has_acted)
            rt.recorder.hold_open(call)
        rt.journal.add(rows.Carried(node=call.node, step=spec.name, origin=span.node))
        for row in _progress(span, spec):
            rt.journal.add(replace(row, node=call.node))


def _had_grants_of_its_own(state: State, span: Span) -> bool:
    """Whether the step relied on grants beyond its inputs': a confirmation's, or those of its tools or delegate."""
    end = span.end if isinstance(span.end, rows.Done) else None
    watched = [state.board.entries[id] for row in span.all(rows.Opened) for id in row.watched]
    watched += [state.board.entries[id] for id in (end.watched if end else ())]
    given = state.grants.upon
    for entry in (*span.inputs.values(), *watched):
        given |= entry.grants
    calls = {id for row in span.all(rows.CallAllowed) for id in row.grants}
    return bool(set(grants_of(state, span)) - set(state.grants.ids(given)) - calls)


def _progress(span: Span, spec: StepSpec) -> list[rows.Row]:
    """The rows to copy. A loop gets its rounds afresh, and loses any last replies that were no valid answer."""
    began = {row.item for row in span.all(rows.Began)}
    began |= {row.item for row in span.all(rows.ChildReported) if row.has_acted}
    found: list[rows.Row] = []
    for row, _ in span.timed:
        if isinstance(row, rows.ToolResult) and row.answers:
            # The answer is in the child, so the hand-off is made again, and keeps what that had done.
            continue
        if isinstance(row, rows.ToolResult):
            found.append(replace(row, kept_effect=row.kept_effect or (row.ran and row.item in began)))
        elif (isinstance(row, rows.Item) and not row.skipped) or isinstance(
            row,
            rows.Consulted
            | rows.Round
            | rows.LoopStarted
            | rows.Replied
            | rows.TranscriptCut
            | rows.LoopDropped,
        ):
            found.append(row)
    while found and isinstance(last := found[-1], rows.Replied | rows.LoopStarted | rows.LoopDropped):
        if isinstance(last, rows.Replied) and last.calls:
            break
        found.pop()
    starts = [n for n, row in enumerate(found) if isinstance(row, rows.LoopStarted)]
    if starts and isinstance(first := found[starts[-1]], rows.LoopStarted):
        rounds = spec.loop.max_rounds if isinstance(spec, ActionSpec) and spec.loop else None
        used = sum(isinstance(row, rows.Replied) for row in found[starts[-1] :])
        found[starts[-1]] = replace(first, rounds=used + (rounds or first.rounds))
    return found


def _cannot_keep(span: Span, reason: str | None) -> Halted:
    return Halted(
        Ending(
            Status.FAILED,
            f"the effects of {span.step} in the earlier run cannot be kept: {reason}. Rerun with "
            "repeat_effects=True if they may happen again",
        )
    )
