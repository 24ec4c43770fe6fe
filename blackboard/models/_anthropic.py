"""Anthropic's Messages API."""

import json
import re
from collections.abc import Callable
from itertools import groupby
from typing import Any

from ..board import Image, ModelInvalid, Part
from ._failures import unknown
from ._schemas import parts_of_schema
from ._sdk import Json, SdkProvider
from ._settings import cannot_take
from ._wire import Prompt, Reply, Stop, ToolCall, Turn

STOPS: dict[str, Stop] = {
    "end_turn": "end",
    "stop_sequence": "end",
    "tool_use": "end",
    "pause_turn": "paused",
    "max_tokens": "truncated",
    "model_context_window_exceeded": "full",
    "refusal": "refused",
    "schema_enforcement_failed": "schema",
}
READ_BLOCKS = frozenset({"text", "tool_use"})
# These hold no part of the answer and ask nothing of the caller. They are only sent back, as is any later kind.
CARRIED_BLOCKS = frozenset(
    {
        "thinking",
        "redacted_thinking",
        "server_tool_use",
        "web_search_tool_result",
        "web_fetch_tool_result",
        "code_execution_tool_result",
        "bash_code_execution_tool_result",
        "text_editor_code_execution_tool_result",
        "tool_search_tool_result",
        "container_upload",
    }
)
DELTAS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
    "citations_delta": "citation",
}
_VERSION = re.compile(r"claude-(?:[a-z]+-)?(\d)(?:[-.](\d)(?!\d))?")
_LAST_WITH_TEMPERATURE = (4, 6)
_FIRST_ADAPTIVE = (4, 6)
_BUDGETS = {"low": 2048, "medium": 6000, "high": 12_000, "xhigh": 20_000, "max": 28_000}
_MOST_UNIONS = 16


class Messages(SdkProvider):
    provider = "anthropic"
    package = "anthropic"
    client_class = "Anthropic"

    @property
    def _version(self) -> tuple[int, int] | None:
        """A Claude model's version, or None for another model behind a server that copies this API."""
        if found := _VERSION.search(self.name):
            return int(found[1]), int(found[2] or 0)
        return (99, 0) if "claude" in self.name else None

    def check(self, prompt: Prompt) -> None:
        temperature = prompt.settings.get("temperature")
        reasoning = prompt.settings.get("reasoning")
        if temperature is not None:
            if (self._version or (0, 0)) > _LAST_WITH_TEMPERATURE:
                raise cannot_take(self.name, "a temperature", 'Drop it, and steer the model with "reasoning"')
            if temperature > 1 or (reasoning not in (None, "none") and temperature != 1):
                raise cannot_take(
                    self.name, "a temperature over 1, or any beside reasoning", "Lower it, or drop one"
                )
        if reasoning == "minimal":
            raise cannot_take(self.name, 'reasoning "minimal"', 'Choose "none" or "low"')
        if (budget := self._thinking(prompt).get("budget_tokens", 0)) >= (prompt.max_tokens or budget + 1):
            raise cannot_take(
                self.name, f"a max_tokens under its {budget:,} for reasoning", "Raise max_tokens="
            )

    def enforces(self, schema: Json) -> bool:
        return sum("anyOf" in part for part in parts_of_schema(schema)) <= _MOST_UNIONS

    def _thinking(self, prompt: Prompt) -> Json:
        if (level := prompt.settings.get("reasoning")) in (None, "none"):
            return {"type": "disabled"} if level else {}
        if (self._version or _FIRST_ADAPTIVE) >= _FIRST_ADAPTIVE:
            return {"type": "adaptive"}
        return {"type": "enabled", "budget_tokens": _BUDGETS[str(level)]}

    def _create(self, client: Any, prompt: Prompt, *, stream: bool, timeout: float) -> Any:
        settings = prompt.settings
        output = Json()
        request: Json = {"model": self.name, "max_tokens": prompt.max_tokens or 4096, "timeout": timeout}
        request["messages"] = [
            {
                "role": "assistant" if replied else "user",
                "content": [b for turn in turns for b in _blocks(turn)],
            }
            for replied, turns in groupby(prompt.turns, lambda turn: turn.role == "assistant")
        ]
        if prompt.system:
            request["system"] = prompt.system
        # Writing to the cache costs extra, so unless asked it is used only where the prompt is likely to be resent.
        if cache := settings.get("cache", bool(prompt.tools) or len(prompt.turns) > 1):
            request["cache_control"] = {"type": "ephemeral"} | ({} if cache is True else {"ttl": cache})
            if prompt.system and "cache" in settings:
                request["system"] = [
                    {"type": "text", "text": prompt.system, "cache_control": request["cache_control"]}
                ]
        if thinking := self._thinking(prompt):
            request["thinking"] = thinking
            if thinking["type"] == "adaptive":
                output |= {"effort": settings["reasoning"]}
        if prompt.schema:
            output["format"] = {"type": "json_schema", "schema": prompt.schema}
        if output:
            request["output_config"] = output
        if prompt.tools:
            request["tools"] = [
                {"name": tool["name"], "description": tool["description"], "input_schema": tool["parameters"]}
                for tool in prompt.tools
            ]
        # The SDK has no argument for a temperature, which only the older models take.
        extra = {"temperature": settings["temperature"]} if "temperature" in settings else {}
        if stream:
            request["stream"] = True
        return client.messages.create(**request, extra_body=extra | (settings.get("extra") or {}))

    def _stream(self, on_token: Callable[[str], None]) -> "_Stream":
        return _Stream(on_token)

    def _reply(self, body: Json, prompt: Prompt) -> Reply:
        blocks = body["content"] or []
        usage = body.get("usage") or {}
        reason = body.get("stop_reason") or "end_turn"
        if reason not in STOPS:
            raise unknown(self.name, "stop reason", reason)
        if STOPS[reason] == "end" and any("partial_json" in block for block in blocks):
            raise ModelInvalid(
                f"{self.name} sent a tool call whose arguments are not JSON. Use a stronger model."
            )
        calls = tuple(
            ToolCall(b["id"], b["name"], json.dumps(b.get("input") or {}, ensure_ascii=False))
            for b in blocks
            if b["type"] == "tool_use"
        )
        text = "".join(block["text"] for block in blocks if block["type"] == "text")
        read, written = (usage.get(f"cache_{kind}_input_tokens") or 0 for kind in ("read", "creation"))
        for_an_hour = (usage.get("cache_creation") or {}).get("ephemeral_1h_input_tokens") or 0
        cached = {
            "cache_read_tokens": read,
            "cache_write_tokens": written,
            "cache_write_1h_tokens": for_an_hour,
        }
        sent = None if usage.get("input_tokens") is None else usage["input_tokens"] + read + written
        details = body.get("stop_details") or {}
        explanation = " ".join(
            filter(None, [details.get("explanation"), details.get("category") and f"({details['category']})"])
        )
        # The API refuses an empty text block, although a model can write one.
        native = [block for block in blocks if block["type"] != "text" or block["text"]]
        turn = Turn("assistant", text, calls, native=native)
        return Reply(turn, STOPS[reason], sent, usage.get("output_tokens"), cached, explanation)


