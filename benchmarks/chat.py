"""What a conversation costs, beside pydantic-ai and LangChain: make bench-chat

Recorded conversations are served from a mock transport under the real OpenAI SDK.
"""

import asyncio
import inspect
import json
import os
import tempfile
import time
from collections.abc import Awaitable, Callable
from itertools import pairwise
from pathlib import Path
from typing import Any

import httpx2
import openai

from blackboard import Agent, Authority, Loop, Message, Model, Principal, Recall, Runtime, Status

from . import airline
from .common import table, verdict

NAME, URL = "gpt-4.1", "http://127.0.0.1:9/v1"
CUSTOMER = Principal("customer")
TOOLS = [*airline.READS, *airline.WRITES]
Say = Callable[[str, str], Awaitable[object]]


def completion(text: str | None, call: dict[str, Any] | None = None) -> httpx2.Response:
    message: dict[str, Any] = {"role": "assistant", "content": text}
    if call:
        function = {"name": call["tool"], "arguments": json.dumps(call["arguments"])}
        message["tool_calls"] = [{"id": call["id"], "type": "function", "function": function}]
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if call else "stop"}
    usage = {"prompt_tokens": 1000, "completion_tokens": 50, "total_tokens": 1050}
    head = {"id": f"c{time.monotonic_ns()}", "object": "chat.completion", "created": 1, "model": NAME}
    return httpx2.Response(200, json=head | {"choices": [choice], "usage": usage})


def client_for(handle: Callable[[httpx2.Request], httpx2.Response]) -> openai.AsyncOpenAI:
    http = httpx2.AsyncClient(transport=httpx2.MockTransport(handle))
    return openai.AsyncOpenAI(api_key="dummy", base_url=URL, http_client=http)


class Server:
    """Plays one recorded turn, and notes the writes whose identifiers had been seen and are not in their prompt."""

    def __init__(self) -> None:
        self.recording = airline.Recording()
        self.writes = self.missing = 0
        self._seen = ""

    def begin(self, turn: dict[str, Any], is_first: bool) -> None:
        self._rounds, self._reply = list(turn["rounds"]), turn["reply"] or "Goodbye."
        self._seen = turn["user"] + ("" if is_first else self._seen)

    def __call__(self, request: httpx2.Request) -> httpx2.Response:
        if not self._rounds:
            return completion(self._reply)
        call = self._rounds.pop(0)
        if call["tool"] in [write.__name__ for write in airline.WRITES]:
            values = [holder[name] for holder, name in airline.identifiers_in(call["arguments"])]
            self.writes += 1
            self.missing += any(one in self._seen and one.encode() not in request.content for one in values)
        self.recording.result = call["result"]
        self._seen += call["result"]
        return completion(call["text"], call)


def plain_tools(server: Server) -> list[Callable[..., Any]]:
    """The same tools for a peer, without the parameter that only our runtime supplies."""

    def plain(tool: Callable[..., str]) -> Callable[..., Any]:
        async def function(**arguments: Any) -> str:
            return server.recording.result

        signature = inspect.signature(tool)
        kept = [one for one in signature.parameters.values() if one.name != "played"]
        function.__name__, function.__doc__ = tool.__name__, tool.__name__
        function.__signature__ = signature.replace(parameters=kept)
        function.__annotations__ = {one.name: one.annotation for one in kept} | {"return": str}
        return function

    return list(map(plain, TOOLS))


async def ours(server: Server, path: str, play: Callable[[Say], Awaitable[float]]) -> float:
    agent = Agent("airline", trust=Authority.OWNER)
    tools = [
        agent.tool(one, effect=one.__name__ in map(name_of, airline.WRITES)) for one in plain_tools(server)
    ]

    @agent.goal(tools=tools, max_rounds=100)
    async def reply(message: Message, memory: Recall) -> Loop[Message]:
        return Loop([*await memory.amessages(), message], system=airline.SYSTEM)

    async def say(thread: str, text: str) -> None:
        run = await rt.arun(agent, Message.user(text), by=CUSTOMER, thread=thread)
        assert run.status is Status.DONE, run.explain()

    async with Runtime(path, llm=Model(f"openai-chat:{NAME}", client=client_for(server))) as rt:
        return await play(say)


def name_of(function: Callable[..., Any]) -> str:
    return function.__name__


async def pydantic_ai(server: Server, path: str, play: Callable[[Say], Awaitable[float]]) -> float:
    from pydantic_ai import Agent, UsageLimits
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIChatModel(NAME, provider=OpenAIProvider(openai_client=client_for(server)))
    agent, histories = Agent(model, instructions=airline.SYSTEM, tools=plain_tools(server)), {}

    async def say(thread: str, text: str) -> None:
        limits = UsageLimits(request_limit=None)
        result = await agent.run(text, message_history=histories.get(thread), usage_limits=limits)
        histories[thread] = result.all_messages()

    return await play(say)


async def langchain(server: Server, path: str, play: Callable[[Say], Awaitable[float]]) -> float:
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

    client = client_for(server)
    model = ChatOpenAI(
        model=NAME,
        api_key="dummy",
        base_url=URL,
        root_async_client=client,
        async_client=client.chat.completions,
    )

    async def say(thread: str, text: str) -> None:
        config = {"configurable": {"thread_id": thread}, "recursion_limit": 1000}
        await agent.ainvoke({"messages": [("user", text)]}, config)

    async with AsyncSqliteSaver.from_conn_string(path) as saver:
        agent = create_agent(model, plain_tools(server), system_prompt=airline.SYSTEM, checkpointer=saver)
        return await play(say)


