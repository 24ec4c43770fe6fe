"""Declarations, and the checks on them."""

from ._advice import violations
from ._agent import Agent, graph_of
from ._drawing import dot, layout, mermaid, notebook
from ._graph import EFFECT_FLOOR, PLAN_FLOOR, Graph, all_params
from ._spec import Function, Kind, Output, Param, Spec, marker

__all__ = [
    "EFFECT_FLOOR",
    "PLAN_FLOOR",
    "Agent",
    "Function",
    "Graph",
    "Kind",
    "Output",
    "Param",
    "Spec",
    "all_params",
    "dot",
    "graph_of",
    "layout",
    "marker",
    "mermaid",
    "notebook",
    "violations",
]
