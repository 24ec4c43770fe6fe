"""Which stored records a reader may see, and what they look like."""

import json
import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from ..board import (
    Authority,
    Filters,
    InputError,
    NotFound,
    Provenance,
    Record,
    Remembered,
    is_model,
    moment,
    stored_name,
    timestamp,
    to_json,
    validate_fraction,
    validate_label,
    visible_from,
    with_subclasses,
)
from ..store import PROHIBITION, SEVERAL, Tx, Where, new_id, records
from ..store.records import StoredRecord
from ._kinds import Episode

_SELDOM_SET = ("advice", "cut_short", "own_end", "said", "witnesses", "giver", "run", "origins")


@dataclass(frozen=True)
class Support:
    """One occasion on which a record was claimed."""

    authority: int
    confidence: float = 1.0
    expires: float | None = None
    evidence: list[str] = field(default_factory=list)
    speakers: list[str] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    roles: list[str] = field(default_factory=list)
    since: float = 0
    confirms: bool = False
    """A person vouched for it. Their word is the last of the evidence."""
    advice: list[str] = field(default_factory=list)
    """The part of the evidence that a step merely read."""
    cut_short: bool = False
    """Its evidence expires before its own `ttl=` does, which is at `own_end`."""
    own_end: float | None = None
    said: float | None = None
    """When its evidence was said, for a support that repeats the first."""
    witnesses: list[str] = field(default_factory=list)
    """The evidence that its writer named, if that was several records. Each may be an independent source."""
    giver: Sequence[Any] | None = None
    """The name and authority of the person behind it, if that is not its first speaker at its own authority."""
    run: str | None = None
    origins: Sequence[Sequence[Any]] = ()
    """For what a run wrote: the sources behind it, each as an `Origin`."""

    @property
    def given_by(self) -> "Giver":
        if self.giver:
            return Giver(*self.giver)
        return Giver(next(iter(self.speakers), None), self.authority)

    @property
    def cited(self) -> list[str]:
        return [id for id in self.evidence if id not in self.advice]


class Giver(NamedTuple):
    """Who said a record, or who asked for the run that stored it. Such a run may have had no named requester."""

    name: str | None
    authority: int


def giver_of(row: StoredRecord) -> Giver:
    """The strongest, if several people gave it."""
    return max((support.given_by for support in origin_of(row)[0]), key=lambda giver: giver.authority)


@dataclass(frozen=True)
class Doubt:
    """A reason to have a person look at a memory again. Runs in `scope` and under it heed it."""

    kind: Literal["review", "outdated", "exported"]
    cause: str
    """The weaker record that gave the reason."""
    scope: str

    @property
    def reason(self) -> str:
        if self.kind == "review":
            return f"weaker evidence under it, {self.cause}, was revoked or superseded"
        if self.kind == "exported":
            return "it was waiting for a review when it was exported"
        return f"the step that wrote it has since said otherwise in {self.cause}, after reading weaker advice"


def doubts_of(row: StoredRecord) -> list[Doubt]:
    if row.doubts:
        return [Doubt(**doubt) for doubt in json.loads(row.doubts)]
    return []


def origin_of(row: StoredRecord) -> tuple[list[Support], dict[str, Any]]:
    return _parsed(row.origin)


def _parsed(origin: str) -> tuple[list[Support], dict[str, Any]]:
    notes = json.loads(origin)
    return [Support(**support) for support in notes.pop("supports")], notes


def columns_from_supports(supports: Sequence[Support], notes: dict[str, Any]) -> dict[str, Any]:
    """The columns that follow from the supports. Only the strongest count, so weak ones add nothing."""
    strongest = _strongest(supports)
    # It lasts until the latest time at which the supports still standing are as sure as the first was.
    ends = sorted({support.expires for support in strongest}, key=lambda end: -(end or math.inf))
    end = next(
        end
        for end in ends
        if _confidence(_lasting(strongest, end)) >= strongest[0].confidence or end == ends[-1]
    )
    return {
        "authority": strongest[0].authority,
        "confidence": min(_confidence(strongest), _confidence(_lasting(strongest, end))),
        "expires": end,
        **origin_columns(supports, notes),
    }


