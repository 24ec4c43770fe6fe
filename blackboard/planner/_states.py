"""With deletes the order matters, so the search is over states, each held as the bits of an integer."""

from collections.abc import Callable, Hashable, Sequence
from heapq import heappop, heappush

from ._model import Step, Work
from ._reduce import mask
from ._relaxed import NEVER, Relaxed

_Move = tuple[int, int, int, int, int]
"""A step's needs, the facts it leaves alone, its gives, its cost and its index."""


def cheapest_sequence(
    steps: Sequence[Step],
    costs: list[int],
    start: frozenset[Hashable],
    goal: frozenset[Hashable],
    needed: set[Hashable],
    limit: int,
) -> tuple[list[int] | None, bool]:
    """The best order found, if any, and whether that answer is proved."""
    number = _number(steps, start, goal, needed)

    def numbers(facts: frozenset[Hashable]) -> list[int]:
        return sorted(number[fact] for fact in facts & needed)

    needs = [numbers(step.needs) for step in steps]
    gives = [numbers(step.gives) for step in steps]
    moves = [
        (mask(needs[i]), ~mask(numbers(step.removes)), mask(gives[i]), costs[i], i)
        for i, step in enumerate(steps)
    ]
    work = Work(0)
    graph = Relaxed(needs, gives, numbers(goal), len(number), work)

    def holding(state: int) -> list[int]:
        return [fact for fact in range(len(number)) if state >> fact & 1]

    def lower_bound(state: int) -> float:
        return graph.cut(holding(state), [*costs, 0], [], NEVER)

    def steps_left(state: int) -> float:
        chosen = graph.greedy(holding(state), [1] * len(costs) + [0])
        return NEVER if chosen is None else len(chosen)

    # Small spaces are done before an estimate would pay for itself. The last try settles for any plan.
    for estimate, exact, share in ((None, True, 0.1), (lower_bound, True, 0.65), (steps_left, False, 0.2)):
        work.left = int(limit * share)
        order = _best_first(moves, mask(numbers(start)), mask(numbers(goal)), estimate, exact, work)
        if order is not None:
            return order, exact
        if work.left > 0:
            return None, True
    return None, False


def _number(
    steps: Sequence[Step], start: frozenset[Hashable], goal: frozenset[Hashable], needed: set[Hashable]
) -> dict[Hashable, int]:
    """Order facts by the part they play, so that hash order has no say in a tie."""
    parts: dict[Hashable, list[int]] = {fact: [fact in start, fact in goal] for fact in needed}
    for i, step in enumerate(steps):
        for part, facts in enumerate((step.needs, step.gives, step.removes)):
            for fact in facts & needed:
                parts[fact].append(3 * i + part)
    return {fact: n for n, fact in enumerate(sorted(parts, key=parts.__getitem__))}


def _best_first(
    moves: list[_Move],
    start: int,
    goal: int,
    estimate: Callable[[int], float] | None,
    exact: bool,
    work: Work,
) -> list[int] | None:
    seen = {start: (0, start, -1)}
    estimates: dict[int, float] = {}
    heap: list[tuple[float, float, int, int]] = [(0, 0, 0, start)]
    while heap and work.left > 0:
        _, _, paid, state = heappop(heap)
        if paid > seen[state][0]:
            continue
        if state & goal == goal:
            order = []
            while state != start:
                _, state, i = seen[state]
                order.append(i)
            return order[::-1]
        lacking = ~state
        open_moves = [move for move in moves if not move[0] & lacking]
        work.left -= len(moves) // 3 + 3 * len(open_moves) + 1
        for _, keep, gives, cost, i in open_moves:
            after = state & keep | gives
            total = paid + cost
            known = seen.get(after)
            if known is not None and (known[0] <= total or not exact):
                continue
            seen[after] = (total, state, i)
            left: float = 0
            if estimate is not None:
                if after not in estimates:
                    estimates[after] = estimate(after)
                left = estimates[after]
            if left != NEVER:
                heappush(heap, (total + left if exact else left, left, total, after))
    return None
