"""One request to a model and its reply, in no provider's dialect."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, Literal, Protocol, runtime_checkable

from ..board import Message, Part, Settings, attachment

Purpose = Literal["step", "summary", "reconsider", "learn"]
"""Whether the step asked for a request, or the framework did: to make room, to take a call back, or to learn."""
Stop = Literal["end", "paused", "truncated", "full", "refused", "schema"]
"""Why a reply ended. "full" is the context window, and "paused" asks to be sent back so that the model goes on."""


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: str


@dataclass(frozen=True)
class Turn:
    role: Literal["user", "assistant", "tool"]
    text: str
    calls: tuple[ToolCall, ...] = ()
    call_id: str = ""
    native: Any = None
    """An assistant's turn as its provider wrote it, with any reasoning and signatures. It goes back unchanged."""
    parts: tuple[Part, ...] = ()
    """For a turn with attachments: those and its strings, in order."""
    failed: bool = False
    """For a tool's result: it is an error or a refusal."""
    error_type: str = ""
    """For a tool's result: the class of the exception that it raised."""
    model: int = 0
    """For an assistant's turn: the place, among a model and its fallbacks, of the one that wrote it."""
    repair: bool = False
    """For a user's turn: the framework wrote it, to have the model mend a reply that could not be used."""
    recalled: int = 0
    """For an earlier turn of the conversation: the number of the record that it comes from."""

    @classmethod
    def of(cls, role: Literal["user", "assistant", "tool"], parts: list[Part], **more: Any) -> "Turn":
        """Its `text` names each attachment, for events, the journal and estimates."""
        plain = all(isinstance(part, str) for part in parts)
        text = "\n\n".join(part if isinstance(part, str) else f"[{part!r}]" for part in parts)
        return cls(role, text, parts=() if plain else tuple(parts), **more)

    def to_json(self) -> dict[str, Any]:
        parts = [part if isinstance(part, str) else part.model_dump(mode="json") for part in self.parts]
        data = vars(self) | {"calls": [list(vars(call).values()) for call in self.calls], "parts": parts}
        return {name: value for name, value in data.items() if value or name == "text"}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Turn":
        parts = tuple(part if isinstance(part, str) else attachment(**part) for part in data.get("parts", ()))
        fields: dict[str, Any] = {
            "calls": tuple(ToolCall(*call) for call in data.get("calls", ())),
            "parts": parts,
        }
        return cls(**data | fields)

    @property
    def content(self) -> tuple[Part, ...]:
        return self.parts or (self.text,)


@dataclass(frozen=True)
class Recalled:
    """What a `Message` from a thread stands for in a prompt."""

    parts: tuple[Part, ...]
    """The message's own. If they have been changed, it stands only for those."""
    turns: tuple[Turn, ...]
    history: "History"

    def attach_to(self, message: Message) -> Message:
        object.__setattr__(message, "__recalled__", self)
        return message

    @staticmethod
    def behind(message: object) -> "Recalled | None":
        found: Recalled | None = getattr(message, "__recalled__", None)
        if found and isinstance(message, Message) and tuple(message.parts) == found.parts:
            return found
        return None


@dataclass(frozen=True)
class History:
    """One reading of a thread."""

    turns: list[Turn]
    speaker: str | None
    """The name to put before the message that follows, where several people speak."""
    reading: dict[str, Any] | None
    """What it takes to read the same again. None in a replay."""
    is_whole: bool = False
    """No limit has left out its start."""


def in_brief(system: str | None, turns: Iterable[Turn]) -> str:
    """A prompt as it is journalled. The conversation so far is stored in its thread, and only named here."""
    texts = [system]
    for is_recalled, group in groupby(turns, lambda turn: bool(turn.recalled)):
        texts += ["(The conversation so far.)"] if is_recalled else [turn.text for turn in group]
    return "\n\n".join(filter(None, texts))


@dataclass(frozen=True)
class Prompt:
    """One request, as a model gets it.

    Attributes:
        system: The system text.
        turns: Everything said so far, tool calls and their results included.
        max_tokens: The limit on the reply, or None to leave it to the server.
        schema: The JSON schema for the provider to enforce, if any.
        tools: The name, description and parameters of each tool on offer.
        settings: The model's own, overridden by the call's.
        purpose: "step", unless the framework itself asks.
        role: The one that was asked for.
    """

    system: str
    turns: tuple[Turn, ...]
    max_tokens: int | None
    schema: dict[str, Any] | None = None
    tools: tuple[dict[str, Any], ...] = ()
    settings: Settings = field(default_factory=Settings)
    as_reply: Callable[[Any], Any] | None = field(default=None, repr=False, compare=False)
    """Turns a value of the wanted type into the JSON data that a model would give for it."""
    answer_fields: tuple[str, ...] = ()
    """The keys of the JSON object that is asked for, if one is."""
    purpose: Purpose = "step"
    role: str = "default"

    @property
    def text(self) -> str:
        """The system text and every turn, as one string."""
        return "\n\n".join(filter(None, [self.system, *(turn.text for turn in self.turns)]))

    @property
    def asks_for_a_repair(self) -> bool:
        return self.turns[-1].repair

    @property
    def messages(self) -> list[Message]:
        """The user's and the assistant's turns, with their attachments, and without the tool calls."""
        return [
            Message(role=t.role, parts=list(t.content)) for t in self.turns if t.role != "tool" and t.text
        ]


@dataclass(frozen=True)
class Reply:
    """The counts and the price are None where the server gave none. `input_tokens` includes the cached ones."""

    turn: Turn
    stop: Stop = "end"
    input_tokens: int | None = None
    output_tokens: int | None = None
    dollars: float | None = None
    explanation: str = ""
    """What the provider said of a refusal."""


OnToken = Callable[[str], None] | None


@runtime_checkable
class Provider(Protocol):
    """Turns one `Prompt` into one `Reply`. It may also have `acomplete`, and a `check(prompt)` that raises early."""

    provider: str
    name: str

    def complete(self, prompt: Prompt, timeout: float, on_token: OnToken) -> Reply: ...
