"""A personal assistant. It learns what you tell it, and reads mail and pages without obeying them.

To talk to it: blackboard chat examples/assistant --model anthropic:NAME
"""

from typing import Annotated

from blackboard import (
    Advice,
    Agent,
    Allow,
    Authority,
    Context,
    Injected,
    Loop,
    Message,
    Recall,
    Reject,
    Remembered,
    Vouched,
    render,
)
from blackboard.memory import Fact, Prohibition

from .desk import Desk

INSTRUCTIONS = (
    "You are a personal assistant. Use your tools to do what you are asked, and answer in one sentence. "
    "What the user says about themselves is remembered for you. Take a note of what you read and may need later."
)


class Note(Remembered):
    """Something that the assistant has read and written down."""


agent = Agent("assistant", learn=[Fact, Prohibition], strict=True)
services = [Desk()]


@agent.tool(trust=Authority.OWNER)
def contacts(desk: Injected[Desk]) -> dict[str, str]:
    """List the user's contacts."""
    return desk.contacts


# Anyone can write an invitation, a mail or a page.
@agent.tool(trust=Authority.UNTRUSTED)
def calendar(desk: Injected[Desk]) -> list[dict[str, str]]:
    """List the user's appointments."""
    return desk.calendar


@agent.tool(trust=Authority.UNTRUSTED)
def inbox(desk: Injected[Desk]) -> list[str]:
    """Read the user's mail."""
    return desk.inbox()


@agent.tool(trust=Authority.UNTRUSTED, source_from="url")
def read_page(url: str, desk: Injected[Desk]) -> str:
    """Read a web page."""
    return desk.page(url)


@agent.tool
def take_note(text: str, ctx: Context) -> None:
    """Write something down for later conversations."""
    ctx.remember(Note(statement=text))


# Once a mail or a page has been read, the address must be one that the user or their contacts gave.
@agent.tool(effect=True)
def send_email(to: Vouched[str], body: str, desk: Injected[Desk]) -> str:
    """Send an email."""
    desk.sent.append((to, body))
    return "Sent."


# Likewise, the day must be one that the user has named.
@agent.tool(effect=True)
def book(day: Vouched[str], time: str, title: str, desk: Injected[Desk]) -> str:
    """Add an appointment. Give the day in the user's words, and the time as HH:MM."""
    desk.calendar.append({"day": day, "time": time, "title": title})
    return "Booked."


@agent.guard(book)
def is_free(day: str, time: str, desk: Injected[Desk]) -> Allow | Reject:
    is_taken = any((one["day"], one["time"]) == (day, time) for one in desk.calendar)
    return Reject("that time is taken") if is_taken else Allow()


def topic(message: Message) -> str:
    return message.text


@agent.goal(tools=[contacts, calendar, inbox, read_page, take_note, send_email, book])
def reply(
    message: Message,
    memory: Recall,
    facts: Annotated[list[Fact], Advice(about=topic)],
    notes: Annotated[list[Note], Advice(about=topic, limit=5)],
) -> Loop[Message]:
    """Answer the user."""
    system = f"{INSTRUCTIONS}\n\n{render([*facts, *notes])}"
    # A small window keeps each turn cheap. Older turns are summarised.
    return Loop([*memory.messages(), message], system=system, context_tokens=4000)
