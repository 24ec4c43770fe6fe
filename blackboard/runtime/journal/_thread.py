"""Tell a run's thread what its next turn should know: the reply, the tool calls, the effects and the requests."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ...board import Message, fact, is_result, merged_origins, printable, unpack
from ...memory._results import NewResult, add_results
from ...memory._thread_notes import as_text, note_on
from ...memory._threads import Stretch, add_stretch
from ...store import Edge, Tx, above, ledger, link, new_id, records, requests, runs
from ...store.runs import StoredRun
from .._calls import idempotency_key
from . import rows
from ._grant_bits import NEAREST
from ._journal import read_state
from ._run_sources import origins_so_far, read_so_far
from ._state import State


@dataclass
class Unfinished:
    """A reply as far as the model has got, with what its step has read that is not yet in the journal."""

    pieces: list[str] = field(default_factory=list)
    read: Mapping[str, int] = field(default_factory=dict)
    results: Sequence[NewResult] = ()


def end_stretch(
    tx: Tx, run: StoredRun, thread: str, state: State, unfinished: Unfinished | None = None
) -> None:
    """Record what the run and its delegates have done since the thread was last told, and give up the turn."""
    ids = runs.with_children(tx, runs.children(tx, [run.id]))
    children = sorted(runs.among(tx, ids), key=lambda child: ids.index(child.id))
    states = [state, *(read_state(tx, child.id) for child in children)]
    news = [one.rows[stored.told :] for one, stored in zip(states, [run, *children], strict=True)]
    for child, one in zip(children, states[1:], strict=True):
        runs.set_turn(tx, child.id, told=len(one.rows))
    runs.set_turn(tx, run.id, turn_state=None, told=len(state.rows))
    if run.erased or not (any(news) or (state.start.hosted and run.turn_state)):
        return
    stretch = Stretch(
        reply=_reply(state, news[0]),
        notes=list(_notes(tx, run.id, states, [row for rows_of_one in news for row in rows_of_one])),
        rounds=_all_rounds([run, *children], states),
        refused=_refused(state, news[0]),
    )
    unfinished = unfinished if unfinished and not stretch.reply else Unfinished()
    if (said := "".join(unfinished.pieces)).strip():
        stretch = replace(stretch, reply=Message.assistant(said), cut_off=True)
    if stretch != Stretch() or state.start.hosted or (state.start.turn and not run.told):
        id = _add(tx, run, thread, stretch, [state, *filter(_is_heard, states[1:])], unfinished)
        asked = [note["about"] for note in stretch.notes if note["about"] == note.get("request")]
        quoted = {row.node for rows_of_one in news for row in rows_of_one if row.node}
        held = [grant for one in states for grant in one.grants.ids(one.grants.held, NEAREST)]
        link(tx, [*quoted, *asked, *held], id, Edge.QUOTED)


def _is_heard(child: State) -> bool:
    """Whether its words can reach the thread by themselves. Its result brings its sources to its parent."""
    noted = rows.Began | rows.AtTheGate | rows.Asked | rows.Member
    return child.start.handed_over or any(isinstance(row, noted) for row in child.rows)


def _given_to_a_host(tx: Tx, state: State) -> dict[str, int]:
    """Memory's answers reach the journal only with the host's next call."""
    steps = {row.node for row in state.rows if isinstance(row, rows.Heard)}
    given = [edge.parent for edge in above(tx, steps) if edge.kind == Edge.ADVISED]
    return {one.id: one.authority for one in records.briefs_among(tx, "id", given)}


def _add(
    tx: Tx, run: StoredRun, thread: str, stretch: Stretch, states: Sequence[State], unfinished: Unfinished
) -> str:
    read = dict(unfinished.read)
    unrecorded = [replace(one, id=new_id("obs"), vouches=False) for one in unfinished.results]
    add_results(tx, unrecorded, run.scope, run.id, run.id, None)
    origins = [one.origin for one in unrecorded]
    read |= {one.id: one.authority for one in unrecorded}
    for state in states:
        read |= read_so_far(tx, state, run.id)
    if states[0].start.hosted:
        read = _given_to_a_host(tx, states[0]) | read
    for state in states:
        origins += origins_so_far(tx, state, read)
    results = (one for state in states for one in state.all_sources if is_result(one.kind))
    read |= {one.record: one.authority for one in results}
    return add_stretch(
        tx,
        run.scope,
        thread,
        stretch,
        agent=run.agent,
        run_id=run.id,
        read=read,
        origins=merged_origins(origins),
    )


def _makes_a_message(row: rows.Row) -> bool:
    made = (one for _, facts in row.out for one in facts) if isinstance(row, rows.Done) else ()
    return any(one.partition("@")[0] == fact(Message) for one in made)


def _reply(state: State, new: Sequence[rows.Row]) -> Message | None:
    """A goal that sleeps gives its reply once the run has woken."""
    woke = any(isinstance(row, rows.Woke) for row in new)
    made_lately = (row for row in (state.rows if woke else new) if isinstance(row, rows.Done))
    last = next((row for row in made_lately if row.final and _makes_a_message(row)), None)
    if state.asleep:
        return None
    made = state.made[last.node].entries if last else ()
    said = [
        unpack(entry.value, Message)
        for entry in made
        if isinstance(entry.value, dict)
        and any(one.partition("@")[0] == fact(Message) for one in entry.facts)
    ]
    return Message.assistant(*parts) if (parts := [part for one in said for part in one.parts]) else None


def _all_rounds(family: Sequence[StoredRun], states: Sequence[State]) -> dict[str, Any]:
    """The run's own, and under `handed` those of the children to which it has handed the conversation."""
    own = _rounds(states[0], family[0].told)
    handed = [
        found | {"run": child.id}
        for child, state in zip(family[1:], states[1:], strict=True)
        if state.start.handed_over and child.status != "failed" and (found := _rounds(state, child.told))
    ]
    if handed:
        return {"nodes": [], "rows": [0, 0], **own, "handed": handed}
    return own


