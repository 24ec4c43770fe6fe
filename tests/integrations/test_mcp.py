import asyncio
import json
import sys
from functools import partial

import psutil
import pytest
from mcp import Client, StdioServerParameters, types
from mcp.server.lowlevel import Server
from pydantic import BaseModel

from blackboard import (
    Agent,
    All,
    Allow,
    Authority,
    Context,
    DefinitionError,
    Image,
    InputError,
    Loop,
    Message,
    NotPerformed,
    Reject,
    Runtime,
    Status,
)
from blackboard.integrations._mcp_toolbox import Toolbox
from blackboard.integrations.mcp import server
from blackboard.testing import FakeContext, ScriptedModel
from tests.models.servers import PNG
from tests.support import OWNER, A, B, Out, Tip, gated, raises, step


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


@pytest.mark.slow
def test_the_command_serves_over_stdio(tmp_path):
    arguments = ["-m", "blackboard", "mcp", "examples/code_review", "--db", str(tmp_path / "a.db")]

    async def main():
        async with Client(StdioServerParameters(command=sys.executable, args=arguments)) as client:
            return (await client.list_tools()).tools[0]

    tool = asyncio.run(main())
    assert (tool.name, tool.input_schema["required"]) == ("recommend", ["repo", "base"])


def remote(read_only="get", **options):
    async def listing(context, params):
        hint = types.ToolAnnotations(read_only_hint=True)
        return types.ListToolsResult(
            tools=[
                types.Tool(
                    name=n,
                    input_schema={"type": "object", "properties": {"n": {"type": "integer"}}},
                    annotations=hint,
                )
                for n in ("get", "put")
            ]
        )

    async def call(context, params):
        n = params.arguments["n"]
        return types.CallToolResult(
            content=[types.TextContent(type="text", text=json.dumps({"n": n + 1}))], is_error=n < 0
        )

    return Toolbox(
        Server("remote", on_list_tools=listing, on_call_tool=call), read_only={read_only}, **options
    )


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


def test_a_partial_pins_an_argument_of_a_servers_tool():
    [get] = asyncio.run(remote().tools())
    ctx = FakeContext(model := ScriptedModel(ScriptedModel.call("get", n=7), ScriptedModel.call("get"), "ok"))
    ctx.llm.text("go", tools=[partial(get, n=41)])
    assert "takes no argument n" in model.prompts[1] and '{"n": 42}' in model.prompts[2]
    assert model.requests[0].tools[0]["parameters"]["properties"] == {}


def test_a_read_only_name_that_the_server_lacks_is_refused():
    with pytest.raises(InputError, match=r"'gett'.*Choose from get, put"):
        asyncio.run(remote(read_only="gett").tools())


def test_a_servers_tools_are_a_loops_tools_and_effects_by_default():
    tools = remote(trust=Authority.OWNER).declare(agent := Agent("a"))
    agent.goal(step("work", Loop[Out], lambda tips: Loop("go"), tips=list[Tip]), tools=list(tools.values()))
    with pytest.raises(DefinitionError, match="advice reaches the effect tool put"):
        agent.check()
    agent.guard(tools["put"])(
        step("odd", Allow | Reject, lambda n: Allow() if n % 2 else Reject("even"), n=int)
    )
    calls = [ScriptedModel.call(tool, n=n) for tool, n in [("get", -1), ("put", 2), ("put", 41)]]
    rt = Runtime(llm=(model := ScriptedModel(calls, ScriptedModel.call("put", n=-1))))
    assert rt.run(agent).status is Status.WAITING and rt.pending()[0].kind == "outcome"
    for turn, said in zip(model.requests[1].turns[-3:], ["reported an error", "even", "42"], strict=True):
        assert said in turn.text


def answering(result, name="files.read", schema=None):
    got = []

    async def listing(context, params):
        return types.ListToolsResult(tools=[types.Tool(name=name, input_schema=schema or {"type": "object"})])

    async def call(context, params):
        got.append(params.arguments)
        return result

    return Toolbox(Server("remote", on_list_tools=listing, on_call_tool=call), read_only=[name]), got


@pytest.mark.parametrize(
    ("content", "structured", "read"),
    [
        (
            [types.EmbeddedResource(resource=types.TextResourceContents(uri="file:///a", text="inside"))],
            None,
            "inside",
        ),
        ([], {"city": "東京"}, '{"city": "東京"}'),
        ([types.TextContent(text="42")], {"result": 42}, "42"),
        (
            [types.TextContent(text="a"), types.TextContent(text='{"n": 1}')],
            {"result": ["a", {"n": 1}]},
            'a\n{"n": 1}',
        ),
        ([types.ImageContent(data=Image(PNG).encoded, mime_type="image/png")], None, Image(PNG)),
        (
            [types.AudioContent(data="/////w==", mime_type="audio/wav")],
            None,
            "[a part of the type 'audio/wav' was left out",
        ),
    ],
)
def test_a_model_gets_every_kind_of_result_from_a_tool_with_a_dotted_name(content, structured, read):
    toolbox, _ = answering(types.CallToolResult(content=content, structured_content=structured))
    ctx = FakeContext(model := ScriptedModel(ScriptedModel.call("files.read"), "done"))
    ctx.llm.text("go", tools=asyncio.run(toolbox.tools()))
    [got] = model.requests[1].turns[-1].content
    assert model.requests[0].tools[0]["name"] == "files_read" and str(got).partition(". ")[0] == str(read)


