"""A support agent: it finds out what a customer wants and for which order, and refunds only with approval."""

import re
from dataclasses import dataclass, field
from datetime import timedelta

from pydantic import BaseModel

from blackboard import (
    Agent,
    Approved,
    Context,
    Denied,
    Escalate,
    Injected,
    Promote,
    Recall,
    Verdict,
    Wait,
    render,
)
from blackboard.memory import Conversation


class AboutAnOrder(BaseModel): ...


class WantsRefund(AboutAnOrder): ...


class WantsStatus(AboutAnOrder): ...


class WantsSomethingElse(BaseModel): ...


class OrderNumber(BaseModel):
    number: int


class Order(BaseModel):
    number: int
    customer: str
    cents: int
    status: str


class NoSuchOrder(BaseModel): ...


class ApprovedRefund(Approved):
    cents: int


class Refunded(BaseModel):
    cents: int


class Reply(BaseModel):
    text: str


@dataclass
class Shop:
    orders: list[Order]
    refunds: dict[int, int] = field(default_factory=dict)


agent = Agent("support", description="Answers customers about their orders.", strict=True)
services = [
    Shop(
        [
            Order(number=1001, customer="customer", cents=1500, status="delivered"),
            Order(number=1002, customer="customer", cents=48000, status="shipped"),
        ]
    )
]


# It reads the customer's own turns, which are live input, so it may branch. It takes no advice.
@agent.action
def classify(conversation: Conversation, ctx: Context) -> WantsRefund | WantsStatus | WantsSomethingElse:
    intents = {"refund": WantsRefund(), "status": WantsStatus(), "other": WantsSomethingElse()}
    system = "Does the customer want a refund, an order's status, or something other?"
    return intents[ctx.llm.choose(list(intents), conversation.turns[-1], system=system)]


@agent.action
def which_order(about: AboutAnOrder, conversation: Conversation) -> OrderNumber | Wait[OrderNumber]:
    if numbers := re.findall(r"\b\d{4}\b", " ".join(conversation.turns)):
        return OrderNumber(number=int(numbers[-1]))
    return Wait("Which order is this about?", timeout=timedelta(days=2))


@agent.action
def look_up(wanted: OrderNumber, shop: Injected[Shop], ctx: Context) -> Order | NoSuchOrder:
    own = (order for order in shop.orders if ctx.principal and order.customer == ctx.principal.name)
    return next((order for order in own if order.number == wanted.number), NoSuchOrder())


@agent.promotion
def approve_refund(wants: WantsRefund, order: Order) -> Verdict[ApprovedRefund]:
    if order.cents <= 2000:
        return Promote(ApprovedRefund(cents=order.cents), "it is within the automatic limit")
    return Escalate(ApprovedRefund(cents=order.cents), to="billing", reason=f"Refund order {order.number}?")


@agent.action(effect=True, idempotent=True)
def refund(order: Order, approved: ApprovedRefund, shop: Injected[Shop]) -> Refunded:
    return Refunded(cents=shop.refunds.setdefault(order.number, min(approved.cents, order.cents)))


@agent.goal
def confirm_refund(refunded: Refunded) -> Reply:
    """Refund an order."""
    return Reply(text=f"We have refunded ${refunded.cents / 100:.2f}.")


@agent.goal
def explain_denial(denied: Denied[ApprovedRefund]) -> Reply:
    return Reply(text=f"Sorry, we cannot refund this order: {denied.reason or 'our billing team declined'}.")


@agent.goal
def tell_status(wants: WantsStatus, order: Order) -> Reply:
    """Say where an order is."""
    return Reply(text=f"Order {order.number} is {order.status}.")


@agent.goal
def apologise(missing: NoSuchOrder) -> Reply:
    return Reply(text="Sorry, we cannot find that order in your account.")


# The assistant's earlier turns are advice: they shape the wording, and nothing branches on it.
@agent.goal
def chat(wants: WantsSomethingElse, conversation: Conversation, memory: Recall, ctx: Context) -> Reply:
    """Answer any other question."""
    prompt = f"{render(memory.thread())}\n\nCustomer: {conversation.turns[-1]}"
    return Reply(text=ctx.llm.text(prompt, system="You are a shop's support agent. Answer in one sentence."))
