"""The ways round the gate that show in an agent's signatures."""

from collections.abc import Collection, Iterable, Iterator

from ..board import USE_RECALL, Recall, Remembered, nested_in
from ._advice import children_of
from ._graph import Graph
from ._parameters import Kind
from ._spec import ActionSpec, StepSpec, all_params

SKIPS_A_PERSON = (
    "is advised and can answer for itself instead of waiting, so memory could skip the person before {effect}. "
    'Return only Wait[T], decide in a step that takes no advice, or put confirm="role" on the effect'
)


def ways_round(
    graph: Graph,
    seeds: Iterable[str] = (),
    effect_outside: str | None = None,
    ending: Collection[str] | None = None,
) -> Iterator[str]:
    """For a delegate's graph, `seeds` are its advised inputs, and `effect_outside` an effect that follows it."""
    advised, facts = graph.spread(seeds, ending)
    for spec in graph.specs.values():
        effect = graph.unconfirmed_effect_after.get(spec.name, effect_outside)
        texts = list(_unmarked(graph, spec))
        may_answer_itself = isinstance(spec, ActionSpec) and spec.waits and spec.waits.optional
        if effect and may_answer_itself and spec.name in advised and not spec.gated:
            texts.append(SKIPS_A_PERSON.format(effect=effect))
        yield from (f"{spec.where}: {spec.name} {text}." for text in texts)
        for child, crossing, goals in children_of(graph, spec, facts):
            yield from ways_round(child, crossing, effect, goals)


def _unmarked(graph: Graph, spec: StepSpec) -> Iterator[str]:
    for param in all_params(spec):
        if param.kind is Kind.SERVICE and (param.cls is Recall or hasattr(param.cls, "__is_memory__")):
            yield f"takes Injected[{param.cls.__name__}], and the gate cannot see what it reads. {USE_RECALL}"
    for param in all_params(spec):
        if param.fact in graph.input_facts:
            for cls in nested_in(param.cls):
                if issubclass(cls, Remembered):
                    yield f"takes {cls.__name__} inside the input {param.fact}, where it is not advice. {USE_RECALL}"
