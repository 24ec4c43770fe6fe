"""`ctx.llm`: one call from a prompt to an answer, with any rounds of read-only tools in between."""

import asyncio
import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Literal, TypeVar, Unpack

from pydantic import create_model

from ..board import (
    BlackboardError,
    CallOptions,
    InputError,
    Message,
    ModelError,
    NotPerformed,
    PromptLike,
    validate_count,
)
from ..tools import BadArguments, Tool, tools_by_name, undeclared_tool
from ._bridges import on_a_thread, wait_for
from ._dialogue import Dialogue
from ._prompts import has_all_of, history_in, turns_of
from ._roles import Models
from ._tool_results import ToolError, tool_failed, tool_raised, tool_returned
from ._tool_rounds import TooManyRounds, converse
from ._turns import Slow, Steps, carry_out, carry_out_async
from ._watch import Watch
from ._window import Cut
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
        tools = tools_by_name(map(undeclared_tool, options.get("tools", ())))
        max_rounds = validate_count(options.get("max_rounds", TOOL_ROUNDS), "max_rounds=")
        turns = turns_of(prompt)
        dialogue = Dialogue(self._models, wanted, turns, options)
        dialogue.has_whole_thread = has_all_of(history_in(prompt), turns)
        self._watch.asking(prompt, for_text=wanted in (str, Message))
        partner = _DirectPartner(tools, self._watch, self._loop)
        try:
            return (yield from converse(dialogue, partner, max_rounds))
        except TooManyRounds:
            raise ModelError(
                f"The model still called tools after {max_rounds} rounds. Raise max_rounds=, or ask for less."
            ) from None


class _DirectPartner:
    """Asks the model and runs its read-only tools on the spot, inside the step that made the call."""

    def __init__(
        self, tools: Mapping[str, Tool], watch: Watch, loop: asyncio.AbstractEventLoop | None
    ) -> None:
        self.offered = [tool.definition for tool in tools.values()]
        self._tools = tools
        self._watch = watch
        self._loop = loop

    def reply(self, dialogue: Dialogue) -> Steps[Turn]:
        while isinstance(move := (yield from dialogue.next_move(self.offered, self._watch)), Cut):
            dialogue.apply(move)
        return move

    def results(self, calls: Sequence[ToolCall]) -> Steps[list[Turn]]:
        results = []
        for call in calls:
            tool = self._tools.get(call.name)
            name = tool.name if tool else call.name
            self._watch.calling(name, call)
            result = yield from self._result(tool, call)
            self._watch.returned(name, result)
            results.append(result)
        return results

    def _result(self, tool: Tool | None, call: ToolCall) -> Steps[Turn]:
        """A mistake is a result too, so that the model can correct it. The framework's own refusals are not."""
        if tool is None:
            return tool_failed(call, f"there is no tool {call.name!r}.")
        try:
            arguments = tool.arguments(call.arguments)
        except BadArguments as error:
            return tool_failed(call, str(error))
        ask = partial(self._watch.refusal, tool, arguments)
        if refusal := (yield Slow(ask, partial(on_a_thread, ask))):
            return tool_failed(call, f"{tool.name} was not allowed: {refusal}")
        bound = partial(tool.function, **arguments)
        raised = None
        try:
            value = yield Slow(partial(self._blocking, bound), partial(_awaited, bound, tool.is_async))
            result = tool_returned(call, value)
        except Exception as error:
            if isinstance(error, BlackboardError) and not isinstance(
                error, InputError | NotPerformed | ToolError
            ):
                raise
            raised = error
            result = tool_raised(call, error)
        self._watch.ran(tool, arguments, result, raised)
        return result

    def _blocking(self, bound: Callable[[], Any]) -> Any:
        result = bound()
        if inspect.isawaitable(result):
            return wait_for(result, self._loop)
        return result


async def _awaited(bound: Callable[[], Any], is_async: bool) -> Any:
    result = bound() if is_async else await on_a_thread(bound)
    return await result if inspect.isawaitable(result) else result


def _not_text(cls: Any) -> Any:
    if cls is str:
        raise InputError("create() makes pydantic models, not str. Use text().")
    return cls
