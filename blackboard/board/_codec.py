"""Values to JSON and back, exactly and the same in every process."""

import dataclasses
import hashlib
import json
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NotRequired, TypedDict, TypeVar

from pydantic import BaseModel, RootModel, Secret, SecretBytes, SecretStr, ValidationError

from ._errors import AuthorityError, InputError, MigrationError
from ._types import models_in, nested_in, resolve, stored_name
from ._values import Approved, Denied

M = TypeVar("M", bound=BaseModel)
MAX_VALUE = 16_000_000
_PLAIN = frozenset({str, int, float, bool, type(None)})
_Nested = list[tuple[list[str | int], str]]


class Packed(TypedDict):
    """`nested` names the class at each path where the field's type does not settle it.

    It lies outside `data`, so that no payload can choose a class.
    """

    type: str
    data: Any
    nested: NotRequired[_Nested]
    unset: NotRequired[list[list[str]]]
    """For each model in it, the fields that were left to their defaults."""


to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def pack(value: BaseModel, *, granted: bool = False) -> Packed:
    """Encode a value, and prove that it reads back the same. Only the gate passes `granted`."""
    cls = type(value)
    try:
        packed = _encode(value, granted)
        text = to_json(packed)
        if len(text) > MAX_VALUE:
            raise ValueError(f"it takes {len(text):,} bytes, over the limit of {MAX_VALUE:,}")
        copy = _decode(packed, cls)
        if change := _change(value, copy, cls.__name__):
            raise ValueError(f"{change}, so give that field one exact type")
        if (again := _encode(copy, granted)) != packed and to_json(again) != text:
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


def unpack(packed: Packed, base: type[M]) -> M:
    """A fresh copy of a stored value, as `base` or the subclass that it was."""
    cls = base if issubclass(base, Denied) else resolve(packed["type"], base)
    try:
        return _decode(packed, cls)
    except MigrationError:
        raise
    except Exception as error:
        raise MigrationError(
            f"A stored {packed['type']} no longer fits its class: {_cause(error)}. Give a new "
            'field a default, or convert the old data in a @model_validator(mode="before").'
        ) from error


def validated(cls: type[M], payload: object) -> M:
    """An instance of `cls` from a person's or a webhook's payload."""
    if isinstance(payload, cls):
        return payload
    if isinstance(payload, BaseModel):
        raise InputError(f"Expected a {cls.__name__}, not a {type(payload).__name__}.")
    try:
        return cls.model_validate(payload)
    except ValidationError as error:
        raise InputError(f"That is not a valid {cls.__name__}: {explain_invalid(error)}.") from error


def explain_invalid(error: ValidationError) -> str:
    return "; ".join(f"{'.'.join(map(str, e['loc'])) or 'value'}: {e['msg']}" for e in error.errors()[:10])


def _cause(error: Exception) -> str:
    if isinstance(error, ValidationError):
        return explain_invalid(error)
    return str(error) if isinstance(error, ValueError) else f"reading it back raised {error!r}"


def _encode(value: BaseModel, granted: bool) -> Packed:
    if not granted:
        _refuse_forgery(value)
    data = value.model_dump(
        mode="json", by_alias=False, round_trip=True, polymorphic_serialization=True, warnings=False
    )
    nested: _Nested = []
    packed = Packed(type=stored_name(type(value)), data=_walk_fields(value, data, [], nested))
    if nested:
        packed["nested"] = nested
    unset = [sorted(type(model).model_fields.keys() - model.model_fields_set) for model in _models(value)]
    if any(unset):
        packed["unset"] = unset
    return packed


def _refuse_forgery(value: BaseModel) -> None:
    if isinstance(value, Approved | Denied):
        raise AuthorityError(
            f"A {type(value).__name__} comes only from the gate, not from an input, a result or a field of "
            "one. Return it from an @agent.promotion, or copy the fields you need into an ordinary type."
        )


def _walk_fields(model: BaseModel, data: Any, path: list[str | int], nested: _Nested) -> Any:
    fields = type(model).model_fields
    if isinstance(model, RootModel):
        return _walk(model.root, data, fields["root"].annotation, path, nested)
    for name, value in (*model.__dict__.items(), *(model.model_extra or {}).items()):
        field = fields.get(name)
        if field and field.exclude and value != field.get_default(call_default_factory=True):
            raise ValueError(f"its field {name} has exclude=True, so it would be lost")
        if type(value) not in _PLAIN:
            kept = isinstance(data, dict) and name in data
            hint = field.annotation if field else Any
            walked = _walk(value, data[name] if kept else None, hint, [*path, name], nested if kept else [])
            if kept:
                data[name] = walked
    return data


