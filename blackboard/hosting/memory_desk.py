"""Records and grants, as one person may see, add, confirm and revoke them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from .._runtime import host_of
from ..actions import graph_of
from ..board import InputError, Record, Remembered, checked_scope, stored_name, validate_label, validated
from ..gate import Request, scope_of
from ..history import GrantUse, grant_use
from ..memory._claims import Claim
from ..memory._kinds import Preference
from ..memory._known_rules import is_a_rule
from ..memory._overview import (
    End,
    as_they_stand,
    end_of,
    heirs_of,
    holder_of,
    look_through,
    neighbour_of_erased,
    versions_of,
)
from ..memory._rules import why_it_ended
from ..memory._sources import said_behind
from ..runtime._outcomes import RunInfo
from ..store import (
    Edge,
    Reach,
    ancestors,
    below,
    descendants,
    grants,
    reach_of,
    records,
    requests,
    run_of,
    runs,
    with_prefix,
)
from . import inbox, run_desk
from ._desk import Desk, hidden, require

PAGE = 50


def search(desk: Desk, scope: str, query: str, ended: bool, offset: int, limit: int) -> list[Record]:
    """With "*" standing, an empty scope means every scope."""
    if scope or None not in desk.scopes:
        with hidden(checked_scope(scope)):
            require(desk.holds(scope))
    found = look_through(
        desk.db, host_of(desk.rt).world.search, scope or None, query, ended=ended, offset=offset, limit=limit
    )
    return _readable(desk, found)


def _scope(desk: Desk, id: str) -> str:
    with hidden(id):
        require(desk.reads(scope := scope_of(desk.db, id)))
    return scope


def _readable(desk: Desk, found: Sequence[Record]) -> list[Record]:
    return [_as_it_ended(desk, desk.shown(one)) for one in found if desk.reads(one.scope)]


def _as_it_ended(desk: Desk, record: Record) -> Record:
    """What ends with another record is stored as revoked, though nobody may have revoked anything."""
    if record.state != "revoked":
        return record
    with desk.db.read() as tx:
        end = end_of(tx, record.id)
    return replace(record, state="superseded") if end and end.how == "supersede" else record


@dataclass(frozen=True)
class Story:
    """A record, and one page of each list that belongs to it."""

    record: Record
    end: End | None
    holder: str | None
    """The claim that is in force under its key."""
    versions: list[Record]
    above: list[Record]
    below: list[Record]
    grants: list[str]
    runs: list[RunInfo]
    """Those that relied on it, or on what rests on it."""
    erased_after: list[str]
    """The versions that were superseded by one that has been erased."""
    has_more: bool


def story(desk: Desk, id: str, offset: int = 0) -> Story:
    _scope(desk, id)
    with hidden(id):
        record = _as_it_ended(desk, desk.shown(desk.rt.memory.record(id)))
    with desk.db.read() as tx:
        row = records.load(tx, [id])[id]
        cut = slice(offset, offset + PAGE + 1)
        made = descendants(tx, [id], [Edge.DERIVED, Edge.INFORMED])[1:]
        given = [one.id for one in grants.among(tx, with_prefix("grt_", made)) if desk.reads(one.scope)][cut]
        lists = [
            versions_of(tx, id, PAGE + 1, offset),
            as_they_stand(tx, ancestors(tx, [id])[1:][cut]),
            as_they_stand(tx, with_prefix(("obs_", "mem_"), made)[cut]),
        ]
        ended = row.ended or (row.expires if record.state == "expired" else None)
        end = ended and end_of(tx, id, ended)
        holder = holder_of(tx, row)
        reach = reach_of(tx, [id, *made], advice_too=True)
        ends = {one.id: end_of(tx, one.id) for one in lists[0] if one.state == "superseded"}
    relying = _mine(desk, [*reach.stopped, *reach.replanned, *reach.finished])[cut]
    erased_after = [version for version, its in ends.items() if its and its.through_is_erased]
    versions, above, under = (_readable(desk, found[:PAGE]) for found in lists)
    more = max(len(given), len(relying), *map(len, lists)) > PAGE
    return Story(
        record,
        _told(desk, end or None),
        holder,
        versions,
        above,
        under,
        given[:PAGE],
        relying[:PAGE],
        erased_after,
        more,
    )


def story_of_a_neighbour(desk: Desk, id: str) -> Story:
    """For a version of a key that was erased: the story of the one before or after it."""
    with hidden(id):
        with desk.db.read() as tx:
            require(not records.load(tx, [validate_label(id, "An id")]))
            neighbour = neighbour_of_erased(tx, id)
        require(neighbour is not None)
        return story(desk, str(neighbour))


def _told(desk: Desk, end: End | None) -> End | None:
    """An end that came through a fork is told without the other tenant's people, words or ids."""
    if end is None or not end.through:
        return end
    with desk.db.read() as tx:
        found: list[Any] = [*records.load(tx, [end.through]).values(), *grants.among(tx, [end.through])]
    if found and desk.reads(found[0].scope):
        return end
    return replace(end, by=None, reason="", through="")


