"""Which records a statement is about."""

from collections.abc import Callable, Sequence
from typing import Any, TypedDict, cast

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Double,
    Integer,
    Text,
    and_,
    bindparam,
    func,
    literal_column,
    or_,
    select,
    tuple_,
)

from ..board import visible_from
from ._dialects import Dialect
from .tables import records, under

R = records.c
SEVERAL = "*"
RESULT = "result"
"""The role of a record that stands for what a tool returned. Its words are in the journal."""
PROHIBITION = "prohibition"
# Spelt out, since SQLite uses a partial index only for a condition that it can read.
IS_PROHIBITION = R.role == literal_column("'prohibition'")
NOT_LIFTED = func.coalesce(R.lifted, -1) < R.giver
Condition = ColumnElement[bool]
Shape = tuple[tuple[str, str], ...]
"""Each entry that narrows, with the name under which its value is bound."""


class Where(TypedDict, total=False):
    """Which records. Each entry narrows them, apart from one that is None or False."""

    id: str | None
    path: str | None
    """An id, or `scope/Type/key`."""
    scope: str | None
    scopes: Sequence[str] | None
    under: str | None
    """That scope and the narrower ones."""
    related_to: str | None
    """That scope, the narrower ones and the wider ones."""
    type: str | None
    types: Sequence[str] | None
    observations: bool
    memories: bool
    unhidden: bool
    no_namesake_of_episode: bool
    """Not a user's own class that is called `Episode`."""
    key: str | None
    keyed: bool
    subject: str | None
    speaker: str | None
    source: str | None
    role: str | None
    holding_text: str | None
    imported: bool
    loaded_from: str | None
    """Imported from that file or through that folder, or from several."""
    is_barred: bool
    since: float | None
    until: float | None
    created_by: float | None
    min_authority: int | None
    max_authority: int | None
    min_confidence: float | None
    min_importance: float | None
    weaker_than: tuple[int, float, float] | None
    """Those that come after this authority, confidence and number in the order `strongest`."""
    live_at: float | None
    was_live_at: float | None
    unexpired_at: float | None
    unended: bool
    states: Sequence[str] | None
    after: int | None
    """Those written after the record with that number."""
    up_to: int | None
    after_turn: int | None
    queued: bool
    """A message whose run has not had its turn yet."""
    not_ended_before: float | None
    not_written_by: str | None
    waiting: bool
    """Held, or in force with a doubt."""
    listed: bool
    """Neither a result nor the mark that an erased memory leaves."""
    prohibitions: bool
    not_lifted: bool
    min_giver: int | None
    turns_only_of: tuple[str, str] | None
    """Of conversations, only the one with that source and those in which that person has spoken."""
    learned_from: str | None
    unlearned: str | None
    shown_to: str | None
    """Not what was learned from anyone else, a prohibition apart."""
    seen_by_run: str | None
    """Not written by that run, and not revoked."""


def unexpired(name: str) -> Condition:
    return or_(R.expires.is_(None), R.expires > bindparam(name))


def _listed(name: str) -> Any:
    return bindparam(name, expanding=True)


def _scope(name: str) -> Any:
    return bindparam(name, type_=R.scope.type)


def _weaker_than(name: str) -> Condition:
    kinds: tuple[Any, ...] = (Integer, Double, BigInteger)
    parts = (bindparam(f"{name}_{n}", type_=kind) for n, kind in enumerate(kinds))
    return tuple_(R.authority, R.confidence, R.seq) < tuple_(*parts)


def _turns_only_of(name: str) -> Condition:
    own = records.alias("own").c
    spoke = own.speaker == bindparam(f"{name}_1"), own.role.is_not(None), own.run_id.is_(None)
    return or_(
        R.role.is_(None),
        R.type.is_not(None),
        R.source == bindparam(f"{name}_0"),
        tuple_(R.source, R.scope).in_(select(own.source, own.scope).where(*spoke)),
    )


