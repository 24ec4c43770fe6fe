"""Whether a trusted source names a value. A weak source can then choose among such values, and can add none."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate

# Between two characters of a word, each of these makes one address, path or number of the whole.
_JOINS = frozenset(".@-+~%?&=#:!$*|'\u2019\u2010\u2011\u3002")
_ALWAYS_JOINS = frozenset("/\\@")
_LETTERS = re.compile(r"[^\W_]+")
_LONG_ENOUGH_TO_TELL = 10


@dataclass(frozen=True)
class Passed:
    """The arguments that a model gave to a tool."""

    words: Sequence[str]


@dataclass(frozen=True)
class Returned:
    """A result that may vouch."""

    words: Sequence[str]
    record: str | None
    """None for a constant in the tool's own code."""


def first_to_vouch(value: str, history: Iterable[Passed | Returned]) -> Returned | None:
    """The result that named the value before any model had passed it to a tool. A later one may only be an echo."""
    for event in history:
        if isinstance(event, Passed) and was_passed(value, event.words):
            return None
        if isinstance(event, Returned) and names(value, event.words):
            return event
    return None


def was_passed(value: str, words: Sequence[str]) -> bool:
    """A tool may change case, spacing and punctuation, put its arguments together, or cut one short."""
    wanted = _pieces(value)
    pieces = _pieces(" ".join(words))
    if set(wanted) <= set(pieces):
        return True
    letters = "".join(wanted)
    passed = "".join(pieces)
    if len(letters) >= _LONG_ENOUGH_TO_TELL:
        return letters in passed
    edges = {0, *accumulate(map(len, pieces))}
    return any(passed.startswith(letters, start) and start + len(letters) in edges for start in edges)


def _pieces(text: str) -> list[str]:
    return _LETTERS.findall(unicodedata.normalize("NFKC", text).casefold())


def names(value: str, words: Iterable[str]) -> bool:
    """Whether the value occurs whole in one of these strings."""
    for text in words:
        start = text.find(value)
        while start >= 0:
            if _starts_here(text, start) and _ends_here(text, start + len(value)):
                return True
            start = text.find(value, start + 1)
    return False


def _starts_here(text: str, start: int) -> bool:
    before = text[max(start - 200, 0) : start]
    # A label, as in "to:bob@x.org" or "id=7", is no part of the value. Inside a URL, it is.
    if before.endswith((":", "=")) and re.search(r"(^|[\s,;(\[{])\w+[:=]$", before):
        return True
    # A dot before a name hides a file or makes a domain of it, and a dash makes an option.
    if before.endswith((".", "-", "~", "+")):
        return False
    return not _goes_on(text[start], before[::-1])


def _ends_here(text: str, end: int) -> bool:
    return not _goes_on(text[end - 1], text[end : end + 200])


def _goes_on(edge: str, beyond: str) -> bool:
    """`beyond` is the text next to the value's character `edge`, read away from it."""
    if not beyond:
        return False
    if _is_in_a_word(beyond[0], edge) or beyond[0] in _ALWAYS_JOINS:
        return True
    if beyond[0] == ",":
        return edge.isdigit() and beyond[1:2].isdigit()
    rest = beyond.lstrip("".join(_JOINS))
    return rest != beyond and bool(rest) and (_is_in_a_word(rest[0], edge) or rest[0] in _ALWAYS_JOINS)


def _is_in_a_word(character: str, edge: str) -> bool:
    """Chinese and Japanese put no space round a Latin word."""
    if edge.isascii() and unicodedata.east_asian_width(character) == "W":
        return False
    return (
        character == "_"
        or unicodedata.category(character)[0] in "LNM"
        or unicodedata.category(character) == "Cf"
    )
