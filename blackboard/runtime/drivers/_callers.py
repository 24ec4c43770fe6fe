"""How a caller waits for a run: blocking, awaiting or streaming; and what becomes of the run if it stops waiting."""

import asyncio
import atexit
import contextvars
import signal
import sys
import threading
from collections.abc import AsyncGenerator, Callable, Generator, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from functools import partial
from queue import Empty, SimpleQueue
from types import FrameType
from typing import Any, Literal, TypeVar

from ...board import InputError
from .._outcomes import Waiting
from ._driver import Driver, Stop
from ._event_loops import call_soon

T = TypeVar("T")
OnCancel = Literal["stop", "pause", "detach"]
_STOPS: dict[str, Stop | None] = {"stop": Stop.CANCEL, "pause": Stop.PAUSE, "detach": None}
# Ctrl-C does not interrupt a wait on Windows, or one that begins just as it arrives. It is seen when the wait ends.
_WAKE_SECONDS = 0.05
_detached: set[asyncio.Task[None]] = set()


def stop_for(on_cancel: OnCancel) -> Stop | None:
    if on_cancel not in _STOPS:
        raise InputError(f"on_cancel={on_cancel!r} is unknown. Choose 'stop', 'pause' or 'detach'.")
    return _STOPS[on_cancel]


class _CtrlC:
    """Counts interrupts. One reaches a stream as a close, and a task as a cancellation, which do not say why."""

    def __init__(self) -> None:
        self._count = 0
        self._users = 0
        self._passed_to: Any = None

    def __call__(self, number: int, frame: FrameType | None) -> None:
        self._count += 1
        self._passed_to(number, frame)

    @contextmanager
    def watched(self) -> Iterator[Callable[[], int]]:
        """Yields a function that says how many there have been since. The signal goes on to its own handler."""
        before = self._count
        on_main = threading.current_thread() is threading.main_thread()
        if on_main:
            self._users += 1
            if (
                self._users == 1
                and callable(handler := signal.getsignal(signal.SIGINT))
                and handler is not self
            ):
                self._passed_to = handler
                signal.signal(signal.SIGINT, self)
        try:
            yield lambda: self._count - before
        finally:
            self._users -= on_main
            theirs = self._passed_to
            if on_main and not self._users and signal.getsignal(signal.SIGINT) is self:
                # A generator can be finalized on another thread, where handlers cannot be set.
                with suppress(ValueError):
                    signal.signal(signal.SIGINT, theirs)


_ctrl_c = _CtrlC()


def blocking(driver: Driver, work: Waiting[T]) -> T:
    """Ctrl-C pauses the run, and is raised once any effect in flight has ended. A second one is raised at once."""
    calls: SimpleQueue[None] = SimpleQueue()
    asked: list[tuple[Callable[[], Any], Future[Any]]] = []
    listening = threading.Event()

    def on_caller(function: Callable[[], Any]) -> Any:
        asked.append((partial(contextvars.copy_context().run, function), reply := Future[Any]()))
        calls.put(None)
        while not wait([reply], _WAKE_SECONDS).done:
            if not listening.is_set():
                return function()
        return reply.result()

    def serve() -> None:
        while not driver.ended.done():
            while asked:
                function, reply = asked[0]
                try:
                    reply.set_result(function())
                except KeyboardInterrupt:
                    reply.set_result(None)
                    raise
                except BaseException as error:
                    reply.set_exception(error)
                finally:
                    del asked[0]
            with suppress(Empty):
                calls.get(timeout=_WAKE_SECONDS)

    listening.set()
    driver.on_caller = on_caller
    driver.ended.add_done_callback(lambda _: calls.put(None))
    try:
        driver.start(work)
        serve()
    except BaseException as error:
        # Any other comes from a signal's handler, such as one that exits.
        driver.request(Stop.PAUSE if isinstance(error, KeyboardInterrupt) else Stop.DROP)
        try:
            serve()
        except KeyboardInterrupt:
            driver.interrupts = lambda: 2
            raise
        raise
    finally:
        listening.clear()
    result: T = driver.ended.result()
    return result


