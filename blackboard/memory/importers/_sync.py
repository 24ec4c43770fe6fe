"""Bring memory up to date with files. A part is known by its content, never by when its file was saved.

A part's observation has a note, "part", which says where in its file it stands. `files` there names each file that
holds it, with the file or folder through which that was loaded. Both are digests of paths, so two files with one name
do not undo each other.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from ...board import UNKNOWN, Principal, Record, digest, moment, printable, to_json
from ...store import Tx, Where, audit, below, records
from ...store.records import StoredRecord
from ...store.terms import indexed, shelf_of
from .._claims import Claim, remember, rewrite_on_remaining_supports
from .._doubts import keep_review
from .._endings import cascade
from .._observations import Said, audit_entry, observation_of
from .._policies import Progress
from .._rows import columns_from_supports, origin_columns, origin_of, record_of, require
from ._items import log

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
    """For a section of a long file, all of that file's text."""
    dated: bool = False
    """Its file says when it was written."""
    names: str = ""
    """It is also found by these words. A change to them is no edit."""
    awaits_review: bool = False
    has_unknown_sources: bool = False

    def __post_init__(self) -> None:
        self.memory = self.claim and digest(to_json(self.claim.packed), self.claim.key)[:24]
        self.words = digest(self.said.text, self.said.subject, self.memory)[:24]
        labels = [self.shown.get(name) for name in ("heading", "title", "status")]
        self.content = digest(self.words, labels, list(map(str, self.stated)))[:24]
        self.undivided = self.words
        """The content of a record that holds its whole item, and says nothing of its place. That stands for it too."""
        if self.whole:
            self.undivided = _whole_words(self.whole, self.said.subject)


@lru_cache(maxsize=1)
def _whole_words(text: str, subject: str | None) -> str:
    """Cached, since each section of a file asks for it."""
    return digest(text, subject, None)[:24]


def note_revocation(tx: Tx, revoked: Sequence[StoredRecord], by: Principal) -> None:
    """Bar the words of these imported records from any later import by someone who is no stronger than `by`."""
    first = {row.id: origin_of(row)[0][0].evidence[:1] if row.type else [row.id] for row in revoked}
    behind = records.load(tx, {id for ids in first.values() for id in ids})
    for row in revoked:
        for said in (behind[id] for id in first[row.id] if id in behind):
            supports, notes = origin_of(said)
            part = notes.get("part", {})
            is_its_own = not row.type or part.get("memory") == digest(row.value, row.key)[:24]
            if "words" in part and is_its_own and said.authority <= row.authority:
                notes["part"] = part | {
                    "barred": int(max(by.authority, said.authority, part.get("barred", 0)))
                }
                records.update(tx, [said.id], **origin_columns(supports, notes))


def sync(
    tx: Tx, parts: Sequence[Part], root: str, by: Principal, scope: str, progress: Progress | None
) -> list[Record]:
    """Returns the record of each part. `root` is the file or folder that is being loaded."""
    mine = Where(scope=scope, observations=True)
    earlier = records.among(tx, "source", {part.said.source for part in parts}, mine)
    files = {root, *(part.file for part in parts)}
    # A file may have been loaded before through another folder, under another name.
    imported = records.find(
        tx, mine, Where(imported=True, loaded_from=root if len(files) == 1 else None, unended=True)
    )
    related = [row for row in imported if not files.isdisjoint(_places(origin_of(row)[1].get("part", {})))]
    barred = records.find(tx, mine, {"is_barred": True})
    known = _Known(tx, {row.id: row for row in (*earlier, *related, *barred)}.values())
    left = known.left_by(parts, root, by)
    # Where only a date or a title has changed, the old memory must go first, or the new one would just repeat it.
    words = {part.words for part in parts}
    _supersede(tx, [row for row in left if known.notes[row.id].get("words") in words], by)
    found: list[Record] = []
    replacing = {row.id for row in left}
    for claim in filter(None, (part.claim for part in parts)):
        claim.replacing = replacing
    for start in range(0, len(parts), _BATCH):
        found += _store(tx, known, parts[start : start + _BATCH], root)
        if progress:
            progress(len(found), len(parts))
    _supersede(tx, [row for row in left if row.ended is None], by, spare=[one.id for one in found])
    known.save_notes()
    return found


def _places(note: dict[str, Any]) -> list[str]:
    return [*note.get("files", {}), *note.get("files", {}).values()]


