"""Chat Completions, for OpenAI and for the many servers that copy it."""

import json
import secrets
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any

from ..board import Image, Part
from ._failures import Rejected, Unavailable, unknown
from ._openai import OpenAIProvider, as_text, cached
from ._sdk import Json, failed
from ._wire import OnToken, Prompt, Reply, Stop, ToolCall, Turn

FINISHES: dict[str, Stop] = {
    "stop": "end",
    "tool_calls": "end",
    "function_call": "end",
    "length": "truncated",
    "content_filter": "refused",
    # Those of compatible servers.
    **dict.fromkeys(
        ("eos", "eos_token", "end_turn", "stop_sequence", "complete", "tool_call", "tool_use"), "end"
    ),
    "max_tokens": "truncated",
    "model_length": "full",
}
_BROKEN_OFF = ("error", "abort", "insufficient_system_resource")
_OPENAI_HOSTS = (".openai.com", ".azure.com", ".azure.us", ".azure.cn")
# A stream repeats these whole, where it sends any other text in pieces.
_WHOLE = frozenset({"role", "type", "id", "format", "name", "signature", "thought_signature"})


class Chat(OpenAIProvider):
    provider = "openai-chat"
    _wants_new_limit = False

    def complete(self, prompt: Prompt, timeout: float, on_token: OnToken) -> Reply:
        before = self._wants_new_limit
        try:
            return super().complete(prompt, timeout, on_token)
        except Rejected as error:
            self._learn_new_limit(error, before)
        return super().complete(prompt, timeout, on_token)

    async def acomplete(self, prompt: Prompt, timeout: float, on_token: OnToken) -> Reply:
        before = self._wants_new_limit
        try:
            return await super().acomplete(prompt, timeout, on_token)
        except Rejected as error:
            self._learn_new_limit(error, before)
        return await super().acomplete(prompt, timeout, on_token)

    def _learn_new_limit(self, error: Rejected, knew: bool) -> None:
        """Behind a gateway, only its refusal shows that the model is one of OpenAI's."""
        if knew or "max_completion_tokens" not in str(error) or "support" not in str(error):
            raise error
        self._wants_new_limit = True

    def _create(self, client: Any, prompt: Prompt, *, stream: bool, timeout: float) -> Any:
        settings = prompt.settings
        system = [{"role": "system", "content": prompt.system}] if prompt.system else []
        request: Json = {
            "model": self.name,
            "timeout": timeout,
            "messages": [*system, *_messages(prompt.turns)],
        }
        if prompt.max_tokens:
            # OpenAI's newer models refuse the old name, and many compatible servers ignore the new one.
            official = client.base_url.host.endswith(_OPENAI_HOSTS) or "Azure" in type(client).__name__
            request["max_completion_tokens" if official or self._wants_new_limit else "max_tokens"] = (
                prompt.max_tokens
            )
        if prompt.schema:
            schema = {"name": "reply", "strict": True, "schema": prompt.schema}
            request["response_format"] = {"type": "json_schema", "json_schema": schema}
        if prompt.tools:
            request["tools"] = [{"type": "function", "function": tool} for tool in prompt.tools]
        if "temperature" in settings:
            request["temperature"] = settings["temperature"]
        if "reasoning" in settings:
            request["reasoning_effort"] = settings["reasoning"]
        if stream:
            request |= {"stream": True, "stream_options": {"include_usage": True}}
        return client.chat.completions.create(**request, extra_body=settings.get("extra"))

    def _stream(self, on_token: Callable[[str], None]) -> "_Stream":
        return _Stream(on_token)

    def _reply(self, body: Json, prompt: Prompt) -> Reply:
        choice = next(iter(body.get("choices") or ()), None)
        if choice is None or choice.get("error"):
            raise failed(self.name, (choice or body).get("error") or "it gave no reply")
        message = choice["message"]
        usage = body.get("usage") or {}
        finish = str(choice.get("finish_reason") or "stop").lower()
        if finish in _BROKEN_OFF:
            raise Unavailable(
                f"{self.name} broke its reply off ({finish}). Try again, or give it a fallback."
            )
        if finish not in FINISHES:
            raise unknown(self.name, "finish reason", finish)
        made = message.get("tool_calls") or (
            [{"function": old}] if (old := message.get("function_call")) else []
        )
        native = {
            key: part for key, part in message.items() if part and key not in ("annotations", "function_call")
        }
        native |= {"role": "assistant", "content": message.get("content") or ""}
        if made:
            native["tool_calls"] = [_whole_call(call) for call in made]
        calls = tuple(
            ToolCall(call["id"], call["function"]["name"], call["function"]["arguments"])
            for call in native.get("tool_calls", ())
        )
        refusal = message.get("refusal") or ""
        return Reply(
            Turn("assistant", _text(message.get("content")), calls, native=native),
            "refused" if refusal else FINISHES[finish],
            usage.get("prompt_tokens"),
            usage.get("completion_tokens"),
            cached(usage, "prompt_tokens_details"),
            refusal,
        )


