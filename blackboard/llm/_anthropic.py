"""Anthropic's Messages API."""

import json
from itertools import groupby
from typing import Any

from ._sdk import SdkProvider
from ._wire import OnToken, Prompt, Reply, Stop, ToolCall, Turn

_STOPS: dict[str, Stop] = {
    "max_tokens": "truncated",
    "model_context_window_exceeded": "truncated",
    "refusal": "refused",
    "schema_enforcement_failed": "schema",
}


class Messages(SdkProvider):
    provider, package, client_class = "anthropic", "anthropic", "Anthropic"

    def _send(self, prompt: Prompt, timeout: float, on_token: OnToken) -> Reply:
        request: dict[str, Any] = {"model": self.name, "max_tokens": prompt.max_tokens, "timeout": timeout}
        request["messages"] = [
            {
                "role": "assistant" if replied else "user",
                "content": [b for turn in turns for b in _blocks(turn)],
            }
            for replied, turns in groupby(prompt.turns, lambda turn: turn.role == "assistant")
        ]
        if prompt.system:
            request["system"] = prompt.system
        if prompt.schema:
            request["output_config"] = {"format": {"type": "json_schema", "schema": prompt.schema}}
        if prompt.tools:
            request["tools"] = [
                {"name": tool["name"], "description": tool["description"], "input_schema": tool["parameters"]}
                for tool in prompt.tools
            ]
        if on_token:
            with self._client.messages.stream(**request) as stream:
                for text in stream.text_stream:
                    on_token(text)
                return _reply(stream.get_final_message())
        return _reply(self._client.messages.create(**request))


def _blocks(turn: Turn) -> list[Any]:
    if turn.role == "tool":
        return [{"type": "tool_result", "tool_use_id": turn.call_id, "content": turn.text}]
    return turn.native or [{"type": "text", "text": turn.text or "(no reply)"}]


def _reply(message: Any) -> Reply:
    blocks, usage = message.content or [], message.usage
    calls = tuple(ToolCall(b.id, b.name, json.dumps(b.input)) for b in blocks if b.type == "tool_use")
    native = [block.to_dict() for block in blocks] if calls else None
    turn = Turn("assistant", "".join(b.text for b in blocks if b.type == "text"), calls, native=native)
    cached = {
        "cache_read_tokens": getattr(usage, "cache_read_input_tokens", None) or 0,
        "cache_write_tokens": getattr(usage, "cache_creation_input_tokens", None) or 0,
    }
    uncached = getattr(usage, "input_tokens", None)
    sent = None if uncached is None else uncached + sum(cached.values())
    return Reply(
        turn, _STOPS.get(message.stop_reason, "end"), sent, getattr(usage, "output_tokens", None), cached
    )