def streaming(driver: Driver, work: Waiting[Any], stop: Stop | None) -> Generator[Any, None, None]:
    events: SimpleQueue[Any] = SimpleQueue()
    driver.listeners = [events.put]
    driver.ended.add_done_callback(lambda _: events.put(None))

    def at_exit() -> None:
        """A stream that is left open is closed only once threads can no longer run."""
        driver.request(stop or Stop.DROP)
        driver.ended.exception()

    driver.ended.add_done_callback(lambda _: atexit.unregister(at_exit))
    with _ctrl_c.watched() as interrupted:
        try:
            atexit.register(at_exit)
            driver.start(work)
            while True:
                with suppress(Empty):
                    if (event := events.get(timeout=_WAKE_SECONDS)) is None:
                        break
                    yield event
        except BaseException as error:
            driver.listeners = []
            if stop := Stop.PAUSE if interrupted() or isinstance(error, KeyboardInterrupt) else stop:
                atexit.unregister(at_exit)
                driver.request(stop)
                if not sys.is_finalizing():
                    driver.ended.exception()
            raise
    driver.ended.result()


async def awaiting(driver: Driver, work: Waiting[T], stop: Stop | None) -> T:
    with _ctrl_c.watched() as interrupted:
        ended = _start(driver, work, stop, interrupted)
        try:
            await ended.wait()
        except asyncio.CancelledError:
            await _give_up(driver, ended, Stop.PAUSE if interrupted() else stop)
            raise
    result: T = driver.ended.result()
    return result


async def awaiting_events(driver: Driver, work: Waiting[Any], stop: Stop | None) -> AsyncGenerator[Any, None]:
    events: asyncio.Queue[Any] = asyncio.Queue()
    loop = asyncio.get_running_loop()
    driver.listeners = [lambda event: _call_soon(loop, events.put_nowait, event)]
    driver.ended.add_done_callback(lambda _: _call_soon(loop, events.put_nowait, None))
    with _ctrl_c.watched() as interrupted:
        ended = _start(driver, work, stop, interrupted)
        try:
            while event := await events.get():
                yield event
        except BaseException:
            driver.listeners = []
            await _give_up(driver, ended, Stop.PAUSE if interrupted() else stop)
            raise
    driver.ended.result()


def _start(
    driver: Driver, work: Waiting[Any], stop: Stop | None, interrupts: Callable[[], int]
) -> asyncio.Event:
    loop = asyncio.get_running_loop()
    ended = asyncio.Event()
    driver.loop = loop
    driver.interrupts = interrupts
    if stop is None:
        # If the loop's shutdown is what cancels the caller, it is by then too late to add a task that it waits for.
        _see_out(driver, ended)
    driver.ended.add_done_callback(lambda _: _call_soon(loop, ended.set))
    # Thousands may be started at once, and each sets threads to work that compete with this loop.
    call_soon(loop, partial(driver.start, work))
    return ended


def _call_soon(loop: asyncio.AbstractEventLoop, callback: Callable[..., Any], *arguments: Any) -> None:
    with suppress(RuntimeError):
        call_soon(loop, partial(callback, *arguments))


def _see_out(driver: Driver, ended: asyncio.Event) -> None:
    """Have a task of its own keep the loop from ending before the run has."""

    async def see_out() -> None:
        try:
            await ended.wait()
        except asyncio.CancelledError:
            # Nothing else cancels this task, so the loop is shutting down.
            driver.request(Stop.PAUSE if driver.stop is None else Stop.DROP)
            if driver.interrupts() < 2:
                await ended.wait()

    _detached.add(task := asyncio.create_task(see_out()))
    task.add_done_callback(_detached.discard)


async def _give_up(driver: Driver, ended: asyncio.Event, stop: Stop | None) -> None:
    if stop and not ended.is_set():
        # The caller may be cancelled again while it waits here.
        _see_out(driver, ended)
        driver.request(stop)
        await ended.wait()
