"""Where async steps run: on the caller's event loop, or for a sync caller on one of ours."""

import asyncio
import contextvars
import os
import threading
from collections import deque
from collections.abc import Callable, Coroutine
from typing import Any
from weakref import WeakKeyDictionary

_loops: list[asyncio.AbstractEventLoop] = []
# The application's own work gets a turn after this many.
_CALLBACKS_AT_ONCE = 100
_starting = threading.Lock()
_DEPTH = contextvars.ContextVar("blackboard_loop_depth", default=0)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_loops.clear)


def private_loop(context: contextvars.Context) -> asyncio.AbstractEventLoop:
    """For a step that will run in `context`. A run that such a step starts may block this loop, so it gets the next."""
    depth = context.get(_DEPTH, 0)
    context.run(_DEPTH.set, depth + 1)
    with _starting:
        while depth >= len(_loops):
            _loops.append(asyncio.new_event_loop())
            threading.Thread(target=_loops[-1].run_forever, name="blackboard-loop", daemon=True).start()
    return _loops[depth]


class _Mailbox:
    """Waking an event loop from another thread takes a system call, so one wake-up serves all that is posted."""

    def __init__(self) -> None:
        self._posted: deque[Callable[[], object]] = deque()
        self._woken = False

    def post(self, loop: asyncio.AbstractEventLoop, callback: Callable[[], object]) -> None:
        if loop.is_closed():
            raise RuntimeError("The event loop is closed.")
        self._posted.append(callback)
        if not self._woken:
            self._woken = True
            loop.call_soon_threadsafe(self._deliver, loop, context=contextvars.Context())

    def _deliver(self, loop: asyncio.AbstractEventLoop) -> None:
        self._woken = False
        for _ in range(min(len(self._posted), _CALLBACKS_AT_ONCE)):
            loop.call_soon(self._posted.popleft())
        if self._posted:
            self._woken = True
            loop.call_soon(self._deliver, loop)


_mailboxes: WeakKeyDictionary[asyncio.AbstractEventLoop, _Mailbox] = WeakKeyDictionary()


def call_soon(loop: asyncio.AbstractEventLoop, callback: Callable[[], object]) -> None:
    """From any thread, in order. Raises `RuntimeError` if the loop is closed."""
    (_mailboxes.get(loop) or _mailboxes.setdefault(loop, _Mailbox())).post(loop, callback)


class StepTask(asyncio.Task[None]):
    """A step's task, which tells a shutdown of its loop from any other cancellation."""

    def __init__(
        self, step: Coroutine[Any, Any, None], context: contextvars.Context, on_shutdown: Callable[[], bool]
    ) -> None:
        """`on_shutdown` says whether the step may be cut off. If not, the loop waits for it."""
        super().__init__(step, context=context)
        self._on_shutdown = on_shutdown

    def cancel(self, msg: Any = None) -> bool:
        # asyncio.run() cancels whatever is left while the loop stands still, and then runs it until they end.
        if not self.get_loop().is_running() and not self._on_shutdown():
            return False
        return super().cancel(msg)
