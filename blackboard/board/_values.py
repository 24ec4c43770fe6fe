"""The kinds of value that the gate treats specially."""

from dataclasses import KW_ONLY, dataclass
from datetime import datetime, timedelta
from typing import Any, ClassVar, Generic, Literal, TypeAlias, cast

from pydantic import BaseModel, ConfigDict, PrivateAttr
from typing_extensions import TypeVar

from ._errors import DefinitionError
from ._inputs import seconds, validate_count, validate_label, validate_text
from ._people import Authority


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
    """Something memory holds. It can advise an action, and never meets a precondition.

    Set `__identity__ = ("iban",)` on a subclass to name the fields by which claims under one key agree, whatever their
    wording. Claims that agree do not supersede or dispute each other, and count towards `provenance.independent`.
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
        return self._provenance

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and self.__dict__ == other.__dict__


class Approved(BaseModel):
    """Something a promotion granted. The board takes one from the gate alone."""

    model_config = ConfigDict(defer_build=True)


A_co = TypeVar("A_co", bound=Approved, covariant=True, default=Any)
T = TypeVar("T")


@dataclass(frozen=True)
class Promote(Generic[A_co]):
    """Grant `value` for this run."""

    value: A_co
    reason: str = ""

    def __post_init__(self) -> None:
        validate_text(self.reason, "A reason")


@dataclass(frozen=True)
class Allow:
    """A guard lets this call go ahead, if every other guard on it does too. `why` shows the reason."""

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
    """Grant nothing from this memory; or from a guard, refuse this call. In a loop the model reads the reason."""

    reason: str = ""

    def __post_init__(self) -> None:
        validate_text(self.reason, "A reason")


@dataclass(frozen=True)
class Escalate(Generic[A_co]):
    """Ask people with the role `to`. With `ttl` their yes stands; with `timeout` silence is a no.

    A promotion gives the value that it would grant. A guard gives none, `Escalate(to="lead")`, and no `ttl`: the
    person is asked about that one call.
    """

    value: A_co = cast(Any, None)  # noqa: RUF009
    to: str = ""
    _: KW_ONLY
    reason: str = ""
    ttl: timedelta | float | None = None
    timeout: timedelta | float | None = None
    quorum: int = 1
    not_speaker: bool = False

    def __post_init__(self) -> None:
        validate_label(self.to, "Escalate's to=")
        validate_text(self.reason, "A reason")
        seconds(self.ttl, "Escalate's ttl=")
        seconds(self.timeout, "Escalate's timeout=")
        validate_count(self.quorum, "Escalate's quorum=")


Verdict: TypeAlias = Promote[A_co] | Reject | Escalate[A_co]


@dataclass(frozen=True)
class Wait(Generic[T]):
    """Park the run until `rt.send` delivers a `T`. Past `timeout` the action has failed."""

    question: str
    _: KW_ONLY
    timeout: timedelta | float | None = None
    to: str | None = None

    def __post_init__(self) -> None:
        validate_text(self.question, "A question")
        seconds(self.timeout, "Wait's timeout=")
        if self.to is not None:
            validate_label(self.to, "Wait's to=")


class Denied(BaseModel, Generic[T]):
    """A person said no to the step that would have made a `T`. `by` is None when nobody answered in time."""

    model_config = ConfigDict(defer_build=True)

    step: str
    by: str | None
    reason: str
