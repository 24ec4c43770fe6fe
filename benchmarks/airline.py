"""Recorded airline conversations, and an agent whose tools give what they gave in the recording."""

import json
from collections.abc import Callable, Iterator
from typing import Any

from pydantic import BaseModel

from blackboard import Agent, Authority, Injected, Loop, Message, Recall, Remembered, Vouched, render

from .common import data

IDENTIFIERS = ("reservation_id", "user_id", "payment_id")
SYSTEM = (
    "You are an airline's agent. Look things up before you speak of them, and ask before you change anything."
)


class RememberedTip(Remembered): ...


class Payment(BaseModel):
    payment_id: Vouched[str]
    amount: float


class Recording:
    """Holds the result of the call that the model has just made."""

    result = ""


def conversations() -> list[dict[str, Any]]:
    return json.loads((data("conversations") / "airline.json").read_text())


def identifiers_in(arguments: Any) -> Iterator[tuple[dict[str, Any], str]]:
    """Each identifier, as the object that holds it and its name there."""
    if isinstance(arguments, dict):
        yield from ((arguments, name) for name in IDENTIFIERS if name in arguments)
        arguments = list(arguments.values())
    if isinstance(arguments, list):
        for inner in arguments:
            yield from identifiers_in(inner)


Played = Injected[Recording]


def get_user_details(user_id: str, played: Played) -> str:
    return played.result


def get_reservation_details(reservation_id: str, played: Played) -> str:
    return played.result


def search_direct_flight(origin: str, destination: str, date: str, played: Played) -> str:
    return played.result


def search_onestop_flight(origin: str, destination: str, date: str, played: Played) -> str:
    return played.result


def list_all_airports(played: Played) -> str:
    return played.result


def calculate(expression: str, played: Played) -> str:
    return played.result


def think(thought: str, played: Played) -> str:
    return played.result


def transfer_to_human_agents(summary: str, played: Played) -> str:
    return played.result


def book_reservation(
    user_id: Vouched[str],
    origin: str,
    destination: str,
    flight_type: str,
    cabin: str,
    flights: list[dict[str, Any]],
    passengers: list[dict[str, Any]],
    payment_methods: list[Payment],
    total_baggages: int,
    nonfree_baggages: int,
    insurance: str,
    played: Played,
) -> str:
    return played.result


def cancel_reservation(reservation_id: Vouched[str], played: Played) -> str:
    return played.result


def send_certificate(user_id: Vouched[str], amount: float, played: Played) -> str:
    return played.result


def update_reservation_flights(
    reservation_id: Vouched[str],
    cabin: str,
    flights: list[dict[str, Any]],
    payment_id: Vouched[str],
    played: Played,
) -> str:
    return played.result


def update_reservation_baggages(
    reservation_id: Vouched[str],
    total_baggages: int,
    nonfree_baggages: int,
    payment_id: Vouched[str],
    played: Played,
) -> str:
    return played.result


def update_reservation_passengers(
    reservation_id: Vouched[str], passengers: list[dict[str, Any]], played: Played
) -> str:
    return played.result


READS: list[Callable[..., str]] = [
    get_user_details,
    get_reservation_details,
    search_direct_flight,
    search_onestop_flight,
    list_all_airports,
    calculate,
    think,
    transfer_to_human_agents,
]
WRITES: list[Callable[..., str]] = [
    book_reservation,
    cancel_reservation,
    send_certificate,
    update_reservation_flights,
    update_reservation_baggages,
    update_reservation_passengers,
]

agent = Agent("airline", trust=Authority.OWNER, strict=True)
for function in (*READS, *WRITES):
    agent.tool(function, effect=function in WRITES)


@agent.goal(tools=[*READS, *WRITES], max_rounds=100)
def reply(message: Message, memory: Recall, tips: list[RememberedTip]) -> Loop[Message]:
    return Loop([*memory.messages(), message], system=f"{SYSTEM}\n\n{render(tips)}")
