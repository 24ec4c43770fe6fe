"""How the loop waits: pools and tasks, the callers' side, leases, and the keeper."""

from ._callers import OnCancel, awaiting, awaiting_events, blocking, stop_for, streaming
from ._driver import Driver, OnCaller, Stop
from ._keeper import Keeper, due_runs
from ._leases import Leases
from ._tasks import Attempt, Skipped, Task, Tasks

__all__ = [
    "Attempt",
    "Driver",
    "Keeper",
    "Leases",
    "OnCaller",
    "OnCancel",
    "Skipped",
    "Stop",
    "Task",
    "Tasks",
    "awaiting",
    "awaiting_events",
    "blocking",
    "due_runs",
    "stop_for",
    "streaming",
]
