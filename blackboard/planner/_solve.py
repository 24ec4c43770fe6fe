"""Prune a problem to what matters, then hand it to the search that fits its shape."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence

from ._cover import cheapest_cover
from ._model import GaveUp, Plan, Step, Unreachable, Work, facts
from ._reduce import reduce
from ._states import cheapest_sequence

Facts = frozenset[Hashable]


def solve(
    steps: Iterable[Step], initial: Iterable[Hashable], goal: Iterable[Hashable], *, limit: int = 12_000_000
) -> Plan | Unreachable | GaveUp:
    """Find the cheapest sequence of `steps` that leads from `initial` to every fact of `goal`.

    `limit` counts basic operations; the default is a few seconds' worth. Equal arguments give
    an equal plan in every process.
    """
    start = facts(initial)
    wanted = facts(goal)
    if wanted <= start:
        return Plan((), 0, optimal=True)
    usable, reached = _reachable(list(steps), start)
    if not wanted <= reached:
        return Unreachable(wanted - reached)
    fragile = frozenset().union(*(step.removes - step.gives for step in usable if step.removes))
    usable, needed = _relevant(usable, wanted, settled=start - fragile)
    costs = _whole_numbers([step.cost for step in usable])
    deletes = any(not step.removes.isdisjoint(needed) for step in usable)

    work = Work(limit // 20 if deletes else limit)
    chosen, proved = cheapest_cover(reduce(usable, costs, start, wanted), work)
    plan = _plan(usable, chosen, proved)
    if not deletes:
        return plan
    # Ignoring deletes never makes a plan dearer, so a cheapest one that survives them is optimal.
    works = _works(plan.steps, start, wanted)
    if works and proved:
        return plan
    order, proved = cheapest_sequence(usable, costs, start, wanted, needed, limit)
    if order is not None:
        found = _plan(usable, order, proved)
        if works and not proved and plan.cost < found.cost:
            return plan
        return found
    if works:
        return plan
    return Unreachable() if proved else GaveUp(limit)


def _plan(steps: Sequence[Step], order: Sequence[int], optimal: bool) -> Plan:
    return Plan(tuple(steps[i] for i in order), math.fsum(steps[i].cost for i in order), optimal)


def _works(steps: Sequence[Step], state: Facts, goal: Facts) -> bool:
    for step in steps:
        if not step.needs <= state:
            return False
        state = (state - step.removes) | step.gives
    return goal <= state


def _reachable(steps: list[Step], start: Facts) -> tuple[list[Step], set[Hashable]]:
    """The steps that could ever apply, deletes aside. Each waits on one missing fact at a time."""
    have = set(start)
    waiting: dict[Hashable, list[tuple[int, Iterator[Hashable]]]] = defaultdict(list)
    todo = [(i, iter(step.needs)) for i, step in enumerate(steps)]
    applied = []
    for watch in todo:
        for fact in watch[1]:
            if fact not in have:
                waiting[fact].append(watch)
                break
        else:
            applied.append(watch[0])
            new = steps[watch[0]].gives - have
            have |= new
            for fact in new:
                if fact in waiting:
                    todo += waiting.pop(fact)
    return [steps[i] for i in sorted(applied)], have


def _relevant(steps: list[Step], goal: Facts, settled: Facts) -> tuple[list[Step], set[Hashable]]:
    """The steps that the goal could depend on, and the facts that they and it need."""
    asked = goal.union(*(step.needs for step in steps)) - settled
    givers: dict[Hashable, list[int]] = defaultdict(list)
    for i, step in enumerate(steps):
        for fact in step.gives & asked:
            givers[fact].append(i)
    needed = set(goal - settled)
    todo = list(needed)
    kept = set()
    for fact in todo:
        for i in givers.get(fact, ()):
            if i not in kept:
                kept.add(i)
                new = steps[i].needs - needed - settled
                needed |= new
                todo += new
    return [steps[i] for i in sorted(kept)], needed


def _whole_numbers(costs: list[float]) -> list[int]:
    """Costs to ten digits of the smallest, so that 0.1 + 0.2 ties with 0.3 and bounds are exact."""
    digits = 9 - math.floor(math.log10(min((cost for cost in costs if cost), default=1)))
    scale: int = 10 ** max(digits, 0)
    whole = {}
    for cost in set(costs):
        top, bottom = cost.as_integer_ratio()
        whole[cost] = (2 * top * scale + bottom) // (2 * bottom)
    unit = math.gcd(*whole.values()) or 1
    return [whole[cost] // unit for cost in costs]
