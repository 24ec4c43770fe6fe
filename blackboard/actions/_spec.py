"""What has been declared, with a class for each role: the four kinds of step, tools and guards."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from pydantic import BaseModel

from ..board import Approved, Authority, Escalate, attribute_of, digest, fact, facts_of
from ..tools import Tool
from ._cells import Execution
from ._constants import constants_in
from ._parameters import Function, Kind, Output, Param

Role = Literal["action", "goal", "promotion", "tool", "guard"]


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
    trust: Authority | None = None
    """Its agent's `trust=`."""


class Spec:
    """Something that the runtime can call. Only an action or a tool changes the defaults below."""

    name: str
    role: Role
    where: str
    body: Function
    timeout: float | None = None
    effect: bool = False
    idempotent: bool = False
    retry: int = 0
    confirmation: Escalate[Any] | None = None
    """What its `confirm=` asks."""
    guards: tuple["GuardSpec", ...] = ()
    ask: str | None = None
    """The role to ask about sources that are under the floor."""
    has_marks: bool = False
    """Some argument is `Vouched`."""
    inner_steps: tuple["StepSpec", ...] = ()
    """Those of the agent that it runs, if it runs one."""

    @cached_property
    def parts(self) -> tuple["Spec", ...]:
        """Itself, its tools, and the steps and tools of the agents that any of those run."""
        return (self, *(part for step in self.inner_steps for part in step.parts))

    @cached_property
    def acts(self) -> bool:
        """It, one of its tools, or an agent that it runs changes the outside world."""
        return any(one.effect for one in self.parts)

    @property
    def is_judged(self) -> bool:
        """A guard, a person or a trusted source has a say in each of its calls."""
        return bool(self.guards or self.confirm or self.has_marks)

    @property
    def confirm(self) -> str | None:
        """The role that must agree to each call."""
        return self.confirmation.to if self.confirmation else None

    @property
    def floor(self) -> Authority | None:
        """What the sources behind a call must meet. None if they do not matter."""
        return None

    @cached_property
    def each(self) -> Param | None:
        return next((p for p in self.params if p.kind is Kind.EACH), None)

    @cached_property
    def constants(self) -> frozenset[str]:
        """The strings that are written in its own code."""
        return constants_in(self.body.call)

    @cached_property
    def params(self) -> tuple[Param, ...]:
        return self.body.params

    @cached_property
    def advice(self) -> tuple[Param, ...]:
        return tuple(p for p in self.params if p.kind in (Kind.ADVICE, Kind.RECALL))

    @cached_property
    def takes_advice(self) -> bool:
        return any(one.advice for one in self.parts)

    @property
    def expects(self) -> list[list[str]]:
        """For each outcome, the types that someone must give who says that it happened."""
        return []


@dataclass(eq=False, kw_only=True)
class _Declared(Spec):
    name: str
    where: str
    body: Function
    timeout: float | None = None


@dataclass(eq=False, kw_only=True)
class GuardSpec(_Declared):
    role = "guard"
    min_authority: Authority | None = None
    ask: str | None = None
    code: str = ""
    """A fingerprint of its code. A standing yes ends when this changes."""


@dataclass(eq=False, kw_only=True)
class Guardable(_Declared):
    """What actions and tools share: either may be an effect, and may have to pass the gate."""

    effect: bool = False
    idempotent: bool = False
    retry: int = 0
    confirmation: Escalate[Any] | None = None
    guards: tuple[GuardSpec, ...] = ()
    min_authority: Authority | None = None
    ask: str | None = None
    has_marks: bool = False
    trust: Authority | None = None
    """As declared on it."""
    agent_trust: Authority | None = None

    @property
    def floor(self) -> Authority | None:
        if self.min_authority is not None:
            return self.min_authority
        floors = [guard.min_authority for guard in self.guards]
        if not (self.effect or self.has_marks or any(floor is not None for floor in floors)):
            return None
        return max((Authority.OWNER if floor is None else floor for floor in floors), default=Authority.OWNER)


