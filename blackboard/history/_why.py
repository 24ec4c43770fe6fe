"""For each step of a run, the grants and memories behind it, as they stood then."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from ..board import ANSWER, Authority, Origin, Record, moment, printable
from ..gate import Precedents, Reply, latest, name_of_source, replies_to
from ..memory._overview import as_they_stand
from ..memory._reader import said_before
from ..runtime.journal import Span, State, read_state, rows, spans
from ..store import (
    RESULT,
    Edge,
    Tx,
    above,
    grants,
    records,
    requests,
    run_of,
    runs,
    with_children,
    with_prefix,
)
from ._explanation import unenforced

_SHOWN = 500
_SOURCES_SHOWN = 20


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
    source: str | None = None
    """If it is what a tool returned: which, and for what."""

    def lines(self, prefix: str) -> Iterator[str]:
        if self.source and self.authority is not None:
            now = "" if self.now == "live" else f"; now {self.now}"
            yield f"source {self.id}: {self.source} ({self.authority.name}{now}): {self.text!r}"
            return
        if self.text is None:
            yield f"{prefix} {self.id}, since erased"
            return
        standing = (
            f"{self.authority.name}, confidence {self.confidence:g}" if self.authority is not None else ""
        )
        yield f"{prefix} {self.id} ({standing}{'' if self.now == 'live' else f'; now {self.now}'}): {_brief(self.text)}"
        for said in (said for said in self.evidence if said.id != self.id):
            who = f"{said.speaker} ({said.authority.name})"
            yield f"  {who} in {said.source} on {said.at:%Y-%m-%d}: {_brief(said.text)}"


def _brief(text: str) -> str:
    return (
        repr(text) if len(text) <= _SHOWN else f"{text[:_SHOWN]!r} and {len(text) - _SHOWN:,} more characters"
    )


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
        if self.approvers:
            who = f"approved by {', '.join(self.approvers)}{f' on {self.at:%Y-%m-%d}' if self.at else ''}"
        elif self.now != "erased":
            who = "by rule"
        else:
            who = ""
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
    sources: tuple[Basis, ...] = ()
    """The results of tools, and the attachments, that it read or that its inputs were made from."""
    guard: str | None = None
    """The one that refused it."""
    kept_from: str | None = None
    """In a rerun, the run whose result this is."""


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
    idle_rules: tuple[str, ...] = ()
    """A line for each prohibition that forbids nothing, since it names no known tool or argument."""

    @property
    def grants(self) -> tuple[GrantUse, ...]:
        return tuple({grant.id: grant for step in self.steps for grant in step.grants}.values())

    def __str__(self) -> str:
        lines = [f"{self.agent} run {self.run_id} is {self.status.upper()}."]
        told = set[object]()
        for n, step in enumerate(self.steps, 1):
            lines.append(f"{n}. {step.step}: {step.outcome}")
            fresh = [memory for memory in dict.fromkeys((*step.sources, *step.advice)) if memory not in told]
            sources = [one for one in fresh if one in step.sources]
            # A long conversation leaves hundreds. The weakest say most about a call.
            unshown = set(sorted(sources, key=lambda one: one.authority or 0)[_SOURCES_SHOWN:])
            details = [line for memory in fresh if memory not in unshown for line in memory.lines("advice")]
            details += [f"and {len(unshown):,} more sources, none weaker: see its `sources`"] * bool(unshown)
            details += [f"refused by the guard {step.guard}"] if step.guard else []
            details += [f"kept from {step.kept_from}"] if step.kept_from else []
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
        if self.replies:
            lines += ["People's answers:", *(f"     {reply}" for reply in self.replies)]
        lines += [f"It went round the gate: {text}" for text in self.warnings]
        lines += self.idle_rules
        if not self.warnings and not any(step.grants for step in self.steps):
            lines.append("No grant was used, so memory opened no route for this run.")
        return printable("\n".join(lines))


def why(tx: Tx, run_id: str) -> Why:
    run = runs.find(tx, run_id)
    states = [read_state(tx, id) for id in with_children(tx, [run_id])]
    warnings = dict.fromkeys(text for state in states for text in state.ways_round)
    asked = sorted(requests.among(tx, requests.of_runs(tx, [run_id])), key=lambda one: one.created)
    replies = sorted((reply for one in asked for reply in replies_to(one)), key=lambda reply: reply.at)
    idle = {
        f"The prohibition {id} forbids nothing, since {cause}."
        for state in states
        for id, cause in state.idle_rules.items()
    }
    steps = tuple(_Reasons(tx, states[0], ""))
    return Why(run_id, run.agent, run.status, steps, tuple(warnings), tuple(replies), tuple(sorted(idle)))


class _Reasons:
    """Goes through one run's steps, and keeps each memory's standing as the run met it."""

    def __init__(self, tx: Tx, state: State, prefix: str) -> None:
        self._tx = tx
        self._state = state
        self._prefix = prefix
        self._stood: dict[str, Any] = {}
        self._used: dict[str, GrantUse] = {}
        self._judged: dict[str, tuple[Basis, str]] = {}
        """The memories that were turned down since the last step or call."""
        self._left_out: dict[str, tuple[Basis, str]] = {}
        """The memories that are now left out of some set."""
        self._disputes: dict[str, Basis] = {}

    def __iter__(self) -> Iterator[StepReason]:
        for span in spans(self._state):
            for row, at in span.timed:
                self._stood |= getattr(row, "read", {})
                if isinstance(row, rows.Judged | rows.Member):
                    self._note_verdict(row, at)
                elif isinstance(row, rows.CallAllowed | rows.CallRefused) and not _is_the_steps_own_no(row):
                    yield self._call(row, at)
                elif isinstance(row, rows.CallUnenforced):
                    yield StepReason(
                        f"{self._prefix}{row.step}/{row.tool}", unenforced(row), moment(at), (), (), ()
                    )
            if span.end is None and not span.dropped:
                yield from map(self._waiting, self._still_asked(span))
            for child in () if span.dropped else span.children.values():
                name = self._state.children.by_id[child].name
                path = span.step if name == span.step else f"{span.step}/{name}"
                if runs.exists(self._tx, child):
                    yield from _Reasons(self._tx, read_state(self._tx, child), f"{self._prefix}{path}/")
            if last := span.end or (None if span.dropped else next(iter(span.all(rows.Opened)), None)):
                yield self._step(span, last)

    def _note_verdict(self, row: rows.Judged | rows.Member, at: float) -> None:
        if row.memory is None:
            return
        self._stood[row.memory] = row.stood
        self._disputes |= {id: _basis(self._tx, id, None, at) for id in row.disputes}
        self._judged.pop(row.memory, None)
        self._left_out.pop(row.memory, None)
        if row.verdict != "granted":
            reason = f"{row.verdict}: {row.content or ''}".removesuffix(": ")
            self._judged[row.memory] = (_basis(self._tx, row.memory, row.stood, at), reason)
            if isinstance(row, rows.Member):
                self._left_out[row.memory] = self._judged[row.memory]

    def _step(self, span: Span, last: rows.Done | rows.Failed | rows.Refused | rows.Opened) -> StepReason:
        at = span.timed[-1][1]
        skips = last.skips if isinstance(last, rows.Promoted) else None
        ids = [] if isinstance(last, rows.Failed) else list(last.grants)
        kept_from = None
        if isinstance(last, rows.Kept):
            kept_from = run_of(last.origin)
            ids = list(dict.fromkeys([*ids, *last.acted, *_grants_acted_on(self._tx, last.origin)]))
        behind = self._uses(ids, skips, at)
        read = span.read if isinstance(last, rows.Opened) else getattr(last, "read", {})
        advice = tuple(_basis(self._tx, id, then, at) for id, then in read.items())
        inherited = sorted(origin for entry in span.inputs.values() for origin in entry.sources)
        inherited += self._state.sources_of_its_caller
        sources = tuple(
            _source(self._tx, one, at)
            for one in dict.fromkeys([*inherited, *span.sources])
            if one.kind != ANSWER
        )
        return replace(
            self._reason(span.step, _outcome(span), at, behind, advice, self._judged),
            sources=sources,
            kept_from=kept_from,
        )

    def _call(self, row: rows.CallAllowed | rows.CallRefused, at: float) -> StepReason:
        """A call's own grant names the advice behind it, which backs nothing. So that is shown as advice."""
        own: list[GrantUse] = []
        if isinstance(row, rows.CallAllowed):
            own = [_grant(self._tx, id, self._stood, None, at) for id in row.grants]
            outcome = "allowed"
        else:
            outcome = "denied" if row.denied else "refused"
            if row.content:
                outcome += f": {row.content['reason']}"
        advice = tuple({memory.id: memory for grant in own for memory in grant.memories}.values())
        behind = (*(replace(grant, memories=()) for grant in own), *self._uses(row.seen, None, at))
        name = row.step if row.tool == row.step else f"{row.step}/{row.tool}"
        precedents = Precedents.from_json((row.content or {}).get("precedents"))
        rules = {one.rule: "it forbids the call" for one in precedents.prohibited}
        rules |= {one.rule: f"in doubt: {one.why}" for one in precedents.doubts}
        judged = self._left_out | {id: (_basis(self._tx, id, None, at), text) for id, text in rules.items()}
        reason = self._reason(name, outcome, at, behind, advice, judged)
        return replace(reason, guard=row.guard) if isinstance(row, rows.CallRefused) else reason

    def _still_asked(self, span: Span) -> list[rows.CallAsked]:
        asked = [row for row in span.all(rows.CallAsked) if row.tool != row.step]
        return [row for row in asked if latest(self._tx, row.request).state == "open"]

    def _waiting(self, row: rows.CallAsked) -> StepReason:
        request = latest(self._tx, row.request)
        outcome = f"waits in {request.id}: {request.content.get('reason', '')}".removesuffix(": ")
        return StepReason(
            f"{self._prefix}{row.step}/{row.tool}", outcome, moment(request.created), (), (), ()
        )

    def _uses(self, ids: Sequence[str], skips: Sequence[str] | None, at: float) -> tuple[GrantUse, ...]:
        """Each grant is shown as it stood when the run first used it."""
        for id in ids:
            if id not in self._used:
                self._used[id] = _grant(self._tx, id, self._stood, skips, at)
        return tuple(self._used[id] for id in ids)

    def _reason(
        self,
        name: str,
        outcome: str,
        at: float,
        behind: tuple[GrantUse, ...],
        advice: tuple[Basis, ...],
        judged: Mapping[str, tuple[Basis, str]],
    ) -> StepReason:
        disputes = tuple(self._disputes.values())
        reason = StepReason(
            self._prefix + name, outcome, moment(at), behind, advice, tuple(judged.values()), disputes
        )
        self._judged = {}
        self._disputes = {}
        return reason


