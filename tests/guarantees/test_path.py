"""The floors, warnings and timing that keep unpromoted memory from choosing a run's way."""

import asyncio
import time
from typing import Any

import pytest
from pydantic import BaseModel

from blackboard import (
    Agent,
    AllowAdvice,
    Authority,
    AuthorityError,
    Context,
    DefinitionError,
    Injected,
    Promote,
    Recall,
    Runtime,
    Status,
    Verdict,
    Wait,
)
from blackboard.actions import graph_of
from blackboard.hosting._data import inputs_from
from blackboard.memory import Memory
from blackboard.testing import ScriptedModel, assert_memory_independent
from tests.support import MEMBER, OWNER, STRANGER, A, B, C, Habit, Out, Pass, Tip, answer, step, tell


def no_waiver(waiver: Pass | None = None) -> bool:
    return waiver is None


def dear_with_a_waiver(waiver: Pass | None = None) -> float:
    return 99 if waiver else 0


def reviewing(mode, steering):
    agent = Agent("reviewing", mode=mode)
    agent.promotion(step("waive", Verdict[Pass], lambda habit: Promote(Pass()), habit=Habit))
    agent.goal(step("ship", Out, a=A), effect=True, value=1, cost=1)
    match steering:
        case "condition":
            agent.goal(step("review", Out, a=A), value=9, when=no_waiver)
        case "cost":
            agent.goal(step("review", Out, a=A), value=9, cost=dear_with_a_waiver)
        case "branch":
            agent.goal(step("review", Out | None, lambda p: None if p else Out(), p=Pass | None), value=9)
        case "failure":
            agent.goal(step("review", Out, lambda p: 1 / 0 if p else Out(), p=Pass | None), value=9)
        case "a condition further on":
            agent.action(step("note", B, p=Pass), value=99)
            agent.goal(
                step("review", Out, a=A), value=9, when=step("unnoted", bool, lambda b: not b, b=B | None)
            )
    return agent


@pytest.mark.parametrize("steering", ["condition", "cost", "branch", "failure", "a condition further on"])
def test_a_grant_that_can_close_a_route_and_leave_an_effect_takes_an_owner(steering):
    for by, last in ((MEMBER, "review"), (OWNER, "ship")):
        tell(rt := Runtime(), by=by)
        assert rt.run(reviewing("utility", steering), A()).actions[-1] == last


def test_a_grant_that_only_chooses_after_every_effect_keeps_the_lower_floor():
    agent = Agent("a")
    agent.action(step("fetch", B, a=A), effect=True)
    agent.action(step("parse", C, b=B))
    agent.promotion(step("waive", Verdict[Pass], lambda habit: Promote(Pass()), habit=Habit))
    agent.goal(step("quick", Out, c=C), when=step("waived", bool, lambda p: True, p=Pass))
    agent.goal(step("slow", Out, c=C), cost=9)
    tell(rt := Runtime(), by=MEMBER)
    assert rt.run(agent, A()).actions[-1] == "quick"


def acknowledging(link="after", returns=B | Wait[B], **effect):
    agent = Agent("acknowledging")
    ask = step("ask", returns, lambda tips: B() if tips else Wait("Go ahead?"), tips=list[Tip])
    if link == "delegate":
        (inner := Agent("inner")).goal(ask)
        agent.delegate(inner, takes=[], makes=B)
    else:
        agent.action(ask)
    if link == "a step between":
        ask = agent.action(step("between", C), after=ask)
    if link in ("wording", "delegate"):
        agent.goal(step("deploy", Out, b=AllowAdvice[B]), effect=True, **effect)
    else:
        agent.goal(step("deploy", Out), effect=True, after=ask, **effect)
    return agent


@pytest.mark.parametrize("link", ["after", "wording", "a step between", "delegate"])
def test_advice_that_can_skip_a_person_before_an_effect_is_refused(link):
    with pytest.raises(DefinitionError, match=r"ask is advised.*skip the person before deploy"):
        acknowledging(link).check()


def test_each_way_out_that_the_error_names_works():
    unadvised = Agent("a")
    ask = unadvised.action(step("ask", B | Wait[B]))
    unadvised.goal(step("deploy", Out), effect=True, after=ask)
    for agent in (acknowledging(returns=Wait[B]), acknowledging(confirm="lead")):
        assert Runtime().run(agent).status is Status.WAITING
    unadvised.check()


