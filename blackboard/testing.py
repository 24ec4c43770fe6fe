"""Test doubles and assertions for your own agents."""

import json
import math
import os
import re
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from ._runtime import Runtime, host_of
from ._trials import ADVICE_SOURCE, effects_of, guarded_once, isolated, steps_of
from .actions import STAND_IN, Agent
from .board import (
    DEFAULT_SCOPE,
    LLM,
    Authority,
    EffectCall,
    InputError,
    Message,
    ModelError,
    Principal,
    Remembered,
    validated,
)
from .history import Run, read_recording, replay
from .memory._proposals import Proposal
from .models import ModelCaller, Models, OnToken, Prompt, Reply, ToolCall, Turn, Unavailable
from .runtime._events import Event, Judged
from .runtime._model_events import Reporting
from .runtime._outcomes import Status
from .tools import name_for_models

__all__ = [
    "EffectCall",
    "FakeClock",
    "FakeContext",
    "ScriptedModel",
    "Trial",
    "assert_memory_independent",
    "assert_replays",
    "try_guard",
    "try_promotion",
]


class FakeClock:
    """A clock that moves only when you tell it to. Pass it as `Runtime(clock=...)`, to test expiry and deadlines.

    Args:
        now: The time that it starts at.
    """

    def __init__(self, now: datetime = datetime(2030, 1, 1, tzinfo=UTC)) -> None:
        self.now = now

    def __call__(self) -> datetime:
        return self.now

    def advance(self, by: timedelta | None = None, **units: float) -> None:
        """Move the clock forward.

        Args:
            by: How far.
            units: Or the same as `timedelta`'s arguments, such as `days=31`.
        """
        self.now += (by or timedelta()) + timedelta(**units)


class ScriptedModel:
    """A model for tests. Pass it as `Runtime(llm=...)`.

    Args:
        replies: Given in order. A reply is text, a value of the type that was asked for, JSON data, an exception
            to raise, `ScriptedModel.call(...)`, or a list of such calls to make in one round. A `ConnectionError` or
            a `TimeoutError` stands for an outage, so the next model is tried at once.
            If it is asked whether a requester's later message takes a call back, it says "keep", unless the next
            reply is "keep" or "withdraw". The learner takes the next list of `ScriptedModel.learn(...)`, wherever that
            stands, and learns nothing if there is none.
        respond: Called with each prompt's text once the replies have run out. It returns a reply.

    Attributes:
        prompts: The text of each request so far.
        requests: The same requests in full, each with `.messages`, `.system`, `.settings`, `.tools` and `.max_tokens`.
    """

    provider = "scripted"
    name = "scripted"
    price = (0.0, 0.0)

    def __init__(self, *replies: object, respond: Callable[[str], object] | None = None) -> None:
        self.prompts: list[str] = []
        self.requests: list[Prompt] = []
        self._replies = deque(replies)
        self._respond = respond
        self._lock = threading.Lock()

    @staticmethod
    def call(tool: str, /, **arguments: object) -> object:
        """Make a reply in which the model calls a tool.

        Args:
            tool: The tool's name.
            arguments: What the model passes to it.

        Returns:
            A reply to put in the script.
        """
        return ToolCall("", tool, json.dumps(to_jsonable_python(arguments), ensure_ascii=False))

    @staticmethod
    def learn(value: Remembered, *, quote: str, key: str | None = None) -> object:
        """Make a proposal of the learner's. Its reply to one message is a list of these, which may be empty.

        Args:
            value: What to remember.
            quote: The words of the message that say it.
            key: Its topic. It replaces what was learned under the same key.

        Returns:
            An item for that list.
        """
        return Proposal(value, quote, key)

    @staticmethod
    def forget(key: str, *, quote: str) -> object:
        """Like `learn`, for a proposal to forget what was learned under a key.

        Args:
            key: The key.
            quote: The words of the message that ask for it.

        Returns:
            An item for the learner's list.
        """
        return Proposal(None, quote, key)

    def complete(self, prompt: Prompt, timeout: float, on_token: OnToken) -> Reply:
        """The runtime calls this."""
        text = prompt.text
        with self._lock:
            self.prompts.append(text)
            self.requests.append(prompt)
            if prompt.purpose == "reconsider" and not self._would_decide():
                return Reply(Turn("assistant", "keep"))
            scripted = self._next_for(prompt)
        if not scripted and not self._respond:
            raise ModelError(f"The script has no reply for call {len(self.prompts)}. Add one.")
        turn = _scripted_turn(scripted[0] if scripted or not self._respond else self._respond(text), prompt)
        if on_token:
            for token in re.findall(r"\s*\S+|\s+", turn.text):
                on_token(token)
        return Reply(turn)

    def _next_for(self, prompt: Prompt) -> list[object]:
        """The learner runs beside the reply, so where one script serves both, each passes over the other's."""
        shares_the_script = prompt.purpose == "learn" and prompt.role != "learn"
        for n, reply in enumerate(self._replies):
            is_a_lesson = _is_a_lesson(reply) and (bool(reply) or "items" not in prompt.answer_fields)
            if is_a_lesson == (prompt.purpose == "learn") or prompt.role == "learn":
                del self._replies[n]
                return [reply]
        return [[]] if shares_the_script and not self._respond else []

    def _would_decide(self) -> bool:
        for reply in (one for one in self._replies if not _is_a_lesson(one)):
            return reply in ("keep", "withdraw", {"choice": "keep"}, {"choice": "withdraw"})
        return self._respond is not None


