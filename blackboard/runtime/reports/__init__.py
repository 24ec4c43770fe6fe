"""Accounts of an agent or a run. They only read."""

from ._inventory import inventory
from ._preview import Preview
from ._stuck import diagnose
from ._why import Why, why

__all__ = ["Preview", "Why", "diagnose", "inventory", "why"]
