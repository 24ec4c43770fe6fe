"""One guard in an agent of its own, for `blackboard.testing`."""

from collections.abc import Callable, Mapping
from typing import Any

from pydantic import ValidationError, create_model

from ..board import InputError, Message, explain_invalid
from ._graph import Graph
from ._spec import Function, Kind, Output, Param, Spec, all_params
from ._tool_specs import joined, set_steps

STAND_IN = "stand_in"


def around_guard(
    whole: Graph, guard: Callable[..., Any], arguments: Mapping[str, Any], ask: Callable[..., Any]
) -> Graph:
    """The agent's promotions, and a loop `ask(memory)` with one tool that does nothing and has these arguments."""
    guarded = (one for step in whole.specs.values() for one in (step, *step.tools))
    found = next(((one, spec) for one in guarded for spec in one.guards if spec.body.call == guard), None)
    if found is None:
        raise InputError(
            f"{guard!r} guards no action or listed tool of {whole.name}. Pass the decorated function."
        )
    target, spec = found
    fixed: dict[str, Any] = {name: (Any, value) for name, value in _checked(target, spec, arguments).items()}
    nothing = Function(lambda **arguments: "", STAND_IN, ())
    given = create_model(STAND_IN, **fixed)
    tool = Spec(
        STAND_IN, "tool", spec.where, nothing, (), effect=True, guards=(spec,), arguments=given, schema={}
    )
    body = Function(ask, "ask", (Param("memory", Kind.RECALL, Any),))
    promotions = [one for one in whole.specs.values() if one.role == "promotion" and not one.gathers]
    step = Spec("try the guard", "goal", spec.where, body, ((Output(Message),),), loop=Message, tools=(tool,))
    steps = [*promotions, joined(step, promotions)]
    steps += [made for one in steps for made in set_steps(one, promotions)]
    graph = Graph(whole.name, {one.name: one for one in steps}, {}, utility=False)
    for cls in (p.cls for one in steps for p in all_params(one) if p.fact):
        graph.classes.add(cls)
    return graph


def _checked(target: Spec, guard: Spec, arguments: Mapping[str, Any]) -> dict[str, Any]:
    if target.arguments:
        try:
            return dict(target.arguments(**arguments))
        except ValidationError as error:
            raise InputError(f"arguments= does not fit {target.name}: {explain_invalid(error)}.") from error
    for param in guard.params:
        if param.kind is Kind.ARGUMENT and param.name not in arguments and param.default is ...:
            raise InputError(f"{guard.name} takes {param.name!r}. Pass it in arguments=.")
    return dict(arguments)
