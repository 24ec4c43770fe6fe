"""`ctx.calls`: the effects that a run and its thread have performed, or are waiting on."""

from ...board import EffectCall, visible_from
from ...memory import effect_calls_in_thread
from ...store import Tx, runs, with_children
from .._calls import idempotency_key
from ..journal import State, read_state
from ._interface import StepRuntime


def effect_calls(rt: StepRuntime, node: str, item: int, tx: Tx) -> dict[str, EffectCall]:
    """By key, oldest first, without the call that is being judged.

    A run's delegates count as part of it, and so do the runs that it is a rerun of.
    """
    thread = (rt.state.start.content or {}).get("thread")
    if rt.tape:
        found = rt.tape.calls_elsewhere()
    else:
        found = effect_calls_in_thread(tx, visible_from(rt.journal.scope), thread) if thread else {}
    alone = rt.root_id == rt.run_id and not (rt.graph.children or rt.state.start.keeps)
    for root in [rt.root_id] if alone else runs.family(tx, rt.root_id):
        for id in [root] if alone else with_children(tx, [root]):
            found |= calls_of_run(rt.state if id == rt.run_id else read_state(tx, id), root)
    found.pop(idempotency_key(node, item), None)
    return found


def calls_of_run(state: State, run_id: str) -> dict[str, EffectCall]:
    return {
        effect.key: EffectCall(
            effect.began.step,
            effect.began.content or {},
            "performed" if effect.performed else "unknown",
            run_id,
        )
        for effect in state.effects.values()
    }
