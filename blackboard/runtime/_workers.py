"""Run users' functions off the loop's thread, with timeouts and retries."""

import asyncio
import contextvars
import inspect
import os
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

from ..board import NotPerformed, StepError
from ..llm import Unavailable

TICK_SECONDS = 0.1
Job = Callable[[], Callable[[], None]]

# Daemon threads, since a step that timed out must not keep the process alive; the standard pool joins its own.
_idle: list[SimpleQueue[Job]] = []
_loops: list[asyncio.AbstractEventLoop] = []
_starting = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)
    os.register_at_fork(after_in_child=_loops.clear)


def spawn(job: Job) -> None:
    """Run `job` on a thread, then what it returns, once the thread is free to be used again."""
    try:
        mailbox = _idle.pop()
    except IndexError:
        mailbox = SimpleQueue()
        threading.Thread(target=_serve, args=(mailbox,), name="blackboard-step", daemon=True).start()
    mailbox.put(job)


def _serve(mailbox: SimpleQueue[Job]) -> None:
    kept = True
    while kept:
        report = mailbox.get()()
        if kept := len(_idle) < 64:
            _idle.append(mailbox)
        report()
        del report


def _private_loop() -> asyncio.AbstractEventLoop:
    """The loop for a sync run's async steps. A run started from such a step blocks it, and gets the next."""
    try:
        depth = _loops.index(asyncio.get_running_loop()) + 1
    except (RuntimeError, ValueError):
        depth = 0
    with _starting:
        if depth == len(_loops):
            _loops.append(asyncio.new_event_loop())
            threading.Thread(target=_loops[-1].run_forever, name="blackboard-loop", daemon=True).start()
    return _loops[depth]


@dataclass(eq=False)
class Attempt:
    deadline: float | None
    cancelled: bool = False
    future: Any = None
    context: Any = None
    on_loop: bool = False
    """Its coroutine has begun and not ended, whether or not it was cancelled."""


@dataclass(eq=False)
class Task:
    """`prepare` runs on the loop's thread before each attempt, and returns what to call."""

    name: str
    prepare: Callable[[Attempt], Callable[[], Any]]
    is_async: bool
    retries: int = 0
    timeout: float | None = None
    effect: bool = False
    advised: bool = False
    disturbed: bool = False
    """It ran beside an advised step, which can starve it of the event loop or the processor."""
    attempt: Attempt = field(default_factory=lambda: Attempt(None))
    attempts: int = 0
    doubted: bool = False
    """An attempt ended without saying that nothing was performed."""
    retry_at: float | None = None
    finished: bool = False
    value: Any = None
    error: Exception | None = None


class NotStarted(Exception):
    """Raised by `prepare` when a grant behind the step has died."""


class Workers:
    def __init__(self, loop: asyncio.AbstractEventLoop | None, tick: Callable[[], None]) -> None:
        self.loop = loop
        self.active: dict[Task, None] = {}
        self.closing = False
        self._abandoned: list[Attempt] = []
        self._tick = tick
        self._ticked = time.monotonic()
        self._inbox: SimpleQueue[Callable[[], None]] = SimpleQueue()

    def post(self, message: Callable[[], None]) -> None:
        """From any thread: have the loop's thread call `message`."""
        self._inbox.put(message)

    def start(self, task: Task) -> Task:
        attempt = Attempt(task.timeout and time.monotonic() + task.timeout)
        task.retry_at = None
        try:
            call = task.prepare(attempt)
        except NotStarted as error:
            self._end(task, None, error)
            return task
        task.attempt = attempt
        task.attempts += 1
        attempt.deadline = task.timeout and time.monotonic() + task.timeout
        self.active[task] = None
        if task.advised:
            for other in self.active:
                other.disturbed = True
        else:
            task.disturbed = task.disturbed or self._advice_at_work()
        if task.is_async:
            self._await(task, attempt, call)
        else:
            spawn(partial(contextvars.copy_context().run, self._call, task, attempt, call))
        return task

    def wait(self, until: Callable[[], object]) -> None:
        while not until():
            alarms = [at for task in self.active if (at := task.retry_at or task.attempt.deadline)]
            pause = min([self._ticked + TICK_SECONDS, *alarms]) - time.monotonic()
            try:
                message = self._inbox.get(timeout=max(pause, 0))
            except Empty:
                self._alarms()
            else:
                message()
            if time.monotonic() >= self._ticked + TICK_SECONDS:
                self._ticked = time.monotonic()
                self._tick()

    def wait_for_advised(self) -> None:
        self.wait(lambda: not self._advice_at_work())

    def _advice_at_work(self) -> bool:
        self._abandoned = [attempt for attempt in self._abandoned if attempt.on_loop]
        return bool(self._abandoned) or any(task.advised for task in self.active)

    def drain(self) -> None:
        while not self._inbox.empty():
            self._inbox.get()()

    def cancel(self, task: Task, error: Exception | None = None) -> None:
        self._abandon(task)
        self._end(task, None, error or StepError(f"{task.name} was cancelled."))

    def cancel_all(self) -> None:
        for task in list(self.active):
            self.cancel(task)

    def _alarms(self) -> None:
        now = time.monotonic()
        for task in list(self.active):
            if task.retry_at:
                if task.retry_at <= now:
                    self.start(task)
            elif task.attempt.deadline and task.attempt.deadline <= now:
                late = StepError(
                    f"{task.name} timed out after {task.timeout:g} seconds. Raise its timeout= if it needs more."
                )
                late.__cause__ = TimeoutError()
                self._settle(task, task.attempt, None, late)
                self._abandon(task)

    def _call(self, task: Task, attempt: Attempt, call: Callable[[], Any]) -> Callable[[], None]:
        try:
            value = call()
        except BaseException as error:
            return partial(self.post, partial(self._settle, task, attempt, None, error))
        if inspect.isawaitable(value):
            return partial(self.post, partial(self._await, task, attempt, lambda: value))
        return partial(self.post, partial(self._settle, task, attempt, value, None))

    def _await(self, task: Task, attempt: Attempt, call: Callable[[], Any]) -> None:
        async def awaited() -> None:
            value = None
            error: BaseException | None = None
            attempt.on_loop = True
            try:
                value = await call()
            except asyncio.CancelledError:
                error = StepError(f"{task.name} was cancelled.")
            except BaseException as raised:
                error = raised
            attempt.on_loop = False
            self.post(partial(self._settle, task, attempt, value, error))

        self.loop = self.loop or _private_loop()
        attempt.future = asyncio.run_coroutine_threadsafe(awaited(), self.loop)

    def _settle(self, task: Task, attempt: Attempt, value: Any, error: BaseException | None) -> None:
        if attempt.cancelled:
            return
        if not isinstance(error, Exception | None):
            raise error
        if error is None or isinstance(error, NotPerformed):
            self._end(task, value, error)
            return
        task.doubted = True
        asked = (error.retry_after or 0) if isinstance(error, Unavailable) else 0
        if task.attempts > task.retries or self.closing or asked >= min(task.timeout or 60, 60):
            self._end(task, None, error)
        else:
            task.retry_at = time.monotonic() + max(min(0.05 * 2 ** min(task.attempts, 10), 10), asked)

    def _end(self, task: Task, value: Any, error: Exception | None) -> None:
        task.finished, task.value, task.error = True, value, error
        self.active.pop(task, None)

    def _abandon(self, task: Task) -> None:
        attempt = task.attempt
        if task.advised:
            self._abandoned.append(attempt)
        attempt.cancelled = True
        if attempt.future and self.loop and not self.loop.is_closed():
            attempt.future.cancel()
