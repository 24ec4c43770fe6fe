"""What `check()` says about agents that call agents."""

from datetime import date
from decimal import Decimal
from typing import Any, Literal

import pytest
from pydantic import create_model

from blackboard import Agent, Authority, DefinitionError, Each, Loop, Message, Recall
from blackboard.actions import graph_of
from blackboard.memory import Prohibition
from tests.children.team import Finding, Paid, Question, Receipt, Refund, billing, boss, researcher, tech
from tests.support import A, B, Out, Tip, step


def refused(agent, words):
    with pytest.raises(DefinitionError, match=words):
        agent.check()


def test_a_circle_of_agents_is_named():
    first, second = Agent("first"), Agent("second")
    first.goal(step("ask", Loop[Message], message=Message), tools=[second.as_tool()])
    second.goal(step("ask", Loop[Message], message=Message), tools=[first.as_tool(handoff=True)])
    refused(first, "circle: first -> second -> first")
    refused(second, "circle: second -> first -> second")


def test_depth_has_a_limit():
    agent = tech()
    for n in range(9):
        agent.check()
        outer = Agent(f"level{n}")
        outer.goal(step("ask", Loop[Message], message=Message), tools=[agent.as_tool()])
        agent = outer
    refused(agent, "9 levels deep, and the limit is 8")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"takes": Question}, "no step of billing takes Question"),
        ({"makes": Finding}, "cannot make Finding from Refund"),
        ({"takes": dict}, "cannot pass between agents"),
        ({"handoff": True}, "cannot make Message"),
        ({"handoff": True, "makes": Receipt}, r"Loop\[Receipt\]"),
        ({"trust": "OWNER"}, "not an authority"),
        ({"name": "fetch"}, "same name"),
    ],
)
def test_a_mistaken_option_is_named(options, words):
    refused(boss(billing().agent.as_tool(**options)), words)


def test_an_agent_with_several_inputs_needs_takes():
    agent = Agent("two")
    agent.goal(step("one", Out, a=A))
    agent.goal(step("other", Out, b=B))
    refused(boss(agent.as_tool()), "several inputs: A, B")
    boss(agent.as_tool(takes=B)).check()


@pytest.mark.parametrize(
    "hint", [str, list[str], str | None, dict[str, int], Any, Finding, bytes, list, tuple[int, str]]
)
def test_trust_is_refused_for_a_result_with_free_text(hint):
    agent = Agent("rater")
    agent.goal(step("rate", create_model("Rating", level=(int, ...), more=(hint, ...)), a=A))
    refused(boss(agent.as_tool(trust=Authority.OWNER)), "free text")


def test_advice_must_not_reach_a_childs_effect_that_nothing_judges():
    agent = Agent("payer")
    agent.goal(step("pay", Paid, refund=Refund), effect=True)
    refused(boss(agent.as_tool()), "advice reaches pay, an effect of payer")
    boss(agent.as_tool(confirm="lead")).check()


def test_a_child_may_branch_on_its_brief():
    agent = Agent("sorter")
    agent.action(step("sort", A | B, question=Question))
    agent.goal(step("end", Out, a=A))
    boss(agent.as_tool()).check()


def test_a_childs_advice_counts_in_its_callers_loop():
    agent = Agent("boss")
    agent.tool(wire := step("wire", None, account=str), effect=True)
    agent.goal(step("ask", Loop[Message], message=Message), tools=[tech().as_tool(), wire])
    refused(agent, "advice reaches the effect tool wire")


def test_advice_must_not_choose_how_often_a_delegates_effect_happens():
    child, agent = Agent("child"), Agent("parent")
    child.goal(step("wipe", Out), effect=True)
    agent.action(step("pick", list[A], tips=list[Tip]))
    agent.delegate(child, takes=Each[A], makes=Out)
    refused(agent, "how often wipe happens")


def test_a_triage_that_branches_on_advice_is_pointed_to_as_tool():
    agent = Agent("triage")
    agent.action(step("route", A | B, message=Message, memory=Recall))
    refused(agent, r"as_tool\(handoff=True\)")


def test_an_agent_learns_what_the_agents_that_it_hands_over_to_would():
    heir = Agent("heir", learn=[Prohibition])
    heir.include(tech())
    assert list(graph_of(boss(heir.as_tool(handoff=True))).learns) == [Prohibition]


def test_two_steps_may_list_the_same_agent():
    agent, other = Agent("boss"), researcher()
    agent.action(step("first", Loop[A], message=Message), tools=[other.as_tool()])
    agent.goal(step("second", Loop[Out], a=A), tools=[other.as_tool()])
    assert list(graph_of(agent).children) == ["researcher"]


def test_trust_is_allowed_for_numbers_dates_and_choices():
    agent = Agent("rater")
    fields = {"amount": Decimal, "day": date | None, "levels": list[Literal["low", "high"]], "paid": Paid}
    agent.goal(step("rate", create_model("Rating", **fields), a=A))
    assert graph_of(boss(agent.as_tool(trust=Authority.OWNER))).trust["result:boss/rater"] is Authority.OWNER
