"""Take a forgotten memory's words out of other text and data, and leave the rest as it is."""

import json
from collections.abc import Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from itertools import groupby
from typing import Any

from ..store.records import StoredRecord
from ..store.terms import STOP_WORDS
from ._proposals import quoted, quotes_of
from ._quotes import FORGOTTEN, pattern_for, words_of
from ._results import words_in

_SHORTEST = 3
# Code goes by these, and none holds a person's words.
_STRUCTURE = frozenset(
    {"role", "type", "homes", "unset", "call_id", "error_type", "media_type", "reading", "advice"}
    | {"about", "request", "run", "requester", "giver", "by"}
)


class Blanker:
    def __init__(self, forgotten: Sequence[StoredRecord], kept: Sequence[str]) -> None:
        """`kept` are the statements of other memories, which stay whole where a prompt has them."""
        phrases = [phrase for row in forgotten for phrase in _phrases(row)]
        self._pattern = pattern_for(phrase for phrase in phrases if len(phrase.strip()) >= _SHORTEST)
        own = {row.text for row in forgotten}
        self._kept = [text for text in kept if text not in own and self._pattern.search(text)]

    def text(self, text: str) -> str:
        if whole := next((one for one in self._kept if one in text), None):
            return whole.join(map(self.text, text.split(whole)))
        return self._pattern.sub(FORGOTTEN, text)

    def data(self, data: Any) -> Any:
        """JSON data, with any JSON that its strings hold."""
        if isinstance(data, str):
            return self._string(data)
        if isinstance(data, list | tuple):
            return [self.data(item) for item in data]
        if not isinstance(data, dict):
            return data
        blanked = {name: self._part(name, part) for name, part in data.items()}
        if "native" in data and blanked != data:
            # A provider has signed its own form of the turn, and would refuse it once changed.
            del blanked["native"]
        return blanked

    def _part(self, name: str, part: Any) -> Any:
        if name == "calls" and isinstance(part, list) and all(isinstance(one, list) and one for one in part):
            return [[*names, self.data(arguments)] for *names, arguments in part]
        if name in ("data", "arguments") and isinstance(part, dict):
            is_a_message = part.keys() == {"role", "parts"}
            return (
                self.data(part)
                if is_a_message
                else {field: self.data(value) for field, value in part.items()}
            )
        return part if name in _STRUCTURE else self.data(part)

    def _string(self, text: str) -> str:
        if text.startswith("data:") and ";base64," in text[:200]:
            return text
        if text.startswith(("{", "[")):
            with suppress(ValueError, RecursionError):
                data = json.loads(text)
                blanked = self._part("arguments", data)
                return text if blanked == data else quoted(blanked)
        return self.text(text)


def _phrases(row: StoredRecord) -> list[str]:
    """Its statement, its other fields and its quotes, and the heart of what they share, such as a street."""
    fields = list(words_in(json.loads(row.value or "null")))
    quotes = quotes_of(row)
    shared = (_longest_shared(row.text, quote, row.key or "") for quote in quotes)
    return [row.text, *(one for one in fields if not one.isdigit() or len(one) > 4), *quotes, *shared]


def _longest_shared(statement: str, quote: str, key: str) -> str:
    first, second = (words_of(text.lower()) for text in (statement, quote))
    plain = STOP_WORDS | {*words_of(key), "s", "m"}
    runs = [
        " ".join(words)
        for start, _, size in SequenceMatcher(None, first, second, autojunk=False).get_matching_blocks()
        for is_plain, words in groupby(first[start : start + size], plain.__contains__)
        if not is_plain
    ]
    return max(runs, key=len, default="")
