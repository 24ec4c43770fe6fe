"""The keeper: resumes the runs that were answered, timed out, started or orphaned."""

import asyncio
import logging
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from typing import Any

from ...board import BlackboardError, StoreError
from ...store import Database, runs
from ...store.runs import StoredRun
from .._outcomes import Waiting
from ..journal import is_held
from ._callers import awaiting
from ._driver import Driver, Stop

_LOOK_SECONDS = 0.25
_LONGEST_PAUSE = 300
_log = logging.getLogger("blackboard.keeper")


def due_runs(db: Database, agents: Collection[str]) -> list[StoredRun]:
    """The runs that could go on, that no live process drives, and that nobody paused."""
    with db.read() as tx:
        return [run for run in runs.due(tx, agents) if not is_held(run, tx.real)]


class Keeper:
    def __init__(
        self,
        db: Database,
        agents: Collection[str],
        slots: int,
        resume: Callable[[StoredRun], tuple[Driver, Waiting[Any]]],
    ) -> None:
        self._due = partial(db.pool.call, partial(due_runs, db, agents))
        self._slots = slots
        self._resume = resume
        self._driving: dict[str, tuple[Driver, asyncio.Task[None]]] = {}
        self._resting: dict[str, tuple[float, float]] = {}
        """For a run that raised: when to try it again, and how long the last pause was."""
        self._freed = asyncio.Event()

    async def keep(self, until: asyncio.Event) -> None:
        stopping = asyncio.create_task(self._leave_when(until))
        try:
            while not until.is_set():
                self._freed.clear()
                try:
                    self._take(await self._due(), until)
                except StoreError as error:
                    _log.warning("could not look for runs: %s", error)
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._freed.wait(), _LOOK_SECONDS)
        finally:
            stopping.cancel()
            self._leave()
            if tasks := [task for _, task in self._driving.values()]:
                await asyncio.wait(tasks)

    async def _leave_when(self, until: asyncio.Event) -> None:
        await until.wait()
        self._leave()
        self._freed.set()

    def _leave(self) -> None:
        for driver, _ in self._driving.values():
            driver.request(Stop.LEAVE)

    def _take(self, due: list[StoredRun], until: asyncio.Event) -> None:
        for run in due:
            if len(self._driving) >= self._slots or until.is_set():
                return
            if run.id not in self._driving and self._resting.get(run.id, (0, 0))[0] <= time.monotonic():
                driver, work = self._resume(run)
                self._driving[run.id] = driver, asyncio.create_task(self._drive(run.id, driver, work))

    async def _drive(self, run_id: str, driver: Driver, work: Waiting[Any]) -> None:
        try:
            run = await awaiting(driver, work, Stop.LEAVE)
            _log.info("%s is %s", run_id, run.ending.status.name)
            self._resting.pop(run_id, None)
        except Exception as error:
            pause = min(2 * self._resting.get(run_id, (0, 0.5))[1], _LONGEST_PAUSE)
            self._resting[run_id] = time.monotonic() + pause, pause
            # The framework's own errors say all that there is to say.
            trace = not isinstance(error, BlackboardError)
            _log.error(
                "%s could not be resumed; trying again in %g s: %s", run_id, pause, error, exc_info=trace
            )
        finally:
            full = len(self._driving) >= self._slots
            del self._driving[run_id]
            if full:
                self._freed.set()