def _blocks(turn: Turn) -> list[Json]:
    if turn.role == "tool":
        content = [_block(part) for part in turn.parts if part] or turn.text
        result = {"type": "tool_result", "tool_use_id": _id(turn.call_id), "content": content}
        return [result | {"is_error": True} if turn.failed else result]
    if turn.native:
        return list(turn.native)
    blocks = [_block(part) for part in turn.content if part]
    blocks += [{"type": "tool_use", "id": _id(c.id), "name": c.name, "input": _input(c)} for c in turn.calls]
    return blocks or [_block("(no reply)")]


def _block(part: Part) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if isinstance(part, Image) or part.text is None:
        source = {"type": "base64", "media_type": part.media_type, "data": part.encoded}
    else:
        source = {"type": "text", "media_type": "text/plain", "data": part.text}
    if isinstance(part, Image):
        return {"type": "image", "source": source}
    return {"type": "document", "source": source} | ({"title": part.name} if part.name else {})


def _id(call_id: str) -> str:
    """Another provider may have made it, before this one took over as its fallback."""
    return re.sub(r"[^\w-]", "_", call_id, flags=re.ASCII)


def _input(call: ToolCall) -> Json:
    try:
        arguments = json.loads(call.arguments)
    except ValueError:
        return {}
    return arguments if isinstance(arguments, dict) else {}


class _Stream:
    def __init__(self, on_token: Callable[[str], None]) -> None:
        self._on_token = on_token
        self._message: Json = {}
        self._blocks: dict[int, Json] = {}

    def add(self, event: Json) -> None:
        match event.get("type"):
            case "message_start":
                self._message = event["message"] | {"stop_reason": None}
            case "content_block_start":
                self._blocks[event["index"]] = event["content_block"]
                self._on_token(event["content_block"].get("text") or "")
            case "content_block_delta" if field := DELTAS.get(event["delta"]["type"]):
                block = self._blocks[event["index"]]
                more = event["delta"][field]
                if field == "citation":
                    block["citations"] = [*(block.get("citations") or ()), more]
                else:
                    block[field] = (block.get(field) or "") + more
                if field == "text":
                    self._on_token(more)
            case "message_delta":
                counts = {name: n for name, n in (event.get("usage") or {}).items() if n is not None}
                self._message |= event["delta"] | {"usage": (self._message.get("usage") or {}) | counts}

    def body(self) -> Json | None:
        if not self._message.get("stop_reason"):
            return None
        for block in self._blocks.values():
            if "partial_json" in block:
                try:
                    block["input"] = json.loads(block["partial_json"] or "{}")
                except ValueError:
                    continue
                del block["partial_json"]
        return self._message | {"content": list(self._blocks.values())}
