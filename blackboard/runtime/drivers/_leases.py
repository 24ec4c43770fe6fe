"""Keep the leases of all the runs that a runtime drives, and notice when one is stopped or taken elsewhere."""

import time
from collections.abc import Callable
from contextlib import suppress

from ...board import StoreError
from ...store import UNBOUNDED, Database, runs
from ..journal import LEASE_SECONDS, Journal
from ._alarms import alarms

_POLL_SECONDS = 0.1
# With thousands of runs, looking takes a while, so it is done less often.
_SECONDS_PER_RUN = 0.0003


class Leases:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._held: dict[Journal, Callable[[], None]] = {}
        self._renewed = time.monotonic()

    def hold(self, journal: Journal, on_change: Callable[[], None]) -> None:
        """`on_change` is called, from any thread, once someone has stopped the run or taken it over."""
        self._held[journal] = on_change
        if len(self._held) < 10:
            self._look_soon()

    def drop(self, journal: Journal) -> None:
        self._held.pop(journal, None)

    def _look_soon(self) -> None:
        pause = min(max(_POLL_SECONDS, _SECONDS_PER_RUN * len(self._held)), LEASE_SECONDS / 6)
        alarms.set(self, time.monotonic() + pause, lambda: UNBOUNDED.submit(self._look))

    def _look(self) -> None:
        # An error here is not the steps' concern. Each run meets it at its next write, and tries again there.
        with suppress(StoreError):
            self._renew_and_tell(self._held.copy())
        if self._held:
            self._look_soon()

    def _renew_and_tell(self, held: dict[Journal, Callable[[], None]]) -> None:
        if not held:
            return
        with self._db.read() as tx:
            found = runs.running_at(tx, [journal.run_id for journal in held])
        mine = []
        for journal, on_change in held.items():
            epoch, stopped = found.get(journal.run_id, (None, True))
            if epoch == journal.epoch:
                mine.append(journal.run_id)
            if epoch != journal.epoch or (stopped and not journal.stopped):
                on_change()
        if time.monotonic() - self._renewed > LEASE_SECONDS / 3:
            with self._db.write(None) as tx:
                runs.extend_leases(tx, mine, tx.real + LEASE_SECONDS)
            self._renewed = time.monotonic()
