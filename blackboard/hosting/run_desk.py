"""Runs, as one person may see, start, stop and rerun them."""

import json
import re
import secrets
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from pydantic import BaseModel, ConfigDict

from .._runtime import host_of
from ..actions import Agent, Graph, graph_of
from ..board import (
    AlreadyDecided,
    Authority,
    InputError,
    NotFound,
    Principal,
    Record,
    checked_scope,
    digest,
    moment,
    timestamp,
    validate_label,
    within,
)
from ..history import GrantUse, Run, Why, give_budget, start_rerun, state_of
from ..runtime._outcomes import Budget, RunInfo, Status
from ..runtime._start import Options, keyed_id, start_once
from ..runtime.journal import is_held, read_state
from ..store import audit, runs
from ._data import inputs_from
from ._desk import Desk, hidden, require

_MOST_RUNS = 200
_TURNS_SHOWN = 200


@dataclass(frozen=True)
class Filters:
    """Which runs to list, as the text in a URL. An empty filter matches every run."""

    status: str = ""
    agent: str = ""
    scope: str = ""
    id: str = ""
    since: str = ""
    until: str = ""


def page(desk: Desk, filters: Filters, after: str, limit: int) -> list[RunInfo]:
    """Newest first, from the one after the run `after`."""
    status = filters.status.strip().lower()
    scope = filters.scope.strip()
    if status and status not in list(Status):
        raise InputError(f"There is no status {filters.status!r}. Choose from {', '.join(Status)}.")
    scopes = desk.scopes
    if scope:
        if desk.holds(checked_scope(scope)):
            scopes = [scope]
        else:
            scopes = [own for own in scopes if own and within(own, scope)]
    agent, id = (
        validate_label(text.strip(), "A filter") if text.strip() else None
        for text in (filters.agent, filters.id)
    )
    wanted = runs.Wanted(
        scopes, status, agent, id, _time(filters.since, "since"), _time(filters.until, "until")
    )
    last = stored(desk, after) if after else None
    with desk.db.read() as tx:
        found = runs.page(tx, wanted, last, limit)
    return list(map(RunInfo.of, found))


def _time(text: str, name: str) -> float | None:
    try:
        if text.strip():
            return timestamp(datetime.fromisoformat(re.sub(r"(?i)\s*UTC$", "", text.strip())), name)
        return None
    except ValueError as error:
        raise InputError(
            f"{name}={text!r} is no time. Write it like 2030-01-31 or 2030-01-31T09:30, in UTC."
        ) from error


def stored(desk: Desk, id: str) -> runs.StoredRun:
    with hidden(id), desk.db.read() as tx:
        run = runs.find(tx, id)
        require(desk.holds(run.scope))
    return run


def find(desk: Desk, id: str) -> Run[Any]:
    return desk.rt.get_run(stored(desk, id).id)


@dataclass(frozen=True)
class Setting:
    """What lies round a run: its relatives, who has stopped it, and whether anything will carry it on."""

    parent: str | None
    root: str
    graph: Graph | None
    reruns: list[str]
    paused: bool
    driven: bool
    hosted: bool
    requester: str | None
    in_a_thread: bool
    cancelled: tuple[str | None, datetime, str] | None


def setting(desk: Desk, id: str) -> Setting:
    run = stored(desk, id)
    with desk.db.read() as tx:
        root = runs.root_of(tx, run)
        family = runs.family(tx, root.id)
        state = read_state(tx, root.id)
        hosted = state.start.hosted
        cancel = next((event for event in audit.about(tx, [root.id]) if event.kind == "cancel"), None)
    graph = graph_of(desk.agents[root.agent]) if root.agent in desk.agents else None
    return Setting(
        run.parent,
        root.id,
        graph.delegate_named(run.agent) if graph and run.parent else graph,
        [] if run.parent else family[family.index(id) + 1 :],
        paused=not (root.kept or hosted) and not is_held(root, tx.real) and root.status in runs.UNFINISHED,
        driven=is_held(root, tx.real),
        hosted=hosted,
        requester=state.requester.name if state.requester else None,
        in_a_thread=bool(state.thread),
        cancelled=(cancel.actor, moment(cancel.at), json.loads(cancel.content or "{}").get("reason", ""))
        if cancel
        else None,
    )


@dataclass(frozen=True)
class Talk:
    """A conversation."""

    name: str
    scope: str
    turns: list[Record]
    is_cut: bool
    runs: list[RunInfo]


def conversation_of(desk: Desk, id: str) -> Talk:
    run = stored(desk, id)
    name = state_of(desk.rt.get_run(id)).thread
    if not (name and run.thread):
        raise NotFound(f"{id} is no turn of a conversation, or its requester was erased.")
    turns = desk.rt.memory.thread(name, scope=run.scope, limit=_TURNS_SHOWN)
    with desk.db.read() as tx:
        found = runs.in_thread(tx, [run.scope], run.thread)[-_TURNS_SHOWN:]
    return Talk(name, run.scope, turns, len(turns) == _TURNS_SHOWN, list(map(RunInfo.of, found)))


