"""A model's call of another agent: a child run whose input the model has written, or that gets the conversation."""

from typing import Any

from pydantic import TypeAdapter

from ...actions import AgentToolSpec, Guardable
from ...board import Authority, Message, fact, pack, result_kind
from ...gate import typed
from ...memory._results import NewResult
from ...models import Turn, brings_words, tool_failed, tool_raised, tool_returned
from ...store import new_id, runs
from .._calls import Call
from .._outcomes import Status
from .._snapshot import Snapshot
from ..drivers import Task
from ..journal import read_state, rows
from ._child_runs import Launch, how_it_stands, passed_on, read_by, start_child
from ._invocation import Barred, Completed, Outcome, in_full
from ._tool_calls import ToolInvocation


class AgentCall(ToolInvocation):
    call: Call[AgentToolSpec]

    @property
    def is_under_way(self) -> bool:
        return self.item in self.rt.state.children.of(self.call.node)

    def prepare(self) -> Barred | None:
        barred = super().prepare()
        if self.is_under_way:
            # Its run has its input, whatever today's classes would make of the arguments.
            return None
        if not barred and any(row.answers for row in self.rt.state.current.results.values()):
            return Barred("the conversation has been handed to another agent already")
        return barred

    def start(self) -> Task:
        return start_child(self.rt, self.call, self.item, self._launch)

    def _launch(self) -> Launch:
        rt = self.rt
        spec = self.call.spec
        inputs = [passed_on(rt, self.call, param) for param in spec.passed if param.fact in self.call.entries]
        if brief := spec.brief:
            written = self._written or {}
            value = (
                Message.user(written["message"])
                if brief.cls is Message
                else brief.cls.model_construct(**written)
            )
            facts = rt.graph.children[spec.name].classes.facts(brief.cls, brief.slot)
            inputs.append(
                rows.Input(slot=brief.fact, facts=facts, by_model=True, made=True, content=pack(value))
            )
        behind = in_full(self.behind(), rt.graph, rt.state)
        start: dict[str, Any] = {
            "brief": {
                "read": {id: rt.state.all_read.get(id, 0) for id in sorted(behind.read)},
                "sources": sorted(set(behind.results)),
            }
        }
        if spec.handoff and rt.thread and not rt.state.start.own_thread:
            start["handed_over"] = True
        else:
            start["own_thread"] = new_id("chat")
        return Launch(fact(spec.makes) if spec.makes else None, inputs, start)

    def outcome_of(self, task: Task) -> Outcome:
        outcome = how_it_stands(self.rt, self.call, task)
        if not isinstance(outcome, Completed):
            return outcome
        self.rt.host.world.enter(self.rt.graph, self._tools.call)
        child: Snapshot = outcome.value
        if child.ending.status is Status.DONE and all(entry.value is not None for entry in child.result):
            return Completed(self._result_of(child))
        return Completed(self._failure_of(child))

    def _result_of(self, child: Snapshot) -> Turn:
        spec = self.call.spec
        made = [entry for entry in child.result if not spec.makes or fact(spec.makes) in entry.facts]
        values = [typed(entry, self.rt.graph.children[spec.name].classes) for entry in made]
        if spec.trust is None:
            self._tools.call.read |= read_by(child)
            self.call.unrecorded.others += sorted({one for entry in made for one in entry.sources})
        else:
            values = [self._as_declared(value) for value in values]
            self.call.unrecorded.results.append(
                NewResult(result_kind(self.rt.graph.name, spec.name), spec.name, spec.trust)
            )
        if spec.handoff:
            self.answers = True
            return tool_returned(self._asked, f"The reply to this message is from {spec.name}.")
        parts = [
            part for value in values for part in (value.parts if isinstance(value, Message) else [value])
        ]
        if all(isinstance(part, str) for part in parts):
            return tool_returned(self._asked, "\n".join(map(str, parts)) or "Done.")
        return tool_returned(self._asked, parts[0] if len(parts) == 1 else parts)

    def _as_declared(self, value: Any) -> Any:
        """`check()` found no free text in the declared class. A subclass may have some, so its fields are left out."""
        if isinstance(value, list):
            return [self._as_declared(one) for one in value]
        spec = self.call.spec
        goals = self.rt.graph.children[spec.name].goals
        declared = (
            [spec.makes] if spec.makes else [out.cls for one in goals for outs in one.results for out in outs]
        )
        cls = next(cls for cls in type(value).__mro__ if cls in declared)
        return TypeAdapter(cls).dump_python(value, mode="json")

    def _failure_of(self, child: Snapshot) -> Turn:
        """The model is told what has happened all the same, so that it does not simply try again."""
        state = child.state
        last = next(
            (row for row in reversed(state.rows) if isinstance(row, rows.Failed | rows.Refused)), None
        )
        self._tools.call.read |= read_by(child)
        self.call.unrecorded.others += [
            *state.cleared,
            *(origin for own in state.sources.values() for origin in own),
        ]
        if isinstance(last, rows.Refused):
            what = "denied by a person" if last.denied else "not allowed"
            why = f"{last.step} was {what}: {last.content['reason'] if last.content else ''}".removesuffix(
                ": "
            )
        elif last:
            why = f"{last.step} failed{self._error_in(child, last.step)}"
        else:
            why = child.ending.reason.partition("\n")[0] or "its result was erased"
        family = self.rt.journal.read(
            lambda tx: [read_state(tx, id) for id in runs.with_children(tx, [child.id])]
        )
        done = ", ".join(
            dict.fromkeys(effect.began.step for one in family for effect in one.effects.values())
        )
        before = f" Before that it had called {done}, which stays done." if done else ""
        return tool_failed(
            self._asked, f"{self.call.spec.name} could not finish, since {why.rstrip('.')}.{before}"
        )

    def _error_in(self, child: Snapshot, step: str) -> str:
        """A step's error reaches the model as a tool's would, and is a source in the same way."""
        spec = self.rt.graph.children[self.call.spec.name].specs.get(step)
        if child.error is None or not isinstance(spec, Guardable):
            return ""
        told = tool_raised(self._asked, child.error)
        if brings_words(told, child.error, spec.constants):
            trust = spec.agent_trust if spec.trust is None else spec.trust
            kind = result_kind(child.agent, step)
            self.call.unrecorded.results.append(NewResult(kind, step, trust or Authority.UNTRUSTED))
        return f" ({told.text})"

    def _note_sources(self, outcome: Outcome, result: Turn, remembers: bool) -> None:
        if isinstance(outcome, Barred):
            self.call.unrecorded = outcome.sources
