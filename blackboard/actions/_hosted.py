"""An agent whose model another framework calls: its promotions, and one open step that has all its tools."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from ..board import Message, Recall, fact
from ..tools import Tool
from ._graph import Graph
from ._parameters import Function, Kind, Output, Param
from ._spec import ActionSpec, LoopSpec, StepSpec, ToolSpec, all_params
from ._tool_specs import joined, set_steps

TURN = "turn"


@dataclass(eq=False, kw_only=True)
class TurnSpec(ActionSpec):
    """A loop in which the host plays the model, and runs the tools."""


@dataclass(frozen=True)
class HostTool:
    """One of the host's tools that the agent does not declare."""

    name: str
    read_only: bool
    parameters: tuple[str, ...] = ()


@lru_cache(maxsize=1024)
def host_tool_spec(tool: HostTool) -> ToolSpec:
    """It takes any arguments, and what it returns is untrusted."""

    def stand_in() -> None: ...

    schema: Mapping[str, Any] = {"type": "object", "properties": {name: {} for name in tool.parameters}}
    vars(stand_in)["input_schema"] = schema
    body = Function(stand_in, tool.name, ())
    return ToolSpec(
        name=tool.name, where="", body=body, tool=Tool(stand_in, tool.name), effect=not tool.read_only
    )


@lru_cache(maxsize=64)
def hosted_graph(whole: Graph, others: Sequence[HostTool] = ()) -> Graph:
    """`others` are named so that a prohibition can be learned about them."""
    declared = {tool.name: tool for tool in whole.tools if not tool.inner_steps}
    tools = [*declared.values(), *(host_tool_spec(one) for one in others if one.name not in declared)]
    params = Param("message", Kind.OPTIONAL, Message, fact(Message)), Param("memory", Kind.RECALL, Recall)
    step = TurnSpec(
        name=TURN,
        role="goal",
        where="",
        body=Function(str, TURN, params),
        outcomes=((Output(Message),), ()),
        loop=LoopSpec(Message, tuple(tools)),
    )
    steps: list[StepSpec] = [*whole.promotions, joined(step, whole.promotions)]
    steps += [made for one in steps for made in set_steps(one, whole.promotions)]
    graph = Graph(whole.name, {one.name: one for one in steps}, {}, False, tools, whole.learns)
    for cls in (
        *whole.classes.values(),
        *(param.cls for one in steps for param in all_params(one) if param.fact),
    ):
        graph.classes.add(cls)
    return graph
