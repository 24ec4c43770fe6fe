"""One call of a tool in a loop, from its arguments to the result that the model reads."""

import copy
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from ...actions import Function, Kind, ToolSpec
from ...board import Escalate, Origin, keep_unset, to_json, without_unset
from ...memory._claims import Claim
from ...models import ToolCall, Turn, brings_words, tool_failed, tool_raised, tool_returned
from ...store.records import StoredRecord
from ...tools import BadArguments, Tool
from .._calls import Call
from .._events import ToolCalled, ToolReturned
from .._outcomes import NotStarted, Waiting
from ..drivers import Task
from ..journal import State, describe_error, rows
from ._arguments import Arguments, tool_arguments
from ._functions import gather, newly_read, start
from ._invocation import (
    Barred,
    Behind,
    Completed,
    Errored,
    Happened,
    Invocation,
    Outcome,
    behind_a_step,
)
from ._results import results_of_tool
from ._taking_back import reconsider
from ._toolbox import LoopTools

_LOST_RESULT = "It was performed, but its result was lost. A person has confirmed that."


def reply_with(state: State, item: int) -> rows.Replied:
    """The one that made that call."""
    replies = (row for row in reversed(state.current.transcript) if isinstance(row, rows.Replied))
    return next(row for row in replies if row.first_item <= item)


def behind_a_tool_call(state: State, step: Call, item: int) -> Behind:
    """All that the model had read when it asked. The results of the same round came too late for that."""
    current = state.current
    asked = reply_with(state, item)
    if asked.saw is not None:
        return _seen_by_a_host(state.rows[: asked.saw], step)
    same_round = (
        current.results.get(item) for item in range(asked.first_item, asked.first_item + asked.calls)
    )
    later = Counter(Origin(*one) for row in same_round if row for one in row.sources)
    own = Counter(state.sources.get(step.node, ())) - later
    inherited = behind_a_step(step)
    return replace(inherited, results=[*inherited.results, *own])


def _seen_by_a_host(seen: Sequence[rows.Row], step: Call) -> Behind:
    own = [row for row in seen if isinstance(row, rows.Heard | rows.Consulted | rows.ToolResult)]
    read = {id for row in own for id in getattr(row, "read", ())}
    results = [Origin(*one) for row in own for one in getattr(row, "sources", ())]
    return Behind(read, [*step.sources, *results], list(step.entries.values()))


def correction_note(changes: Mapping[str, Any]) -> str:
    return f"The person who approved this call changed its arguments: {to_json(changes)}."


def _told_of(changes: Mapping[str, Any], result: Turn) -> Turn:
    note = correction_note(changes)
    if result.text.startswith(note):
        # A replay is given the result as it was recorded.
        return result
    return replace(result, text=f"{note}\n{result.text}", parts=(note, *result.parts) if result.parts else ())


