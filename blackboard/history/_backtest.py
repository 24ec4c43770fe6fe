"""Go through an agent's runs one at a time, and put each verdict before today's rules."""

from collections.abc import Iterator
from dataclasses import replace

from ..actions import Graph, PromotionSpec, hosted_graph
from ..gate import Who
from ..memory._policies import Progress
from ..runtime._host import Host
from ..runtime.journal import Span, State, read_state, rows, spans
from ..runtime.steps import calls_of_run
from ..store import EVERYWHERE, audit, journal, pruned_verdicts, runs
from ..store.runs import StoredRun
from . import _call_backtest, _candidate_backtest
from ._scene import Backtest, Scene, skip


def backtest(
    host: Host, graph: Graph, scope: str | None, since: float | None, progress: Progress | None
) -> Backtest:
    found = Backtest()
    with host.db.read() as tx:
        total = runs.count_of_agent(tx, graph.name, scope, since)
        skip(found, "its run was pruned", pruned_verdicts(tx, graph.name, scope, since))
    for n, run in enumerate(_runs(host, graph.name, scope, since), 1):
        _go_through(Scene(host, graph, graph, run.id, run.id, run.scope, False, found, {}))
        if progress:
            progress(n, max(total, n))
    with host.db.write(scope or EVERYWHERE) as tx:
        counts = {"total": found.total, "skipped": found.skipped, "changed": len(found.changed)}
        audit.log(tx, "backtest", "", {"agent": graph.name, "since": since, **counts}, scope=scope)
    return found


def objections_to(host: Host, graph: Graph, run: StoredRun) -> dict[str, Who | None]:
    """By node, the steps of a run that today's gate would not let through as it did."""
    _go_through(scene := Scene(host, graph, graph, run.id, run.id, run.scope, False, Backtest(), {}))
    return scene.objections


def _runs(host: Host, agent: str, scope: str | None, since: float | None) -> Iterator[StoredRun]:
    page: list[StoredRun] = []
    while True:
        with host.db.read() as tx:
            page = runs.of_agent(tx, agent, scope, since, page[-1] if page else None)
        if not page:
            return
        yield from page


def _go_through(scene: Scene) -> None:
    with scene.host.db.read() as tx:
        whole = read_state(tx, scene.run_id)
    if whole.start.hosted:
        scene = replace(scene, graph=hosted_graph(scene.graph), root=hosted_graph(scene.graph))
    # It may have been pruned since it was listed.
    span_of = {id(row): span for span in (spans(whole) if whole.rows else ()) for row, _ in span.timed}
    judged: set[tuple[str, str | int | None]] = set()
    for row, at in zip(whole.rows, whole.times, strict=True):
        span = span_of.get(id(row))
        if span and isinstance(row, _call_backtest.Proposed) and (row.node, row.item) not in judged:
            judged.add((row.node, row.item))
            if not _was_carried(span, row):
                _call_backtest.judge_again(scene, span, row, at)
        scene.state.apply(row, at)
        if span and isinstance(row, rows.Opened):
            _promotions_in(scene, span, judged)
        if span and isinstance(row, rows.Opened | rows.ChildStarted) and row.child:
            _inside(scene, span, row.child)


def _was_carried(span: Span, row: rows.Row) -> bool:
    """A rerun's copy of a call was judged in the run that made it."""
    return isinstance(row, rows.ToolResult) and bool(span.all(rows.Carried))


def _promotions_in(scene: Scene, span: Span, judged: set[tuple[str, str | int | None]]) -> None:
    spec = scene.graph.specs.get(span.step)
    single = bool(span.all(rows.Judged)) or isinstance(spec, PromotionSpec)
    if single:
        names = [span.step]
    elif spec:
        names = [rule.name for rule in spec.rules]
    else:
        names = []
    recorded: dict[str, dict[str | None, tuple[rows.Judged | rows.Member, float]]] = {
        name: {} for name in names
    }
    for row, at in span.timed:
        if isinstance(row, rows.Judged):
            recorded[row.step].setdefault(row.memory, (row, at))
        elif isinstance(row, rows.Member) and (row.of, row.memory) not in judged:
            judged.add((row.of, row.memory))
            recorded.setdefault(row.step, {})[row.memory] = row, at
    for name, verdicts in recorded.items():
        # A set is gathered once, and after that only kept up to date.
        select = single or (name, "gathered") not in judged
        judged.add((name, "gathered"))
        _candidate_backtest.judge_again(scene, span, name, verdicts, of_a_set=not single, select=select)


def _inside(scene: Scene, span: Span, child: str) -> None:
    if graph := scene.graph.children.get(scene.state.children.by_id[child].name):
        feeds_effect = scene.feeds_effect or scene.graph.feeds_an_effect(span.step)
        scene.other_calls |= calls_of_run(scene.state, scene.root_id, scene.graph)
        _go_through(
            inner := replace(
                scene, graph=graph, run_id=child, feeds_effect=feeds_effect, state=State(), objections={}
            )
        )
        scene.other_calls |= calls_of_run(inner.state, scene.root_id, graph)
        for who in inner.objections.values():
            scene.object_to(span, who)
        return
    with scene.host.db.read() as tx:
        verdicts = journal.count_verdicts(tx, runs.with_children(tx, [child]))
    skip(scene.found, "the agent no longer runs that other agent", verdicts)
