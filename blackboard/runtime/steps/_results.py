"""What a tool or an action brings in from outside, as sources for whatever comes after it."""

import inspect
from collections.abc import Mapping
from typing import Any

from ...actions import ActionSpec, Graph, Kind, Spec, ToolSpec
from ...board import attribute_of, result_kind
from ...memory._results import NewResult
from ...models import Turn, brings_words


def results_of_tool(
    graph: Graph,
    step: Spec,
    spec: ToolSpec,
    arguments: Mapping[str, Any],
    result: Turn,
    error: Exception | None,
    *,
    vouches: bool,
    remembers: bool = False,
) -> list[NewResult]:
    """There is one for each name that its `source_from=` argument holds.

    A tool that declares a source has read it, so what it `remembers` rests on that, whatever it returns.
    """
    if attribute_of(spec.body.call, "gives_only_records"):
        return []
    declares_a_source = spec.trust is not None or spec.source_from is not None
    if not (brings_words(result, error, spec.constants) or (remembers and declares_a_source)):
        return []
    named = arguments.get(spec.source_from or "")
    names = list(named) if isinstance(named, list | tuple | set) and named else [named]
    kind = result_kind(graph.name, spec.name)
    if spec not in graph.gated_calls.values() and graph.declared_as(spec.tool) is None:
        # It must not get the trust of a declared tool with the same name.
        kind = result_kind(f"{graph.name}/{step.name}", spec.name)
        vouches = vouches and not _may_use_its_step(spec, step)
    return [
        NewResult(
            kind,
            spec.name,
            spec.result_authority,
            None if name is None else str(name),
            vouches and error is None,
        )
        for name in names
    ]


def _may_use_its_step(tool: ToolSpec, step: Spec) -> bool:
    """A function that a step has made could hand on whatever the step can recall, or have a model write."""
    is_plain = inspect.isfunction(tool.body.call) and tool.body.call.__closure__ is None
    return not is_plain and (bool(step.advice) or any(param.kind is Kind.CONTEXT for param in step.params))


def results_of_action(agent: str, spec: object) -> list[NewResult]:
    if isinstance(spec, ActionSpec) and spec.trust is not None:
        return [NewResult(result_kind(agent, spec.name), spec.name, spec.trust)]
    return []
