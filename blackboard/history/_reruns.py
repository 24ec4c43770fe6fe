"""Give an ended run another chance: as a new run that keeps its results, or with a new budget."""

from dataclasses import replace

from ..actions import Graph
from ..board import AlreadyDecided, InputError, Principal
from ..runtime._compatibility import check_fit
from ..runtime._earlier_steps import revoked
from ..runtime._host import Host
from ..runtime._outcomes import Budget
from ..runtime._start import limits_of
from ..runtime.journal import Journal, State, is_held, read_state, rows, spans, wind_up_stopped_runs
from ..runtime.journal.rows import encode
from ..store import (
    EVERYWHERE,
    UNFINISHED,
    Edge,
    Tx,
    above,
    audit,
    journal,
    link,
    new_id,
    person,
    requests,
    runs,
    sources_node,
    thread_node,
)
from ..store.runs import StoredRun
from ._backtest import objections_to
from ._rerun_plan import Earlier, keeping, objections_to_kept


def own_run(tx: Tx, graph: Graph, run_id: str, verb: str) -> StoredRun:
    stored = runs.find(tx, run_id)
    if stored.parent:
        raise InputError(f"{run_id} is a step of {stored.parent}. {verb} that run.")
    if stored.agent != graph.name:
        raise InputError(f"{run_id} is a run of {stored.agent!r}, not of {graph.name!r}. Pass that agent.")
    if journal.facts_at(tx, run_id, 0).get("hosted"):
        raise InputError(
            f"Another framework drives {run_id}, so there is nothing to {verb.lower()} here. "
            "Resume that framework's run, or take the turn up with rt.turn(agent, run_id=...)."
        )
    return stored


def start_rerun(
    host: Host,
    graph: Graph,
    run_id: str,
    from_step: str | None,
    repeat_effects: bool,
    by: Principal | None,
    budget: Budget | None,
    *,
    held: bool,
    id: str | None = None,
) -> Journal:
    """Check and store a rerun in one transaction, so that two reruns of a run cannot be under way at once."""
    if not isinstance(repeat_effects, bool):
        raise InputError(f"repeat_effects= takes True or False, not {repeat_effects!r}.")
    wind_up_stopped_runs(host.db)
    with host.db.read() as tx:
        relatives = runs.among(tx, runs.family(tx, own_run(tx, graph, run_id, "Rerun").id))
    # This runs the user's rules, so it must not hold a lock.
    objections = {node: who for one in relatives for node, who in objections_to(host, graph, one).items()}
    with host.db.write(EVERYWHERE) as tx:
        stored = own_run(tx, graph, run_id, "Rerun")
        family = runs.family(tx, run_id)
        if id in family:
            raise AlreadyDecided(f"That rerun has been made already, as {id}.")
        for relative in runs.among(tx, family):
            _require_over(tx, relative, run_id)
        earlier = [Earlier(tx, id, id, stored.scope) for id in sorted(family, key=lambda id: id != run_id)]
        state = earlier[0].state
        if from_step is None and stored.status == "done" and not state.failed:
            raise InputError(f"{run_id} is done, and no step failed. Say which to run again with from_step=.")
        first = _first_rows(tx, run_id, state)
        keeps = keeping(graph, earlier, from_step, repeat_effects)
        limits = limits_of(graph, budget) if budget else state.start.budget
        host.world.check_ready(graph, limits)
        objected = objections_to_kept(earlier, keeps, objections)
        first[0] = replace(state.start, keeps=vars(keeps), budget=limits, objections=objected)
        columns = {"agent": graph.name, "scope": stored.scope, "purge": stored.purge, "parent": None}
        columns |= runs.next_in_thread(tx, state.thread)
        made = Journal.create(tx, host.db, id or new_id("run"), first, held=held, **columns)
        check_fit(graph, made.state)
        link(tx, family, made.run_id, Edge.RERAN)
        link(tx, [person(state.requester.name)] if state.requester else [], made.run_id, Edge.QUOTED)
        for edge in above(tx, [thread_node(run_id)]):
            link(tx, [edge.parent], thread_node(made.run_id), Edge(edge.kind))
        facts = {"of": run_id, "from": from_step, "repeat_effects": repeat_effects}
        audit.log(tx, "rerun", made.run_id, facts, actor=by.name if by else None)
    return made


