"""The kinds of step. Each gets a `StepRuntime`, makes one move, and returns an `Ending` if the run must wait."""

from ._action import act
from ._admission import confirming_role, guards_before_confirming
from ._arguments import action_arguments, apply_pins
from ._delegate import delegate
from ._effect_calls import calls_of_run, graph_for
from ._functions import start
from ._guard_runs import argument_for_a_guard
from ._interface import StepRuntime
from ._promotion import promote
from ._reuse import Reuse
from ._review import judge_again
from ._sets import gather_step

__all__ = [
    "Reuse",
    "StepRuntime",
    "act",
    "action_arguments",
    "apply_pins",
    "argument_for_a_guard",
    "calls_of_run",
    "confirming_role",
    "delegate",
    "gather_step",
    "graph_for",
    "guards_before_confirming",
    "judge_again",
    "promote",
    "start",
]
