"""The tool calls of a conversation's earlier turns. They are read from the journal, which alone stores them."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..board import digest
from ..models import ToolCall, Turn
from ..store import Tx, attachments, journal, records
from ..store.journal import StoredRow

_REFUSED = "[This result is left out, since the model refused it.]"
_REVOKED = "[This result is left out, since it may hold a source that was revoked.]"


@dataclass
class Made:
    """One call. `row` is the number of the row with its result, if it has one."""

    call: ToolCall
    key: str
    result: dict[str, Any] | None = None
    row: int | None = None
    sources: Sequence[str] | None = None
    """The records that stand for its result. They are not known for a call under `ctx.llm`."""


@dataclass
class Round:
    node: str
    row: int
    text: str
    calls: list[Made] = field(default_factory=list)


def rounds_in(tx: Tx, run_ids: Sequence[str]) -> dict[str, list[Round]]:
    """By run. One that was purged or pruned has none."""
    stored = defaultdict(list)
    for row in journal.of_kinds(tx, run_ids, ["reply", "tool_result", "call"]):
        if row.content is not None:
            stored[row.run_id].append(row)
    return {run: _rounds(tx, sorted(rows, key=lambda row: row.seq)) for run, rows in stored.items()}


def _rounds(tx: Tx, rows: Sequence[StoredRow]) -> list[Round]:
    found: list[Round] = []
    by_item: dict[tuple[str, int], Made] = {}
    for row in rows:
        content = json.loads(attachments.filled(tx, row.content or ""))
        facts = json.loads(row.facts)
        if row.kind == "reply" and "calls" in content:
            found.append(Round(row.node, row.seq, content["text"]))
            for item, call in enumerate(content["calls"], facts["first_item"]):
                by_item[row.node, item] = Made(ToolCall(*call), digest(row.node, item)[:32])
                found[-1].calls.append(by_item[row.node, item])
        elif row.kind == "tool_result" and (made := by_item.get((row.node, facts["item"]))):
            made.result = content
            made.sources = [record for _, _, record in facts.get("sources", ())]
            # What a rerun has kept is in the conversation already.
            made.row = -1 if facts.get("kept_effect") else row.seq
        elif row.kind == "call":
            _add_own_call(found, row, content)
    return found


def _add_own_call(found: list[Round], row: StoredRow, content: Mapping[str, Any]) -> None:
    """Under `ctx.llm`, a request's row has its reply's calls, and the results of the reply before."""
    if (
        found
        and len(results := content.get("results", ())) == len(found[-1].calls)
        and found[-1].node == row.node
    ):
        for made, (text, failed) in zip(found[-1].calls, results, strict=True):
            made.result = {"role": "tool", "text": text, "failed": failed, "call_id": made.call.id}
            made.row = row.seq
    if content.get("calls"):
        ids = (f"call_{digest(row.node, row.seq, n)[:12]}" for n in range(len(content["calls"])))
        calls = [Made(ToolCall(id, *call), "") for id, call in zip(ids, content["calls"], strict=True)]
        found.append(Round(row.node, row.seq, content["text"], calls))


def leave_out_revoked(tx: Tx, rounds: Sequence[Round]) -> None:
    """For a run that rests on a revoked source."""
    calls = [made for one in rounds for made in one.calls if made.result]
    named = [id for made in calls for id in made.sources or ()]
    revoked = {row.id for row in records.briefs_among(tx, "id", named, {"states": ["revoked"]})}
    for made in calls:
        if made.sources is None or not revoked.isdisjoint(made.sources):
            made.result = {"role": "tool", "text": _REVOKED, "call_id": made.call.id}


def leave_out_refused(rounds: Sequence[Round], row: int | None) -> None:
    """A provider would not take the results of the round with that row."""
    for made in (made for one in rounds if one.row == row for made in one.calls if made.result):
        made.result = {"role": "tool", "text": _REFUSED, "call_id": made.call.id}


def turns_in(
    rounds: Sequence[Round], where: Mapping[str, Any], is_last: bool, notes: dict[str, str], record: int
) -> Iterator[Turn]:
    """The calls that got their results in one stretch, and in a run's last stretch those that have none yet.

    A note about one of these calls is taken out of `notes`.
    """
    first, end = where["rows"]
    for one in (one for one in rounds if one.node in where["nodes"] and one.row < end):
        settled = [made for made in one.calls if made.row is not None and first <= made.row < end]
        unsettled = [made for made in one.calls if is_last and (made.row is None or made.row >= end)]
        if not (settled or unsettled):
            continue
        has_spoken = any(made.row is not None and 0 <= made.row < first for made in one.calls)
        yield Turn(
            "assistant",
            "" if has_spoken else one.text,
            tuple(made.call for made in (*settled, *unsettled)),
            recalled=record,
        )
        for made in settled:
            notes.pop(made.key, None)
            yield Turn.from_json({**(made.result or {}), "recalled": record})
        for made in unsettled:
            text = notes.pop(made.key, "It has no result, since its turn stopped or waits.")
            yield Turn("tool", text, call_id=made.call.id, recalled=record)
