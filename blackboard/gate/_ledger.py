"""What the ledger says about a conversation's calls: which happened, which wait, and which were denied."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, get_args

from ..board import DATA_URL, Authority, EffectCall, Origin, to_json, visible_from
from ..store import UNFINISHED, AnyRow, Tx, attachments, ledger, person, requests, runs
from ..store.ledger import CallState, LedgerEntry
from ..store.requests import StoredRequest
from ._requests import latest, terms_of
from ._rulings import ABANDONED, EarlierNo, Repeated, Who

_SHOWN = 500
_HAPPENED = ("performed", "unknown")
_CURRENT: Sequence[CallState] = ("performed", "unknown", "waiting")


@dataclass(frozen=True)
class ThreadCalls:
    calls: dict[str, EffectCall] = field(default_factory=dict)
    """By idempotency key, oldest first."""
    erased: bool = False
    """There were others, whose requester has been erased."""
    rows: Sequence[AnyRow] = ()
    """The ledger's."""

    @property
    def origins(self) -> list[Origin]:
        return [Origin(*origin) for row in self.rows for origin in json.loads(row.origins)]

    @property
    def requesters(self) -> set[str]:
        """The nodes of the people whose words may be in them."""
        return {row.requester for row in self.rows if row.requester}


Decoded = dict[object, EffectCall]
"""The calls that a run has met, by what they were made from. A long conversation has the same ones each time."""


def calls_in_thread(tx: Tx, scope: str, thread: str, decoded: Decoded) -> ThreadCalls:
    """The effects that happened, may have, or wait."""
    found = ledger.effects_in_thread(tx, visible_from(scope), runs.thread_key(thread), _CURRENT)
    return _calls(tx, [row for row in found if row.state != "waiting" or _still_waits(tx, row)], (), decoded)


def calls_in_thread_then(
    tx: Tx, scope: str, thread: str, newest_record: int, waiting: Collection[str]
) -> ThreadCalls:
    """The same, when that was the number of the newest record, and the calls with those keys waited."""
    found = ledger.effects_in_thread(tx, visible_from(scope), runs.thread_key(thread), get_args(CallState))
    then = [
        row for row in found if row.key in waiting or (row.seq <= newest_record and row.state in _HAPPENED)
    ]
    return _calls(tx, then, waiting, {})


def _calls(tx: Tx, rows: Sequence[AnyRow], waiting: Collection[str], decoded: Decoded) -> ThreadCalls:
    calls = {}
    for row in rows:
        if row.arguments is None:
            continue
        if (call := decoded.get(row)) is None:
            arguments = json.loads(attachments.filled(tx, row.arguments))
            state: Any = "waiting" if row.key in waiting else row.state
            call = decoded[row] = EffectCall(row.name, arguments, state, row.run_id)
        calls[row.key] = call
    return ThreadCalls(calls, erased=len(calls) < len(rows), rows=rows)


def _request(tx: Tx, entry: LedgerEntry | AnyRow) -> StoredRequest | None:
    """None once its run has been pruned."""
    return latest(tx, entry.request) if entry.request and requests.among(tx, [entry.request]) else None


def _still_waits(tx: Tx, entry: LedgerEntry | AnyRow) -> bool:
    """Whether its run may yet perform it."""
    asked = _request(tx, entry)
    if asked is None or asked.state_at(tx.now) not in ("open", "approved"):
        return False
    return runs.find(tx, entry.run_id).status in UNFINISHED


@dataclass(frozen=True)
class LedgerQuery:
    """A call, as the ledger compares it with earlier ones."""

    key: str
    name: str
    mark: str
    effect: bool
    in_a_loop: bool
    run_id: str
    family: Sequence[str]
    """Its run, and the runs that this is a rerun of."""
    scope: str
    thread: str | None
    requester: str | None
    calls_agents: bool = False
    """A model in its run can call agents."""
    has_siblings: bool = False
    """A model called its agent, perhaps twice at once."""


