"""Calls to models, their tools, and the conversation between them."""

from ._bridges import background_loop, running_loop, submit, wait_for
from ._dialogue import Dialogue, FinalAnswer, answer_aside, without_format
from ._failures import Rejected, Unavailable
from ._llm import ModelCaller
from ._prompts import has_all_of, history_in, said_by, turns_of
from ._reconsider import is_kept
from ._roles import Model, Models
from ._schemas import as_object
from ._tool_results import ToolError, brings_words, tool_failed, tool_raised, tool_returned
from ._tool_rounds import TooManyRounds, converse
from ._tools import (
    BadArguments,
    Tool,
    arguments_model,
    as_json,
    name_for_models,
    tools_by_name,
    undeclared_tool,
    values_of,
)
from ._turns import Steps, carry_out, carry_out_async
from ._watch import Exchange, Watch
from ._window import Cut, HistoryCut, shortened, summary_turn, without_attachments
from ._wire import History, OnToken, Prompt, Recalled, Reply, ToolCall, Turn, in_brief

__all__ = [
    "BadArguments",
    "Cut",
    "Dialogue",
    "Exchange",
    "FinalAnswer",
    "History",
    "HistoryCut",
    "Model",
    "ModelCaller",
    "Models",
    "OnToken",
    "Prompt",
    "Recalled",
    "Rejected",
    "Reply",
    "Steps",
    "TooManyRounds",
    "Tool",
    "ToolCall",
    "ToolError",
    "Turn",
    "Unavailable",
    "Watch",
    "answer_aside",
    "arguments_model",
    "as_json",
    "as_object",
    "background_loop",
    "brings_words",
    "carry_out",
    "carry_out_async",
    "converse",
    "has_all_of",
    "history_in",
    "in_brief",
    "is_kept",
    "name_for_models",
    "running_loop",
    "said_by",
    "shortened",
    "submit",
    "summary_turn",
    "tool_failed",
    "tool_raised",
    "tool_returned",
    "tools_by_name",
    "turns_of",
    "undeclared_tool",
    "values_of",
    "wait_for",
    "without_attachments",
    "without_format",
]
