"""What a signature says, once it has been read."""

import enum
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from pydantic import BaseModel

from ..board import Advice, Approved, Authority, digest, fact, facts_of, stored_name
from ._cells import Execution

Role = Literal["action", "goal", "promotion", "tool", "guard"]


class Kind(enum.Enum):
    REQUIRED = enum.auto()
    OPTIONAL = enum.auto()
    EACH = enum.auto()
    ALL = enum.auto()
    CONTEXT = enum.auto()
    SERVICE = enum.auto()
    ADVICE = enum.auto()
    RECALL = enum.auto()
    CANDIDATE = enum.auto()
    DRAFT = enum.auto()
    FEEDBACK = enum.auto()
    ARGUMENT = enum.auto()
    """Of a tool, what the model supplies. Of a guard, one of its call's arguments."""


@dataclass(frozen=True)
class Param:
    """`fact` is set when the value comes from the board."""

    name: str
    kind: Kind
    cls: Any
    fact: str = ""
    slot: str | None = None
    allow_advice: bool = False
    default: Any = field(default=None, compare=False)
    wanted: Advice | None = field(default=None, compare=False)
    """For pushed advice, its `Advice(...)`."""

    @property
    def many(self) -> bool:
        return self.kind in (Kind.EACH, Kind.ALL)

    @property
    def key(self) -> str:
        """What it is bound by: parameters of one step with equal keys get the same value."""
        return (
            self.fact or f"{self.kind.name}:{stored_name(self.cls)}{f':{self.name}' if self.wanted else ''}"
        )


@dataclass(frozen=True)
class Output:
    cls: type[BaseModel]
    name: str | None = None
    many: bool = False

    @cached_property
    def slot(self) -> str:
        return fact(self.cls, self.name, self.many)

    @cached_property
    def facts(self) -> tuple[str, ...]:
        return facts_of(self.cls, self.name, self.many)


@dataclass(frozen=True)
class Function:
    """A user's function: the step itself, or its condition, cost, key or critic."""

    call: Callable[..., Any]
    name: str
    params: tuple[Param, ...]
    is_async: bool = False

    @cached_property
    def needs(self) -> tuple[str, ...]:
        return tuple(p.fact for p in self.params if p.fact and p.kind is not Kind.OPTIONAL)


@dataclass(frozen=True)
class Declaration:
    """What a decorator was given, kept unread until `check()`."""

    role: Role
    function: Any
    options: Mapping[str, Any]
    namespace: Mapping[str, Any]
    where: str
    execution: Execution | None = None
    replaces: tuple[Any, ...] = ()
    """The functions that earlier runs of its cell declared, which another step's `after=` may still name."""


@dataclass(frozen=True)
class Delegate:
    """What a step that runs another agent takes over from that agent's steps."""

    advised: bool
    acts: bool
    acts_unconfirmed: bool
    promotes: bool


