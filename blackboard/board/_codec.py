"""Values to JSON and back, exactly and the same in every process."""

import dataclasses
import hashlib
import json
import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime, time
from enum import Enum
from functools import partial
from typing import Any, NotRequired, TypedDict, TypeVar

from pydantic import BaseModel, RootModel, Secret, SecretBytes, SecretStr, ValidationError

from ._errors import AuthorityError, InputError, MigrationError
from ._exact import Note, note_for, rebuild_in, rebuilt, with_binary_as_text, zone_of
from ._flat import flat_data, flat_fields
from ._payloads import explain_invalid
from ._registry import named, resolve
from ._types import home_of, models_in, nested_in, stored_name
from ._values import Approved, Denied

M = TypeVar("M", bound=BaseModel)
MAX_VALUE = 16_000_000
MAX_WITH_ATTACHMENTS = 100_000_000
DATA_URL = re.compile(r'"data:([\w/+.-]+);base64,([A-Za-z0-9+/=]{4,})"', re.ASCII)
"""An attachment, in JSON text."""
_PLAIN = frozenset({str, int, float, bool, type(None)})
_FROM_THE_GATE = (Approved, Denied)
_FLAT_PARTS = frozenset({"type", "data", "homes", "unset"})
_Path = list[str | int]
Classes = Mapping[str, type[BaseModel]]
FORGOTTEN = "[forgotten]"
"""What stands in place of the words of a memory that was erased."""


class Packed(TypedDict):
    """A value as it is stored. Everything but the JSON lies outside `data`, so no payload can choose a class."""

    type: str
    data: Any
    nested: NotRequired[list[tuple[_Path, str]]]
    """The class at each path where the field's type does not settle it."""
    homes: NotRequired[list[str]]
    """Where its own class, and then each of those, was defined."""
    exact: NotRequired[list[tuple[_Path, Note]]]
    """How to rebuild what JSON alone would change."""
    unset: NotRequired[list[list[str]]]
    """For each model in it, the fields that were left to their defaults."""


@dataclasses.dataclass
class _Found:
    """What a walk through a value collects."""

    classes: list[tuple[_Path, type[BaseModel]]] = dataclasses.field(default_factory=list)
    notes: list[tuple[_Path, Note]] = dataclasses.field(default_factory=list)


to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_canonical = json.JSONEncoder(separators=(",", ":"), check_circular=False, sort_keys=True).encode


def digest(*parts: object) -> str:
    return hashlib.sha256(_canonical(parts).encode()).hexdigest()


def comparable(packed: Packed) -> Packed:
    """What a step would get, without how it was built or where its classes live. Equal values have equal ones."""
    kept = packed.copy()
    kept.pop("homes", None)
    kept.pop("unset", None)
    return kept


def same_value(first: Packed, second: Packed) -> bool:
    """Compared as JSON text, in which 1, 1.0 and true differ and NaN equals itself."""
    return digest(comparable(first)) == digest(comparable(second))


def pack(value: BaseModel, *, granted: bool = False) -> Packed:
    """Encode a value, and prove that it reads back the same. Only the gate passes `granted`."""
    cls = type(value)
    if (granted or not isinstance(value, _FROM_THE_GATE)) and (flat := _encode_flat(value)):
        return flat
    try:
        if not granted:
            _refuse_forgery(value)
        packed, found = _encode(value)
        text = to_json(packed)
        if len(text) > MAX_VALUE:
            _check_size(text)
        # Tuples and enums need their notes only in untyped fields, which shows in a first try without.
        if any(note[0] not in ("tuple", "enum") for _, note in found.notes):
            packed["exact"] = found.notes
        copy = _decode(packed, cls, granted)
        change = _change(value, copy, cls.__name__)
        if change and found.notes and "exact" not in packed:
            packed["exact"] = found.notes
            copy = _decode(packed, cls, granted)
            change = _change(value, copy, cls.__name__)
        if change:
            raise ValueError(f"{change}, so give that field one exact type")
        if to_json(_encode(copy)[0]) != text:
            raise ValueError("a validator or serializer changes it each time it is read")
    except AuthorityError:
        raise
    except Exception as error:
        cause = _cause(error)
        raise InputError(
            f"This {cls.__name__} cannot be stored: {cause}. Keep its fields to data that survives "
            "JSON; pass files by path, and clients and secrets as Injected services."
        ) from error
    return packed


