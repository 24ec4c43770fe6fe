"""Find a quote in what someone wrote, and blank one wherever it stands."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import groupby

_WORD = re.compile(r"[^\W_]+")
# In a prompt, a line break may stand as its two characters.
_BETWEEN_WORDS = r"(?:\\n|[\W_]){1,12}"
# Chinese and Japanese put no space round a word, so their letters join nothing. To fold their case would be slow.
_IN_A_WORD = r"(?-i:[^\W_\u2e80-\ud7ff])"
_FENCE = re.compile(r"\s*(`{3,}|~{3,})")


def own_passages(text: str) -> list[str]:
    """The stretches of a message that it does not mark as quoted, with `>` or a code fence."""
    fence = ""
    lines = []
    for line in text.splitlines():
        mark = _FENCE.match(line)
        lines.append((not (fence or mark or line.lstrip().startswith(">")), line))
        if mark and fence:
            fence = "" if line.strip().startswith(fence) and not line.strip().strip(fence[0]) else fence
        elif mark and mark[1] not in line[mark.end() :]:
            fence = mark[1]
    own = (
        "\n".join(line for _, line in group) for is_own, group in groupby(lines, lambda one: one[0]) if is_own
    )
    return [passage for passage in own if passage.strip()]


def words_of(text: str) -> list[str]:
    return _WORD.findall(text)


def find_quote(quote: str, passages: Sequence[str]) -> str | None:
    """The quote as it really stands there. Case, quotation marks, emphasis and other punctuation may differ."""
    if not (quote := quote.strip()):
        return None
    if any(quote in passage for passage in passages):
        return quote
    pattern = pattern_for([quote])
    return next((found[0] for passage in passages if (found := pattern.search(passage))), None)


def is_in(phrase: str, text: str) -> bool:
    return pattern_for([phrase]).search(text) is not None


def pattern_for(phrases: Iterable[str]) -> re.Pattern[str]:
    """It matches the longest that it can, and never a part of a word."""
    forms = {unicodedata.normalize(form, one) for one in phrases for form in ("NFC", "NFD") if one.strip()}
    patterns = map(_pattern, sorted(forms, key=len, reverse=True))
    return re.compile("|".join(patterns) or "(?!)", re.IGNORECASE)


def _pattern(phrase: str) -> str:
    if not (words := words_of(phrase)):
        return re.escape(phrase.strip())
    # One word alone may be a part of a name such as send_email. Several may stand between marks of emphasis.
    inside_a_word = _IN_A_WORD if words[1:] else f"(?:_|{_IN_A_WORD})"
    before = f"(?:(?<!{inside_a_word})|(?<=\\\\n))" if _is_spaced(words[0][0]) else ""
    after = f"(?!{inside_a_word})" if _is_spaced(words[-1][-1]) else ""
    return before + _BETWEEN_WORDS.join(map(re.escape, words)) + after


def _is_spaced(letter: str) -> bool:
    """Whether its script puts spaces between words."""
    return unicodedata.east_asian_width(letter) != "W"
