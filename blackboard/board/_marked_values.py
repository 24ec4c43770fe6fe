"""Find what `Vouched` marks: in a type, and in a value of that type."""

import dataclasses
import typing
from collections.abc import Iterator, Mapping
from contextlib import suppress
from enum import Enum
from typing import Annotated, Any, get_args, get_origin

from pydantic import BaseModel, PydanticUserError, TypeAdapter
from typing_extensions import is_typeddict

from ._markers import Mark
from ._types import is_model


def marked_types(hint: Any, path: str, seen: tuple[Any, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Each place in a type that is marked, as its path and the type there."""
    if _is_marked(hint):
        yield path, get_args(hint)[0]
    elif hint not in seen:
        for inner in _arguments(hint):
            yield from marked_types(inner, path, (*seen, hint))
        for name, (inner, _) in _fields(hint).items():
            yield from marked_types(inner, f"{path}.{name}", (*seen, hint))


def is_text(hint: Any) -> bool:
    """Whether a model writes it as a string or a list of strings, or leaves it out."""

    def only_strings(schema: Any) -> bool:
        if "anyOf" in schema:
            return all(map(only_strings, schema["anyOf"]))
        if schema.get("type") == "array":
            return only_strings(schema.get("items", {}))
        return schema.get("type") in ("string", "null")

    with suppress(PydanticUserError):
        return only_strings(TypeAdapter(hint).json_schema())
    return False


def marked_values(hint: Any, value: Any, path: str) -> Iterator[tuple[str, str]]:
    """Each marked string in a value, with its path. An empty one says nothing, and a default is the developer's."""
    if _is_marked(hint):
        yield from ((path, text) for text in _strings(value) if text)
        return
    for inner in _arguments(hint):
        for item in _items(hint, value):
            yield from marked_values(inner, item, path)
    if _arguments(hint) and not _fields(get_origin(hint)):
        return
    is_an_object = isinstance(value, BaseModel) or dataclasses.is_dataclass(value)
    for name, (inner, default) in _fields(type(value) if is_an_object else hint).items():
        if is_an_object:
            item = getattr(value, name)
        else:
            item = value.get(name) if isinstance(value, Mapping) else None
        if item is not None and not (isinstance(item, str | list) and item == default):
            yield from marked_values(inner, item, f"{path}.{name}")


def _is_marked(hint: Any) -> bool:
    return get_origin(hint) is Annotated and Mark.VOUCHED in get_args(hint)[1:]


def _arguments(hint: Any) -> tuple[Any, ...]:
    if type(hint).__name__ == "TypeAliasType":
        return (hint.__value__,)
    if get_origin(hint) is Annotated:
        return get_args(hint)[:1]
    return get_args(hint)


def _items(hint: Any, value: Any) -> list[Any]:
    """What a generic type's arguments describe: a container's items, or for a union the value itself."""
    origin = get_origin(hint)
    if isinstance(origin, type) and issubclass(origin, Mapping):
        return [*value, *value.values()] if isinstance(value, Mapping) else []
    if isinstance(origin, type) and issubclass(origin, typing.Iterable):
        return list(value) if isinstance(value, typing.Iterable) and not isinstance(value, str) else []
    return [value]


def _fields(cls: Any) -> dict[str, tuple[Any, Any]]:
    """By name, each field's type and default."""
    if is_model(cls, BaseModel):
        return {name: (field.rebuild_annotation(), field.default) for name, field in cls.model_fields.items()}
    if isinstance(cls, type) and (dataclasses.is_dataclass(cls) or is_typeddict(cls)):
        with suppress(NameError):
            hints = typing.get_type_hints(cls, include_extras=True)
            return {name: (hint, getattr(cls, name, None)) for name, hint in hints.items()}
    return {}


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, list | tuple | set | frozenset):
        for item in value:
            yield from _strings(item)
    elif value is not None:
        yield str(value.value if isinstance(value, Enum) else value)
