"""`ctx.calls`: the effects that a run and its thread have performed, or are waiting on."""

from ...board import EffectCall, visible_from
from ...memory import effect_calls_in_thread
from ...store import Tx, with_children
from .._calls import idempotency_key
from ..journal import State, read_state
from ._interface import StepRuntime


def effect_calls(rt: StepRuntime, node: str, item: int, tx: Tx) -> list[EffectCall]:
    """Oldest first, without the call that is being judged. A run's delegates count as part of it."""
    thread = (rt.state.start.content or {}).get("thread")
    found = effect_calls_in_thread(tx, visible_from(rt.journal.scope), thread) if thread else {}
    related = with_children(tx, [rt.root_id]) if rt.graph.children or rt.root_id != rt.run_id else [rt.run_id]
    for id in related:
        found |= _of_run(rt.state if id == rt.run_id else read_state(tx, id), rt.root_id)
    found.pop(idempotency_key(node, item), None)
    return list(found.values())


def _of_run(state: State, run_id: str) -> dict[str, EffectCall]:
    return {
        effect.key: EffectCall(
            effect.began.step,
            effect.began.content or {},
            "performed" if effect.performed else "unknown",
            run_id,
        )
        for effect in state.effects.values()
    }
