"""A loop's replies in pydantic-ai's form, so that a waiting loop sends its model's reasoning back as before."""

import json
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

_REPLIES = sa.text(
    "SELECT run_id, seq, content FROM journal WHERE kind = 'reply' AND content IS NOT NULL "
    "AND (run_id, seq) > (:run, :seq) ORDER BY run_id, seq LIMIT 500"
)
_UPDATE = sa.text("UPDATE journal SET content = :content WHERE run_id = :run AND seq = :seq")
Json = dict[str, Any]


def upgrade() -> None:
    connection = op.get_bind()
    after = {"run": "", "seq": 0}
    while rows := connection.execute(_REPLIES, after).all():
        after = {"run": rows[-1].run_id, "seq": rows[-1].seq}
        for row in rows:
            # Only a reference to an attachment starts with an escaped slash, and it must stay as it is.
            turn = json.loads(row.content.replace('"\\/', '"\\uffff'))
            if not isinstance(turn.get("native"), dict | list):
                continue
            if native := _converted(turn.pop("native"), turn):
                turn["native"] = native
            content = json.dumps(turn).replace('"\\uffff', '"\\/')
            connection.execute(_UPDATE, {"run": row.run_id, "seq": row.seq, "content": content})


def _converted(native: Any, turn: Json) -> list[Json] | None:
    """None if the reply held only its text and calls, which the turn itself has."""
    if isinstance(native, dict) and native.get("kind") == "response":
        return [native]
    if isinstance(native, dict):
        provider = "openai"
        parts = _from_chat_completions(native, turn)
    elif any(item.get("type") in ("thinking", "redacted_thinking") for item in native):
        provider = "anthropic"
        parts = [part for block in native if (part := _from_anthropic(block))]
    else:
        provider = "openai"
        parts = [part for item in native for part in _from_responses(item)]
    if not any(part["part_kind"] == "thinking" or "provider_details" in part for part in parts):
        return None
    parts = [part | {"provider_name": provider} for part in parts]
    return [{"kind": "response", "provider_name": provider, "parts": parts}]


def _call(id: str, name: str, arguments: Any) -> Json:
    return {"part_kind": "tool-call", "tool_call_id": id, "tool_name": name, "args": arguments}


def _thinking(content: str, **more: Any) -> Json:
    return {"part_kind": "thinking", "content": content, **more}


def _from_anthropic(block: Json) -> Json | None:
    match block["type"]:
        case "thinking":
            return _thinking(block["thinking"], signature=block.get("signature"))
        case "redacted_thinking":
            return _thinking("", id="redacted_thinking", signature=block["data"])
        case "text":
            return {"part_kind": "text", "content": block["text"]}
        case "tool_use":
            return _call(block["id"], block["name"], block.get("input") or {})
    return None


def _from_responses(item: Json) -> list[Json]:
    match item.get("type"):
        case "reasoning" if item.get("encrypted_content"):
            summary = "\n\n".join(one["text"] for one in item.get("summary") or ())
            return [_thinking(summary, id=item["id"], signature=item["encrypted_content"])]
        case "message":
            phase = {"provider_details": {"phase": item["phase"]}} if item.get("phase") else {}
            text = "".join(one.get("text") or "" for one in item["content"])
            return [{"part_kind": "text", "content": text, "id": item.get("id"), **phase}]
        case "function_call":
            return [_call(item["call_id"], item["name"], item["arguments"]) | {"id": item.get("id")}]
    return []


def _from_chat_completions(message: Json, turn: Json) -> list[Json]:
    fields = [field for field in ("reasoning_content", "reasoning") if isinstance(message.get(field), str)]
    parts = [_thinking(message[field], id=field) for field in fields[:1]]
    if turn["text"]:
        parts.append({"part_kind": "text", "content": turn["text"]})
    for call in message.get("tool_calls", ()):
        part = _call(call["id"], call["function"]["name"], call["function"]["arguments"])
        if extra := call.get("extra_content"):
            part["provider_details"] = {"extra_content": extra}
        parts.append(part)
    return parts
