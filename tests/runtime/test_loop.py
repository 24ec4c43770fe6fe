import asyncio
import contextvars
import threading
from typing import Annotated

import pytest
from pydantic import create_model

from blackboard import (
    Agent,
    AuthorityError,
    Budget,
    Context,
    Injected,
    InputError,
    Named,
    Runtime,
    Status,
    StepError,
)
from tests.support import A, B, C, D, Habit, Out, Pass, Tip, Value, raises, step


class SubB(B): ...


@pytest.fixture
def agent():
    return Agent("a")


def test_a_missing_type_is_stuck_before_any_action_and_names_a_near_miss(agent):
    agent.action(step("make", create_model("Report"), a=A))
    agent.action(step("left", Annotated[B, Named("left")], a=A))
    agent.goal(step("finish", Out, r=create_model("Reports"), b=B))
    run = Runtime().run(agent, A())
    assert (run.status, run.actions) == (Status.STUCK, [])
    assert "finish needs Reports, which nothing makes. Did you mean Report?" in run.explain()
    assert "Did you mean B@left?" in run.explain()


@pytest.mark.parametrize("cost", [0, 0.1])
def test_useless_actions_are_left_out(agent, cost):
    types = [A, *(create_model(f"T{n}") for n in range(10))]
    for n in range(60):
        agent.action(step(f"useless{n}", create_model(f"U{n}"), a=A), cost=cost)
    for n in range(10):
        agent.action(step(f"s{n}", types[n + 1], x=types[n]))
    assert Runtime().run(agent, A(), goal=types[-1]).actions == [f"s{n}" for n in range(10)]


def test_revision_loops_until_its_condition_holds(agent):
    agent.action(step("write", B, a=A))
    agent.action(step("critique", C, lambda b: C(n=b.n), b=B))
    agent.action(step("revise", B, lambda b, c: B(n=b.n + 1), b=B, c=C))
    agent.goal(
        step("publish", Out, lambda b: Out(n=b.n), b=B), when=step("good", bool, lambda c: c.n == 2, c=C)
    )
    run = Runtime().run(agent, A())
    assert run.actions == ["write", "critique", "revise", "critique", "revise", "critique", "publish"]
    assert run.result.n == 2


def test_an_old_critique_does_not_let_a_new_draft_through(agent):
    agent.action(step("critique", C, lambda b: C(n=b.n), b=B))
    agent.action(step("polish", tuple[B, D], lambda b, c: (B(n=1), D()), b=B, c=C))
    agent.goal(step("publish", Out, b=B, d=D), when=step("good", bool, lambda c: c.n == 0, c=C), max_runs=1)
    run = Runtime().run(agent, B(), budget=Budget(steps=9))
    assert run.actions[:3] == ["critique", "polish", "critique"]
    assert "publish" not in run.actions


def test_the_best_goal_wins_unless_one_is_asked_for(agent):
    near = agent.goal(step("near", B, a=A), value=1)
    agent.goal(step("far", Out, b=B), value=0)
    agent.goal(step("rich", C, a=A), value=10, cost=5)
    rt = Runtime()
    assert rt.run(agent, A()).actions == ["rich"]
    assert rt.run(agent, A(), goal=near).actions == ["near"]
    assert rt.run(agent, A(), goal=Out).actions == rt.run(agent, A(), goal="far").actions == ["near", "far"]


def test_conditions_are_hoped_for_and_evaluated_when_their_inputs_exist(agent):
    agent.action(step("b", B, lambda a: B(n=a.n), a=A))
    agent.action(step("c", C, a=A))
    agent.goal(
        step("quick", Out, a=A),
        when=[step("p", bool, lambda b: b.n > 0, b=B), step("q", bool, lambda c: True, c=C)],
    )
    agent.goal(step("slow", Out, a=A), cost=9)
    assert Runtime().run(agent, A(n=1)).actions == ["b", "c", "quick"]
    assert Runtime().run(agent, A(n=0)).actions == ["b", "slow"]


@pytest.mark.parametrize("option", ["when", "cost"])
@pytest.mark.parametrize("body", [raises(KeyError("k")), lambda b: None])
def test_a_broken_condition_or_cost_fails_the_run(agent, option, body):
    agent.action(step("b", B, a=A))
    agent.goal(step("finish", Out, b=B), **{option: step("decider", bool, body, b=B)})
    agent.goal(step("other", Out, b=B), cost=9)
    run = Runtime().run(agent, A())
    assert run.status is Status.FAILED
    assert "decider of finish raised" in run.explain()


def test_a_cost_function_picks_the_route(agent):
    agent.goal(step("scan", Out, a=A), cost=step("size", float, lambda a: a.n, a=A))
    agent.goal(step("index", Out, a=A), cost=5)
    assert [Runtime().run(agent, A(n=n)).actions for n in (1, 9)] == [["scan"], ["index"]]


def test_a_failure_reroutes_and_with_no_route_the_run_carries_the_error(agent):
    agent.action(step("first", B, raises(KeyError("k")), a=A))
    agent.action(step("second", B, lambda a: B() if a.n else C(), a=A), cost=2)
    agent.goal(step("finish", Out, b=B))
    assert Runtime().run(agent, A(n=1)).actions == ["second", "finish"]
    run = Runtime().run(agent, A())
    assert run.status is Status.FAILED
    assert isinstance(run.error, StepError) and "second returned C, but declares B" in str(run.error)


def test_a_branch_is_hoped_for_once_and_goes_before_effects(agent):
    agent.action(step("send", D, a=A), effect=True)
    agent.action(step("check", B | C, lambda a: B() if a.n else C(), a=A))
    agent.goal(step("finish", Out, d=D, b=B))
    agent.goal(step("both", Out, b=B, c=C), value=50)
    assert Runtime().run(agent, A(n=1)).actions == ["check", "send", "finish"]
    assert Runtime().run(agent, A(n=0)).actions == ["check"]