def _is_a_lesson(reply: object) -> bool:
    return isinstance(reply, list) and all(isinstance(one, Proposal) for one in reply)


def _as_changes(proposals: Sequence[Any], kinds: Sequence[str]) -> dict[str, list[Any]]:
    changes = defaultdict(list)
    for one in proposals:
        proposed: dict[str, Any] = {"quote": one.quote, "key": one.key or ""}
        if one.value is None:
            changes["forget"].append(proposed)
        else:
            names = [cls.__name__ for cls in type(one.value).__mro__]
            changes[next((name for name in names if name in kinds), names[0])].append(
                proposed | {"note": one.value}
            )
    return changes


def _scripted_turn(reply: object, prompt: Prompt) -> Turn:
    if isinstance(reply, ConnectionError | TimeoutError):
        raise Unavailable(f"The scripted model is unavailable: {reply!r}.", math.inf)
    if isinstance(reply, BaseException):
        raise reply
    several = list(reply) if isinstance(reply, list | tuple) else [reply]
    if calls := [one for one in several if isinstance(one, ToolCall)]:
        named = (
            ToolCall(f"call_{len(prompt.turns)}_{n}", name_for_models(call.name), call.arguments)
            for n, call in enumerate(calls)
        )
        return Turn("assistant", "".join(one for one in several if isinstance(one, str)), tuple(named))
    if prompt.purpose == "learn" and _is_a_lesson(reply):
        reply = _as_changes(several, prompt.answer_fields)
    elif isinstance(reply, Message) and prompt.as_reply is None:
        reply = reply.text
    elif isinstance(reply, str):
        if "choice" in prompt.answer_fields and not reply.startswith("{"):
            reply = {"choice": reply}
    elif prompt.as_reply:
        reply = prompt.as_reply(reply)
    return Turn("assistant", reply if isinstance(reply, str) else json.dumps(to_jsonable_python(reply)))


@dataclass
class FakeContext:
    """A `Context` for calling an action directly in a test. Its other fields are those of a `Context`.

    Attributes:
        model: What answers calls to `ctx.llm`.
        remembered: Collects what the action remembers.
        events: Collects what a stream would have shown of the action's model and tool calls.
        calls: For a guard: the earlier effect calls that it should find.
    """

    model: ScriptedModel | None = None
    run_id: str = "run_test"
    scope: str = DEFAULT_SCOPE
    principal: Principal | None = None
    idempotency_key: str = "key_test"
    now: datetime = field(default_factory=FakeClock())
    cancelled: bool = False
    remembered: list[Remembered] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    calls: Sequence[EffectCall] = ()

    @property
    def llm(self) -> LLM:
        """Calls go to `model`."""

        def note(event: Event) -> list[object]:
            self.events.append(event)
            return []

        watch = Reporting(self.run_id, "test", note)
        watch.streaming = isinstance(self.model, ScriptedModel)
        return ModelCaller(Models(self.model), watch)

    def remember(self, value: Remembered, **options: Any) -> None:
        """Add the value to `remembered`. Nothing is stored."""
        self.remembered.append(value)


