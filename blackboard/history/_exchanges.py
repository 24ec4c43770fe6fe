"""A step's requests to models, put together from its rows, whether it made them itself or in a loop."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..models import Turn, in_brief
from ..runtime.journal import Span, rows
from ..runtime.steps import critique_text


@dataclass(frozen=True)
class Returned:
    text: str | None
    failed: bool
    ran: bool = True


@dataclass
class Exchanged:
    """`sent` and `text` are None if they were erased. `row` is None for a reply that a rerun carried over."""

    row: rows.ModelCall | None
    at: float
    sent: str | None = None
    text: str | None = None
    calls: Sequence[Sequence[str]] = ()
    """The name and the arguments of each tool that the reply called."""
    results: list[Returned | None] = field(default_factory=list)
    first_item: int | None = None
    """In a loop, the number of its first call."""
    stop: Any = "end"
    in_a_loop: bool = False
    repair: bool = False
    """It asked the model to mend a reply that could not be used."""

    @property
    def reply(self) -> str | None:
        if self.text is None:
            return None
        return "\n".join(
            filter(None, [self.text, *(f"{name}({arguments})" for name, arguments in self.calls)])
        )


def exchanges(span: Span) -> list[Exchanged]:
    found: list[Exchanged] = []
    results = {row.item: row for row in span.all(rows.ToolResult)}
    waiting: dict[int, Exchanged] = {}
    unsent: str | None = None
    for row, at in span.timed:
        if isinstance(row, rows.ModelCall) and not row.aside:
            found.append(one := _own(row, at))
            told = (row.content or {}).get("results")
            if told and (asker := waiting.pop(row.item, None)) and len(told) == len(asker.calls):
                asker.results = [Returned(*result) for result in told]
            waiting[row.item] = one
        elif isinstance(row, rows.LoopStarted):
            turns = map(Turn.from_json, row.content["turns"] if row.content else ())
            unsent = row.content and in_brief(row.content["options"].get("system"), turns)
        elif isinstance(row, rows.Round) and row.continues:
            # A draft is followed by its critique, which is all that the next request adds.
            unsent = critique_text(row) if row.content else None
        elif isinstance(row, rows.Replied):
            # The row that says what it cost comes just before it.
            cost = found.pop().row if found and found[-1].text is None and not found[-1].in_a_loop else None
            found.append(one := _in_a_loop(row, at, cost, unsent, results))
            texts = [result.text if result else None for result in one.results]
            unsent = None if row.content is None or None in texts else "\n\n".join(map(str, texts))
    return found


def _own(row: rows.ModelCall, at: float) -> Exchanged:
    if not (words := row.content):
        return Exchanged(row, at)
    calls = words.get("calls", [])
    text = words.get("text", words["reply"])
    stop = words.get("stop", "end")
    return Exchanged(
        row, at, words["sent"], text, calls, [None] * len(calls), stop=stop, repair=words.get("repair", False)
    )


def _in_a_loop(
    row: rows.Replied,
    at: float,
    cost: rows.ModelCall | None,
    sent: str | None,
    results: Mapping[int, rows.ToolResult],
) -> Exchanged:
    turn: dict[str, Any] = row.content or {}
    given = [results.get(item) for item in range(row.first_item, row.first_item + row.calls)]
    written = [call[1:] for call in turn["calls"]] if "calls" in turn else [["", "null"] for _ in given]
    calls = [
        [(one and one.tool) or name, arguments] for (name, arguments), one in zip(written, given, strict=True)
    ]
    returned = [
        Returned(one.content and one.content["text"], one.failed, one.ran) if one else None for one in given
    ]
    return Exchanged(
        cost, at, sent, turn.get("text"), calls, returned, row.first_item, in_a_loop=True, repair=sent == ""
    )
