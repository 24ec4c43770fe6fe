"""One scripted model and one set of tools, in each loop that can hold the gate. The contract tests use these too."""

import asyncio
import inspect
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import pydantic_ai
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from pydantic_ai.messages import (
    ModelMessagesTypeAdapter,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
)
from pydantic_ai.models.function import FunctionModel

from blackboard import Agent, Message, Principal, Runtime, Status
from blackboard.actions import graph_of
from blackboard.integrations import langchain
from blackboard.integrations.pydantic_ai import Gate
from blackboard.testing import ScriptedModel

Reply = str | list[tuple[str, dict[str, Any]]]


@dataclass
class Host:
    """`say` and `resume` return whether the turn has ended. `resume` has only what a new process would."""

    open_runtime: Callable[..., Runtime]
    agent: Agent
    reply: Callable[[], Reply]
    functions: Mapping[str, Callable[..., Any]]
    by: Principal
    options: dict[str, Any] = field(default_factory=dict)
    recall: Callable[..., str] | None = None
    gated: bool = True
    told: list[str] = field(default_factory=list)
    """The results of tools in the model's last prompt."""

    def __post_init__(self) -> None:
        self.history: Any = None
        self.restart()

    def restart(self) -> None:
        self.rt = self.open_runtime()

    def schema(self, name: str) -> dict[str, Any]:
        declared = (tool.tool.schema for tool in graph_of(self.agent).tools if tool.name == name)
        names = [one for one in inspect.signature(self.functions[name]).parameters if one != "given"]
        return next(declared, {"type": "object", "properties": {one: {} for one in names}})

    def gate(self, kind: type) -> list[Any]:
        made = kind(
            self.rt, self.agent, who=lambda _: (self.by, "default", "t"), recall=self.recall, **self.options
        )
        return [made] * self.gated


class OwnLoop(Host):
    def restart(self) -> None:
        def respond(prompt: str) -> object:
            self.told = [turn.text for turn in model.requests.pop().turns if turn.role == "tool"]
            reply = self.reply()
            return (
                reply
                if isinstance(reply, str)
                else [ScriptedModel.call(name, **given) for name, given in reply]
            )

        self.rt = self.open_runtime(llm=(model := ScriptedModel(respond=respond)))

    def say(self, text: str) -> bool:
        self.run_id = self.rt.start(self.agent, Message.user(text), by=self.by, thread="t")
        return self.rt.resume(self.agent, self.run_id).status is Status.DONE

    def resume(self) -> bool:
        self.restart()
        return self.rt.resume(self.agent, self.run_id).status is Status.DONE


class PlainLoop(Host):
    def say(self, text: str) -> bool:
        turn = self.rt.turn(self.agent, text, by=self.by, thread="t", **self.options)
        self.run_id, self.todo, self.calls = turn.run_id, [], 0
        if self.recall:
            self.recall(turn)
        return self._go_on(turn)

    def resume(self) -> bool:
        self.restart()
        return self._go_on(
            self.rt.turn(self.agent, run_id=self.run_id, read_only=self.options.get("read_only", ()))
        )

    def _go_on(self, turn: Any) -> bool:
        while self.todo or not isinstance(reply := self.reply(), str):
            self.todo = self.todo or list(reply)
            name, given = self.todo[0]
            ruling = turn.propose(name, given, call_id=f"c{self.calls}")
            if ruling.outcome == "escalated":
                return False
            result = ruling.reason or ruling.result
            if ruling.outcome == "allowed":
                result = self.functions[name](**ruling.arguments)
                turn.record(f"c{self.calls}", result)
            self.told.append(f"{json.dumps(ruling.changed) if ruling.changed else ''}{result}")
            self.calls += 1
            del self.todo[0]
        turn.finish(reply)
        return True


class PydanticAI(Host):
    output_type: Any = (str, pydantic_ai.DeferredToolRequests)

    def restart(self) -> None:
        async def respond(history: list[Any], info: object) -> ModelResponse:
            parts = (part for message in history for part in message.parts)
            self.told = [str(part.content) for part in parts if isinstance(part, ToolReturnPart)]
            reply = self.reply()
            if isinstance(reply, str):
                return ModelResponse([TextPart(reply)])
            return ModelResponse(
                [ToolCallPart(name, given, f"c{n}") for n, (name, given) in enumerate(reply)]
            )

        super().restart()
        tools = [
            pydantic_ai.Tool.from_schema(one, name, "", self.schema(name))
            for name, one in self.functions.items()
        ]
        self.host = pydantic_ai.Agent(
            FunctionModel(respond),
            tools=tools,
            output_type=list(self.output_type),
            capabilities=self.gate(Gate),
        )

    def say(self, text: str) -> bool:
        return self._run(text)

    def resume(self) -> bool:
        self.restart()
        self.history = ModelMessagesTypeAdapter.validate_json(
            ModelMessagesTypeAdapter.dump_json(self.history)
        )
        if not self.asked:
            self.history = self.history[
                : max(n for n, one in enumerate(self.history) if one.kind == "response") + 1
            ]
            return self._run(None)
        return self._run(None, deferred_tool_results=pydantic_ai.DeferredToolResults(approvals=self.asked))

    def _run(self, text: str | None, **more: Any) -> bool:
        self.asked = {}
        with pydantic_ai.capture_run_messages() as history:
            try:
                result = asyncio.run(self.host.run(text, message_history=self.history, **more))
            finally:
                self.history = history
        self.history = result.all_messages()
        self.asked = {call.tool_call_id: True for call in getattr(result.output, "approvals", ())}
        return not self.asked


class _Scripted(BaseChatModel):
    host: Any
    _llm_type = "scripted"

    def bind_tools(self, tools: object, **options: object) -> "_Scripted":
        return self

    def _generate(self, messages: list[Any], *given: object, **options: object) -> ChatResult:
        self.host.told = [one.text for one in messages if isinstance(one, ToolMessage)]
        reply = self.host.reply()
        if isinstance(reply, str):
            return ChatResult(generations=[ChatGeneration(message=AIMessage(reply))])
        calls = [{"name": name, "args": given, "id": f"c{n}"} for n, (name, given) in enumerate(reply)]
        return ChatResult(generations=[ChatGeneration(message=AIMessage("", tool_calls=calls))])


class LangChain(Host):
    saver: Any = InMemorySaver

    def restart(self) -> None:
        super().restart()
        self.history = self.history or (self.saver and self.saver())
        tools = [
            StructuredTool(name=name, description="", func=one, args_schema=self.schema(name))
            for name, one in self.functions.items()
        ]
        self.host = create_agent(
            _Scripted(host=self), tools, middleware=self.gate(langchain.Gate), checkpointer=self.history
        )

    def say(self, text: str) -> bool:
        return self._run({"messages": [("user", text)]})

    def resume(self) -> bool:
        self.restart()
        return self._run(Command(resume={one.id: True for one in self.asked}) if self.asked else None)

    def _run(self, given: Any) -> bool:
        self.asked = []
        self.asked = self._invoke(given, {"configurable": {"thread_id": "t"}}).get("__interrupt__", [])
        return not self.asked

    def _invoke(self, *arguments: Any) -> Any:
        return self.host.invoke(*arguments)


class AsyncLangChain(LangChain):
    def _invoke(self, *arguments: Any) -> Any:
        return asyncio.run(self.host.ainvoke(*arguments))
