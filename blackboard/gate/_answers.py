"""Answers to requests. Each counts only for what its giver was shown."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, cast

from ..board import (
    AlreadyDecided,
    Authority,
    AuthorityError,
    InputError,
    Packed,
    Principal,
    digest,
    principal,
    same_value,
)
from ..memory._rows import View, origin_of
from ..store import RESULT, Edge, Tx, audit, grants, ledger, link, link_each, person, records, requests
from ..store.requests import RequestKind, StoredRequest, Vote
from ._grants import GrantProposal, dead_grants, write_grant
from ._lifting import lift
from ._proposed_calls import CallAnswer
from ._requests import Terms, answer_to, latest, open_request, terms_of
from ._rulings import SaidNo
from ._standing import standing_proposals


def admit(tx: Tx, row: StoredRequest, by: Principal, kinds: tuple[str, ...]) -> Terms:
    terms = terms_of(row)
    votes = row.votes
    if row.kind not in kinds:
        verb = {"outcome": "resolve", "value": "send"}.get(row.kind, "decide, approve or deny")
        raise InputError(
            f"{row.id} asks for {'an' if row.kind == 'outcome' else 'a'} {row.kind}. Answer it with {verb}."
        )
    if not (terms.or_requester and terms.requester == person(by.name)):
        _require_standing(row.id, terms, by)
    if terms.replaced_by:
        raise AlreadyDecided(
            f"{row.id} was corrected by {votes[-1]['by']}, so an answer to it no longer counts. "
            f"Read {terms.replaced_by}, which asks about the new value, and answer that."
        )
    if (state := row.state_at(tx.now)) != "open":
        who = f" by {votes[-1]['by']}" if votes and state not in ("expired", "withdrawn") else ""
        then = "Look for a newer request." if row.kind == "lift" else "Resume the run to see what follows."
        raise AlreadyDecided(f"{row.id} was already {state}{who}, and that stands. {then}")
    if any(vote["by"] == by.name for vote in votes):
        raise AlreadyDecided(
            f"{by.name} already approved {row.id}, and that stands. It waits for someone else."
        )
    return terms


def _require_standing(id: str, terms: Terms, by: Principal) -> None:
    if terms.role and terms.role not in by.roles:
        raise AuthorityError(
            f"{by.name} lacks the role {terms.role!r}, which {id} needs. Ask someone who has it."
        )
    others = " if you did not ask for its run" if terms.or_requester else ""
    principal(by, at_least=Authority(terms.min_authority), to=f"answer {id}{others}")


def _vote(tx: Tx, row: StoredRequest, by: Principal, approve: bool, reason: str, **more: bool) -> list[Vote]:
    facts = {"approve": approve, "authority": int(by.authority), **more}
    audit.log(tx, "decide", row.id, facts, actor=by.name, reason=reason)
    link(tx, [person(by.name)], row.id, Edge.QUOTED)
    votes = [*row.votes, cast(Vote, {"by": by.name, "reason": reason, "at": tx.now, **facts})]
    requests.update(tx, row.id, votes=votes)
    return votes


@dataclass(frozen=True)
class Correction:
    """What an approver puts in place of what was proposed, as it goes in a request's content."""

    shown: str
    value: Packed | None = None
    """For a promotion."""
    arguments: Mapping[str, Any] | None = None
    """For a call: all its arguments, as JSON."""
    changes: Mapping[str, Any] | None = None
    """For a call: those that differ from what was first proposed, as its step takes them."""
    unmasked: Mapping[str, Any] | None = None
    """For a call: all its arguments with every field, if their JSON hides some."""

    def is_in(self, content: Mapping[str, Any]) -> bool:
        if self.value:
            return bool(content.get("value")) and same_value(self.value, content["value"])
        return digest(self.arguments) == digest(content.get("arguments"))


def decide(
    tx: Tx,
    id: str,
    by: Principal,
    approve: bool,
    reason: str,
    correction: Correction | None,
    *,
    once: bool,
    always: bool,
) -> str:
    """Returns the id of the request that holds this answer: a new one, if others must agree to a correction."""
    row = requests.find(tx, id)
    terms = admit(tx, row, by, ("promotion", "confirm", "lift"))
    if row.kind == "lift":
        _vote(tx, row, by, approve, reason)
        requests.update(tx, id, state="approved" if approve else "denied")
        if approve:
            lift(tx, terms, by)
        return id
    assert terms.proposal
    proposal = GrantProposal(**terms.proposal)
    if approve and is_barred_as_a_speaker(tx, terms, by.name):
        raise AuthorityError(
            f"{by.name} is a speaker of the memory behind {id}. Someone else must approve it."
        )
    if always and not (approve and not once and correction is None and (terms.offers or proposal.ttl)):
        raise InputError(
            f"always= is for a plain yes to a request that offers to stand. {id} was not answered. Drop always=, "
            "or have the guard offer it with Escalate(covers=...)."
        )
    if correction is not None:
        if terms.about_a_dispute:
            raise AuthorityError(
                f"{id} only asks whether the disputed value may be used. Approve or deny it as it is. To change "
                "it, have someone with the memory's authority say or confirm the new one."
            )
        link(tx, [person(by.name)], row.run_id, Edge.QUOTED)
        if terms.quorum > 1 and not correction.is_in(row.content):
            return _reopen(tx, row, by, reason, correction)
    # A value that an approver gives holds for this run alone, since no rule will propose it again.
    corrects = correction is not None
    votes = _vote(tx, row, by, approve, reason, once=once or corrects, own_value=corrects, always=always)
    if not approve:
        requests.update(tx, id, state="denied")
        ledger.note_no(tx, _with_those_replaced(tx, row))
    elif len(votes) >= terms.quorum:
        _approve(tx, replace(row, votes=votes), proposal, correction)
    return id