_PATH = R.scope + "/" + func.coalesce(R.type, "Observation") + "/" + func.coalesce(R.key, R.id)
# Each is given the name under which its value is bound.
_CONDITIONS: dict[str, Callable[[str], Condition]] = {
    "path": lambda name: or_(R.id == bindparam(name), bindparam(name) == _PATH),
    "scopes": lambda name: R.scope.in_(_listed(name)),
    "under": lambda name: under(R.scope, _scope(name)),
    "related_to": lambda name: R.scope.in_(_listed(f"{name}_wider")) | under(R.scope, _scope(name)),
    "types": lambda name: R.type.in_(_listed(name)),
    "observations": lambda _: R.type.is_(None),
    "memories": lambda _: R.type.is_not(None),
    "unhidden": lambda _: ~R.hidden,
    "no_namesake_of_episode": lambda _: R.hidden | (R.type != "Episode"),
    "keyed": lambda _: R.key.is_not(None),
    "imported": lambda _: R.file.is_not(None),
    "loaded_from": lambda name: (
        (R.file == bindparam(name)) | (R.folder == bindparam(name)) | (R.file == SEVERAL)
    ),
    "is_barred": lambda _: R.barred.is_not(None),
    "since": lambda name: R.at >= bindparam(name),
    "until": lambda name: R.at <= bindparam(name),
    "created_by": lambda name: R.created <= bindparam(name),
    "min_authority": lambda name: R.authority >= bindparam(name),
    "max_authority": lambda name: R.authority <= bindparam(name),
    "min_confidence": lambda name: R.confidence >= bindparam(name),
    "min_importance": lambda name: R.importance >= bindparam(name),
    "weaker_than": _weaker_than,
    "live_at": lambda name: and_(R.state == "live", unexpired(name)),
    "was_live_at": lambda name: and_(
        R.state != "held",
        R.created <= bindparam(name),
        or_(R.ended.is_(None), R.ended > bindparam(name)),
        unexpired(name),
    ),
    "unexpired_at": unexpired,
    "unended": lambda _: R.ended.is_(None),
    "states": lambda name: R.state.in_(_listed(name)),
    "up_to": lambda name: R.seq <= bindparam(name),
    "not_ended_before": lambda name: or_(R.ended.is_(None), R.ended >= bindparam(name)),
    "not_written_by": lambda name: or_(R.run_id.is_(None), R.run_id != bindparam(name)),
    "after": lambda name: R.seq > bindparam(name),
    "after_turn": lambda name: R.turn > bindparam(name),
    "queued": lambda _: R.turn.is_(None) & (R.role == "user"),
    "waiting": lambda _: (R.state == "held") | ((R.state == "live") & R.doubts.is_not(None)),
    "listed": lambda _: ~R.hidden | (R.type.is_not(None) & (R.state != "erased")),
    "prohibitions": lambda _: IS_PROHIBITION,
    "not_lifted": lambda _: NOT_LIFTED,
    "min_giver": lambda name: R.giver >= bindparam(name),
    "turns_only_of": _turns_only_of,
    "shown_to": lambda name: R.learned_from.is_(None) | (R.learned_from == bindparam(name)) | IS_PROHIBITION,
    "seen_by_run": lambda name: or_(R.run_id.is_(None), R.run_id != bindparam(name)) & (R.state != "revoked"),
}


def bound(wheres: Sequence[Where]) -> tuple[Shape, dict[str, Any]]:
    shape = []
    values = dict[str, Any]()
    for n, where in enumerate(wheres):
        entries: dict[str, Any] = dict(where)
        for entry, value in entries.items():
            if value is None or value is False:
                continue
            shape.append((entry, name := f"{entry}_w{n}"))
            if entry in ("weaker_than", "turns_only_of"):
                values |= {f"{name}_{place}": part for place, part in enumerate(value)}
            elif value is not True:
                values[name] = value
            if entry == "related_to":
                values[f"{name}_wider"] = visible_from(value)
    return tuple(shape), values


def _condition(entry: str, name: str, dialect: Dialect) -> Condition:
    if entry == "holding_text":
        return cast(Condition, dialect.position(R.text, bindparam(name, type_=Text)) > 0)
    if entry in _CONDITIONS:
        return _CONDITIONS[entry](name)
    return R[entry] == bindparam(name)


def conditions(shape: Shape, dialect: Dialect) -> list[Condition]:
    return [_condition(entry, name, dialect) for entry, name in shape]
