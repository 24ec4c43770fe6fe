"""Typed Python functions as a model's tools."""

import inspect
import json
import typing
from collections.abc import Awaitable, Callable
from typing import Any

from pydantic import BaseModel, ConfigDict, PydanticUserError, ValidationError, create_model
from pydantic_core import to_jsonable_python

from ..board import (
    Approved,
    AuthorityError,
    BlackboardError,
    Denied,
    InputError,
    explain_invalid,
    is_governed,
    nested_in,
)

_MAX_RESULT = 100_000


def refuse_grants(cls: type[BaseModel], what: str) -> None:
    if forged := next((inner for inner in nested_in(cls) if issubclass(inner, Approved | Denied)), None):
        raise AuthorityError(
            f"A model cannot write {forged.__name__} as {what}. Only a promotion can make one."
        )


class Tool:
    """A function with an `input_schema` attribute checks its own arguments."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.name = getattr(function, "__name__", "")
        self._function = function
        if is_governed(function):
            raise AuthorityError(
                f"{self.name or function} is an effect, a promotion or needs confirming, so a model cannot call it "
                "as a tool. Leave it to the planner."
            )
        schema = getattr(function, "input_schema", None)
        self._arguments = None if schema else _arguments(function)
        parameters = self._arguments.model_json_schema() if self._arguments else schema
        self.definition = {
            "name": self.name,
            "description": inspect.getdoc(function) or "",
            "parameters": parameters,
        }

    def call(self, arguments: str, wait: Callable[[Awaitable[Any]], Any]) -> str:
        """The result as text. A mistake is text too, so that the model can correct it."""
        try:
            given = arguments or "{}"
            result = self._function(
                **(dict(self._arguments.model_validate_json(given)) if self._arguments else json.loads(given))
            )
            result = wait(result) if inspect.isawaitable(result) else result
        except ValidationError as error:
            return f"Error: {explain_invalid(error)}"
        except Exception as error:
            if isinstance(error, BlackboardError) and not isinstance(error, InputError):
                raise
            return f"Error: {type(error).__name__}: {error}"
        text = result if isinstance(result, str) else json.dumps(to_jsonable_python(result, fallback=str))
        return (
            text if len(text) <= _MAX_RESULT else f"{text[:_MAX_RESULT]}\n(cut at {_MAX_RESULT:,} characters)"
        )


def _arguments(function: Callable[..., Any]) -> type[BaseModel]:
    try:
        hints = typing.get_type_hints(function, include_extras=True)
        fields: dict[str, Any] = {
            name: (hints[name], ... if parameter.default is parameter.empty else parameter.default)
            for name, parameter in inspect.signature(function).parameters.items()
        }
        model = create_model(function.__name__, __config__=ConfigDict(extra="forbid"), **fields)
    except (KeyError, NameError, TypeError, AttributeError, PydanticUserError) as error:
        raise InputError(
            f"{function!r} cannot be a tool ({error!r}). Use a named function with typed parameters."
        ) from error
    refuse_grants(model, f"an argument of {function.__name__}")
    return model
