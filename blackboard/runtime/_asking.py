"""Park a step on a request, and pick up its answer."""

import json
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from ..actions import fingerprint
from ..board import Authority, Wait, seconds, stored_name
from ..governance import Proposal, RequestKind, Terms, ask, close, end_grant, latest, state_of
from ..memory import Claim
from ..store import Edge, Tx, link
from ._calls import Call
from ._outcomes import Ending, Status
from ._recording import hold_open, remembering

if TYPE_CHECKING:
    from ._engine import Engine


@dataclass(frozen=True)
class Answer:
    request: str
    state: str
    given: dict[str, Any]
    by: str | None
    reason: str


def read_answer(engine: "Engine") -> Answer:
    assert engine.state.open and engine.state.open.request
    with engine.journal.writing(audited=True) as tx:
        row = latest(tx, engine.state.open.request.facts["request"])
        state, votes = state_of(row, tx.now), json.loads(row.votes)
        if state == "expired":
            close(tx, row.id, "expired")
            return Answer(row.id, state, {}, None, "nobody answered in time")
    if state in ("approved", "answered") and row.answer is None:
        state = "withdrawn"
    last: dict[str, Any] = votes[-1] if votes else {"by": None, "reason": ""}
    return Answer(row.id, state, json.loads(row.answer or "{}"), last["by"], last["reason"])


def withdraw(
    engine: "Engine", call: Call, request: str | None, granted: str | None = None, **facts: Any
) -> None:
    """The step no longer waits for this request, and makes no use of its answer."""
    with engine.journal.writing(audited=True) as tx:
        if request:
            row = latest(tx, request)
            close(tx, row.id, "withdrawn")
            granted = json.loads(row.answer or "{}").get("grant")
        if granted and granted not in engine.state.acted:
            end_grant(tx, granted)
        engine.journal.add("answered", call.node, facts)


def parked(engine: "Engine", request: str | None = None) -> Ending:
    assert engine.state.open and engine.state.open.request
    facts = engine.state.open.request.facts
    what = {"outcome": "word of its outcome", "value": "a value"}.get(facts["kind"], "a decision")
    return Ending(Status.WAITING, f"{facts['step']} waits for {what}: {request or facts['request']}")


def note_request(
    engine: "Engine", tx: Tx, call: Call, id: str, kind: RequestKind, pins: Any = None, **facts: Any
) -> None:
    hold_open(engine, call)
    link(tx, [*call.behind, *call.grants], id, Edge.QUOTED)
    facts["elapsed"] = round(engine.meter.elapsed, 3)
    engine.journal.add(
        "asked", call.node, {"step": call.spec.name, "request": id, "kind": kind, **facts}, pins
    )


def put_question(
    engine: "Engine",
    tx: Tx,
    call: Call,
    kind: RequestKind,
    terms: Terms,
    content: dict[str, Any],
    timeout: float | None = None,
    **facts: Any,
) -> None:
    terms = replace(terms, agent=engine.graph.name)
    id = ask(tx, kind, engine.root_id, engine.journal.scope, call.spec.name, terms, content, timeout)
    note_request(engine, tx, call, id, kind, **facts)


def proposal_for(engine: "Engine", call: Call, memories: list[str], skips: list[str]) -> Proposal:
    return Proposal(
        engine.root_id, call.node, call.spec.name, engine.journal.scope, memories, sorted(call.grants), skips
    )


def ask_for_value(engine: "Engine", call: Call, wait: Wait[Any], claims: list[Claim]) -> Ending:
    assert call.spec.waits
    terms = Terms(
        wait.to,
        int(Authority.MEMBER if wait.to else Authority.UNTRUSTED),
        expects=[[stored_name(call.spec.waits.cls)]],
    )
    with remembering(engine, call, claims, audited=True) as tx:
        content = {"question": wait.question}
        put_question(
            engine,
            tx,
            call,
            "value",
            terms,
            content,
            seconds(wait.timeout, "timeout="),
            item=0,
            read=call.read,
            code=fingerprint([call.spec.body.call]),
        )
    return parked(engine)