@dataclass(frozen=True)
class GrantStory:
    grant: GrantUse
    scope: str
    standing: bool
    end: End | None
    request: Request | None
    """The one whose approval made it, if that is in this person's scopes."""
    runs: list[RunInfo]


def grant_story(desk: Desk, id: str) -> GrantStory:
    with hidden(id):
        require(id.startswith("grt_"))
    scope = _scope(desk, id)
    with desk.db.read() as tx:
        stored = grants.find(tx, id)
        use = grant_use(tx, id)
        end = end_of(tx, id) if use.now != "live" else None
        used_by = {stored.run_id, *map(run_of, with_prefix("run_", (edge.child for edge in below(tx, [id]))))}
        asked = requests.among(tx, requests.of_runs(tx, [stored.run_id]))
    made_by = next(
        (one for one in asked if (one.answer or {}).get("grant") == id and desk.holds(one.scope)), None
    )
    request = inbox.find(desk, made_by.id) if made_by else None
    return GrantStory(
        run_desk.shown_grant(desk, use),
        scope,
        bool(stored.standing or (request and request.holds_for) or len(used_by) > 1),
        _told(desk, end),
        request,
        _mine(desk, used_by),
    )


def _mine(desk: Desk, ids: Any) -> list[RunInfo]:
    with desk.db.read() as tx:
        found = sorted(runs.among(tx, list(ids)), key=lambda run: run.created, reverse=True)
    return [RunInfo.of(run) for run in found if desk.holds(run.scope)]


@dataclass(frozen=True)
class Revocation:
    """What revoking reaches. `counts` are of everything; the lists hold only what lies in this person's scopes."""

    counts: dict[str, int]
    links: dict[str, list[str]]
    heirs: list[Record]
    still_found: list[Record]
    """The observations behind it, which stay and can be searched."""
    records: list[Record]
    """The first of those that it reaches, itself included."""
    grant: GrantUse | None
    """What is revoked, if that is a grant."""
    already: bool = False


def revoke(desk: Desk, id: str, reason: str, *, dry_run: bool, also: Sequence[str] = ()) -> Revocation:
    by = desk.acting(_scope(desk, id))
    with desk.db.read() as tx:
        found: list[Any] = [*records.load(tx, [id]).values(), *grants.among(tx, [id])]
        in_doubt = id.startswith("mem_") and is_a_rule(tx, found[0]) and why_it_ended(found[0], tx.now)
    if found[0].state == "revoked" and not in_doubt:
        return replace(_reached(desk, id, [Reach()]), already=True)
    preview = _reached(desk, id, [desk.rt.revoke(id, by=by, dry_run=True)])
    if dry_run:
        return preview
    offered = {one.id: desk.acting(one.scope) for one in preview.still_found if one.id in also}
    # Tried first, so that a refusal leaves everything as it was.
    whole = _reached(
        desk, id, [desk.rt.revoke(one, by=who, dry_run=True) for one, who in ({id: by} | offered).items()]
    )
    for one, who in ({id: by} | offered).items():
        desk.rt.revoke(one, by=who, reason=reason)
    return whole


