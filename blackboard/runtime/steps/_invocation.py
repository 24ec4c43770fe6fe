"""One call of an action, a fan-out's item, a tool or a child run, and the ways in which it can turn out."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from ...actions import ActionSpec, Graph, StepSpec
from ...board import BlackboardError, Entry, NotPerformed, Origin, Wait, result_kind, to_json
from ...gate import SaidNo
from ...memory._claims import Claim
from ...models import ToolCall
from ...store import Tx
from ...store.records import StoredRecord
from .._calls import Call, Result, Unrecorded, accept
from .._outcomes import Ending, NotStarted, Waiting
from ..drivers import Skipped, Task
from ..journal import State, describe_error, raised, rows
from ._arguments import Arguments, action_arguments, apply_pins
from ._functions import gather, start
from ._interface import StepRuntime
from ._taking_back import reconsider, unseen_messages, withdrawal


@dataclass(frozen=True)
class Completed:
    value: Any
    claims: Sequence[Claim] = ()
    """What it asked to remember."""


@dataclass(frozen=True)
class Errored:
    """It raised, or never started. An effect is then known to have done nothing."""

    error: Exception


@dataclass(frozen=True)
class Barred:
    """It was not allowed to start. `no` is set if a person refused it."""

    reason: str
    no: SaidNo | None = None
    sources: Unrecorded = field(default_factory=Unrecorded)
    """What the guard had read whose reason this is."""


@dataclass(frozen=True)
class Parked:
    """The run must wait, or end."""

    ending: Ending


@dataclass(frozen=True)
class Unknown:
    """An effect began, and may or may not have happened."""

    cause: str


@dataclass(frozen=True)
class Happened:
    """A person says that the effect happened. `answer` has any result that they gave."""

    answer: Mapping[str, Any]


@dataclass(frozen=True)
class GivenUp:
    """A person says that the effect did not happen, and is not to be tried again."""


Outcome: TypeAlias = Completed | Errored | Barred | Parked | Unknown | Happened | GivenUp


@dataclass(frozen=True)
class Behind:
    """What a call's arguments may have been made from."""

    read: Collection[str]
    results: Collection[Origin]
    entries: Collection[Entry]


def behind_a_step(call: Call) -> Behind:
    """An effect's `AllowAdvice` parameters are left out, since its developer has said that they are harmless."""
    params = [param for param in call.spec.params if not (param.allow_advice and call.spec.effect)]
    entries = [call.entries[param.fact] for param in params if param.fact in call.entries]
    if call.spec.effect:
        own = {record.id for param in params for record in (call.advice or {}).get(param.key, ())}
    else:
        own = set(call.read)
    return Behind(
        # What a person typed in reply is their own, whatever advice had worded the question.
        own.union(*(entry.memories for entry in entries if not (entry.given and entry.made_by))),
        [one for entry in entries for one in entry.sources],
        entries,
    )


def in_full(behind: Behind, graph: Graph, state: State) -> Behind:
    """In a run that a model called, all that this model had read is behind every call."""
    behind = _with_todays_trust(behind, graph, state)
    if state.start.brief is None:
        return behind
    read = {*behind.read, *state.read_by_its_caller}
    return replace(behind, read=read, results=[*state.sources_of_its_caller, *behind.results])


def _with_todays_trust(behind: Behind, graph: Graph, state: State) -> Behind:
    """Add the actions that have a `trust=` now, and had none when their results were recorded."""
    if not graph.has_trusted_actions:
        return behind
    known = {origin.kind for origin in behind.results}
    late = []
    todo = list(behind.entries)
    seen = set(todo)
    for entry in (entry for entry in todo if not entry.given):
        kind = result_kind(graph.name, entry.made_by)
        if kind not in known and entry.made_by in graph.specs and kind in graph.trust:
            late.append(Origin(kind, graph.trust[kind]))
        made = state.made.get(entry.node)
        if not (made and made.row.gated):
            todo += (fresh := [parent for parent in entry.parents if parent not in seen])
            seen.update(fresh)
    return replace(behind, results=[*behind.results, *late])


