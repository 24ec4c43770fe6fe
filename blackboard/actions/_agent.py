"""The decorators with which an agent is written."""

import inspect
import re
import sys
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial
from types import MethodType
from typing import Any, Literal, TypedDict, TypeVar, Unpack, overload

from pydantic import BaseModel
from typing_extensions import TypeForm

from ..board import (
    AdviceWarning,
    Authority,
    DefinitionError,
    Escalate,
    InputError,
    Remembered,
    kinds_to_learn,
    mark_governed,
    validate_label,
)
from ._agent_tools import AgentTool
from ._cells import Execution
from ._checker import checked_graph
from ._declarations import declared_name
from ._drawings import mermaid, notebook
from ._graph import Graph
from ._signature import where_is
from ._spec import Declaration, Role

F = TypeVar("F", bound=Callable[..., Any])


class StepOptions(TypedDict, total=False):
    name: str
    cost: float | Callable[..., float]
    when: Callable[..., bool] | Sequence[Callable[..., bool]]
    after: Callable[..., Any] | Sequence[Callable[..., Any]]
    max_runs: int


class DelegateOptions(StepOptions, total=False):
    on_error: Literal["fail", "skip"]


class ActionOptions(StepOptions, total=False):
    timeout: timedelta | float
    retry: int
    effect: bool
    idempotent: bool
    confirm: str | Escalate[Any]
    on_error: Literal["fail", "skip"]
    value: float
    refine: Callable[..., Any]
    max_rounds: int
    tools: Sequence[Callable[..., Any]]
    trust: Authority
    min_authority: Authority
    ask: str


class ToolOptions(TypedDict, total=False):
    name: str
    effect: bool
    idempotent: bool
    confirm: str | Escalate[Any]
    timeout: timedelta | float
    max_runs: int
    trust: Authority
    source_from: str
    min_authority: Authority
    ask: str


class GuardOptions(TypedDict, total=False):
    name: str
    min_authority: Authority
    ask: str
    timeout: timedelta | float


class PromotionOptions(StepOptions, total=False):
    timeout: timedelta | float
    key: Callable[..., str]
    min_authority: Authority
    min_confidence: float
    on_dispute: str


