"""For each step of a run, the grants and memories behind it, as they stood then."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from ..board import Authority, Record, moment, printable
from ..gate import Reply, replies_to
from ..memory._overview import as_they_stand
from ..memory._reader import said_before
from ..runtime.journal import State, read_state, rows
from ..store import Tx, grants, requests, runs, with_children

_Last = rows.Done | rows.Failed | rows.Refused | rows.Opened
"""The last that a journal says of a step."""


@dataclass(frozen=True)
class Words:
    """An observation behind a memory."""

    id: str
    text: str
    speaker: str
    authority: Authority
    source: str
    scope: str
    at: datetime


@dataclass(frozen=True)
class Basis:
    """A memory, with its authority and confidence as they were then. `now` is its state today."""

    id: str
    text: str | None
    authority: Authority | None
    confidence: float | None
    evidence: tuple[Words, ...]
    now: str

    def lines(self, prefix: str) -> Iterator[str]:
        if self.text is None:
            yield f"{prefix} {self.id}, since erased"
            return
        standing = (
            f"{self.authority.name}, confidence {self.confidence:g}" if self.authority is not None else ""
        )
        yield f"{prefix} {self.id} ({standing}{'' if self.now == 'live' else f'; now {self.now}'}): {self.text!r}"
        for said in (said for said in self.evidence if said.id != self.id):
            yield f"  {said.speaker} ({said.authority.name}) in {said.source} on {said.at:%Y-%m-%d}: {said.text!r}"


@dataclass(frozen=True)
class GrantUse:
    """A grant that a run used: its rule, its approvers, its value and the memories behind it."""

    id: str
    rule: str
    value: Any
    reason: str
    approvers: tuple[str, ...]
    memories: tuple[Basis, ...]
    removed: tuple[str, ...]
    """The actions that it took out of the plan."""
    expiry: datetime | None
    now: str
    at: datetime | None = None
    """When it was given, which for a standing yes was before this run."""

    def lines(self) -> Iterator[str]:
        who = (
            f"approved by {', '.join(self.approvers)}{f' on {self.at:%Y-%m-%d}' if self.at else ''}"
            if self.approvers
            else "by rule"
            if self.now != "erased"
            else ""
        )
        notes = [who, self.reason and repr(self.reason), "" if self.now == "live" else f"now {self.now}"]
        yield f"grant {self.id} from {self.rule}: {'; '.join(filter(None, notes))}"
        if self.removed:
            yield f"  removed from the plan: {', '.join(self.removed)}"
        yield from (f"  {line}" for memory in self.memories for line in memory.lines("memory"))


@dataclass(frozen=True)
class StepReason:
    """A step, or one guarded call of a step's tool, which is then named `step/tool`.

    `judged` holds the memories that a promotion turned down or that a set left out, each with the reason.
    """

    step: str
    outcome: str
    at: datetime
    grants: tuple[GrantUse, ...]
    advice: tuple[Basis, ...]
    judged: tuple[tuple[Basis, str], ...]
    disputes: tuple[Basis, ...] = ()
    """Weaker, later claims that said otherwise than a memory that it judged."""


@dataclass(frozen=True)
class Why:
    """What `rt.why` found. Print it for a report, or read its `steps` for the grants, memories and advice behind each
    step.
    """

    run_id: str
    agent: str
    status: str
    steps: tuple[StepReason, ...]
    warnings: tuple[str, ...] = ()
    """The ways round the gate that the run took."""
    replies: tuple[Reply, ...] = ()
    """Who approved, denied, sent or resolved what, when and why."""

    @property
    def grants(self) -> tuple[GrantUse, ...]:
        return tuple({grant.id: grant for step in self.steps for grant in step.grants}.values())

    def __str__(self) -> str:
        lines, told = [f"{self.agent} run {self.run_id} is {self.status.upper()}."], set[object]()
        for n, step in enumerate(self.steps, 1):
            lines.append(f"{n}. {step.step}: {step.outcome}")
            fresh = [memory for memory in step.advice if memory not in told]
            details = [line for memory in fresh for line in memory.lines("advice")]
            if known := [memory.id for memory in step.advice if memory in told]:
                details.append(f"advice as above: {', '.join(known)}")
            told.update(fresh)
            for memory, reason in step.judged:
                details += [*memory.lines("judged"), f"  {reason}"]
            for grant in step.grants:
                details += [f"enabled by {grant.id}"] if grant.id in told else grant.lines()
                told.add(grant.id)
            details += [line for memory in step.disputes for line in memory.lines("disputed by")]
            lines += [f"     {line}" for line in details]
        lines += ["People's answers:", *(f"     {reply}" for reply in self.replies)] if self.replies else []
        lines += [f"It went round the gate: {text}" for text in self.warnings]
        if not self.warnings and not any(step.grants for step in self.steps):
            lines.append("No grant was used, so memory did not change which way this run went.")
        return printable("\n".join(lines))


def why(tx: Tx, run_id: str) -> Why:
    run = runs.find(tx, run_id)
    states = [read_state(tx, id) for id in with_children(tx, [run_id])]
    warnings = dict.fromkeys(text for state in states for text in state.ways_round)
    asked = sorted(requests.among(tx, requests.of_runs(tx, [run_id])), key=lambda one: one.created)
    replies = sorted((reply for one in asked for reply in replies_to(tx, one)), key=lambda reply: reply.at)
    return Why(
        run_id, run.agent, run.status, tuple(_steps(tx, states[0], "")), tuple(warnings), tuple(replies)
    )


def _steps(tx: Tx, state: State, prefix: str) -> Iterator[StepReason]:
    stood: dict[str, Any] = {}
    used: dict[str, GrantUse] = {}
    judged: dict[str, tuple[Basis, str]] = {}
    left_out: dict[str, tuple[Basis, str]] = {}
    disputes: dict[str, Basis] = {}

    def with_disputes(reason: StepReason) -> StepReason:
        reason = replace(reason, disputes=tuple(disputes.values()))
        disputes.clear()
        return reason

    def reasons(row: _Last, at: float) -> Iterator[StepReason]:
        if (child := getattr(row, "child", None)) and runs.exists(tx, child):
            yield from _steps(tx, read_state(tx, child), f"{prefix}{row.step}/")
        ids = () if isinstance(row, rows.Failed) else row.grants
        for id in ids:
            used[id] = used.get(id) or _grant(tx, id, stood, getattr(row, "skips", None), at)
        advice = tuple(_basis(tx, id, then, at) for id, then in getattr(row, "read", {}).items())
        behind = tuple(used[id] for id in ids)
        yield with_disputes(
            StepReason(prefix + row.step, _outcome(row), moment(at), behind, advice, tuple(judged.values()))
        )
        judged.clear()

    def call(row: rows.CallAllowed | rows.CallRefused, at: float) -> StepReason:
        """A call's own grant names the advice behind it, which backs nothing. So that is shown as advice."""
        own = (
            [_grant(tx, id, stood, None, at) for id in row.grants]
            if isinstance(row, rows.CallAllowed)
            else []
        )
        for id in row.seen:
            used[id] = used.get(id) or _grant(tx, id, stood, None, at)
        advice = tuple({memory.id: memory for grant in own for memory in grant.memories}.values())
        behind = (*(replace(grant, memories=()) for grant in own), *(used[id] for id in row.seen))
        name = row.step if row.tool == row.step else f"{row.step}/{row.tool}"
        return StepReason(
            prefix + name, _call_outcome(row), moment(at), behind, advice, tuple(left_out.values())
        )

    for row, at in zip(state.rows, state.times, strict=True):
        stood |= getattr(row, "read", {})
        if isinstance(row, rows.Judged | rows.Member) and row.memory:
            stood[row.memory] = row.stood
            disputes |= {id: _basis(tx, id, None, at) for id in row.disputes}
            judged.pop(row.memory, None)
            left_out.pop(row.memory, None)
            if row.verdict != "granted":
                reason = row.verdict + (f": {row.content}" if row.content else "")
                judged[row.memory] = (_basis(tx, row.memory, row.stood, at), reason)
                if isinstance(row, rows.Member):
                    left_out[row.memory] = judged[row.memory]
        elif isinstance(row, rows.CallAllowed | rows.CallRefused):
            yield with_disputes(call(row, at))
            judged.clear()
        elif isinstance(row, rows.Done | rows.Failed | rows.Refused):
            yield from reasons(row, at)
    if state.open:
        yield from reasons(state.open.row, state.times[-1])


