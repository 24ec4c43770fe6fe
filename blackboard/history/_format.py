"""All that a replay needs of a run. An exported run is this as JSON, so a change needs a new `format`."""

from dataclasses import dataclass, field
from typing import Any, Literal

from ..board import EffectCall
from ..store.records import StoredRecord


@dataclass
class RecordedReply:
    prompt: list[str] | None
    """Its lines, so that a file is readable and makes small diffs. None if it was not recorded."""
    reply: str
    tool_calls: list[tuple[str, str]] = field(default_factory=list)
    stop: Literal["end", "paused", "truncated", "full", "refused", "schema"] = "end"
    item: int | None = None
    """None for the step's own loop."""
    model: str = ""
    repair: bool = False
    """The prompt only asked the model to mend its last reply."""


@dataclass
class RecordedTool:
    name: str
    result: dict[str, Any]
    ran: bool
    began: bool
    """It was an effect that the gate let through."""
    withdrawn: bool = False


@dataclass
class RecordedRead:
    how: str
    ids: list[str]
    item: int = 0
    messages: dict[str, Any] = field(default_factory=dict)
    """For a read of the thread, each turn as `memory.messages()` gives it."""
    turns: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    """What each of those stands for in a prompt."""
    speaker: str | None = None


@dataclass
class RecordedStep:
    agent: str
    name: str
    outcome: Literal["done", "failed", "refused", "unfinished"]
    at: float
    promotion: bool = False
    complete: bool = True
    """False if its memory reads and its model's tool calls were not recorded."""
    newest_record: int | None = None
    inputs: dict[str, Any] = field(default_factory=dict)
    outputs: dict[str, Any] = field(default_factory=dict)
    error: str | None = None
    model_failed: bool = False
    """A model call raised that error."""
    items: dict[int, list[Any] | None] = field(default_factory=dict)
    """For a fan-out, what each item made, or None if it failed."""
    replies: list[RecordedReply] = field(default_factory=list)
    tools: dict[int, RecordedTool] = field(default_factory=dict)
    reads: list[RecordedRead] = field(default_factory=list)
    limited: list[str] = field(default_factory=list)
    memory: dict[str, tuple[int, float] | None] = field(default_factory=dict)
    """The records that it read or judged, with their authority and confidence then."""
    needed_a_person: list[str] = field(default_factory=list)
    clock: list[float] = field(default_factory=list)
    precedents: dict[int, Any] = field(default_factory=dict)
    """By item, the `Precedents` on which its call was last ruled, as JSON."""
    asleep: bool = False
    """It returned a `Sleep`, from which the run has not woken."""


@dataclass
class RecordedAnswer:
    kind: Literal["promotion", "confirm", "value"]
    step: str
    state: Literal["open", "approved", "denied", "answered", "expired"]
    about: Any
    """The proposed value, or the arguments, or the question. None if that was not recorded."""
    who: list[Any] | None = None
    """Who had to answer. None for a standing yes from before the run."""
    memory: str | None = None
    people: list[str] = field(default_factory=list)
    reason: str = ""
    given: Any = None
    """The value that was sent, or that was approved in place of the proposed one."""


@dataclass
class Recording:
    format: Literal[3]
    agent: str
    run_id: str
    scope: str
    status: str
    ended: bool
    """False if it was waiting or was cut short, so that a replay may go further without diverging."""
    actions: list[str]
    result: list[Any]
    goal: tuple[str | None, str | None]
    most_steps: float | None
    started_by: dict[str, Any]
    inputs: list[dict[str, Any]]
    steps: list[RecordedStep]
    has_model: bool = False
    is_a_rerun: bool = False
    """It then took its steps in another order than a fresh run would, and not all of them."""
    answers: list[RecordedAnswer] = field(default_factory=list)
    memories: dict[str, StoredRecord] = field(default_factory=dict)
    calls_elsewhere: dict[str, EffectCall] = field(default_factory=dict)
    calls_erased: bool = False
    only_memory_counted: bool = False
    """It was made under a release whose floors counted no other source."""
