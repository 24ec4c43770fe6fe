"""Questions for people. What one asks never changes."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Literal

from sqlalchemy import bindparam, or_, select

from ..board import (
    Authority,
    NotFound,
    Packed,
    Record,
    data_with_classes,
    label,
    moment,
    to_json,
)
from ..memory import by_id
from ..store import AnyRow, Edge, Tx, ancestors, audit, having, link, new_id
from ..store.tables import requests, under
from ._grants import Proposal

Q = requests.c
_INSERT, _BY_ID = requests.insert(), select(requests).where(Q.id == bindparam("id"))
_OPEN = select(requests).where(Q.state == "open", or_(Q.deadline.is_(None), Q.deadline > bindparam("now")))
_OPEN = _OPEN.order_by(Q.created, Q.id)
RequestKind = Literal["promotion", "confirm", "outcome", "value"]


@dataclass(frozen=True)
class Terms:
    """Who may answer, and what follows. It holds nobody's words, so it outlives a purge."""

    role: str | None
    min_authority: int = int(Authority.MEMBER)
    quorum: int = 1
    not_speaker: bool = False
    expects: list[list[str]] = field(default_factory=list)
    """For each outcome that an answer may have, the slots that it fills."""
    adds: list[str] = field(default_factory=list)
    proposal: dict[str, Any] | None = None
    agent: str | None = None
    """Whose classes an answer must fit. It differs from the run's when a delegate asks."""
    replaces: str | None = None
    replaced_by: str | None = None


@dataclass(frozen=True)
class Request:
    """Something a run waits for.

    `promotion` and `confirm` take `rt.decide`, `outcome` takes `rt.resolve`, and `value` takes `rt.send`.
    """

    id: str
    kind: RequestKind
    run_id: str
    scope: str
    step: str
    question: str
    value: Any
    """As JSON: the value to be granted, or the action's arguments, with their defaults.

    Where a declared type allows several classes, the object names its own under the key `__class__`.
    """
    expects: str
    """The type that an answer's value must have."""
    to: str | None
    min_authority: Authority
    quorum: int
    approvals: tuple[str, ...]
    memories: tuple[Record, ...]
    evidence: tuple[Record, ...]
    """The original words behind those memories."""
    skips: tuple[str, ...]
    adds: tuple[str, ...]
    """With `skips`, how a yes changes the plan."""
    holds_in: str
    holds_for: float | None
    """Where a yes applies, and for how many seconds. None means for this run alone."""
    created: datetime
    deadline: datetime | None
    state: str
    """One of open, approved, denied, answered, corrected, expired and withdrawn."""
    shown: str = ""
    """`value` as text for a person, with the name of every class in it."""
    corrected_by: str | None = None
    """Who put this value in place of the one in the request that it `replaces`."""
    replaces: str | None = None
    replaced_by: str | None = None
    """For a corrected request, the one that asks about the new value."""


def ask(
    tx: Tx,
    kind: RequestKind,
    run_id: str,
    scope: str,
    step: str,
    terms: Terms,
    content: Mapping[str, Any],
    timeout: float | None = None,
) -> str:
    id, deadline = new_id("req"), timeout and tx.now + timeout
    row = {
        "run_id": run_id,
        "scope": scope,
        "kind": kind,
        "step": step,
        "created": tx.now,
        "deadline": deadline,
    }
    tx.run(
        _INSERT,
        id=id,
        terms=to_json(vars(terms)),
        content=to_json(content),
        state="open",
        votes="[]",
        **row,
    )
    if terms.proposal:
        proposal = Proposal(**terms.proposal)
        link(tx, proposal.memories, id, proposal.memory_edge)
        link(tx, proposal.upon, id, Edge.DERIVED)
    audit.log(
        tx,
        "request",
        id,
        {"run": run_id, "kind": kind, "step": step, "role": terms.role, "deadline": deadline},
    )
    return id


