"""Check a run's inputs, and write its first rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import call
from typing import Any

from pydantic import BaseModel

from ..actions import Graph, violations
from ..board import (
    DEFAULT_SCOPE,
    AuthorityError,
    DefinitionError,
    InputError,
    Message,
    Principal,
    Remembered,
    checked_scope,
    digest,
    fact,
    pack,
    principal,
    seconds,
    validate_label,
)
from ..memory import Conversation, View, add_request, own_turns
from ..store import Edge, Tx, link, new_id, person, runs
from ._host import Host
from ._outcomes import Budget
from ._planning import Target
from ._ways_round import memory_in_inputs, warn
from .drivers import Driver, OnCaller, Waiting
from .journal import Journal, rows, thread_node


@dataclass(frozen=True, kw_only=True)
class Options:
    scope: str = DEFAULT_SCOPE
    goal: object = None
    by: Principal | None = None
    thread: str | None = None
    named: Mapping[str, Any] | None = None
    budget: Budget | None = None
    purge: bool = False
    episode: bool = False


def input_rows(graph: Graph, inputs: Sequence[Any], named: Mapping[str, Any]) -> list[rows.Input]:
    found: dict[str, rows.Input] = {}
    wanted = graph.consumers.keys() | graph.watchers.keys()
    for name, value in [*((None, one) for one in inputs), *named.items()]:
        many = isinstance(value, Sequence) and not isinstance(value, str | bytes)
        items = list(value) if many else [value]
        for item in items:
            if not isinstance(item, BaseModel) or isinstance(item, Remembered):
                remedy = (
                    "Store it with rt.memory.remember()"
                    if isinstance(item, Remembered)
                    else "Wrap it in a model, such as Message.user(text)"
                    if isinstance(item, str)
                    else "Wrap it in a model"
                )
                raise InputError(
                    f"A run's inputs are ordinary pydantic models, not {type(item).__name__}. {remedy}."
                )
            graph.classes.admit(type(item))
        cls = _common_class(graph, items, name)
        slot, holds = fact(cls, name, many), graph.classes.facts(cls, name, many)
        if slot in found:
            raise InputError(
                f'Two inputs are both a {slot}. Pass named={{"left": a, "right": b}}, or one list.'
            )
        packed = [pack(item) for item in items]
        used, content = not wanted.isdisjoint(holds), packed if many else packed[0]
        found[slot] = rows.Input(slot=slot, facts=holds, used=used, from_thread=False, content=content)
    return list(found.values())


def _common_class(graph: Graph, items: list[BaseModel], name: str | None) -> type[BaseModel]:
    if items:
        return next(cls for cls in type(items[0]).__mro__ if all(isinstance(item, cls) for item in items))
    lists = [param.cls for param in graph.inputs if param.many and param.slot == name]
    if len(lists) != 1:
        raise InputError("An empty list does not say what it is a list of. Pass it in named={...}.")
    return lists[0]  # type: ignore[no-any-return]


@dataclass(frozen=True)
class _NewRun:
    id: str
    columns: dict[str, Any]
    started: rows.Started
    given: list[rows.Row]
    by: Principal | None
    thread: str | None
    """The thread whose turns go on its board."""
    said: Sequence[Message]
    """What its inputs add to its thread."""


def start(host: Host, graph: Graph, inputs: Sequence[Any], options: Options, *, held: bool) -> Journal:
    return _store(host, graph, _checked(host, graph, inputs, options, call), held)


def keyed_id(*parts: str) -> str:
    return f"run_{digest(*parts)[:16]}"


def start_once(
    host: Host, graph: Graph, inputs: Sequence[Any], options: Options, key: str
) -> tuple[str, bool]:
    """The run's id, and whether it is new. The key makes the id, so two calls at once cannot both store a run."""
    new = _checked(host, graph, inputs, options, call)
    new = replace(new, id=keyed_id(graph.name, options.scope, validate_label(key, "An idempotency key")))
    with host.db.write(options.scope) as tx:
        if runs.exists(tx, new.id):
            return new.id, False
        _write(tx, host, graph, new, held=False)
    return new.id, True


