"""Turn one declaration into a spec, checking its options against its signature."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, ParamSpec, get_args, get_origin

from pydantic import BaseModel, PydanticUserError

from ..board import (
    Approved,
    AuthorityError,
    Denied,
    InputError,
    Mark,
    Remembered,
    fact,
    is_model,
    nested_in,
    validate_label,
)
from . import _options
from ._agent_tools import agent_tool_spec
from ._fingerprint import fingerprint
from ._graph import Graph
from ._options import listed
from ._parameters import Function, Kind, Output, Param
from ._signature import Mistake, Reader, name_of
from ._spec import (
    ActionSpec,
    Declaration,
    DelegateSpec,
    GuardSpec,
    LoopSpec,
    PromotionSpec,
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
    attempt(_options.read_timeout, spec, declaration.options)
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
        _options.read_effect(spec, options)
        _options.read_max_runs(spec, options)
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
    attempt(_options.read_timeout, spec, declaration.options)
    attempt(_options.read_effect, spec, declaration.options)
    attempt(_options.read_max_runs, spec, declaration.options)
    attempt(_options.read_sources, spec, declaration)
    attempt(_options.read_source_from, spec, declaration)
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
    attempt(_options.read_cost, spec, declaration, mistakes)
    attempt(_options.read_conditions, spec, declaration, mistakes)
    attempt(_options.read_order, spec, options, names)
    attempt(_options.read_timeout, spec, options)
    attempt(_options.read_value, spec, options)
    if isinstance(spec, ActionSpec):
        attempt(_options.read_effect, spec, options)
        attempt(_options.read_sources, spec, declaration)
    attempt(_options.read_max_runs, spec, options)
    if readable and isinstance(spec, ActionSpec):
        attempt(_options.read_refinement, spec, declaration, mistakes)
    if readable and isinstance(spec, PromotionSpec):
        attempt(_options.read_gate, spec, declaration, mistakes)
    if not mistakes:
        attempt(_options.read_queries, spec, declaration, mistakes)
        attempt(_options.read_fan_out, spec, options)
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
