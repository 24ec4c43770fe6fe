"""The two looks inside the loop that `blackboard.testing` needs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from pydantic import BaseModel

from ..actions import Agent, checked_graph, declarations_of, graph_of
from ..board import InputError, fact, facts_of, pack
from ._run import Run, state_of
from ._runtime import Runtime, host_of
from ._session import Session
from ._starting import Options, start
from .drivers import Driver, blocking
from .journal import rows


def isolated(
    rt: Runtime, agent: Agent, rule: Callable[..., Any], values: Sequence[BaseModel]
) -> tuple[Run[Any], type[BaseModel]]:
    """Run one promotion alone, as if `values` were on the board. Returns the run and the type that it grants."""
    whole = graph_of(agent)
    spec = next((s for s in whole.specs.values() if s.role == "promotion" and s.body.call == rule), None)
    if spec is None:
        raise InputError(f"{rule!r} is not a promotion of {agent.name}. Pass the decorated function.")
    declaration = next(d for d in declarations_of(agent) if d.function == rule)
    authority, confidence = whole.floor(spec)
    kept = {
        name: value for name, value in declaration.options.items() if name not in ("after", "when", "cost")
    }
    alone = replace(declaration, options=kept | {"min_authority": authority, "min_confidence": confidence})
    graph, [[output]] = checked_graph(agent.name, [alone], utility=False, strict=whole.strict), spec.outcomes
    journal = start(host_of(rt), graph, [], Options(goal=output.slot), held=True)
    for value in values:
        slots = (p.slot for p in spec.params if p.fact and isinstance(value, p.cls))
        free = [name for name in slots if not journal.state.board.newest(fact(type(value), name))]
        facts = facts_of(type(value), free[0] if free else None)
        journal.append(
            rows.Input(slot=facts[0], facts=facts, granted=True, content=pack(value, granted=True))
        )
    if missing := [wanted for wanted in spec.body.needs if not journal.state.board.newest(wanted)]:
        raise InputError(f"{spec.name} also takes a {missing[0]}. Pass one.")
    driver = Driver()
    return blocking(driver, Session(host_of(rt), graph, journal, driver).drive()), output.cls


def effects_of(agent: Agent, run: Run[Any]) -> list[tuple[str, dict[str, Any]]]:
    """Each effect that began, with its arguments apart from those that advice may shape."""
    state, found = state_of(run), []
    began = {row.node for row in state.rows if isinstance(row, rows.Began)}
    for row in state.rows:
        if isinstance(row, rows.Opened) and row.node in began:
            plain = [
                p
                for p in graph_of(agent).specs[row.step].params
                if p.fact in row.inputs and not p.allow_advice
            ]
            found.append((row.step, {p.name: state.board.entries[row.inputs[p.fact]].value for p in plain}))
    return found
