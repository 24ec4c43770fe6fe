"""Check what a person sends against the type that a request expects."""

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel

from .. import governance
from ..actions import Agent, graph_of
from ..board import (
    Approved,
    InputError,
    MigrationError,
    Packed,
    Registry,
    Remembered,
    pack,
    resolve,
    stored_name,
    validated,
)
from ..store import requests, runs
from ._host import Host


def instance_of(name: str, given: object, classes: Registry, with_classes: bool = False) -> BaseModel:
    """An instance needs only to be of the expected type. Plain data needs the agent's class to check it."""
    if not isinstance(given, BaseModel):
        try:
            return validated(resolve(name, *classes.values()), given, with_classes=with_classes)
        except MigrationError as error:
            raise InputError(
                f"This runtime has not met the class {name}. Name its agent, with agent= or --agent."
            ) from error
    classes.admit(type(given))
    if name not in classes.facts(type(given)) or isinstance(given, Remembered):
        raise InputError(f"Expected a {name}, not a {type(given).__name__}.")
    return given


def correction(name: str, given: object, classes: Registry) -> BaseModel:
    value = instance_of(name, given, classes, with_classes=True)
    if not isinstance(value, Approved):
        raise InputError(
            f"This {type(value).__name__} is not an Approved class. Pass the promotion's own {name}."
        )
    return value


def typed(name: str, given: object, classes: Registry) -> Packed:
    return pack(instance_of(name, given, classes))


def outcome_of(expects: Sequence[Sequence[str]], result: object, classes: Registry) -> dict[str, Any]:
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
    exact = [
        fit for fit in fits if list(expects[fit["outcome"]]) == [stored_name(type(part)) for part in parts]
    ]
    if len(exact or fits) != 1:
        wanted = " | ".join(", ".join(slots) or "None" for slots in expects)
        raise InputError(
            f"The effect returns {wanted}, so give one of those as its result. "
            f"In JSON that may be a list, or {{'TypeName': ...}}. {' '.join(problems)}"
        )
    return (exact or fits)[0]


def _part(slot: str, given: object, classes: Registry) -> Packed | list[Packed]:
    if not slot.startswith("list["):
        return typed(slot, given, classes)
    if not isinstance(given, list):
        raise InputError(f"Expected a {slot}.")
    return [typed(slot[5:-1], item, classes) for item in given]


def asked_in(host: Host, id: str, agent: Agent | None = None) -> tuple[str, governance.Terms, Registry]:
    """A request's scope and terms, and the classes that an answer must fit. There are none if its agent is unknown."""
    with host.db.read() as tx:
        row = requests.find(tx, id)
        graph = graph_of(agent) if agent else host.graphs.get(runs.find(tx, row.run_id).agent)
    terms = governance.terms_of(row)
    if graph is None:
        return row.scope, terms, Registry()
    return (
        row.scope,
        terms,
        (graph.delegate_named(terms.agent or "") or graph.first_with(terms.expects)).classes,
    )
