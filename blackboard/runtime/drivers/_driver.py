"""Carry one run along, on whichever thread is free, with no thread of its own while it waits.

The loop is a generator that yields when it has nothing to do. Whatever it waits for wakes the driver, which then
gives the generator a turn in a pool. A sync step runs on the thread that started it, and that thread takes the next
turn too, so a chain of steps never changes threads.
"""

import asyncio
import contextvars
import enum
import operator
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, TypeAlias

from ...store import UNBOUNDED, Job, Pool
from .._outcomes import Waiting
from ._alarms import alarms

OnCaller: TypeAlias = Callable[[Callable[[], Any]], Any]


class Stop(enum.IntEnum):
    """Why a driver is to give its run up. A later reason overrides an earlier one only if it is higher."""

    LEAVE = 1
    """Finish the steps in hand, and leave the run for a keeper."""
    DROP = 2
    """Drop the steps in hand, other than effects, and leave the run for a keeper."""
    PAUSE = 3
    """The same, but it resumes only when someone says so."""
    CANCEL = 4
    """The same, for good."""


class Driver:
    def __init__(
        self,
        *,
        turns: Pool = UNBOUNDED,
        steps: Pool = UNBOUNDED,
        loop: asyncio.AbstractEventLoop | None = None,
        listeners: Sequence[Callable[[Any], Any]] = (),
        max_steps: int | None = None,
    ) -> None:
        """`listeners` are a stream's. After `max_steps` the run is left for a later resumption."""
        self.loop = loop
        self.listeners = listeners
        self.max_steps = max_steps
        self.steps = steps
        self.stop: Stop | None = None
        self.ended: Future[Any] = Future()
        self.on_caller: OnCaller = operator.call
        """Calls the application's own callbacks. For `run`, that is done on the caller's thread."""
        self.for_keeper = False
        """Nobody asked for this resumption, so it takes no paused run, and never pauses one."""
        self.interrupts: Callable[[], int] = int
        """How often Ctrl-C has been pressed since it started."""
        self._turns = turns
        self._context = contextvars.copy_context()
        self._lock = threading.Lock()
        self._busy = True
        self._woken = False
        self._jobs: list[Job] = []

    @property
    def shares_threads(self) -> bool:
        """Whether this run queues for threads with other runs, so that their commits can be batched."""
        return self._turns is not UNBOUNDED

    def start(self, work: Waiting[Any]) -> None:
        self._work = work
        self.ended.set_running_or_notify_cancel()
        self._turns.submit(self._turn)

    def request(self, stop: Stop) -> None:
        """From any thread."""
        stop = Stop.DROP if stop is Stop.PAUSE and self.for_keeper else stop
        self.stop = max(stop, self.stop or stop)
        self.wake()

    def wake(self) -> None:
        if turn := self.claim_turn():
            self._turns.submit(turn[1])

    def wake_at(self, when: float) -> None:
        alarms.set(self, when, self.wake)

    def rest(self) -> None:
        """Nothing is to wake it but new work, so it can be dropped if none comes."""
        alarms.clear(self)

    def claim_turn(self) -> tuple[Pool, Job] | None:
        """The next turn, for the caller to pass on. None if one is under way, which is then followed by another."""
        with self._lock:
            self._woken = True
            if self._busy:
                return None
            self._busy = True
        return self._turns, self._turn

    def run_after_turn(self, job: Job) -> None:
        self._jobs.append(job)

    def _turn(self) -> tuple[Pool, Job] | None:
        self._woken = False
        try:
            self._context.run(next, self._work)
        except BaseException as end:
            alarms.clear(self)
            # It stays busy, so nothing wakes it again.
            if isinstance(end, StopIteration):
                self.ended.set_result(end.value)
            else:
                (self.ended.set_exception(end))
            return None
        jobs = self._jobs
        self._jobs = []
        with self._lock:
            again = self._busy = self._woken
        if again:
            following = (self._turns, self._turn)
        elif jobs:
            following = (self.steps, jobs.pop())
        else:
            following = None
        for job in jobs:
            self.steps.submit(job)
        return following
