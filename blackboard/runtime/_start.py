"""Check a new run's options, and store it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Literal

from ..actions import Graph, violations
from ..board import (
    DEFAULT_SCOPE,
    AuthorityError,
    Conversation,
    DefinitionError,
    InputError,
    Message,
    Principal,
    checked_scope,
    digest,
    fact,
    principal,
    seconds,
    validate_label,
    wake_time,
)
from ..memory._reader import own_turns
from ..memory._rows import View
from ..memory._threads import add_request
from ..store import Edge, Tx, link, new_id, person, runs, thread_node
from ._host import Host
from ._inputs import input_rows, memory_in_inputs
from ._outcomes import Budget, Waiting
from ._plans import Target
from ._replacing import messages_of, take_back_turn
from ._sleep import sleeping
from ._turn_taking import is_within_a_turn
from .drivers import Driver
from .journal import HOSTED, Journal, admit_messages, interrupt, is_free, rows

OnBusy = Literal["queue", "interrupt"]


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
    on_busy: OnBusy = "queue"
    replaces: str | None = None
    at: datetime | None = None
    hosted: bool = False
    enforced: bool = True


@dataclass(frozen=True)
class _NewRun:
    id: str
    columns: dict[str, Any]
    started: rows.Started
    given: Sequence[rows.Row]
    by: Principal | None
    thread: str | None
    """The thread whose turns go on its board."""
    said: Sequence[Message]
    """What its inputs add to its thread."""
    options: Options


def start(host: Host, graph: Graph, inputs: Sequence[Any], options: Options, *, held: bool) -> Journal:
    return _store(host, graph, _checked(host, graph, inputs, options), held)


def keyed_id(*parts: str) -> str:
    return f"run_{digest(*parts)[:16]}"


def start_once(
    host: Host, graph: Graph, inputs: Sequence[Any], options: Options, key: str
) -> tuple[str, bool]:
    """The run's id, and whether it is new. The key makes the id, so two calls at once cannot both store a run."""
    new = _checked(host, graph, inputs, options)
    new = replace(new, id=keyed_id(graph.name, options.scope, validate_label(key, "An idempotency key")))
    with host.db.write(options.scope) as tx:
        if runs.exists(tx, new.id):
            return new.id, False
        _write(tx, host, graph, new, held=False)
    return new.id, True


def start_driven(
    host: Host, graph: Graph, inputs: Sequence[Any], options: Options, driver: Driver
) -> Waiting[Journal]:
    new = _checked(host, graph, inputs, options)
    shared_commits = host.shared_commits(driver)
    if shared_commits and shared_commits.is_worthwhile and new.started.content["thread"] is None:
        first = [new.started, *new.given]
        quotes = person(new.by.name) if new.by else None
        if journal := (
            yield from Journal.create_in(shared_commits, host.db, new.id, first, quotes, new.columns)
        ):
            return journal
    return _store(host, graph, new, held=True)


