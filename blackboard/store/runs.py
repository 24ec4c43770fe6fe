"""The `runs` table: each run's status, and the lease under which one process drives it."""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import bindparam, false, func, or_, select, tuple_

from ..board import NotFound, digest, validate_label
from ._database import IDS, Tx
from ._lineage import Edge, above, below
from .tables import LEFT_STOPPED, requests, runs, under

UNFINISHED = ("running", "waiting")

_RECENT = 10
R = runs.c
_BY_ID = select(runs).where(R.id == bindparam("run"))
_UPDATE = runs.update().where(R.id == bindparam("run"), R.epoch == bindparam("fence"))
_RENEW = _UPDATE.returning(R.status, R.reason, R.erased, R.purge, R.holder)
_BY_IDS = select(runs).where(R.id.in_(IDS))
_RUNNING = select(R.id, R.epoch, R.status).where(R.id.in_(IDS)).with_for_update(skip_locked=True)
_RELEASE = runs.update().where(R.id.in_(IDS))
_PURGED = select(R.id).where(R.id.in_(IDS), R.purge)
_STOP = runs.update().where(R.id.in_(IDS), R.status.in_(UNFINISHED)).returning(R.id)
_EPOCHS = select(R.id, R.epoch, R.status).where(R.id.in_(IDS))
# A run that another transaction has locked must not hold up the others' leases.
_UNLOCKED = select(R.id).where(R.id.in_(IDS), R.leased_until > 0).with_for_update(skip_locked=True)
_EXTEND = runs.update().where(R.id.in_(_UNLOCKED.correlate(None)))
_TAKE = _UPDATE.where(func.coalesce(R.leased_until, 0.0) == bindparam("lease"))
_CHILDREN = select(R.id).where(R.parent.in_(IDS))
_ASKING = select(requests.c.id).where(
    requests.c.run_id == R.id, requests.c.state == "open", requests.c.kind != "lift"
)
# Each has one condition, so that neither database can pick an index that holds all the runs that merely wait.
_DUE = (
    select(runs).where(R.wakes_at <= bindparam("now")),
    select(runs).where(R.status == "running"),
)
_DEADLINES = select(requests.c.run_id, requests.c.state, requests.c.kind, requests.c.deadline).where(
    requests.c.run_id.in_(IDS)
)
_SET_ALARM = runs.update().where(R.id.in_(IDS), R.parent.is_(None), R.wakes_at.is_(None))
_LAST_PLACE = select(func.max(R.place)).where(R.thread == bindparam("key"))
_IN_THREAD = select(runs).where(R.thread == bindparam("key"), R.scope.in_(IDS)).order_by(R.place)
_ANY_ERASED = select(R.id).where(R.thread == bindparam("key"), R.scope == bindparam("in"), R.erased).limit(1)
_IN_LINE = select(runs).where(
    R.thread == bindparam("key"), R.scope == bindparam("in"), R.turn_state.is_not(None)
)
_SET = runs.update().where(R.id == bindparam("run"))
_LEFT_STOPPED = select(runs).where(LEFT_STOPPED)


@dataclass(frozen=True)
class StoredRun:
    id: str
    agent: str
    scope: str
    parent: str | None
    status: str
    reason: str | None
    created: float
    updated: float
    epoch: int
    """Rises each time that a process takes the run, so that the one before can write no more."""
    holder: str | None
    """The process that took it last. None once that one has brought it to an end, or to a wait."""
    leased_until: float | None
    purge: bool
    erased: bool
    kept: bool
    """Whether a keeper may resume it without being asked."""
    thread: str | None
    place: int | None
    """For a turn of a conversation: the `thread_key`, and its number there in order of arrival."""
    turn_state: Literal["queued", "speaking"] | None
    """Whether it waits for its turn in the conversation, or has it."""
    told: int
    """How many rows of its journal the conversation has been told of."""
    wakes_at: float | None
    """When a keeper should take it up, if it waits. It is 0 once a request has closed since it was last taken."""


@dataclass(frozen=True)
class Renewal:
    status: str
    reason: str | None
    redacted: bool
    released: bool