def _reached(desk: Desk, id: str, reaches: Sequence[Reach]) -> Revocation:
    ids = {
        name: list(dict.fromkeys(one for reach in reaches for one in vars(reach)[name]))
        for name in vars(Reach())
    }
    every = [one for found in ids.values() for one in found]
    with desk.db.read() as tx:
        read: list[Any] = [*records.load(tx, every).values(), *grants.among(tx, ids["grants"])]
        held: list[Any] = [*requests.among(tx, ids["requests"]), *runs.among(tx, with_prefix("run_", every))]
        heirs = heirs_of(tx, ids["records"])
        said = as_they_stand(tx, said_behind(tx, [id]))
        words = as_they_stand(tx, list(dict.fromkeys([id, *ids["records"]]))[:PAGE])
        grant = grant_use(tx, id) if id.startswith("grt_") else None
    mine = {one.id for one in read if desk.reads(one.scope)} | {
        one.id for one in held if desk.holds(one.scope)
    }
    stay = [
        one
        for one in said
        if one.state == "live" and one.id not in every and not one.source.startswith("confirmation:")
    ]
    return Revocation(
        {name: len(found) for name, found in ids.items()},
        {name: [one for one in found if one in mine] for name, found in ids.items()},
        _readable(desk, heirs),
        _readable(desk, stay) if id.startswith("mem_") else [],
        _readable(desk, words),
        grant,
    )


def confirm(desk: Desk, id: str) -> tuple[Record, bool]:
    """Returns the memory, and whether anything changed. Nothing does if this person has confirmed it already."""
    by = desk.acting(_scope(desk, id))
    record = desk.rt.memory.record(id)
    with desk.db.read() as tx:
        newest = records.find(
            tx, {"source": f"confirmation:{id}", "live_at": tx.now}, order="newest", limit=1
        )
        if newest and record.key:
            later = records.find(
                tx, {"type": record.type, "key": record.key, "after": int(newest[0].seq)}, limit=1
            )
        else:
            later = []
    if (
        newest
        and newest[0].speaker == by.name
        and not (later or record.review or record.state not in ("live", "contested"))
    ):
        return desk.shown(record), False
    return desk.shown(desk.rt.memory.confirm(id, by=by)), True


def memory_classes(desk: Desk) -> dict[str, type[Remembered]]:
    """The `Remembered` classes that the loaded agents read, by name."""
    known: list[Any] = [cls for agent in desk.agents.values() for cls in graph_of(agent).classes.values()]
    found = {stored_name(cls): cls for cls in (Preference, *known) if issubclass(cls, Remembered)}
    return dict(sorted(found.items()))


def add(
    desk: Desk, scope: str, text: str, kind: str | None, fields: dict[str, Any], key: str | None
) -> tuple[Record, bool]:
    """Note what this person says, and with `kind` remember it too. False if they have said just that already."""
    by = desk.acting(checked_scope(scope))
    memory = desk.rt.memory
    value = None
    if kind:
        if (cls := memory_classes(desk).get(kind)) is None:
            raise InputError(
                f"No loaded agent reads a {kind!r}. Choose from {', '.join(memory_classes(desk))}."
            )
        value = validated(cls, fields | {"statement": text}, from_text=True)
        Claim(value, scope=scope, key=key)
    elif fields or key:
        raise InputError("Fields and a key describe a memory. Choose its type too.")
    said = memory.grep(
        text, scope=scope, type="Observation", speaker=by.name, source="console", min_authority=by.authority
    )
    known = next((one for one in said if (one.text, one.scope) == (text, scope)), None)
    if value is None:
        return known or memory.observe(text, by=by, source="console", scope=scope), known is None
    same = memory.grep(text, scope=scope, type=type(value), speaker=by.name, min_authority=by.authority)
    if twin := next(
        (one for one in same if (one.key, one.scope) == (key, scope) and one.value(type(value)) == value),
        None,
    ):
        return twin, False
    # Said anew, since under a key it is the later said that holds.
    return memory.remember(
        value, evidence=[memory.observe(text, by=by, source="console", scope=scope)], key=key
    ), True
