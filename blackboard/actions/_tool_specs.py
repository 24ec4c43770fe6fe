"""Read tools and guards, and join them, and the sets that they take, to the steps that use them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, get_origin

from pydantic import PydanticUserError

from ..board import (
    Approved,
    Authority,
    Denied,
    InputError,
    Remembered,
    fact,
    facts_of,
    is_model,
    nested_in,
    validate_label,
)
from ..tools import Tool, arguments_model, tools_by_name
from ._parameters import Function, Kind, Output, Param, is_set
from ._signature import Mistake, Reader, name_of
from ._spec import (
    ActionSpec,
    AgentToolSpec,
    Declaration,
    GuardSpec,
    PromotionSpec,
    SetSpec,
    Spec,
    StepSpec,
    ToolSpec,
    all_params,
)

Declared = Sequence[tuple[Declaration, StepSpec | ToolSpec]]
_NO_ADVICE = (
    "a guard takes no advice, and {name!r} is advice. Promote it, and take `{name}: All[YourApproved]`."
)


def read_tool_signature(name: str, declaration: Declaration, mistakes: list[str]) -> tuple[Function, Tool]:
    """A function with an `input_schema` attribute takes whatever that allows, and checks it itself."""
    function = declaration.function
    if getattr(function, "input_schema", None):
        tool = Tool(function, name)
        params = tuple(Param(key, Kind.ARGUMENT, Any) for key in tool.schema.get("properties", ()))
        return Function(function, name, params, tool.is_async), tool
    body = Reader(function, declaration.namespace, mistakes).read(is_argument=lambda name, plain: plain)
    body = replace(body, params=tuple(param for param in body.params if not _is_a_hosts_context(param.cls)))
    try:
        parameters = arguments_model(
            name, {p.name: (p.cls, p.default) for p in body.params if p.kind is Kind.ARGUMENT}
        )
        tool = Tool(function, name, parameters)
    except InputError as error:
        raise Mistake(str(error)) from error
    except (PydanticUserError, NameError) as error:
        raise Mistake(
            "a model cannot write one of its parameters as JSON. Give it a plain type, or if it is a service write "
            f"`Injected[...]`. ({str(error).partition('. ')[0]})"
        ) from error
    if forged := next((cls for cls in nested_in(parameters) if issubclass(cls, Approved | Denied)), None):
        raise Mistake(
            f"a model would write {forged.__name__} as an argument. Take it as a parameter of its own, "
            f"`granted: {forged.__name__}`, which the runtime supplies."
        )
    for param in body.params:
        if param.kind in (Kind.ADVICE, Kind.RECALL):
            _check_advice(param, declaration.options)
    return body, tool


def _is_a_hosts_context(hint: Any) -> bool:
    """Another framework supplies these to a function that is its tool too."""
    cls = get_origin(hint) or hint
    home = getattr(cls, "__module__", "").partition(".")[0]
    return (home, getattr(cls, "__name__", "")) in (
        ("pydantic_ai", "RunContext"),
        ("langgraph", "ToolRuntime"),
    )


def _check_advice(param: Param, options: Mapping[str, Any]) -> None:
    if options.get("confirm") or (options.get("effect") and not param.allow_advice):
        raise Mistake(
            f"it would read advice through {param.name!r} after its call was allowed. "
            "Read it in the loop's step or in a read-only tool, and have the model pass on what is needed."
        )
    if param.wanted and param.wanted.about:
        raise Mistake("a tool's advice has no about=. Take `memory: Recall`, and search it.")


def read_guard_signature(
    spec: GuardSpec, declaration: Declaration, target: Spec, mistakes: list[str]
) -> None:
    if target.role != "tool" and not target.effect:
        raise Mistake(
            f"{target.name} is not an effect or a tool. Add effect=True to it, or use when= for a condition."
        )
    given = {
        p.name: p for p in target.params if p.kind is Kind.ARGUMENT or (p.fact and target.role != "tool")
    }
    reader = Reader(declaration.function, declaration.namespace, mistakes)
    for name in reader.signature.parameters.keys() - given.keys():
        if any(is_model(cls, Remembered) for cls in reader.classes_in(name)):
            raise Mistake(_NO_ADVICE.format(name=name))
        if reader.is_plain(name) and not reader.is_model(name):
            for cls in (cls for cls in reader.classes_in(name) if is_model(cls, Approved)):
                raise Mistake(f"{name!r} is a list of approved values. Write `{name}: All[{cls.__name__}]`.")
            raise Mistake(f"{target.name} has no argument {name!r}. It has: {', '.join(given) or 'none'}.")
    spec.body = reader.read(is_argument=lambda name, plain: name in given)
    if spec.advice:
        raise Mistake(_NO_ADVICE.format(name=spec.advice[0].name))
    _check_types(spec, reader, target)
    if any(param.kind is Kind.EACH for param in spec.params):
        raise Mistake(f"it takes an Each. Name the parameter as {target.name} does, to get each item.")
    options = declaration.options
    spec.min_authority = authority_option(options, "min_authority")
    if options.get("ask") is not None:
        spec.ask = validate_label(options["ask"], "ask=, a role,")


def authority_option(options: Mapping[str, Any], name: str) -> Authority | None:
    if not isinstance(given := options.get(name), Authority | None):
        raise Mistake(f"{name}={given!r} is not an authority. Pass one such as Authority.OWNER.")
    return given


def _check_types(guard: Spec, reader: Reader, target: Spec) -> None:
    """Either mistake would refuse every call, or let every call through, without a word."""
    if {bool, str, type(None)}.issuperset(returns := reader.classes_in("return")) and returns:
        raise Mistake(
            "a guard returns `Allow()`, `Reject(reason)` or `Escalate(to=role)`. Declare `-> Allow | Reject`."
        )
    given = {param.name: param.cls for param in target.params}
    for param in (param for param in guard.params if param.kind is Kind.ARGUMENT):
        own = param.cls
        theirs = given[param.name]
        if (
            own is not theirs
            and str in (own, theirs)
            and all(cls in (str, int, float, bool) for cls in (own, theirs))
        ):
            raise Mistake(
                f"{target.name} is given {param.name!r} as {theirs.__name__}. Write `{param.name}: {theirs.__name__}`."
            )


def declared_as(function: Any, declared: Declared) -> StepSpec | ToolSpec | None:
    return next(
        (spec for one, spec in declared if any(function == f for f in (one.function, *one.replaces))), None
    )


def with_tools(step: ActionSpec, listed: Sequence[Any], declared: Declared) -> ActionSpec:
    if listed and not step.loop:
        made = step.outcomes[0][0].cls.__name__ if step.outcomes[0] else "YourModel"
        raise Mistake(
            f"it has tools= and returns no loop. Declare `-> Loop[{made}]`, and `return Loop(prompt)`."
        )
    found = []
    for function in listed:
        tool = declared_as(function, declared)
        if not isinstance(tool, ToolSpec):
            raise Mistake(
                f"{name_of(function)} in tools= is not a tool of this agent. Declare it with `@agent.tool`, "
                "or with `@agent.tool(effect=True)` if it changes anything. For another agent, list `other.as_tool()`."
            )
        if isinstance(tool, AgentToolSpec) and tool.handoff:
            _check_handoff(step, tool)
        found.append(tool)
    if step.loop is None:
        return step
    try:
        tools_by_name(spec.tool for spec in found)
    except InputError as clash:
        raise Mistake(str(clash)) from None
    return replace(step, loop=replace(step.loop, tools=tuple(dict.fromkeys(found))))


def _check_handoff(step: ActionSpec, tool: AgentToolSpec) -> None:
    assert tool.makes
    if step.refine:
        raise Mistake(
            f"the reply of {tool.name} ends the turn, so it cannot be refined. Drop refine= or handoff=."
        )
    if not any(len(outs) == 1 and outs[0].slot in facts_of(tool.makes) for outs in step.outcomes):
        name = tool.makes.__name__
        raise Mistake(
            f"it hands over to {tool.name}, which replies with a {name}. Declare `-> Loop[{name}]`."
        )
    for param in tool.passed:
        if param.kind is not Kind.OPTIONAL and param.fact not in step.required:
            raise Mistake(
                f"it hands over to {tool.name}, which needs the {param.fact}. Take one in this step too."
            )


def rules_for(param: Param, promotions: Sequence[PromotionSpec]) -> tuple[PromotionSpec, ...]:
    rules = tuple(rule for rule in promotions if fact(param.cls, param.slot) in rule.output.facts)
    if not rules:
        name = param.cls.__name__
        raise Mistake(
            f"no promotion grants the {name} that {param.name!r} takes. Add one: "
            f"`@agent.promotion def adopt(memory: YourMemory) -> Verdict[{name}]: ...`"
        )
    return rules


def joined(step: ActionSpec, promotions: Sequence[PromotionSpec]) -> ActionSpec:
    """The step, made to wait for all that its guards and their sets need from the board."""
    needed: list[Param] = []
    rules: list[PromotionSpec] = []
    for guarded in (step, *step.tools):
        own = guarded.params if guarded is not step else ()
        for param in (p for p in (*own, *(p for guard in guarded.guards for p in guard.params)) if p.fact):
            granted = is_model(param.cls, Approved)
            made_by = rules_for(param, promotions) if granted else ()
            if is_set(param):
                rules += made_by
            elif guarded is step or not granted:
                needed.append(param)
    needed += _inputs_of(rules)
    max_runs = 1 if step.max_runs is None and any(tool.acts for tool in step.tools) else step.max_runs
    return replace(step, for_gate=tuple(needed), rules=tuple(dict.fromkeys(rules)), max_runs=max_runs)


def set_steps(step: StepSpec, promotions: Sequence[PromotionSpec]) -> Iterator[SetSpec]:
    """A step that the planner can use, for each set that this one takes from the board."""
    deciding = (param for function in step.deciders for param in function.params)
    for param in filter(is_set, (*step.params, *step.for_gate, *deciding)):
        rules = rules_for(param, promotions)
        output = Output(param.cls, param.slot, many=True)
        name = f"all {fact(param.cls, param.slot)}"
        yield SetSpec(
            name=name,
            where=rules[0].where,
            body=Function(str, name, ()),
            outcomes=((output,),),
            cost=sum(rule.cost for rule in rules),
            for_gate=tuple(_inputs_of(rules)),
            rules=rules,
        )


def _inputs_of(rules: Sequence[PromotionSpec]) -> Iterator[Param]:
    for rule in rules:
        if rule.after:
            raise Mistake(
                f"{rule.name} has after=, which a set cannot wait for. Have it take that step's result."
            )
        yield from (param for param in all_params(rule) if param.fact)
