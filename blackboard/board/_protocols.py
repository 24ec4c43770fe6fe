"""What a step is handed. The runtime supplies the real ones, and `blackboard.testing` the doubles."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta
from typing import Any, Generic, Literal, Protocol, TypeAlias, TypedDict, TypeVar, Unpack

from typing_extensions import TypeForm

from ._messages import Message, PromptLike
from ._people import Authority, Principal
from ._records import Record
from ._values import EffectCall, Remembered

T = TypeVar("T")
S = TypeVar("S", bound=str)


Reasoning: TypeAlias = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]


class Settings(TypedDict, total=False):
    """How a model is to answer. In a call, None takes away the `Model`'s own setting."""

    temperature: float | None
    """From 0 to 2. Lower makes replies more alike."""
    reasoning: Reasoning | None
    """How hard it thinks before it answers."""
    cache: bool | Literal["5m", "1h"] | None
    """Whether to ask for the prompt to be cached, where the provider must be asked; or for how long."""
    extra: dict[str, Any] | None
    """Added to the request as it is."""


class CallOptions(TypedDict, total=False):
    system: str
    """Instructions that stand apart from the conversation."""
    role: str
    """Which of the runtime's models to use."""
    tools: Sequence[Callable[..., Any]]
    """Typed functions that the model may call. They must not change anything."""
    max_tokens: int
    """The limit on each reply, thinking included."""
    max_rounds: int
    """How many replies may call tools. The default is 8."""
    settings: Settings


class LLM(Protocol):
    """Model calls. A model sees the prompt, the system text and its tools' results, and nothing else.

    A prompt is a string, or a list of strings, `Image`, `File` and `Message`. Each method has an async twin.

    Raises:
        InputError: The model cannot take a part or a setting. Nothing was sent.
        ModelError: There is no usable answer. Its subclasses say that it was cut off, refused or invalid.
    """

    @property
    def available(self) -> bool:
        """Whether a model is configured."""

    def create(self, cls: TypeForm[T], prompt: PromptLike, **options: Unpack[CallOptions]) -> T:
        """A value of `cls`: a pydantic model, a union such as `Refund | Resend`, or a list such as `list[Task]`."""

    def text(self, prompt: PromptLike, **options: Unpack[CallOptions]) -> str:
        """The model's reply, which is never empty."""

    def choose(self, choices: Sequence[S], prompt: PromptLike, **options: Unpack[CallOptions]) -> S:
        """One of these strings."""

    async def acreate(self, cls: TypeForm[T], prompt: PromptLike, **options: Unpack[CallOptions]) -> T: ...
    async def atext(self, prompt: PromptLike, **options: Unpack[CallOptions]) -> str: ...
    async def achoose(
        self, choices: Sequence[S], prompt: PromptLike, **options: Unpack[CallOptions]
    ) -> S: ...


class Loop(Generic[T]):
    """Return one from a step that declares `-> Loop[T]`, and the runtime has a model make a `T` with the step's tools.

    `Loop[Message]` makes a plain reply. Every reply and tool call is journalled, so none is made twice.

    Args:
        prompt: A string, or a list of strings, `Image`, `File` and `Message`.
        options: As for `ctx.llm.create`. `tools=` here adds read-only functions to the step's declared tools.
    """

    def __init__(self, prompt: PromptLike, **options: Unpack[CallOptions]) -> None:
        self.prompt = prompt
        self.options = options

    def __repr__(self) -> str:
        return (
            f"Loop({self.prompt!r}{''.join(f', {name}={value!r}' for name, value in self.options.items())})"
        )


class Context(Protocol):
    """The run that a step is in. It cannot read the board or memory."""

    @property
    def run_id(self) -> str: ...
    @property
    def scope(self) -> str: ...
    @property
    def principal(self) -> Principal | None: ...
    @property
    def llm(self) -> LLM: ...
    @property
    def idempotency_key(self) -> str:
        """The same on every attempt at this step, in every process."""

    @property
    def now(self) -> datetime:
        """The runtime's clock."""

    @property
    def cancelled(self) -> bool:
        """True once nobody wants the result. A long sync step should look: a thread cannot be killed."""

    @property
    def calls(self) -> Sequence[EffectCall]:
        """For a guard: the other effect calls that the run and its thread have performed or are waiting on."""

    def remember(
        self,
        value: Remembered,
        *,
        key: str | None = None,
        confidence: float = 1.0,
        ttl: timedelta | None = None,
        subject: str | None = None,
        evidence: Iterable[Record | Remembered | str] = (),
    ) -> None:
        """Write a memory when this step completes.

        It has no more authority than `AGENT`, or than any advice or conversation turn behind the step. If one of
        those is revoked or erased, the memory is too.

        `evidence` cites records that the memory rests on: as records, as the values that the step was given, or
        by id. The memory also ends when one of those is superseded or expires, which mere advice does not cause.
        """


class Filters(TypedDict, total=False):
    """They apply before ranking."""

    type: type[Remembered] | str
    subject: str
    speaker: str
    source: str
    since: datetime
    until: datetime
    min_authority: Authority
    min_importance: float
    as_of: datetime


class Recall(Protocol):
    """Advice that an action pulls, from the scopes that its run can see.

    An `async def` step uses the twins whose names start with `a`, which do not block the event loop.
    """

    def search(
        self, query: str, *, limit: int = 10, asker: Principal | None = None, **filters: Unpack[Filters]
    ) -> list[Record]: ...
    def browse(self, *, limit: int = 20, **filters: Unpack[Filters]) -> list[Record]: ...
    def grep(self, text: str, *, limit: int = 20, **filters: Unpack[Filters]) -> list[Record]: ...
    def get(self, path: str) -> Record | None: ...
    def thread(self, *, limit: int = 20) -> list[Record]:
        """The last turns of this run's conversation, oldest first."""

    def messages(self, *, limit: int = 50) -> list[Message]:
        """The same before this turn, ready for a prompt: both roles, attachments, and notes of effects and requests."""

    async def amessages(self, *, limit: int = 50) -> list[Message]: ...
    async def asearch(
        self, query: str, *, limit: int = 10, asker: Principal | None = None, **filters: Unpack[Filters]
    ) -> list[Record]: ...
    async def abrowse(self, *, limit: int = 20, **filters: Unpack[Filters]) -> list[Record]: ...
    async def agrep(self, text: str, *, limit: int = 20, **filters: Unpack[Filters]) -> list[Record]: ...
    async def aget(self, path: str) -> Record | None: ...
    async def athread(self, *, limit: int = 20) -> list[Record]: ...
    def tools(self) -> list[Callable[..., Any]]:
        """Read-only tools for `ctx.llm`."""
