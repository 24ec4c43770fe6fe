"""A person's answer to a request: check it against the type that is expected, and hand it to the gate."""

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from .. import gate
from ..actions import Agent, Graph, HostTool, graph_of, hosted_graph
from ..board import (
    AlreadyDecided,
    Approved,
    InputError,
    MigrationError,
    Packed,
    Principal,
    Registry,
    Remembered,
    corrected_by_data,
    corrected_by_instance,
    describe_value,
    pack,
    principal,
    resolve,
    stored_name,
    validate_label,
    validate_text,
    validated,
)
from ..store import EVERYWHERE, journal, requests, runs
from ..store.requests import StoredRequest
from ._call_corrections import corrected_call
from ._host import Host


def _class_named(name: str, classes: Registry) -> type[BaseModel]:
    try:
        return resolve(name, *classes.values())
    except MigrationError as error:
        raise InputError(
            f"This runtime has not met the class {name}. Name its agent, with agent= or --agent."
        ) from error


def _instance(name: str, given: object, classes: Registry) -> BaseModel:
    """An instance needs only to be of the expected type. Plain data needs the agent's class to check it."""
    if not isinstance(given, BaseModel):
        return validated(_class_named(name, classes), given)
    classes.admit(type(given))
    if name not in classes.facts(type(given)) or isinstance(given, Remembered):
        raise InputError(f"Expected a {name}, not a {type(given).__name__}.")
    return given


def _correction(asked: StoredRequest, name: str, given: object, classes: Registry) -> BaseModel:
    if "value" not in asked.content:
        raise AlreadyDecided(f"What {asked.id} proposed was erased or purged. Start a new run.")
    if isinstance(given, BaseModel):
        value = corrected_by_instance(asked.content["value"], _instance(name, given, classes))
    else:
        value = corrected_by_data(asked.content["value"], _class_named(name, classes), given)
    if not isinstance(value, Approved):
        raise InputError(
            f"This {type(value).__name__} is not an Approved class. Pass the promotion's own {name}."
        )
    return value


def _packed(name: str, given: object, classes: Registry) -> Packed:
    return pack(_instance(name, given, classes))


def _outcome(expects: Sequence[Sequence[str]], result: object, classes: Registry) -> dict[str, Any]:
    """Which of an effect's declared outcomes `result` is."""
    if isinstance(result, dict) and len(result) == 1 and [*result] in map(list, expects):
        [(slot, given)] = result.items()
        return {"outcome": list(map(list, expects)).index([slot]), "values": [_part(slot, given, classes)]}
    several = isinstance(result, tuple) or (
        isinstance(result, list) and any(len(slots) > 1 for slots in expects)
    )
    parts: Sequence[object] = () if result is None else result if several else (result,)  # type: ignore[assignment]
    fits: list[dict[str, Any]] = []
    problems = []
    for n, slots in enumerate(expects):
        if len(slots) == len(parts):
            try:
                values = [_part(slot, part, classes) for slot, part in zip(slots, parts, strict=True)]
                fits.append({"outcome": n, "values": values})
            except InputError as error:
                problems.append(str(error))
    exact = [
        fit for fit in fits if list(expects[fit["outcome"]]) == [stored_name(type(part)) for part in parts]
    ]
    if len(exact or fits) != 1:
        wanted = " | ".join(", ".join(slots) or "None" for slots in expects)
        raise InputError(
            f"The effect returns {wanted}, so give one of those as its result. "
            f"In JSON that may be a list, or {{'TypeName': ...}}. {' '.join(problems)}"
        )
    return (exact or fits)[0]


def _part(slot: str, given: object, classes: Registry) -> Packed | list[Packed]:
    if not slot.startswith("list["):
        return _packed(slot, given, classes)
    if not isinstance(given, list):
        raise InputError(f"Expected a {slot}.")
    return [_packed(slot[5:-1], item, classes) for item in given]


def asked_in(host: Host, id: str, agent: Agent | None = None) -> tuple[StoredRequest, gate.Terms, Registry]:
    """A request, its terms, and the classes that an answer must fit. There are none if its agent is unknown."""
    with host.db.read() as tx:
        row = requests.find(tx, id)
    graph = graph_that_asks(host, row, agent)
    return row, gate.terms_of(row), graph.classes if graph else Registry()


