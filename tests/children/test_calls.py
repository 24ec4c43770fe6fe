"""An agent as a tool: what it shares with its caller, and how it waits, stops and goes on."""

import asyncio
import threading

import pytest

from blackboard import Agent, Budget, Context, InputError, Loop, Message, MigrationError, Status, Wait, events
from blackboard._runtime import host_of, resumption
from blackboard.cli._step_text import steps_named
from blackboard.runtime.drivers import Driver, Stop, blocking, due_runs
from tests.children.team import (
    ANN,
    Finding,
    Question,
    billing,
    boss,
    call,
    refund,
    researcher,
    results,
    say,
    tech,
)
from tests.support import OWNER, Crash, answer, eventually, kept


def once(error):
    left = [error]

    def hook(value):
        if left:
            raise left.pop()

    return hook


def test_the_tool_has_the_agents_name_description_and_input_and_gives_its_result(scripted):
    clerk = billing()
    rt = scripted(refund(20), "Refunded.")
    run = say(rt, boss(clerk.agent.as_tool(), researcher().as_tool(), tech().as_tool()))
    offered = {
        one["name"]: (one["description"], [*one["parameters"]["properties"]])
        for one in rt.model.requests[0].tools
    }
    assert offered["billing"] == ("Refunds a customer.", ["account", "cents"])
    assert offered["researcher"] == ("Looks a topic up on the web.", ["topic"])
    assert offered["tech"] == ("Solves technical problems.", ["message"])
    assert (run.result.text, clerk.paid, results(rt)) == ("Refunded.", [20], ['{"cents": 20}'])
    [asked] = run.steps[0].tool_calls
    assert rt.get_run(asked.child).actions == ["check", "pay", "receipt"]
    assert "supervise/billing/pay" in str(rt.why(run.id))
    assert asked.child in run.explain()
    assert "billing (agent, effect)" in run._repr_markdown_()


@pytest.mark.parametrize("written", [{"account": "DE1"}, {"account": "DE1", "cents": 5, "sents": 1}])
def test_bad_arguments_go_back_to_the_model_and_start_nothing(scripted, written):
    rt = scripted(call("billing", **written), "Sorry.")
    say(rt, boss(billing().agent.as_tool()))
    assert "ents" in results(rt)[0]
    assert len(rt.runs()) == 1


def test_a_childs_request_makes_its_parent_wait_and_another_process_goes_on(scripted):
    clerk = billing()
    agent = boss(clerk.agent.as_tool())
    run = say(scripted(refund(500)), agent)
    assert (run.status, clerk.paid) == (Status.WAITING, [])
    assert run.reason.startswith("in billing, pay waits for a decision")
    rt = scripted("Refunded.")
    assert (answer(rt, agent, run).result.text, clerk.paid) == ("Refunded.", [500])
    assert any("pay(" in one.text and "was performed" in one.text for one in rt.memory.messages("t"))


def test_children_of_one_round_overlap(scripted):
    together = threading.Barrier(8, timeout=20)
    clerk = billing(before=lambda refund: together.wait())
    agent = boss(clerk.agent.as_tool())
    rt = scripted(*[[refund(n) for n in range(1, 9)], "Done."] * 2)
    say(rt, agent)
    asyncio.run(rt.arun(agent, Message.user("Again."), by=ANN, thread="t"))
    assert sorted(clerk.paid) == sorted([*range(1, 9)] * 2)
    assert results(rt) == [f'{{"cents": {n}}}' for n in range(1, 9)] * 2


def test_one_child_that_waits_holds_up_no_sibling_and_a_keeper_goes_on_after_each_answer(scripted):
    clerk = billing()
    agent = boss(clerk.agent.as_tool())
    rt = scripted([refund(500), refund(600), refund(7)], "Done.", concurrency=2)
    run = say(rt, agent)
    asked = {one.value["order"]["cents"]: one.id for one in rt.pending()}
    assert (sorted(asked), clerk.paid) == ([500, 600], [7])
    with kept(rt, agent):
        rt.decide(asked[600], by=OWNER, approve=True)
        eventually(lambda: clerk.paid == [7, 600])
        rt.decide(asked[500], by=OWNER, approve=False, reason="too much")
        eventually(lambda: rt.get_run(run.id).status is Status.DONE)
    assert "pay was denied by a person" in results(rt)[0] and "too much" in results(rt)[0]
    assert rt.replay(agent, run.id).same


def test_with_several_questions_open_an_answer_must_name_its_own(scripted):
    asker = Agent("asker")

    @asker.goal
    def ask(question: Question) -> Wait[Finding]:
        return Wait(question.topic)

    rt = scripted([call("asker", topic="a"), call("asker", topic="b")], "Done.")
    run = say(rt, agent := boss(asker.as_tool()))
    with pytest.raises(InputError, match="several questions"):
        rt.send(run.id, Finding(text="?"), by=ANN)
    for request in rt.pending():
        rt.send(run.id, {"text": request.question}, by=ANN, request=request.id)
    assert rt.resume(agent, run.id).status is Status.DONE
    assert results(rt) == ['{"text": "a"}', '{"text": "b"}']


