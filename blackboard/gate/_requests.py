"""Questions for people. What one asks never changes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from ..board import Authority, Packed, Record, data_with_classes, moment
from ..memory._overview import as_they_stand
from ..memory._reader import by_id
from ..memory._rivals import disputes
from ..memory._rows import View
from ..memory._sources import said_behind
from ..memory._threads import written_since
from ..store import RESULT, Edge, Tx, above, audit, link, new_id, records, requests, thread_node
from ..store.requests import RequestKind, RequestState, StoredRequest, Vote
from ._grants import GrantProposal
from ._rulings import MarkedValue, Who
from ._sources import Source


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
    agent: str = ""
    """Whose classes an answer must fit. It differs from the run's when a delegate asks."""
    replaces: str | None = None
    replaced_by: str | None = None
    about_a_dispute: bool = False
    """Those who are asked may let the proposed value through, and may not put another in its place."""
    effect: str | None = None
    """For a question about an outcome, the effect's idempotency key."""
    requester: str | None = None
    """The node of the person who asked for the run."""
    or_requester: bool = False
    """They may answer, whatever their role and authority."""
    offers: list[dict[str, Any]] = field(default_factory=list)
    """The standing yeses that "always" gives."""
    nos: list[str] = field(default_factory=list)
    """The denied requests that a yes settles."""
    correctable: list[str] = field(default_factory=list)
    """For a call, the arguments that an approver may change."""
    lifts: list[str] = field(default_factory=list)
    """The rule that a yes lifts, and any that is to take its place."""

    @property
    def who(self) -> Who:
        return Who(self.role, self.min_authority, self.quorum, self.not_speaker)


@dataclass(frozen=True)
class Answer:
    """Where a request stands, for the step that waits on it. `request` is the last of any corrections."""

    request: str
    state: RequestState
    role: str | None
    given: dict[str, Any]
    by: str | None
    reason: str
    authority: int = int(Authority.UNTRUSTED)
    """That of `by`."""


@dataclass(frozen=True)
class Reply:
    """What one person said to a request.

    Attributes:
        request: Its id.
        step: The step or tool that it was about.
        by: The person's name.
        answer: Such as "approved", "denied", "corrected", "sent a value" or "said that it happened".
        reason: Theirs, if they gave one.
        at: When.
    """

    request: str
    step: str
    by: str
    answer: str
    reason: str
    at: datetime

    def __str__(self) -> str:
        reason = f": {self.reason!r}" if self.reason else ""
        return f"{self.request} ({self.step}): {self.by} {self.answer} on {self.at:%Y-%m-%d at %H:%M} UTC{reason}"


@dataclass(frozen=True)
class Request:
    """A question that a run waits for a person to answer. `rt.pending()` lists the open ones.

    Attributes:
        id: Pass it when you answer.
        kind: How to answer. "promotion", "confirm" and "lift" take `rt.decide`, "outcome" takes `rt.resolve`, and
            "value" takes `rt.send`.
        run_id: The run that waits. None waits for a "lift", which asks whether a rule is to end.
        scope: That run's scope.
        step: The step or tool that asks.
        question: What to show the person, together with `shown`.
        to: The role that may answer, if one is needed.
        min_authority: The least authority that may answer.
        quorum: How many different people must approve.
        approvals: The names of those who have.
        memories: The memories that led to the question.
        skips: The actions that a yes takes out of the plan.
        holds_in: The scope in which a yes applies.
        created: When it was asked.
        deadline: When it times out, if it does.
        state: "open", or how it was closed.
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
    state: RequestState
    shown: str = ""
    """`value` as text for a person, with the name of every class in it."""
    corrected_by: str | None = None
    """Who put this value in place of the one in the request that it `replaces`."""
    replaces: str | None = None
    replaced_by: str | None = None
    """For a corrected request, the one that asks about the new value."""
    disputes: tuple[Record, ...] = ()
    """Weaker, later claims that say otherwise under the memory's key. At most 20, strongest first."""
    replies: tuple[Reply, ...] = ()
    """What people have said to it so far, in order."""
    sources: tuple[Source, ...] = ()
    """For a call, the sources behind it that are under its floor, each with its `name`, `authority` and `quote`."""
    marked: tuple[MarkedValue, ...] = ()
    """Its `Vouched` values, each with where it came from."""
    always: str | None = None
    """What `rt.decide(..., always=True)` would also allow. None if a yes cannot stand."""
    requester: str | None = None
    """The name of the person who asked for the run, if they may answer too."""
    reason: str = ""
    """For a call, the part of `question` that says why it is asked."""
    correctable: tuple[str, ...] = ()
    """For a call, the arguments that `rt.decide(..., value=)` may change."""
    written_since: tuple[str, ...] = ()
    """What the requester has written in the conversation since the message that led to this, while it is open."""


