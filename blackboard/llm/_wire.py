"""One request to a model and its reply, in no provider's dialect."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, runtime_checkable

from ..board import ModelError

Stop = Literal["end", "truncated", "refused", "schema"]


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: str


@dataclass(frozen=True)
class Turn:
    """`native` is an assistant's turn as its provider wrote it, with any reasoning that must be sent back."""

    role: Literal["user", "assistant", "tool"]
    text: str
    calls: tuple[ToolCall, ...] = ()
    call_id: str = ""
    native: Any = None


@dataclass(frozen=True)
class Prompt:
    system: str
    turns: tuple[Turn, ...]
    max_tokens: int
    schema: dict[str, Any] | None = None
    """For the provider to enforce."""
    tools: tuple[dict[str, Any], ...] = ()

    @property
    def text(self) -> str:
        return "\n\n".join(filter(None, [self.system, *(turn.text for turn in self.turns)]))


@dataclass(frozen=True)
class Reply:
    """Token counts are None where the server gave none. `input_tokens` includes the cached ones."""

    turn: Turn
    stop: Stop = "end"
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached: dict[str, int] = field(default_factory=dict)


OnToken = Callable[[str], None] | None


@runtime_checkable
class Provider(Protocol):
    provider: str
    name: str

    def complete(self, prompt: Prompt, timeout: float, on_token: OnToken) -> Reply: ...


class Unavailable(ModelError):
    """A failure that may pass: a rate limit, an overloaded server or a lost connection."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after
