"""Bounds on the cost of a goal when nothing is deleted: LM-cut from below, a greedy plan from above."""

import math
from collections.abc import Iterable, Sequence
from heapq import heappop, heappush

from ._model import Work

Landmark = tuple[float, list[int]]
"""A share of the cost, and steps of which every plan holds at least one."""

NEVER = math.inf


class Relaxed:
    """The graph of steps and facts, plus a fact that always holds and a free step that ends a plan.

    Methods take a cost per step, with that last step's 0 at the end and NEVER for a barred step.
    """

    def __init__(
        self, needs: Sequence[list[int]], gives: Sequence[list[int]], goal: list[int], size: int, work: Work
    ) -> None:
        self.always = size
        self.done = size + 1
        self.needs = [needed or [self.always] for needed in (*needs, goal)]
        self.gives = [*gives, [self.done]]
        self.users: list[list[int]] = [[] for _ in range(size + 2)]
        self.givers: list[list[int]] = [[] for _ in range(size + 2)]
        for i, needed in enumerate(self.needs):
            for fact in needed:
                self.users[fact].append(i)
            for fact in self.gives[i]:
                self.givers[fact].append(i)
        self.counts = [len(needed) for needed in self.needs]
        self.sweep = sum(self.counts) + sum(map(len, self.gives)) + 4 * size
        self.work = work

    def _spread(
        self, state: Iterable[int], costs: Sequence[float], *, additive: bool
    ) -> tuple[list[float], list[int], list[int]]:
        """Each fact's cost and best giver, and each step's dearest need (-1 if it never applies)."""
        self.work.left -= self.sweep
        users = self.users
        gives = self.gives
        value = [NEVER] * len(users)
        giver = [-1] * len(users)
        dearest = [-1] * len(gives)
        missing = self.counts[:]
        total = list(costs)
        heap: list[tuple[float, int]] = [(0, fact) for fact in (*state, self.always)]
        for _, fact in heap:
            value[fact] = 0
        while heap:
            cost, fact = heappop(heap)
            if cost > value[fact]:
                continue
            for i in users[fact]:
                missing[i] -= 1
                if additive:
                    total[i] += cost
                if not missing[i] and costs[i] != NEVER:
                    dearest[i] = fact
                    after = total[i] if additive else cost + costs[i]
                    for given in gives[i]:
                        if after < value[given]:
                            value[given] = after
                            giver[given] = i
                            heappush(heap, (after, given))
        return value, giver, dearest

    def greedy(self, state: Iterable[int], costs: Sequence[float]) -> list[int] | None:
        """Steps that reach the goal, taking each fact from the giver that looks cheapest."""
        value, giver, _ = self._spread(state, costs, additive=True)
        if value[self.done] == NEVER:
            return None
        chosen: dict[int, None] = {}
        todo = list(self.needs[-1])
        for fact in todo:
            i = giver[fact]
            if i >= 0 and i not in chosen:
                chosen[i] = None
                todo += self.needs[i]
        return list(chosen)

    def order(self, steps: Sequence[int]) -> list[int] | None:
        """Those of `steps` that apply from an empty state, in a working order; None short of the goal."""
        have = {self.always}
        waiting: dict[int, list[int]] = {}
        todo = list(steps)
        ordered = []
        for i in todo:
            for fact in self.needs[i]:
                if fact not in have:
                    waiting.setdefault(fact, []).append(i)
                    break
            else:
                ordered.append(i)
                for fact in self.gives[i]:
                    have.add(fact)
                    if fact in waiting:
                        todo += waiting.pop(fact)
        self.work.left -= 6 * len(todo)
        return ordered if have.issuperset(self.needs[-1]) else None

    def cut(self, state: Iterable[int], costs: list[float], found: list[Landmark], enough: float) -> float:
        """LM-cut: add landmarks to `found`, take their shares out of `costs`, and return the sum."""
        value, _, dearest = self._spread(state, costs, additive=False)
        if value[self.done] == NEVER:
            return NEVER
        needs = self.needs
        gives = self.gives
        users = self.users
        givers = self.givers
        bound: float = 0
        while value[self.done] and bound < enough and self.work.left > 0:
            zone = {self.done}
            todo = [self.done]
            entering = []
            for fact in todo:
                for i in givers[fact]:
                    source = dearest[i]
                    if source >= 0 and source not in zone:
                        if costs[i]:
                            entering.append(i)
                        else:
                            zone.add(source)
                            todo.append(source)
            landmark = [i for i in dict.fromkeys(entering) if dearest[i] not in zone]
            share = min([costs[i] for i in landmark])
            bound += share
            found.append((share, landmark))

            heap: list[tuple[float, int]] = []
            spent = 3 * (len(todo) + len(entering))
            for i in landmark:
                costs[i] -= share
            changed = landmark
            while True:
                for i in changed:
                    source = dearest[i]
                    top = value[source]
                    for fact in needs[i]:
                        if value[fact] > top:
                            source = fact
                            top = value[fact]
                    dearest[i] = source
                    after = top + costs[i]
                    for given in gives[i]:
                        if after < value[given]:
                            value[given] = after
                            heappush(heap, (after, given))
                spent += 6 * len(changed) + 6
                if not heap:
                    break
                cost, fact = heappop(heap)
                changed = [i for i in users[fact] if dearest[i] == fact] if cost == value[fact] else []
            self.work.left -= spent
        return bound