def open_request(
    tx: Tx,
    kind: RequestKind,
    run_id: str,
    scope: str,
    step: str,
    terms: Terms,
    content: Mapping[str, Any],
    timeout: float | None = None,
) -> str:
    id = new_id("req")
    deadline = timeout and tx.now + timeout
    requests.create(
        tx,
        StoredRequest(
            id, run_id, scope, kind, step, vars(terms), dict(content), tx.now, deadline, "open", [], None
        ),
    )
    if terms.proposal:
        proposal = GrantProposal(**terms.proposal)
        link(tx, proposal.memories, id, proposal.memory_edge)
        link(tx, proposal.upon, id, Edge.DERIVED)
    audit.log(
        tx,
        "request",
        id,
        {"run": run_id, "kind": kind, "step": step, "role": terms.role, "deadline": deadline},
    )
    return id


def latest(tx: Tx, id: str) -> StoredRequest:
    """The request, or the one that has taken its place after corrections."""
    row = requests.find(tx, id)
    while successor := terms_of(row).replaced_by:
        row = requests.find(tx, successor)
    return row


def terms_of(row: StoredRequest) -> Terms:
    return Terms(**row.terms)


def describe(tx: Tx, row: StoredRequest) -> Request:
    terms = terms_of(row)
    content = row.content
    proposal = terms.proposal or {}
    # It reads as it did to the last person who was asked.
    yeses = [vote for vote in (row.votes[:-1] if row.state == "approved" else row.votes) if vote["approve"]]
    if any(vote.get("once") for vote in yeses):
        proposal = proposal | {"ttl": None, "scope": row.scope}
    may_stand = all(vote.get("always") for vote in yeses)
    cited = proposal.get("memories", terms.lifts)
    value = data_with_classes(content["value"]) if "value" in content else content.get("arguments")
    against = proposal.get("disputes", [])
    if row.state_at(tx.now) == "open":
        against = disputes(tx, View(row.scope, row.run_id), proposal.get("candidate"))
    marked = tuple(MarkedValue(**one) for one in content.get("marked", ()))
    return Request(
        id=row.id,
        kind=row.kind,
        run_id=row.run_id,
        scope=row.scope,
        step=row.step,
        question=content.get("question", "")
        + _reach_of_a_yes(proposal, row.created)
        + _what_a_yes_trusts(marked),
        value=value,
        expects=" | ".join(", ".join(slots) or "None" for slots in terms.expects),
        to=terms.role,
        min_authority=Authority(terms.min_authority),
        quorum=terms.quorum,
        approvals=tuple(vote["by"] for vote in row.votes if vote["approve"]),
        memories=tuple(
            one for one in as_they_stand(tx, cited) if one.role != RESULT and (one.text or one.type)
        ),
        evidence=tuple(one for one in by_id(tx, said_behind(tx, cited)) if one.role != RESULT and one.text),
        skips=tuple(proposal.get("skips", ())),
        adds=tuple(terms.adds),
        holds_in=proposal.get("scope", row.scope),
        holds_for=proposal.get("ttl"),
        created=moment(row.created),
        deadline=None if row.deadline is None else moment(row.deadline),
        state=row.state_at(tx.now),
        shown=content.get("shown", ""),
        written_since=_written_since(tx, row.run_id) if row.state_at(tx.now) == "open" else (),
        corrected_by=content.get("corrected_by"),
        replaces=terms.replaces,
        replaced_by=terms.replaced_by,
        disputes=tuple(as_they_stand(tx, against)),
        replies=replies_to(row),
        sources=tuple(
            Source(**one | {"authority": Authority(one["authority"])}) for one in content.get("sources", ())
        ),
        marked=marked,
        always=_what_always_covers(terms, content.get("offers", ())) if may_stand else None,
        requester=content.get("requester"),
        reason=content.get("reason", ""),
        correctable=tuple(terms.correctable),
    )


