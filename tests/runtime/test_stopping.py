"""However a caller gives up, no effect is cut off, repeated or forgotten."""

import asyncio
import os
import signal
import subprocess
import sys
import threading
import time
from datetime import timedelta

import pytest

from blackboard import Agent, Context, Each, InputError, Status, StoreError, Wait
from blackboard._runtime import host_of, resumption
from blackboard.events import RunEnded, StepStarted
from blackboard.runtime.drivers import Driver, blocking, due_runs, stop_for
from blackboard.runtime.journal import _journal
from blackboard.store import Unreachable
from tests.support import OWNER, A, B, Crash, Out, at_once, eventually, step


def refunding(log, began=lambda: None, *, sync=False):
    agent = Agent("refunding")

    async def refund(a: A) -> B:
        began()
        await asyncio.sleep(0.3)
        log.append("refunded")
        return B()

    def refund_slowly(a: A) -> B:
        began()
        time.sleep(0.3)
        log.append("refunded")
        return B()

    agent.action(refund_slowly if sync else refund, name="refund", effect=True)
    agent.goal(step("tell", Out, lambda b: log.append("told") or Out(), b=B), effect=True)
    return agent


def ctrl_c():
    os.kill(os.getpid(), signal.SIGINT)


AFTER = {
    "stop": (Status.STOPPED, ["refund"]),
    "pause": (Status.RUNNING, ["refund"]),
    "detach": (Status.DONE, ["refund", "tell"]),
}


def settled(rt, mode):
    [info] = rt.runs()
    eventually(lambda: rt.get_run(info.id).status is AFTER[mode][0])
    run = rt.get_run(info.id)
    assert (run.actions, rt.pending()) == (AFTER[mode][1], [])
    return run


