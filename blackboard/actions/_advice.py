"""Follow advice through the type graph, and refuse each place where it could steer a run."""

from collections.abc import Iterable, Iterator, Mapping

from ..board import facts_of
from ._graph import Graph
from ._spec import Spec

_PROMOTE = "turn the memory into an Approved value with an @agent.promotion"
_CONFIRM = 'have a person agree with confirm="role"'
Paths = Mapping[str, str]


def violations(graph: Graph, seeds: Iterable[str] = ()) -> Iterator[str]:
    steps, facts = graph.spread(seeds)

    def path(fact: str) -> str:
        """From the advice to this fact."""
        parts = [fact]
        while name := facts[fact]:
            parts.append(name)
            if not (fact := steps[name]):
                return " -> ".join([_source(graph.specs[name]), *reversed(parts)])
            parts.append(fact)
        return " -> ".join(["an advised input", *reversed(parts)])

    for spec in graph.specs.values():
        for guard in GUARDS:
            for place, fact, ways_out in guard(spec, facts):
                route = f"{path(fact) if fact else _source(spec)} -> {spec.name}"
                yield (
                    f"{spec.where}: {spec.name}: advice reaches {place}, so memory could steer the run: "
                    f"{route}. Ways out: {'; or '.join(ways_out)}."
                )
        if spec.delegate and (crossing := [fact for fact in spec.inputs if fact in facts]):
            yield from violations(
                graph.children[spec.name],
                [f for p in spec.params if p.fact in crossing for f in facts_of(p.cls)],
            )


def _source(spec: Spec) -> str:
    if not spec.advice:
        return f"advice inside {spec.name}"
    return f"{spec.advice[0].name}: {spec.advice[0].cls.__name__}"


Found = Iterator[tuple[str, str, tuple[str, ...]]]


def _conditions(spec: Spec, advised: Paths) -> Found:
    for condition in spec.when:
        for param in condition.params:
            if param.fact in advised:
                ways = (_PROMOTE, f"{_CONFIRM} on the action that makes it", "loop with refine=")
                yield f"its condition {condition.name}", param.fact, ways


def _costs(spec: Spec, advised: Paths) -> Found:
    for param in spec.cost_function.params if spec.cost_function else ():
        if param.fact in advised:
            yield "its cost function", param.fact, (_PROMOTE, f"{_CONFIRM} on the action that makes it")


def _branches(spec: Spec, advised: Paths) -> Found:
    if spec.branches and not spec.confirm:
        inputs = [p.fact for p in spec.params if p.fact in advised]
        if inputs or spec.takes_advice:
            yield "an action that branches", "" if spec.takes_advice else inputs[0], (_PROMOTE, _CONFIRM)


def _fan_outs(spec: Spec, advised: Paths) -> Found:
    if spec.each and spec.each.fact in advised:
        ways = (_PROMOTE, f"{_CONFIRM} on the action that makes the list", "take it whole, as All[T]")
        yield f"the Each parameter {spec.each.name!r}", spec.each.fact, ways


def _effects(spec: Spec, advised: Paths) -> Found:
    if spec.effect and not spec.confirm:
        for param in spec.params:
            if (param.fact in advised or param in spec.advice) and not param.allow_advice:
                ways = (_PROMOTE, _CONFIRM, "mark the parameter AllowAdvice[T] if it is only wording")
                yield f"an effect through {param.name!r}", param.fact, ways


GUARDS = [_conditions, _costs, _branches, _fan_outs, _effects]
