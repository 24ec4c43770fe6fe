"""Gather a recording from a run's journal, its requests, the audit of its reads, and memory."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from .. import gate
from ..board import data_with_classes, same_value
from ..gate import ThreadCalls
from ..memory._history import Place, read_again
from ..memory._moments import Moment, as_it_was, witnesses_of
from ..memory._thread_notes import Notes, as_people_see
from ..memory._threads import facts_of
from ..models import Recalled
from ..runtime._calls import idempotency_key
from ..runtime._host import Host
from ..runtime.journal import Span, State, read_state, rows, spans
from ..runtime.steps import calls_of_run, graph_for
from ..store import Tx, audit, grants, records, requests, run_of, runs
from ..store.audit import StoredEvent
from ..store.requests import StoredRequest
from ..store.runs import StoredRun
from ._exchanges import exchanges
from ._format import RecordedAnswer, RecordedRead, RecordedReply, RecordedStep, RecordedTool, Recording


class Erased(Exception):
    """Something that the run took or made is gone."""


def recording_of(tx: Tx, host: Host, run: StoredRun) -> Recording | None:
    """What a replay needs of the run, or None if any of its content was erased or purged."""
    state = read_state(tx, run.id)
    inputs = [row for row in state.rows if isinstance(row, rows.Input)]
    if state.start.content is None or any(row.content is None for row in inputs):
        return None
    denied = any(row.denied or row.fatal for row in state.refused.values())
    made = Recording(
        format=3,
        agent=run.agent,
        run_id=run.id,
        scope=run.scope,
        status=run.status,
        ended=run.status in ("done", "failed", "stuck") or (run.status == "stopped" and denied),
        actions=list(state.actions),
        result=[entry.value for entry in state.result] if run.status == "done" else [],
        goal=(state.start.goal[0], state.start.goal[1]),
        most_steps=state.start.budget["steps"],
        started_by=state.start.content,
        inputs=[
            {"slot": row.slot, "facts": list(row.facts), "value": row.content}
            | ({"sources": row.sources} if row.sources else {})
            for row in inputs
        ],
        steps=[],
        has_model=state.start.has_model,
        is_a_rerun=bool(state.start.keeps),
        only_memory_counted=state.start.only_memory_counted,
    )
    try:
        _add_steps(tx, made, run.agent, state, taken := list[Span]())
    except Erased:
        return None
    # Another runtime, with a model, may have carried the run on.
    made.has_model |= any(step.replies for step in made.steps)
    elsewhere = _calls_not_replayed(tx, host, made, taken)
    made.calls_elsewhere = elsewhere.calls
    made.calls_erased = elsewhere.erased
    # A rerun may have kept what people answered in an earlier run. Its own answers come first.
    relatives = runs.family(tx, run.id)
    for id in relatives[relatives.index(run.id) :: -1]:
        asked = sorted(requests.among(tx, requests.of_runs(tx, [id])), key=lambda one: one.created)
        made.answers += [
            one for one in _answers(tx, asked) if id == run.id or one.state in ("approved", "answered")
        ]
    return made


def _add_steps(tx: Tx, made: Recording, agent: str, state: State, taken: list[Span]) -> None:
    asker = state.requester.name if state.requester else None
    own_thread = state.start.own_thread
    turn = None if own_thread else state.start.turn
    place = Place(made.scope, own_thread or state.thread or "", made.run_id, turn, asker)
    for span in _as_first_made(tx, state):
        if not span.end and state.open and span.node != state.open.row.node:
            continue
        made.steps.append(step := _step(tx, agent, span, place))
        step.asleep = span.end is not None and span.end is state.asleep
        _add_memories(tx, made, step, span)
        made.answers += _standing_answers(tx, span)
        taken.append(span)
        for child in _children(tx, span).values():
            _add_steps(tx, made, runs.find(tx, child).agent, read_state(tx, child), taken)


def _children(tx: Tx, span: Span) -> dict[int, str]:
    """With those of the earlier tries whose results it has taken over."""
    found: dict[int, str] = {}
    for node in _carried_from(tx, span):
        found |= next(one for one in spans(read_state(tx, run_of(node))) if one.node == node).children
    return dict(sorted((found | span.children).items()))


def _as_first_made(tx: Tx, state: State) -> Iterator[Span]:
    """What a rerun kept was recorded in an earlier run, and so were the steps behind a kept effect."""
    own = spans(state)
    names = {span.step for span in own}
    earlier = cache(lambda run_id: spans(read_state(tx, run_id)))
    for span in own:
        if span.origin == span.node:
            yield span
            continue
        there = [one for one in earlier(run_of(span.origin)) if one.end]
        first = next(one for one in there if one.node == span.origin)
        behind = list(first.inputs.values())
        for entry in behind:
            behind += [parent for parent in entry.parents if parent not in behind]
        for one in there[: there.index(first)]:
            made_it = any(
                entry in behind or (entry.granted and entry.grants & first.grants) for entry in one.outputs
            )
            if one.step not in names and made_it:
                names.add(one.step)
                yield next(at for at in earlier(run_of(one.origin)) if at.node == one.origin and at.end)
        yield first


def _step(tx: Tx, agent: str, span: Span, place: Place) -> RecordedStep:
    end = span.end
    began = {row.item for row in span.all(rows.Began)}
    withdrawn = {row.item for row in span.all(rows.CallRefused) if row.withdrawn}
    wordy = (rows.Failed, rows.Item, rows.ToolResult, rows.Replied, rows.LoopStarted)
    if any(row.content is None for row, _ in span.timed if isinstance(row, wordy)):
        raise Erased
    if any(entry.value is None for entry in span.outputs):
        raise Erased
    # While the step is open, an item that raised may yet turn out to have happened.
    items: dict[int, Any] = {row.item: None for row in span.all(rows.Raised) if end and row.item is not None}
    ruled = {row.item: row.content or {} for row in span.all(rows.AtTheGate)}
    inputs = {fact: entry.value for fact, entry in span.inputs.items()} | ruled.get(0, {}).get("inputs", {})
    return RecordedStep(
        agent,
        span.step,
        span.outcome,
        span.began,
        promotion=bool(span.all(rows.Judged)) or isinstance(end, rows.FromTheGate),
        complete=span.fully_recorded,
        newest_record=next((row.newest_record for row in span.all(rows.Opened)), None),
        inputs={fact: value for fact, value in inputs.items() if value is not None},
        outputs={entry.slot: entry.value for entry in span.outputs},
        error=end.content if isinstance(end, rows.Failed) else None,
        model_failed=isinstance(end, rows.Failed) and end.by_model,
        items=items | {row.item: None if row.skipped else row.content for row in span.all(rows.Item)},
        replies=replies_of(span),
        tools={
            row.item: RecordedTool(
                row.tool, row.content, row.ran, row.item in began or row.kept_effect, row.item in withdrawn
            )
            for row in span.all(rows.ToolResult)
        },
        reads=list(_reads(tx, span, place)),
        limited=[row.key for row in span.all(rows.AdviceLimited)],
        clock=list(getattr(end, "clock", ())),
        precedents={item: last["precedents"] for item, last in ruled.items() if "precedents" in last},
    )


def replies_of(span: Span) -> list[RecordedReply]:
    return [
        RecordedReply(
            None if one.sent is None else one.sent.split("\n"),
            one.text or "",
            [(name, arguments) for name, arguments in one.calls],
            one.stop,
            None if one.in_a_loop or one.row is None else one.row.item,
            one.row.model if one.row else "",
            one.repair,
        )
        for one in exchanges(span)
    ]


def _reads(tx: Tx, span: Span, place: Place) -> Iterator[RecordedRead]:
    for node in (*_carried_from(tx, span), span.node):
        for event in sorted(
            audit.about(tx, [node]), key=lambda event: (json.loads(event.facts).get("place", -1), event.seq)
        ):
            if event.kind == "read" and (facts := json.loads(event.facts))["as"] != "candidates":
                read = RecordedRead(facts["as"], facts["records"], facts.get("item", 0))
                if read.how == "thread":
                    turns = as_people_see(
                        tx, records.among(tx, "id", read.ids), _requests_then(tx, event, facts)
                    )
                    read.messages = {row.id: message.model_dump(mode="json") for row, message in turns if row}
                yield _history(tx, place, read, facts["reading"]) if read.how == "history" else read


def _history(tx: Tx, place: Place, read: RecordedRead, reading: Mapping[str, Any]) -> RecordedRead:
    again = read_again(tx, place, reading)
    found = {row.id: (message, Recalled.behind(message)) for row, message in again.messages}
    return RecordedRead(
        "thread",
        list(dict.fromkeys([*found, *read.ids])),
        read.item,
        {id: message.model_dump(mode="json") for id, (message, _) in found.items()},
        {id: [turn.to_json() for turn in behind.turns] for id, (_, behind) in found.items() if behind},
        again.history.speaker,
    )


def _requests_then(tx: Tx, read: StoredEvent, facts: Mapping[str, Any]) -> dict[str, str]:
    """How each request that the thread told of stood when it was read."""
    if "requests" in facts:
        return dict(facts["requests"])
    # An audit event can never be rewritten, so for one without this fact the order of the decisions must tell.
    turns = [(row, facts_of(row)) for row in records.among(tx, "id", facts["records"])]
    states = Notes(tx, turns, None).states
    events = audit.about(tx, states)
    closed = {
        one.subject for one in events if one.kind != "request" and (one.at, one.seq) < (read.at, read.seq)
    }
    return {id: state if id in closed else "open" for id, state in states.items()}


def _add_memories(tx: Tx, made: Recording, step: RecordedStep, span: Span) -> None:
    seen: dict[str, Any] = dict.fromkeys(id for read in step.reads for id in read.ids) | dict(span.read)
    for row in span.verdicts:
        seen = dict.fromkeys([*row.agreeing, *row.disputes]) | seen
        if row.memory:
            seen[row.memory] = seen.get(row.memory) or row.stood
            if row.needs_person:
                step.needed_a_person += [row.memory]
    found = records.load(tx, seen)
    then = Moment(step.at, step.newest_record, seen)
    if len(found) < len(seen):
        raise Erased
    step.memory = {id: stood and (int(stood[0]), stood[1]) for id, stood in seen.items()}
    witnesses = {id for row in found.values() for id in witnesses_of(row)}
    then = replace(then, seen=dict.fromkeys(witnesses) | seen)
    for id, stored in (records.load(tx, witnesses) | found).items():
        if id not in made.memories and (was := as_it_was(tx, stored, then)):
            made.memories[id] = replace(was, terms="", length=0, hidden=bool(was.hidden))


def _calls_not_replayed(tx: Tx, host: Host, made: Recording, taken: list[Span]) -> ThreadCalls:
    """A replay goes through what a rerun had kept once more, so those calls must not count twice."""
    gated = [row for span in taken for row in span.all(rows.AtTheGate)]
    if not gated:
        return ThreadCalls()
    found = calls_elsewhere(tx, host, made.run_id, made.scope, made.started_by, gated[0])
    for span in taken:
        items = {getattr(row, "item", 0) or 0 for row, _ in span.timed}
        for node in (span.node, *_carried_from(tx, span)):
            for item in items:
                found.calls.pop(idempotency_key(node, item), None)
    return found


def _carried_from(tx: Tx, span: Span) -> Iterator[str]:
    """The nodes of the earlier tries whose progress it went on from, oldest first."""
    for row in span.all(rows.Carried):
        for earlier in spans(read_state(tx, run_of(row.origin))):
            if earlier.node == row.origin:
                yield from _carried_from(tx, earlier)
        yield row.origin


def calls_elsewhere(
    tx: Tx, host: Host, run_id: str, scope: str, started_by: dict[str, Any], row: object
) -> ThreadCalls:
    """What `ctx.calls` held of other runs, when that row was written."""
    in_thread = ThreadCalls()
    if isinstance(row, rows.AtTheGate) and row.newest_record is not None:
        in_thread = gate.calls_in_thread_then(tx, scope, started_by["thread"], row.newest_record, row.waiting)
    found = dict(in_thread.calls)
    family = runs.family(tx, run_id)
    for root in family[: family.index(run_id)]:
        for id in runs.with_children(tx, [root]):
            found |= calls_of_run(read_state(tx, id), root, graph_for(tx, host, id))
    return replace(in_thread, calls={key: call for key, call in found.items() if call.run_id != run_id})


def _answers(tx: Tx, asked: list[StoredRequest]) -> Iterator[RecordedAnswer]:
    for first in asked:
        terms = gate.terms_of(first)
        last = gate.latest(tx, first.id)
        state: Any = last.state_at(tx.now)
        if first.kind in ("outcome", "lift") or terms.replaces or state == "withdrawn" or not first.content:
            continue
        about: Any = first.content.get("arguments" if first.kind == "confirm" else "question")
        if first.kind == "promotion":
            about = gate.proposed_value(first)
        given: Any = last.answer if first.kind == "value" else None
        if first.kind == "confirm" and last.answer:
            given = last.answer.get("corrected")
        if first.kind == "promotion" and last.answer:
            granted = grants.find(tx, last.answer["grant"]).value
            given = (
                data_with_classes(granted) if granted and about and not same_value(granted, about) else None
            )
        people = [vote["by"] for vote in last.votes]
        memory = (terms.proposal or {}).get("candidate")
        reason = last.votes[-1]["reason"] if last.votes else ""
        yield RecordedAnswer(
            first.kind, first.step, state, about, list(terms.who), memory, people, reason, given
        )


def _standing_answers(tx: Tx, span: Span) -> Iterator[RecordedAnswer]:
    for row in span.verdicts:
        id = row.grant if isinstance(row, rows.Member) else getattr(span.end, "grant", None)
        if id and row.standing:
            grant = grants.find(tx, id)
            people = [name or "someone" for name in grant.approvers]
            yield RecordedAnswer("promotion", row.step, "approved", grant.value, None, row.memory, people)
