"""Records that stand for what a run read from outside: the result of a tool, or of an action that has `trust=`.

They let such a source be cited, explained and revoked like any other. The words themselves stay in the journal.
"""

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from ..board import MAX_LABEL, Message, Origin, printable, stored_name
from ..store import RESULT, Edge, Tx, journal, link_each, new_id, records, sources_node
from ..store.records import StoredRecord
from ._rows import Support, columns_from_supports, origin_of

_QUOTED = 200
_STORED = {"type", "data", "homes", "unset", "exact"}


@dataclass(frozen=True)
class NewResult:
    kind: str
    """As in its `Origin`."""
    speaker: str
    """The name of the tool or the action."""
    authority: int
    name: str | None = None
    """What the tool's `source_from=` argument held, such as a URL."""
    vouches: bool = False
    """False for an error, and for what memory or a model had a part in."""
    id: str = field(default_factory=lambda: new_id("obs"))

    @property
    def origin(self) -> Origin:
        return Origin(self.kind, int(self.authority), self.id)

    @property
    def source(self) -> str:
        return f"tool:{self.speaker}" if self.name is None else source_label(self.name)


@dataclass(frozen=True)
class Consultation:
    """A call that a model made under `ctx.llm`."""

    arguments: Any
    text: str
    results: Sequence[NewResult]


def source_label(name: str) -> str:
    """A model can write anything as a URL. `revoke` shortens what it is given in the same way."""
    return printable(" ".join(name.split())).encode()[:MAX_LABEL].decode(errors="ignore") or "(empty)"


def add_results(
    tx: Tx, new: Sequence[NewResult], scope: str, root_id: str, node: str, row: tuple[str, int] | None
) -> None:
    """`row` is the run and the number of the journal's row that holds their words, if one does."""
    if not new:
        return
    records.insert(tx, [_record(one, scope, root_id, row, tx.now) for one in new])
    link_each(tx, [(one.id, sources_node(root_id)) for one in new], Edge.ADVISED)
    # A name is the model's own words, so it may repeat anything that the step had read.
    link_each(tx, [(node, one.id) for one in new if one.name], Edge.QUOTED)


def _record(
    new: NewResult, scope: str, root_id: str, row: tuple[str, int] | None, now: float
) -> StoredRecord:
    notes = {"role": RESULT, "row": row, **({"vouches": True} if new.vouches else {})}
    return StoredRecord(
        seq=math.inf,
        id=new.id,
        type=None,
        scope=scope,
        key=None,
        subject=None,
        text="",
        value=None,
        source=new.source,
        speaker=None,
        turn=None,
        importance=0,
        at=now,
        created=now,
        ended=None,
        state="live",
        fingerprint=new.id,
        run_id=root_id,
        terms="",
        length=0,
        doubts=None,
        hidden=True,
        **columns_from_supports([Support(int(new.authority), speakers=[new.speaker])], notes),
    )


def words_of(tx: Tx, row: StoredRecord) -> list[str]:
    """The strings that a record holds, each by itself. For a result, those that the journal still has."""
    notes = origin_of(row)[1]
    if row.role == RESULT:
        content = journal.words_at(tx, *notes["row"]) if notes.get("row") else None
        return list(words_in(content["text"] if isinstance(content, dict) and "text" in content else content))
    if "parts" in notes:
        return list(words_in(json.loads(notes["parts"])))
    return list(words_in(json.loads(row.value))) if row.value else [row.text]


def words_in(data: Any, *, keys: bool = True) -> Iterator[str]:
    """The strings and numbers in JSON data or stored values, without attachments. JSON inside a string is read too.

    A result may have ids as its keys. The names of a stored value's fields are nobody's words.
    """
    if isinstance(data, str):
        yield from _unwrapped(data)
    elif isinstance(data, list | tuple):
        for item in data:
            yield from words_in(item, keys=keys)
    elif isinstance(data, dict) and {"type", "data"} <= data.keys() <= _STORED:
        is_a_message = data["type"] == stored_name(Message)
        yield from words_in(data["data"]["parts"] if is_a_message else data["data"], keys=False)
    elif isinstance(data, dict) and not data.keys() >= {"data", "media_type"}:
        yield from map(str, data) if keys else ()
        yield from words_in(list(data.values()), keys=keys)
    elif isinstance(data, int | float) and not isinstance(data, bool):
        yield str(data)


def _unwrapped(text: str) -> list[str]:
    if text.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return list(words_in(json.loads(text)))
    return [text]


def quote_from(words: Sequence[str], about: Sequence[str] = ()) -> str:
    """A short passage: round the first of `about` that occurs, or else from the start."""
    text = " ".join(words)
    found = next((at for one in about if one and (at := text.find(one)) >= 0), 0)
    start = max(min(found - _QUOTED // 2, len(text) - _QUOTED), 0)
    return "..." * bool(start) + text[start : start + _QUOTED] + "..." * (start + _QUOTED < len(text))


def with_words(tx: Tx, row: StoredRecord) -> StoredRecord:
    """For showing. A result gets the start of its words as its text."""
    if row.role == RESULT:
        row.text = quote_from(words_of(tx, row)) or "(Its words are not kept.)"
    return row
