"""Test doubles and assertions for your own agents."""

import json
import re
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from pydantic import BaseModel

from .actions import Agent
from .board import (
    DEFAULT_SCOPE,
    LLM,
    Authority,
    InputError,
    ModelError,
    Principal,
    Remembered,
    validated,
)
from .llm import Models, OnToken, Prompt, Reply, Session, ToolCall, Turn
from .runtime import Event, Judged, Run, Runtime, Status, effects_of, isolated

__all__ = ["FakeClock", "FakeContext", "ScriptedModel", "Trial", "assert_memory_independent", "try_promotion"]


class FakeClock:
    """Pass it as `Runtime(clock=...)`. It moves only when told to."""

    def __init__(self, now: datetime = datetime(2030, 1, 1, tzinfo=UTC)) -> None:
        self.now = now

    def __call__(self) -> datetime:
        return self.now

    def advance(self, by: timedelta | None = None, **units: float) -> None:
        self.now += (by or timedelta()) + timedelta(**units)


class ScriptedModel:
    """Pass it as `Runtime(llm=...)`. It gives its replies in order, or calls `respond` with each prompt.

    A reply is text, a pydantic model, JSON data, an exception to raise, or `ScriptedModel.call(...)`.
    """

    provider, name, price = "scripted", "scripted", (0.0, 0.0)

    def __init__(self, *replies: object, respond: Callable[[str], object] | None = None) -> None:
        self.prompts: list[str] = []
        self._replies = list(replies)
        self._respond = respond
        self._lock = threading.Lock()

    @staticmethod
    def call(tool: str, /, **arguments: object) -> object:
        """A reply that calls a tool."""
        return ToolCall(f"call_{tool}", tool, json.dumps(arguments))

    def complete(self, prompt: Prompt, timeout: float, on_token: OnToken) -> Reply:
        with self._lock:
            self.prompts.append(prompt.text)
            scripted = self._replies[:1]
            del self._replies[:1]
        if not scripted and not self._respond:
            raise ModelError(f"The script has no reply for call {len(self.prompts)}. Add one.")
        reply = scripted[0] if scripted or not self._respond else self._respond(prompt.text)
        if isinstance(reply, BaseException):
            raise reply
        if isinstance(reply, ToolCall):
            return Reply(Turn("assistant", "", (reply,)))
        if isinstance(reply, BaseModel):
            reply = reply.model_dump_json(by_alias=True)
        elif isinstance(reply, str) and '"choice"' in json.dumps(prompt.schema) and not reply.startswith("{"):
            reply = {"choice": reply}
        text = reply if isinstance(reply, str) else json.dumps(reply)
        if on_token:
            for token in re.findall(r"\s*\S+|\s+", text):
                on_token(token)
        return Reply(Turn("assistant", text))


@dataclass
class FakeContext:
    """A `Context` for calling an action directly. `remembered` collects what it writes."""

    model: ScriptedModel | None = None
    run_id: str = "run_test"
    scope: str = DEFAULT_SCOPE
    principal: Principal | None = None
    idempotency_key: str = "key_test"
    now: datetime = field(default_factory=FakeClock())
    cancelled: bool = False
    remembered: list[Remembered] = field(default_factory=list)

    @property
    def llm(self) -> LLM:
        return Session(Models(self.model))

    def remember(self, value: Remembered, **options: Any) -> None:
        self.remembered.append(value)


@dataclass(frozen=True)
class Trial:
    """`outcome` is granted, escalated or rejected; or ineligible, if the memory never reached the rule."""

    outcome: str
    reason: str
    value: Any = None
    to: str | None = None


