"""Questions for people, and their answers."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from typing import Any, Literal

from sqlalchemy import or_, select

from ..board import (
    AlreadyDecided,
    Authority,
    AuthorityError,
    InputError,
    NotFound,
    Packed,
    Principal,
    Record,
    label,
    moment,
    principal,
    to_json,
)
from ..memory import by_id, under
from ..store import AnyRow, Edge, Tx, ancestors, audit, having, link, new_id, person
from ..store.tables import requests
from ._grants import Proposal, write_grant

Q = requests.c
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
    """As JSON: the value to be granted, or the action's arguments."""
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
        requests.insert(),
        id=id,
        terms=to_json(asdict(terms)),
        content=to_json(content),
        state="open",
        votes="[]",
        **row,
    )
    if terms.proposal:
        link(tx, [*terms.proposal["memories"], *terms.proposal["upon"]], id, Edge.DERIVED)
    audit.log(
        tx,
        "request",
        id,
        {"run": run_id, "kind": kind, "step": step, "role": terms.role, "deadline": deadline},
    )
    return id


def find(tx: Tx, id: str) -> AnyRow:
    row = tx.one(select(requests).where(Q.id == label(id, "A request's id")))
    if row is None:
        raise NotFound(f"There is no request {id!r}. List the pending ones to find its id.")
    return row


def open_requests(tx: Tx, scope: str | None = None, run_id: str | None = None) -> list[AnyRow]:
    query = select(requests).where(Q.state == "open", or_(Q.deadline.is_(None), Q.deadline > tx.now))
    query = query.where(
        *([under(Q.scope, scope)] if scope else []), *([Q.run_id == run_id] if run_id else [])
    )
    return list(tx.all(query.order_by(Q.created, Q.id)))


def terms_of(row: AnyRow) -> Terms:
    return Terms(**json.loads(row.terms))


def describe(tx: Tx, row: AnyRow) -> Request:
    terms, content = terms_of(row), json.loads(row.content)
    proposal = terms.proposal or {}
    cited = proposal.get("memories", [])
    return Request(
        id=row.id,
        kind=row.kind,
        run_id=row.run_id,
        scope=row.scope,
        step=row.step,
        question=content.get("question", ""),
        value=content["value"]["data"] if "value" in content else content.get("arguments"),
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


def _admit(tx: Tx, row: AnyRow, by: Principal, kinds: tuple[str, ...]) -> Terms:
    terms, votes = terms_of(row), json.loads(row.votes)
    if row.kind not in kinds:
        verb = {"outcome": "resolve", "value": "send"}.get(row.kind, "decide, approve or deny")
        raise InputError(
            f"{row.id} asks for {'an' if row.kind == 'outcome' else 'a'} {row.kind}. Answer it with {verb}."
        )
    if terms.role and terms.role not in by.roles:
        raise AuthorityError(
            f"{by.name} lacks the role {terms.role!r}, which {row.id} needs. Ask someone who has it."
        )
    principal(by, at_least=Authority(terms.min_authority), to=f"answer {row.id}")
    if (state := state_of(row, tx.now)) != "open":
        who = f" by {votes[-1]['by']}" if votes and state not in ("expired", "withdrawn") else ""
        raise AlreadyDecided(
            f"{row.id} was already {state}{who}, and that stands. Resume the run to see what follows."
        )
    if any(vote["by"] == by.name for vote in votes):
        raise AlreadyDecided(
            f"{by.name} already approved {row.id}, and that stands. It waits for someone else."
        )
    return terms


def _vote(tx: Tx, row: AnyRow, by: Principal, approve: bool, reason: str) -> list[dict[str, Any]]:
    audit.log(
        tx,
        "decide",
        row.id,
        {"approve": approve, "authority": int(by.authority)},
        actor=by.name,
        reason=reason,
    )
    link(tx, [person(by.name)], row.id, Edge.QUOTED)
    return [
        *json.loads(row.votes),
        {"by": by.name, "authority": by.authority, "approve": approve, "reason": reason},
    ]


def decide(tx: Tx, id: str, by: Principal, approve: bool, reason: str, corrected: Packed | None) -> None:
    row = find(tx, id)
    terms = _admit(tx, row, by, ("promotion", "confirm"))
    assert terms.proposal
    proposal, content = Proposal(**terms.proposal), json.loads(row.content)
    if approve and terms.not_speaker and any(by.name in one.speakers for one in by_id(tx, proposal.memories)):
        raise AuthorityError(
            f"{by.name} is a speaker of the memory behind {id}. Someone else must approve it."
        )
    votes = _vote(tx, row, by, approve, reason)
    if corrected is not None:
        # A value that the approver gives holds for this run alone. Earlier approvals may be of another.
        votes = votes if corrected["data"] == content["value"]["data"] else votes[-1:]
        content["value"] = corrected
        proposal = replace(proposal, standing=None, ttl=None, scope=row.scope)
        terms = replace(terms, proposal=asdict(proposal))
        link(tx, [person(by.name)], row.run_id, Edge.QUOTED)
    changes: dict[str, Any] = {
        "votes": to_json(votes),
        "content": to_json(content),
        "terms": to_json(asdict(terms)),
    }
    if not approve:
        changes["state"] = "denied"
    elif len(votes) >= terms.quorum:
        names, authority = [vote["by"] for vote in votes], Authority(min(vote["authority"] for vote in votes))
        grant = write_grant(tx, proposal, content.get("value"), reason, names, authority)
        link(tx, map(person, names), grant, Edge.DERIVED)
        changes |= {"state": "approved", "answer": to_json({"grant": grant})}
    tx.run(requests.update().where(Q.id == id).values(**changes))


def answer(
    tx: Tx, id: str, by: Principal, kind: RequestKind, given: Mapping[str, Any], reason: str = ""
) -> None:
    """Deliver a value, or say what became of an effect."""
    row = find(tx, id)
    _admit(tx, row, by, (kind,))
    votes = _vote(tx, row, by, given.get("happened", True), reason)
    tx.run(
        requests.update()
        .where(Q.id == id)
        .values(state="answered", votes=to_json(votes), answer=to_json(given))
    )
    if given.get("values"):
        link(tx, [person(by.name)], row.run_id, Edge.QUOTED)
