"""`replaces=`: take a conversation's last turn back, so that a new run can stand in its place."""

from ..board import AuthorityError, InputError, Message, NotFound, Principal, fact, unpack
from ..memory._endings import cascade
from ..memory._learned import restore_predecessor
from ..memory._threads import source_of
from ..store import (
    UNFINISHED,
    Edge,
    Tx,
    Where,
    above,
    audit,
    ledger,
    person,
    records,
    runs,
    stop_runs,
    thread_node,
)
from .journal import read_state, rows

_ALL = 2**31 - 1


def messages_of(tx: Tx, run_id: str, scope: str) -> list[Message]:
    """For a regeneration, what the run was asked."""
    if runs.find(tx, run_id).scope != scope:
        raise NotFound(f"There is no run {run_id!r} in the scope {scope!r}. Pass the scope that it ran in.")
    given = [
        row for row in read_state(tx, run_id).rows if isinstance(row, rows.Input) and not row.from_thread
    ]
    if not given or any(row.slot != fact(Message) or row.content is None for row in given):
        raise InputError(
            f"{run_id} was given more than a Message, or its inputs are gone. Pass the inputs again."
        )
    return [unpack(row.content, Message) for row in given]


def take_back_turn(tx: Tx, run_id: str, scope: str, thread: str, by: Principal) -> None:
    run = runs.find(tx, run_id)
    if runs.last_in_thread(tx, scope, thread) != run_id:
        raise InputError(
            f"{run_id} is not the last turn of that conversation. Only the last can be replaced."
        )
    if all(edge.parent != person(by.name) for edge in above(tx, [run_id])):
        raise AuthorityError(f"{run_id} was not {by.name}'s turn. Only its requester can replace it.")
    entries = (entry for one in runs.family(tx, run_id) for entry in ledger.of_run(tx, one))
    if done := next((entry for entry in entries if entry.state in ("performed", "unknown")), None):
        raise InputError(
            f"{run_id} has called {done.name}, which cannot be taken back. Send a new message instead."
        )
    if run.status in UNFINISHED:
        stop_runs(tx, [run_id], "its turn was replaced")
    # Whoever winds the run up finds nothing more to tell the thread.
    runs.set_turn(tx, run_id, told=_ALL)
    asked = [edge.parent for edge in above(tx, [thread_node(run_id)]) if edge.kind == Edge.QUOTED]
    turns = records.among(tx, "id", asked)
    after = Where(
        source=source_of(thread), scope=scope, after_turn=min((row.turn or 0 for row in turns), default=0)
    )
    family = runs.family(tx, run_id)
    turns += [row for row in records.find(tx, after) if row.run_id in family]
    records.end(tx, [row.id for row in turns], "superseded")
    ending = cascade(tx, turns, revoked=False)
    ending.carry_out(tx, reach := ending.reach(tx), "a turn that it relied on was replaced")
    for learned in (row for row in records.among(tx, "id", reach.records) if row.learned_from):
        restore_predecessor(tx, learned)
    audit.log(tx, "replace", run_id, {"records": [row.id for row in turns]}, actor=by.name)
