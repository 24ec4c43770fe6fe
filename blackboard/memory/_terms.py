"""Text to index terms. Queries go through the same function, so no query text reaches a query language."""

import hashlib
import re
import threading
import unicodedata
from functools import cache, lru_cache
from typing import Any

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0002ffff"
_WORD = re.compile(f"([{_UNSPACED}]+)|((?:[^\\W_{_UNSPACED}]|[\u0900-\u0963\u0966-\u0dff])+)")
_DROPPED = re.compile("[\u0300-\u036f'\u2019]")
_STOP_WORDS = (
    "a about after all also am an and any are as at be been before being but by can could did do does for from "
    "had has have he her hers him his how i if in into is it its me my of on or our she should so than that the "
    "their them then there these they this those to us was we were what when where which who whom whose why "
    "will with would you your"
)
_STOP = frozenset(_STOP_WORDS.split())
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
_STEMMING = threading.Lock()


def words(text: str, *, query: bool = False) -> list[str]:
    """Case and accents are folded. Scripts without spaces are cut into characters and pairs."""
    folded = _DROPPED.sub("", unicodedata.normalize("NFKD", text).casefold())
    found: list[str] = []
    for run, word in _WORD.findall(unicodedata.normalize("NFC", folded)):
        if word:
            found.append(word[:40])
        else:
            pairs = [run[n : n + 2] for n in range(len(run) - 1)]
            found += (pairs or [run]) if query else [*run, *pairs]
    return found


def terms(text: str) -> list[str]:
    return [stem(word) for word in words(text)]


def query_terms(query: str) -> list[str]:
    asked = words(query, query=True)
    return list(dict.fromkeys(map(stem, [word for word in asked if word not in _STOP] or asked)))


@lru_cache(maxsize=100_000)
def stem(word: str) -> str:
    with _STEMMING:
        return str(_stemmer().stemWord(_BASE_FORM.get(word, word)))


@cache
def _stemmer() -> Any:
    import snowballstemmer

    return snowballstemmer.stemmer("english")


@lru_cache(maxsize=1024)
def prefix(scope: str) -> str:
    """Starts each of a scope's terms, so a search never reads another scope's part of the index."""
    return hashlib.sha256(scope.encode()).hexdigest()[:8]


def indexed(text: str, scope: str) -> dict[str, Any]:
    found = terms(text)
    return {"terms": " ".join(prefix(scope) + term for term in found), "length": len(found)}
