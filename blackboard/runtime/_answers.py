"""Check what a person sends against the type that a request expects."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel

from ..board import InputError, Packed, Remembered, facts_of, pack, validated

Classes = Mapping[str, type[BaseModel]]


def typed(name: str, given: object, classes: Classes, *, granted: bool = False) -> Packed:
    """An instance needs only to be of the expected type. Plain data needs the agent's class to check it."""
    if isinstance(given, BaseModel):
        if name not in facts_of(type(given)) or isinstance(given, Remembered):
            raise InputError(f"Expected a {name}, not a {type(given).__name__}.")
        return pack(given, granted=granted)
    if name not in classes:
        raise InputError(
            f"This runtime has not met the class {name}. Name its agent, with agent= or --agent."
        )
    return pack(validated(classes[name], given), granted=granted)


def outcome_of(expects: Sequence[Sequence[str]], result: object, classes: Classes) -> dict[str, Any]:
    """Which of an effect's declared outcomes `result` is."""
    if isinstance(result, dict) and len(result) == 1 and [*result] in map(list, expects):
        [(slot, given)] = result.items()
        return {"outcome": list(map(list, expects)).index([slot]), "values": [_part(slot, given, classes)]}
    several = isinstance(result, tuple) or (
        isinstance(result, list) and any(len(slots) > 1 for slots in expects)
    )
    parts: Sequence[object] = () if result is None else result if several else (result,)  # type: ignore[assignment]
    fits: list[dict[str, Any]] = []
    problems = []
    for n, slots in enumerate(expects):
        if len(slots) == len(parts):
            try:
                values = [_part(slot, part, classes) for slot, part in zip(slots, parts, strict=True)]
                fits.append({"outcome": n, "values": values})
            except InputError as error:
                problems.append(str(error))
    exact = [fit for fit in fits if list(expects[fit["outcome"]]) == [type(part).__name__ for part in parts]]
    if len(exact or fits) != 1:
        wanted = " | ".join(", ".join(slots) or "None" for slots in expects)
        raise InputError(
            f"The effect returns {wanted}, so give one of those as its result. "
            f"In JSON that may be a list, or {{'TypeName': ...}}. {' '.join(problems)}"
        )
    return (exact or fits)[0]


def _part(slot: str, given: object, classes: Classes) -> Packed | list[Packed]:
    if not slot.startswith("list["):
        return typed(slot, given, classes)
    if not isinstance(given, list):
        raise InputError(f"Expected a {slot}.")
    return [typed(slot[5:-1], item, classes) for item in given]
