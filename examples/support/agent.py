"""A support agent: it chats, learns preferences, looks up the customer's own orders, and refunds behind a guard."""

from typing import Annotated

from pydantic import Field

from blackboard import (
    Agent,
    Allow,
    Authority,
    Context,
    Escalate,
    Injected,
    Loop,
    Message,
    NotPerformed,
    Recall,
    Reject,
    Remembered,
    Vouched,
    render,
)

from .script import scripted
from .shop import Order, Shop, dollars

AUTOMATIC_CENTS = 2000
SYSTEM = (
    "You are a shop's support agent. Look an order up before you speak of it, and ask before you refund it."
)


class RememberedPreference(Remembered):
    """How a customer likes to be served, such as their name, their language or how to reach them."""


# Its tools read and write the shop's own systems, so what they return is trusted.
agent = Agent(
    "support",
    description="Answers customers about their orders.",
    learn=[RememberedPreference],
    trust=Authority.OWNER,
    strict=True,
)
services = [Shop()]
demo_model = scripted(RememberedPreference)


# The customer's name comes from the run, so no model can ask for another person's orders.
@agent.tool
async def orders(shop: Injected[Shop], ctx: Context) -> list[Order]:
    """List this customer's orders."""
    return shop.orders_of(ctx.principal.name)


# A photo could hold words that steer the model. So the order must be one that the customer or the shop has named.
@agent.tool(effect=True, idempotent=True)
async def refund(
    number: Vouched[str], cents: Annotated[int, Field(gt=0)], shop: Injected[Shop], ctx: Context
) -> str:
    """Refund an order, or a part of it."""
    try:
        shop.refund(number, cents, ctx.idempotency_key)
    except ValueError as error:
        raise NotPerformed(str(error)) from error
    return f"Refunded {dollars(cents)}."


@agent.guard(refund, ask="billing")
def within_policy(number: str, cents: int, shop: Injected[Shop], ctx: Context) -> Allow | Reject | Escalate:
    order = next((order for order in shop.orders_of(ctx.principal.name) if order.number == number), None)
    if order is None:
        return Reject("that order is not this customer's")
    already = shop.refunded(number, apart_from=ctx.idempotency_key)
    if cents + already > order.cents:
        return Reject(
            f"{dollars(already)} of it has been refunded already" if already else "that is more than it cost"
        )
    # A large refund cannot be had in small pieces: not in this conversation, and not over several.
    in_this_thread = sum(call.arguments["cents"] for call in ctx.calls if call.name == "refund")
    if cents + max(in_this_thread, already) <= AUTOMATIC_CENTS:
        return Allow("it is within the automatic limit")
    return Escalate(
        to="billing", reason=f"{order.customer} bought this {order.item} for {dollars(order.cents)}."
    )


@agent.goal(tools=[orders, refund], max_rounds=10)
async def reply(message: Message, preferences: list[RememberedPreference], memory: Recall) -> Loop[Message]:
    """Answer a customer."""
    return Loop([*await memory.amessages(), message], system=f"{SYSTEM}\n\n{render(preferences)}")
