"""Look back at runs: their steps, why they went as they did, and reruns, replays and backtests."""

from ._backtest import backtest
from ._inventory import inventory
from ._preview import Preview
from ._recording import recording_of
from ._recording_files import read_recording, write_recording
from ._replay import Replay, replay
from ._reruns import give_budget, own_run, start_rerun
from ._run import Run, state_of
from ._scene import Backtest, Change
from ._steps import StepInfo
from ._why import GrantUse, Why, grant_use, why

__all__ = [
    "Backtest",
    "Change",
    "GrantUse",
    "Preview",
    "Replay",
    "Run",
    "StepInfo",
    "Why",
    "backtest",
    "give_budget",
    "grant_use",
    "inventory",
    "own_run",
    "read_recording",
    "recording_of",
    "replay",
    "start_rerun",
    "state_of",
    "why",
    "write_recording",
]
