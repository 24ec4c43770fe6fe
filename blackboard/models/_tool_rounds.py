"""The loop in which a model calls tools until it has an answer. `ctx.llm` and a `Loop` step both run it."""

from collections.abc import Generator, Sequence
from typing import Any, Protocol, TypeVar

from ._dialogue import Dialogue
from ._wire import ToolCall, Turn

Y_co = TypeVar("Y_co", covariant=True)


class Partner(Protocol[Y_co]):
    """The side that talks to the model and runs its tools. It yields whatever its caller waits on."""

    def reply(self, dialogue: Dialogue) -> Generator[Y_co, Any, Turn]:
        """The model's next turn."""

    def results(self, calls: Sequence[ToolCall]) -> Generator[Y_co, Any, list[Turn]]:
        """The result of each call in that turn, in order."""


class TooManyRounds(Exception):
    """The model still called tools when its rounds were used up."""


def converse(dialogue: Dialogue, partner: Partner[Y_co], max_rounds: int) -> Generator[Y_co, Any, Any]:
    """Returns the model's answer. A round is one reply that calls tools."""
    rounds = 0
    while True:
        turn = yield from partner.reply(dialogue)
        if answer := dialogue.take(turn):
            return answer.value
        if not turn.calls:
            continue
        rounds += 1
        if rounds > max_rounds:
            raise TooManyRounds
        for result in (yield from partner.results(turn.calls)):
            dialogue.add(result)
