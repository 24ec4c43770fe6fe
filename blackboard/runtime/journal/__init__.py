"""A run's rows, the state that they fold into, and the transactions that write them."""

from . import _journal, _recorder, _step_claims, _thread, rows
from ._holders import HOSTED, LEASE_SECONDS, is_held
from ._journal import Fenced, Journal, SharedCommits, persistently, read_state
from ._ledger import Ledger, mark_of
from ._line import admit_messages, ahead_of, has_left, interrupt, is_free, leave_line, take_turn
from ._parts import Effect, Granted, OpenStep
from ._recorder import Recorder, withdraw_requests
from ._run_sources import origins_so_far
from ._spans import Span, spans
from ._state import State, messages_shown
from ._thread import Unfinished, end_stretch
from ._tracebacks import describe_error, raised
from ._unknown_outcomes import (
    OutcomeQuestion,
    ask_about_outcome,
    ask_about_unknown_outcomes,
    wind_up_stopped_runs,
)

__all__ = [
    "HOSTED",
    "LEASE_SECONDS",
    "Effect",
    "Fenced",
    "Granted",
    "Journal",
    "Ledger",
    "OpenStep",
    "OutcomeQuestion",
    "Recorder",
    "SharedCommits",
    "Span",
    "State",
    "Unfinished",
    "_journal",
    "_recorder",
    "_step_claims",
    "_thread",
    "admit_messages",
    "ahead_of",
    "ask_about_outcome",
    "ask_about_unknown_outcomes",
    "describe_error",
    "end_stretch",
    "has_left",
    "interrupt",
    "is_free",
    "is_held",
    "leave_line",
    "mark_of",
    "messages_shown",
    "origins_so_far",
    "persistently",
    "raised",
    "read_state",
    "rows",
    "spans",
    "take_turn",
    "wind_up_stopped_runs",
    "withdraw_requests",
]
