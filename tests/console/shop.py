"""An agent that asks for everything that a console can be asked for. `blackboard serve` can load this file."""

from decimal import Decimal
from typing import Literal

from pydantic import BaseModel, Field

from blackboard import Agent, Approved, Escalate, Remembered, Verdict, Wait


class Purchase(BaseModel):
    item: str = Field(description="What is bought")
    count: int = Field(default=1, ge=1)


class Address(BaseModel):
    street: str
    country: Literal["DE", "FR"] = "DE"


class Delivery(BaseModel):
    address: Address
    express: bool = False
    notes: list[str] = []


class Remark(BaseModel):
    text: str


class Bought(BaseModel):
    summary: str


class RememberedBudget(Remembered):
    euros: int = 0


class ApprovedBudget(Approved):
    euros: Decimal
    account: str = "general"
    reason: str = ""


agent = Agent("purchases", description="Buys things.", strict=True)
broken = set()


@agent.promotion
def budget(memory: RememberedBudget, purchase: Purchase) -> Verdict[ApprovedBudget]:
    value = ApprovedBudget(euros=Decimal("10.50"), account="office", reason="line one\nline two")
    return Escalate(value, "lead", reason="May we spend this?", ttl=3600, quorum=1 + (purchase.count > 5))


@agent.action
def where(purchase: Purchase, allowed: ApprovedBudget) -> Wait[Delivery]:
    return Wait("Where to?")


@agent.action
def anything_else(delivery: Delivery) -> Wait[Remark]:
    return Wait("Anything else?")


@agent.goal
def buy(purchase: Purchase, delivery: Delivery, remark: Remark, allowed: ApprovedBudget) -> Bought:
    if purchase.item in broken or purchase.item == "nothing":
        raise KeyError(purchase.item)
    return Bought(
        summary=f"{purchase.item} for {allowed.euros} from {allowed.account} to {delivery.address.street}"
    )
