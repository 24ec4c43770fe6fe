"""A child run: store it, drive it beside its parent, and tell the parent what it has used and done."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ... import gate
from ...actions import AgentToolSpec, Param, StepSpec
from ...board import Entry, Origin
from ...memory._sources import origins_of
from ...store import Edge, Tx, link, new_id, records
from .._calls import Call
from .._outcomes import Ending, NotStarted, Status, Waiting
from .._snapshot import Snapshot
from ..drivers import Skipped, Task
from ..journal import Journal, State, rows
from ._interface import StepRuntime
from ._invocation import Completed, Errored, Parked
from ._precedents import objections_behind


@dataclass(frozen=True)
class Launch:
    """How a child begins."""

    goal: str | None
    """The fact to make, or None for any goal."""
    inputs: Sequence[rows.Input]
    start: Mapping[str, Any] = field(default_factory=dict)
    """What its `Started` row has in place of its parent's."""


def passed_on(rt: StepRuntime, call: Call, param: Param, item: int | None = None) -> rows.Input:
    """A value of the board, or one item of it, as a child's input. Its marks cross with it."""
    entry: Entry = call.entries[param.fact]
    read = rt.state.authority_read
    facts = rt.graph.children[call.spec.name].classes.facts(param.cls)
    value: Any = entry.value
    return rows.Input(
        slot=facts[0],
        facts=facts,
        advised=entry.advised,
        memories=sorted(entry.memories),
        authorities={id: read[id] for id in entry.memories & read.keys()},
        from_thread=entry.from_thread,
        sources=sorted(entry.sources),
        by_model=entry.by_model,
        made=not entry.given,
        content=value if item is None or value is None else value[item],
    )


def start_child(rt: StepRuntime, call: Call, item: int, launch: Callable[[], Launch]) -> Task:
    """The task's value is the child as it stands, once it has ended or must wait."""

    def work(has_let_go: Callable[[], bool]) -> Waiting[Snapshot]:
        if has_let_go() or not rt.tasks.may_start:
            raise Skipped
        if known := rt.state.children.of(call.node).get(item):
            stored: Journal | str = known.id
        else:
            stored = rt.recorder.transaction(call, lambda tx: _store(rt, tx, call, item, launch()))
        child = yield from rt.run_child(rt.graph.children[call.spec.name], stored, call.step, has_let_go)
        _report(rt, call, item, child)
        return child

    return rt.tasks.start_child(call.spec, call.advised, work)


def _store(rt: StepRuntime, tx: Tx, call: Call, item: int, launch: Launch) -> Journal:
    id = new_id("run")
    # A grant is only something to stand on. It approves nothing there.
    grants = rt.state.grants.ids(call.grants)
    rt.recorder.begin(tx, call)
    rt.journal.add(
        rows.ChildStarted(node=call.node, step=call.step, tool=call.spec.name, item=item, child=id)
    )
    objections = {one.step: one.who for one in objections_behind(rt, replace(call, within=call.step))}
    own: dict[str, Any] = {
        "goal": [None, launch.goal],
        "episode": False,
        "wakes_at": None,
        "handed_over": False,
        "grants": grants,
        "keeps": _kept_inside(rt, call, item),
        "objections": objections,
        "under_objection": bool(objections),
    }
    inputs = [replace(row, node=f"{id}/input", grants=grants) for row in launch.inputs]
    link(tx, [*call.memories, *grants], f"{id}/input", Edge.QUOTED)
    if call.within:
        link(tx, [call.node], id, Edge.QUOTED)
    columns = {
        "agent": rt.graph.children[call.spec.name].name,
        "scope": rt.journal.scope,
        "parent": rt.run_id,
    }
    first: list[rows.Row] = [replace(rt.state.start, **own | dict(launch.start)), *inputs]
    return Journal.create(tx, rt.host.db, id, first, held=True, purge=False, **columns)


