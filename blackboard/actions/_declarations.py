"""Turn one declaration into a spec, checking its options against its signature."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any, ParamSpec, get_args, get_origin

from pydantic import BaseModel, PydanticUserError

from ..board import (
    Approved,
    AuthorityError,
    Denied,
    Escalate,
    InputError,
    Mark,
    Remembered,
    fact,
    is_amount,
    is_model,
    is_text,
    marked_types,
    nested_in,
    seconds,
    validate_count,
    validate_fraction,
    validate_label,
)
from ._agent_tools import agent_tool_spec
from ._fingerprint import fingerprint
from ._graph import Graph
from ._parameters import Function, Kind, Output, Param
from ._signature import Mistake, Reader, name_of
from ._spec import (
    ActionSpec,
    Declaration,
    DelegateSpec,
    Guardable,
    GuardSpec,
    LoopSpec,
    PromotionSpec,
    Refinement,
    Spec,
    StepSpec,
    ToolSpec,
    WaitSpec,
)
from ._tool_specs import authority_option, read_guard_signature, read_tool_signature

_COMMON = {"name", "cost", "when", "after", "timeout", "max_runs"}
_ACTION = _COMMON | {
    "retry",
    "effect",
    "idempotent",
    "confirm",
    "value",
    "refine",
    "max_rounds",
    "tools",
    "on_error",
    "trust",
    "min_authority",
    "ask",
}
_PROMOTION = _COMMON | {"key", "min_authority", "min_confidence", "on_dispute"}
_DELEGATION = (_COMMON - {"timeout"}) | {"takes", "makes", "value", "on_error"}
_TOOL = {
    "name",
    "effect",
    "idempotent",
    "confirm",
    "timeout",
    "max_runs",
    "trust",
    "source_from",
    "min_authority",
    "ask",
}
_GUARD = {"name", "guards", "min_authority", "ask", "timeout"}
_IDEMPOTENT_RETRIES = 2
P = ParamSpec("P")


def declared_name(declaration: Declaration) -> str:
    """A guard's name says what it guards, since one function may guard several things."""
    name = str(declaration.options.get("name") or name_of(declaration.function))
    if declaration.role == "guard":
        return f"{name} on {name_of(declaration.options['guards'])}"
    return name


class _Attempts:
    """Reads each part of a declaration by itself, so that one mistake does not hide the next."""

    def __init__(self, mistakes: list[str]) -> None:
        self._mistakes = mistakes

    def __call__(self, read: Callable[P, object], *arguments: P.args, **named: P.kwargs) -> None:
        try:
            read(*arguments, **named)
        except (Mistake, InputError, AuthorityError) as mistake:
            self._mistakes.append(str(mistake))


def _check_options(declaration: Declaration, known: set[str], mistakes: list[str]) -> None:
    for unknown in sorted(set(declaration.options) - known):
        mistakes.append(f"it has no option {unknown}=. Choose from {', '.join(sorted(known - {'guards'}))}.")


def _basics(declaration: Declaration, mistakes: list[str]) -> dict[str, Any]:
    """The fields that every spec starts with. Its body is read later."""
    name = str(declaration.options.get("name") or name_of(declaration.function))
    _Attempts(mistakes)(validate_label, name, "Its name")
    return {"name": name, "where": declaration.where, "body": Function(str, "", ())}


def read_guard(declaration: Declaration, guarded: Spec, mistakes: list[str]) -> GuardSpec | None:
    """Each `read_` function returns None if it added to `mistakes`."""
    _check_options(declaration, _GUARD, mistakes)
    attempt = _Attempts(mistakes)
    spec = GuardSpec(**_basics(declaration, mistakes))
    attempt(read_guard_signature, spec, declaration, guarded, mistakes)
    attempt(_timeout, spec, declaration.options)
    if mistakes:
        return None
    spec.code = fingerprint([spec.body.call])
    return spec


def read_agent_tool(
    declaration: Declaration, mistakes: list[str], children: dict[str, Graph]
) -> ToolSpec | None:
    options = declaration.options
    child = children[_basics(declaration, mistakes)["name"]] = declaration.function.graph()
    try:
        _admit(child, [cls for cls in (options["takes"], options["makes"]) if cls is not None])
        spec = agent_tool_spec(declaration, child)
        _admit(child, [spec.brief.cls] if spec.brief else [])
        spec.trust = authority_option(options, "trust")
        _effect(spec, options)
        _max_runs(spec, options)
    except (Mistake, InputError) as mistake:
        mistakes.append(str(mistake))
    except PydanticUserError as error:
        mistakes.append(
            f"its input or its result cannot be written as JSON. ({str(error).partition('. ')[0]})"
        )
    return None if mistakes else spec


