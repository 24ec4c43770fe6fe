"""What happens when there is no plan, or a condition or a cost function breaks."""

from ..board import watching, way_round
from ..store import Edge, Tx, link
from ._diagnosis import diagnose
from ._inputs import input_rows, memory_in_inputs
from ._outcomes import Ending, Status
from ._plans import Broken, Target
from .journal import describe_error, raised, rows
from .steps import StepRuntime


def no_plan(rt: StepRuntime) -> Ending | None:
    """How a run with no plan ends. Returns None if the stuck hook has supplied something to plan with."""
    state = rt.state
    aimless = rt.planner.target == Target()
    if rt.graph.utility and aimless and not state.failed:
        return Ending(Status.DONE)
    reason = "an action failed" if aimless and not rt.graph.goals else diagnose(rt.planner)
    if state.failed:
        return Ending(Status.FAILED, reason)
    if any(row.denied for row in state.refused.values()):
        return Ending(Status.STOPPED, reason)
    return None if _supplied(rt) else Ending(Status.STUCK, reason)


def _supplied(rt: StepRuntime) -> bool:
    """Let the stuck hook add inputs. It is told what is missing, and nothing that memory could have shaped."""
    if (hook := rt.host.on_stuck) is None:
        return False
    have = rt.state.board.facts()

    def ask() -> list[object]:
        with watching(rt.watch("The stuck hook", True)):
            given = list(
                hook(rt.run_id, [param.cls for param in rt.graph.inputs if param.fact not in have]) or ()
            )
            for text in memory_in_inputs(rt.graph, given):
                way_round(f"went round the gate. {text.removesuffix('.')}")
        return list(given)

    fresh = [row for row in input_rows(rt.graph, rt.on_caller(ask) or [], {}) if row.slot not in have]
    for row in fresh:
        rt.journal.append(row)
    return bool(fresh)


def note_broken(rt: StepRuntime, broken: Broken) -> None:
    node = f"{rt.run_id}/{broken.spec.name}/broken"
    grants = rt.state.grants

    def change(tx: Tx) -> None:
        link(tx, grants.ids(grants.held), node, Edge.QUOTED)
        text = describe_error(broken.error)
        rt.journal.add(raised(node, broken.spec.name, broken.error))
        rt.journal.add(
            rows.Failed(
                node=node, step=broken.spec.name, fatal=f"{broken.what} raised", began=tx.now, content=text
            )
        )

    rt.note_error(broken.error)
    rt.journal.write(change, audited=True)
