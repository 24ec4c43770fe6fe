"""Calls to models, their tools, and the conversation between them."""

from . import _anthropic, _chat_completions, _failures, _responses
from ._bridges import background_loop, running_loop, submit, wait_for
from ._dialogue import Answer, Dialogue, is_too_long, turns_of, without_format
from ._failures import Unavailable
from ._llm import ModelCaller
from ._roles import Model, Models
from ._schemas import as_object
from ._tools import Tool, name_for_models, tool_definition, tool_failed, tool_returned, tools_by_name
from ._turns import carry_out, carry_out_async
from ._watch import Exchange, Watch
from ._wire import OnToken, Prompt, Reply, ToolCall, Turn

__all__ = [
    "Answer",
    "Dialogue",
    "Exchange",
    "Model",
    "ModelCaller",
    "Models",
    "OnToken",
    "Prompt",
    "Reply",
    "Tool",
    "ToolCall",
    "Turn",
    "Unavailable",
    "Watch",
    "_anthropic",
    "_chat_completions",
    "_failures",
    "_responses",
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
