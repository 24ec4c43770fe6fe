"""Run agents on Temporal's workers. The database holds the run; Temporal only sees that someone drives it."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, suppress
from datetime import timedelta
from typing import Any

from sqlalchemy import select

from ..actions import Agent
from ..board import InputError, NotFound, StoreError, count, needs_extra
from ..runtime import Driver, Runtime
from ..store.tables import requests, runs

with needs_extra("temporal"):
    from temporalio import activity
    from temporalio.client import Client
    from temporalio.exceptions import ApplicationError
    from temporalio.service import RPCError, RPCStatusCode
    from temporalio.worker import UnsandboxedWorkflowRunner, Worker

    from ._workflow import Progress, RunWorkflow

__all__ = ["submit", "work"]

STEPS_PER_TURN = 100
TURNS_PER_WORKFLOW = 200
_log = logging.getLogger("blackboard.temporal")


async def submit(temporal: str | Client, rt: Runtime, agent: Agent, *inputs: Any, **options: Any) -> str:
    """Store a run and hand it to the workers. Its id is also its workflow's. Options are those of `rt.run`."""
    client = await _connect(temporal)
    run_id = await asyncio.to_thread(rt.start, agent, *inputs, **options)
    try:
        await client.start_workflow(
            RunWorkflow.run, args=[run_id, TURNS_PER_WORKFLOW], id=run_id, task_queue=_queue(agent)
        )
    except RPCError as error:
        await asyncio.to_thread(rt.cancel, run_id)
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
    """Drive up to `slots` runs of each agent at once. When `until` is set, finish the steps in hand and return."""
    client, until = await _connect(temporal), until or asyncio.Event()
    async with AsyncExitStack() as stack:
        pool = stack.enter_context(ThreadPoolExecutor(count(slots, "slots=") * max(len(agents), 1)))
        for agent in agents:
            rt._graph(agent)
            worker = Worker(
                client,
                task_queue=_queue(agent),
                workflows=[RunWorkflow],
                activities=_activities(rt, agent),
                activity_executor=pool,
                max_concurrent_activities=slots,
                workflow_runner=UnsandboxedWorkflowRunner(),
                # With no sticky queue, a dead worker delays no workflow task.
                max_cached_workflows=0,
                graceful_shutdown_timeout=timedelta(minutes=1),
            )
            await stack.enter_async_context(worker)
        await _wake_the_answered(client, rt, [agent.name for agent in agents], until)


def _queue(agent: Agent) -> str:
    return f"blackboard:{agent.name}"


async def _connect(temporal: str | Client) -> Client:
    try:
        return await Client.connect(temporal) if isinstance(temporal, str) else temporal
    except (RuntimeError, ValueError) as error:
        raise InputError(f"Cannot reach Temporal at {temporal}. Start it, or correct its address.") from error


def _activities(rt: Runtime, agent: Agent) -> list[Callable[..., Any]]:
    def enough(steps: int) -> bool:
        return steps >= STEPS_PER_TURN or activity.is_cancelled() or activity.is_worker_shutdown()

    @activity.defn(name="blackboard-advance", no_thread_cancel_exception=True)
    def advance(run_id: str) -> Progress:
        try:
            run = rt._resume(agent, run_id, Driver(tick=activity.heartbeat, enough=enough))
            deadlines = [one.deadline.timestamp() for one in rt.pending(run_id=run_id) if one.deadline]
        except BaseException as error:
            # The message could hold a run's values, so it goes to this process's log and not into history.
            _log.exception("%s could not be advanced", run_id)
            raise ApplicationError(type(error).__name__, non_retryable=isinstance(error, NotFound)) from None
        return Progress(run.status.value, max(min(deadlines) - rt._db.now(), 0) if deadlines else None)

    @activity.defn(name="blackboard-cancel", no_thread_cancel_exception=True)
    def cancel(run_id: str) -> Progress:
        return Progress(rt.cancel(run_id).status.value)

    return [advance, cancel]


async def _wake_the_answered(client: Client, rt: Runtime, agents: list[str], until: asyncio.Event) -> None:
    """Whoever decides needs only the database: workers look there for runs with nothing left to wait for."""
    asking = select(requests.c.id).where(requests.c.run_id == runs.c.id, requests.c.state == "open").exists()

    def due() -> set[tuple[str, float]]:
        with rt._db.read() as tx:
            lately = (runs.c.status == "stopped") & (runs.c.updated > tx.now - 60)
            query = select(runs.c.id, runs.c.updated).where(runs.c.agent.in_(agents), runs.c.parent.is_(None))
            return {
                (row.id, row.updated)
                for row in tx.all(query.where(((runs.c.status == "waiting") & ~asking) | lately))
            }

    woken: set[tuple[str, float]] = set()
    while not until.is_set():
        try:
            found = await asyncio.to_thread(due)
            for run_id, _ in found - woken:
                await _signal(client, run_id)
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
