"""The loop, the concrete Context, budgets, decisions and why."""

from ._engine import Driver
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
from ._inventory import inventory
from ._outcomes import Budget, Status, Usage
from ._oversight import RunInfo
from ._planning import Route
from ._preview import Preview
from ._probing import effects_of, isolated
from ._run import Run
from ._runtime import Runtime
from ._why import Why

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
    "Token",
    "Usage",
    "Veto",
    "Why",
    "effects_of",
    "inventory",
    "isolated",
]
