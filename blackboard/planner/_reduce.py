"""Shrink a problem without deletes, keeping at least one of its cheapest plans."""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

from ._model import Step


@dataclass
class Problem:
    """Steps and facts as small integers. Nothing holds at the start."""

    origin: list[int]
    needs: list[list[int]]
    gives: list[list[int]]
    costs: list[int]
    goal: list[int]
    givers: list[list[int]]
    certain: int = 0
    """A bit for each fact that every plan makes true."""


def mask(numbers: Iterable[int]) -> int:
    bits = 0
    for number in numbers:
        bits |= 1 << number
    return bits


def reduce(
    steps: Sequence[Step], costs: list[int], start: frozenset[Hashable], goal: frozenset[Hashable]
) -> Problem:
    needs = [step.needs - start for step in steps]
    asked = (goal - start).union(*needs)
    problem = _number(range(len(steps)), needs, [step.gives & asked for step in steps], costs, goal - start)
    while True:
        before, problem.certain = _implied(problem)
        gives = [[f for f in given if not before[i] >> f & 1] for i, given in enumerate(problem.gives)]
        kept = _undominated(problem, gives, before)
        if len(kept) == len(gives) and gives == problem.gives:
            return problem
        kept = _still_relevant(problem, gives, kept)
        asked = frozenset(problem.goal).union(*(problem.needs[i] for i in kept))
        problem = _number(
            [problem.origin[i] for i in kept],
            [problem.needs[i] for i in kept],
            [asked.intersection(gives[i]) for i in kept],
            [problem.costs[i] for i in kept],
            problem.goal,
        )


def _number(
    origin: Iterable[int],
    needs: Sequence[Iterable[Hashable]],
    gives: Sequence[Iterable[Hashable]],
    costs: list[int],
    goal: Iterable[Hashable],
) -> Problem:
    """Name each fact by who gives it: that merges twins, and leaves hash order no say in a tie."""
    givers: dict[Hashable, list[int]] = defaultdict(list)
    for i, given in enumerate(gives):
        for fact in given:
            givers[fact].append(i)
    groups = sorted(set(map(tuple, givers.values())))
    position = {group: n for n, group in enumerate(groups)}
    number = {fact: position[tuple(group)] for fact, group in givers.items()}
    given_by: list[list[int]] = [[] for _ in gives]
    for n, group in enumerate(groups):
        for i in group:
            given_by[i].append(n)
    return Problem(
        list(origin),
        [sorted({number[fact] for fact in needed}) for needed in needs],
        given_by,
        costs,
        sorted({number[fact] for fact in goal}),
        [list(group) for group in groups],
    )


def _implied(problem: Problem) -> tuple[list[int], int]:
    """The facts that are sure to hold before each step, and at the goal, as bits."""
    users: list[list[int]] = [[] for _ in problem.givers]
    for i, needed in enumerate(problem.needs):
        for fact in needed:
            users[fact].append(i)
    missing = [len(needed) for needed in problem.needs]
    gives = [mask(given) for given in problem.gives]
    along = [-1] * len(users)
    before = [-1] * len(missing)
    queue = deque(i for i, count in enumerate(missing) if not count)
    queued = set(queue)
    while queue:
        i = queue.popleft()
        queued.remove(i)
        bits = 0
        for fact in problem.needs[i]:
            bits |= along[fact]
        before[i] = bits
        bits |= gives[i]
        for fact in problem.gives[i]:
            old = along[fact]
            if old & bits != old:
                along[fact] = old & bits
                for user in users[fact]:
                    missing[user] -= old == -1
                    if not missing[user] and user not in queued:
                        queued.add(user)
                        queue.append(user)
    certain = 0
    for fact in problem.goal:
        certain |= along[fact]
    return before, certain


def _undominated(problem: Problem, gives: list[list[int]], before: list[int]) -> list[int]:
    """Drop each step that another can stand in for at no more cost. Of equals, the first stays."""
    needs = [mask(needed) for needed in problem.needs]
    bits = [mask(given) for given in gives]
    rivals = [len(givers) for givers in problem.givers]
    costs = problem.costs
    dropped = set()
    for i in reversed(range(len(gives))):
        if not gives[i]:
            dropped.add(i)
            continue
        mine = bits[i]
        unsure = ~before[i]
        cost = costs[i]
        for j in problem.givers[min(gives[i], key=rivals.__getitem__)]:
            if j != i and costs[j] <= cost and bits[j] & mine == mine and not needs[j] & unsure:  # noqa: SIM102
                if j not in dropped:
                    dropped.add(i)
                    break
    return [i for i in range(len(gives)) if i not in dropped]


def _still_relevant(problem: Problem, gives: list[list[int]], kept: list[int]) -> list[int]:
    givers = defaultdict(list)
    for i in kept:
        for fact in gives[i]:
            givers[fact].append(i)
    todo = list(problem.goal)
    relevant = set()
    for fact in todo:
        for i in givers.pop(fact, ()):
            if i not in relevant:
                relevant.add(i)
                todo += problem.needs[i]
    return sorted(relevant)
