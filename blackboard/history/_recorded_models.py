"""A model that gives recorded replies, and only to the prompts that got them."""

import difflib
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn

from ..board import ModelError
from ..models import Models, OnToken, Prompt, Reply, ToolCall, Turn, in_brief, without_format
from ..tools import name_for_models
from ._format import RecordedReply

_PLAYED = "played"


@dataclass(frozen=True)
class NoAnswer:
    reason: str
    diff: str = ""
    changed: bool = False
    """The run got this far, and asked or did something else."""
    unrecorded: bool = False
    """The run may well have done the same. What it did was not recorded."""


def diff(before: str, after: str) -> str:
    lines = difflib.unified_diff(before.split("\n"), after.split("\n"), "recorded", "today", lineterm="")
    return "\n".join(lines)


class Replies:
    """The model replies that one step recorded. Each is given out once."""

    def __init__(
        self,
        recorded: list[RecordedReply],
        stop: Callable[[NoAnswer], NoReturn],
        model_error: str | None = None,
        complete: bool = True,
    ) -> None:
        self._left = list(recorded)
        self._stop = stop
        self._error = model_error
        self._complete = complete
        self._chain = max(len({one.model for one in recorded if one.model}), 1)

    def models(self, item: int | None) -> Models:
        return Models([_RecordedModel(self, item)] * self._chain)

    def reply_to(self, prompt: Prompt, item: int | None) -> Reply:
        played = [n for n, turn in enumerate(prompt.turns) if _PLAYED in (turn.native or ())]
        added = (
            "\n\n".join(turn.text for turn in prompt.turns[played[-1] + 1 :])
            if played
            else in_brief(prompt.system, prompt.turns)
        )
        sent = without_format(added)
        mine = [one for one in self._left if one.item == item]
        if prompt.tools and not self._complete:
            self._stop(
                NoAnswer("the release that ran it did not record the model's tool calls", unrecorded=True)
            )
        # What asks for a repair, or follows a move to a fallback, is the runtime's own wording.
        repairs = mine and mine[0].repair and (prompt.asks_for_a_repair or _text(mine[0]) == "")
        found = next(
            (one for one in (*mine, *self._left) if _text(one) == sent), mine[0] if repairs else None
        )
        if found is None:
            self._miss(sent, mine or self._left)
        self._left.remove(found)
        calls = tuple(
            ToolCall(f"call_{n}", name_for_models(name), arguments)
            for n, (name, arguments) in enumerate(found.tool_calls)
        )
        return Reply(Turn("assistant", found.reply, calls, native=[_PLAYED]), found.stop)

    def _miss(self, sent: str, left: list[RecordedReply]) -> NoReturn:
        if not left and self._error:
            raise ModelError(self._error)
        if not left:
            self._stop(NoAnswer("it asks the model something that the run did not", diff("", sent)))
        if (before := _text(left[0])) is None:
            self._stop(NoAnswer("the words of its model call were not recorded", unrecorded=True))
        self._stop(NoAnswer("its prompt has changed", diff(before, sent), changed=True))


def _text(reply: RecordedReply) -> str | None:
    if reply.prompt is None:
        return None
    return without_format("\n".join(reply.prompt))


class _RecordedModel:
    provider = "replay"
    name = "replay"
    price = (0.0, 0.0)
    context_window = math.inf

    def __init__(self, replies: Replies, item: int | None) -> None:
        self._replies = replies
        self._item = item

    def complete(self, prompt: Prompt, timeout: float, on_token: OnToken) -> Reply:
        return self._replies.reply_to(prompt, self._item)
