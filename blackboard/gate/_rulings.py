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
    marked: Sequence["MarkedValue"] = ()


@dataclass(frozen=True)
class MarkedValue:
    """One `Vouched` value of a call.

    Attributes:
        argument: Where it is, such as "to" or "payment.account".
        value: The value.
        vouched: Whether a trusted source names it.
        found_in: That source, in words. If there is none, the weak source that names it, or nothing.
        source: The id of that record or grant, if it has one.
        echoed: A trusted tool returned it, but only after the model had passed it to a tool.
        denied: A person has said no to a call with it, so the requester's own words no longer vouch for it.
    """

    argument: str
    value: str
    vouched: bool
    found_in: str = ""
    source: str | None = None
    echoed: bool = False
    denied: bool = False

    def __str__(self) -> str:
        if self.vouched:
            return f"{self.value!r} ({self.argument}) is vouched for by {self.found_in}."
        where = f" It came from {self.found_in}." if self.found_in else ""
        if self.denied:
            return f"Someone said no to {self.value!r} ({self.argument}) earlier in this conversation.{where}"
        if self.echoed:
            return (
                f"A trusted tool returned {self.value!r} ({self.argument}) only after the model had given it to a "
                f"tool, so that may be an echo.{where}"
            )
        return f"No trusted source names {self.value!r} ({self.argument}).{where}"


@dataclass(frozen=True)
class Prohibited:
    rule: str
    giver: str
    statement: str


@dataclass(frozen=True)
class Doubted:
    """A rule that was never lifted, and is not in force either."""

    rule: str
    statement: str
    why: str
    role: str | None = None


@dataclass(frozen=True)
class Unlearned:
    """A message of the thread that may hold a rule. Learning from it has failed."""

    message: str
    speaker: str
    quote: str
    is_the_requesters: bool


@dataclass(frozen=True)
class ErasedCalls:
    """A guard read `ctx.calls`, from which an erasure has taken some."""

    guard: str


@dataclass(frozen=True)
class EarlierNo:
    """A person denied another request, in this run or its thread, and has not said yes to one since."""

    request: str
    call: str
    """The name and the arguments."""
    who: Who
    by: str | None
    text: str
    to_this_call: bool = False
    by_requester: bool = False


ABANDONED = "abandoned"
"""The state of a call that has no result, no request, and no process that could record either."""


@dataclass(frozen=True)
class Repeated:
    """An equal call in the thread waits for a person, or may have happened."""

    state: str
    request: str | None


@dataclass(frozen=True)
class Objection:
    """A rerun kept this step's effect, which today's gate would refuse, or would first put to `who`."""

    step: str
    who: Who | None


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
    """Nobody would have been asked, were it not for weak memory or an earlier call."""


Reason: TypeAlias = (
    RuleSaid
    | UnderFloor
    | Gaps
    | InDoubt
    | RevokedBefore
    | Disputed
    | SaidNo
    | Prohibited
    | Doubted
    | Unlearned
    | ErasedCalls
    | EarlierNo
    | Repeated
    | Objection
)


@dataclass(frozen=True)
class StandingOffer:
    """What a yes would also cover if the approver said "always"."""

    key: str
    text: str
    ttl: float | None = None
    sources: Sequence[str] = ()
    """For a floor, the keys of the sources that it would cover. A guard's offer has none."""
    role: str | None = None
    """For a floor, the role that its `ask=` names."""


@dataclass(frozen=True)
class Ask:
    """One yes that is needed."""

    who: Who
    question: str = ""
    timeout: float | None = None
    forced: bool = False
    """Only weak memory or an earlier call makes it ask. A no then ends the run, and opens no other route."""
    about: Sequence[str] = ()
    """The memories that it tells the person of. A yes does not cover others."""
    mark: str = ""
    """For a call: equal for two asks if a yes to one answers the other."""
    covers: Sequence[str] = ()
    """The marks of other asks that a yes answers too."""
    shows: Sequence[str] = ()
    """A key for each reason that the person is given. A yes does not cover other reasons."""
    or_requester: bool = False
    """The person who asked for the run may answer too."""
    offers: Sequence[StandingOffer] = ()
    nos: Sequence[str] = ()
    """The denied requests that it tells of. A yes settles them."""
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
    rests_on: Sequence[str] = ()
    """The grants of other yeses that spared it a request."""

    @property
    def said_no(self) -> SaidNo | None:
        return next((reason for reason in self.reasons if isinstance(reason, SaidNo)), None)

    @property
    def unanswered(self) -> Ask:
        """For an escalation: whom to ask next."""
        return next(ask for ask in self.asks if ask.grant is None)
