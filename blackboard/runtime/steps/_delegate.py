"""`delegate`: another agent, run as one step."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...board import StepError
from ...store import Edge, Tx, link, new_id
from .._calls import Call, Result
from .._outcomes import Ending, Status, Waiting
from ..journal import Journal, rows
from ._interface import StepRuntime


def delegate(rt: StepRuntime, call: Call) -> Waiting[Ending | None]:
    spec, [[output]] = call.spec, call.spec.outcomes
    if rt.state.open is None:
        rt.recorder.transaction(call, lambda tx: create_child(rt, tx, call))
    child = yield from rt.run_child(rt.graph.children[spec.name], str(rt.state.current.row.child))
    if child.ending.status is Status.STOPPED and not spec.acts:
        rt.journal.read(lambda tx: rt.recorder.require_grants(tx, call))
    if child.ending.status in (Status.WAITING, Status.STOPPED, Status.RUNNING):
        return Ending(
            child.ending.status, f"in {spec.name}, {child.ending.reason}" if child.ending.reason else ""
        )
    inner = child.state
    result = next((entry for entry in inner.result if output.slot in entry.facts), None)
    behind, acted = inner.grants.ids(result.grants if result else 0), inner.grants.ids(inner.grants.acted)
    for row in inner.rows:
        call.read |= getattr(row, "read", {})

    def inherit(tx: Tx) -> None:
        for ids, kind in ((call.read, Edge.ADVISED), (behind, Edge.ENABLED), (acted, Edge.ACTED)):
            link(tx, ids, call.node, kind)

    rt.journal.write(inherit, audited=True)
    usage = list(vars(inner.usage).values())
    summary: dict[str, Any] = {"child": child.id, "inner_steps": inner.steps, "usage": usage, "acted": acted}
    if child.ending.status is Status.DONE and result:
        grants = sorted({*rt.recorder.nearest_grants(call), *behind})
        yield from rt.commit(call, Result(0, [result.value], [output.facts]), grants=grants, **summary)
        return None
    deeper = any(row.after_an_effect for row in inner.failed.values())
    carried = bool(inner.start.keeps and inner.start.keeps["has_acted"])
    if inner.effects or deeper or carried or any(made.row.effect for made in inner.made.values()):
        summary["after_an_effect"] = True
        summary["fatal"] = f"{spec.name} failed after an effect, which another route could repeat"
    rt.fail(
        call,
        StepError(f"{spec.name} is {child.ending.status} ({child.id}): {child.ending.reason}"),
        **summary,
    )
    return None


def create_child(rt: StepRuntime, tx: Tx, call: Call, keeps: Mapping[str, Any] | None = None) -> None:
    spec, [[output]], child_id = call.spec, call.spec.outcomes, new_id("run")
    graph, grants, read = (
        rt.graph.children[spec.name],
        rt.state.grants.ids(call.grants),
        rt.state.authority_read,
    )
    rt.recorder.begin(tx, call, acting=spec.acts)
    rt.recorder.hold_open(call, child=child_id, acted=rt.recorder.nearest_grants(call) if spec.acts else [])
    first: list[rows.Row] = [
        replace(rt.state.start, goal=[None, output.slot], episode=False, grants=grants, keeps=keeps)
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
                content=entry.value,
            )
        )
    link(tx, [*call.memories, *grants], f"{child_id}/input", Edge.QUOTED)
    columns = {"agent": graph.name, "scope": rt.journal.scope, "parent": rt.run_id}
    Journal.create(tx, rt.host.db, child_id, first, held=False, purge=False, **columns)
