"""How memories are stored: their authority, scope and expiry, repetition, and confirmation."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from ..board import (
    DEFAULT_SCOPE,
    UNKNOWN,
    Approved,
    Authority,
    AuthorityError,
    InputError,
    Origin,
    Principal,
    Record,
    Remembered,
    checked_scope,
    comparable,
    digest,
    merged_origins,
    pack,
    seconds,
    stored_name,
    to_json,
    validate_fraction,
    validate_label,
    validate_text,
    within,
)
from ..store import (
    EVERYWHERE,
    PROHIBITION,
    RESULT,
    Database,
    Edge,
    Tx,
    Where,
    audit,
    forks,
    link,
    new_id,
    records,
)
from ..store.records import StoredRecord
from ..store.terms import indexed, shelf_of
from ._doubts import ask_for_review, outdate_earlier_claims, said_again
from ._keys import is_outdated, lifts_by_replacing, settle_key
from ._kinds import Episode, Prohibition
from ._known_rules import is_a_rule
from ._observations import Said, audit_entry, observe, optional_labels, twins
from ._rows import (
    Giver,
    Support,
    columns_from_supports,
    giver_of,
    is_held,
    is_live,
    is_trait,
    origin_columns,
    origin_of,
    record_of,
    require,
    union,
    unstored_copy,
)
from ._rules import why_it_ended
from ._sources import most_authority, origins_of
from ._supports import add_support, link_first, link_later, reinforce

Cited = Iterable[Record | Remembered | str]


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
    step: str | None = None
    """The agent and step that make it, if one does."""
    advice: Sequence[str] = ()
    """What that step merely read. It caps the claim as evidence does, and may since have been superseded."""
    as_read: Sequence[str] = ()
    """Evidence that need not be live any more."""
    giver: Giver | None = None
    """Who asked for the run that makes it. By default its giver is that of its strongest evidence."""
    origins: Sequence[Origin] = ()
    """The sources behind the step that makes it."""
    source: str | None = None
    """The name of the untrusted result that it was written from, if it was."""
    replacing: Collection[str] = ()
    """Observations that are superseded in the same transaction."""
    held: bool = False
    demoted: bool = False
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
        validate_text(self.value.statement, "A memory's statement")
        packed = pack(self.value)
        # The runtime adds more evidence to a step's claim, and that is no source for it.
        self.witnesses = list(dict.fromkeys(self.evidence))
        # Two memories with equal fields are one, however each was built.
        self.packed = comparable(packed)
        self.homes = packed["homes"]
        self.confidence = validate_fraction(self.confidence, "confidence=")
        self.ttl = seconds(self.ttl, "ttl=")
        validate_fraction(self.importance, "importance=")
        optional_labels(key=self.key, subject=self.subject)
        if self.scope is not None:
            checked_scope(self.scope)


def cited_ids(cited: Cited) -> list[str]:
    """Evidence can be given as records, as values that were read from records, or by id."""
    ids = []
    for item in [cited] if isinstance(cited, Record | Remembered | str) else cited:
        if isinstance(item, Remembered) and not item.provenance.id:
            raise InputError(
                f"This {type(item).__name__} is not from memory, so it is no evidence. Cite a record."
            )
        if isinstance(item, Record):
            id = item.id
        elif isinstance(item, Remembered):
            id = item.provenance.id
        else:
            id = item
        ids.append(validate_label(id, "Evidence, a record or its id,"))
    return ids


def draft(tx: Tx, claim: Claim) -> StoredRecord:
    """The row that a claim would be, going by its evidence as stored and not as the caller holds it."""
    ids = list(dict.fromkeys([*claim.evidence, *claim.advice]))
    found = records.load(tx, ids)
    advice = [id for id in dict.fromkeys(claim.advice) if id not in claim.evidence]
    cited = [found.get(id) or require(tx, id) for id in ids]
    for row in cited:
        if not is_live(row, tx.now) and row.id not in advice and row.id not in claim.as_read:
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
    if claim.run_id:
        # A turn has its speaker's authority, and an attachment in it has none.
        limits.append(
            most_authority(origin for row in cited if row.role == "user" for origin in origins_of(row))
        )
    own_end = claim.ttl and tx.now + claim.ttl
    end = _earliest([own_end, *(row.expires for row in cited if row.id not in advice)])
    unaided = claim.ceiling is None and grounds
    quoted = [one for one in grounds if one.id not in advice]
    support = Support(
        authority=int(min(limits, default=Authority.UNTRUSTED)),
        confidence=min([claim.confidence, *(row.confidence for row in cited)]),
        expires=end,
        evidence=ids,
        advice=advice,
        witnesses=claim.witnesses if claim.value.__identity__ and len(claim.witnesses) > 1 else [],
        cut_short=end != own_end,
        own_end=own_end if end != own_end else None,
        since=tx.now,
        speakers=[*union(one.speakers for one in quoted)],
        sources=[*union(one.provenance.sources for one in quoted)],
        roles=sorted(frozenset.intersection(*(one.provenance.roles for one in grounds))) if unaided else [],
    )
    giver = claim.giver or max(map(giver_of, cited), key=lambda one: one.authority, default=support.given_by)
    support = replace(
        support,
        giver=None if giver == support.given_by else list(giver),
        run=claim.run_id,
        origins=_origins(claim, cited),
    )
    predecessor = next((one.inherited_from for one in grounds if one.inherited_from), None)
    notes = {
        "inherited_from": predecessor,
        "homes": claim.homes,
        "steps": claim.step and [claim.step],
        "identity": list(claim.value.__identity__),
        "prohibits": isinstance(claim.value, Prohibition),
    }
    # Each person's prohibition is a record of its own, so that one of them can lift theirs alone.
    own = [*(giver if notes["prohibits"] else ()), *filter(None, [claim.notes.get("learned_from")])]
    kind = stored_name(type(claim.value))
    text = claim.value.statement
    details = [one for name, one in vars(claim.value).items() if isinstance(one, str) and name != "statement"]
    return StoredRecord(
        seq=math.inf,
        id=new_id("mem"),
        type=kind,
        scope=scope,
        key=claim.key,
        subject=claim.subject,
        text=text,
        value=to_json(claim.packed),
        importance=claim.importance,
        run_id=claim.run_id,
        source=claim.source
        or claim.run_id
        or next((one for one in support.sources if not is_trait(one)), "host"),
        speaker=None if claim.run_id else next(iter(support.speakers), None),
        at=tx.now if claim.run_id else max((row.at for row in cited), default=tx.now),
        created=tx.now,
        turn=None,
        ended=None,
        doubts=None,
        hidden=type(claim.value) is Episode,
        state="held" if claim.held else "live",
        fingerprint=digest(scope, claim.key, claim.subject, claim.packed, support.authority, *own)[:32],
        **columns_from_supports(
            [support], {name: note for name, note in notes.items() if note} | claim.notes
        ),
        **indexed(" ".join([text, *details]), scope, shelf_of(kind, type(claim.value) is Episode)),
    )


def _origins(claim: Claim, cited: Sequence[StoredRecord]) -> list[list[Any]]:
    """Empty if the memory is to count as itself: nothing that a run wrote is behind it, or it was demoted."""
    behind = [origin for row in cited if row.role != RESULT for origin in origins_of(row)]
    origins = merged_origins([*behind, *claim.origins])
    if claim.run_id:
        has_a_requester = claim.giver is not None and claim.giver.name is not None
        counts_as_its_sources = has_a_requester and not claim.demoted
    else:
        counts_as_its_sources = any(origin_of(row)[0][0].origins for row in cited) and not claim.demoted
    return [list(one) for one in origins if counts_as_its_sources or one.kind == UNKNOWN]


def _earliest(ends: Iterable[float | None]) -> float | None:
    return min((end for end in ends if end is not None), default=None)


def remember(tx: Tx, claim: Claim) -> Record:
    new = draft(tx, claim)
    [support], _ = origin_of(new)
    behind = records.load(tx, support.evidence)
    if claim.step and claim.key and not claim.held:
        limits = [claim.ceiling, *(behind[id].authority for id in support.cited)]
        outdate_earlier_claims(tx, new, claim.step, int(min(limit for limit in limits if limit is not None)))
    for echoed in behind.values():
        same = (echoed.value, echoed.scope, echoed.key) == (new.value, new.scope, new.key)
        if (
            same
            and is_live(echoed, tx.now)
            and (new.role != PROHIBITION or giver_of(echoed) == giver_of(new))
        ):
            return record_of(
                _repeated(tx, echoed, claim) if echoed.authority == new.authority else echoed, tx.now
            )
    for twin in twins(tx, [new.fingerprint]):
        # A twin that was confirmed since is stronger, and a weaker claim must change nothing about it.
        if (twin.expires is None or twin.expires > tx.now) and twin.authority == new.authority:
            return reinforce(tx, _repeated(tx, twin, claim), replace(support, said=min(new.at, tx.now)))
    if new.state == "live" and is_outdated(tx, new, claim.replacing):
        new.state = "superseded"
        new.ended = tx.now
        new.lifted = lifts_by_replacing(new)
    return insert(tx, new, support)


def _repeated(tx: Tx, row: StoredRecord, claim: Claim) -> StoredRecord:
    """Note that a stored memory was claimed again at its own authority, and by which step."""
    said_again(tx, row)
    supports, notes = origin_of(row)
    if claim.step and claim.step not in notes.get("steps", ()):
        notes["steps"] = [*notes.get("steps", ()), claim.step]
        records.update(tx, [row.id], **origin_columns(supports, notes))
    return require(tx, row.id)


def insert(tx: Tx, new: StoredRecord, first: Support) -> Record:
    key_state = settle_key(tx, new) if new.state == "live" else "live"
    records.insert(tx, [new])
    link_first(tx, new.id, first)
    audit.log_each(tx, "remember", [audit_entry(new)])
    return record_of(new, tx.now, key_state)


def confirm(tx: Tx, id: str, by: Principal) -> Record:
    row = require(tx, id)
    state = record_of(row, tx.now).state
    if row.value and state not in ("live", "held") and is_a_rule(tx, row) and why_it_ended(row, tx.now):
        return _given_again(tx, row, by)
    if state == "erased":
        raise InputError(
            f"The words of {id} were erased. Give the rule again if it still holds, and revoke {id}."
        )
    if row.type is None or state not in ("live", "held"):
        what = "an observation" if row.type is None else state
        raise InputError(
            f"{id} is {what}, and only a live or held memory can be confirmed. Remember it anew."
        )
    if state == "live" and by.authority < row.authority:
        return record_of(row, tx.now)
    [vouched] = observe(tx, [Said("Confirmed.", by, f"confirmation:{id}", row.scope, importance=0)])
    if by.authority < row.authority:
        return _released_copy(tx, row, by, vouched)
    supports, notes = origin_of(row)
    evidence = [*supports[0].evidence, vouched.id]
    end = _end_once_confirmed(tx, row, supports[0], by)
    support = Support(
        int(by.authority), 1.0, end, evidence, [by.name], [vouched.source], sorted(by.roles), tx.now, True
    )
    if state == "held":
        notes |= {"was_held": True}
    add_support(tx, row, support, notes, state="live", doubts=None, lifted=None)
    audit.log(tx, "confirm", id, {"authority": int(by.authority), "was": row.authority}, actor=by.name)
    row = require(tx, id)
    return record_of(row, tx.now, settle_key(tx, row))


def _given_again(tx: Tx, row: StoredRecord, by: Principal) -> Record:
    """A rule in doubt that has ended comes back as a copy, on the word of whoever confirms it."""
    [vouched] = observe(tx, [Said("Confirmed.", by, f"confirmation:{row.id}", row.scope, importance=0)])
    first, notes = origin_of(row)
    own_end = first[0].own_end if first[0].cut_short else first[0].expires
    support = Support(
        int(by.authority), 1.0, own_end, [vouched.id], [by.name], [vouched.source], sorted(by.roles), tx.now
    )
    kept: dict[str, Any] = {name: notes[name] for name in ("homes", "identity", "prohibits") if name in notes}
    # It takes no key from a later rule, since both may be meant.
    taken = records.find(tx, Where(scope=row.scope, type=row.type, key=row.key, live_at=tx.now), limit=1)
    copy = unstored_copy(
        row,
        key=None if taken else row.key,
        state="live",
        ended=None,
        created=tx.now,
        at=tx.now,
        run_id=None,
        speaker=by.name,
        source=vouched.source,
        fingerprint=digest(row.id, by.authority)[:32],
        **columns_from_supports([support], kept),
    )
    records.update(tx, [row.id], lifted=max(int(by.authority), row.lifted or 0))
    link(tx, [row.id], copy.id, Edge.QUOTED)
    audit.log(tx, "confirm", copy.id, {"authority": int(by.authority), "copy_of": row.id}, actor=by.name)
    return insert(tx, copy, support)


def _released_copy(tx: Tx, row: StoredRecord, by: Principal, vouched: Record) -> Record:
    """A held memory is not a weaker person's to change. What they release is a copy, with their own authority."""
    fingerprint = digest(row.id, by.authority)[:32]
    for twin in twins(tx, [fingerprint]):
        if is_live(twin, tx.now):
            return record_of(twin, tx.now, settle_key(tx, twin))
    (first, *_), notes = origin_of(row)
    evidence = [row.id, vouched.id]
    speakers = [*dict.fromkeys([*first.speakers, by.name])]
    support = Support(
        int(by.authority), 1.0, row.expires, evidence, speakers, first.sources, sorted(by.roles), tx.now
    )
    notes.pop("was_held", None)
    copy = unstored_copy(
        row, created=tx.now, state="live", fingerprint=fingerprint, **columns_from_supports([support], notes)
    )
    audit.log(tx, "confirm", copy.id, {"authority": int(by.authority), "copy_of": row.id}, actor=by.name)
    return insert(tx, copy, support)