def why(desk: Desk, id: str) -> Why:
    whole = desk.rt.why(stored(desk, id).id)
    steps = [
        replace(
            step,
            grants=tuple(shown_grant(desk, grant) for grant in step.grants),
            advice=tuple(_basis(desk, one) for one in step.advice),
            sources=tuple(_basis(desk, one) for one in step.sources),
            disputes=tuple(_basis(desk, one) for one in step.disputes),
            judged=tuple((_basis(desk, one), reason) for one, reason in step.judged),
        )
        for step in whole.steps
    ]
    return replace(whole, steps=tuple(steps))


def shown_grant(desk: Desk, grant: GrantUse) -> GrantUse:
    return replace(grant, memories=tuple(_basis(desk, one) for one in grant.memories))


def _basis(desk: Desk, basis: Any) -> Any:
    """Without the words of other scopes, which a fork can put behind a memory."""
    return replace(basis, evidence=tuple(said for said in basis.evidence if desk.reads(said.scope)))


def agent_named(desk: Desk, name: str) -> Agent:
    if name not in desk.agents:
        raise NotFound(
            f"The agent {name!r} is not loaded in this console. Name its file to `blackboard serve`, or list it "
            "under agents in blackboard.toml."
        )
    return desk.agents[name]


def start(
    desk: Desk,
    name: str,
    scope: str,
    data: Any,
    key: str | None,
    goal: str | None = None,
    *,
    wait: bool = True,
) -> tuple[str, bool]:
    """The run's id, and whether it is new."""
    graph = graph_of(agent_named(desk, name))
    by = desk.acting(checked_scope(scope), Authority.AGENT, "start a run")
    inputs, named = inputs_from(graph, data, {})
    options = Options(scope=scope, goal=goal, by=by, named=named)
    id, is_new = start_once(host_of(desk.rt), graph, inputs, options, key or secrets.token_hex(16))
    if is_new:
        desk.carry_on(name, id, wait=wait)
    return id, is_new


def one_for_each(data: dict[str, Any], name: str) -> list[dict[str, Any]]:
    """Copies of the data, in each of which that list has one of its items."""
    if not isinstance(items := data.get(name), list):
        raise InputError(f"The body has no list {name!r}, which each= names. Correct one of them.")
    if len(items) > _MOST_RUNS:
        raise InputError(
            f"{name!r} has {len(items):,} items, and each= takes {_MOST_RUNS}. Send them in parts."
        )
    return [data | {name: [item]} for item in items]


def key_from(data: Any, paths: str) -> str:
    """A digest of those fields. A path passes through lists, so `alerts.startsAt` is that of every alert."""

    def pick(value: Any, names: list[str], path: str) -> Any:
        if isinstance(value, list) and names:
            return sorted((pick(one, names, path) for one in value), key=digest)
        if names and not (isinstance(value, dict) and names[0] in value):
            raise InputError(f"The body has no field {path!r}, which key_from names. Correct one of them.")
        return pick(value[names[0]], names[1:], path) if names else value

    return digest([pick(data, path.strip().split("."), path) for path in paths.split(",")])


def in_charge_of(desk: Desk, id: str, to: str) -> tuple[runs.StoredRun, Principal]:
    """The run, and this person as one who may cancel, resume or rerun it."""
    run = stored(desk, id)
    by = desk.acting(run.scope, Authority.MEMBER, f"{to} a run")
    if run.parent:
        raise InputError(f"{id} is a step of {run.parent}. {to.capitalize()} that run.")
    return run, by


def cancel(desk: Desk, id: str, reason: str) -> bool:
    """False if it had ended otherwise than by their word. Anyone may cancel a run that they asked for."""
    run = stored(desk, id)
    by = desk.acting(run.scope, Authority.UNTRUSTED, "cancel a run")
    requester = state_of(desk.rt.get_run(id)).requester
    if run.parent or requester is None or requester.name != by.name:
        in_charge_of(desk, id, "cancel")
    desk.rt.cancel(id, by=by, reason=reason)
    earlier = setting(desk, id).cancelled
    return run.status in runs.UNFINISHED or bool(earlier and earlier[0] == by.name)


class Limits(BaseModel):
    """A new budget. A limit that is left out stays as it was."""

    model_config = ConfigDict(extra="forbid", title="Budget")

    steps: int | None = None
    seconds: float | None = None
    tokens: int | None = None
    dollars: float | None = None


def resume(desk: Desk, id: str, limits: Limits | None = None) -> None:
    run, by = in_charge_of(desk, id, "resume")
    graph = graph_of(agent_named(desk, run.agent))
    if limits and limits.model_fields_set:
        before: Any = state_of(desk.rt.get_run(id)).start.budget
        budget = Budget(**before | limits.model_dump(exclude_unset=True))
        give_budget(host_of(desk.rt), graph, id, budget, by.name)
    # No worker takes a paused run by itself.
    desk.carry_on(run.agent, id, even_with_workers=not run.kept)


def rerun(
    desk: Desk, id: str, from_step: str | None, repeat_effects: bool, key: str | None
) -> tuple[str, bool]:
    """The new run's id, and whether this call made it."""
    run, by = in_charge_of(desk, id, "rerun")
    graph = graph_of(agent_named(desk, run.agent))
    new = keyed_id("rerun", id, key or secrets.token_hex(16))
    try:
        start_rerun(host_of(desk.rt), graph, id, from_step, repeat_effects, by, None, held=False, id=new)
    except AlreadyDecided:
        return new, False
    desk.carry_on(run.agent, new)
    return new, True