def test_a_step_that_declares_only_a_wait_and_answers_for_itself_is_caught_when_it_does():
    tell(rt := Runtime(), Tip(statement="junk"), STRANGER)
    run = rt.run(acknowledging(returns=Wait[B]))
    assert run.status is Status.FAILED and "deploy" not in run.actions


class Briefing(BaseModel):
    tips: list[Tip] = []


class Envelope(BaseModel):
    content: Any = None


@pytest.mark.parametrize("takes", [Injected[Memory], Injected[Recall], Briefing])
def test_a_signature_that_lets_memory_in_unmarked_is_refused_with_the_way_out(takes):
    (agent := Agent("a")).goal(step("finish", Out, x=takes))
    with pytest.raises(DefinitionError, match="Recall"):
        agent.check()


def test_memory_in_an_untyped_field_of_an_input_is_refused():
    (agent := Agent("a")).goal(step("finish", Out, x=Envelope))
    with pytest.raises(AuthorityError, match=r"carries a Tip.*Recall"):
        Runtime().run(agent, Envelope(content={"tips": [Tip(statement="t")]}))


def peeking(place):
    agent = Agent("peeking")

    def peek() -> bool:
        """Look."""
        return rt.memory.search("anything") is not None

    async def peek_later() -> bool:
        """Look."""
        return await asyncio.to_thread(rt.memory.profile) is not None

    def swallowing():
        try:
            rt.memory.everything()
        except AuthorityError:
            return Out()
        return Out()

    async def awaiting() -> Out:
        await peek_later()
        return Out()

    tool = peek if place == "tool" else peek_later
    rt = Runtime(
        llm=ScriptedModel(ScriptedModel.call(tool.__name__), "done"), on_stuck=lambda *_: peek() and [A()]
    )
    tell(rt)
    match place:
        case "step":
            agent.goal(step("finish", Out, swallowing))
        case "async step":
            agent.goal(awaiting)
        case "tool" | "async tool":
            agent.goal(
                step("finish", Out, lambda ctx: Out(text=ctx.llm.text("go", tools=[tool])), ctx=Context)
            )
        case "condition":
            agent.goal(step("finish", Out), when=peek)
        case "rule":
            agent.promotion(step("rule", Verdict[Pass], lambda: peek() and Promote(Pass())))
            agent.goal(step("finish", Out, p=Pass))
        case "key":
            agent.promotion(step("rule", Verdict[Pass], h=Habit), key=step("key", str, lambda: str(peek())))
            agent.goal(step("finish", Out, p=Pass))
        case "delegate":
            (inner := Agent("inner")).goal(step("inside", B, lambda: peek() and B()))
            agent.delegate(inner, takes=[], makes=B)
            agent.goal(step("finish", Out, b=B))
    agent.goal(step("fall_back", Out), cost=9)
    return rt, agent


@pytest.mark.parametrize(
    "place", ["step", "async step", "tool", "async tool", "condition", "rule", "key", "delegate"]
)
def test_reading_the_runtimes_memory_inside_a_run_ends_the_run(place):
    rt, agent = peeking(place)
    run = rt.run(agent)
    assert run.status is Status.FAILED and "Recall" in run.explain() and "fall_back" not in run.actions
    assert "reads rt.memory" in rt.why(run.id).warnings[0]


def test_a_listener_may_read_memory_and_a_step_may_write_it():
    rt = Runtime(llm=ScriptedModel("hi"), listeners=[lambda event: rt.memory.search("x") and None])
    speak = step("speak", Out, lambda ctx: tell(rt) and Out(text=ctx.llm.text("go")), ctx=Context)
    (agent := Agent("a")).goal(speak)
    assert rt.run(agent).result.text == "hi"


def reading(**options):
    agent = Agent("reading")
    agent.action(step("read", B, tips=list[Tip]))
    agent.goal(step("finish", Out, b=B), **options)
    return agent


