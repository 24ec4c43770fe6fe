"""An approver's correction of a proposed value. It changes the fields that it names, and no others."""

import dataclasses
import difflib
from functools import partial
from typing import Any, TypeVar

from pydantic import BaseModel, RootModel

from ._codec import Packed, unpack
from ._descriptions import data_with_classes
from ._errors import InputError, MigrationError
from ._exact import rebuild_in, rebuilt
from ._payloads import CLASS_KEY, spellings, validated
from ._registry import resolve
from ._types import stored_name
from ._values import Approved

M = TypeVar("M", bound=BaseModel)


def corrected_by_data(proposed: Packed, cls: type[M], correction: object) -> M:
    """`correction` is JSON data. An inner model is corrected likewise; a list or a mapping is replaced."""
    shown = data_with_classes(proposed)
    exact = [(path, partial(rebuilt, note=note)) for path, note in proposed.get("exact", ())]
    before = unpack(proposed, cls, granted=True)
    merged = merged_fields(before, rebuild_in(shown, exact), _with_classes(shown, correction))
    # Time zones and binary data are not JSON, and a strict model would refuse the JSON beside them.
    return validated(cls, merged, from_text=bool(exact), with_classes=True)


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
    return correction.model_copy(update=update)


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
