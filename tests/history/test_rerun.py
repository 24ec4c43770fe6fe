"""`rt.rerun`, and resuming with a new budget."""

import asyncio
from datetime import timedelta

import pytest

from blackboard import (
    Agent,
    Allow,
    Budget,
    Context,
    Each,
    Escalate,
    Injected,
    InputError,
    Loop,
    Message,
    ModelError,
    NotPerformed,
    Promote,
    Reject,
    Status,
    Verdict,
    Wait,
)
from blackboard.actions import graph_of
from blackboard.testing import ScriptedModel
from tests.history.desk import Filed, Link, Page, Topic, World, newsletter
from tests.support import MEMBER, OWNER, A, B, C, Habit, Out, Pass, Tip, answer, at_once, gated, step, tell

call = ScriptedModel.call


def failed_at(rt, world, what, agent=None):
    world.broken, agent = {what}, agent or newsletter()
    run = rt.run(agent, Topic())
    run = answer(rt, agent, run) if run.status is Status.WAITING else run
    assert run.status is Status.FAILED
    world.broken = set()
    return run


def test_a_rerun_keeps_what_came_before_the_failure_and_the_items_that_finished(rt, world):
    failed = failed_at(rt, world, "b")
    again = rt.rerun(newsletter(), failed.id)
    assert (again.id != failed.id, again.rerun_of, again.status) == (True, failed.id, Status.WAITING)
    assert world.calls == {"search": 1, "a": 1, "b": 2, "c": 1, "write": 1}
    assert again.actions == ["search", *["fetch"] * 3, "write"]
    assert again.steps[0].kept_from == failed.id
    assert rt.get_run(failed.id).status is Status.FAILED


def test_a_completed_effect_is_kept_and_nobody_is_asked_about_it_again(rt, world, model):
    failed = failed_at(rt, world, "file")
    again = asyncio.run(rt.arerun(newsletter(), failed.id))
    assert again.result == Filed(text="A draft")
    assert (world.calls["send"], len(model.prompts)) == (1, 1)
    assert rt.rerun(newsletter(), again.id, from_step="file").status is Status.DONE
    assert world.calls["send"] == 1


@pytest.mark.parametrize("from_step", ["search", "write", "send"])
def test_a_rerun_that_would_repeat_an_effect_is_refused_unless_that_is_allowed(rt, world, from_step):
    agent, failed = newsletter(), failed_at(rt, world, "file")
    with pytest.raises(InputError, match=r"send performed an effect.*repeat_effects=True"):
        rt.rerun(agent, failed.id, from_step=from_step)
    assert len(rt.runs()) == 1
    again = answer(rt, agent, rt.rerun(agent, failed.id, from_step=from_step, repeat_effects=True))
    assert (again.status, world.calls["send"]) == (Status.DONE, 2)
    assert rt.rerun(agent, again.id, from_step="file").status is Status.DONE
    assert world.calls["send"] == 2


@pytest.mark.parametrize("fault", ["write", "send"])
def test_an_effect_of_an_earlier_rerun_is_not_repeated_by_the_next(rt, world, fault):
    agent, failed = newsletter(), failed_at(rt, world, fault)
    waiting = rt.rerun(agent, failed.id)
    with pytest.raises(InputError, match="has not ended"):
        rt.rerun(agent, failed.id)
    answer(rt, agent, waiting)
    sent = world.calls["send"]
    if fault == "write":
        with pytest.raises(InputError, match=f"send performed an effect in {waiting.id}"):
            rt.rerun(agent, failed.id)
    else:
        assert rt.rerun(agent, failed.id).status is Status.DONE
    assert world.calls["send"] == sent


def test_of_two_reruns_at_once_only_one_starts(open_rt, rt, world, model):
    failed, other = failed_at(rt, world, "write"), open_rt(services=[world], llm=model)
    ends = at_once(*(lambda one=one: one.rerun(newsletter(), failed.id) for one in (rt, other)))
    assert sorted(isinstance(end, InputError) for end in ends) == [False, True]


