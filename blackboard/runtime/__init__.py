"""The loop that carries a run on, its steps and its journal. `blackboard.Runtime` is the way in."""

from importlib import import_module
from typing import TYPE_CHECKING

from ._outcomes import RunInfo, Usage

if TYPE_CHECKING:
    from ..history import StepInfo, Why
else:

    def __getattr__(name: str) -> object:
        # `history` builds on this package, so it can only be imported afterwards.
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module("..history", __name__), name)


__all__ = ["RunInfo", "StepInfo", "Usage", "Why"]
