"""What `create` is asked to make: a model, a union of models, or a list. Each is asked for as one JSON object."""

import json
import operator
import re
import types
import typing
from collections.abc import Iterator
from functools import reduce
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import BaseModel, PydanticUserError, TypeAdapter, ValidationError, create_model

from ..board import (
    InputError,
    explain_invalid,
    is_model,
    stored_name,
)
from ..tools import refuse_grants

_NONE = type(None)


class _Tagged(BaseModel):
    """One member of a union, with its name, since two members may have the same fields."""


class Output:
    def __init__(self, wanted: Any) -> None:
        self._wanted = wanted
        self._many = get_origin(wanted) is list
        self._item = get_args(wanted)[0] if self._many and get_args(wanted) else wanted
        self._members = _members(self._item)
        self._classes = [member for member in self._members if is_model(member, BaseModel)]
        only_models = self._classes and all(m in self._classes or m is _NONE for m in self._members)
        if not (only_models or (self._many and get_args(wanted))):
            raise InputError(
                f"create() makes a pydantic model, a union of them or a list, not {wanted!r}. "
                "Wrap it in a model, or use text()."
            )
        self._tagged = bool(only_models) and len(self._classes) > 1
        if self._many:
            self._field: str | None = "items"
        elif len(self._members) == 1:
            self._field = None
        else:
            self._field = "result"
        self.name = wanted.__name__ if self._field is None else re.sub(r"[\w<>]+\.", "", str(wanted))
        try:
            self._model = self._wrapper() if self._field else self._classes[0]
            refuse_grants(self._model, "its output")
            self.schema = self._model.model_json_schema()
        except PydanticUserError as error:
            raise InputError(
                f"{self.name} has no JSON schema, so no model can make one: {error.message}"
            ) from error

    def _wrapper(self) -> type[BaseModel]:
        item: Any = self._item
        if self._tagged:
            if len({stored_name(cls) for cls in self._classes}) < len(self._classes):
                raise InputError(f"Two classes in {self.name} have one name. Rename one.")
            item = reduce(operator.or_, [_tag(m) if m in self._classes else m for m in self._members])
        fields: Any = {self._field: (list[item] if self._many else item, ...)}
        wrapper: type[BaseModel] = create_model("Reply", **fields)
        return wrapper

    def as_reply(self, value: Any) -> Any:
        """The JSON data that a model would give for this value, for a script to play."""

        def item(one: Any) -> Any:
            if not isinstance(one, BaseModel):
                return one
            data = json.loads(one.model_dump_json(by_alias=True))
            cls = next((cls for cls in type(one).__mro__ if cls in self._classes), type(one))
            if self._tagged:
                return {"kind": stored_name(cls), "value": data}
            return data

        data = [item(one) for one in value] if isinstance(value, list) else item(value)
        if self._field and not isinstance(value, dict):
            return {self._field: data}
        return data

    def parse(self, text: str) -> Any:
        """Raises `ValueError` with what the model should fix. Fences and prose around the JSON are passed over."""
        # Prose may hold scraps such as {}. The answer is what was fenced, or else the longest.
        best = max(_json_in(text), key=lambda found: (found[0], len(found[1])), default=None)
        if best is None:
            raise ValueError("it holds no JSON")
        try:
            return self._unwrapped(self._model.model_validate_json(best[1]))
        except ValidationError as error:
            if self._field and (bare := self._bare(best[1])):
                return bare[0]
            raise ValueError(explain_invalid(error)) from error

    def _unwrapped(self, made: BaseModel) -> Any:
        if self._field is None:
            return made
        value = getattr(made, self._field)
        items = [
            vars(one)["value"] if isinstance(one, _Tagged) else one
            for one in (value if self._many else [value])
        ]
        return items if self._many else items[0]

    def _bare(self, text: str) -> list[Any]:
        """A model that is not held to the schema often leaves the wrapper out. That will do if it is unambiguous."""
        data = json.loads(text)
        if isinstance(data, dict) and self._field in data:
            if len(data) > 1:
                return []
            data = data[self._field]
        try:
            return [self._unwrapped(self._model.model_validate_json(json.dumps({self._field: data})))]
        except ValidationError:
            if not self._tagged or self._many != isinstance(data, list):
                return []
        fits = [
            [made for cls in self._classes for made in _if_fits(cls, one)]
            for one in (data if self._many else [data])
        ]
        if any(len(found) != 1 for found in fits):
            return []
        return [[found[0] for found in fits]] if self._many else fits[0]


def _if_fits(cls: type[BaseModel], data: Any) -> list[BaseModel]:
    try:
        return [TypeAdapter(cls).validate_json(json.dumps(data), extra="forbid")]
    except ValidationError:
        return []


def _members(hint: Any) -> list[Any]:
    if get_origin(hint) is Annotated and get_origin(get_args(hint)[0]) in (typing.Union, types.UnionType):
        return _members(get_args(hint)[0])
    if type(hint).__name__ == "TypeAliasType":
        return _members(hint.__value__)
    if get_origin(hint) in (typing.Union, types.UnionType):
        return [member for part in get_args(hint) for member in _members(part)]
    return [hint]


def _tag(cls: type[BaseModel]) -> type[BaseModel]:
    kind: Any = Literal[stored_name(cls)]
    return create_model(f"Is{cls.__name__}", __base__=_Tagged, kind=(kind, ...), value=(cls, ...))


def _json_in(text: str) -> Iterator[tuple[bool, str]]:
    """Each whole JSON value in a text, and whether it is fenced."""
    resume = 0
    for start in [len(text) - len(text.lstrip()), *(m.start() for m in re.finditer(r"[{\[]", text))][:200]:
        if start < resume:
            continue
        try:
            _, resume = json.JSONDecoder().raw_decode(text, start)
        except json.JSONDecodeError as error:
            # A part of broken JSON must not pass for the whole.
            if re.match(r'(\[\s*)?\{\s*"', text[start : start + 200]):
                raise ValueError(f"its JSON is broken: {error}") from error
            continue
        except RecursionError as error:
            raise ValueError("its JSON is nested too deeply") from error
        yield bool(re.search(r"```(json)?\s*$", text[max(start - 40, 0) : start])), text[start:resume]
