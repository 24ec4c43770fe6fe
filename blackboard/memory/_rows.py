"""Which stored records a reader may see, and what they look like."""

import json
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, Literal

from sqlalchemy import BindParameter, ColumnElement, and_, bindparam, or_, select

from ..board import (
    Authority,
    Filters,
    InputError,
    NotFound,
    Provenance,
    Record,
    Remembered,
    family,
    is_model,
    label,
    moment,
    share,
    stored_name,
    timestamp,
    to_json,
    visible_from,
)
from ..store import IDS, AnyRow, Tx
from ..store.tables import records
from ._kinds import Episode

R = records.c
Condition = ColumnElement[bool]
_SELDOM_SET = ("advice", "cut_short", "own_end")
_BY_ID = select(records).where(R.id.in_(IDS))
UPDATE = records.update().where(R.id == bindparam("record"))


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

    @property
    def cited(self) -> list[str]:
        return [id for id in self.evidence if id not in self.advice]


@dataclass(frozen=True)
class Doubt:
    """A reason to have a person look at a memory again. Runs in `scope` and under it heed it."""

    kind: Literal["review", "outdated"]
    cause: str
    """The weaker record that gave the reason."""
    scope: str

    @property
    def reason(self) -> str:
        if self.kind == "review":
            return f"weaker evidence under it, {self.cause}, was revoked or superseded"
        return f"the step that wrote it has since said otherwise in {self.cause}, after reading weaker advice"


def doubts_of(row: Any) -> list[Doubt]:
    return [Doubt(**doubt) for doubt in json.loads(row.doubts)] if row.doubts else []


def origin_of(row: Any) -> tuple[list[Support], dict[str, Any]]:
    notes = json.loads(row.origin)
    return [Support(**support) for support in notes.pop("supports")], notes


def weighed(supports: Sequence[Support], notes: dict[str, Any]) -> dict[str, Any]:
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
        "origin": to_json({"supports": [_stored(support) for support in supports], **notes}),
    }


def is_held(supports: Sequence[Support], notes: dict[str, Any]) -> bool:
    return bool(notes.get("was_held")) and not any(support.confirms for support in supports)


def _lasting(supports: Sequence[Support], until: float | None) -> list[Support]:
    return [one for one in supports if (one.expires or math.inf) >= (until or math.inf)] or [supports[0]]


def _confidence(supports: Sequence[Support]) -> float:
    confidence = supports[0].confidence
    for other in _independent(supports)[1:]:
        confidence += (1 - confidence) * other.confidence
    return 1.0 if any(support.confirms for support in supports) else confidence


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


def record_of(row: Any, now: float, standing: str = "live") -> Record:
    supports, notes = origin_of(row)
    if len(then := [supports[0], *(one for one in supports[1:] if one.since <= now)]) < len(supports):
        # A look back in time does not see the supports that came later.
        earlier = weighed(then, notes) | ({"state": "held"} if is_held(then, notes) else {})
        supports, row = then, SimpleNamespace(**row._asdict() | earlier)
    strongest = _lasting(_strongest(supports), row.expires)
    expiry = None if row.expires is None else moment(row.expires)
    provenance = Provenance(
        id=row.id,
        evidence=union(support.evidence for support in supports),
        speakers=union(support.speakers for support in supports),
        authority=Authority(row.authority),
        confidence=row.confidence,
        scope=row.scope,
        expiry=expiry,
        at=moment(row.at),
        sources=union(support.sources for support in supports),
        roles=frozenset(union(support.roles for support in strongest)),
        independent=len(_independent(strongest)),
        quote=notes.get("quote"),
    )
    state = (
        row.state
        if row.ended is not None and row.ended <= now
        else "held"
        if row.state == "held"
        else standing
    )
    return Record(
        id=row.id,
        text=row.text,
        source=row.source,
        scope=row.scope,
        authority=provenance.authority,
        confidence=row.confidence,
        at=moment(row.at),
        expiry=expiry,
        state="expired" if state == standing and row.expires is not None and row.expires <= now else state,  # type: ignore[arg-type]
        type=row.type,
        key=row.key,
        subject=row.subject,
        importance=row.importance,
        role=notes.get("role"),
        inherited_from=notes.get("inherited_from"),
        provenance=provenance,
        packed=row.value and json.loads(row.value) | ({"homes": notes["homes"]} if "homes" in notes else {}),
        review=next((doubt.reason for doubt in doubts_of(row)), None),
    )


