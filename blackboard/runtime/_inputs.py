"""A run's inputs: check them, and turn them into the first rows of its journal."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from pydantic import BaseModel

from ..actions import Graph
from ..board import (
    USE_RECALL,
    Authority,
    InputError,
    Origin,
    Record,
    Remembered,
    fact,
    nested_in,
    pack,
    parts_of,
)
from ..store import new_id
from .journal import rows


def memory_in_inputs(graph: Graph, inputs: Iterable[Any]) -> Iterator[str]:
    """What lies in untyped fields and subclasses. `check()` has already told of what the signatures declare."""
    declared = tuple(
        cls for param in graph.inputs for cls in nested_in(param.cls) if issubclass(cls, Remembered)
    )
    for value in inputs:
        for part in parts_of(value):
            if isinstance(part, Remembered | Record) and not isinstance(part, declared):
                yield f"An input carries a {type(part).__name__}, and there it is not advice. {USE_RECALL}."
                break


def input_rows(graph: Graph, inputs: Sequence[Any], named: Mapping[str, Any]) -> list[rows.Input]:
    found: dict[str, rows.Input] = {}
    wanted = graph.consumers.keys() | graph.watchers.keys()
    for name, value in [*((None, one) for one in inputs), *named.items()]:
        many = isinstance(value, Sequence) and not isinstance(value, str | bytes)
        items = list(value) if many else [value]
        for item in items:
            if not isinstance(item, BaseModel) or isinstance(item, Remembered):
                if isinstance(item, Remembered):
                    remedy = "Store it with rt.memory.remember()"
                elif isinstance(item, str):
                    remedy = "Wrap it in a model, such as Message.user(text)"
                else:
                    remedy = "Wrap it in a model"
                raise InputError(
                    f"A run's inputs are ordinary pydantic models, not {type(item).__name__}. {remedy}."
                )
            graph.classes.admit(type(item))
        cls = _common_class(graph, items, name)
        slot = fact(cls, name, many)
        holds = graph.classes.facts(cls, name, many)
        if slot in found:
            raise InputError(
                f'Two inputs are both a {slot}. Pass named={{"left": a, "right": b}}, or one list.'
            )
        packed = [pack(item) for item in items]
        used = not wanted.isdisjoint(holds)
        content = packed if many else packed[0]
        found[slot] = rows.Input(
            slot=slot, facts=holds, used=used, sources=attachments_in(content), content=content
        )
    return list(found.values())


def attachments_in(stored: Any) -> list[Origin]:
    """Whoever sends a file may not have read it, so it is an untrusted source of its own."""
    if _holds_an_attachment(stored):
        return [Origin(new_id("attachment"), int(Authority.UNTRUSTED))]
    return []


def _holds_an_attachment(data: Any) -> bool:
    if isinstance(data, dict):
        return data.keys() >= {"data", "media_type"} or any(map(_holds_an_attachment, data.values()))
    return isinstance(data, list) and any(map(_holds_an_attachment, data))


def _common_class(graph: Graph, items: list[BaseModel], name: str | None) -> type[BaseModel]:
    if items:
        return next(cls for cls in type(items[0]).__mro__ if all(isinstance(item, cls) for item in items))
    lists = [param.cls for param in graph.inputs if param.many and param.slot == name]
    if len(lists) != 1:
        raise InputError("An empty list does not say what it is a list of. Pass it in named={...}.")
    return lists[0]  # type: ignore[no-any-return]
