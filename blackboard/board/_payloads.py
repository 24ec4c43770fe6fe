"""Turn what a person, a file or a webhook sent into a model, without changing or dropping any of it unnoticed."""

import dataclasses
import json
import re
from collections import deque
from collections.abc import Collection, Mapping
from decimal import Decimal
from typing import Any, Self, TypeVar

from pydantic import AliasChoices, BaseModel, RootModel, ValidationError

from ._errors import InputError, MigrationError
from ._registry import resolve
from ._types import nested_in

M = TypeVar("M", bound=BaseModel)
CLASS_KEY = "__class__"
"""Names an object's class in JSON, where the field's type allows more than one."""


class Number(float):
    """A number from a text that remembers its digits, so that a `Decimal` field gets exactly those."""

    digits: str

    def __new__(cls, digits: str) -> Self:
        number = super().__new__(cls, digits)
        number.digits = str(digits)
        return number


def parse_json(text: str | bytes, what: str) -> Any:
    """JSON text as data. `what` names the text in an error."""
    try:
        return json.loads(text, parse_float=Number, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{what} is not JSON: {error}. Fix it, or check your shell's quoting.") from error


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"the key {key!r} is given twice")
        found[key] = value
    return found


def validated(cls: type[M], payload: object, *, from_text: bool = False, with_classes: bool = False) -> M:
    """An instance of `cls`. With `from_text`, as on a command line, even a strict model takes "5" for 5.

    A subclass can open a route, so a payload may name classes only `with_classes`, as an approver's correction does.
    """
    if isinstance(payload, cls):
        return payload
    if isinstance(payload, BaseModel):
        raise InputError(f"Expected a {cls.__name__}, not a {type(payload).__name__}.")
    try:
        return _validated(cls, payload, from_text, nested_in(cls) if with_classes else [])
    except RecursionError as error:
        raise InputError(f"That {cls.__name__} is nested too deeply. Flatten it.") from error


def explain_invalid(error: ValidationError) -> str:
    return "; ".join(f"{'.'.join(map(str, e['loc'])) or 'value'}: {e['msg']}" for e in error.errors()[:10])


def _validated(cls: type[M], payload: Any, lax: bool, allowed: list[type[BaseModel]]) -> M:
    if allowed and isinstance(payload, dict) and CLASS_KEY in payload:
        cls = _chosen(payload[CLASS_KEY], [cls])
        payload = {key: item for key, item in payload.items() if key != CLASS_KEY}
    was_json = _is_json(payload)
    payload = _with_named_classes(payload, lax, allowed) if allowed else payload
    # JSON has no dates, so a strict model must take text for one even when parts were built beforehand.
    lax = lax or (was_json and not _is_json(payload))
    try:
        made = _build(cls, payload, lax)
        exact = _checked(payload, made, cls.__name__)
        return made if exact == payload else _build(cls, exact, lax)
    except ValidationError as error:
        if isinstance(payload, dict):
            _refuse_misspelling(payload, spellings(cls), (), cls.__name__)
        raise InputError(f"That is not a valid {cls.__name__}: {explain_invalid(error)}.") from error


def _build(cls: type[M], payload: Any, lax: bool) -> M:
    options: dict[str, Any] = {"by_name": True, "strict": False if lax else None}
    if _is_json(payload):
        return cls.model_validate_json(json.dumps(payload), **options)
    return cls.model_validate(payload, **options)


def _is_json(value: Any) -> bool:
    if type(value) is dict:
        return all(type(key) is str and _is_json(item) for key, item in value.items())
    if type(value) is list:
        return all(map(_is_json, value))
    return type(value) in (str, int, float, Number, bool, type(None))


def _chosen(name: object, allowed: list[type[M]]) -> type[M]:
    try:
        return resolve(str(name), *allowed)
    except MigrationError as error:
        known = ", ".join(cls.__name__ for cls in allowed)
        raise InputError(f"{CLASS_KEY} is {name!r}. Name one of these, or a subclass: {known}.") from error


def _with_named_classes(value: Any, lax: bool, allowed: list[type[BaseModel]]) -> Any:
    """Build each inner object that names its class. Only classes that the model's fields allow can be named."""
    if type(value) is list:
        return [_with_named_classes(item, lax, allowed) for item in value]
    if type(value) is not dict:
        return value
    if CLASS_KEY in value and len(allowed) > 1:
        cls = _chosen(value[CLASS_KEY], allowed)
        return _validated(cls, value, lax, [*allowed, *nested_in(cls)])
    return {key: _with_named_classes(item, lax, allowed) for key, item in value.items()}


