"""One guard in an agent of its own, for `blackboard.testing`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from pydantic import ValidationError, create_model

from ..board import InputError, Message, explain_invalid
from ..tools import Tool, values_of
from ._graph import Graph
from ._parameters import Function, Kind, Output, Param
from ._spec import ActionSpec, Guardable, GuardSpec, LoopSpec, Spec, StepSpec, ToolSpec, all_params
from ._tool_specs import joined, set_steps

STAND_IN = "stand_in"


def around_guard(
    whole: Graph, guard: Callable[..., Any], arguments: Mapping[str, Any], ask: Callable[..., Any]
) -> Graph:
    """The agent's promotions, and a loop `ask(memory)` with one tool that does nothing and has these arguments."""
    guarded = [one for step in whole.specs.values() for one in (step, *step.tools)]
    choices: list[tuple[Spec, tuple[GuardSpec, ...]]] = [
        (one, (spec,)) for one in guarded for spec in one.guards if spec.body.call == guard
    ]
    choices += [(one, one.guards) for one in whole.gated_calls.values() if one.body.call == guard]
    found = next(iter(choices), None)
    if found is None:
        raise InputError(
            f"{guard!r} is no guard, effect or listed tool of {whole.name}. Pass the decorated function."
        )
    target, guards = found
    fixed: dict[str, Any] = {
        name: (Any, value) for name, value in _checked(target, guards, arguments).items()
    }
    nothing = Function(lambda **arguments: "", STAND_IN, ())
    tool = Tool(nothing.call, STAND_IN, create_model(STAND_IN, **fixed))
    assert isinstance(target, Guardable)
    stand_in = ToolSpec(
        name=target.name,
        where=target.where,
        body=replace(
            nothing,
            params=tuple(
                Param(p.name, Kind.ARGUMENT, p.cls, default=p.default)
                for p in target.params
                if p.name in fixed
            ),
        ),
        tool=tool,
        effect=target.effect,
        guards=guards,
        min_authority=target.min_authority,
        ask=target.ask,
        has_marks=target.has_marks,
    )
    step = ActionSpec(
        name="try the guard",
        role="goal",
        where=target.where,
        body=Function(ask, "ask", (Param("memory", Kind.RECALL, Any),)),
        outcomes=((Output(Message),),),
        loop=LoopSpec(Message, (stand_in,)),
    )
    steps: list[StepSpec] = [*whole.promotions, joined(step, whole.promotions)]
    steps += [made for one in steps for made in set_steps(one, whole.promotions)]
    graph = Graph(whole.name, {one.name: one for one in steps}, {}, utility=False)
    for cls in (p.cls for one in steps for p in all_params(one) if p.fact):
        graph.classes.add(cls)
    return graph


def _checked(target: Spec, guards: Sequence[Spec], arguments: Mapping[str, Any]) -> dict[str, Any]:
    if isinstance(target, ToolSpec) and target.tool.parameters:
        try:
            return values_of(target.tool.parameters(**arguments))
        except ValidationError as error:
            raise InputError(f"arguments= does not fit {target.name}: {explain_invalid(error)}.") from error
    for guard, param in ((one, param) for one in guards for param in one.params):
        if param.kind is Kind.ARGUMENT and param.name not in arguments and param.default is ...:
            raise InputError(f"{guard.name} takes {param.name!r}. Pass it in arguments=.")
    return dict(arguments)