def _checked(host: Host, graph: Graph, inputs: Sequence[Any], options: Options) -> _NewRun:
    scope = checked_scope(options.scope)
    if options.on_busy not in ("queue", "interrupt"):
        raise InputError(f"on_busy={options.on_busy!r} is unknown. Choose 'queue' or 'interrupt'.")
    if options.thread is None and (options.replaces or options.on_busy == "interrupt"):
        raise InputError(
            "replaces= and on_busy= are about the turns of a conversation. Pass its thread= too."
        )
    wakes_at = None if options.at is None else wake_time(options.at, "at=")
    takes_a_turn_now = options.replaces or options.on_busy == "interrupt" or _has_a_message(inputs, options)
    if wakes_at is not None and options.thread is not None and takes_a_turn_now:
        raise InputError(
            "A Message, replaces= and on_busy= change a thread at once, so they cannot wait for at=. "
            "Give the later run an input of another class, such as a Reminder."
        )
    if options.replaces is not None and not (inputs or options.named):
        with host.db.read() as tx:
            inputs = messages_of(tx, options.replaces, scope)
    target = Target.of(graph, options.goal)
    budget = options.budget or host.budget
    by = None if options.by is None else principal(options.by)
    if options.thread is not None and (by is None or not validate_label(options.thread, "A thread")):
        raise InputError("thread= needs by=, to tell the requesting person's turns from the others.")
    if graph.learns and options.thread is None and host.world.learns and _has_a_message(inputs, options):
        if by is None:
            raise InputError(f"{graph.name} learns from whoever speaks. Say who that is, with by=.")
        # What is learned cites a turn, so a lone message is a conversation of its own.
        options = replace(options, thread=new_id("chat"))
    limits = limits_of(graph, budget)
    host.world.check_ready(graph, limits)
    _check_target(graph, target)
    run_id = new_id("run")
    given = input_rows(graph, inputs, options.named or {})
    if carried := next(memory_in_inputs(graph, [*inputs, *(options.named or {}).values()]), None):
        raise AuthorityError(carried)
    if target.fact and all(spec.role != "goal" for spec in graph.producers.get(target.fact, ())):
        given = [replace(row, final=target.fact in row.facts) for row in given]
    private = {"by": by and [by.name, by.authority, sorted(by.roles)], "thread": options.thread}
    # An agent's own class of that name is not the thread.
    takes_thread = options.thread and graph.classes.get(fact(Conversation)) is Conversation
    return _NewRun(
        run_id,
        {"agent": graph.name, "scope": scope, "purge": options.purge, "parent": None},
        rows.Started(
            goal=[target.name, target.fact],
            budget=limits,
            episode=options.episode,
            has_model=bool(host.world.models(None).roles),
            wakes_at=wakes_at,
            hosted=options.hosted,
            enforced=options.enforced,
            content=private,
        ),
        given,
        by,
        options.thread if takes_thread else None,
        _turns_among([*inputs, *(options.named or {}).values()]) if options.thread else (),
        options,
    )


def _has_a_message(inputs: Sequence[Any], options: Options) -> bool:
    return any(isinstance(value, Message) for value in (*inputs, *(options.named or {}).values()))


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
    scope = new.columns["scope"] if new.by else None
    return host.db.change(scope, new.options.thread, lambda tx: _write(tx, host, graph, new, held))


def _write(tx: Tx, host: Host, graph: Graph, new: _NewRun, held: bool) -> Journal:
    scope = new.columns["scope"]
    first = list[rows.Row]([new.started])
    if new.by:
        link(tx, [person(new.by.name)], new.id, Edge.QUOTED)
    thread = new.options.thread
    has_turn = bool(new.by and thread and _make_way(tx, scope, thread, new.by, new.options) and held)
    # A host puts its own turns in order.
    is_nested = new.options.hosted or bool(thread and is_within_a_turn(scope, thread) and held)
    if thread and has_turn:
        admit_messages(tx, scope, thread, None)
    if new.by and thread and new.said:
        learner = graph.name if graph.learns else None
        turns = [
            add_request(tx, scope, thread, new.by, one, queued=not (has_turn or is_nested), learner=learner)
            for one in new.said
        ]
        link(tx, turns, thread_node(new.id), Edge.QUOTED)
        first = [replace(new.started, turn=turns[0])]
    if new.by and new.thread:
        said = own_turns(tx, View(scope, new.id, thread_node(new.id)), new.thread, new.by.name)
        [spoken] = input_rows(graph, [Conversation(turns=[turn.text for turn in said])], {})
        first.append(replace(spoken, from_thread=True))
    columns = new.columns | runs.next_in_thread(tx, thread)
    if new.options.hosted:
        columns |= {"kept": False, "holder": HOSTED}
    elif new.started.wakes_at is not None:
        asleep = sleeping(new.started)
        columns |= {"status": asleep.status.value, "reason": asleep.reason, "wakes_at": new.started.wakes_at}
    elif thread and not is_nested:
        columns["turn_state"] = "speaking" if has_turn else "queued"
    journal = Journal.create(tx, host.db, new.id, [*first, *new.given], held=held, **columns)
    journal.has_turn = has_turn
    return journal


def _make_way(tx: Tx, scope: str, thread: str, by: Principal, options: Options) -> bool:
    """Whether the conversation is then free."""
    if options.replaces is not None:
        take_back_turn(tx, options.replaces, scope, thread, by)
    if options.on_busy == "interrupt":
        interrupt(tx, scope, thread, by)
    return is_free(tx, scope, thread)
