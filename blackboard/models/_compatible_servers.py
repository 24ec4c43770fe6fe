"""Allowances for the many servers that copy OpenAI's APIs, which pydantic-ai does not make."""

import json
from collections.abc import AsyncIterator
from typing import Any

from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel


class CompatibleChat(OpenAIChatModel):
    """Reads a reply that lacks an id, an index or a count, or has a call's arguments as an object."""

    def validate_completion(self, response: Any) -> Any:
        response.id = response.id or ""
        response.model = response.model or self.model_name
        response.object = "chat.completion"
        if usage := response.usage:
            for count in ("prompt_tokens", "completion_tokens", "total_tokens"):
                setattr(usage, count, getattr(usage, count) or 0)
        for n, choice in enumerate(response.choices or ()):
            choice.index = n
            for call in (choice.message and choice.message.tool_calls) or ():
                call.id = call.id or ""
                call.type = "function"
                if not isinstance(call.function.arguments, str):
                    call.function.arguments = json.dumps(call.function.arguments or {}, ensure_ascii=False)
        return super().validate_completion(response)


class CompatibleResponses(OpenAIResponsesModel):
    async def _process_streamed_response(self, response: Any, *arguments: Any, **options: Any) -> Any:
        named: Any = _WithCallIds(response)
        return await super()._process_streamed_response(named, *arguments, **options)

    async def _map_messages(self, *arguments: Any, **options: Any) -> Any:
        """An earlier reply's `type` is optional for OpenAI, and llama.cpp refuses a request without it."""
        mapped: Any = await super()._map_messages(*arguments, **options)
        for item in mapped[1]:
            if item.get("role") == "assistant":
                item.setdefault("type", "message")
        return mapped


class _WithCallIds:
    """llama.cpp streams a call with no `id`, and its arguments under its `call_id`. They would be lost."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    async def __aiter__(self) -> AsyncIterator[Any]:
        async for event in self._stream:
            item = getattr(event, "item", None)
            if item and item.type == "function_call" and not item.id:
                item.id = item.call_id
            yield event
