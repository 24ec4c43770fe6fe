"""Follow advice through the type graph, and refuse each place where it could steer a run."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from pydantic import BaseModel

from ..board import Approved, facts_of
from ..board import fact as fact_of
from ._graph import Graph
from ._parameters import Kind, Param, is_set
from ._spec import ActionSpec, AgentToolSpec, DelegateSpec, Spec, StepSpec

Paths = Mapping[str, str]


@dataclass(frozen=True)
class _Leak:
    place: str
    through: Param | None
    """The parameter by which it gets there, unless that is inside a tool or a delegate."""
    ways_out: tuple[str, ...] = ()
    """Those that are particular to the place."""


def violations(
    graph: Graph, seeds: Iterable[str] = (), ending: Collection[str] | None = None
) -> Iterator[str]:
    """`ending` names the goals that end the run, if that is not all of them."""
    steps, facts = graph.spread(seeds, ending)

    def path(fact: str) -> str:
        """From the advice to this fact."""
        parts = [fact]
        while name := facts[fact]:
            parts.append(name)
            if not (fact := steps[name]):
                return " -> ".join([_source(graph.specs[name]), *reversed(parts)])
            parts.append(fact)
        return " -> ".join(["an advised input", *reversed(parts)])

    for spec in graph.specs.values():
        for check in CHECKS:
            for leak in check(spec, facts):
                fact = leak.through.fact if leak.through else ""
                route = f"{path(fact) if fact else _source(spec)} -> {spec.name}"
                maker = graph.specs.get(facts.get(fact, ""))
                ways = [*leak.ways_out, *_ways_to_clear(leak.through, maker)]
                yield (
                    f"{spec.where}: {spec.name}: advice reaches {leak.place}, so memory could steer the run: "
                    f"{route}. Ways out:{''.join(f'{chr(10)}  - {way}' for way in ways)}"
                )
        for tool in spec.tools if spec.name not in steps else ():
            rivals = [name for name in steps if tool.max_runs and tool in graph.specs[name].tools]
            if rivals:
                yield (
                    f"{spec.where}: {spec.name}: advice could use up the max_runs= of its tool {tool.name} in "
                    f"{rivals[0]}, so memory could steer the run. Drop max_runs=, or give each step a tool of its own: "
                    f"`@agent.tool(max_runs={tool.max_runs})` on a second function."
                )
        for child, crossing, ending in children_of(graph, spec, facts):
            yield from violations(child, crossing, ending)


def children_of(
    graph: Graph, spec: StepSpec, advised: Paths
) -> Iterator[tuple[Graph, list[str], set[str] | None]]:
    """Each agent that the step runs, the advised values that it gets from the board, and the goals that end it.

    What a model writes for an agent is not among those: like any tool, that agent may branch on its arguments.
    """
    runners: list[tuple[str, Sequence[Param], type[BaseModel] | None]] = [
        (tool.name, tool.passed, tool.makes) for tool in spec.tools if isinstance(tool, AgentToolSpec)
    ]
    if isinstance(spec, DelegateSpec):
        runners.append((spec.name, spec.params, spec.outcomes[0][0].cls))
    for name, params, makes in runners:
        child = graph.children[name]
        crossing = [one for param in params if param.fact in advised for one in facts_of(param.cls)]
        yield child, crossing, child.goals_ending_on(fact_of(makes)) if makes else None


def _source(spec: StepSpec) -> str:
    advice = [*spec.advice, *(param for tool in spec.tools for param in tool.advice)]
    if advice:
        return f"{advice[0].name}: {advice[0].cls.__name__}"
    return f"advice inside {spec.name}"


def _ways_to_clear(param: Param | None, maker: StepSpec | None) -> Iterator[str]:
    """How the value itself can stop being advice."""
    if param is None or param.kind is Kind.RECALL:
        yield "read the memory in a later step, and take here only what a promotion has approved"
        return
    name = param.cls.__name__
    approved = f"Approved{name.removeprefix('Remembered')}"
    given = f"All[{name}]" if param.many else name
    taken = f"All[{approved}]" if param.kind is Kind.ADVICE else approved
    yield (
        f"judge it in a promotion, and take `{param.name}: {taken}` instead: "
        f"`@agent.promotion` on `def vet({param.name}: {given}) -> Verdict[{approved}]`"
    )
    if maker and _can_be_confirmed(maker):
        yield f"have a person agree to what {maker.name} is given: {_with_option(maker, 'confirm=' + _ROLE)}"


_ROLE = '"role"'
_AS_TOOL = (
    "if a model is to pick who does the work, make each choice an agent, and return a Loop from a step with "
    "`tools=[billing.as_tool(), tech.as_tool(handoff=True)]`"
)


def _can_be_confirmed(spec: Spec) -> bool:
    if isinstance(spec, DelegateSpec) or (isinstance(spec, ActionSpec) and (spec.loop or spec.refine)):
        return False
    return all(param.kind is not Kind.RECALL for param in spec.params)


def _with_option(spec: Spec, option: str) -> str:
    return f"`@agent.{spec.role}({'effect=True, ' * spec.effect}{option})` on {spec.name}"


def _confirming(spec: Spec) -> tuple[str, ...]:
    if not _can_be_confirmed(spec):
        return ()
    return (f"have a person agree to its arguments: {_with_option(spec, 'confirm=' + _ROLE)}",)


def _guarding(spec: Spec) -> tuple[str, ...]:
    """A guard judges a call before it starts, so it cannot cover what a `Recall` then reads."""
    if any(param.kind is Kind.RECALL and not param.allow_advice for param in spec.params):
        return ()
    shown = next(
        (p.name for p in spec.params if p.kind is Kind.ARGUMENT or (p.fact and spec.role != "tool")), ""
    )
    return (
        f"judge each call in a guard: `@agent.guard({spec.body.name})` on "
        f"`def check({shown}) -> Allow | Reject | Escalate`",
    )


def _advised(spec: StepSpec, advised: Paths) -> list[Param | None]:
    """The parameters that bring advice to a step. None stands for its tools or its delegate."""
    own: list[Param | None] = [
        p for p in (*spec.params, *spec.for_gate) if p in spec.advice or p.fact in advised
    ]
    return own or ([None] if spec.takes_advice else [])


def _conditions(spec: StepSpec, advised: Paths) -> Iterator[_Leak]:
    for condition in spec.when:
        for param in condition.params:
            if param.fact in advised:
                redraft = "if it only asks for a better draft, make it the maker's critic: `refine=critic`"
                yield _Leak(f"its condition {condition.name}", param, (redraft, _AS_TOOL))


def _costs(spec: StepSpec, advised: Paths) -> Iterator[_Leak]:
    for param in spec.cost_function.params if spec.cost_function else ():
        if param.fact in advised:
            yield _Leak("its cost function", param)


def _branches(spec: StepSpec, advised: Paths) -> Iterator[_Leak]:
    """An `Each` action that may return None only filters: whatever its items do, it makes one list."""
    if len(spec.results) > 1 and not spec.confirm and (through := _advised(spec, advised)):
        members = " | ".join(outs[0].cls.__name__ if outs else "None" for outs in spec.results)
        one_type = f"return one type, on which no route depends: `class Outcome(BaseModel): value: {members}`"
        yield _Leak("an action that branches", through[0], (*_confirming(spec), one_type, _AS_TOOL))


def _fan_outs(spec: StepSpec, advised: Paths) -> Iterator[_Leak]:
    if spec.each and spec.each.fact in advised:
        for effect in (one for one in spec.parts if one.effect and not one.is_judged):
            inside = "" if effect is spec else f", and so how often {effect.name} happens"
            yield _Leak(
                f"the Each parameter {spec.each.name!r}{inside}",
                spec.each,
                (*_guarding(effect), *_confirming(effect)),
            )


def _effects(spec: StepSpec, advised: Paths) -> Iterator[_Leak]:
    if spec.effect and not spec.confirm:
        for param in spec.params:
            judged = param.kind is Kind.EACH or (
                (spec.guards or spec.has_marks) and param.kind is not Kind.RECALL
            )
            if (param.fact in advised or param in spec.advice) and not (param.allow_advice or judged):
                hint = f"list[{param.cls.__name__}]" if param.kind is Kind.ADVICE else param.cls.__name__
                hint = f"All[{hint}]" if param.many else hint
                wording = f"if it is only wording, say so: `{param.name}: AllowAdvice[{hint}]`"
                yield _Leak(
                    f"an effect through {param.name!r}",
                    param,
                    (*_guarding(spec), *_confirming(spec), wording),
                )


def _loops(spec: StepSpec, advised: Paths) -> Iterator[_Leak]:
    vouching = "mark the arguments that a trusted source must name, such as `to: Vouched[str]`"
    if spec.tools and (through := _advised(spec, advised)):
        for tool in spec.tools:
            for effect in _unjudged_effects(tool):
                place = (
                    f"the effect tool {tool.name}"
                    if effect is tool
                    else f"{effect.name}, an effect of {tool.name}"
                )
                yield _Leak(place, through[0], (*_guarding(effect), *_confirming(effect), vouching))


def _unjudged_effects(tool: Spec) -> Iterator[Spec]:
    """Of a tool, or of the agent that it runs. There, a promotion or `AllowAdvice` also accounts for an effect."""
    if tool.is_judged:
        return
    if tool.effect and (tool.role == "tool" or not _takes_only_what_is_vetted(tool)):
        yield tool
    for inner in (*tool.inner_steps, *(tool.tools if isinstance(tool, StepSpec) else ())):
        yield from _unjudged_effects(inner)


def _takes_only_what_is_vetted(effect: Spec) -> bool:
    taken = [param for param in effect.params if param.fact]
    return bool(taken) and all(param.allow_advice or issubclass(param.cls, Approved) for param in taken)


def _guards(spec: StepSpec, advised: Paths) -> Iterator[_Leak]:
    for guard in (guard for guarded in (spec, *spec.tools) for guard in guarded.guards):
        for param in guard.params:
            if param.fact in advised and not is_set(param):
                yield _Leak(f"the guard {guard.name}, through {param.name!r}", param)


CHECKS = [_conditions, _costs, _branches, _fan_outs, _effects, _loops, _guards]
