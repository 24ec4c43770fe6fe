"""Build an agent's graph from its declarations, and find every mistake in it."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from pydantic import BaseModel

from ..board import DefinitionError, Denied, Remembered, is_model
from ._advice import violations
from ._agent_tools import AgentTool, with_agent_tools
from ._declarations import declared_name, read_agent_tool, read_guard, read_step, read_tool
from ._floors import idle_marks, undeclared_trust
from ._graph import Graph
from ._options import listed
from ._parameters import Kind
from ._signature import Mistake, name_of
from ._spec import ActionSpec, AgentToolSpec, Declaration, PromotionSpec, StepSpec, ToolSpec, all_params
from ._tool_specs import declared_as, joined, set_steps, with_tools
from ._unmarked_memory import ways_round

DEEPEST = 8


def checked_graph(
    name: str,
    declarations: Sequence[Declaration],
    *,
    utility: bool,
    strict: bool = False,
    learns: Sequence[type[Remembered]] = (),
) -> Graph:
    """Raises `DefinitionError` with every mistake."""
    children: dict[str, Graph] = {}
    problems: list[str] = []
    read = _read(with_agent_tools(declarations), children, problems)
    specs = _steps(read, problems)
    complete = not problems
    tools = [spec for _, spec in read if isinstance(spec, ToolSpec)]
    # An agent that is handed the conversation must not miss what it would have learned from it.
    heirs = [children[tool.name] for tool in tools if isinstance(tool, AgentToolSpec) and tool.handoff]
    learns = list(dict.fromkeys([*learns, *(kind for heir in heirs for kind in heir.learns)]))
    graph = Graph(name, specs, children, utility, tools, learns)
    if graph.depth > DEEPEST:
        problems.append(
            f"{name} runs agents {graph.depth} levels deep, and the limit is {DEEPEST}. "
            "List the innermost ones higher up, or merge some with agent.include()."
        )
    problems += (f"learn=: {clash}" for kind in learns for clash in graph.classes.add(kind))
    problems += [*_name_clashes(graph), *violations(graph), *_steered_skips(graph), *idle_marks(graph)]
    if complete:
        problems += ways_round(graph)
        problems += _unheard_denials(graph)
        graph.warnings = list(undeclared_trust(graph))
    if strict:
        problems += graph.warnings
    if problems:
        raise DefinitionError(dict.fromkeys(problems))
    return graph


def _read(
    declarations: Sequence[Declaration], children: dict[str, Graph], problems: list[str]
) -> list[tuple[Declaration, StepSpec | ToolSpec]]:
    """The steps and tools, each with its guards."""
    steps = [d for d in declarations if d.role not in ("tool", "guard")]
    names = [(function, declared_name(d)) for d in steps for function in (d.function, *d.replaces)]
    first: dict[str, Declaration] = {}
    read: list[tuple[Declaration, StepSpec | ToolSpec]] = []
    for declaration in sorted(declarations, key=lambda one: one.role == "guard"):
        name = declared_name(declaration)
        mistakes = list[str]()
        guarded = declaration.options.get("guards")
        target = declared_as(guarded, read) if declaration.role == "guard" else None
        if (earlier := first.setdefault(name, declaration)) is not declaration:
            mistakes.append(f"the step at {earlier.where} has the same name. Rename one, or pass name=.")
        elif declaration.role == "guard" and target is None:
            # If it is declared, its own mistakes have been told.
            if all(guarded != one.function for one in declarations):
                mistakes.append(
                    f"{name_of(guarded)} is no tool or action of this agent. Write `@agent.guard(the_function)`, "
                    "and declare that with `@agent.tool` or `@agent.action(effect=True)`."
                )
        elif target:
            if guard := read_guard(declaration, target, mistakes):
                target.guards += (guard,)
        elif declaration.role == "tool" and isinstance(declaration.function, AgentTool):
            if tool := read_agent_tool(declaration, mistakes, children):
                read.append((declaration, tool))
        elif declaration.role == "tool":
            if tool := read_tool(declaration, mistakes):
                read.append((declaration, tool))
        elif step := read_step(declaration, names, mistakes, children):
            read.append((declaration, step))
        problems += (f"{declaration.where}: {name}: {mistake}" for mistake in mistakes)
    return read


def _steps(read: list[tuple[Declaration, StepSpec | ToolSpec]], problems: list[str]) -> dict[str, StepSpec]:
    """The steps that the planner chooses among. A mistake that may only follow from an earlier one is left out."""
    specs: dict[str, StepSpec] = {}
    promotions = [spec for _, spec in read if isinstance(spec, PromotionSpec)]
    complete = not problems

    def noting(spec: StepSpec, build: Callable[[], list[StepSpec]]) -> list[StepSpec]:
        try:
            return build()
        except Mistake as mistake:
            if complete:
                problems.append(f"{spec.where}: {spec.name}: {mistake}")
            return []

    def whole(declaration: Declaration, spec: StepSpec) -> list[StepSpec]:
        if not isinstance(spec, ActionSpec):
            return [spec]
        action = with_tools(spec, listed(declaration.options.get("tools")), read)
        return [joined(action, promotions) if action.tools or action.guards else action]

    todo = [
        made
        for one, spec in read
        if isinstance(spec, StepSpec)
        for made in noting(spec, partial(whole, one, spec))
    ]
    for spec in todo:
        if specs.setdefault(spec.name, spec) is spec:
            todo += noting(spec, partial(list, set_steps(spec, promotions)))
    return specs


def _name_clashes(graph: Graph) -> Iterator[str]:
    seen: set[type] = set()
    for spec in graph.specs.values():
        used = [param.cls for param in all_params(spec) if param.kind not in (Kind.SERVICE, Kind.ARGUMENT)]
        used += [out.cls for outs in spec.outcomes for out in outs]
        for cls in used:
            if is_model(cls, BaseModel) and cls not in seen:
                seen.add(cls)
                yield from (f"{spec.where}: {spec.name}: {clash}" for clash in graph.classes.add(cls))


def _steered_skips(graph: Graph) -> Iterator[str]:
    for spec in graph.specs.values():
        if (
            isinstance(spec, ActionSpec)
            and spec.skips_errors
            and spec.effect
            and spec.name in graph.advised
            and not spec.is_judged
        ):
            yield (
                f'{spec.where}: {spec.name}: with on_error="skip", advice could choose which of its effects happen, '
                f'by making the others fail. Drop on_error=, or add confirm="role" or an `@agent.guard({spec.name})`.'
            )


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
                    "behind it, since otherwise memory could open this route. Ask without memory, or drop it: "
                    "after a no, the planner takes any other goal that it can reach, even a costlier one."
                )
