"""What `check()` says about trust and floors."""

from collections.abc import Iterator

from ..board import Authority, attribute_of
from ._constants import returns_only_constants
from ._graph import Graph
from ._spec import Spec, StepSpec, ToolSpec


def idle_marks(graph: Graph) -> Iterator[str]:
    for spec in graph.gated_calls.values():
        if spec.has_marks and spec.floor is Authority.UNTRUSTED:
            yield (
                f"{spec.where}: {spec.name}: it has a Vouched argument, and under its floor, UNTRUSTED, any source "
                "would vouch. Drop min_authority= from it and its guards, or drop Vouched."
            )


def undeclared_trust(graph: Graph) -> Iterator[str]:
    """The read-only tools whose results would make an effect wait, only because their trust is not declared."""
    told = set[ToolSpec]()
    for step in graph.specs.values():
        heard = (part for tool in step.tools if tool.trust is None for part in tool.parts)
        readers = [
            tool
            for tool in heard
            if isinstance(tool, ToolSpec) and tool not in told and _is_untrusted_by_default(tool)
        ]
        if readers and (effect := next(filter(_would_wait, _reached_from(graph, step)), None)):
            told.update(readers)
            yield from (_warning(tool, effect) for tool in readers)


def _is_untrusted_by_default(tool: ToolSpec) -> bool:
    if tool.effect or tool.inner_steps or tool.declared_trust is not None or tool.gives_no_words:
        return False
    return not returns_only_constants(tool.body.call)


def _would_wait(spec: Spec) -> bool:
    return bool(spec.effect and spec.floor and not (spec.confirm or spec.has_marks))


def _reached_from(graph: Graph, first: StepSpec) -> Iterator[Spec]:
    """The step's tools, and the steps that take its result, with their tools."""
    steps = [first]
    for step in steps:
        yield from (step, *(part for tool in step.tools for part in tool.parts))
        if step.role == "goal" or step.gated:
            continue
        for later in (one for fact in sorted(step.makes) for one in graph.consumers.get(fact, ())):
            takes_it = any(
                param.fact in step.makes and not (later.effect and param.allow_advice)
                for param in later.params
            )
            if takes_it and later not in steps:
                steps.append(later)


def _warning(tool: ToolSpec, effect: Spec) -> str:
    line = "@agent.tool(trust=Authority.OWNER)"
    if attribute_of(tool.body.call, "toolbox_trust", ...) is not ...:
        line = "Toolbox(..., trust=Authority.OWNER)"
    return (
        f"{tool.where}: {tool.name}: what it returns counts as UNTRUSTED, so once it has been called, {effect.name} "
        f"waits for a person. If nobody weaker than an owner can write what it returns, say so: `{line}`. If it reads "
        f"the outside world, write `trust=Authority.UNTRUSTED`, and mark the arguments of {effect.name} that matter "
        "as `Vouched[str]`."
    )