def _with_those_replaced(tx: Tx, row: StoredRequest) -> list[str]:
    earlier = terms_of(row).replaces
    return [row.id, *(_with_those_replaced(tx, requests.find(tx, earlier)) if earlier else ())]


def is_barred_as_a_speaker(tx: Tx, terms: Terms, name: str) -> bool:
    return bool(
        terms.not_speaker and terms.proposal and name in _speakers(tx, GrantProposal(**terms.proposal))
    )


def _speakers(tx: Tx, proposal: GrantProposal) -> set[str | None]:
    rows = records.load(tx, proposal.memories).values()
    supports = [support for row in rows if row.role != RESULT for support in origin_of(row)[0]]
    return {name for support in supports for name in (*support.speakers, support.given_by.name)}


def _approve(tx: Tx, row: StoredRequest, proposal: GrantProposal, correction: Correction | None) -> None:
    terms = terms_of(row)
    votes = row.votes
    if any(vote.get("once") for vote in votes):
        proposal = _for_one_run(proposal, row)
    made = [(proposal, correction.value if correction else row.content.get("value"))]
    if terms.offers and all(vote.get("always") for vote in votes):
        texts = row.content["offers"]
        made = [
            *standing_proposals(proposal, terms.offers, texts, votes, (terms.role, terms.requester))
        ] or made
    names = [vote["by"] for vote in votes]
    authority = Authority(min(vote["authority"] for vote in votes))
    given = [write_grant(tx, one, value, votes[-1]["reason"], names, authority) for one, value in made]
    link_each(tx, [(person(name), grant) for name in names for grant in given], Edge.DERIVED)
    answer: dict[str, Any] = {"grant": given[0]}
    if changes := (correction and correction.changes) or row.content.get("changes"):
        answer["changes"] = changes
        now = (correction and correction.arguments) or row.content["arguments"]
        answer["corrected"] = {name: now[name] for name in terms.correctable if name in now}
    requests.update(tx, row.id, state="approved", answer=answer)
    ledger.settle_nos(tx, terms.nos)


def _for_one_run(proposal: GrantProposal, row: StoredRequest) -> GrantProposal:
    return replace(proposal, standing=None, ttl=None, scope=row.scope)


def _reopen(tx: Tx, row: StoredRequest, by: Principal, reason: str, correction: Correction) -> str:
    """Close a request, and ask about the corrected value. The corrector's is the only approval that carries over."""
    terms = terms_of(row)
    asked = row.content
    assert terms.proposal
    first_question = asked.get("first_question", asked["question"])
    content: dict[str, Any] = {
        "question": f"{by.name} corrected the value. Do you agree to the new one? It was asked as: {first_question}",
        "first_question": first_question,
        "corrected_by": by.name,
        **{
            name: part
            for name, part in asked.items()
            if name in ("reason", "sources", "purpose", "other_reasons", "notes")
        },
        **{name: part for name, part in vars(correction).items() if part is not None},
    }
    again = replace(
        terms, proposal=asdict(_for_one_run(GrantProposal(**terms.proposal), row)), replaces=row.id, offers=[]
    )
    id = open_request(
        tx,
        row.kind,
        row.run_id,
        row.scope,
        row.step,
        again,
        content,
        row.deadline and row.deadline - tx.now,
    )
    link(tx, [row.id], id, Edge.QUOTED)
    _vote(tx, row, by, False, reason, corrects=True)
    requests.update(tx, row.id, state="corrected", terms=asdict(replace(terms, replaced_by=id)))
    _vote(tx, requests.find(tx, id), by, True, reason)
    return id


def answer(
    tx: Tx, id: str, by: Principal, kind: RequestKind, given: Mapping[str, Any], reason: str = ""
) -> None:
    """Deliver a value, or say what became of an effect."""
    row = requests.find(tx, id)
    terms = admit(tx, row, by, (kind,))
    if terms.effect:
        ledger.update(tx, terms.effect, state="performed" if given["happened"] else "refused", request=None)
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


def changes_by_approver(tx: Tx, request: str) -> Mapping[str, Any] | None:
    """The arguments that its approver changed, even if the others have still to agree."""
    row = latest(tx, request)
    if row.state in ("denied", "expired"):
        return None
    changes: Mapping[str, Any] | None = (row.answer or {}).get("changes") or row.content.get("changes")
    return changes
