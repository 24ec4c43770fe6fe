"""An agent's steps as one checked graph."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

from pydantic import BaseModel

from ..board import Approved, Authority, DefinitionError, Denied, Registry, digest, is_model
from ._advice import spread, violations
from ._declare import declared_name, read_spec
from ._reach import before_effects
from ._spec import Declaration, Kind, Param, Spec, all_params
from ._ways_round import unconfirmed_effects_after, ways_round

PLAN_FLOOR = (Authority.MEMBER, 0.7)
EFFECT_FLOOR = (Authority.OWNER, 0.9)


class Graph:
    def __init__(
        self, name: str, declarations: Sequence[Declaration], utility: bool, strict: bool = False
    ) -> None:
        """Raises `DefinitionError` with every mistake."""
        self.name = name
        self.utility = utility
        self.strict = strict
        self.specs: dict[str, Spec] = {}
        self.classes = Registry()
        problems = list(self._read(declarations))
        complete = not problems
        for spec in self.specs.values():
            for earlier in set(spec.after) & self.specs.keys():
                self.specs[earlier].followed = True

        self.producers: dict[str, list[Spec]] = defaultdict(list)
        self.consumers: dict[str, list[Spec]] = defaultdict(list)
        self.watchers: dict[str, list[Spec]] = defaultdict(list)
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
        self.advised = spread(self)[0]

        problems += [*self._name_clashes(), *violations(self)]
        self.ways_round = list(dict.fromkeys(ways_round(self))) if complete else []
        if complete:
            problems += self._unheard_denials()
        if strict:
            problems += map(str, self.ways_round)
        if problems:
            raise DefinitionError(dict.fromkeys(problems))

    def _read(self, declarations: Sequence[Declaration]) -> Iterator[str]:
        names = [(function, declared_name(d)) for d in declarations for function in (d.function, *d.replaces)]
        first: dict[str, Declaration] = {}
        for declaration in declarations:
            name, mistakes = declared_name(declaration), list[str]()
            if (earlier := first.setdefault(name, declaration)) is not declaration:
                mistakes.append(f"the step at {earlier.where} has the same name. Rename one, or pass name=.")
            elif spec := read_spec(declaration, names, mistakes):
                self.specs[name] = spec
            yield from (f"{declaration.where}: {name}: {mistake}" for mistake in mistakes)

    def _name_clashes(self) -> Iterator[str]:
        seen: set[type] = set()
        for spec in self.specs.values():
            used = [param.cls for param in all_params(spec) if param.kind is not Kind.SERVICE]
            used += [out.cls for outs in spec.outcomes for out in outs]
            for cls in used:
                if is_model(cls, BaseModel) and cls not in seen:
                    seen.add(cls)
                    yield from (f"{spec.where}: {spec.name}: {clash}" for clash in self.classes.add(cls))

    def _unheard_denials(self) -> Iterator[str]:
        possible = {
            fact for spec in self.specs.values() if spec.name not in self.advised for fact in spec.denials
        }
        for spec in self.specs.values():
            for param in all_params(spec):
                if is_model(param.cls, Denied) and param.fact not in possible:
                    yield (
                        f"{spec.where}: {spec.name}: nothing can give it {param.fact}. A denial is heard only "
                        "from a promotion or confirm= action that makes that type with no memory or advice "
                        "behind it, since otherwise memory could open this route. Ask without memory, or drop it."
                    )

    def floor(self, promotion: Spec, feeds_effect: bool = False) -> tuple[Authority, float]:
        """`feeds_effect` says that this agent runs as a step whose result can lead to another's effect."""
        reaches = feeds_effect or promotion.name in self.before_effects
        authority, confidence = EFFECT_FLOOR if reaches else PLAN_FLOOR
        return (
            authority if promotion.min_authority is None else promotion.min_authority,
            confidence if promotion.min_confidence is None else promotion.min_confidence,
        )

    @cached_property
    def before_effects(self) -> set[str]:
        """The steps that can bear on whether an effect happens."""
        return before_effects(list(self.specs.values()), self.producers)

    @cached_property
    def unconfirmed_effect_after(self) -> dict[str, str]:
        return unconfirmed_effects_after(self)

    @cached_property
    def all_specs(self) -> list[Spec]:
        """With those of the agents that it delegates to."""
        inner = [one for spec in self.specs.values() if spec.child for one in spec.child.all_specs]
        return [*self.specs.values(), *inner]

    @cached_property
    def services(self) -> dict[type, Spec]:
        """Each service that it needs, with a step that takes it."""
        found = {p.cls: spec for spec in self.specs.values() for p in spec.params if p.kind is Kind.SERVICE}
        for spec in self.specs.values():
            found |= spec.child.services if spec.child else {}
        return found

    def delegate_named(self, name: str) -> "Graph | None":
        """This agent, or the one of that name which it delegates to at any depth."""
        graphs = [self, *(spec.child for spec in self.all_specs if spec.child)]
        return next((graph for graph in graphs if graph.name == name), None)

    def first_with(self, expects: Sequence[Sequence[str]]) -> "Graph":
        """This agent, or else the first that it delegates to, that has the classes which a request expects."""
        names = {name.removeprefix("list[").removesuffix("]") for slots in expects for name in slots}
        graphs = [self, *(spec.child for spec in self.all_specs if spec.child)]
        return next((graph for graph in graphs if names <= graph.classes.keys()), self)

    @cached_property
    def heard(self) -> set[str]:
        """The denials that some step takes."""
        return {p.fact for spec in self.specs.values() for p in all_params(spec) if is_model(p.cls, Denied)}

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