class Agent:
    """A set of typed steps. Decorators never raise; `check()` reports all the mistakes at once.

    Args:
        name: Stored with each run, so keep it the same to resume one.
        description: What the agent is for. `rt.route` and MCP clients read it.
        mode: With "utility" there is no plan: the most valuable available action runs, until none is left.
        strict: Makes an error of anything that `check()` would only warn of.
        trust: The authority of what its tools return, unless a tool has its own `trust=`. By default `UNTRUSTED`.
        learn: The kinds of memory to learn from each `Message` that it is given, such as `[Fact, Prohibition]`.
    """

    def __init__(
        self,
        name: str,
        *,
        description: str = "",
        mode: Literal["plan", "utility"] = "plan",
        strict: bool = False,
        trust: Authority | None = None,
        learn: Sequence[type[Remembered]] = (),
    ) -> None:
        if not isinstance(trust, Authority | None):
            raise InputError(f"trust={trust!r} is not an authority. Pass one such as Authority.OWNER.")
        if not isinstance(strict, bool):
            raise InputError(f"strict= takes True or False, not {strict!r}.")
        if mode not in ("plan", "utility"):
            raise InputError(f"mode={mode!r} is unknown. Choose 'plan' or 'utility'.")
        self.name = validate_label(name, "An agent's name")
        self.description = description
        self._mode = mode
        self._strict = strict
        self._trust = trust
        self._learn = kinds_to_learn(learn, "learn=")
        self._declarations: list[Declaration] = []
        self._checked: Graph | None = None

    @overload
    def action(self, function: F, /, **options: Unpack[ActionOptions]) -> F: ...
    @overload
    def action(self, /, **options: Unpack[ActionOptions]) -> Callable[[F], F]: ...
    def action(self, function: Any = None, /, **options: Unpack[ActionOptions]) -> Any:
        """Declare a step that the planner may use: `@agent.action`, or `@agent.action(cost=2)`.

        Its parameters are the values that it needs, and its return type is the value that it makes. Mistakes are
        not raised here, but by `check()`.

        Args:
            cost: A number, or a typed function that gives one. The planner takes the cheapest route. The default is
                1.
            when: Typed functions that must all return true before it may run.
            after: Steps that must have run first.
            retry: How many more attempts to make if it raises.
            timeout: Seconds or a `timedelta`, for each attempt.
            max_runs: How often it may run in one run. For an effect the default is 1.
            effect: It changes the outside world, so it must never be repeated by accident.
            idempotent: Repeating the effect with the same `ctx.idempotency_key` is safe, so it may be retried.
            confirm: The role of a person who must agree to its arguments first. For a deadline or a quorum, write
                `Escalate(to="lead", timeout=timedelta(days=1), quorum=2)`.
            on_error: With "skip", a fan-out goes on without the items that failed.
            value: What it is worth, as a goal or in an agent whose mode is "utility". The default is 1.
            refine: A critic of its result. The action runs again until the critic returns None.
            max_rounds: The most drafts for `refine`, or else the most rounds of tool calls in a `Loop`.
            tools: The tools that a model may call in the `Loop` that it returns.
            trust: It reads something from outside, such as a web page, which has this authority.
            min_authority: For an effect, its floor. See `tool`.
            ask: The role to ask about sources that are under that floor.
            name: The name under which it is stored, if not the function's.

        Returns:
            The function, unchanged, so that you can still call it directly.
        """
        return self._declare("action", function, options)

    @overload
    def goal(self, function: F, /, **options: Unpack[ActionOptions]) -> F: ...
    @overload
    def goal(self, /, **options: Unpack[ActionOptions]) -> Callable[[F], F]: ...
    def goal(self, function: Any = None, /, **options: Unpack[ActionOptions]) -> Any:
        """Declare an action whose result ends a run, and becomes `run.result`.

        If several goals can be reached, the planner aims for the one whose `value` most exceeds the cost of
        getting there.

        Args:
            options: As for `action`.

        Returns:
            The function, unchanged.
        """
        return self._declare("goal", function, options)

    @overload
    def promotion(self, function: F, /, **options: Unpack[PromotionOptions]) -> F: ...
    @overload
    def promotion(self, /, **options: Unpack[PromotionOptions]) -> Callable[[F], F]: ...
    def promotion(self, function: Any = None, /, **options: Unpack[PromotionOptions]) -> Any:
        """Declare a rule that may turn a `Remembered` value into an `Approved` one.

        It takes at most one memory, and any values from the board, and returns `Promote`, `Reject` or `Escalate`.

        Args:
            key: A function of the rule's other inputs. Only memories under the key that it returns are candidates.
            min_authority: With `min_confidence`, its floor. By default that is `OWNER` and 0.9 if the value can lead
                to an effect, and otherwise `MEMBER` and 0.7.
            on_dispute: A role. If someone weaker has since claimed otherwise under the memory's key, `Promote` and
                an earlier standing yes become a request to that role.
            timeout: For the rule itself.
        """
        return self._declare("promotion", function, options)

    @overload
    def tool(self, function: F, /, **options: Unpack[ToolOptions]) -> F: ...
    @overload
    def tool(self, /, **options: Unpack[ToolOptions]) -> Callable[[F], F]: ...
    def tool(self, function: Any = None, /, **options: Unpack[ToolOptions]) -> Any:
        """Declare a function that a model may call, in a step that lists it in `tools=` and returns a `Loop`.

        The model reads its docstring, and supplies its plain parameters. The runtime supplies `Context`, `Injected`,
        `Recall` and `Approved` ones. The function is returned unchanged.

        Args:
            effect: It changes the outside world. Each call is then recorded before it starts, and never repeated.
            idempotent: Calling it again with the same `ctx.idempotency_key` is safe, so a failed call is retried.
            confirm: The role of a person who must agree to each call, or an `Escalate`, as for `action`.
            timeout: For each attempt.
            max_runs: How often it may be called in one run. By default there is no limit.
            trust: The authority of what it returns: that of the weakest person who could have written it. By default
                this is the agent's `trust=`, or else `UNTRUSTED`.
            source_from: The argument that names what it read, such as "url", for `why` and `rt.revoke(source=)`.
            min_authority: Its floor. If the model has read a weaker source, a person is asked, unless trusted sources
                name each `Vouched` argument. For an effect the default is its guards' highest floor, or `OWNER`.
            ask: The role to ask then. By default it is the requester, or any `OWNER`.
            name: What the model calls it, if not the function's name.
        """
        return self._declare("tool", function, options)

    def guard(self, guarded: Callable[..., Any], /, **options: Unpack[GuardOptions]) -> Callable[[F], F]:
        """Declare a rule that judges each call of a tool or an effect action: `@agent.guard(the_function)`.

        It takes any of the call's arguments by name, and may also take unadvised values from the board, `Approved`
        values, `All[ApprovedX]`, `Injected` services and `Context`. It returns `Allow()`, `Reject(reason)` or
        `Escalate(to=role)`. Every guard on a call must allow it, and an error refuses it.

        Args:
            guarded: The tool or the action.
            min_authority: Its floor, `OWNER` by default. If a weaker source is behind a call, `Allow()` asks a person.
            ask: The role to ask then, or about a rule in doubt. By default it is any `OWNER`, and for the floor
                the requester too.
            timeout: For the guard itself.
            name: What `why` calls it, if not the function's name.
        """
        if re.search(r"\bAllow\b", str(getattr(guarded, "__annotations__", {}).get("return"))):
            raise DefinitionError(
                "@agent.guard needs to know what it guards. Write `@agent.guard(the_tool)`."
            )
        mark_governed(guarded)
        declare: Callable[[F], F] = self._declare("guard", None, {**options, "guards": guarded})
        return declare

    def include(self, other: "Agent") -> None:
        """Add another agent's steps to this one, goals too. They are then planned and checked together.

        Args:
            other: The agent to take them from. Steps that it gains later are not added.

        Raises:
            InputError: `other` is not an `Agent`.
        """
        for declaration in declarations_of(other):
            if all(
                declaration.options is not own.options or declaration.function is not own.function
                for own in self._declarations
            ):
                self._add(declaration)

    def delegate(
        self,
        other: "Agent",
        *,
        takes: TypeForm[BaseModel] | Sequence[TypeForm[BaseModel]],
        makes: type[BaseModel],
        **options: Unpack[DelegateOptions],
    ) -> None:
        """Use another agent as one step. It gets a run of its own, which shares this one's budget and cancellation.

        Args:
            other: The agent to run.
            takes: The types on this board that become its inputs. With `Each[T]`, it is run once for each item of a
                list, and this step makes a list.
            makes: The type that it must make, which comes back to this board.
            options: `name`, `cost`, `when`, `after`, `max_runs` and `on_error`, as for `action`.

        Raises:
            InputError: `other` is not an `Agent`.
        """
        caller = sys._getframe(1)
        given = {"name": _agent(other).name, **options, "takes": takes, "makes": makes}
        where = f"{caller.f_code.co_filename}:{caller.f_lineno}"
        self._add(
            Declaration(
                "action", partial(graph_of, other), given, dict(caller.f_locals), where, Execution.current()
            )
        )

    def as_tool(
        self,
        *,
        takes: type[BaseModel] | None = None,
        makes: type[BaseModel] | None = None,
        handoff: bool = False,
        trust: Authority | None = None,
        name: str | None = None,
        description: str | None = None,
        confirm: str | Escalate[Any] | None = None,
        max_runs: int | None = None,
    ) -> Callable[..., Any]:
        """Let another agent's model call this one: `@boss.goal(tools=[billing.as_tool()])`.

        Each call is a run of its own. It shares its caller's requester, budget, cancellation, ledger and prohibitions.
        If it waits for a person or sleeps, so does its caller. Mistakes are raised by the caller's `check()`.

        Args:
            takes: The input that the model writes. Its fields are the tool's parameters, or for a `Message` there is
                one, `message`. By default it is this agent's only input.
            makes: The type to make. By default any goal will do.
            handoff: It gets the requester's own message and the conversation, and its reply ends the turn.
            trust: The authority of its result, in place of that of the sources that it read. The result must have no
                free text.
            name: What the model calls it, if not this agent's name.
            description: What the model is told, if not this agent's description or its goals' docstrings.
            confirm: As for `tool`.
            max_runs: How often it may be called in one run.

        Returns:
            A tool, to list in a step's `tools=`.
        """
        caller = sys._getframe(1)
        options = {
            "takes": takes,
            "makes": makes,
            "handoff": handoff,
            "trust": trust,
            "name": name or self.name,
            "description": description or self.description,
            "confirm": confirm,
            "max_runs": max_runs,
        }
        return AgentTool(self, options, self._graph, f"{caller.f_code.co_filename}:{caller.f_lineno}")

    def bind(self, instance: object) -> "Agent":
        """Make a runnable agent from one whose steps were declared as methods, in a class body.

        Args:
            instance: The object that those steps and their conditions get as `self`.

        Returns:
            A copy of the agent. This one is not changed.
        """
        methods = [m for cls in type(instance).__mro__ for m in vars(cls).values() if inspect.isfunction(m)]

        def bound(value: Any) -> Any:
            if isinstance(value, list | tuple):
                return [bound(item) for item in value]
            is_method = any(value is method for method in methods)
            if is_method:
                return MethodType(getattr(type(instance), value.__name__, value), instance)
            return value

        copy = Agent(
            self.name,
            description=self.description,
            mode=self._mode,
            strict=self._strict,
            trust=self._trust,
            learn=self._learn,
        )
        for one in self._declarations:
            options = {name: bound(value) for name, value in one.options.items()}
            declarations_of(copy).append(replace(one, function=bound(one.function), options=options))
        return copy

    def check(self) -> None:
        """Look for mistakes in the agent, without running it. Every run does this first.

        The answer is kept until a step is added.

        Raises:
            DefinitionError: It lists every mistake, each with its file, its line and a remedy. What is allowed but
                likely to make calls wait is an `AdviceWarning`, unless the agent is strict.
        """
        self._graph()

    def _graph(self) -> Graph:
        if self._checked is None:
            with _CHECKING:
                if self in _being_checked:
                    circle = " -> ".join(
                        one.name for one in (*_being_checked[_being_checked.index(self) :], self)
                    )
                    raise DefinitionError(
                        f"These agents run each other in a circle: {circle}. Drop one of those links. An agent returns "
                        "to its caller by itself, and to repeat a step, loop with conditions."
                    )
                _being_checked.append(self)
                try:
                    declarations = [
                        replace(one, trust=self._trust) if one.trust is None else one
                        for one in self._declarations
                    ]
                    self._checked = checked_graph(
                        self.name,
                        declarations,
                        utility=self._mode == "utility",
                        strict=self._strict,
                        learns=self._learn,
                    )
                finally:
                    _being_checked.pop()
            for text in self._checked.warnings:
                warnings.warn(text, AdviceWarning, stacklevel=3)
        return self._checked

    def _declare(self, role: Role, function: Any, options: Mapping[str, Any]) -> Any:
        # With postponed annotations, a model defined inside a function is known only to that frame.
        caller = frame = sys._getframe(2)
        namespace: dict[str, Any] = {}
        for _ in range(3):
            if frame.f_locals is frame.f_globals or frame.f_back is None:
                break
            namespace = {**frame.f_locals, **namespace} if frame.f_globals is caller.f_globals else namespace
            frame = frame.f_back
        called_at = f"{caller.f_code.co_filename}:{caller.f_lineno}"

        def declare(function: F) -> F:
            if role == "tool" and isinstance(getattr(function, "input_schema", None), type):
                raise DefinitionError(
                    f"{called_at}: @agent.tool takes a function, not a {type(function).__name__}. "
                    "Put it below the other framework's decorator."
                )
            has_a_gate = options.get("effect") or options.get("confirm") or "min_authority" in options
            if role in ("promotion", "guard") or has_a_gate:
                mark_governed(function)
            where = where_is(function, called_at)
            self._add(
                Declaration(role, function, options, namespace, where, Execution.current(), trust=self._trust)
            )
            return function

        return declare if function is None else declare(function)

    def _add(self, declaration: Declaration) -> None:
        self._checked = None
        for n, earlier in enumerate(self._declarations):
            if _redefines(declaration, earlier):
                self._declarations[n] = replace(declaration, replaces=(*earlier.replaces, earlier.function))
                return
        self._declarations.append(declaration)

    def __repr__(self) -> str:
        return f"<Agent {self.name!r} with {len(self._declarations)} steps>"

    def _repr_markdown_(self) -> str:
        return notebook(mermaid(self._graph()))


_CHECKING = threading.RLock()
_being_checked: list[Agent] = []


def _redefines(new: Declaration, old: Declaration) -> bool:
    """Whether this is a notebook cell that runs again. Otherwise two steps of one name are a mistake."""
    if not (new.execution and old.execution and new.execution.reruns(old.execution)):
        return False
    homes = [
        (getattr(d.function, "__module__", ""), getattr(d.function, "__qualname__", "")) for d in (new, old)
    ]
    return declared_name(new) == declared_name(old) and homes[0] == homes[1]


def _agent(given: object) -> Agent:
    if not isinstance(given, Agent):
        raise InputError(f"Expected an Agent, not {given!r}. Make one with Agent(name).")
    return given


def graph_of(agent: Agent) -> Graph:
    return _agent(agent)._graph()  # noqa: SLF001


def declarations_of(agent: Agent) -> list[Declaration]:
    return _agent(agent)._declarations  # noqa: SLF001
