"""Put one memory before a promotion's rule."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any, TypeAlias

from ... import gate
from ...board import Escalate, Packed, Promote, Record, Reject, StepError, digest, validate_label, watching
from ...gate import Offer
from ...memory._rivals import disputes
from ...store import Tx
from .._calls import Call, arguments, readable
from .._outcomes import Waiting
from ._functions import raise_unless_it_ran, start
from ._interface import StepRuntime

Yes: TypeAlias = Promote[Any] | Escalate[Any]


def key_for(rt: StepRuntime, call: Call) -> str | None:
    if not (function := call.spec.key):
        return None
    with watching(rt.watch(call.spec.name, True)):
        return validate_label(function.call(**arguments(function, call.entries, rt.graph.classes)), "A key")


def run_rule(
    rt: StepRuntime, call: Call, record: Record | None, as_of: datetime | None = None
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


def verdict_from(rt: StepRuntime, call: Call, returned: object) -> Yes | Reject:
    return gate.checked_verdict(returned, call.spec.outcomes[0][0].cls, rt.graph.classes)


def offer_for(
    rt: StepRuntime, tx: Tx, call: Call, verdict: Yes, record: Record | None, skips: Sequence[str] = ()
) -> Offer | None:
    """The claims that the rule counted stand behind the grant as its own memory does."""
    memory, agreeing = (record.id, record.provenance.agreeing) if record else (None, ())
    memories = sorted({*call.behind, *agreeing, *filter(None, [memory])})
    proposal = rt.recorder.proposal(call, memories, skips, asking=isinstance(verdict, Escalate))
    proposal = replace(proposal, candidate=memory, agreeing=sorted(set(agreeing) - set(call.behind)))
    return gate.offer_for(tx, verdict, proposal, rt.graph.name, rt.floor(call), call.spec.on_dispute)


def offer_digest(call: Call, value: Packed) -> str:
    """Tells whether a step offers the same value twice, and is too short to give the value away."""
    return digest(call.node, {name: part for name, part in value.items() if name != "homes"})[:8]


def version_of_rule(rt: StepRuntime, call: Call, offer: Offer | None) -> str:
    if offer is None:
        return gate.rule_version(call.spec, rt.floor(call), None)
    return gate.rule_version(call.spec, rt.floor(call), offer.doubt, offer.proposal.disputes)


def circumstances(rt: StepRuntime, tx: Tx, record: Record | None, offer: Offer | None) -> dict[str, Any]:
    """For the row that keeps a verdict: what it went by that could not be worked out afterwards."""
    facts: dict[str, Any] = {"insisted": bool(offer and offer.insisted)}
    if record is None:
        return facts
    seen = record.provenance
    against = offer.proposal.disputes if offer else disputes(tx, rt.recorder.view(), record.id)
    facts |= {"agreeing": seen.agreeing, "disputes": against, "independent": seen.independent}
    return facts | {"roles": sorted(seen.roles)}
