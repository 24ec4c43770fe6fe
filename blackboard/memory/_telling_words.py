"""Which words give a memory away, so that forgetting it can blank those and no others."""

import json
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import groupby

from ..board import FORGOTTEN
from ..store.records import StoredRecord
from ..store.terms import STOP_WORDS
from ._proposals import quotes_of
from ._quotes import is_in, pattern_for, words_of
from ._results import words_in

_PLAIN = STOP_WORDS | {"s", "m"}
_SHORTEST = 3


def phrases_of(row: StoredRecord, kept: Sequence[StoredRecord]) -> list[str]:
    """Its statement, its other fields and its quotes. A quote loses the parts that a `kept` memory rests on."""
    stored = words_in(json.loads(row.value or "null"), keys=False)
    fields = [one for one in stored if not one.isdigit() or len(one) > 4]
    pieces = []
    for quote in quotes_of(row):
        theirs = (
            one
            for other in kept
            for one in (*quotes_of(other), *words_of(other.key or ""), *values_of(other))
        )
        inside = [one for one in theirs if is_in(one, quote) and not is_in(quote, one)]
        apart = pattern_for(one for one in inside if not is_in(one, row.text))
        split = (one for part in quote.split(FORGOTTEN) for one in apart.split(part))
        pieces += [one.strip() for one in split if one == quote or not _is_plain(one)]
    return [one for one in (row.text, *fields, *pieces) if len(one.strip()) >= _SHORTEST]


def values_of(row: StoredRecord) -> list[str]:
    """What its statement took from its quotes, such as "12 Quokka Lane", and the names within that.

    One that has no quote stands for its own.
    """
    values = []
    for quote in quotes_of(row) or [row.text]:
        shared = _shared(row.text, quote)
        topic = set(words_of(row.key or ""))
        if shared[1:] and {word.lower() for word in shared[0]} <= topic:
            # "My address is ..." starts with what it is about.
            del shared[0]
        for words in shared:
            names = (" ".join(part) for is_a_name, part in groupby(words, _is_a_name) if is_a_name)
            values += [" ".join(words), *names, *(word for word in words if word.lower() in topic)]
    return [one for one in dict.fromkeys(values) if len(one) >= _SHORTEST]


def shares_a_word(statement: str, quote: str) -> bool:
    return bool(_shared(statement, quote))


def _shared(statement: str, quote: str) -> list[list[str]]:
    words = words_of(statement)
    matcher = SequenceMatcher(None, [one.lower() for one in words], words_of(quote.lower()), autojunk=False)
    return [
        list(part)
        for start, _, size in matcher.get_matching_blocks()
        for is_plain, part in groupby(words[start : start + size], _is_plain)
        if not is_plain
    ]


def _is_plain(text: str) -> bool:
    return _PLAIN.issuperset(words_of(text.lower()))


def _is_a_name(word: str) -> bool:
    return not word.islower()