@dataclass(eq=False, kw_only=True)
class ToolSpec(Guardable):
    role = "tool"
    tool: Tool
    max_runs: int | None = None
    source_from: str | None = None
    gives_no_words: bool = False
    """It is declared to return None or a bool."""

    @cached_property
    def declared_trust(self) -> Authority | None:
        """An MCP server's tool has its `Toolbox`'s, and never the agent's."""
        if self.trust is not None:
            return self.trust
        trust: Authority | None = attribute_of(self.body.call, "toolbox_trust", self.agent_trust)
        return trust

    @property
    def result_authority(self) -> Authority:
        return self.declared_trust or Authority.UNTRUSTED


@dataclass(eq=False, kw_only=True)
class AgentToolSpec(ToolSpec):
    """A tool that runs another agent. It is no effect: each of that agent's own effects passes the gate."""

    inner_steps: tuple["StepSpec", ...] = ()
    brief: Param | None
    """The input that the model writes."""
    passed: tuple[Param, ...]
    """For a hand-off, the inputs that it takes from its step."""
    makes: type[BaseModel] | None
    handoff: bool


@dataclass(eq=False, kw_only=True)
class StepSpec(_Declared):
    """Something that the planner can choose."""

    outcomes: tuple[tuple[Output, ...], ...] = ()
    """For an `Each` action, what one item returns."""
    when: tuple[Function, ...] = ()
    after: tuple[str, ...] = ()
    cost: float = 1
    cost_function: Function | None = None
    value: float = 1
    max_runs: int | None = None
    skips_errors: bool = False
    """A fan-out that goes on without the items that fail."""
    followed: bool = False
    """Another step names it in `after=`."""
    for_gate: tuple[Param, ...] = ()
    """What its guards, and the rules behind its sets, take from the board. It waits for those as for its own inputs."""
    rules: tuple["PromotionSpec", ...] = ()
    """The promotions behind the sets that it gathers, or that its guards and tools take."""
    queries: dict[str, Function] = field(default_factory=dict)
    """By the key of an advice parameter, its `about=`."""

    @property
    def tools(self) -> tuple[ToolSpec, ...]:
        return ()

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """The facts whose entries a result is made from."""
        taken = (p.fact for p in (*self.params, *self.for_gate) if p.fact)
        return tuple(dict.fromkeys([*taken, *map(marker, self.after)]))

    @cached_property
    def required(self) -> tuple[str, ...]:
        taken = (p.fact for p in (*self.params, *self.for_gate) if p.fact and p.kind is not Kind.OPTIONAL)
        return tuple(dict.fromkeys([*taken, *map(marker, self.after)]))

    @cached_property
    def deciders(self) -> tuple[Function, ...]:
        """The functions that bear on whether the planner picks it."""
        if self.cost_function:
            return (*self.when, self.cost_function)
        return self.when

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

    @property
    def expects(self) -> list[list[str]]:
        """For each outcome, the types that someone must give who says that it happened."""
        return [[fact(out.cls, many=out.many) for out in outputs] for outputs in self.outcomes]

    @cached_property
    def signature(self) -> str:
        """Changes when a step that is under way could not be taken up as it was left. Journals store it."""
        slots = [[out.slot for out in outs] for outs in self.outcomes]
        refines = isinstance(self, ActionSpec) and self.refine is not None
        kind = (
            self.role == "promotion",
            self.effect,
            bool(self.each),
            refines,
            isinstance(self, DelegateSpec),
        )
        # A guard may be added or changed while a call waits, and is then simply run.
        required = sorted(set(self.required) - ({p.fact for p in self.for_gate} - set(self.body.needs)))
        loops = ["loop"] if isinstance(self, ActionSpec) and self.loop else []
        return digest(required, slots, kind, *loops)[:8]

    @cached_property
    def parts(self) -> tuple[Spec, ...]:
        inside: list[Spec] = [*self.tools, *self.inner_steps]
        return tuple(dict.fromkeys([self, *(part for one in inside for part in one.parts)]))

    @cached_property
    def acts_unconfirmed(self) -> bool:
        return any(one.effect and not one.confirm for one in self.parts)

    @cached_property
    def promotes(self) -> bool:
        return any(one.role == "promotion" for one in self.parts)

    @cached_property
    def overlaps(self) -> bool:
        """Whether it may start before its turn."""
        return False

    @property
    def gated(self) -> bool:
        """Whether the step's output has a grant of its own. Such an output is not advised."""
        return self.role == "promotion" or self.confirm is not None

    @property
    def branches(self) -> bool:
        return len(self.outcomes) > 1

    @property
    def denials(self) -> list[str]:
        """The facts that a person's no puts on the board. A request that memory prompted gives none."""
        from_memory = isinstance(self, SetSpec) or any(p.kind is Kind.CANDIDATE for p in self.params)
        if not self.gated or from_memory or self.takes_advice:
            return []
        return [f"Denied[{f}]" for outs in self.outcomes for out in outs for f in facts_of(out.cls)]


