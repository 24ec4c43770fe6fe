"""An effect whose outcome is unknown stays a question for a person, even once its run is stopped."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ... import gate
from ...store import Database, Edge, Tx, ledger, link, runs
from .._calls import idempotency_key
from . import rows
from ._holders import is_held
from ._journal import read_state
from ._state import State


@dataclass(frozen=True)
class OutcomeQuestion:
    """Whether one effect happened."""

    began: rows.Began
    cause: str
    """Why that is not known."""
    role: str | None
    expects: Sequence[Sequence[str]]
    shown: str | None = None
    """Its arguments as text. By default, those on record as JSON."""
    arguments: Any = None


def ask_about_outcome(tx: Tx, run_id: str, question: OutcomeQuestion, quoting: Sequence[str] = ()) -> str:
    """The one place where a person is asked what became of an effect. Returns the request's id."""
    began = question.began
    run = runs.find(tx, run_id)
    key = idempotency_key(began.node, began.item)
    terms = gate.Terms(question.role, expects=list(map(list, question.expects)), agent=run.agent, effect=key)
    words: dict[str, Any] = {
        "question": f"Did {began.step} (key {key}) happen? Its outcome is unknown: {question.cause}"
    }
    arguments = began.content if question.arguments is None else question.arguments
    if arguments is not None:
        words |= {
            "arguments": arguments,
            "shown": question.shown or json.dumps(arguments, ensure_ascii=False),
        }
    id = gate.open_request(tx, "outcome", runs.root_of(tx, run).id, run.scope, began.step, terms, words)
    ledger.update(tx, key, request=id)
    link(tx, [began.node, *quoting], id, Edge.QUOTED)
    return id


def ask_about_unknown_outcomes(tx: Tx, run_id: str, state: State) -> None:
    """For a run that is stopped, so that no step will ask. It needs only the journal, and not the agent."""
    if state.open is None:
        return
    opened = state.open.row
    for item in sorted(state.open.outcome_unknown - state.open.outcome_requests.keys()):
        began = state.effects[opened.node, item].began
        expects = opened.expects if began.step == opened.step else ()
        cause = "its run was stopped before its result was recorded."
        ask_about_outcome(tx, run_id, OutcomeQuestion(began, cause, began.role or opened.role, expects))


def wind_up_stopped_runs(db: Database) -> None:
    """Ask for each run that was stopped after its process had died, or whose process died before it could."""
    with db.read() as tx:
        left = [run for run in runs.left_stopped(tx) if not is_held(run, tx.real)]
    for run in left:
        with db.write(run.scope) as tx:
            if runs.update(tx, run.id, run.epoch, epoch=run.epoch + 1, holder=None):
                ask_about_unknown_outcomes(tx, run.id, read_state(tx, run.id))
