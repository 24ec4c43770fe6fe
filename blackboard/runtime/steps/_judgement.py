"""Judge candidates, for a promotion or for a set: run the rule, have the gate rule on each, and record that."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from ... import gate
from ...actions import PromotionSpec
from ...board import Escalate, Packed, Record, Reject, StepError, digest, pack, validate_label, watching
from ...gate import Acted, Offer, Proposing
from ...memory._rivals import disputes
from ...store import Edge, Tx, audit, link, person, records
from .._calls import Call, arguments, readable
from .._events import Judged
from .._outcomes import Waiting
from ..journal import rows
from ._functions import raise_unless_it_ran, start
from ._interface import StepRuntime


def key_for(rt: StepRuntime, call: Call[PromotionSpec]) -> str | None:
    if not (function := call.spec.key):
        return None
    with watching(rt.watch(call.spec.name, True)):
        return validate_label(function.call(**arguments(function, call.entries, rt.graph.classes)), "A key")


def run_rule(
    rt: StepRuntime, call: Call[PromotionSpec], record: Record | None, as_of: datetime | None = None
) -> Waiting[object]:
    """What the rule returned or raised."""
    memory = record and call.spec.candidate and readable(record, call.spec.candidate)
    if record and memory is None:
        return StepError("the memory no longer fits its class")
    call.judging = record.id if record else None
    task = yield from rt.tasks.wait_for(start(rt, call, extra=lambda _: memory, as_of=as_of))
    raise_unless_it_ran(task.error)
    rt.meter.require("tokens", "dollars", "seconds")
    return task.error or task.value


def verdict_from(rt: StepRuntime, call: Call[PromotionSpec], returned: object) -> Proposing | Reject:
    return gate.checked_verdict(returned, call.spec.output.cls, rt.graph.classes)


def offer_for(
    rt: StepRuntime,
    tx: Tx,
    call: Call[PromotionSpec],
    verdict: Proposing,
    record: Record | None,
    skips: Sequence[str] = (),
) -> Offer | None:
    """The claims that the rule counted stand behind the grant as its own memory does."""
    memory, agreeing = (record.id, record.provenance.agreeing) if record else (None, ())
    memories = sorted({*call.behind, *agreeing, *filter(None, [memory])})
    proposal = rt.recorder.proposal(call, memories, skips, asking=isinstance(verdict, Escalate))
    proposal = replace(proposal, candidate=memory, agreeing=sorted(set(agreeing) - set(call.behind)))
    return gate.offer_for(tx, verdict, proposal, rt.graph.name, rt.floor(call), call.spec.on_dispute)


def offer_digest(call: Call[PromotionSpec], value: Packed) -> str:
    """Tells whether a step offers the same value twice, and is too short to give the value away."""
    return digest(call.node, {name: part for name, part in value.items() if name != "homes"})[:8]


def version_of_rule(rt: StepRuntime, call: Call[PromotionSpec], offer: Offer | None) -> str:
    if offer is None:
        return gate.rule_version(call.spec, rt.floor(call), None)
    doubt = offer.circumstances.doubt
    return gate.rule_version(
        call.spec, rt.floor(call), doubt.cause if doubt else None, offer.proposal.disputes
    )


@dataclass(frozen=True)
class Judgement:
    memory: str | None
    verdict: rows.Verdict
    acted: Acted
    offer: Offer | None
    """None for a rejection."""
    deliberate: bool
    """False if the rule raised, returned something else than a verdict, or its memory ended while it ran."""
    skips: Sequence[str]
    """The actions that a grant takes out of the plan."""
    facts: Mapping[str, Any]
    """For its row: what it went by that could not be worked out afterwards."""


def judge(
    rt: StepRuntime,
    call: Call[PromotionSpec],
    candidates: Sequence[Record | None],
    keep: Callable[[Tx, Judgement], None],
    *,
    denied: Collection[str | None] = (),
    change_of_plan: Callable[[], tuple[list[str], list[str]]] = lambda: ([], []),
) -> Waiting[list[Judgement]]:
    """`keep` journals each judgement, in the one transaction that makes their grants and requests.

    `denied` has the digests of the values that a person has just denied. `change_of_plan` gives the actions that a
    grant would take out of the plan, and those that it would put in.
    """
    heard = []
    for record in candidates:
        returned = yield from run_rule(rt, call, record)
        verdict = verdict_from(rt, call, returned)
        if isinstance(verdict, Escalate) and offer_digest(call, pack(verdict.value, granted=True)) in denied:
            verdict = Reject("a person has just denied the same value")
        skips, adds = ([], []) if isinstance(verdict, Reject) else change_of_plan()
        heard.append(_Heard(record, verdict, isinstance(returned, Reject), skips, adds))

    def settle(tx: Tx) -> list[Judgement]:
        rt.recorder.require_grants(tx, call)
        judgements = []
        for one in heard:
            judgements.append(_act_on(rt, tx, call, one))
            keep(tx, judgements[-1])
        return judgements

    judgements = rt.recorder.transaction(call, settle)
    for one in judgements:
        rt.emit(Judged(rt.run_id, call.spec.name, one.memory, one.verdict, one.acted.reason))
    return judgements


@dataclass(frozen=True)
class _Heard:
    """What the rule said of one candidate, and what a grant would change in the plan."""

    record: Record | None
    verdict: Proposing | Reject
    rule_rejected: bool
    skips: Sequence[str]
    adds: Sequence[str]


def _act_on(rt: StepRuntime, tx: Tx, call: Call[PromotionSpec], heard: _Heard) -> Judgement:
    offer = None
    acted = Acted(heard.verdict.reason)
    if not isinstance(heard.verdict, Reject):
        offer = offer_for(rt, tx, call, heard.verdict, heard.record, heard.skips)
        acted = gate.act_on(tx, offer, heard.adds) if offer else Acted("its memory ended while the rule ran")
    return Judgement(
        memory=heard.record.id if heard.record else None,
        verdict=_verdict_of(acted),
        acted=acted,
        offer=offer,
        deliberate=offer is not None or heard.rule_rejected,
        skips=heard.skips,
        facts={
            "standing": acted.standing,
            "overtaken": offer is None and not isinstance(heard.verdict, Reject),
            **_circumstances(rt, tx, heard.record, offer),
        },
    )


def _verdict_of(acted: Acted) -> rows.Verdict:
    if acted.grant:
        return "granted"
    return "escalated" if acted.request else "rejected"


def _circumstances(rt: StepRuntime, tx: Tx, record: Record | None, offer: Offer | None) -> dict[str, Any]:
    facts: dict[str, Any] = {"needs_person": bool(offer and offer.needs_person)}
    if record:
        seen = record.provenance
        facts["disputes"] = offer.proposal.disputes if offer else disputes(tx, rt.recorder.view(), record.id)
        facts |= {"agreeing": seen.agreeing, "independent": seen.independent, "roles": sorted(seen.roles)}
    return facts


def note_verdict(
    rt: StepRuntime,
    tx: Tx,
    call: Call[PromotionSpec],
    kind: type[rows.Judged | rows.Member],
    memory: str | None,
    verdict: Any,
    reason: str,
    by: str | None = None,
    **facts: Any,
) -> None:
    """Journal a verdict under a node of its own, so that erasing its memory blanks its reason and nothing else."""
    node = f"{call.node}/{memory}"
    logged = {"step": call.spec.name, "memory": memory, "verdict": verdict}
    if memory and (row := records.load(tx, [memory]).get(memory)):
        logged["stood"] = [row.authority, row.confidence]
    elif memory:
        reason = "its memory was erased"
    link(tx, [*rt.recorder.sources(call), *filter(None, [memory, by and person(by)])], node, Edge.QUOTED)
    audit.log(tx, "verdict", node, logged)
    if kind is rows.Member:
        facts["of"] = call.node
    rt.journal.add(kind(node=node, content=reason, **logged, **facts))
