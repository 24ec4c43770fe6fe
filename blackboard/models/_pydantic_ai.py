"""Any model object from pydantic-ai, which brings Gemini, Bedrock and its other providers."""

import asyncio
import itertools
import json
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from pydantic import TypeAdapter
from pydantic_ai import direct, exceptions, messages
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.tools import ToolDefinition

from ..board import BlackboardError, Image, ModelError, ModelRefused, ModelTruncated, Part
from ._bridges import HomeLoop
from ._failures import Rejected, Unavailable, ended_early, failure, unreadable
from ._openai import as_text
from ._settings import cannot_take
from ._wire import OnToken, Prompt, Reply, Stop, ToolCall, Turn

FINISHES: dict[str, Stop | None] = {
    "stop": "end",
    "tool_call": "end",
    "length": "truncated",
    "content_filter": "refused",
    "error": None,
}
_RESPONSE = TypeAdapter(messages.ModelResponse)
# The status under which each kind of error is explained, where it has none of its own.
_STATUSES: dict[type[Exception], int] = {
    exceptions.ModelQuotaExceededError: 402,
    exceptions.ModelContextWindowExceededError: 413,
    exceptions.ModelAuthenticationError: 401,
    exceptions.ModelNotFoundError: 404,
    exceptions.ModelRateLimitError: 429,
    exceptions.ModelUnavailableError: 503,
    exceptions.ModelRequestRejectedError: 400,
}
# Providers send these two under several statuses, so only a code tells them apart.
_CODES = {402: "insufficient_quota", 413: "context_length_exceeded"}
# The adapters that have an SDK's retries and timeout to set. The others would warn that they ignore them.
_WITH_SDK_OPTIONS = ("openai", "anthropic", "groq")
# The adapters whose finished streams always have a finish reason. pydantic-ai takes a stream with none for whole.
_SAY_WHY_IT_ENDED = (*_WITH_SDK_OPTIONS, "google", "bedrock", "mistral")


class PydanticAI:
    def __init__(self, model: Model) -> None:
        self.provider = model.system
        self.name = model.model_name
        self._model = model
        self._home = HomeLoop()

    def check(self, prompt: Prompt) -> None:
        profile: Any = self._model.profile
        for part in (part for turn in prompt.turns for part in turn.parts if not isinstance(part, str)):
            if isinstance(part, Image):
                kind = "image"
            elif part.text is None:
                kind = "document"
            else:
                kind = None
            if kind and not profile.get(f"supports_{kind}_input", True):
                raise cannot_take(self.name, repr(part), f"Use a model that reads {kind}s")
        if prompt.settings.get("reasoning") not in (None, "none") and not profile.get("supports_thinking"):
            raise cannot_take(self.name, "a reasoning setting", "Drop it, or use a model that thinks")
        if "temperature" in prompt.settings and profile.get("anthropic_disallows_sampling_settings"):
            raise cannot_take(self.name, "a temperature", 'Drop it, and steer the model with "reasoning"')

    def enforces(self, schema: dict[str, Any]) -> bool:
        return bool(self._model.profile.get("supports_json_schema_output"))

    def complete(self, prompt: Prompt, timeout: float, on_token: OnToken) -> Reply:
        return self._home.blocking(partial(self._complete, prompt, timeout, on_token))

    async def acomplete(self, prompt: Prompt, timeout: float, on_token: OnToken) -> Reply:
        return await self._home.awaiting(partial(self._complete, prompt, timeout, on_token))

    async def _complete(self, prompt: Prompt, timeout: float, on_token: OnToken) -> Reply:
        try:
            async with asyncio.timeout(timeout):
                return self._reply(await self._response(prompt, on_token))
        except TimeoutError as error:
            raise Unavailable(f"{self.name} did not answer in time. Raise the step's timeout=.") from error
        except (exceptions.AgentRunError, exceptions.UserError, exceptions.FallbackExceptionGroup) as error:
            raise self._translated(error) from error
        except BlackboardError:
            raise
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise unreadable(self.name, error) from error

    async def _response(self, prompt: Prompt, on_token: OnToken) -> messages.ModelResponse:
        options = {"model_settings": self._settings(prompt), "model_request_parameters": _parameters(prompt)}
        history = list(_history(prompt))
        if on_token is None or type(self._model).request_stream is Model.request_stream:
            response = await direct.model_request(self._model, history, **options)
            if on_token:
                on_token(response.text or "")
            return response
        async with direct.model_request_stream(self._model, history, **options) as stream:
            async for event in stream:
                match event:
                    case messages.PartStartEvent(part=messages.TextPart(content=text)):
                        on_token(text)
                    case messages.PartDeltaEvent(delta=messages.TextPartDelta(content_delta=text)):
                        on_token(text)
            response = stream.get()
        if self._was_cut(response):
            raise ended_early(self.name)
        return response

    def _was_cut(self, response: messages.ModelResponse) -> bool:
        if response.finish_reason == "stop" and self._is_one_of(("openai",)):
            # This adapter makes a reason up where the server gave none.
            return "finish_reason" not in (response.provider_details or {})
        unfinished = response.finish_reason is None and response.state != "suspended"
        return unfinished and self._is_one_of(_SAY_WHY_IT_ENDED)

    def _is_one_of(self, adapters: tuple[str, ...]) -> bool:
        homes = (cls.__module__.removeprefix("pydantic_ai.models.") for cls in type(self._model).__mro__)
        return any(home.startswith(adapters) for home in homes)

    def _settings(self, prompt: Prompt) -> Any:
        given = prompt.settings
        settings = dict[str, Any]()
        if prompt.max_tokens:
            settings["max_tokens"] = prompt.max_tokens
        if self._is_one_of(_WITH_SDK_OPTIONS):
            settings["max_retries"] = 0
        if "reasoning" in given:
            settings["thinking"] = given["reasoning"] != "none" and given["reasoning"]
        settings |= {name: value for name, value in given.items() if name in ("temperature", "cache")}
        if self.provider == "openai":
            # A stored request would be out of erasure's reach.
            settings["openai_store"] = False
        return settings | (given.get("extra") or {})

    def _reply(self, response: messages.ModelResponse) -> Reply:
        stop = "paused" if response.state == "suspended" else FINISHES.get(response.finish_reason or "stop")
        details = response.provider_details or {}
        usage = response.usage
        if stop is None:
            raise Unavailable(
                f"{self.name} broke its reply off: {details}. Try again, or give it a fallback."
            )
        calls = tuple(
            ToolCall(c.tool_call_id, c.tool_name, c.args_as_json_str()) for c in response.tool_calls
        )
        texts = [part for part in response.parts if isinstance(part, messages.TextPart)]
        text = "".join(p.content for p in texts if (p.provider_details or {}).get("phase") != "commentary")
        text = text.lstrip() if response.thinking else text
        cached = {
            "cache_read_tokens": usage.cache_read_tokens,
            "cache_write_tokens": usage.cache_write_tokens,
        }
        turn = Turn("assistant", text, calls, native=_RESPONSE.dump_python(response, mode="json"))
        explanation = str(details.get("refusal") or details.get("block_reason") or "")
        return Reply(turn, stop, usage.input_tokens or None, usage.output_tokens or None, cached, explanation)

    def _translated(self, error: Exception) -> ModelError:
        said = str(error).rstrip(".")
        if isinstance(error, exceptions.ContentFilterError):
            return ModelRefused(f"{self.name} refused: {said}. Reword the request.")
        if isinstance(error, exceptions.OutputTokenLimitExceeded):
            return ModelTruncated(
                f"{self.name}'s reply was cut off: {said}. Raise max_tokens=, or ask for less."
            )
        if isinstance(error, exceptions.ModelSchemaTooComplexError):
            return Rejected(
                f"{self.name} cannot enforce the type: {said}. Simplify it.", frozenset({"schema"})
            )
        if isinstance(error, exceptions.UnexpectedModelBehavior):
            return unreadable(self.name, error)
        if isinstance(error, exceptions.UserError):
            return ModelError(f"{self.name} cannot take this request: {said}.")
        status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), None)
        code = _CODES.get(status or 0) or getattr(error, "provider_error_code", None)
        status = getattr(error, "status_code", status)
        return failure(self.name, said, code, status, getattr(error, "retry_after", None))