def _grants_acted_on(tx: Tx, node: str) -> list[str]:
    return with_prefix("grt_", (edge.parent for edge in above(tx, [node]) if edge.kind == Edge.ACTED))


def _is_the_steps_own_no(row: rows.CallAllowed | rows.CallRefused) -> bool:
    """A person's no to an action ends that step, whose own line tells of it."""
    return isinstance(row, rows.CallRefused) and row.denied and row.tool == row.step and not row.seen


def _outcome(span: Span) -> str:
    match span.end:
        case rows.Promoted() | rows.Gathered(members=[_, *_]):
            return "granted"
        case rows.Refused(denied=True, content={"by": None}):
            return "denied, since nobody answered in time"
        case rows.Refused(denied=denied):
            return "denied" if denied else "granted nothing"
    return span.outcome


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
    source = name_of_source(records.load(tx, [id])[id]) if record.role == RESULT else None
    return Basis(id, record.text, Authority(authority), confidence, evidence, record.state, source)


def _source(tx: Tx, origin: Origin, at: float) -> Basis:
    if origin.record:
        return _basis(tx, origin.record, None, at)
    return Basis(
        origin.kind, "", Authority(origin.authority), 1, (), "live", name_of_source(None, origin.kind)
    )


def _words(said: Record) -> Words:
    return Words(
        said.id, said.text, ", ".join(said.speakers), said.authority, said.source, said.scope, said.at
    )
