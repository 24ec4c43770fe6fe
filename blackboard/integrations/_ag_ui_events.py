"""A run's events, as AG-UI's. Only what belongs to the conversation reaches the browser."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from ag_ui import core

from .. import gate
from .._runtime import Runtime, host_of
from ..actions import ActionSpec, Agent
from ..board import AuthorityError, InputError, Message, Principal
from ..history import Run
from ..runtime import _events as events
from ..runtime._decisions import asked_in
from ..runtime._outcomes import Status
from ..store import new_id

_YES_OR_NO = {
    "type": "object",
    "properties": {"approved": {"type": "boolean"}, "reason": {"type": "string"}},
    "required": ["approved"],
}


class Narrator:
    def __init__(self, rt: Runtime, agent: Agent, by: Principal, given: core.RunAgentInput) -> None:
        self._rt = rt
        self._by = by
        self._given = given
        self._replying = {
            spec.name
            for spec in host_of(rt).graph(agent).specs.values()
            if isinstance(spec, ActionSpec)
            and any(out.cls is Message for outs in spec.outcomes for out in outs)
        }
        shown = (call for one in given.messages for call in getattr(one, "tool_calls", None) or ())
        self._calls_shown = {call.id for call in shown}
        self._unanswered: dict[str, str] = {}
        """By id, the tool of each call that has no result yet."""
        self._root = ""
        self._writing: str | None = None
        self._streamed = ""
        self._ended: list[Run[Any]] = []

    def tell(self, event: events.Event) -> Iterator[core.BaseEvent]:
        if isinstance(event, events.RunStarted) and event.parent is None:
            self._root = event.run_id
        is_a_reply = event.run_id == self._root and getattr(event, "step", "") in self._replying
        match event:
            case events.Token(aside=False):
                yield from self._write(event.text)
            case events.ModelInput() | events.ModelRetrying() if event.step != "learn":
                yield from self._end_text()
            case events.ToolCalled() if is_a_reply:
                yield from self._end_text()
                yield from self._call(event)
            case events.ToolReturned() if is_a_reply:
                id = _call_id(event)
                self._unanswered.pop(id, None)
                # A refusal may quote a rule or an approver, and an error may say anything.
                text = "It was refused, or it failed." if event.failed else event.text
                yield core.ToolCallResultEvent(message_id=new_id("msg"), tool_call_id=id, content=text)
            case events.RunEnded() if event.run_id == self._root or not self._root:
                yield from self._reply(event.run)
                self._ended.append(event.run)
                self._root = ""

    def _write(self, text: str) -> Iterator[core.BaseEvent]:
        if text and self._writing is None:
            self._writing = new_id("msg")
            self._streamed = ""
            yield core.TextMessageStartEvent(message_id=self._writing, role="assistant")
        if text and self._writing:
            self._streamed += text
            yield core.TextMessageContentEvent(message_id=self._writing, delta=text)

    def _end_text(self) -> Iterator[core.BaseEvent]:
        if self._writing:
            yield core.TextMessageEndEvent(message_id=self._writing)
        self._writing = None

    def _call(self, event: events.ToolCalled) -> Iterator[core.BaseEvent]:
        """A call that waited is told of again when its run is resumed."""
        id = _call_id(event)
        self._unanswered[id] = event.tool
        if id not in self._calls_shown:
            self._calls_shown.add(id)
            yield core.ToolCallStartEvent(tool_call_id=id, tool_call_name=event.tool)
            yield core.ToolCallArgsEvent(tool_call_id=id, delta=event.arguments or "{}")
            yield core.ToolCallEndEvent(tool_call_id=id)

    def _reply(self, run: Run[Any]) -> Iterator[core.BaseEvent]:
        yield from self._end_text()
        if isinstance(run.result, Message) and run.result.text.strip() != self._streamed.strip():
            yield from self._write(run.result.text)
            yield from self._end_text()
        self._streamed = ""

    async def ending(self) -> core.BaseEvent:
        if any(run.status in (Status.FAILED, Status.STUCK) for run in self._ended):
            # Its reason is for the developer, who finds it with the run.
            return core.RunErrorEvent(message="The assistant could not answer. Try again.", code="Failed")
        asked = [
            one for run in self._ended for one in await self._rt.apending(run_id=run.id) if one.kind != "lift"
        ]
        pool = host_of(self._rt).db.pool
        outcome: Any = core.RunFinishedSuccessOutcome()
        if asked:
            interrupts = [await pool.call(partial(self._interrupt, one)) for one in asked]
            outcome = core.RunFinishedInterruptOutcome(interrupts=interrupts)
        elif all(run.status is Status.STOPPED for run in self._ended):
            outcome = core.RunFinishedCancelledOutcome()
        return core.RunFinishedEvent(
            thread_id=self._given.thread_id, run_id=self._given.run_id, outcome=outcome
        )

    def _interrupt(self, request: gate.Request) -> core.Interrupt:
        """A question for someone else may quote what the visitor must not read, so they learn only that it waits."""
        host = host_of(self._rt)
        row, terms, classes = asked_in(host, request.id)
        call = next((id for id, tool in self._unanswered.items() if tool == request.step), None)
        self._unanswered.pop(call or "", None)
        try:
            with host.db.read() as tx:
                gate.admit(tx, row, self._by, ("promotion", "confirm", "value"))
        except (AuthorityError, InputError):
            waits = f"This waits for {request.to or 'a member of staff'}."
            return core.Interrupt(id=request.id, reason="waiting", message=waits, tool_call_id=call)
        asks_for = classes.get(terms.expects[0][0]) if request.kind == "value" else None
        return core.Interrupt(
            id=request.id,
            reason="input_required" if request.kind == "value" else "tool_call" if call else "confirmation",
            message="\n".join(filter(None, [request.question, request.shown])),
            tool_call_id=call,
            response_schema=asks_for.model_json_schema() if asks_for else _YES_OR_NO,
        )


def _call_id(event: events.ToolCalled | events.ToolReturned) -> str:
    """A model may use one id in several turns."""
    return f"{event.run_id}:{event.call_id}"
