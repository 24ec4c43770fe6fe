"""Many open models write their thinking into the reply, between tags. It is no part of the answer."""

import json
import re
from collections.abc import Callable

_OPENING = re.compile(r"\s*<(think|thinking)>")
# Where the chat template wrote the opening tag, the reply has only this. Not one that is quoted, or in mid-sentence.
_LONE_CLOSING = re.compile(r"""(?<![`'" ])</think>|(?<= )</think>(?! [a-z]|[.,])""")
_CODE = re.compile(
    r"^[ \t]*(`{3,}|~{3,})[^\n`]*\n.*?(?:^[ \t]*\1|\Z)|(`+)[^`\n]+\2", re.DOTALL | re.MULTILINE
)
_LONGEST_OPENING = "<thinking>"


def without_thinking(text: str) -> str:
    if not _OPENING.match(text):
        lone = _LONE_CLOSING.search(_without_code(text))
        if lone is None or "<think>" in text[: lone.start()] or _is_json(text):
            return text
        text = text[lone.end() :].lstrip()
    while opening := _OPENING.match(text):
        closing = f"</{opening[1]}>"
        # Thinking may leave a fence open, and its closing tag then only seems to be code.
        place = _without_code(text).find(closing)
        text = text[max(place, 0) :].partition(closing)[2].lstrip()
    return text


def _without_code(text: str) -> str:
    """The text at the same length, with fenced and inline code blanked out. A tag there is part of an example."""
    return _CODE.sub(lambda code: "`" * len(code[0]), text)


def _is_json(text: str) -> bool:
    try:
        json.loads(text.strip().removeprefix("```json").strip("`"))
    except (ValueError, RecursionError):
        return False
    return True


class AnswerOnly:
    """Passes a reply's pieces on, apart from the thinking that it opens with."""

    def __init__(self, on_token: Callable[[str], None]) -> None:
        self._on_token = on_token
        self._held: str | None = ""

    def __call__(self, piece: str) -> None:
        if self._held is not None:
            self._held += piece
            piece = without_thinking(self._held) if _OPENING.match(self._held) else self._held
            start = piece.lstrip()
            if _LONGEST_OPENING.startswith(start) or "<think>".startswith(start):
                return
            self._held = None
        if piece:
            self._on_token(piece)