def _rounds(state: State, told: int) -> dict[str, Any]:
    """A step's calls belong to the conversation if it was given that, or answers there. Any other's are its own."""
    loops = {row.node for row in state.rows if isinstance(row, rows.LoopStarted) and row.converses}
    new = state.rows[told:]
    nodes = {row.node for row in new if isinstance(row, rows.Replied | rows.ToolResult) and row.node in loops}
    nodes &= {row.node for row in state.rows if isinstance(row, rows.Replied) and row.calls}
    # The sources of a step's own calls are on record only once it is done.
    answered = {row.node for row in new if _makes_a_message(row)}
    nodes |= {row.node for row in new if isinstance(row, rows.Consulted) and row.node in answered}
    return {"nodes": sorted(nodes), "rows": [told, len(state.rows)]} if nodes else {}


def _refused(state: State, new: Sequence[rows.Row]) -> dict[str, Any]:
    """What was new in the prompt. A model that has answered had taken the message, so then that is the results."""
    failed = next((row for row in new if isinstance(row, rows.Failed) and row.refused), None)
    if not (failed and state.start.turn) or _reply(state, new):
        return {}
    replies = [
        n for n, row in enumerate(state.rows) if isinstance(row, rows.Replied) and row.node == failed.node
    ]
    if replies:
        return {"round": replies[-1]} if failed.refused == "words" else {}
    return {"turn": state.start.turn, "attachments": failed.refused == "attachments"}


def _notes(tx: Tx, run_id: str, states: Sequence[State], new: Sequence[rows.Row]) -> Iterator[dict[str, str]]:
    """How each call stands is the ledger's to say. The journal has the words of its outcome."""
    at_the_gate = [
        row for state in states for row in state.rows if isinstance(row, rows.Began | rows.AtTheGate)
    ]
    outcomes = dict(_outcomes(at_the_gate, new)) if at_the_gate else {}
    entries = {one.key: one for one in (ledger.of_run(tx, run_id) if outcomes else ())}
    noted = [entries[key] for key in outcomes if key in entries and entries[key].arguments is not None]
    noted = [entry for entry in noted if entry.effect or entry.state != "waiting"]
    for entry in noted:
        yield note_on(entry, outcomes[entry.key])
    asked = {row.request for row in new if isinstance(row, rows.CallAsked | rows.Asked | rows.Member)}
    for request in requests.among(tx, set(filter(None, asked - {entry.request for entry in noted}))):
        if request.state == "open":
            words = " ".join(request.content.get(part, "") for part in ("question", "shown"))
            text = printable(f"{request.step} waits for an answer: {words}".strip())
            yield {"about": request.id, "request": request.id, "text": text}


def _outcomes(
    at_the_gate: Sequence[rows.Began | rows.AtTheGate], new: Sequence[rows.Row]
) -> Iterator[tuple[str, str | None]]:
    """The key of each call that these rows tell of, with its result or why it was refused. The last one counts."""
    began = {(row.node, row.item): row for row in at_the_gate if isinstance(row, rows.Began)}
    ended = {(row.node, row.item) for row in new if isinstance(row, rows.ToolResult | rows.Item)}
    for row in new:
        place = row.node, getattr(row, "item", 0) or 0
        is_an_action = place in began and began[place].step == getattr(row, "step", None)
        match row:
            case rows.CallRefused():
                yield idempotency_key(*place), row.content and row.content["reason"]
            case rows.Began() | rows.CallAsked():
                yield idempotency_key(*place), None
            case rows.ToolResult() if place in began:
                yield idempotency_key(*place), row.content["text"] if row.ran and row.content else None
            case rows.Item() if place in began:
                yield idempotency_key(*place), None if row.skipped else _shown(row.content)
            case rows.Done() if is_an_action and not isinstance(row, rows.FannedOut):
                yield idempotency_key(*place), _shown(row.content)
            case rows.Answered() if row.item is not None:
                yield idempotency_key(*place), None
            case rows.Failed() if is_an_action and place not in ended:
                yield idempotency_key(*place), None


def _shown(values: Any) -> str | None:
    if values is None:
        return None
    flat = [one for value in values for one in (value if isinstance(value, list) else [value])]
    return ", ".join(as_text(one["data"]) for one in flat) or "none"
