"""Delegates that fan out, and that overlap."""

import threading

from blackboard import Agent, All, Authority, Budget, Each, Status
from tests.children.team import Finding, Question, Receipt, Refund, billing, researcher
from tests.support import OWNER, A, B, C, Out, answer, raises, step


def refunds(clerk, **options):
    agent = Agent("batch")
    agent.delegate(clerk.agent, takes=Each[Refund], makes=Receipt, **options)
    agent.goal(step("total", Out, lambda done: Out(n=sum(one.cents for one in done)), done=All[Receipt]))
    return agent


def of(*cents):
    return [Refund(account="DE1", cents=n) for n in cents]


def test_the_runs_of_a_fan_out_overlap_and_keep_their_order(rt):
    together = threading.Barrier(4, timeout=20)
    agent = refunds(billing(before=lambda refund: together.wait()))
    run = rt.run(agent, of(4, 3, 2, 1))
    assert [one.cents for one in run.get_all(Receipt)] == [4, 3, 2, 1]
    assert (run.actions, len(run.steps[0].children)) == (["billing"] * 4 + ["total"], 4)
    assert rt.replay(refunds(billing()), run.id).same
    assert rt.run(agent, []).result.n == 0


def test_each_item_asks_for_itself(rt):
    agent = refunds(clerk := billing())
    run = rt.run(agent, of(500, 5, 600))
    assert (len(rt.pending()), clerk.paid) == (2, [5])
    for request in rt.pending():
        rt.decide(request.id, by=OWNER, approve=True)
    assert rt.resume(agent, run.id).result.n == 1105


def test_a_rerun_goes_on_inside_the_item_that_failed_after_its_effect(rt):
    broken = [6]
    clerk = billing(after=lambda paid: paid.cents in broken and 1 / 0)
    agent = refunds(clerk)
    run = rt.run(agent, of(5, 6))
    assert (run.status, rt.rerun(agent, run.id).status) == (Status.FAILED, Status.FAILED)
    broken.clear()
    assert (rt.rerun(agent, run.id).result.n, sorted(clerk.paid)) == (11, [5, 6])


def test_an_item_that_fails_can_be_skipped(rt):
    agent = refunds(billing(before=lambda refund: 1 / (refund.cents - 6)), on_error="skip")
    assert rt.run(agent, of(5, 6, 7)).result.n == 12


def test_the_list_carries_the_sources_of_its_runs(rt):
    agent = Agent("batch")
    agent.delegate(researcher(Authority.UNTRUSTED), takes=Each[Question], makes=Finding)
    agent.goal(step("send", Out, found=All[Finding]), effect=True)
    assert rt.run(agent, [Question(topic="x")]).status is Status.WAITING


def pair(first, second):
    agent = Agent("pair")
    for name, made, body in (("first", B, first), ("second", C, second)):
        child = Agent(name)
        child.goal(step("work", made, body, a=A))
        agent.delegate(child, takes=A, makes=made)
    agent.goal(step("end", Out, b=B, c=C))
    return agent


def test_independent_delegates_overlap(rt):
    together = threading.Barrier(2, timeout=20)
    run = rt.run(pair(lambda a: B(n=together.wait()), lambda a: C(n=together.wait())), A())
    assert run.actions == ["first", "second", "end"]
    assert [rt.get_run(one.child).agent for one in run.steps[:2]] == ["first", "second"]


def test_a_delegate_that_was_started_ahead_ends_with_its_parent(rt):
    go_on = threading.Event()
    run = rt.run(pair(raises(ValueError()), lambda a: go_on.wait(20) and C()), A())
    go_on.set()
    assert run.status is Status.FAILED
    assert {one.status for one in rt.runs()} == {Status.FAILED, Status.STOPPED}


def test_an_item_that_is_denied_can_be_skipped(rt):
    agent = refunds(billing(), on_error="skip")
    run = answer(rt, agent, rt.run(agent, of(5, 500)), approve=False)
    assert (run.result.n, list(run.steps[0].failed_items)) == (5, [1])


def test_a_delegates_error_names_its_cause(rt):
    run = rt.run(refunds(billing(before=lambda refund: {}["no such order"])), of(5))
    assert "no such order" in str(run.error)


def test_children_cannot_pass_a_budget_of_steps_together(rt):
    child, agent, done = Agent("child"), Agent("batch"), []
    child.goal(step("act", B, lambda a: done.append(a) or B(), a=A), effect=True)
    agent.delegate(child, takes=Each[A], makes=B)
    agent.goal(step("end", Out, all=All[B]))
    run = rt.run(agent, [A(n=n) for n in range(8)], budget=Budget(steps=2))
    assert (run.status, len(done)) == (Status.STOPPED, 2)
    assert (rt.resume(agent, run.id, budget=Budget()).status, len(done)) == (Status.DONE, 8)
