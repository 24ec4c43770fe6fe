"""What a run did, row by row, in words."""

import json
from collections.abc import Iterator
from typing import assert_never

from ..board import DATA_URL, moment
from ..runtime.journal import State, rows
from ..store import run_of

_GONE = "(erased or purged)"


def story(state: State) -> Iterator[str]:
    for row in state.rows:
        if line := _line(state, row):
            yield line


def _line(state: State, row: rows.Row) -> str | None:
    words = _GONE if row.content is None else row.content
    match row:
        case rows.Planned():
            names = [name for name, _ in row.steps]
            shown = ", ".join(names[:20]) + (f" and {len(names) - 20} more" if len(names) > 20 else "")
            return f"planned at cost {row.cost:g}{'' if row.optimal else ' (not proved cheapest)'}: {shown}"
        case rows.Done():
            return _made(state, row)
        case rows.Judged():
            return f"{row.step} {row.verdict} {row.memory or 'its value'}{f': {words}' if words else ''}"
        case rows.Failed():
            return f"{row.step} failed: {words}"
        case rows.Refused():
            return _refusal(state, row)
        case rows.Asked():
            if row.kind == "promotion":
                return None
            return f"{row.step} asked a person: {row.request}"
        case rows.Unremembered():
            return f"{row.step} could not write a memory: {row.reason}"
        case rows.Rejudged():
            if row.stands:
                return None
            return f"{row.step} was judged again, and would no longer give {row.grant}"
        case rows.ToolResult():
            if not row.ran:
                why = row.content["text"] if row.content else words
                return f"{row.step} did not call {row.tool or 'a tool'}: {why}"
            return f"{row.step} called {row.tool}{', which failed' if row.failed else ''}"
        case rows.CallAsked():
            about = "" if row.tool == row.step else f" about {row.tool}"
            return f"{row.step} asked a person{about}: {row.request}"
        case rows.CallAllowed():
            return f"{row.tool} was allowed on {', '.join(row.grants)}"
        case rows.AdviceLimited():
            return (
                f"{row.step} got only {row.limit} memories as {row.parameter}. Choose them with Advice(...)"
            )
        case rows.TranscriptCut():
            what = "left out earlier attachments" if row.attachments else "shortened its transcript"
            return f"{row.step} {what}, to fit the model"
        case rows.Reconsidered():
            return f"{row.step} {'kept' if row.kept else 'withdrew'} a call, since its requester had written again"
        case rows.LoopDropped():
            return f"{row.step}'s loop failed before any effect, and was started again"
        case rows.Member():
            return f"{row.step} {row.verdict} {row.memory or 'its value'} for a set{f': {words}' if words else ''}"
        case rows.Raised():
            if row.item is None:
                return None
            return (
                f"{row.step} failed on {_item(state, row)}: {row.content['error'] if row.content else words}"
            )
        case rows.IdleRule():
            return f"the prohibition {row.rule} forbids nothing, since {row.why}"
        case rows.Carried():
            return f"{row.step} went on from where it had got to in {run_of(row.origin)}"
        case rows.ChildStarted():
            return f"{row.step} started {row.child}{'' if row.tool == row.step else f', a run of {row.tool}'}"
        case rows.CallUnenforced():
            return f"{row.tool} {unenforced(row)}"
        case rows.Woke():
            return "it woke"
        case rows.Rebudgeted():
            return "it was given a new budget"
        case rows.WayRound():
            return f"it went round the gate: {row.text}"
        case rows.Lapsed():
            final = " Its time ran out, or it or its memory was ended or overridden. A new run tries the rule again."
            return (
                f"{', '.join(row.grants)} ended, and what stood on it went stale.{'' if row.again else final}"
            )
        case (
            rows.Started()
            | rows.OutOfBudget()
            | rows.Confirmed()
            | rows.Heard()
            | rows.ChildReported()
            | rows.Consulted()
            | rows.Input()
            | rows.Opened()
            | rows.Dropped()
            | rows.Answered()
            | rows.Began()
            | rows.LoopStarted()
            | rows.Replied()
            | rows.CallRefused()
            | rows.Item()
            | rows.Round()
            | rows.ModelCall()
            | rows.Studied()
        ):
            return None
        case _:
            assert_never(row)


def unenforced(row: rows.CallUnenforced) -> str:
    reason = row.content["reason"] if row.content else _GONE
    return f"NOT ENFORCED: it went ahead, and would have been {row.would_be}: {reason}".removesuffix(": ")


def cause(state: State) -> str | None:
    """The error with which the last step to fail did so."""
    failed = next((row for row in reversed(state.rows) if isinstance(row, rows.Failed)), None)
    return _line(state, failed) if failed else None


def _item(state: State, row: rows.Raised) -> str:
    """Name an item by its number, and by the start of its value if the step took only one list."""
    opened = next(one for one in state.rows if isinstance(one, rows.Opened) and one.node == row.node)
    lists = [
        value for id in opened.inputs.values() if isinstance(value := state.board.entries[id].value, list)
    ]
    if len(lists) != 1 or row.item is None:
        return f"item {row.item}"
    shown = DATA_URL.sub(r'"(\1)"', json.dumps(lists[0][row.item]["data"], ensure_ascii=False))
    return f"item {row.item}, {shown[:100]}{'...' if len(shown) > 100 else ''}"


def _refusal(state: State, row: rows.Refused) -> str:
    if row.denied:
        what = "was denied"
    elif any(isinstance(one, rows.CallRefused) and one.node == row.node for one in state.rows):
        what = "was refused by a guard"
    else:
        what = "granted nothing"
    reason = row.content["reason"] if row.content else _GONE
    return f"{row.step} {what}: {reason}".removesuffix(": ")


def _made(state: State, row: rows.Done) -> str:
    made = state.made[row.node].entries
    users = dict.fromkeys(child.made_by for entry in made for child in entry.children)
    if row.final:
        purpose = ", the goal"
    elif users:
        purpose = f" for {', '.join(users)}"
    else:
        purpose = ""
    notes = []
    if isinstance(row, rows.FannedOut):
        notes.append(f"{row.items} items")
        if row.repeats is not None:
            notes.append(f"{row.items - row.repeats} of them failed and were skipped")
    if isinstance(row, rows.Kept):
        notes.append(f"kept from {run_of(row.origin)}")
    if row.advised:
        notes.append("advised")
    if row.wakes_at is not None:
        notes.append(f"to sleep until {moment(row.wakes_at):%Y-%m-%d %H:%M:%S} UTC")
    notes += [f"on {id}" for id in row.grants]
    if isinstance(row, rows.Refined):
        notes.append(f"{'accepted' if row.accepted else 'not accepted'} in round {row.round // 2 + 1}")
    slots = ", ".join(entry.slot for entry in made) or "nothing"
    return f"{row.step} made {slots}{purpose}" + (f" ({'; '.join(notes)})" if notes else "")
