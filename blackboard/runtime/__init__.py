"""The loop, the concrete Context, budgets, decisions and why."""

from ._events import (
    Event,
    Judged,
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
from ._metering import Reporting
from ._outcomes import Budget, Status, Usage
from ._oversight import RunInfo
from ._planning import Route
from ._probing import ADVICE_SOURCE, effects_of, guarded_once, isolated, steps_of
from ._rerunning import start_rerun
from ._run import Run, state_of
from ._runtime import Runtime, host_of, resumption
from ._steps import ModelCallInfo, StepInfo, ToolCallInfo
from .drivers import Driver, Stop, awaiting, due_runs
from .past import Backtest, Change, Replay, read_recording, replay
from .reports import Preview, Why, inventory

__all__ = [
    "ADVICE_SOURCE",
    "Backtest",
    "Budget",
    "Change",
    "Driver",
    "Event",
    "Judged",
    "ModelCallInfo",
    "ModelInput",
    "ModelOutput",
    "ModelRetrying",
    "Planned",
    "Preview",
    "Replay",
    "Reporting",
    "Route",
    "Run",
    "RunEnded",
    "RunInfo",
    "RunStarted",
    "Runtime",
    "Status",
    "StepEnded",
    "StepInfo",
    "StepStarted",
    "Stop",
    "Token",
    "ToolCallInfo",
    "ToolCalled",
    "ToolReturned",
    "Usage",
    "Veto",
    "Why",
    "awaiting",
    "due_runs",
    "effects_of",
    "guarded_once",
    "host_of",
    "inventory",
    "isolated",
    "read_recording",
    "replay",
    "resumption",
    "start_rerun",
    "state_of",
    "steps_of",
]