def read_tool(declaration: Declaration, mistakes: list[str]) -> ToolSpec | None:
    _check_options(declaration, _TOOL, mistakes)
    basics = _basics(declaration, mistakes)
    try:
        body, tool = read_tool_signature(basics["name"], declaration, mistakes)
    except (Mistake, InputError) as mistake:
        mistakes.append(str(mistake))
        return None
    spec = ToolSpec(name=tool.name, where=declaration.where, body=body, tool=tool)
    attempt = _Attempts(mistakes)
    attempt(_timeout, spec, declaration.options)
    attempt(_effect, spec, declaration.options)
    attempt(_max_runs, spec, declaration.options)
    attempt(_sources, spec, declaration)
    attempt(_source_from, spec, declaration)
    return None if mistakes else spec


def read_step(
    declaration: Declaration,
    names: Sequence[tuple[Any, str]],
    mistakes: list[str],
    children: dict[str, Graph],
) -> StepSpec | None:
    """`names` pairs each declared function with its step's name. A delegate's graph is put in `children`."""
    options = declaration.options
    attempt = _Attempts(mistakes)
    spec: StepSpec
    if "makes" in options:
        _check_options(declaration, _DELEGATION, mistakes)
        spec = DelegateSpec(**_basics(declaration, mistakes))
        attempt(_delegation, spec, declaration, children)
    elif declaration.role == "promotion":
        _check_options(declaration, _PROMOTION, mistakes)
        spec = PromotionSpec(**_basics(declaration, mistakes), cost=0)
        attempt(_rule, spec, declaration, mistakes)
    else:
        _check_options(declaration, _ACTION, mistakes)
        spec = ActionSpec(**_basics(declaration, mistakes), role=declaration.role)
        attempt(_body, spec, declaration, mistakes)
    readable = not mistakes
    attempt(_cost, spec, declaration, mistakes)
    attempt(_conditions, spec, declaration, mistakes)
    attempt(_order, spec, options, names)
    attempt(_timeout, spec, options)
    attempt(_value, spec, options)
    if isinstance(spec, ActionSpec):
        attempt(_effect, spec, options)
        attempt(_sources, spec, declaration)
    attempt(_max_runs, spec, options)
    if readable and isinstance(spec, ActionSpec):
        attempt(_refinement, spec, declaration, mistakes)
    if readable and isinstance(spec, PromotionSpec):
        attempt(_gate, spec, declaration, mistakes)
    if not mistakes:
        attempt(_queries, spec, declaration, mistakes)
        attempt(_fan_out, spec, options)
        _take_fingerprint(spec)
    return None if mistakes else spec


def _take_fingerprint(spec: StepSpec) -> None:
    conditions = [condition.call for condition in spec.when]
    if isinstance(spec, PromotionSpec):
        classes = [spec.output.cls, *(p.cls for p in spec.params if p.kind is not Kind.CONTEXT)]
        keys = [spec.key.call] if spec.key else []
        spec.code = fingerprint([spec.body.call, *keys, *conditions], classes)
    elif isinstance(spec, ActionSpec) and spec.waits:
        spec.code = fingerprint([spec.body.call, *conditions])
    elif isinstance(spec, ActionSpec) and spec.confirm:
        spec.code = fingerprint(conditions)


def _body(spec: ActionSpec, declaration: Declaration, mistakes: list[str]) -> None:
    reader = Reader(declaration.function, declaration.namespace, mistakes)
    spec.body = reader.read()
    if answer := reader.loop():
        spec.loop = LoopSpec(answer)
    spec.outcomes, awaited = reader.outcomes()
    spec.sleeps = reader.may_sleep()
    fans_out = any(param.kind is Kind.EACH for param in spec.body.params)
    if spec.sleeps and (fans_out or declaration.options.get("effect") or declaration.options.get("refine")):
        raise Mistake(
            "a step that returns a Sleep has no effect=, refine= or Each. Sleep in an action of its own, "
            "which takes this one's result."
        )
    if awaited:
        spec.waits = WaitSpec(awaited, optional=not reader.always_waits())


