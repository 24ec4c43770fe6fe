"""Put today's code before what earlier runs met: replays of whole runs, and backtests of their verdicts."""

from ._backtest import backtest
from ._files import read_recording, write_recording
from ._recording import recording_of
from ._replay import Replay, replay
from ._verdicts import Backtest, Change

__all__ = [
    "Backtest",
    "Change",
    "Replay",
    "backtest",
    "read_recording",
    "recording_of",
    "replay",
    "write_recording",
]
