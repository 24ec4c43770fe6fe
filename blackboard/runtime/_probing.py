"""The two looks inside the loop that `blackboard.testing` needs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from pydantic import BaseModel

from ..actions import Agent, Graph, graph_of
from ..board import InputError, fact, facts_of, pack
from ._engine import Driver, Engine
from ._run import Run
from ._runtime import Runtime
from ._starting import Options, start


def isolated(
    rt: Runtime, agent: Agent, rule: Callable[..., Any], values: Sequence[BaseModel]
) -> tuple[Run, type[BaseModel]]:
    """Run one promotion alone, as if `values` were on the board. Returns the run and the type that it grants."""
    whole = graph_of(agent)
    spec = next((s for s in whole.specs.values() if s.role == "promotion" and s.body.call == rule), None)
    if spec is None:
        raise InputError(f"{rule!r} is not a promotion of {agent.name}. Pass the decorated function.")
    declaration = next(d for d in agent._declarations if d.function == rule)
    authority, confidence = whole.floor(spec)
    kept = {
        name: value for name, value in declaration.options.items() if name not in ("after", "when", "cost")
    }
    alone = replace(declaration, options=kept | {"min_authority": authority, "min_confidence": confidence})
    graph, [[output]] = Graph(agent.name, [alone], utility=False, strict=whole.strict), spec.outcomes
    journal = start(rt._host, graph, [], Options(goal=output.slot), held=True)
    with journal.writing():
        for value in values:
            slots = [p.slot for p in spec.params if p.fact and isinstance(value, p.cls)]
            free = [
                name
                for name in slots
                if all(row.facts["slot"] != fact(type(value), name) for row in journal._pending)
            ]
            holds = facts_of(type(value), free[0] if free else None)
            journal.add(
                "input", "", {"slot": holds[0], "facts": holds, "granted": True}, pack(value, granted=True)
            )
    if missing := [wanted for wanted in spec.body.needs if not journal.state.board.newest(wanted)]:
        raise InputError(f"{spec.name} also takes a {missing[0]}. Pass one.")
    return Engine(rt._host, graph, journal, Driver()).drive(), output.cls


def effects_of(run: Run) -> list[tuple[str, dict[str, Any]]]:
    """Each effect that began, with its arguments apart from those that advice may shape."""
    assert run._graph
    entries, found = run._state.board.entries, []
    began = {row.node for row in run._state.rows if row.kind == "began"}
    for row in run._state.rows:
        if row.kind == "open" and row.node in began:
            spec, inputs = run._graph.specs[row.facts["step"]], row.facts["inputs"]
            plain = [p for p in spec.params if p.fact in inputs and not p.allow_advice]
            found.append((spec.name, {p.name: entries[inputs[p.fact]].value for p in plain}))
    return found
