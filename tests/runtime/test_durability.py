import asyncio
import threading
import time
from datetime import timedelta

import pytest
from pydantic import create_model

from benchmarks.soak import soak
from blackboard import (
    Agent,
    AuthorityError,
    Budget,
    Context,
    InputError,
    MigrationError,
    NotFound,
    NotPerformed,
    Runtime,
    Status,
)
from blackboard.store.tables import runs
from tests.support import MEMBER, OWNER, A, B, C, Crash, Out, Tip, answer, at_once, eventually, raises, step


def payment(*behaviours, **options):
    """`pay` does each thing in turn. Returns the agent and the keys that it was called with."""
    agent, keys = Agent("payer"), []

    def pay(a, ctx):
        keys.append(ctx.idempotency_key)
        return behaviours[len(keys) - 1]()

    agent.action(step("pay", B, pay, a=A, ctx=Context), effect=True, **options)
    agent.action(step("pay_by_card", B, a=A), effect=True, cost=5)
    agent.goal(step("finish", Out, lambda b: Out(n=b.n), b=B))
    return agent, keys


def slowly():
    time.sleep(0.5)
    return B()


@pytest.mark.parametrize(
    "behaviour", [raises(OSError("reset")), slowly, C], ids=["error", "timeout", "wrong type"]
)
def test_an_unknown_outcome_waits_for_a_person_who_gives_the_result(rt, behaviour):
    agent, keys = payment(behaviour, timeout=0.2)
    run = rt.run(agent, A())
    assert (rt.resume(agent, run.id).status, run.actions) == (Status.WAITING, [])
    [request] = rt.pending()
    with pytest.raises(InputError, match="resolve"):
        rt.decide(request.id, by=OWNER, approve=True)
    with pytest.raises(InputError, match="returns B"):
        rt.resolve(request.id, by=OWNER, happened=True, result=C())
    rt.resolve(request.id, by=OWNER, happened=True, result={"n": 7})
    assert (rt.resume(agent, run.id).result.n, len(keys)) == (7, 1)


@pytest.mark.parametrize(("retry", "paid_by"), [(True, "pay"), (False, "pay_by_card")])
def test_an_effect_that_did_not_happen_is_retried_or_rerouted(rt, retry, paid_by):
    agent, _ = payment(raises(OSError()), B)
    run = rt.run(agent, A())
    rt.resolve(rt.pending()[0].id, by=OWNER, happened=False, retry=retry)
    assert rt.resume(agent, run.id).actions == [paid_by, "finish"]


def test_a_stopped_run_still_names_an_effect_whose_outcome_is_unknown(rt):
    run = rt.run(payment(raises(OSError()))[0], A())
    assert "pay began, and its outcome is unknown" in rt.cancel(run.id).explain()


def test_not_performed_is_an_ordinary_failure(rt):
    assert rt.run(payment(raises(NotPerformed()))[0], A()).actions == ["pay_by_card", "finish"]


def test_not_performed_does_not_clear_an_earlier_doubt(rt):
    agent, _ = payment(raises(OSError()), raises(NotPerformed()), idempotent=True)
    assert rt.run(agent, A()).status is Status.WAITING


@pytest.mark.parametrize(
    ("idempotent", "status", "calls"), [(True, Status.DONE, 3), (False, Status.WAITING, 1)]
)
def test_after_a_crash_only_an_idempotent_effect_is_repeated_and_with_its_key(
    open_rt, idempotent, status, calls
):
    agent, keys = payment(raises(Crash()), raises(OSError()), B, idempotent=idempotent)
    with pytest.raises(Crash):
        open_rt().run(agent, A())
    rt = open_rt()
    assert rt.resume(agent, rt.runs()[0].id).status is status
    assert keys == keys[:1] * calls


def test_an_effect_runs_once_unless_max_runs_says_more():
    for options, times in (({}, 1), ({"max_runs": 3}, 3)):
        agent = Agent("a")
        agent.action(step("bump", A, lambda a: A(n=a.n + 1), a=A), effect=True, **options)
        agent.goal(step("finish", Out, a=A), when=step("high", bool, lambda a: a.n > 9, a=A))
        assert Runtime().run(agent, A()).actions == ["bump"] * times


@pytest.mark.slow
def test_retry_and_timeout_bound_an_ordinary_action():
    agent, tries = Agent("a"), []

    @agent.goal(retry=2, timeout=0.4)
    async def hang(a: A) -> Out:
        tries.append(1)
        await asyncio.sleep(60)

    assert "hang timed out" in str(Runtime().run(agent, A()).error)
    assert len(tries) == 3


def test_two_resumers_run_each_step_once(open_rt):
    agent, keys = payment(slowly, confirm="lead")
    rt, other = open_rt(), open_rt()
    run = rt.run(agent, A())
    rt.decide(rt.pending()[0].id, by=OWNER, approve=True)
    both = at_once(lambda: rt.resume(agent, run.id), lambda: other.resume(agent, run.id))
    assert ([one.actions for one in both], len(keys)) == ([["pay", "finish"]] * 2, 1)