@pytest.mark.parametrize("sync", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("mode", AFTER)
def test_cancelling_arun_lets_the_effect_end(rt, mode, sync):
    began, log = threading.Event(), []
    agent = refunding(log, began.set, sync=sync)

    async def main():
        task = asyncio.create_task(rt.arun(agent, A(), on_cancel=mode))
        await asyncio.to_thread(began.wait)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert log == ([] if mode == "detach" else ["refunded"])
        return await asyncio.to_thread(settled, rt, mode)

    rt.resume(agent, asyncio.run(main()).id)
    assert log == (["refunded"] if mode == "stop" else ["refunded", "told"])


@pytest.mark.parametrize("mode", AFTER)
@pytest.mark.slow
def test_closing_a_stream_lets_the_effect_end(rt, mode):
    began = threading.Event()
    events = rt.stream(refunding([], began.set), A(), on_cancel=mode)
    next(events), began.wait(), events.close()
    assert settled(rt, mode).actions[0] == "refund"


def test_an_async_stream_whose_consumer_goes_away_lets_the_effect_end(rt):
    async def main():
        began = asyncio.Event()
        async for event in rt.astream(refunding(log, began.set), A()):
            if isinstance(event, StepStarted):
                await began.wait()
                return

    log = []
    asyncio.run(main())
    assert log == ["refunded"] and rt.get_run(rt.runs()[0].id).actions == ["refund"] and rt.pending() == []


@pytest.mark.parametrize("sync", [False, True])
@pytest.mark.parametrize(
    "call",
    [
        lambda rt, agent: rt.run(agent, A()),
        lambda rt, agent: list(rt.stream(agent, A())),
        lambda rt, agent: asyncio.run(rt.arun(agent, A())),
    ],
    ids=["run", "stream", "arun"],
)
@pytest.mark.slow
def test_ctrl_c_awaits_the_effect_and_pauses(rt, call, sync):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            call(rt, agent := refunding(log := [], ctrl_c, sync=sync))
    finally:
        signal.signal(signal.SIGINT, before)
    assert rt.resume(agent, settled(rt, "pause").id).status is Status.DONE and log == ["refunded", "told"]


def test_an_unknown_mode_is_refused_before_anything_starts(rt):
    with pytest.raises(InputError, match="'stop', 'pause' or 'detach'"):
        rt.stream(refunding([]), A(), on_cancel="ignore")
    assert rt.runs() == []


def crashing(items):
    agent, together = Agent("mailer"), threading.Barrier(items)

    @agent.goal(effect=True)
    def mail(a: Each[A]) -> Out:
        together.wait()
        raise Crash

    return agent


def test_the_unknown_items_of_a_fan_out_are_asked_about_together(rt):
    with pytest.raises(Crash):
        rt.run(agent := crashing(8), [A(n=n) for n in range(8)])
    run = rt.resume(agent, rt.runs()[0].id)
    assert [one.kind for one in rt.pending()] == ["outcome"] * 8
    for request in rt.pending():
        rt.resolve(request.id, by=OWNER, happened=True, result=Out(n=request.value["a"]["n"]))
    assert [out.n for out in rt.resume(agent, run.id).result] == list(range(8))


@pytest.mark.parametrize("asked_first", [False, True])
def test_an_unknown_outcome_stays_pending_once_its_run_is_stopped(rt, asked_first):
    with pytest.raises(Crash):
        rt.run(agent := crashing(1), [A()])
    if asked_first:
        rt.resume(agent, rt.runs()[0].id)
    assert rt.cancel(rt.runs()[0].id).status is Status.STOPPED
    assert rt.prune(timedelta(0), by=OWNER) == []
    [request] = rt.pending()
    rt.resolve(request.id, by=OWNER, happened=True, result=Out() if asked_first else None)
    assert rt.pending() == [] and len(rt.prune(timedelta(0), by=OWNER)) == 1


def test_a_resumption_can_be_streamed(rt):
    agent = Agent("a")
    agent.action(step("ask", Wait[B], lambda: Wait("?")))
    agent.goal(step("finish", Out, b=B))

    async def collected(run_id):
        return [event async for event in rt.astream_resume(agent, run_id)]

    for stream in (lambda id: list(rt.stream_resume(agent, id)), lambda id: asyncio.run(collected(id))):
        run = rt.run(agent)
        rt.send(run.id, B(), by=OWNER)
        events = stream(run.id)
        assert StepStarted(run.id, "finish") in events and events[-1].run.status is Status.DONE
        assert [type(event) for event in stream(run.id)] == [RunEnded]


def test_a_store_error_that_does_not_pass_names_the_run_to_resume(rt, monkeypatch):
    def away(*arguments, **options):
        raise Unreachable("Cannot use the database.")

    with monkeypatch.context() as patch:
        patch.setattr(_journal, "LEASE_SECONDS", 0.1)
        patch.setattr(_journal.runs, "renew", away)
        with pytest.raises(StoreError, match="Then resume run_"):
            rt.run(agent := refunding(log := []), A())
    assert at_once(*[lambda: rt.resume(agent, rt.runs()[0].id).status] * 2) == [Status.DONE] * 2
    assert log == ["refunded", "told"]


def test_cancelling_a_fan_out_between_items_lets_the_other_effects_end(open_rt):
    agent, rt, other, ended = Agent("a"), open_rt(concurrency=3), open_rt(), []

    @agent.action(effect=True)
    async def send(a: Each[A], ctx: Context) -> B:
        await asyncio.sleep(0.5 if a.n else 0.05)
        if not a.n:
            other.cancel(ctx.run_id)
        ended.append(a.n)
        return B()

    run = rt.run(agent, [A(n=n) for n in range(6)], goal="send")
    assert (run.status, sorted(ended), rt.pending()) == (Status.STOPPED, [0, 1, 2], [])


def test_closing_a_runtime_waits_for_an_effect_and_leaves_its_run_for_a_keeper(open_rt):
    async def main():
        began = asyncio.Event()
        async with open_rt() as rt:
            task = asyncio.create_task(rt.arun(refunding(log, began.set), A(), on_cancel="detach"))
            await began.wait()
            task.cancel()
        assert log == ["refunded"]

    log = []
    asyncio.run(main())
    assert len(due_runs(open_rt()._db, ["refunding"])) == 1


@pytest.mark.parametrize("sync", [False, True])
@pytest.mark.parametrize("who", ["keeper", "detached"])
@pytest.mark.slow
def test_the_end_of_the_event_loop_cuts_off_no_effect_and_strands_no_keepers_run(rt, who, sync):
    async def main():
        if who == "keeper":
            await rt.astart(agent, A())
        tasks.append(
            asyncio.create_task(
                rt.keep([agent]) if who == "keeper" else rt.arun(agent, A(), on_cancel="detach")
            )
        )
        await asyncio.to_thread(began.wait)

    began, log, tasks = threading.Event(), [], []
    agent = refunding(log, began.set, sync=sync)
    asyncio.run(main())
    assert (log, rt.get_run(rt.runs()[0].id).actions) == (["refunded"], ["refund"])
    assert who != "keeper" or len(due_runs(rt._db, ["refunding"])) == 1


@pytest.mark.parametrize("mode", ["stop", "pause"])
def test_looking_in_on_a_waiting_run_and_going_away_leaves_it_waiting(rt, mode):
    agent = Agent("a")
    agent.goal(step("pay", Out), confirm="lead")
    run, driver = rt.run(agent), Driver()
    driver.request(stop_for(mode))
    assert blocking(driver, resumption(host_of(rt), agent, run.id, driver)).status is Status.WAITING
    rt.decide(rt.pending()[0].id, by=OWNER, approve=True)
    assert len(due_runs(rt._db, ["a"])) == 1


def test_an_exit_from_a_signal_handler_starts_no_further_effect(rt):
    before = signal.signal(signal.SIGUSR1, lambda *_: sys.exit(1))
    try:
        with pytest.raises(SystemExit):
            rt.run(refunding(log := [], lambda: os.kill(os.getpid(), signal.SIGUSR1)), A())
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert log == ["refunded"] and len(due_runs(rt._db, ["refunding"])) == 1


@pytest.mark.slow
def test_a_stream_that_is_left_open_does_not_keep_its_process_from_ending():
    script = (
        "from tests.runtime.test_stopping import *\nfrom blackboard import Runtime\n"
        "began = threading.Event()\n"
        "events = Runtime().stream(refunding(log := [], began.set), A())\n"
        "import atexit; atexit.register(lambda: print(log))\n"
        "next(events); began.wait()"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    assert done.stdout == "['refunded']\n", done.stderr
