"""The Temporal workflow. Only a run's id, its status and a number of seconds enter its history."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, is_cancelled_exception

HEARTBEAT = timedelta(seconds=10)
# In case every worker that could have sent a signal was down.
_LONGEST_SLEEP = 24 * 3600.0


@dataclass
class Progress:
    status: str
    deadline_in: float | None = None


@workflow.defn(name="blackboard-run")
class RunWorkflow:
    def __init__(self) -> None:
        self._woken = False

    @workflow.signal
    def wake(self) -> None:
        self._woken = True

    @workflow.run
    async def run(self, run_id: str, turns: int) -> str:
        try:
            for _ in range(turns):
                self._woken = False
                progress = await self._call("advance", run_id)
                if progress.status == "waiting":
                    sleep = _LONGEST_SLEEP if progress.deadline_in is None else progress.deadline_in + 0.05
                    with suppress(TimeoutError):
                        await workflow.wait_condition(lambda: self._woken, timeout=min(sleep, _LONGEST_SLEEP))
                elif progress.status != "running":
                    return progress.status
        except (asyncio.CancelledError, ActivityError) as error:
            if is_cancelled_exception(error):
                await self._call("cancel", run_id)
            raise
        return workflow.continue_as_new(args=[run_id, turns])

    async def _call(self, activity: str, run_id: str) -> Progress:
        progress: Progress = await workflow.execute_activity(
            f"blackboard-{activity}",
            run_id,
            result_type=Progress,
            start_to_close_timeout=timedelta(days=30),
            heartbeat_timeout=HEARTBEAT,
            retry_policy=RetryPolicy(
                initial_interval=timedelta(seconds=0.2), maximum_interval=timedelta(minutes=1)
            ),
        )
        return progress