def _rule(spec: PromotionSpec, declaration: Declaration, mistakes: list[str]) -> None:
    reader = Reader(declaration.function, declaration.namespace, mistakes)
    spec.body = reader.read(promotion=True)
    spec.outcomes = ((reader.verdict(),),)


def _delegation(spec: DelegateSpec, declaration: Declaration, children: dict[str, Graph]) -> None:
    params = [_delegated_input(n, hint) for n, hint in enumerate(listed(declaration.options["takes"]))]
    makes = declaration.options["makes"]
    child = children[spec.name] = declaration.function()
    spec.inner_steps = tuple(child.specs.values())
    _admit(child, [*(param.cls for param in params), makes])
    if fact(makes) not in child.producers:
        raise Mistake(f"no action of {child.name} makes {makes.__name__}. Name a type that it makes.")
    spec.body = Function(str, spec.name, tuple(params))
    spec.outcomes = ((Output(makes),),)


def _delegated_input(n: int, hint: Any) -> Param:
    each = get_origin(hint) is Annotated and Mark.EACH in get_args(hint)
    cls = get_args(hint)[0] if each else hint
    _require_passable(cls)
    return Param(f"input{n}", Kind.EACH if each else Kind.REQUIRED, cls, fact(cls, many=each))


def _admit(child: Graph, classes: Sequence[Any]) -> None:
    for cls in classes:
        _require_passable(cls)
        child.classes.admit(cls)


def _require_passable(cls: Any) -> None:
    if not is_model(cls, BaseModel) or issubclass(cls, Remembered):
        raise Mistake(f"{cls!r} cannot pass between agents. Name ordinary pydantic models.")
    if any(issubclass(inner, Approved | Denied) for inner in nested_in(cls)):
        raise Mistake(f"{cls.__name__} would carry a grant between agents. Use agent.include() to share one.")


def listed(given: Any) -> Sequence[Any]:
    if given is None:
        return ()
    return given if isinstance(given, list | tuple) else (given,)


def _pure(function: Any, what: str, declaration: Declaration, mistakes: list[str]) -> Function:
    if isinstance(function, str):
        raise Mistake(f"its {what} is the string {function!r}. Pass a typed function, by reference.")
    read = Reader(function, declaration.namespace, mistakes).read()
    if read.is_async:
        raise Mistake(
            f"its {what} {read.name} is async. Do the waiting in an action, and look at its result."
        )
    for param in read.params:
        if param.kind in (Kind.ADVICE, Kind.RECALL):
            raise Mistake(
                f"advice reaches its {what} {read.name} through {param.name!r}, so memory could steer the "
                "plan. Turn the memory into an Approved value with an @agent.promotion."
            )
        if param.kind not in (Kind.REQUIRED, Kind.OPTIONAL, Kind.ALL):
            raise Mistake(
                f"its {what} {read.name} takes {param.name!r}, which is not a value on the board. "
                "Fetch what it needs in an action, and take that action's result."
            )
    return read


def _cost(spec: StepSpec, declaration: Declaration, mistakes: list[str]) -> None:
    cost = declaration.options.get("cost", spec.cost)
    if callable(cost):
        spec.cost_function = _pure(cost, "cost function", declaration, mistakes)
    elif is_amount(cost):
        spec.cost = cost
    else:
        raise Mistake(f"its cost is {cost!r}. Give a finite number of 0 or more, or a typed function.")


def _conditions(spec: StepSpec, declaration: Declaration, mistakes: list[str]) -> None:
    spec.when = tuple(
        _pure(f, "condition", declaration, mistakes) for f in listed(declaration.options.get("when"))
    )


def _order(spec: StepSpec, options: Mapping[str, Any], names: Sequence[tuple[Any, str]]) -> None:
    for earlier in listed(options.get("after")):
        if not (found := [name for function, name in names if function == earlier]):
            raise Mistake(
                f"after={earlier!r} is not a step of this agent. Pass the decorated function itself."
            )
        spec.after += (found[0],)


def _timeout(spec: Spec, options: Mapping[str, Any]) -> None:
    spec.timeout = seconds(options.get("timeout"), "timeout=")


def _max_runs(spec: StepSpec | ToolSpec, options: Mapping[str, Any]) -> None:
    if options.get("max_runs") is not None:
        spec.max_runs = validate_count(options["max_runs"], "max_runs=")
    elif isinstance(spec, StepSpec) and spec.acts:
        spec.max_runs = 1


def _value(spec: StepSpec, options: Mapping[str, Any]) -> None:
    spec.value = options.get("value", 1)
    if not is_amount(spec.value):
        raise Mistake(f"its value is {spec.value!r}. Give a finite number of 0 or more.")


