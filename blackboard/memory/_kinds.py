"""The kinds of memory that come ready made. They pass through the gate like any other."""

from pydantic import BaseModel

from ..board import Remembered


class Episode(Remembered):
    """What one run did. It is returned only when this type is asked for."""

    run_id: str
    agent: str
    status: str
    actions: list[str]


class Decision(Remembered):
    """Something that was decided. `statement` says what, and `reason` says why."""

    reason: str


class Preference(Remembered):
    """One line of a profile. Remember it under a `key`; a narrower scope then overrides it."""

    value: str


class Skill(Remembered):
    """`statement` is the catalog line, and `body` the instructions."""

    name: str
    body: str


class Summary(Remembered):
    """Its evidence is what it summarises."""


class Conversation(BaseModel):
    """The requesting person's own turns in the run's thread, oldest first."""

    turns: list[str]
