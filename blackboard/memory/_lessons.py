"""What came of learning from a message. It is kept on the message, by id alone."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..board import Record, printable
from ..store import Tx, records
from ..store.records import StoredRecord
from ._overview import as_they_stand
from ._prohibitions import what_it_forbids
from ._rows import origin_columns, origin_of, record_of


@dataclass(frozen=True, kw_only=True)
class Lesson:
    """What was learned from a person's message. It is false if nothing came of it. Print it to show them.

    Attributes:
        added: The new memories. `rt.memory.undo` takes one back.
        replaced: The older ones whose places they took.
        forgotten: Those that were erased. They have their words only in the process that erased them.
        uncovered: The effect tools that the new prohibitions do not name. They may be other ways to do the same.
        requests: The ids of requests that ask the speaker to confirm that a rule is lifted. It holds until then.
        dropped: Why each of the model's other proposals was not taken.
        error: Why learning failed. It is tried again with the person's next message.
    """

    added: tuple[Record, ...] = ()
    replaced: tuple[Record, ...] = ()
    forgotten: tuple[Record, ...] = ()
    uncovered: tuple[str, ...] = ()
    requests: tuple[str, ...] = ()
    dropped: tuple[str, ...] = ()
    error: str | None = None

    def __bool__(self) -> bool:
        return bool(self.added or self.forgotten or self.requests or self.dropped or self.error)

    def __str__(self) -> str:
        was = {(old.type, old.key): f" (in place of: {old.text})" for old in self.replaced}
        lines = [f"Learned: {new.text}{was.get((new.type, new.key), '')}" for new in self.added]
        lines += [f"It forbids {what}." for what in map(what_it_forbids, self.added) if what]
        lines += [f"That rule does not cover {', '.join(self.uncovered)}."] * bool(self.uncovered)
        lines += [f"Forgot: {old.text}" for old in self.forgotten]
        lines += [f"A rule is lifted only once you confirm it: {id}" for id in self.requests]
        lines += self.dropped
        lines += [f"Nothing could be learned from that yet: {self.error}"] * bool(self.error)
        return printable("\n".join(" ".join(line.split()) for line in lines))


@dataclass
class Notes:
    """A lesson as it is stored."""

    added: list[str] = field(default_factory=list)
    replaced: list[str] = field(default_factory=list)
    to_forget: list[str] = field(default_factory=list)
    forgotten: list[list[Any]] = field(default_factory=list)
    """The id, type and key of each."""
    uncovered: list[str] = field(default_factory=list)
    requests: list[str] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)
    error: str | None = None
    failures: int = 0


def notes_on(said: StoredRecord) -> Notes:
    return Notes(**origin_of(said)[1].get("lesson", {}))


def keep_notes(tx: Tx, id: str, lesson: Notes) -> None:
    """The message stays marked as unlearned while there is more to do."""
    for said in records.load(tx, [id]).values():
        supports, notes = origin_of(said)
        notes.pop("lesson", None)
        if kept := {name: part for name, part in vars(lesson).items() if part}:
            notes["lesson"] = kept
        left = said.unlearned if lesson.failures or lesson.to_forget else None
        records.update(tx, [id], unlearned=left, **origin_columns(supports, notes))


def lesson_from(tx: Tx, messages: Iterable[str], erased: Sequence[Record] = ()) -> Lesson:
    """`erased` are memories that this process has just forgotten, with their words."""
    said = records.among(tx, "id", messages)
    notes = list(map(notes_on, said))
    words = {record.id: record for record in erased}
    return Lesson(
        added=tuple(as_they_stand(tx, [id for one in notes for id in one.added])),
        replaced=tuple(as_they_stand(tx, [id for one in notes for id in one.replaced])),
        forgotten=tuple(_forgotten(row, words, *one) for row in said for one in notes_on(row).forgotten),
        uncovered=tuple(dict.fromkeys(name for one in notes for name in one.uncovered)),
        requests=tuple(id for one in notes for id in one.requests),
        dropped=tuple(why for one in notes for why in one.dropped),
        error=next((one.error for one in reversed(notes) if one.error), None),
    )


def _forgotten(
    said: StoredRecord, words: Mapping[str, Record], id: str, type: str, key: str | None
) -> Record:
    wordless = replace(
        record_of(said, said.created), id=id, type=type, key=key, text=f"({key or type})", role=None
    )
    return replace(words.get(id, wordless), state="erased")
