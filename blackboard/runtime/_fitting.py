"""Before a stored run goes on, see that today's code can carry it."""

from collections.abc import Iterator

from ..actions import Graph, all_params, violations, ways_round
from ..board import MigrationError
from ._calls import value_of
from ._state import State


def check_fit(graph: Graph, state: State) -> None:
    if changes := list(dict.fromkeys(_changes(graph, state))):
        lines = "\n".join(f"- {change}" for change in changes)
        raise MigrationError(
            f"{graph.name} has changed since this run began, and the run is left as it was.\n{lines}"
        )


def _changes(graph: Graph, state: State) -> Iterator[str]:
    name = state.start.facts["goal"][0]
    kept = [row.facts["step"] for row in state.rows if row.kind == "done" and "effect" in row.facts]
    for step in filter(None, [*kept, name, state.open and state.open.facts["step"]]):
        if step not in graph.specs:
            yield f'The step {step} is gone. If it was renamed, declare the new one with name="{step}".'
    if state.open and (spec := graph.specs.get(state.open.facts["step"])):
        asked = state.open.request.facts["kind"] if state.open.request else None
        fits = {
            "promotion": spec.role == "promotion",
            "confirm": spec.confirm,
            "value": spec.waits,
            None: True,
        }
        if not fits.get(asked, True) or state.open.facts["signature"] != spec.signature:
            yield f"The step {spec.name} is under way, and its signature changed. Restore it, or cancel the run."

    wanted = {p.fact: p.cls for spec in graph.specs.values() for p in all_params(spec) if p.fact}
    unused = {row.facts["slot"] for row in state.rows if row.kind == "input" and not row.facts.get("used")}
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
    yield from violations(graph, advised)
    if graph.strict:
        yield from map(str, ways_round(graph, advised))
