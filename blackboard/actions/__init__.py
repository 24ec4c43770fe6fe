"""Declarations, and the checks on them."""

from ._advice import violations
from ._agent import Agent, declarations_of, graph_of
from ._checking import checked_graph
from ._drawing import dot, layout, mermaid, notebook
from ._graph import EFFECT_FLOOR, PLAN_FLOOR, Graph
from ._spec import Function, Kind, Output, Param, Spec, all_params, marker
from ._ways_round import SKIPS_A_PERSON, ways_round

__all__ = [
    "EFFECT_FLOOR",
    "PLAN_FLOOR",
    "SKIPS_A_PERSON",
    "Agent",
    "Function",
    "Graph",
    "Kind",
    "Output",
    "Param",
    "Spec",
    "all_params",
    "checked_graph",
    "declarations_of",
    "dot",
    "graph_of",
    "layout",
    "marker",
    "mermaid",
    "notebook",
    "violations",
    "ways_round",
]
