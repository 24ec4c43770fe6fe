"""Read parameters and outcomes from a function's type hints."""

import inspect
import operator
import types
import typing
from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from typing import Annotated, Any, get_args, get_origin

from pydantic import BaseModel

from ..board import (
    Advice,
    Approved,
    Context,
    Denied,
    Escalate,
    Loop,
    Mark,
    Named,
    Promote,
    Recall,
    Reject,
    Remembered,
    Sleep,
    Wait,
    fact,
    is_model,
    nested_in,
)
from ._parameters import Function, Kind, Output, Param

_NONE = type(None)
_MISSING = inspect.Parameter.empty


class Mistake(Exception):
    """One thing wrong with a declaration, with its remedy."""


def name_of(function: object) -> str:
    return str(getattr(getattr(function, "func", function), "__name__", type(function).__name__))


class Reader:
    """Reads one function, and notes every mistake instead of stopping at the first."""

    def __init__(self, function: Any, namespace: Mapping[str, Any], mistakes: list[str]) -> None:
        self.function = function
        self.mistakes = mistakes
        try:
            self.signature = inspect.signature(function)
        except (TypeError, ValueError) as error:
            raise Mistake(f"{function!r} is not a function. Pass a typed function, by reference.") from error
        inner = inspect.unwrap(getattr(function, "func", function))
        self._inner = inner if inspect.isroutine(inner) else type(inner).__call__
        self._namespace = namespace

    def read(
        self, *, promotion: bool = False, is_argument: Callable[[str, bool], bool] | None = None
    ) -> Function:
        """`is_argument` is given each name, and whether its type is plain. It says if the call supplies that one."""
        params: list[Param] = []
        for name, parameter in self.signature.parameters.items():
            try:
                if is_argument and is_argument(name, self.is_plain(name)):
                    params.append(self._argument(parameter))
                    continue
                params.append(self._param(parameter, promotion))
                if (
                    params[-1].fact
                    and (twin := next(p for p in params if p.fact == params[-1].fact)).name != name
                ):
                    raise Mistake(
                        f"would get the same {twin.fact} as {twin.name!r}. "
                        f'Give each a slot: Annotated[{twin.cls.__name__}, Named("{name}")].'
                    )
            except Mistake as mistake:
                self.mistakes.append(f"parameter {name!r} of {name_of(self.function)} {mistake}")
        if inspect.isgeneratorfunction(self._inner) or inspect.isasyncgenfunction(self._inner):
            self.mistakes.append("it is a generator. Return a list[T] instead of yielding.")
        is_async = inspect.iscoroutinefunction(self._inner) or inspect.iscoroutinefunction(self.function)
        return Function(self.function, name_of(self.function), tuple(params), is_async)

    def is_plain(self, name: str) -> bool:
        """Whether a parameter's type is none that only the runtime can supply."""
        for hint, marks in self._members_of(name):
            inner = _bare(get_args(hint)[0])[0] if get_origin(hint) is list else hint
            if Mark.INJECTED in marks or hint in (Context, Recall) or is_model(inner, Remembered):
                return False
            if is_model(inner, Approved) and (inner is hint or Mark.ALL in marks):
                return False
        return True

    def classes_in(self, name: str) -> list[Any]:
        """The members of a parameter's type, or of the return type, with each list's item in place of the list."""
        if name == "return":
            annotation = self.signature.return_annotation
        else:
            annotation = self.signature.parameters[name].annotation
        hints = (
            [] if annotation is _MISSING else [hint for hint, _ in _members(self._resolve(annotation), [])]
        )
        return [
            _bare(get_args(hint)[0])[0] if get_origin(hint) is list else get_origin(hint) or hint
            for hint in hints
        ]

    def is_model(self, name: str) -> bool:
        return any(is_model(hint, BaseModel) or Mark.ALL in marks for hint, marks in self._members_of(name))

    def _members_of(self, name: str) -> list[tuple[Any, list[Any]]]:
        annotation = self.signature.parameters[name].annotation
        if annotation is _MISSING:
            return []
        return list(_members(self._resolve(annotation), []))

    def _argument(self, parameter: inspect.Parameter) -> Param:
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise Mistake("cannot be passed by name. Use plain named parameters, with no *, ** or /.")
        if parameter.name == "self" and parameter.annotation is _MISSING:
            raise Mistake("has no instance. Run agent.bind(instance), or pass a bound method.")
        hint = Any if parameter.annotation is _MISSING else self._resolve(parameter.annotation)
        return Param(
            parameter.name,
            Kind.ARGUMENT,
            hint,
            default=... if parameter.default is _MISSING else parameter.default,
        )

    def loop(self) -> Any:
        """The `T` of the `Loop[T]` that it returns, if it does."""
        loops = [hint for hint, _ in self._returns() if Loop in (hint, get_origin(hint))]
        if len(loops) > 1 or (loops and not get_args(loops[0])):
            raise Mistake(
                "it must say once what its loop makes. Write `-> Loop[YourModel]`, or `-> Loop[Message]`."
            )
        if not loops:
            return None
        members = [hint for hint, _ in _members(get_args(loops[0])[0], [])]
        if (
            members == [_NONE]
            or (len(members) > 1 and any(get_origin(hint) for hint in members))
            or any(get_origin(hint) is tuple for hint in members)
        ):
            raise Mistake("a loop makes a model, a union of models or one list. Wrap its results in a model.")
        return reduce(operator.or_, members)

    def outcomes(self) -> tuple[tuple[tuple[Output, ...], ...], Output | None]:
        """What it may return, and what it may wait for."""
        found: list[tuple[Output, ...]] = []
        waits = None
        for hint, marks in self._returns():
            if get_origin(hint) is Wait:
                if waits:
                    raise Mistake("it returns two kinds of Wait. Split it into two actions.")
                waits = _output(get_args(hint)[0], marks)
                if waits.many:
                    raise Mistake("it waits for a list. Wrap the list in a model.")
                found.append((waits,))
            elif get_origin(hint) in (Loop, Sleep):
                made = _members(get_args(hint)[0], marks)
                found += [() if one is _NONE else (_output(one, more),) for one, more in made]
            elif get_origin(hint) is tuple:
                found.append(tuple(_output(part, marks) for part in get_args(hint)))
                if len({out.slot for out in found[-1]}) < len(found[-1]):
                    raise Mistake('it returns one type twice. Give each a slot: Annotated[T, Named("left")].')
            else:
                found.append(() if hint is _NONE else (_output(hint, marks),))
        return tuple(dict.fromkeys(found)), waits

    def may_sleep(self) -> bool:
        return any(get_origin(hint) is Sleep for hint, _ in self._returns())

    def always_waits(self) -> bool:
        return all(get_origin(hint) is Wait for hint, _ in self._returns())

    def verdict(self) -> Output:
        granted = set()
        for hint, marks in self._returns():
            if hint is not Reject:
                wrapped = get_origin(hint) in (Promote, Escalate) and is_model(get_args(hint)[0], Approved)
                granted.add(Output(get_args(hint)[0], _slot(marks)) if wrapped else None)
        if len(granted) != 1 or (output := granted.pop()) is None:
            raise Mistake(
                "a promotion returns Verdict[T], where T is one subclass of Approved. Annotate it so."
            )
        return output

    def _returns(self) -> list[tuple[Any, list[Any]]]:
        if self.signature.return_annotation is _MISSING:
            raise Mistake(
                "it has no return type. Add `-> YourModel`, so that the planner knows what it makes."
            )
        try:
            return list(_members(self._resolve(self.signature.return_annotation), []))
        except Mistake as mistake:
            raise Mistake(f"its return type {mistake}") from mistake

    def _resolve(self, annotation: Any) -> Any:
        if isinstance(annotation, type):
            return annotation
        holder = types.SimpleNamespace(__annotations__={"hint": annotation})
        scope = getattr(self._inner, "__globals__", {})
        try:
            return typing.get_type_hints(holder, scope, dict(self._namespace), include_extras=True)["hint"]
        except Exception as error:
            raise Mistake(
                f"is {annotation!r}, which cannot be resolved ({error}). "
                "Define or import that type before the function, outside `if TYPE_CHECKING`."
            ) from error

    def _param(self, parameter: inspect.Parameter, promotion: bool) -> Param:
        name = parameter.name
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise Mistake("cannot be passed by name. Use plain named parameters, with no *, ** or /.")
        if parameter.annotation is _MISSING:
            if name == "self":
                raise Mistake("has no instance. Run agent.bind(instance), or pass a bound method.")
            raise Mistake("has no type. Annotate it with a pydantic model, Context or Injected[T].")
        members = list(_members(self._resolve(parameter.annotation), []))
        present = [member for member in members if member[0] is not _NONE]
        if len(present) != 1:
            raise Mistake("is a union. Give its members a common base class, or write an action for each.")
        (hint, marks) = present[0]
        optional = len(members) > 1
        allowed = Mark.ALLOW_ADVICE in marks
        is_advice = get_origin(hint) is list and is_model(_bare(get_args(hint)[0])[0], Remembered)
        if Advice in marks or (not is_advice and any(isinstance(mark, Advice) for mark in marks)):
            raise Mistake("misuses Advice. Write `Annotated[list[YourMemory], Advice(about=a_function)]`.")
        if Mark.INJECTED in marks:
            if not isinstance(cls := get_origin(hint) or hint, type):
                raise Mistake("must name the service's class, as in Injected[Database].")
            return Param(name, Kind.SERVICE, cls)
        if hint is Context or hint is Recall:
            return Param(name, Kind.CONTEXT if hint is Context else Kind.RECALL, hint, allow_advice=allowed)
        kind = Kind.OPTIONAL if optional else Kind.REQUIRED
        if get_origin(hint) is list:
            hint, inner = _bare(get_args(hint)[0])
            marks = marks + inner
            allowed = allowed or Mark.ALLOW_ADVICE in inner
            if is_model(hint, Remembered) and Mark.ALL not in marks:
                wanted = next((mark for mark in marks if isinstance(mark, Advice)), None)
                return Param(name, Kind.ADVICE, _remembered(hint), allow_advice=allowed, wanted=wanted)
            if Mark.ALL not in marks:
                raise Mistake(
                    "is a plain list. Write All[T] for a list that an action made, or wrap it in a model."
                )
            kind = Kind.ALL
        elif Mark.EACH in marks:
            kind = Kind.EACH
        many = kind in (Kind.EACH, Kind.ALL)
        if many and optional:
            raise Mistake("is an optional Each or All. Drop the `| None`; the list may be empty.")
        if is_model(hint, Remembered):
            if promotion and kind is Kind.REQUIRED:
                return Param(name, Kind.CANDIDATE, _remembered(hint))
            raise Mistake(
                f"requires a {hint.__name__}, but memory never meets a precondition. Take "
                f"list[{hint.__name__}] as advice, or take one in an @agent.promotion that returns an Approved."
            )
        default = None if parameter.default is _MISSING else parameter.default
        return Param(
            name, kind, _value_class(hint), fact(hint, _slot(marks), many), _slot(marks), allowed, default
        )


