"""Model clients, on the official SDKs."""

from ._dialogue import Answer, Dialogue, is_too_long, turns_of, without_format
from ._errors import Unavailable
from ._loops import background_loop, running_loop, submit, wait_for
from ._models import Model, Models
from ._requests import carry_out, carry_out_async
from ._schemas import as_object
from ._session import Session
from ._tools import Tool, name_for_models, tool_definition, tool_failed, tool_returned, tools_by_name
from ._watch import Exchange, Watch
from ._wire import OnToken, Prompt, Reply, ToolCall, Turn

__all__ = [
    "Answer",
    "Dialogue",
    "Exchange",
    "Model",
    "Models",
    "OnToken",
    "Prompt",
    "Reply",
    "Session",
    "Tool",
    "ToolCall",
    "Turn",
    "Unavailable",
    "Watch",
    "as_object",
    "background_loop",
    "carry_out",
    "carry_out_async",
    "is_too_long",
    "name_for_models",
    "running_loop",
    "submit",
    "tool_definition",
    "tool_failed",
    "tool_returned",
    "tools_by_name",
    "turns_of",
    "wait_for",
    "without_format",
]
