"""Read one option of a decorator into its spec, or raise a `Mistake` that says what is wrong with it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ..board import (
    Escalate,
    is_amount,
    is_text,
    marked_types,
    seconds,
    validate_count,
    validate_fraction,
    validate_label,
)
from ._parameters import Function, Kind, Param
from ._signature import Mistake, Reader
from ._spec import (
    ActionSpec,
    Declaration,
    Guardable,
    PromotionSpec,
    Refinement,
    Spec,
    StepSpec,
    ToolSpec,
)
from ._tool_specs import authority_option

_IDEMPOTENT_RETRIES = 2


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


def read_cost(spec: StepSpec, declaration: Declaration, mistakes: list[str]) -> None:
    cost = declaration.options.get("cost", spec.cost)
    if callable(cost):
        spec.cost_function = _pure(cost, "cost function", declaration, mistakes)
    elif is_amount(cost):
        spec.cost = cost
    else:
        raise Mistake(f"its cost is {cost!r}. Give a finite number of 0 or more, or a typed function.")


def read_conditions(spec: StepSpec, declaration: Declaration, mistakes: list[str]) -> None:
    spec.when = tuple(
        _pure(f, "condition", declaration, mistakes) for f in listed(declaration.options.get("when"))
    )


def read_order(spec: StepSpec, options: Mapping[str, Any], names: Sequence[tuple[Any, str]]) -> None:
    for earlier in listed(options.get("after")):
        if not (found := [name for function, name in names if function == earlier]):
            raise Mistake(
                f"after={earlier!r} is not a step of this agent. Pass the decorated function itself."
            )
        spec.after += (found[0],)


def read_timeout(spec: Spec, options: Mapping[str, Any]) -> None:
    spec.timeout = seconds(options.get("timeout"), "timeout=")


def read_max_runs(spec: StepSpec | ToolSpec, options: Mapping[str, Any]) -> None:
    if options.get("max_runs") is not None:
        spec.max_runs = validate_count(options["max_runs"], "max_runs=")
    elif isinstance(spec, StepSpec) and spec.acts:
        spec.max_runs = 1


def read_value(spec: StepSpec, options: Mapping[str, Any]) -> None:
    spec.value = options.get("value", 1)
    if not is_amount(spec.value):
        raise Mistake(f"its value is {spec.value!r}. Give a finite number of 0 or more.")


def read_effect(spec: Guardable, options: Mapping[str, Any]) -> None:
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


def read_sources(spec: Guardable, declaration: Declaration) -> None:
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


def read_source_from(spec: ToolSpec, declaration: Declaration) -> None:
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


def read_gate(spec: PromotionSpec, declaration: Declaration, mistakes: list[str]) -> None:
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


def read_queries(spec: StepSpec, declaration: Declaration, mistakes: list[str]) -> None:
    for param in spec.advice:
        if param.wanted and param.wanted.about:
            query = spec.queries[param.key] = _pure(
                param.wanted.about, "about= function", declaration, mistakes
            )
            if extra := [p.name for p in query.params if p.fact not in spec.inputs]:
                raise Mistake(
                    f"its about= function takes {extra[0]!r}, which the step does not. Add it there too."
                )


def read_refinement(spec: ActionSpec, declaration: Declaration, mistakes: list[str]) -> None:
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


def read_fan_out(spec: StepSpec, options: Mapping[str, Any]) -> None:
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
