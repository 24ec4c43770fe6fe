"""The `requests` table: questions for people, and their answers."""

import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, Literal, NotRequired, TypedDict

from sqlalchemy import bindparam, or_, select

from ..board import NotFound, to_json, validate_label
from . import attachments
from ._database import IDS, AnyRow, Tx
from .tables import requests, runs, under

RequestKind = Literal["promotion", "confirm", "outcome", "value", "lift"]
RequestState = Literal["open", "approved", "denied", "answered", "corrected", "expired", "withdrawn"]

Q = requests.c
_JSON = ("terms", "content", "votes", "answer")
_WITH_VALUES = {"content", "answer"}
_INSERT = requests.insert()
_BY_IDS = select(requests).where(Q.id.in_(IDS))
_UPDATE = requests.update().where(Q.id == bindparam("request"))
_CLOSE = requests.update().where(Q.id.in_(IDS), Q.state == "open")
_OF_RUNS = select(Q.id).where(Q.run_id.in_(IDS))
_UPDATE_OF_RUNS = requests.update().where(Q.run_id.in_(IDS))
_WITHDRAW = _UPDATE_OF_RUNS.where(Q.state == "open", Q.kind.not_in(["outcome", "lift"]))
_WAKE = (
    runs.update()
    .where(
        runs.c.id.in_(select(Q.run_id).where(Q.id.in_(IDS), Q.state == "open", Q.kind != "lift")),
        runs.c.status.in_(["running", "waiting"]),
    )
    .values(wakes_at=0)
)
_OPEN = select(requests).where(Q.state == "open", or_(Q.deadline.is_(None), Q.deadline > bindparam("now")))
_OPEN = _OPEN.order_by(Q.created, Q.id)


class Vote(TypedDict):
    by: str
    reason: str
    approve: bool
    authority: int
    at: float
    once: NotRequired[bool]
    always: NotRequired[bool]
    corrects: NotRequired[bool]
    own_value: NotRequired[bool]


@dataclass(frozen=True)
class StoredRequest:
    """`terms` holds nobody's words. `content` and `answer` do, and are emptied by an erasure or a purge."""

    id: str
    run_id: str
    scope: str
    kind: RequestKind
    step: str
    terms: dict[str, Any]
    content: dict[str, Any]
    created: float
    deadline: float | None
    state: RequestState
    votes: list[Vote]
    answer: dict[str, Any] | None

    def state_at(self, now: float) -> RequestState:
        overdue = self.state == "open" and self.deadline is not None and self.deadline <= now
        return "expired" if overdue else self.state


def _read(tx: Tx, row: AnyRow) -> StoredRequest:
    columns = row._asdict()
    decoded = {name: json.loads(attachments.filled(tx, columns[name] or "null")) for name in _JSON}
    return StoredRequest(**columns | decoded)


def _encoded(tx: Tx, id: str, columns: dict[str, Any]) -> dict[str, Any]:
    encoded = {name: to_json(columns[name]) for name in _JSON if columns.get(name) is not None}
    for name in encoded.keys() & _WITH_VALUES:
        encoded[name] = attachments.put(tx, id, encoded[name])
    return columns | encoded


def create(tx: Tx, request: StoredRequest) -> None:
    tx.run(_INSERT, **_encoded(tx, request.id, vars(request)))


def among(tx: Tx, ids: Iterable[str]) -> list[StoredRequest]:
    return [_read(tx, row) for row in tx.among(_BY_IDS, ids)]


def find(tx: Tx, id: str) -> StoredRequest:
    if not (found := among(tx, [validate_label(id, "A request's id")])):
        raise NotFound(f"There is no request {id!r}. List the pending ones to find its id.")
    return found[0]


def still_open(tx: Tx, scope: str | None = None, run_id: str | None = None) -> list[StoredRequest]:
    """Oldest first."""
    query = _OPEN.where(under(Q.scope, scope)) if scope else _OPEN
    return [
        _read(tx, row) for row in tx.all(query.where(Q.run_id == run_id) if run_id else query, now=tx.now)
    ]


def holding_up(tx: Tx, run_id: str) -> list[StoredRequest]:
    """The open requests of a run, apart from those that it does not wait for."""
    return [one for one in still_open(tx, run_id=run_id) if one.kind != "lift"]


def for_values(tx: Tx, run_id: str) -> list[StoredRequest]:
    """The run's requests for a value, oldest first. Of those made at one instant, an open one comes last."""
    asked = select(requests).where(Q.run_id == run_id, Q.kind == "value")
    return [_read(tx, row) for row in tx.all(asked.order_by(Q.created, Q.state == "open"))]


def of_runs(tx: Tx, run_ids: Iterable[str]) -> list[str]:
    return [row.id for row in tx.among(_OF_RUNS, run_ids)]


def behind_grant(tx: Tx, run_id: str, grant: str) -> str | None:
    """The request of that run whose approval made the grant, unless the run has been pruned."""
    return next(
        (one.id for one in among(tx, of_runs(tx, [run_id])) if (one.answer or {}).get("grant") == grant), None
    )


def update(tx: Tx, id: str, **changes: Any) -> None:
    if "state" in changes:
        _wake_their_runs(tx, [id])
    tx.require_the_tenant()
    tx.run(_UPDATE, request=id, **_encoded(tx, id, changes))


def close(tx: Tx, id: str, state: RequestState) -> bool:
    """False if it was not open."""
    _wake_their_runs(tx, [id])
    return bool(tx.run(_CLOSE, ids=[id], state=state).rowcount)


def withdraw(tx: Tx, ids: Collection[str]) -> None:
    _wake_their_runs(tx, ids)
    tx.among(_CLOSE, ids, state="withdrawn")


def _wake_their_runs(tx: Tx, ids: Collection[str]) -> None:
    """Before these requests close, since whoever ends a run also locks its row before its requests."""
    tx.among(_WAKE, ids)


def withdraw_of_runs(tx: Tx, run_ids: Collection[str]) -> None:
    """A question about an effect's outcome stays open: it may have happened, whatever became of its run.

    So does one about lifting a rule, for which no run waits.
    """
    tx.among(_WITHDRAW, run_ids, state="withdrawn")


def blank(tx: Tx, ids: Collection[str]) -> None:
    """Take out what they asked, and the answer."""
    tx.among(requests.update().where(Q.id.in_(IDS)), ids, content="{}", answer=None)
    attachments.drop(tx, ids)


def delete(tx: Tx, ids: Collection[str]) -> None:
    tx.among(requests.delete().where(Q.id.in_(IDS)), ids)
    attachments.drop(tx, ids)
