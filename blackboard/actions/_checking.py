"""Build an agent's graph from its declarations, and find every mistake in it."""

from collections.abc import Iterator, Sequence

from pydantic import BaseModel

from ..board import DefinitionError, Denied, is_model
from ._advice import violations
from ._declare import declared_name, read_spec
from ._graph import Graph
from ._spec import Declaration, Kind, Spec, all_params
from ._ways_round import ways_round


def checked_graph(name: str, declarations: Sequence[Declaration], *, utility: bool, strict: bool) -> Graph:
    """Raises `DefinitionError` with every mistake."""
    specs: dict[str, Spec] = {}
    children: dict[str, Graph] = {}
    problems = list(_read(declarations, specs, children))
    complete = not problems
    graph = Graph(name, specs, children, utility, strict)
    problems += [*_name_clashes(graph), *violations(graph)]
    if complete:
        graph.ways_round += dict.fromkeys(ways_round(graph))
        problems += _unheard_denials(graph)
    if strict:
        problems += map(str, graph.ways_round)
    if problems:
        raise DefinitionError(dict.fromkeys(problems))
    return graph


def _read(
    declarations: Sequence[Declaration], specs: dict[str, Spec], children: dict[str, Graph]
) -> Iterator[str]:
    names = [(function, declared_name(d)) for d in declarations for function in (d.function, *d.replaces)]
    first: dict[str, Declaration] = {}
    for declaration in declarations:
        name, mistakes = declared_name(declaration), list[str]()
        if (earlier := first.setdefault(name, declaration)) is not declaration:
            mistakes.append(f"the step at {earlier.where} has the same name. Rename one, or pass name=.")
        elif spec := read_spec(declaration, names, mistakes, children):
            specs[name] = spec
        yield from (f"{declaration.where}: {name}: {mistake}" for mistake in mistakes)


def _name_clashes(graph: Graph) -> Iterator[str]:
    seen: set[type] = set()
    for spec in graph.specs.values():
        used = [param.cls for param in all_params(spec) if param.kind is not Kind.SERVICE]
        used += [out.cls for outs in spec.outcomes for out in outs]
        for cls in used:
            if is_model(cls, BaseModel) and cls not in seen:
                seen.add(cls)
                yield from (f"{spec.where}: {spec.name}: {clash}" for clash in graph.classes.add(cls))


def _unheard_denials(graph: Graph) -> Iterator[str]:
    possible = {
        fact for spec in graph.specs.values() if spec.name not in graph.advised for fact in spec.denials
    }
    for spec in graph.specs.values():
        for param in all_params(spec):
            if is_model(param.cls, Denied) and param.fact not in possible:
                yield (
                    f"{spec.where}: {spec.name}: nothing can give it {param.fact}. A denial is heard only "
                    "from a promotion or confirm= action that makes that type with no memory or advice "
                    "behind it, since otherwise memory could open this route. Ask without memory, or drop it."
                )
