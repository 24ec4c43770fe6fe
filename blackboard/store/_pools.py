"""Threads for work that blocks, shared by all of a process's runs, and the async twins of blocking methods."""

import asyncio
import contextvars
import os
import threading
from collections import deque
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from functools import partial, wraps
from queue import SimpleQueue
from typing import Any, Concatenate, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")
S = TypeVar("S", bound="HasPool")
Job = Callable[[], "tuple[Pool, Job] | None"]
"""It may return a job to follow, which then runs on the same thread if its pool has room."""

_MAX_IDLE = 64
# Daemon threads, since a step that timed out must not keep the process alive; the standard pool joins its own.
_idle: list[SimpleQueue[Callable[[], None]]] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def _spawn(work: Callable[[], None]) -> None:
    try:
        mailbox = _idle.pop()
    except IndexError:
        mailbox = SimpleQueue()
        threading.Thread(target=_serve, args=(mailbox,), name="blackboard", daemon=True).start()
    mailbox.put(work)


def _serve(mailbox: SimpleQueue[Callable[[], None]]) -> None:
    while True:
        mailbox.get()()
        if len(_idle) >= _MAX_IDLE:
            return
        _idle.append(mailbox)


class Pool:
    """Runs up to `size` jobs at once, and the rest in turn. It owns no threads, so it needs no closing."""

    def __init__(self, size: float) -> None:
        self._room = size
        self._queue: deque[Job] = deque()
        self._lock = threading.Lock()

    @property
    def has_backlog(self) -> bool:
        return bool(self._queue)

    def submit(self, job: Job) -> None:
        if taken := self.admit(job):
            _spawn(partial(_work, self, taken))

    def admit(self, job: Job) -> Job | None:
        """Queue a job. If there is room, returns the next one, which the caller must run and then call `release`."""
        # A busy pool takes no lock. Waiting for one would cost an event loop its turn with the interpreter.
        self._queue.append(job)
        return self._take() if self._room >= 1 else None

    def release(self) -> Job | None:
        """Give up a place, or pass it to the next job, which the caller must then run."""
        if self._room >= 0 and (job := self._next()):
            return job
        with self._lock:
            self._room += 1
        # One may have been queued since, by a thread that saw no room.
        return self._take() if self._queue else None

    def _take(self) -> Job | None:
        with self._lock:
            if self._room < 1 or not (job := self._next()):
                return None
            self._room -= 1
            return job

    def _next(self) -> Job | None:
        try:
            return self._queue.popleft() if self._queue else None
        except IndexError:
            return None

    def stretch(self) -> None:
        """A job has been given up on and may never end, so its place goes to another. `shrink` undoes this."""
        if job := self.release():
            _spawn(partial(_work, self, job))

    def shrink(self) -> None:
        with self._lock:
            self._room -= 1

    async def call(self, function: Callable[[], T]) -> T:
        """If the caller is cancelled first, the function does not start. Once it has, it runs to its end."""
        future: Future[T] = Future()
        context = contextvars.copy_context()

        def job() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(context.run(function))
                except BaseException as error:
                    future.set_exception(error)

        self.submit(job)
        return await asyncio.wrap_future(future)


def _work(pool: Pool, job: Job | None) -> None:
    while job:
        following = job()
        job = pool.release()
        if following and job:
            following[0].submit(following[1])
        elif following:
            pool = following[0]
            job = following[0].admit(following[1])


UNBOUNDED = Pool(float("inf"))


class HasPool:
    _pool: Pool


def twin(
    method: Callable[Concatenate[S, P], T], *, calls_a_model: bool = False
) -> Callable[Concatenate[S, P], Coroutine[Any, Any, T]]:
    """The async form of a method that blocks. One that waits for a model does not keep a place in the store's pool."""

    @wraps(method)
    async def off_the_loop(self: S, /, *args: P.args, **kwargs: P.kwargs) -> T:
        pool = UNBOUNDED if calls_a_model else self._pool
        bound: Callable[P, T] = getattr(self, method.__name__)
        return await pool.call(partial(bound, *args, **kwargs))

    off_the_loop.__name__ = f"a{method.__name__}"
    off_the_loop.__doc__ = (
        f"`{method.__name__}`, without blocking the event loop.\n\n{method.__doc__ or ''}".strip()
    )
    return off_the_loop