def _kept_inside(rt: StepRuntime, call: Call, item: int) -> Mapping[str, Any] | None:
    """In a rerun that goes on with this step: what the child keeps of the one that was left part done."""
    if rt.state.start.keeps and any(
        isinstance(row, rows.Carried) and row.node == call.node for row in rt.state.rows
    ):
        kept: Mapping[str, Any] | None = rt.state.start.keeps["children"].get(str(item))
        return kept
    return None


def _report(rt: StepRuntime, call: Call, item: int, child: Snapshot) -> None:
    known = rt.state.children.by_id[child.id]
    inner = child.state
    used = inner.usage - known.usage
    behind = [id for entry in child.result for id in inner.grants.ids(entry.grants & ~inner.grants.upon)]
    is_trusted = isinstance(call.spec, AgentToolSpec) and call.spec.trust is not None
    # The parent may be given the words of its result, or of whatever stopped it.
    quoted = [
        *(entry.node for entry in child.result),
        *(one.node for one in inner.failed.values()),
        *inner.refused,
    ]
    read = read_by(child)
    row = rows.ChildReported(
        node=call.node,
        step=call.step,
        item=item,
        child=child.id,
        rows=len(inner.rows),
        elapsed=round(rt.meter.elapsed, 3),
        inner_steps=inner.steps - known.steps,
        usage=list(vars(used).values()) if used.calls else (),
        has_acted=inner.has_acted,
        wakes_at=inner.wakes_at if child.ending.status is Status.WAITING else None,
        acted=inner.grants.ids(inner.grants.acted),
        grants=() if call.within else behind,
        by_model=not call.within and any(entry.by_model for entry in child.result),
    )

    def change(tx: Tx) -> None:
        link(tx, row.grants, call.node, Edge.ENABLED)
        link(tx, row.acted, call.node, Edge.ACTED)
        link(tx, read, call.node, Edge.ADVISED)
        link(tx, quoted, call.node, Edge.QUOTED)
        cleared = () if is_trusted or not child.result else _cleared(tx, inner, behind)
        rt.journal.add(replace(row, cleared=cleared))

    if not (known.report and known.report.rows == row.rows and not child.result):
        rt.journal.write(
            change, audited=bool(row.grants or row.acted or read or quoted), even_if_stopped=True
        )


def _cleared(tx: Tx, child: State, grants: Sequence[str]) -> list[Origin]:
    """A grant clears a value for a floor. It does not make its words the developer's own."""
    if not grants:
        return child.cleared
    promoted, earlier = gate.memories_behind(tx, grants)
    memories = records.load(tx, [*promoted, *earlier]).values()
    return sorted({*child.all_sources, *(origin for row in memories for origin in origins_of(row))})


def how_it_stands(rt: StepRuntime, call: Call, task: Task) -> Completed | Errored | Parked:
    """`Completed` has the child, which has ended in some way that its parent can go on from."""
    if isinstance(task.error, NotStarted | Skipped):
        return Errored(task.error)
    if task.error:
        raise task.error
    child: Snapshot = task.value
    status = child.ending.status
    if status is Status.RUNNING:
        # It gave up because its parent is stopping.
        return Errored(Skipped())
    # After a no, a model may say so, and a fan-out may skip the item. A plan must not look for another way.
    goes_on = call.within or (
        isinstance(call.spec, StepSpec) and call.spec.skips_errors and child.state.refused
    )
    ends_its_parent = status is Status.STOPPED and (child.state.out_of_budget or not goes_on)
    if status is not Status.WAITING and not ends_its_parent:
        return Completed(child)
    if (
        status is Status.STOPPED
        and not call.spec.acts
        and rt.journal.read(lambda tx: rt.recorder.dead_grants(tx, call.grants))
    ):
        return Errored(NotStarted())
    reason = child.ending.reason and f"in {call.spec.name}, {child.ending.reason}"
    return Parked(Ending(status, reason, child.state.out_of_budget))


def read_by(child: Snapshot) -> dict[str, Sequence[float]]:
    """What has advised the child has advised its parent too."""
    return {id: then for row in child.state.rows for id, then in getattr(row, "read", {}).items()}
