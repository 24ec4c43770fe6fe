"""Exactly the promotions that can bear on an effect get the higher floor."""

from typing import Annotated

import pytest

from blackboard import Agent, All, Named, Promote, Verdict
from blackboard.actions import graph_of
from tests.support import A, B, C, D, Habit, Out, Pass, step


class Special(B): ...


def promoting(makes=B):
    """Its `made` stands on a grant."""
    agent = Agent("a")
    agent.promotion(step("rule", Verdict[Pass], lambda habit: Promote(Pass()), habit=Habit))
    agent.action(step("made", makes, p=Pass))
    return agent


def bears(agent, name="rule"):
    return name in graph_of(agent).before_effects


def test_through_a_step_that_an_effect_only_runs_after():
    agent = promoting()
    agent.goal(step("act", Out, a=A), effect=True, after=agent.action(step("between", C, b=B)))
    assert bears(agent)


@pytest.mark.parametrize(
    ("makes", "takes"),
    [(B, Special), (list[B], All[Special]), (Annotated[B, Named("left")], Annotated[Special, Named("left")])],
    ids=["one", "a list", "named"],
)
def test_through_a_result_that_may_be_a_subclass(makes, takes):
    agent = promoting(makes)
    agent.goal(step("act", Out, b=takes), effect=True)
    assert bears(agent)


@pytest.mark.parametrize(
    ("returns", "takes", "bearing"), [(Out, B, False), (Out, B | None, False), (Out | None, B, True)]
)
def test_a_route_beside_an_effect_bears_on_it_only_if_the_grant_can_close_that_route(returns, takes, bearing):
    agent = promoting()
    agent.goal(step("harmless", returns, b=takes))
    agent.goal(step("act", Out, a=A), effect=True, cost=9)
    assert bears(agent) is bearing


@pytest.mark.parametrize("promotes", [True, False])
def test_a_delegate_beside_an_effect_bears_on_it_if_it_promotes(promotes):
    inner, agent = promoting(Out) if promotes else Agent("a"), Agent("outer")
    inner.goal(step("finish", B, a=A))
    agent.delegate(inner, takes=A, makes=B, name="inner")
    agent.goal(step("harmless", Out, b=B))
    agent.goal(step("act", Out, a=A), effect=True, cost=9)
    assert bears(agent, "inner") is promotes


@pytest.mark.parametrize("order", [1, -1])
def test_a_choice_after_one_of_two_effects_bears_on_the_other(order):
    agent = promoting()
    for effect in [step("later", D, a=A), step("earlier", C, a=A)][::order]:
        agent.action(effect, effect=True, max_runs=1)
    agent.goal(step("harmless", Out, c=C), when=step("allowed", bool, lambda p: True, p=Pass))
    agent.goal(step("finish", Out, d=D))
    assert bears(agent)
