"""A step's arguments, as a person is shown them."""

from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

from ... import gate
from ...actions import Kind, Param
from ...board import (
    Classes,
    InputError,
    Packed,
    data_with_classes,
    describe_value,
    pack,
    same_value,
    stored_name,
)
from .._calls import Call, readable


@dataclass
class Arguments:
    """A step's arguments as today's classes read them, defaults and all."""

    data: dict[str, Any] = field(default_factory=dict)
    lines: list[str] = field(default_factory=list)
    pins: dict[str, Any] = field(default_factory=dict)
    """By fact or memory id, what differs from its stored form. The step gets these, so no default is made twice."""

    @property
    def content(self) -> dict[str, Any]:
        return {"arguments": self.data, "shown": "\n".join(self.lines)}


def arguments_shown(call: Call, known: Classes, item: int | None = None) -> Arguments:
    shown = Arguments()
    for param in call.spec.params:
        if param.kind is Kind.ADVICE:
            records = (call.advice or {}).get(param.key, [])
            read = [(one, value) for one in records if (value := readable(one, param)) is not None]
            _add(shown, param, [value for _, value in read])
            for record, value in read:
                _pin(shown, record.id, record.packed, pack(value))
        elif entry := call.entries.get(param.fact):
            value = gate.value_of(entry, param.cls, known, item if param.kind is Kind.EACH else None)
            _pin(shown, param.fact, entry.value, _add(shown, param, value))
        elif param.fact:
            _add(shown, param, param.default)
    return shown


def _add(shown: Arguments, param: Param, value: Any) -> Any:
    """Returns the value as it would be stored."""
    declared, many = stored_name(param.cls), isinstance(value, list)
    try:
        packs = [_packed(one) for one in (value if many else [value])]
        data = [one and data_with_classes(one, declared) for one in packs]
    except InputError:
        # Only a parameter's default can be something that the board would refuse.
        packs, data, many = [None], [describe_value(value)], False
    shown.data[param.name] = data if many else data[0]
    shown.lines.append(f"{param.name} = {describe_value(value)}")
    return packs if many else packs[0]


def _packed(value: Any) -> Packed | None:
    if not isinstance(value, BaseModel | None):
        raise InputError("A default that is no model cannot be stored.")
    return None if value is None else pack(value, granted=True)


def _pin(shown: Arguments, key: str, stored: Any, read: Any) -> None:
    if isinstance(stored, list) == isinstance(read, list) and read is not None:
        pairs = zip(stored, read, strict=True) if isinstance(read, list) else [(stored, read)]
        if not all(same_value(*pair) for pair in pairs):
            shown.pins[key] = read
