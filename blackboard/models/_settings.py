"""Check the `settings=` of a model or a call. What each provider can take is checked where it is sent."""

import json
from collections.abc import Collection, Mapping
from typing import cast, get_args

from ..board import InputError, Reasoning, Settings, is_amount


def validate_settings(given: object) -> Settings:
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise InputError(f'settings= takes a dict, such as {{"reasoning": "low"}}, not {given!r}.')
    for name, value in given.items():
        if name not in Settings.__optional_keys__:
            where = (
                "Pass it to the call itself" if name == "max_tokens" else 'To pass it on, put it in "extra"'
            )
            raise InputError(
                f"There is no setting {name!r}, only cache, extra, reasoning and temperature. {where}."
            )
        if value is not None and (wanted := _wanted(name, value)):
            raise InputError(f"The setting {name} is {value!r}. Give {wanted}.")
    return cast(Settings, dict(given))


def _wanted(name: str, value: object) -> str | None:
    """What the setting takes, if this is not that."""
    if name == "temperature":
        if is_amount(value) and cast(float, value) <= 2:
            return None
        return "a number from 0 to 2"
    if name == "reasoning":
        if value in get_args(Reasoning):
            return None
        return f"one of {', '.join(get_args(Reasoning))}"
    if name == "cache":
        if isinstance(value, bool) or value in ("5m", "1h"):
            return None
        return 'True, False, "5m" or "1h"'
    try:
        json.dumps(value)
    except (TypeError, ValueError):
        return "a dict of JSON data"
    return None if isinstance(value, dict) else "a dict of JSON data"


def merged(model: Settings, call: Settings) -> Settings:
    """A call's setting replaces the model's, and None takes it away. `extra` is merged key by key."""
    both = {**model, **call}
    if model.get("extra") and call.get("extra"):
        both["extra"] = {**(model["extra"] or {}), **(call["extra"] or {})}
    return cast(Settings, {name: value for name, value in both.items() if value is not None})


class CannotTake(InputError):
    """`about` is as for a provider's rejection."""

    about: Collection[str] = ()


def cannot_take(name: str, what: str, remedy: str, *about: str) -> CannotTake:
    error = CannotTake(f"{name} cannot take {what}, so nothing was sent. {remedy}.")
    error.about = about
    return error
