"""Turn one declaration into a spec, checking its options against its signature."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from pydantic import BaseModel

from ..board import (
    Approved,
    Authority,
    AuthorityError,
    Denied,
    InputError,
    Remembered,
    fact,
    is_amount,
    is_model,
    nested_in,
    seconds,
    validate_count,
    validate_fraction,
    validate_label,
)
from ._fingerprint import fingerprint
from ._graph import Graph
from ._signature import Mistake, Reader, name_of
from ._spec import Declaration, Delegate, Function, Kind, Output, Param, Spec
from ._tool_specs import read_guard, read_tool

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
}
_PROMOTION = _COMMON | {"key", "min_authority", "min_confidence", "on_dispute"}
_DELEGATION = (_COMMON - {"timeout"}) | {"takes", "makes", "value"}
_TOOL = {"name", "effect", "idempotent", "confirm", "timeout", "max_runs"}
_GUARD = {"name", "guards", "min_authority", "ask", "timeout"}
_IDEMPOTENT_RETRIES = 2


def declared_name(declaration: Declaration) -> str:
    """One function may guard several things, so a guard's says which."""
    name = str(declaration.options.get("name") or name_of(declaration.function))
    return f"{name} on {name_of(declaration.options['guards'])}" if declaration.role == "guard" else name


def read_spec(
    declaration: Declaration,
    names: Sequence[tuple[Any, str]],
    mistakes: list[str],
    children: dict[str, Graph],
    guarded: Spec | None = None,
) -> Spec | None:
    """`names` pairs each declared function with its step's name. Returns None if it added to `mistakes`.

    If the step runs another agent, that one's graph is put in `children`. A guard is read against what it guards.
    """
    options, promotion = declaration.options, declaration.role == "promotion"
    spec = Spec(declared_name(declaration), declaration.role, declaration.where, Function(str, "", ()), ())
    spec.cost = 0 if promotion else 1

    def attempt(read: Callable[..., object], *arguments: Any) -> None:
        try:
            read(spec, *arguments)
        except (Mistake, InputError, AuthorityError) as mistake:
            mistakes.append(str(mistake))

    by_role = {"promotion": _PROMOTION, "tool": _TOOL, "guard": _GUARD}
    known = _DELEGATION if "makes" in options else by_role.get(spec.role, _ACTION)
    for unknown in sorted(set(options) - known):
        mistakes.append(f"it has no option {unknown}=. Choose from {', '.join(sorted(known - {'guards'}))}.")
    if spec.role in ("tool", "guard"):
        spec.name = str(options.get("name") or name_of(declaration.function))
        attempt(lambda _: validate_label(spec.name, "Its name"))
        if guarded:
            attempt(read_guard, declaration, guarded, mistakes)
        else:
            attempt(read_tool, declaration, mistakes)
            attempt(_queries, declaration, mistakes)
        attempt(_limits, options)
        attempt(_effect, options)
        return None if mistakes else spec
    attempt(_delegation, declaration, children) if "makes" in options else attempt(
        _body, declaration, mistakes
    )
    readable = not mistakes
    attempt(_cost, declaration, mistakes)
    attempt(_conditions, declaration, mistakes)
    attempt(_order, options, names)
    attempt(_limits, options)
    attempt(_effect, options)
    if readable:
        attempt(_gate if promotion else _refinement, declaration, mistakes)
    if not mistakes:
        attempt(_queries, declaration, mistakes)
        attempt(_fan_out, options)
        spec.code = _code(spec)
    return None if mistakes else spec


def _code(spec: Spec) -> str:
    conditions = [condition.call for condition in spec.when]
    if spec.role == "promotion":
        classes = [spec.outcomes[0][0].cls, *(p.cls for p in spec.params if p.kind is not Kind.CONTEXT)]
        return fingerprint([spec.body.call, *([spec.key.call] if spec.key else []), *conditions], classes)
    if spec.waits:
        return fingerprint([spec.body.call, *conditions])
    return fingerprint(conditions) if spec.confirm else ""


def _body(spec: Spec, declaration: Declaration, mistakes: list[str]) -> None:
    validate_label(spec.name, "Its name")
    reader = Reader(declaration.function, declaration.namespace, mistakes)
    spec.body = reader.read(promotion=spec.role == "promotion")
    if spec.role == "promotion":
        spec.outcomes = ((reader.verdict(),),)
    else:
        spec.loop = reader.loop()
        spec.outcomes, spec.waits = reader.outcomes()
        spec.waits_optionally = bool(spec.waits) and not reader.always_waits()


def _delegation(spec: Spec, declaration: Declaration, children: dict[str, Graph]) -> None:
    takes, makes = listed(declaration.options["takes"]), declaration.options["makes"]
    for cls in (*takes, makes):
        if not is_model(cls, BaseModel) or issubclass(cls, Remembered):
            raise Mistake(f"{cls!r} cannot pass between agents. Name ordinary pydantic models.")
        if any(issubclass(inner, Approved | Denied) for inner in nested_in(cls)):
            raise Mistake(
                f"{cls.__name__} would carry a grant between agents. Use agent.include() to share one."
            )
    child = children[spec.name] = declaration.function()
    inner = child.specs.values()
    spec.delegate = Delegate(
        advised=bool(child.advised),
        acts=any(one.acts for one in inner),
        acts_unconfirmed=any(one.acts_unconfirmed for one in inner),
        promotes=any(one.promotes for one in inner),
    )
    for cls in (*takes, makes):
        child.classes.admit(cls)
    if fact(makes) not in child.producers:
        raise Mistake(f"no action of {child.name} makes {makes.__name__}. Name a type that it makes.")
    params = tuple(Param(f"input{n}", Kind.REQUIRED, cls, fact(cls)) for n, cls in enumerate(takes))
    spec.body, spec.outcomes = Function(str, spec.name, params), ((Output(makes),),)


