"""Bring memory up to date with files. A part is known by its content, never by when its file was saved.

A part's observation has a note, "part", which says where in its file it stands. `files` there names each file that
holds it, with the file or folder through which that was loaded. Both are digests of paths, so two files with one name
do not undo each other.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..board import Principal, Record, digest, to_json
from ..store import Tx, audit, below, records
from ..store.records import StoredRecord, Where
from ._ending import cascade
from ._observing import Said, audit_entry, observation_of
from ._rows import columns_from_supports, origin_of, record_of
from ._terms import indexed
from ._writing import Claim, remember, rewrite_on_remaining_supports

Progress = Callable[[int, int], object]
_BATCH = 500


@dataclass
class Part:
    said: Said
    claim: Claim | None
    file: str
    shown: dict[str, Any]
    """Its line, heading, title and status."""
    stated: Sequence[object]
    """Whatever else its file says about it. A change to that is an edit."""
    whole: str | None = None

    def __post_init__(self) -> None:
        self.words = digest(self.said.text, self.claim and [self.claim.packed, self.claim.key])[:24]
        labels = [self.shown.get(name) for name in ("heading", "title", "status")]
        self.content = digest(self.words, labels, self.said.subject, list(map(str, self.stated)))[:24]


def sync(
    tx: Tx, parts: Sequence[Part], root: str, by: Principal, scope: str, progress: Progress | None
) -> list[Record]:
    """Returns the record of each part. `root` is the file or folder that is being loaded."""
    mine = Where(scope=scope, observations=True)
    earlier = records.among(tx, "source", {part.said.source for part in parts}, mine)
    under_root = records.find(tx, mine, {"origin_holding": to_json(root), "unended": True})
    known = _Known(tx, {row.id: row for row in (*earlier, *under_root)}.values())
    left = known.left_by(parts, root, by)
    # Where only a date or a title has changed, the old memory must go first, or the new one would just repeat it.
    words = {part.words for part in parts}
    _supersede(tx, known, [row for row in left if known.notes[row.id].get("words") in words], by)
    found: list[Record] = []
    replacing = {row.id for row in left}
    for claim in filter(None, (part.claim for part in parts)):
        claim.replacing = replacing
    for start in range(0, len(parts), _BATCH):
        found += _store(tx, known, parts[start : start + _BATCH], root)
        if progress:
            progress(len(found), len(parts))
    _supersede(tx, known, [row for row in left if row.ended is None], by, spare=[one.id for one in found])
    known.save_notes()
    return found


class _Known:
    """The observations that earlier imports made from these files."""

    def __init__(self, tx: Tx, rows: Iterable[StoredRecord]) -> None:
        self._tx = tx
        self.rows = {row.id: row for row in rows}
        self.notes = {id: origin_of(row)[1].get("part", {}) for id, row in self.rows.items()}
        self._by_text: dict[tuple[str, str], list[StoredRecord]] = defaultdict(list)
        self._turns: dict[str, int] = defaultdict(int)
        self._changed: set[str] = set()
        self.placed: set[str] = set()
        """Those that this import has met. A part that a file holds twice keeps the line of the first."""
        for row in list(self.rows.values()):
            self.add(row, self.notes[row.id])

    def add(self, row: StoredRecord, note: dict[str, Any]) -> None:
        self.rows[row.id], self.notes[row.id] = row, note
        self._by_text[row.source, row.text].append(row)
        self._turns[row.source] = max(self._turns[row.source], row.turn or 0)

    def next_turn(self, source: str) -> int:
        return self._turns[source] + 1

    def note(self, row: StoredRecord, **changes: Any) -> None:
        if (changed := self.notes[row.id] | changes) != self.notes[row.id]:
            self.notes[row.id] = changed
            self._changed.add(row.id)

    def save_notes(self) -> None:
        for row in records.load(self._tx, self._changed).values():
            supports, notes = origin_of(row)
            origin = columns_from_supports(supports, notes | {"part": self.notes[row.id]})["origin"]
            records.update(self._tx, [row.id], origin=origin)

    def left_by(self, parts: Sequence[Part], root: str, by: Principal) -> list[StoredRecord]:
        """Those that no file holds any more. One that is stronger than the importer is not theirs to end."""
        held, files, left = {(part.file, part.content) for part in parts}, {part.file for part in parts}, []
        held |= {
            (part.file, digest(part.whole))
            for part in {one.file: one for one in parts}.values()
            if part.whole
        }
        for row in self.rows.values():
            note = self.notes[row.id]
            if row.ended is None and row.authority <= by.authority and note.get("files"):
                gone = [file for file, through in note["files"].items() if file in files or through == root]
                still = {
                    file: through
                    for file, through in note["files"].items()
                    if file not in gone or (file, note["content"]) in held
                }
                self.note(row, files=still)
                left += [] if still else [row]
        return left

    def revoked(self, part: Part) -> StoredRecord | None:
        """What was revoked of these same words, by someone whose word counts against this importer's."""
        for row in self._same_words(part):
            if row.authority >= part.said.by.authority:
                made = self.memory_of(row, part)
                if (
                    row.state == "revoked"
                    or self.notes[row.id].get("barred")
                    or (row.ended is None and made and made.state == "revoked")
                ):
                    return made or row
        return None

    def unchanged(self, part: Part) -> StoredRecord | None:
        by = part.said.by
        for row in self._same_words(part):
            note = self.notes[row.id]
            same = note.get("content") == part.content if note else row.subject == part.said.subject
            is_theirs = (row.speaker, row.authority) == (by.name, by.authority)
            if row.ended is None and is_theirs and (same or row.text == part.whole):
                return row
        return None

    def memory_of(self, row: StoredRecord, part: Part) -> StoredRecord | None:
        if part.claim is None:
            return None
        made = records.load(self._tx, [edge.child for edge in below(self._tx, [row.id])]).values()
        wanted = to_json(part.claim.packed), part.claim.key
        return max(
            (one for one in made if (one.value, one.key) == wanted), key=lambda one: one.seq, default=None
        )

    def _same_words(self, part: Part) -> Iterable[StoredRecord]:
        """The first release kept no notes, and kept a long file whole. Such a record stands until its file changes."""
        for row in self._by_text.get((part.said.source, part.said.text), ()):
            words = self.notes[row.id].get("words")
            if words == part.words or (words is None and (not part.claim or self.memory_of(row, part))):
                yield row
        yield from self._by_text.get((part.said.source, part.whole or ""), ())


