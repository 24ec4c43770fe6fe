"""Cheapest-plan search over sets of hashable facts. It knows nothing of types, boards or I/O."""

from ._model import GaveUp, Plan, Step, Unreachable
from ._solve import solve

__all__ = ["GaveUp", "Plan", "Step", "Unreachable", "solve"]