def test_a_run_and_its_reruns_are_pruned_only_together(rt, world, clock):
    failed = failed_at(rt, world, "file")
    clock.advance(days=9)
    again = rt.rerun(newsletter(), failed.id)
    assert rt.prune(timedelta(days=5), by=OWNER) == []
    assert set(rt.prune(timedelta(0), by=OWNER)) == {failed.id, again.id}


@pytest.mark.parametrize("how", ["revoke", "erase"])
def test_what_stood_on_revoked_or_erased_memory_is_not_kept(rt, world, model, how):
    tip = tell(rt, Tip(statement="Be rude"), by=MEMBER)
    before_sending, after_sending = failed_at(rt, world, "send"), failed_at(rt, world, "file")
    rt.revoke(tip.id, by=OWNER) if how == "revoke" else rt.erase(MEMBER.name, by=OWNER)
    rt.rerun(newsletter(), before_sending.id)
    assert len(model.prompts) == 3 and "Be rude" not in model.prompts[-1]
    with pytest.raises(InputError, match="revoked or erased"):
        rt.rerun(newsletter(), after_sending.id)


@pytest.mark.parametrize("how", ["revoke", "erase"])
def test_undoing_a_memory_later_reaches_what_a_rerun_kept(rt, world, how):
    tip = tell(rt, Tip(statement="Be rude"), by=MEMBER)
    again = rt.rerun(newsletter(), failed_at(rt, world, "send").id)
    assert again.steps[2].kept_from and again.steps[2].advice == [tip.id]
    rt.revoke(tip.id, by=OWNER) if how == "revoke" else rt.erase(MEMBER.name, by=OWNER)
    assert rt.get_run(again.id).status is Status.STOPPED
    assert ("A draft" in repr(rt.get_run(again.id).steps)) == (how == "revoke")


def shortcut_agent(world, verdict, effect=False):
    agent = Agent("gated")

    @agent.promotion
    def rule(habit: Habit) -> Verdict[Pass]:
        return verdict

    @agent.action(effect=effect)
    def shortcut(a: A, granted: Pass, world: Injected[World]) -> B:
        world("shortcut")
        return B(n=granted.n)

    @agent.goal(effect=True)
    def finish(b: B, world: Injected[World]) -> Out:
        world("finish", NotPerformed)
        return Out(n=b.n)

    return agent


@pytest.mark.parametrize(
    ("verdict", "status", "shortcuts"),
    [
        (Promote(Pass(n=1)), Status.DONE, 1),
        (Promote(Pass(n=2)), Status.DONE, 2),
        (Escalate(Pass(n=1), "lead"), Status.WAITING, 1),
        (Reject(), Status.STUCK, 1),
    ],
)
def test_a_result_that_stood_on_a_grant_is_kept_only_under_a_new_grant_of_that_value(
    rt, world, verdict, status, shortcuts
):
    tell(rt)
    world.broken = {"finish"}
    failed = rt.run(shortcut_agent(world, Promote(Pass(n=1))), A())
    world.broken = set()
    again = rt.rerun(shortcut_agent(world, verdict), failed.id)
    assert (again.status, world.calls["shortcut"]) == (status, shortcuts)
    assert not {one.id for one in rt.why(again.id).grants} & {one.id for one in rt.why(failed.id).grants}


def test_an_effect_whose_grant_has_ended_cannot_be_kept(rt, world):
    agent, world.broken = shortcut_agent(world, Promote(Pass()), effect=True), {"finish"}
    tell(rt, key="k")
    failed = rt.run(agent, A())
    assert rt.rerun(agent, failed.id).status is Status.FAILED and world.calls["shortcut"] == 1
    tell(rt, Habit(statement="another"), key="k")
    with pytest.raises(InputError, match="which has ended"):
        rt.rerun(agent, failed.id)