def unpack(packed: Packed, base: type[M], known: Classes | None = None, *, granted: bool = False) -> M:
    """A fresh copy of a stored value, as `base` or the subclass that it was. `known` is the agent's registry.

    Unless the gate made the value, and `granted` says so, no part of it may come back as an `Approved` class.
    """
    home = packed["homes"][0] if "homes" in packed else None
    cls = base if issubclass(base, Denied) else resolve(packed["type"], base, home=home, known=known)
    try:
        if (
            flat_fields(cls) is not None
            and packed.keys() <= _FLAT_PARTS
            and not issubclass(cls, _FROM_THE_GATE)
        ):
            return _with_unset(cls.model_validate(packed["data"], extra="forbid"), packed)
        return _decode(packed, cls, granted)
    except MigrationError:
        raise
    except AuthorityError as error:
        raise MigrationError(
            f"A stored {packed['type']} has no grant behind it, and its class now needs one: {error} "
            "Cancel the run that holds it, and start a new one."
        ) from error
    except Exception as error:
        if FORGOTTEN in to_json(packed):
            raise MigrationError(
                f"A stored {packed['type']} cannot be read, since some of its words were erased on request."
            ) from None
        raise MigrationError(
            f"A stored {packed['type']} no longer fits its class: {_cause(error)}. Give a new "
            'field a default, or convert the old data in a @model_validator(mode="before").'
        ) from error


def class_of(packed: Packed) -> type[BaseModel]:
    """A stored value's class, for a reader that has not met the agent: where it was defined, or the one that fits."""
    home = packed["homes"][0] if "homes" in packed else None
    found = named(packed["type"], [BaseModel])
    if len(found) > 1 and all(home_of(cls) != home for cls in found):
        fitting = [cls for cls in found if _fits(packed, cls)]
        if len(fitting) == 1:
            return fitting[0]
    return resolve(packed["type"], BaseModel, home=home)


def _fits(packed: Packed, cls: type[BaseModel]) -> bool:
    try:
        return same_value(_encode(unpack(packed, cls, granted=True))[0], packed)
    except MigrationError:
        return False


def _check_size(text: str) -> None:
    if len(text) > MAX_WITH_ATTACHMENTS:
        raise ValueError(
            f"it takes {len(text):,} bytes with its attachments, over the limit of {MAX_WITH_ATTACHMENTS:,}"
        )
    if (size := len(DATA_URL.sub("", text))) > MAX_VALUE:
        raise ValueError(f"it takes {size:,} bytes, over the limit of {MAX_VALUE:,}")


def _cause(error: Exception) -> str:
    if isinstance(error, ValidationError):
        return explain_invalid(error)
    if isinstance(error, ValueError):
        return str(error)
    return f"reading it back raised {error!r}"


def _encode(value: BaseModel) -> tuple[Packed, _Found]:
    try:
        data = _dump(value)
    except ValueError:
        data = _dump(with_binary_as_text(value))
    found = _Found()
    packed = Packed(type=stored_name(type(value)), data=_walk_fields(value, data, [], found))
    if found.classes:
        packed["nested"] = [(path, stored_name(cls)) for path, cls in found.classes]
    packed["homes"] = [home_of(type(value)), *(home_of(cls) for _, cls in found.classes)]
    unset = [sorted(type(model).model_fields.keys() - model.model_fields_set) for model in _models(value)]
    if any(unset):
        packed["unset"] = unset
    return packed, found


def _encode_flat(value: BaseModel) -> Packed | None:
    if (data := flat_data(value)) is None:
        return None
    # Escaping makes a character up to twelve. Near the limit, the full encoding measures the size.
    if (
        sum(12 * len(item if type(item) is str else repr(item)) + 100 for item in data.values())
        > MAX_VALUE // 2
    ):
        return None
    packed = Packed(type=stored_name(type(value)), data=data, homes=[home_of(type(value))])
    if len(value.model_fields_set) < len(data):
        packed["unset"] = [sorted(data.keys() - value.model_fields_set)]
    return packed


