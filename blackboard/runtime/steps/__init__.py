"""The kinds of step. Each gets a `StepRuntime`, makes one move, and returns an `Ending` if the run must wait."""

from . import _guard_runs, _tool_calls, _vouchers
from ._action import act
from ._admission import confirmation_for, guards_before_confirming
from ._arguments import action_arguments, apply_pins
from ._call_records import purpose_of
from ._delegate import Delegation, delegate
from ._effect_calls import calls_of_run, graph_for
from ._functions import start
from ._guard_runs import argument_for_a_guard
from ._hosted_calls import HostedCall, open_turn
from ._interface import StepRuntime
from ._invocation import Behind, behind_a_step, in_full
from ._precedents import place_in
from ._promotion import promote
from ._reuse import Reuse
from ._review import judge_again
from ._sets import gather_step
from ._tool_calls import behind_a_tool_call, correction_note, reply_with
from ._tool_loop import critique_text
from ._vouchers import Vouchers, marks_in

__all__ = [
    "Behind",
    "Delegation",
    "HostedCall",
    "Reuse",
    "StepRuntime",
    "Vouchers",
    "_guard_runs",
    "_tool_calls",
    "_vouchers",
    "act",
    "action_arguments",
    "apply_pins",
    "argument_for_a_guard",
    "behind_a_step",
    "behind_a_tool_call",
    "calls_of_run",
    "confirmation_for",
    "correction_note",
    "critique_text",
    "delegate",
    "gather_step",
    "graph_for",
    "guards_before_confirming",
    "in_full",
    "judge_again",
    "marks_in",
    "open_turn",
    "place_in",
    "promote",
    "purpose_of",
    "reply_with",
    "start",
]
