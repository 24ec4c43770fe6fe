"""What a run's state keeps about an open step, an effect, a grant and a result."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ...board import Entry
from .._calls import idempotency_key
from . import rows


@dataclass
class OpenStep:
    """A step that has left rows in the journal and has not ended. It is taken up before any other."""

    row: rows.Opened
    request: rows.Asked | None = None
    """What it waits for, unless that is word of an effect's outcome."""
    code: str | None = None
    """The fingerprint of the code that asked it, or was last found to agree with it."""
    confirmed: rows.Confirmed | None = None
    verdicts: list[rows.Judged] = field(default_factory=list)
    outcome_unknown: set[int] = field(default_factory=set)
    """The items whose effect began and has no known outcome. A step that does not fan out is item 0."""
    outcome_requests: dict[int, rows.Asked] = field(default_factory=dict)
    items: dict[int, rows.Item] = field(default_factory=dict)
    rounds: list[rows.Round] = field(default_factory=list)
    call_requests: dict[int, list[rows.CallAsked]] = field(default_factory=dict)
    """By item, what the gate has asked about a call."""
    reconsidered: dict[int, rows.Reconsidered] = field(default_factory=dict)
    transcript: list[rows.LoopStarted | rows.Replied | rows.TranscriptCut | rows.Round] = field(
        default_factory=list
    )
    """Of the loop that is under way. The results of its calls are in `results`."""
    results: dict[int, rows.ToolResult] = field(default_factory=dict)
    calls_made: int = 0
    restarts: int = 0
    performed: int = 0
    """How many of its tools' effects have happened."""
    read: dict[str, Sequence[float]] = field(default_factory=dict)
    """What its loops and their tools have read."""

    @property
    def has_acted(self) -> bool:
        return bool(self.performed or (self.calls_made and self.outcome_unknown))

    @property
    def pins(self) -> dict[str, Any]:
        """By fact or memory id, the inputs that a person was shown otherwise than they are stored."""
        asked = (row.content for item in sorted(self.call_requests) for row in self.call_requests[item])
        return {key: value for content in asked if content for key, value in content.get("pins", {}).items()}

    @property
    def items_done(self) -> int:
        return sum(not row.skipped for row in self.items.values())

    def counted_others(self, memory: str | None) -> bool:
        """Whether its rule was given that memory with other claims counted as agreeing."""
        return any(row.agreeing for row in self.verdicts if row.memory == memory)


@dataclass
class Effect:
    """An effect that began, and that has happened or may have."""

    began: rows.Began
    performed: bool = False

    @cached_property
    def key(self) -> str:
        return idempotency_key(self.began.node, self.began.item)


@dataclass
class Granted:
    """How a step came by a grant, for judging it again."""

    done: rows.Done
    asked: rows.Asked | None = None
    memory: str | None = None
    code: str | None = None
    judged_at: float = 0
    counted_others: bool = False
    confirmation: str | None = None
    """For an action with `confirm=`, the request that a person approved."""
    children: Sequence[str] = ()
    """For a delegate, its runs. One of them came by the grant."""


@dataclass(frozen=True)
class Made:
    row: rows.Done
    entries: list[Entry]
    grants: int