def _effect(spec: Guardable, options: Mapping[str, Any]) -> None:
    spec.effect = options.get("effect", False)
    spec.idempotent = options.get("idempotent", False)
    if not isinstance(spec.effect, bool) or not isinstance(spec.idempotent, bool):
        raise Mistake("effect= and idempotent= take True or False.")
    if spec.idempotent and not spec.effect:
        raise Mistake("idempotent=True describes an effect. Add effect=True, or drop it.")
    spec.retry = validate_count(
        options.get("retry", _IDEMPOTENT_RETRIES if spec.idempotent else 0), "retry=", least=0
    )
    if spec.retry and spec.effect and not spec.idempotent:
        raise Mistake(
            "retry= could repeat an effect that already happened. Drop it, or send ctx.idempotency_key "
            "with the request and declare idempotent=True."
        )
    if options.get("confirm") is not None:
        spec.confirmation = _confirmation(options["confirm"])


def _confirmation(given: object) -> Escalate[Any]:
    if not isinstance(given, Escalate):
        return Escalate(to=validate_label(given, "confirm=, a role or an Escalate,"))
    if given.value is not None or given.ttl is not None or given.covers is not None:
        raise Mistake(
            "confirm= asks about every call, so its Escalate has no value, ttl= or covers=. "
            "To offer a standing yes, return that Escalate from an @agent.guard."
        )
    return given


def _sources(spec: Guardable, declaration: Declaration) -> None:
    options = declaration.options
    spec.agent_trust = declaration.trust
    spec.trust = authority_option(options, "trust")
    spec.min_authority = authority_option(options, "min_authority")
    if options.get("ask") is not None:
        spec.ask = validate_label(options["ask"], "ask=, a role,")
    if not (spec.effect or isinstance(spec, ToolSpec)):
        if spec.ask or spec.min_authority is not None:
            raise Mistake(
                "min_authority= and ask= set the floor of an effect. Add effect=True, or drop them."
            )
        return
    given = (
        param
        for param in spec.body.params
        if param.kind is Kind.ARGUMENT or (param.fact and spec.role != "tool")
    )
    for path, hint in (mark for param in given for mark in marked_types(param.cls, param.name)):
        if not is_text(hint):
            raise Mistake(
                f"{path} is Vouched, which takes a string or a list of strings. Mark such a field instead."
            )
        spec.has_marks = True


def _source_from(spec: ToolSpec, declaration: Declaration) -> None:
    names = [param.name for param in spec.params if param.kind is Kind.ARGUMENT]
    spec.source_from = declaration.options.get("source_from")
    if spec.source_from not in (None, *names):
        raise Mistake(
            f"source_from={spec.source_from!r} is none of its arguments. It has: {', '.join(names) or 'none'}."
        )
    if not getattr(declaration.function, "input_schema", None):
        # Nothing else reads a tool's return type, so it need not resolve.
        with suppress(Mistake):
            returns = Reader(declaration.function, declaration.namespace, []).classes_in("return")
            spec.gives_no_words = bool(returns) and all(cls in (bool, type(None)) for cls in returns)


def _gate(spec: PromotionSpec, declaration: Declaration, mistakes: list[str]) -> None:
    options = declaration.options
    if spec.advice or sum(param.kind is Kind.CANDIDATE for param in spec.params) > 1:
        raise Mistake(
            "a promotion judges one memory at a time. Take at most one Remembered, no list and no Recall."
        )
    spec.min_authority = authority_option(options, "min_authority")
    if options.get("min_confidence") is not None:
        spec.min_confidence = validate_fraction(options["min_confidence"], "min_confidence=")
    if options.get("on_dispute") is not None:
        spec.on_dispute = validate_label(options["on_dispute"], "on_dispute=, a role,")
        if not spec.candidate:
            raise Mistake(
                "on_dispute= is about a memory, and it takes none. Add a Remembered parameter, or drop it."
            )
    if options.get("key") is not None:
        spec.key = _pure(options["key"], "key function", declaration, mistakes)
        if not spec.candidate:
            raise Mistake(
                "key= picks among memories, and it takes none. Add a Remembered parameter, or drop key=."
            )
        if extra := [p.name for p in spec.key.params if p.fact not in spec.inputs]:
            raise Mistake(
                f"its key function takes {extra[0]!r}, which the promotion does not. Add it there too."
            )


