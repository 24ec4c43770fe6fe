"""What a run did, row by row, in words."""

from collections.abc import Iterator
from typing import assert_never

from .journal import State, rows


def story(state: State) -> Iterator[str]:
    for row in state.rows:
        if line := _line(state, row):
            yield line


def _line(state: State, row: rows.Row) -> str | None:
    words = "(erased or purged)" if row.content is None else row.content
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
            reason, what = (
                row.content["reason"] if row.content else words,
                "was denied" if row.denied else "granted nothing",
            )
            return f"{row.step} {what}: {reason}" if reason else f"{row.step} {what}"
        case rows.Asked():
            return None if row.kind == "promotion" else f"{row.step} asked a person: {row.request}"
        case rows.Unremembered():
            return f"{row.step} could not write a memory: {row.reason}"
        case rows.Rejudged():
            return (
                None if row.stands else f"{row.step} was judged again, and would no longer give {row.grant}"
            )
        case rows.WayRound():
            return f"warning: {row.text}"
        case rows.Lapsed():
            final = " Its time ran out, or it or its memory was ended or overridden. A new run tries the rule again."
            return (
                f"{', '.join(row.grants)} ended, and what stood on it went stale.{'' if row.again else final}"
            )
        case (
            rows.Started()
            | rows.Input()
            | rows.Opened()
            | rows.Dropped()
            | rows.Answered()
            | rows.Began()
            | rows.Item()
            | rows.Round()
            | rows.ModelCall()
        ):
            return None
        case _:
            assert_never(row)


def _made(state: State, row: rows.Done) -> str:
    made = state.made[row.node].entries
    users = dict.fromkeys(child.made_by for entry in made for child in entry.children)
    purpose = ", the goal" if row.final else f" for {', '.join(users)}" if users else ""
    notes = [] if row.items is None else [f"{row.items} items"]
    if row.advised:
        notes.append("advised")
    notes += [f"on {id}" for id in row.grants]
    if row.round is not None:
        notes.append(f"{'accepted' if row.accepted else 'not accepted'} in round {row.round // 2 + 1}")
    slots = ", ".join(entry.slot for entry in made) or "nothing"
    return f"{row.step} made {slots}{purpose}" + (f" ({'; '.join(notes)})" if notes else "")
