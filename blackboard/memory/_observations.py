"""How observations are stored: who said what, where, and with how much authority."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any, Literal

from ..board import (
    DEFAULT_SCOPE,
    Authority,
    InputError,
    Principal,
    Record,
    checked_scope,
    digest,
    principal,
    timestamp,
    validate_fraction,
    validate_label,
    validate_text,
)
from ..store import Tx, audit, new_id, records
from ..store.records import StoredRecord
from ..store.terms import indexed
from ._rows import Support, columns_from_supports, record_of


@dataclass(frozen=True)
class Said:
    """One observation, for a batch. `call` ties a tool call's turn to its result's."""

    text: str
    by: Principal
    source: str
    scope: str = DEFAULT_SCOPE
    at: datetime | None = None
    subject: str | None = None
    importance: float = 0.5
    role: Literal["user", "assistant", "tool"] | None = None
    call: str | None = None

    def __post_init__(self) -> None:
        if not validate_text(self.text, "An observation's text").strip():
            raise InputError("An observation's text is empty. Pass the words that were said.")
        principal(self.by)
        validate_label(self.source, "A source")
        checked_scope(self.scope)
        validate_fraction(self.importance, "importance=")
        optional_labels(subject=self.subject, call=self.call)
        if self.role not in (None, "user", "assistant", "tool"):
            raise InputError(f"role={self.role!r} is unknown. Choose user, assistant or tool.")


def optional_labels(**given: object) -> None:
    for name, value in given.items():
        if value is not None:
            validate_label(value, f"{name}=")


def observe(tx: Tx, batch: Sequence[Said]) -> list[Record]:
    """The same words at the same stated time are one observation, so an import can be run twice."""
    rows = [observation_of(said, tx.now) for said in batch]
    dated = [row.fingerprint for row, said in zip(rows, batch, strict=True) if said.at]
    known = {row.fingerprint: row for row in twins(tx, dated)}
    turns: dict[tuple[str, str], int] = {}
    fresh = []
    stored = []
    for row, said in zip(rows, batch, strict=True):
        if said.at is None or row.fingerprint not in known:
            place = (said.source, said.scope)
            if place not in turns:
                turns[place] = records.last_turn(tx, said.source, said.scope)
            row.turn = turns[place] = turns[place] + 1
            fresh.append(row)
            known[row.fingerprint] = row
        stored.append(known[row.fingerprint])
    records.insert(tx, fresh)
    audit.log_each(tx, "observe", map(audit_entry, fresh))
    return [record_of(row, tx.now) for row in stored]


def observation_of(said: Said, now: float) -> StoredRecord:
    by = said.by
    at = now if said.at is None else timestamp(said.at, "at=")
    authority = min(by.authority, Authority.AGENT) if said.role in ("assistant", "tool") else by.authority
    return StoredRecord(
        seq=math.inf,
        type=None,
        key=None,
        value=None,
        turn=None,
        ended=None,
        run_id=None,
        doubts=None,
        hidden=False,
        id=new_id("obs"),
        scope=said.scope,
        subject=said.subject,
        text=said.text,
        source=said.source,
        speaker=by.name,
        importance=said.importance,
        at=at,
        created=now,
        state="live",
        fingerprint=digest(said.scope, said.source, by.name, authority, at, said.text)[:32],
        **_origin_columns(int(authority), by.name, by.roles, said.source, said.role, said.call),
        **indexed(said.text, said.scope, "observations"),
    )


@lru_cache(maxsize=256)
def _origin_columns(
    authority: int, speaker: str, roles: frozenset[str], source: str, role: str | None, call: str | None
) -> Mapping[str, Any]:
    support = Support(authority, speakers=[speaker], sources=[source], roles=sorted(roles))
    notes = {name: value for name, value in (("role", role), ("call", call)) if value}
    return columns_from_supports([support], notes)


def twins(tx: Tx, fingerprints: Sequence[str]) -> list[StoredRecord]:
    """The records with these fingerprints that nobody has ended, oldest first. Some may have expired."""
    return records.among(tx, "fingerprint", fingerprints, {"unended": True})


def audit_entry(row: StoredRecord) -> tuple[str, dict[str, Any], str | None, dict[str, Any]]:
    facts = {
        "authority": row.authority,
        "confidence": row.confidence,
        "expires": row.expires,
        "state": row.state,
    }
    return row.id, facts, row.speaker, {"scope": row.scope, "source": row.source, "type": row.type}
