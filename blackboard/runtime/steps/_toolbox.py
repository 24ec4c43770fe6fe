"""The tools of a loop, and which of them are on offer."""

import inspect
from dataclasses import replace
from functools import partial
from typing import Any

from ...actions import Function, Kind, Spec, granted_params
from ...board import Entry
from ...models import Tool, name_for_models, tool_definition
from .._calls import Call
from ..drivers import Task
from ._interface import StepRuntime


class ToolBox:
    """A loop's tools, by the names that its model knows. `function` is the task that supplied undeclared ones."""

    def __init__(
        self, rt: StepRuntime, call: Call, undeclared: dict[str, Tool], function: Task | None
    ) -> None:
        self.rt, self.call, self.function = rt, call, function
        self.specs = {name_for_models(tool.name): tool for tool in call.spec.tools}
        self.undeclared = {name: tool for name, tool in undeclared.items() if name not in self.specs}
        for name, tool in self.undeclared.items():
            body = Function(tool.function, tool.name, (), tool.is_async)
            self.specs[name] = Spec(
                tool.name, "tool", call.spec.where, body, (), schema=tool.definition["parameters"]
            )
        self._definitions = {
            name: self.undeclared[name].definition
            if name in self.undeclared
            else tool_definition(name, inspect.getdoc(spec.body.call) or "", spec.schema or {})
            for name, spec in self.specs.items()
        }

    def on_offer(self) -> list[dict[str, Any]]:
        return [self._definitions[name] for name, spec in self.specs.items() if not self.unavailable(spec)]

    def unavailable(self, tool: Spec, also_running: int = 0) -> str | None:
        if tool.max_runs is not None and self.rt.state.tool_runs[tool.name] + also_running >= tool.max_runs:
            return f"{tool.name} has been called as often as it may be (max_runs={tool.max_runs})"
        entries = self.granted(tool)
        for param in granted_params(tool):
            if param.kind is Kind.REQUIRED and param.fact not in entries:
                return f"{tool.name} is not available, since no {param.cls.__name__} is granted"
        return None

    def granted(self, tool: Spec) -> dict[str, Entry]:
        """The `Approved` values that it and its guards take, as far as their grants are live."""
        rt = self.rt
        found = {p.fact: entry for p in granted_params(tool) if (entry := rt.state.board.newest(p.fact))}
        return {
            fact: entry
            for fact, entry in found.items()
            if not rt.journal.read(partial(rt.recorder.dead_grants, bits=entry.grants))
        }

    def bound(self, tool: Spec) -> Call:
        """The tool as a part of its step: it shares that one's node, inputs and advice."""
        step, entries = self.call, self.granted(tool)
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
        )
