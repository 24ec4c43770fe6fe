"""`ctx.llm`: one call from a prompt to an answer, with any rounds of read-only tools in between."""

import asyncio
import inspect
from collections.abc import Sequence
from functools import partial
from typing import Any, Literal, TypeVar, Unpack

from pydantic import create_model

from ..board import CallOptions, InputError, ModelError, PromptLike, validate_count
from ._bridges import on_a_thread, wait_for
from ._dialogue import Dialogue, turns_of
from ._roles import Models
from ._tools import Tool, tool_failed, tool_raised, tool_returned, tools_by_name
from ._turns import Slow, Steps, carry_out, carry_out_async
from ._watch import Watch
from ._wire import ToolCall, Turn

S = TypeVar("S", bound=str)
TOOL_ROUNDS = 8


class ModelCaller:
    def __init__(
        self, models: Models, watch: Watch | None = None, loop: asyncio.AbstractEventLoop | None = None
    ) -> None:
        """`loop` is the application's, on which a sync step's async tools run."""
        self._models = models
        self._watch = watch or Watch()
        self._loop = loop

    @property
    def available(self) -> bool:
        return bool(self._models.roles)

    def create(self, cls: Any, prompt: PromptLike, **options: Unpack[CallOptions]) -> Any:
        return carry_out(self._call(_not_text(cls), prompt, options))

    def text(self, prompt: PromptLike, **options: Unpack[CallOptions]) -> str:
        return str(carry_out(self._call(str, prompt, options)))

    def choose(self, choices: Sequence[S], prompt: PromptLike, **options: Unpack[CallOptions]) -> S:
        return carry_out(self._choose(choices, prompt, options))

    async def acreate(self, cls: Any, prompt: PromptLike, **options: Unpack[CallOptions]) -> Any:
        return await carry_out_async(self._call(_not_text(cls), prompt, options))

    async def atext(self, prompt: PromptLike, **options: Unpack[CallOptions]) -> str:
        return str(await carry_out_async(self._call(str, prompt, options)))

    async def achoose(self, choices: Sequence[S], prompt: PromptLike, **options: Unpack[CallOptions]) -> S:
        return await carry_out_async(self._choose(choices, prompt, options))

    def _choose(self, choices: Sequence[S], prompt: PromptLike, options: CallOptions) -> Steps[S]:
        if isinstance(choices, str) or not choices or not all(isinstance(choice, str) for choice in choices):
            raise InputError("choose() takes a non-empty list of strings first, and then the prompt.")
        kind: Any = Literal[tuple(choices)]
        chosen = yield from self._call(create_model("Choice", choice=(kind, ...)), prompt, options)
        return next(choice for choice in choices if choice == chosen.choice)

    def _call(self, wanted: Any, prompt: PromptLike, options: CallOptions) -> Steps[Any]:
        tools = tools_by_name(options.get("tools", ()))
        most, rounds = validate_count(options.get("max_rounds", TOOL_ROUNDS), "max_rounds="), 0
        dialogue, offered = (
            Dialogue(self._models, wanted, turns_of(prompt), options),
            [t.definition for t in tools.values()],
        )
        dialogue.check(offered)
        while True:
            turn = yield from dialogue.ask(offered, self._watch)
            if answer := dialogue.take(turn):
                return answer.value
            rounds += bool(turn.calls)
            if rounds > most:
                raise ModelError(
                    f"The model still called tools after {most} rounds. Raise max_rounds=, or ask for less."
                )
            for call in turn.calls:
                dialogue.add((yield from self._use(tools.get(call.name), call)))

    def _use(self, tool: Tool | None, call: ToolCall) -> Steps[Turn]:
        name = tool.name if tool else call.name
        self._watch.calling(name, call)
        if tool is None:
            result = tool_failed(call, f"there is no tool {call.name!r}.")
        else:
            try:
                value = yield Slow(partial(self._blocking, tool, call), partial(_awaited, tool, call))
                result = tool_returned(call, value)
            except Exception as error:
                result = tool_raised(call, error)
        self._watch.returned(name, result)
        return result

    def _blocking(self, tool: Tool, call: ToolCall) -> Any:
        result = tool.function(**tool.arguments(call))
        return wait_for(result, self._loop) if inspect.isawaitable(result) else result


async def _awaited(tool: Tool, call: ToolCall) -> Any:
    bound = partial(tool.function, **tool.arguments(call))
    result = bound() if tool.is_async else await on_a_thread(bound)
    return await result if inspect.isawaitable(result) else result


def _not_text(cls: Any) -> Any:
    if cls is str:
        raise InputError("create() makes pydantic models, not str. Use text().")
    return cls
