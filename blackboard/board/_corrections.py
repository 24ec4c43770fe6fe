"""An approver's correction of a proposed value. It changes the fields that it names, and no others."""

import dataclasses
import difflib
from collections.abc import Iterable, Mapping, Sequence
from functools import partial, reduce
from operator import getitem
from typing import Any, TypeVar

from pydantic import BaseModel, RootModel

from ._codec import Packed, unpack
from ._descriptions import data_with_classes
from ._errors import InputError, MigrationError
from ._exact import Note, rebuild_in, rebuilt
from ._payloads import CLASS_KEY, spellings, validated
from ._registry import resolve
from ._types import stored_name
from ._values import Approved

M = TypeVar("M", bound=BaseModel)
_Path = Sequence[str | int]


def corrected_by_data(proposed: Packed, cls: type[M], correction: object) -> M:
    """`correction` is JSON data. An inner model is corrected likewise; a list or a mapping is replaced."""
    shown = data_with_classes(proposed)
    before = unpack(proposed, cls, granted=True)
    merged = merged_fields(before, shown, _with_classes(shown, correction))
    unchanged = [
        (path, note) for path, note in proposed.get("exact", ()) if _at(merged, path) == _at(shown, path)
    ]
    after = exactly(cls, merged, unchanged)
    keep_unset(before, after)
    return after


def exactly(cls: type[M], data: Any, notes: Sequence[tuple[_Path, Note]]) -> M:
    """From JSON data, and the notes on what JSON alone would change."""
    whole = rebuild_in(data, [(path, partial(rebuilt, note=note)) for path, note in notes])
    # Time zones and binary data are not JSON, and a strict model would refuse the JSON beside them.
    return validated(cls, whole, from_text=bool(notes), with_classes=True)


def _at(data: Any, path: _Path) -> Any:
    try:
        return reduce(getitem, path, data)
    except (LookupError, TypeError):
        return None


def keep_unset(before: object, after: object) -> None:
    """A field that was left to its default, and has not changed, still counts as unset, as for `exclude_unset`."""
    pairs: Iterable[tuple[object, object]] = ()
    if isinstance(before, BaseModel) and isinstance(after, BaseModel):
        names = type(before).model_fields.keys() & type(after).model_fields.keys()
        unset = names - before.model_fields_set
        after.model_fields_set.difference_update(
            name for name in unset if getattr(before, name) == getattr(after, name)
        )
        pairs = [(getattr(before, name), getattr(after, name)) for name in names]
    elif isinstance(before, Mapping) and isinstance(after, Mapping):
        pairs = [(before[key], after[key]) for key in before.keys() & after.keys()]
    elif isinstance(before, list | tuple) and isinstance(after, list | tuple):
        pairs = zip(before, after, strict=False)
    for pair in pairs:
        keep_unset(*pair)


def without_unset(value: object, data: Any) -> Any:
    """`data` is the value as JSON, by alias. A default from a factory stays, since it may differ each time."""
    if isinstance(value, BaseModel) and not isinstance(value, RootModel) and isinstance(data, dict):
        kept = dict(data)
        for name, field in type(value).model_fields.items():
            if (key := field.serialization_alias or name) not in kept:
                continue
            if name in value.model_fields_set or field.default_factory:
                kept[key] = without_unset(getattr(value, name), kept[key])
            else:
                del kept[key]
        return kept
    if isinstance(value, Mapping) and isinstance(data, dict) and len(value) == len(data):
        return dict(zip(data, without_unset(list(value.values()), list(data.values())), strict=True))
    if isinstance(value, list | tuple) and isinstance(data, list) and len(value) == len(data):
        return list(map(without_unset, value, data))
    return data


def merged_fields(before: object, shown: Any, correction: Any) -> Any:
    """`shown` is `before` as JSON."""
    if not (isinstance(shown, dict) and isinstance(correction, dict)):
        return correction
    if isinstance(before, BaseModel) and not isinstance(before, RootModel):
        cls = _class_after(type(before), correction.get(CLASS_KEY))
        if cls is None:
            return correction
        names = spellings(cls)
        is_open = cls.model_config.get("extra") == "allow"
    elif dataclasses.is_dataclass(before):
        names = {one.name: one.name for one in dataclasses.fields(before)}
        is_open = False
    else:
        return correction
    shown = {names.get(key, key): item for key, item in shown.items()}
    merged = {key: item for key, item in shown.items() if is_open or key in names or key == CLASS_KEY}
    for key, item in correction.items():
        if key not in names and key != CLASS_KEY and not is_open:
            # To pass over it would approve the very value that the person meant to change.
            near = difflib.get_close_matches(str(key), names, 1)
            remedy = f"Did you mean {near[0]!r}?" if near else f"It has: {', '.join(names)}."
            raise InputError(f"{type(before).__name__} has no field {key!r}. {remedy}")
        name = names.get(key, key)
        merged[name] = merged_fields(getattr(before, str(name), None), shown.get(name), item)
    return merged


def _class_after(before: type[BaseModel], named: object) -> type[BaseModel] | None:
    """None if the correction names a class that shares no fields with the proposed one by descent."""
    if named is None:
        return before
    bases = [base for base in before.__mro__ if issubclass(base, BaseModel) and base is not BaseModel]
    try:
        return resolve(str(named), *(base for base in bases if base.model_fields), before)
    except MigrationError:
        return None


def corrected_by_instance(proposed: Packed, correction: M) -> M:
    """An instance names the fields that it was made with. Those left to their defaults keep the proposed values."""
    bases = [base for base in type(correction).__mro__ if issubclass(base, Approved) and base is not Approved]
    if not bases:
        return correction
    return _with_unnamed(unpack(proposed, bases[-1], granted=True), correction)


def _with_unnamed(before: object, correction: M) -> M:
    if not isinstance(before, BaseModel) or _class_after(type(before), stored_name(type(correction))) is None:
        return correction
    update = {}
    for name in type(correction).model_fields.keys() & type(before).model_fields.keys():
        if name not in correction.model_fields_set:
            update[name] = getattr(before, name)
        elif isinstance(inner := getattr(correction, name), BaseModel):
            update[name] = _with_unnamed(getattr(before, name), inner)
    after = correction.model_copy(update=update)
    after.model_fields_set.difference_update(
        update.keys() - before.model_fields_set - correction.model_fields_set
    )
    return after


def _with_classes(shown: Any, correction: Any) -> Any:
    """A correction keeps the classes that the person was shown, unless it names others or has other fields."""
    if isinstance(shown, list) and isinstance(correction, list):
        kept = [_with_classes(*pair) for pair in zip(shown, correction, strict=False)]
        return kept + correction[len(kept) :]
    if not (isinstance(shown, dict) and isinstance(correction, dict)):
        return correction
    inner = {key: _with_classes(shown.get(key), item) for key, item in correction.items()}
    if CLASS_KEY in shown and correction.keys() <= shown.keys():
        return {CLASS_KEY: shown[CLASS_KEY]} | inner
    return inner
