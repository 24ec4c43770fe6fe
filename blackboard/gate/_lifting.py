"""A model may have misread a message, so a rule that was learned ends only when a person confirms that."""

from ..board import Authority, Principal
from ..memory._learned import take_back
from ..memory._lessons import Notes
from ..memory._rows import is_live
from ..store import Edge, Tx, below, link, person, records, requests, run_of, runs
from ..store.records import StoredRecord
from ..store.runs import StoredRun
from ._requests import Terms, open_request


def runs_started_by(tx: Tx, said: StoredRecord) -> list[StoredRun]:
    below_it = (edge.child for edge in below(tx, [said.id]) if edge.kind == Edge.QUOTED)
    return runs.among(tx, {run_of(node) for node in below_it if node.endswith("/thread")})


def ask_to_lift(
    tx: Tx, rule: StoredRecord, said: StoredRecord, successor: StoredRecord | None, notes: Notes
) -> None:
    """The request belongs to the run that the message started, which does not wait for it."""
    started = runs_started_by(tx, said)
    if not started:
        notes.dropped.append(
            f"The rule {rule.id} still holds, since only a person can lift one. Revoke it for that."
        )
        return
    instead = f" In its place: {successor.text!r}" if successor else ""
    terms = Terms(
        None,
        max(rule.giver or 0, Authority.MEMBER),
        agent=started[0].agent,
        requester=person(said.speaker or ""),
        or_requester=True,
        lifts=[rule.id, *([successor.id] if successor else [])],
    )
    words = {"question": f"Lift this rule? {rule.text!r}{instead}", "requester": said.speaker}
    earlier = requests.among(tx, (edge.child for edge in below(tx, [rule.id]) if edge.kind == Edge.DERIVED))
    outdated = [one.id for one in earlier if one.kind == "lift"]
    requests.withdraw(tx, outdated)
    id = open_request(tx, "lift", started[0].id, said.scope, "learn", terms, words)
    link(tx, [*terms.lifts, said.id], id, Edge.DERIVED)
    notes.requests = [*(one for one in notes.requests if one not in outdated), id]


def lift(tx: Tx, terms: Terms, by: Principal) -> None:
    """After a yes. A rule that was given in its place takes its key, and undoing that brings it back."""
    for rule in records.load(tx, terms.lifts[:1]).values():
        if is_live(rule, tx.now) or rule.state == "held":
            take_back(tx, rule, by.name, rule.giver or 0, "It was lifted in a conversation.")
            records.update(tx, terms.lifts[1:], key=rule.key)
            for successor in terms.lifts[1:]:
                link(tx, [successor], rule.id, Edge.CONTRADICTS)
