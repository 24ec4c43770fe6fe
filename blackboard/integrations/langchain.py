"""The gate, as middleware of a LangChain agent."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Sequence
from concurrent.futures import Future
from contextlib import closing
from functools import partial
from typing import Any

from .._runtime import Runtime, host_of
from ..actions import Agent
from ..board import NotPerformed, needs_extra
from ..models import Slow, Steps, carry_out, carry_out_async
from ..runtime.hosted import AdaptedTurn, Bridge, Ruling, Turn, Who
from ..runtime.hosted._adapted import as_words
from ..tools import as_json

with needs_extra("langchain"):
    from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse, ToolCallRequest
    from langchain_core.messages import AIMessage, BaseMessage, SystemMessage, ToolMessage
    from langgraph.errors import GraphInterrupt
    from langgraph.types import Command, interrupt

from ._langchain_input import GateInput, GateState, pieces_of, runs_first, seen, take_input

__all__ = ["Gate"]

_STAMP = "blackboard"
_SETTING = "pass a checkpointer= to create_agent"
_CHECKPOINTER = "__pregel_checkpointer"


class Gate(AgentMiddleware[Any, Any, Any]):
    """Puts each tool call of a LangChain agent before the gate: `create_agent(model, tools, middleware=[Gate(...)])`.

    List it last, so that it sees the prompt and the arguments as the other middleware has left them. A call that
    needs a person interrupts the graph, with the `request`'s id. Only `rt.decide` or the console approves it. To
    resume the graph, with any value, merely proposes the call again.

    Args:
        rt: The runtime that holds the memory, the rules and the requests.
        agent: It declares tools, guards, promotions and `learn=`.
        who: Given LangChain's runtime, which has the `context`, it returns the requester, the scope and the thread.
        read_only: The tools that change nothing. Any other that `agent` does not declare counts as an effect.
        enforce: If False, nothing is blocked, and what the gate would have ruled is recorded.
        recall: Given the `Turn`, it returns text for the system prompt, such as `render(turn.memory.search(...))`.

    Attributes:
        first: If other middleware has a `before_agent` hook, list this before it: `[gate.first, other, gate]`. It
            notes the requester's message before that hook can change it. Without it, the message is `UNTRUSTED`.
    """

    state_schema = GateState
    first: AgentMiddleware[Any, Any, Any] = GateInput()

    def __init__(
        self,
        rt: Runtime,
        agent: Agent,
        *,
        who: Callable[[Any], Who],
        read_only: Collection[str] = (),
        enforce: bool = True,
        recall: Callable[[Turn], str] | None = None,
    ) -> None:
        self._bridge = Bridge(host_of(rt), agent, who, read_only, enforce, recall)

    @property
    def turn(self) -> Turn:
        """Inside a tool: the turn that called it."""
        return self._bridge.current.get()

    def before_agent(self, state: Any, runtime: Any) -> dict[str, Any] | None:
        taken = None if runs_first(self.first) else take_input(state, self)
        return (taken or {}) | seen(state)

    async def abefore_agent(self, state: Any, runtime: Any) -> dict[str, Any] | None:
        return self.before_agent(state, runtime)

    def before_model(self, state: Any, runtime: Any) -> dict[str, Any]:
        return seen(state)

    async def abefore_model(self, state: Any, runtime: Any) -> dict[str, Any]:
        return seen(state)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[Any], ModelResponse[Any]]
    ) -> Any:
        return carry_out(self._model_call(request, handler))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[Any], Awaitable[Any]]
    ) -> Any:
        return await carry_out_async(self._model_call(request, handler))

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        with self._bridge.watched(), closing(self._tool_call(request, handler, awaited=False)) as steps:
            return carry_out(steps)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]
    ) -> Any:
        with self._bridge.watched(), closing(self._tool_call(request, handler, awaited=True)) as steps:
            return await carry_out_async(steps)

    def after_agent(self, state: Any, runtime: Any) -> None:
        carry_out(self._finish(state, runtime))

    async def aafter_agent(self, state: Any, runtime: Any) -> None:
        await carry_out_async(self._finish(state, runtime))

    def _model_call(self, request: ModelRequest[Any], handler: Callable[[Any], Any]) -> Steps[Any]:
        given = _input_of(request.state)
        turn = yield from self._own_turn(request.state, request.runtime)
        if turn is None:
            if earlier := _last_stamp(request.state["messages"]):
                yield _blocking(self._bridge.leave, request.runtime, earlier["turn"])
            offered = {tool.name: tool.args for tool in request.tools if not isinstance(tool, dict)}
            turn = yield _blocking(self._bridge.begin, request.runtime, given["said"], offered)
        if turn is None:
            return (yield Slow(partial(handler, request), partial(handler, request)))
        if turn.instructions is None:
            yield _blocking(self._bridge.instructions, turn)
        yield _future(turn.shown(pieces_of(request.messages)))
        if turn.instructions:
            blocks: list[Any] = request.system_message.content_blocks if request.system_message else []
            added = SystemMessage(content_blocks=[*blocks, {"type": "text", "text": turn.instructions}])
            request = request.override(system_message=added)
        response = yield Slow(partial(handler, request), partial(handler, request))
        made = list(pieces_of(response.result))
        from_provider = [
            one for one in made if isinstance(one, dict) and one.get("type") not in _THE_MODELS_OWN
        ]
        yield _future(turn.replied([one for one in made if one not in from_provider], from_provider))
        for reply in (one for one in response.result if isinstance(one, AIMessage)):
            reply.response_metadata[_STAMP] = turn.stamp() | {"input": given["id"]}
        return response

    def _own_turn(self, state: Any, runtime: Any) -> Steps[AdaptedTurn | None]:
        """That of the message that is being answered. None until the model has replied in it."""
        stamps = (one.response_metadata.get(_STAMP, {}) for one in reversed(state["messages"]))
        stamp = next((one for one in stamps if one.get("input") == _input_of(state)["id"]), None)
        return (yield from self._turn_of(stamp, state["messages"], runtime))

    def _turn_of(
        self, stamp: dict[str, str] | None, history: Sequence[BaseMessage], runtime: Any
    ) -> Steps[AdaptedTurn | None]:
        if stamp is None:
            return None
        turn: AdaptedTurn | None = self._bridge.at_hand(runtime, stamp["turn"]) or (
            yield _blocking(self._bridge.take_up, runtime, stamp["turn"], lambda: pieces_of(history))
        )
        return turn

    def _tool_call(
        self, request: ToolCallRequest, handler: Callable[[Any], Any], *, awaited: bool
    ) -> Steps[Any]:
        call = request.tool_call
        name = call["name"]
        history = request.state["messages"]
        stamp = _last_stamp(history)
        turn = yield from self._turn_of(stamp, history, request.runtime)
        if turn is None or stamp is None:
            if self._bridge.enforce:
                return _told(request, f"{name} was called before the gate was added. Call it again.")
            return (yield Slow(partial(handler, request), partial(handler, request)))
        if request.tool is None:
            unknown = yield Slow(partial(handler, request), partial(handler, request))
            yield _future(turn.told(pieces_of(_messages_in(unknown))))
            return unknown
        call_id = f"{stamp['round']}:{call['id']}"
        can_pause = request.runtime.config.get("configurable", {}).get(_CHECKPOINTER) is not None
        while (
            ruling := (yield _future(turn.rule(name, call["args"], call_id, awaited=awaited)))
        ).request and can_pause:
            interrupt(
                {
                    "request": ruling.request.id,
                    "tool": name,
                    "arguments": call["args"],
                    "reason": ruling.reason,
                }
            )
        if ruling.outcome != "allowed":
            done = ruling.outcome == "performed"
            words = as_words(ruling.result) if done else self._bridge.refusal(name, ruling, _SETTING)
            yield _future(turn.told([words]))
            return _told(request, words, failed=not done)
        self._bridge.current.set(turn)
        if self._bridge.enforce:
            request = request.override(
                tool_call={**call, "args": _as_judged(call["args"], ruling, request.tool.args)}
            )
        return (yield from self._run(turn, call_id, partial(handler, request), self._bridge.note_on(ruling)))

    def _run(self, turn: AdaptedTurn, call_id: str, handler: Callable[[], Any], note: str) -> Steps[Any]:
        try:
            result = yield Slow(handler, handler)
        except Exception as error:
            # LangGraph runs a tool that interrupts again from its start, so it must have done nothing yet.
            yield _future(
                turn.ran(call_id, None, NotPerformed("") if isinstance(error, GraphInterrupt) else error, [])
            )
            raise
        except BaseException as error:
            # To wait here could block the event loop on which another call's guard runs.
            turn.ran(call_id, None, error, [])
            raise
        said = _messages_in(result)
        pieces = list(pieces_of(said))
        failed = any(isinstance(one, ToolMessage) and one.status == "error" for one in said)
        if note and isinstance(result, ToolMessage):
            result.content = f"{note}\n{result.text}"
        refused = NotPerformed("\n".join(map(as_words, pieces))) if failed else None
        returned = None if failed else pieces[0] if len(pieces) == 1 else pieces
        yield _future(turn.ran(call_id, returned, refused, pieces_of(said)))
        return result

    def _finish(self, state: Any, runtime: Any) -> Steps[None]:
        if turn := (yield from self._own_turn(state, runtime)):
            yield _future(turn.ended(state["messages"][-1].text))


_THE_MODELS_OWN = ("reasoning", "tool_call", "invalid_tool_call")


def _input_of(state: Any) -> dict[str, Any]:
    return state.get("blackboard_input") or {"id": "", "said": []}


def _as_judged(written: dict[str, Any], ruling: Ruling, parameters: dict[str, Any]) -> dict[str, Any]:
    """LangChain validates them afresh. It is given a declared default only where its own would differ."""
    defaults = {
        name: value
        for name, value in as_json(dict(ruling.arguments)).items()
        if name in parameters and parameters[name].get("default", ...) != value
    }
    return {**defaults, **written, **as_json(dict(ruling.changed))}


def _blocking(function: Callable[..., Any], *arguments: Any) -> Slow:
    return Slow(partial(function, *arguments), partial(asyncio.to_thread, function, *arguments))


def _future(future: Future[Any]) -> Slow:
    return Slow(future.result, partial(asyncio.wrap_future, future))


def _last_stamp(history: Sequence[BaseMessage]) -> dict[str, str] | None:
    reply = next((one for one in reversed(history) if isinstance(one, AIMessage)), None)
    return reply.response_metadata.get(_STAMP) if reply else None


def _told(request: ToolCallRequest, words: str, *, failed: bool = True) -> ToolMessage:
    call = request.tool_call
    return ToolMessage(
        words, name=call["name"], tool_call_id=call["id"], status="error" if failed else "success"
    )


def _messages_in(result: Any) -> list[BaseMessage]:
    if not isinstance(result, Command):
        return [result]
    update = result.update if isinstance(result.update, dict) else {}
    return [one for one in update.get("messages", ()) if isinstance(one, BaseMessage)]
