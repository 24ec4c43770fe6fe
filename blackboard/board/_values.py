"""The kinds of value that the gate treats specially."""

from dataclasses import KW_ONLY, dataclass
from datetime import datetime, timedelta
from typing import Any, ClassVar, Generic, Literal, TypeAlias, cast

from pydantic import BaseModel, ConfigDict, PrivateAttr
from typing_extensions import TypeVar

from ._errors import DefinitionError, InputError
from ._people import Authority
from ._types import is_model
from ._validation import seconds, validate_count, validate_label, validate_text, wake_time


@dataclass(frozen=True)
class Provenance:
    """Where a memory came from. A value that did not come from the store has a blank, untrusted one."""

    id: str = ""
    evidence: tuple[str, ...] = ()
    speakers: tuple[str, ...] = ()
    authority: Authority = Authority.UNTRUSTED
    confidence: float = 0.0
    scope: str = ""
    expiry: datetime | None = None
    at: datetime | None = None
    sources: tuple[str, ...] = ()
    roles: frozenset[str] = frozenset()
    """The roles that every speaker held."""
    independent: int = 0
    """How many times it was claimed with no speaker or source in common. See `Remembered.__identity__`."""
    quote: str | None = None
    """For a memory that a model extracted: the words of its evidence that it pointed to."""
    agreeing: tuple[str, ...] = ()
    """The ids of the other memories under its key that `independent` counted."""


class Remembered(BaseModel):
    """The base class for anything that memory holds. Subclass it, and add your own fields.

    An action reads such values as advice, with `tips: list[RememberedX]`. To let one decide what runs, write a
    promotion that turns it into an `Approved` value.

    Set `__identity__ = ("iban",)` on a subclass to name the fields by which claims under one key agree, whatever
    their wording. Claims that agree do not supersede or dispute each other, and count towards
    `provenance.independent`.

    Attributes:
        statement: The claim, in words. This is what search matches and what a person is shown.
    """

    model_config = ConfigDict(defer_build=True)
    __identity__: ClassVar[tuple[str, ...]] = ()

    statement: str
    _provenance: Provenance = PrivateAttr(default=Provenance())

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        names: object = cls.__identity__
        if not isinstance(names, tuple | list) or not all(name in cls.model_fields for name in names):
            raise DefinitionError(
                f"{cls.__name__}.__identity__ is {names!r}. Give a tuple of its fields' names, such as "
                f"({list(cls.model_fields)[-1]!r},)."
            )

    @property
    def provenance(self) -> Provenance:
        """Who said it, where, when and with what authority. Only the store can fill this in."""
        return self._provenance

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and self.__dict__ == other.__dict__


def kinds_to_learn(kinds: object, what: str) -> tuple[type[Remembered], ...]:
    if not isinstance(kinds, list | tuple) or not all(is_model(kind, Remembered) for kind in kinds):
        raise InputError(
            f"{what} takes a list of Remembered classes, such as [Fact], and was given {kinds!r}."
        )
    distinct = tuple(dict.fromkeys(kinds))
    if len({kind.__name__ for kind in distinct}) < len(distinct):
        raise InputError(f"{what} has two classes of one name, which a model cannot tell apart. Rename one.")
    return distinct


class Approved(BaseModel):
    """The base class for a value that a promotion grants. Subclass it, and add your own fields.

    An action that takes one can run only once a promotion has granted it. It cannot be a run's input or an
    action's result.
    """

    model_config = ConfigDict(defer_build=True)


A_co = TypeVar("A_co", bound=Approved, covariant=True, default=Any)
T = TypeVar("T")


@dataclass(frozen=True)
class Promote(Generic[A_co]):
    """A promotion's verdict: grant the value for this run, without asking anyone.

    Args:
        value: The `Approved` value to put on the board.
        reason: Why, for `rt.why`.
    """

    value: A_co
    reason: str = ""

    def __post_init__(self) -> None:
        validate_text(self.reason, "A reason")


@dataclass(frozen=True)
class Allow:
    """A guard's verdict: this call may go ahead, if every other guard on it agrees.

    Args:
        reason: Why, for `rt.why`.
    """

    reason: str = ""

    def __post_init__(self) -> None:
        validate_text(self.reason, "A reason")


@dataclass(frozen=True)
class EffectCall:
    """One of the calls in `ctx.calls`.

    Attributes:
        name: The tool's or the action's.
        arguments: By parameter, as JSON data: a pydantic model is a dict, and a `Decimal` a string.
        state: "performed"; "unknown" if it began and may have happened; or "waiting" for a person's approval.
        run_id: The run that made it.
    """

    name: str
    arguments: dict[str, Any]
    state: Literal["performed", "unknown", "waiting"] = "performed"
    run_id: str = ""


