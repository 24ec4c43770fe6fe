"""Run agents on Temporal's workers. The database holds the run; Temporal only sees that someone drives it."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, suppress
from datetime import timedelta
from functools import partial
from typing import Any

from .._runtime import Runtime, host_of, resumption
from ..actions import Agent
from ..board import InputError, NotFound, StoreError, needs_extra, validate_count
from ..runtime._outcomes import Status
from ..runtime.drivers import Driver, Stop, awaiting, due_runs
from ..store import Database, runs

with needs_extra("temporal"):
    from temporalio import activity
    from temporalio.client import Client
    from temporalio.common import WorkflowIDConflictPolicy
    from temporalio.exceptions import ApplicationError
    from temporalio.service import RPCError, RPCStatusCode
    from temporalio.worker import UnsandboxedWorkflowRunner, Worker

    from ._workflow import HEARTBEAT, Progress, RunWorkflow

__all__ = ["submit", "work"]

STEPS_PER_TURN = 100
TURNS_PER_WORKFLOW = 200
_PAUSED_SECONDS = 600
_BEAT_SECONDS = HEARTBEAT.total_seconds() / 10
_log = logging.getLogger("blackboard.temporal")


async def submit(temporal: str | Client, rt: Runtime, agent: Agent, *inputs: Any, **options: Any) -> str:
    """Store a run, and hand it to Temporal's workers.

    Args:
        temporal: Temporal's address, or a `Client` if you need TLS or a namespace.
        rt: A runtime on the database that the workers use.
        agent: The agent to run.
        inputs: The values that the board starts with.
        options: As for `rt.start`.

    Returns:
        The run's id, which is also its workflow's.
    """
    client = await _connect(temporal)
    run_id = await rt.astart(agent, *inputs, **options)
    try:
        await _start_or_wake(client, agent.name, run_id)
    except RPCError as error:
        await rt.acancel(run_id)
        raise InputError(
            f"Temporal did not take {run_id} ({error}), so it was cancelled. Submit it again."
        ) from error
    return run_id


async def work(
    temporal: str | Client,
    rt: Runtime,
    agents: Sequence[Agent],
    *,
    slots: int = 16,
    until: asyncio.Event | None = None,
) -> None:
    """Be a Temporal worker for some agents. It also takes over the runs that a keeper would.

    Args:
        temporal: Temporal's address, or a `Client` if you need TLS or a namespace.
        rt: The runtime to run them in.
        agents: The agents whose runs to drive.
        slots: How many runs of each agent to drive at once.
        until: When this is set, it finishes the steps in hand, starts no more, and returns.
    """
    client = await _connect(temporal)
    until = until or asyncio.Event()
    slots = validate_count(slots, "slots=")
    async with AsyncExitStack() as stack:
        for agent in agents:
            host_of(rt).graph(agent)
            worker = Worker(
                client,
                task_queue=_queue(agent.name),
                workflows=[RunWorkflow],
                activities=_activities(rt, agent, until),
                max_concurrent_activities=slots,
                workflow_runner=UnsandboxedWorkflowRunner(),
                # With no sticky queue, a dead worker delays no workflow task.
                max_cached_workflows=0,
                graceful_shutdown_timeout=timedelta(minutes=1),
            )
            await stack.enter_async_context(worker)
        await _wake_the_due(client, rt, [agent.name for agent in agents], until)


def _queue(agent: str) -> str:
    return f"blackboard:{agent}"


async def _start_or_wake(client: Client, agent: str, run_id: str) -> None:
    await client.start_workflow(
        RunWorkflow.run,
        args=[run_id, TURNS_PER_WORKFLOW],
        id=run_id,
        task_queue=_queue(agent),
        id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
        start_signal="wake",
    )


async def _connect(temporal: str | Client) -> Client:
    try:
        if isinstance(temporal, str):
            return await Client.connect(temporal)
        return temporal
    except (RuntimeError, ValueError) as error:
        raise InputError(f"Cannot reach Temporal at {temporal}. Start it, or correct its address.") from error


def _activities(rt: Runtime, agent: Agent, until: asyncio.Event) -> list[Callable[..., Any]]:
    host = host_of(rt)

    async def attend(driver: Driver) -> None:
        while True:
            activity.heartbeat()
            with suppress(TimeoutError):
                await asyncio.wait_for(until.wait(), _BEAT_SECONDS)
                driver.request(Stop.LEAVE)
                await asyncio.sleep(_BEAT_SECONDS)

    @activity.defn(name="blackboard-advance")
    async def advance(run_id: str) -> Progress:
        if until.is_set():
            raise ApplicationError("WorkerStopping")
        driver = host.async_driver()
        driver.max_steps = STEPS_PER_TURN
        driver.for_keeper = True
        attending = asyncio.create_task(attend(driver))
        try:
            run = await awaiting(driver, resumption(host, agent, run_id, driver), Stop.LEAVE)
            stored = await host.db.pool.call(partial(_stored, host.db, run_id))
        except Exception as error:
            # The message could hold a run's values, so it goes to this process's log and not into history.
            _log.exception("%s could not be advanced", run_id)
            raise ApplicationError(type(error).__name__, non_retryable=isinstance(error, NotFound)) from None
        finally:
            attending.cancel()
        if run.status is Status.RUNNING and not stored.kept:
            # It is paused. Whoever resumes it may finish it without a word to this workflow.
            return Progress(Status.WAITING.value, _PAUSED_SECONDS)
        if run.status is Status.RUNNING and stored.holder:
            await asyncio.sleep(_BEAT_SECONDS)
        if stored.wakes_at is None:
            return Progress(run.status.value)
        return Progress(run.status.value, max(stored.wakes_at - host.db.now(), 0))

    @activity.defn(name="blackboard-cancel")
    async def cancel(run_id: str) -> Progress:
        return Progress((await rt.acancel(run_id)).status.value)

    return [advance, cancel]


def _stored(db: Database, run_id: str) -> runs.StoredRun:
    with db.read() as tx:
        return runs.find(tx, run_id)


async def _wake_the_due(client: Client, rt: Runtime, agents: list[str], until: asyncio.Event) -> None:
    """Whoever starts or answers a run needs only the database: workers look there for runs that can go on."""
    db = host_of(rt).db

    def due() -> set[runs.StoredRun]:
        with db.read() as tx:
            stopped = runs.stopped_since(tx, agents, tx.now - 60)
        return {*due_runs(db, agents), *stopped}

    woken: set[runs.StoredRun] = set()
    while not until.is_set():
        try:
            found = await db.pool.call(due)
            for run in found - woken:
                await (
                    _signal(client, run.id)
                    if run.status == "stopped"
                    else _start_or_wake(client, run.agent, run.id)
                )
            woken = found
        except (StoreError, RPCError):
            _log.exception("waiting runs could not be woken")
        with suppress(TimeoutError):
            await asyncio.wait_for(until.wait(), 0.5)


async def _signal(client: Client, run_id: str) -> None:
    try:
        await client.get_workflow_handle(run_id).signal(RunWorkflow.wake)
    except RPCError as error:
        # A run that was started without Temporal has no workflow.
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