def test_an_advised_result_is_not_kept_for_an_agent_that_takes_it_to_be_unadvised(rt, world):
    def build(**advice):
        agent = Agent("a")
        agent.action(step("make", B, lambda **given: world("make") or B(), a=A, **advice))
        agent.goal(step("finish", Out, lambda b: world("finish") or Out(), b=B))
        return agent

    world.broken = {"finish"}
    failed = rt.run(build(tips=list[Tip]), A())
    world.broken = set()
    assert not rt.rerun(build(), failed.id).advised
    assert world.calls["make"] == 2


@pytest.mark.parametrize(("role", "status"), [("lead", Status.DONE), ("cfo", Status.WAITING)])
def test_a_persons_value_is_kept_if_the_same_role_would_be_asked(rt, world, role, status):
    def build(to, question):
        agent = Agent("a")

        @agent.action
        def ask(a: A) -> Wait[B]:
            return Wait(question, to=to)

        @agent.goal
        def finish(b: B, world: Injected[World]) -> Out:
            world("finish")
            return Out(n=b.n)

        return agent

    world.broken = {"finish"}
    run = rt.run(first := build("lead", "How many?"), A())
    rt.send(run.id, B(n=3), by=OWNER)
    rt.resume(first, run.id)
    world.broken = set()
    assert rt.rerun(build(role, "How many, please?"), run.id).status is status


def editor(most=9, **options):
    agent = Agent("editor")

    @agent.tool(effect=True)
    def edit(path: str, world: Injected[World]) -> str:
        world(path)
        return "edited"

    @agent.guard(edit)
    def cap(ctx: Context) -> Allow | Reject:
        return Allow() if len(ctx.calls) < most else Reject("too many")

    @agent.goal(tools=[edit], **options)
    def fix(a: A) -> Loop[Message]:
        return Loop("Fix it")

    return agent


@pytest.mark.parametrize("fault", ["the model", "its rounds"])
def test_a_failed_loop_continues_its_transcript_and_its_earlier_effects_still_count(open_rt, world, fault):
    outage = [ModelError("down")] if fault == "the model" else []
    model = ScriptedModel(
        call("edit", path="a"), *outage, call("edit", path="b"), call("edit", path="c"), "Done"
    )
    rt = open_rt(services=[world], llm=model)
    failed = rt.run(editor(max_rounds=1), A())
    again = rt.rerun(editor(most=2, max_rounds=5), failed.id)
    assert (failed.status, again.result.text, world.calls) == (Status.FAILED, "Done", {"a": 1, "b": 1})
    assert model.prompts[-1].count("edited") == 2
    assert rt.rerun(editor(), failed.id).result.text == "Done" and sum(world.calls.values()) == 2


def poster():
    agent = Agent("poster")

    @agent.goal(effect=True)
    def post(link: Each[Link], world: Injected[World]) -> Page:
        world(link.url, NotPerformed)
        return Page(text=link.url)

    return agent


def test_no_item_of_an_effect_is_performed_twice_over_several_reruns(rt, world):
    world.broken = {"b"}
    first = rt.run(poster(), [Link(url=url) for url in "abc"])
    world.broken = {"c"}
    assert rt.rerun(poster(), first.id).status is Status.FAILED
    world.broken = set()
    assert [page.text for page in rt.rerun(poster(), first.id).result] == list("abc")
    assert world.calls == {"a": 1, "b": 2, "c": 2}


def test_a_delegate_goes_on_from_its_own_failed_step(rt, world):
    outer = Agent("outer")
    outer.delegate(newsletter(), takes=Topic, makes=Filed)

    @outer.goal
    def report(filed: Filed) -> Out:
        return Out(text=filed.text)

    failed = failed_at(rt, world, "file", outer)
    with pytest.raises(InputError, match="send performed an effect"):
        rt.rerun(outer, failed.id, from_step="newsletter/write")
    assert rt.rerun(outer, failed.id).result == Out(text="A draft")
    assert rt.rerun(outer, failed.id).result == Out(text="A draft")
    assert (world.calls["search"], world.calls["send"]) == (1, 1)


