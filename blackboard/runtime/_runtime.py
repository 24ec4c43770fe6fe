"""`Runtime`: where agents run."""

import asyncio
import os
from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Mapping, Sequence
from typing import Any, Self, TypedDict, TypeVar, Unpack, overload

from pydantic import BaseModel

from ..actions import Agent
from ..board import Clock, InputError, Principal, Settings, in_a_run, system_clock, validate_count
from ..llm import Models, running_loop
from ..memory import Memory, Policies, Retrieval, Search, Writer
from ..store import Database, Pool, twin
from ..store.batches import Batches
from ..store.runs import StoredRun
from ._events import Event, Listener
from ._hindsight import Hindsight
from ._host import Host, StuckHook
from ._metering import OutsideRuns
from ._outcomes import Budget, Usage
from ._rerunning import give_budget, own_run
from ._routing import Choice, route
from ._run import Run
from ._session import Session, resume
from ._starting import Options, start, start_driven, start_once
from .drivers import (
    Driver,
    Keeper,
    Leases,
    OnCancel,
    Stop,
    Waiting,
    awaiting,
    awaiting_events,
    blocking,
    stop_for,
    streaming,
)

T = TypeVar("T", bound=BaseModel)
Input = BaseModel | Sequence[BaseModel]
Goal = type[BaseModel] | Callable[..., Any] | str | None
_STEP_THREADS = 24


class RunOptions(TypedDict, total=False):
    scope: str
    by: Principal | None
    thread: str | None
    named: Mapping[str, Input]
    budget: Budget | None
    purge: bool
    episode: bool