def test_sleeping_children_make_their_parent_sleep_until_the_first_wakes(scripted, clock):
    clerk = billing(sleeps=True)
    agent = boss(clerk.agent.as_tool())
    rt = scripted([refund(5), refund(2)], "Done.")
    run = say(rt, agent)
    assert ((run.wakes_at - clock()).days, rt.pending(), due_runs(host_of(rt).db, ["boss"])) == (2, [], [])
    clock.advance(days=2)
    assert [one.id for one in due_runs(host_of(rt).db, ["boss"])] == [run.id]
    assert ((rt.resume(agent, run.id).wakes_at - clock()).days, clerk.paid) == (3, [2])
    clock.advance(days=3)
    assert (rt.resume(agent, run.id).status, clerk.paid) == (Status.DONE, [2, 5])
    assert rt.replay(agent, run.id).same


@pytest.mark.parametrize("where", ["before", "after"])
def test_a_child_survives_a_crash_and_repeats_no_effect(scripted, where):
    clerk = billing(**{where: once(Crash)})
    agent = boss(clerk.agent.as_tool())
    rt = scripted(refund(5), "Done.")
    run_id = rt.start(agent, Message.user("Refund."), by=ANN, thread="t")
    with pytest.raises(Crash):
        rt.resume(agent, run_id)
    assert (rt.resume(agent, run_id).status, clerk.paid, len(rt.runs())) == (Status.DONE, [5], 2)


def test_a_childs_effect_whose_outcome_is_unknown_is_asked_about(scripted):
    clerk = billing(paying=once(OSError("reset")))
    agent = boss(clerk.agent.as_tool())
    rt = scripted(refund(5), "Done.")
    run = say(rt, agent)
    [request] = rt.pending(run_id=run.id)
    rt.resolve(request.id, by=OWNER, happened=True, result={"cents": 5})
    assert (rt.resume(agent, run.id).status, clerk.paid) == (Status.DONE, [])


@pytest.mark.parametrize(
    ("error", "told"), [(ValueError("no such order"), True), (OSError("password"), False)]
)
def test_the_model_is_told_that_a_child_failed_and_what_it_had_done(scripted, error, told):
    rt = scripted(refund(5), "Sorry.")
    say(rt, boss(billing(after=once(error)).agent.as_tool()))
    [text] = results(rt)
    assert "receipt failed" in text and "it had called pay" in text
    assert (str(error) in text) is told


def test_children_count_against_the_budget_and_a_larger_one_carries_them_on(scripted):
    agent = boss(tech().as_tool())
    rt = scripted(call("tech", message="Help."), call("device", owner="ann"), "It is SN7.", "Yours is SN7.")
    run = say(rt, agent, budget=Budget(tokens=25))
    assert (run.status, run.usage.calls) == (Status.STOPPED, len(rt.model.requests))
    assert run.reason.startswith("in tech, it used up")
    run = rt.resume(agent, run.id, budget=Budget())
    assert (run.result.text, run.usage.calls, run.steps[0].usage.calls) == ("Yours is SN7.", 4, 4)


def test_a_cancelled_parent_takes_its_children_along_and_sees_their_effects_out(scripted):
    began, go_on, later = threading.Event(), threading.Event(), []
    clerk = billing(paying=lambda order: began.set() or go_on.wait(20), after=later.append)
    agent = boss(clerk.agent.as_tool())
    rt = scripted([refund(5), refund(500)])
    run_id = rt.start(agent, Message.user("Refund."), by=ANN, thread="t")
    thread = threading.Thread(target=rt.resume, args=[agent, run_id])
    thread.start()
    assert began.wait(20)
    eventually(rt.pending)
    rt.cancel(next(one.id for one in rt.runs() if one.parent))
    go_on.set()
    thread.join()
    assert {one.status for one in rt.runs()} == {Status.STOPPED}
    assert (clerk.paid, later, rt.pending()) == ([5], [], [])


def test_a_childs_events_stream_through_its_parent_and_its_tokens_are_marked(scripted):
    rt = scripted(call("tech", message="Help."), "Inner.", "Outer.")
    seen = list(rt.stream(boss(tech().as_tool()), Message.user("Hi."), by=ANN, thread="t"))
    outer, inner = (one for one in seen if isinstance(one, events.RunStarted))
    assert inner.parent == outer.run_id == seen[-1].run_id
    tokens = [one for one in seen if isinstance(one, events.Token)]
    assert ["".join(one.text for one in tokens if one.aside is aside) for aside in (True, False)] == [
        "Inner.",
        "Outer.",
    ]


def test_a_child_sees_its_brief_and_not_the_conversation(scripted):
    rt = scripted("Noted.", call("tech", message="Help."), "Inner.", "Outer.")
    agent = boss(tech().as_tool())
    say(rt, agent, "My secret.")
    run = say(rt, agent, "Ask tech.")
    assert [turn.text for turn in rt.model.requests[2].turns] == ["Help."]
    assert results(rt) == ["Inner."]
    assert rt.replay(agent, run.id).same


