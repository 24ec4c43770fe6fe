"""`delegate`: another agent, run as one step."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...actions import DelegateSpec, StepSpec
from ...board import StepError
from ...store import Edge, Tx, link, new_id
from .._calls import Call, Result
from .._outcomes import Ending, Status, Waiting
from .._snapshot import Snapshot
from ..journal import Journal, State, rows
from ._interface import StepRuntime
from ._invocation import Completed, Errored, Invocation, Outcome, Parked
from ._invoker import invoke
from ._precedents import objections_behind


def delegate(rt: StepRuntime, call: Call[DelegateSpec]) -> Waiting[Ending | None]:
    match (yield from invoke(rt, _ChildRun(rt, call))):
        case Parked(ending):
            return ending
        case Errored(error):
            raise error
        case Completed(child):
            yield from _take_result(rt, call, child)
    return None


class _ChildRun(Invocation):
    """Its intent is the child's first rows. The child asks for itself about any effect whose outcome is unknown."""

    call: Call[DelegateSpec]

    def record_intent(self) -> Waiting[None]:
        if self.rt.state.open is None:
            self.rt.recorder.transaction(self.call, lambda tx: create_child(self.rt, tx, self.call))
        yield from ()

    def perform(self) -> Waiting[Outcome]:
        rt = self.rt
        spec = self.call.spec
        child = yield from rt.run_child(rt.graph.children[spec.name], str(rt.state.current.row.child))
        status = child.ending.status
        if status is Status.STOPPED and not spec.acts:
            rt.journal.read(lambda tx: rt.recorder.require_grants(tx, self.call))
        if status not in (Status.WAITING, Status.STOPPED, Status.RUNNING):
            return Completed(child)
        reason = child.ending.reason and f"in {spec.name}, {child.ending.reason}"
        return Parked(Ending(status, reason, child.state.out_of_budget))


def _take_result(rt: StepRuntime, call: Call[DelegateSpec], child: Snapshot) -> Waiting[None]:
    spec = call.spec
    [[output]] = spec.outcomes
    inner = child.state
    result = next((entry for entry in child.result if output.slot in entry.facts), None)
    behind = inner.grants.ids(result.grants if result else 0)
    acted = inner.grants.ids(inner.grants.acted)
    for row in inner.rows:
        call.read |= getattr(row, "read", {})

    def inherit(tx: Tx) -> None:
        link(tx, call.read, call.node, Edge.ADVISED)
        link(tx, behind, call.node, Edge.ENABLED)
        link(tx, acted, call.node, Edge.ACTED)

    rt.journal.write(inherit, audited=True)
    usage = list(vars(inner.usage).values())
    summary: dict[str, Any] = {"child": child.id, "inner_steps": inner.steps, "usage": usage, "acted": acted}
    if result:
        grants = sorted({*rt.recorder.nearest_grants(call), *behind})
        yield from rt.commit(
            call,
            Result(0, [result.value], [output.facts]),
            kind=rows.Delegated,
            grants=grants,
            sources=sorted(result.sources),
            by_model=result.by_model,
            **summary,
        )
        return
    if _has_acted(inner):
        summary["after_an_effect"] = True
        summary["fatal"] = f"{spec.name} failed after an effect, which another route could repeat"
    error = StepError(f"{spec.name} is {child.ending.status} ({child.id}): {child.ending.reason}")
    rt.fail(call, error, rows.DelegateFailed, **summary)


def _has_acted(child: State) -> bool:
    """In the child itself, in a delegate of its own, or in the run that it went on from."""
    deeper = any(
        isinstance(row, rows.DelegateFailed) and row.after_an_effect for row in child.failed.values()
    )
    carried = bool(child.start.keeps and child.start.keeps["has_acted"])
    return bool(child.effects) or deeper or carried or any(made.row.effect for made in child.made.values())


def create_child(
    rt: StepRuntime, tx: Tx, call: Call[StepSpec], keeps: Mapping[str, Any] | None = None
) -> None:
    spec = call.spec
    [[output]] = call.spec.outcomes
    child_id = new_id("run")
    graph = rt.graph.children[spec.name]
    grants = rt.state.grants.ids(call.grants)
    read = rt.state.authority_read
    rt.recorder.begin(tx, call, acting=spec.acts)
    rt.recorder.hold_open(call, child=child_id, acted=rt.recorder.nearest_grants(call) if spec.acts else [])
    objections = {one.step: one.who for one in objections_behind(rt, replace(call, within=spec.name))}
    first: list[rows.Row] = [
        replace(
            rt.state.start,
            goal=[None, output.slot],
            episode=False,
            wakes_at=None,
            grants=grants,
            keeps=keeps,
            objections=objections,
            under_objection=bool(objections),
        )
    ]
    for param in spec.params:
        # The marks cross with the value. A grant is only something to stand on; it approves nothing there.
        entry = call.entries[param.fact]
        first.append(
            rows.Input(
                node=f"{child_id}/input",
                slot=param.fact,
                facts=graph.classes.facts(param.cls),
                advised=entry.advised,
                memories=sorted(entry.memories),
                authorities={id: read[id] for id in entry.memories & read.keys()},
                grants=grants,
                from_thread=entry.from_thread,
                sources=sorted(entry.sources),
                by_model=entry.by_model,
                made=not entry.given,
                content=entry.value,
            )
        )
    link(tx, [*call.memories, *grants], f"{child_id}/input", Edge.QUOTED)
    columns = {"agent": graph.name, "scope": rt.journal.scope, "parent": rt.run_id}
    Journal.create(tx, rt.host.db, child_id, first, held=False, purge=False, **columns)
