"""Stands in for a shop's own systems. It lives in memory, so its refunds are forgotten at a restart."""

from dataclasses import dataclass, field

from pydantic import BaseModel


class Order(BaseModel):
    number: str
    customer: str
    item: str
    cents: int
    status: str


def sample_orders() -> list[Order]:
    return [
        Order(number="1001", customer="customer", item="kettle", cents=1500, status="delivered"),
        Order(number="1002", customer="customer", item="espresso machine", cents=48000, status="delivered"),
        Order(number="1003", customer="neighbour", item="toaster", cents=1900, status="shipped"),
    ]


@dataclass
class Shop:
    orders: list[Order] = field(default_factory=sample_orders)
    refunds: dict[str, tuple[str, int]] = field(default_factory=dict)
    """By idempotency key, the order's number and the cents."""

    def orders_of(self, customer: str) -> list[Order]:
        return [order for order in self.orders if order.customer == customer]

    def refunded(self, number: str, apart_from: str = "") -> int:
        return sum(
            cents for key, (order, cents) in self.refunds.items() if order == number and key != apart_from
        )

    def refund(self, number: str, cents: int, key: str) -> None:
        """As with a payment provider, a second call with the same key does nothing more."""
        [order] = (order for order in self.orders if order.number == number)
        if self.refunded(number, apart_from=key) + cents > order.cents:
            raise ValueError(f"order {number} has less than that left to refund")
        self.refunds[key] = number, cents
