"""Make a transcript fit a model's context window. Cuts are rare and large, so that its start can stay cached."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..board import File, Part
from ._wire import ToolCall, Turn

TOKENS_PER_ATTACHMENT = 1500
_TOKENS_PER_TURN = 5
# Its name, its id twice, and the wrapping of both the call and its result.
_TOKENS_PER_CALL = 45
_SHORT = 200
_START = 100
_LEFT_OUT = "(This was left out, to fit the context window.)"
_SHORTENED = " (The rest was left out, to fit the context window.)"
_SUMMARY = "[A summary of what came before this, which no longer fits: {}]"
_WORTH_A_SUMMARY = 50
_NO_SUMMARY = "It could not be summarised."


@dataclass(frozen=True)
class Cut:
    """One making of room. Applied to the same turns, it gives the same result."""

    target: int = 0
    """The tokens to which what may be cut is shortened. With none, half of what it has."""
    summary: str | None = None
    """Stands for the oldest turns, where shortening is not enough."""
    window: int = 0
    """What the window is now taken to hold, if the provider has refused a prompt."""
    attachments: bool = False
    """The provider has refused an attachment, so earlier ones are left out, and nothing else is."""
    newest: bool = False
    """Nothing else was left to cut, so the newest results are halved."""


@dataclass(frozen=True)
class HistoryCut:
    """What a cut did to a thread's turns, for later turns to start from. Each is the number of a record."""

    shortened: int = 0
    summarised: int = 0
    summary: str | None = None
    unattached: int = 0


def estimate(text: str) -> int:
    """In tokens. Three bytes to one is too many for most text, so a window is not overrun."""
    return (len(text) if text.isascii() else len(text.encode(errors="replace"))) // 3 + 1


def size_of(turn: Turn) -> int:
    size = _TOKENS_PER_TURN + estimate(turn.text)
    for call in turn.calls:
        size += _TOKENS_PER_CALL + estimate(call.arguments)
    for part in turn.parts:
        if isinstance(part, File) and part.media_type.startswith("text/"):
            size += len(part.data) // 3
        elif not isinstance(part, str):
            size += TOKENS_PER_ATTACHMENT
    return size


def shortened(turn: Turn) -> Turn:
    """A result, or a call's arguments, with a note in place of each long text."""
    if turn.role == "tool" and (turn.parts or _is_long(turn.text)):
        return replace(turn, text=_start_of(turn.text) + _SHORTENED, parts=())
    if any(_is_long(call.arguments) for call in turn.calls):
        calls = tuple(map(_with_short_arguments, turn.calls))
        return turn if calls == turn.calls else replace(turn, calls=calls, native=None)
    return turn


def _start_of(text: str) -> str:
    """A result often starts with its id. Half an id would mislead, so it ends between words."""
    if len(text) <= _START:
        return text
    return re.sub(r"[^\s,]*$", "", text[: _START + 1]).rstrip()


def _is_long(text: str) -> bool:
    return len(text) > _SHORT


def _with_short_arguments(call: ToolCall) -> ToolCall:
    try:
        given = json.loads(call.arguments).items()
    except (ValueError, AttributeError):
        return replace(call, arguments="{}")
    kept: dict[str, Any] = {}
    for name, value in given:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        kept[name] = _LEFT_OUT if _is_long(text) else value
    return call if kept == dict(given) else replace(call, arguments=json.dumps(kept, ensure_ascii=False))


def without_attachments(turn: Turn) -> Turn:
    def named(part: Part) -> str:
        return (
            part if isinstance(part, str) else f"[{part!r} was left out, since the model could not take it.]"
        )

    if not turn.parts:
        return turn
    return replace(turn, text="\n\n".join(map(named, turn.parts)), parts=())


def summary_turn(summary: str, recalled: int) -> Turn:
    return Turn("user", _SUMMARY.format(summary), recalled=recalled)


