"""A call that another framework's model has made. The gate rules on it as on any other, and the host runs it."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...actions import ActionSpec, HostTool, host_tool_spec
from ...board import Authority, InputError
from ...models import ToolCall, Turn, tool_failed
from ...store import Tx
from .._calls import Call
from .._outcomes import Ending, Status, Waiting
from ..drivers import Task
from ..journal import rows
from ._interface import StepRuntime
from ._invocation import Completed, Errored, Happened, Outcome, Parked, Unknown
from ._invoker import admit, ask_what_happened, take_word
from ._tool_calls import ToolInvocation, reply_with
from ._toolbox import LoopTools


def open_turn(rt: StepRuntime, call: Call[ActionSpec]) -> Waiting[Ending | None]:
    """The step stays open, and the loop returns to the host."""
    if rt.state.open is None:
        begun = rows.LoopStarted(
            node=call.node, step=call.step, rounds=0, converses=True, content={"turns": [], "options": {}}
        )

        def change(tx: Tx) -> None:
            rt.recorder.begin(tx, call)
            rt.recorder.hold_open(call)
            rt.journal.add(begun)

        rt.recorder.transaction(call, change)
    yield from ()
    return Ending(Status.RUNNING)


class HostedCall(ToolInvocation):
    def __init__(self, rt: StepRuntime, step: Call[ActionSpec], item: int, under_way: Counter[str]) -> None:
        """Its reply is in the journal. `under_way` counts the calls of each tool that the host is running."""
        reply = reply_with(rt.state, item)
        asked = ToolCall(*reply.content["calls"][0])
        tools = LoopTools(rt, step, (), None)
        declared = next((spec for spec in step.spec.tools if spec.name == asked.name), None)
        spec = declared or host_tool_spec(HostTool(asked.name, reply.read_only))
        # The host has no idempotency key to send, so a second attempt is never known to be safe.
        tools.specs[asked.name] = replace(spec, idempotent=False) if spec.idempotent else spec
        tools.under_way = under_way.copy()
        super().__init__(tools, item, asked)

    @property
    def values(self) -> dict[str, Any]:
        """The arguments as the guards judged them."""
        return dict(self._written if self._written is not None else json.loads(self._asked.arguments))

    @property
    def changes(self) -> Mapping[str, Any]:
        return self._changes

    @property
    def as_written(self) -> tuple[str, str]:
        return self._asked.name, self._asked.arguments

    @property
    def trust(self) -> Authority:
        return self._spec.result_authority if self._spec else Authority.UNTRUSTED

    def says_nothing(self, error: Exception) -> bool:
        """Whether the error's words, if it has any, stand in the tool's own code."""
        return str(error) in ("", *self.call.spec.constants)

    def rule(self) -> Waiting[Outcome | None]:
        """None if the host may run it. An effect's intent is then on record."""
        outcome = self.word() or (yield from admit(self.rt, self))
        return self.asked_about(outcome) if isinstance(outcome, Unknown) else outcome

    def word(self) -> Outcome | None:
        """What a person has said of an earlier attempt that has no result. They are asked if need be."""
        outcome = take_word(self.rt, self)
        if isinstance(outcome, Happened):
            self.is_json = not isinstance(outcome.answer.get("result", ""), str)
        return self.asked_about(outcome) if isinstance(outcome, Unknown) else outcome

    def asked_about(self, unknown: Unknown) -> Parked:
        return Parked(ask_what_happened(self.rt, self, unknown))

    def take_up(self) -> None:
        """For a call that was allowed in another process."""
        if self.call.spec.effect and not self.may_have_happened:
            raise InputError(
                f"{self._name} was not allowed, so it has no result. Propose it first, and heed the ruling."
            )
        self._written = self._on_record() or json.loads(self._asked.arguments)

    def record(self, result: object, error: Exception | None) -> Waiting[None]:
        task = Task(self.call.spec, lambda attempt: int, False, False, value=result, error=error)
        outcome = self.outcome_of(task)
        self.is_read_anyway = True
        if isinstance(outcome, Unknown):
            if self.rt.state.start.enforced:
                self.asked_about(outcome)
        else:
            self.is_json = isinstance(outcome, Completed) and not isinstance(result, str)
            yield from self.keep(outcome)

    def _result(self, outcome: Outcome) -> tuple[Turn, bool]:
        if isinstance(outcome, Errored):
            # Its words are a source of their own, since a host may show its model any error in full.
            kind = type(outcome.error).__name__
            return tool_failed(self._asked, kind, kind), not self.call.spec.effect
        return super()._result(outcome)

    def _with_correction(self, result: Turn) -> Turn:
        """The host tells its model."""
        return result

    def _note_sources(self, outcome: Outcome, result: Turn, remembers: bool) -> None:
        if not isinstance(outcome, Errored):
            super()._note_sources(outcome, result, remembers)
