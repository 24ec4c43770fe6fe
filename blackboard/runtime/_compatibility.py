"""Before a stored run goes on, see that today's code can carry it."""

from collections.abc import Iterator

from ..actions import ActionSpec, Graph, all_params, violations, ways_round
from ..board import MigrationError
from ..gate import value_of
from ._plans import Target
from .journal import State, rows


def check_fit(graph: Graph, state: State) -> None:
    if changes := list(dict.fromkeys(_changes(graph, state))):
        lines = "\n".join(f"- {change}" for change in changes)
        raise MigrationError(
            f"{graph.name} has changed since this run began, and the run is left as it was.\n{lines}"
        )


def _changes(graph: Graph, state: State) -> Iterator[str]:
    name = state.start.goal[0]
    current = state.open
    kept = [made.row.step for made in state.made.values() if made.row.effect]
    for step in filter(None, [*kept, name, current and current.row.step]):
        if step not in graph.specs:
            yield f'The step {step} is gone. If it was renamed, declare the new one with name="{step}".'
    if current and (spec := graph.specs.get(current.row.step)):
        fits = {
            "promotion": spec.role == "promotion",
            "value": isinstance(spec, ActionSpec) and bool(spec.waits),
        }
        if (current.request and not fits[current.request.kind]) or current.row.signature != spec.signature:
            yield f"The step {spec.name} is under way, and its signature changed. Restore it, or cancel the run."

    for item, child in (state.children.of(current.row.node) if current else {}).items():
        if current and item not in current.results and child.name not in graph.children:
            yield f"A run of {child.name} is under way, and no step runs that agent. Restore it, or cancel the run."
    wanted = {p.fact: p.cls for spec in graph.specs.values() for p in all_params(spec) if p.fact}
    unused = {row.slot for row in state.rows if isinstance(row, rows.Input) and not row.used}
    for entry in state.board.entries:
        if not entry.live or entry.value is None:
            continue
        if entry.slot not in unused and not any(f in wanted or f in graph.producers for f in entry.facts):
            yield (
                f"No step makes or takes {entry.slot} any more. If the class was renamed, give the new one "
                f'`__stored_name__ = "{entry.slot.partition("@")[0]}"`.'
            )
        for fact in wanted.keys() & entry.facts:
            try:
                value_of(entry, wanted[fact], graph.classes)
            except MigrationError as error:
                yield str(error)
    advised = [f for entry in state.board.entries if entry.live and entry.advised for f in entry.facts]
    if (
        current
        and current.transcript
        and (current.row.read or current.read)
        and current.row.step not in graph.spread(advised)[0]
    ):
        yield (
            f"The loop of {current.row.step} is under way and has read advice, but the step no longer takes any. "
            "Restore that parameter, or cancel the run."
        )
    yield from violations(graph, advised, Target(*state.start.goal).ending(graph))
    yield from ways_round(graph, advised)