def _what_a_yes_trusts(marked: Sequence[MarkedValue]) -> str:
    values = " and ".join(repr(one.value) for one in marked if not one.vouched)
    return f"\nA yes also vouches for {values} for the rest of the conversation." if values else ""


def _what_always_covers(terms: Terms, texts: Sequence[str]) -> str | None:
    spans = (f" for {_span(offer['ttl'])}" if offer["ttl"] else "" for offer in terms.offers)
    # Whoever is asked for another reason can waive the floor only as an owner, or as the role that it names.
    only_owners = (offer["sources"] and terms.role != offer["role"] for offer in terms.offers)
    parts = zip(texts, spans, only_owners, strict=False)
    return (
        "; ".join(text + span + " (if you are an owner)" * bool(owner) for text, span, owner in parts) or None
    )


def _span(seconds: float) -> str:
    return str(timedelta(seconds=seconds)).removesuffix(", 0:00:00")


def replies_to(row: StoredRequest) -> tuple[Reply, ...]:
    return tuple(
        Reply(row.id, row.step, vote["by"], _in_words(row, vote), vote["reason"] or "", moment(vote["at"]))
        for vote in row.votes
    )


def proposed_value(row: StoredRequest) -> Packed | None:
    """What a promotion's rule proposed. None if that was erased, or if the request holds a person's value instead."""
    if "corrected_by" in row.content:
        return None
    return row.content.get("value")


def _in_words(row: StoredRequest, vote: Vote) -> str:
    if row.kind == "value":
        return "sent a value"
    if row.kind == "outcome":
        if vote["approve"]:
            return "said that it happened"
        return "said that it did not happen"
    if vote.get("corrects"):
        return "corrected the value"
    if vote.get("own_value"):
        return "approved a value of their own"
    if vote["approve"] and vote.get("always"):
        return "approved, for later calls too"
    if vote["approve"] and vote.get("once") and (row.terms["proposal"] or {}).get("ttl"):
        return "approved for this run only"
    return "approved" if vote["approve"] else "denied"


def _reach_of_a_yes(proposal: Mapping[str, Any], asked: float) -> str:
    """The rule words its question for one run. Whoever reads only the question must still learn of the others."""
    if not proposal.get("ttl"):
        return ""
    span = _span(proposal["ttl"])
    if proposal.get("expires") and proposal["expires"] < asked + proposal["ttl"]:
        span = f"the time until {moment(proposal['expires']):%Y-%m-%d %H:%M} UTC"
    return (
        f"\nA yes also covers later runs in {proposal['scope']} for {span}, whatever their inputs, "
        "whenever the rule proposes this same value. You can approve it for this run alone instead."
    )


def close(tx: Tx, id: str, state: RequestState) -> None:
    """End a request that nobody answered."""
    if requests.close(tx, id, state):
        audit.log(tx, "request-closed", id, {"state": state})


def answer_to(tx: Tx, id: str) -> Answer:
    row = latest(tx, id)
    state = row.state_at(tx.now)
    role = terms_of(row).role
    if state == "expired":
        close(tx, row.id, "expired")
        return Answer(row.id, state, role, {}, None, "nobody answered in time")
    if state in ("approved", "answered") and row.answer is None:
        # It was erased.
        state = "withdrawn"
    if not row.votes:
        return Answer(row.id, state, role, row.answer or {}, None, "")
    last = row.votes[-1]
    return Answer(row.id, state, role, row.answer or {}, last["by"], last["reason"] or "", last["authority"])


def _written_since(tx: Tx, run_id: str) -> tuple[str, ...]:
    edges = (edge for edge in above(tx, [thread_node(run_id)]) if edge.kind == Edge.QUOTED)
    turns = records.among(tx, "id", [edge.parent for edge in edges])
    return tuple(row.text for turn in turns[-1:] for row in written_since(tx, turn))
