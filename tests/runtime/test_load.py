"""Many runs, long runs and much memory stay within bounds."""

import asyncio
import inspect
import sqlite3
import threading

import psycopg
import pytest
from sqlalchemy import func, select

from blackboard import Agent, Budget, Promote, Recall, Reject, Runtime, Status, StoreError, Verdict
from blackboard.events import StepStarted
from blackboard.memory import Memory
from blackboard.store import batches, runs
from blackboard.store.tables import audit, edges, journal
from tests.support import OWNER, A, B, Habit, Out, Pass, gated, server, step, tell


def meeting(runs):
    """Its effect ends only once that many runs are inside it."""
    agent, everyone, threads = Agent("meeting"), asyncio.Barrier(runs), []

    @agent.action(effect=True)
    async def meet(a: A) -> B:
        await everyone.wait()
        threads.append(threading.active_count())
        return B()

    agent.goal(step("finish", Out, b=B))
    return agent, threads


async def all_at_once(rt, runs, **options):
    agent, threads = meeting(runs)
    done = await asyncio.gather(*(rt.arun(agent, A(), scope=f"t{n % 3}", **options) for n in range(runs)))
    assert {run.status for run in done} == {Status.DONE}
    return max(threads)


@pytest.mark.parametrize("runs", [120, pytest.param(500, marks=pytest.mark.slow)])
def test_more_runs_than_the_server_has_connections_are_under_way_at_once_on_few_threads(rt, runs):
    before = threading.active_count()
    assert asyncio.run(all_at_once(rt, runs)) < before + 40


def test_a_crowd_of_runs_shares_commits_and_each_is_stored_whole(rt, monkeypatch):
    sizes, write_all = [], batches._write_all
    monkeypatch.setattr(
        batches, "_write_all", lambda tx, writes: sizes.append(len(writes)) or write_all(tx, writes)
    )
    asyncio.run(all_at_once(rt, 60, by=OWNER))
    assert max(sizes) > 10
    assert {tuple(rt.get_run(run.id).actions) for run in rt.runs(status=Status.DONE)} == {("meet", "finish")}
    assert len(rt.erase("owner", by=OWNER).finished) == 60


@pytest.fixture
def crowded(monkeypatch):
    monkeypatch.setattr(batches.Batches, "is_busy", True)


@pytest.mark.parametrize("committed", [False, True])
def test_a_shared_commit_that_fails_or_whose_reply_is_lost_repeats_nothing(
    rt, crowded, monkeypatch, committed
):
    commit = batches.Batches._commit

    def fails(self, lock, batch):
        if committed:
            commit(self, lock, [(write, lambda: None) for write, _ in batch])
        for write, when_done in batch:
            write.written = False
            when_done()

    monkeypatch.setattr(batches.Batches, "_commit", fails)
    asyncio.run(all_at_once(rt, 1))
    [run] = rt.runs()
    assert (run.status, rt.get_run(run.id).actions, rt.pending()) == (Status.DONE, ["meet", "finish"], [])


def test_a_shared_commit_starts_no_effect_of_a_run_that_was_stopped(open_rt, crowded):
    agent, paid = Agent("a"), []
    agent.action(step("prepare", B))
    agent.goal(step("pay", Out, lambda b: paid.append(b) or Out(), b=B), effect=True)

    def cancel(event):
        if isinstance(event, StepStarted) and event.step == "pay":
            other.cancel(event.run_id)

    rt, other = open_rt(listeners=[cancel]), open_rt()
    assert (asyncio.run(rt.arun(agent)).status, paid, rt.pending()) == (Status.STOPPED, [], [])


def test_a_shared_commit_writes_nothing_for_a_process_that_has_lost_the_run(rt):
    agent = Agent("a")
    agent.goal(step("finish", Out))
    id = rt.start(agent)
    with rt._db.write(None) as tx:
        assert batches._write_all(tx, [batches.RunWrite(id, fence=0, ending=("done", ""))]) == []
    assert rt.get_run(id).status is Status.RUNNING


def test_a_server_that_defaults_to_repeatable_read_works(postgres):
    with psycopg.connect(postgres, autocommit=True) as connection:
        name = postgres.rpartition("/")[2]
        connection.execute(f"ALTER DATABASE {name} SET default_transaction_isolation = 'repeatable read'")
    assert len(writes_at_once(postgres)) == 60


def test_a_pooler_in_transaction_mode_works(postgres):
    assert len(writes_at_once(f"{server('PGBOUNCER')}/{postgres.rpartition('/')[2]}")) == 60


def writes_at_once(url):
    async def main():
        async with Runtime(url) as rt:
            await asyncio.gather(*(rt.memory.aobserve(f"{n}", by=OWNER, source="s") for n in range(60)))
            await all_at_once(rt, 30, by=OWNER)
            await rt.averify()
            return await rt.memory.aeverything()

    return asyncio.run(main())