@dataclass(frozen=True)
class LoopSpec:
    answer: Any
    """The `T` of the `Loop[T]` that the action returns."""
    tools: tuple[ToolSpec, ...] = ()
    max_rounds: int | None = None


@dataclass(frozen=True)
class Refinement:
    critic: Function
    max_drafts: int


@dataclass(frozen=True)
class WaitSpec:
    output: Output
    optional: bool
    """The action declares `T | Wait[T]`, so it may answer without asking."""


@dataclass(eq=False, kw_only=True)
class ActionSpec(StepSpec, Guardable):
    role: Role = "action"
    loop: LoopSpec | None = None
    refine: Refinement | None = None
    waits: WaitSpec | None = None
    sleeps: bool = False
    code: str = ""
    """For one that waits or is confirmed, a fingerprint of the code that decides whether it asks, and whom."""

    @property
    def tools(self) -> tuple[ToolSpec, ...]:
        return self.loop.tools if self.loop else ()

    @cached_property
    def params(self) -> tuple[Param, ...]:
        return self.body.params + (self.refine.critic.params if self.refine else ())

    @cached_property
    def overlaps(self) -> bool:
        """Only a plain action may start before its turn: it changes nothing and cannot park the run."""
        return not (
            self.acts or self.gated or self.each or self.waits or self.sleeps or self.refine or self.loop
        )


@dataclass(eq=False, kw_only=True)
class PromotionSpec(StepSpec):
    role = "promotion"
    key: Function | None = None
    min_authority: Authority | None = None
    min_confidence: float | None = None
    on_dispute: str | None = None
    """The role to ask when a weaker claim disputes its memory."""
    code: str = ""
    """A fingerprint of the code that decides what it grants, and whom it asks."""

    @cached_property
    def candidate(self) -> Param | None:
        return next((p for p in self.params if p.kind is Kind.CANDIDATE), None)

    @property
    def output(self) -> Output:
        return self.outcomes[0][0]


@dataclass(eq=False, kw_only=True)
class SetSpec(StepSpec):
    """The step that puts an `All[ApprovedX]` on the board. It stands for the promotions in its `rules`."""

    role = "promotion"


@dataclass(eq=False, kw_only=True)
class DelegateSpec(StepSpec):
    """A step that runs another agent."""

    role = "action"
    inner_steps: tuple[StepSpec, ...] = ()

    @cached_property
    def overlaps(self) -> bool:
        """As for an action: nothing in it changes anything, or is meant to make the run wait."""
        pauses = (isinstance(one, ActionSpec) and (one.waits or one.sleeps) for one in self.parts)
        return not (
            self.each or self.acts or self.promotes or any(pauses) or any(one.is_judged for one in self.parts)
        )


def marker(action: str) -> str:
    """The fact that an action has run."""
    return f"after:{action}"


def all_params(spec: StepSpec) -> Iterator[Param]:
    yield from spec.params
    yield from spec.for_gate
    for tool in spec.tools:
        yield from tool.params
    for guard in (guard for guarded in (spec, *spec.tools) for guard in guarded.guards):
        yield from guard.params
    for function in spec.deciders:
        yield from function.params


def granted_params(tool: ToolSpec) -> list[Param]:
    """The single `Approved` values that a tool and its guards take. It is offered only while their grants are live."""
    params = (*tool.params, *(param for guard in tool.guards for param in guard.params))
    return [param for param in params if param.fact and not param.many and issubclass(param.cls, Approved)]
