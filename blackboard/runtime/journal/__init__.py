"""A run's rows, the state that they fold into, and the transactions that write them."""

from . import _journal, rows
from ._holders import LEASE_SECONDS, is_held
from ._journal import Fenced, Journal, SharedCommits, persistently, read_state
from ._parts import Effect, Granted, OpenStep
from ._recorder import Recorder
from ._spans import Span, spans
from ._state import State
from ._thread import ThreadWriter, thread_node
from ._tracebacks import describe_error, raised
from ._unknown_outcomes import (
    OutcomeQuestion,
    ask_about_outcome,
    ask_about_unknown_outcomes,
    wind_up_stopped_runs,
)

__all__ = [
    "LEASE_SECONDS",
    "Effect",
    "Fenced",
    "Granted",
    "Journal",
    "OpenStep",
    "OutcomeQuestion",
    "Recorder",
    "SharedCommits",
    "Span",
    "State",
    "ThreadWriter",
    "_journal",
    "ask_about_outcome",
    "ask_about_unknown_outcomes",
    "describe_error",
    "is_held",
    "persistently",
    "raised",
    "read_state",
    "rows",
    "spans",
    "thread_node",
    "wind_up_stopped_runs",
]