class Runtime(Hindsight):
    """Runs agents, and keeps their runs, their memory and the audit of both.

    Each method that touches the store has an async twin whose name starts with `a`, such as `apending`.

    Args:
        database: A SQLite path or a PostgreSQL URL. With none, nothing is kept on disk.
        llm: The model for `ctx.llm`: a name, a `Model`, a list of fallbacks, or a mapping of roles.
        services: What `Injected` parameters get: instances, or a mapping from class to instance.
        clock: Gives the time for expiry, deadlines and `ctx.now`.
        concurrency: How many of one run's steps or items may be under way at once.
        budget: The limits for a run that gives none of its own.
        listeners: Called with each event of each run.
        on_stuck: May supply inputs to a run that has no plan.
        policies: The write filter, forced recall and retention.
        retrieval: Models that improve memory search.
        max_connections: The most connections that it opens to PostgreSQL. Work beyond that waits its turn.
    """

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
        max_connections: int = 8,
    ) -> None:
        models, concurrency = Models(llm), validate_count(concurrency, "concurrency=")
        policies, retrieval = policies or Policies(), retrieval or Retrieval()
        self._db = Database(database, clock, validate_count(max_connections, "max_connections="))
        self._pool = self._db.pool
        self._outside = OutsideRuns(self._db, models, listeners)
        search = Search(self._db, policies, retrieval)
        self.memory = Memory(self._db, search, self._outside.llm)
        self._host = Host(
            db=self._db,
            writer=Writer(self._db, policies),
            search=search,
            models=models,
            services=services if isinstance(services, Mapping) else {type(one): one for one in services},
            listeners=listeners,
            concurrency=concurrency,
            budget=budget or Budget(),
            on_stuck=on_stuck,
            leases=Leases(self._db),
            batches=Batches(self._db),
            step_pool=Pool(max(_STEP_THREADS, concurrency)),
        )

    @overload
    def run(self, agent: Agent, *inputs: Input, goal: type[T], **options: Unpack[RunOptions]) -> Run[T]: ...
    @overload
    def run(
        self, agent: Agent, *inputs: Input, goal: Goal = None, **options: Unpack[RunOptions]
    ) -> Run[Any]: ...
    def run(self, agent: Agent, *inputs: Input, goal: Goal = None, **options: Unpack[RunOptions]) -> Run[Any]:
        """Run an agent until it is done, must wait for a person, or cannot go on.

        An error in a step is not raised: the run's status is then `FAILED`. Ctrl-C pauses the run once any effect
        in flight has ended, and `resume` carries it on.

        Args:
            agent: The agent to run.
            inputs: The values that the board starts with. Each is a model, or a list of models for an `Each` or `All`
                parameter.
            goal: A type, a step or a step's name to aim for. A type also tells a type checker what `run.result` is.
            scope: Where the run belongs, which decides the memory that it can see. The default is "default".
            by: The `Principal` who asks for the run.
            thread: The name of the conversation that the run is a turn of.
            named: Inputs for `Named` slots, by name.
            budget: Limits on its steps, time, tokens and cost.
            purge: Delete the run's stored values when it ends.
            episode: Remember what the run did, as an `Episode`.

        Returns:
            The run as it stands. Look at its `status`, and then at its `result` or `explain()`.

        Raises:
            DefinitionError: The agent has mistakes.
            InputError: An input or an option cannot be used.
            StoreError: The database could not be reached.
        """
        driver = Driver()
        return blocking(driver, self._new(agent, inputs, goal, options, driver))

    @overload
    async def arun(
        self,
        agent: Agent,
        *inputs: Input,
        goal: type[T],
        on_cancel: OnCancel = "stop",
        **options: Unpack[RunOptions],
    ) -> Run[T]: ...
    @overload
    async def arun(
        self,
        agent: Agent,
        *inputs: Input,
        goal: Goal = None,
        on_cancel: OnCancel = "stop",
        **options: Unpack[RunOptions],
    ) -> Run[Any]: ...
    async def arun(
        self,
        agent: Agent,
        *inputs: Input,
        goal: Goal = None,
        on_cancel: OnCancel = "stop",
        **options: Unpack[RunOptions],
    ) -> Run[Any]:
        """`run`, without blocking the event loop. Async steps run on that loop, and a waiting run holds no thread.

        Args:
            agent: The agent to run.
            inputs: The values that the board starts with.
            goal: As for `run`.
            on_cancel: What becomes of the run if this call is cancelled. "stop" ends it for good, "pause" leaves it
                to be resumed, and "detach" lets it go on. Ctrl-C always pauses. An effect in flight is never cut off.
            options: As for `run`.

        Returns:
            The run as it stands. Errors are as for `run`.
        """
        driver = self._host.async_driver()
        return await awaiting(driver, self._new(agent, inputs, goal, options, driver), stop_for(on_cancel))

    def start(
        self,
        agent: Agent,
        *inputs: Input,
        goal: Goal = None,
        idempotency_key: str | None = None,
        **options: Unpack[RunOptions],
    ) -> str:
        """Store a run without taking a step, for a keeper or any other process to resume.

        Args:
            agent: The agent to run.
            inputs: The values that the board starts with.
            goal: As for `run`.
            idempotency_key: If the agent already has a run with this key in that scope, nothing is stored, whatever
                the inputs. A key is free again once its run is pruned.
            options: As for `run`.

        Returns:
            The id of the new run, or of the one that already had the key. Errors are as for `run`.
        """
        graph, given = self._host.graph(agent), _options(goal, options)
        if idempotency_key is None:
            return start(self._host, graph, inputs, given, held=False).run_id
        return start_once(self._host, graph, inputs, given, idempotency_key)[0]

    def resume(self, agent: Agent, run_id: str, *, budget: Budget | None = None) -> Run[Any]:
        """Carry a run on from its journal. If a live process is driving it, wait for that one first.

        Args:
            agent: The run's agent. Its code may have changed; requests and unused grants are then judged again.
            run_id: A run that waits, was paused, or lost its process. One that has ended is returned as it is.
            budget: Replaces the run's, and counts all that it has used. A run that its budget stopped then goes on.

        Raises:
            MigrationError: The agent has changed in a way that the run cannot be carried on under.
            InputError: A budget was given for a run that ended for another reason. Use `rerun`.
        """
        driver = Driver()
        return blocking(driver, resumption(self._host, agent, run_id, driver, budget))

    async def aresume(
        self, agent: Agent, run_id: str, *, budget: Budget | None = None, on_cancel: OnCancel = "stop"
    ) -> Run[Any]:
        """`resume`, without blocking the event loop. `on_cancel` is as for `arun`."""
        driver = self._host.async_driver()
        return await awaiting(
            driver, resumption(self._host, agent, run_id, driver, budget), stop_for(on_cancel)
        )

    def stream(
        self,
        agent: Agent,
        *inputs: Input,
        goal: Goal = None,
        on_cancel: OnCancel = "stop",
        **options: Unpack[RunOptions],
    ) -> Generator[Event, None, None]:
        """Run an agent, and watch what it does as it happens.

        Args:
            agent: The agent to run.
            inputs: The values that the board starts with.
            goal: As for `run`.
            on_cancel: What becomes of the run if the iterator is closed early: "stop", "pause" or "detach". See
                `arun`.
            options: As for `run`.

        Returns:
            An iterator of the classes in `blackboard.events`. The last is a `RunEnded`. Errors are as for `run`.
        """
        driver = Driver()
        return streaming(driver, self._new(agent, inputs, goal, options, driver), stop_for(on_cancel))

    def astream(
        self,
        agent: Agent,
        *inputs: Input,
        goal: Goal = None,
        on_cancel: OnCancel = "stop",
        **options: Unpack[RunOptions],
    ) -> AsyncGenerator[Event, None]:
        """`stream`, for `async for`."""
        driver = self._host.async_driver()
        return awaiting_events(driver, self._new(agent, inputs, goal, options, driver), stop_for(on_cancel))

    def stream_resume(
        self, agent: Agent, run_id: str, *, on_cancel: OnCancel = "stop"
    ) -> Generator[Event, None, None]:
        """Resume a run, and watch what it does from here on.

        Args:
            agent: The run's agent.
            run_id: The run's id.
            on_cancel: What becomes of the run if the caller goes away: "stop", "pause" or "detach". See `arun`.

        Returns:
            An iterator of events. For a run that has already ended, it yields only `RunEnded`. Errors are as for
            `resume`.
        """
        driver = Driver()
        return streaming(driver, resumption(self._host, agent, run_id, driver), stop_for(on_cancel))

    def astream_resume(
        self, agent: Agent, run_id: str, *, on_cancel: OnCancel = "stop"
    ) -> AsyncGenerator[Event, None]:
        """`stream_resume`, for `async for`."""
        driver = self._host.async_driver()
        return awaiting_events(driver, resumption(self._host, agent, run_id, driver), stop_for(on_cancel))

    async def keep(
        self, agents: Sequence[Agent], *, slots: int = 64, until: asyncio.Event | None = None
    ) -> None:
        """Be a keeper: resume runs whenever they can go on, until told to stop.

        A run can go on when its request is answered or times out, when `start` has stored it, or when its process
        has died. Paused runs are left alone.

        Args:
            agents: The agents whose runs to look after.
            slots: How many runs to drive at once.
            until: When this is set, it finishes the steps in hand, leaves their runs for the next keeper, and
                returns. Cancelling the task does the same.

        Raises:
            InputError: No agent was given.
        """
        graphs = {
            graph.name: graph
            for graph in map(self._host.graph, [agents] if isinstance(agents, Agent) else agents)
        }
        if not graphs:
            raise InputError("A keeper needs agents whose runs it can resume. Pass one or more.")

        def take(run: StoredRun) -> tuple[Driver, Waiting[Any]]:
            driver = self._host.async_driver()
            driver.for_keeper = True
            return driver, resume(self._host, graphs[run.agent], run.id, driver)

        await Keeper(self._db, graphs, validate_count(slots, "slots="), take).keep(until or asyncio.Event())

    def route(
        self,
        request: str,
        agents: Sequence[Agent],
        *,
        role: str = "default",
        settings: Settings | None = None,
    ) -> Choice | None:
        """Have the model pick the agent and the goal that suit a request. It sees no memory.

        Args:
            request: What the user wants, in their words.
            agents: The choices. The model reads each one's `description`, and its goals' docstrings.
            role: Which of the runtime's models to use.
            settings: The model's temperature, reasoning and caching.

        Returns:
            The pair `(agent, goal)`, or None if no goal serves the request.

        Raises:
            ModelError: The model gave no usable answer.
        """
        return route(self._outside.llm("route"), request, agents, {"role": role, "settings": settings or {}})

    @property
    def usage(self) -> dict[str, Usage]:
        """What this runtime's model calls outside runs have used, under "extract", "summarize" and "route"."""
        return dict(self._outside.usage)

    def close(self) -> None:
        """Let the effects in flight end and be recorded, leave their runs for a keeper, and close the connections.

        In async code use `aclose`, since this cannot wait for a step that needs the calling event loop.
        """
        for driver in self._leave_runs():
            if driver.loop is None or (driver.loop.is_running() and driver.loop is not running_loop()):
                driver.ended.exception()
        self._db.close()

    async def aclose(self) -> None:
        """`close`, without blocking the event loop."""
        if ending := [asyncio.wrap_future(driver.ended) for driver in self._leave_runs()]:
            await asyncio.gather(*ending, return_exceptions=True)
        await self._pool.call(self._db.close)

    def _leave_runs(self) -> list[Driver]:
        """A step that closes its own runtime cannot wait for itself."""
        drivers = [] if in_a_run() else list(self._host.driving.copy())
        for driver in drivers:
            driver.request(Stop.DROP)
        return [driver for driver in drivers if driver.interrupts() < 2]

    astart = twin(start)
    aroute = twin(route, calls_a_model=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()

    def _new(
        self, agent: Agent, inputs: Sequence[Input], goal: Goal, options: RunOptions, driver: Driver
    ) -> Waiting[Run[Any]]:
        graph = self._host.graph(agent)
        journal = yield from start_driven(self._host, graph, inputs, _options(goal, options), driver)
        return (yield from Session(self._host, graph, journal, driver).drive())


def host_of(rt: Runtime) -> Host:
    """For the command line, the console and the integrations."""
    return rt._host  # noqa: SLF001


def resumption(
    host: Host, agent: Agent, run_id: str, driver: Driver, budget: Budget | None = None
) -> Waiting[Run[Any]]:
    graph = host.graph(agent)
    with host.db.read() as tx:
        own_run(tx, graph, run_id, "Resume")
    if budget is not None:
        give_budget(host, graph, run_id, budget)
    return (yield from resume(host, graph, run_id, driver))


def _options(goal: Goal, given: RunOptions) -> Options:
    if unknown := sorted(set(given) - RunOptions.__optional_keys__):
        known = ", ".join(sorted({"goal", *RunOptions.__optional_keys__}))
        raise InputError(f"A run has no option {unknown[0]}=. Choose from {known}.")
    return Options(goal=goal, **given)