def create_all(tx: Tx, new: Sequence[Mapping[str, Any]]) -> None:
    """Store new runs. Each mapping gives an id, agent, scope, parent and purge, and may give a lease."""
    fresh = dict.fromkeys(
        ("reason", "holder", "leased_until", "thread", "place", "turn_state", "wakes_at")
    ) | {
        "created": tx.now,
        "updated": tx.now,
    }
    usual = {"status": "running", "epoch": 1, "erased": False, "kept": True, "told": 0}
    tx.insert_all(runs, [{**fresh, **usual, **columns} for columns in new])


def thread_key(thread: str) -> str:
    """Stands for a conversation where its name must not, since erasure does not reach it."""
    return digest("thread", thread)[:32]


def next_in_thread(tx: Tx, thread: str | None) -> dict[str, Any]:
    """The columns that make a new run the latest of its conversation."""
    if thread is None:
        return {}
    key = thread_key(thread)
    return {"thread": key, "place": (tx.run(_LAST_PLACE, key=key).scalar() or 0) + 1}


def in_thread(tx: Tx, scopes: Sequence[str], thread: str) -> list[StoredRun]:
    """`thread` is a `thread_key`. In order of arrival."""
    return [StoredRun(*row) for row in tx.among(_IN_THREAD, scopes, key=thread)]


def any_erased(tx: Tx, scope: str, thread: str) -> bool:
    return tx.run(_ANY_ERASED, **{"key": thread_key(thread), "in": scope}).scalar() is not None


def in_line(tx: Tx, scope: str, thread: str) -> list[StoredRun]:
    """The run that has the conversation's turn, if any, and then those that wait for it, in order of arrival."""
    found = [StoredRun(*row) for row in tx.all(_IN_LINE, **{"key": thread_key(thread), "in": scope})]
    return sorted(found, key=lambda run: (run.turn_state != "speaking", run.place))


def set_turn(tx: Tx, id: str, **changes: Any) -> None:
    """`turn_state` and `told` change under the scope's lock, whoever holds the run."""
    tx.run(_SET, run=id, **changes)


def last_in_thread(tx: Tx, scope: str, thread: str) -> str | None:
    query = (
        select(R.id).where(R.thread == thread_key(thread), R.scope == scope).order_by(R.place.desc()).limit(1)
    )
    id: str | None = tx.run(query).scalar()
    return id


def find(tx: Tx, id: str) -> StoredRun:
    row = tx.one(_BY_ID, run=validate_label(id, "A run's id"))
    if row is None:
        raise NotFound(f"There is no run {id!r} in this database. List the runs to find its id.")
    return StoredRun(*row)


def root_of(tx: Tx, run: StoredRun) -> StoredRun:
    """The run itself, or for a delegate's run the outermost one that it is a step of."""
    while run.parent:
        run = find(tx, run.parent)
    return run


def among(tx: Tx, ids: Collection[str]) -> list[StoredRun]:
    return [StoredRun(*row) for row in tx.among(_BY_IDS, ids)]


def exists(tx: Tx, id: str) -> bool:
    return tx.one(_BY_ID, run=id) is not None


def update(tx: Tx, id: str, fence: int, **changes: Any) -> bool:
    """False if another process has taken the run since the epoch `fence`."""
    return bool(tx.run(_UPDATE, run=id, fence=fence, **changes).rowcount)


def take(tx: Tx, run: StoredRun, **lease: Any) -> bool:
    """Begin a new epoch. False if another process has taken the run, or renewed its lease, since it was read."""
    seen = {"run": run.id, "fence": run.epoch, "lease": run.leased_until or 0.0}
    return bool(tx.run(_TAKE, **seen, epoch=run.epoch + 1, **lease).rowcount)


def take_over(tx: Tx, id: str, holder: str) -> StoredRun:
    """Begin a new epoch, whoever has the run."""
    tx.run(runs.update().where(R.id == id, R.status != "done").values(epoch=R.epoch + 1, holder=holder))
    return find(tx, id)


def renew(tx: Tx, id: str, fence: int, until: float) -> Renewal | None:
    """Locks the row until the transaction ends. None if another process has taken the run."""
    row = tx.one(_RENEW, run=id, fence=fence, leased_until=until, updated=tx.now)
    if row is None:
        return None
    return Renewal(row.status, row.reason, bool(row.erased or row.purge), row.holder is None)


