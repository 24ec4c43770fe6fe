"""Text to index terms. Queries go through the same function, so no query text reaches a query language."""

import hashlib
import threading
import unicodedata
from functools import cache, lru_cache
from itertools import pairwise
from types import SimpleNamespace
from typing import Any, Literal

import Stemmer

Shelf = Literal["observations", "memories", "hidden"]
"""Each scope's index has these three parts, so that a search among memories reads no observations."""

PREFIX = 8
"""Each term starts with this much of its part's name, so that a search never reads another scope's records."""
_LONGEST_WORD = 40
_MOST_KNOWN = 200_000
# Lower case for ASCII letters, and a space for the rest of ASCII, apart from digits and the apostrophe.
_SPLIT_AT_ASCII = bytes(
    ord(char.lower()) if char.isascii() and char.isalnum() else n if n > 127 or char == "'" else ord(" ")
    for n, char in enumerate(map(chr, range(256)))
)
# Unicode does not decompose these letters, but people type them as the plain ones.
_PLAIN_LETTERS = str.maketrans(
    {"\u0131": "i", "ø": "o", "ł": "l", "đ": "d", "æ": "ae", "œ": "oe", "\u0671": "\u0627"}
    | dict.fromkeys("\u2019\u02bc\u05f3", "'")
    | {"\u200b": " ", "\u0640": ""}
)
_ENGLISH_ENDINGS = frozenset({"s", "d", "m", "ll", "re", "ve"})
_COMMON = (
    "a about after all also am an and any are as at be been before being but by can could did do does for from "
    "had has have he her hers him his how i if in into is it its me my of on or our she should so than that the "
    "their them then there these they this those to us was we were what when where which who whom whose why "
    "will with would you your"
)
STOP_WORDS = frozenset(_COMMON.split())
# The stemmer only trims endings.
_IRREGULAR_FORMS = (
    "begin:began,begun break:broke,broken bring:brought build:built buy:bought child:children choose:chose,chosen "
    "come:came drive:drove,driven eat:ate,eaten fall:fell,fallen feel:felt find:found fly:flew,flown "
    "forget:forgot,forgotten get:got,gotten give:gave,given go:went,gone grow:grew,grown hear:heard hold:held "
    "keep:kept know:knew,known lose:lost make:made meet:met pay:paid run:ran say:said see:saw,seen sell:sold "
    "send:sent speak:spoke,spoken spend:spent take:took,taken teach:taught tell:told think:thought win:won "
    "write:wrote,written"
)
_BASE_FORM = {
    form: entry.partition(":")[0]
    for entry in _IRREGULAR_FORMS.split()
    for form in entry.partition(":")[2].split(",")
}
_STEMMER = Stemmer.Stemmer("english", 0)
_STEMMING = threading.Lock()


def terms(text: str) -> str:
    """What is indexed for a text, with a space between terms."""
    pieces = text.encode(errors="replace").translate(_SPLIT_AT_ASCII).split()
    return " ".join(filter(None, map(_KNOWN.__getitem__, pieces)))


def query_words(query: str) -> list[str]:
    """Folded, but not stemmed."""
    pieces = query.encode(errors="replace").translate(_SPLIT_AT_ASCII).split()
    return [word for piece in pieces for word in _words(piece, query=True)]


def query_terms(words: list[str]) -> list[str]:
    """Words such as "the" are left out, unless there are no others."""
    return list(dict.fromkeys(map(_stem, [word for word in words if word not in STOP_WORDS] or words)))


@lru_cache(maxsize=4096)
def part(scope: str, shelf: Shelf) -> str:
    """Names one part of the index, without giving away its scope."""
    return hashlib.sha256(f"{shelf} {scope}".encode()).hexdigest()[:24]


def shelf_of(type: str | None, hidden: bool) -> Shelf:
    if hidden:
        return "hidden"
    return "observations" if type is None else "memories"


def indexed(text: str, scope: str, shelf: Shelf) -> dict[str, Any]:
    """A record's `terms` and `length` columns."""
    if not (found := terms(text)):
        return {"terms": "", "length": 0}
    start = part(scope, shelf)[:PREFIX]
    return {"terms": start + found.replace(" ", " " + start), "length": found.count(" ") + 1}


class _Known(dict[bytes, str]):
    """The terms of each piece of text seen so far, since most words come up again and again."""

    def __missing__(self, piece: bytes) -> str:
        found = " ".join(map(_stem, _words(piece, query=False)))
        if len(self) >= _MOST_KNOWN:
            self.clear()
        if len(piece) <= _LONGEST_WORD:
            self[piece] = found
        return found


_KNOWN = _Known()


def _words(piece: bytes, *, query: bool) -> list[str]:
    if piece.isalnum():
        return [piece[:_LONGEST_WORD].decode()]
    if piece.isascii():
        return _around_apostrophes(piece.decode())
    patterns = _patterns()
    found = list[str]()
    for run, word in patterns.word.findall(_folded(piece.decode())):
        if word:
            found += _around_apostrophes(word)
        else:
            # With no spaces to go by, each letter is indexed alone and with the next. A query uses the pairs.
            letters = patterns.letter.findall(run)
            pairs = [first + second for first, second in pairwise(letters)]
            found += (one[:_LONGEST_WORD] for one in ((pairs or letters) if query else [*letters, *pairs]))
    return found


def _folded(text: str) -> str:
    """Unicode's caseless form, less the marks that writers may leave out, such as accents and Arabic vowels."""
    patterns = _patterns()
    text = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold())
    text = patterns.optional.sub("", text.translate(_PLAIN_LETTERS))
    text = patterns.digit.sub(lambda digit: str(unicodedata.decimal(digit[0], digit[0])), text)
    return unicodedata.normalize("NFC", text)


def _around_apostrophes(word: str) -> list[str]:
    """`Ann's` is `ann`, and `don't` is `dont`. `l'hôpital` is both `lhopital` and `hopital`."""
    parts = [one[:_LONGEST_WORD] for one in word.split("'") if one]
    if len(parts) > 1 and parts[-1] in _ENGLISH_ENDINGS:
        parts.pop()
    if len(parts) < 2:
        return parts
    whole = "".join(parts)[:_LONGEST_WORD]
    if parts[-1] == "t":
        return [whole]
    return [whole, *(one for one in parts if len(one) > 1)]


@cache
def _patterns() -> SimpleNamespace:
    import regex

    unspaced = r"[[\p{Line_Break=Complex_Context}\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Hangul}\p{Yi}]&&\p{L}]"
    # In other scripts, such as Devanagari and Thai, a mark is a part of the spelling. So is a kana's voicing mark.
    optional_marks = r"[\p{M}&&[\p{Inherited}\p{Arabic}\p{Hebrew}\p{Syriac}\p{Cyrillic}]--[\u3099\u309a]]"
    spaced = rf"[[\p{{L}}\p{{N}}]--{unspaced}]"
    return SimpleNamespace(
        word=regex.compile(rf"(?V1)((?:{unspaced}\p{{M}}*+)++)|({spaced}[{spaced}\p{{M}}']*+)"),
        letter=regex.compile(r"\P{M}\p{M}*"),
        optional=regex.compile(rf"(?V1)[{optional_marks}\p{{Default_Ignorable_Code_Point}}]"),
        digit=regex.compile(r"(?V1)[\p{Nd}--[0-9]]"),
    )


def _stem(word: str) -> str:
    with _STEMMING:
        return str(_STEMMER.stemWord(_BASE_FORM.get(word, word)))
