"""Whether a `Prohibition` covers a call. A pattern is read generously, since to miss a call is the worse mistake."""

import json
import posixpath
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, NamedTuple

from ..board import Record
from ..store.records import StoredRecord

_ANY = "*"
# An apostrophe, for one, may be a part of an address or stand round it. Both readings are tried.
_ADDRESSES = [
    re.compile(rf"(?<![{signs}])[{signs}]+@[\w-]+(?:\.[\w-]+)*") for signs in (r"\w.%+-", r"\w.%+'&=#!$/^~-")
]


class Ban(NamedTuple):
    """A prohibition's fields, read without its class."""

    tool: str
    where: Mapping[str, str]

    def names(self, tool: str) -> bool:
        return fnmatchcase(_folded(tool), _folded(self.tool).strip())

    @property
    def is_a_glob(self) -> bool:
        return any(sign in self.tool for sign in "*?[")

    def covers(self, arguments: Mapping[str, Any]) -> bool:
        """`arguments` are JSON data."""
        return all(
            _matches(pattern, list(_values_at(arguments, path))) for path, pattern in self.where.items()
        )

    def unknown_argument(self, known: Collection[str]) -> str | None:
        """`known` has the names of a tool's parameters, and of the fields inside them."""
        names = set(map(_folded, known))
        paths = (path for path in self.where if path != _ANY)
        return next((path for path in paths if not names.issuperset(_folded(path).split("."))), None)


def ban_in(row: StoredRecord) -> Ban | None:
    """None if its words were erased."""
    return _read(row.value) if row.value else None


@lru_cache(maxsize=4096)
def _read(value: str) -> Ban:
    data = json.loads(value)["data"]
    return Ban(data["tool"], data["where"])


def keys_in(data: Any) -> Iterator[str]:
    """The names at any depth of JSON data. A schema does not list those of a mapping."""
    if isinstance(data, Mapping):
        yield from map(str, data)
        data = list(data.values())
    if isinstance(data, list):
        for item in data:
            yield from keys_in(item)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _values_at(data: Any, path: str) -> Iterator[Any]:
    """The values of that argument. A field inside an argument is found by its own name, or as "argument.field"."""
    first, _, rest = _folded(path).partition(".")
    if path == _ANY:
        yield data
    elif isinstance(data, list):
        for item in data:
            yield from _values_at(item, path)
    elif isinstance(data, Mapping):
        for name, value in data.items():
            if _folded(name) != first:
                yield from _values_at(value, path)
            elif rest:
                yield from _values_at(value, rest)
            else:
                yield value


def _texts(value: Any) -> list[str]:
    if isinstance(value, Mapping):
        return _texts(list(value.values()))
    if isinstance(value, list):
        items = [text for item in value for text in _texts(item)]
        return [*items, " ".join(items)]
    return [value if isinstance(value, str) else json.dumps(value)]


def _matches(pattern: str, values: list[Any]) -> bool:
    folded = _folded(pattern).strip()
    # In a name such as app/[id], the brackets are meant as they stand.
    globs = {folded, folded.replace("[", "[[]")}
    paths = {one for glob in globs for one in _as_paths(glob)}
    for text in (_folded(text) for value in values for text in _texts(value)):
        addresses = _addresses_in(text) if "@" in folded else ()
        if any(
            fnmatchcase(form, glob) for form in (text, " ".join(text.split()), *addresses) for glob in globs
        ):
            return True
        if any(fnmatchcase(f"/{_normalised(text)}/", glob) for glob in paths):
            return True
    return False


def _addresses_in(text: str) -> list[str]:
    return [found.lstrip("'") for pattern in _ADDRESSES for found in pattern.findall(text)]


def _as_paths(glob: str) -> list[str]:
    """Globs for a path between slashes: one that holds the pattern at any depth, or all that lies under it."""
    path = _normalised(glob).removeprefix("**/").removesuffix("/**")
    forms = {path, path.replace("/**/", "/")}
    return [f"*/{form}/*" for form in forms if form]


def _normalised(path: str) -> str:
    return posixpath.normpath(path.strip().replace("\\", "/")).strip("/")


def what_it_forbids(rule: Record) -> str:
    """For a prohibition, its tool and its patterns. Another kind of rule means whatever its guard makes of it."""
    data = rule.packed["data"] if rule.packed else {}
    if not ("tool" in data and isinstance(data.get("where"), dict)):
        return ""
    patterns = " and ".join(
        f"{'any argument' if name == _ANY else name} matches {pattern}"
        for name, pattern in data["where"].items()
    )
    return f"{data['tool']} where {patterns}" if patterns else f"every call of {data['tool']}"