def replayed(framework: Any, conversations: list[dict[str, Any]]) -> tuple[float, int, Server]:
    """The CPU seconds of a turn, and the bytes that were stored."""
    server = Server()

    async def play(say: Say) -> float:
        began = time.process_time()
        for n, conversation in enumerate(conversations):
            for m, turn in enumerate(conversation["turns"]):
                server.begin(turn, is_first=not m)
                await say(f"call-{n}", turn["user"])
        return (time.process_time() - began) / sum(len(one["turns"]) for one in conversations)

    with tempfile.TemporaryDirectory() as folder:
        taken = asyncio.run(framework(server, f"{folder}/a.db", play))
        return taken, size_of(folder), server


def size_of(folder: str) -> int:
    return sum(file.stat().st_size for file in Path(folder).glob("*.db"))


def long_chat(turns: int) -> tuple[list[float], list[int], float]:
    """Each turn's CPU, the bytes after each hundred, and the share of the prompts that repeats the one before."""
    prompts: list[bytes] = []

    def handle(request: httpx2.Request) -> httpx2.Response:
        if b"Summarise this" in request.content[:300]:
            return completion("They have talked about their flights. " * 10)
        prompts.append(request.content if len(prompts) < 1000 else b"")
        return completion(f"Here is what I have found, for the {len(prompts):05}th time. " * 4)

    agent = Agent("talker")

    @agent.goal
    async def reply(message: Message, memory: Recall) -> Loop[Message]:
        return Loop([*await memory.amessages(), message], system=airline.SYSTEM, context_tokens=6000)

    async def play(path: str) -> None:
        model = Model(f"openai-chat:{NAME}", client=client_for(handle))
        for first in range(0, turns, 100):
            async with Runtime(path, llm=model) as rt:
                for n in range(first, first + 100):
                    began = time.process_time()
                    run = await rt.arun(agent, Message.user(f"Question {n:05}?"), by=CUSTOMER, thread="t")
                    taken.append(time.process_time() - began)
                    assert run.status is Status.DONE, run.explain()
            sizes.append(Path(path).stat().st_size)

    taken, sizes = list[float](), list[int]()
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(play(f"{folder}/a.db"))
    texts = [json.dumps(json.loads(one)["messages"]) for one in prompts[:1000]]
    repeated = sum(len(os.path.commonprefix(pair)) for pair in pairwise(texts))  # noqa: RUF071
    return taken, sizes, repeated / sum(map(len, texts))


def long_loop(rounds: int, window: int = 200_000) -> tuple[int, int]:
    """The edits that were made, and the requests that overflowed a window of that many bytes."""
    edits, overflows = [], []

    def handle(request: httpx2.Request) -> httpx2.Response:
        if len(request.content) > window:
            overflows.append(1)
            return httpx2.Response(400, json={"error": {"message": "", "code": "context_length_exceeded"}})
        if b'"tools"' not in request.content or len(edits) == rounds:
            return completion("Many files have been edited.")
        arguments = {"path": f"file{len(edits)}.py", "text": "x = 1\n" * 680}
        return completion(None, {"id": f"call_{len(edits)}", "tool": "edit", "arguments": arguments})

    agent = Agent("coder")

    @agent.tool(effect=True)
    async def edit(path: str, text: str) -> str:
        edits.append(path)
        return "Edited."

    @agent.goal(tools=[edit], max_rounds=rounds)
    async def work(message: Message) -> Loop[Message]:
        return Loop(message, context_tokens=window // 4)

    rt = Runtime(llm=Model(f"openai-chat:{NAME}", client=client_for(handle)))
    asyncio.run(rt.arun(agent, Message.user("Edit them all.")))
    return len(edits), len(overflows)


def row(measure: str, found: float, most: float, detail: str = "") -> list[object]:
    return [measure, detail, f"{found:.2f}", f"at most {most}", verdict(found <= most)]


def main() -> None:
    conversations = airline.conversations()
    frameworks = {"ours": ours, "pydantic-ai": pydantic_ai, "LangChain": langchain}
    for framework in frameworks.values():
        replayed(framework, conversations[:3])
    found = {name: replayed(framework, conversations) for name, framework in frameworks.items()}
    cpu, size, server = found.pop("ours")
    json_size = len(json.dumps(conversations))
    rows = [
        row("Writes whose identifiers are missing from the prompt", server.missing, 0, f"of {server.writes}")
    ]
    for name, (theirs, _, _) in found.items():
        rows.append(
            row(
                f"CPU per turn, against {name}",
                cpu / theirs,
                0.7,
                f"{cpu * 1e3:.1f} and {theirs * 1e3:.1f} ms",
            )
        )
    detail = f"{size / 1e6:.1f} MB; LangChain's is {found['LangChain'][1] / 1e6:.1f} MB"
    rows.append(row("Database size, against the conversations' JSON", size / json_size, 5, detail))
    taken, sizes, share = long_chat(5000)
    early, late = sum(taken[100:300]) / 200, sum(taken[-200:]) / 200
    rows.append(row("CPU per turn at 5,000 turns, against 100", late / early, 1.25, f"{late * 1e3:.1f} ms"))
    early, late = (sizes[2] - sizes[0]) / 200, (sizes[-1] - sizes[-3]) / 200
    rows.append(row("Bytes per turn, the same", late / early, 1.25, f"{late:,.0f} bytes"))
    rows.append(
        ["Share of a prompt that repeats the last", "", f"{share:.2f}", "at least 0.9", verdict(share >= 0.9)]
    )
    edits, overflows = long_loop(1000)
    rows.append(
        [
            "A 1,000-round loop",
            f"{edits:,} edits",
            f"{overflows} overflows",
            "none",
            verdict((edits, overflows) == (1000, 0)),
        ]
    )
    table(["Measure", "Detail", "Found", "Target", ""], rows)


if __name__ == "__main__":
    main()