def _dump(value: BaseModel) -> Any:
    return value.model_dump(
        mode="json", by_alias=False, round_trip=True, polymorphic_serialization=True, warnings=False
    )


def _refuse_forgery(value: BaseModel) -> None:
    for part in parts_of(value):
        if isinstance(part, _FROM_THE_GATE):
            raise AuthorityError(
                f"A {type(part).__name__} comes only from the gate, not from an input, a result or a field of "
                "one. Return it from an @agent.promotion, or copy the fields you need into an ordinary type."
            )


def parts_of(value: Any) -> Iterator[Any]:
    """The value, and everything inside it that is not a plain number, text or None."""
    yield value
    inner: Iterable[Any] = ()
    if isinstance(value, BaseModel):
        inner = (*value.__dict__.values(), *(value.model_extra or {}).values())
    elif isinstance(value, Mapping):
        inner = value.values()
    elif isinstance(value, list | tuple | set | frozenset | deque):
        inner = value
    elif dataclasses.is_dataclass(value):
        inner = (getattr(value, field.name) for field in dataclasses.fields(value))
    for item in inner:
        if type(item) not in _PLAIN:
            yield from parts_of(item)


def _walk_fields(model: BaseModel, data: Any, path: _Path, found: _Found) -> Any:
    fields = type(model).model_fields
    if isinstance(model, RootModel):
        return _walk(model.root, data, fields["root"].annotation, path, found)
    for name, value in (*model.__dict__.items(), *(model.model_extra or {}).items()):
        field = fields.get(name)
        if field and field.exclude and value != field.get_default(call_default_factory=True):
            raise ValueError(f"its field {name} has exclude=True, so it would be lost")
        if type(value) not in _PLAIN:
            kept = isinstance(data, dict) and name in data
            hint = field.annotation if field else Any
            walked = _walk(
                value, data[name] if kept else None, hint, [*path, name], found if kept else _Found()
            )
            if kept:
                data[name] = walked
    return data


def _walk(value: Any, data: Any, hint: Any, path: _Path, found: _Found) -> Any:
    """Go through a value beside its dump: sort sets, note subclasses, and find what must not be stored."""
    if type(value) in _PLAIN:
        return data
    if isinstance(value, BaseModel):
        if list(models_in(hint)) != [type(value)]:
            found.classes.append((path, type(value)))
        return _walk_fields(value, data, path, found)
    if isinstance(value, Secret | SecretStr | SecretBytes):
        raise ValueError(f"{'.'.join(map(str, path))} is a secret")
    if note := note_for(value, data):
        found.notes.append((path, note))
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        if isinstance(data, dict) and len(data) == len(value):
            pairs = zip(value.values(), data.items(), strict=True)
            return {key: _walk(item, dumped, hint, [*path, key], found) for item, (key, dumped) in pairs}
        value = list(value.values())
    if not isinstance(value, list | tuple | set | frozenset | deque):
        return data
    if not isinstance(data, list) or len(data) != len(value):
        for item in value:
            _walk(item, None, hint, path, _Found())
        return data
    items: Sequence[tuple[Any, Any]] = list(zip(value, data, strict=True))
    if isinstance(value, set | frozenset):
        items = sorted(items, key=lambda pair: to_json(_walk(pair[0], pair[1], hint, path, _Found())))
    return [_walk(item, dumped, hint, [*path, n], found) for n, (item, dumped) in enumerate(items)]


def _decode(packed: Packed, cls: type[M], granted: bool) -> M:
    value = _build(cls, packed)
    if not granted:
        _refuse_forgery(value)
    return _with_unset(value, packed)


def _with_unset(value: M, packed: Packed) -> M:
    if "unset" in packed:
        # Or `exclude_unset` would send a default as if it had been chosen.
        for model, names in zip(_models(value), packed["unset"], strict=False):
            model.model_fields_set.difference_update(names)
    return value