def test_a_process_that_lost_its_lease_cannot_write(open_rt):
    agent, rt, other, calls = Agent("a"), open_rt(), open_rt(), []

    def stall(a, ctx):
        calls.append(mine := len(calls))
        if mine == 0:
            with other._db.write(None) as tx:
                tx.run(runs.update().values(leased_until=0))
            other.resume(agent, ctx.run_id)
        return Out(n=mine)

    agent.goal(step("finish", Out, stall, a=A, ctx=Context))
    run = rt.run(agent, A())
    assert (run.actions, run.result.n) == (["finish"], 1)


def test_a_cancelled_run_stays_cancelled_and_its_step_is_cancelled(rt):
    agent, cancelled = Agent("a"), threading.Event()

    @agent.goal
    async def hang(a: A, ctx: Context) -> Out:
        try:
            await asyncio.to_thread(rt.cancel, ctx.run_id)
            await asyncio.sleep(60)
        finally:
            cancelled.set()

    run = rt.run(agent, A())
    assert cancelled.wait(10)
    assert rt.resume(agent, run.id).status is run.status is Status.STOPPED


def test_cancelling_keeps_an_effects_result_and_withdraws_requests(rt):
    agent, _ = payment(lambda: rt.cancel(rt.runs(status=Status.RUNNING)[0].id) and slowly())
    run = rt.run(agent, A())
    assert (run.status, run.actions) == (Status.STOPPED, ["pay"])
    rt.cancel(rt.run(payment(B, confirm="lead")[0], A()).id)
    assert rt.pending() == []


def test_cancelling_the_task_cancels_the_run():
    agent, rt = Agent("a"), Runtime()
    agent.goal(step("hang", Out, lambda ctx: eventually(lambda: ctx.cancelled), ctx=Context))
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(rt.arun(agent), 0.3))
    assert rt.runs()[0].status is Status.STOPPED


@pytest.mark.parametrize(
    ("budget", "kind"),
    [(Budget(steps=5), "5 steps"), (Budget(seconds=0.05), "seconds"), (None, "1,000 steps")],
)
def test_an_endless_loop_is_stopped_by_its_budget(budget, kind):
    agent = Agent("a")
    agent.action(step("again", A, a=A))
    agent.goal(step("finish", Out, a=A), when=step("never", bool, a=A))
    run = Runtime().run(agent, A(), budget=budget)
    assert run.status is Status.STOPPED and kind in run.reason


def versioned(cls, name="finish"):
    agent = Agent("a")
    agent.action(step("make", cls, a=A))
    agent.goal(step("finish", Out, x=cls), confirm="lead", name=name)
    return agent


@pytest.mark.parametrize(
    ("changed", "said"),
    [
        (versioned(create_model("Order", n=(int, ...))), "Order no longer fits"),
        (versioned(create_model("Purchase")), '__stored_name__ = "Order"'),
        (versioned(create_model("Order"), "renamed"), 'name="finish"'),
    ],
)
def test_changed_code_says_what_changed_and_loses_nothing(rt, changed, said):
    run = rt.run(versioned(create_model("Order")), A())
    with pytest.raises(MigrationError, match=said):
        rt.resume(changed, run.id)
    assert answer(rt, versioned(create_model("Order", __module__="moved")), run).status is Status.DONE


def test_new_code_may_not_steer_by_a_value_that_the_old_code_advised(rt):
    old, new = Agent("a"), Agent("a")
    old.action(step("make", B, tips=list[Tip]))
    new.action(step("make", B))
    for agent in (old, new):
        agent.action(step("pause", C, b=B), confirm="lead")
    old.goal(step("finish", Out, c=C))
    new.goal(step("finish", Out, c=C, b=B), effect=True)
    with pytest.raises(MigrationError, match="advice reaches an effect"):
        rt.resume(new, rt.run(old).id)


def test_a_board_is_private_can_be_purged_and_old_runs_pruned(rt, clock):
    agent = Agent("a")
    agent.goal(step("finish", Out, lambda a: Out(text=a.text), a=A))
    kept, purged = rt.run(agent, A(text="private")), rt.run(agent, A(text="private"), purge=True)
    assert purged.result.text == rt.get_run(kept.id).result.text == "private"
    assert (rt.get_run(purged.id).result, rt.get_run(purged.id).actions, rt.memory.search("private")) == (
        None,
        ["finish"],
        [],
    )
    waiting = rt.run(payment(B, confirm="lead")[0], A())
    clock.advance(days=2)
    with pytest.raises(AuthorityError):
        rt.prune(timedelta(days=1), by=MEMBER)
    assert set(rt.prune(timedelta(days=1), by=OWNER)) == {kept.id, purged.id}
    with pytest.raises(NotFound):
        rt.get_run(kept.id)
    assert rt.get_run(waiting.id).status is Status.WAITING


@pytest.mark.slow
def test_killed_processes_lose_no_step_and_repeat_no_effect(database, tmp_path):
    report = soak(database, tmp_path, faults=8, seed=1)
    assert (report["lost"], report["repeated"]) == (0, 0) and report["runs"] > 0
