"""Models so simple that they are stored as they are, with no need to prove that they read back the same.

That is one whose fields are plain text, numbers or lists of those, and that has no validator, serializer or alias.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

from pydantic import BaseModel

Fits = Callable[[Any], bool]
_LARGEST_INT = 2**63
_SCALARS: dict[str, Fits] = {
    # Text that is not ASCII could hold a lone surrogate, which takes longer to rule out.
    "str": lambda value: type(value) is str and (value.isascii() or _encodes(value)),
    "int": lambda value: type(value) is int and abs(value) < _LARGEST_INT,
    "float": lambda value: type(value) is float and math.isfinite(value),
    "bool": lambda value: type(value) is bool,
}


def flat_fields(cls: type[BaseModel]) -> Mapping[str, Fits] | None:
    """For each field, a check that a value has exactly its type. None if the class is not flat."""
    schema = cls.__pydantic_core_schema__
    known = vars(cls).get("__flat__")
    if known is None or known[0] is not schema:
        known = cls.__flat__ = schema, _of_model(cls, schema)  # type: ignore[attr-defined]
    fields: Mapping[str, Fits] | None = known[1]
    return fields


def flat_data(value: BaseModel) -> dict[str, Any] | None:
    """The value as JSON data, if its class is flat and each field holds exactly what it declares."""
    fields = flat_fields(type(value))
    given = value.__dict__
    if (
        fields is None
        or list(fields) != list(given)
        or not all(fits(given[name]) for name, fits in fields.items())
    ):
        return None
    return {name: item.copy() if type(item) is list else item for name, item in given.items()}


def _of_model(cls: type[BaseModel], schema: Any) -> Mapping[str, Fits] | None:
    if cls.model_config or not _only(schema, "model", "cls", "schema", "config", "custom_init", "root_model"):
        return None
    inner = schema["schema"]
    if schema.get("custom_init") or not _only(inner, "model-fields", "fields", "model_name"):
        return None
    if cls.model_dump is not BaseModel.model_dump:
        return None
    found = {}
    for name, field in inner["fields"].items():
        if not _only(field, "model-field", "schema") or not (fits := _of_field(field["schema"])):
            return None
        found[name] = fits
    return found


def _of_field(schema: Any) -> Fits | None:
    if _only(schema, "default", "schema", "default", "default_factory"):
        return _of_field(schema["schema"])
    if _only(schema, "nullable", "schema") and (present := _of_field(schema["schema"])):
        return lambda value: value is None or present(value)
    if _only(schema, "list", "items_schema") and (item := _of_scalar(schema["items_schema"])):
        return lambda value: type(value) is list and all(map(item, value))
    return _of_scalar(schema)


def _of_scalar(schema: Any) -> Fits | None:
    if _only(schema, schema["type"]):
        return _SCALARS.get(schema["type"])
    return None


def _only(schema: Any, kind: str, *allowed: str) -> bool:
    """Whether it is of that kind and has no other setting, so that one which pydantic adds later is not overlooked."""
    settings = {
        name for name, value in schema.items() if value is not None and value is not False and value != []
    }
    return schema["type"] == kind and settings <= {"type", "ref", "metadata", *allowed}


def _encodes(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True
