"""How observations and memories are stored: authority, scope, repetition and supersession."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from types import SimpleNamespace
from typing import Any, Literal

from sqlalchemy import bindparam, func, select

from ..board import (
    DEFAULT_SCOPE,
    Approved,
    Authority,
    AuthorityError,
    InputError,
    Principal,
    Record,
    Remembered,
    checked_scope,
    digest,
    label,
    pack,
    principal,
    prose,
    seconds,
    share,
    stored_name,
    timestamp,
    to_json,
    within,
)
from ..store import (
    EVERYWHERE,
    IDS,
    AnyRow,
    Edge,
    Tx,
    audit,
    fall,
    link,
    link_each,
    new_id,
    reach_of,
)
from ..store.tables import forks, records
from ._kinds import Episode
from ._rows import R, Support, is_held, is_live, live_at, load, origin_of, record_of, require, union, weighed
from ._supports import add_support, reinforce, weaken
from ._terms import indexed

_INSERT = records.insert()
_LAST_TURN = select(func.max(R.turn)).where(R.source == bindparam("source"), R.scope == bindparam("scope"))
_TWINS = select(records).where(R.fingerprint.in_(IDS), R.ended.is_(None))
_RIVALS = select(records).where(
    R.scope == bindparam("scope"), R.type == bindparam("type"), R.key == bindparam("key")
)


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
        _optional_labels(subject=self.subject, call=self.call)
        if self.role not in (None, "user", "assistant", "tool"):
            raise InputError(f"role={self.role!r} is unknown. Choose user, assistant or tool.")


def _optional_labels(**given: object) -> None:
    for name, value in given.items():
        if value is not None:
            label(value, f"{name}=")


def observe(tx: Tx, batch: Sequence[Said]) -> list[Record]:
    """The same words at the same stated time are one observation, so an import can be run twice."""
    rows = [_observation(said, tx.now) for said in batch]
    dated = [row["fingerprint"] for row, said in zip(rows, batch, strict=True) if said.at]
    known: dict[str, Any] = {row.fingerprint: row for row in tx.among(_TWINS, dated)}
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
    tx.many(_INSERT, fresh)
    audit.log_each(tx, "observe", map(_logged, fresh))
    return [record_of(row, tx.now) for row in stored]


def _observation(said: Said, now: float) -> dict[str, Any]:
    by, at = said.by, now if said.at is None else timestamp(said.at, "at=")
    authority = min(by.authority, Authority.AGENT) if said.role in ("assistant", "tool") else by.authority
    support = Support(int(authority), speakers=[by.name], sources=[said.source], roles=sorted(by.roles))
    notes = {name: value for name, value in (("role", said.role), ("call", said.call)) if value}
    return {
        **dict.fromkeys(("type", "key", "value", "ended", "run_id")),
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


def _logged(row: dict[str, Any]) -> tuple[str, dict[str, Any], str | None, dict[str, Any]]:
    facts = {name: row[name] for name in ("authority", "confidence", "expires", "state")}
    return (
        row["id"],
        facts,
        row["speaker"],
        {"scope": row["scope"], "source": row["source"], "type": row["type"]},
    )


@dataclass
class Claim:
    """A memory that is about to be written. `ceiling` is the most authority that its writer can give it."""

    value: Remembered
    evidence: Sequence[str] = ()
    scope: str | None = None
    key: str | None = None
    confidence: float = 1.0
    ttl: Any = None
    subject: str | None = None
    importance: float = 0.5
    ceiling: Authority | None = None
    run_id: str | None = None
    as_read: Sequence[str] = ()
    """Advice, which stays as the step read it even if the run has since superseded it."""
    held: bool = False
    lock: str | None = None
    notes: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if isinstance(self.value, Approved):
            raise AuthorityError(
                "Memory holds only Remembered values. An Approved one comes from a promotion."
            )
        if not isinstance(self.value, Remembered):
            raise InputError(
                f"Memory holds Remembered values, not a {type(self.value).__name__}. Subclass Remembered."
            )
        if isinstance(self.value, Episode) and self.key:
            raise InputError("Episodes are append-only, so one cannot supersede another. Drop key=.")
        prose(self.value.statement, "A memory's statement")
        self.packed = pack(self.value)
        # Two memories with equal fields are one, however each was built.
        self.packed.pop("unset", None)
        self.confidence = share(self.confidence, "confidence=")
        self.ttl = seconds(self.ttl, "ttl=")
        share(self.importance, "importance=")
        _optional_labels(key=self.key, subject=self.subject)
        if self.scope is not None:
            checked_scope(self.scope)


def draft(tx: Tx, claim: Claim) -> dict[str, Any]:
    """The row that a claim would be, going by its evidence as stored and not as the caller holds it."""
    found = load(tx, claim.evidence)
    cited = [found.get(id) or require(tx, id) for id in dict.fromkeys(claim.evidence)]
    for row in cited:
        if not is_live(row, tx.now) and row.id not in claim.as_read:
            raise InputError(f"The evidence {row.id} is {record_of(row, tx.now).state}. Cite a live record.")
    scope = claim.scope or max((row.scope for row in cited), key=len, default=DEFAULT_SCOPE)
    for row in cited:
        if not within(scope, row.scope):
            raise AuthorityError(
                f"A memory in {scope!r} would reach beyond its evidence {row.id}, which holds in {row.scope!r}. "
                "Remember it there, or observe it in the wider scope."
            )
    grounds = [record_of(row, tx.now) for row in cited]
    limits = [one.authority for one in grounds] + ([] if claim.ceiling is None else [claim.ceiling])
    ends = [row.expires for row in cited] + [claim.ttl and tx.now + claim.ttl]
    unaided = claim.ceiling is None and grounds
    support = Support(
        authority=int(min(limits, default=Authority.UNTRUSTED)),
        confidence=min([claim.confidence, *(row.confidence for row in cited)]),
        expires=min((end for end in ends if end is not None), default=None),
        evidence=[row.id for row in cited],
        since=tx.now,
        speakers=[*union(one.speakers for one in grounds)],
        sources=[*union(one.provenance.sources for one in grounds)],
        roles=sorted(frozenset.intersection(*(one.provenance.roles for one in grounds))) if unaided else [],
    )
    predecessor = next((one.inherited_from for one in grounds if one.inherited_from), None)
    inherited = {"inherited_from": predecessor} if predecessor else {}
    kind, text = stored_name(type(claim.value)), claim.value.statement
    details = [one for name, one in vars(claim.value).items() if isinstance(one, str) and name != "statement"]
    return {
        "id": new_id("mem"),
        "type": kind,
        "scope": scope,
        "key": claim.key,
        "subject": claim.subject,
        "text": text,
        "value": to_json(claim.packed),
        "importance": claim.importance,
        "run_id": claim.run_id,
        "source": claim.run_id
        or next((one for one in support.sources if not one.startswith("fork_")), "host"),
        "speaker": None if claim.run_id else next(iter(support.speakers), None),
        "at": tx.now if claim.run_id else max((row.at for row in cited), default=tx.now),
        "created": tx.now,
        "turn": None,
        "ended": None,
        "state": "held" if claim.held else "live",
        "fingerprint": digest(scope, claim.key, claim.subject, claim.packed, support.authority)[:32],
        **weighed([support], inherited | claim.notes),
        **indexed(" ".join([text, *details]), scope),
    }


def remember(tx: Tx, claim: Claim) -> Record:
    row = draft(tx, claim)
    [support], _ = origin_of(SimpleNamespace(**row))
    for echoed in load(tx, support.evidence).values():
        same = (echoed.value, echoed.scope, echoed.key) == (row["value"], row["scope"], row["key"])
        if same and is_live(echoed, tx.now):
            return record_of(echoed, tx.now)
    for twin in tx.among(_TWINS, [row["fingerprint"]]):
        # A twin that was confirmed since is stronger, and a weaker claim must change nothing about it.
        if (twin.expires is None or twin.expires > tx.now) and twin.authority == support.authority:
            return reinforce(tx, twin, support)
    return insert(tx, row, support.evidence)


def insert(tx: Tx, row: dict[str, Any], evidence: Iterable[str]) -> Record:
    new = SimpleNamespace(**row)
    standing = _settle_key(tx, new) if new.state == "live" else "live"
    tx.run(_INSERT, **row)
    link(tx, evidence, new.id, Edge.DERIVED)
    audit.log_each(tx, "remember", [_logged(row)])
    return record_of(new, tx.now, standing)


def _settle_key(tx: Tx, new: Any) -> str:
    """Supersede the claims under the same key that are no stronger, and note each disagreement."""
    if new.key is None:
        return "live"
    same = tx.all(_RIVALS.where(live_at(tx.now)), scope=new.scope, type=new.type, key=new.key)
    rivals = [row for row in same if row.id != new.id]
    link_each(tx, [(new.id, row.id) for row in rivals if row.value != new.value], Edge.CONTRADICTS)
    if beaten := [row.id for row in rivals if row.authority <= new.authority]:
        reach = reach_of(tx, beaten, spare=new.run_id)
        # What a run writes cites what it read, so its own updates would otherwise take each other down.
        written = load(tx, reach.records).values() if new.run_id else ()
        spared = {new.id, *(row.id for row in written if row.run_id == new.run_id)} - set(beaten)
        reach = replace(reach, records=tuple(id for id in reach.records if id not in spared))
        tx.among(records.update().where(R.id.in_(IDS)).values(state="superseded", ended=tx.now), beaten)
        fall(tx, reach, f"{beaten[0]}, which it relied on, was superseded by {new.id}")
        weaken(tx, reach.records)
        audit.log(tx, "supersede", beaten[0], {"by": new.id, **vars(reach)})
    if len(beaten) == len(rivals):
        return "live"
    audit.log(tx, "contest", new.id, {"against": [row.id for row in rivals if row.id not in beaten]})
    return "contested"


def confirm(tx: Tx, id: str, by: Principal) -> Record:
    row = require(tx, id)
    state = record_of(row, tx.now).state
    if row.type is None or state not in ("live", "held"):
        what = "an observation" if row.type is None else state
        raise InputError(
            f"{id} is {what}, and only a live or held memory can be confirmed. Remember it anew."
        )
    if state == "live" and by.authority < row.authority:
        return record_of(row, tx.now)
    [vouched] = observe(tx, [Said("Confirmed.", by, f"confirmation:{id}", row.scope, importance=0)])
    supports, notes = origin_of(row)
    evidence, roles = [*supports[0].evidence, vouched.id], sorted(by.roles)
    support = Support(
        int(by.authority), 1.0, row.expires, evidence, [by.name], [vouched.source], roles, tx.now, True
    )
    add_support(tx, row, support, notes | ({"was_held": True} if state == "held" else {}), state="live")
    audit.log(tx, "confirm", id, {"authority": int(by.authority), "was": row.authority}, actor=by.name)
    row = require(tx, id)
    return record_of(row, tx.now, _settle_key(tx, row))


def salvage(tx: Tx, fallen: Sequence[AnyRow]) -> None:
    """Write again each fallen memory that someone else also claimed, on that evidence alone."""
    for row in fallen:
        supports, notes = origin_of(row)
        if len(supports) < 2 or not is_live(row, tx.now):
            continue
        alive = {
            id for id, one in load(tx, union(s.evidence for s in supports)).items() if is_live(one, tx.now)
        }
        if left := [support for support in supports if alive.issuperset(support.evidence)]:
            notes.pop("quote", None)
            again = {name: value for name, value in row._asdict().items() if name != "seq"} | weighed(
                left, notes
            )
            again |= {
                "id": new_id("mem"),
                "created": tx.now,
                "state": "held" if is_held(left, notes) else "live",
            }
            again |= {
                "speaker": next(iter(left[0].speakers), None),
                "source": next(iter(left[0].sources), row.source),
            }
            insert(tx, again, left[0].evidence)
            link(tx, set(union(s.evidence for s in left)) - set(left[0].evidence), again["id"], Edge.SUPPORTS)


def lock_for(tx: Tx, claim: Claim) -> str:
    """Superseding can cascade through a fork into another tenant, and must then hold that one's lock too."""
    assert claim.scope
    tenant = to_json(claim.scope.partition("/")[0])[:-1]
    forked = select(forks.c.id).where(forks.c.predecessors.contains(tenant, autoescape=True)).limit(1)
    return EVERYWHERE if claim.key and not tx.sqlite and tx.one(forked) else claim.scope