@dataclass(frozen=True)
class Trial:
    """What `try_promotion` or `try_guard` found.

    Attributes:
        outcome: "granted" (for a guard, "allowed"), "escalated" or "rejected". It is "ineligible" if the memory never
            reached the rule.
        reason: Why.
        value: The value that was granted or proposed.
        to: The role that would be asked.
    """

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
    by: Principal | Sequence[Principal] | None = None,
    key: str | None = None,
    **runtime: Any,
) -> Trial:
    """Put one rule, with the floor that it has in `agent`, through the real gate.

    Args:
        agent: The agent that declares it.
        rule: The decorated function.
        values: Its other inputs, and one or more memories. They are written in order, each from a source of its own.
        authority: That of whoever said the memories. Each has a speaker of its own, unless `by` is given.
        confidence: Of each memory.
        by: Who said them all, or a list with who said each.
        key: The key that they are remembered under.
        runtime: Other options for the `Runtime`, such as `services=`.
    """
    if wrong := [value for value in values if not isinstance(value, BaseModel)]:
        raise InputError(
            f"Pass each memory and input by itself, not in a {type(wrong[0]).__name__}: `*claims`."
        )
    memories = [value for value in values if isinstance(value, Remembered)]
    judged = list[Event]()
    if by is None:
        by = [Principal(f"speaker {n + 1}" if n else "speaker", authority) for n in range(len(memories))]
    speakers = [by] * len(memories) if isinstance(by, Principal) else list(by)
    if len(speakers) != len(memories):
        raise InputError(
            f"by= has {len(speakers)} speakers for {len(memories)} memories. Give one each, or one for all."
        )
    with Runtime(listeners=[judged.append], **runtime) as rt:
        for n, (memory, speaker) in enumerate(zip(memories, speakers, strict=True)):
            said = rt.memory.observe(memory.statement, by=speaker, source=f"test {n + 1}" if n else "test")
            rt.memory.remember(memory, evidence=[said], confidence=confidence, key=key)
        run, cls = isolated(rt, agent, rule, [value for value in values if not isinstance(value, Remembered)])
        verdicts = [event for event in judged if isinstance(event, Judged)]
        if not verdicts:
            return Trial("ineligible", _why_ineligible(memories, speakers, confidence, key))
        request = next(iter(rt.pending()), None)
        value = validated(cls, request.value, with_classes=True) if request else run.result
        return Trial(verdicts[-1].verdict, verdicts[-1].reason, value, request.to if request else None)


def _why_ineligible(
    memories: Sequence[Remembered], speakers: Sequence[Principal], confidence: float, key: str | None
) -> str:
    given = ", ".join(
        f"{type(memory).__name__} at {speaker.authority.name}"
        for memory, speaker in zip(memories, speakers, strict=True)
    )
    keyed = "no key=" if key is None else f"key={key!r}"
    return (
        f"it is under the floor, or not of the rule's type or key. You gave {given or 'no memory'}, with confidence "
        f"{confidence:g} and {keyed}"
    )


