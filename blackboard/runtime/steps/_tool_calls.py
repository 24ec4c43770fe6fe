"""The tool calls of one round of a loop. Effects go one at a time; the read-only calls between them overlap."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ... import gate
from ...actions import Function, Kind, Spec
from ...board import NotPerformed, describe_value
from ...models import ToolCall, Turn, tool_failed, tool_returned
from ...store import Edge, Tx, link
from .._calls import Call, idempotency_key
from .._events import ToolCalled, ToolReturned
from .._outcomes import Ending, NotStarted, Status, Waiting
from .._world import Played
from ..drivers import Skipped, Task
from ..journal import describe_error, rows
from ._arguments import arguments_of, as_json
from ._functions import gather, newly_read, start
from ._gate import Proposed, Refusal, needs_gate, pass_gate
from ._interface import StepRuntime
from ._toolbox import ToolBox


@dataclass
class _Use:
    """A call that may start."""

    item: int
    asked: ToolCall
    call: Call
    arguments: dict[str, Any]


class Round:
    def __init__(self, tools: ToolBox, calls: Sequence[ToolCall], first_item: int) -> None:
        self._tools, self._rt, self._step = tools, tools.rt, tools.call
        self._open = tools.rt.state.current
        self._calls = dict(enumerate(calls, first_item))

    def carry_out(self) -> Waiting[Ending | None]:
        """None once every call has its result in the journal."""
        reading: list[_Use] = []
        for item, asked in self._calls.items():
            tool = self._tools.specs.get(asked.name)
            if item not in self._open.results and tool and tool.effect:
                yield from self._read(reading)
            while item not in self._open.results:
                use = yield from self._admit(item, asked, tool, reading)
                if isinstance(use, _Use) and not use.call.spec.effect:
                    reading.append(use)
                    break
                if ending := (yield from self._perform(use)) if isinstance(use, _Use) else use:
                    yield from self._read(reading)
                    return ending
        yield from self._read(reading)
        return None

    def _admit(
        self, item: int, asked: ToolCall, tool: Spec | None, reading: list[_Use]
    ) -> Waiting[_Use | Ending | None]:
        """None if the call has been given a result without running, or is to be looked at again."""
        rt, unknown = self._rt, item in self._open.outcome_unknown
        rt.tasks.require_going()
        if unknown and (item in self._open.outcome_requests or not (tool and tool.idempotent)):
            return (yield from self._settle_unknown(item, asked, "its result was never recorded"))
        rt.emit(
            ToolCalled(
                rt.run_id, self._step.step, tool.name if tool else asked.name, asked.arguments, asked.id
            )
        )
        outcome = yield from self._judge(item, asked, tool, reading)
        if not isinstance(outcome, str):
            return outcome
        if unknown:
            return (yield from self._settle_unknown(item, asked, f"it may not be tried again: {outcome}"))
        yield from self._keep(item, tool_failed(asked, outcome), None, ran=False)
        return None

    def _judge(
        self, item: int, asked: ToolCall, tool: Spec | None, reading: list[_Use]
    ) -> Waiting[_Use | Ending | str]:
        """A string is why the call is not made."""
        rt = self._rt
        if tool is None:
            return f"there is no tool {asked.name!r}."
        if reason := self._tools.unavailable(tool, sum(use.call.spec is tool for use in reading)):
            return reason
        try:
            arguments = arguments_of(
                tool, self._tools.undeclared.get(asked.name), asked, self._on_record(item)
            )
        except ValueError as error:
            return str(error)
        use, gated = _Use(item, asked, self._tools.bound(tool), arguments), needs_gate(rt, tool, item)
        if not (tool.effect or gated):
            return use
        try:
            if gated:
                outcome = yield from pass_gate(
                    rt, lambda: Proposed(use.call, item, arguments, _shown(use, rt))
                )
                return (
                    f"{tool.name} was not allowed: {outcome.reason}"
                    if isinstance(outcome, Refusal)
                    else outcome or use
                )
            yield from rt.recorder.intend(use.call, item, _shown(use, rt)["arguments"])
        except NotStarted:
            return self._grant_ended(tool)
        return use

    def _on_record(self, item: int) -> Any:
        """The arguments with which this call has begun before, or that a person was last shown."""
        if effect := self._rt.state.effects.get((self._step.node, item)):
            return effect.began.content
        asked = self._open.call_requests.get(item)
        return asked[-1].content if asked else None

    def _grant_ended(self, tool: Spec) -> str:
        """Raises `NotStarted` if it was one of the step's own."""
        self._rt.journal.read(partial(self._rt.recorder.require_grants, call=self._step))
        return f"{tool.name} was not allowed, since a grant that it needs has ended"

    def _start(self, use: _Use) -> Task:
        body, given = use.call.spec.body, use.arguments
        supplied = tuple(param for param in body.params if param.kind is not Kind.ARGUMENT)

        def called(**from_the_runtime: Any) -> Any:
            # Each attempt gets a copy, so a retry sees what the guards saw.
            return body.call(**copy.deepcopy(given), **from_the_runtime)

        return start(self._rt, use.call, Function(called, body.name, supplied, body.is_async), use.item)

    def _read(self, uses: list[_Use]) -> Waiting[None]:
        rt, running, skipped = self._rt, dict[Task, _Use](), False
        while uses or running:
            while uses and len(running) < rt.host.concurrency:
                use = uses.pop(0)
                running[self._start(use)] = use
            yield from rt.tasks.wait(lambda: any(task.finished for task in running))
            for task in [task for task in running if task.finished]:
                use = running.pop(task)
                if isinstance(task.error, Skipped):
                    skipped = True
                else:
                    yield from self._finish(use, task)
        if skipped:
            raise Skipped

    def _perform(self, use: _Use) -> Waiting[Ending | None]:
        rt = self._rt
        task = yield from rt.tasks.wait_for(self._start(use))
        did_nothing = isinstance(task.error, NotPerformed | NotStarted | Skipped) and not task.outcome_unknown
        if isinstance(task.error, Skipped):
            if did_nothing:
                rt.journal.append(rows.Answered(node=use.call.node, item=use.item), even_if_stopped=True)
            raise task.error
        if task.error and not did_nothing:
            rt.note_error(task.error)
            return self._ask_about_outcome(use.item, describe_error(task.error))
        yield from self._finish(use, task)
        return None

    def _finish(self, use: _Use, task: Task) -> Waiting[None]:
        claims, tool = gather(use.call, task), use.call.spec
        self._step.read |= use.call.read
        if self._tools.function:
            # An undeclared tool can only have used the step's own Context.
            more = gather(self._step, self._tools.function)
            claims = [*claims, *(more.pop(0) for _ in range(len(more)))]
        if isinstance(task.value, Played):
            yield from self._keep(use.item, task.value.result, use.call, ran=task.value.ran)
            return
        if isinstance(task.error, NotStarted):
            result = tool_failed(use.asked, self._grant_ended(tool))
        elif task.error:
            result = tool_failed(use.asked, describe_error(task.error))
        else:
            result = _returned(use.asked, task.value)
        ran = not task.error or not (tool.effect or isinstance(task.error, NotStarted))
        yield from self._keep(use.item, result, use.call, () if task.error else claims, ran=ran)

    def _keep(
        self, item: int, result: Turn, call: Call | None, claims: Sequence[Any] = (), *, ran: bool
    ) -> Waiting[None]:
        rt, step, asked = self._rt, self._step, self._calls[item]
        tool = self._tools.specs.get(asked.name)
        given = [entry.grant for entry in call.entries.values() if entry.grant] if call else []
        row = rows.ToolResult(
            node=step.node,
            step=step.step,
            tool=tool.name if tool else "",
            item=item,
            ran=ran,
            failed=result.failed,
            grants=given,
            read=newly_read(step),
            content=result.to_json(),
        )
        remembering = replace(call, read=step.read) if call else step
        yield from rt.recorder.keep(
            remembering, row, claims, even_if_stopped=item in self._open.outcome_unknown
        )
        rt.emit(
            ToolReturned(
                rt.run_id, step.step, tool.name if tool else asked.name, result.text, result.failed, asked.id
            )
        )

    def _settle_unknown(self, item: int, asked: ToolCall, cause: str) -> Waiting[Ending | None]:
        rt, request, tool = self._rt, self._open.outcome_requests.get(item), self._tools.specs.get(asked.name)
        answer = rt.recorder.answer_to(request) if request else None
        if not answer or answer.state not in ("open", "answered") or (tool and answer.role != tool.confirm):
            return self._ask_about_outcome(item, cause)
        if answer.state == "open":
            return Ending(
                Status.WAITING, f"{request and request.step} waits for word of its outcome: {answer.request}"
            )
        if answer.given["happened"]:
            said = answer.given.get(
                "result", "It was performed, but its result was lost. A person has confirmed that."
            )
            yield from self._keep(item, tool_returned(asked, said), None, ran=True)
        elif answer.given["retry"]:
            rt.journal.append(rows.Answered(node=self._step.node, item=item))
        else:
            yield from self._keep(
                item, tool_failed(asked, "a person has said that it did not happen"), None, ran=False
            )
        return None

    def _ask_about_outcome(self, item: int, cause: str) -> Ending:
        rt, step = self._rt, self._step
        began, tool = rt.state.effects[step.node, item].began, self._tools.specs.get(self._calls[item].name)
        question = f"Did {began.step} (key {idempotency_key(step.node, item)}) happen? Its outcome is unknown: {cause}"
        terms = gate.Terms(tool.confirm if tool else began.role, agent=rt.graph.name)

        def ask(tx: Tx) -> str:
            if earlier := self._open.outcome_requests.get(item):
                gate.close(tx, earlier.request, "withdrawn")
            words = {"question": question, "arguments": began.content}
            id = gate.ask(tx, "outcome", rt.root_id, rt.journal.scope, began.step, terms, words)
            link(tx, [step.node, *rt.recorder.sources(step)], id, Edge.QUOTED)
            elapsed = round(rt.meter.elapsed, 3)
            rt.journal.add(
                rows.Asked(
                    node=step.node, step=began.step, request=id, kind="outcome", item=item, elapsed=elapsed
                )
            )
            return id

        return Ending(
            Status.WAITING,
            f"{began.step} waits for word of its outcome: {rt.recorder.transaction(step, ask)}",
        )


def _returned(asked: ToolCall, value: object) -> Turn:
    try:
        return tool_returned(asked, value)
    except Exception as error:
        return tool_returned(asked, f"It ran, but its result cannot be shown: {describe_error(error)}")


def _shown(use: _Use, rt: StepRuntime) -> dict[str, Any]:
    """All that the tool will get from the model and the board, with defaults and the names of classes."""
    values = dict(use.arguments)
    for param in use.call.spec.params:
        if entry := use.call.entries.get(param.fact):
            values[param.name] = gate.value_of(entry, param.cls, rt.graph.classes)
    return {
        "arguments": as_json(values),
        "shown": "\n".join(
            f"{name if name.isidentifier() else repr(name)} = {describe_value(value)}"
            for name, value in values.items()
        ),
    }
