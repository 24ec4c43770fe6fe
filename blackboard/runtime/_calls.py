"""One step bound to entries of the board: its arguments, and the check on what it returns."""

import hashlib
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic

from pydantic import BaseModel
from typing_extensions import TypeVar

from .. import gate
from ..actions import ActionSpec, Function, Kind, Output, Param, Spec, StepSpec
from ..board import (
    AuthorityError,
    Board,
    Classes,
    EffectCall,
    Entry,
    InputError,
    MigrationError,
    Origin,
    Packed,
    Record,
    Registry,
    Remembered,
    Sleep,
    StepError,
    digest,
    pack,
)
from ..gate import value_of
from ..memory._reader import Relevant
from ..memory._results import Consultation, NewResult

S_co = TypeVar("S_co", bound=Spec, covariant=True, default=Spec)
S = TypeVar("S", bound=Spec)
StepT = TypeVar("StepT", bound=StepSpec)


@dataclass
class Unrecorded:
    """The sources that a call has taken in. They are recorded with its next row."""

    results: list[NewResult] = field(default_factory=list)
    """Their words are in that row."""
    consulted: list[Consultation] = field(default_factory=list)
    others: list[Origin] = field(default_factory=list)
    """Those that need no new record."""

    @property
    def origins(self) -> list[Origin]:
        """For that row. A consultation has a row of its own."""
        return [*(one.origin for one in self.results), *self.others]

    @property
    def new(self) -> list[NewResult]:
        return [*self.results, *(result for one in self.consulted for result in one.results)]

    def clear(self) -> None:
        for part in (self.results, self.consulted, self.others):
            part.clear()


@dataclass(eq=False)
class Call(Generic[S_co]):
    """A step, a tool or a guard, bound to the entries of the board that it takes."""

    spec: S_co
    node: str
    """Names this step on these entries, the same in every process."""
    entries: dict[str, Entry]
    grants: int
    """Every grant behind it, as the bits that the run's state gives them."""
    memories: frozenset[str]
    """The advice behind its inputs."""
    advised: bool
    from_thread: bool = False
    """The run's `Conversation` is behind its inputs."""
    advice: dict[str, list[Record]] | None = None
    """By parameter, once it has been read."""
    read: dict[str, Sequence[float]] = field(default_factory=dict)
    """The authority and confidence, as they were then, of each record that it read itself."""
    journalled: int = 0
    """How many of those the journal already holds."""
    begun: bool = False
    start_recorded: bool = False
    """The transaction that goes before its next attempt has just been committed."""
    began_before: bool = False
    """That transaction found an earlier attempt at this effect, whose outcome is unknown."""
    confirmed: bool = False
    watched: Sequence[Entry] = ()
    """The entries with a grant behind them that its conditions or its cost looked at."""
    queries: dict[str, str] = field(default_factory=dict)
    """By the key of an advice parameter, what it is about."""
    ranked: dict[str, Relevant] | None = None
    """The memories that match those queries."""
    probing: bool = False
    """Its rule is run only to see what it would say now."""
    within: str | None = None
    """For a tool or a guard, the step that it is part of."""
    calls: Sequence[EffectCall] | None = None
    """For a guard, what `ctx.calls` holds."""
    judging: str | None = None
    """For a rule, the memory that is before it."""
    read_calls: bool = False
    """That guard has looked at them."""
    used_a_model: bool = False
    unrecorded: Unrecorded = field(default_factory=Unrecorded)
    up_to: int | None = None
    """Once a person has agreed to it, the number of the newest record when they were asked. It sees no later one."""
    began: float | None = None
    attempts: int = 1
    """The most that its function took for one item."""
    clock: list[float] = field(default_factory=list)

    @property
    def step(self) -> str:
        return self.within or self.spec.name

    @property
    def governed(self) -> bool:
        return bool(self.grants or self.advised)

    @property
    def inputs(self) -> dict[str, int]:
        return {fact: entry.id for fact, entry in self.entries.items()}

    @property
    def behind(self) -> list[str]:
        """Every memory that advised it, directly or not."""
        return sorted(self.memories | self.read.keys())

    @property
    def sources(self) -> frozenset[Origin]:
        """The results, attachments and answers behind its inputs."""
        return frozenset[Origin]().union(*(entry.sources for entry in self.entries.values()))

    def note(self, records: Iterable[Record]) -> None:
        for record in records:
            self.read.setdefault(record.id, [int(record.authority), record.confidence])


