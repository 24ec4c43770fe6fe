"""`ctx.llm`: the bounded loops around a model call, for tools, repair, retries and fallback."""

import asyncio
import contextvars
import json
import time
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, Protocol, TypeVar, Unpack

from pydantic import BaseModel, create_model

from ..board import (
    CallOptions,
    InputError,
    ModelError,
    ModelInvalid,
    ModelRefused,
    ModelTruncated,
    is_model,
    validate_count,
)
from ._models import Model, Models
from ._structured import parse, strict
from ._tools import Tool, refuse_grants
from ._wire import Prompt, Reply, ToolCall, Turn, Unavailable

M = TypeVar("M", bound=BaseModel)
S = TypeVar("S", bound=str)
T = TypeVar("T")
REPAIRS, TOOL_ROUNDS, RETRIES = 2, 8, 2
_LONGEST_CALL, _LONGEST_PAUSE = 600.0, 60.0


@dataclass(frozen=True)
class Exchange:
    """`sent` is what this call added to the conversation."""

    provider: str
    model: str
    sent: str
    reply: str
    input_tokens: int
    output_tokens: int
    dollars: float | None
    seconds: float


class Watch(Protocol):
    """A run's hold on its model calls. Any method may raise to end the call."""

    streaming: bool
    retried_elsewhere: bool

    def seconds_left(self) -> float: ...
    def sending(self, provider: str, model: str, text: str) -> None: ...
    def token(self, text: str) -> None: ...
    def received(self, done: Exchange) -> None: ...


