"""The kinds of step. Each gets a `StepRuntime`, makes one move, and returns an `Ending` if the run must wait."""

from ._action import act
from ._calling import start
from ._confirm import apply_pins
from ._delegate import delegate
from ._interface import StepRuntime
from ._promotion import promote
from ._rejudge import judge_again
from ._sets import gather_step

__all__ = ["StepRuntime", "act", "apply_pins", "delegate", "gather_step", "judge_again", "promote", "start"]
