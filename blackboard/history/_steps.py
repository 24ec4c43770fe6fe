"""`run.steps`: each step of a run, as its journal tells it."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Literal

from ..board import Classes, Entry, MigrationError, moment
from ..gate import Precedents, typed
from ..runtime._outcomes import Status, Usage
from ..runtime.journal import Span, State, rows, spans
from ..store import run_of
from ._exchanges import Exchanged, Returned, exchanges


@dataclass(frozen=True)
class ModelCallInfo:
    """One request to a model.

    Attributes:
        model: The name of the model that answered.
        prompt: What this request added to the conversation. For the first, that is all of it.
        reply: Its text, and then a line for each tool that it called.
        usage: Its tokens and cost.
        seconds: How long it took.
        item: Which item of a fan-out, round of refining or tool call made it.
    """

    model: str
    prompt: str | None
    reply: str | None
    usage: Usage
    seconds: float
    item: int


@dataclass(frozen=True)
class ToolCallInfo:
    """One call that a model asked for.

    Attributes:
        name: The tool's.
        arguments: As JSON data; or as the model wrote them, if that was not JSON.
        result: What went back to the model. None if nothing has yet.
        outcome: "refused" if it did not run, such as when a guard rejected it; "pending" if it has no result yet.
        child: For a call of an agent, the id of its run.
        asked_in: The place in the step's `model_calls` of the reply that asked for it. None if a rerun carried it over.
        guard: The guard that rejected it, if one did.
        rules: The ids of the prohibitions that forbade it.
        usage: For a call of an agent, what its model calls used.
    """

    name: str
    arguments: Any
    result: str | None
    outcome: Literal["done", "failed", "refused", "pending"]
    child: str | None = None
    asked_in: int | None = None
    guard: str | None = None
    rules: Sequence[str] = ()
    usage: Usage = field(default_factory=Usage)


@dataclass(frozen=True)
class StepInfo:
    """One step of a run. A fan-out, a loop and a delegate are each one step.

    Attributes:
        name: The action's or the promotion's.
        outcome: "refused" if a promotion granted nothing, or a person or a guard said no.
        inputs: By type, the values that it took from the board. A value is its class if that is loaded, and
            otherwise JSON data. It is None once erased or purged.
        outputs: The same, for what it made.
        started: When it began.
        ended: None if it has not.
        attempts: How often its function was tried. For a fan-out, that of the item that took the most.
        error: Why it failed or was refused.
        traceback: Of the exception that it last raised.
        failed_items: For a fan-out, the error of each item that failed, by its place in the list.
        model_calls: In order.
        tool_calls: In order.
        usage: Of its model calls, and those of its children.
        advice: The ids of the records that it read.
        child: For a delegate with a single run, the id of that.
        children: The ids of all the runs that it started, as a delegate or through its tools.
        kept_from: In a rerun, the run whose result this is.
        lacks: What cannot be shown, and why.
    """

    name: str
    outcome: Literal["done", "failed", "refused", "waiting", "unfinished"]
    inputs: Mapping[str, Any]
    outputs: Mapping[str, Any]
    started: datetime
    ended: datetime | None
    attempts: int = 1
    error: str | None = None
    traceback: str | None = None
    failed_items: Mapping[int, str | None] = field(default_factory=dict)
    model_calls: Sequence[ModelCallInfo] = ()
    tool_calls: Sequence[ToolCallInfo] = ()
    usage: Usage = field(default_factory=Usage)
    advice: Sequence[str] = ()
    child: str | None = None
    children: Sequence[str] = ()
    kept_from: str | None = None
    lacks: Sequence[str] = ()


def steps_in(state: State, status: Status, classes: Classes) -> list[StepInfo]:
    return [_step(span, state, status, classes) for span in spans(state)]


def _step(span: Span, state: State, status: Status, classes: Classes) -> StepInfo:
    end = span.end
    calls = exchanges(span)
    raised = span.all(rows.Raised)
    # An item that failed may have been tried again after a person's word.
    finished = {row.item for row in span.all(rows.Item) if not row.skipped}
    raised = [row for row in raised if row.item not in finished]
    spending = (row for row, _ in span.timed if isinstance(row, rows.ModelCall | rows.OfChild))
    usage = sum((Usage(*row.usage) for row in spending), Usage())
    children = span.children
    in_parts = isinstance(end, rows.FannedOut) or len(children) > 1 or span.all(rows.LoopStarted)
    waits = status is Status.WAITING and state.open is not None and state.open.row.node == span.node
    sleeps = status is Status.WAITING and end is not None and state.asleep is end
    return StepInfo(
        name=span.step,
        outcome="waiting" if (waits and not end) or sleeps else span.outcome,
        inputs={
            fact: _shown(entry, classes)
            for fact, entry in span.inputs.items()
            if not fact.startswith("after:")
        },
        outputs={entry.slot: _shown(entry, classes) for entry in span.outputs},
        started=moment(span.began),
        ended=moment(span.timed[-1][1]) if end else None,
        attempts=getattr(end, "attempts", 1),
        error=_error(span, raised),
        traceback=raised[-1].content["traceback"] if raised and raised[-1].content else None,
        failed_items={
            row.item: row.content and row.content["error"] for row in raised if row.item is not None
        },
        model_calls=[
            ModelCallInfo(
                one.row.model, one.sent, one.reply, Usage(*one.row.usage), one.row.seconds, one.row.item
            )
            for one in calls
            if one.row
        ],
        tool_calls=list(_tool_calls(span, calls)),
        usage=usage,
        advice=list(span.read),
        child=None if in_parts else children.get(0),
        children=list(children.values()),
        kept_from=None if span.origin == span.node else run_of(span.origin),
        lacks=list(_lacks(span, calls)),
    )


def _error(span: Span, raised: Sequence[rows.Raised]) -> str | None:
    if isinstance(span.end, rows.Failed | rows.Refused):
        words = span.end.content
        if words:
            return str(words["reason"] if isinstance(words, dict) else words)
        return None
    if raised and raised[-1].content and not span.end:
        return str(raised[-1].content["error"])
    return None


def _tool_calls(span: Span, calls: Sequence[Exchanged]) -> Iterator[ToolCallInfo]:
    refusals = {row.item: row for row in span.all(rows.CallRefused)}
    children = span.children
    used = defaultdict[int, Usage](Usage)
    for report in span.all(rows.ChildReported):
        used[report.item] += Usage(*report.usage)
    made = 0
    for one in calls:
        for n, ((name, written), result) in enumerate(zip(one.calls, one.results, strict=True)):
            info = replace(_tool_call(name, written, result), asked_in=made if one.row else None)
            if one.first_item is not None:
                item = one.first_item + n
                info = replace(info, child=children.get(item), usage=used[item])
                if refusal := refusals.get(item):
                    forbidding = Precedents.from_json((refusal.content or {}).get("precedents")).prohibited
                    info = replace(info, guard=refusal.guard, rules=tuple(rule.rule for rule in forbidding))
            yield info
        made += one.row is not None


def _tool_call(name: str, written: str, result: Returned | None) -> ToolCallInfo:
    arguments: Any = written
    with suppress(ValueError, RecursionError):
        arguments = json.loads(written or "{}")
    if result is None:
        return ToolCallInfo(name, arguments, None, "pending")
    outcome: Any = "refused" if not result.ran else "failed" if result.failed else "done"
    return ToolCallInfo(name, arguments, result.text, outcome)


def _lacks(span: Span, calls: Sequence[Exchanged]) -> Iterator[str]:
    values = [
        entry for entry in (*span.inputs.values(), *span.outputs) if not entry.slot.startswith("after:")
    ]
    blanked = any(row.content is None for row in (*span.all(rows.Raised), *span.all(rows.Failed)))
    if blanked or any(entry.value is None for entry in values):
        yield "Its content was erased or purged."
    elif any(one.sent is None for one in calls):
        yield "The words of some model calls were erased, or were not recorded."
    if not span.fully_recorded:
        yield "The release that ran it recorded no attempts, start time or traceback, and no inputs for a failure."


def _shown(entry: Entry, classes: Classes) -> Any:
    try:
        return typed(entry, classes)
    except MigrationError:
        value: Any = entry.value
        if isinstance(value, list):
            return [one["data"] for one in value]
        return value["data"]
