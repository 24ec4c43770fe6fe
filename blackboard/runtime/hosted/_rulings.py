"""What a host proposes, and what the gate says of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from ... import gate

Outcome = Literal["allowed", "rejected", "escalated", "performed"]


@dataclass(frozen=True)
class Ruling:
    """What the gate says about a call that another framework's model has made.

    Attributes:
        outcome: "allowed": run it now, and record its result. "rejected": tell the model the reason. "escalated":
            a person must answer, and you then propose it again. "performed": it has run already.
        reason: Why it was rejected or escalated.
        request: What a person must answer, if it was escalated.
        arguments: Those to use. They have their defaults, and any changes that an approver made.
        changed: The arguments that an approver changed. Tell the model of them.
        result: If it was performed, what it returned, as text or JSON data.
    """

    outcome: Outcome
    reason: str = ""
    request: gate.Request | None = None
    arguments: Mapping[str, Any] = field(default_factory=dict)
    changed: Mapping[str, Any] = field(default_factory=dict)
    result: Any = None


@dataclass(frozen=True)
class Proposal:
    call_id: str
    name: str
    arguments: Mapping[str, Any]
    read_only: bool
    saw: int | None = None
    """How many rows the journal had when the model made it, if fewer than now."""
    waits: bool = False
    """An effect waits for the one that the host is running, and is not rejected for that."""


class Busy(Exception):
    """Try again once another errand has been done."""