class ToolInvocation(Invocation):
    answers = False
    """Whether the call has made the loop's answer."""
    is_json = False
    is_read_anyway = False
    """Whether a model will read its result even if the run has been stopped."""

    def __init__(self, tools: LoopTools, item: int, asked: ToolCall) -> None:
        self._tools = tools
        self._asked = asked
        self._spec = tools.specs.get(asked.name)
        self._name = self._spec.name if self._spec else asked.name
        self._written: dict[str, Any] | None = None
        """The model's arguments, once they have been checked."""
        self._changes: Mapping[str, Any] = {}
        """What an approver put in place of some of those."""
        super().__init__(tools.rt, tools.bound(self._spec or self._stand_in(item)), item)

    def _stand_in(self, item: int) -> ToolSpec:
        """For a tool that does not exist. If it did when its call began, the same role must say what became of that."""
        effect = self._tools.rt.state.effects.get((self._tools.call.node, item))
        spec = self._tools.spec_for(Tool(lambda: None, "missing"))
        role = effect.began.role if effect else None
        return replace(spec, confirmation=Escalate(to=role) if role else None)

    def prepare(self) -> Barred | None:
        rt = self.rt
        asked = self._asked
        rt.tasks.require_going()
        rt.emit(ToolCalled(rt.run_id, self.call.step, self._name, asked.arguments, asked.id))
        if self._spec is None:
            return Barred(f"there is no tool {asked.name!r}.")
        if not self.is_under_way and (reason := self._tools.unavailable(self._spec)):
            return Barred(reason)
        try:
            self._written = self._spec.tool.arguments(asked.arguments, self._on_record())
        except BadArguments as error:
            return Barred(str(error))
        self._tools.under_way[self._name] += 1
        return None

    def _on_record(self) -> Any:
        """The arguments with which this call has begun before, or that a person was last shown."""
        if effect := self.rt.state.effects.get((self.call.node, self.item)):
            return effect.began.content
        asked = self.rt.state.current.call_requests.get(self.item)
        if asked and asked[-1].content:
            return asked[-1].content["arguments"]
        return None

    def arguments(self) -> Arguments:
        return tool_arguments(self.call, self._written or {}, self.rt.graph.classes)

    def behind(self) -> Behind:
        return behind_a_tool_call(self.rt.state, self._tools.call, self.item)

    def correctable(self) -> list[str]:
        return (
            list({**dict.fromkeys(self._written or ()), **self._spec.tool.schema.get("properties", {})})
            if self._spec
            else []
        )

    def correct(self, changes: Mapping[str, Any]) -> None:
        assert self._spec
        own = self.correctable()
        shown = {name: value for name, value in self._on_record().items() if name in own}
        # From what the model wrote, since a validator must not be applied to its own result.
        written = json.loads(self._asked.arguments or "{}") | dict(changes)
        corrected = self._spec.tool.arguments(to_json(written), shown | dict(changes))
        keep_unset(self._written, corrected)
        self._written = corrected
        self._changes = {name: without_unset(corrected.get(name), part) for name, part in changes.items()}

    @property
    def proposed_by_a_model(self) -> bool:
        return True

    def reconsider(self, messages: Sequence[StoredRecord]) -> Waiting[None]:
        as_it_stands = replace(self._asked, arguments=to_json(self.arguments().data))
        return reconsider(self.rt, self._tools.call, self.item, as_it_stands, messages)

    def start(self) -> Task:
        body = self.call.spec.body
        supplied = tuple(param for param in body.params if param.kind is not Kind.ARGUMENT)

        def called(**from_the_runtime: Any) -> Any:
            # Each attempt gets a copy, so a retry sees what the guards saw.
            return body.call(**copy.deepcopy(self._written or {}), **from_the_runtime)

        return start(self.rt, self.call, Function(called, body.name, supplied, body.is_async), self.item)

    def accept(self, returned: object) -> Turn:
        try:
            return tool_returned(self._asked, returned)
        except Exception as error:
            return tool_returned(
                self._asked, f"It ran, but its result cannot be shown: {describe_error(error)}"
            )

    def keep(self, outcome: Outcome) -> Waiting[bool]:
        """Journal what goes back to the model. The loop goes on, whatever that is."""
        rt = self.rt
        step = self._tools.call
        result, ran = self._result(outcome)
        claims = self._claims(outcome)
        self._note_sources(outcome, result, bool(claims))
        constant = isinstance(outcome, Completed) and result.text in self.call.spec.constants
        result = self._with_correction(result)
        started = isinstance(outcome, Completed | Errored)
        row = rows.ToolResult(
            node=step.node,
            step=step.step,
            tool=self._spec.name if self._spec else "",
            item=self.item,
            ran=ran,
            failed=result.failed,
            constant=constant and not self._changes,
            answers=self.answers,
            is_json=self.is_json,
            grants=[entry.grant for entry in self.call.entries.values() if entry.grant and started],
            read=newly_read(step),
            content=result.to_json(),
        )
        yield from rt.recorder.keep(
            replace(self.call, read=step.read | self.call.read),
            row,
            claims,
            even_if_stopped=self.may_have_happened or self.is_read_anyway,
        )
        if self._written is not None:
            self._tools.under_way[self._name] -= 1
        rt.emit(
            ToolReturned(
                rt.run_id,
                step.step,
                self._name,
                result.text,
                result.failed,
                self._asked.id,
                result.error_type,
            )
        )
        return True

    def _with_correction(self, result: Turn) -> Turn:
        return _told_of(self._changes, result) if self._changes else result

    def _note_sources(self, outcome: Outcome, result: Turn, remembers: bool) -> None:
        call = self.call
        step = self._tools.call
        error = outcome.error if isinstance(outcome, Errored) else None
        if isinstance(outcome, Barred):
            call.unrecorded = outcome.sources
        if not self._spec or not isinstance(outcome, Completed | Errored) or isinstance(error, NotStarted):
            return
        # An effect's advice is only for its wording. The model reads none of it, unless the result repeats some.
        if not call.spec.effect or brings_words(result, error, self._spec.constants):
            step.read |= call.read
        vouches = not (call.spec.advice or call.used_a_model or self._changes)
        call.unrecorded.results += results_of_tool(
            self.rt.graph,
            step.spec,
            self._spec,
            self._written or {},
            result,
            error,
            vouches=vouches,
            remembers=remembers,
        )

    def _result(self, outcome: Outcome) -> tuple[Turn, bool]:
        """What goes back to the model, and whether the tool ran. For an effect, that means that it was performed."""
        asked = self._asked
        is_effect = self.call.spec.effect
        match outcome:
            case Completed(result):
                return result, not (is_effect and result.failed)
            case Happened(answer):
                return tool_returned(asked, answer.get("result", _LOST_RESULT)), True
            case Errored(NotStarted()):
                # This raises if the grant was one of the step's own, which then cannot go on.
                self.rt.journal.read(partial(self.rt.recorder.require_grants, call=self._tools.call))
                return tool_failed(
                    asked, f"{self._name} was not allowed, since a grant that it needs has ended"
                ), False
            case Errored(error):
                return tool_raised(asked, error), not is_effect
            case Barred(reason) if self._written is None:
                return tool_failed(asked, reason), False
            case Barred(reason):
                return tool_failed(asked, f"{self._name} was not allowed: {reason}"), False
        return tool_failed(asked, "a person has said that it did not happen"), False

    def _claims(self, outcome: Outcome) -> list[Claim]:
        """An undeclared tool can only have used the step's own Context, so its claims are found there."""
        through_the_step: list[Claim] = []
        if self._tools.function and isinstance(outcome, Completed | Errored):
            step = self._tools.call
            pending = gather(self.rt, step, self._tools.function)
            self.call.unrecorded.consulted += step.unrecorded.consulted
            step.unrecorded.clear()
            through_the_step = [pending.pop(0) for _ in range(len(pending))]
        if isinstance(outcome, Completed):
            return [*outcome.claims, *through_the_step]
        return []
