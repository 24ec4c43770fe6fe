"""How observations are stored: who said what, where, and with how much authority."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from types import SimpleNamespace
from typing import Any, Literal

from sqlalchemy import bindparam, func, select

from ..board import (
    DEFAULT_SCOPE,
    Authority,
    InputError,
    Principal,
    Record,
    checked_scope,
    digest,
    label,
    principal,
    prose,
    share,
    timestamp,
)
from ..store import (
    IDS,
    Tx,
    audit,
    new_id,
)
from ..store.tables import records
from ._rows import R, Support, record_of, weighed
from ._terms import indexed

INSERT = records.insert()
_LAST_TURN = select(func.max(R.turn)).where(R.source == bindparam("source"), R.scope == bindparam("scope"))
TWINS = select(records).where(R.fingerprint.in_(IDS), R.ended.is_(None))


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
        if not prose(self.text, "An observation's text").strip():
            raise InputError("An observation's text is empty. Pass the words that were said.")
        principal(self.by)
        label(self.source, "A source")
        checked_scope(self.scope)
        share(self.importance, "importance=")
        optional_labels(subject=self.subject, call=self.call)
        if self.role not in (None, "user", "assistant", "tool"):
            raise InputError(f"role={self.role!r} is unknown. Choose user, assistant or tool.")


def optional_labels(**given: object) -> None:
    for name, value in given.items():
        if value is not None:
            label(value, f"{name}=")


def observe(tx: Tx, batch: Sequence[Said]) -> list[Record]:
    """The same words at the same stated time are one observation, so an import can be run twice."""
    rows = [_observation(said, tx.now) for said in batch]
    dated = [row["fingerprint"] for row, said in zip(rows, batch, strict=True) if said.at]
    known: dict[str, Any] = {row.fingerprint: row for row in tx.among(TWINS, dated)}
    turns: dict[tuple[str, str], int] = {}
    fresh, stored = [], []
    for row, said in zip(rows, batch, strict=True):
        if said.at is None or row["fingerprint"] not in known:
            place = (said.source, said.scope)
            if place not in turns:
                turns[place] = tx.run(_LAST_TURN, source=said.source, scope=said.scope).scalar() or 0
            row["turn"] = turns[place] = turns[place] + 1
            fresh.append(row)
            known[row["fingerprint"]] = SimpleNamespace(**row)
        stored.append(known[row["fingerprint"]])
    tx.many(INSERT, fresh)
    audit.log_each(tx, "observe", map(logged, fresh))
    return [record_of(row, tx.now) for row in stored]


def _observation(said: Said, now: float) -> dict[str, Any]:
    by, at = said.by, now if said.at is None else timestamp(said.at, "at=")
    authority = min(by.authority, Authority.AGENT) if said.role in ("assistant", "tool") else by.authority
    support = Support(int(authority), speakers=[by.name], sources=[said.source], roles=sorted(by.roles))
    notes = {name: value for name, value in (("role", said.role), ("call", said.call)) if value}
    return {
        **dict.fromkeys(("type", "key", "value", "ended", "run_id", "doubts")),
        "hidden": False,
        "id": new_id("obs"),
        "scope": said.scope,
        "subject": said.subject,
        "text": said.text,
        "source": said.source,
        "speaker": by.name,
        "importance": said.importance,
        "at": at,
        "created": now,
        "state": "live",
        "fingerprint": digest(said.scope, said.source, by.name, authority, at, said.text)[:32],
        **weighed([support], notes),
        **indexed(said.text, said.scope),
    }


def logged(row: dict[str, Any]) -> tuple[str, dict[str, Any], str | None, dict[str, Any]]:
    facts = {name: row[name] for name in ("authority", "confidence", "expires", "state")}
    return (
        row["id"],
        facts,
        row["speaker"],
        {"scope": row["scope"], "source": row["source"], "type": row["type"]},
    )
