"""`Runtime`: where agents run."""

import asyncio
import os
from collections.abc import AsyncGenerator, Callable, Collection, Generator, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Self, TypedDict, TypeVar, Unpack, overload

from pydantic import BaseModel

from . import gate
from .actions import Agent, hosted_graph
from .board import (
    DEFAULT_SCOPE,
    Authority,
    Clock,
    InputError,
    Principal,
    Record,
    Settings,
    in_a_run,
    moment,
    optional_scope,
    principal,
    seconds,
    system_clock,
    timestamp,
    validate_count,
    validate_label,
    validate_text,
)
from .gate import Request, StandingGrant
from .history import (
    Backtest,
    Replay,
    Run,
    Why,
    backtest,
    give_budget,
    own_run,
    recording_of,
    replay,
    start_rerun,
    why,
    write_recording,
)
from .memory._claims import cited_ids
from .memory._memory import Memory
from .memory._moments import descendants_of
from .memory._policies import Policies, Progress, Retrieval
from .memory._writer import Writer
from .memory.search import Search
from .models import Models, running_loop
from .runtime._decisions import decide, send, settle_outcome
from .runtime._events import Event, Listener
from .runtime._host import Host, StuckHook
from .runtime._model_events import OutsideRuns
from .runtime._outcomes import Budget, RunInfo, Status, Usage, Waiting
from .runtime._router import Choice, route
from .runtime._session import Session, resume
from .runtime._snapshot import load_snapshot
from .runtime._start import OnBusy, Options, start, start_driven, start_once
from .runtime._teacher import Teacher
from .runtime._turn_taking import runs_around_the_caller
from .runtime._world import World
from .runtime.drivers import (
    Driver,
    Keeper,
    Leases,
    OnCancel,
    Stop,
    awaiting,
    awaiting_events,
    blocking,
    stop_for,
    streaming,
)
from .runtime.hosted import Turn, begin_turn, take_up_turn
from .runtime.journal import read_state, wind_up_stopped_runs
from .store import (
    UNFINISHED,
    Database,
    HasPool,
    Pool,
    Reach,
    audit,
    prune_runs,
    requests,
    runs,
    stop_runs,
    twin,
)
from .store.batches import Batches
from .store.runs import StoredRun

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
    on_busy: OnBusy
    replaces: str | None


