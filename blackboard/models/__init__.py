"""Calls to models, their tools, and the conversation between them."""

from ._bridges import background_loop, running_loop, submit, wait_for
from ._dialogue import Dialogue, FinalAnswer, answer_aside, without_format
from ._failures import Rejected, Unavailable
from ._llm import ModelCaller
from ._prompts import has_all_of, history_in, said_by, turns_of
from ._reconsider import is_kept
from ._roles import Model, Models
from ._tool_results import ToolError, brings_words, tool_failed, tool_raised, tool_returned
from ._tool_rounds import TooManyRounds, converse
from ._turns import Slow, Steps, carry_out, carry_out_async
from ._watch import Exchange, Watch
from ._window import Cut, HistoryCut, shortened, summary_turn, without_attachments
from ._wire import History, OnToken, Prompt, Recalled, Reply, ToolCall, Turn, in_brief

__all__ = [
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
    "Slow",
    "Steps",
    "TooManyRounds",
    "ToolCall",
    "ToolError",
    "Turn",
    "Unavailable",
    "Watch",
    "answer_aside",
    "background_loop",
    "brings_words",
    "carry_out",
    "carry_out_async",
    "converse",
    "has_all_of",
    "history_in",
    "in_brief",
    "is_kept",
    "running_loop",
    "said_by",
    "shortened",
    "submit",
    "summary_turn",
    "tool_failed",
    "tool_raised",
    "tool_returned",
    "turns_of",
    "wait_for",
    "without_attachments",
    "without_format",
]
