"""Put the records that match a query in order."""

from ._searcher import Search

__all__ = ["Search"]