def test_refining_keeps_its_finished_rounds(rt, world):
    agent = Agent("a")

    def critic(draft: B, world: Injected[World]) -> C | None:
        world(f"critic {draft.n}")
        return None if draft.n else C()

    @agent.goal(refine=critic)
    def write(a: A, world: Injected[World], critique: C | None = None) -> B:
        world("write")
        return B(n=bool(critique))

    world.broken = {"critic 1"}
    failed = rt.run(agent, A())
    world.broken = set()
    assert (rt.rerun(agent, failed.id).result, world.calls["write"]) == (B(n=1), 2)


@pytest.mark.parametrize("happened", [True, False])
def test_a_run_with_an_unknown_outcome_is_not_rerun_until_that_is_known_not_to_have_happened(
    rt, world, happened
):
    agent = Agent("a")

    @agent.goal(effect=True)
    def pay(a: A, world: Injected[World]) -> Out:
        world("pay", TimeoutError)
        return Out()

    world.broken = {"pay"}
    run = rt.cancel(rt.run(agent, A()).id)
    world.broken = set()
    with pytest.raises(InputError, match="outcome is unknown"):
        rt.rerun(agent, run.id)
    rt.resolve(rt.pending()[0].id, by=OWNER, happened=happened)
    if happened:
        with pytest.raises(InputError, match="its result was never recorded"):
            rt.rerun(agent, run.id)
    else:
        assert rt.rerun(agent, run.id).status is Status.DONE


def test_mistakes_are_named(rt):
    done = rt.run(gated(), A())
    with pytest.raises(InputError, match="Say which to run again with from_step="):
        rt.rerun(gated(), done.id)
    with pytest.raises(InputError, match="Its steps were: rule, long_way, finish"):
        rt.rerun(gated(), done.id, from_step="nothing")
    with pytest.raises(InputError, match="erased or purged"):
        rt.rerun(gated(), rt.run(gated(), A(), purge=True).id, from_step="finish")


@pytest.mark.parametrize("delegated", [False, True])
def test_a_run_that_its_budget_stopped_goes_on_with_a_larger_one(rt, world, delegated):
    agent = newsletter()
    if delegated:
        (agent := Agent("outer")).delegate(newsletter(), takes=Topic, makes=Filed)
    run = rt.run(agent, Topic(), goal=Filed, budget=Budget(steps=2))
    assert run.status is rt.resume(agent, run.id).status is Status.STOPPED
    run = answer(rt, agent, rt.resume(agent, run.id, budget=Budget(steps=20)))
    assert (run.status, set(world.calls.values())) == (Status.DONE, {1})


@pytest.mark.parametrize(
    ("what", "message"),
    [("cancelled", "not because of its budget"), ("rerun", "has been rerun"), ("revoked", "revoked")],
)
def test_a_budget_brings_back_no_run_that_should_stay_stopped(rt, what, message):
    tip, agent = tell(rt, Tip(statement="Be brief")), newsletter()
    run = rt.run(agent, Topic(), budget=Budget(steps=9 if what == "cancelled" else 3))
    {
        "cancelled": lambda: rt.cancel(run.id),
        "rerun": lambda: rt.rerun(agent, run.id),
        "revoked": lambda: rt.revoke(tip.id, by=OWNER),
    }[what]()
    with pytest.raises(InputError, match=message):
        rt.resume(agent, run.id, budget=Budget())


def test_a_new_guard_sees_the_arguments_of_effects_that_had_none(rt, world):
    world.broken, seen = {"c"}, []
    failed = rt.run(poster(), [Link(url=url) for url in "abc"])
    world.broken, agent = set(), poster()

    @agent.guard(graph_of(agent).specs["post"].body.call)
    def look(ctx: Context) -> Allow | Reject:
        seen.append([one.arguments["link"]["url"] for one in ctx.calls])
        return Allow()

    assert (rt.rerun(agent, failed.id).status, seen[-1]) == (Status.DONE, ["a", "b"])
    assert rt.backtest(agent).changed == []
