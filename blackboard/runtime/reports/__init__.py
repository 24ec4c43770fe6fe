"""Accounts of an agent or a run. They only read."""

from ._inventory import inventory
from ._preview import Preview
from ._stuck import diagnose
from ._why import GrantUse, Why, grant_use, why

__all__ = ["GrantUse", "Preview", "Why", "diagnose", "grant_use", "inventory", "why"]