class Transcript:
    """A dialogue's turns: the history, then the request, then the rounds since.

    The request and the newest round are never cut. Nor is what a step has put before a thread's turns.
    """

    def __init__(self, turns: Sequence[Turn]) -> None:
        self.turns = list(turns)
        recalled = [n for n, turn in enumerate(turns) if turn.recalled]
        self._history = range(recalled[0], recalled[-1] + 1) if recalled else range(len(turns) - 1)
        self._summary: Turn | None = None
        """The last that was made."""
        self._request_size = len(turns) - self._history.stop

    @property
    def rounds_from(self) -> int:
        return self._history.stop + self._request_size

    @property
    def _rounds(self) -> range:
        newest = next((n for n in range(len(self.turns) - 1, -1, -1) if self.turns[n].role == "assistant"), 0)
        return range(self.rounds_from, max(newest, self.rounds_from))

    @property
    def size(self) -> int:
        return sum(map(size_of, self.turns))

    @property
    def history_size(self) -> int:
        return sum(size_of(self.turns[n]) for n in self._history if self.turns[n].recalled)

    @property
    def cuttable(self) -> int:
        return sum(size_of(self.turns[n]) for n in (*self._history, *self._rounds))

    @property
    def has_a_long_newest_result(self) -> bool:
        newest = self.turns[self._rounds.stop :]
        return any(turn.role == "tool" and (turn.parts or _is_long(turn.text)) for turn in newest)

    @property
    def _unasked(self) -> list[int]:
        """The places of all that the step did not itself put in the prompt."""
        return [n for n, turn in enumerate(self.turns) if turn.recalled or turn.role == "tool"]

    def plan(self, target: int) -> tuple[list[Turn], range]:
        """The turns once shortened, and those that must then still be summarised."""
        turns = list(self.turns)
        size = self.cuttable
        places = [*self._history, *self._rounds]
        for n in places:
            if size <= target and self._starts_something(n):
                break
            turns[n] = shortened(turns[n])
            size += size_of(turns[n]) - size_of(self.turns[n])
        # A little over will do, since a summary loses more and takes a model call.
        if size <= 1.3 * target:
            return turns, range(0)
        history = sum(size_of(turns[n]) for n in self._history)
        # The history may be only an earlier summary, which there is no use in summarising again.
        oldest = self._history if 4 * history > size - target or not self._rounds else self._rounds
        before = size
        stop = oldest.start
        while stop < oldest.stop and not (size <= 0.75 * target and self._starts_something(stop)):
            size -= size_of(turns[stop])
            stop += 1
        is_only_a_summary = stop == oldest.start + 1 and self._summary is turns[oldest.start]
        if before - size < _WORTH_A_SUMMARY or is_only_a_summary:
            return turns, range(0)
        return turns, range(oldest.start, stop)

    def _starts_something(self, n: int) -> bool:
        """A record's turns stay together, and so do a call and its result."""
        turn = self.turns[n]
        if n in self._history:
            return turn.role == "user"
        return turn.role != "tool"

    def apply(self, cut: Cut) -> HistoryCut:
        if cut.attachments:
            return self._leave_out_attachments()
        if cut.newest:
            self._halve_newest()
            return HistoryCut()
        turns, oldest = self.plan(cut.target or self.cuttable // 2)
        changed = (turn.recalled for turn, was in zip(turns, self.turns, strict=True) if turn is not was)
        done = HistoryCut(shortened=max(changed, default=0))
        if oldest:
            through = turns[oldest[-1]].recalled
            self._summary = summary_turn(cut.summary or _NO_SUMMARY, through)
            turns[oldest.start : oldest.stop] = [self._summary]
            if oldest.start in self._history:
                self._history = range(self._history.start, self._history.stop - len(oldest) + 1)
                done = replace(done, summarised=through, summary=cut.summary)
        self.turns = turns
        return done

    def _leave_out_attachments(self) -> HistoryCut:
        last = max((self.turns[n].recalled for n in self._unasked if self.turns[n].parts), default=0)
        for n in self._unasked:
            self.turns[n] = without_attachments(self.turns[n])
        return HistoryCut(unattached=last)

    def _halve_newest(self) -> None:
        for n in range(self._rounds.stop, len(self.turns)):
            if (turn := self.turns[n]).role == "tool" and (turn.parts or _is_long(turn.text)):
                self.turns[n] = replace(turn, text=turn.text[: len(turn.text) // 2] + _SHORTENED, parts=())
