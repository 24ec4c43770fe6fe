"""The hash chain of everything that governance does.

An event's `facts` hold ids and numbers alone. Names and words lie in `actor` and `content`, which the
chain covers through a salted digest, so that they can be erased and the chain still verified.
"""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from sqlalchemy import bindparam, func, select, tuple_

from ..board import AuditError, InputError, digest, to_json
from ._database import IDS, Database, Tx
from .tables import audit

_HEAD = select(audit.c.seq, audit.c.hash).where(audit.c.lane == bindparam("lane"))
_HEAD = _HEAD.order_by(audit.c.seq.desc()).limit(1)
_PAGE = select(audit).where(tuple_(audit.c.lane, audit.c.seq) > tuple_(bindparam("lane"), bindparam("seq")))
_PAGE = _PAGE.order_by(audit.c.lane, audit.c.seq).limit(2000)
_COUNT = select(func.count()).where(audit.c.subject == bindparam("subject"))
_BLANK = audit.update().values(salt=None, actor=None, content=None).returning(audit.c.lane, audit.c.seq)
_BLANK = _BLANK.where(audit.c.salt.is_not(None))


@dataclass(frozen=True)
class StoredEvent:
    lane: int
    seq: int
    at: float
    kind: str
    subject: str
    facts: str
    digest: str
    hash: str
    salt: str | None
    actor: str | None
    content: str | None

    @property
    def has_words(self) -> bool:
        return self.content is not None and any(json.loads(self.content).values())


_COLUMNS = tuple(field.name for field in fields(StoredEvent))


def log(
    tx: Tx, kind: str, subject: str, facts: Mapping[str, Any], *, actor: str | None = None, **content: Any
) -> None:
    log_each(tx, kind, [(subject, facts, actor, content)])


def log_each(tx: Tx, kind: str, items: Iterable[tuple[str, Mapping[str, Any], str | None, Any]]) -> None:
    tx.insert_rows(audit, _COLUMNS, [_event(tx, kind, *item) for item in items])


def _event(
    tx: Tx, kind: str, subject: str, facts: Mapping[str, Any], actor: str | None, content: Any
) -> tuple[Any, ...]:
    """In the order of `StoredEvent`."""
    assert tx.lane is not None, "the audit chain is written under its lane's lock"
    if tx.head is None:
        last = tx.one(_HEAD, lane=tx.lane)
        tx.head = (last.seq, last.hash) if last else (0, "")
    salt = os.urandom(16).hex()
    words = to_json(content)
    seq = tx.head[0] + 1
    sealed = (tx.lane, seq, tx.now, kind, subject, to_json(facts), digest(salt, actor, words))
    tx.head = (seq, digest(tx.head[1], *sealed))
    return (*sealed, tx.head[1], salt, actor, words)


def blank(tx: Tx, nodes: Sequence[str], actor: str | None = None) -> list[list[int]]:
    """Erase the words of events. Log the returned positions as `blanked`, or `verify` will object."""
    rows = tx.among(_BLANK.where(audit.c.subject.in_(IDS)), nodes)
    for node in nodes:
        if node.startswith("evt_"):
            _, lane, seq = node.split("_")
            rows += tx.all(_BLANK.where(audit.c.lane == int(lane), audit.c.seq == int(seq)))
    if actor is not None:
        rows += tx.all(_BLANK.where(audit.c.actor == actor))
    return sorted([row.lane, row.seq] for row in rows)


def about(tx: Tx, subjects: Iterable[str]) -> list[StoredEvent]:
    return [StoredEvent(*row) for row in tx.among(select(audit).where(audit.c.subject.in_(IDS)), subjects)]


def count_about(tx: Tx, subject: str) -> int:
    return int(tx.run(_COUNT, subject=subject).scalar() or 0)


def at_the_time(tx: Tx, at: float, kinds: Iterable[str]) -> list[StoredEvent]:
    """No index serves this, so try `about` first."""
    return [
        StoredEvent(*row) for row in tx.all(select(audit).where(audit.c.at == at, audit.c.kind.in_(kinds)))
    ]


def events(db: Database) -> Iterator[StoredEvent]:
    page: Sequence[StoredEvent] = ()
    while True:
        with db.read() as tx:
            rows = tx.all(_PAGE, lane=page[-1].lane if page else -1, seq=page[-1].seq if page else 0)
        page = [StoredEvent(*row) for row in rows]
        if not page:
            return
        yield from page


def verify(db: Database, head: str | None = None) -> str:
    """Check every link. Returns the head, which a later call takes to prove that no tail was cut."""
    expected = _parse(head) if head is not None else set()
    heads, unexplained, expected = _follow(db, expected)
    if unexplained:
        # An erasure may have landed between two pages; its own event is there by now.
        unexplained &= _follow(db, set())[1]
    if unexplained:
        raise _altered(*min(unexplained), "lost its content, and no erasure accounts for that")
    if expected:
        raise _altered(*min(expected)[:2], "is not the one in the given head: the chain was cut or rewritten")
    return ",".join(f"{lane}:{seq}:{value}" for lane, (seq, value) in heads.items()) or "empty"


def _follow(
    db: Database, expected: set[tuple[int, int, str]]
) -> tuple[dict[int, tuple[int, str]], set[tuple[int, int]], set[tuple[int, int, str]]]:
    heads: dict[int, tuple[int, str]] = {}
    blanked: set[tuple[int, int]] = set()
    erased: set[tuple[int, int]] = set()
    for e in events(db):
        seq, previous = heads.get(e.lane, (0, ""))
        if e.seq != seq + 1:
            raise _altered(e.lane, seq + 1, "is missing")
        if e.hash != digest(previous, e.lane, e.seq, e.at, e.kind, e.subject, e.facts, e.digest):
            raise _altered(e.lane, e.seq, "was edited or moved")
        if (e.salt, e.actor, e.content) == (None, None, None):
            blanked.add((e.lane, e.seq))
        elif e.digest != digest(e.salt, e.actor, e.content):
            raise _altered(e.lane, e.seq, "has edited content")
        if e.kind == "erase":
            erased.update(map(tuple, json.loads(e.facts)["blanked"]))
        heads[e.lane] = (e.seq, e.hash)
        expected.discard((e.lane, e.seq, e.hash))
    return heads, blanked - erased, expected


def _parse(head: str) -> set[tuple[int, int, str]]:
    try:
        parts = [] if head == "empty" else [part.split(":") for part in head.split(",")]
        return {(int(lane), int(seq), value) for lane, seq, value in parts}
    except (ValueError, AttributeError) as error:
        raise InputError(f"{head!r} is not a head. Pass the text that an earlier verify returned.") from error


def _altered(lane: int, seq: int, what: str) -> AuditError:
    return AuditError(f"Audit event {seq} of lane {lane} {what}. Compare the database with a backup.")
