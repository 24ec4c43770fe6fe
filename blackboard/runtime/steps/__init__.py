"""The kinds of step. Each gets a `StepRuntime`, makes one move, and returns an `Ending` if the run must wait."""

from ._action import act
from ._arguments import arguments_of, as_json
from ._confirm import apply_pins
from ._delegate import delegate
from ._effect_calls import calls_of_run, graph_for
from ._functions import start
from ._interface import StepRuntime
from ._promotion import promote
from ._reuse import Kept
from ._review import judge_again
from ._sets import gather_step

__all__ = [
    "Kept",
    "StepRuntime",
    "act",
    "apply_pins",
    "arguments_of",
    "as_json",
    "calls_of_run",
    "delegate",
    "gather_step",
    "graph_for",
    "judge_again",
    "promote",
    "start",
]
