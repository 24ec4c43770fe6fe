"""The cheapest plan for a problem with no deletes and no cycles, found by working back from the goal.

A state is the set of facts that are still wanted. Each move takes the latest of them, and wants the needs of one of
its givers instead. Many choices among later steps leave the same facts wanted, and are then explored once. That suits
layered problems, where branch and bound meets the same lower layers again and again.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ._model import Work
from ._reduce import Problem, mask
from ._relaxed import Landmark

_State = tuple[int, int]
"""As bits: the facts that are wanted, and earlier ones that the chosen steps give as well."""


class _Way(NamedTuple):
    """The cheapest known way to a state, ending with `step`."""

    paid: int
    bound: float
    """What was paid, and the shares of the landmarks that none of its steps is in."""
    hit: int
    step: int
    earlier: "_Way | None"


def layered(problem: Problem) -> list[int] | None:
    """The facts, with each step's needs before all that it gives. None if there is no such order.

    From the goal down, it takes next the fact that brings in the fewest new ones, so that states stay small.
    """
    before = {
        fact: {need for i in givers for need in problem.needs[i]}
        for fact, givers in enumerate(problem.givers)
    }
    users = Counter(need for needs in before.values() for need in needs)
    ready = {fact for fact in before if not users[fact]}
    met = set(problem.goal)
    order = []
    while ready:
        order.append(fact := min(ready, key=lambda fact: (len(before[fact] - met), fact)))
        ready.remove(fact)
        met |= before[fact]
        for need in before[fact]:
            users[need] -= 1
            if not users[need]:
                ready.add(need)
    return order[::-1] if len(order) == len(before) else None


class Frontier:
    def __init__(self, problem: Problem, order: list[int], landmarks: Sequence[Landmark], work: Work) -> None:
        place = {fact: n for n, fact in enumerate(order)}
        self._costs = problem.costs
        self._work = work
        self._needs = [mask(place[fact] for fact in needed) for needed in problem.needs]
        self._gives = [mask(place[fact] for fact in given) for given in problem.gives]
        self._givers = [problem.givers[fact] for fact in order]
        self._goal = mask(place[fact] for fact in problem.goal)
        self._hits = [0] * len(problem.costs)
        self._shares = [share for share, _ in landmarks]
        for n, (_, steps) in enumerate(landmarks):
            for i in steps:
                self._hits[i] |= 1 << n
        self._weights: dict[int, float] = {}

    def search(
        self, ceiling: float, width: int | None = None, reserve: float = 0
    ) -> tuple[list[int] | None, bool]:
        """Steps that cost less than `ceiling`, if it finds any, and whether it is sure that none cost less still.

        With `width`, it keeps only that many states at each fact. It gives up when the work left falls to `reserve`.
        """
        waiting: list[dict[_State, _Way]] = [{} for _ in range(len(self._givers) + 1)]
        waiting[self._goal.bit_length()][self._goal, 0] = _Way(0, sum(self._shares), 0, -1, None)
        whole = True
        for fact in reversed(range(len(self._givers))):
            states = self._undominated(waiting.pop())
            if width and len(states) > width:
                states = sorted(states, key=lambda item: item[1].bound)[:width]
                whole = False
            self._work.left -= 12 * len(states) * len(self._givers[fact])
            if self._work.left <= reserve:
                return None, False
            for state, way in states:
                self._expand(fact, state, way, ceiling, waiting)
        chosen = []
        last = waiting[0].get((0, 0))
        if last is None:
            return None, whole
        while last.earlier:
            chosen.append(last.step)
            last = last.earlier
        return chosen, whole

    def _expand(
        self, fact: int, state: _State, way: _Way, ceiling: float, waiting: list[dict[_State, _Way]]
    ) -> None:
        (wanted, free) = state
        earlier = (1 << fact) - 1
        for i in self._givers[fact]:
            paid = way.paid + self._costs[i]
            bound = way.bound + self._costs[i] - self._weight(self._hits[i] & ~way.hit)
            if bound < ceiling:
                given = free | self._gives[i]
                left = (wanted | self._needs[i]) & earlier & ~given
                known = waiting[left.bit_length()]
                reached = (left, given & ((1 << left.bit_length()) - 1))
                if reached not in known or paid < known[reached].paid:
                    known[reached] = _Way(paid, bound, way.hit | self._hits[i], i, way)

    def _weight(self, landmarks: int) -> float:
        if landmarks not in self._weights:
            self._weights[landmarks] = sum(
                share for n, share in enumerate(self._shares) if landmarks >> n & 1
            )
        return self._weights[landmarks]

    def _undominated(self, states: dict[_State, _Way]) -> list[tuple[_State, _Way]]:
        """Leave out each state where another has paid no more, wants no other fact, and is given all the same."""
        any_free = 0
        any_wanted = 0
        shift = len(self._givers)
        for wanted, free in states:
            any_wanted = any_wanted | wanted
            any_free = any_free | free
        # A burden is a fact that is wanted, or one that is not given. For each, the kept states that bear it, as bits.
        burdens = any_wanted | any_free << shift
        bearers = {1 << n: 0 for n in range(burdens.bit_length()) if burdens >> n & 1}
        kept = list[tuple[_State, _Way]]()
        all_kept = 0
        for (wanted, free), way in sorted(states.items(), key=lambda item: item[1].paid):
            borne = wanted | (any_free & ~free) << shift
            worse_off = 0
            for burden, who in bearers.items():
                if not borne & burden:
                    worse_off |= who
            if worse_off == all_kept:
                place = 1 << len(kept)
                all_kept |= place
                kept.append(((wanted, free), way))
                for burden in bearers:
                    if borne & burden:
                        bearers[burden] |= place
        self._work.left -= shift // 8 + len(states) * len(bearers) * (1 + len(kept) // 5000)
        return kept
