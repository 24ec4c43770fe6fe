"""Typed Python functions as a model's tools."""

import inspect
import json
import re
import typing
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from pydantic import BaseModel, ConfigDict, PydanticUserError, ValidationError, create_model
from pydantic_core import to_jsonable_python

from ..board import (
    AuthorityError,
    BlackboardError,
    File,
    Image,
    InputError,
    Part,
    digest,
    explain_invalid,
    is_governed,
)
from ._outputs import refuse_grants
from ._schemas import as_object
from ._wire import ToolCall, Turn

_MAX_RESULT = 100_000
_LONGEST_NAME = 64


class Tool:
    """A function with an `input_schema` attribute checks its own arguments."""

    def __init__(self, function: Callable[..., Any]) -> None:
        inner, fixed = function, set[str]()
        while isinstance(inner, partial):
            fixed |= inner.keywords.keys()
            inner = inner.func
        self.name = str(
            getattr(function, "__name__", None) or getattr(inner, "__name__", type(inner).__name__)
        )
        self.function = function
        if is_governed(function):
            raise AuthorityError(
                f"{self.name} is an effect, a promotion or needs confirming, so a model cannot call it "
                "as a tool here. Leave an action to the planner. List an @agent.tool in its step's decorator, "
                f"`@agent.action(tools=[{self.name}])`, and return a Loop."
            )
        body = inner if inspect.isroutine(inner) else type(inner).__call__
        self.is_async = inspect.iscoroutinefunction(body)
        schema = getattr(function, "input_schema", None) or _without(
            fixed, getattr(inner, "input_schema", None)
        )
        self._fixed = fixed
        self._arguments = None if schema else _arguments(self.name, function, body, fixed)
        parameters = self._arguments.model_json_schema() if self._arguments else schema
        self.definition = tool_definition(self.name, inspect.getdoc(inner) or "", parameters or {})

    def arguments(self, call: ToolCall) -> dict[str, Any]:
        given = call.arguments or "{}"
        if self._arguments:
            return dict(self._arguments.model_validate_json(given))
        arguments = dict(json.loads(given))
        if replaced := sorted(self._fixed & arguments.keys()):
            raise InputError(f"{self.name} takes no argument {replaced[0]}. Leave it out.")
        return arguments


def _without(fixed: set[str], schema: dict[str, Any] | None) -> dict[str, Any] | None:
    if not schema or not fixed:
        return schema
    properties = {name: one for name, one in schema.get("properties", {}).items() if name not in fixed}
    return schema | {
        "properties": properties,
        "required": [n for n in schema.get("required", []) if n not in fixed],
    }


def tools_by_name(functions: Iterable[Callable[..., Any]]) -> dict[str, Tool]:
    """Under the names by which a model calls them."""
    tools: dict[str, Tool] = {}
    for tool in map(Tool, functions):
        if (twin := tools.setdefault(tool.definition["name"], tool)).function != tool.function:
            raise InputError(
                f"The tools {twin.name} and {tool.name} have one name. Give one another __name__."
            )
    return tools


def name_for_models(name: str) -> str:
    """Providers allow only letters, digits, hyphens and underscores, up to 64."""
    plain = re.sub(r"[^\w-]", "_", name, flags=re.ASCII)
    if len(plain) <= _LONGEST_NAME and name.isascii():
        return plain
    return f"{plain[: _LONGEST_NAME - 9]}_{digest(name)[:8]}"


def tool_definition(name: str, description: str, parameters: dict[str, Any]) -> dict[str, Any]:
    return {"name": name_for_models(name), "description": description, "parameters": as_object(parameters)}


def tool_returned(call: ToolCall, result: object) -> Turn:
    """A result as the model gets it. Images and files, alone or in a list with strings, stay what they are."""
    listed = list(result) if isinstance(result, list | tuple) else [result]
    if any(isinstance(one, Image | File) for one in listed):
        parts: list[Part] = [one if isinstance(one, Image | File) else _text(one) for one in listed]
        return Turn.of("tool", parts, call_id=call.id)
    return Turn("tool", _text(result), call_id=call.id)


def tool_raised(call: ToolCall, error: Exception) -> Turn:
    """A mistake is a result too, so that the model can correct it. The framework's own refusals are not."""
    if isinstance(error, BlackboardError) and not isinstance(error, InputError):
        raise error
    return tool_failed(
        call,
        explain_invalid(error) if isinstance(error, ValidationError) else f"{type(error).__name__}: {error}",
    )


def tool_failed(call: ToolCall, why: str) -> Turn:
    return Turn("tool", _text(f"Error: {why}"), call_id=call.id, failed=True)


def _text(result: object) -> str:
    if not isinstance(result, str):
        result = json.dumps(to_jsonable_python(result, fallback=str, bytes_mode="base64"), ensure_ascii=False)
    text = result.encode(errors="backslashreplace").decode()
    return text if len(text) <= _MAX_RESULT else f"{text[:_MAX_RESULT]}\n(cut at {_MAX_RESULT:,} characters)"


def arguments_model(name: str, fields: Mapping[str, Any]) -> type[BaseModel]:
    model: type[BaseModel] = create_model(
        name, __config__=ConfigDict(extra="forbid", protected_namespaces=()), **fields
    )
    refuse_grants(model, f"an argument of {name}")
    return model


def _arguments(name: str, function: Callable[..., Any], body: Any, fixed: set[str]) -> type[BaseModel]:
    """What a `partial` has fixed is hidden from the model, which therefore cannot replace it."""
    try:
        hints = typing.get_type_hints(body, include_extras=True)
        fields: dict[str, Any] = {
            name: (hints[name], ... if parameter.default is parameter.empty else parameter.default)
            for name, parameter in inspect.signature(function).parameters.items()
            if name not in fixed
        }
        return arguments_model(name, fields)
    except (KeyError, NameError, TypeError, AttributeError, PydanticUserError) as error:
        raise InputError(
            f"{function!r} cannot be a tool ({error!r}). Use a named function with typed parameters."
        ) from error