def test_an_effect_is_recorded_although_the_server_was_away_when_it_ended(postgres):
    agent, calls, name = Agent("a"), [], postgres.rpartition("/")[2]
    with psycopg.connect(server("POSTGRES"), autocommit=True) as admin, Runtime(postgres) as rt:

        @agent.goal(effect=True)
        async def refund() -> Out:
            admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
            admin.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s", [name])
            threading.Timer(2, admin.execute, [f"ALTER DATABASE {name} ALLOW_CONNECTIONS true"]).start()
            await asyncio.sleep(0.3)
            calls.append("refunded")
            return Out()

        assert (asyncio.run(rt.arun(agent)).status, calls) == (Status.DONE, ["refunded"])


def test_an_async_search_leaves_the_loop_free_while_another_writer_holds_the_file(tmp_path):
    agent, rt = Agent("a"), Runtime(tmp_path / "db")

    @agent.goal
    async def look(recall: Recall) -> Out:
        other = sqlite3.connect(tmp_path / "db", isolation_level=None)
        other.execute("BEGIN IMMEDIATE")
        asyncio.get_running_loop().call_later(0.1, other.close)
        return Out(n=len(await recall.asearch("shortcut")))

    tell(rt)
    assert asyncio.run(rt.arun(agent)).result == Out(n=2)


@pytest.mark.parametrize("cls", [Runtime, Memory, Recall])
def test_each_method_that_touches_the_store_has_an_async_twin(cls):
    methods = dict(inspect.getmembers(cls, inspect.isfunction))
    blocking = {name for name in methods if name[0] != "_" and not (name[0] == "a" and name[1:] in methods)}
    assert {name for name in blocking if f"a{name}" not in methods} <= {"keep", "tools"}


def test_a_sqlite_that_is_too_old_is_refused(monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(StoreError, match=r"3\.35 or later"):
        Runtime()


def looping(rounds):
    agent = Agent("looping")
    more, enough = (
        step("more", bool, lambda a: a.n < rounds, a=A),
        step("enough", bool, lambda a: a.n >= rounds, a=A),
    )
    agent.promotion(
        step("rule", Verdict[Pass], lambda a, h: Promote(Pass(n=a.n)), a=A, h=Habit),
        when=more,
        max_runs=rounds,
    )
    agent.action(step("turn", A, lambda p: A(n=p.n + 1), p=Pass), max_runs=rounds)
    agent.goal(step("finish", Out, a=A), when=enough)
    return agent


@pytest.mark.slow
def test_a_loop_with_a_promotion_in_each_round_grows_linearly_and_any_of_its_grants_can_stop_it():
    def size(rounds):
        tell(rt := Runtime())
        run = rt.run(looping(rounds), A(), budget=Budget(steps=1000))
        with rt._db.read() as tx:
            columns = (journal.c.facts, audit.c.facts, edges.c.child)
            stored = sum(tx.run(select(func.sum(func.length(column)))).scalar() for column in columns)
        why = rt.why(run.id)
        assert (run.status, len(why.grants)) == (Status.DONE, rounds)
        assert rt.revoke(why.grants[0].id, by=OWNER).finished == (run.id,)
        return stored, len(str(why))

    assert all(long < 3.5 * short for short, long in zip(size(30), size(90), strict=True))


def test_a_promotion_reads_few_memories_if_the_first_passes_and_all_if_it_must(rt):
    for n in range(40):
        tell(rt, Habit(statement=f"habit {n}", n=n), confidence=0.99 if n % 2 else 1)
    rt.run(gated(), A())
    with rt._db.read() as tx:
        [read] = tx.all(select(audit.c.facts).where(audit.c.facts.contains("candidates")))
    judged = []
    rt.run(gated(lambda habit, a: judged.append(habit.n) or Reject()), A())
    assert read.facts.count("mem_") < 10 and judged == [*range(38, -1, -2), *range(39, 0, -2)]


def test_more_steps_than_there_are_threads_can_each_wait_for_a_run_of_their_own():
    rt, inner, outer, together = Runtime(), Agent("inner"), Agent("outer"), threading.Barrier(24)
    inner.goal(step("finish", Out))

    @outer.goal
    def wrap() -> Out:
        together.wait(30)
        return asyncio.run(rt.arun(inner)).result

    async def main():
        return await asyncio.gather(*(rt.arun(outer) for _ in range(24)))

    assert {run.status for run in asyncio.run(main())} == {Status.DONE}


def test_one_locked_run_does_not_hold_up_the_other_leases(postgres):
    agent = Agent("a")
    agent.goal(step("finish", Out))
    with Runtime(postgres) as rt, psycopg.connect(postgres) as other:
        locked, free = (rt.run(agent).id for _ in range(2))
        other.execute("SELECT 1 FROM runs WHERE id = %s FOR UPDATE", [locked])
        with rt._db.write(None) as tx:
            runs.extend_leases(tx, [locked, free], 5.0)
            assert [runs.find(tx, id).leased_until == 5.0 for id in (locked, free)] == [False, True]
