"""OpenAI's Responses API, and Chat Completions for compatible servers."""

from collections.abc import Callable
from typing import Any

from ._sdk import SdkProvider
from ._wire import OnToken, Prompt, Reply, Stop, ToolCall, Turn, Unavailable


class Responses(SdkProvider):
    provider, package, client_class = "openai", "openai", "OpenAI"

    def _send(self, prompt: Prompt, timeout: float, on_token: OnToken) -> Reply:
        request: dict[str, Any] = {
            "model": self.name,
            "max_output_tokens": prompt.max_tokens,
            "timeout": timeout,
        }
        # A stored request would be out of erasure's reach.
        request |= {"store": False, "input": [item for turn in prompt.turns for item in _items(turn)]}
        if prompt.system:
            request["instructions"] = prompt.system
        if prompt.schema:
            request["text"] = {
                "format": {"type": "json_schema", "name": "reply", "strict": True, "schema": prompt.schema}
            }
        if prompt.tools:
            request["tools"] = [{"type": "function", "strict": False, **tool} for tool in prompt.tools]
            request["include"] = ["reasoning.encrypted_content"]
        if not on_token:
            return _response(self._client.responses.create(**request), prompt)
        with self._client.responses.create(stream=True, **request) as stream:
            for event in stream:
                if event.type == "response.output_text.delta":
                    on_token(event.delta)
                elif event.type in ("response.completed", "response.incomplete", "response.failed"):
                    return _response(event.response, prompt)
        return Reply(Turn("assistant", ""), "truncated")


def _items(turn: Turn) -> list[Any]:
    if turn.role == "tool":
        return [{"type": "function_call_output", "call_id": turn.call_id, "output": turn.text}]
    if turn.role == "assistant":
        text = {"type": "output_text", "text": turn.text, "annotations": []}
        return turn.native or [{"type": "message", "role": "assistant", "content": [text]}]
    return [{"role": "user", "content": turn.text}]


def _response(response: Any, prompt: Prompt) -> Reply:
    if response.status == "failed":
        raise Unavailable(f"{response.model} failed: {response.error}. Try again, or give it a fallback.")
    output, usage = response.output or [], response.usage
    parts = [part for item in output if item.type == "message" for part in item.content]
    calls = tuple(
        ToolCall(item.call_id, item.name, item.arguments) for item in output if item.type == "function_call"
    )
    text = "".join(part.refusal if part.type == "refusal" else part.text for part in parts)
    made, cut = getattr(usage, "output_tokens", None), getattr(response.incomplete_details, "reason", None)
    stop: Stop = "end"
    if cut == "content_filter" or any(part.type == "refusal" for part in parts):
        stop = "refused"
    # Some compatible servers call a truncated reply completed.
    elif response.status == "incomplete" or (made or 0) >= prompt.max_tokens:
        stop = "truncated"
    turn = Turn("assistant", text, calls, native=[item.to_dict() for item in output] if calls else None)
    return Reply(
        turn, stop, getattr(usage, "input_tokens", None), made, _cached(usage, "input_tokens_details")
    )


def _cached(usage: Any, details: str) -> dict[str, int]:
    return {"cache_read_tokens": getattr(getattr(usage, details, None), "cached_tokens", None) or 0}


class Chat(SdkProvider):
    provider, package, client_class = "openai-chat", "openai", "OpenAI"

    def _send(self, prompt: Prompt, timeout: float, on_token: OnToken) -> Reply:
        system = [{"role": "system", "content": prompt.system}] if prompt.system else []
        request: dict[str, Any] = {
            "model": self.name,
            "timeout": timeout,
            "messages": [*system, *map(_message, prompt.turns)],
        }
        # OpenAI's newer models refuse the old name, and many compatible servers ignore the new one.
        request[
            "max_completion_tokens" if self._client.base_url.host == "api.openai.com" else "max_tokens"
        ] = prompt.max_tokens
        if prompt.schema:
            schema = {"name": "reply", "strict": True, "schema": prompt.schema}
            request["response_format"] = {"type": "json_schema", "json_schema": schema}
        if prompt.tools:
            request["tools"] = [{"type": "function", "function": tool} for tool in prompt.tools]
        if on_token:
            return self._stream(request, on_token)
        completion = self._client.chat.completions.create(**request)
        if not completion.choices:
            raise Unavailable(
                f"{self.name} gave no reply: {getattr(completion, 'error', '')}. Try again later."
            )
        message, finish = completion.choices[0].message, completion.choices[0].finish_reason
        calls = tuple(ToolCall(c.id, c.function.name, c.function.arguments) for c in message.tool_calls or ())
        turn = Turn("assistant", message.refusal or message.content or "", calls)
        return _completion(turn, "content_filter" if message.refusal else finish, completion.usage)

    def _stream(self, request: dict[str, Any], on_token: Callable[[str], None]) -> Reply:
        text, finish, usage, refused = "", "length", None, False
        with self._client.chat.completions.create(
            stream=True, stream_options={"include_usage": True}, **request
        ) as stream:
            for chunk in stream:
                usage = chunk.usage or usage
                for choice in chunk.choices:
                    finish, refused = choice.finish_reason or finish, refused or bool(choice.delta.refusal)
                    if choice.delta.content:
                        text += choice.delta.content
                        on_token(choice.delta.content)
        return _completion(Turn("assistant", text), "content_filter" if refused else finish, usage)


def _message(turn: Turn) -> dict[str, Any]:
    message: dict[str, Any] = {"role": turn.role, "content": turn.text}
    if turn.role == "tool":
        message["tool_call_id"] = turn.call_id
    if turn.calls:
        message["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in turn.calls
        ]
    return message


def _completion(turn: Turn, finish: str, usage: Any) -> Reply:
    stop: Stop = "truncated" if finish == "length" else "refused" if finish == "content_filter" else "end"
    sent, made = getattr(usage, "prompt_tokens", None), getattr(usage, "completion_tokens", None)
    return Reply(turn, stop, sent, made, _cached(usage, "prompt_tokens_details"))
