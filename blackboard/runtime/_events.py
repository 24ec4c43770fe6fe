"""What a run reports as it goes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from ._outcomes import Usage
from ._run import Run
from .journal.rows import Verdict


@dataclass(frozen=True)
class Event:
    run_id: str


@dataclass(frozen=True)
class RunStarted(Event):
    """Also sent on each resumption."""

    agent: str
    parent: str | None


@dataclass(frozen=True)
class Planned(Event):
    steps: tuple[str, ...]
    cost: float


@dataclass(frozen=True)
class StepStarted(Event):
    step: str


@dataclass(frozen=True)
class StepEnded(Event):
    step: str
    outcome: Literal["done", "failed", "refused", "waiting"]
    detail: str = ""


@dataclass(frozen=True)
class Judged(Event):
    """A promotion's verdict on one memory: granted, rejected, escalated or denied."""

    step: str
    memory: str | None
    verdict: Verdict
    reason: str


@dataclass(frozen=True)
class ModelInput(Event):
    """About to be sent. A listener may return a `Veto`."""

    step: str
    provider: str
    model: str
    text: str


@dataclass(frozen=True)
class Token(Event):
    """Part of a `text()` reply, before any listener has seen the whole."""

    step: str
    text: str


@dataclass(frozen=True)
class ModelOutput(Event):
    """Received, and not yet handed to the step. A listener may return a `Veto`."""

    step: str
    provider: str
    model: str
    text: str
    usage: Usage
    seconds: float


@dataclass(frozen=True)
class RunEnded(Event):
    """The run finished or began to wait."""

    run: Run[Any]


@dataclass(frozen=True)
class Veto:
    """Makes the model call raise `ModelRefused`."""

    reason: str


Listener = Callable[[Event], Veto | None]
