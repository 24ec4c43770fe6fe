"""What one guard said about one call."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..actions import GuardSpec
from ..board import Allow, Escalate, Reject, digest, printable, seconds
from ._rulings import StandingOffer, Who

_NUMBER = re.compile(r"\d[\d.,]*")
_CLOCK_TIME = re.compile(r"\d\d?:\d\d(:\d\d(\.\d+)?)?")


@dataclass(frozen=True)
class GuardVerdict:
    guard: str
    verdict: Allow | Reject | Escalate[Any]
    ask: str | None = None
    """The role to ask about a call that it allows."""
    code: str = ""
    gaps: Mapping[str, str] = field(default_factory=dict)
    """The memories that its promotions could not judge, each with why."""
    worded_by_a_model: bool = False
    missed_calls: bool = False
    """It read `ctx.calls`, from which an erasure has taken some."""

    @property
    def key(self) -> str:
        """Stands for its reason, without the parts that would differ each time that the guard runs.

        Up to the colon, it is the same whatever numbers the reason has.
        """
        words = "" if self.worded_by_a_model else _CLOCK_TIME.sub("", self.verdict.reason)
        return f"{digest(self.guard, _NUMBER.sub('', words))[:12]}:{digest(words)[:8]}"

    @property
    def who(self) -> Who | None:
        if isinstance(self.verdict, Escalate):
            return Who(self.verdict.to, quorum=self.verdict.quorum, not_speaker=self.verdict.not_speaker)
        return None

    @property
    def offer(self) -> StandingOffer | None:
        if not isinstance(self.verdict, Escalate) or self.verdict.covers is None:
            return None
        key = digest(self.guard, self.code, self.verdict.covers, self.who)[:32]
        return StandingOffer(key, self.verdict.covers, seconds(self.verdict.ttl, "ttl="))


def guard_verdict(guard: GuardSpec, returned: object) -> GuardVerdict:
    """`returned` is what the guard returned or raised."""
    return GuardVerdict(guard.name, _checked(returned), guard.ask, guard.code)


def _checked(returned: object) -> Allow | Reject | Escalate[Any]:
    """Only `Allow`, or an `Escalate` with no value, lets a call go on. An error or any other result refuses it."""
    if isinstance(returned, BaseException):
        return Reject(printable(f"its guard raised {returned!r}"[:2000]))
    if isinstance(returned, Escalate) and returned.value is not None:
        return Reject("its guard escalated with a value, which only a promotion can")
    if isinstance(returned, Escalate) and returned.ttl is not None and returned.covers is None:
        return Reject("its guard escalated with a ttl, and no covers= to say what a standing yes is for")
    if isinstance(returned, Allow | Reject | Escalate):
        return returned
    return Reject(f"its guard returned a {type(returned).__name__} instead of Allow, Reject or Escalate")


def confirm_verdicts(asks: Escalate[Any] | None) -> list[GuardVerdict]:
    """`confirm=` is a built-in guard that always escalates."""
    return [GuardVerdict("confirm=", asks)] if asks else []
