"""What a tool or an action brings in from outside, as sources for whatever comes after it."""

from collections.abc import Mapping
from typing import Any

from ...actions import ActionSpec, ToolSpec
from ...board import attribute_of, result_kind
from ...memory._results import NewResult
from ...models import Turn, brings_words


def results_of_tool(
    agent: str,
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
    kind = result_kind(agent, spec.name)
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


def results_of_action(agent: str, spec: object) -> list[NewResult]:
    if isinstance(spec, ActionSpec) and spec.trust is not None:
        return [NewResult(result_kind(agent, spec.name), spec.name, spec.trust)]
    return []
