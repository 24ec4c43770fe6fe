"""An agent as a diagram. Advice is dashed, gates are hexagons, effects are red, and steps that ran are bold."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ..board import Approved, fact, printable
from ._graph import Graph
from ._parameters import Kind, is_set
from ._spec import ActionSpec, AgentToolSpec, SetSpec, Spec, StepSpec, ToolSpec, marker

_COLOURS = {
    "effect": "#f8d7da",
    "gate": "#fff3cd",
    "goal": "#d1e7dd",
    "memory": "#e2d9f3",
    "action": "#e7f1ff",
}


@dataclass(frozen=True)
class _Node:
    id: str
    text: str
    style: str
    step: str
    ran: bool = False


def layout(graph: Graph, ran: Sequence[str]) -> tuple[list[_Node], list[tuple[str, str, str, bool]]]:
    """Nodes, and edges as (from, to, label, dashed). A value is an edge, unless it comes from outside."""
    nodes: dict[str, _Node] = {}
    edges: list[tuple[str, str, str, bool]] = []

    def node(key: str, text: str, style: str, done: bool = False) -> str:
        return nodes.setdefault(key, _Node(f"n{len(nodes)}", printable(text), style, key, done)).id

    def connect(here: str, spec: Spec) -> None:
        deciders = spec.deciders if isinstance(spec, StepSpec) else ()
        for param in (*spec.params, *(param for function in deciders for param in function.params)):
            if param.kind in (Kind.ADVICE, Kind.RECALL, Kind.CANDIDATE):
                memory = node(f"\0{param.cls.__name__}", param.cls.__name__, "memory")
                edges.append((memory, here, "candidate" if param.kind is Kind.CANDIDATE else "advice", True))
            elif param.fact:
                if is_set(param) and param.fact not in graph.producers:
                    wanted = fact(param.cls, param.slot)
                else:
                    wanted = param.fact
                makers = graph.producers.get(wanted) or [
                    s for s in graph.specs.values() if wanted in s.denials
                ]
                text = param.fact + (" (optional)" if param.kind is Kind.OPTIONAL else "")
                text = text if param in spec.params else f"when {text}"
                made = not (param.fact in graph.input_facts and all(maker.role == "goal" for maker in makers))
                edges.extend(
                    (nodes[m.name].id, here, text, m.name in graph.advised and not m.gated)
                    for m in makers
                    if made
                )
                if not (makers and made) and not issubclass(param.cls, Approved):
                    edges.append((node(f"\0{param.fact}", param.fact, "input"), here, "", False))
        if isinstance(spec, SetSpec):
            edges.extend((nodes[rule.name].id, here, "each", False) for rule in spec.rules)
        for guard in spec.guards:
            gate = node(f"\1{guard.name}", f"{guard.name} (guard)", "gate")
            edges.append((gate, here, "guards", False))
            connect(gate, guard)

    for name, spec in graph.specs.items():
        notes = ["effect"] * spec.acts + [f"confirm: {spec.confirm}"] * bool(spec.confirm)
        notes += ["loop"] * bool(isinstance(spec, ActionSpec) and spec.loop) + ["advised"] * (
            name in graph.advised
        )
        notes += ["agent"] * bool(spec.inner_steps)
        notes += ["sleeps"] * (isinstance(spec, ActionSpec) and spec.sleeps)
        if spec.acts:
            style = "effect"
        elif spec.gated:
            style = "gate"
        else:
            style = spec.role
        node(name, f"{name} ({', '.join(notes)})" if notes else name, style, name in ran)
    for name, spec in graph.specs.items():
        here = nodes[name].id
        connect(here, spec)
        for tool in spec.tools:
            notes = [
                _kind_of(tool),
                *["effect"] * tool.acts,
                *[f"confirm: {tool.confirm}"] * bool(tool.confirm),
            ]
            there = node(
                tool.name,
                f"{tool.name} ({', '.join(notes)})",
                "effect" if tool.acts else "action",
                tool.name in ran,
            )
            edges.append((here, there, "calls", name in graph.advised))
            connect(there, tool)
        edges += [
            (nodes[m.name].id, here, "after", False) for a in spec.after for m in graph.producers[marker(a)]
        ]
    return list(nodes.values()), list(dict.fromkeys(edges))


def _kind_of(tool: ToolSpec) -> str:
    if isinstance(tool, AgentToolSpec):
        return "hand-off" if tool.handoff else "agent"
    return "tool"


def mermaid(graph: Graph, ran: Sequence[str] = ()) -> str:
    def quoted(text: str) -> str:
        return '"' + re.sub(r"[^\w ():,.@-]", lambda found: f"#{ord(found[0])};", text) + '"'

    shapes = {"gate": ("{{", "}}"), "memory": ("[(", ")]"), "input": ("([", "])"), "goal": ("[[", "]]")}
    nodes, edges = layout(graph, ran)
    lines = ["flowchart TD"]
    for node in nodes:
        left, right = shapes.get(node.style, ("[", "]"))
        lines.append(f"  {node.id}{left}{quoted(node.text)}{right}:::{node.style}")
    for start, end, text, dashed in edges:
        lines.append(f"  {start} {'-.->' if dashed else '-->'}{f'|{quoted(text)}|' if text else ''} {end}")
    used = {node.style for node in nodes}
    lines += [
        f"  classDef {style} fill:{fill},color:#000" for style, fill in _COLOURS.items() if style in used
    ]
    lines += [f"  style {node.id} stroke-width:4px" for node in nodes if node.ran]
    return "\n".join(lines)


def dot(graph: Graph, ran: Sequence[str] = ()) -> str:
    def quoted(text: str) -> str:
        return '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"'

    shapes = {"gate": "hexagon", "memory": "cylinder", "input": "oval"}
    nodes, edges = layout(graph, ran)
    lines = [f"digraph {quoted(graph.name)} {{", "  node [style=filled];"]
    for node in nodes:
        look = f'shape={shapes.get(node.style, "box")}, fillcolor="{_COLOURS.get(node.style, "#ffffff")}"'
        lines.append(f"  {node.id} [label={quoted(node.text)}, {look}, penwidth={3 if node.ran else 1}];")
    for start, end, text, dashed in edges:
        lines.append(f"  {start} -> {end} [label={quoted(text)}, style={'dashed' if dashed else 'solid'}];")
    return "\n".join([*lines, "}"])


def notebook(diagram: str) -> str:
    return f"```mermaid\n{diagram}\n```"
