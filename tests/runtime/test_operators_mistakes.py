"""Slips that would otherwise pass without a word."""

from datetime import UTC, datetime

import pytest

from blackboard import Agent, InputError, Runtime
from blackboard._runtime import host_of
from blackboard.runtime.journal import Journal
from tests.support import OWNER, A, B, C, D, Out, gated, step


@pytest.mark.parametrize("status", ["WAITING", "nope"])
def test_an_unknown_status_is_refused(rt, status):
    with pytest.raises(InputError, match="is no status"):
        rt.runs(status=status)


def test_an_age_with_no_unit_prunes_nothing(rt, clock):
    rt.run(gated(), A())
    clock.advance(hours=1)
    with pytest.raises(InputError, match="timedelta"):
        rt.prune(30, by=OWNER)
    assert rt.runs()


def test_a_time_is_no_clock():
    with pytest.raises(InputError, match="takes a function"):
        Runtime(clock=datetime.now(UTC))


def test_a_process_that_lost_its_run_during_an_effect_says_so(rt, caplog):
    agent = Agent("payer")

    @agent.goal(effect=True)
    def pay(a: A) -> Out:
        Journal.take_over(host_of(rt).db, id).release()
        return Out()

    id = rt.start(agent, A())
    rt.resume(agent, id)
    assert "while an effect of pay was under way" in caplog.text


def test_a_loop_that_ran_out_names_the_step_whose_limit_ended_it(rt):
    agent = Agent("chaser")
    agent.action(step("wait", B, a=A))
    agent.action(step("look", C | D, lambda b: C(), b=B))
    agent.action(step("remind", A, c=C), effect=True, max_runs=2)
    agent.goal(step("close", Out, d=D))
    assert "remind could give it new ones, but has max_runs=2" in rt.run(agent, A()).reason
