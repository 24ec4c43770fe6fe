"""The loop, the concrete Context, budgets, decisions and why."""

from ._answers import asked_in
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
from ._starting import Options, keyed_id, start_once
from ._steps import ModelCallInfo, StepInfo, ToolCallInfo
from .drivers import Driver, Stop, awaiting, due_runs
from .journal import is_held, rows
from .past import Backtest, Change, Replay, read_recording, replay
from .reports import GrantUse, Preview, Why, grant_use, inventory

__all__ = [
    "ADVICE_SOURCE",
    "Backtest",
    "Budget",
    "Change",
    "Driver",
    "Event",
    "GrantUse",
    "Judged",
    "ModelCallInfo",
    "ModelInput",
    "ModelOutput",
    "ModelRetrying",
    "Options",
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
    "asked_in",
    "awaiting",
    "due_runs",
    "effects_of",
    "grant_use",
    "guarded_once",
    "host_of",
    "inventory",
    "is_held",
    "isolated",
    "keyed_id",
    "read_recording",
    "replay",
    "resumption",
    "rows",
    "start_once",
    "start_rerun",
    "state_of",
    "steps_of",
]