class Query(BaseModel):
    limit: int = 5
    cursor: str | None = None
    cleared: str | None = None
    inner: "Query | None" = None


def test_an_optional_argument_that_was_not_set_is_not_sent():
    toolbox, got = answering(types.CallToolResult(content=[], structured_content={"n": 1}))
    toolbox.action(agent := Agent("a"), "files.read", takes=Query, makes=B)
    assert Runtime().run(agent, Query(cleared=None, inner=Query()), goal=B).result.n == 1
    assert got == [{"limit": 5, "cleared": None, "inner": {"limit": 5}}]


def test_a_recursive_input_is_listed_and_a_failed_run_is_an_error():
    agent = Agent("a")
    agent.goal(step("look", Out, raises(KeyError("title")), query=Query))

    async def main():
        async with Client(server(Runtime(), agent)) as client:
            return (await client.list_tools()).tools[0], await client.call_tool("look", {"inner": {}})

    tool, result = asyncio.run(main())
    assert (
        "inner" in tool.input_schema["properties"] and result.is_error and "title" in result.content[0].text
    )


STDIO_SERVER = """
import os
from mcp.server.mcpserver import MCPServer
app = MCPServer("own")
@app.tool()
def whoami(n: int, text: str) -> int:
    return os._exit(1) if n < 0 else os.getpid()
app.run()
"""


class Pid(BaseModel):
    pid: int


@pytest.mark.slow
def test_a_run_starts_one_stdio_server_and_ends_it_and_starts_another_if_it_dies():
    toolbox, agent = Toolbox([sys.executable, "-c", STDIO_SERVER], read_only="whoami"), Agent("a")
    toolbox.action(agent, "whoami", takes=A, makes=Pid)

    @agent.goal
    async def again(first: Pid) -> Out:
        [whoami] = await toolbox.tools()
        assert int(await whoami(n=0, text="")) == first.pid
        with pytest.raises(Exception, match="closed"):
            await whoami(n=-1, text="")
        return Out(n=int(await whoami(n=0, text="")))

    run = Runtime().run(agent, A())
    assert run.result.n != run.get(Pid).pid and not psutil.pid_exists(run.result.n)


def test_a_server_that_cannot_start_has_performed_nothing(tmp_path):
    Toolbox([tmp_path / "missing"]).action(agent := Agent("a"), "put", takes=A, makes=B)
    assert isinstance(Runtime().run(agent, A(), goal=B).error, NotPerformed)


class Link(BaseModel):
    url: str


@pytest.mark.parametrize(
    ("text", "made"),
    [
        ('{"url": "u", "id": 3}', Link(url="u")),
        ("u", Link(url="u")),
        ('{"other": 1}', Link(url='{"other": 1}')),
        ("7", Pid(pid=7)),
    ],
)
def test_json_text_fills_a_model_with_one_field(text, made):
    toolbox, _ = answering(types.CallToolResult(content=[types.TextContent(text=text)]))
    toolbox.action(agent := Agent("a"), "files.read", takes=A, makes=type(made))
    assert Runtime().run(agent, A(), goal=type(made)).result == made


def test_a_choice_at_the_top_of_a_schema_becomes_one_object():
    choices = [{"properties": {name: {"type": "string"}}, "required": [name]} for name in ("id", "email")]
    toolbox, got = answering(types.CallToolResult(content=[]), schema={"type": "object", "oneOf": choices})
    ctx = FakeContext(model := ScriptedModel(ScriptedModel.call("files.read", email="a"), "done"))
    ctx.llm.text("go", tools=asyncio.run(toolbox.tools()))
    assert model.requests[0].tools[0]["parameters"] == {
        "type": "object",
        "properties": {"id": {"type": "string"}, "email": {"type": "string"}},
        "description": "Give id; or email.",
    }
    assert got == [{"email": "a"}]


def test_every_input_has_a_name_that_clients_accept():
    agent = Agent("a")

    @agent.goal
    def look(message: Message, others: All[A]) -> Out:
        return Out(text=message.text, n=len(others))

    async def main():
        async with Client(server(Runtime(), agent)) as client:
            tool = (await client.list_tools()).tools[0]
            return tool, await client.call_tool("look", {"Message": {"text": "hi"}, "list_A": [{}]})

    tool, result = asyncio.run(main())
    assert set(tool.input_schema["properties"]) == {"Message", "list_A"}
    assert not result.is_error
