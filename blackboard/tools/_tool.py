"""Typed Python functions as a model's tools."""

import inspect
import json
import re
import typing
import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

from pydantic import BaseModel, ConfigDict, PydanticUserError, ValidationError, create_model
from pydantic_core import to_jsonable_python

from ..board import (
    Approved,
    AuthorityError,
    Denied,
    InputError,
    digest,
    explain_invalid,
    is_governed,
    marked_types,
    nested_in,
)
from ._schemas import as_object, with_strings_decoded

_LONGEST_NAME = 64


class Tool:
    """A function that a model may call, whether a `Loop` offers it or `ctx.llm` does.

    Args:
        function: What to call. If it has an `input_schema` attribute, it checks its own arguments.
        name: What the model calls it, if not the function's name.
        parameters: The class that checks what the model supplies. By default the model supplies every parameter.
    """

    def __init__(
        self, function: Callable[..., Any], name: str | None = None, parameters: type[BaseModel] | None = None
    ) -> None:
        inner = function
        # What a `partial` has fixed is hidden from the model, which therefore cannot replace it.
        self._fixed: set[str] = set()
        while isinstance(inner, partial):
            self._fixed |= inner.keywords.keys()
            inner = inner.func
        body = inner if inspect.isroutine(inner) else type(inner).__call__
        self.function = function
        self.name = name or str(
            getattr(function, "__name__", None) or getattr(inner, "__name__", type(inner).__name__)
        )
        self.is_async = inspect.iscoroutinefunction(body)
        schema = getattr(function, "input_schema", None) or _without(
            self._fixed, getattr(inner, "input_schema", None)
        )
        if not (schema or parameters):
            parameters = _every_parameter(self.name, function, body, self._fixed)
        self.parameters = parameters
        self.schema = as_object(parameters.model_json_schema() if parameters else schema or {})
        self._docstring = inspect.getdoc(inner) or ""

    @cached_property
    def definition(self) -> dict[str, Any]:
        """What a model is told of it."""
        description = self._docstring
        schema = self.schema
        if self.parameters and "\n" in description:
            description, schema = _with_descriptions(description, schema)
        return {"name": name_for_models(self.name), "description": description, "parameters": schema}

    def arguments(self, written: str, on_record: Any = None) -> dict[str, Any]:
        """From the JSON that a model wrote. Raises `BadArguments` with what the model should fix.

        `on_record` is what they were, as JSON, before a wait or a crash. A default that differs each time, such as a
        random id, then stays as it was.
        """
        try:
            given = json.loads(written or "{}")
            if (decoded := with_strings_decoded(given, self.schema)) != given:
                given = decoded
                written = json.dumps(decoded)
            values = _validated(self.parameters, written or "{}", on_record) if self.parameters else None
        except ValidationError as error:
            raise BadArguments(explain_invalid(error)) from error
        except Exception as error:
            raise BadArguments(f"the arguments could not be read: {type(error).__name__}: {error}") from error
        if values is not None:
            # An agent's input class may ignore what it does not know, which would hide a misspelt argument.
            known = given if self.schema.get("additionalProperties") else self.schema.get("properties", ())
            if unknown := [name for name in given if name not in known]:
                raise BadArguments(f"{self.name} takes no argument {unknown[0]}. Leave it out.")
            return values
        if not isinstance(given, dict):
            raise BadArguments("the arguments must be a JSON object")
        if missing := [name for name in self.schema.get("required", ()) if name not in given]:
            raise BadArguments(f"{missing[0]}: Field required")
        if fixed := sorted(self._fixed & given.keys()):
            raise BadArguments(f"{self.name} takes no argument {fixed[0]}. Leave it out.")
        return given


class BadArguments(ValueError):
    """What a model wrote does not fit the tool's parameters."""


def as_json(arguments: dict[str, Any]) -> Any:
    return to_jsonable_python(arguments, fallback=str, bytes_mode="base64", inf_nan_mode="strings")


def values_of(arguments: BaseModel) -> dict[str, Any]:
    """Not `dict(arguments)`, which takes a parameter named `keys` for a method."""
    return dict(iter(arguments))


