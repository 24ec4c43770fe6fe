"""Run another agent as one step."""

from typing import TYPE_CHECKING, Any

from ..board import StepError
from ..store import Edge, link, new_id
from ._calls import Call, Result
from ._journal import Journal
from ._outcomes import Ending, Status
from ._recording import begin, commit, fail, hold_open
from ._state import Row
from ._workers import NotStarted

if TYPE_CHECKING:
    from ._engine import Engine


def delegate(engine: "Engine", call: Call) -> Ending | None:
    spec, [[output]], db = call.spec, call.spec.outcomes, engine.host.db
    assert spec.child
    child_id = engine.state.open.facts["child"] if engine.state.open else new_id("run")
    if engine.state.open is None:
        with engine.journal.writing(audited=True) as tx:
            begin(engine, tx, call, acting=spec.acts)
            hold_open(engine, call, child=child_id, acted=sorted(call.grants) if spec.acts else [])
            start = engine.state.start
            own = {"goal": [None, output.slot], "episode": False, "grants": sorted(call.grants)}
            rows = [start._replace(at=tx.now, facts=start.facts | own)]
            for param in spec.params:
                # The marks cross with the value. A grant is only something to stand on; it approves nothing there.
                entry = call.entries[param.fact]
                marks = {
                    "advised": entry.advised,
                    "memories": sorted(entry.memories),
                    "authorities": {
                        id: engine.state.authority_read[id]
                        for id in entry.memories & engine.state.authority_read.keys()
                    },
                    "grants": sorted(call.grants),
                    "from_thread": entry.from_thread,
                }
                facts = {"slot": param.fact, "facts": spec.child.classes.facts(param.cls), **marks}
                rows.append(Row("input", tx.now, f"{child_id}/input", facts, entry.value))
            link(tx, [*call.memories, *call.grants], f"{child_id}/input", Edge.QUOTED)
            columns = {"agent": spec.child.name, "scope": engine.journal.scope, "parent": engine.run_id}
            Journal.create(tx, db, child_id, rows, held=False, purge=False, **columns)
    child = engine.run_child(spec.child, child_id)
    if child.status is Status.STOPPED and not spec.acts:
        with db.read() as tx:
            if engine.dead_grants(tx, call.grants):
                raise NotStarted
    if child.status in (Status.WAITING, Status.STOPPED):
        return Ending(child.status, f"in {spec.name}, {child.reason}")
    inner = child._state
    summary: dict[str, Any] = {
        "child": child_id,
        "inner_steps": inner.steps,
        "usage": list(vars(inner.usage).values()),
    }
    summary["acted"] = sorted(inner.acted)
    result = next((entry for entry in inner.result if output.slot in entry.facts), None)
    for row in inner.rows:
        call.read |= row.facts.get("read", {})
    call.grants |= result.grants if result else set()
    with engine.journal.writing(audited=True) as tx:
        for ids, kind in ((call.read, Edge.ADVISED), (call.grants, Edge.ENABLED), (inner.acted, Edge.ACTED)):
            link(tx, ids, call.node, kind)
    if child.status is Status.DONE and result:
        commit(engine, call, Result(0, [result.value], [output.facts]), **summary)
    else:
        if any("effect" in row.facts for row in inner.rows):
            summary["fatal"] = f"{spec.name} failed after an effect, which another route could repeat"
        fail(
            engine, call, StepError(f"{spec.name} is {child.status} ({child_id}): {child.reason}"), **summary
        )
    return None
