"""Wait for a run's turn in its conversation."""

import time
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial

from ..store import Tx, runs
from ..store.runs import StoredRun
from ._outcomes import Waiting
from .drivers import Driver
from .journal import LEASE_SECONDS, Journal, ahead_of, has_left, is_held, leave_line, take_turn

_LOOK_SECONDS = 0.03
# Between two steps under Temporal, or just after `start`, a run has no process, and is about to get one.
_ORPHAN_SECONDS = 0.5
_held: ContextVar[frozenset[tuple[str, str]]] = ContextVar("blackboard_turns", default=frozenset())


def is_within_a_turn(scope: str, thread: str) -> bool:
    """Whether the caller is a step or a listener of the run that has this turn, and so would wait for itself."""
    return (scope, thread) in _held.get()


def note_turn(scope: str, thread: str) -> None:
    _held.set(_held.get() | {(scope, thread)})


def wait_for_turn(
    journal: Journal,
    thread: str,
    driver: Driver,
    check: Callable[[], object],
    adopt: Callable[[StoredRun], bool],
) -> Waiting[None]:
    """`check` raises if the run is to end. `adopt` sets an earlier run going whose process is gone, if it can."""
    unheld_since: dict[str, float] = {}

    def ahead(tx: Tx) -> list[StoredRun]:
        return ahead_of(tx, journal.scope, thread, runs.find(tx, journal.run_id))

    while not journal.write(lambda tx: take_turn(tx, journal.run_id, thread), audited=True):
        while (first := next(iter(journal.read(ahead)), None)) and not has_left(
            first, journal.db.real_time()
        ):
            now = time.monotonic()
            if held := is_held(first, journal.db.real_time()):
                unheld_since.pop(first.id, None)
            idle = 0 if held else now - unheld_since.setdefault(first.id, now)
            if idle > _ORPHAN_SECONDS and not adopt(first) and idle > LEASE_SECONDS:
                journal.write(partial(_pass_over, first, thread), audited=True)
            check()
            driver.wake_at(now + _LOOK_SECONDS)
            yield


def _pass_over(run: StoredRun, thread: str, tx: Tx) -> None:
    """Nothing here can resume it. It joins the line again when something does."""
    if not is_held(run := runs.find(tx, run.id), tx.real):
        leave_line(tx, run, thread)


def runs_around_the_caller(tx: Tx) -> list[str]:
    """Those that have a turn within which the caller is running."""
    lines = (runs.in_line(tx, scope, thread) for scope, thread in _held.get())
    return runs.with_children(tx, [run.id for line in lines for run in line if run.turn_state == "speaking"])