def union(groups: Iterable[Iterable[str]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(item for group in groups for item in group))


def load(tx: Tx, ids: Iterable[str]) -> dict[str, AnyRow]:
    return {row.id: row for row in tx.among(_BY_ID, ids)}


def require(tx: Tx, id: str) -> AnyRow:
    if not (found := load(tx, [label(id, "An id")])):
        raise NotFound(
            f"There is no observation or memory {id!r}; it may have been erased. List them to find its id."
        )
    return found[id]


def is_live(row: AnyRow, now: float) -> bool:
    return bool(row.state == "live" and (row.expires is None or row.expires > now))


def live_at(now: float | BindParameter[float]) -> Condition:
    return and_(R.state == "live", or_(R.expires.is_(None), R.expires > now))


_RIVAL_COLUMNS = select(R.id, R.type, R.key, R.scope, R.authority, R.seq).where(
    R.type.in_(bindparam("types", expanding=True)), R.key.in_(IDS)
)
IN_SIGHT = (
    R.scope.in_(bindparam("scopes", expanding=True)),
    live_at(bindparam("now")),
    or_(R.run_id.is_(None), R.run_id != bindparam("run")),
)
"""What `View.sees` now, for a statement that is built once."""
_RIVALS = _RIVAL_COLUMNS.where(*IN_SIGHT)


@dataclass(frozen=True)
class View:
    """A reader's place. A run does not see what it wrote, and is never shown what was revoked."""

    scope: str
    run_id: str | None = None
    step: str | None = None

    def sees(self, now: float, as_of: float | None = None) -> list[Condition]:
        conditions: list[Condition] = [R.scope.in_(visible_from(self.scope))]
        if self.run_id:
            conditions += [or_(R.run_id.is_(None), R.run_id != self.run_id), R.state != "revoked"]
        if as_of is None:
            return [*conditions, live_at(now)]
        lasting = [or_(end.is_(None), end > as_of) for end in (R.ended, R.expires)]
        return [*conditions, R.state != "held", R.created <= as_of, *lasting]


def matching(filters: Filters) -> list[Condition]:
    if unknown := sorted(set(filters) - Filters.__optional_keys__):
        raise InputError(
            f"There is no filter {unknown[0]}=. Choose from {', '.join(sorted(Filters.__optional_keys__))}."
        )
    given: dict[str, Any] = {name: value for name, value in filters.items() if value is not None}
    conditions = [
        R[name] == label(given[name], f"{name}=")
        for name in ("subject", "speaker", "source")
        if name in given
    ]
    if "since" in given:
        conditions.append(R.at >= timestamp(given["since"], "since="))
    if "until" in given:
        conditions.append(R.at <= timestamp(given["until"], "until="))
    if "min_authority" in given:
        if not isinstance(given["min_authority"], Authority):
            raise InputError("min_authority= takes an authority, such as Authority.MEMBER.")
        conditions.append(R.authority >= int(given["min_authority"]))
    if "min_importance" in given:
        conditions.append(R.importance >= share(given["min_importance"], "min_importance="))
    return [*conditions, _of_type(given.get("type"))]


def _of_type(wanted: object) -> Condition:
    """The episodes that runs write are `hidden` from all who do not ask for them."""
    if wanted is None:
        return ~R.hidden
    if is_model(wanted, Remembered):
        names = R.type.in_(sorted({stored_name(cls) for cls in family(wanted)}))
        return names & (R.hidden | (R.type != "Episode")) if wanted is Episode else names & ~R.hidden
    return R.type.is_(None) if wanted == "Observation" else R.type == label(wanted, "type=")


def as_of(filters: Filters) -> float | None:
    return None if filters.get("as_of") is None else timestamp(filters["as_of"], "as_of=")


def precedence(row: Any) -> tuple[int, int, int]:
    return row.authority, len(row.scope), row.seq


def ranked_against_rivals(
    tx: Tx, view: View, rows: Sequence[AnyRow], when: float | None = None
) -> list[Record]:
    """The rows as records, each with its standing."""
    ranked = zip(rows, standings(tx, view, rows, when), strict=True)
    return [record_of(row, tx.now if when is None else when, standing) for row, standing in ranked]


def standings(tx: Tx, view: View, rows: Sequence[AnyRow], when: float | None = None) -> list[str]:
    """Under one type and key the strongest wins, then the narrowest, then the newest."""
    keyed = [row for row in rows if row.key is not None]
    winners: dict[tuple[str, str], AnyRow] = {}
    if keyed:
        query = _RIVALS if when is None else _RIVAL_COLUMNS.where(*view.sees(tx.now, when))
        place = (
            {"scopes": visible_from(view.scope), "now": tx.now, "run": view.run_id or ""}
            if when is None
            else {}
        )
        found = tx.among(query, {row.key for row in keyed}, types=list({row.type for row in keyed}), **place)
        winners = {(r.type, r.key): r for r in sorted(found, key=precedence)}

    def standing(row: AnyRow) -> str:
        winner = winners.get((row.type, row.key), row)
        return (
            "live"
            if winner.id == row.id
            else "overridden"
            if len(winner.scope) > len(row.scope)
            else "contested"
        )

    return [standing(row) for row in rows]


def is_trait(source: str) -> bool:
    """Whether a record with this source is a copy that a fork made."""
    return bool(re.fullmatch("fork_[0-9a-f]{16}", source))
