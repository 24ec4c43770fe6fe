"""An agent's steps as one graph."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import cached_property

from ..board import (
    Approved,
    Authority,
    Denied,
    Registry,
    Remembered,
    digest,
    is_model,
    layers_of,
    result_kind,
)
from ..tools import Tool
from ._parameters import Function, Kind, Param
from ._reach import before_effects, steering, unconfirmed_effects_after
from ._spec import ActionSpec, Guardable, PromotionSpec, Spec, StepSpec, ToolSpec, all_params, marker

PLAN_FLOOR = (Authority.MEMBER, 0.7)
EFFECT_FLOOR = (Authority.OWNER, 0.9)


class Graph:
    def __init__(
        self,
        name: str,
        specs: dict[str, StepSpec],
        children: dict[str, "Graph"],
        utility: bool,
        tools: Sequence[ToolSpec] = (),
        learns: Sequence[type[Remembered]] = (),
    ) -> None:
        self.name = name
        self.specs = specs
        self.children = children
        """By step or tool, the graphs of the agents that it runs."""
        self.utility = utility
        self.tools = tools
        """All that are declared, whether or not a step lists them."""
        self.learns = learns
        self.warnings: list[str] = []
        self.classes = Registry()
        self.checked_targets: set[object] = set()
        """The other aims than "any goal" for which advice has been followed through it."""
        for spec in self.specs.values():
            for earlier in set(spec.after) & self.specs.keys():
                self.specs[earlier].followed = True

        self.producers: dict[str, list[StepSpec]] = defaultdict(list)
        self.consumers: dict[str, list[StepSpec]] = defaultdict(list)
        self.watchers: dict[str, list[StepSpec]] = defaultdict(list)
        """The steps whose conditions or cost look at a fact."""
        for spec in self.specs.values():
            for fact in spec.makes:
                self.producers[fact].append(spec)
            for fact in spec.inputs:
                self.consumers[fact].append(spec)
            for fact in {param.fact for function in spec.deciders for param in function.params}:
                self.watchers[fact].append(spec)
        self.order = {name: n for n, name in enumerate(self.specs)}
        self.goals = [spec for spec in self.specs.values() if spec.role == "goal"]
        self.promotions = [spec for spec in self.specs.values() if isinstance(spec, PromotionSpec)]
        self.advised = self.spread()[0]

    def spread(
        self, seeds: Iterable[str] = (), ending: Collection[str] | None = None
    ) -> tuple[dict[str, str], dict[str, str]]:
        """The steps and the facts that may be advised, each with what advised it ("" at a source).

        Nothing follows a goal that ends the run. Every goal does, unless `ending` names those that do.
        """
        steps = {name: "" for name, spec in self.specs.items() if spec.takes_advice}
        facts = dict.fromkeys(seeds, "")
        todo = list(steps)

        def reach(fact: str) -> None:
            for consumer in self.consumers.get(fact, ()):
                if consumer.name not in steps:
                    steps[consumer.name] = fact
                    todo.append(consumer.name)

        for fact in facts:
            reach(fact)
        for name in todo:
            spec = self.specs[name]
            ends = spec.role == "goal" if ending is None else name in ending
            # `after=` carries no data, and an advised step either completes or ends the run.
            for fact in () if spec.gated or ends else sorted(spec.makes - {marker(name)} - facts.keys()):
                facts[fact] = name
                reach(fact)
        return steps, facts

    def goals_ending_on(self, fact: str) -> set[str]:
        """In a run that is after a value with this fact, the goals that end it whenever they make anything."""
        return {
            goal.name
            for goal in self.goals
            if all(fact in gives for gives, outs in zip(goal.gives, goal.results, strict=True) if outs)
        }

    def floor(self, promotion: PromotionSpec, feeds_effect: bool = False) -> tuple[Authority, float]:
        """`feeds_effect` says that this agent runs as a step whose result can lead to another's effect."""
        reaches = feeds_effect or promotion.name in self.before_effects
        authority, confidence = EFFECT_FLOOR if reaches else PLAN_FLOOR
        return (
            authority if promotion.min_authority is None else promotion.min_authority,
            confidence if promotion.min_confidence is None else promotion.min_confidence,
        )

    def feeds_an_effect(self, step: str) -> bool:
        """Whether what an agent gives to this step can bear on an effect, in a later step or in its own loop."""
        spec = self.specs.get(step)
        return step in self.before_effects or bool(spec and spec.tools and spec.acts)

    @cached_property
    def before_effects(self) -> set[str]:
        """The steps that can bear on whether an effect happens."""
        return before_effects(list(self.specs.values()), self.producers)

    @cached_property
    def unconfirmed_effect_after(self) -> dict[str, str]:
        return unconfirmed_effects_after(list(self.specs.values()), self.producers)

    @cached_property
    def steering(self) -> set[str]:
        return steering(list(self.specs.values()), self.producers)

    @cached_property
    def family(self) -> list["Graph"]:
        """This one, and those that it runs at any depth."""
        return list(
            dict.fromkeys([self, *(inner for child in self.children.values() for inner in child.family)])
        )

    @cached_property
    def depth(self) -> int:
        return max((child.depth + 1 for child in self.children.values()), default=0)

    @cached_property
    def services(self) -> dict[type, StepSpec]:
        """Each service that it needs, with a step that takes it."""
        found = {
            p.cls: spec for spec in self.specs.values() for p in all_params(spec) if p.kind is Kind.SERVICE
        }
        for child in self.children.values():
            found |= child.services
        return found

    def delegate_named(self, name: str) -> "Graph | None":
        """This agent, or the one of that name which it delegates to at any depth."""
        return next((graph for graph in self.family if graph.name == name), None)

    @cached_property
    def has_guards(self) -> bool:
        return any(
            one.guards
            for graph in self.family
            for spec in graph.specs.values()
            for one in (spec, *spec.tools)
        )

    @cached_property
    def gated_calls(self) -> dict[str, Spec]:
        """By name, its effect actions and the tools that its steps list."""
        return {
            one.name: one
            for spec in self.specs.values()
            for one in (spec, *spec.tools)
            if one.effect or one is not spec
        }

    @cached_property
    def trust(self) -> dict[str, Authority]:
        """By `result_kind`, how far today's code trusts each tool and action, its delegates' too."""
        found: dict[str, Authority] = {}
        for graph in self.family:
            for spec in (*graph.tools, *graph.gated_calls.values(), *graph.specs.values()):
                trust = spec.result_authority if isinstance(spec, ToolSpec) else getattr(spec, "trust", None)
                if trust is not None:
                    # Two agents may have one name.
                    kind = result_kind(graph.name, spec.name)
                    found[kind] = min(trust, found.get(kind, trust))
        return found

    @cached_property
    def has_trusted_actions(self) -> bool:
        return any(isinstance(spec, ActionSpec) and spec.trust is not None for spec in self.specs.values())

    def spec_for(self, tool: Tool, step: Spec) -> ToolSpec:
        """For a function that a step hands to a model by itself. If it is declared here too, it has that trust."""
        body = Function(tool.function, tool.name, (), tool.is_async)
        spec = ToolSpec(name=tool.name, where=step.where, body=body, tool=tool)
        if declared := self.declared_as(tool):
            return replace(
                spec, trust=declared.trust, agent_trust=declared.agent_trust, source_from=declared.source_from
            )
        return replace(spec, agent_trust=step.agent_trust if isinstance(step, Guardable) else None)

    def declared_as(self, tool: Tool) -> ToolSpec | None:
        layers = list(layers_of(tool.function))
        return next((spec for spec in self.tools if spec.body.call in layers), None)

    @cached_property
    def learns_what_binds(self) -> bool:
        """Whether what it learns could stop an effect: a prohibition, or a memory that a promotion judges."""
        judged = [spec.candidate.cls for graph in self.family for spec in graph.promotions if spec.candidate]
        return any(
            getattr(kind, "__prohibits__", False) or issubclass(kind, tuple(judged)) for kind in self.learns
        )

    @cached_property
    def heard(self) -> set[str]:
        """The denials that some step takes."""
        return {
            p.fact
            for spec in self.specs.values()
            for p in all_params(spec)
            if p.fact and is_model(p.cls, Denied)
        }

    @cached_property
    def shape(self) -> str:
        """Changes when a stored plan may no longer be the one that this code would choose."""
        return digest(
            [
                (
                    s.name,
                    s.role,
                    s.needs,
                    s.inputs,
                    s.cost,
                    s.effect,
                    s.gated,
                    [[o.slot for o in outs] for outs in s.results],
                )
                for s in self.specs.values()
            ]
        )[:16]

    @cached_property
    def inputs(self) -> list[Param]:
        """What a caller may supply: the values that some step takes and no other step makes."""
        found: dict[str, Param] = {}
        for spec in self.specs.values():
            for param in all_params(spec):
                made = any(param.fact not in maker.required for maker in self.producers.get(param.fact, ()))
                if param.fact and not made and not issubclass(param.cls, Approved | Denied):
                    found.setdefault(param.fact, param)
        return list(found.values())

    @cached_property
    def input_facts(self) -> set[str]:
        return {param.fact for param in self.inputs}
