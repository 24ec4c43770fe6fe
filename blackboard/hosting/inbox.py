"""Requests, as one person may see and answer them."""

from dataclasses import dataclass, replace
from typing import Any

from .._runtime import host_of
from ..board import Authority, MigrationError, Record, resolve
from ..gate import Request
from ..history import GrantUse, grant_use, state_of
from ..runtime._decisions import asked_in
from ..runtime.journal import rows
from ..store import requests
from . import run_desk
from ._data import schema_of, stored_data
from ._desk import Desk, hidden, require


@dataclass(frozen=True)
class Card:
    """A request, with all that a page shows about it."""

    request: Request
    agent: str
    loaded: bool
    inputs: dict[str, Any]
    """Of its run."""
    schema: dict[str, Any] | None
    corrected_from: Request | None
    barred: str
    """Why this person cannot answer it, if they cannot."""
    may_give_a_standing_yes: bool
    may_correct: bool
    granted: GrantUse | None
    """What its approval gave. An approver may have corrected the value, or kept the yes to one run."""
    narrowed: bool
    """Whether the yes covers one run, though the request asked for a standing one."""


def pending(desk: Desk) -> list[Request]:
    found = [request for scope in desk.scopes for request in desk.rt.pending(scope=scope)]
    return [_trimmed(desk, one) for one in sorted(found, key=place_of)]


def place_of(request: Request) -> tuple[Any, str]:
    return request.created, request.id


def correctable_arguments(request: Request) -> dict[str, Any]:
    return {name: part for name, part in (request.value or {}).items() if name in request.correctable}


def waiting_memories(desk: Desk) -> list[Record]:
    return [desk.shown(one) for scope in desk.scopes for one in desk.rt.memory.pending(scope=scope)]


def find(desk: Desk, id: str) -> Request:
    with hidden(id):
        request = desk.rt.request(id)
        require(desk.holds(request.scope))
    return _trimmed(desk, request)


def schema_for(desk: Desk, request: Request) -> dict[str, Any] | None:
    """Of the value that an answer gives. None if it gives none, may be of several types, or its agent is not loaded."""
    _, terms, classes = asked_in(host_of(desk.rt), request.id)
    if [len(slots) for slots in terms.expects] != [1] or terms.expects[0][0].startswith("list["):
        return None
    try:
        return schema_of(resolve(terms.expects[0][0], *classes.values()))
    except MigrationError:
        return None


def why_barred(desk: Desk, request: Request) -> str:
    if request.state == "withdrawn":
        return f"It is withdrawn, and needs no answer. See what became of {request.run_id}."
    if request.state != "open":
        return f"It is {request.state}."
    if desk.name in request.approvals:
        return "You have approved it. It waits for someone else."
    if not _may_answer(desk, request, request.scope):
        who = f"the role {request.to} and " if request.to else ""
        level = request.min_authority.name.lower()
        return f"You cannot answer it. That takes {who}{level} authority in {request.scope}."
    return ""


def _may_answer(desk: Desk, request: Request, scope: str) -> bool:
    if desk.name == request.requester:
        return desk.may(scope, Authority.UNTRUSTED)
    return desk.may(scope, request.min_authority, request.to)


def card(desk: Desk, request: Request) -> Card:
    run = desk.rt.get_run(request.run_id)
    (_, terms, _) = asked_in(host_of(desk.rt), request.id)
    inputs = {one.slot: stored_data(one.content) for one in state_of(run).rows if isinstance(one, rows.Input)}
    granted, once = _granted(desk, request)
    barred = why_barred(desk, request)
    if not barred and terms.not_speaker and any(desk.name in one.speakers for one in request.memories):
        barred = "It rests on your own words, so someone else must answer it."
    return Card(
        request,
        run.agent,
        run.agent in desk.agents,
        inputs,
        schema_for(desk, request),
        find(desk, request.replaces) if request.replaces else None,
        barred,
        _may_answer(desk, request, request.holds_in),
        bool(request.correctable) or (request.kind == "promotion" and not terms.about_a_dispute),
        granted,
        once,
    )


def _granted(desk: Desk, request: Request) -> tuple[GrantUse | None, bool]:
    """The grant of an approved promotion, and whether an approver kept it to one run."""
    if request.kind != "promotion" or request.state != "approved":
        return None, False
    with desk.db.read() as tx:
        row = requests.find(tx, request.id)
        grant = (row.answer or {}).get("grant")
        use = run_desk.shown_grant(desk, grant_use(tx, grant)) if grant else None
    return use, any(vote.get("once") for vote in row.votes)


def decide(
    desk: Desk,
    id: str,
    approve: bool,
    reason: str,
    value: Any = None,
    *,
    once: bool = False,
    always: bool = False,
) -> Request:
    asked = find(desk, id)
    # A standing yes reaches as far as its memory does, so it takes the role there.
    by = desk.acting(asked.holds_in if approve and value is None and not once else asked.scope)
    return _resumed(
        desk, desk.rt.decide(id, by=by, approve=approve, reason=reason, value=value, once=once, always=always)
    )


def say_what_happened(desk: Desk, id: str, happened: bool, result: Any, retry: bool, reason: str) -> Request:
    by = desk.acting(find(desk, id).scope)
    return _resumed(
        desk, desk.rt.resolve(id, by=by, happened=happened, result=result, retry=retry, reason=reason)
    )


def send(desk: Desk, run_id: str, value: Any, request: str | None = None) -> Request:
    by = desk.acting(run_desk.find(desk, run_id).scope)
    return _resumed(desk, desk.rt.send(run_id, value, by=by, request=request))


def answer(desk: Desk, id: str, value: Any) -> Request:
    return send(desk, find(desk, id).run_id, value, id)


def _trimmed(desk: Desk, request: Request) -> Request:
    return replace(
        request,
        memories=tuple(map(desk.shown, request.memories)),
        disputes=tuple(map(desk.shown, request.disputes)),
        evidence=tuple(desk.shown(one) for one in request.evidence if desk.reads(one.scope)),
    )


def _resumed(desk: Desk, request: Request) -> Request:
    if request.state != "open" and request.kind != "lift":
        desk.carry_on(desk.rt.get_run(request.run_id).agent, request.run_id)
    return _trimmed(desk, request)
