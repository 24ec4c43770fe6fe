"""Run users' functions beside the loop, with timeouts and retries."""

import asyncio
import contextvars
import inspect
import math
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from ...actions import Spec
from ...board import NotPerformed, Record, StepError, backoff
from ...memory._claims import Claim
from ...memory._results import Consultation
from ...models import Unavailable
from ...store import Job, Pool
from .._outcomes import Halted, NotStarted, Waiting
from ._driver import Driver, Stop
from ._event_loops import StepTask, call_soon, private_loop


@dataclass(eq=False)
class Attempt:
    deadline: float | None = None
    cancelled: bool = False
    claims: list[Claim] = field(default_factory=list)
    recalled: dict[str, Record] = field(default_factory=dict)
    consulted: list[Consultation] = field(default_factory=list)
    gathered: bool = False
    on_thread: bool = False
    on_loop: StepTask | None = None
    """Its task, from when that is made until it has ended, whether or not it was cancelled."""


@dataclass(eq=False)
class Task:
    """`prepare` runs in the loop's turn before each attempt, and returns what to call."""

    spec: Spec
    prepare: Callable[[Attempt], Callable[[], Any]]
    is_async: bool
    advised: bool
    outcome_unknown: bool = False
    """An attempt ended without saying that nothing was performed."""
    beside_advice: bool = False
    """It ran beside an advised step, which can starve it of the event loop or the processor."""
    attempt: Attempt = field(default_factory=Attempt)
    attempts: int = 0
    retry_at: float | None = None
    finished: bool = False
    value: Any = None
    error: Exception | None = None
    child: Waiting[Any] | None = None
    """For a child run: its own loop, which gets a turn whenever its parent waits."""

    @property
    def must_end(self) -> bool:
        """It is not to be cut off. A child may have an effect in flight."""
        return self.spec.effect or self.child is not None


class Skipped(Exception):
    """The run began to stop before the step's function was called, so it was not."""


