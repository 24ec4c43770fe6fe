"""Does a host's errands on its turn, one at a time, with no thread of its own in between."""

import asyncio
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ...actions import Graph
from ...board import StoreError, watching
from .._host import Host
from .._outcomes import Waiting
from .._session import Session
from ..drivers import Driver
from ..journal import Fenced, Journal
from ._proceedings import Proceedings
from ._rulings import Busy

T = TypeVar("T")


@dataclass
class _Errand:
    work: Callable[[Proceedings], Waiting[Any]]
    loop: asyncio.AbstractEventLoop | None
    done: Future[Any] = field(default_factory=Future)


class Clerk:
    def __init__(self, host: Host, graph: Graph, run_id: str, journal: Journal | None) -> None:
        self._host = host
        self._graph = graph
        self._run_id = run_id
        self._journal = journal
        self._proceedings: Proceedings | None = None
        self._running: dict[int, str] = {}
        self._errands: deque[_Errand] = deque()
        self._loop: asyncio.AbstractEventLoop | None = None
        with watching(None):
            self._driver = Driver()
        self._driver.start(self._serve())

    def submit(self, work: Callable[[Proceedings], Waiting[T]], *, awaited: bool = False) -> Future[T]:
        """With `awaited`, async guards run on the caller's event loop."""
        errand = _Errand(work, asyncio.get_running_loop() if awaited else None)
        self._loop = errand.loop or self._loop
        errand.done.set_running_or_notify_cancel()
        self._errands.append(errand)
        self._driver.wake()
        return errand.done

    def needs_this_loop(self) -> bool:
        try:
            return asyncio.get_running_loop() is self._loop
        except RuntimeError:
            return False

    def _serve(self) -> Waiting[None]:
        held_back: list[_Errand] = []
        while True:
            while self._errands:
                errand = self._errands.popleft()
                self._driver.loop = errand.loop
                try:
                    errand.done.set_result((yield from self._carry_out(errand)))
                except Busy:
                    held_back.append(errand)
                    continue
                except GeneratorExit:
                    raise
                except BaseException as error:
                    errand.done.set_exception(error)
                self._errands.extendleft(reversed(held_back))
                held_back.clear()
            self._driver.rest()
            yield

    def _carry_out(self, errand: _Errand) -> Waiting[Any]:
        while True:
            try:
                if self._proceedings is None:
                    journal = self._journal or Journal.take_over(self._host.db, self._run_id)
                    self._journal = None
                    session = Session(self._host, self._graph, journal, self._driver)
                    self._proceedings = Proceedings(session, self._running)
                return (yield from errand.work(self._proceedings))
            except Fenced:
                # Another process has used the turn since.
                self._proceedings = None
            except StoreError:
                # A result may have been lost, so no effect is to wait for one.
                self._running.clear()
                self._proceedings = None
                raise