def start_driven(
    host: Host, graph: Graph, inputs: Sequence[Any], options: Options, driver: Driver
) -> Waiting[Journal]:
    new, crowd = _checked(host, graph, inputs, options, driver.on_caller), host.crowd(driver)
    if crowd and crowd.is_there and new.thread is None and not new.said:
        first, quotes = [new.started, *new.given], person(new.by.name) if new.by else None
        if journal := (yield from Journal.create_in(crowd, host.db, new.id, first, quotes, new.columns)):
            return journal
    return _store(host, graph, new, held=True)


def _checked(
    host: Host, graph: Graph, inputs: Sequence[Any], options: Options, on_caller: OnCaller
) -> _NewRun:
    scope, target, budget = (
        checked_scope(options.scope),
        Target.of(graph, options.goal),
        options.budget or host.budget,
    )
    by = None if options.by is None else principal(options.by)
    if options.thread is not None and (by is None or not validate_label(options.thread, "A thread")):
        raise InputError("thread= needs by=, to tell the requesting person's turns from the others.")
    limits = limits_of(graph, budget)
    host.check_ready(graph, limits)
    _check_target(graph, target)
    run_id, given = new_id("run"), input_rows(graph, inputs, options.named or {})
    carried = list(dict.fromkeys(memory_in_inputs(graph, [*inputs, *(options.named or {}).values()])))
    if carried and graph.strict:
        raise AuthorityError(carried[0])
    for text in (*map(str, graph.ways_round), *carried):
        on_caller(partial(warn, text))
    if target.fact and all(spec.role != "goal" for spec in graph.producers.get(target.fact, ())):
        given = [replace(row, final=target.fact in row.facts) for row in given]
    private = {"by": by and [by.name, by.authority, sorted(by.roles)], "thread": options.thread}
    # An agent's own class of that name is not the thread.
    takes_thread = options.thread and graph.classes.get(fact(Conversation), Conversation) is Conversation
    return _NewRun(
        run_id,
        {"agent": graph.name, "scope": scope, "purge": options.purge, "parent": None},
        rows.Started(
            goal=[target.name, target.fact], budget=limits, episode=options.episode, content=private
        ),
        [*given, *(rows.WayRound(text=text, fatal=False) for text in carried)],
        by,
        options.thread if takes_thread else None,
        _turns_among([*inputs, *(options.named or {}).values()]) if options.thread else (),
    )


def limits_of(graph: Graph, budget: Budget) -> dict[str, Any]:
    steps = budget.steps or max(1000, 2 * len(graph.specs))
    return vars(budget) | {"steps": steps, "seconds": seconds(budget.seconds, "seconds=")}


def _check_target(graph: Graph, target: Target) -> None:
    """`check()` took it that every goal ends the run. With another aim, a step may follow one."""
    if target not in graph.checked_targets:
        if (ending := target.ending(graph)) is not None and (
            problems := list(violations(graph, ending=ending))
        ):
            raise DefinitionError(dict.fromkeys(problems))
        graph.checked_targets.add(target)


def _turns_among(inputs: Sequence[Any]) -> list[Message]:
    said = [value for value in inputs if isinstance(value, Message)]
    if any(message.role != "user" for message in said):
        raise InputError(
            "With thread=, a Message input is the requester's own turn. Make it with Message.user(...)."
        )
    return said


def _store(host: Host, graph: Graph, new: _NewRun, held: bool) -> Journal:
    with host.db.write(new.columns["scope"] if new.by else None) as tx:
        return _write(tx, host, graph, new, held)


def _write(tx: Tx, host: Host, graph: Graph, new: _NewRun, held: bool) -> Journal:
    scope, first = new.columns["scope"], list[rows.Row]([new.started])
    if new.by:
        link(tx, [person(new.by.name)], new.id, Edge.QUOTED)
    if new.by and new.said:
        turns = [add_request(tx, scope, new.started.content["thread"], new.by, one) for one in new.said]
        link(tx, turns, thread_node(new.id), Edge.QUOTED)
        first = [replace(new.started, turn=turns[0])]
    if new.by and new.thread:
        said = own_turns(tx, View(scope, new.id, thread_node(new.id)), new.thread, new.by.name)
        [thread] = input_rows(graph, [Conversation(turns=[turn.text for turn in said])], {})
        first.append(replace(thread, from_thread=True))
    return Journal.create(tx, host.db, new.id, [*first, *new.given], held=held, **new.columns)
