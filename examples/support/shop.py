"""Stands in for a shop's own systems: its orders, its refunds, and which conversations each customer has."""

import sqlite3
import threading
from typing import Any

from pydantic import BaseModel

_TABLES = """
CREATE TABLE IF NOT EXISTS refunds (key TEXT PRIMARY KEY, number TEXT, cents INTEGER);
CREATE TABLE IF NOT EXISTS turns (run_id TEXT PRIMARY KEY, customer TEXT, thread TEXT, text TEXT);
"""


class Order(BaseModel):
    number: str
    customer: str
    item: str
    cents: int
    status: str


ORDERS = [
    Order(number="1001", customer="customer", item="kettle", cents=1500, status="delivered"),
    Order(number="1002", customer="customer", item="espresso machine", cents=48000, status="delivered"),
    Order(number="1003", customer="neighbour", item="toaster", cents=1900, status="shipped"),
]


def dollars(cents: int) -> str:
    return f"${cents / 100:,.2f}"


class Shop:
    def __init__(self, path: str = ":memory:") -> None:
        self._db = sqlite3.connect(path, check_same_thread=False, isolation_level=None)
        self._db.executescript(_TABLES)
        self._lock = threading.RLock()

    def _rows(self, statement: str, *values: object) -> list[Any]:
        with self._lock:
            return self._db.execute(statement, values).fetchall()

    def orders_of(self, customer: str) -> list[Order]:
        return [order for order in ORDERS if order.customer == customer]

    def refunded(self, number: str, apart_from: str = "") -> int:
        found = self._rows("SELECT cents FROM refunds WHERE number = ? AND key != ?", number, apart_from)
        return sum(cents for (cents,) in found)

    def refund(self, number: str, cents: int, key: str) -> None:
        """As with a payment provider, a second call with the same key does nothing more."""
        [order] = (order for order in ORDERS if order.number == number)
        with self._lock:
            if self.refunded(number, apart_from=key) + cents > order.cents:
                raise ValueError(f"order {number} has less than that left to refund")
            self._rows("INSERT OR IGNORE INTO refunds VALUES (?, ?, ?)", key, number, cents)

    def note_turn(self, run_id: str, customer: str, thread: str, text: str) -> None:
        self._rows("INSERT OR IGNORE INTO turns VALUES (?, ?, ?, ?)", run_id, customer, thread, text[:40])

    def runs_in(self, customer: str, thread: str) -> list[str]:
        """Oldest first."""
        found = self._rows(
            "SELECT run_id FROM turns WHERE customer = ? AND thread = ? ORDER BY rowid", customer, thread
        )
        return [run_id for (run_id,) in found]

    def conversations_of(self, customer: str) -> list[dict[str, str]]:
        """Newest first, each under the start of its first message."""
        query = (
            "SELECT thread, text, min(rowid) FROM turns WHERE customer = ? GROUP BY thread ORDER BY 3 DESC"
        )
        return [{"id": thread, "title": text} for thread, text, _ in self._rows(query, customer)]