def origin_columns(supports: Sequence[Support], notes: Mapping[str, Any]) -> dict[str, Any]:
    """The `origin` JSON, with the columns that repeat what queries need of it."""
    part = notes.get("part", {})
    places = list(part.get("files", {}).items()) or [(None, None)]
    file, folder = places[0] if len(places) == 1 else (SEVERAL, SEVERAL)
    return {
        "origin": to_json({"supports": [_stored(support) for support in supports], **notes}),
        "giver": max(notes.get("giver_was", 0), *(support.given_by.authority for support in supports)),
        "role": PROHIBITION if notes.get("prohibits") else notes.get("role"),
        "file": file,
        "folder": folder,
        "barred": part.get("barred"),
        "learned_from": notes.get("learned_from"),
    }


def last_said(row: StoredRecord, apart_from: Collection[str] = ()) -> float:
    """Never later than it was written, so a future date holds no key. To confirm a memory is to say it then."""
    supports = origin_of(row)[0]
    return max(
        (
            one.since
            if one.confirms
            else max(one.said or 0, min(row.at, row.created) if one is supports[0] else 0)
            for one in _strongest(supports)
            if not any(id in apart_from for id in one.evidence)
        ),
        default=-math.inf,
    )


def is_held(supports: Sequence[Support], notes: dict[str, Any]) -> bool:
    return bool(notes.get("was_held")) and not any(support.confirms for support in supports)


def counted_supports(row: StoredRecord) -> list[Support]:
    """The supports that give a memory its authority for as long as it lasts."""
    return _lasting(_strongest(origin_of(row)[0]), row.expires)


def identity_of(row: StoredRecord) -> Sequence[str]:
    """The `__identity__` that a memory's class had when the memory was written."""
    return _read_origin(row.origin, row.expires).notes.get("identity", ())  # type: ignore[no-any-return]


def _lasting(supports: Sequence[Support], until: float | None) -> list[Support]:
    return [one for one in supports if (one.expires or math.inf) >= (until or math.inf)] or [supports[0]]


def _confidence(supports: Sequence[Support]) -> float:
    confidence = supports[0].confidence
    for other in _independent(supports)[1:]:
        confidence += (1 - confidence) * other.confidence
    if any(support.confirms for support in supports):
        return 1.0
    return confidence


def _stored(support: Support) -> dict[str, Any]:
    return {name: value for name, value in vars(support).items() if value or name not in _SELDOM_SET}


def _strongest(supports: Sequence[Support]) -> list[Support]:
    top = max(support.authority for support in supports)
    return [support for support in supports if support.authority == top]


def _independent(supports: Sequence[Support]) -> list[Support]:
    kept = [supports[0]]
    for n, support in enumerate(supports[1:], 1):
        shared = any(
            {*support.speakers} & {*o.speakers} or {*support.sources} & {*o.sources} for o in supports[:n]
        )
        if support.speakers and not shared:
            kept.append(support)
    return kept


class _Origin(NamedTuple):
    """What a record's `origin` column says. It is shared between records, so nothing may change it."""

    notes: Mapping[str, Any]
    provenance: Mapping[str, Any]
    last_added: float
    """When the latest support after the first was added."""


@lru_cache(maxsize=1024)
def _read_origin(origin: str, expires: float | None) -> _Origin:
    """Cached, since all of one speaker's turns in a source have the same."""
    supports, notes = _parsed(origin)
    strongest = _lasting(_strongest(supports), expires)
    provenance = {
        "evidence": union(support.evidence for support in supports),
        "speakers": union(support.speakers for support in supports),
        "sources": union(support.sources for support in supports),
        "roles": frozenset(union(support.roles for support in strongest)),
        "independent": len(_independent(strongest)),
        "quote": notes.get("quote"),
        "expiry": None if expires is None else moment(expires),
    }
    return _Origin(notes, provenance, max((one.since for one in supports[1:]), default=-math.inf))


def _as_it_was(row: StoredRecord, when: float) -> StoredRecord:
    """A look back in time does not see the supports that came later."""
    supports, notes = origin_of(row)
    then = [supports[0], *(one for one in supports[1:] if one.since <= when)]
    state = "held" if is_held(then, notes) else row.state
    return replace(row, **columns_from_supports(then, notes), state=state)


