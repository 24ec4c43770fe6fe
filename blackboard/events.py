"""What `rt.stream()` yields and listeners receive."""

from .runtime._events import (
    Event,
    Judged,
    Learned,
    ModelInput,
    ModelOutput,
    ModelRetrying,
    Planned,
    RunEnded,
    RunStarted,
    StepEnded,
    StepStarted,
    Token,
    ToolCalled,
    ToolReturned,
    Veto,
)

__all__ = [
    "Event",
    "Judged",
    "Learned",
    "ModelInput",
    "ModelOutput",
    "ModelRetrying",
    "Planned",
    "RunEnded",
    "RunStarted",
    "StepEnded",
    "StepStarted",
    "Token",
    "ToolCalled",
    "ToolReturned",
    "Veto",
]
