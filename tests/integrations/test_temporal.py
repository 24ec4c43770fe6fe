import asyncio
import secrets
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

import pytest
from temporalio.client import Client, WorkflowFailureError

from benchmarks.temporal import fleet
from blackboard import Agent, Each, Escalate, Runtime, Sleep, Status
from blackboard.integrations import temporal
from tests.support import OWNER, A, Habit, Out, Pass, eventually, gated, server, step, tell
from tests.tools.desk import call, desk, runtime


@asynccontextmanager
async def working(rt, steps):
    agent, client, stop = (
        Agent(secrets.token_hex(4)),
        await Client.connect(server("TEMPORAL")),
        asyncio.Event(),
    )
    agent.include(steps)

    async def start(value, **options):
        return client.get_workflow_handle(await temporal.submit(client, rt, agent, value, **options))

    worker = asyncio.create_task(temporal.work(client, rt, [agent], until=stop))
    try:
        start.agent = agent
        yield start
    finally:
        stop.set()
        await worker


def test_a_decision_or_a_deadline_wakes_a_run_and_history_holds_only_ids(postgres):
    async def main(rt):
        tell(rt, Habit(statement="private words"))
        async with working(rt, gated(lambda habit, a: Escalate(Pass(), to="lead", timeout=a.n))) as start:
            decided, timed, cancelled = [await start(A(n=n, text="private words")) for n in (999, 1, 999)]
            await asyncio.to_thread(
                eventually, lambda: rt.pending(run_id=decided.id) and rt.pending(run_id=cancelled.id)
            )
            rt.decide(rt.pending(run_id=decided.id)[0].id, by=OWNER, approve=True)
            assert [await decided.result(), await timed.result()] == ["done", "done"]
            await cancelled.cancel()
            with pytest.raises(WorkflowFailureError):
                await cancelled.result()
            history = b"".join(event.SerializeToString() for event in (await decided.fetch_history()).events)
        assert decided.id.encode() in history and b"private" not in history
        assert [rt.get_run(one.id).actions[:1] for one in (decided, timed)] == [["shortcut"], ["long_way"]]
        assert rt.get_run(cancelled.id).status is Status.STOPPED

    with Runtime(postgres) as rt:
        asyncio.run(main(rt))


def test_workers_take_over_a_run_that_was_started_without_them_once_it_is_answered():
    async def main(rt):
        tell(rt)
        async with working(rt, gated(lambda habit, a: Escalate(Pass(), to="lead"))) as start:
            run, stored = await rt.arun(start.agent, A()), await rt.astart(start.agent, A())
            await asyncio.to_thread(eventually, lambda: rt.pending(run_id=stored))
            await rt.adecide(rt.pending(run_id=run.id)[0].id, by=OWNER, approve=True)
            await asyncio.to_thread(eventually, lambda: rt.get_run(run.id).status is Status.DONE)
        assert rt.get_run(run.id).actions == ["shortcut", "finish"]

    asyncio.run(main(Runtime()))


def test_workers_carry_a_loop_through_an_approval():
    made = desk(confirm="lead")

    async def main(rt):
        async with working(rt, made.agent) as start:
            handle = await start(A())
            [request] = await asyncio.to_thread(eventually, rt.pending)
            await rt.adecide(request.id, by=OWNER, approve=True)
            assert await handle.result() == "done"

    asyncio.run(main(runtime([call("read", path="a"), call("write", path="a")], "done")[0]))
    assert (made.reads, made.written) == (["a"], ["a"])


def test_a_worker_that_is_told_to_stop_starts_no_more_effects():
    mailer, sent, rt, began = Agent("mailer"), [], Runtime(concurrency=1), asyncio.Event()

    @mailer.goal(effect=True)
    async def send(a: Each[A]) -> Out:
        began.set()
        await asyncio.sleep(0.5)
        sent.append(a.n)
        return Out()

    async def main():
        async with working(rt, mailer) as start:
            await start([A(n=n) for n in range(50)])
            await began.wait()

    asyncio.run(main())
    assert (sent, rt.runs()[0].status, rt.pending()) == ([0], Status.RUNNING, [])


def test_a_long_run_continues_as_new(monkeypatch):
    monkeypatch.setattr(temporal, "STEPS_PER_TURN", 2)
    monkeypatch.setattr(temporal, "TURNS_PER_WORKFLOW", 2)
    counting, rt = Agent("count"), Runtime()
    counting.action(step("up", A, lambda a: A(n=a.n + 1), a=A))
    counting.goal(step("finish", Out, a=A), when=step("high", bool, lambda a: a.n == 6, a=A))

    async def main():
        async with working(rt, counting) as start:
            handle = await start(A())
            assert await handle.result() == "done"
            assert (
                (await handle.fetch_history())
                .events[0]
                .workflow_execution_started_event_attributes.continued_execution_run_id
            )
            assert rt.get_run(handle.id).actions == ["up"] * 6 + ["finish"]

    asyncio.run(main())


def test_killed_workers_repeat_no_effect_and_strand_no_run(postgres, tmp_path):
    report = asyncio.run(fleet(postgres, server("TEMPORAL"), tmp_path, runs=60, workers=2, kills=2))
    assert (report["done"] + report["unknown"], report["repeated"], report["kills"] > 0) == (60, 0, True)


def test_temporals_timers_wake_a_run_that_starts_later_and_then_sleeps(monkeypatch):
    monkeypatch.setattr(temporal, "due_runs", lambda db, agents: [])
    steps = Agent("steps")
    steps.goal(step("pause", Sleep[Out], lambda a: Sleep(Out(), 0.5), a=A))

    async def main(rt):
        async with working(rt, steps) as start:
            at = datetime.now(UTC) + timedelta(seconds=0.5)
            assert await (await start(A(), at=at)).result() == "done"
            assert datetime.now(UTC) >= at + timedelta(seconds=0.5)

    with Runtime() as rt:
        asyncio.run(main(rt))