class _Known:
    """The observations that earlier imports made from these files."""

    def __init__(self, tx: Tx, rows: Iterable[StoredRecord]) -> None:
        self._tx = tx
        self.rows = {row.id: row for row in rows}
        self.notes = {id: origin_of(row)[1].get("part", {}) for id, row in self.rows.items()}
        self._by_content: dict[tuple[str, str], list[StoredRecord]] = defaultdict(list)
        self._barred: dict[str, list[StoredRecord]] = defaultdict(list)
        """By their words, and by their source."""
        self.first_said: dict[tuple[str, str], float] = {}
        self._turns: dict[str, int] = defaultdict(int)
        self._changed: set[str] = set()
        self.placed: set[str] = set()
        """Those that this import has met. A part that a file holds twice keeps the line of the first."""
        for row in list(self.rows.values()):
            self.add(row, self.notes[row.id])

    def add(self, row: StoredRecord, note: dict[str, Any]) -> None:
        self.rows[row.id] = row
        self.notes[row.id] = note
        if "words" in note:
            for place in (row.source, *note["files"]):
                self._by_content[place, note["content"]].append(row)
            if "barred" in note:
                self._barred[note["words"]].append(row)
                self._barred[row.source].append(row)
            if row.ended is None:
                self.first_said.setdefault((row.source, note["words"]), row.at)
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
            records.update(
                self._tx, [row.id], **origin_columns(supports, notes | {"part": self.notes[row.id]})
            )

    def left_by(self, parts: Sequence[Part], root: str, by: Principal) -> list[StoredRecord]:
        """The records that no file holds any more. An importer cannot end a record that is stronger than they are."""
        held = {(part.file, content) for part in parts for content in (part.content, part.undivided)}
        files = {root, *(part.file for part in parts)}
        left = []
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
        said = part.said

        def counts(row: StoredRecord) -> bool:
            return bool(self.notes[row.id]["barred"] >= said.by.authority)

        for row in filter(counts, (*self._barred.get(part.words, ()), *self._barred.get(part.undivided, ()))):
            return self.memory_of(row, part) or row
        for row in filter(counts, self._barred.get(said.source, ())):
            if "heading" in self.notes[row.id] and row.text in said.text and row.text != said.text:
                left_out = (
                    f"Part of {said.source} is left out: it holds the revoked {row.id}. Remove those words."
                )
                log.warning(printable(left_out))
                return self.memory_of(row, part) or row
        return None

    def unchanged(self, part: Part) -> StoredRecord | None:
        """The live record that the same importer made of the same content."""
        said = part.said
        for content in (part.content, part.undivided):
            for place in (part.file, said.source):
                for row in self._by_content.get((place, content), ()):
                    if row.ended is None and (row.speaker, row.authority) == (
                        said.by.name,
                        said.by.authority,
                    ):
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
            found.append(_remembered(tx, part, part.claim))
    return found


def _remembered(tx: Tx, part: Part, claim: Claim) -> Record:
    made = remember(tx, claim)
    if not part.awaits_review:
        return made
    keep_review(tx, require(tx, made.id))
    return record_of(require(tx, made.id), tx.now, made.state)


def _observation(tx: Tx, known: _Known, part: Part, root: str, fresh: list[StoredRecord]) -> StoredRecord:
    note = {**part.shown, "words": part.words, "content": part.content, "files": {part.file: root}}
    if part.memory:
        note |= {"memory": part.memory}
    if part.names:
        note |= {"names": digest(part.names)[:8]}
    if row := known.unchanged(part):
        if row.id not in known.placed and known.notes[row.id].get("names") != note.get("names"):
            records.rewrite(tx, replace(require(tx, row.id), **_search_columns(part, row, row.hidden)))
            known.note(row, names=note.get("names"))
        files = known.notes[row.id].get("files", {})
        if root == part.file and part.file in files:
            # It stays a part of its folder, so that deleting it from there is noticed.
            note["files"] = {}
        if row.text == part.whole:
            known.note(row, files=files | note["files"])
        elif part.file not in files or row.id not in known.placed:
            known.note(row, **note | {"files": files | note["files"]})
        known.placed.add(row.id)
        supports, notes = origin_of(row)
        return replace(row, **origin_columns(supports, notes | {"part": known.notes[row.id]}))
    before = None if part.dated else known.first_said.get((part.said.source, part.words))
    row = observation_of(replace(part.said, at=moment(before)) if before else part.said, tx.now)
    [support], _ = origin_of(row)
    if part.has_unknown_sources:
        support = replace(support, origins=[[UNKNOWN, 0, ""]])
    # The words of a held or a personal memory must not be found through its evidence.
    hidden = bool(part.claim and (part.claim.held or "learned_from" in part.claim.notes))
    columns = columns_from_supports([support], {"part": note}) | _search_columns(part, row, hidden)
    fresh.append(row := replace(row, turn=known.next_turn(row.source), hidden=hidden, **columns))
    known.add(row, note)
    known.placed.add(row.id)
    return row


def _search_columns(part: Part, row: StoredRecord, hidden: bool) -> dict[str, Any]:
    searched = [part.names, *(str(part.shown.get(name, "")) for name in ("title", "heading")), row.text]
    return dict(indexed("\n".join(searched), row.scope, shelf_of(None, hidden)))


def _supersede(tx: Tx, rows: Sequence[StoredRecord], by: Principal, spare: Sequence[str] = ()) -> None:
    if not rows:
        return
    ids = [row.id for row in rows]
    ending = cascade(tx, rows, revoked=False, spare=spare)
    reach = ending.reach(tx)
    bystanders = list(records.load(tx, set(reach.records) - set(ids)).values())
    records.end(tx, ids, "superseded")
    ending.carry_out(tx, reach, f"{ids[0]}, which it relied on, is no longer in its file")
    audit.log(tx, "supersede", ids[0], {"roots": ids, **vars(reach)}, actor=by.name)
    rewrite_on_remaining_supports(tx, bystanders)
    for row in rows:
        row.ended = tx.now
        row.state = "superseded"