def _store(tx: Tx, known: _Known, parts: Sequence[Part], root: str) -> list[Record]:
    fresh: list[StoredRecord] = []
    rows = [known.revoked(part) or _observation(tx, known, part, root, fresh) for part in parts]
    records.insert(tx, fresh)
    audit.log_each(tx, "observe", map(audit_entry, fresh))
    found = []
    for part, row in zip(parts, rows, strict=True):
        if part.claim is None or row.ended is not None or row.type:
            found.append(record_of(row, tx.now))
        elif made := known.memory_of(row, part):
            # Writing it again would undo whatever has superseded it since.
            found.append(record_of(made, tx.now))
        else:
            part.claim.evidence = [row.id]
            found.append(remember(tx, part.claim))
    return found


def _observation(tx: Tx, known: _Known, part: Part, root: str, fresh: list[StoredRecord]) -> StoredRecord:
    note = {**part.shown, "words": part.words, "content": part.content, "files": {part.file: root}}
    note |= {"claims": True} if part.claim else {}
    if row := known.unchanged(part):
        files = known.notes[row.id].get("files", {})
        if row.text == part.whole:
            known.note(row, content=digest(part.whole), files=files | note["files"])
        elif part.file not in files or row.id not in known.placed:
            known.note(row, **note | {"files": files | note["files"]})
        known.placed.add(row.id)
        supports, notes = origin_of(row)
        return replace(
            row, origin=columns_from_supports(supports, notes | {"part": known.notes[row.id]})["origin"]
        )
    row = observation_of(part.said, tx.now)
    searched = [*(str(part.shown.get(name, "")) for name in ("title", "heading")), row.text]
    columns = columns_from_supports(origin_of(row)[0], {"part": note}) | indexed(
        "\n".join(searched), row.scope
    )
    fresh.append(row := replace(row, turn=known.next_turn(row.source), **columns))
    known.add(row, note)
    known.placed.add(row.id)
    return row


def _supersede(
    tx: Tx, known: _Known, rows: Sequence[StoredRecord], by: Principal, spare: Sequence[str] = ()
) -> None:
    if not rows:
        return
    ids = [row.id for row in rows]
    edges = below(tx, ids)
    made = records.load(tx, [edge.child for edge in edges])
    for edge in edges:
        if (
            edge.child in made
            and made[edge.child].state == "revoked"
            and known.notes[edge.parent].get("claims")
        ):
            # Editing a file and changing it back must not bring back a memory that someone revoked.
            known.note(known.rows[edge.parent], barred=True)
    ending = cascade(tx, rows, revoked=False, spare=spare)
    reach = ending.reach(tx)
    bystanders = list(records.load(tx, set(reach.records) - set(ids)).values())
    records.end(tx, ids, "superseded")
    ending.carry_out(tx, reach, f"{ids[0]}, which it relied on, is no longer in its file")
    audit.log(tx, "supersede", ids[0], {"roots": ids, **vars(reach)}, actor=by.name)
    rewrite_on_remaining_supports(tx, bystanders)
    for row in rows:
        row.ended, row.state = tx.now, "superseded"
