"""What a backtest finds, and what its two halves share: calling a rule as it would have been called then."""

import inspect
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, NoReturn

from ..actions import Graph, Kind, Param, Spec
from ..board import LLM, Authority, EffectCall, Entry, InputError, ModelError, Principal, moment, printable
from ..gate import Who
from ..models import ModelCaller, wait_for
from ..runtime._calls import arguments, idempotency_key
from ..runtime._host import Host
from ..runtime.journal import Span, State
from ._recorded_models import NoAnswer, Replies
from ._recording import replies_of

Backtested = Literal["granted", "escalated", "rejected", "ineligible"]
ERASED = "its content was erased or purged"


@dataclass(frozen=True)
class Change:
    """One verdict that today's rules would give otherwise.

    Attributes:
        run_id: The run in which it was given.
        step: The promotion; or for a guard, the tool or action that it guards.
        before: "ineligible" if the memory never reached the rule. A standing yes counts as "escalated".
        after: What today's rules give. For a guard, "granted" means allowed.
        reason_before: The reason that was given then.
        reason_after: The reason that would be given today.
        memory: The id of the memory that was judged, if there was one.
        inputs: As JSON data: the memory, the rule's other inputs, or the call's arguments.
        at: When it was given.
    """

    run_id: str
    step: str
    before: Backtested
    after: Backtested
    reason_before: str
    reason_after: str
    memory: str | None
    inputs: Mapping[str, Any]
    at: datetime


@dataclass
class Backtest:
    """How today's promotions and guards would have judged in earlier runs.

    Attributes:
        total: The verdicts that were looked at, with the skipped ones.
        skipped: Those that could not be judged again.
        changed: Those whose outcome differs, oldest run first.
        altered: Those with the same outcome, but another value, role or quorum.
        skipped_because: How many were skipped for each reason.
        unenforced: The calls that went ahead under `enforce=False`, and that today's rules would stop.
    """

    total: int = 0
    skipped: int = 0
    changed: list[Change] = field(default_factory=list)
    altered: list[Change] = field(default_factory=list)
    skipped_because: Counter[str] = field(default_factory=Counter)
    unenforced: list[Change] = field(default_factory=list)


class Skip(Exception):
    """A verdict cannot be judged again. The message says why."""


def why_skipped(error: Exception) -> str:
    if isinstance(error, Skip):
        return str(error)
    return "a stored value no longer fits its class"


def skip(found: Backtest, reason: str, verdicts: int = 1) -> None:
    if verdicts:
        found.total += verdicts
        found.skipped += verdicts
        found.skipped_because[reason] += verdicts


@dataclass
class Scene:
    """A run at the moment of a verdict. `state` is folded up to there."""

    host: Host
    graph: Graph
    root: Graph
    run_id: str
    root_id: str
    scope: str
    feeds_effect: bool
    found: Backtest
    other_calls: dict[str, EffectCall]
    """The effects so far of the runs that it is a step of, and of their other delegates."""
    state: State = field(default_factory=State)
    objections: dict[str, Who | None] = field(default_factory=dict)
    """By node, the steps that went ahead and would now be refused, or with whom they would now ask."""

    def object_to(self, span: Span, who: Who | None) -> None:
        if self.objections.get(span.node, who) is not None or span.node not in self.objections:
            self.objections[span.node] = who

    def call(
        self,
        rule: Spec,
        entries: Mapping[str, Entry],
        given: Callable[[Param], Any],
        span: Span,
        at: float,
        calls: Sequence[EffectCall] | None = None,
    ) -> object:
        """What the rule returns or raises. It gets the model's recorded replies, and never a model."""
        context = _Context(self, span, moment(at), calls)

        def supply(param: Param) -> Any:
            if param.kind is Kind.SERVICE:
                return self.host.world.service(param.cls)
            return context if param.kind is Kind.CONTEXT else given(param)

        bound = arguments(rule.body, entries, self.graph.classes, supply)
        try:
            returned = rule.body.call(**bound)
            returned = wait_for(returned) if inspect.isawaitable(returned) else returned
        except Exception as error:
            returned = error
        if context.missing:
            raise Skip("its rule asks a model something that was not recorded")
        return returned

    def note(self, change: Change, *, altered: bool = False) -> None:
        self.found.total += 1
        if change.before != change.after:
            self.found.changed.append(change)
        elif altered:
            self.found.altered.append(change)


def data_of(entry: Entry) -> Any:
    value = entry.value
    if isinstance(value, list):
        return [one["data"] for one in value]
    return value and value["data"]


class _Context:
    cancelled = False

    def __init__(self, scene: Scene, span: Span, now: datetime, calls: Sequence[EffectCall] | None) -> None:
        who = scene.state.start.content["by"]
        self.principal = Principal(who[0], Authority(who[1]), who[2]) if who else None
        self.run_id = scene.run_id
        self.scope = scene.scope
        self.now = now
        self.idempotency_key = idempotency_key(span.node, 0)
        self.missing = False
        self._span = span
        self._calls = calls

    @property
    def calls(self) -> Sequence[EffectCall]:
        if self._calls is None:
            raise InputError("ctx.calls is for guards.")
        return self._calls

    @property
    def llm(self) -> LLM:
        return ModelCaller(Replies(replies_of(self._span), self._stop).models(0))

    def _stop(self, missing: NoAnswer) -> NoReturn:
        self.missing = True
        raise ModelError(printable(missing.reason))

    def remember(self, *given: Any, **options: Any) -> None:
        raise InputError("A rule writes no memory.")
