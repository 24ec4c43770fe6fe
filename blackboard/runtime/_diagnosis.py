"""Say why there is no plan: what is missing, who needs it, and what could have made it."""

import difflib
from collections.abc import Collection, Hashable, Iterator, Sequence
from typing import NamedTuple

from ..actions import StepSpec
from ._calls import bind
from ._plans import Planner

_MAX_LINES = 30


class _Obstacle(NamedTuple):
    step: str
    text: str
    makers: Sequence[str] = ()


def reachable(planner: Planner) -> set[Hashable]:
    have: set[Hashable] = set(planner.state.board.facts())
    waiting = [step for step, _, _ in planner.options()]
    while usable := [step for step in waiting if step.needs <= have]:
        waiting = [step for step in waiting if not step.needs <= have]
        have.update(*(step.gives for step in usable))
    return have


def diagnose(planner: Planner, start: StepSpec | None = None) -> str:
    specs = planner.graph.specs.values()
    ends = (
        [start] if start else [s for s in specs if any(planner.finishes(s, n) for n in range(len(s.results)))]
    )
    if not ends:
        wanted = planner.target.fact or ""
        return f"nothing makes {wanted}.{_near_miss(planner, wanted)}"
    found = list(_obstacles(planner, ends))
    if planner.state.failed and start is None:
        found = _on_the_way_to(planner.state.failed, found)
    # Root causes come first, and then the way from them to the goal.
    lines = list(dict.fromkeys(one.text for one in sorted(found, key=lambda one: bool(one.makers))))
    lines = lines or ["the goal needs two outcomes of one branch at once."]
    more = [f"and {len(lines) - _MAX_LINES} more."] * (len(lines) > _MAX_LINES)
    return "\n".join(lines[:_MAX_LINES] + more)


def _on_the_way_to(failed: Collection[str], found: list[_Obstacle]) -> list[_Obstacle]:
    """Only the routes that a failure has closed. The others were never open."""
    closed = set(failed)
    while more := {one.step for one in found if not closed.isdisjoint(one.makers)} - closed:
        closed |= more
    return [one for one in found if one.step in failed or not closed.isdisjoint(one.makers)] or found


def _obstacles(planner: Planner, todo: list[StepSpec]) -> Iterator[_Obstacle]:
    import networkx

    graph = planner.graph
    have = reachable(planner)
    seen = set(todo)
    waits: networkx.DiGraph[str] = networkx.DiGraph()
    for spec in todo:
        if blocked := _blocked(planner, spec):
            yield _Obstacle(spec.name, f"{spec.name} {blocked}.")
            continue
        for fact in (fact for fact in spec.needs if fact not in have):
            makers = graph.producers.get(fact, [])
            if makers:
                names = [maker.name for maker in makers]
                yield _Obstacle(
                    spec.name,
                    f"{spec.name} needs {fact}, which could come from {', '.join(names[:5])}.",
                    names,
                )
            elif fact.startswith("Denied["):
                yield _Obstacle(spec.name, f"{spec.name} needs {fact}, and nobody denied that.")
            else:
                remedy = "Supply it as an input, or add a step that returns it."
                text = f"{spec.name} needs {fact}, which nothing makes.{_near_miss(planner, fact)} {remedy}"
                yield _Obstacle(spec.name, text)
            waits.add_edges_from((spec.name, maker.name) for maker in makers)
            todo += [maker for maker in makers if maker not in seen]
            seen.update(makers)
    if not networkx.is_directed_acyclic_graph(waits):
        cycle = [edge[0] for edge in networkx.find_cycle(waits)]
        yield _Obstacle(cycle[0], f"{' -> '.join([*cycle, cycle[0]])} is a loop that nothing starts.")


def _blocked(planner: Planner, spec: StepSpec) -> str | None:
    state = planner.state
    call = bind(planner.run_id, spec, state.board)
    if spec.name in state.failed:
        return "failed"
    if call and call.node in state.refused:
        if (refusal := state.refused[call.node]).denied:
            is_late = refusal.content and refusal.content.get("by", "") is None
            return "was denied, since nobody answered in time" if is_late else "was denied"
        return "was refused at the gate" if spec.effect else "granted nothing"
    if condition := planner.false_condition(spec):
        return f"is barred by its condition {condition.name}, and nothing left can change that"
    if call and state.has_made(call.node):
        made = state.made[call.node].entries
        slots = ", ".join(entry.slot + ("" if entry.live else " (now stale)") for entry in made) or "nothing"
        makers = _upstream(planner, spec)
        spent = [one for one in makers if one is not spec and state.runs[one.name] == one.max_runs]
        limits = "".join(
            f"; {one.name} could give it new ones, but has max_runs={one.max_runs}" for one in spent
        )
        return f"already ran on these inputs, and made {slots}{limits}"
    if planner.set_aside(spec):
        return f"has run as often as it may (max_runs={spec.max_runs})"
    return None


def _upstream(planner: Planner, spec: StepSpec) -> list[StepSpec]:
    """The steps that feed it directly, and those of any loop that it is in."""
    producers = planner.graph.producers
    found = {maker: None for fact in spec.required for maker in producers.get(fact, ())}
    direct = list(found)
    for one in (todo := list(found)):
        fresh = {
            maker: None for fact in one.required for maker in producers.get(fact, ()) if maker not in found
        }
        found |= fresh
        todo += fresh
    return list(found) if spec in found else direct


def _near_miss(planner: Planner, wanted: str) -> str:
    known = sorted({*planner.graph.producers, *planner.state.board.facts()} - {wanted})

    def core(fact: str) -> str:
        return fact.partition("@")[0].removeprefix("list[").removesuffix("]")

    near = [fact for fact in known if core(fact) == core(wanted)] or difflib.get_close_matches(
        wanted, known, 2, 0.7
    )
    return f" Did you mean {' or '.join(near[:3])}?" if near else ""
