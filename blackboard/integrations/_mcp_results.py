"""Read what an MCP server's tool returned, for an action's output or for a model."""

import json
from contextlib import suppress
from typing import Any

from mcp import types
from pydantic import BaseModel

from ..board import InputError, Part, attachment, parse_json, validated


def value_of(makes: type[BaseModel], result: types.CallToolResult) -> BaseModel:
    data = result.structured_content
    fields = list(makes.model_fields)
    if data is not None:
        # A server wraps a result that is not an object.
        wrapped = isinstance(data, dict) and list(data) == ["result"] and "result" not in fields
        data = data["result"] if wrapped else data
        return validated(
            makes, {fields[0]: data} if len(fields) == 1 and not isinstance(data, dict) else data
        )
    if len(fields) != 1:
        return validated(makes, parse_json(text_of(result), "The tool's result"))
    with suppress(ValueError, InputError):
        data = json.loads(text_of(result))
        field = makes.model_fields[fields[0]]
        if isinstance(data, dict) and {fields[0], field.alias} & data.keys():
            return validated(makes, data)
        if field.annotation not in (str, str | None):
            return validated(makes, {fields[0]: data})
    attached = [part for part in _parts(result) if not isinstance(part, str)]
    takes_it = len(attached) == 1 and makes.model_fields[fields[0]].annotation is type(attached[0])
    return validated(makes, {fields[0]: attached[0] if takes_it else text_of(result)})


def for_a_model(result: types.CallToolResult) -> str | list[Part]:
    parts = _parts(result)
    if all(isinstance(part, str) for part in parts):
        return text_of(result)
    return parts


def text_of(result: types.CallToolResult) -> str:
    return "\n".join(part if isinstance(part, str) else f"[{part!r}]" for part in _parts(result))


def _parts(result: types.CallToolResult) -> list[Part]:
    parts = [_part(block) for block in result.content]
    # A server should repeat a structured result as text, and many only say that they are done.
    if result.structured_content is not None and not _repeats(parts, result.structured_content):
        parts.append(json.dumps(result.structured_content, ensure_ascii=False))
    return parts


def _repeats(parts: list[Part], structured: Any) -> bool:
    """A server gives the same as one block of text, or a list as a block for each item."""
    texts = [part for part in parts if isinstance(part, str)]
    wanted = [structured]
    if isinstance(structured, dict) and "result" in structured:
        wanted.append(structured["result"])
    for data in wanted:
        if any(_says(text, data) for text in texts):
            return True
        if isinstance(data, list) and data and len(data) == len(texts) and all(map(_says, texts, data)):
            return True
    return False


def _says(text: str, data: Any) -> bool:
    with suppress(ValueError):
        return text == data or bool(json.loads(text) == data)
    return False


def _part(block: types.ContentBlock) -> Part:
    match block:
        case types.TextContent():
            return block.text
        case types.ResourceLink():
            return f"[a link to {block.name}: {block.uri}] {block.description or ''}".strip()
        case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
            return resource.text
        case types.EmbeddedResource(resource=types.BlobResourceContents() as blob):
            return _attached(blob.blob, blob.mime_type or "", str(blob.uri))
        case types.ImageContent() | types.AudioContent():
            return _attached(block.data, block.mime_type, "")
    return f"[a part of the kind {block.type!r}, which cannot be passed on]"


def _attached(data: str, media_type: str, name: str) -> Part:
    try:
        return attachment(data=data, media_type=media_type, name=name)
    except InputError as error:
        return f"[{name or 'a part'} of the type {media_type!r} was left out. {error}]"
