"""The tools of a loop, and which of them are on offer."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from ...actions import ActionSpec, Kind, ToolSpec, granted_params
from ...board import Entry
from ...tools import Tool, tools_by_name
from .._calls import Call, Unrecorded
from ..drivers import Task
from ._interface import StepRuntime


class LoopTools:
    """By the names that the model knows. `function` is the task of the step's function, if that supplied some."""

    def __init__(
        self, rt: StepRuntime, call: Call[ActionSpec], undeclared: Sequence[Tool], function: Task | None
    ) -> None:
        self.rt = rt
        self.call = call
        self.function = function
        declared = {spec.tool: spec for spec in call.spec.tools}
        self.specs = {
            name: declared.get(tool) or self.spec_for(tool)
            for name, tool in tools_by_name([*declared, *undeclared]).items()
        }
        self.under_way: Counter[str] = Counter()
        """By tool, the calls that were let through and have no result yet."""

    def spec_for(self, tool: Tool) -> ToolSpec:
        return self.rt.graph.spec_for(tool, self.call.spec)

    def on_offer(self) -> list[dict[str, Any]]:
        return [spec.tool.definition for spec in self.specs.values() if not self.unavailable(spec)]

    def unavailable(self, tool: ToolSpec) -> str | None:
        calls = self.rt.state.tool_runs[tool.name] + self.under_way[tool.name]
        if tool.max_runs is not None and calls >= tool.max_runs:
            return f"{tool.name} has been called as often as it may be (max_runs={tool.max_runs})"
        entries = self.granted(tool)
        for param in granted_params(tool):
            if param.kind is Kind.REQUIRED and param.fact not in entries:
                return f"{tool.name} is not available, since no {param.cls.__name__} is granted"
        return None

    def granted(self, tool: ToolSpec) -> dict[str, Entry]:
        """The `Approved` values that it and its guards take, as far as their grants are live."""
        rt = self.rt
        found = {p.fact: entry for p in granted_params(tool) if (entry := rt.state.board.newest(p.fact))}
        return {
            fact: entry
            for fact, entry in found.items()
            if not rt.journal.read(partial(rt.recorder.dead_grants, bits=entry.grants))
        }

    def bound(self, tool: ToolSpec) -> Call:
        """The tool as a part of its step: it shares that one's node, inputs and advice."""
        step: Call = self.call
        entries = self.granted(tool)
        grants = step.grants
        for entry in entries.values():
            grants |= entry.grants
        pushed = any(param.kind is Kind.ADVICE for param in tool.params)
        return replace(
            step,
            spec=tool,
            within=step.spec.name,
            entries=step.entries | entries,
            grants=grants,
            advice=None if pushed else {},
            begun=not pushed,
            start_recorded=False,
            read=dict(step.read),
            used_a_model=False,
            unrecorded=Unrecorded(),
        )
