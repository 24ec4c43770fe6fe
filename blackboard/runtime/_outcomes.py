"""How a run stands, what it may spend, and what it has spent."""

import enum
import threading
import time
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Self, TypeAlias, TypeVar

from ..board import InputError, StepError, is_amount, moment, seconds, validate_count
from ..store.runs import StoredRun

T = TypeVar("T")
Waiting: TypeAlias = Generator[None, None, T]
"""Work that yields when it has nothing to do until something wakes its driver."""


class Status(enum.StrEnum):
    """How a run stands.

    Attributes:
        DONE: It reached a goal, whose value is `run.result`.
        WAITING: It waits for a person, or sleeps until `run.wakes_at`. Once `rt.pending()` is answered or that time
            has come, `rt.resume` or a keeper carries it on.
        STUCK: No plan leads to a goal. `run.explain()` says what is missing.
        FAILED: A step failed, and no other route is left. See `run.error`.
        STOPPED: A budget, a cancellation, a denial or a revocation ended it.
        RUNNING: Another process is driving it, or died doing so.
    """

    DONE = "done"
    WAITING = "waiting"
    STUCK = "stuck"
    FAILED = "failed"
    STOPPED = "stopped"
    RUNNING = "running"
    """Another process is driving it, or died doing so."""


@dataclass(frozen=True)
class Ending:
    """Why the loop returned. `reason` holds names and ids alone, since erasure does not reach it."""

    status: Status
    reason: str = ""
    out_of_budget: bool = False


class ModelCallFailed(StepError):
    """A loop's model call raised something other than a `ModelError`."""


class Halted(Exception):
    """The run must end here, whatever it was doing."""

    def __init__(self, ending: Ending) -> None:
        self.ending = ending


class NotStarted(Exception):
    """A grant behind the step has ended, so its function was not called."""


@dataclass(frozen=True, kw_only=True)
class Budget:
    """Limits on one run, counted over all its resumptions. A run that passes one is `STOPPED`.

    Args:
        steps: How many steps it may take. The default is 1,000, or twice the agent's actions if that is more.
        seconds: How long it may take. Time spent asleep or waiting for a person does not count.
        tokens: How many tokens its model calls may use. By default there is no limit.
        dollars: How much its model calls may cost. By default there is no limit.
    """

    steps: int | None = None
    seconds: timedelta | float = 3600
    tokens: int | None = None
    dollars: float | None = None

    def __post_init__(self) -> None:
        for name in ("steps", "tokens"):
            if getattr(self, name) is not None:
                validate_count(getattr(self, name), f"A budget's {name}=")
        if seconds(self.seconds, "A budget's seconds=") is None:
            raise InputError("A budget's seconds= cannot be None. Give a generous number instead.")
        if self.dollars is not None and not is_amount(self.dollars):
            raise InputError(f"A budget's dollars= must be a number of 0 or more, not {self.dollars!r}.")


@dataclass(frozen=True)
class Usage:
    """What model calls have used.

    Attributes:
        calls: How many there were.
        input_tokens: The tokens that were sent.
        output_tokens: The tokens in the replies.
        dollars: Their cost, or None if some model's price is unknown.
    """

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    dollars: float | None = 0.0

    @property
    def tokens(self) -> int:
        """Input and output tokens together."""
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.calls + other.calls,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            None if self.dollars is None or other.dollars is None else self.dollars + other.dollars,
        )

    def __sub__(self, other: "Usage") -> "Usage":
        dollars = other.dollars and -other.dollars
        return self + Usage(-other.calls, -other.input_tokens, -other.output_tokens, dollars)


class Meter:
    """What a run, and the runs that it started, have used of one budget."""

    def __init__(self, limits: Mapping[str, float | None], elapsed: float) -> None:
        self.limits = limits
        self.steps = 0
        self.under_way = 0
        """The steps that children have begun, and that are not yet counted."""
        self.usage = Usage()
        self.refused: Ending | None = None
        """Set once a model call was refused, so that a step cannot catch the error and carry on."""
        self._began = time.monotonic() - elapsed
        self._paused_at = 0.0
        self._lock = threading.Lock()

    @property
    def elapsed(self) -> float:
        return (self._paused_at or time.monotonic()) - self._began

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._paused_at = time.monotonic()
        try:
            yield
        finally:
            self._began += time.monotonic() - self._paused_at
            self._paused_at = 0.0

    @contextmanager
    def reserving(self, steps: int) -> Iterator[None]:
        self.under_way += steps
        try:
            yield
        finally:
            self.under_way -= steps

    @property
    def seconds_left(self) -> float:
        return (self.limits["seconds"] or 0) - self.elapsed

    def spend(self, usage: Usage) -> None:
        with self._lock:
            self.usage += usage

    def require(self, *kinds: str, before_more: bool = False) -> None:
        if ending := self.spent(*kinds, before_more=before_more):
            raise Halted(ending)

    def spent(self, *kinds: str, before_more: bool = False) -> Ending | None:
        """How the run must end, if one of these limits is passed, or is met and more is wanted."""
        used = {
            "steps": self.steps + self.under_way,
            "seconds": self.elapsed,
            "tokens": self.usage.tokens,
            "dollars": self.usage.dollars,
        }
        for kind in kinds:
            limit = self.limits[kind]
            amount = used[kind]
            if limit is not None and (amount is None or amount > limit or (before_more and amount == limit)):
                remedy = f"resume it with a larger budget=Budget({kind}=...)"
                return Ending(
                    Status.STOPPED,
                    f"it used up its budget of {limit:,g} {kind}; {remedy}",
                    out_of_budget=True,
                )
        return self.refused


@dataclass(frozen=True)
class RunInfo:
    """One line of `rt.runs()`. For a run's values and steps, pass its id to `rt.get_run`.

    Attributes:
        id: The run's id.
        agent: Its agent's name.
        scope: The scope that it was started in.
        status: How it stands.
        reason: Why it waits, or why it ended without a result.
        started: When it was stored.
        parent: The run that started it, as a delegate or a tool.
    """

    id: str
    agent: str
    scope: str
    status: Status
    reason: str
    started: datetime
    parent: str | None

    @classmethod
    def of(cls, run: StoredRun) -> Self:
        return cls(
            run.id,
            run.agent,
            run.scope,
            Status(run.status),
            run.reason or "",
            moment(run.created),
            run.parent,
        )