class Runtime(HasPool):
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
        models = Models(llm)
        concurrency = validate_count(concurrency, "concurrency=")
        policies = policies or Policies()
        retrieval = retrieval or Retrieval()
        if not callable(clock):
            raise InputError(
                f"clock= takes a function that returns the time, such as a FakeClock, not {clock!r}."
            )
        self._db = Database(database, clock, validate_count(max_connections, "max_connections="))
        self._pool = self._db.pool
        self._outside = OutsideRuns(self._db, models, listeners)
        search = Search(self._db, policies, retrieval)
        writer = Writer(self._db, policies)
        self.memory = Memory(self._db, search, self._outside.llm, Teacher(self._db, writer, self._outside))
        self._host = Host(
            db=self._db,
            writer=writer,
            world=World(
                self._db,
                search,
                models,
                services if isinstance(services, Mapping) else {type(one): one for one in services},
            ),
            listeners=listeners,
            concurrency=concurrency,
            budget=budget or Budget(),
            on_stuck=on_stuck,
            as_run=Run,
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
            on_busy: If the thread has a turn under way: "queue" waits for it, and "interrupt" stops it first, if it
                is this requester's.
            replaces: The id of the thread's last run, whose turn this one takes the place of. With no inputs, it
                is asked the same again. It is refused if that run has performed an effect.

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
        at: datetime | timedelta | None = None,
        **options: Unpack[RunOptions],
    ) -> str:
        """Store a run without taking a step, for a keeper or any other process to resume.

        Args:
            agent: The agent to run.
            inputs: The values that the board starts with.
            goal: As for `run`.
            idempotency_key: If the agent already has a run with this key in that scope, nothing is stored, whatever
                the inputs. A key is free again once its run is pruned.
            at: The run sleeps until then, or for this long. A time with no zone counts as UTC.
            options: As for `run`.

        Returns:
            The id of the new run, or of the one that already had the key. Errors are as for `run`.
        """
        graph = self._host.graph(agent)
        given = replace(
            _options(goal, options), at=moment(self._db.now()) + at if isinstance(at, timedelta) else at
        )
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

    def turn(
        self,
        agent: Agent,
        *inputs: str | Input,
        by: Principal | None = None,
        scope: str = DEFAULT_SCOPE,
        thread: str | None = None,
        read_only: Collection[str] = (),
        enforce: bool = True,
        run_id: str | None = None,
    ) -> Turn:
        """Put the gate in a loop of your own: record a message, learn from it, and rule on the calls that follow.

        Args:
            agent: It declares tools, guards, promotions and `learn=`, and needs no goal.
            inputs: What the requester said, as a string or a `Message`, and any values that guards take.
            by: Who said it.
            scope: As for `run`.
            thread: The conversation. All its earlier turns count as read.
            read_only: The names of tools that change nothing, and that the agent does not declare.
            enforce: If False, every call is allowed, and what the gate would have ruled is recorded.
            run_id: Takes up that turn, as after a wait or a crash, and begins none.

        Returns:
            The turn.

        Raises:
            InputError: An option cannot be used, or `run_id` is no turn of this agent and this requester.
        """
        graph = hosted_graph(self._host.graph(agent))
        options = Options(scope=scope, by=by, thread=thread, enforced=enforce)
        if run_id is None:
            return begin_turn(Turn, self._host, graph, inputs, options, read_only)
        if inputs:
            raise InputError("run_id= takes up a turn that has its message. Drop one of the two.")
        return take_up_turn(Turn, self._host, graph, run_id, options, read_only)

    async def keep(
        self, agents: Sequence[Agent], *, slots: int = 64, until: asyncio.Event | None = None
    ) -> None:
        """Be a keeper: resume runs whenever they can go on, until told to stop.

        A run can go on when its request is answered or times out, when its sleep is over, when `start` has stored
        it, or when its process has died. Paused runs are left alone.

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

    def pending(self, *, scope: str | None = None, run_id: str | None = None) -> list[Request]:
        """List the questions that runs are waiting for people to answer.

        Args:
            scope: Only those in this scope and the narrower ones.
            run_id: Only those of this run.

        Returns:
            The open requests, oldest first.
        """
        if run_id is not None:
            validate_label(run_id, "run_id=")
        wind_up_stopped_runs(self._db)
        with self._db.read() as tx:
            rows = requests.still_open(tx, optional_scope(scope), run_id)
            return [gate.describe(tx, row) for row in rows]

    def request(self, id: str) -> Request:
        """Look up one request, whether it is open or not.

        Args:
            id: The request's id.

        Returns:
            The request, with the answers that it has had.

        Raises:
            NotFound: There is no such request.
        """
        with self._db.read() as tx:
            return gate.describe(tx, requests.find(tx, id))

    def decide(
        self,
        id: str,
        *,
        by: Principal,
        approve: bool,
        reason: str = "",
        value: object = None,
        agent: Agent | None = None,
        once: bool = False,
        always: bool = False,
    ) -> Request:
        """Approve or deny a request of the kind `promotion`, `confirm` or `lift`. Resume its run afterwards.

        Args:
            id: The request, from `pending()`.
            by: Who decides. They need the request's role and authority.
            approve: True or False. The first answer from each person stands.
            reason: Kept in the audit, and shown by `why`.
            value: Corrects a promotion's value or a call's arguments, for this run alone: a dict with the fields to
                change, or an instance. Those that it does not name stay. The guards judge a corrected call. If the
                request needs more approvals, it is closed, and a new one asks the others about the corrected value.
            agent: The run's agent, if `value` is plain data and this runtime has not run it.
            once: Approves for this run alone, where the request says that a yes would also cover later runs.
            always: Makes the yes stand for later calls, as far as the request's `always` says.

        Returns:
            The request that now holds the answer. After such a correction, that is the new one.

        Raises:
            AuthorityError: `by` may not answer it.
            AlreadyDecided: It is closed or was corrected, or `by` has approved it already.
        """
        return self.request(decide(self._host, id, by, approve, reason, value, agent, once, always))

    def resolve(
        self,
        id: str,
        *,
        by: Principal,
        happened: bool,
        result: object = None,
        retry: bool = True,
        reason: str = "",
        agent: Agent | None = None,
    ) -> Request:
        """Say whether an effect happened, after a crash or an error has left that unknown. Resume the run afterwards.

        Args:
            id: The id of a request whose `kind` is "outcome".
            by: Who says so. They need `MEMBER` authority, and the effect's `confirm=` role if it has one.
            happened: Whether the effect took place.
            result: If it did, what it would have returned. This may be left out if the run has been stopped. For a
                tool it is optional, and is whatever the model should read.
            retry: If it did not, whether to try it again. With False the step fails.
            reason: Why, for the audit.
            agent: The run's agent, needed to check a `result` given as plain data in a process that has not run it.

        Returns:
            The request, now closed.

        Raises:
            AuthorityError: That person may not answer it.
            AlreadyDecided: The request is closed.
            InputError: The result is missing or does not fit, or the request is of another kind.
        """
        settle_outcome(self._host, id, by, happened, result, retry, reason, agent)
        return self.request(id)

    def send(
        self,
        run_id: str,
        value: object,
        *,
        by: Principal,
        agent: Agent | None = None,
        request: str | None = None,
    ) -> Request:
        """Deliver the value that a run waits for. Resume the run afterwards.

        Args:
            run_id: The run.
            value: An instance of the type that it waits for, or plain data to be validated.
            by: Who sends it.
            agent: The run's agent, if `value` is plain data and this runtime has not run it.
            request: The id of the question that this answers. Without it, only the run's first question can be
                answered.

        Raises:
            InputError: The value does not fit, or the run has asked no such question.
            AlreadyDecided: That question is closed.
        """
        return self.request(send(self._host, run_id, value, by, agent, request))

    def cancel(self, run_id: str, *, by: Principal | None = None, reason: str = "") -> Run[Any]:
        """Stop a run for good, with the steps and the runs that it started. An effect in flight is not cut off.

        Args:
            run_id: The run's id. To cancel a child run also cancels the run that started it.
            by: Who cancels it, for the audit. Your application decides who may.
            reason: Why, for the audit.

        Returns:
            The run as it stands. One that had already ended is not changed.

        Raises:
            NotFound: There is no such run.
        """
        actor = None if by is None else principal(by).name
        with self._db.read() as tx:
            scope = runs.find(tx, run_id).scope
        with self._db.write(scope) as tx:
            if (run := runs.find(tx, run_id)).status in UNFINISHED:
                stop_runs(tx, [runs.root_of(tx, run).id], "it was cancelled")
                audit.log(tx, "cancel", run_id, {}, actor=actor, reason=validate_text(reason, "A reason"))
        return self.get_run(run_id)

    def revoke(
        self,
        id: str | None = None,
        *,
        by: Principal,
        reason: str = "",
        source: str | None = None,
        scope: str | None = None,
        dry_run: bool = False,
    ) -> Reach:
        """Declare an observation, a memory or a grant wrong. That ends it, and everything that rests on it.

        The records stay in the history, so `why` can still explain past runs. To delete someone's words, use
        `erase`.

        Args:
            id: What to revoke.
            by: Who revokes it. They need its authority, or to be its only speaker.
            reason: Why, for the audit.
            source: In place of an id: revoke everything that came from this source, such as a URL that a tool read.
            scope: Look only in this scope and the narrower ones.
            dry_run: Only report what would be reached, and change nothing.

        Returns:
            What it reached: the ids in `records`, `grants`, `requests` and `reviews`, and those of the runs that were
            `stopped`, will be `replanned`, or had `finished`.

        Raises:
            AuthorityError: That person may not revoke it.
            NotFound: Nothing has that id.
        """
        if (id is None) == (source is None):
            raise InputError("Name either an id or a source to revoke.")
        validate_label(source if id is None else id, "What to revoke")
        within = optional_scope(scope)
        return gate.revoke(
            self._db, id, source, within, principal(by), validate_text(reason, "A reason"), dry_run
        )

    def standing(self, *, scope: str | None = None) -> list[StandingGrant]:
        """List the yeses that also cover later calls or runs. To end one, pass its id to `revoke`.

        Args:
            scope: Only those in this scope and the narrower ones.

        Returns:
            Those that are live, oldest first.
        """
        with self._db.read() as tx:
            return gate.standing_grants(tx, optional_scope(scope))

    def erase(
        self, name: str | None = None, *, by: Principal, record: str | None = None, dry_run: bool = False
    ) -> Reach:
        """Delete what a person said, and everything that was made from it, from every table and index.

        This cannot be undone. It does not reach backups, exports or a model provider's logs.

        Args:
            name: The name of the `Principal` to erase.
            by: Who erases. They need the authority of that person's strongest record, or to be that person.
            record: In place of a name: erase only the memory with this id, and its earlier versions. Their words are
                blanked in the turns that they cite and in the runs that read them. A model's paraphrase may remain.
            dry_run: Only report what would be reached, and change nothing.

        Returns:
            What it reached, as for `revoke`.

        Raises:
            AuthorityError: `by` may not erase that.
            StoreError: The words may still be in the database's files. Fix the cause, and erase again.
        """
        if name is not None and record is None:
            return gate.erase(self._db, name, principal(by), dry_run)
        if name is not None or record is None:
            raise InputError("Name either a person or a record= to erase.")
        with self._db.read() as tx:
            asking = runs_around_the_caller(tx)
        return gate.erase_memory(self._db, record, principal(by), asking, dry_run)

    def why(self, run_id: str) -> Why:
        """Explain what part memory and people had in a run.

        Args:
            run_id: The run's id.

        Returns:
            A report to print. For each step it has the grants, the memories and original words behind them, and the
            advice that was read.

        Raises:
            NotFound: There is no such run.
        """
        with self._db.read() as tx:
            return why(tx, run_id)

    def verify(self, head: str | None = None) -> str:
        """Check that no event in the audit was edited, removed or reordered.

        Args:
            head: What an earlier call returned. Passing it also catches an audit that was cut short or rebuilt.

        Returns:
            The audit's current head. Keep it outside the database, and pass it next time.

        Raises:
            AuditError: The audit was altered.
        """
        return audit.verify(self._db, head)

    def get_run(self, run_id: str) -> Run[Any]:
        """Read a run from the database, without resuming it.

        Args:
            run_id: The run's id.

        Returns:
            A snapshot of the run.

        Raises:
            NotFound: There is no such run.
        """
        with self._db.read() as tx:
            agent = runs.find(tx, run_id).agent
        return Run(load_snapshot(self._db, run_id, self._host.graphs.get(agent)))

    def runs(
        self, *, scope: str | None = None, status: Status | None = None, limit: int | None = 100
    ) -> list[RunInfo]:
        """List runs.

        Args:
            scope: Only those in this scope and the narrower ones.
            status: Only those with this status.
            limit: The most to return, or None for all.

        Returns:
            A summary of each, newest first.
        """
        if limit is not None:
            validate_count(limit, "limit=")
        if status is not None and status not in list(Status):
            raise InputError(f"status={status!r} is no status. Pass one, such as Status.WAITING.")
        with self._db.read() as tx:
            found = runs.newest(tx, optional_scope(scope), status and str(status), limit)
        return list(map(RunInfo.of, found))

    def prune(self, older_than: timedelta, *, by: Principal) -> list[str]:
        """Delete the stored steps and values of old runs. Their grants and audit events stay.

        A run is kept for as long as the outcome of one of its effects is unknown.

        Args:
            older_than: How long ago a run must have ended.
            by: Who prunes. They need `OWNER` authority.

        Returns:
            The ids of the runs that were pruned.

        Raises:
            AuthorityError: `by` is not an owner.
        """
        principal(by, at_least=Authority.OWNER, to="prune runs")
        if not isinstance(older_than, timedelta):
            raise InputError(
                f"older_than={older_than!r} has no unit, so nothing was pruned. Write timedelta(days=...)."
            )
        age = 0 if older_than == timedelta(0) else seconds(older_than, "older_than") or 0
        wind_up_stopped_runs(self._db)
        return prune_runs(self._db, self._db.now() - age, by.name)

    def rerun(
        self,
        agent: Agent,
        run_id: str,
        *,
        from_step: str | None = None,
        repeat_effects: bool = False,
        by: Principal | None = None,
        budget: Budget | None = None,
    ) -> Run[Any]:
        """Make a new run, under today's code, that keeps the results of an ended run's earlier steps.

        It has the same inputs, scope and requester. Promotions and confirmations are judged afresh.

        Args:
            agent: The run's agent.
            run_id: A run that has ended, and has no effect whose outcome is unknown.
            from_step: The first step to run again. By default it is the one that failed, which keeps its finished
                items or its transcript. Write `"delegate/step"` for a step inside a delegate.
            repeat_effects: Lets an effect happen again if it cannot be kept.
            by: Who asks for it, for the audit.
            budget: By default the run's own, starting from nothing.

        Raises:
            InputError: The run or one of its reruns has not ended, or an effect would be repeated.
        """
        driver = Driver()
        return blocking(driver, self._rerun(agent, run_id, from_step, repeat_effects, by, budget, driver))

    async def arerun(
        self,
        agent: Agent,
        run_id: str,
        *,
        from_step: str | None = None,
        repeat_effects: bool = False,
        by: Principal | None = None,
        budget: Budget | None = None,
        on_cancel: OnCancel = "stop",
    ) -> Run[Any]:
        """`rerun`, without blocking the event loop. `on_cancel` is as for `arun`."""
        driver = self._host.async_driver()
        work = self._rerun(agent, run_id, from_step, repeat_effects, by, budget, driver)
        return await awaiting(driver, work, stop_for(on_cancel))

    def replay(
        self, agent: Agent, run_id: str, *, without: Iterable[Record | str] = (), recorded: Sequence[str] = ()
    ) -> Replay:
        """Run today's code against a run's recorded model replies, effect results, answers and memory.

        It calls no model, performs no effect and writes nothing. Other steps do run, with this runtime's services.
        It stops where the recording has no answer.

        Args:
            agent: The run's agent.
            run_id: Any run, ended or not.
            without: Records to leave out, with the memories that rest on them, to see what difference they made.
            recorded: The names of actions and tools that read something which has changed since. Like effects, they
                are not run, and give their recorded results.

        Raises:
            NotFound: There is no such run, or no such record.
        """
        graph = self._host.graph(agent)
        with self._db.read() as tx:
            recording = recording_of(tx, self._host, own_run(tx, graph, run_id, "Replay"))
            left_out = descendants_of(tx, cited_ids(without))
        return replay(self._host, graph, recording, left_out, recorded, self._db)

    def export_run(self, run_id: str, path: str | os.PathLike[str]) -> None:
        """Write all that a replay needs to a JSON file, for `blackboard.testing.assert_replays`.

        The file holds the run's content: inputs, prompts, replies, results, answers and the memory that it read.
        Erasure cannot reach it. Read it before you share or commit it.

        Args:
            run_id: The run's id.
            path: A file that does not exist yet.

        Raises:
            InputError: The file exists, or some of the run's content was erased or purged.
        """
        with self._db.read() as tx:
            run = runs.find(tx, run_id)
            if run.parent:
                raise InputError(f"{run_id} is a step of {run.parent}. Export that run.")
            if read_state(tx, run_id).start.hosted:
                raise InputError(
                    f"Another framework drove {run_id}, so it cannot be replayed. Export another run."
                )
            recording = recording_of(tx, self._host, run)
        if recording is None:
            raise InputError(f"Some of the content of {run_id} was erased or purged. Export another run.")
        write_recording(recording, Path(path))
        with self._db.write(run.scope) as tx:
            audit.log(tx, "export-run", run_id, {"records": list(recording.memories)})

    def backtest(
        self,
        agent: Agent,
        *,
        scope: str | None = None,
        since: datetime | timedelta | None = None,
        progress: Progress | None = None,
    ) -> Backtest:
        """Put each verdict in an agent's earlier runs before today's promotions and guards.

        They get the inputs, the memory and the clock as those were, and this runtime's services. Candidates are
        selected again, so a changed floor shows too. It calls no model, and writes only an audit event.

        Args:
            agent: The agent, with today's rules.
            scope: Only the runs in this scope and under it.
            since: Only the runs that started at or after this time, or within this long.
            progress: Called after each run with how many are done, and their total.
        """
        graph = self._host.graph(agent)
        if isinstance(since, timedelta):
            start: float | None = self._db.now() - since.total_seconds()
        else:
            start = None if since is None else timestamp(since, "since=")
        return backtest(self._host, graph, optional_scope(scope), start, progress)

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
        """What this runtime's model calls outside runs have used, under "learn", "extract", "summarize" and "route"."""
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
    aturn = twin(turn)
    apending = twin(pending)
    arequest = twin(request)
    adecide = twin(decide)
    aresolve = twin(resolve)
    asend = twin(send)
    acancel = twin(cancel)
    arevoke = twin(revoke)
    astanding = twin(standing)
    aerase = twin(erase)
    awhy = twin(why)
    averify = twin(verify)
    aget_run = twin(get_run)
    aruns = twin(runs)
    aprune = twin(prune)
    areplay = twin(replay, calls_a_model=True)
    aexport_run = twin(export_run)
    abacktest = twin(backtest, calls_a_model=True)
    aroute = twin(route, calls_a_model=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()

    def _rerun(
        self,
        agent: Agent,
        run_id: str,
        from_step: str | None,
        repeat_effects: bool,
        by: Principal | None,
        budget: Budget | None,
        driver: Driver,
    ) -> Waiting[Run[Any]]:
        graph = self._host.graph(agent)
        step = None if from_step is None else validate_label(from_step, "from_step=, a step's name,")
        asker = None if by is None else principal(by)
        journal = start_rerun(self._host, graph, run_id, step, repeat_effects, asker, budget, held=True)
        return Run((yield from Session(self._host, graph, journal, driver).drive()))

    def _new(
        self, agent: Agent, inputs: Sequence[Input], goal: Goal, options: RunOptions, driver: Driver
    ) -> Waiting[Run[Any]]:
        graph = self._host.graph(agent)
        journal = yield from start_driven(self._host, graph, inputs, _options(goal, options), driver)
        return Run((yield from Session(self._host, graph, journal, driver).drive()))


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
    return Run((yield from resume(host, graph, run_id, driver)))


def _options(goal: Goal, given: RunOptions) -> Options:
    if unknown := sorted(set(given) - RunOptions.__optional_keys__):
        known = ", ".join(sorted({"goal", *RunOptions.__optional_keys__}))
        raise InputError(
            f"A run has no option {unknown[0]}=. Choose from {known}. rt.start also has at and idempotency_key."
        )
    return Options(goal=goal, **given)