@dataclass(eq=False)
class Spec:
    name: str
    role: Role
    where: str
    body: Function
    outcomes: tuple[tuple[Output, ...], ...]
    """For an `Each` action, what one item returns."""
    waits: Output | None = None
    waits_optionally: bool = False
    """It declares `T | Wait[T]`, so it may answer without asking."""
    when: tuple[Function, ...] = ()
    after: tuple[str, ...] = ()
    cost: float = 1
    cost_function: Function | None = None
    value: float = 1
    retry: int = 0
    timeout: float | None = None
    max_runs: int | None = None
    effect: bool = False
    idempotent: bool = False
    skips_errors: bool = False
    """A fan-out that goes on without the items that fail."""
    confirm: str | None = None
    key: Function | None = None
    min_authority: Authority | None = None
    min_confidence: float | None = None
    on_dispute: str | None = None
    """For a promotion: the role to ask when a weaker claim disputes its memory."""
    critic: Function | None = None
    max_rounds: int = 1
    delegate: Delegate | None = None
    code: str = ""
    """A fingerprint of the code that decides whom it asks, and about what."""
    followed: bool = False
    """Another step names it in `after=`."""
    loop: Any = None
    """The `T` of the `Loop[T]` that it returns."""
    tools: tuple["Spec", ...] = ()
    tool_rounds: int | None = None
    guards: tuple["Spec", ...] = ()
    for_gate: tuple[Param, ...] = ()
    """What its guards, and the rules behind its sets, take from the board. It waits for those as for its own inputs."""
    rules: tuple["Spec", ...] = ()
    """The promotions behind the sets that it gathers, or that its guards and tools take."""
    queries: dict[str, Function] = field(default_factory=dict)
    """By the key of an advice parameter, its `about=`."""
    gathers: bool = False
    """It puts an `All[ApprovedX]` on the board."""
    arguments: type[BaseModel] | None = None
    schema: dict[str, Any] | None = None
    """For a tool: the class that checks what a model supplies, and its JSON schema."""
    ask: str | None = None
    """For a guard: the role to ask when advice is under its floor."""

    @cached_property
    def params(self) -> tuple[Param, ...]:
        return self.body.params + (self.critic.params if self.critic else ())

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """The facts whose entries a result is made from."""
        taken = (p.fact for p in (*self.params, *self.for_gate) if p.fact)
        return tuple(dict.fromkeys([*taken, *map(marker, self.after)]))

    @cached_property
    def required(self) -> tuple[str, ...]:
        own = self.body.needs + (self.critic.needs if self.critic else ())
        own += tuple(p.fact for p in self.for_gate if p.kind is not Kind.OPTIONAL)
        return tuple(dict.fromkeys([*own, *map(marker, self.after)]))

    @cached_property
    def deciders(self) -> tuple[Function, ...]:
        """The functions that bear on whether the planner picks it."""
        return (*self.when, self.cost_function) if self.cost_function else self.when

    @cached_property
    def needs(self) -> tuple[str, ...]:
        return tuple(
            dict.fromkeys([*self.required, *(f for function in self.deciders for f in function.needs)])
        )

    @cached_property
    def results(self) -> tuple[tuple[Output, ...], ...]:
        """The outcomes as the planner sees them: all the items of an `Each` make one list."""
        if self.each:
            return (tuple(Output(out.cls, out.name, many=True) for outs in self.outcomes for out in outs),)
        return self.outcomes

    @cached_property
    def gives(self) -> tuple[frozenset[str], ...]:
        extra = [marker(self.name)] if self.followed else []
        return tuple(frozenset([*extra, *(f for out in outs for f in out.facts)]) for outs in self.results)

    @cached_property
    def makes(self) -> frozenset[str]:
        return frozenset().union(*self.gives)

    @cached_property
    def each(self) -> Param | None:
        return next((p for p in self.params if p.kind is Kind.EACH), None)

    @cached_property
    def candidate(self) -> Param | None:
        return next((p for p in self.params if p.kind is Kind.CANDIDATE), None)

    @cached_property
    def advice(self) -> tuple[Param, ...]:
        return tuple(p for p in self.params if p.kind in (Kind.ADVICE, Kind.RECALL))

    @cached_property
    def takes_advice(self) -> bool:
        return bool(
            self.advice
            or any(tool.advice for tool in self.tools)
            or (self.delegate and self.delegate.advised)
        )

    @cached_property
    def acts(self) -> bool:
        """It, one of its tools, or the agent that it runs changes the outside world."""
        return (
            self.effect
            or any(tool.effect for tool in self.tools)
            or bool(self.delegate and self.delegate.acts)
        )

    @property
    def expects(self) -> list[list[str]]:
        """For each outcome, the types that someone must give who says that it happened."""
        return [[fact(out.cls, many=out.many) for out in outputs] for outputs in self.outcomes]

    @cached_property
    def signature(self) -> str:
        """Changes when a step that is under way could not be taken up as it was left."""
        slots = [[out.slot for out in outs] for outs in self.outcomes]
        kind = (
            self.role == "promotion",
            self.effect,
            bool(self.each),
            bool(self.critic),
            bool(self.delegate),
        )
        # A guard may be added or changed while a call waits, and is then simply run.
        required = sorted(set(self.required) - ({p.fact for p in self.for_gate} - set(self.body.needs)))
        return digest(required, slots, kind, *(["loop"] if self.loop else []))[:8]

    @cached_property
    def acts_unconfirmed(self) -> bool:
        if self.delegate:
            return self.delegate.acts_unconfirmed
        return any(one.effect and not one.confirm for one in (self, *self.tools))

    @cached_property
    def promotes(self) -> bool:
        return self.delegate.promotes if self.delegate else self.role == "promotion"

    @cached_property
    def overlaps(self) -> bool:
        """Only a plain action may start before its turn: it changes nothing and cannot park the run."""
        return not (
            self.acts or self.gated or self.each or self.waits or self.critic or self.delegate or self.loop
        )

    @property
    def gated(self) -> bool:
        """Its output stands on a grant of its own, and so is not advised."""
        return self.role == "promotion" or self.confirm is not None

    @property
    def branches(self) -> bool:
        return len(self.outcomes) > 1

    @property
    def denials(self) -> list[str]:
        """The facts that a person's no puts on the board. A request that memory prompted gives none."""
        if not self.gated or self.gathers or self.candidate or self.takes_advice:
            return []
        return [f"Denied[{f}]" for outs in self.outcomes for out in outs for f in facts_of(out.cls)]


def marker(action: str) -> str:
    """The fact that an action has run."""
    return f"after:{action}"


def all_params(spec: Spec) -> Iterator[Param]:
    yield from spec.params
    yield from spec.for_gate
    for tool in spec.tools:
        yield from tool.params
    for guard in (guard for guarded in (spec, *spec.tools) for guard in guarded.guards):
        yield from guard.params
    for function in spec.deciders:
        yield from function.params


def granted_params(tool: Spec) -> list[Param]:
    """The single `Approved` values that a tool and its guards take. It is offered only while their grants are live."""
    params = (*tool.params, *(param for guard in tool.guards for param in guard.params))
    return [param for param in params if param.fact and not param.many and issubclass(param.cls, Approved)]
