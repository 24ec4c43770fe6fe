"""`Runtime`: where agents run."""

import asyncio
import contextvars
import os
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any, Self, TypedDict, Unpack

from pydantic import BaseModel

from ..actions import Agent, Graph, graph_of
from ..board import Clock, InputError, Principal, count, system_clock
from ..llm import Models, Session
from ..memory import Memory, Policies, Retrieval
from ..store import Database
from ._engine import Driver, Engine, resume
from ._events import Event, Listener
from ._host import Host, StuckHook
from ._journal import find_run
from ._outcomes import Budget
from ._oversight import Oversight
from ._routing import Choice, route
from ._run import Run
from ._starting import Options, start
from ._workers import spawn

Input = BaseModel | Sequence[BaseModel]


class RunOptions(TypedDict, total=False):
    scope: str
    goal: type[BaseModel] | Callable[..., Any] | str | None
    by: Principal | None
    thread: str | None
    named: Mapping[str, Input]
    budget: Budget | None
    purge: bool
    episode: bool


class Runtime(Oversight):
    """`database` is a SQLite path or a PostgreSQL URL. With none, nothing is kept on disk."""

    def __init__(
        self,
        database: str | os.PathLike[str] | None = None,
        *,
        llm: Any = None,
        services: Iterable[object] | Mapping[Any, object] = (),
        clock: Clock = system_clock,
        concurrency: int = 8,
        budget: Budget | None = None,
        listeners: Sequence[Listener] = (),
        on_stuck: StuckHook | None = None,
        policies: Policies | None = None,
        retrieval: Retrieval | None = None,
    ) -> None:
        models, concurrency = Models(llm), count(concurrency, "concurrency=")
        self._db = Database(database, clock)
        self._graphs = {}
        self.memory = Memory(
            self._db, policies or Policies(), retrieval or Retrieval(), partial(Session, models)
        )
        given = (
            services if isinstance(services, Mapping) else {type(service): service for service in services}
        )
        self._host = Host(
            self._db, self.memory, models, given, listeners, concurrency, budget or Budget(), on_stuck
        )

    def run(self, agent: Agent, *inputs: Input, **options: Unpack[RunOptions]) -> Run:
        """Run until the agent is done, waits, or cannot go on."""
        return self._run(agent, inputs, options, Driver())

    async def arun(self, agent: Agent, *inputs: Input, **options: Unpack[RunOptions]) -> Run:
        """Async steps run on the caller's loop. Cancelling the task cancels the run."""
        return await _awaited(partial(self._run, agent, inputs, options), Driver())

    def start(self, agent: Agent, *inputs: Input, **options: Unpack[RunOptions]) -> str:
        """Store a run without taking a step, for any process to resume. Returns its id."""
        return start(self._host, self._graph(agent), inputs, _options(options), held=False).run_id

    def resume(self, agent: Agent, run_id: str) -> Run:
        """Carry a run on from its journal. If a live process is driving it, wait for that one first."""
        return self._resume(agent, run_id, Driver())

    async def aresume(self, agent: Agent, run_id: str) -> Run:
        return await _awaited(partial(self._resume, agent, run_id), Driver())

    def stream(self, agent: Agent, *inputs: Input, **options: Unpack[RunOptions]) -> Iterator[Event]:
        """Yield a run's events, ending with `RunEnded`. Closing the iterator early cancels the run."""
        events: SimpleQueue[Event | None] = SimpleQueue()
        driver = Driver([events.put], streaming=True)
        future = _in_thread(partial(self._run, agent, inputs, options, driver))
        future.add_done_callback(lambda _: events.put(None))
        try:
            yield from iter(events.get, None)
        finally:
            driver.cancelled = True
            future.result()

    async def astream(
        self, agent: Agent, *inputs: Input, **options: Unpack[RunOptions]
    ) -> AsyncIterator[Event]:
        events: asyncio.Queue[Event | None] = asyncio.Queue()
        loop = asyncio.get_running_loop()

        def forward(event: Event) -> None:
            loop.call_soon_threadsafe(events.put_nowait, event)

        driver = Driver([forward], streaming=True)
        task = asyncio.ensure_future(_awaited(partial(self._run, agent, inputs, options), driver))
        task.add_done_callback(lambda _: events.put_nowait(None))
        try:
            while event := await events.get():
                yield event
        finally:
            driver.cancelled = True
            await task

    def route(self, request: str, agents: Sequence[Agent]) -> Choice | None:
        """Have the model pick an agent and goal. It sees the request and their descriptions, and no memory."""
        return route(Session(self._host.models), request, agents)

    def close(self) -> None:
        self._db.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _graph(self, agent: Agent) -> Graph:
        graph = graph_of(agent)
        self._graphs[graph.name] = graph
        return graph

    def _run(self, agent: Agent, inputs: Sequence[Input], options: RunOptions, driver: Driver) -> Run:
        graph = self._graph(agent)
        journal = start(self._host, graph, inputs, _options(options), held=True)
        return Engine(self._host, graph, journal, driver).drive()

    def _resume(self, agent: Agent, run_id: str, driver: Driver) -> Run:
        graph = self._graph(agent)
        with self._db.read() as tx:
            row = find_run(tx, run_id)
        if row.parent:
            raise InputError(f"{run_id} is a step of {row.parent}. Resume that run.")
        if row.agent != graph.name:
            raise InputError(f"{run_id} is a run of {row.agent!r}, not of {graph.name!r}. Pass that agent.")
        return resume(self._host, graph, run_id, driver)


def _options(given: RunOptions) -> Options:
    if unknown := sorted(set(given) - RunOptions.__optional_keys__):
        raise InputError(
            f"A run has no option {unknown[0]}=. Choose from {', '.join(sorted(RunOptions.__optional_keys__))}."
        )
    return Options(**given)


def _in_thread(work: Callable[[], Run]) -> Future[Run]:
    future: Future[Run] = Future()
    future.set_running_or_notify_cancel()

    def job() -> Callable[[], None]:
        try:
            return partial(future.set_result, work())
        except BaseException as error:
            return partial(future.set_exception, error)

    spawn(partial(contextvars.copy_context().run, job))
    return future


async def _awaited(work: Callable[[Driver], Run], driver: Driver) -> Run:
    driver.loop = asyncio.get_running_loop()
    future = asyncio.wrap_future(_in_thread(partial(work, driver)))
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        driver.cancelled = True
        with suppress(Exception):
            await future
        raise
