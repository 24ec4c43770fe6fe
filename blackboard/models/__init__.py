"""Calls to models, their tools, and the conversation between them."""

from . import _anthropic, _chat_completions, _failures, _responses
from ._bridges import background_loop, running_loop, submit, wait_for
from ._dialogue import Dialogue, FinalAnswer, is_too_long, turns_of, without_format
from ._failures import Unavailable
from ._llm import ModelCaller
from ._roles import Model, Models
from ._schemas import as_object
from ._tool_rounds import TooManyRounds, converse
from ._tools import (
    BadArguments,
    Tool,
    ToolError,
    arguments_model,
    as_json,
    brings_words,
    name_for_models,
    tool_failed,
    tool_raised,
    tool_returned,
    tools_by_name,
    undeclared_tool,
)
from ._turns import carry_out, carry_out_async
from ._watch import Exchange, Watch
from ._wire import OnToken, Prompt, Reply, ToolCall, Turn

__all__ = [
    "BadArguments",
    "Dialogue",
    "Exchange",
    "FinalAnswer",
    "Model",
    "ModelCaller",
    "Models",
    "OnToken",
    "Prompt",
    "Reply",
    "TooManyRounds",
    "Tool",
    "ToolCall",
    "ToolError",
    "Turn",
    "Unavailable",
    "Watch",
    "_anthropic",
    "_chat_completions",
    "_failures",
    "_responses",
    "arguments_model",
    "as_json",
    "as_object",
    "background_loop",
    "brings_words",
    "carry_out",
    "carry_out_async",
    "converse",
    "is_too_long",
    "name_for_models",
    "running_loop",
    "submit",
    "tool_failed",
    "tool_raised",
    "tool_returned",
    "tools_by_name",
    "turns_of",
    "undeclared_tool",
    "wait_for",
    "without_format",
]
