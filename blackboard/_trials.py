"""Run one promotion or one guard by itself, and compare runs, for `blackboard.testing`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from pydantic import BaseModel

from ._runtime import Runtime, host_of
from .actions import ActionSpec, Agent, around_guard, checked_graph, declarations_of, graph_of
from .board import EffectCall, InputError, Loop, Message, Recall, fact, facts_of, pack
from .gate import Decoded, ThreadCalls
from .history import Run, state_of
from .runtime._session import Session
from .runtime._start import Options, start
from .runtime._world import World
from .runtime.drivers import Driver, blocking
from .runtime.journal import rows
from .store import Tx, requests

ADVICE_SOURCE = "test:advice"


def isolated(
    rt: Runtime, agent: Agent, rule: Callable[..., Any], values: Sequence[BaseModel]
) -> tuple[Run[Any], type[BaseModel]]:
    """Run one promotion alone, as if `values` were on the board. Returns the run and the type that it grants."""
    whole = graph_of(agent)
    spec = next((s for s in whole.promotions if s.body.call == rule), None)
    if spec is None:
        raise InputError(f"{rule!r} is not a promotion of {agent.name}. Pass the decorated function.")
    declaration = next(d for d in declarations_of(agent) if d.function == rule)
    authority, confidence = whole.floor(spec)
    kept = {
        name: value for name, value in declaration.options.items() if name not in ("after", "when", "cost")
    }
    alone = replace(declaration, options=kept | {"min_authority": authority, "min_confidence": confidence})
    graph = checked_graph(agent.name, [alone], utility=False)
    [[output]] = spec.outcomes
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
    return Run(blocking(driver, Session(host_of(rt), graph, journal, driver).drive())), output.cls


class _AfterCalls(World):
    """A world in which these calls were made before the run."""

    def __init__(self, world: World, calls: Sequence[EffectCall]) -> None:
        super().__init__(world.db, world.search, world.models(None), world.services)
        self._calls = calls

    def calls_in_thread(self, tx: Tx, scope: str, thread: str | None, decoded: Decoded) -> ThreadCalls:
        return ThreadCalls({str(n): call for n, call in enumerate(self._calls)})


def guarded_once(
    rt: Runtime,
    agent: Agent,
    guard: Callable[..., Any],
    values: Sequence[BaseModel],
    arguments: Mapping[str, Any],
    calls: Sequence[EffectCall],
    role: str,
) -> tuple[str, str]:
    """Put one call before one guard. The model in `role` must make that call. Returns the outcome and its reason."""

    def ask(memory: Recall) -> Loop[Message]:
        memory.browse(source=ADVICE_SOURCE, limit=1000)
        return Loop("Make the call.", role=role)

    graph = around_guard(graph_of(agent), guard, arguments, ask)
    driver = Driver()
    host = replace(host_of(rt), world=_AfterCalls(host_of(rt).world, calls))
    journal = start(host, graph, values, Options(), held=True)
    run = Run(blocking(driver, Session(host, graph, journal, driver).drive()))
    for row in journal.state.rows:
        match row:
            case rows.CallAllowed():
                return "allowed", next(
                    grant.reason for grant in rt.why(run.id).grants if grant.id in row.grants
                )
            case rows.CallRefused():
                return "rejected", row.content["reason"]
            case rows.ToolResult(ran=True):
                return "allowed", ""
            case rows.ToolResult():
                return "ineligible", row.content["text"]
    if not rt.pending():
        raise InputError(f"The guard was not reached. Pass the other values that it takes.\n{run.explain()}")
    with host_of(rt).db.read() as tx:
        return "escalated", requests.still_open(tx)[0].content["reason"]


def effects_of(agent: Agent, run: Run[Any]) -> list[tuple[str, dict[str, Any]]]:
    """Each effect that began, with its arguments apart from those that advice may shape."""
    state = state_of(run)
    found = []
    began = {row.node for row in state.rows if isinstance(row, rows.Began)}
    # Advice may choose among the calls that a gate allows.
    gated = {
        spec.name
        for spec in graph_of(agent).specs.values()
        if isinstance(spec, ActionSpec) and (spec.loop or spec.guards or spec.has_marks)
    } & graph_of(agent).advised.keys()
    for row in state.rows:
        if isinstance(row, rows.Opened) and row.node in began and row.step not in gated:
            plain = [
                p
                for p in graph_of(agent).specs[row.step].params
                if p.fact in row.inputs and not p.allow_advice
            ]
            found.append((row.step, {p.name: state.board.entries[row.inputs[p.fact]].value for p in plain}))
    return found


def steps_of(agent: Agent, run: Run[Any]) -> list[str]:
    """The run's actions, without the items of advised fan-outs, since advice may decide how many those are."""
    graph = graph_of(agent)
    advised = {name for name in graph.advised if graph.specs[name].each}
    return [name for name in run.actions if name not in advised]