def _queries(spec: StepSpec, declaration: Declaration, mistakes: list[str]) -> None:
    for param in spec.advice:
        if param.wanted and param.wanted.about:
            query = spec.queries[param.key] = _pure(
                param.wanted.about, "about= function", declaration, mistakes
            )
            if extra := [p.name for p in query.params if p.fact not in spec.inputs]:
                raise Mistake(
                    f"its about= function takes {extra[0]!r}, which the step does not. Add it there too."
                )


def _refinement(spec: ActionSpec, declaration: Declaration, mistakes: list[str]) -> None:
    options = declaration.options
    if spec.loop and (
        spec.effect or spec.confirm or spec.waits or any(p.kind is Kind.EACH for p in spec.body.params)
    ):
        raise Mistake(
            "a step that returns a Loop has no effect=, confirm=, Wait or Each of its own. Put the first two on "
            'its tools: `@agent.tool(effect=True, confirm="role")`. Wait or fan out in another step.'
        )
    if options.get("refine") is None:
        if "max_rounds" in options and spec.loop:
            spec.loop = replace(spec.loop, max_rounds=validate_count(options["max_rounds"], "max_rounds="))
        elif "max_rounds" in options:
            raise Mistake("max_rounds= bounds a Loop or a refine= step. Add one of those, or use max_runs=.")
        return
    max_drafts = validate_count(options.get("max_rounds", 3), "max_rounds=")
    reader = Reader(options["refine"], declaration.namespace, mistakes)
    critic = reader.read()
    (verdicts, waits) = reader.outcomes()
    simple = [outs[0] for outs in spec.outcomes if len(outs) == 1 and not outs[0].many]
    fans_out = any(p.kind is Kind.EACH for p in spec.body.params + critic.params)
    if spec.effect or spec.confirm or spec.waits or spec.branches or fans_out or not simple:
        raise Mistake(
            "a refine= step makes one value, with no effect, confirm=, Wait or Each. Do those in another."
        )
    if (
        waits
        or reader.loop()
        or reader.may_sleep()
        or sorted(map(len, verdicts)) != [0, 1]
        or max(verdicts, key=len)[0].many
    ):
        raise Mistake(
            f"its critic {critic.name} must return `YourCritique | None`, where None accepts the draft."
        )
    loop = {simple[0].slot: Kind.DRAFT, max(verdicts, key=len)[0].slot: Kind.FEEDBACK}

    def looped(function: Function, wanted: Kind, given_as: Kind, needed: str) -> Function:
        params = tuple(
            Param(p.name, loop[p.fact], p.cls) if p.fact in loop and p.kind is given_as else p
            for p in function.params
        )
        if all(p.kind is not wanted for p in params):
            raise Mistake(f"{function.name} never sees {needed}")
        return replace(function, params=params)

    draft, critique = loop
    spec.body = looped(
        spec.body, Kind.FEEDBACK, Kind.OPTIONAL, f"the critique. Add `{critique} | None = None`."
    )
    critic = looped(critic, Kind.DRAFT, Kind.REQUIRED, f"the draft. Add a {draft} parameter.")
    spec.refine = Refinement(critic, max_drafts)


def _fan_out(spec: StepSpec, options: Mapping[str, Any]) -> None:
    if options.get("on_error", "fail") not in ("fail", "skip"):
        raise Mistake(f"on_error={options['on_error']!r} is unknown. Choose 'fail' or 'skip'.")
    skips_errors = options.get("on_error") == "skip"
    if skips_errors and not spec.each:
        raise Mistake(
            'on_error="skip" passes over the items of a fan-out. Take an Each[T] parameter, or drop it.'
        )
    if spec.confirm and any(p.kind is Kind.RECALL for p in spec.params):
        raise Mistake(
            "confirm= grants the arguments that a person saw, and Recall reads memory afterwards. "
            "Recall in an earlier action and pass its result."
        )
    if not spec.each:
        return
    cannot_fan_out = isinstance(spec, PromotionSpec) or (isinstance(spec, ActionSpec) and spec.waits)
    if cannot_fan_out or sum(p.kind is Kind.EACH for p in spec.params) > 1:
        raise Mistake(
            "only an action that does not Wait can fan out, over one Each. Take the others as All[T]."
        )
    if sum(map(len, spec.outcomes)) > 1:
        raise Mistake("an Each action returns T, T | None or list[T]. Wrap its results in one model.")
    spec.skips_errors = skips_errors
