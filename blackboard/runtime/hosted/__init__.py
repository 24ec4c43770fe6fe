"""The gate in another framework's loop."""

from ._adapted import AdaptedTurn
from ._bridge import Bridge, Who
from ._rulings import Ruling
from ._turn import Turn, begin_turn, take_up_turn

__all__ = ["AdaptedTurn", "Bridge", "Ruling", "Turn", "Who", "begin_turn", "take_up_turn"]