def graph_that_asks(host: Host, asked: StoredRequest, agent: Agent | None) -> Graph | None:
    with host.db.read() as tx:
        graph = graph_of(agent) if agent else host.graphs.get(runs.find(tx, asked.run_id).agent)
        if graph and journal.facts_at(tx, asked.run_id, 0).get("hosted"):
            return hosted_graph(graph, (HostTool(asked.step, read_only=False),))
    return graph and (graph.delegate_named(gate.terms_of(asked).agent) or graph)


def decide(
    host: Host,
    id: str,
    by: Principal,
    approve: bool,
    reason: str,
    value: object,
    agent: Agent | None,
    once: bool,
    always: bool = False,
) -> str:
    """Returns the id of the request that now holds the answer."""
    _yes_or_no(approve, "approve=")
    _yes_or_no(once, "once=")
    _yes_or_no(always, "always=")
    asked, terms, classes = asked_in(host, id, agent)
    corrected = None
    if value is not None:
        if not (approve and terms.proposal):
            raise InputError("value= corrects what was proposed, when approving it. Drop it here.")
        with host.db.read() as tx:
            gate.admit(tx, asked, principal(by), ("promotion", "confirm"))
        if asked.kind == "confirm":
            corrected = corrected_call(asked, terms, graph_that_asks(host, asked, agent), value)
        else:
            granted = _correction(asked, terms.expects[0][0], value, classes)
            corrected = gate.Correction(describe_value(granted), value=pack(granted, granted=True))
    with host.db.write(EVERYWHERE if asked.kind == "lift" else asked.scope) as tx:
        return gate.decide(
            tx,
            id,
            principal(by),
            approve,
            validate_text(reason, "A reason"),
            corrected,
            once=once,
            always=always,
        )


def settle_outcome(
    host: Host,
    id: str,
    by: Principal,
    happened: bool,
    result: object,
    retry: bool,
    reason: str,
    agent: Agent | None,
) -> None:
    given: dict[str, Any] = {
        "happened": _yes_or_no(happened, "happened="),
        "retry": _yes_or_no(retry, "retry="),
    }
    asked, terms, classes = asked_in(host, id, agent)
    if not happened and result is not None:
        raise InputError("Only an effect that happened has a result. Drop result=.")
    with host.db.read() as tx:
        gate.admit(tx, asked, principal(by), ("outcome",))
        stopped = runs.find(tx, asked.run_id).status == "stopped"
    if not terms.expects and result is not None:
        # A tool's result is whatever the model should read.
        given["result"] = to_jsonable_python(result, fallback=str)
    elif terms.expects and happened and (result is not None or not stopped):
        given |= _outcome(terms.expects, result, classes)
    with host.db.write(asked.scope) as tx:
        gate.answer(tx, id, by, "outcome", given, validate_text(reason, "A reason"))


def send(
    host: Host, run_id: str, value: object, by: Principal, agent: Agent | None, request: str | None
) -> str:
    """Returns the id of the request that it answered."""
    if request is not None:
        validate_label(request, "request=, an id,")
    with host.db.read() as tx:
        run = runs.find(tx, run_id)
        questions = requests.for_values(tx, run_id)
    if request is None:
        # A value that was sent twice must not answer the next question, which its sender has not seen.
        questions = [one for one in questions if one.state != "withdrawn"] or questions
        if len(waiting := [one.id for one in questions if one.state == "open"]) > 1:
            raise InputError(
                f"{run_id} asks several questions: {', '.join(waiting)}. Name one with request=."
            )
        if questions[1:] and questions[-1].state == "open":
            raise AlreadyDecided(
                f"The first question of {run_id} is closed, and it now asks another, {questions[-1].id}. "
                "To answer that one, name it with request=."
            )
    id = next((one.id for one in questions if request in (None, one.id)), None)
    if id is None:
        where = "" if request is None else f" in {request}"
        raise InputError(
            f"{run_id} is {run.status}, and has not asked for a value{where}. See what is pending."
        )
    asked, terms, classes = asked_in(host, id, agent)
    with host.db.read() as tx:
        # Before the value is looked at, since one that was meant for a later question may not fit.
        gate.admit(tx, asked, principal(by), ("value",))
    given = {"values": [_packed(terms.expects[0][0], value, classes)]}
    with host.db.write(asked.scope) as tx:
        gate.answer(tx, id, by, "value", given)
    return id


def _yes_or_no(answer: object, what: str) -> bool:
    if not isinstance(answer, bool):
        raise InputError(f"{what} takes True or False, not {answer!r}. Nothing was decided.")
    return answer