def test_an_optional_input_is_never_planned_for_but_is_waited_for(agent):
    agent.action(
        step("user", C, lambda a, b, d: C(text=f"{b is None} {d is None}"), a=A, b=B | None, d=D | None)
    )
    agent.action(step("b", B, a=A))
    agent.action(step("d", D, a=A))
    agent.goal(step("finish", Out, b=B, c=C))
    run = Runtime().run(agent, A())
    assert (run.actions, run.get(C).text) == (["b", "user", "finish"], "False True")


def test_after_orders_without_data(agent):
    notify = agent.action(step("notify", None, lambda a: None, a=A), effect=True)
    agent.goal(step("finish", Out, a=A), after=notify)
    assert Runtime().run(agent, A()).actions == ["notify", "finish"]


@pytest.mark.parametrize(("advice", "route"), [({}, "special"), ({"tips": list[Tip]}, "plain")])
def test_a_subclass_opens_a_route_unless_it_is_advised(agent, advice, route):
    agent.action(step("make", B, lambda **_: SubB(), a=A, **advice))
    agent.goal(step("plain", Out, b=B), cost=5)
    agent.goal(step("special", Out, b=SubB))
    assert Runtime().run(agent, A()).actions == ["make", route]


def test_an_advised_failure_ends_the_run(agent):
    agent.action(step("read", C, a=A, tips=list[Tip]))
    agent.action(step("first", B, raises(KeyError("k")), c=C))
    agent.action(step("second", B, a=A), cost=9)
    agent.goal(step("finish", Out, b=B))
    run = Runtime().run(agent, A())
    assert (run.status, run.actions, type(run.error)) == (Status.FAILED, ["read"], KeyError)


def test_mutating_an_argument_does_not_change_the_board(agent):
    agent.action(step("meddle", B, lambda a: setattr(a, "n", 9) or B(), a=A))
    agent.goal(step("finish", Out, lambda a, b: Out(n=a.n), a=A, b=B))
    assert Runtime().run(agent, A(n=1)).result.n == 1


def test_approvals_enter_only_through_the_gate(agent):
    class Sneaky(B):
        granted: Pass

    agent.goal(step("finish", B, lambda a: Sneaky(granted=Pass()), a=A))
    with pytest.raises(AuthorityError):
        Runtime().run(agent, A(), Pass())
    assert isinstance(Runtime().run(agent, A()).error, AuthorityError)


@pytest.mark.parametrize(
    ("inputs", "options"),
    [
        (["text"], {}),
        ([A(), A()], {}),
        ([Habit(statement="s")], {}),
        ([A()], {"scope": "a//b"}),
        ([A()], {"goal": "x"}),
        ([A()], {"scoep": "a"}),
    ],
)
def test_bad_input_starts_nothing(agent, inputs, options):
    agent.goal(step("finish", Out, a=A))
    rt = Runtime()
    with pytest.raises(InputError):
        rt.run(agent, *inputs, **options)
    assert rt.runs() == []


def test_services_and_context_are_injected_and_a_missing_service_is_refused_up_front(agent):
    agent.goal(step("finish", Out, lambda ctx, v: Out(n=v.n, text=ctx.scope), ctx=Context, v=Injected[Value]))
    assert Runtime(services=[B(n=4)]).run(agent, scope="x/y").result == Out(n=4, text="x/y")
    with pytest.raises(InputError, match=r"finish cannot run.*Injected\[Value\]"):
        Runtime().run(agent)


def test_it_runs_inside_an_event_loop_and_async_steps_share_the_callers(agent):
    loops, marker = [], contextvars.ContextVar("marker")
    agent.action(step("sync", B, lambda a: B(n=marker.get()), a=A))

    @agent.goal
    async def finish(b: B) -> Out:
        loops.append(asyncio.get_running_loop())
        return Out(n=b.n + marker.get())

    async def main():
        marker.set(1)
        assert Runtime().run(agent, A()).result.n == (await Runtime().arun(agent, A())).result.n == 2
        assert loops[1] is asyncio.get_running_loop()

    asyncio.run(main())


def lookups(agent, body, n=8):
    types = {f"t{k}": create_model(f"T{k}") for k in range(n)}
    for name, cls in types.items():
        agent.action(step(name, cls, lambda a, cls=cls: (body(), cls())[1], a=A))
    agent.goal(step("finish", Out, **types))
    return [*types, "finish"]


def test_independent_sync_steps_overlap_and_commit_in_plan_order(agent):
    expected = lookups(agent, threading.Barrier(8, timeout=20).wait)
    assert Runtime().run(agent, A()).actions == expected


def test_no_more_steps_overlap_than_the_limit(agent):
    slots, pairs = threading.BoundedSemaphore(2), threading.Barrier(2, timeout=20)

    def body():
        assert slots.acquire(blocking=False)
        pairs.wait()
        slots.release()

    lookups(agent, body)
    assert Runtime(concurrency=2).run(agent, A()).status is Status.DONE


def test_a_long_chain_is_planned_once(agent):
    types = [A, *(create_model(f"T{n}") for n in range(300))]
    for n in range(300):
        agent.action(step(f"s{n}", types[n + 1], x=types[n]))
    run = Runtime().run(agent, A(), goal=types[-1])
    assert (len(run.actions), run.explain().count("planned at")) == (300, 1)


def test_a_notebook_shows_agents_and_runs(agent):
    agent.goal(step("finish", Out, a=A), name='fin"ish')
    assert '"fin#34;ish"' in agent._repr_markdown_()
    assert "stroke-width" in Runtime().run(agent, A())._repr_markdown_()