def lock_running(tx: Tx, ids: Collection[str]) -> dict[str, int]:
    """The epoch of each that is running. It never waits: a run that another transaction has locked is left out."""
    return {id: epoch for id, epoch, status in tx.among(_RUNNING, ids) if status == "running"}


def release(tx: Tx, ids: Collection[str], status: str, reason: str, kept: bool) -> None:
    alarm = {} if status == "waiting" else {"wakes_at": None}
    tx.among(_RELEASE, ids, holder=None, status=status, reason=reason, kept=kept, updated=tx.now, **alarm)


def set_alarms(tx: Tx, ids: Collection[str], sleeps_until: float | None, taken: float) -> None:
    """For runs that begin to wait: each wakes at its first deadline, or at once if it waits for nothing.

    A time that had come before the run was `taken` has held nothing up, and must not wake it again and again.
    """
    times: dict[str, list[float]] = {id: [] if sleeps_until is None else [sleeps_until] for id in ids}
    for id, state, kind, deadline in tx.among(_DEADLINES, ids):
        if state == "open" and kind != "lift":
            times[id].append(math.inf if deadline is None else deadline)
    for id, found in times.items():
        first = min((time for time in found if time > taken), default=math.inf) if found else 0
        if first < math.inf:
            tx.among(_SET_ALARM, [id], wakes_at=first)


def running_at(tx: Tx, ids: Collection[str]) -> dict[str, tuple[int, bool]]:
    """Each run's epoch, and whether someone has stopped it."""
    return {row.id: (row.epoch, row.status == "stopped") for row in tx.among(_EPOCHS, ids)}


def extend_leases(tx: Tx, ids: Collection[str], until: float) -> None:
    tx.among(_EXTEND, sorted(ids), leased_until=until)


def children(tx: Tx, ids: Collection[str]) -> list[str]:
    return [row.id for row in tx.among(_CHILDREN, ids)]


def with_children(tx: Tx, ids: list[str]) -> list[str]:
    """The runs, and all that they started."""
    return ids and ids + with_children(tx, children(tx, ids))


def family(tx: Tx, id: str) -> list[str]:
    """A run that is no step of another, with the run that it is a rerun of and all the other reruns. Oldest first."""
    earlier = [edge.parent for edge in above(tx, [id]) if edge.kind == Edge.RERAN]
    later = [edge.child for edge in below(tx, [id]) if edge.kind == Edge.RERAN]
    # Each has an edge from all before it, so the number of those is its place.
    places = Counter(edge.child for edge in above(tx, [*earlier, id, *later]) if edge.kind == Edge.RERAN)
    return sorted([*earlier, id, *later], key=places.__getitem__)


def reopen(tx: Tx, run: StoredRun) -> bool:
    """Let a stopped run be resumed. False if another process has taken it since it was read."""
    return update(tx, run.id, run.epoch, status="running", reason=None, holder=None, epoch=run.epoch + 1)


def of_agent(
    tx: Tx, agent: str, scope: str | None, since: float | None, after: StoredRun | None
) -> list[StoredRun]:
    """A page of its runs that are no step of another, oldest first."""
    query = select(runs).where(*_of_agent(agent, scope, since)).order_by(R.created, R.id).limit(200)
    if after:
        query = query.where(tuple_(R.created, R.id) > (after.created, after.id))
    return [StoredRun(*row) for row in tx.all(query)]


def count_of_agent(tx: Tx, agent: str, scope: str | None, since: float | None) -> int:
    return int(tx.run(select(func.count()).where(*_of_agent(agent, scope, since))).scalar() or 0)


def _of_agent(agent: str, scope: str | None, since: float | None) -> list[Any]:
    where = [R.agent == agent, R.parent.is_(None)] + ([under(R.scope, scope)] if scope else [])
    return where + ([] if since is None else [R.created >= since])


def stop(tx: Tx, ids: Collection[str], reason: str) -> list[str]:
    """Returns those that were unfinished."""
    return [
        row.id for row in tx.among(_STOP, ids, status="stopped", reason=reason, updated=tx.now, wakes_at=None)
    ]


