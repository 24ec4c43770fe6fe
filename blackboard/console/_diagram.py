"""Place an agent's graph in rows, for the run page to draw without a script."""

from collections.abc import Collection, Sequence
from typing import Any

import networkx

from ..actions import Graph, layout

_MAX_STEPS = 150
_ROW = 78
_HEIGHT = 32
_GAP = 24


def diagram(graph: Graph, ran: Sequence[str], failed: Collection[str]) -> dict[str, Any] | None:
    if len(graph.specs) > _MAX_STEPS:
        return None
    nodes, edges = layout(graph, ran)
    flow: networkx.DiGraph[str] = networkx.DiGraph([edge[:2] for edge in edges])
    flow.add_nodes_from(node.id for node in nodes)
    # A loop's steps share a row, and each step sits just above its first user.
    parts = networkx.condensation(flow)
    generations = reversed(list(networkx.topological_generations(parts.reverse())))
    rows = [[n for n in nodes if parts.graph["mapping"][n.id] in generation] for generation in generations]
    widths = {node.id: 7 * len(node.text) + 28 for node in nodes}
    spans = [sum(widths[node.id] + _GAP for node in row) for row in rows]
    boxes: dict[str, dict[str, Any]] = {}
    for depth, (row, span) in enumerate(zip(rows, spans, strict=True)):
        left = (max(spans) - span + _GAP) / 2
        for node in row:
            boxes[node.id] = {"node": node, "x": left, "y": depth * _ROW + 4, "width": widths[node.id]}
            boxes[node.id]["middle"] = left + widths[node.id] / 2
            boxes[node.id]["failed"] = node.step in failed
            left += widths[node.id] + _GAP
    lines = [
        {
            "from": (boxes[a]["middle"], boxes[a]["y"] + _HEIGHT),
            "to": (boxes[b]["middle"], boxes[b]["y"]),
            "text": text,
            "dashed": dashed,
        }
        for a, b, text, dashed in edges
    ]
    return {
        "boxes": boxes.values(),
        "lines": lines,
        "width": max(spans, default=0),
        "height": len(rows) * _ROW - 36,
    }
