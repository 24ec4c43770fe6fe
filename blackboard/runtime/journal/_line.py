"""One turn at a time: the line in which a conversation's runs wait. It changes only under the scope's lock."""

from ...board import Principal
from ...memory._threads import queued_messages
from ...store import Edge, Tx, above, records, runs, stop_runs, thread_node
from ...store.runs import StoredRun
from ._holders import is_held
from ._journal import read_state
from ._thread import end_stretch


def ahead_of(tx: Tx, scope: str, thread: str, run: StoredRun | None = None) -> list[StoredRun]:
    """The runs that must have their turn before this one, or before a new one."""
    line = runs.in_line(tx, scope, thread)
    if run is None:
        return line
    if run.turn_state == "speaking":
        return []
    return [one for one in line if one.turn_state == "speaking" or (one.place or 0) < (run.place or 0)]


def has_left(run: StoredRun, real_time: float) -> bool:
    """It was stopped or paused, and no process is left to give its turn up."""
    return not is_held(run, real_time) and not (run.status == "running" and run.kept)


def is_free(tx: Tx, scope: str, thread: str, run: StoredRun | None = None) -> bool:
    """Whether nobody is ahead, once those that have left are taken out of the line."""
    free = True
    for one in ahead_of(tx, scope, thread, run):
        if has_left(one, tx.real):
            leave_line(tx, one, thread)
        else:
            free = False
    return free


def leave_line(tx: Tx, run: StoredRun, thread: str) -> None:
    if run.turn_state == "speaking":
        end_stretch(tx, run, thread, read_state(tx, run.id))
    else:
        runs.set_turn(tx, run.id, turn_state=None)


def take_turn(tx: Tx, run_id: str, thread: str) -> bool:
    """False if it must wait, and it is then in the line."""
    run = runs.find(tx, run_id)
    free = is_free(tx, run.scope, thread, run)
    state = "speaking" if free else "queued"
    if state != run.turn_state:
        runs.set_turn(tx, run_id, turn_state=state)
    if free and run.turn_state != "speaking":
        admit_messages(tx, run.scope, thread, run_id)
    return free


def admit_messages(tx: Tx, scope: str, thread: str, run_id: str | None) -> None:
    """Give their places to a run's queued messages, and to earlier ones whose runs never had a turn."""
    queued = queued_messages(tx, scope, thread)
    if queued and run_id:
        own = {edge.parent for edge in above(tx, [thread_node(run_id)]) if edge.kind == Edge.QUOTED}
        last = max((row.seq for row in queued if row.id in own), default=0)
        queued = [row for row in queued if row.seq <= last]
    for row in queued:
        records.move_to_end(tx, row)


def interrupt(tx: Tx, scope: str, thread: str, by: Principal) -> None:
    """Stop that person's turns that are under way or queued. An effect in flight is still seen out."""
    running = (run for run in runs.in_line(tx, scope, thread) if run.status == "running")
    theirs = [run.id for run in running if (one := read_state(tx, run.id).requester) and one.name == by.name]
    stop_runs(tx, theirs, "its requester wrote again")
