"""The kinds of memory that come ready made. They pass through the gate like any other."""

from typing import ClassVar

from pydantic import Field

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


class Fact(Remembered):
    """Something lasting about the person who speaks, such as a taste, a need, a habit or an address."""


class Preference(Remembered):
    """One line of a profile. Remember it under a `key`; a narrower scope then overrides it."""

    value: str


class Skill(Remembered):
    """`statement` is the catalog line, and `body` the instructions."""

    name: str
    body: str


class Summary(Remembered):
    """Its evidence is what it summarises."""


class Prohibition(Remembered):
    """A rule that refuses calls, with no promotion or guard of your own. Give one with `rt.memory.forbid`.

    If its giver is a `MEMBER` or better, it binds every run in its scope. Otherwise it binds only their own runs.

    Attributes:
        statement: The rule in its giver's words. A refusal quotes it.
        tool: The name of a tool or of an effect action, or a glob such as "delete_*".
        where: By an argument's name, a glob that it must match. With none, every call is refused.
    """

    __prohibits__: ClassVar[bool] = True

    tool: str = Field(min_length=1)
    where: dict[str, str] = Field(default_factory=dict)