def _bare(hint: Any) -> tuple[Any, list[Any]]:
    marks: list[Any] = []
    while get_origin(hint) is Annotated or type(hint).__name__ == "TypeAliasType":
        hint, *more = get_args(hint) or (hint.__value__,)
        marks += more
    if get_origin(hint) and not get_args(hint):
        hint = get_origin(hint)
    return _NONE if hint is None else hint, marks


def _members(hint: Any, outer: list[Any]) -> Iterator[tuple[Any, list[Any]]]:
    hint, marks = _bare(hint)
    if get_origin(hint) in (typing.Union, types.UnionType):
        for member in get_args(hint):
            yield from _members(member, outer + marks)
    else:
        yield hint, outer + marks


def _slot(marks: list[Any]) -> str | None:
    return next((mark.name for mark in marks if isinstance(mark, Named)), None)


def _remembered(cls: type[Remembered]) -> type[Remembered]:
    if issubclass(cls, Approved):
        raise Mistake(f"is a {cls.__name__}, both Remembered and Approved. Make them two classes.")
    return cls


def _value_class(hint: Any) -> type[BaseModel]:
    if not is_model(hint, BaseModel) or hint is BaseModel:
        raise Mistake(
            f"is {getattr(hint, '__name__', hint)}, and the planner connects actions by pydantic models of "
            "your own. Wrap it in one, or mark a service as Injected[T]."
        )
    return hint


def _output(hint: Any, outer: list[Any]) -> Output:
    hint, marks = _bare(hint)
    many = get_origin(hint) is list
    if many:
        hint, inner = _bare(get_args(hint)[0])
        marks += inner
    try:
        cls = _value_class(hint)
    except Mistake as mistake:
        raise Mistake(f"its return type {mistake}") from mistake
    if issubclass(cls, Remembered):
        raise Mistake(f"it returns {cls.__name__}, a memory. Write memories with ctx.remember().")
    if forged := next((inner for inner in nested_in(cls) if issubclass(inner, Approved | Denied)), None):
        inside = "" if forged is cls else f" inside {cls.__name__}"
        raise Mistake(
            f"it returns {forged.__name__}{inside}, which only the gate can make. "
            "Return it from an @agent.promotion, or use an ordinary model."
        )
    return Output(cls, _slot(marks + outer), many)


def where_is(function: Callable[..., Any], fallback: str) -> str:
    code = getattr(inspect.unwrap(function), "__code__", None) if callable(function) else None
    return f"{code.co_filename}:{code.co_firstlineno}" if code else fallback