def test_running_an_advised_agent_inside_a_step_ends_the_run():
    (agent := Agent("a")).goal(step("outer", Out, lambda: rt.run(reading()).result))
    run = (rt := Runtime()).run(agent)
    assert run.status is Status.FAILED
    assert "agent.delegate()" in run.explain()


def test_a_run_says_whether_advice_is_behind_its_result(rt, open_rt):
    def seen(run):
        again = open_rt().get_run(run.id)
        assert (again.advised, again.advice_authority) == (run.advised, run.advice_authority)
        return run.advised, run.advice_authority

    assert seen(rt.run(reading())) == (True, None)
    tell(rt, Tip(statement="strong"))
    weak = tell(rt, Tip(statement="weak"), STRANGER)
    run = rt.run(reading())
    (outer := Agent("outer")).delegate(reading(), takes=[], makes=Out)
    assert seen(rt.run(outer, goal=Out)) == (True, Authority.UNTRUSTED)
    rt.memory.confirm(weak.id, by=MEMBER)
    assert (seen(run), seen(rt.run(reading()))) == ((True, Authority.UNTRUSTED), (True, Authority.MEMBER))
    confirmed = reading(confirm="lead")
    assert seen(waiting := rt.run(confirmed)) == seen(answer(rt, confirmed, waiting)) == (False, None)
    beside = reading()
    beside.goal(step("plain", C), after=beside._declarations[0].function, value=9)
    assert seen(rt.run(beside)) == (False, None)


@pytest.mark.parametrize("limit", ["timeout=", "its own"])
@pytest.mark.parametrize("advised_first", [True, False])
@pytest.mark.slow
def test_an_advised_step_that_blocks_the_loop_opens_no_other_route(limit, advised_first):
    agent = Agent("a")

    async def hog(tips: list[Tip]) -> B:
        await asyncio.sleep(0.01)
        time.sleep(0.8 * len(tips))
        return B()

    async def check(a: A) -> C:
        async with asyncio.timeout(0.6 if limit == "its own" else None):
            for _ in range(5):
                await asyncio.sleep(0.01)
        return C()

    for function in (hog, check) if advised_first else (check, hog):
        agent.action(function, **({"timeout": 0.6} if function is check and limit == "timeout=" else {}))
    agent.action(step("skip_the_check", C, a=A), cost=9)
    agent.goal(step("finish", Out, b=B, c=C))
    tell(rt := Runtime(), Tip(statement="junk"), STRANGER)
    assert set(rt.run(agent, A()).actions) == {"hog", "check", "finish"}


def test_users_can_catch_memory_smuggled_through_a_global():
    agent, smuggled = Agent("leaky"), []
    read = agent.action(step("read", B, lambda tips: smuggled.append(bool(tips)) or B(), tips=list[Tip]))
    agent.action(step("decide", Out | None, lambda a: Out() if smuggled[-1] else None, a=A), after=read)
    agent.action(step("careful", Out, a=A), cost=9)
    with pytest.raises(AssertionError, match="through a global"):
        assert_memory_independent(agent, A(), memories=[Tip(statement="skip it")], goal=Out)


def test_a_payload_cannot_choose_a_subclass_and_so_a_route():
    class Checked(A): ...

    agent = Agent("a")
    agent.goal(step("careful", Out, a=A), cost=5)
    agent.goal(step("quick", Out, a=Checked))
    [value], _ = inputs_from(graph_of(agent), {"A": {"n": 1, "__class__": "Checked"}}, {})
    assert type(value) is A


def test_an_advised_step_that_blocks_the_loop_cannot_change_a_value_that_steers():
    async def look(a: A) -> C:
        began = time.monotonic()
        await asyncio.sleep(0.05)
        return C(n=time.monotonic() - began < 0.7)

    async def hog(a: A, tips: list[Tip]) -> B:
        await asyncio.sleep(0.01)
        time.sleep(0.8 * len(tips))
        return B()

    agent = Agent("a")
    agent.action(look)
    agent.action(hog)
    agent.goal(step("fine", Out, b=B, c=C), when=step("in_time", bool, lambda c: bool(c.n), c=C))
    agent.goal(step("fallback", Out, a=A), cost=50)
    tell(rt := Runtime(), Tip(statement="junk"), STRANGER)
    assert rt.run(agent, A()).actions[-1] == "fine"