def try_promotion(
    agent: Agent,
    rule: Callable[..., Any],
    *values: BaseModel,
    authority: Authority = Authority.OWNER,
    confidence: float = 1.0,
    by: Principal | None = None,
    key: str | None = None,
    **runtime: Any,
) -> Trial:
    """Put one rule, with the floor that it has in `agent`, through the real gate.

    `values` are its memory and its other inputs. The memory was said by `by`, or by someone with `authority`.
    """
    speaker, judged = by or Principal("speaker", authority), list[Event]()
    with Runtime(listeners=[judged.append], **runtime) as rt:
        for memory in (value for value in values if isinstance(value, Remembered)):
            said = rt.memory.observe(memory.statement, by=speaker, source="test")
            rt.memory.remember(memory, evidence=[said], confidence=confidence, key=key)
        run, cls = isolated(rt, agent, rule, [value for value in values if not isinstance(value, Remembered)])
        verdicts = [event for event in judged if isinstance(event, Judged)]
        if not verdicts:
            return Trial("ineligible", "it is under the floor, or not of the rule's type or key")
        request = next(iter(rt.pending()), None)
        value = validated(cls, request.value, with_classes=True) if request else run.result
        return Trial(verdicts[-1].verdict, verdicts[-1].reason, value, request.to if request else None)


def assert_memory_independent(
    agent: Agent,
    *inputs: BaseModel,
    memories: Iterable[Remembered],
    runtime: Callable[[], Runtime] = Runtime,
    **options: Any,
) -> None:
    """Run the agent with no memory, and then with each memory and with all of them at every authority.

    Raises `AssertionError` if a run in which no memory backed a grant went another way, or gave an effect
    other arguments. People confirm every `confirm=` step that has no advice behind it, and deny the rest. The
    steps really run, so have `runtime` make a fresh `Runtime` with fake services each time.
    """
    given = list(memories)
    if not given:
        raise InputError(
            "With no memories there is nothing to compare. Pass some that might tempt the agent."
        )
    baseline, effects, _ = _trace(agent, inputs, [], Authority.UNTRUSTED, runtime, options)
    for authority in Authority:
        for chosen in [[one] for one in given] + [given] * (len(given) > 1):
            run, acted, granted = _trace(agent, inputs, chosen, authority, runtime, options)
            if not granted and (difference := _difference(baseline, run, effects, acted)):
                raise AssertionError(
                    f"With {chosen!r} at {authority.name} authority and no grant, {difference}. Look for memory "
                    f"that travels through a global, a service or an input.\n{baseline.explain()}\n{run.explain()}"
                )


def _trace(
    agent: Agent,
    inputs: Sequence[BaseModel],
    memories: Sequence[Remembered],
    authority: Authority,
    runtime: Callable[[], Runtime],
    options: dict[str, Any],
) -> tuple[Run, list[Any], bool]:
    with runtime() as rt:
        speaker, scope = Principal("speaker", authority), options.get("scope", DEFAULT_SCOPE)
        for memory in memories:
            rt.memory.remember(
                memory, evidence=[rt.memory.observe(memory.statement, by=speaker, source="test", scope=scope)]
            )
        run = rt.run(agent, *inputs, **options)
        while asked := [r for r in rt.pending(run_id=run.id) if r.kind in ("promotion", "confirm")]:
            decider = Principal("decider", Authority.OWNER, filter(None, [asked[0].to]))
            if decider.name in asked[0].approvals:
                break
            rt.decide(asked[0].id, by=decider, approve=not asked[0].memories)
            run = rt.resume(agent, run.id)
        return run, effects_of(agent, run), any(grant.memories for grant in rt.why(run.id).grants)


def _difference(first: Run, second: Run, first_effects: list[Any], second_effects: list[Any]) -> str | None:
    shorter, longer = sorted((first, second), key=lambda run: len(run.actions))
    prefix = longer.actions[: len(shorter.actions)] == shorter.actions
    if not prefix or (shorter.status is Status.DONE and shorter.actions != longer.actions):
        return f"the actions were {second.actions} instead of {first.actions}"
    pairs = zip(first_effects, second_effects, strict=False)
    return next((f"an effect got {b!r} instead of {a!r}" for a, b in pairs if a != b), None)