def _call_outcome(row: rows.CallAllowed | rows.CallRefused) -> str:
    if isinstance(row, rows.CallAllowed):
        return "allowed"
    return ("denied" if row.denied else "refused") + (f": {row.content['reason']}" if row.content else "")


def _outcome(row: _Last) -> str:
    match row:
        case rows.Done():
            return "granted" if row.grant or row.members else "done"
        case rows.Refused():
            return "denied" if row.denied else "granted nothing"
    return "failed" if isinstance(row, rows.Failed) else "unfinished"


def grant_use(tx: Tx, id: str) -> GrantUse:
    """A grant by itself, with its memories as they are now."""
    return _grant(tx, id, {}, None, tx.now)


def _grant(tx: Tx, id: str, stood: dict[str, Any], skips: Sequence[str] | None, at: float) -> GrantUse:
    grant = grants.find(tx, id)
    return GrantUse(
        id=id,
        rule=grant.rule,
        value=grant.value and grant.value["data"],
        reason=grant.reason,
        approvers=tuple(name or "an erased person" for name in grant.approvers),
        memories=tuple(_basis(tx, memory, stood.get(memory), at) for memory in grant.memories),
        removed=tuple(grant.skips if skips is None else skips),
        expiry=None if grant.expires is None else moment(grant.expires),
        now=grant.state_at(tx.now),
        at=moment(grant.created),
    )


def _basis(tx: Tx, id: str, then: Sequence[Any] | None, at: float) -> Basis:
    if not (found := as_they_stand(tx, [id])):
        return Basis(id, None, None, None, (), "erased")
    [record] = found
    authority, confidence = then or (record.authority, record.confidence)
    evidence = tuple(map(_words, said_before(tx, id, at)))
    return Basis(id, record.text, Authority(authority), confidence, evidence, record.state)


def _words(said: Record) -> Words:
    return Words(said.id, said.text, said.speakers[0], said.authority, said.source, said.scope, said.at)
