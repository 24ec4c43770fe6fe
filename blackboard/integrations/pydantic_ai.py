"""The gate, as a capability of a pydantic-ai agent."""

import asyncio
from collections.abc import Callable, Collection, Iterator, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

from pydantic_ai import CallToolsNode, RunContext, exceptions, messages
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.run import AgentRunResult
from pydantic_ai.tools import DeferredToolRequests, ToolDefinition

from .._runtime import Runtime, host_of
from ..actions import Agent
from ..board import NotPerformed, is_watched
from ..runtime.hosted import AdaptedTurn, Bridge, Ruling, Turn, Who
from ..runtime.hosted._adapted import as_words
from ..tools import as_json

__all__ = ["Gate"]

_STAMP = "blackboard"
_SETTING = "add DeferredToolRequests to its output_type"
_DID_NOTHING = (
    exceptions.ToolRetryError,
    exceptions.ToolFailedError,
    exceptions.ModelRetry,
    exceptions.ToolFailed,
)


class Gate(AbstractCapability[Any]):
    """Puts each tool call of a pydantic-ai agent before the gate: `Agent(model, capabilities=[Gate(...)])`.

    A call that needs a person ends the run with `DeferredToolRequests`, whose metadata has the `request`'s id. Only
    `rt.decide` or the console approves it. To resume the run merely proposes the call again.

    Args:
        rt: The runtime that holds the memory, the rules and the requests.
        agent: It declares tools, guards, promotions and `learn=`.
        who: Given the `RunContext`, it returns the requester, the scope and the thread.
        read_only: The tools that change nothing. Any other that `agent` does not declare counts as an effect.
        enforce: If False, nothing is blocked, and what the gate would have ruled is recorded.
        recall: Given the `Turn`, it returns text for the instructions, such as `render(turn.memory.search(...))`.
    """

    def __init__(
        self,
        rt: Runtime,
        agent: Agent,
        *,
        who: Callable[[RunContext[Any]], Who],
        read_only: Collection[str] = (),
        enforce: bool = True,
        recall: Callable[[Turn], str] | None = None,
    ) -> None:
        self._bridge = Bridge(host_of(rt), agent, who, read_only, enforce, recall)
        self._turn: AdaptedTurn | None = None
        self._allowed: dict[str, tuple[AdaptedTurn, str, Ruling]] = {}
        self._offered: Sequence[ToolDefinition] = ()
        self._written: dict[str, Any] = {}
        self._begun: asyncio.Future[AdaptedTurn | None] | None = None
        self._is_nested = False
        self._has_asked = False
        self._has_deferred = False
        self._can_pause = True
        self._output_tools: set[str] = set()

    @property
    def turn(self) -> Turn:
        """Inside a tool: the turn that called it."""
        return self._bridge.current.get()

    def get_ordering(self) -> CapabilityOrdering:
        """Innermost, so that it sees the prompt and the arguments as every other capability has left them."""
        return CapabilityOrdering(position="innermost")

    async def for_run(self, ctx: RunContext[Any]) -> "Gate":
        return copy(self)

    async def wrap_run(self, ctx: RunContext[Any], *, handler: Any) -> AgentRunResult[Any]:
        self._allowed, self._written = {}, {}
        self._is_nested = is_watched()
        with self._bridge.watched():
            result: AgentRunResult[Any] = await handler()
        if self._begun and not self._has_asked and (unanswered := await self._begun):
            await asyncio.wrap_future(unanswered.ended(""))
        if self._turn:
            await asyncio.wrap_future(self._turn.told(self._notices(ctx, result.new_messages())))
            if not isinstance(result.output, DeferredToolRequests):
                await asyncio.wrap_future(self._turn.ended(as_words(result.output)))
        return result

    async def prepare_tools(
        self, ctx: RunContext[Any], tool_defs: list[ToolDefinition]
    ) -> list[ToolDefinition]:
        self._offered = tool_defs
        return tool_defs

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        offered = request_context.model_request_parameters
        self._output_tools |= {tool.name for tool in offered.output_tools}
        self._offered = offered.function_tools
        if not self._has_asked:
            self._turn = await self._turn_for_a_request(ctx)
            self._has_asked = True
        if (turn := self._turn) is None:
            return request_context
        if turn.instructions is None:
            await asyncio.to_thread(self._bridge.instructions, turn)
        history = request_context.messages
        await asyncio.wrap_future(turn.shown(_pieces(history), self._notices(ctx, history)))
        if turn.instructions:
            parts = [
                *(offered.instruction_parts or ()),
                messages.InstructionPart(turn.instructions, dynamic=True),
            ]
            request_context.model_request_parameters = replace(offered, instruction_parts=parts)
        return request_context

    async def _turn_for_a_request(self, ctx: RunContext[Any]) -> AdaptedTurn | None:
        """A run that brings a new prompt is a new turn. Any other goes on with the turn of the last reply."""
        replies = [n for n, one in enumerate(ctx.messages) if isinstance(one, messages.ModelResponse)]
        since = ctx.messages[replies[-1] + 1 :] if replies else ctx.messages
        prompts = [part for one in since for part in one.parts if isinstance(part, messages.UserPromptPart)]
        stamp = (ctx.messages[replies[-1]].metadata or {}).get(_STAMP) if replies else None
        is_resumed = (
            ctx.prompt is None
            and stamp
            and any(isinstance(part, messages.ToolReturnPart) for one in since for part in one.parts)
        )
        if is_resumed and stamp:
            return await self._take_up(ctx, stamp)
        if stamp:
            await asyncio.to_thread(self._bridge.leave, ctx, stamp["turn"], is_settled=self._turn is not None)
        return await self._begin(
            ctx, ctx.prompt if ctx.prompt is not None else prompts[-1].content if prompts else []
        )

    def _begin(self, ctx: RunContext[Any], prompt: Any) -> asyncio.Future[AdaptedTurn | None]:
        """Inside another agent's tool or step, a model may have written the prompt. It is then nobody's message."""
        if self._begun is None:
            offered = {tool.name: tool.parameters_json_schema.get("properties", ()) for tool in self._offered}
            texts = [one for one in _listed(prompt) if isinstance(one, str) and not self._is_nested]
            self._begun = asyncio.ensure_future(asyncio.to_thread(self._bridge.begin, ctx, texts, offered))
        return self._begun

    async def _take_up(self, ctx: RunContext[Any], stamp: dict[str, str]) -> AdaptedTurn | None:
        return self._bridge.at_hand(ctx, stamp["turn"]) or await asyncio.to_thread(
            self._bridge.take_up, ctx, stamp["turn"], lambda: _pieces(ctx.messages)
        )

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: messages.ModelResponse
    ) -> messages.ModelResponse:
        if self._turn is None:
            return response
        native = [part for part in response.parts if isinstance(part, messages.NativeToolReturnPart)]
        own = _words(part for part in response.parts if not isinstance(part, messages.NativeToolReturnPart))
        await asyncio.wrap_future(self._turn.replied(own, _words(native)))
        response.metadata = {**(response.metadata or {}), _STAMP: self._turn.stamp()}
        return response

    async def before_tool_validate(
        self, ctx: RunContext[Any], *, call: messages.ToolCallPart, tool_def: ToolDefinition, args: Any
    ) -> Any:
        self._written[call.tool_call_id] = args
        return args

    def _to_propose(self, call: messages.ToolCallPart, args: dict[str, Any]) -> dict[str, Any]:
        """As they were written, if that comes to the same. A validator must not be applied to its own result."""
        written = replace(call, args=self._written.get(call.tool_call_id)).args_as_dict()
        # pydantic-ai offers a lone model's fields in place of the parameter.
        for form in (written, dict.fromkeys(list(args)[:1], written)):
            read = self._bridge.as_the_gate_reads(call.tool_name, form)
            if read is not None and as_json({name: read.get(name) for name in args}) == as_json(args):
                return form
        return args

    async def before_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: messages.ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
    ) -> dict[str, Any]:
        reply = next(one for one in reversed(ctx.messages) if isinstance(one, messages.ModelResponse))
        stamp = (reply.metadata or {}).get(_STAMP)
        if stamp is None and self._bridge.enforce:
            raise exceptions.ToolFailed(
                f"{call.tool_name} was called before the gate was added. Call it again."
            )
        if ctx.prompt is not None and not self._has_asked:
            # The new message may take this call back.
            await self._begin(ctx, ctx.prompt)
        if stamp is None or (turn := await self._take_up(ctx, stamp)) is None:
            return args
        self._turn = self._turn or turn
        self._bridge.current.set(turn)
        call_id = f"{stamp['round']}:{call.tool_call_id}"
        proposed = self._to_propose(call, args)
        ruling = await asyncio.wrap_future(turn.rule(call.tool_name, proposed, call_id, awaited=True))
        if ruling.outcome == "allowed":
            self._allowed[call.tool_call_id] = turn, call_id, ruling
            return _as_judged(args, ruling, tool_def) if self._bridge.enforce else args
        if ruling.request and self._can_pause:
            self._has_deferred = True
            raise exceptions.ApprovalRequired({"request": ruling.request.id, "reason": ruling.reason})
        told = (
            ruling.result
            if ruling.outcome == "performed"
            else self._bridge.refusal(call.tool_name, ruling, _SETTING)
        )
        await asyncio.wrap_future(turn.told([told]))
        raise (
            exceptions.SkipToolExecution(told)
            if ruling.outcome == "performed"
            else exceptions.ToolFailed(told)
        )

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: messages.ToolCallPart,
        tool_def: ToolDefinition,
        args: Any,
        handler: Any,
    ) -> Any:
        try:
            result = await handler(args)
        except BaseException as error:
            if allowed := self._allowed.pop(call.tool_call_id, None):
                turn, call_id, _ = allowed
                await asyncio.wrap_future(turn.ran(call_id, *_ending(error)))
            raise
        if not (allowed := self._allowed.pop(call.tool_call_id, None)):
            return result
        turn, call_id, ruling = allowed
        wrapped = result if isinstance(result, messages.ToolReturn) else messages.ToolReturn(result)
        pieces = [wrapped.return_value, *_listed(wrapped.content or [])]
        if note := self._bridge.note_on(ruling):
            result = replace(wrapped, return_value=f"{note}\n{as_words(wrapped.return_value)}")
        told = [*pieces, *([result.return_value] if note else [])]
        await asyncio.wrap_future(turn.ran(call_id, pieces if pieces[1:] else pieces[0], None, told))
        return result

    async def on_node_run_error(self, ctx: RunContext[Any], *, node: Any, error: Exception) -> Any:
        """Only now does pydantic-ai tell that the run cannot pause. The calls that have run keep their results."""
        could_not_pause = isinstance(error, exceptions.UserError) and self._has_deferred and self._can_pause
        if not (could_not_pause and isinstance(node, CallToolsNode)):
            raise error
        self._can_pause = False
        return CallToolsNode(node.model_response)

    def _notices(self, ctx: RunContext[Any], history: Sequence[messages.ModelMessage]) -> Iterator[object]:
        """What pydantic-ai itself has told the model in this run, such as that its arguments were invalid."""
        for part in (part for one in history if one.run_id == ctx.run_id for part in one.parts):
            if isinstance(part, messages.RetryPromptPart | messages.RetryFeedbackPart) or (
                isinstance(part, messages.ToolReturnPart)
                and (part.tool_name in self._output_tools or part.outcome in ("retried", "skipped"))
            ):
                yield from _words([part])


