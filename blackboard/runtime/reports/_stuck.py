"""Say why there is no plan: what is missing, who needs it, and what could have made it."""

import difflib
from collections.abc import Hashable, Iterator

from ...actions import Spec
from .._calls import bind
from .._planning import Planner

_MAX_LINES = 30


def reachable(planner: Planner) -> set[Hashable]:
    have: set[Hashable] = set(planner.state.board.facts())
    waiting = [step for step, _, _ in planner.options()]
    while usable := [step for step in waiting if step.needs <= have]:
        waiting = [step for step in waiting if not step.needs <= have]
        have.update(*(step.gives for step in usable))
    return have


def diagnose(planner: Planner, start: Spec | None = None) -> str:
    specs = planner.graph.specs.values()
    ends = (
        [start] if start else [s for s in specs if any(planner.finishes(s, n) for n in range(len(s.results)))]
    )
    if not ends:
        wanted = planner.target.fact or ""
        return f"nothing makes {wanted}.{_near_miss(planner, wanted)}"
    # Root causes come first, and then the way from them to the goal.
    lines = sorted(dict.fromkeys(_obstacles(planner, ends)), key=lambda line: "could come from" in line)
    lines = lines or ["the goal needs two outcomes of one branch at once."]
    more = [f"and {len(lines) - _MAX_LINES} more."] * (len(lines) > _MAX_LINES)
    return "\n".join(lines[:_MAX_LINES] + more)


def _obstacles(planner: Planner, todo: list[Spec]) -> Iterator[str]:
    import networkx

    graph, have, seen = planner.graph, reachable(planner), set(todo)
    waits: networkx.DiGraph[str] = networkx.DiGraph()
    for spec in todo:
        if blocked := _blocked(planner, spec):
            yield f"{spec.name} {blocked}."
            continue
        for fact in (fact for fact in spec.needs if fact not in have):
            makers = graph.producers.get(fact, [])
            if makers:
                yield f"{spec.name} needs {fact}, which could come from {', '.join(m.name for m in makers[:5])}."
            elif fact.startswith("Denied["):
                yield f"{spec.name} needs {fact}, and nobody denied that."
            else:
                remedy = "Supply it as an input, or add a step that returns it."
                yield f"{spec.name} needs {fact}, which nothing makes.{_near_miss(planner, fact)} {remedy}"
            waits.add_edges_from((spec.name, maker.name) for maker in makers)
            todo += [maker for maker in makers if maker not in seen]
            seen.update(makers)
    if not networkx.is_directed_acyclic_graph(waits):
        cycle = [edge[0] for edge in networkx.find_cycle(waits)]
        yield f"{' -> '.join([*cycle, cycle[0]])} is a loop that nothing starts."


def _blocked(planner: Planner, spec: Spec) -> str | None:
    state = planner.state
    call = bind(planner.run_id, spec, state.board)
    if spec.name in state.failed:
        return "failed"
    if call and call.node in state.refused:
        return "was denied" if state.refused[call.node].denied else "granted nothing"
    if condition := planner.false_condition(spec):
        return f"is barred by its condition {condition.name}, and nothing left can change that"
    if call and state.has_made(call.node):
        made = state.made[call.node].entries
        slots = ", ".join(entry.slot + ("" if entry.live else " (now stale)") for entry in made) or "nothing"
        return f"already ran on these inputs, and made {slots}"
    return f"has run as often as it may (max_runs={spec.max_runs})" if planner.set_aside(spec) else None


def _near_miss(planner: Planner, wanted: str) -> str:
    known = sorted({*planner.graph.producers, *planner.state.board.facts()} - {wanted})

    def core(fact: str) -> str:
        return fact.partition("@")[0].removeprefix("list[").removesuffix("]")

    near = [fact for fact in known if core(fact) == core(wanted)] or difflib.get_close_matches(
        wanted, known, 2, 0.7
    )
    return f" Did you mean {' or '.join(near[:3])}?" if near else ""