class Session:
    def __init__(
        self, models: Models, watch: Watch | None = None, loop: asyncio.AbstractEventLoop | None = None
    ) -> None:
        self._models = models
        self._watch = watch
        self._loop = loop

    @property
    def available(self) -> bool:
        return bool(self._models.roles)

    def create(self, cls: type[M], prompt: str, **options: Unpack[CallOptions]) -> M:
        if not is_model(cls, BaseModel):
            raise InputError(f"create() makes pydantic models, not {cls!r}. Wrap it in one, or use text().")
        refuse_grants(cls, "its output")
        value: M = self._with_fallback(cls, prompt, options)
        return value

    def text(self, prompt: str, **options: Unpack[CallOptions]) -> str:
        return str(self._with_fallback(None, prompt, options))

    def choose(self, choices: Sequence[S], prompt: str, **options: Unpack[CallOptions]) -> S:
        if isinstance(choices, str) or not choices or not all(isinstance(choice, str) for choice in choices):
            raise InputError("choose() takes a non-empty list of strings first, and then the prompt.")
        kind: Any = Literal[tuple(choices)]
        chosen = vars(self.create(create_model("Choice", choice=(kind, ...)), prompt, **options))["choice"]
        return next(choice for choice in choices if choice == chosen)

    async def acreate(self, cls: type[M], prompt: str, **options: Unpack[CallOptions]) -> M:
        return await self._off_loop(lambda twin: twin.create(cls, prompt, **options))

    async def atext(self, prompt: str, **options: Unpack[CallOptions]) -> str:
        return await self._off_loop(lambda twin: twin.text(prompt, **options))

    async def achoose(self, choices: Sequence[S], prompt: str, **options: Unpack[CallOptions]) -> S:
        return await self._off_loop(lambda twin: twin.choose(choices, prompt, **options))

    async def _off_loop(self, call: Callable[["Session"], T]) -> T:
        # A thread of its own, since the loop's default pool would cap how many calls overlap.
        loop, pool = asyncio.get_running_loop(), ThreadPoolExecutor(1)
        try:
            twin = Session(self._models, self._watch, loop)
            return await loop.run_in_executor(pool, contextvars.copy_context().run, call, twin)
        finally:
            pool.shutdown(wait=False)

    def _wait(self, pending: Awaitable[T]) -> T:
        async def awaited() -> T:
            return await pending

        if self._loop:
            return asyncio.run_coroutine_threadsafe(awaited(), self._loop).result()
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(contextvars.copy_context().run, lambda: asyncio.run(awaited())).result()

    def _with_fallback(self, cls: type[BaseModel] | None, prompt: str, options: CallOptions) -> Any:
        if unknown := sorted(set(options) - CallOptions.__optional_keys__):
            raise InputError(
                f"A model call has no option {unknown[0]}=. Choose from max_tokens, role, system, tools."
            )
        if not isinstance(prompt, str) or not prompt.strip():
            raise InputError("A prompt must be a non-empty string.")
        tools = {tool.name: tool for tool in map(Tool, options.get("tools", ()))}
        limit = validate_count(options.get("max_tokens", 4096), "max_tokens=")
        first = Prompt(
            options.get("system", ""),
            (Turn("user", prompt),),
            limit,
            None,
            tuple(t.definition for t in tools.values()),
        )
        *preferred, last = self._models.serving(options.get("role", "default"))
        for model in preferred:
            # A refusal or a veto is an answer, and is not shopped around.
            with suppress(Unavailable, ModelInvalid):
                return self._converse(model, cls, first, tools)
        return self._converse(last, cls, first, tools)

    def _converse(
        self, model: Model, cls: type[BaseModel] | None, prompt: Prompt, tools: dict[str, Tool]
    ) -> Any:
        name, wanted = model._provider.name, ""
        if cls:
            schema = cls.model_json_schema()
            wanted = f"Reply with only a JSON value that fits this schema:\n{json.dumps(schema)}"
            # Some servers call no tool once a format is set, and compatible ones may ignore the format.
            prompt = replace(prompt, schema=strict(schema) if model._native and not tools else None)
            if not prompt.schema or model._provider.provider == "openai-chat":
                prompt = replace(prompt, system=f"{prompt.system}\n\n{wanted}".strip())
        repairs, rounds, sent = 0, 0, prompt.text
        while True:
            reply = self._exchange(model, prompt, sent, stream=not cls and not tools)
            _check_stop(reply, name, prompt)
            if reply.turn.calls:
                if (rounds := rounds + 1) > TOOL_ROUNDS:
                    raise ModelError(
                        f"{name} still called tools after {TOOL_ROUNDS} rounds. Split the task into actions."
                    )
                added = [Turn("tool", self._use(tools, call), call_id=call.id) for call in reply.turn.calls]
            elif cls is None:
                return reply.turn.text
            else:
                try:
                    return parse(cls, reply.turn.text)
                except ValueError as problem:
                    if (repairs := repairs + 1) > REPAIRS:
                        raise ModelInvalid(
                            f"{name} gave no valid {cls.__name__} in {repairs} tries: {problem}. "
                            "Simplify the type, or use a stronger model."
                        ) from problem
                    added = [Turn("user", f"That reply cannot be used: {problem}. {wanted}")]
            prompt, sent = (
                replace(prompt, turns=(*prompt.turns, reply.turn, *added)),
                "\n\n".join(t.text for t in added),
            )

    def _use(self, tools: dict[str, Tool], call: ToolCall) -> str:
        if call.name not in tools:
            return f"Error: there is no tool {call.name!r}."
        return tools[call.name].call(call.arguments, self._wait)

    def _exchange(self, model: Model, prompt: Prompt, sent: str, stream: bool) -> Reply:
        watch, provider, began = self._watch, model._provider, time.monotonic()
        if watch:
            watch.sending(provider.provider, provider.name, prompt.text)
        reply = self._retrying(
            partial(
                provider.complete,
                prompt,
                on_token=watch.token if watch and watch.streaming and stream else None,
            )
        )
        if watch:
            said = "\n".join(
                filter(None, [reply.turn.text, *(f"{c.name}({c.arguments})" for c in reply.turn.calls)])
            )
            # A server that reports no usage is not free.
            taken = reply.input_tokens or _estimate(prompt.text)
            made = reply.output_tokens or _estimate(said)
            dollars, took = model._dollars(taken, made, reply.cached), time.monotonic() - began
            watch.received(Exchange(provider.provider, provider.name, sent, said, taken, made, dollars, took))
        return reply

    def _retrying(self, send: Callable[..., Reply]) -> Reply:
        left = self._watch.seconds_left if self._watch else lambda: _LONGEST_CALL
        retries = 0 if self._watch and self._watch.retried_elsewhere else RETRIES
        attempt = 0
        while True:
            try:
                return send(timeout=max(min(left(), _LONGEST_CALL), 0.001))
            except Unavailable as error:
                pause = 0.25 * 2**attempt if error.retry_after is None else error.retry_after
                if attempt >= retries or not pause < min(left(), _LONGEST_PAUSE):
                    raise
            time.sleep(pause)
            attempt += 1


def _estimate(text: str) -> int:
    return len(text.encode(errors="replace")) // 3 + 1


def _check_stop(reply: Reply, name: str, prompt: Prompt) -> None:
    """Before any parsing, since a cut or disowned reply can still be valid JSON."""
    if reply.stop == "truncated":
        raise ModelTruncated(
            f"{name}'s reply was cut off (max_tokens={prompt.max_tokens}). Raise it, or ask for less."
        )
    if reply.stop == "refused":
        raise ModelRefused(
            f"{name} refused: {reply.turn.text[:300] or 'no reason given'}. Reword the request."
        )
    if reply.stop == "schema":
        raise ModelInvalid(
            f"{name} reported schema_enforcement_failed, so its reply was discarded. Simplify the type."
        )
