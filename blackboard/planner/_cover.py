"""Without deletes a plan is a set of steps, so the search is over sets and never over orders."""

from collections.abc import Iterator
from dataclasses import dataclass

from ._frontier import Frontier, layered
from ._model import Work
from ._reduce import Problem
from ._relaxed import NEVER, Landmark, Relaxed

# Branch and bound settles most problems within this much work. The rest are worth a search by layers.
_QUICK = 100_000
_NARROW = 100


@dataclass
class _Node:
    paid: float
    costs: list[float]
    """What is left of each step's cost after the landmarks' shares."""
    landmarks: list[Landmark]


def cheapest_cover(problem: Problem, work: Work) -> tuple[list[int], bool]:
    """Branch and bound on landmarks. Returns steps in a working order, and whether they are optimal."""
    search = _Search(problem, work)
    proved = search.run()
    return [problem.origin[i] for i in search.best], proved


class _Search:
    def __init__(self, problem: Problem, work: Work) -> None:
        self.problem = problem
        self.work = work
        self.graph = Relaxed(problem.needs, problem.gives, problem.goal, len(problem.givers), work)
        self.costs: list[float] = [*problem.costs, 0]
        self.certain = [g for fact, g in enumerate(problem.givers) if problem.certain >> fact & 1]
        self.forced = {givers[0] for givers in self.certain if len(givers) == 1}
        self.best: list[int] = []
        self.best_cost = NEVER

    def run(self) -> bool:
        self._offer(self.costs)
        root = self._root()
        patience = float(self.work.left - _QUICK)
        stack = [iter([root])]
        while stack:
            if self.work.left < patience:
                patience = -NEVER
                if self._by_layers(root.landmarks):
                    return True
            node = next(stack[-1], None)
            if node is None:
                stack.pop()
                continue
            bound = node.paid + sum(share for share, _ in node.landmarks)
            if bound < self.best_cost:
                bound += self.graph.cut((), node.costs, node.landmarks, self.best_cost - bound)
            if bound >= self.best_cost:
                continue
            if self.work.left <= 0:
                return False
            self._offer(self._steered(node))
            if bound < self.best_cost:
                stack.append(self._children(node, bound))
        return True

    def _by_layers(self, landmarks: list[Landmark]) -> bool:
        """True if it proves the best plan. A narrow search goes first, since a cheaper plan prunes the full one."""
        if (order := layered(self.problem)) is None:
            return False
        frontier = Frontier(self.problem, order, landmarks, self.work)
        reserve = self.work.left / 4
        for width in (_NARROW, None):
            chosen, proved = frontier.search(self.best_cost, width, reserve)
            if chosen is not None:
                order_of_steps = self.graph.order(chosen)
                assert order_of_steps is not None
                self.best = order_of_steps
                self.best_cost = sum(self.costs[i] for i in chosen)
            if proved:
                return True
        return False

    def _root(self) -> _Node:
        """Start from the landmarks that can be read off, which keeps long chains linear."""
        node = _Node(0, self.costs[:], [])
        for givers in self.certain:
            if len(givers) == 1 or all(len(self.problem.gives[i]) == 1 for i in givers):
                share = min(node.costs[i] for i in givers)
                if share:
                    node.landmarks.append((share, givers))
                    for i in givers:
                        node.costs[i] -= share
        return node

    def _steered(self, node: _Node) -> list[float]:
        """Bar all but the steps that landmarks have paid for; each costs as much as it wastes."""
        unpaid = {i for _, steps in node.landmarks if len(steps) > 1 for i in steps}
        return [NEVER if left else self.costs[i] * (i in unpaid) for i, left in enumerate(node.costs)]

    def _offer(self, costs: list[float]) -> None:
        chosen = self.graph.greedy((), costs) or []
        for i in sorted(set(chosen) - self.forced, key=lambda i: (-self.costs[i], -i)):
            if self._has_stand_in(i, chosen):
                chosen = self.graph.order([j for j in chosen if j != i]) or chosen
        cost = sum(self.costs[i] for i in chosen)
        if cost < self.best_cost and (order := self.graph.order(sorted(chosen))) is not None:
            self.best = order
            self.best_cost = cost

    def _has_stand_in(self, step: int, chosen: list[int]) -> bool:
        return any(
            other != step and other in chosen
            for fact in self.problem.gives[step]
            for other in self.problem.givers[fact]
        )

    def _children(self, node: _Node, bound: float) -> Iterator[_Node]:
        """Take each step of the smallest landmark in turn, barring those already tried."""
        # A plan with a step costs at least the bound plus what is left of that step's cost.
        costs = [left if bound + left < self.best_cost else NEVER for left in node.costs]
        landmarks = [(share, [i for i in steps if costs[i] != NEVER]) for share, steps in node.landmarks]
        self.work.left -= len(costs) + sum(len(steps) for _, steps in node.landmarks)
        sure = {steps[0] for _, steps in landmarks if len(steps) == 1}
        choices = [steps for _, steps in landmarks if sure.isdisjoint(steps)]
        if not choices:
            if sure:
                yield self._taking(sure, node.paid, costs, landmarks)
            return
        fewest = min(choices, key=len)
        for i in sorted(fewest, key=lambda i: (costs[i], i)):
            if bound + costs[i] < self.best_cost:
                yield self._taking(sure | {i}, node.paid, costs, landmarks)
            costs[i] = NEVER

    def _taking(self, taken: set[int], paid: float, costs: list[float], landmarks: list[Landmark]) -> _Node:
        child = _Node(paid + sum(self.costs[i] for i in taken), costs[:], [])
        for share, steps in landmarks:
            if taken.isdisjoint(steps):
                child.landmarks.append((share, steps))
            else:
                for i in steps:
                    child.costs[i] += share
        for i in taken:
            child.costs[i] = 0
        return child
