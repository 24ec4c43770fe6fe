"""Whether a step of an earlier run can stand in for the same step of a rerun."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .. import gate
from ..actions import Graph, StepSpec
from ..board import Entry, MigrationError, same_value
from ..store import Tx, grants, records, run_of
from .journal import Span, State, rows


@dataclass(frozen=True)
class Keeping:
    """Steps are named by their nodes. The rerun reads their results from their own runs when it comes to them."""

    source: str
    results: Sequence[str] = ()
    """In order. Each is kept if today's step would get the same inputs."""
    effects: Sequence[str] = ()
    """Those among them that performed something, and so must be kept."""
    unfinished: str | None = None
    """A fan-out, loop or delegate that goes on from where it had got to."""
    has_acted: bool = False
    """That one has performed something, so no other effect may start before it is taken up."""
    children: Mapping[str, Any] = field(default_factory=dict)
    """By the number of its item or call, what each of that step's unfinished children keeps."""
    waived: Sequence[str] = ()
    """The effects that `repeat_effects=True` let go, so that a rerun of this run need not ask again."""


def grants_of(state: State, span: Span) -> list[str]:
    """The grants that a step relied on, with those that its tools, its guards and its child run were given."""
    inner = (id for row, _ in span.timed for name in ("grants", "acted") for id in getattr(row, name, ()))
    return sorted({*state.grants.ids(span.grants), *inner})


def memories_of(span: Span) -> list[str]:
    return sorted({*span.read, *(id for entry in span.inputs.values() for id in entry.memories)})


def results_of(span: Span) -> list[str]:
    """The records of the results that it read, or that were behind its inputs."""
    origins = [*span.sources, *(origin for entry in span.inputs.values() for origin in entry.sources)]
    return sorted({origin.record for origin in origins if origin.record})


def revoked(tx: Tx, ids: Collection[str]) -> str | None:
    """The first of these records that was revoked or erased, if any was."""
    found = records.load(tx, ids)
    return next((id for id in ids if id not in found or found[id].state == "revoked"), None)


def undone(tx: Tx, state: State, span: Span) -> str | None:
    """Why nothing may be kept of it, if it stood on something that was revoked or erased."""
    behind = grants.among(tx, grants_of(state, span))
    if gone := revoked(
        tx, [*memories_of(span), *results_of(span), *(id for grant in behind for id in grant.memories)]
    ):
        return f"it stood on {gone}, which was revoked or erased"
    if ended := [grant.id for grant in behind if grant.state in ("revoked", "erased")]:
        return f"it stood on {ended[0]}, which was revoked or erased"
    parts = (
        row
        for row, _ in span.timed
        if isinstance(row, rows.Item | rows.Round | rows.Replied | rows.LoopStarted)
    )
    if any(entry.value is None for entry in span.outputs) or any(row.content is None for row in parts):
        return "its result was erased or purged"
    return None


def outcome_for(spec: StepSpec, span: Span) -> int | None:
    made = [entry.slot for entry in span.outputs]
    return next((n for n, outputs in enumerate(spec.results) if [out.slot for out in outputs] == made), None)


def misfit(graph: Graph, spec: StepSpec, span: Span) -> str | None:
    """Why today's step could not have made its result."""
    if (outcome := outcome_for(spec, span)) is None or spec.role == "promotion":
        return "the step no longer makes that type"
    if any(entry.advised for entry in span.outputs) and (spec.gated or spec.name not in graph.advised):
        return "it was made with advice, which today's agent does not allow for"
    try:
        for entry, output in zip(span.outputs, spec.results[outcome], strict=True):
            gate.value_of(entry, output.cls, graph.classes)
    except MigrationError as error:
        return str(error).rstrip(".")
    return None


def same_inputs(earlier: Mapping[str, Entry], now: Mapping[str, Entry]) -> bool:
    return earlier.keys() == now.keys() and all(same_entry(earlier[fact], now[fact]) for fact in now)


def same_entry(one: Entry, other: Entry) -> bool:
    if one.value is None or other.value is None:
        # That another step has run is a fact with no value.
        return one.slot == other.slot and one.slot.startswith("after:")
    first, second = (_listed(entry.value) for entry in (one, other))
    return len(first) == len(second) and all(map(same_value, first, second))


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def runs_of(nodes: Iterable[str | None]) -> list[str]:
    return list(dict.fromkeys(run_of(node) for node in nodes if node))
