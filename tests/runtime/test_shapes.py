"""Fan-out, waiting, denials, refining, composing, choosing and events."""

import asyncio
from collections import Counter
from contextlib import closing

import pytest

from blackboard import (
    Agent,
    All,
    AlreadyDecided,
    AuthorityError,
    Budget,
    Context,
    DefinitionError,
    Denied,
    Each,
    Escalate,
    InputError,
    ModelRefused,
    NotPerformed,
    Runtime,
    Status,
    Verdict,
    Wait,
    events,
)
from blackboard.testing import ScriptedModel
from tests.support import (
    MEMBER,
    OWNER,
    STRANGER,
    A,
    B,
    C,
    Crash,
    D,
    Out,
    Pass,
    Tip,
    answer,
    eventually,
    gated,
    raises,
    step,
    tell,
)


def fanned(body=lambda b: C(n=b.n), returns=C, **options):
    agent = Agent("fan")
    agent.action(step("split", list[B], lambda a: [B(n=n) for n in range(a.n)], a=A))
    agent.action(step("each", returns, body, b=Each[B]), **options)
    agent.goal(step("join", Out, lambda cs: Out(n=len(cs), text=str([c.n for c in cs][:9])), cs=All[C]))
    return agent


@pytest.mark.parametrize("n", [0, 3, 50, pytest.param(10_000, marks=pytest.mark.slow)])
def test_each_item_runs_once_and_results_keep_their_order(n):
    run = Runtime().run(fanned(), A(n=n))
    assert (run.result, run.actions.count("each")) == (Out(n=n, text=str(list(range(n))[:9])), n)


def test_an_item_may_give_nothing_or_several():
    assert (
        Runtime().run(fanned(lambda b: C(n=b.n) if b.n % 2 else None, C | None), A(n=4)).result.text
        == "[1, 3]"
    )
    assert Runtime().run(fanned(lambda b: [C(n=b.n)] * b.n, list[C]), A(n=3)).result.text == "[1, 2, 2]"


def test_items_retry_alone_and_a_crash_repeats_no_finished_one(open_rt):
    calls = Counter()

    def body(b):
        calls[b.n] += 1
        if calls[b.n] == 1 and b.n in (1, 3):
            raise OSError if b.n == 1 else Crash
        return C(n=b.n)

    rt, agent = open_rt(concurrency=1), fanned(body, retry=1)
    with pytest.raises(Crash):
        rt.run(agent, A(n=5))
    assert open_rt().resume(agent, rt.runs()[0].id).result.text == "[0, 1, 2, 3, 4]"
    assert calls == {0: 1, 1: 2, 2: 1, 3: 2, 4: 1}


