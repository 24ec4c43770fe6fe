"""The `ledger` table: the effects of each conversation, and the calls to which a person said no."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import bindparam, select

from ..board import to_json
from . import attachments
from ._database import IDS, AnyRow, Tx
from ._dialects import DIALECTS
from .tables import ledger

CallState = Literal["waiting", "unknown", "performed", "refused", "denied", "overruled"]
"""A call stays "denied" until the same people say yes to another. It is then "overruled"."""

L = ledger.c
_JSON = ("arguments", "origins", "who")
_CHANGING = ("state", "arguments", "mark", "origins", "request", "who")
_PUT = {
    dialect: (insert := dialect.insert(ledger)).on_conflict_do_update(
        index_elements=[L.key],
        set_={name: insert.excluded[name] for name in _CHANGING},
        # A run may learn of a no after a later yes has settled it.
        where=(L.state != "overruled") | (insert.excluded.state != "denied"),
    )
    for dialect in DIALECTS
}
_IN_THREAD = (
    select(ledger)
    .where(
        L.thread == bindparam("thread"), L.scope.in_(IDS), L.state.in_(bindparam("states", expanding=True))
    )
    .order_by(L.seq, L.at)
)
_EFFECTS = _IN_THREAD.with_only_columns(
    L.key, L.name, L.state, L.arguments, L.run_id, L.seq, L.request, L.requester, L.origins
).where(L.effect)
_DENIED = (
    select(ledger)
    .where(
        L.run_id.in_(IDS), (L.state == "denied") | ((L.state == "overruled") & (L.mark == bindparam("same")))
    )
    .order_by(L.seq, L.at)
)
_OF_RUN = select(ledger).where(L.run_id == bindparam("run")).order_by(L.seq, L.at)
_UPDATE = ledger.update().where(L.key == bindparam("call"))
_OF_REQUESTS = ledger.update().where(L.request.in_(IDS), L.state.in_(["waiting", "denied"]))


@dataclass(frozen=True)
class LedgerEntry:
    key: str
    """The call's idempotency key."""
    seq: int
    """It came before the record with this number."""
    at: float
    run_id: str
    scope: str
    thread: str | None
    place: int | None
    requester: str | None
    name: str
    effect: bool
    in_a_loop: bool
    state: CallState
    arguments: dict[str, Any] | None
    """None outside a conversation, and once the requester was erased."""
    mark: str | None
    """Equal for calls with the same name and arguments."""
    origins: Sequence[Sequence[Any]] = ()
    request: str | None = None
    """What a person was last asked about it."""
    who: Sequence[Any] | None = None
    """Who had to answer that, as a `Who`."""


def put(tx: Tx, entry: LedgerEntry) -> None:
    """Add a call, or note what has become of it. It keeps its place in the order."""
    columns = vars(entry) | {
        name: to_json(value) for name in _JSON if (value := getattr(entry, name)) is not None
    }
    if columns["arguments"]:
        columns["arguments"] = attachments.put(tx, entry.key, columns["arguments"])
    tx.run(_PUT[tx.dialect], **columns)


def update(tx: Tx, key: str, **changes: str | None) -> None:
    tx.run(_UPDATE, call=key, **changes)


def note_no(tx: Tx, requests: Collection[str]) -> None:
    tx.among(_OF_REQUESTS, requests, state="denied")


def settle_nos(tx: Tx, requests: Collection[str]) -> None:
    tx.among(_OF_REQUESTS, requests, state="overruled")


def in_thread(tx: Tx, scopes: Sequence[str], thread: str, states: Sequence[CallState]) -> list[LedgerEntry]:
    """Oldest first. `thread` is a `thread_key`."""
    return [_read(tx, row) for row in tx.among(_IN_THREAD, scopes, thread=thread, states=list(states))]


def effects_in_thread(
    tx: Tx, scopes: Sequence[str], thread: str, states: Sequence[CallState]
) -> list[AnyRow]:
    """As `in_thread`, with the JSON left as text, since there may be many."""
    return tx.among(_EFFECTS, scopes, thread=thread, states=list(states))


def of_run(tx: Tx, run_id: str) -> list[LedgerEntry]:
    """Oldest first."""
    return [_read(tx, row) for row in tx.all(_OF_RUN, run=run_id)]


def denied_in(tx: Tx, run_ids: Collection[str], mark: str) -> list[LedgerEntry]:
    """The noes that stand in these runs, and any to a call with that mark."""
    return [_read(tx, row) for row in tx.among(_DENIED, run_ids, same=mark)]


def _read(tx: Tx, row: AnyRow) -> LedgerEntry:
    columns = row._asdict()
    decoded = {name: json.loads(attachments.filled(tx, columns[name] or "null")) for name in _JSON}
    return LedgerEntry(**columns | decoded)


def blank_requester(tx: Tx, requester: str) -> None:
    """Leave of their calls only that there was one."""
    blank = ledger.update().where(L.requester == requester).returning(L.key)
    attachments.drop(
        tx, [row.key for row in tx.all(blank.values(arguments=None, mark=None, requester=None, origins="[]"))]
    )


def delete_outside_threads(tx: Tx, run_ids: Collection[str]) -> None:
    """A conversation outlives its runs, and so do its entries."""
    tx.among(ledger.delete().where(L.run_id.in_(IDS), L.thread.is_(None)), run_ids)
