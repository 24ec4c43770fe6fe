"""Runs that sleep, or start later."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from blackboard import Agent, DefinitionError, Each, InputError, Message, Sleep, Status, Wait
from blackboard._runtime import host_of
from blackboard.runtime.drivers import due_runs
from tests.support import OWNER, A, B, C, Out, eventually, kept, raises, step

DAYS = timedelta(days=3)


def reminder(until=DAYS):
    agent, log = Agent("reminder"), []

    @agent.action
    def pause(a: A) -> Sleep[B]:
        log.append("pause")
        return Sleep(B(n=7), until)

    @agent.goal(effect=True)
    def send(b: B) -> Out:
        log.append(f"send {b.n}")
        return Out()

    return agent, log


def due(rt):
    host = host_of(rt)
    return [run.id for run in due_runs(host.db, host.graphs)]


def test_a_run_sleeps_in_nobodys_inbox_and_goes_on_in_another_process_once_its_time_has_come(open_rt, clock):
    agent, log = reminder()
    rt = open_rt()
    run = rt.run(agent, A())
    assert (run.status, run.wakes_at, rt.pending()) == (Status.WAITING, clock() + DAYS, [])
    assert "pause sleeps until" in run.explain()
    assert [one.outcome for one in run.steps] == ["waiting"]
    clock.advance(days=2)
    assert (open_rt().resume(agent, run.id).wakes_at, due(rt)) == (run.wakes_at, [])
    clock.advance(days=1)
    assert due(rt) == [run.id]
    run = asyncio.run(open_rt().aresume(agent, run.id))
    assert (run.status, run.wakes_at, log, due(rt)) == (Status.DONE, None, ["pause", "send 7"], [])


@pytest.mark.parametrize("until", [0, timedelta(days=-1), "yesterday"])
def test_a_time_that_has_passed_holds_nothing_up(rt, clock, until):
    agent, _ = reminder(clock() - timedelta(days=1) if until == "yesterday" else until)
    assert rt.run(agent, A()).status is Status.DONE


@pytest.mark.parametrize(
    "until", ["tomorrow", None, float("nan"), float("inf"), True, False, datetime.max.replace(tzinfo=UTC)]
)
def test_a_sleep_needs_a_length_or_a_time(until):
    with pytest.raises(InputError, match="Sleep"):
        Sleep(B(), until)


def test_a_keeper_wakes_sleeping_and_scheduled_runs_and_not_cancelled_ones(rt, clock):
    agent, log = reminder(clock() + DAYS)
    asleep, cancelled = rt.run(agent, A()).id, rt.run(agent, A()).id
    later = rt.start(agent, A(), at=clock() + 2 * DAYS)
    assert rt.cancel(cancelled).wakes_at is None
    with kept(rt, agent):
        clock.advance(days=3)
        eventually(lambda: rt.get_run(asleep).status is Status.DONE)
        assert (rt.get_run(later).status, rt.resume(agent, later).actions) == (Status.WAITING, [])
        clock.advance(days=3)
        eventually(lambda: rt.get_run(later).status is Status.DONE)
    assert (rt.get_run(cancelled).status, log.count("send 7")) == (Status.STOPPED, 2)


def test_a_sleeping_goal_holds_no_thread_and_replies_only_once_it_wakes(rt, clock):
    agent = Agent("later")

    @agent.goal
    def remind(message: Message) -> Message | Sleep[Message]:
        if message.text == "now":
            return Message.assistant("Here.")
        return Sleep(Message.assistant("It is time."), DAYS)

    run = rt.run(agent, Message.user("later"), by=OWNER, thread="t")
    assert run.result is None
    rt.run(agent, Message.user("now"), by=OWNER, thread="t")
    clock.advance(days=3)
    assert rt.resume(agent, run.id).result.text == "It is time."
    assert [one.text for one in rt.memory.messages("t")] == ["later", "now", "Here.", "It is time."]
    with pytest.raises(InputError, match="cannot wait for at="):
        rt.start(agent, Message.user("x"), by=OWNER, thread="t", at=clock() + DAYS)


def test_a_run_that_starts_later_in_a_thread_keeps_nobody_waiting(rt, clock):
    agent, _ = reminder(0)
    later = rt.start(agent, A(), by=OWNER, thread="t", at=clock() + DAYS)
    assert rt.run(agent, A(), by=OWNER, thread="t").status is Status.DONE
    assert rt.get_run(later).wakes_at == clock() + DAYS


def test_a_rerun_sleeps_out_what_is_left_and_a_replay_does_not_sleep(rt, clock):
    agent, log = reminder()
    run = rt.run(agent, A())
    assert rt.replay(agent, run.id).same
    rt.cancel(run.id)
    clock.advance(days=1)
    again = rt.rerun(agent, run.id)
    assert again.wakes_at == run.wakes_at
    clock.advance(days=2)
    assert rt.resume(agent, again.id).status is Status.DONE
    assert rt.replay(agent, again.id).same
    assert log.count("send 7") == 1


def test_nothing_that_comes_after_a_sleep_in_the_plan_starts_before_it_is_over(rt):
    agent = Agent("ahead")
    agent.action(step("first", C, a=A))
    agent.action(step("pause", Sleep[B], lambda a: Sleep(B(), DAYS), a=A))
    agent.goal(step("end", Out, raises(AssertionError()), b=B, c=C))
    assert rt.run(agent, A()).status is Status.WAITING


@pytest.mark.parametrize(("options", "taken"), [({"effect": True}, A), ({}, Each[A])])
def test_an_effect_or_a_fan_out_cannot_sleep(options, taken):
    agent = Agent("no")
    agent.action(step("pause", Sleep[B], a=taken), **options)
    with pytest.raises(DefinitionError, match="Sleep in an action of its own"):
        agent.check()


def test_a_waiting_run_is_due_only_once_it_is_answered_or_overdue(rt, clock):
    agent = Agent("asking")
    agent.goal(step("ask", Wait[Out], lambda a: Wait("?", timeout=a.n or None), a=A))
    answered, overdue, patient = (rt.run(agent, A(n=n)).id for n in (0, 60, 0))
    assert due(rt) == []
    rt.send(answered, Out(), by=OWNER)
    clock.advance(seconds=60)
    assert set(due(rt)) == {answered, overdue}
    assert [rt.resume(agent, id).status for id in (answered, overdue, patient)] == [
        Status.DONE,
        Status.FAILED,
        Status.WAITING,
    ]
    assert due(rt) == []


def test_a_reminder_that_may_not_run_again_is_named_as_the_reason(rt):
    agent = Agent("payables")
    agent.action(step("check", B | C, lambda a: B(), a=A))
    agent.action(step("remind", A, lambda b: A(), b=B), effect=True)
    agent.goal(step("close", Out, c=C))
    assert "remind could give it new ones, but has max_runs=1" in rt.run(agent, A()).reason
