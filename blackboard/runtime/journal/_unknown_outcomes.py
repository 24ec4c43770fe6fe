"""An effect whose outcome is unknown stays a question for a person, even once its run is stopped."""

from ... import gate
from ...store import Database, Edge, Tx, link, runs
from .._calls import idempotency_key
from ._holders import is_held
from ._journal import read_state
from ._state import State


def ask_about_unknown_outcomes(tx: Tx, run_id: str, state: State) -> None:
    """For a run that is stopped, so that no step will ask. It needs only the journal, and not the agent."""
    if not (current := state.open) or not (
        unasked := current.outcome_unknown - current.outcome_requests.keys()
    ):
        return
    run = root = runs.find(tx, run_id)
    while root.parent:
        root = runs.find(tx, root.parent)
    opened = current.row
    for item in sorted(unasked):
        began = state.effects[opened.node, item].began
        expects = [list(slots) for slots in opened.expects] if began.step == opened.step else []
        terms = gate.Terms(began.role or opened.role, expects=expects, agent=run.agent)
        key = idempotency_key(opened.node, item)
        question = f"Did {began.step} (key {key}) happen? Its run was stopped before its result was recorded."
        words = {"question": question} | ({"arguments": began.content} if began.content else {})
        id = gate.ask(tx, "outcome", root.id, run.scope, began.step, terms, words)
        link(tx, [opened.node], id, Edge.QUOTED)


def wind_up_stopped_runs(db: Database) -> None:
    """Ask for each run that was stopped after its process had died, or whose process died before it could."""
    with db.read() as tx:
        left = [run for run in runs.left_stopped(tx) if not is_held(run)]
    for run in left:
        with db.write(run.scope) as tx:
            if runs.update(tx, run.id, run.epoch, epoch=run.epoch + 1, holder=None):
                ask_about_unknown_outcomes(tx, run.id, read_state(tx, run.id))
