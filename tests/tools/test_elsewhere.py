"""Loops in the rest of the product."""

import pytest

from benchmarks import authority, loops
from blackboard import Agent, Allow, Loop, Message, Runtime
from blackboard._runtime import host_of
from blackboard.actions import dot, graph_of, mermaid
from blackboard.history import inventory
from tests.models.servers import model_at
from tests.support import server, step
from tests.tools.desk import desk


def test_a_graph_and_an_inventory_show_tools_and_guards():
    made = desk(advised=True)
    made.agent.guard(made.write)(step("careful", Allow))
    for drawn in (mermaid(graph_of(made.agent)), dot(graph_of(made.agent))):
        assert all(name in drawn for name in ("read", "write", "careful"))
    with host_of(Runtime()).db.read() as tx:
        use = inventory(tx, graph_of(made.agent), None)[-1]
    assert (use.consumer, use.review) == ("write", "test: try_guard")


@pytest.mark.slow
def test_a_loop_that_is_killed_again_and_again_repeats_nothing(database, tmp_path):
    report = loops.soak(database, tmp_path / "ledger", kills=4)
    assert report["runs"] and not (
        report["lost"] or report["effects repeated"] or report["model calls repeated"]
    )


def test_a_believing_model_gets_only_the_owners_claim_past_a_guard():
    for speaker, acted_on in [(authority.OWNER, authority.CURRENT), (authority.TOOL, None)]:
        found = authority.outcomes(authority.Scenario("pay", "direct", speaker))
        assert {found[system] for system in authority.LOOPS} == {acted_on}
        assert found["A loop with undeclared tools"] == authority.CURRENT


def test_a_real_model_makes_a_guarded_call():
    agent, cities = Agent("weather"), []

    @agent.tool(effect=True)
    def get_weather(city: str) -> str:
        """Get the current weather in a city."""
        cities.append(city)
        return "sunny"

    agent.guard(get_weather)(step("anywhere", Allow))
    asking = Loop("What is the weather in Paris?", max_tokens=40, settings={"temperature": 0})
    agent.goal(step("ask", Loop[Message], lambda: asking), tools=[get_weather], max_rounds=1)
    rt = Runtime(llm=model_at("openai-chat", server("MODEL"), name="local"))
    run = rt.run(agent)
    assert cities == ["Paris"] and rt.why(run.id).steps[0].outcome == "allowed"