def test_a_hand_off_gets_the_conversation_and_ends_the_turn_and_later_turns_know_its_calls(scripted):
    agent = boss(tech().as_tool(handoff=True))
    turn = [[call("tech"), call("tech"), call("fetch", url="x")], call("device", owner="ann"), "Restart it."]
    rt = scripted("Hello.", *turn, "Bye.")
    say(rt, agent, "Hi.")
    run = say(rt, agent, "It is broken.")
    assert [turn.text for turn in rt.model.requests[2].turns] == ["Hi.", "Hello.", "It is broken."]
    assert (run.result.text, len(rt.model.requests)) == ("Restart it.", 4)
    assert rt.replay(agent, run.id).same
    say(rt, agent, "Thanks.")
    assert "serial SN7 of ann" in results(rt)
    assert [one.text for one in rt.memory.messages("t")][2:4] == ["It is broken.", "Restart it."]


def test_a_hand_off_that_fails_goes_back_to_its_caller(scripted):
    broken = Agent("tech")

    @broken.goal
    def solve(message: Message) -> Message:
        raise KeyError("manual")

    rt = scripted(call("tech"), "Tech is away.")
    assert say(rt, boss(broken.as_tool(handoff=True))).result.text == "Tech is away."


def test_a_rerun_keeps_what_finished_children_did_and_goes_on_with_the_others(scripted):
    clerk = billing(after=lambda paid: paid.cents == 6 and crash(paid))
    crash = once(Crash)
    agent = boss(clerk.agent.as_tool())
    rt = scripted([refund(5), refund(6)], "Done.", concurrency=1)
    run_id = rt.start(agent, Message.user("Refund."), by=ANN, thread="t")
    with pytest.raises(Crash):
        rt.resume(agent, run_id)
    rt.cancel(run_id)
    again = rt.rerun(agent, run_id)
    assert (again.status, clerk.paid, results(rt)) == (Status.DONE, [5, 6], ['{"cents": 5}', '{"cents": 6}'])
    assert rt.replay(agent, again.id).same
    with pytest.raises(InputError, match="repeat_effects"):
        rt.rerun(agent, again.id, from_step="supervise")


def test_a_loop_whose_child_has_acted_is_not_started_again(scripted):
    clerk, agent = billing(), Agent("boss")

    @agent.goal(tools=[clerk.agent.as_tool()], retry=2)
    def supervise(message: Message) -> Loop[Message]:
        return Loop(message, max_rounds=1)

    run = say(scripted(refund(5), refund(6), refund(7), "Done."), agent)
    assert (run.status, clerk.paid) == (Status.FAILED, [5])


def test_a_backtest_judges_a_childs_calls_again(scripted):
    rt = scripted(refund(50), "Done.")
    say(rt, boss(billing().agent.as_tool()))
    [change] = rt.backtest(boss(billing(cap=10).agent.as_tool())).changed
    assert (change.step, change.after) == ("pay", "rejected")


def test_a_run_is_not_resumed_without_the_agent_that_it_is_waiting_for(scripted):
    rt = scripted(refund(500))
    run = say(rt, boss(billing().agent.as_tool()))
    with pytest.raises(MigrationError, match="A run of billing is under way"):
        rt.resume(boss(), run.id)


def test_a_child_has_the_requester_and_may_call_agents_of_its_own(scripted):
    inner = Agent("inner")

    @inner.goal
    def who(question: Question, ctx: Context) -> Finding:
        return Finding(text=ctx.principal.name)

    middle = Agent("middle")

    @middle.goal(tools=[inner.as_tool()])
    def ask(message: Message) -> Loop[Message]:
        return Loop(message)

    rt = scripted(call("middle", message="Who?"), call("inner", topic="who"), "Ann.", "It is Ann.")
    run = say(rt, boss(middle.as_tool()))
    assert [turn.text for turn in rt.model.requests[2].turns][-1] == '{"text": "ann"}'
    assert (run.result.text, run.usage.calls) == ("It is Ann.", 4)


def test_a_step_inside_a_child_is_found_by_the_name_that_why_gives_it(scripted):
    rt = scripted([refund(5), call("researcher", topic="x")], "Done.")
    run = say(rt, boss(billing().agent.as_tool(), researcher().as_tool()))
    assert [one.name for one in steps_named(rt, run.id, "supervise/billing/pay")] == ["pay"]


def test_looking_in_on_a_run_and_leaving_does_not_hide_an_answer_from_the_keeper(scripted):
    agent = boss(billing().agent.as_tool())
    rt = scripted([refund(500), refund(600)])
    run = say(rt, agent)
    rt.decide(rt.pending()[0].id, by=OWNER, approve=True)
    driver = Driver()
    driver.stop = Stop.CANCEL
    assert blocking(driver, resumption(host_of(rt), agent, run.id, driver)).status is Status.WAITING
    assert [one.id for one in due_runs(host_of(rt).db, ["boss"])] == [run.id]
