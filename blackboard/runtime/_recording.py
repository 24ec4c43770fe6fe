"""The transactions with which a step starts and ends."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from ..actions import Kind
from ..board import AuthorityError, InputError, printable
from ..governance import memories_behind
from ..memory import Claim, View, advice, draft, remember
from ..store import EVERYWHERE, Edge, Tx, above, audit, link, person
from ._calls import Call, Result
from ._events import StepEnded
from ._starting import thread_node
from ._workers import NotStarted

if TYPE_CHECKING:
    from ._engine import Engine

_NO_EVIDENCE = "its evidence has ended, or is not in the run's scope"


def begin(engine: "Engine", tx: Tx, call: Call, *, acting: bool = False) -> None:
    """Check that every grant behind the step is live and record its use, in the caller's one transaction."""
    if engine.dead_grants(tx, call.grants):
        raise NotStarted
    if call.grants:
        link(tx, call.grants, call.node, Edge.ACTED if acting else Edge.ENABLED)
        audit.log(tx, "use", call.node, {"grants": sorted(call.grants)})
    if call.advice is None:
        view = View(engine.journal.scope, engine.root_id, call.node)
        call.advice = {p.key: advice(tx, view, p.cls) for p in call.spec.advice if p.kind is Kind.ADVICE}
        call.note(record for records in call.advice.values() for record in records)
    if not call.begun:
        link(tx, call.memories, call.node, Edge.ADVISED)
    call.begun = True


def is_governed(call: Call) -> bool:
    return bool(call.grants or call.advised)


def hold_open(engine: "Engine", call: Call, **more: Any) -> None:
    """Inside a transaction: pin the step to its entries and advice, so that any process takes it up as it was."""
    if engine.state.open is None:
        read = {key: [record.id for record in records] for key, records in (call.advice or {}).items()}
        facts = {"step": call.spec.name, "inputs": call.inputs, "grants": sorted(call.grants), "advice": read}
        facts |= {"read": dict(call.read), "signature": call.spec.signature}
        engine.journal.add("open", call.node, facts | more)


def _screened(engine: "Engine", call: Call, claims: Sequence[Claim]) -> tuple[list[Claim], list[str]]:
    """A step's memories, tied to all the memory behind it, and why any were refused. That must not fail the step."""
    if not claims:
        return [], []
    with engine.host.db.read() as tx:
        promoted, earlier = memories_behind(tx, call.grants)
        turns = sorted(
            edge.parent for edge in above(tx, [thread_node(engine.root_id)] if call.from_thread else [])
        )
    kept, refusals = [], []
    for claim in claims:
        claim.evidence, claim.as_read = [*claim.evidence, *promoted, *turns], turns
        claim.advice = [*call.behind, *earlier]
        try:
            if engine.host.memory._screen(claim) is None:
                kept.append(claim)
            else:
                refusals.append("the write filter rejected it")
        except (InputError, AuthorityError):
            refusals.append(_NO_EVIDENCE)
    return kept, refusals


def _can_cite(tx: Tx, claim: Claim) -> bool:
    try:
        draft(tx, claim)
    except InputError:
        return False
    return True


@contextmanager
def remembering(
    engine: "Engine",
    call: Call,
    claims: Sequence[Claim],
    *,
    audited: bool = False,
    even_if_stopped: bool = False,
) -> Iterator[Tx]:
    """A journal transaction that also writes what the step asked to remember."""
    kept, refusals = _screened(engine, call, claims)
    everywhere = any(claim.lock == EVERYWHERE for claim in kept)
    with engine.journal.writing(
        audited=audited or bool(kept), even_if_stopped=even_if_stopped, everywhere=everywhere
    ) as tx:
        if not engine.journal.stopped:
            # Judged together, since one claim may supersede the evidence of the next.
            sound = [claim for claim in kept if _can_cite(tx, claim)]
            for claim in sound:
                claim.as_read = claim.evidence
                remember(tx, claim)
            for reason in refusals + [_NO_EVIDENCE] * (len(kept) - len(sound)):
                engine.journal.add("unremembered", call.node, {"step": call.spec.name, "reason": reason})
        yield tx


