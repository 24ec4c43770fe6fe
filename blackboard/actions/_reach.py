"""Which steps can bear on whether an effect happens. A promotion among them gets the higher floor."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from ..board import Approved, facts_of
from ._parameters import Kind, Param
from ._spec import ActionSpec, StepSpec, all_params, marker


def before_effects(specs: Sequence[StepSpec], producers: Mapping[str, Sequence[StepSpec]]) -> set[str]:
    """The steps whose output can lead to an effect, or can close a route so that the run takes one instead."""
    effects = [spec for spec in specs if spec.acts]
    by_slot: dict[str, list[StepSpec]] = defaultdict(list)
    for spec in specs:
        for slot in (*(out.slot for outs in spec.results for out in outs), *spec.denials):
            by_slot[slot].append(spec)

    def makers(spec: StepSpec, only_deciding: bool = False) -> Iterable[StepSpec]:
        """The steps that `spec` may get a value from, allowing for a result that is a subclass."""
        if not only_deciding:
            yield from spec.rules
            yield from (one for name in spec.after for one in producers.get(marker(name), ()))
        for param in _deciding(spec) if only_deciding else all_params(spec):
            if param.fact:
                yield from producers.get(param.fact, ())
                yield from (one for f in facts_of(param.cls, param.slot, param.many) for one in by_slot[f])

    todo = [maker for spec in effects for maker in makers(spec)]
    for spec in _with_an_effect_ahead(specs, effects, producers):
        if spec.role != "promotion" and spec.promotes:
            todo.append(spec)
        todo += makers(spec, only_deciding=not spec.branches)
    found: set[str] = set()
    for spec in todo:
        if spec.name not in found:
            found.add(spec.name)
            todo += makers(spec)
    return found


def steering(specs: Sequence[StepSpec], producers: Mapping[str, Sequence[StepSpec]]) -> set[str]:
    """The steps whose result can bear on which way a run goes, or on what an effect is given."""
    todo = [spec for spec in specs if _steers(spec)]
    for spec in specs:
        todo += (one for f in spec.deciders for param in f.params for one in producers.get(param.fact, ()))
    found: set[str] = set()
    for spec in todo:
        if spec.name not in found:
            found.add(spec.name)
            todo += (one for param in all_params(spec) for one in producers.get(param.fact, ()))
    return found


def _steers(spec: StepSpec) -> bool:
    if not isinstance(spec, ActionSpec):
        return True
    return bool(spec.branches or spec.acts or spec.gated or spec.each or spec.loop)


def unconfirmed_effects_after(
    specs: Sequence[StepSpec], producers: Mapping[str, Sequence[StepSpec]]
) -> dict[str, str]:
    """For each step, an effect that waits for it and that no person confirms, if there is one."""
    todo = [(spec, spec.name) for spec in specs if spec.acts_unconfirmed]
    found: dict[str, str] = {}
    for spec, effect in todo:
        # A promotion's floor covers the advice behind its arguments. It never sees what it only runs after.
        needed = map(marker, spec.after) if spec.role == "promotion" else spec.inputs
        for earlier in (one for fact in needed for one in producers.get(fact, ())):
            if earlier.name not in found and not earlier.confirm:
                found[earlier.name] = effect
                todo.append((earlier, effect))
    return found


def _deciding(spec: StepSpec) -> list[Param]:
    """The parameters by which a value can close a route that is open without it."""
    optional = [p for p in spec.params if p.kind is Kind.OPTIONAL and issubclass(p.cls, Approved)]
    guarding = [p for guard in spec.guards for p in guard.params]
    return [*optional, *guarding, *(param for function in spec.deciders for param in function.params)]


def _with_an_effect_ahead(
    specs: Sequence[StepSpec], effects: Sequence[StepSpec], producers: Mapping[str, Sequence[StepSpec]]
) -> list[StepSpec]:
    """The steps that can come up while some effect is still to be had: all but those that need every effect first."""
    if any(effect.max_runs != 1 for effect in effects):
        return list(specs)
    after_all = set(specs)
    for effect in effects:
        after = {effect}
        # A step comes after the effect if one of its inputs can only be made by steps that do.
        while fresh := [
            spec
            for spec in specs
            if spec not in after
            and any(producers.get(fact) and after.issuperset(producers[fact]) for fact in spec.required)
        ]:
            after.update(fresh)
        after_all &= after
    return [spec for spec in specs if spec not in after_all]
