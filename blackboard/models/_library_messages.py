"""Our prompts and replies as pydantic-ai's messages, and back."""

import itertools
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic import TypeAdapter
from pydantic_ai import messages
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.tools import ToolDefinition

from ..board import Image, ModelError, Part
from ._failures import Unavailable
from ._wire import Prompt, Reply, Stop, ToolCall, Turn

FINISHES: dict[str, Stop | None] = {
    "stop": "end",
    "tool_call": "end",
    "length": "truncated",
    "content_filter": "refused",
    "error": None,
}
# pydantic-ai folds these into the reasons above, and each has a remedy of its own.
_FINER: dict[str, Stop] = {
    "model_context_window_exceeded": "full",
    "schema_enforcement_failed": "schema",
    # Those of servers that copy Chat Completions, which it does not know.
    "model_length": "full",
    "max_tokens": "truncated",
    **dict.fromkeys(("eos", "eos_token", "end_turn", "stop_sequence", "complete", "tool_call"), "end"),
}
_RESPONSES = TypeAdapter(list[messages.ModelResponse])


def parameters_of(prompt: Prompt) -> ModelRequestParameters:
    # Not strict: a provider would then refuse many schemas, and every call's arguments are checked here anyway.
    tools = [
        ToolDefinition(
            name=tool["name"],
            description=tool["description"],
            parameters_json_schema=tool["parameters"],
            strict=False,
        )
        for tool in prompt.tools
    ]
    if prompt.schema is None:
        return ModelRequestParameters(function_tools=tools)
    wanted = OutputObjectDefinition(json_schema=prompt.schema, name="reply", strict=True)
    return ModelRequestParameters(function_tools=tools, output_mode="native", output_object=wanted)


def history_of(prompt: Prompt) -> list[messages.ModelMessage]:
    history: list[messages.ModelMessage] = []
    names = dict[str, str]()
    for replied, turns in itertools.groupby(
        _alternating(prompt.turns), lambda turn: turn.role == "assistant"
    ):
        if not replied:
            parts = [_request_part(turn, names) for turn in turns]
            history.append(messages.ModelRequest(parts, instructions=prompt.system or None))
            continue
        for turn in turns:
            names |= {call.id: call.name for call in turn.calls}
            history += _responses(turn)
    return history


def _alternating(turns: Sequence[Turn]) -> list[Turn]:
    """Many servers refuse a conversation unless the user starts it, and the user and the assistant take turns."""
    kept = [] if turns[0].role == "user" else [Turn("user", "(The conversation began before this.)")]
    for turn in turns:
        last = kept[-1] if kept else None
        if last and last.role == turn.role == "user":
            kept[-1] = Turn.of("user", [*last.content, *turn.content])
        elif last and last.role == turn.role == "assistant" and not (last.native or turn.native):
            kept[-1] = replace(turn, text="\n\n".join(filter(None, [last.text, turn.text])))
        elif last and (last.role, turn.role) == ("tool", "user"):
            kept += [Turn("assistant", ""), turn]
        else:
            kept.append(turn)
    return kept


def _responses(turn: Turn) -> Sequence[messages.ModelResponse]:
    if turn.native:
        return _RESPONSES.validate_json(json.dumps(turn.native))
    calls = [messages.ToolCallPart(call.name, call.arguments, call.id) for call in turn.calls]
    if calls and not turn.text:
        return [messages.ModelResponse(calls)]
    return [messages.ModelResponse([messages.TextPart(turn.text or "(no reply)"), *calls])]


def _request_part(turn: Turn, names: dict[str, str]) -> messages.ModelRequestPart:
    content = [_content(part) for part in turn.parts] or turn.text
    if turn.role == "user":
        return messages.UserPromptPart(content)
    return messages.ToolReturnPart(
        names[turn.call_id], content, turn.call_id, outcome="failed" if turn.failed else "success"
    )


def _content(part: Part) -> Any:
    if isinstance(part, str):
        return part
    if isinstance(part, Image):
        return messages.BinaryContent(part.data, media_type=part.media_type)
    if part.text is None:
        return messages.BinaryContent(part.data, media_type=part.media_type, identifier=part.name or None)
    # A text file goes inline, since most servers take only PDFs as files.
    return f"<file name={json.dumps(part.name or 'text', ensure_ascii=False)}>\n{part.text}\n</file>"


def is_commentary(part: messages.TextPart) -> bool:
    """The model says what it is about to do. That is no part of its answer."""
    return (part.provider_details or {}).get("phase") == "commentary"


def reply_of(response: messages.ModelResponse, name: str, prompt: Prompt) -> Reply:
    details = response.provider_details or {}
    texts = [part for part in response.parts if isinstance(part, messages.TextPart)]
    text = "".join(part.content for part in texts if not is_commentary(part))
    calls = tuple(
        ToolCall(call.tool_call_id, call.tool_name, _arguments(call)) for call in response.tool_calls
    )
    stop = _stop(response, name, prompt)
    if stop == "end" and texts and all(map(is_commentary, texts)) and not calls:
        stop = "paused"
    in_pieces = stop == "paused" or prompt.turns[-1].role == "assistant"
    plain = all(
        isinstance(part, messages.TextPart | messages.ToolCallPart) and not part.provider_details
        for part in response.parts
    )
    native = None if plain and not in_pieces else _for_sending_back(response)
    turn = Turn("assistant", text.lstrip() if response.thinking else text, calls, native=native)
    usage = response.usage
    explanation = str(details.get("refusal") or details.get("block_reason") or "")
    dollars = _dollars(response, name)
    return Reply(turn, stop, usage.input_tokens or None, usage.output_tokens or None, dollars, explanation)


def _arguments(call: messages.ToolCallPart) -> str:
    if isinstance(call.args, str):
        return call.args or "{}"
    return json.dumps(call.args or {}, ensure_ascii=False)


def _stop(response: messages.ModelResponse, name: str, prompt: Prompt) -> Stop:
    said = (response.provider_details or {}).get("finish_reason")
    if response.state == "suspended":
        return "paused"
    if said in _FINER and response.finish_reason != "content_filter":
        return _FINER[said]
    if said in ("abort", "insufficient_system_resource", "error"):
        raise _broken_off(name, said)
    if said and response.finish_reason is None:
        raise ModelError(
            f"{name} ended its reply with {said!r}, which this release does not know, so it was not used. "
            "Upgrade pydantic-ai-slim."
        )
    stop = FINISHES[response.finish_reason or "stop"]
    if stop is None:
        raise _broken_off(name, said)
    if stop == "end" and prompt.max_tokens and said == "completed":
        # Some servers that copy the Responses API call a reply that was cut off completed.
        return "truncated" if response.usage.output_tokens >= prompt.max_tokens else stop
    return stop


def _broken_off(name: str, said: object) -> Unavailable:
    return Unavailable(f"{name} broke its reply off ({said}). Try again, or give it a fallback.")


def _for_sending_back(response: messages.ModelResponse) -> Any:
    kept = messages.ModelResponse(
        response.parts,
        model_name=response.model_name,
        provider_name=response.provider_name,
        provider_details=response.provider_details,
    )
    return _RESPONSES.dump_python(
        [kept], mode="json", exclude_none=True, exclude={"__all__": {"usage", "timestamp"}}
    )


def _dollars(response: messages.ModelResponse, name: str) -> float | None:
    """With the cache and the tier that the server reports. A gateway may name the model in its own way."""
    if response.usage.input_tokens and response.usage.output_tokens:
        for named in dict.fromkeys([response.model_name, name]):
            with suppress(LookupError, ValueError):
                return float(replace(response, model_name=named).cost().total_price)
    return None