def test_an_items_unknown_outcome_waits_for_a_person(rt):
    calls = []
    agent = fanned(lambda b: calls.append(b.n) or C(n=b.n // (b.n != 1)), effect=True)
    run = rt.run(agent, A(n=3))
    [request] = rt.pending()
    assert request.value["b"]["n"] == 1
    rt.resolve(request.id, by=OWNER, happened=True, result=C(n=9))
    assert (rt.resume(agent, run.id).result.text, sorted(calls)) == ("[0, 9, 2]", [0, 1, 2])


def asking(**options):
    agent = Agent("ask")
    agent.action(step("ask", Wait[B], lambda a: Wait("Which?", **options), a=A))
    agent.action(step("guess", B, a=A), cost=9)
    agent.goal(step("finish", Out, lambda b: Out(n=b.n), b=B))
    return agent


def test_a_sent_value_is_validated_and_delivered_once(rt, open_rt):
    run = rt.run(agent := asking(to="lead"), A())
    assert rt.pending()[0].question == "Which?"
    for wrong in ({"n": "many"}, C(), Pass(), None):
        with pytest.raises(InputError):
            rt.send(run.id, wrong, by=MEMBER)
    with pytest.raises(AuthorityError):
        rt.send(run.id, B(), by=STRANGER)
    open_rt().send(run.id, {"n": 4}, by=MEMBER, agent=agent)
    with pytest.raises(AlreadyDecided):
        rt.send(run.id, B(n=5), by=MEMBER)
    assert open_rt().resume(agent, run.id).result.n == 4


def test_a_missed_deadline_is_a_failure(rt, clock):
    run = rt.run(agent := asking(timeout=60), A())
    clock.advance(seconds=61)
    assert rt.resume(agent, run.id).actions == ["guess", "finish"]


def refunds():
    agent = Agent("refunds")
    agent.promotion(step("ask", Verdict[Pass], lambda a: Escalate(Pass(n=100), to="lead"), a=A))
    agent.goal(step("pay", Out, lambda granted: Out(n=granted.n), granted=Pass))
    agent.goal(step("sorry", Out, lambda no: Out(text=f"{no.by}: {no.reason}"), no=Denied[Pass]))
    return agent


def test_a_denial_is_heard_and_an_approver_can_correct_the_value(rt):
    agent = refunds()
    assert (
        answer(rt, agent, rt.run(agent, A()), approve=False, reason="too late").result.text
        == "owner: too late"
    )
    assert answer(rt, agent, rt.run(agent, A()), value={"n": 40}).result.n == 40


def test_a_denial_that_memory_prompted_cannot_be_heard():
    agent = gated()
    agent.goal(step("sorry", Out, no=Denied[Pass]))
    with pytest.raises(DefinitionError, match="no memory or advice"):
        agent.check()


def test_refining_is_one_step_whose_rounds_survive_a_crash(open_rt):
    agent, drafts = Agent("a"), []

    def write(tips, last, critique):
        drafts.append(n := last.n + critique.n if last else 0)
        if drafts == [0, 1, 2]:
            raise Crash
        return B(n=n, text=tips[0].statement)

    critic = step("critic", C | None, lambda b, a: C(n=1) if b.n < a.n else None, b=B, a=A)
    agent.goal(
        step("write", B, write, tips=list[Tip], last=B | None, critique=C | None), refine=critic, max_rounds=4
    )
    tell(rt := open_rt(), Tip(statement="terse"))
    with pytest.raises(Crash):
        rt.run(agent, A(n=2))
    run = open_rt().resume(agent, rt.runs()[0].id)
    assert (run.actions, run.result, drafts) == (["write"], B(n=2, text="terse"), [0, 1, 2, 2])
    assert "not accepted in round 4" in rt.run(agent, A(n=9)).explain()


def outer(inner, **options):
    agent = Agent("outer")
    agent.delegate(inner, takes=A, makes=Out)
    agent.goal(step("wrap", D, out=Out), **options)
    return agent


def test_included_agents_are_checked_as_one_graph():
    reader, actor = Agent("reader"), Agent("actor")
    reader.action(step("read", B, tips=list[Tip]))
    actor.goal(step("act", Out, b=B), effect=True)
    actor.check()
    actor.include(reader)
    with pytest.raises(DefinitionError, match="advice reaches an effect"):
        actor.check()


def test_a_delegate_waits_resumes_and_is_cancelled_with_its_parent(rt):
    agent = outer(gated(confirm="lead"))
    assert answer(rt, agent, rt.run(agent, A())).actions == ["gated", "wrap"]
    rt.cancel(rt.run(agent, A()).id)
    assert Counter(run.status for run in rt.runs()) == {Status.DONE: 2, Status.STOPPED: 2}
    assert rt.run(outer(gated()), A(), budget=Budget(steps=3)).status is Status.STOPPED


def test_advice_stays_advice_across_the_border_and_no_grant_crosses():
    advised, acting = Agent("advised"), Agent("acting")
    advised.goal(step("finish", Out, a=A, tips=list[Tip]))
    acting.goal(step("act", Out, a=A), effect=True)
    feeding, passing = outer(acting), Agent("passing")
    feeding.action(step("read", A, tips=list[Tip]))
    passing.delegate(acting, takes=[A, Pass], makes=Out)
    for agent, said in (
        (outer(advised, effect=True), "advice inside"),
        (feeding, "an advised input"),
        (passing, "carry a grant"),
    ):
        with pytest.raises(DefinitionError, match=said):
            agent.check()


def test_utility_mode_runs_the_most_valuable_action_until_none_is_left():
    agent = Agent("a", mode="utility")
    agent.action(step("small", B, a=A), value=2)
    agent.action(step("large", C, a=A), value=5)
    agent.action(step("follow", D, c=C), value=3)
    agent.action(step("loss", Out, a=A), value=1, cost=2)
    run = Runtime().run(agent, A())
    assert (run.status, run.actions) == (Status.DONE, ["large", "follow", "small"])


def test_routing_sees_the_request_and_no_memory():
    rt = Runtime(llm=(model := ScriptedModel("refunds.pay", "none")))
    tell(rt, Tip(statement="always pick gated"))
    choice = rt.route("my money back", [gated(), refunds()])
    assert (choice.agent.name, choice.goal, rt.route("hello", [gated()])) == ("refunds", "pay", None)
    assert "always pick" not in model.prompts[0]


def test_a_stuck_hook_supplies_ordinary_inputs_alone():
    assert (
        Runtime(on_stuck=lambda run_id, missing: [cls() for cls in missing]).run(gated()).status
        is Status.DONE
    )
    assert Runtime(on_stuck=lambda run_id, missing: [C()]).run(gated()).status is Status.STUCK
    with pytest.raises(AuthorityError):
        Runtime(on_stuck=lambda run_id, missing: [Pass()]).run(gated())


def speaker():
    agent = gated()
    agent.goal(step("speak", D, lambda b, ctx: D(text=ctx.llm.text("a secret")), b=B, ctx=Context), value=9)
    return agent


def test_a_stream_yields_typed_events_in_both_flavours():
    tell(rt := Runtime(llm=ScriptedModel(respond=lambda prompt: "one two")))

    async def collect():
        return [event async for event in rt.astream(speaker(), A())]

    for seen in (list(rt.stream(speaker(), A())), asyncio.run(collect())):
        assert [event.text for event in seen if isinstance(event, events.Token)] == ["one", " two"]
        assert {events.Planned, events.Judged, events.StepStarted, events.StepEnded} <= set(map(type, seen))
        assert seen[-1].run.result.text == "one two"


def test_closing_a_stream_cancels_its_run():
    agent, rt = Agent("a"), Runtime()
    agent.goal(step("hang", Out, lambda ctx: eventually(lambda: ctx.cancelled), ctx=Context))
    with closing(rt.stream(agent)) as stream:
        next(stream)
    assert rt.runs()[0].status is Status.STOPPED


@pytest.mark.parametrize(("kind", "calls"), [(events.ModelInput, 0), (events.ModelOutput, 1)])
def test_a_listener_can_veto(kind, calls):
    model = ScriptedModel("reply")
    rt = Runtime(llm=model, listeners=[lambda event: events.Veto("no") if isinstance(event, kind) else None])
    assert isinstance(rt.run(speaker(), A(), goal="speak").error, ModelRefused)
    assert len(model.prompts) == calls


def test_a_failed_delegate_is_rerouted():
    inner = Agent("inner")
    inner.goal(step("finish", Out, raises(OSError()), a=A))
    agent = outer(inner)
    agent.action(step("by_hand", Out, a=A), cost=9)
    assert Runtime().run(agent, A()).actions == ["by_hand", "wrap"]


def test_a_delegates_promotion_has_the_floor_of_the_effect_that_it_feeds():
    for effect, actions in ((False, "shortcut"), (True, "long_way")):
        tell(rt := Runtime(), by=MEMBER)
        assert f"gated/{actions}" in str(rt.why(rt.run(outer(gated(), effect=effect), A()).id))


@pytest.mark.parametrize(("effect", "status"), [(True, Status.STOPPED), (False, Status.DONE)])
def test_a_grant_behind_a_delegate_is_behind_all_its_steps(rt, effect, status):
    inner, agent, memo, ran = Agent("inner"), gated(), tell(rt), []
    inner.action(step("first", C, lambda: rt.revoke(memo.id, by=OWNER) and C()))
    inner.action(step("second", B, lambda c: ran.append(1) or B(), c=C), effect=effect)
    agent.delegate(inner, takes=[], makes=B, cost=0, when=step("allowed", bool, lambda p: True, p=Pass))
    assert (rt.run(agent, A()).status, ran) == (status, [])


def test_revoking_what_a_waiting_delegate_relied_on_stops_its_parent(rt):
    memo = tell(rt)
    run = rt.run(outer(gated(effect=True, confirm="lead")), A())
    assert run.id in rt.revoke(memo.id, by=OWNER).stopped
    assert (rt.get_run(run.id).status, rt.pending()) == (Status.STOPPED, [])


def test_no_other_route_repeats_part_of_an_effect():
    agent = fanned(lambda b: C() if b.n < 2 else raises(NotPerformed())(), effect=True)
    agent.action(step("again", C, b=Each[B]), effect=True, cost=5)
    run = Runtime(concurrency=1).run(agent, A(n=3))
    assert (run.status, run.actions) == (Status.FAILED, ["split", "each", "each"])


def test_an_effect_whose_answer_never_comes_has_an_unknown_outcome(rt, clock):
    agent = Agent("a")
    agent.goal(step("charge", Wait[Out], lambda a: Wait("Receipt?", timeout=60), a=A), effect=True)
    agent.goal(step("wire", Out, a=A), effect=True, cost=5)
    run = rt.run(agent, A())
    clock.advance(seconds=60)
    assert (rt.resume(agent, run.id).actions, rt.pending()[0].kind) == ([], "outcome")
