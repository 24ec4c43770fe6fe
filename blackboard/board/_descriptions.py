"""Values as a person must see them before agreeing to them: every field, and every class."""

import copy
import dataclasses
from collections import deque
from collections.abc import Mapping
from datetime import date, datetime, time
from typing import Any

from pydantic import BaseModel

from ._codec import Packed
from ._messages import File, Image
from ._payloads import CLASS_KEY


def describe_value(value: Any) -> str:
    """Like `repr`, except that no class can hide a field or word itself."""
    if type(value) in (Image, File):
        return repr(value)
    if isinstance(value, BaseModel):
        return _call(type(value).__name__, dict(value.__dict__, **(value.model_extra or {})))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return _call(
            type(value).__name__, {f.name: getattr(value, f.name) for f in dataclasses.fields(value)}
        )
    if isinstance(value, Mapping):
        return (
            "{"
            + ", ".join(f"{describe_value(key)}: {describe_value(item)}" for key, item in value.items())
            + "}"
        )
    if isinstance(value, set | frozenset):
        return "{" + ", ".join(sorted(map(describe_value, value))) + "}"
    if isinstance(value, list | tuple | deque):
        return "[" + ", ".join(map(describe_value, value)) + "]"
    if isinstance(value, date | time):
        zone = getattr(value.tzinfo, "key", None) if isinstance(value, datetime | time) else None
        return value.isoformat() + (f"[{zone}]" if zone else "")
    return repr(value)


def with_every_field(value: Any) -> Any:
    """With a dict in place of each model, so that no serializer has a say in its JSON."""
    if isinstance(value, BaseModel) and type(value) not in (Image, File):
        value = dict(value.__dict__, **(value.model_extra or {}))
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {key: with_every_field(item) for key, item in value.items()}
    if isinstance(value, list | tuple | deque):
        return list(map(with_every_field, value))
    return value


def _call(name: str, fields: Mapping[str, Any]) -> str:
    # The keys of a model that allows extra ones are anybody's text.
    parts = (
        f"{key if key.isidentifier() else repr(key)}={describe_value(item)}" for key, item in fields.items()
    )
    return f"{name}({', '.join(parts)})"


def data_with_classes(packed: Packed, declared: str | None = None) -> Any:
    """A stored value's JSON, in which an object names its class wherever the declared type allows several."""
    places = list(packed.get("nested", ()))
    if declared not in (None, packed["type"]):
        places.append(([], packed["type"]))
    data = copy.deepcopy(packed["data"]) if places else packed["data"]
    for path, name in places:
        inner = data
        for key in path:
            inner = inner[key]
        if isinstance(inner, dict):
            fields = dict(inner)
            inner.clear()
            inner.update({CLASS_KEY: name} | fields | {CLASS_KEY: name})
    return data