def _require_over(tx: Tx, run: StoredRun, asked_for: str) -> None:
    name = run.id if run.id == asked_for else f"{run.id}, which shares its effects with {asked_for},"
    if run.status in UNFINISHED or is_held(run, tx.real):
        raise InputError(f"{name} has not ended. Resume it or cancel it first.")
    if unknown := requests.holding_up(tx, run.id):
        raise InputError(f"{name} has an effect whose outcome is unknown. Resolve {unknown[0].id} first.")


def _first_rows(tx: Tx, run_id: str, state: State) -> list[rows.Row]:
    inputs = [row for row in state.rows if isinstance(row, rows.Input)]
    if state.start.content is None or any(row.content is None for row in inputs):
        raise InputError(
            f"The values of {run_id}, its inputs among them, were erased or purged. Start a new run."
        )
    if gone := revoked(tx, [edge.parent for edge in above(tx, [thread_node(run_id)])]):
        raise InputError(f"{run_id} was started with the turn {gone}, which was revoked. Start a new run.")
    return [state.start, *inputs]


def give_budget(host: Host, graph: Graph, run_id: str, budget: Budget, by: str | None = None) -> None:
    """A run that its budget stopped can then be resumed. One that ended in any other way is left as it is."""
    if not isinstance(budget, Budget):
        raise InputError(f"budget= takes a Budget, not {budget!r}. Write Budget(tokens=...).")
    host.world.check_ready(graph, limits := limits_of(graph, budget))
    wind_up_stopped_runs(host.db)
    with host.db.write(EVERYWHERE) as tx:
        stored = own_run(tx, graph, run_id, "Resume")
        if stored.status == "done":
            return
        if is_held(stored, tx.real):
            raise InputError(f"Another process is driving {run_id}. Give it a budget once that has stopped.")
        state = read_state(tx, run_id)
        if stored.status not in UNFINISHED:
            _require_resumable(tx, stored, state)
            check_fit(graph, state)
        # A process that takes the run meanwhile must read the new row, or be fenced off.
        if not runs.update(tx, run_id, stored.epoch, epoch=stored.epoch + 1):
            raise InputError(f"Another process has just taken {run_id}. Try again once it has stopped.")
        journal.append(tx, [encode(rows.Rebudgeted(budget=limits), run_id, len(state.rows), tx.now)])
        going = [stored] if stored.status not in UNFINISHED else []
        for run in going:
            runs.reopen(tx, runs.find(tx, run.id))
            going += _stopped_with(tx, run.id)
        audit.log(tx, "budget", run_id, limits, actor=by)


def _stopped_with(tx: Tx, run_id: str) -> list[StoredRun]:
    """Its children that were stopped before it had taken their results."""
    state = read_state(tx, run_id)
    taken = {*state.open.results, *state.open.items} if state.open else set()
    unfinished = (
        child.id
        for span in spans(state)
        for item, child in state.children.of(span.node).items()
        if not (state.open and span.node == state.open.row.node and item in taken)
    )
    return [run for run in runs.among(tx, set(unfinished)) if run.status == "stopped"]


def _require_resumable(tx: Tx, run: StoredRun, state: State) -> None:
    if run.status != "stopped" or not state.out_of_budget:
        raise InputError(f"{run.id} is {run.status}, and not because of its budget. Rerun it instead.")
    if (latest := runs.family(tx, run.id)[-1]) != run.id:
        raise InputError(
            f"{run.id} has been rerun as {latest}, whose effects it could repeat. Go on with that one."
        )
    if run.purge or run.erased:
        raise InputError(f"The values of {run.id} were erased or purged. Start a new run.")
    _require_over(tx, run, run.id)
    # Revocations have passed it by, since it had ended.
    read = [id for one in runs.with_children(tx, [run.id]) for id in read_state(tx, one).all_read]
    read += [edge.parent for edge in above(tx, [sources_node(run.id)])]
    if gone := revoked(tx, [*read, *(edge.parent for edge in above(tx, [thread_node(run.id)]))]):
        raise InputError(f"{run.id} read {gone}, which has since been revoked. Rerun it instead.")