def _models(value: Any) -> Iterator[BaseModel]:
    if isinstance(value, BaseModel):
        yield value
        value = {name: getattr(value, name) for name in type(value).model_fields}
    if isinstance(value, Mapping):
        value = list(value.values())
    for item in value if isinstance(value, list | tuple) else ():
        if type(item) not in _PLAIN:
            yield from _models(item)


def _change(was: Any, now: Any, where: str) -> str | None:
    """Where a copy differs in kind from its original. Their JSON is compared apart from this."""
    pairs: Iterable[tuple[Any, Any, str]] = ()
    if type(was) in _PLAIN and type(was) is type(now):
        return None
    if isinstance(was, deque) and isinstance(now, deque) and was.maxlen != now.maxlen:
        return f"{where} would lose its maxlen"
    if isinstance(was, defaultdict) and isinstance(now, defaultdict) and _default(was) != _default(now):
        return f"{where} would lose its default_factory"
    if isinstance(was, BaseModel) and type(was) is type(now):
        pairs = ((getattr(was, name), getattr(now, name), f"{where}.{name}") for name in was.model_fields_set)
    elif dataclasses.is_dataclass(was) and type(was) is type(now):
        pairs = (
            (getattr(was, f.name), getattr(now, f.name), f"{where}.{f.name}") for f in dataclasses.fields(was)
        )
    elif isinstance(was, Mapping) and isinstance(now, Mapping):
        pairs = ((list(was), list(now), f"a key of {where}"), (list(was.values()), list(now.values()), where))
    elif any(isinstance(was, kind) and isinstance(now, kind) for kind in (list, tuple, deque)):
        pairs = ((a, b, where) for a, b in zip(was, now, strict=False))
    elif (
        isinstance(was, datetime | time) and isinstance(now, datetime | time) and zone_of(was) != zone_of(now)
    ):
        return f"{where} would lose its time zone"
    elif type(was) is not type(now) and (was != now or isinstance(was, Enum)):
        return f"{where} would come back as {type(now).__name__} instead of {type(was).__name__}"
    return next(filter(None, (_change(*pair) for pair in pairs)), None)


def _default(mapping: defaultdict[Any, Any]) -> object:
    return mapping.default_factory and mapping.default_factory()


def _build(cls: type[M], packed: Packed) -> M:
    # A field that was removed is an error, since dropping it would lose data without a word.
    extra: Any = None if _has_open_part(cls) else "forbid"
    options: dict[str, Any] = {"by_name": True, "by_alias": False, "strict": False}
    if "nested" not in packed and "exact" not in packed:
        return cls.model_validate_json(to_json(packed["data"]), extra=extra, **options)
    homes: Sequence[str | None] = packed.get("homes", [])[1:] or (None,) * len(packed.get("nested", ()))
    parts = [(path, partial(rebuilt, note=note)) for path, note in packed.get("exact", ())]
    for (path, name), home in zip(packed.get("nested", ()), homes, strict=True):
        parts.append((path, partial(_inner_class(cls, name, home).model_validate, **options)))
    return cls.model_validate(rebuild_in(packed["data"], parts), extra=extra, **options)


def _inner_class(outer: type[BaseModel], name: str, home: str | None) -> type[BaseModel]:
    """Only a field that takes any model at all makes it look beyond the classes that `outer` mentions."""
    mentioned = _mentioned(outer)
    if any(stored_name(cls) == name for cls in mentioned) or named(name, mentioned):
        return resolve(name, *mentioned, home=home)
    return resolve(name, BaseModel, home=home)


def _mentioned(cls: type[BaseModel]) -> list[type[BaseModel]]:
    if "__mentioned__" not in vars(cls):
        cls.__mentioned__ = nested_in(cls)  # type: ignore[attr-defined]
    found: list[type[BaseModel]] = vars(cls)["__mentioned__"]
    return found


def _has_open_part(cls: type[BaseModel]) -> bool:
    return any(model.model_config.get("extra") == "allow" for model in _mentioned(cls))