class Tasks:
    def __init__(self, driver: Driver, check: Callable[[], float]) -> None:
        """`check` is called before each wait. It may raise to end the run, or return when to call it again."""
        self.active: dict[Task, None] = {}
        self.closing = False
        """The run is about to end, so nothing more may start."""
        self.unwanted = False
        """The run is stopped for good, so an effect that can give up early should."""
        self._driver = driver
        self._check = check
        self._abandoned: list[Attempt] = []
        self._inbox: deque[Callable[[], None]] = deque()
        self._lock = threading.Lock()

    @property
    def may_start(self) -> bool:
        return not (self.closing or self._driver.stop)

    @property
    def loop(self) -> asyncio.AbstractEventLoop | None:
        """The caller's, if it has one."""
        return self._driver.loop

    @property
    def in_flight(self) -> list[Task]:
        return [task for task in self.active if not task.retry_at]

    def require_going(self) -> None:
        """Between steps."""
        self._check()
        if not self.may_start:
            raise Skipped

    def post(self, message: Callable[[], None]) -> None:
        """From any thread: have `message` called in the loop's next turn."""
        self._inbox.append(message)
        self._driver.wake()

    def start(self, task: Task) -> Task:
        attempt = Attempt()
        task.retry_at = None
        try:
            if not self.may_start:
                raise Skipped
            call = task.prepare(attempt)
        except (NotStarted, Skipped) as error:
            self._end(task, None, error)
            return task
        except Halted:
            # Someone has stopped the run. The next wait ends it, once the effects in flight are recorded.
            self.closing = True
            self._end(task, None, Skipped())
            return task
        task.attempt = attempt
        task.attempts += 1
        self.active[task] = None
        if task.advised:
            for other in self.active:
                other.beside_advice = True
        elif self.advised_at_work():
            task.beside_advice = True
        if task.is_async:
            self._on_loop(task, attempt, call)
        else:
            self._driver.run_after_turn(
                partial(self._on_thread, task, attempt, call, contextvars.copy_context())
            )
        return task

    def start_child(
        self, spec: Spec, advised: bool, work: Callable[[Callable[[], bool]], Waiting[Any]]
    ) -> Task:
        """`work` is given a function that says whether the child is to give up, and stay as it is."""
        task = Task(spec, lambda attempt: int, is_async=False, advised=advised)
        task.child = work(lambda: self.closing or task.attempt.cancelled)
        self.active[task] = None
        return task

    def _give_children_a_turn(self) -> None:
        for task in list(self.active):
            try:
                if task.child:
                    next(task.child)
            except StopIteration as end:
                self._end(task, end.value, None)
            except BaseException as error:
                self._end(task, None, error if isinstance(error, Exception) else None)
                if not isinstance(error, Exception):
                    raise

    def let_children_end(self) -> Waiting[None]:
        """Each gives up as soon as it has no effect in flight."""
        self.closing = True
        self._give_children_a_turn()
        while any(task.child for task in self.active):
            yield
            self._give_children_a_turn()

    def wait(self, until: Callable[[], object]) -> Waiting[None]:
        while True:
            self.drain()
            self._give_children_a_turn()
            alarm = self._alarms()
            if until():
                return
            was_closing = self.closing
            self._driver.wake_at(min(alarm, self._check()))
            if self.closing and not was_closing:
                # Its children have had their turn, and must now be told.
                self._driver.wake()
            yield

    def wait_for(self, task: Task) -> Waiting[Task]:
        yield from self.wait(lambda: task.finished)
        return task

    def advised_at_work(self) -> bool:
        self._abandoned = [attempt for attempt in self._abandoned if attempt.on_loop]
        return bool(self._abandoned) or any(task.advised for task in self.active)

    def let_effects_end(self) -> Waiting[None]:
        """After an error: nothing more is written, but no effect is cut off, and the lease is held until they end."""
        self.closing = True
        self._check = lambda: math.inf
        while any(task.must_end for task in self.in_flight):
            with suppress(Exception):
                yield from self.wait(lambda: not any(task.must_end for task in self.in_flight))

    def drain(self) -> None:
        while self._inbox:
            self._inbox.popleft()()

    def cancel(self, task: Task) -> None:
        if task.child and not self.closing:
            task.attempt.cancelled = True
            return
        if task.child:
            task.child.close()
        self._abandon(task)
        self._end(task, None, StepError(f"{task.spec.name} was cancelled."))

    def cancel_all(self) -> None:
        self.closing = True
        for task in list(self.active):
            self.cancel(task)

    def _alarms(self) -> float:
        """Start the retries and end the attempts that are due. Returns when the next one is."""
        now = time.monotonic()
        upcoming = math.inf
        for task in list(self.active):
            if task.retry_at and task.retry_at <= now and self.may_start:
                self.start(task)
            elif not task.retry_at and task.attempt.deadline and task.attempt.deadline <= now:
                late = StepError(
                    f"{task.spec.name} timed out after {task.spec.timeout:g} seconds. "
                    "Raise its timeout= if it needs more."
                )
                late.__cause__ = TimeoutError()
                self._settle(task, task.attempt, None, late)
                self._abandon(task)
            if not task.finished and (when := task.retry_at or task.attempt.deadline) and when > now:
                upcoming = min(upcoming, when)
        return upcoming

    def _start_clock(self, task: Task, attempt: Attempt) -> None:
        if task.spec.timeout and attempt.deadline is None:
            attempt.deadline = time.monotonic() + task.spec.timeout
            self._driver.wake_at(attempt.deadline)

    def _on_thread(
        self, task: Task, attempt: Attempt, call: Callable[[], Any], context: contextvars.Context
    ) -> tuple[Pool, Job] | None:
        with self._lock:
            # It may have queued for a thread, and its timeout counts from now.
            attempt.on_thread = not attempt.cancelled and self.may_start
        message = partial(self._settle, task, attempt, None, Skipped())
        if attempt.on_thread:
            self._start_clock(task, attempt)
            try:
                value = context.run(call)
                awaitable = inspect.isawaitable(value)
                if awaitable:
                    message = partial(self._on_loop, task, attempt, lambda: value)
                else:
                    message = partial(self._settle, task, attempt, value, None)
            except BaseException as error:
                message = partial(self._settle, task, attempt, None, error)
            with self._lock:
                attempt.on_thread = False
                if attempt.cancelled:
                    self._driver.steps.shrink()
        self._inbox.append(message)
        return self._driver.claim_turn()

    def _on_loop(self, task: Task, attempt: Attempt, call: Callable[[], Any]) -> None:
        async def awaited() -> None:
            value = None
            error: BaseException | None = None
            try:
                if attempt.cancelled:
                    raise Skipped
                value = await call()
            except asyncio.CancelledError:
                error = StepError(f"{task.spec.name} was cancelled.")
            except BaseException as raised:
                error = raised
            attempt.on_loop = None
            self.post(partial(self._settle, task, attempt, value, error))

        def on_shutdown() -> bool:
            if not task.spec.effect:
                attempt.cancelled = True
            self._driver.request(Stop.PAUSE if self._driver.stop is None else Stop.DROP)
            return not task.spec.effect or self._driver.interrupts() > 1

        def begin() -> None:
            if not attempt.cancelled:
                attempt.on_loop = StepTask(awaited(), context, on_shutdown)
                attempt.on_loop.add_done_callback(lambda _: setattr(attempt, "on_loop", None))

        context = contextvars.copy_context()
        self._start_clock(task, attempt)
        try:
            call_soon(self._driver.loop or private_loop(context), begin)
        except RuntimeError:
            # The caller's loop has closed.
            self._driver.request(Stop.PAUSE)
            self._settle(task, attempt, None, Skipped())

    def _settle(self, task: Task, attempt: Attempt, value: Any, error: BaseException | None) -> None:
        if attempt.cancelled:
            return
        if not isinstance(error, Exception | None):
            self._end(task, None, StepError(f"{task.spec.name} was interrupted."))
            raise error
        if error is None or isinstance(error, NotPerformed | Skipped):
            self._end(task, value, error)
            return
        task.outcome_unknown = True
        asked = error.pause(task.attempts) if isinstance(error, Unavailable) else 0
        if task.attempts > task.spec.retry or asked >= min(task.spec.timeout or 60, 60):
            self._end(task, None, error)
        else:
            task.retry_at = time.monotonic() + max(backoff(task.attempts, 0.1, 10), asked)

    def _end(self, task: Task, value: Any, error: Exception | None) -> None:
        task.finished = True
        task.value = value
        task.error = error
        self.active.pop(task, None)

    def _abandon(self, task: Task) -> None:
        attempt = task.attempt
        with self._lock:
            stuck_on_a_thread = attempt.on_thread and not attempt.cancelled
            attempt.cancelled = True
        if stuck_on_a_thread:
            self._driver.steps.stretch()
        if task.advised:
            self._abandoned.append(attempt)
        if running := attempt.on_loop:
            with suppress(RuntimeError):
                running.get_loop().call_soon_threadsafe(running.cancel)
