"""What JSON alone would change: time zones, binary data, a deque's `maxlen`, and tuples and enums in untyped fields.

Each such value gets a note beside the JSON, from which it is rebuilt before its model is validated.
"""

import base64
import copy
import dataclasses
import enum
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, time, timedelta, timezone
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import BaseModel

from ._types import home_of, with_subclasses

Note = list[Any]


def note_for(value: Any, data: Any) -> Note | None:
    """How to get `value` back from `data`, its JSON form, if it is one of these kinds."""
    if isinstance(value, datetime | time) and isinstance(data, str) and (zone := zone_of(value)):
        return ["time" if isinstance(value, time) else "datetime", *zone]
    if isinstance(value, bytes) and _is_binary(value) and data == base64.b64encode(value).decode():
        return ["bytes"]
    if isinstance(value, enum.Enum) and value == data:
        return ["enum", home_of(type(value))]
    if isinstance(value, deque) and value.maxlen is not None and isinstance(data, list):
        return ["deque", value.maxlen]
    if isinstance(value, tuple) and isinstance(data, list):
        return ["tuple"]
    return None


def rebuilt(data: Any, note: Note) -> Any:
    match note:
        case ["bytes"]:
            return base64.b64decode(data)
        case ["deque", maxlen]:
            return deque(data, maxlen)
        case ["tuple"]:
            return tuple(data)
        case ["enum", home]:
            return next((cls(data) for cls in with_subclasses(enum.Enum) if home_of(cls) == home), data)
    kind, key, name, fold = note
    parsed = (time if kind == "time" else datetime).fromisoformat(data)
    if key:
        return parsed.replace(tzinfo=ZoneInfo(key), fold=fold)
    offset = parsed.utcoffset()
    return parsed.replace(
        tzinfo=timezone(offset, name) if name and offset is not None else parsed.tzinfo, fold=fold
    )


def rebuild_in(data: Any, parts: Iterable[tuple[Sequence[str | int], Callable[[Any], Any]]]) -> Any:
    """A copy of JSON data, with what lies at each path put through its function, the innermost first."""
    root = [copy.deepcopy(data)]
    for path, rebuild in sorted(parts, key=lambda part: -len(part[0])):
        holder: Any = root
        *way, last = 0, *path
        for key in way:
            holder = holder[key]
        holder[last] = rebuild(holder[last])
    return root[0]


def zone_of(value: datetime | time) -> tuple[str | None, str | None, int] | None:
    """The zone's key, a fixed offset's name, and the fold; or None if the ISO text says it all."""
    zone = value.tzinfo
    key = None
    name = None
    if isinstance(zone, ZoneInfo) and zone.key:
        key = zone.key
    elif isinstance(value, datetime) and _changes_offset(value):
        raise ValueError(f"the time zone {zone!r} has no name to store, so use zoneinfo.ZoneInfo")
    elif isinstance(zone, timezone) and not zone.tzname(None).startswith("UTC"):
        name = zone.tzname(None)
    return (key, name, value.fold) if key or name or value.fold else None


def _changes_offset(value: datetime) -> bool:
    step = timedelta(days=91 if value.year < 9000 else -91)
    return any((value + n * step).utcoffset() != value.utcoffset() for n in (1, 2, 3))


def _is_binary(value: bytes) -> bool:
    try:
        value.decode()
    except UnicodeDecodeError:
        return True
    return False


def with_binary_as_text(value: Any) -> Any:
    """A copy in which bytes that are not UTF-8 are Base64, since pydantic would refuse to dump them."""
    if isinstance(value, bytes):
        return base64.b64encode(value) if _is_binary(value) else value
    if isinstance(value, BaseModel):
        if value.model_config.get("ser_json_bytes", "utf8") != "utf8" or hasattr(value, "__is_attachment__"):
            return value
        return value.model_copy(update={name: with_binary_as_text(item) for name, item in value})
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        twin = copy.copy(value)
        for field in dataclasses.fields(value):
            object.__setattr__(twin, field.name, with_binary_as_text(getattr(value, field.name)))
        return twin
    if isinstance(value, dict):
        return {key: with_binary_as_text(item) for key, item in value.items()}
    if isinstance(value, list | tuple | deque):
        items = map(with_binary_as_text, value)
        return tuple(items) if isinstance(value, tuple) else type(value)(items)
    return value