def _end_once_confirmed(tx: Tx, row: StoredRecord, first: Support, by: Principal) -> float | None:
    """When a confirmed memory expires: by its own `ttl=`, or with evidence that is as strong as the confirmer."""
    expires: float | None = row.expires
    if expires is None or not first.cut_short:
        return expires
    strong = [one.expires for one in records.load(tx, first.cited).values() if one.authority >= by.authority]
    end = _earliest([first.own_end, *strong])
    return end and max(end, expires)


def rewrite_on_remaining_supports(
    tx: Tx, ended: Sequence[StoredRecord], erased_runs: Collection[str] = ()
) -> None:
    """Write again each ended memory that someone else also claimed, on that evidence alone."""
    for row in sorted(ended, key=lambda row: row.seq):
        supports, notes = origin_of(row)
        if len(supports) < 2 or not is_live(row, tx.now):
            continue
        found = records.load(tx, union(support.evidence for support in supports))
        if left := [one for one in supports if _stands(tx, one, found) and one.run not in erased_runs]:
            notes.pop("quote", None)
            notes.pop("giver_was", None)
            again = unstored_copy(
                row,
                created=tx.now,
                state="held" if is_held(left, notes) else "live",
                run_id=left[0].run,
                speaker=next(iter(left[0].speakers), None),
                source=left[0].run or next(iter(left[0].sources), "host"),
                **columns_from_supports(left, notes),
            )
            insert(tx, again, left[0])
            link_later(tx, again.id, left[0], left[1:])
            for id in union(one.evidence for one in left):
                if found[id].state == "revoked":
                    ask_for_review(tx, {again.id: id})


