"""OpenAI's Responses API."""

from collections.abc import Callable
from typing import Any

from ..board import Image, ModelError, Part
from ._failures import Unavailable, unknown
from ._openai import OpenAIProvider, as_text, cached
from ._sdk import Json, failed
from ._wire import Prompt, Reply, Stop, ToolCall, Turn

UNFINISHED = frozenset({"in_progress", "queued", "cancelled"})
STATUSES = UNFINISHED | {"completed", "incomplete", "failed"}
CUTS: dict[str, Stop] = {
    "max_output_tokens": "truncated",
    "max_messages": "truncated",
    "reasoning_deadline_exceeded": "truncated",
    "steered": "truncated",
    "content_filter": "refused",
}
READ_ITEMS = frozenset({"message", "function_call"})
# Each waits for the caller to do something that only `extra` can have offered, so the reply is not an answer.
UNANSWERABLE_ITEMS = frozenset(
    {"computer_call", "local_shell_call", "apply_patch_call", "custom_tool_call", "mcp_approval_request"}
)
# These hold no part of the answer and ask nothing of the caller. They are only sent back, as is any later kind.
CARRIED_ITEMS = frozenset(
    {
        *("reasoning", "reasoning_deadline", "compaction", "configuration_update", "current_time_reminder"),
        *("file_search_call", "web_search_call", "image_generation_call", "code_interpreter_call"),
        *("clock_call", "clock_call_output", "program", "program_output", "shell_call", "shell_call_output"),
        *("tool_search_call", "tool_search_output", "additional_tools", "mcp_call", "mcp_list_tools"),
        *("video_metadata_call", "video_metadata_call_output", "video_read_call", "video_read_call_output"),
        *(
            "function_call_output",
            "computer_call_output",
            "local_shell_call_output",
            "apply_patch_call_output",
        ),
        *("custom_tool_call_output", "mcp_approval_response"),
    }
)


class Responses(OpenAIProvider):
    provider = "openai"

    def _create(self, client: Any, prompt: Prompt, *, stream: bool, timeout: float) -> Any:
        settings = prompt.settings
        # A stored request would be out of erasure's reach.
        request: Json = {"model": self.name, "timeout": timeout, "store": False}
        request["input"] = [item for turn in prompt.turns for item in _items(turn)]
        if prompt.max_tokens:
            request["max_output_tokens"] = prompt.max_tokens
        if prompt.system:
            request["instructions"] = prompt.system
        if prompt.schema:
            request["text"] = {
                "format": {"type": "json_schema", "name": "reply", "strict": True, "schema": prompt.schema}
            }
        if prompt.tools:
            request["tools"] = [{"type": "function", "strict": False, **tool} for tool in prompt.tools]
            request["include"] = ["reasoning.encrypted_content"]
        if "temperature" in settings:
            request["temperature"] = settings["temperature"]
        if "reasoning" in settings:
            request["reasoning"] = {"effort": settings["reasoning"]}
        if stream:
            request["stream"] = True
        return client.responses.create(**request, extra_body=settings.get("extra"))

    def _stream(self, on_token: Callable[[str], None]) -> "_Stream":
        return _Stream(self.name, on_token)

    def _reply(self, body: Json, prompt: Prompt) -> Reply:
        status = body.get("status") or "completed"
        if status == "failed" or body.get("error"):
            raise failed(self.name, body.get("error"))
        if status in UNFINISHED:
            raise Unavailable(
                f"{self.name}'s reply is {status}, and not finished. Try again, or give it a fallback."
            )
        if status not in STATUSES:
            raise unknown(self.name, "status", status)
        output = body["output"] or []
        usage = body.get("usage") or {}
        if asked := next((item["type"] for item in output if item["type"] in UNANSWERABLE_ITEMS), None):
            raise ModelError(
                f'{self.name} made a {asked}, which cannot be answered. Take that tool out of "extra".'
            )
        calls = tuple(
            ToolCall(i["call_id"], i["name"], i["arguments"]) for i in output if i["type"] == "function_call"
        )
        messages = [item for item in output if item["type"] == "message"]
        refusals = [
            part["refusal"] for item in messages for part in item["content"] if part["type"] == "refusal"
        ]
        answers = [item for item in messages if item.get("phase") == "final_answer"]
        answers = answers or [item for item in messages if item.get("phase") != "commentary"]
        text = "".join(part.get("text") or "" for item in answers for part in item["content"])
        made = usage.get("output_tokens")
        stop = self._stop(body, prompt, bool(refusals))
        if stop == "end" and messages and not (answers or calls):
            # It has only said what it is about to do.
            stop = "paused"
        turn = Turn("assistant", text, calls, native=_for_sending_back(output))
        return Reply(
            turn,
            stop,
            usage.get("input_tokens"),
            made,
            cached(usage, "input_tokens_details"),
            " ".join(refusals),
        )

    def _stop(self, body: Json, prompt: Prompt, refused: bool) -> Stop:
        if refused:
            return "refused"
        if body.get("status") == "incomplete":
            return CUTS.get((body.get("incomplete_details") or {}).get("reason") or "", "truncated")
        # Some compatible servers call a truncated reply completed.
        made = (body.get("usage") or {}).get("output_tokens") or 0
        if prompt.max_tokens and made >= prompt.max_tokens:
            return "truncated"
        return "end"


def _for_sending_back(output: list[Json]) -> list[Json] | None:
    """Nothing is stored, so reasoning that is only an id cannot be referred to, and nor can what follows it."""
    by_id_alone = any(
        i["type"] == "reasoning" and not (i.get("encrypted_content") or i.get("content")) for i in output
    )
    if not by_id_alone:
        return output
    return [
        {key: part for key, part in item.items() if key != "id"}
        for item in output
        if item["type"] != "reasoning"
    ]


def _items(turn: Turn) -> list[Json]:
    content = [_part(part) for part in turn.parts] or turn.text
    if turn.role == "tool":
        return [{"type": "function_call_output", "call_id": turn.call_id, "output": content}]
    if turn.role == "user":
        return [{"role": "user", "content": content}]
    if turn.native:
        return list(turn.native)
    said = {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "output_text", "text": turn.text, "annotations": []}],
    }
    calls = [
        {"type": "function_call", "call_id": c.id, "name": c.name, "arguments": c.arguments}
        for c in turn.calls
    ]
    return [said, *calls] if turn.text or not calls else list(calls)


def _part(part: Part) -> Json:
    if isinstance(part, Image):
        return {"type": "input_image", "image_url": part.url, "detail": "auto"}
    if not isinstance(part, str) and part.text is None:
        return {"type": "input_file", "filename": part.name or "file.pdf", "file_data": part.url}
    return {"type": "input_text", "text": part if isinstance(part, str) else as_text(part)}


class _Stream:
    def __init__(self, name: str, on_token: Callable[[str], None]) -> None:
        self._name = name
        self._on_token = on_token
        self._in_commentary = False
        self._items: list[Json] = []
        self._response: Json | None = None

    def add(self, event: Json) -> None:
        match event.get("type"):
            case "response.output_item.added":
                self._in_commentary = event["item"].get("phase") == "commentary"
            case "response.output_item.done":
                self._items.append(event["item"])
            case "response.output_text.delta" if not self._in_commentary:
                self._on_token(event["delta"])
            case "response.completed" | "response.incomplete" | "response.failed":
                self._response = event["response"]
            case "error":
                raise failed(self._name, event)

    def body(self) -> Json | None:
        return self._response and self._response | {"output": self._response.get("output") or self._items}