def done_facts(engine: "Engine", call: Call, result: Result) -> dict[str, Any]:
    spec, outputs = call.spec, call.spec.results[result.outcome]
    facts = {
        "step": spec.name,
        "inputs": call.inputs,
        "outcome": result.outcome,
        "elapsed": round(engine.meter.elapsed, 3),
    }
    facts["out"] = [[out.slot, holds] for out, holds in zip(outputs, result.facts, strict=True)]
    optional = {
        "advised": call.advised and not spec.gated,
        "grants": sorted(call.grants),
        "read": call.read,
        "promotion": spec.role == "promotion",
        "effect": spec.acts,
        "followed": spec.followed,
        "surprise": any(holds != out.facts for out, holds in zip(outputs, result.facts, strict=True)),
        "final": engine.planner.finishes(
            spec, result.outcome, [fact for holds in result.facts for fact in holds]
        ),
    }
    return facts | {name: value for name, value in optional.items() if value}


def commit(engine: "Engine", call: Call, result: Result, claims: Sequence[Claim] = (), **more: Any) -> None:
    """An effect's result is kept even if the run was stopped meanwhile, since it happened."""
    facts = done_facts(engine, call, result) | more
    # Items and rounds are in the journal already.
    values = None if "items" in more or "round" in more else result.values
    if claims or not engine.journal.try_append("done", call.node, facts, values):
        with remembering(engine, call, claims, even_if_stopped=call.spec.acts):
            engine.journal.add("done", call.node, facts, values)
    engine.emit(StepEnded(engine.run_id, call.spec.name, "done"))


def describe_error(error: BaseException) -> str:
    return printable(f"{type(error).__name__}: {error}"[:5000])


def _ends_run(call: Call, what: str) -> dict[str, str]:
    """Otherwise advice could choose the route, by making its own step fail."""
    backed = call.spec.confirm and call.confirmed
    reason = f"{call.spec.name} {what}, and no other route opens after an advised step"
    return {"fatal": reason} if call.advised and not backed else {}


def fail(engine: "Engine", call: Call, error: Exception, **more: Any) -> None:
    engine.check_budget("tokens", "dollars", "seconds")
    if call.spec.effect and engine.state.open and (done := len(engine.state.open.items)):
        more |= {
            "items": done,
            "fatal": f"{call.spec.name} failed after {done} items, which another route could repeat",
        }
    facts = {"step": call.spec.name, "read": call.read, "elapsed": round(engine.meter.elapsed, 3)}
    engine.journal.append(
        "failed", call.node, facts | _ends_run(call, "failed") | more, describe_error(error)
    )
    engine.error = error
    engine.emit(StepEnded(engine.run_id, call.spec.name, "failed", describe_error(error)))


def refuse(
    engine: "Engine", call: Call, reason: str, *, denied: bool, by: str | None = None, forced: bool = False
) -> None:
    """Nothing was granted. Only a denial that no memory prompted leaves a trace that the planner can see."""
    facts = {"step": call.spec.name, "inputs": call.inputs, "grants": sorted(call.grants), "denied": denied}
    facts |= _ends_run(call, "was denied" if denied else "granted nothing")
    if forced:
        facts["fatal"] = f"{call.spec.name} was denied, and only weaker memory had made it ask"
    if denied and "fatal" not in facts:
        facts["denials"] = [fact for fact in call.spec.denials if fact in engine.graph.heard]
    with engine.journal.writing(audited=True) as tx:
        # The words of a denial are its author's. On the board, they can reach anything in the run.
        link(
            tx, [person(by)] if by else [], engine.root_id if facts.get("denials") else call.node, Edge.QUOTED
        )
        link(tx, [*call.behind, *call.grants], call.node, Edge.QUOTED)
        engine.journal.add("refused", call.node, facts, {"by": by, "reason": reason})
    engine.emit(StepEnded(engine.run_id, call.spec.name, "refused", reason))
