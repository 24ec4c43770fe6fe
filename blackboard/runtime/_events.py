"""What a run reports as it goes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from ..memory._lessons import Lesson
from ._outcomes import Usage
from .journal.rows import Verdict

if TYPE_CHECKING:
    from ..history import Run


@dataclass(frozen=True)
class Event:
    """The base of all events.

    Attributes:
        run_id: The run that it happened in. A child run has its own. It is empty for a model call outside a run.
    """

    run_id: str


@dataclass(frozen=True)
class RunStarted(Event):
    """A run began, or was resumed.

    Attributes:
        agent: The agent's name.
        parent: For a delegate, or an agent that was called as a tool, the id of the run that started it.
    """

    agent: str
    parent: str | None


@dataclass(frozen=True)
class Planned(Event):
    """The planner made a new plan.

    Attributes:
        steps: The names of its steps, in order.
        cost: What they cost together.
    """

    steps: tuple[str, ...]
    cost: float


@dataclass(frozen=True)
class StepStarted(Event):
    """A step began, or was taken up again.

    Attributes:
        step: Its name.
    """

    step: str


@dataclass(frozen=True)
class StepEnded(Event):
    """A step ended or began to wait, and that is on record.

    Attributes:
        step: Its name.
        outcome: "done", "failed", "refused" if nothing was granted, or "waiting".
        detail: The error, the reason, or what it waits for.
        error_type: The name of the exception's class, if it failed.
    """

    step: str
    outcome: Literal["done", "failed", "refused", "waiting"]
    detail: str = ""
    error_type: str = ""


@dataclass(frozen=True)
class Judged(Event):
    """A promotion gave its verdict on one memory.

    Attributes:
        step: The promotion's name.
        memory: The memory's id, or None if the rule takes none.
        verdict: "granted", "rejected", "escalated" or "denied".
        reason: The rule's or the person's.
    """

    step: str
    memory: str | None
    verdict: Verdict
    reason: str


@dataclass(frozen=True)
class ModelInput(Event):
    """A request is about to go to a model. A listener may return a `Veto`.

    Attributes:
        step: The step that asks, or "learn". Outside a run it may also be "extract", "summarize" or "route".
        provider: Such as "anthropic".
        model: The model's name.
        text: The system text and the whole conversation, with each attachment named in square brackets.
    """

    step: str
    provider: str
    model: str
    text: str


@dataclass(frozen=True)
class Token(Event):
    """A piece of a model's reply has arrived, before any listener has seen the whole. It is sent only in a stream.

    Attributes:
        step: The step that asked.
        text: The piece. For structured output it is a piece of the JSON.
        aside: It is no part of the reply in a conversation: it is from an agent that was called as a tool, or a
            step has asked something for its own use.
    """

    step: str
    text: str
    aside: bool = False


@dataclass(frozen=True)
class ModelRetrying(Event):
    """A request failed, and will be sent again or go to a fallback. Discard the tokens that it had sent.

    Attributes:
        step: The step that asked.
        reason: The error.
        seconds: How long it waits first.
    """

    step: str
    reason: str
    seconds: float


@dataclass(frozen=True)
class ModelOutput(Event):
    """A reply has arrived whole, and the step has not yet been given it. A listener may return a `Veto`.

    Attributes:
        step: The step that asked.
        provider: Such as "anthropic".
        model: The model's name.
        text: The reply, and a line for each tool call in it.
        usage: Its tokens and dollars.
        seconds: How long it took, retries included.
    """

    step: str
    provider: str
    model: str
    text: str
    usage: Usage
    seconds: float


@dataclass(frozen=True)
class ToolCalled(Event):
    """A model has called a tool, which has not run yet.

    Attributes:
        step: The step that offered the tool.
        tool: Its name.
        arguments: As JSON text, just as the model wrote them.
        call_id: The same as in the `ToolReturned` that follows.
    """

    step: str
    tool: str
    arguments: str
    call_id: str


@dataclass(frozen=True)
class ToolReturned(Event):
    """A tool call has its result, which goes back to the model.

    Attributes:
        step: The step that offered the tool.
        tool: Its name.
        text: The result, as the model reads it.
        failed: Whether it is an error or a refusal.
        call_id: The same as in the `ToolCalled` before it.
        error_type: The name of the exception's class, if the tool raised one.
    """

    step: str
    tool: str
    text: str
    failed: bool
    call_id: str
    error_type: str = ""


@dataclass(frozen=True)
class Learned(Lesson, Event):
    """Something came of learning from the requester's message. It comes just before `RunEnded`.

    Attributes:
        added: The new memories.
        replaced: The older ones whose places they took.
        forgotten: Those that were erased.
        uncovered: The effect tools that the new prohibitions do not name.
        requests: The ids of requests to confirm that a rule is lifted.
        dropped: Why each other proposal was not taken.
        error: Why learning failed.
    """


@dataclass(frozen=True)
class RunEnded(Event):
    """The run finished or began to wait. For the run that was streamed, it is the last event.

    Attributes:
        run: What `rt.run` would have returned.
    """

    run: "Run[Any]"


@dataclass(frozen=True)
class Veto:
    """Return one from a listener to make a model call raise `ModelRefused`.

    Attributes:
        reason: It goes into the error's message.
    """

    reason: str


Listener = Callable[[Event], Veto | None]
