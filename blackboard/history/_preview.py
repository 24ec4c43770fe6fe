"""What the planner would do, and why not something else, without running a step."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from ..actions import Graph, SetSpec, Spec, StepSpec
from ..board import Entry, InputError, StepError, facts_of
from ..runtime._diagnosis import diagnose, reachable
from ..runtime._inputs import input_rows
from ..runtime._plans import Broken, Planner, Route, Target
from ..runtime.journal import State


class Preview:
    """With no inputs given, every input is taken as present, and conditions on them are hoped for."""

    def __init__(
        self,
        graph: Graph,
        inputs: Sequence[Any] = (),
        named: Mapping[str, Any] | None = None,
        goal: object = None,
    ) -> None:
        self._graph = graph
        state = State()
        for row in input_rows(graph, inputs, named or {}):
            state.apply(row, 0)
        for param in () if state.rows else graph.inputs:
            state.board.put([Entry(param.fact, facts_of(param.cls, param.slot, param.many), None)])
        self._planner = Planner("", graph, state, Target.of(graph, goal))
        self._promotions = graph.promotions

    def hopeful(self) -> Route | None:
        """The plan that a run starts with, in which every promotion passes."""
        return self._route()

    def assuming(self, approved: Collection[str] = ()) -> Route | None:
        """The plan if these types are granted, and no others."""
        outputs = {spec.outcomes[0][0].slot: spec.outcomes[0][0] for spec in self._promotions}
        if unknown := [name for name in approved if name not in outputs]:
            raise InputError(
                f"No promotion grants {unknown[0]}. Choose from: {', '.join(outputs) or 'none'}."
            )
        assume = [fact for name in approved for fact in outputs[name].facts]
        return self._route(without=[spec.name for spec in self._promotions], assume=assume)

    def obstacles(self) -> str:
        return diagnose(self._planner)

    def why_not(self, name: str) -> str:
        if name not in self._graph.specs:
            raise InputError(
                f"{self._graph.name} has no step {name!r}. Choose from: {', '.join(self._graph.specs)}."
            )
        spec = self._graph.specs[name]
        best = self.hopeful()
        if best and name in best.names:
            return f"{name} is in the plan."
        if spec not in self._relevant():
            return f"{name} is irrelevant: nothing that the goal needs comes from it."
        if self._planner.false_condition(spec) or not reachable(self._planner).issuperset(spec.needs):
            return f"{name} lacks an input:\n{diagnose(self._planner, spec)}"
        if not best or not (other := self._route(using=name)):
            return f"{name} could run, but no plan with it reaches the goal."
        verdict = "is dearer" if other.cost > best.cost else "lost a tie, or serves a less valuable goal"
        return f"{name} {verdict}: the best plan with it costs {other.cost:g}, against {best.cost:g}."

    def approvals(self) -> list[dict[str, Any]]:
        """For each promotion: its floor, the steps that its type unlocks, and the actions that it skips."""
        plain = self.assuming()
        found = []
        for spec in self._promotions:
            output = spec.outcomes[0][0]
            (authority, confidence) = self._graph.floor(spec)
            granted = self.assuming([output.slot])
            skips = [name for name in plain.names if name not in granted.names] if plain and granted else []
            found.append(
                {
                    "type": output.slot,
                    "rule": spec.name,
                    "min_authority": authority.name,
                    "min_confidence": confidence,
                    "reaches_effect": spec.name in self._graph.before_effects,
                    "unlocks": self._unlocked(spec),
                    "skips": skips,
                }
            )
        return found

    def _unlocked(self, promotion: StepSpec) -> list[str]:
        """The steps that take its type, and those that only they can feed."""
        graph = self._graph
        found = [promotion]
        for spec in found:
            only = [f for f in spec.makes if spec is promotion or all(m in found for m in graph.producers[f])]
            takers = (
                s for f in sorted(only) for s in (*graph.consumers.get(f, ()), *graph.watchers.get(f, ()))
            )
            found += [taker for taker in dict.fromkeys(takers) if taker not in found]
        by_the_gate = (
            one.name
            for step in graph.specs.values()
            for one in (step, *step.tools)
            if (isinstance(step, SetSpec) and promotion in step.rules)
            or _takes(one, step, promotion.outcomes[0][0].cls)
        )
        return list(dict.fromkeys([*(spec.name for spec in found[1:]), *by_the_gate]))

    def _relevant(self) -> list[StepSpec]:
        graph = self._graph
        found = [
            s
            for s in graph.specs.values()
            if any(self._planner.finishes(s, n) for n in range(len(s.results)))
        ]
        seen = set(found)
        for spec in found:
            fresh = {m: None for fact in spec.needs for m in graph.producers.get(fact, ()) if m not in seen}
            seen.update(fresh)
            found += fresh
        return found

    def _route(self, **options: Any) -> Route | None:
        try:
            route = self._planner.route(**options)
        except Broken as broken:
            raise StepError(
                f"{broken.what} raised {broken.error!r}. Fix it, or change the input."
            ) from broken.error
        return route if isinstance(route, Route) else None


def _takes(guarded: Spec, step: StepSpec, granted: type) -> bool:
    """Whether a tool, or a guard on a tool or a step, is given this type."""
    params = [
        *(guarded.params if guarded is not step else ()),
        *(p for guard in guarded.guards for p in guard.params),
    ]
    return any(param.fact and issubclass(granted, param.cls) for param in params)
