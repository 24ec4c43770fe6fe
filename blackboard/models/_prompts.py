"""A prompt as a step writes it, turned into turns."""

from collections.abc import Sequence
from typing import Literal

from ..board import File, Image, InputError, Message, Part, PromptLike
from ._wire import History, Recalled, Turn


def turns_of(prompt: PromptLike) -> list[Turn]:
    """Strings and attachments that stand outside a message are the user's, and neighbours make one turn."""
    turns: list[Turn] = []
    loose: list[Part] = []
    speaker = None
    for item in _items(prompt):
        if isinstance(item, str | Image | File):
            loose.append(item)
            continue
        if not isinstance(item, Message):
            raise InputError(
                f"A prompt is a string, or a list of strings, Image, File and Message, not a {type(item).__name__}. "
                "Turn it into one of those, with render() for advice."
            )
        turns += _turn("user", loose)
        loose = []
        if recalled := Recalled.behind(item):
            turns += recalled.turns
            speaker = recalled.history.speaker
        else:
            turns += _turn(item.role, item.parts, speaker if item.role == "user" else None)
    turns += _turn("user", loose)
    if not turns:
        raise InputError("A prompt must be a non-empty string, or a list with something in it and no None.")
    if turns[-1].role != "user":
        raise InputError(
            "A prompt must end with something from the user. Add a string or a Message.user(...)."
        )
    if any(turn.parts for turn in turns if turn.role == "assistant"):
        raise InputError("No provider takes an attachment in an assistant's message. Put it in a user's.")
    return turns


def history_in(prompt: PromptLike) -> History | None:
    """The reading of a thread from which a prompt's messages come."""
    return next((found.history for item in _items(prompt) if (found := Recalled.behind(item))), None)


def has_all_of(history: History | None, turns: Sequence[Turn]) -> bool:
    """Whether these turns hold a whole conversation, so that a summary of them can stand for it later."""
    return bool(history and history.is_whole and history.turns == [turn for turn in turns if turn.recalled])


def said_by(speaker: str | None, parts: Sequence[Part]) -> list[Part]:
    if speaker is None:
        return list(parts)
    first, *rest = parts
    return [f"[{speaker}] {first}", *rest] if isinstance(first, str) else [f"[{speaker}]", *parts]


def _items(prompt: PromptLike) -> Sequence[object]:
    return prompt if isinstance(prompt, list | tuple) else [prompt]


def _turn(
    role: Literal["user", "assistant"], parts: Sequence[Part], speaker: str | None = None
) -> list[Turn]:
    kept = [part for part in parts if not isinstance(part, str) or part.strip()]
    return [Turn.of(role, said_by(speaker, kept))] if kept else []
