"""Where the words behind a value came from."""

from collections.abc import Iterable
from typing import NamedTuple

from ._people import Authority

ANSWER = "answer"
"""The kind of what a person sent in reply to the run's own question."""
UNKNOWN = "unknown"
"""The kind of what a run wrote under a release that did not record its sources."""
_MANY = "many"
_RESULT = "result:"
_MOST_KINDS = 20


class Origin(NamedTuple):
    """One source, as what was made from it remembers it."""

    kind: str
    """A tool's `result_kind`, the node of the person who said it, or a name for this one record."""
    authority: int
    record: str = ""
    """Holds the words. Where several sources are of one kind, this is the latest of the weakest."""


def result_kind(agent: str, tool: str) -> str:
    return f"{_RESULT}{agent}/{tool}"


def is_result(kind: str) -> bool:
    return kind.startswith(_RESULT)


def merged_origins(origins: Iterable[Origin]) -> list[Origin]:
    """One of each kind, and at most a few, so that a long conversation costs no more for each turn."""
    weakest: dict[str, Origin] = {}
    for origin in origins:
        if origin.authority <= weakest.get(origin.kind, origin).authority:
            weakest[origin.kind] = origin
    # A tool's trust may be lowered later, and a person is exempt in their own runs, so those keep their kinds.
    named = [one for one in weakest.values() if is_result(one.kind) or one.kind.startswith(("who_", UNKNOWN))]
    others = [one for one in weakest.values() if one not in named and one.authority < Authority.OWNER]
    if rest := others[_MOST_KINDS:]:
        others[_MOST_KINDS:] = [min(rest, key=lambda one: one.authority)._replace(kind=_MANY)]
    return [*named, *others]
