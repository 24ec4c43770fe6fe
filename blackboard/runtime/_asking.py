"""Park a step on a request, and pick up its answer."""

import json
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from ..actions import Kind
from ..board import Authority, Wait, seconds, stored_name
from ..governance import Proposal, RequestKind, Terms, ask, close, find, state_of
from ..memory import Claim
from ..store import Edge, Tx, link
from ._calls import Call
from ._outcomes import Ending, Status
from ._recording import begin, hold_open, refuse, remembering

if TYPE_CHECKING:
    from ._engine import Engine


@dataclass(frozen=True)
class Answer:
    state: str
    given: dict[str, Any]
    by: str | None
    reason: str


def read_answer(engine: "Engine") -> Answer:
    assert engine.state.open and engine.state.open.request
    id = engine.state.open.request.facts["request"]
    with engine.journal.writing(audited=True) as tx:
        row = find(tx, id)
        state, votes = state_of(row, tx.now), json.loads(row.votes)
        if state == "expired":
            close(tx, id, "expired")
            return Answer(state, {}, None, "nobody answered in time")
    if state in ("approved", "answered") and row.answer is None:
        state = "withdrawn"
    last: dict[str, Any] = votes[-1] if votes else {"by": None, "reason": ""}
    return Answer(state, json.loads(row.answer or "{}"), last["by"], last["reason"])


def parked(engine: "Engine") -> Ending:
    assert engine.state.open and engine.state.open.request
    facts = engine.state.open.request.facts
    what = {"outcome": "word of its outcome", "value": "a value"}.get(facts["kind"], "a decision")
    return Ending(Status.WAITING, f"{facts['step']} waits for {what}: {facts['request']}")


def note_request(engine: "Engine", tx: Tx, call: Call, id: str, kind: RequestKind, **facts: Any) -> None:
    hold_open(engine, call)
    link(tx, [*call.behind, *call.grants], id, Edge.QUOTED)
    facts["elapsed"] = round(engine.meter.elapsed, 3)
    engine.journal.add("asked", call.node, {"step": call.spec.name, "request": id, "kind": kind, **facts})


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
    id = ask(tx, kind, engine.root_id, engine.journal.scope, call.spec.name, terms, content, timeout)
    note_request(engine, tx, call, id, kind, **facts)


def shown_arguments(call: Call, item: int | None = None) -> dict[str, Any]:
    shown: dict[str, Any] = {}
    for param in call.spec.params:
        if param.kind is Kind.ADVICE:
            shown[param.name] = [one.packed["data"] for one in (call.advice or {})[param.key] if one.packed]
        elif param.fact:
            value = call.entries[param.fact].value if param.fact in call.entries else None
            if isinstance(value, list) and item is not None and param.kind is Kind.EACH:
                value = value[item]
            shown[param.name] = (
                [one["data"] for one in value] if isinstance(value, list) else value and value["data"]
            )
    return shown


def proposal_for(engine: "Engine", call: Call, memories: list[str], skips: list[str]) -> Proposal:
    return Proposal(
        engine.root_id, call.node, call.spec.name, engine.journal.scope, memories, sorted(call.grants), skips
    )


def confirm(engine: "Engine", call: Call) -> Ending | None:
    """One move towards a person's yes to the exact arguments. The loop comes back for the next."""
    if not (engine.state.open and engine.state.open.request):
        with engine.journal.writing(audited=True) as tx:
            begin(engine, tx, call)
            proposal = proposal_for(engine, call, call.behind, [])
            terms = Terms(call.spec.confirm, adds=[call.spec.name], proposal=asdict(proposal))
            content = {
                "question": f"May {call.spec.name} run with these arguments?",
                "arguments": shown_arguments(call),
            }
            put_question(engine, tx, call, "confirm", terms, content)
        return parked(engine)
    answer = read_answer(engine)
    if answer.state == "open":
        return parked(engine)
    if answer.state in ("approved", "withdrawn"):
        engine.journal.append("answered", call.node, answer.given)
    else:
        refuse(engine, call, answer.reason, denied=True, by=answer.by)
    return None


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
        )
    return parked(engine)
