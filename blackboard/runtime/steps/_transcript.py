"""A loop's side of the conversation with a model. Each reply and each tool result is journalled."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ...actions import ActionSpec
from ...board import BlackboardError, StepError
from ...models import Cut, Dialogue, ToolCall, Turn, carry_out, carry_out_async
from .._outcomes import Ending, ModelCallFailed, Waiting
from ..drivers import Attempt, Task
from ..journal import rows
from ._context import StepWatch
from ._functions import raise_unless_it_ran
from ._round import call_tools
from ._toolbox import LoopTools


class MustWait(Exception):
    """A tool call waits for a person, so the loop is left until the run is resumed."""

    def __init__(self, ending: Ending) -> None:
        self.ending = ending


class HandedOver(Exception):
    """Another agent has made the loop's answer."""

    def __init__(self, row: rows.ToolResult) -> None:
        self.row = row


class JournalledPartner:
    """The journal's rows are given first, so a resumed loop takes the same steps as one that never stopped."""

    def __init__(self, tools: LoopTools, deadline: float | None) -> None:
        self._tools = tools
        self._rt = tools.rt
        self._call = tools.call
        self._open = tools.rt.state.current
        self._deadline = deadline
        self._place = 0
        """In the transcript, the last row that was given."""

    def reply(self, dialogue: Dialogue) -> Waiting[Turn]:
        transcript = self._open.transcript
        while True:
            self._place += 1
            if self._place == len(transcript):
                yield from self._ask_model(dialogue)
            row = transcript[self._place]
            if not isinstance(row, rows.TranscriptCut):
                return Turn.from_json(row.content)
            dialogue.apply(Cut(row.target, row.content, row.window, row.attachments, row.newest))

    def results(self, calls: Sequence[ToolCall]) -> Waiting[list[Turn]]:
        replied = self._open.transcript[self._place]
        assert isinstance(replied, rows.Replied)
        if ending := (yield from call_tools(self._tools, calls, replied.first_item)):
            raise MustWait(ending)
        items = range(replied.first_item, replied.first_item + len(calls))
        for row in (self._open.results[item] for item in items):
            if row.answers:
                raise HandedOver(row)
        return [Turn.from_json(self._open.results[item].content) for item in items]

    def next_critique(self) -> rows.Round | None:
        """After an answer: what a critic has said of it, if the loop is to go on."""
        following = self._open.transcript[self._place + 1 : self._place + 2]
        if not (following and isinstance(following[0], rows.Round)):
            return None
        self._place += 1
        return following[0]

    def _ask_model(self, dialogue: Dialogue) -> Waiting[None]:
        """Adds a row to the transcript: the reply, or a cut if the conversation has grown too long."""
        call = self._call
        made: list[rows.Row] = []
        task = yield from self._rt.tasks.wait_for(self._start_request(dialogue, made.append))
        error = task.error
        if isinstance(task.value, Cut):
            facts = {name: value for name, value in vars(task.value).items() if name != "summary"}
            made.append(
                rows.TranscriptCut(node=call.node, step=call.spec.name, content=task.value.summary, **facts)
            )
        elif error is None:
            turn: Turn = task.value
            first_item = self._open.calls_made
            made.append(
                rows.Replied(
                    node=call.node, first_item=first_item, calls=len(turn.calls), content=turn.to_json()
                )
            )
        if made:
            yield from self._rt.journal.commit(*made, even_if_stopped=True)
        raise_unless_it_ran(error)
        if isinstance(error, BlackboardError):
            raise error
        if error:
            raise ModelCallFailed(f"{call.spec.name}'s model call raised {error!r}.") from error

    def _start_request(self, dialogue: Dialogue, keep_cost: Callable[[rows.ModelCall], None]) -> Task:
        rt = self._rt
        call = self._call
        spec = call.spec
        rt.tasks.require_going()
        rt.meter.require("seconds", "tokens", "dollars")
        left = self._deadline and self._deadline - time.monotonic()
        if left is not None and left <= 0:
            raise StepError(f"{spec.name} timed out after {spec.timeout:g} seconds. Raise its timeout=.")
        offered = self._tools.on_offer()
        awaited = rt.tasks.loop is not None

        def prepare(attempt: Attempt) -> Callable[[], Any]:
            watch = StepWatch(rt, call, attempt, keep=keep_cost)
            watch.retried_elsewhere = False
            return partial(carry_out_async if awaited else carry_out, dialogue.next_move(offered, watch))

        request = ActionSpec(name=spec.name, where=spec.where, body=spec.body, timeout=left)
        return rt.tasks.start(Task(request, prepare, awaited, call.advised))
