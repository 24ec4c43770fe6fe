"""From the JSON that a model wrote to a tool's arguments."""

import json
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import to_jsonable_python

from ...actions import Spec
from ...board import explain_invalid
from ...models import Tool, ToolCall
from ..journal import describe_error


def arguments_of(tool: Spec, undeclared: Tool | None, asked: ToolCall, on_record: Any) -> dict[str, Any]:
    """`on_record` is what they were before a wait or a crash. Raises `ValueError` with what the model should fix."""
    try:
        if undeclared:
            return undeclared.arguments(asked)
        if tool.arguments:
            return _validated(tool.arguments, asked.arguments or "{}", on_record)
        given = json.loads(asked.arguments or "{}")
    except ValidationError as error:
        raise ValueError(explain_invalid(error)) from error
    except Exception as error:
        raise ValueError(f"the arguments could not be read: {describe_error(error)}") from error
    if not isinstance(given, dict):
        raise ValueError("the arguments must be a JSON object")
    if missing := [name for name in (tool.schema or {}).get("required", ()) if name not in given]:
        raise ValueError(f"{missing[0]}: Field required")
    return given


def as_json(arguments: dict[str, Any]) -> Any:
    return to_jsonable_python(arguments, fallback=str, bytes_mode="base64", inf_nan_mode="strings")


def _validated(cls: type[BaseModel], written: str, on_record: Any) -> dict[str, Any]:
    """A default that differs each time, such as a random id, stays what it was when it went on record."""
    fresh = dict(cls.model_validate_json(written))
    before = on_record and {name: value for name, value in on_record.items() if name in fresh}
    if before and before != as_json(fresh):
        with suppress(ValidationError):
            pinned = dict(cls.model_validate_json(json.dumps(_filled(json.loads(written), before))))
            return pinned if as_json(pinned) == before else fresh
    return fresh


def _filled(written: Any, before: Any) -> Any:
    if isinstance(written, dict) and isinstance(before, dict):
        return before | {key: _filled(value, before.get(key)) for key, value in written.items()}
    if isinstance(written, list) and isinstance(before, list) and len(written) == len(before):
        return [_filled(*pair) for pair in zip(written, before, strict=True)]
    return written