def _checked(given: Any, made: Any, where: str) -> Any:
    """Go through a payload beside what was made of it. Returns it with the numbers of `Decimal` fields as text."""
    if isinstance(made, RootModel):
        made = made.root
    if isinstance(given, bool) and isinstance(made, int | float | Decimal) and not isinstance(made, bool):
        raise InputError(f"{where} is a number, not {json.dumps(given)}. Give a number.")
    if isinstance(given, Number) and isinstance(made, Decimal):
        return given.digits
    if isinstance(given, dict):
        parts = _parts(given, made, where)
        return {
            key: _checked(item, parts[key], f"{where}.{key}") if key in parts else item
            for key, item in given.items()
        }
    if isinstance(given, list) and isinstance(made, set | frozenset) and len(set(map(type, made))) == 1:
        made = [next(iter(made))] * len(given)
    if isinstance(given, list) and isinstance(made, list | tuple | deque) and len(given) == len(made):
        return [_checked(item, part, where) for item, part in zip(given, made, strict=True)]
    return given


def _parts(given: dict[Any, Any], made: Any, where: str) -> Mapping[Any, Any]:
    """What became of each of the payload's keys."""
    if isinstance(made, Mapping):
        in_order = len(given) == len(made) and given.keys() != made.keys()
        if in_order:
            return dict(zip(given, made.values(), strict=True))
        return made
    if isinstance(made, BaseModel):
        keys = spellings(type(made))
        filled = made.model_fields_set
        unknown = {key: None for key in given if key not in (made.model_extra or ())}
    elif dataclasses.is_dataclass(made):
        keys = {f.name: f.name for f in dataclasses.fields(made)}
        filled = set()
        unknown = given
    else:
        return {}
    _refuse_misspelling(unknown, keys, filled, where)
    return {key: getattr(made, keys[key]) for key in given if key in keys}


def spellings(cls: type[BaseModel]) -> dict[str, str]:
    """Each key that the model reads, with the name of its field."""
    found = {}
    for name, field in cls.model_fields.items():
        alias = field.validation_alias
        for key in (name, *(alias.choices if isinstance(alias, AliasChoices) else [alias])):
            if isinstance(key, str):
                found[key] = name
    return found


def _refuse_misspelling(
    given: Collection[Any], keys: Mapping[str, str], filled: Collection[str], where: str
) -> None:
    """A payload may carry more than the model reads, but not a misspelling of a field that it leaves out."""
    taken = {*filled, *(keys[key] for key in given if key in keys)}
    left_out = [key for key, name in keys.items() if name not in taken]
    for key in given:
        if key in keys or key == CLASS_KEY:
            continue
        for wanted in left_out:
            if _is_misspelt(str(key), wanted):
                raise InputError(f"{where} has no field {key!r}. Did you mean {wanted!r}?")


def _is_misspelt(key: str, wanted: str) -> bool:
    """`maxLines` and `max_lnies` misspell `max_lines`. `created_at` is another name than `created_by`."""
    typed = _words(key)
    meant = _words(wanted)
    if "".join(typed) == "".join(meant):
        return True
    if len(typed) != len(meant):
        return False
    different = [pair for pair in zip(typed, meant, strict=True) if pair[0] != pair[1]]
    return len(different) == 1 and _is_one_slip(*different[0])


def _words(key: str) -> list[str]:
    return [word.casefold() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+", key)]


def _is_one_slip(typed: str, meant: str) -> bool:
    """Whether one letter was added, dropped or changed, or two neighbours were swapped."""
    longest = max(len(typed), len(meant))
    if longest < 3 or meant.isdigit():
        return False
    while typed and typed[:1] == meant[:1]:
        typed = typed[1:]
        meant = meant[1:]
    while typed and typed[-1:] == meant[-1:]:
        typed = typed[:-1]
        meant = meant[:-1]
    if len(typed) == len(meant) == 1:
        # Short words that differ so are mostly both real, as `date`, `data` and `rate` are.
        return longest > 4
    return len(typed) + len(meant) == 1 or (len(typed) == 2 and typed == meant[::-1])