def find(tx: Tx, id: str) -> AnyRow:
    row = tx.one(_BY_ID, id=label(id, "A request's id"))
    if row is None:
        raise NotFound(f"There is no request {id!r}. List the pending ones to find its id.")
    return row


def open_requests(tx: Tx, scope: str | None = None, run_id: str | None = None) -> list[AnyRow]:
    query = _OPEN.where(under(Q.scope, scope)) if scope else _OPEN
    return list(tx.all(query.where(Q.run_id == run_id) if run_id else query, now=tx.now))


def latest(tx: Tx, id: str) -> AnyRow:
    """The request, or the one that has taken its place after corrections."""
    row = find(tx, id)
    while successor := terms_of(row).replaced_by:
        row = find(tx, successor)
    return row


def proposed_value(tx: Tx, id: str) -> Packed | None:
    """What the rule proposed. None once it is erased."""
    value: Packed | None = json.loads(find(tx, id).content).get("value")
    return value


def terms_of(row: AnyRow) -> Terms:
    return Terms(**json.loads(row.terms))


def describe(tx: Tx, row: AnyRow) -> Request:
    terms, content = terms_of(row), json.loads(row.content)
    proposal = terms.proposal or {}
    cited = proposal.get("memories", [])
    value = data_with_classes(content["value"]) if "value" in content else content.get("arguments")
    return Request(
        id=row.id,
        kind=row.kind,
        run_id=row.run_id,
        scope=row.scope,
        step=row.step,
        question=content.get("question", "") + _reach_of_a_yes(proposal),
        value=value,
        expects=" | ".join(", ".join(slots) or "None" for slots in terms.expects),
        to=terms.role,
        min_authority=Authority(terms.min_authority),
        quorum=terms.quorum,
        approvals=tuple(vote["by"] for vote in json.loads(row.votes) if vote["approve"]),
        memories=tuple(by_id(tx, cited)),
        evidence=tuple(by_id(tx, having("obs_", ancestors(tx, cited)))),
        skips=tuple(proposal.get("skips", ())),
        adds=tuple(terms.adds),
        holds_in=proposal.get("scope", row.scope),
        holds_for=proposal.get("ttl"),
        created=moment(row.created),
        deadline=row.deadline and moment(row.deadline),
        state=state_of(row, tx.now),
        shown=content.get("shown", "" if value is None else json.dumps(value, ensure_ascii=False)),
        corrected_by=content.get("corrected_by"),
        replaces=terms.replaces,
        replaced_by=terms.replaced_by,
    )


def _reach_of_a_yes(proposal: Mapping[str, Any]) -> str:
    """The rule words its question for one run. Whoever reads only the question must still learn of the others."""
    if not proposal.get("ttl"):
        return ""
    span = str(timedelta(seconds=proposal["ttl"])).removesuffix(", 0:00:00")
    return (
        f"\nA yes also covers later runs in {proposal['scope']} for {span}, whatever their inputs, "
        "whenever the rule proposes this same value. You can approve it for this run alone instead."
    )


def state_of(row: AnyRow, now: float) -> str:
    return (
        "expired"
        if row.state == "open" and row.deadline is not None and row.deadline <= now
        else str(row.state)
    )


def close(tx: Tx, id: str, state: str) -> None:
    """End a request that nobody answered."""
    if tx.run(requests.update().where(Q.id == id, Q.state == "open").values(state=state)).rowcount:
        audit.log(tx, "request-closed", id, {"state": state})


def value_request(tx: Tx, run_id: str, id: str | None) -> str | None:
    """The run's request for a value with that id. With no id, its open one, or else its latest."""
    asked = select(requests.c.id).where(requests.c.run_id == run_id, requests.c.kind == "value")
    asked = asked if id is None else asked.where(requests.c.id == id)
    row = tx.one(asked.order_by(requests.c.state != "open", requests.c.created.desc()))
    return None if row is None else str(row.id)
