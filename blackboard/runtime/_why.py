"""For each step of a run, the grants and memories behind it, as they stood then."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import select

from ..board import Authority, Record, moment, printable
from ..memory import by_id
from ..store import IDS, Tx, ancestors, having, with_children
from ..store.tables import grants, records, runs
from ._journal import find_run, read_state
from ._state import State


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
        for said in self.evidence:
            yield f"  {said.speaker} ({said.authority.name}) in {said.source} on {said.at:%Y-%m-%d}: {said.text!r}"


@dataclass(frozen=True)
class GrantUse:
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

    def lines(self) -> Iterator[str]:
        who = (
            f"approved by {', '.join(self.approvers)}"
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
    """`judged` holds the memories that a promotion turned down, each with the reason."""

    step: str
    outcome: str
    at: datetime
    grants: tuple[GrantUse, ...]
    advice: tuple[Basis, ...]
    judged: tuple[tuple[Basis, str], ...]


@dataclass(frozen=True)
class Why:
    run_id: str
    agent: str
    status: str
    steps: tuple[StepReason, ...]
    warnings: tuple[str, ...] = ()
    """The ways round the gate that the run took or could have taken."""

    @property
    def grants(self) -> tuple[GrantUse, ...]:
        return tuple({grant.id: grant for step in self.steps for grant in step.grants}.values())

    def __str__(self) -> str:
        lines, told = [f"{self.agent} run {self.run_id} is {self.status.upper()}."], set()
        for n, step in enumerate(self.steps, 1):
            lines.append(f"{n}. {step.step}: {step.outcome}")
            details = [line for memory in step.advice for line in memory.lines("advice")]
            for memory, reason in step.judged:
                details += [*memory.lines("judged"), f"  {reason}"]
            for grant in step.grants:
                details += [f"enabled by {grant.id}"] if grant.id in told else grant.lines()
                told.add(grant.id)
            lines += [f"     {line}" for line in details]
        lines += [f"AdviceWarning: {text}" for text in self.warnings]
        if not self.warnings and not any(step.grants for step in self.steps):
            lines.append("No grant was used, so memory did not change which way this run went.")
        return printable("\n".join(lines))


def why(tx: Tx, run_id: str) -> Why:
    run = find_run(tx, run_id)
    states = [read_state(tx, id) for id in with_children(tx, [run_id])]
    warnings = dict.fromkeys(text for state in states for text in state.ways_round)
    return Why(run_id, run.agent, run.status, tuple(_steps(tx, states[0], "")), tuple(warnings))


def _steps(tx: Tx, state: State, prefix: str) -> Iterator[StepReason]:
    stood: dict[str, Any] = {}
    used: dict[str, GrantUse] = {}
    judged: dict[str, tuple[Basis, str]] = {}
    rows = list(state.rows)
    if state.open:
        rows.append(rows[-1]._replace(kind="unfinished", facts=state.open.facts))
    for row in rows:
        facts = row.facts
        stood |= facts.get("read", {})
        if row.kind == "verdict" and facts["memory"]:
            stood[facts["memory"]] = facts["stood"]
            judged.pop(facts["memory"], None)
            if facts["verdict"] != "granted":
                reason = facts["verdict"] + (f": {row.content}" if row.content else "")
                judged[facts["memory"]] = (_basis(tx, facts["memory"], facts["stood"], row.at), reason)
        if row.kind not in ("done", "failed", "refused", "unfinished"):
            continue
        if "child" in facts and tx.one(select(runs.c.id).where(runs.c.id == facts["child"])):
            yield from _steps(tx, read_state(tx, facts["child"]), f"{prefix}{facts['step']}/")
        for id in facts.get("grants", ()):
            used[id] = used.get(id) or _grant(tx, id, stood, facts.get("skips"), row.at)
        advice = tuple(_basis(tx, id, then, row.at) for id, then in facts.get("read", {}).items())
        behind = tuple(used[id] for id in facts.get("grants", ()))
        outcome = {"refused": "denied" if facts.get("denied") else "granted nothing"}.get(row.kind, row.kind)
        yield StepReason(
            prefix + facts["step"],
            "granted" if "grant" in facts else outcome,
            moment(row.at),
            behind,
            advice,
            tuple(judged.values()),
        )
        judged = {}


def _grant(tx: Tx, id: str, stood: dict[str, Any], skips: Sequence[str] | None, at: float) -> GrantUse:
    [row] = tx.all(select(grants).where(grants.c.id == id))
    expired = row.state == "live" and row.expires is not None and row.expires <= tx.now
    return GrantUse(
        id=id,
        rule=row.rule,
        value=row.value and json.loads(row.value)["data"],
        reason=row.reason,
        approvers=tuple(name or "an erased person" for name in json.loads(row.approvers)),
        memories=tuple(_basis(tx, memory, stood.get(memory), at) for memory in json.loads(row.memories)),
        removed=tuple(json.loads(row.skips) if skips is None else skips),
        expiry=row.expires and moment(row.expires),
        now="expired" if expired else row.state,
    )


def _basis(tx: Tx, id: str, then: Sequence[Any] | None, at: float) -> Basis:
    if not (found := by_id(tx, [id])):
        return Basis(id, None, None, None, (), "erased")
    [record] = found
    authority, confidence = then or (record.authority, record.confidence)
    earlier = (
        select(records.c.id).where(records.c.id.in_(IDS), records.c.created <= at).order_by(records.c.seq)
    )
    said = by_id(tx, [row.id for row in tx.among(earlier, having("obs_", ancestors(tx, [id])))])
    return Basis(id, record.text, Authority(authority), confidence, tuple(map(_words, said)), record.state)


def _words(said: Record) -> Words:
    return Words(said.id, said.text, said.speakers[0], said.authority, said.source, said.scope, said.at)
