"""A request, with all that someone who has never seen the code needs in order to answer it."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic import create_model

from .._runtime import host_of
from ..actions import ToolSpec
from ..board import Message, MigrationError, fact, moment, resolve, unpack
from ..gate import Request, terms_of
from ..history import GrantUse, grant_use, state_of
from ..runtime._decisions import asked_in, graph_that_asks
from ..runtime.journal import State, rows
from ..runtime.steps import purpose_of
from ..store import UNFINISHED, Tx, ledger, requests, runs
from ..store.requests import StoredRequest
from . import inbox, run_desk
from ._data import form_schema, schema_of, stored_data
from ._desk import Desk

_RUNS_COMPARED = 200


@dataclass(frozen=True)
class Twin:
    """An earlier call with the same name and arguments."""

    run_id: str
    at: datetime
    what: str
    """What is known of it, such as "was approved"."""


@dataclass(frozen=True)
class Card:
    request: Request
    agent: str
    asking_agent: str
    """It differs from `agent` when a child run asks."""
    loaded: bool
    has_ended: bool
    """Of its run, as are the next four."""
    requester: str | None
    thread: str | None
    message: Message | None
    inputs: dict[str, Any]
    purpose: str
    """What the developer wrote about the tool or the action."""
    purposes: dict[str, str]
    """The same for each step that a yes would add, if its agent is loaded."""
    effects: set[str]
    """The effects among those."""
    reason: str
    """Why it is asked, apart from its weak sources."""
    value: Any
    """The request's, with any field that its JSON hides."""
    twins: list[Twin]
    schema: dict[str, Any] | None
    """For the form of an answer or a correction."""
    corrected_from: Request | None
    barred: str
    """Why this person cannot answer it, if they cannot."""
    may_give_a_standing_yes: bool
    may_correct: bool
    granted: GrantUse | None
    """What its approval gave. An approver may have corrected the value."""
    is_for_one_run: bool
    """An approver has kept the yes to this run, whatever the request offered."""
    approved_arguments: Any
    """Those that an approver put in place of a call's own."""


def card(desk: Desk, request: Request) -> Card:
    run = desk.rt.get_run(request.run_id)
    state = state_of(run)
    with desk.db.read() as tx:
        row = requests.find(tx, request.id)
        terms = terms_of(row)
        answer = row.answer or {}
        grant = answer.get("grant") if request.kind == "promotion" else None
        granted = grant_use(tx, grant) if grant else None
        is_a_call = request.kind == "confirm" and request.state == "open"
        twins = _twins(tx, row, state) if is_a_call and request.value is not None else []
    inputs = {one.slot: one.content for one in state.rows if isinstance(one, rows.Input)}
    said = inputs.pop(fact(Message), None)
    graph = graph_that_asks(host_of(desk.rt), row, None)
    added = {name: graph.specs[name] for name in request.adds if graph and name in graph.specs}
    return Card(
        request=request,
        agent=run.agent,
        asking_agent=terms.agent or run.agent,
        loaded=run.agent in desk.agents,
        has_ended=run.status.value not in UNFINISHED,
        requester=state.requester.name if state.requester else None,
        thread=state.thread,
        message=unpack(said, Message) if said else None,
        inputs={slot: stored_data(content) for slot, content in inputs.items()},
        purpose=row.content.get("purpose", ""),
        purposes={name: purpose_of(spec) for name, spec in added.items()},
        effects={name for name, spec in added.items() if spec.acts},
        reason=row.content.get("other_reasons", "") if request.sources else request.reason,
        value=row.content.get("unmasked", request.value),
        twins=twins,
        schema=_form_schema(desk, request, row),
        corrected_from=inbox.find(desk, request.replaces) if request.replaces else None,
        barred=inbox.why_barred(desk, request),
        may_give_a_standing_yes=inbox.may_answer(desk, request, request.holds_in),
        may_correct=bool(request.correctable) or (request.kind == "promotion" and not terms.about_a_dispute),
        granted=granted and run_desk.shown_grant(desk, granted),
        is_for_one_run=any(vote.get("once") for vote in row.votes),
        approved_arguments=answer.get("corrected"),
    )


def _twins(tx: Tx, row: StoredRequest, state: State) -> list[Twin]:
    """From its own run, its conversation, and the newest runs of its scope. One for each run."""
    found: dict[str, Twin] = {}
    for twin in (*_performed(tx, row, state), *_approved(tx, row)):
        found.setdefault(twin.run_id, twin)
    return sorted(found.values(), key=lambda twin: twin.at, reverse=True)


def _performed(tx: Tx, row: StoredRequest, state: State) -> Iterator[Twin]:
    call = row.step, row.content["arguments"]
    words = {True: "was carried out", False: "was begun, and may have happened,"}
    for effect in state.effects.values():
        if (effect.began.step, effect.began.content) == call:
            at = state.times[state.rows.index(effect.began)]
            yield Twin(row.run_id, moment(at), words[effect.performed])
    if state.thread:
        key = runs.thread_key(state.thread)
        for one in ledger.in_thread(tx, [row.scope], key, ["performed", "unknown"]):
            if (one.name, one.arguments) == call:
                yield Twin(one.run_id, moment(one.at), words[one.state == "performed"])


def _approved(tx: Tx, row: StoredRequest) -> Iterator[Twin]:
    recent = runs.page(tx, runs.Wanted([row.scope]), None, _RUNS_COMPARED)
    others = [run.id for run in recent if run.id != row.run_id]
    for one in requests.among(tx, requests.of_runs(tx, others)):
        if (one.kind, one.step, one.state) == ("confirm", row.step, "approved") and one.answer:
            arguments = one.content.get("arguments", {}) | one.answer.get("corrected", {})
            if arguments == row.content["arguments"]:
                yield Twin(one.run_id, moment(one.votes[-1]["at"]), "was approved")


def _expected_class(desk: Desk, request: Request) -> Any:
    """None if an answer gives no value, may be of several types, or its agent is not loaded."""
    _, terms, classes = asked_in(host_of(desk.rt), request.id)
    if [len(slots) for slots in terms.expects] != [1] or terms.expects[0][0].startswith("list["):
        return None
    try:
        return resolve(terms.expects[0][0], *classes.values())
    except MigrationError:
        return None


def schema_for(desk: Desk, request: Request) -> dict[str, Any] | None:
    """Of the value that an answer gives."""
    cls = _expected_class(desk, request)
    return cls and schema_of(cls)


def _form_schema(desk: Desk, request: Request, row: StoredRequest) -> dict[str, Any] | None:
    if request.kind != "confirm":
        cls = _expected_class(desk, request)
        return cls and form_schema(cls)
    graph = graph_that_asks(host_of(desk.rt), row, None)
    spec = graph and (graph.specs | graph.gated_calls).get(request.step)
    if not spec or not request.correctable:
        return None
    if isinstance(spec, ToolSpec):
        schema = form_schema(spec.tool.parameters) if spec.tool.parameters else spec.tool.schema
    else:
        fields: Any = {one.name: (one.cls, ...) for one in spec.params if one.name in request.correctable}
        schema = form_schema(create_model("Arguments", **fields))
    if schema is None:
        return None
    properties = {name: schema.get("properties", {}).get(name, {}) for name in request.correctable}
    return schema | {"type": "object", "title": "Arguments", "properties": properties}
