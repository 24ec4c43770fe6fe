"""Take a forgotten memory's words out of other text and data, and leave the rest as it is."""

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from ..board import FORGOTTEN
from ..store import PROHIBITION
from ..store.records import StoredRecord
from ._prohibitions import ban_in
from ._proposals import quoted
from ._quotes import is_in, pattern_for, words_of
from ._telling_words import phrases_of, values_of

_DOMAIN = re.compile(r"@[\w-]+\.\w")
_MAILBOX = re.compile(r"(?<!\S)\w+(?=@)")
# Code goes by these, and none holds a person's words.
_STRUCTURE = frozenset(
    {"role", "type", "homes", "unset", "call_id", "error_type", "media_type", "reading", "advice"}
    | {"about", "request", "run", "requester", "giver", "by"}
)


class Blanker:
    def __init__(self, phrases: Iterable[str], kept: Sequence[str]) -> None:
        """`kept` are the statements of other memories, which stay whole where a prompt has them."""
        self._phrases = list(phrases)
        self._pattern = pattern_for(self._phrases)
        self._mailboxes = {name.casefold() for one in self._phrases for name in _MAILBOX.findall(one)}
        self._kept = [text for text in kept if self._pattern.search(text)]

    @classmethod
    def of(cls, forgotten: Sequence[StoredRecord], kept: Sequence[StoredRecord]) -> "Blanker":
        own = {row.text for row in forgotten}
        statements = [row.text for row in kept if row.text not in own]
        values = (one for row in forgotten for one in values_of(row))
        telling = [one for one in values if not any(is_in(one, text) for text in statements)]
        phrases = {*telling, *(one for row in forgotten for one in phrases_of(row, kept))}
        tools = {ban.tool for row in forgotten if row.role == PROHIBITION and (ban := ban_in(row))}
        return cls(sorted(phrases - tools), statements)

    def without_single_words(self) -> "Blanker":
        """For a message that the memory does not cite, where a word such as "Monday" may mean something else."""
        return Blanker((one for one in self._phrases if words_of(one)[1:]), self._kept)

    def sparing(self, texts: Sequence[str]) -> "Blanker":
        """For what was written to another person, who has said these things themself."""
        texts = [text for text in texts if self._pattern.search(text)]
        unsaid = (one for one in self._phrases if not any(is_in(one, text) for text in texts))
        return Blanker(unsaid, [*self._kept, *texts])

    def text(self, text: str) -> str:
        if whole := next((one for one in self._kept if one in text), None):
            return whole.join(map(self.text, text.split(whole)))
        return self._pattern.sub(self._blanked, text)

    def _blanked(self, found: re.Match[str]) -> str:
        """To forget bob@here leaves bob@elsewhere whole, which is another address."""
        is_another = _DOMAIN.match(found.string, found.end()) and found[0].casefold() in self._mailboxes
        return found[0] if is_another else FORGOTTEN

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
