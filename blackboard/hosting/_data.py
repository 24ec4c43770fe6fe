"""Runs and records as JSON data, and a run's inputs from it."""

import dataclasses
import enum
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

from pydantic import BaseModel, PydanticUserError
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import PydanticSerializationError

from ..actions import Graph, Param
from ..board import InputError, Message, Record, parse_json, validated, with_binary_as_text
from ..history import Run, state_of
from ..runtime._outcomes import Status


class BadInput(InputError):
    """One of a run's inputs does not fit its class. `fact` says which."""

    def __init__(self, message: str, fact: str) -> None:
        super().__init__(message)
        self.fact = fact


def plain(value: Any) -> Any:
    if isinstance(value, Run):
        return _run(value)
    if isinstance(value, BaseModel):
        return with_binary_as_text(value).model_dump(mode="json")
    if dataclasses.is_dataclass(value):
        data = {
            field.name: plain(getattr(value, field.name)) for field in dataclasses.fields(value) if field.repr
        }
        if isinstance(value, Record):
            data |= {
                "speakers": list(value.speakers),
                "path": value.path,
                "value": value.packed and value.packed["data"],
            }
        return data
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, enum.Enum):
        return value.name
    return value.isoformat() if isinstance(value, datetime) else value


def _run(run: Run) -> dict[str, Any]:
    stored = [entry.value for entry in state_of(run).result] if run.status is Status.DONE else []
    made = list(map(stored_data, stored))
    return {
        "id": run.id,
        "agent": run.agent,
        "scope": run.scope,
        "status": run.status.name,
        "reason": run.reason,
        "wakes_at": plain(run.wakes_at),
        "actions": run.actions,
        "result": made if len(made) > 1 else made[0] if made else None,
        "advised": run.advised,
        "advice_authority": plain(run.advice_authority),
        "error": run.error and str(run.error),
        "usage": plain(run.usage),
    }


def inputs_from(graph: Graph, data: Any, settings: Mapping[str, str]) -> tuple[list[Any], dict[str, Any]]:
    """Positional and named inputs. A key is an input's type, or a field that one input alone has."""
    if not isinstance(data, dict):
        raise InputError('The input must be a JSON object, such as {"field": "value"}.')
    params = {param.fact: param for param in graph.inputs}
    groups: dict[str, Any] = {}
    if len(params) == 1 and not data.keys() & params.keys():
        groups = dict.fromkeys(params, data) if data else {}
    else:
        for key, value in data.items():
            _place(groups, _path(params, [key]), value)
    for key, text in settings.items():
        path = _path(params, key.split("."))
        _place(groups, path, _setting(params[path[0]], path[1:], text))
    values = {params[name]: _value(params[name], given, bool(settings)) for name, given in groups.items()}
    return [v for p, v in values.items() if not p.slot], {p.slot: v for p, v in values.items() if p.slot}


def _path(params: Mapping[str, Param], parts: list[str]) -> list[str]:
    if parts[0] in params:
        return parts
    owners = [name for name, param in params.items() if parts[0] in _fields(param) and not param.many]
    if len(owners) > 1:
        raise InputError(f"Several inputs have a field {parts[0]!r}. Write {owners[0]}.{parts[0]}.")
    if not owners:
        known = "; ".join(f"{name}({', '.join(param.cls.model_fields)})" for name, param in params.items())
        raise InputError(f"No input has a field {parts[0]!r}. The inputs are: {known or 'none'}.")
    return [owners[0], *parts]


def _fields(param: Param) -> set[str]:
    return {*param.cls.model_fields, *(["text"] if issubclass(param.cls, Message) else [])}


def _place(groups: dict[str, Any], path: list[str], value: Any) -> None:
    for key in path[:-1]:
        groups = groups.setdefault(key, {})
        if not isinstance(groups, dict):
            raise InputError(f"{key} is given both as a value and by its parts. Give it once.")
    groups[path[-1]] = value


def _setting(param: Param, path: list[str], text: str) -> Any:
    """Text stays text, except that a list or an object is read as JSON where the field is not a string."""
    field = param.cls.model_fields.get(path[0]) if path else None
    if path and path[0] not in _fields(param):
        raise InputError(
            f"{param.fact} has no field {path[0]!r}. It has: {', '.join(param.cls.model_fields)}."
        )
    textual = len(path) == 1 and (field is None or field.annotation in (str, str | None))
    if text.startswith(("[", "{")) and not textual:
        return parse_json(text, ".".join(path) or param.fact)
    return text


def _value(param: Param, given: Any, from_text: bool) -> Any:
    if param.many != isinstance(given, list):
        raise InputError(f"{param.fact} must be a JSON {'list' if param.many else 'object'}.")
    try:
        if param.many:
            return [validated(param.cls, item, from_text=from_text) for item in given]
        return validated(param.cls, given, from_text=from_text)
    except InputError as error:
        raise BadInput(str(error), param.fact) from error


def schema_of(
    cls: type[BaseModel], maker: type[GenerateJsonSchema] = GenerateJsonSchema
) -> dict[str, Any] | None:
    try:
        return cls.model_json_schema(by_alias=False, schema_generator=maker)
    except PydanticUserError:
        return None


class _ForForms(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        """A title is then always the developer's own."""
        return False

    def decimal_schema(self, schema: Any) -> dict[str, Any]:
        """As text it keeps its digits."""
        as_number = super().decimal_schema(schema).get("anyOf", [{}])[0]
        return {**as_number, "type": "string", "format": "decimal"}

    def default_schema(self, schema: Any) -> dict[str, Any]:
        """What a `default_factory` makes is shown, and is then sent like anything typed."""
        made = super().default_schema(schema)
        if "default_factory" in schema and not schema.get("default_factory_takes_data"):
            with suppress(PydanticSerializationError):
                return made | {"x-start": self.encode_default(schema["default_factory"]())}
        return made


def form_schema(cls: type[BaseModel]) -> dict[str, Any] | None:
    """Like `schema_of`, with what a form needs to show."""
    return schema_of(cls, _ForForms)


def stored_data(value: Any) -> Any:
    """A stored value, or a list of them, as JSON data."""
    if isinstance(value, list):
        return [one["data"] for one in value]
    return value and value["data"]