def _whole_call(call: Json) -> Json:
    """Some servers leave out the id, or give the arguments as an object."""
    arguments = call["function"].get("arguments") or "{}"
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    known = {"id": call.get("id") or f"call_{secrets.token_hex(6)}", "type": "function"}
    return (
        {key: part for key, part in call.items() if key != "index"}
        | known
        | {"function": call["function"] | {"arguments": text}}
    )


def _text(content: Any) -> str:
    """Some servers give a list of parts, with the model's thinking among them."""
    if isinstance(content, list):
        return "".join(
            part if isinstance(part, str) else part["text"] if part.get("type") == "text" else ""
            for part in content
        )
    return content or ""


def _messages(turns: Sequence[Turn]) -> Iterator[Json]:
    for are_results, group in groupby(turns, lambda turn: turn.role == "tool"):
        together = list(group)
        yield from map(_message, together)
        # A tool's result can only be text here.
        if are_results and (
            attached := [p for turn in together for p in turn.parts if not isinstance(p, str)]
        ):
            yield {
                "role": "user",
                "content": [_part("The attachments in those tool results:"), *map(_part, attached)],
            }


def _message(turn: Turn) -> Json:
    if turn.role == "tool":
        return {"role": "tool", "content": turn.text, "tool_call_id": turn.call_id}
    if turn.native:
        return dict(turn.native)
    message: Json = {"role": turn.role, "content": [_part(part) for part in turn.parts] or turn.text}
    if turn.calls:
        message["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in turn.calls
        ]
    return message


def _part(part: Part) -> Json:
    if isinstance(part, Image):
        return {"type": "image_url", "image_url": {"url": part.url}}
    if not isinstance(part, str) and part.text is None:
        return {"type": "file", "file": {"filename": part.name or "file.pdf", "file_data": part.url}}
    return {"type": "text", "text": part if isinstance(part, str) else as_text(part)}


class _Stream:
    def __init__(self, on_token: Callable[[str], None]) -> None:
        self._on_token = on_token
        self._choice: Json = {"message": {}}
        self._usage: Any = None

    def add(self, event: Json) -> None:
        self._usage = event.get("usage") or self._usage
        for choice in (event.get("choices") or ())[:1]:
            delta = choice.get("delta") or {}
            self._choice |= {key: choice[key] for key in ("finish_reason", "error") if choice.get(key)}
            _extend(self._choice["message"], delta | {"content": _text(delta.get("content"))})
            self._on_token(_text(delta.get("content")))

    def body(self) -> Json | None:
        if len(self._choice) > 1:
            return {"choices": [self._choice], "usage": self._usage}
        return None


def _extend(whole: Json, delta: Json) -> None:
    """Add a piece to what came before, whatever its fields, so that those of other providers survive too."""
    for key, more in delta.items():
        if isinstance(more, dict):
            _extend(whole.setdefault(key, {}), more)
        elif isinstance(more, list):
            for item in more:
                _extend_list(whole.setdefault(key, []), item)
        elif isinstance(more, str) and key not in _WHOLE:
            whole[key] = whole.get(key, "") + more
        elif more not in (None, ""):
            whole[key] = more


def _extend_list(items: list[Any], more: Any) -> None:
    """A piece belongs to the latest item with its index, unless it has an id or a type of its own."""
    if isinstance(more, dict):
        for item in reversed(items):
            if isinstance(item, dict) and item.get("index") == more.get("index"):
                named = more.get("index") is not None or (
                    "function" in more and not more["function"].get("name")
                )
                if named and all(
                    not more.get(key) or item.get(key) in (None, more[key]) for key in ("id", "type")
                ):
                    _extend(item, more)
                    return
                break
    items.append(more)
