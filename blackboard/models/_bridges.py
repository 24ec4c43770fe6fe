"""Cross between code that blocks and code that is awaited, keeping context variables."""

import asyncio
import contextvars
import inspect
import os
import queue
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from typing import TypeVar

from ..board import InputError

T = TypeVar("T")


_starting = threading.Lock()


def background_loop() -> asyncio.AbstractEventLoop:
    """For connections that outlive one call. No user's code runs on it, so nothing blocks it."""
    with _starting:
        return _started_loop()


@cache
def _started_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="blackboard-connections", daemon=True).start()
    return loop


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_started_loop.cache_clear)


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


async def _awaited(make: Callable[[], Awaitable[T]]) -> T:
    return await make()


def submit(loop: asyncio.AbstractEventLoop, make: Callable[[], Awaitable[T]]) -> Future[T]:
    return asyncio.run_coroutine_threadsafe(_awaited(make), loop)


def wait_for(pending: Awaitable[T], loop: asyncio.AbstractEventLoop | None = None) -> T:
    """From blocking code: await it on the application's loop if that is free to run it, or else on a new one."""
    if loop and loop.is_running() and loop is not running_loop():
        return submit(loop, lambda: pending).result()
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(
            contextvars.copy_context().run, lambda: asyncio.run(_awaited(lambda: pending))
        ).result()


async def on_a_thread(call: Callable[[], T]) -> T:
    """On one of its own, since the loop's default pool would cap how many calls overlap."""
    pool = ThreadPoolExecutor(1)
    try:
        return await asyncio.get_running_loop().run_in_executor(pool, contextvars.copy_context().run, call)
    finally:
        pool.shutdown(wait=False)


def is_async(client: object) -> bool:
    return inspect.iscoroutinefunction(getattr(client, "close", None))


Tell = Callable[[str], None] | None


class HomeLoop:
    """An async client's connections belong to one event loop, so all its calls go to the first that used it.

    A call may tell its caller of pieces of text. They reach the caller on its own thread or loop.
    """

    def __init__(self, in_background: bool) -> None:
        self._in_background = in_background
        self._loop: asyncio.AbstractEventLoop | None = None

    def _home(self, otherwise: Callable[[], asyncio.AbstractEventLoop]) -> asyncio.AbstractEventLoop:
        if self._in_background:
            return background_loop()
        if self._loop is None or not (self._loop.is_running() or self._loop is background_loop()):
            self._loop = otherwise()
        return self._loop

    async def awaiting(self, make: Callable[[Tell], Awaitable[T]], tell: Tell) -> T:
        here = asyncio.get_running_loop()
        home = self._home(asyncio.get_running_loop)
        if home is here:
            return await make(tell)
        pieces = asyncio.Queue[str | None]()

        def put(piece: str | None) -> None:
            with suppress(RuntimeError):  # The caller's loop has closed.
                here.call_soon_threadsafe(pieces.put_nowait, piece)

        call = submit(home, partial(make, put if tell else None))
        call.add_done_callback(lambda _: put(None))
        try:
            while (piece := await pieces.get()) is not None and tell:
                tell(piece)
            return call.result()
        finally:
            call.cancel()

    def blocking(self, make: Callable[[Tell], Awaitable[T]], tell: Tell) -> T:
        if (home := self._home(background_loop)) is running_loop():
            raise InputError(
                "This call would block the event loop that its async client needs. "
                "In an async step, await acreate, atext or achoose."
            )
        pieces = queue.SimpleQueue[str | None]()
        call = submit(home, partial(make, pieces.put if tell else None))
        call.add_done_callback(lambda _: pieces.put(None))
        try:
            while (piece := pieces.get()) is not None and tell:
                tell(piece)
            return call.result()
        finally:
            call.cancel()
