"""From an agent and a run's state to a planning problem, and from its answer to an order of steps."""

import heapq
import inspect
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from pydantic import BaseModel

from ..actions import ActionSpec, Function, Graph, StepSpec, all_params, granted_params
from ..board import DefinitionError, InputError, Report, StepError, fact, is_amount, is_model, watching
from ..planner import GaveUp, Plan, Step, solve
from ._calls import Call, arguments, bind
from .journal import State

DONE = ("done",)
_FIRST_PLANS: WeakKeyDictionary[Graph, dict[Hashable, Any]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Target:
    """What ends a run: the step of this name, a value with this fact, or any goal if neither is set."""

    name: str | None = None
    fact: str | None = None

    @classmethod
    def of(cls, graph: Graph, goal: object) -> "Target":
        if is_model(goal, BaseModel):
            return cls(fact=fact(goal))
        if goal is None:
            if not graph.goals and not graph.utility:
                raise DefinitionError(
                    f"{graph.name} has no goal. Mark one with @agent.goal, or pass goal=SomeType."
                )
            return cls()
        for spec in graph.specs.values():
            if spec.role != "promotion" and goal in (spec.name, spec.body.call):
                return cls(name=spec.name)
        if isinstance(goal, str) and goal in graph.producers:
            return cls(fact=goal)
        known = ", ".join(spec.name for spec in graph.goals) or "none"
        raise InputError(f"{goal!r} is no step or type of {graph.name}. Its goals are: {known}.")

    def ending(self, graph: Graph) -> set[str] | None:
        """The steps after which nothing runs, if that is not every goal."""
        if self.name:
            return {self.name}
        return graph.goals_ending_on(self.fact) if self.fact else None


@dataclass(frozen=True)
class Route:
    """Each step is a name and the outcome hoped for."""

    steps: list[list[Any]]
    cost: float
    optimal: bool

    @property
    def names(self) -> list[str]:
        return [name for name, _ in self.steps]


class Broken(Exception):
    """A condition or cost function raised, or gave no answer."""

    def __init__(self, spec: StepSpec, what: str, error: Exception) -> None:
        self.spec = spec
        self.what = what
        self.error = error


class Planner:
    def __init__(
        self,
        run_id: str,
        graph: Graph,
        state: State,
        target: Target,
        watch: Callable[[str], Report] | None = None,
    ) -> None:
        self._watch = watch
        self.run_id = run_id
        self.graph = graph
        self.state = state
        self.target = target
        makers = graph.producers.get(target.fact or "", ())
        self._goals_only = not target.fact or any(spec.role == "goal" for spec in makers)
        self._answers: dict[tuple[Any, ...], Any] = {}

    def finishes(self, spec: StepSpec, outcome: int, facts: Collection[str] | None = None) -> bool:
        if self._goals_only and not (
            spec.name == self.target.name if self.target.name else spec.role == "goal"
        ):
            return False
        if self.target.fact:
            return self.target.fact in (spec.gives[outcome] if facts is None else facts)
        return bool(spec.results[outcome]) or len(spec.results) == 1

    def set_aside(self, spec: StepSpec) -> bool:
        return spec.name in self.state.failed or self.state.runs[spec.name] == spec.max_runs

    def false_condition(self, spec: StepSpec) -> Function | None:
        """The first that does not hold. One whose inputs do not exist yet is hoped for."""
        for condition in spec.when:
            if self._ask(spec, condition, "condition") is False:
                return condition
        return None

    def cost(self, spec: StepSpec) -> float:
        """A cost whose inputs do not exist yet is hoped to be nothing."""
        if spec.cost_function:
            return self._ask(spec, spec.cost_function, "cost function") or 0
        return spec.cost

    def ready(self, spec: StepSpec) -> Call[StepSpec] | None:
        board = self.state.board
        if self.set_aside(spec) or not all(map(board.newest, spec.needs)) or self.false_condition(spec):
            return None
        call = bind(self.run_id, spec, board)
        if call is None or self.state.has_made(call.node) or call.node in self.state.refused:
            return None
        call.grants |= self.state.grants.upon
        for key, function in spec.queries.items():
            call.queries[key] = self._query(spec, function, call)
        return call

    def _query(self, spec: StepSpec, function: Function, call: Call[StepSpec]) -> str:
        try:
            with watching(self._watch and self._watch(spec.name)):
                query = function.call(**arguments(function, call.entries, self.graph.classes))
            if not isinstance(query, str):
                raise StepError(f"It returned {query!r}. Return a string.")
        except Exception as error:
            raise Broken(spec, f"the about= function {function.name} of {spec.name}", error) from error
        return query

    def towards_tools(self, loop: StepSpec) -> Call[StepSpec] | None:
        """The next step towards a grant that one of a loop's tools lacks. No effect is performed for its sake."""
        for param in (param for tool in loop.tools for param in granted_params(tool)):
            if self.state.board.newest(param.fact):
                continue
            aside = Planner(self.run_id, self.graph, self.state, Target(fact=param.fact), self._watch)
            barred = {s.name for s in self.graph.specs.values() if s.acts or s.role == "goal" or s is loop}
            route = aside.route(without=barred)
            if isinstance(route, Route) and (call := self.ready(self.graph.specs[route.names[0]])):
                return call
        return None

    def still_holds(self) -> bool:
        """Whether the plan survives what the last step made, as far as conditions and costs go."""
        watching = [
            spec for e in self.state.fresh for f in e.facts for spec in self.graph.watchers.get(f, ())
        ]
        return not any(
            spec.cost_function or self.false_condition(spec) for spec in watching if not self.set_aside(spec)
        )

    def best(self) -> Route | GaveUp | None:
        """With no conditions or cost functions, a first plan depends only on types, so runs share it."""
        if self.state.steps or any(spec.deciders for spec in self.graph.specs.values()):
            return self.route()
        known = _FIRST_PLANS.setdefault(self.graph, {})
        key = (self.target, frozenset(self.state.board.facts()))
        if key not in known and len(known) < 64:
            known[key] = self.route()
        return known[key] if key in known else self.route()

    def route(
        self, *, without: Collection[str] = (), assume: Collection[str] = (), using: str = ""
    ) -> Route | GaveUp | None:
        have: set[Hashable] = {*self.state.board.facts(), *assume}
        options = list(self.options(without, using))
        origin = {step.name: (spec, outcome) for step, spec, outcome in options}
        steps = [step for step, _, _ in options]
        goal = [DONE]
        while isinstance(plan := solve(steps, have, goal), Plan):
            # A plan may not hope for two outcomes of one branch.
            uses = Counter(origin[step.name][0].name for step in plan.steps)
            if not (twice := {name for name, n in uses.items() if n > 1}):
                chosen = [(step, *origin[step.name]) for step in plan.steps]
                cost = math.fsum(self.cost(spec) for _, spec, _ in chosen)
                return Route(
                    [[spec.name, n] for _, spec, n in ordered(self.graph, chosen, have)], cost, plan.optimal
                )
            have |= {("once", name) for name in twice}
            steps = [
                _once(step, name) if (name := origin[step.name][0].name) in twice else step for step in steps
            ]
        return plan if isinstance(plan, GaveUp) else None

    def options(self, without: Collection[str] = (), using: str = "") -> Iterator[tuple[Step, StepSpec, int]]:
        """A step for each outcome of each action.

        One that has run on its inputs, or whose condition is false, needs a token that only a maker of those
        inputs gives. That is how the planner knows which actions can change a condition.
        """
        tokens: dict[str, list[Hashable]] = defaultdict(list)
        usable: list[tuple[StepSpec, list[Hashable]]] = []
        for spec in self.graph.specs.values():
            if spec.name in without or self.set_aside(spec):
                continue
            call = bind(self.run_id, spec, self.state.board)
            needs = list[Hashable](spec.needs)
            if call and call.node in self.state.refused:
                continue
            if call and self.state.has_made(call.node):
                needs.append(("again", spec.name))
                for wanted in spec.required:
                    tokens[wanted].append(needs[-1])
            if condition := self.false_condition(spec):
                needs.append(("when", spec.name))
                for param in condition.params:
                    tokens[param.fact].append(needs[-1])
            usable.append((spec, needs))
        best = max((spec.value for spec in self.graph.goals), default=0)
        for spec, needs in usable:
            cost = self.cost(spec)
            for outcome, facts in enumerate(spec.gives):
                name = f"{spec.name}/{outcome}"
                used = [("used",)] * (spec.name == using)
                if self.finishes(spec, outcome):
                    forgone = best - spec.value if spec.role == "goal" else 0
                    also = [("used",)] * (using not in ("", spec.name))
                    yield Step(name, [*needs, *also], [DONE], cost=cost + forgone), spec, outcome
                else:
                    gives = [*facts, *used, *(token for f in facts & tokens.keys() for token in tokens[f])]
                    yield Step(name, needs, gives, cost=cost), spec, outcome

    def most_valuable(self) -> Call[StepSpec] | None:
        """For utility mode. Promotions go first, since they only widen the choice."""
        available = [call for spec in self.graph.specs.values() if (call := self.ready(spec))]
        worth = {call: call.spec.value - self.cost(call.spec) for call in available}
        worthwhile = [call for call in available if worth[call] >= 0 or call.spec.role == "promotion"]
        return max(worthwhile, key=lambda call: (call.spec.role == "promotion", worth[call]), default=None)

    def _ask(self, spec: StepSpec, function: Function, what: str) -> Any:
        entries = {param.fact: self.state.board.newest(param.fact) for param in function.params}
        # In a preview, an input may be assumed and have no value.
        assumed = not self.run_id and any(entry and entry.value is None for entry in entries.values())
        if assumed or not all(entries[wanted] for wanted in function.needs):
            return None
        key = (id(function), *(entry and entry.id for entry in entries.values()))
        if key not in self._answers:
            given = arguments(function, entries, self.graph.classes)
            try:
                with watching(self._watch and self._watch(spec.name)):
                    answer = function.call(**given)
                if not (is_amount(answer) if function is spec.cost_function else _is_answer(answer)):
                    wanted = (
                        "a finite number of 0 or more" if function is spec.cost_function else "True or False"
                    )
                    raise StepError(f"It returned {answer!r}. Return {wanted}.")
            except Exception as error:
                raise Broken(spec, f"the {what} {function.name} of {spec.name}", error) from error
            self._answers[key] = answer if function is spec.cost_function else bool(answer)
        return self._answers[key]


def _is_answer(answer: object) -> bool:
    return answer is not None and not inspect.isawaitable(answer)


def _once(step: Step, name: str) -> Step:
    return Step(step.name, {*step.needs, ("once", name)}, step.gives, [("once", name)], step.cost)


def may_disappoint(graph: Graph, spec: StepSpec) -> bool:
    """Whether its result could make the rest of the plan useless."""
    waits = isinstance(spec, ActionSpec) and spec.waits
    return bool(
        spec.gated or waits or len(spec.results) > 1 or not graph.watchers.keys().isdisjoint(spec.makes)
    )


def ordered(
    graph: Graph, plan: list[tuple[Step, StepSpec, int]], have: set[Hashable]
) -> list[tuple[Step, StepSpec, int]]:
    """What may disappoint goes early and effects go late, as far as dependencies allow."""
    later: list[set[int]] = [set() for _ in plan]
    makers: dict[Hashable, list[int]] = defaultdict(list)
    depth = [0] * len(plan)
    for n, (step, _, _) in enumerate(plan):
        for maker in (makers[need][0] for need in step.needs - have):
            later[maker].add(n)
            depth[n] = max(depth[n], depth[maker] + 1)
        for given in step.gives:
            makers[given].append(n)
    urgent = [may_disappoint(graph, spec) for _, spec, _ in plan]
    for n in reversed(range(len(plan))):
        urgent[n] = urgent[n] or any(urgent[m] for m in later[n])
    # A step also waits for whatever would supply an optional input, or replace one that it has.
    for n, (_, spec, _) in enumerate(plan):
        for maker in (m for param in all_params(spec) for m in makers.get(param.fact, ())):
            if n not in later[maker] and not _leads(later, n, maker):
                later[maker].add(n)

    def priority(n: int) -> tuple[Any, ...]:
        step, spec, _ = plan[n]
        return DONE in step.gives, spec.acts, not urgent[n], depth[n], graph.order[spec.name], n

    blockers = Counter(m for after in later for m in after)
    ready = sorted(priority(n) for n in range(len(plan)) if not blockers[n])
    order = []
    while ready:
        order.append(heapq.heappop(ready)[-1])
        for m in later[order[-1]]:
            blockers[m] -= 1
            if not blockers[m]:
                heapq.heappush(ready, priority(m))
    return [plan[n] for n in order]


def _leads(later: list[set[int]], start: int, end: int) -> bool:
    seen = {start}
    todo = [start]
    for n in todo:
        todo += later[n] - seen
        seen |= later[n]
    return end in seen