def to_be_purged(tx: Tx, ids: Collection[str]) -> list[str]:
    return [row.id for row in tx.among(_PURGED, ids)]


def mark_erased(tx: Tx, ids: Collection[str]) -> None:
    tx.among(runs.update().where(R.id.in_(IDS)).values(erased=True), ids)


def ended_before(tx: Tx, time: float, among: Collection[str] | None = None) -> dict[str, str]:
    """The scope of each run with no parent that nothing more can happen to."""
    ended = (R.status.not_in(UNFINISHED), R.updated <= time, R.parent.is_(None))
    # A process may still be seeing out an effect of a run that was stopped.
    wound_up = (R.status != "stopped") | R.holder.is_(None)
    query = select(R.id, R.scope).where(*ended, ~_ASKING.exists(), wound_up)
    found = tx.all(query) if among is None else tx.among(query.where(R.id.in_(IDS)), among)
    return {row.id: row.scope for row in found}


def delete(tx: Tx, ids: Collection[str]) -> None:
    tx.among(runs.delete().where(R.id.in_(IDS)), ids)


def newest(tx: Tx, scope: str | None, status: str | None, limit: int | None) -> list[StoredRun]:
    """A busy scope's runs are soon found among everyone's newest, and a quiet one's through its own index."""
    query = select(runs).where(*([R.status == status] if status else [])).order_by(R.created.desc())
    if scope and limit:
        recent = query.limit(_RECENT * limit).subquery()
        among_recent = select(recent).where(under(recent.c.scope, scope)).order_by(recent.c.created.desc())
        if len(found := tx.all(among_recent.limit(limit))) == limit:
            return [StoredRun(*row) for row in found]
    if scope:
        own = select(runs).where(under(R.scope, scope)).cte().prefix_with("MATERIALIZED")
        query = (
            select(own).where(*([own.c.status == status] if status else [])).order_by(own.c.created.desc())
        )
    return [StoredRun(*row) for row in tx.all(query.limit(limit))]


@dataclass(frozen=True)
class Wanted:
    """Which runs to list. None leaves a thing open."""

    scopes: Sequence[str | None]
    status: str | None = None
    agent: str | None = None
    id_holding: str | None = None
    since: float | None = None
    until: float | None = None


def page(tx: Tx, wanted: Wanted, after: StoredRun | None, limit: int) -> list[StoredRun]:
    """Newest first."""
    where = (
        [] if None in wanted.scopes else [or_(false(), *(under(R.scope, str(one)) for one in wanted.scopes))]
    )
    where += [R[name] == value for name in ("status", "agent") if (value := getattr(wanted, name))]
    if wanted.id_holding:
        where += [R.id.contains(wanted.id_holding, autoescape=True)]
    where += [] if wanted.since is None else [R.created >= wanted.since]
    where += [] if wanted.until is None else [R.created < wanted.until]
    if after:
        where += [tuple_(R.created, R.id) < (after.created, after.id)]
    query = select(runs).where(*where).order_by(R.created.desc(), R.id.desc()).limit(limit)
    return [StoredRun(*row) for row in tx.all(query)]


def due(tx: Tx, agents: Collection[str]) -> list[StoredRun]:
    """The kept runs that have been answered or whose time has come, then those that are running."""
    found = (StoredRun(*row) for query in _DUE for row in tx.all(query, now=tx.now))
    kept = {run.id: run for run in found if run.kept and run.parent is None and run.agent in agents}
    return sorted(kept.values(), key=lambda run: (run.status == "running", run.updated))


def left_stopped(tx: Tx) -> list[StoredRun]:
    """The runs that were stopped, and that no process has wound up."""
    return [StoredRun(*row) for row in tx.all(_LEFT_STOPPED)]


def stopped_since(tx: Tx, agents: Collection[str], since: float) -> list[StoredRun]:
    query = select(runs).where(R.agent.in_(IDS), R.parent.is_(None), R.status == "stopped", R.updated > since)
    return [StoredRun(*row) for row in tx.among(query, agents)]
