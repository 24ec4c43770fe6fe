"""Declarations, and the checks on them."""

from . import _advice
from ._advice import violations
from ._agent import Agent, declarations_of, graph_of
from ._checker import checked_graph
from ._drawings import dot, layout, mermaid, notebook
from ._graph import EFFECT_FLOOR, PLAN_FLOOR, Graph
from ._guard_trials import STAND_IN, around_guard
from ._hosted import TURN, HostTool, TurnSpec, host_tool_spec, hosted_graph
from ._parameters import Function, Kind, Output, Param, is_set
from ._spec import (
    ActionSpec,
    AgentToolSpec,
    DelegateSpec,
    Guardable,
    GuardSpec,
    PromotionSpec,
    Refinement,
    SetSpec,
    Spec,
    StepSpec,
    ToolSpec,
    all_params,
    granted_params,
    marker,
)
from ._tool_specs import rules_for
from ._unmarked_memory import SKIPS_A_PERSON, ways_round

__all__ = [
    "EFFECT_FLOOR",
    "PLAN_FLOOR",
    "SKIPS_A_PERSON",
    "STAND_IN",
    "TURN",
    "ActionSpec",
    "Agent",
    "AgentToolSpec",
    "DelegateSpec",
    "Function",
    "Graph",
    "GuardSpec",
    "Guardable",
    "HostTool",
    "Kind",
    "Output",
    "Param",
    "PromotionSpec",
    "Refinement",
    "SetSpec",
    "Spec",
    "StepSpec",
    "ToolSpec",
    "TurnSpec",
    "_advice",
    "all_params",
    "around_guard",
    "checked_graph",
    "declarations_of",
    "dot",
    "granted_params",
    "graph_of",
    "host_tool_spec",
    "hosted_graph",
    "is_set",
    "layout",
    "marker",
    "mermaid",
    "notebook",
    "rules_for",
    "violations",
    "ways_round",
]