def _parameters(prompt: Prompt) -> Any:
    tools = [
        ToolDefinition(
            name=tool["name"], description=tool["description"], parameters_json_schema=tool["parameters"]
        )
        for tool in prompt.tools
    ]
    if prompt.schema is None:
        return ModelRequestParameters(function_tools=tools)
    wanted = OutputObjectDefinition(json_schema=prompt.schema, name="reply", strict=True)
    return ModelRequestParameters(function_tools=tools, output_mode="native", output_object=wanted)


def _history(prompt: Prompt) -> Iterator[messages.ModelMessage]:
    names = {call.id: call.name for turn in prompt.turns for call in turn.calls}
    for replied, turns in itertools.groupby(prompt.turns, lambda turn: turn.role == "assistant"):
        if replied:
            yield from map(_response, turns)
        else:
            parts = [_request_part(turn, names) for turn in turns]
            yield messages.ModelRequest(parts, instructions=prompt.system or None)


def _response(turn: Turn) -> messages.ModelResponse:
    if turn.native:
        return _RESPONSE.validate_json(json.dumps(turn.native))
    calls = [messages.ToolCallPart(call.name, call.arguments, call.id) for call in turn.calls]
    return messages.ModelResponse([messages.TextPart(turn.text), *calls] if turn.text else calls)


def _request_part(turn: Turn, names: dict[str, str]) -> messages.ModelRequestPart:
    content = _content(turn.parts) or turn.text
    if turn.role == "user":
        return messages.UserPromptPart(content)
    return messages.ToolReturnPart(
        names[turn.call_id], content, turn.call_id, outcome="failed" if turn.failed else "success"
    )


def _content(parts: Sequence[Part]) -> list[Any]:
    def converted(part: Part) -> Any:
        if isinstance(part, str):
            return part
        if isinstance(part, Image) or part.text is None:
            return messages.BinaryContent(part.data, media_type=part.media_type)
        return as_text(part)

    return [converted(part) for part in parts]
