"""A call's arguments, as its guards get them and as a person is shown them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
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
    with_every_field,
)
from ...tools import as_json
from .._calls import Call, readable

_NOTES = ("exact", "unset")


@dataclass
class Arguments:
    """What a call will get, as today's classes read it, defaults and all."""

    values: dict[str, Any] = field(default_factory=dict)
    """As its guards get them."""
    data: dict[str, Any] = field(default_factory=dict)
    """As JSON, for the journal and for requests."""
    lines: list[str] = field(default_factory=list)
    pins: dict[str, Any] = field(default_factory=dict)
    """By fact or memory id, what differs from its stored form. The step gets these, so no default is made twice."""
    advice: dict[str, Any] = field(default_factory=dict)
    """For a tool, its advice parameters as JSON. A person is shown them, though the model did not write them."""
    notes: dict[str, Any] = field(default_factory=dict)
    """For an action, by name, what a stored value has beside its JSON. A correction keeps that."""
    is_written: bool = False
    """A model wrote them. A value from the board has proved that its JSON is all of it."""

    @property
    def unmasked(self) -> dict[str, Any] | None:
        """Their own fields as JSON, if a serializer or `exclude=` makes `data` say something else."""
        own: dict[str, Any] = as_json({name: with_every_field(value) for name, value in self.values.items()})
        if self.is_written and any(own[name] != self.data[name] for name in own):
            return self.shown_data | own
        return None

    @property
    def shown_data(self) -> dict[str, Any]:
        return self.data | self.advice

    @property
    def shown(self) -> str:
        return "\n".join(self.lines)


def tool_arguments(call: Call, written: Mapping[str, Any], known: Classes) -> Arguments:
    """What the model wrote, and the `Approved` values that the tool takes from the board."""
    values = dict(written)
    for param in call.spec.params:
        if entry := call.entries.get(param.fact):
            values[param.name] = gate.value_of(entry, param.cls, known)
    advice = {
        param.name: [
            value
            for one in (call.advice or {}).get(param.key, ())
            if (value := readable(one, param)) is not None
        ]
        for param in call.spec.params
        if param.kind is Kind.ADVICE
    }
    lines = [
        f"{name if name.isidentifier() else repr(name)} = {describe_value(value)}"
        for name, value in (values | advice).items()
    ]
    return Arguments(dict(written), as_json(values), lines, advice=as_json(advice), is_written=True)


def action_arguments(call: Call, known: Classes, item: int | None = None) -> Arguments:
    """An action's arguments. With no `item`, an `Each` parameter has its whole list."""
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
            shown.values[param.name] = value
            _pin(shown, param.fact, entry.value, _add(shown, param, value))
        elif param.fact:
            _add(shown, param, param.default)
    return shown


def _add(shown: Arguments, param: Param, value: Any) -> Any:
    """Returns the value as it would be stored."""
    declared = stored_name(param.cls)
    many = isinstance(value, list)
    try:
        packs = [_packed(one) for one in (value if many else [value])]
        data = [one and data_with_classes(one, declared) for one in packs]
    except InputError:
        # Only a parameter's default can be something that the board would refuse.
        packs = [None]
        data = [describe_value(value)]
        many = False
    shown.data[param.name] = data if many else data[0]
    if not many and packs[0] and (notes := {key: part for key, part in packs[0].items() if key in _NOTES}):
        shown.notes[param.name] = notes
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


def apply_pins(call: Call, pins: Mapping[str, Any]) -> None:
    for fact in call.entries.keys() & pins.keys():
        call.entries[fact] = replace(call.entries[fact], value=pins[fact])
    for found in (call.advice or {}).values():
        found[:] = [replace(one, packed=pins.get(one.id, one.packed)) for one in found]