def bind(run_id: str, spec: StepT, board: Board) -> Call[StepT] | None:
    """The step on the newest live entries, if all that it requires is there."""
    entries = {fact: entry for fact in spec.inputs if (entry := board.newest(fact))}
    if any(fact not in entries for fact in spec.required):
        return None
    # A grant that only satisfied a condition still enabled the step.
    watched = [
        entry for f in spec.deciders for p in f.params if (entry := board.newest(p.fact)) and entry.grants
    ]
    ids = ",".join(str(entry.id) for entry in entries.values())
    node = f"{run_id}/{spec.name}/{hashlib.blake2b(ids.encode(), digest_size=6).hexdigest()}"
    grants = 0
    for entry in (*entries.values(), *watched):
        grants |= entry.grants
    return call_on(spec, node, entries, grants, watched)


def idempotency_key(node: str, item: int) -> str:
    return digest(node, item)[:32]


def call_on(
    spec: S, node: str, entries: dict[str, Entry], grants: int, watched: Sequence[Entry] = ()
) -> Call[S]:
    advised = spec.takes_advice or any(entry.advised for entry in entries.values())
    memories = frozenset[str]().union(*(entry.memories for entry in entries.values()))
    return Call(
        spec,
        node,
        entries,
        grants,
        memories,
        advised,
        any(e.from_thread for e in entries.values()),
        watched=watched,
    )


def readable(record: Record, param: Param) -> Any:
    """A memory that no longer fits its class is passed over; it must not be able to break a run."""
    try:
        return record.value(param.cls)
    except MigrationError as error:
        warnings.warn(f"{record.id} was passed over. {error}", stacklevel=1)
        return None


def arguments(
    function: Function,
    entries: Mapping[str, Entry | None],
    known: Classes,
    other: Callable[[Param], Any] | None = None,
    item: int = 0,
) -> dict[str, Any]:
    found = {}
    for param in function.params:
        if not param.fact:
            assert other
            found[param.name] = other(param)
        elif entry := entries.get(param.fact):
            found[param.name] = value_of(entry, param.cls, known, item if param.kind is Kind.EACH else None)
        else:
            found[param.name] = param.default
    return found


@dataclass(frozen=True)
class Result:
    outcome: int
    values: list[Any]
    facts: list[tuple[str, ...]]
    """For each value, what it makes true."""
    sleep: Sleep[Any] | None = None


def accept(spec: StepSpec, returned: Any, advised: bool, classes: Registry) -> Result:
    """Match a return value to a declared outcome, and encode it."""
    if isinstance(returned, Sleep) and isinstance(spec, ActionSpec) and spec.sleeps:
        return replace(accept(spec, returned.value, advised, classes), sleep=returned)
    fits = [
        (n, parts)
        for n, outputs in enumerate(spec.outcomes)
        if (parts := _parts(outputs, returned)) is not None
    ]
    if not fits:
        declared = " | ".join(", ".join(out.slot for out in outs) or "None" for outs in spec.outcomes)
        raise StepError(
            f"{spec.name} returned {_described(returned)}, but declares {declared}. "
            "Return what it declares, or add that to its return type."
        )
    outcome, parts = max(fits, key=lambda fit: sum(len(out.facts) for out in spec.outcomes[fit[0]]))
    pairs = list(zip(spec.outcomes[outcome], parts, strict=True))
    try:
        values = [
            [packed(one, classes) for one in part] if out.many else packed(part, classes)
            for out, part in pairs
        ]
    except (InputError, AuthorityError) as error:
        raise type(error)(f"{spec.name} returned a value that the board refuses. {error}") from error
    return Result(
        outcome, values, [gate.facts_made(out, type(part), advised, classes) for out, part in pairs]
    )


def packed(value: BaseModel, classes: Registry) -> Packed:
    if isinstance(value, Remembered):
        raise InputError(f"A {type(value).__name__} is a memory. Write it with ctx.remember().")
    classes.admit(type(value))
    return pack(value)


def _parts(outputs: tuple[Output, ...], returned: Any) -> tuple[Any, ...] | None:
    if returned is None:
        parts: tuple[Any, ...] = ()
    elif isinstance(returned, tuple):
        parts = returned
    else:
        parts = (returned,)
    if len(parts) != len(outputs):
        return None
    for output, part in zip(outputs, parts, strict=True):
        items = part if output.many else [part]
        if not isinstance(items, list) or not all(isinstance(item, output.cls) for item in items):
            return None
    return parts


def _described(value: Any) -> str:
    if isinstance(value, tuple | list):
        return f"{type(value).__name__}[{', '.join(dict.fromkeys(type(item).__name__ for item in value))}]"
    return "None" if value is None else type(value).__name__
