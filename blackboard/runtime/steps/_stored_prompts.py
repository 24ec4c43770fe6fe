"""A loop's prompt in the journal. Its thread has the conversation so far, so only the way to read that is stored."""

from collections.abc import Mapping, Sequence
from itertools import dropwhile
from typing import Any

from ...memory._history import Place, read_again
from ...models import History, Turn, has_all_of
from ._interface import StepRuntime


def place_in_thread(rt: StepRuntime) -> Place:
    assert rt.thread
    return Place(
        rt.journal.scope,
        rt.thread,
        rt.root_id,
        rt.state.start.turn,
        rt.principal.name if rt.principal else None,
    )


def to_store(turns: Sequence[Turn], history: History | None) -> dict[str, Any]:
    """A step that has rearranged the conversation has its version stored in full."""
    places = [n for n, turn in enumerate(turns) if turn.recalled]
    recalled = list(turns[places[0] : places[-1] + 1]) if places else []
    if not (history and history.reading and recalled and history.turns[-len(recalled) :] == recalled):
        return {"turns": [turn.to_json() for turn in turns]}
    marker = Turn("user", "", recalled=1)
    kept = [*turns[: places[0]], marker, *turns[places[-1] + 1 :]]
    stored = {"turns": [turn.to_json() for turn in kept], "reading": history.reading}
    if has_all_of(history, turns):
        return stored | {"whole": True}
    return stored | {"last": len(recalled)}


def from_store(rt: StepRuntime, content: Mapping[str, Any]) -> list[Turn]:
    turns = [Turn.from_json(turn) for turn in content["turns"]]
    if "reading" not in content:
        return turns
    again = rt.journal.read(lambda tx: read_again(tx, place_in_thread(rt), content["reading"])).history.turns
    # If earlier runs have been pruned since, the same number of turns may start in the middle of a round.
    recalled = list(dropwhile(lambda turn: turn.role == "tool", again[-content.get("last", len(again)) :]))
    return [one for turn in turns for one in (recalled if turn.recalled else [turn])]
