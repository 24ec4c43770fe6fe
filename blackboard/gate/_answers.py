"""Answers to requests. Each counts only for what its giver was shown."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any, cast

from pydantic import BaseModel

from ..board import (
    AlreadyDecided,
    Authority,
    AuthorityError,
    InputError,
    Principal,
    describe_value,
    pack,
    principal,
    same_value,
)
from ..memory._reader import by_id
from ..memory._rows import View
from ..store import Edge, Tx, audit, grants, link, person, requests
from ..store.requests import RequestKind, StoredRequest, Vote
from ._grants import GrantProposal, dead_grants, write_grant
from ._proposed_calls import CallAnswer
from ._requests import Terms, answer_to, open_request, terms_of
from ._rulings import SaidNo


def admit(tx: Tx, row: StoredRequest, by: Principal, kinds: tuple[str, ...]) -> Terms:
    terms = terms_of(row)
    votes = row.votes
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
    if terms.replaced_by:
        raise AlreadyDecided(
            f"{row.id} was corrected by {votes[-1]['by']}, so an answer to it no longer counts. "
            f"Read {terms.replaced_by}, which asks about the new value, and answer that."
        )
    if (state := row.state_at(tx.now)) != "open":
        who = f" by {votes[-1]['by']}" if votes and state not in ("expired", "withdrawn") else ""
        raise AlreadyDecided(
            f"{row.id} was already {state}{who}, and that stands. Resume the run to see what follows."
        )
    if any(vote["by"] == by.name for vote in votes):
        raise AlreadyDecided(
            f"{by.name} already approved {row.id}, and that stands. It waits for someone else."
        )
    return terms


def _vote(tx: Tx, row: StoredRequest, by: Principal, approve: bool, reason: str, **more: bool) -> list[Vote]:
    facts = {"approve": approve, "authority": int(by.authority), **more}
    audit.log(tx, "decide", row.id, facts, actor=by.name, reason=reason)
    link(tx, [person(by.name)], row.id, Edge.QUOTED)
    votes = [*row.votes, cast(Vote, {"by": by.name, "reason": reason, "at": tx.now, **facts})]
    requests.update(tx, row.id, votes=votes)
    return votes


def decide(
    tx: Tx, id: str, by: Principal, approve: bool, reason: str, correction: BaseModel | None, once: bool
) -> str:
    """Returns the id of the request that holds this answer: a new one, if others must agree to a correction."""
    row = requests.find(tx, id)
    terms = admit(tx, row, by, ("promotion", "confirm"))
    assert terms.proposal
    proposal = GrantProposal(**terms.proposal)
    value = row.content.get("value")
    if approve and terms.not_speaker and any(by.name in one.speakers for one in by_id(tx, proposal.memories)):
        raise AuthorityError(
            f"{by.name} is a speaker of the memory behind {id}. Someone else must approve it."
        )
    if correction is not None:
        if terms.about_a_dispute:
            raise AuthorityError(
                f"{id} only asks whether the disputed value may be used. Approve or deny it as it is. To change "
                "it, have someone with the memory's authority say or confirm the new one."
            )
        link(tx, [person(by.name)], row.run_id, Edge.QUOTED)
        proposed = value
        value = pack(correction, granted=True)
        if terms.quorum > 1 and not (proposed and same_value(value, proposed)):
            return _reopen(tx, row, by, reason, correction)
    # A value that an approver gives holds for this run alone, since no rule will propose it again.
    votes = _vote(
        tx, row, by, approve, reason, once=once or correction is not None, own_value=correction is not None
    )
    if not approve:
        requests.update(tx, id, state="denied")
    elif len(votes) >= terms.quorum:
        if any(vote.get("once") for vote in votes):
            proposal = _for_one_run(proposal, row)
        names = [vote["by"] for vote in votes]
        authority = Authority(min(vote["authority"] for vote in votes))
        grant = write_grant(tx, proposal, value, reason, names, authority)
        link(tx, map(person, names), grant, Edge.DERIVED)
        requests.update(tx, id, state="approved", answer={"grant": grant})
    return id


def _for_one_run(proposal: GrantProposal, row: StoredRequest) -> GrantProposal:
    return replace(proposal, standing=None, ttl=None, scope=row.scope)


def _reopen(tx: Tx, row: StoredRequest, by: Principal, reason: str, correction: BaseModel) -> str:
    """Close a request, and ask about the corrected value. The corrector's is the only approval that carries over."""
    terms = terms_of(row)
    asked = row.content
    assert terms.proposal
    first_question = asked.get("first_question", asked["question"])
    content = {
        "question": f"{by.name} corrected the value. Do you agree to the new one? It was asked as: {first_question}",
        "first_question": first_question,
        "value": pack(correction, granted=True),
        "shown": describe_value(correction),
        "corrected_by": by.name,
    }
    again = replace(
        terms, proposal=asdict(_for_one_run(GrantProposal(**terms.proposal), row)), replaces=row.id
    )
    id = open_request(
        tx,
        "promotion",
        row.run_id,
        row.scope,
        row.step,
        again,
        content,
        row.deadline and row.deadline - tx.now,
    )
    _vote(tx, row, by, False, reason, corrects=True)
    requests.update(tx, row.id, state="corrected", terms=asdict(replace(terms, replaced_by=id)))
    _vote(tx, requests.find(tx, id), by, True, reason)
    return id


def answer(
    tx: Tx, id: str, by: Principal, kind: RequestKind, given: Mapping[str, Any], reason: str = ""
) -> None:
    """Deliver a value, or say what became of an effect."""
    row = requests.find(tx, id)
    admit(tx, row, by, (kind,))
    _vote(tx, row, by, given.get("happened", True), reason)
    requests.update(tx, id, state="answered", answer=dict(given))
    if given.get("values") or "result" in given:
        link(tx, [person(by.name)], row.run_id, Edge.QUOTED)


def call_answer(tx: Tx, view: View, asked: CallAnswer, *, forced: bool) -> CallAnswer:
    """Fill in where a request about a call stands, for `rule_on_call`."""
    answer = answer_to(tx, asked.request)
    if answer.state in ("denied", "expired"):
        return replace(asked, no=SaidNo(answer.by, answer.reason, forced))
    grant = answer.given.get("grant")
    if grant and dead_grants(tx, [grant], view):
        return replace(asked, revoked=grants.find(tx, grant).state == "revoked")
    return replace(asked, is_open=answer.state == "open", grant=grant)
