"""What the gate decides about a call or a candidate, with its reasons as data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from ..board import Authority
from ._sources import Source


class Who(NamedTuple):
    """The people whose yes is needed."""

    role: str | None
    min_authority: int = int(Authority.MEMBER)
    quorum: int = 1
    not_speaker: bool = False

    def and_also(self, other: "Who") -> "Who":
        """For two demands on one role: the stricter of each term."""
        return Who(
            self.role,
            max(self.min_authority, other.min_authority),
            max(self.quorum, other.quorum),
            self.not_speaker or other.not_speaker,
        )

    def satisfies(self, wanted: "Who") -> bool:
        """Whether a yes from these people is at least as much as a yes from the wanted ones."""
        return wanted.role in (None, self.role) and self.and_also(wanted) == self

    def __str__(self) -> str:
        people = self.role or f"those with {Authority(self.min_authority).name} authority"
        return f"{self.quorum} of {people}{' other than the speaker' * self.not_speaker}"


@dataclass(frozen=True)
class RuleSaid:
    """A guard's or a promotion's own words."""

    rule: str
    text: str


@dataclass(frozen=True)
class UnderFloor:
    rule: str
    floor: Authority
    sources: Sequence[Source]


@dataclass(frozen=True)
class Gaps:
    """Memories that may belong in a set that a guard took, each with why it was left out."""

    memories: Mapping[str, str]


@dataclass(frozen=True)
class InDoubt:
    """A weaker record, the `cause`, gives reason to look at the memory again."""

    cause: str
    text: str


@dataclass(frozen=True)
class RevokedBefore:
    """A person revoked an earlier grant that this rule made from the same words."""


@dataclass(frozen=True)
class Disputed:
    claims: Sequence[str]


@dataclass(frozen=True)
class SaidNo:
    """A person denied the request. If `by` is None, nobody answered in time."""

    by: str | None
    text: str
    forced: bool
    """Nobody would have been asked, were it not for weak memory."""


Reason: TypeAlias = RuleSaid | UnderFloor | Gaps | InDoubt | RevokedBefore | Disputed | SaidNo


@dataclass(frozen=True)
class Ask:
    """One yes that is needed."""

    who: Who
    question: str = ""
    timeout: float | None = None
    forced: bool = False
    """Nobody would be asked, were it not for weak memory. A no then ends the run, and opens no other route."""
    about: Sequence[str] = ()
    """The memories that it tells the person of. A yes does not cover others."""
    mark: str = ""
    """For a call: equal for two asks if a yes to one answers the other."""
    covers: Sequence[str] = ()
    """The marks of other asks that a yes answers too."""
    shows: Sequence[str] = ()
    """A key for each reason that the person is given. A yes does not cover other reasons."""
    request: str | None = None
    """The request that asks it, if one is open or was approved."""
    grant: str | None = None
    """The yes, if it has been given."""


@dataclass(frozen=True)
class Ruling:
    outcome: Literal["allowed", "rejected", "escalated"]
    reason: str = ""
    """The reasons in words, for a person or a model. Code reads `reasons` instead."""
    reasons: Sequence[Reason] = ()
    asks: Sequence[Ask] = ()
    """Each yes that it takes, whether or not that has been given."""

    @property
    def said_no(self) -> SaidNo | None:
        return next((reason for reason in self.reasons if isinstance(reason, SaidNo)), None)

    @property
    def unanswered(self) -> Ask:
        """For an escalation: whom to ask next."""
        return next(ask for ask in self.asks if ask.grant is None)