def _as_judged(args: dict[str, Any], ruling: Ruling, tool: ToolDefinition) -> dict[str, Any]:
    """The host's function may have other defaults than the declared one. Its own values stay where they agree."""
    takes = {*args, *tool.parameters_json_schema.get("properties", ()), *ruling.changed}
    own, judged = as_json(args), as_json(dict(ruling.arguments))
    differing = (name for name in takes & judged.keys() if name not in own or own[name] != judged[name])
    return args | {name: ruling.arguments[name] for name in differing}


def _ending(error: BaseException) -> tuple[object, BaseException | None, list[object]]:
    """The result, the error, and what the model is told."""
    if isinstance(error, exceptions.CallDeferred):
        return None, None, []
    if isinstance(error, exceptions.ApprovalRequired):
        return None, NotPerformed(""), []
    if isinstance(error, _DID_NOTHING):
        return None, NotPerformed(str(error)), [str(error)]
    return None, error, []


def _listed(content: Any) -> list[Any]:
    return [content] if isinstance(content, str) else list(content)


def _pieces(history: Sequence[messages.ModelMessage]) -> Iterator[object]:
    return _words(part for message in history for part in message.parts)


def _words(parts: Any) -> Iterator[object]:
    """Instructions and system prompts are the developer's own."""
    for part in parts:
        if isinstance(part, messages.UserPromptPart):
            yield from _listed(part.content)
        elif isinstance(part, messages.BaseToolCallPart):
            yield part.args_as_json_str()
        elif not isinstance(part, messages.SystemPromptPart | messages.InstructionCapabilityPart):
            yield from filter(None, [getattr(part, "content", None)])