def _stands(tx: Tx, support: Support, found: Mapping[str, StoredRecord]) -> bool:
    for id in support.evidence:
        row = found.get(id)
        if row is None or row.state == "erased":
            return False
        has_ended = row.state == "revoked" or (id in support.cited and not is_live(row, tx.now))
        if support.confirms:
            # A person's word outlasts weaker evidence.
            if has_ended and _authority_left(tx, row) >= support.authority:
                return False
        elif has_ended or row.authority < support.authority:
            return False
    return True


def _authority_left(tx: Tx, row: StoredRecord) -> int:
    """An ended record keeps the authority that it had. This is what it has without revoked confirmations."""
    supports, _ = origin_of(row)
    words = records.load(tx, [one.evidence[-1] for one in supports[1:] if one.confirms])
    revoked = {id for id, word in words.items() if word.state == "revoked"}
    return max(one.authority for one in supports if not (one.confirms and one.evidence[-1] in revoked))


def lock_for(tx: Tx, claim: Claim) -> str:
    """Superseding can cascade through a fork into another tenant, and must then hold that one's lock too."""
    assert claim.scope
    forked = claim.key and not tx.dialect.one_writer and forks.any_out_of(tx, claim.scope.partition("/")[0])
    return EVERYWHERE if forked else claim.scope


@contextmanager
def superseding_in(db: Database, scopes: Iterable[str]) -> Iterator[Tx]:
    """A write that holds up other tenants only if it can reach them."""
    tenant, *others = {scope.partition("/")[0] for scope in scopes}
    if not others:
        with db.write(tenant) as tx:
            if tx.dialect.one_writer or not forks.any_out_of(tx, tenant):
                yield tx
                return
    with db.write(EVERYWHERE) as tx:
        yield tx
