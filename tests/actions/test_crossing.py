"""Advice is followed into a delegate, and from values that a resumed run already holds."""

import pytest

from blackboard import Agent, DefinitionError, Injected, Promote, Verdict, Wait
from blackboard.actions import graph_of, violations, ways_round
from tests.support import A, B, C, D, Out, Pass, Tip, step


def delegating(inner_goal, takes, **options):
    """B is advised, and A is not."""
    inner, outer = Agent("inner"), Agent("outer", strict=True)
    inner.goal(inner_goal, **options)
    outer.action(step("draft", B, tips=list[Tip]))
    outer.delegate(inner, takes=takes, makes=C)
    return inner, outer


def test_only_the_advised_input_of_a_delegate_may_not_reach_its_effect():
    with pytest.raises(DefinitionError, match="an advised input -> B -> act"):
        delegating(step("act", C, b=B), [A, B], effect=True)[1].check()
    delegating(step("act", C, a=A), [A, B], effect=True)[1].check()


@pytest.mark.parametrize(("asks_about", "refused"), [(B, True), (A, False)])
def test_only_the_advised_input_of_a_delegate_can_skip_a_person_inside_it(asks_about, refused):
    inner, outer = delegating(step("finish", C, out=Out), [A, B])
    ask = inner.action(step("ask", D | Wait[D], value=asks_about))
    inner.action(step("act", Out), effect=True, after=ask)
    if refused:
        with pytest.raises(DefinitionError, match="skip the person"):
            outer.check()
    else:
        outer.check()


def skipping(then):
    """`ask` takes an A, and may answer for itself."""
    agent = Agent("a")
    then(agent, agent.action(step("ask", B | Wait[B], a=A)))
    return [way.partition(": ")[2] for way in ways_round(graph_of(agent), ["A"])]


def test_a_value_that_is_advised_already_counts():
    agent = Agent("a")
    agent.goal(step("act", Out, a=A), effect=True)
    assert list(violations(graph_of(agent))) == [] != list(violations(graph_of(agent), ["A"]))
    assert skipping(lambda agent, ask: agent.goal(step("act", Out), effect=True, after=ask))


@pytest.mark.parametrize(("link", "told"), [("after", True), ("argument", False)])
def test_a_promotion_between_covers_its_arguments_and_not_what_it_only_runs_after(link, told):
    def then(agent, ask):
        taken, options = ({}, {"after": ask}) if link == "after" else ({"b": B}, {})
        agent.promotion(step("rule", Verdict[Pass], lambda **_: Promote(Pass()), **taken), **options)
        agent.goal(step("act", Out, p=Pass), effect=True)

    assert bool(skipping(then)) is told


def test_a_confirmed_step_between_covers_it_and_an_effect_in_a_delegate_does_not():
    def confirmed(agent, ask):
        agent.goal(
            step("act", Out), effect=True, after=agent.action(step("check", C), confirm="lead", after=ask)
        )

    def delegated(agent, ask):
        (inner := Agent("inner")).goal(step("act", Out), effect=True)
        agent.delegate(inner, takes=[], makes=Out, after=ask)

    assert not skipping(confirmed) and skipping(delegated)


def test_an_ordinary_service_is_no_way_round():
    class Clock: ...

    agent = Agent("a", strict=True)
    agent.goal(step("finish", Out, clock=Injected[Clock]))
    assert list(ways_round(graph_of(agent))) == []
