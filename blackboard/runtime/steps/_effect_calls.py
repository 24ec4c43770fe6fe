"""`ctx.calls`: the effects that a run and its thread have performed, or are waiting on."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ...actions import Graph
from ...board import EffectCall, MigrationError, Origin, merged_origins
from ...gate import Decoded, ThreadCalls
from ...store import Tx, runs, with_children
from .._calls import call_on, idempotency_key
from .._host import Host
from ..journal import State, origins_so_far, read_state, rows
from ._arguments import action_arguments
from ._interface import StepRuntime


def effect_calls(rt: StepRuntime, node: str, item: int, tx: Tx) -> ThreadCalls:
    """By key, oldest first, without the call that is being judged.

    A run's delegates count as part of it, and so do the runs that it is a rerun of.
    """
    in_thread = rt.host.world.calls_in_thread(tx, rt.journal.scope, rt.thread, rt.decoded_calls)
    found = dict(in_thread.calls)
    for root, id, state in _runs_of_the_task(rt, tx):
        graph = rt.graph if id == rt.run_id else graph_for(tx, rt.host, id)
        found |= calls_of_run(state, root, graph, rt.decoded_calls)
    found.pop(idempotency_key(node, item), None)
    return replace(in_thread, calls=found)


def origins_of_calls(rt: StepRuntime, node: str, calls: ThreadCalls, tx: Tx) -> list[Origin]:
    """Where the words in those calls may have come from."""
    origins = calls.origins
    for _, _, state in _runs_of_the_task(rt, tx):
        # The step that is being judged has its own sources already.
        if any(place != node for place, _ in state.effects):
            origins += origins_so_far(tx, state, state.all_read)
    return merged_origins(origins)


def _runs_of_the_task(rt: StepRuntime, tx: Tx) -> Iterator[tuple[str, str, State]]:
    """Each with the id of its root, and its own."""
    alone = rt.root_id == rt.run_id and not (rt.graph.children or rt.state.start.keeps)
    for root in [rt.root_id] if alone else runs.family(tx, rt.root_id):
        for id in [root] if alone else with_children(tx, [root]):
            yield root, id, rt.state if id == rt.run_id else read_state(tx, id)


def graph_for(tx: Tx, host: Host, run_id: str) -> Graph | None:
    run = runs.find(tx, run_id)
    graph = host.graphs.get(runs.root_of(tx, run).agent)
    if graph and run.parent:
        return graph.delegate_named(run.agent)
    return graph


def calls_of_run(
    state: State, run_id: str, graph: Graph | None, decoded: Decoded | None = None
) -> dict[str, EffectCall]:
    decoded = {} if decoded is None else decoded
    calls = {}
    for effect in state.effects.values():
        if (
            call := decoded.get(
                made_from := (run_id, effect.key, effect.performed, effect.began.content is None)
            )
        ) is None:
            arguments = _arguments(state, effect.began, graph)
            call = EffectCall(
                effect.began.step, arguments, "performed" if effect.performed else "unknown", run_id
            )
            decoded[made_from] = call
        calls[effect.key] = call
    return calls


def _arguments(state: State, began: rows.Began, graph: Graph | None) -> Any:
    """An action that had no guard when it ran left none on record, but its inputs are on the board."""
    if began.content is not None or graph is None or began.step not in graph.specs:
        return began.content or {}
    opened = next(
        row for row in reversed(state.rows) if isinstance(row, rows.Opened) and row.node == began.node
    )
    entries = {fact: state.board.entries[id] for fact, id in opened.inputs.items()}
    try:
        return action_arguments(
            call_on(graph.specs[began.step], began.node, entries, 0), graph.classes, began.item
        ).data
    except MigrationError:
        return {}
