"""What a model is told of a tool call: its result, or its error."""

import dataclasses
import json
import logging
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from ..board import File, Image, NotPerformed, Part, StepError
from ._wire import ToolCall, Turn

_MAX_RESULT = 100_000
_WORDLESS = ("", "null", "true", "false", "[]", "{}")
_log = logging.getLogger("blackboard.tools")


def tool_returned(call: ToolCall, result: object) -> Turn:
    """A result as the model gets it. Images and files stay what they are, wherever in it they lie."""
    if isinstance(result, Turn):
        return replace(result, call_id=call.id)
    listed = list(result) if isinstance(result, list | tuple) else [result]
    if not any(isinstance(one, Image | File) for one in listed):
        listed = [result]
    return Turn.of("tool", [part for one in listed for part in _parts(one)], call_id=call.id)


def _parts(result: object) -> list[Part]:
    if isinstance(result, Image | File):
        return [result]
    if isinstance(result, str):
        return [_text(result)]
    data = to_jsonable_python(_with_field_names(result), fallback=_as_data, bytes_mode="base64")
    inside = [(one.model_dump(mode="json"), one) for one in _attachments_in(result)]
    attached: list[Part] = []

    def named(part: Any) -> Any:
        if isinstance(part, list):
            return [named(one) for one in part]
        if not isinstance(part, dict):
            return part
        for dumped, attachment in inside:
            if dumped == part:
                attached.append(attachment)
                return f"[{attachment!r}]"
        return {key: named(one) for key, one in part.items()}

    text = _text(json.dumps(named(data) if inside else data, ensure_ascii=False))
    return [text, *attached]


def _with_field_names(value: Any) -> Any:
    """pydantic writes a named tuple as a bare list."""
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        value = _by_name(value._fields, value)
    if type(value) is dict:
        return {key: _with_field_names(one) for key, one in value.items()}
    if type(value) in (list, tuple):
        return list(map(_with_field_names, value))
    return value


def _by_name(names: Iterable[str], values: Iterable[Any]) -> dict[str, Any]:
    """A join may give two columns one name."""
    row: dict[str, Any] = {}
    for place, (name, value) in enumerate(zip(names, values, strict=True), 1):
        row[f"{name} (column {place})" if name in row else name] = value
    return row


def _attachments_in(value: object) -> Iterator[Image | File]:
    if isinstance(value, Image | File):
        yield value
    elif isinstance(value, Mapping):
        yield from _attachments_in(list(value.values()))
    elif isinstance(value, BaseModel):
        yield from _attachments_in(vars(value))
    elif dataclasses.is_dataclass(value):
        yield from _attachments_in([getattr(value, field.name) for field in dataclasses.fields(value)])
    elif isinstance(value, list | tuple):
        for one in value:
            yield from _attachments_in(one)


def _as_data(value: Any) -> Any:
    """For what pydantic cannot write: rows, arrays and tables, whose `repr` leaves out some or all of the data."""
    if hasattr(value, "_fields"):
        return _by_name(value._fields, value)
    if hasattr(value, "columns") and hasattr(value, "to_dict"):
        return {str(column): list(value[column]) for column in value.columns}
    if isinstance(value, sqlite3.Row):
        return _by_name(value.keys(), value)
    if hasattr(value, "keys") and hasattr(value, "__getitem__"):
        return dict(value)
    if hasattr(dtype := getattr(value, "dtype", None), "names") and dtype is not None:
        if dtype.names:
            return {name: value[name] for name in dtype.names}
        return (value.astype(str) if dtype.kind in "mM" else value).tolist()
    if hasattr(value, "tolist"):
        return value.tolist()
    kind: Any = type(value)
    if kind.__str__ is object.__str__ and kind.__repr__ is object.__repr__:
        raise ValueError(
            f"a {kind.__name__} cannot be given to a model. Have the tool return text, JSON data or a pydantic model."
        )
    return str(value)


def tool_failed(call: ToolCall, why: str, error_type: str = "") -> Turn:
    return Turn("tool", _text(f"Error: {why}"), call_id=call.id, failed=True, error_type=error_type)


def tool_raised(call: ToolCall, error: Exception) -> Turn:
    """Only errors that are usually worded for a caller keep their text. Any other may hold a password or a path."""
    if _is_for_the_model(error):
        return tool_failed(call, f"{type(error).__name__}: {error}"[:5000], type(error).__name__)
    _log.warning(
        "The tool %s raised %s. The model was told only its type.",
        call.name,
        type(error).__name__,
        exc_info=error,
    )
    return tool_failed(call, type(error).__name__, type(error).__name__)


def _is_for_the_model(error: Exception) -> bool:
    return isinstance(error, ValueError | LookupError | FileNotFoundError | NotPerformed | StepError)


def brings_words(result: Turn, error: Exception | None, constants: Collection[str]) -> bool:
    """Whether what goes back to the model holds anything that the tool's own code did not write."""
    if error is None:
        return bool(result.parts) or not (result.text in _WORDLESS or result.text in constants)
    return _is_for_the_model(error) and not (
        type(error).__str__ is BaseException.__str__ and str(error) in constants
    )


def _text(result: str) -> str:
    text = result.encode(errors="backslashreplace").decode()
    if len(text) <= _MAX_RESULT:
        return text
    return f"{text[:_MAX_RESULT]}\n(cut at {_MAX_RESULT:,} characters)"


class ToolError(StepError):
    """An MCP server's own report of an error, which is meant for the model."""