def _walk(value: Any, data: Any, hint: Any, path: list[str | int], nested: _Nested) -> Any:
    """Go through a value beside its dump: sort sets, note subclasses, and find what must not be stored."""
    if type(value) in _PLAIN:
        return data
    if isinstance(value, BaseModel):
        _refuse_forgery(value)
        if list(models_in(hint)) != [type(value)]:
            nested.append((path, stored_name(type(value))))
        return _walk_fields(value, data, path, nested)
    if isinstance(value, Secret | SecretStr | SecretBytes):
        raise ValueError(f"{'.'.join(map(str, path))} is a secret")
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        if isinstance(data, dict) and len(data) == len(value):
            pairs = zip(value.values(), data.items(), strict=True)
            return {key: _walk(item, dumped, hint, [*path, key], nested) for item, (key, dumped) in pairs}
        value = list(value.values())
    if not isinstance(value, list | tuple | set | frozenset | deque):
        return data
    if not isinstance(data, list) or len(data) != len(value):
        for item in value:
            _walk(item, None, hint, path, [])
        return data
    items: Sequence[tuple[Any, Any]] = list(zip(value, data, strict=True))
    if isinstance(value, set | frozenset):
        items = sorted(items, key=lambda pair: to_json(_walk(pair[0], pair[1], hint, path, [])))
    return [_walk(item, dumped, hint, [*path, n], nested) for n, (item, dumped) in enumerate(items)]


def _decode(packed: Packed, cls: type[M]) -> M:
    value = _build(cls, packed["data"], packed.get("nested", []))
    if "unset" in packed:
        # Or `exclude_unset` would send a default as if it had been chosen.
        for model, names in zip(_models(value), packed["unset"], strict=False):
            model.model_fields_set.difference_update(names)
    return value


def _models(value: Any) -> Iterator[BaseModel]:
    if isinstance(value, BaseModel):
        yield value
        value = {name: getattr(value, name) for name in type(value).model_fields}
    for item in (
        value.values() if isinstance(value, Mapping) else value if isinstance(value, list | tuple) else ()
    ):
        if type(item) not in _PLAIN:
            yield from _models(item)


def _change(was: Any, now: Any, where: str) -> str | None:
    """Where a copy differs in kind from its original. Their JSON is compared apart from this."""
    pairs: Iterable[tuple[Any, Any, str]] = ()
    if isinstance(was, BaseModel) and type(was) is type(now):
        pairs = ((getattr(was, name), getattr(now, name), f"{where}.{name}") for name in was.model_fields_set)
    elif isinstance(was, Mapping) and isinstance(now, Mapping):
        pairs = ((list(was), list(now), f"a key of {where}"), (list(was.values()), list(now.values()), where))
    elif isinstance(was, list | tuple) and isinstance(now, list | tuple):
        pairs = ((a, b, where) for a, b in zip(was, now, strict=False))
    elif type(was) is not type(now) and was != now:
        return f"{where} would come back as {type(now).__name__} instead of {type(was).__name__}"
    return next(filter(None, (_change(*pair) for pair in pairs)), None)


def _build(cls: type[M], data: Any, nested: _Nested) -> M:
    # A field that was removed is an error, since dropping it would lose data without a word.
    extra: Any = None if _has_open_part(cls) else "forbid"
    if not nested:
        return cls.model_validate_json(to_json(data), by_name=True, by_alias=False, extra=extra, strict=False)
    root = [json.loads(to_json(data))]
    known: list[type[BaseModel]] = [*_mentioned(cls), BaseModel]
    for path, name in reversed(nested):
        holder: Any = root
        *way, last = 0, *path
        for key in way:
            holder = holder[key]
        inner = resolve(name, *known)
        holder[last] = inner.model_validate(holder[last], by_name=True, by_alias=False, strict=False)
    return cls.model_validate(root[0], by_name=True, by_alias=False, extra=extra, strict=False)


def _mentioned(cls: type[BaseModel]) -> list[type[BaseModel]]:
    if "__mentioned__" not in vars(cls):
        cls.__mentioned__ = nested_in(cls)  # type: ignore[attr-defined]
    found: list[type[BaseModel]] = vars(cls)["__mentioned__"]
    return found


def _has_open_part(cls: type[BaseModel]) -> bool:
    return any(model.model_config.get("extra") == "allow" for model in _mentioned(cls))
