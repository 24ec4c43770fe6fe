"""What the database is told of an agent, so that it can tell rules from other memories."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from ..actions import Graph, PromotionSpec, Spec, ToolSpec, is_set, rules_for
from ..board import Remembered, is_model, nested_in, stored_name, with_subclasses
from ..memory._known_rules import KnownAgent, RuleKind
from ..memory._rules import RuleFloor


def outline(graph: Graph) -> KnownAgent:
    tools: dict[str, list[str]] = {}
    for inner in graph.family:
        for spec in (*inner.tools, *inner.gated_calls.values()):
            tools[spec.name] = sorted({*tools.get(spec.name, ()), *argument_names(spec)})
    return KnownAgent(
        tools=tools,
        kinds=[
            kind
            for spec in dict.fromkeys([*graph.gated_calls.values(), *graph.tools])
            for kind in _kinds(graph, spec)
        ],
        reads=[stored_name(cls) for cls in graph.classes.values() if issubclass(cls, Remembered)],
    )


def argument_names(spec: Spec) -> list[str]:
    """Of its parameters, and of the fields inside them."""
    if isinstance(spec, ToolSpec):
        return sorted(set(_properties(spec.tool.schema)))
    taken = [param for param in spec.params if param.fact and is_model(param.cls, BaseModel)]
    fields = (name for param in taken for cls in nested_in(param.cls) for name in cls.model_fields)
    return sorted({*(param.name for param in taken), *fields})


def _properties(schema: Any) -> Iterator[str]:
    if isinstance(schema, dict):
        if isinstance(schema.get("properties"), dict):
            yield from schema["properties"]
        schema = list(schema.values())
    if isinstance(schema, list):
        for inner in schema:
            yield from _properties(inner)


def floor_for_rules(promotion: PromotionSpec, floor: tuple[int, float]) -> RuleFloor:
    chosen = None if promotion.min_authority is None else int(promotion.min_authority)
    return RuleFloor(int(floor[0]), floor[1], chosen, promotion.min_confidence)


def _kinds(graph: Graph, spec: Spec) -> Iterator[RuleKind]:
    for guard in spec.guards:
        for promotion in (
            one for param in filter(is_set, guard.params) for one in rules_for(param, graph.promotions)
        ):
            floor = floor_for_rules(promotion, graph.floor(promotion))
            for cls in with_subclasses(promotion.candidate.cls) if promotion.candidate else ():
                yield RuleKind(spec.name, guard.name, stored_name(cls), sorted(cls.model_fields), floor)