@dataclass(frozen=True)
class Reject:
    """A verdict of no. From a promotion, this memory grants nothing. From a guard, this call is refused.

    Args:
        reason: Why, for `rt.why`. In a tool loop the model reads it too.
    """

    reason: str = ""

    def __post_init__(self) -> None:
        validate_text(self.reason, "A reason")


@dataclass(frozen=True)
class Escalate(Generic[A_co]):
    """A verdict that asks a person. The run waits until someone answers with `rt.decide`.

    Args:
        value: The `Approved` value that a yes grants. A guard gives none, and writes `Escalate(to="lead")`.
        to: The role of those who may answer. They also need `MEMBER` authority.
        reason: The question that they see.
        ttl: For this long, a yes also covers later runs in which the same memory gives the same value. Without it, a
            yes holds for this run alone. A guard sets it only together with `covers=`.
        covers: For a guard: lets the approver say "always". That answers this guard's later escalations with the
            same text, in the same scope. Word it for the approver, as in "pytest with any arguments".
        timeout: If nobody answers within this time, that counts as a no.
        quorum: How many different people must approve. One no is enough to deny.
        not_speaker: Whoever said the memory may not approve it.
    """

    value: A_co = cast(Any, None)  # noqa: RUF009
    to: str = ""
    _: KW_ONLY
    reason: str = ""
    ttl: timedelta | float | None = None
    timeout: timedelta | float | None = None
    quorum: int = 1
    not_speaker: bool = False
    covers: str | None = None

    def __post_init__(self) -> None:
        validate_label(self.to, "Escalate's to=")
        validate_text(self.reason, "A reason")
        seconds(self.ttl, "Escalate's ttl=")
        seconds(self.timeout, "Escalate's timeout=")
        validate_count(self.quorum, "Escalate's quorum=")
        if self.covers is not None and not validate_text(self.covers, "Escalate's covers=").strip():
            raise InputError("Escalate's covers= is empty. Say in words what a standing yes would allow.")


Verdict: TypeAlias = Promote[A_co] | Reject | Escalate[A_co]
"""The return type of a promotion, as in `-> Verdict[ApprovedWaiver]`."""


@dataclass(frozen=True)
class Wait(Generic[T]):
    """Return one from an action that declares `-> Wait[T]`, and the run waits until `rt.send` delivers a `T`.

    Args:
        question: What the person is asked.
        timeout: If no value comes within this time, the action has failed.
        to: The role of those who may answer. By default that is the requester or any `MEMBER`. If the run has no
            `by=`, it is anyone.
    """

    question: str
    _: KW_ONLY
    timeout: timedelta | float | None = None
    to: str | None = None

    def __post_init__(self) -> None:
        validate_text(self.question, "A question")
        seconds(self.timeout, "Wait's timeout=")
        if self.to is not None:
            validate_label(self.to, "Wait's to=")


@dataclass(frozen=True)
class Sleep(Generic[T]):
    """Return one from an action that declares `-> Sleep[T]`, and the run goes on later, with that value.

    Meanwhile the run is `WAITING`, holds no thread, and is in nobody's inbox. A keeper or a Temporal worker wakes it.

    Args:
        value: The action's result.
        until: How long to sleep, or a `datetime`. One with no zone counts as UTC. If it has passed, the run goes on.
    """

    value: T
    until: timedelta | float | datetime

    def __post_init__(self) -> None:
        self.wakes_at(0)

    def wakes_at(self, now: float) -> float:
        """Both times are in seconds since the epoch."""
        if isinstance(self.until, datetime):
            return wake_time(self.until, "A Sleep's end")
        length = self.until.total_seconds() if isinstance(self.until, timedelta) else self.until
        if type(length) in (int, float) and length <= 0:
            return now
        if length is None:
            raise InputError("A Sleep needs a timedelta or a datetime, not None.")
        return now + (seconds(length, "A Sleep that is not until a datetime") or 0)


class Denied(BaseModel, Generic[T]):
    """Take a `Denied[T]` in an action that should run when a person says no to the step that would have made a `T`.

    It is given only if no memory prompted the request, since memory could otherwise open that route.

    Attributes:
        step: The name of the step that was denied.
        by: Who said no, or None if nobody answered in time.
        reason: The reason that they gave.
    """

    model_config = ConfigDict(defer_build=True)

    step: str
    by: str | None
    reason: str
