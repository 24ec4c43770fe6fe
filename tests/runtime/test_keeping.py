"""The keeper resumes what can go on, and nothing else."""

import signal
import subprocess
import sys
import textwrap
import threading

import pytest

from blackboard import Agent, All, Each, Runtime, Status, Wait
from tests.support import OWNER, A, B, Crash, Out, eventually, kept, step


def asking(first=None):
    agent = Agent("asking")
    agent.action(step("first", B, first, a=A))
    agent.goal(step("ask", Wait[Out], lambda b: Wait("?", timeout=60), b=B))
    return agent


def test_it_resumes_runs_that_were_answered_timed_out_started_or_orphaned_and_not_paused_ones(rt, clock):
    def raising(error):
        def first(a):
            raise error

        with pytest.raises(error):
            rt.run(asking(first), A())
        return next(run.id for run in rt.runs() if run.id not in ids.values())

    ids = {"timed out": rt.run(asking(), A()).id}
    clock.advance(seconds=61)
    ids |= {"answered": rt.run(asking(), A()).id, "started": rt.start(asking(), A())}
    ids["orphaned"] = raising(Crash)
    ids["paused"] = raising(KeyboardInterrupt)
    rt.send(ids["answered"], Out(), by=OWNER)
    wanted = [Status.FAILED, Status.DONE, Status.WAITING, Status.WAITING, Status.RUNNING]
    with kept(rt, asking()):
        eventually(lambda: [rt.get_run(id).status for id in ids.values()] == wanted)
    assert rt.get_run(ids["paused"]).actions == []
    assert rt.resume(asking(), ids["paused"]).status is Status.WAITING


def test_a_keeper_that_is_told_to_stop_starts_no_more_effects_even_in_a_child_run(open_rt):
    sent, began, go_on = [], threading.Event(), threading.Event()
    inner, agent, rt = Agent("inner"), Agent("outer"), open_rt(concurrency=1)
    inner.action(step("list", list[B], lambda a: [B(n=n) for n in range(20)], a=A))

    @inner.action(effect=True)
    def send(b: Each[B]) -> A:
        began.set(), go_on.wait(), sent.append(b.n)
        return A()

    inner.goal(step("finish", Out, done=All[A]))
    agent.delegate(inner, takes=A, makes=Out)
    id = rt.start(agent, A(), goal=Out)
    with kept(rt, agent) as stop:
        began.wait(), stop()
        threading.Timer(0.5, go_on.set).start()
    assert (sent, rt.pending()) == ([0], [])
    with kept(rt, agent):
        eventually(lambda: rt.get_run(id).status is Status.DONE)
    assert sent == list(range(20))


@pytest.mark.slow
def test_the_documented_recipe_recovers_every_run(rt):
    inner, agent, crashing = Agent("inner"), Agent("outer"), [True]

    @inner.goal
    def finish(a: A) -> Out:
        if crashing:
            raise Crash
        return Out()

    agent.delegate(inner, takes=A, makes=Out)
    for _ in range(110):
        with pytest.raises(Crash):
            rt.run(agent, A(), goal=Out)
    crashing.clear()
    for info in rt.runs(status=Status.RUNNING, limit=None):
        if info.parent is None:
            rt.resume(agent, info.id)
    assert [info.status for info in rt.runs(limit=None)] == [Status.DONE] * 220


@pytest.mark.slow
def test_a_worker_without_temporal_keeps_runs_and_leaves_on_sigterm(tmp_path):
    source = """
        from pydantic import BaseModel
        from blackboard import Agent

        class Out(BaseModel): ...

        agent = Agent("simple")

        @agent.goal
        def finish() -> Out:
            return Out()
        """
    (tmp_path / "simple.py").write_text(textwrap.dedent(source))
    agent = Agent("simple")
    agent.goal(step("finish", Out))
    with Runtime(tmp_path / "blackboard.db") as rt:
        id = rt.start(agent)
        with subprocess.Popen(
            [sys.executable, "-m", "blackboard", "worker", "simple.py"], cwd=tmp_path
        ) as worker:
            try:
                eventually(lambda: rt.get_run(id).status is Status.DONE)
            finally:
                worker.send_signal(signal.SIGTERM)
    assert worker.returncode == 0
