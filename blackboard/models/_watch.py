"""What the caller of a model is told as the call goes on."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..board import PromptLike
from ..tools import Tool
from ._window import HistoryCut
from ._wire import Purpose, Stop, ToolCall, Turn

LONGEST_CALL = 600.0


@dataclass(frozen=True)
class Exchange:
    """One request and its reply. `sent` is what this request added to the conversation."""

    provider: str
    model: str
    sent: str
    reply: str
    input_tokens: int
    output_tokens: int
    dollars: float | None
    seconds: float
    turn: Turn
    stop: Stop
    repair: bool
    """It asked the model to mend a reply that could not be used."""
    purpose: Purpose


class Watch:
    """A hold on model calls. This one ignores them. Any method may raise to end the call."""

    streaming = False
    retried_elsewhere = False

    def seconds_left(self) -> float:
        return LONGEST_CALL

    def sending(self, provider: str, model: str, text: str) -> None: ...
    def token(self, text: str) -> None: ...
    def received(self, done: Exchange) -> None: ...
    def retrying(self, reason: str, seconds: float) -> None: ...
    def calling(self, tool: str, call: ToolCall) -> None: ...
    def returned(self, tool: str, result: Turn) -> None: ...

    def asking(self, prompt: PromptLike, for_text: bool) -> None:
        """A call of `ctx.llm` begins."""

    def made_room(self, cut: HistoryCut) -> None:
        """A whole conversation was in the prompt, and has been cut."""

    def refusal(self, tool: Tool, arguments: Mapping[str, Any]) -> str | None:
        """Why a tool must not be called with these arguments, if it must not."""
        return None

    def ran(
        self, tool: Tool, arguments: Mapping[str, Any], result: Turn, error: Exception | None
    ) -> None: ...
