"""An agent's steps as one checked graph."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

from pydantic import BaseModel

from ..board import (
    Approved,
    Authority,
    DefinitionError,
    Denied,
    digest,
    facts_of,
    is_model,
    lineage,
    stored_name,
)
from ._advice import spread, violations
from ._declare import declared_name, read_spec
from ._spec import Declaration, Kind, Param, Spec, marker

PLAN_FLOOR = (Authority.MEMBER, 0.7)
EFFECT_FLOOR = (Authority.OWNER, 0.9)


class Graph:
    def __init__(self, name: str, declarations: Sequence[Declaration], utility: bool) -> None:
        """Raises `DefinitionError` with every mistake."""
        self.name = name
        self.utility = utility
        self.specs: dict[str, Spec] = {}
        self.classes: dict[str, type[BaseModel]] = {}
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
        if complete:
            problems += self._unheard_denials()
        if problems:
            raise DefinitionError(dict.fromkeys(problems))

    def _read(self, declarations: Sequence[Declaration]) -> Iterator[str]:
        names = [(d.function, declared_name(d)) for d in declarations]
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
            for cls in (
                c for one in used if one not in seen and is_model(one, BaseModel) for c in lineage(one)
            ):
                if cls not in seen and (other := self.classes.setdefault(stored_name(cls), cls)) is not cls:
                    yield (
                        f"{spec.where}: {spec.name}: {cls.__module__}.{cls.__qualname__} and "
                        f"{other.__module__}.{other.__qualname__} are both stored as {stored_name(cls)!r}. "
                        'Rename one, or give it `__stored_name__ = "..."`.'
                    )
                seen.add(cls)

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
        """The steps whose output can lead to an effect, allowing for a result that is a subclass."""
        by_slot: dict[str, list[Spec]] = defaultdict(list)
        for spec in self.specs.values():
            for slot in (*(out.slot for outs in spec.results for out in outs), *spec.denials):
                by_slot[slot].append(spec)
        todo = [spec for spec in self.specs.values() if spec.acts]
        found: set[str] = set()
        for spec in todo:
            feeders = [one for name in spec.after for one in self.producers[marker(name)]]
            for param in all_params(spec):
                if param.fact:
                    feeders += self.producers.get(param.fact, ())
                    feeders += (s for f in facts_of(param.cls, param.slot, param.many) for s in by_slot[f])
            for feeder in feeders:
                if feeder.name not in found:
                    found.add(feeder.name)
                    todo.append(feeder)
        return found

    @cached_property
    def services(self) -> dict[type, Spec]:
        """Each service that it needs, with a step that takes it."""
        found = {p.cls: spec for spec in self.specs.values() for p in spec.params if p.kind is Kind.SERVICE}
        for spec in self.specs.values():
            found |= spec.child.services if spec.child else {}
        return found

    @cached_property
    def all_classes(self) -> dict[str, type[BaseModel]]:
        """With those of the agents that it delegates to."""
        inner = [spec.child.all_classes for spec in self.specs.values() if spec.child]
        return {name: cls for classes in (*inner, self.classes) for name, cls in classes.items()}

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


def all_params(spec: Spec) -> Iterator[Param]:
    yield from spec.params
    for function in spec.deciders:
        yield from function.params
