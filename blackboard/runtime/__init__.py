"""The loop, the concrete Context, budgets, decisions and why."""

from ._events import (
    Event,
    Judged,
    ModelInput,
    ModelOutput,
    Planned,
    RunEnded,
    RunStarted,
    StepEnded,
    StepStarted,
    Token,
    Veto,
)
from ._outcomes import Budget, Status, Usage
from ._oversight import RunInfo
from ._planning import Route
from ._probing import effects_of, isolated
from ._run import Run, state_of
from ._runtime import Runtime, host_of, resumption
from .drivers import Driver, Stop, awaiting, due_runs
from .reports import Preview, Why, inventory

__all__ = [
    "Budget",
    "Driver",
    "Event",
    "Judged",
    "ModelInput",
    "ModelOutput",
    "Planned",
    "Preview",
    "Route",
    "Run",
    "RunEnded",
    "RunInfo",
    "RunStarted",
    "Runtime",
    "Status",
    "StepEnded",
    "StepStarted",
    "Stop",
    "Token",
    "Usage",
    "Veto",
    "Why",
    "awaiting",
    "due_runs",
    "effects_of",
    "host_of",
    "inventory",
    "isolated",
    "resumption",
    "state_of",
]