def _with_descriptions(docstring: str, schema: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Put what a docstring says of each parameter in the schema. A `Field(description=)` wins."""
    import docstring_parser

    try:
        parsed = docstring_parser.parse(docstring)
    except docstring_parser.ParseError:
        return docstring, schema
    properties = dict(schema["properties"])
    for param in parsed.params:
        for name in re.findall(r"\w+", param.arg_name):
            if name in properties and param.description:
                properties[name] = {"description": param.description} | properties[name]
    # The parser passes over what it does not know, so the section is taken out only if nothing follows it.
    last_words = parsed.params and (parsed.params[-1].description or "").split()
    if last_words and parsed.meta == parsed.params and docstring.split()[-len(last_words) :] == last_words:
        docstring = "\n\n".join(filter(None, [parsed.short_description, parsed.long_description]))
    return docstring, schema | {"properties": properties}


def _validated(cls: type[BaseModel], written: str, on_record: Any) -> dict[str, Any]:
    fresh = values_of(cls.model_validate_json(written))
    before = on_record and {name: value for name, value in on_record.items() if name in fresh}
    if before and before != as_json(fresh):
        with suppress(ValidationError):
            pinned = values_of(cls.model_validate_json(json.dumps(_filled(json.loads(written), before))))
            return pinned if as_json(pinned) == before else fresh
    return fresh


def _filled(written: Any, before: Any) -> Any:
    if isinstance(written, dict) and isinstance(before, dict):
        return before | {key: _filled(value, before.get(key)) for key, value in written.items()}
    if isinstance(written, list) and isinstance(before, list) and len(written) == len(before):
        return [_filled(*pair) for pair in zip(written, before, strict=True)]
    return written


def _without(fixed: set[str], schema: dict[str, Any] | None) -> dict[str, Any] | None:
    if not schema or not fixed:
        return schema
    properties = {name: one for name, one in schema.get("properties", {}).items() if name not in fixed}
    return schema | {
        "properties": properties,
        "required": [n for n in schema.get("required", []) if n not in fixed],
    }


def undeclared_tool(function: Callable[..., Any]) -> Tool:
    """A function that is passed as `tools=` to a model call. No gate stands before it, so it must only read."""
    if is_governed(function):
        name = getattr(getattr(function, "func", function), "__name__", type(function).__name__)
        raise AuthorityError(
            f"{name} is an effect, a promotion or needs confirming, so a model cannot call it "
            "as a tool here. Leave an action to the planner. List an @agent.tool in its step's decorator, "
            f"`@agent.action(tools=[{name}])`, and return a Loop."
        )
    tool = Tool(function)
    if tool.parameters and any(marked_types(tool.parameters, "")):
        raise AuthorityError(
            f"{tool.name} has a Vouched argument, which only the gate can check. Declare it with `@agent.tool`, list "
            f"it in its step's decorator, `@agent.action(tools=[{tool.name}])`, and return a Loop."
        )
    return tool


def tools_by_name(tools: Iterable[Tool]) -> dict[str, Tool]:
    """Under the names by which a model calls them. Raises `InputError` if one would hide another."""
    found: dict[str, Tool] = {}
    for tool in tools:
        name = name_for_models(tool.name)
        twin = found.setdefault(name, tool)
        if (twin.function, twin.name) != (tool.function, tool.name):
            raise InputError(
                f"The tools {twin.name} and {tool.name} have one name for a model, {name}. Rename one."
            )
    return found


def name_for_models(name: str) -> str:
    """Providers allow only letters, digits, hyphens and underscores, up to 64."""
    plain = re.sub(r"[^\w-]", "_", name, flags=re.ASCII)
    if len(plain) <= _LONGEST_NAME and name.isascii():
        return plain
    return f"{plain[: _LONGEST_NAME - 9]}_{digest(name)[:8]}"


def arguments_model(name: str, fields: Mapping[str, Any]) -> type[BaseModel]:
    for field in fields:
        if field.startswith("_") or (field.startswith("model_") and hasattr(BaseModel, field)):
            better = field.strip("_").removeprefix("model_")
            raise InputError(
                f"{name} has a parameter {field!r}, a name that pydantic keeps for itself. Rename it, to {better!r} "
                "for example."
            )
    config = ConfigDict(extra="forbid", protected_namespaces=())
    with warnings.catch_warnings():
        # Parameters such as `schema`, `json` and `copy` hide methods that are never called here.
        warnings.filterwarnings("ignore", "Field name .* shadows an attribute")
        model: type[BaseModel] = create_model(name, __config__=config, **fields)
    return model


def _every_parameter(name: str, function: Callable[..., Any], body: Any, fixed: set[str]) -> type[BaseModel]:
    try:
        hints = typing.get_type_hints(body, include_extras=True)
        fields: dict[str, Any] = {
            name: (hints[name], ... if parameter.default is parameter.empty else parameter.default)
            for name, parameter in inspect.signature(function).parameters.items()
            if name not in fixed
        }
        model = arguments_model(name, fields)
        refuse_grants(model, f"an argument of {name}")
        model.model_json_schema()
        return model
    except (KeyError, NameError, TypeError, AttributeError, PydanticUserError) as error:
        raise InputError(
            f"{function!r} cannot be a tool ({error!r}). Use a named function with typed parameters."
        ) from error


def refuse_grants(cls: type[BaseModel], what: str) -> None:
    if forged := next((inner for inner in nested_in(cls) if issubclass(inner, Approved | Denied)), None):
        raise AuthorityError(
            f"A model cannot write {forged.__name__} as {what}. Only a promotion can make one."
        )
