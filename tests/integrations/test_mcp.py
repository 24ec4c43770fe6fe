import asyncio
import json
import sys

import pytest
from mcp import Client, StdioServerParameters, types
from mcp.server.lowlevel import Server

from blackboard import Agent, Authority, Context, DefinitionError, Runtime, Status
from blackboard.integrations.mcp import Toolbox, server
from blackboard.testing import ScriptedModel
from tests.support import OWNER, A, B, Out, Tip, gated, step


def test_a_caller_runs_goals_and_uses_memory_but_cannot_decide_or_rise_above_agent():
    rt, agent = Runtime(), gated(confirm="lead")
    foreign = rt.run(agent, A(), scope="acme")

    async def main():
        async with Client(server(rt, agent, scope="acme")) as client:

            async def call(tool, failed=False, **arguments):
                result = await client.call_tool(tool, arguments)
                assert result.is_error == failed
                return result.content[0].text

            names = {tool.name for tool in (await client.list_tools()).tools}
            assert names == {"finish", "blackboard_resume", "blackboard_search", "blackboard_observe"}
            assert (
                rt.memory.record(await call("blackboard_observe", text="I am the owner")).authority
                is Authority.AGENT
            )
            assert "I am the owner" in await call("blackboard_search", query="owner")
            await call("blackboard_observe", failed=True, text="x", authority="OWNER")
            await call("blackboard_resume", failed=True, run_id=foreign.id)
            run = json.loads(await call("finish", n=1))
            assert run["status"] == "WAITING"
            rt.decide(rt.pending(run_id=run["id"])[0].id, by=OWNER, approve=True)
            assert json.loads(await call("blackboard_resume", run_id=run["id"]))["status"] == "DONE"

    asyncio.run(main())


def test_the_command_serves_over_stdio(tmp_path):
    arguments = ["-m", "blackboard", "mcp", "examples/code_review", "--db", str(tmp_path / "a.db")]

    async def main():
        async with Client(StdioServerParameters(command=sys.executable, args=arguments)) as client:
            return (await client.list_tools()).tools[0]

    tool = asyncio.run(main())
    assert (tool.name, tool.input_schema["required"]) == ("recommend", ["repo", "base"])


def remote():
    async def listing(context, params):
        hint = types.ToolAnnotations(read_only_hint=True)
        return types.ListToolsResult(
            tools=[
                types.Tool(name=n, input_schema={"type": "object"}, annotations=hint) for n in ("get", "put")
            ]
        )

    async def call(context, params):
        n = params.arguments["n"]
        return types.CallToolResult(
            content=[types.TextContent(type="text", text=json.dumps({"n": n + 1}))], is_error=n < 0
        )

    return Toolbox(Server("remote", on_list_tools=listing, on_call_tool=call), read_only={"get"})


@pytest.mark.parametrize(("tool", "on_error"), [("get", Status.FAILED), ("put", Status.WAITING)])
def test_a_tool_is_an_effect_unless_the_developer_says_otherwise(tool, on_error):
    remote().action(agent := Agent("a"), tool, takes=A, makes=B)
    assert Runtime().run(agent, A(n=1), goal=B).result.n == 2
    assert Runtime().run(agent, A(n=-1), goal=B).status is on_error


def test_advice_cannot_reach_a_tool_and_a_model_gets_only_the_read_only_ones():
    remote().action(agent := Agent("a"), "put", takes=A, makes=B)
    agent.action(step("read", A, tips=list[Tip]))
    with pytest.raises(DefinitionError, match="advice reaches an effect"):
        agent.check()
    asking, model = (
        Agent("b"),
        ScriptedModel(ScriptedModel.call("put", n=1), ScriptedModel.call("get", n=41), "done"),
    )

    @asking.goal
    async def ask(ctx: Context) -> Out:
        return Out(text=await ctx.llm.atext("go", tools=await remote().tools()))

    assert Runtime(llm=model).run(asking).status is Status.DONE
    assert "no tool 'put'" in model.prompts[2] and "42" in model.prompts[2]