def earlier_calls(tx: Tx, call: LedgerQuery) -> tuple[list[EarlierNo], Repeated | None, list[str]]:
    """The noes that bear on a call, any equal call that is unsettled, and the nodes of those whom the noes quote."""
    entries = {one.key: one for one in ledger.denied_in(tx, call.family, call.mark)}
    if call.thread:
        unsettled = ledger.in_thread(
            tx, visible_from(call.scope), runs.thread_key(call.thread), ["waiting", "unknown", "denied"]
        )
        entries |= {one.key: one for one in unsettled}
    elif call.calls_agents:
        entries |= {
            one.key: one for one in ledger.of_run(tx, call.run_id) if one.state in ("waiting", "unknown")
        }
    entries.pop(call.key, None)
    nos = [(one, no) for one in entries.values() if _bears_on(one, call) and (no := _no_to(tx, one, call))]
    quoted = [
        node
        for one, no in nos
        for node in (one.requester, no.by and person(no.by))
        if node and node != call.requester
    ]
    equal = (
        one
        for one in entries.values()
        if one.mark == call.mark and (one.run_id != call.run_id or call.has_siblings) and call.effect
    )
    twin = next(
        (
            one
            for one in equal
            if one.state == "unknown" or (one.state == "waiting" and _still_waits(tx, one))
        ),
        None,
    )
    return [no for _, no in nos], _repeated(tx, twin, call) if twin else None, quoted


def _repeated(tx: Tx, twin: LedgerEntry, call: LedgerQuery) -> Repeated:
    if not twin.request and twin.run_id not in call.family:
        found = runs.among(tx, [twin.run_id])
        root = runs.root_of(tx, found[0]) if found else None
        if not (root and root.holder and root.leased_until):
            return Repeated(ABANDONED, None)
    return Repeated(twin.state, twin.request)


def _bears_on(earlier: LedgerEntry, call: LedgerQuery) -> bool:
    """After a no, a model could try to get there another way. What a plan does next was the developer's choice."""
    if earlier.run_id not in call.family:
        return earlier.name == call.name
    if earlier.mark == call.mark and earlier.run_id == call.run_id:
        return earlier.in_a_loop
    is_tried_again = earlier.name == call.name and earlier.run_id != call.run_id
    return is_tried_again or (call.effect and (earlier.in_a_loop or call.in_a_loop))


def _no_to(tx: Tx, entry: LedgerEntry, call: LedgerQuery) -> EarlierNo | None:
    """A request may have been denied while its run has not been resumed, so that the entry still says "waiting"."""
    asked = _request(tx, entry)
    denied = entry.state in ("denied", "overruled") or (
        entry.state == "waiting" and asked and asked.state_at(tx.now) in ("denied", "expired")
    )
    if not (denied and entry.request and entry.who):
        return None
    to_this_call = entry.mark == call.mark and entry.run_id == call.run_id
    if entry.state == "overruled" and not to_this_call:
        return None
    last = asked.votes[-1] if asked and asked.votes and not asked.votes[-1]["approve"] else None
    by = last["by"] if last else None if asked else "a person"
    if last and last["authority"] < Authority.MEMBER and entry.requester != call.requester:
        # Someone from outside speaks only for their own runs.
        return None
    arguments = entry.arguments or (asked.content.get("arguments") if asked else None)
    shown = DATA_URL.sub(r'"(\1)"', to_json(arguments)) if arguments else ""
    if len(shown) > _SHOWN:
        shown = shown[:_SHOWN] + "..."
    by_requester = bool(
        asked and terms_of(asked).or_requester and (by is None or person(by) == call.requester)
    )
    return EarlierNo(
        entry.request,
        f"{entry.name}({shown})",
        Who(*entry.who),
        by,
        last["reason"] or "" if last else "",
        to_this_call,
        by_requester,
    )
