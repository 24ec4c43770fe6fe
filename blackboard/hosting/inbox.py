"""Requests, as one person may see and answer them."""

from dataclasses import replace
from typing import Any

from ..board import Authority, Record
from ..gate import Request, is_barred_as_a_speaker, terms_of
from ..store import requests
from . import run_desk
from ._desk import Desk, hidden, require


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


def why_barred(desk: Desk, request: Request) -> str:
    if request.state == "withdrawn":
        return f"It is withdrawn, and needs no answer. See what became of {request.run_id}."
    if request.state != "open":
        return f"It is {request.state}."
    if desk.name in request.approvals:
        return "You have approved it. It waits for someone else."
    if not may_answer(desk, request, request.scope):
        who = f"the role {request.to} and " if request.to else ""
        level = request.min_authority.name.lower()
        return f"You cannot answer it. That takes {who}{level} authority in {request.scope}."
    if request.memories:
        with desk.db.read() as tx:
            if is_barred_as_a_speaker(tx, terms_of(requests.find(tx, request.id)), desk.name):
                return "It rests on your own words, so someone else must answer it."
    return ""


def may_answer(desk: Desk, request: Request, scope: str) -> bool:
    if desk.name == request.requester:
        return desk.may(scope, Authority.UNTRUSTED)
    return desk.may(scope, request.min_authority, request.to)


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