def record_of(row: StoredRecord, now: float, key_state: str = "live") -> Record:
    if (origin := _read_origin(row.origin, row.expires)).last_added > now:
        row = _as_it_was(row, now)
        origin = _read_origin(row.origin, row.expires)
    notes = origin.notes
    part = origin.notes.get("part", {})
    authority = Authority(row.authority)
    at = moment(row.at)
    provenance = Provenance(
        id=row.id, authority=authority, confidence=row.confidence, scope=row.scope, at=at, **origin.provenance
    )
    if row.ended is not None and row.ended <= now:
        state = row.state
    elif row.state == "held":
        state = "held"
    else:
        state = key_state
    homes = {"homes": list(notes["homes"])} if "homes" in notes else {}
    return Record(
        id=row.id,
        text=row.text,
        source=row.source,
        scope=row.scope,
        authority=authority,
        confidence=row.confidence,
        at=at,
        expiry=provenance.expiry,
        state="expired" if state == key_state and row.expires is not None and row.expires <= now else state,  # type: ignore[arg-type]
        type=row.type,
        key=row.key,
        subject=row.subject,
        importance=row.importance,
        role=notes.get("role"),
        inherited_from=notes.get("inherited_from"),
        provenance=provenance,
        packed=json.loads(row.value) | homes if row.value else None,
        review=doubts_of(row)[0].reason if row.doubts else notes.get("marked"),
        line=part.get("line"),
        heading=part.get("heading"),
        title=part.get("title"),
        status=part.get("status"),
    )


def union(groups: Iterable[Iterable[str]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(item for group in groups for item in group))


def require(tx: Tx, id: str) -> StoredRecord:
    if not (found := records.load(tx, [validate_label(id, "An id")])):
        raise NotFound(
            f"There is no observation or memory {id!r}; it may have been erased. List them to find its id."
        )
    return found[id]


def is_live(row: StoredRecord, now: float) -> bool:
    return row.state == "live" and (row.expires is None or row.expires > now)


@dataclass(frozen=True)
class View:
    """A reader's place. A run does not see what it wrote, and is never shown what was revoked."""

    scope: str
    run_id: str | None = None
    step: str | None = None
    item: int = 0
    up_to: int | None = None
    """If set, the records after the one with this number are not seen."""
    asker: str | None = None
    """Who asked for the run. It sees what was learned from them, and from nobody else."""
    tells_a_thread: bool = False
    """Its run may never finish, so the next turn of its thread must find out what it has read."""

    def sees(self, now: float, as_of: float | None = None) -> Where:
        live_at = now if as_of is None else None
        return Where(
            scopes=visible_from(self.scope),
            seen_by_run=self.run_id or None,
            live_at=live_at,
            was_live_at=as_of,
            up_to=self.up_to,
            listed=True,
            shown_to=(self.asker or "") if self.run_id else self.asker,
        )


def matching(filters: Filters) -> Where:
    if unknown := sorted(set(filters) - Filters.__optional_keys__):
        raise InputError(
            f"There is no filter {unknown[0]}=. Choose from {', '.join(sorted(Filters.__optional_keys__))}."
        )
    given: dict[str, Any] = {name: value for name, value in filters.items() if value is not None}
    for name in given.keys() & {"subject", "speaker", "source"}:
        validate_label(given[name], f"{name}=")
    where = Where(subject=given.get("subject"), speaker=given.get("speaker"), source=given.get("source"))
    if "since" in given:
        where["since"] = timestamp(given["since"], "since=")
    if "until" in given:
        where["until"] = timestamp(given["until"], "until=")
    if "min_authority" in given:
        if not isinstance(given["min_authority"], Authority):
            raise InputError("min_authority= takes an authority, such as Authority.MEMBER.")
        where["min_authority"] = int(given["min_authority"])
    if "min_importance" in given:
        where["min_importance"] = validate_fraction(given["min_importance"], "min_importance=")
    return where | _of_type(given.get("type"))


def _of_type(wanted: object) -> Where:
    """The episodes that runs write are `hidden` from all who do not ask for them."""
    if wanted is None:
        return Where(unhidden=True)
    if is_model(wanted, Remembered):
        names = sorted({stored_name(cls) for cls in with_subclasses(wanted)})
        return Where(types=names, no_namesake_of_episode=wanted is Episode, unhidden=wanted is not Episode)
    if wanted == "Observation":
        return Where(observations=True, unhidden=True)
    return Where(type=validate_label(wanted, "type="))


def as_of(filters: Filters) -> float | None:
    if filters.get("as_of") is None:
        return None
    return timestamp(filters["as_of"], "as_of=")


def unstored_copy(row: StoredRecord, **changes: Any) -> StoredRecord:
    """A new memory that is like `row`, apart from these columns."""
    return replace(row, seq=math.inf, id=new_id("mem"), doubts=None, lifted=None, **changes)


def is_trait(source: str) -> bool:
    """Whether a record with this source is a copy that a fork made."""
    return bool(re.fullmatch("fork_[0-9a-f]{16}", source))
