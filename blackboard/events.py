"""What `rt.stream()` yields and listeners receive."""

from .runtime import (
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

__all__ = [
    "Event",
    "Judged",
    "ModelInput",
    "ModelOutput",
    "Planned",
    "RunEnded",
    "RunStarted",
    "StepEnded",
    "StepStarted",
    "Token",
    "Veto",
]
