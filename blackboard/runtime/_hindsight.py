"""The part of `Runtime` that looks back at runs: rerunning, replaying, exporting and backtesting."""

import os
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from ..actions import Agent
from ..board import InputError, Principal, Record, checked_scope, principal, timestamp, validate_label
from ..memory import Progress, cited_ids, descendants_of
from ..store import audit, runs, twin
from ._outcomes import Budget
from ._oversight import Oversight
from ._rerunning import own_run, start_rerun
from ._run import Run
from ._session import Session
from .drivers import Driver, OnCancel, Waiting, awaiting, blocking, stop_for
from .past import Backtest, Replay, backtest, recording_of, replay, write_recording


class Hindsight(Oversight):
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
        return backtest(self._host, graph, None if scope is None else checked_scope(scope), start, progress)

    areplay = twin(replay, calls_a_model=True)
    aexport_run = twin(export_run)
    abacktest = twin(backtest, calls_a_model=True)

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
        return (yield from Session(self._host, graph, journal, driver).drive())