class Invocation:
    """A call of an action, or of one item of a fan-out. Tool calls and child runs override what differs."""

    def __init__(self, rt: StepRuntime, call: Call, item: int = 0) -> None:
        self.rt = rt
        self.call = call
        self.item = item

    @property
    def may_have_happened(self) -> bool:
        """Whether an earlier attempt at this effect began, and its outcome is not known."""
        return self.rt.state.open is not None and self.item in self.rt.state.open.outcome_unknown

    @property
    def is_under_way(self) -> bool:
        """Whether it is a child run that has begun. The gate has had its say on that, and judges its effects."""
        return False

    def prepare(self) -> Barred | None:
        """The checks that come before the gate."""
        return None

    def arguments(self) -> Arguments:
        item = None if self.item == rows.WHOLE_LIST else self.item
        return action_arguments(self.call, self.rt.graph.classes, item)

    def behind(self) -> Behind:
        return behind_a_step(self.call)

    def correctable(self) -> list[str]:
        """The arguments that an approver may change. One item of a list has no place of its own on the board."""
        spec = self.call.spec
        taken = (
            param
            for param in spec.params
            if param.fact in self.call.entries and not (spec.each or param.many)
        )
        return [param.name for param in taken if not self.call.entries[param.fact].granted]

    @property
    def proposed_by_a_model(self) -> bool:
        return any(entry.by_model for entry in self.call.entries.values())

    def unseen_messages(self, tx: Tx) -> Sequence[StoredRecord]:
        """What the requester has written since a model proposed the effect, and that model has not been shown."""
        if self.call.spec.effect and self.proposed_by_a_model:
            return unseen_messages(self.rt, tx, self.item)
        return ()

    def reconsider(self, messages: Sequence[StoredRecord]) -> Waiting[None]:
        """Show them to that model."""
        call = ToolCall("", self.call.spec.name, to_json(self.arguments().data))
        return reconsider(self.rt, self.call, self.item, call, messages)

    def withdrawal(self) -> str | None:
        """Why the call is not to be made after all, if its model has withdrawn it."""
        return withdrawal(self.rt, self.item)

    def correct(self, changes: Mapping[str, Any]) -> None:
        """Take an approver's changes. An action's are stored values, by their facts."""
        apply_pins(self.call, changes)

    def record_intent(self) -> Waiting[None]:
        """For a call that needs no gate. The gate records the intent of any other when it allows it."""
        rt = self.rt
        if self.call.spec.effect:
            # They are journalled only where a guard or a thread may come to need them.
            needed = self.call.within or rt.guarded or rt.thread
            yield from rt.recorder.intend(self.call, self.item, self.arguments().data if needed else None)

    def start(self) -> Task:
        return start(self.rt, self.call, item=self.item)

    def accept(self, returned: object) -> Any:
        """Raises a `BlackboardError` if the function returned something that it must not."""
        spec = self.call.spec
        assert isinstance(spec, ActionSpec)
        if spec.waits and isinstance(returned, Wait):
            return returned
        return accept(spec, returned, self.call.advised and not spec.gated, self.rt.graph.classes)

    def perform(self) -> Waiting[Outcome]:
        task = yield from self.rt.tasks.wait_for(self.start())
        return self.outcome_of(task)

    def outcome_of(self, task: Task) -> Outcome:
        claims = gather(self.rt, self.call, task)
        if task.error:
            return self._after_an_error(task, task.error)
        try:
            return Completed(self.accept(task.value), claims)
        except BlackboardError as error:
            return self._after_an_error(task, error)

    def _after_an_error(self, task: Task, error: Exception) -> Outcome:
        """Only an effect that never started, or said every time that it did nothing, is known not to have happened."""
        rt = self.rt
        call = self.call
        if not call.spec.effect:
            return Errored(error)
        if isinstance(error, NotPerformed | NotStarted | Skipped) and not task.outcome_unknown:
            if self.may_have_happened:
                rt.journal.append(rows.Answered(node=call.node, item=self.item), even_if_stopped=True)
            return Errored(error)
        if isinstance(error, Skipped):
            # The run is stopping. Whoever takes it up, or winds it up, asks about the earlier attempt.
            return Errored(error)
        if isinstance(error, NotStarted):
            return GRANT_ENDED
        rt.note_error(error)
        fans_out = isinstance(call.spec, ActionSpec) and call.spec.each
        rt.journal.append(
            raised(call.node, call.step, error, self.item if fans_out else None), even_if_stopped=True
        )
        return Unknown(describe_error(error))


GRANT_ENDED = Unknown("a grant behind it ended before it could be retried")


def reported_result(spec: StepSpec, answer: Mapping[str, Any]) -> Result:
    """The result that a person gave when they said that the action had happened."""
    outcome = answer["outcome"]
    return Result(outcome, answer["values"], [out.facts for out in spec.outcomes[outcome]])


def given_up(spec: StepSpec) -> NotPerformed:
    return NotPerformed(f"A person said that {spec.name} did not happen.")


def refuse(rt: StepRuntime, call: Call[StepSpec], barred: Barred) -> None:
    """End an action that the gate has refused. A person's no is kept in their own words."""
    call.unrecorded = barred.sources
    if no := barred.no:
        rt.refuse(call, no.text, denied=True, by=no.by, forced=no.forced)
    else:
        rt.refuse(call, barred.reason, denied=False)