def try_guard(
    agent: Agent,
    guard: Callable[..., Any],
    *values: BaseModel,
    arguments: Mapping[str, Any],
    authority: Authority = Authority.OWNER,
    advice: Authority | None = None,
    sources: Mapping[str, Authority] | None = None,
    calls: Sequence[EffectCall] = (),
    llm: Any = None,
    **runtime: Any,
) -> Trial:
    """Put one call before one guard, through the real gate. The tool or action itself does not run.

    Args:
        agent: Its promotions judge the memories.
        guard: The decorated function.
        values: Memories, and whatever else the guard and those promotions take from the board.
        arguments: The call's, by name.
        authority: That of whoever said the memories.
        advice: The authority of some advice that the model has read, to try the guard's floor.
        sources: What the model has read: each text, with its authority. A trusted one can vouch for a value.
        calls: The conversation's earlier effect calls, for a guard that reads `ctx.calls`.
        llm: A model, if the guard or a promotion calls one.
        runtime: Other options for the `Runtime`, such as `services=`.
    """
    caller = ScriptedModel(ScriptedModel.call(STAND_IN), "Done.")
    models = llm if isinstance(llm, dict) else {"default": llm or ScriptedModel()}
    with Runtime(llm=models | {STAND_IN: caller}, **runtime) as rt:
        for memory in (value for value in values if isinstance(value, Remembered)):
            said = rt.memory.observe(memory.statement, by=Principal("speaker", authority), source="test")
            rt.memory.remember(memory, evidence=[said])
        read = {**({} if advice is None else {"Some advice.": advice}), **(sources or {})}
        for text, level in read.items():
            rt.memory.observe(text, by=Principal("adviser", level), source=ADVICE_SOURCE)
        inputs = [value for value in values if not isinstance(value, Remembered)]
        outcome, reason = guarded_once(rt, agent, guard, inputs, arguments, calls, STAND_IN)
        return Trial(outcome, reason, to=rt.pending()[0].to if outcome == "escalated" else None)


def assert_replays(
    agent: Agent,
    path: str | os.PathLike[str],
    *,
    services: Iterable[object] | Mapping[Any, object] = (),
    recorded: Sequence[str] = (),
) -> None:
    """Run the agent against an exported run, with no model, no database and no effects.

    Args:
        agent: The run's agent, with today's code.
        path: A file from `rt.export_run` or `blackboard export`.
        services: For the steps that are no effects, which really run.
        recorded: The names of actions and tools that should give their recorded results instead of running.

    Raises:
        AssertionError: It took other steps or made another result. A changed prompt is shown as a diff.
        InputError: The file is not an exported run of this agent.
    """
    recording = read_recording(Path(path))
    with Runtime(services=services) as rt:
        graph = host_of(rt).graph(agent)
        if recording.agent != graph.name:
            raise InputError(
                f"{path} is a run of {recording.agent!r}, not of {graph.name!r}. Pass that agent."
            )
        replayed = replay(host_of(rt), graph, recording, (), recorded, None)
    if not replayed.same:
        raise AssertionError(
            f"{path}: {replayed}\nIf the change is meant, run the agent and export it again."
        )


def assert_memory_independent(
    agent: Agent,
    *inputs: BaseModel,
    memories: Iterable[Remembered],
    runtime: Callable[[], Runtime] = Runtime,
    **options: Any,
) -> None:
    """Check that memory which nobody approved does not change which way an agent goes.

    It runs the agent with no memory, and then with each memory and with all of them, at every authority. Each
    `confirm=` step is approved if no advice is behind it, and every other request is denied.

    Args:
        agent: The agent to run.
        inputs: The values that the board starts with.
        memories: The memories to try.
        runtime: Makes a fresh `Runtime` for each run. The steps really run, so give it fake services.
        options: As for `rt.run`.

    Raises:
        AssertionError: A run in which no memory backed a grant went another way, or gave an effect other arguments.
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
            if not granted and (difference := _difference(agent, baseline, run, effects, acted)):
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
        speaker = Principal("speaker", authority)
        scope = options.get("scope", DEFAULT_SCOPE)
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
        return (
            run,
            effects_of(agent, run),
            any(not memory.source for grant in rt.why(run.id).grants for memory in grant.memories),
        )


def _difference(
    agent: Agent, first: Run, second: Run, first_effects: list[Any], second_effects: list[Any]
) -> str | None:
    ways = sorted(
        ((steps_of(agent, run), run.status) for run in (first, second)), key=lambda way: len(way[0])
    )
    (shorter, status), (longer, _) = ways
    if longer[: len(shorter)] != shorter or (status is Status.DONE and shorter != longer):
        return f"the actions were {second.actions} instead of {first.actions}"
    pairs = zip(first_effects, second_effects, strict=False)
    return next((f"an effect got {b!r} instead of {a!r}" for a, b in pairs if a != b), None)