def listed(given: Any) -> Sequence[Any]:
    return () if given is None else given if isinstance(given, list | tuple) else (given,)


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


def _cost(spec: Spec, declaration: Declaration, mistakes: list[str]) -> None:
    cost = declaration.options.get("cost", spec.cost)
    if callable(cost):
        spec.cost_function = _pure(cost, "cost function", declaration, mistakes)
    elif is_amount(cost):
        spec.cost = cost
    else:
        raise Mistake(f"its cost is {cost!r}. Give a finite number of 0 or more, or a typed function.")


def _conditions(spec: Spec, declaration: Declaration, mistakes: list[str]) -> None:
    spec.when = tuple(
        _pure(f, "condition", declaration, mistakes) for f in listed(declaration.options.get("when"))
    )


def _order(spec: Spec, options: Mapping[str, Any], names: Sequence[tuple[Any, str]]) -> None:
    for earlier in listed(options.get("after")):
        if not (found := [name for function, name in names if function == earlier]):
            raise Mistake(
                f"after={earlier!r} is not a step of this agent. Pass the decorated function itself."
            )
        spec.after += (found[0],)


def _limits(spec: Spec, options: Mapping[str, Any]) -> None:
    spec.timeout = seconds(options.get("timeout"), "timeout=")
    if options.get("max_runs") is not None:
        spec.max_runs = validate_count(options["max_runs"], "max_runs=")
    spec.value = options.get("value", 1)
    if not is_amount(spec.value):
        raise Mistake(f"its value is {spec.value!r}. Give a finite number of 0 or more.")


def _effect(spec: Spec, options: Mapping[str, Any]) -> None:
    spec.effect, spec.idempotent = options.get("effect", False), options.get("idempotent", False)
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
    if spec.max_runs is None and spec.acts and spec.role != "tool":
        spec.max_runs = 1
    if options.get("confirm") is not None:
        spec.confirm = validate_label(options["confirm"], "confirm=, a role,")


def _gate(spec: Spec, declaration: Declaration, mistakes: list[str]) -> None:
    options = declaration.options
    if spec.advice or sum(param.kind is Kind.CANDIDATE for param in spec.params) > 1:
        raise Mistake(
            "a promotion judges one memory at a time. Take at most one Remembered, no list and no Recall."
        )
    spec.min_authority = options.get("min_authority")
    if not isinstance(spec.min_authority, Authority | None):
        raise Mistake(
            f"min_authority={spec.min_authority!r} is not an authority. Pass one such as Authority.OWNER."
        )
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


def _queries(spec: Spec, declaration: Declaration, mistakes: list[str]) -> None:
    for param in spec.advice:
        if param.wanted and param.wanted.about:
            if spec.role == "tool":
                raise Mistake("a tool's advice has no about=. Take `memory: Recall`, and search it.")
            query = spec.queries[param.key] = _pure(
                param.wanted.about, "about= function", declaration, mistakes
            )
            if extra := [p.name for p in query.params if p.fact not in spec.inputs]:
                raise Mistake(
                    f"its about= function takes {extra[0]!r}, which the step does not. Add it there too."
                )


def _refinement(spec: Spec, declaration: Declaration, mistakes: list[str]) -> None:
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
            spec.tool_rounds = validate_count(options["max_rounds"], "max_rounds=")
        elif "max_rounds" in options:
            raise Mistake("max_rounds= bounds a Loop or a refine= step. Add one of those, or use max_runs=.")
        return
    spec.max_rounds = validate_count(options.get("max_rounds", 3), "max_rounds=")
    reader = Reader(options["refine"], declaration.namespace, mistakes)
    critic, (verdicts, waits) = reader.read(), reader.outcomes()
    simple = [outs[0] for outs in spec.outcomes if len(outs) == 1 and not outs[0].many]
    fans_out = any(p.kind is Kind.EACH for p in spec.body.params + critic.params)
    if spec.effect or spec.confirm or spec.waits or spec.branches or fans_out or not simple:
        raise Mistake(
            "a refine= step makes one value, with no effect, confirm=, Wait or Each. Do those in another."
        )
    if waits or reader.loop() or sorted(map(len, verdicts)) != [0, 1] or max(verdicts, key=len)[0].many:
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
    spec.critic = looped(critic, Kind.DRAFT, Kind.REQUIRED, f"the draft. Add a {draft} parameter.")


def _fan_out(spec: Spec, options: Mapping[str, Any]) -> None:
    if options.get("on_error", "fail") not in ("fail", "skip"):
        raise Mistake(f"on_error={options['on_error']!r} is unknown. Choose 'fail' or 'skip'.")
    spec.skips_errors = options.get("on_error") == "skip"
    if spec.skips_errors and not spec.each:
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
    if spec.role == "promotion" or spec.waits or sum(p.kind is Kind.EACH for p in spec.params) > 1:
        raise Mistake(
            "only an action that does not Wait can fan out, over one Each. Take the others as All[T]."
        )
    if sum(map(len, spec.outcomes)) > 1:
        raise Mistake("an Each action returns T, T | None or list[T]. Wrap its results in one model.")
