"""The clauses of Path that can only be applied while a run is going. `check()` applies the rest."""

from pydantic import BaseModel

from ..actions import Output, Spec
from ..board import Registry


def facts_made(output: Output, cls: type[BaseModel], advised: bool, classes: Registry) -> tuple[str, ...]:
    """An advised value counts only as its declared type, or advice could open a route by choosing a subclass."""
    if advised or output.many or cls is output.cls:
        return output.facts
    return classes.facts(cls, output.name)


def ends_run(
    spec: Spec, what: str, *, advised: bool, confirmed: bool = False, forced: bool = False
) -> str | None:
    """Why a step's failure or refusal ends its run, if it does. Otherwise memory could choose the next route."""
    if forced:
        return f"{spec.name} {what}, and only weaker memory or an earlier call had made it ask"
    if advised and not confirmed:
        return f"{spec.name} {what}, and no other route opens after an advised step"
    return None


def failure_counts(spec: Spec, *, advised: bool, beside_advice: bool) -> bool:
    """A step that failed while an advised one ran beside it may have been starved, so it runs once more, alone."""
    return advised or spec.effect or not beside_advice


def may_overlap(advised: Spec, other: Spec, steers: bool) -> bool:
    """An advised step can block the event loop, so no result that `steers` the run may depend on that loop then."""
    return not (advised.body.is_async and other.body.is_async and steers)
