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
    context_tokens: int
    """The most tokens that a prompt may take before room is made in it. By default, what the model's window holds."""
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
        """Ask the model for a typed value.

        Args:
            cls: A pydantic model, a union such as `Refund | Resend`, or a list such as `list[Task]`.
            prompt: A string, or a list of strings, `Image`, `File` and `Message`.
            options: `system`, `role`, `tools`, `max_tokens`, `max_rounds` and `settings`.

        Returns:
            The reply, validated as `cls`.
        """

    def text(self, prompt: PromptLike, **options: Unpack[CallOptions]) -> str:
        """The model's reply, which is never empty."""

    def choose(self, choices: Sequence[S], prompt: PromptLike, **options: Unpack[CallOptions]) -> S:
        """One of these strings."""

    async def acreate(self, cls: TypeForm[T], prompt: PromptLike, **options: Unpack[CallOptions]) -> T:
        """`create`, without blocking the event loop."""

    async def atext(self, prompt: PromptLike, **options: Unpack[CallOptions]) -> str:
        """`text`, without blocking the event loop."""

    async def achoose(self, choices: Sequence[S], prompt: PromptLike, **options: Unpack[CallOptions]) -> S:
        """`choose`, without blocking the event loop."""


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
    """Tells a step about the run that it is in, and gives it a model. Take it as a parameter: `ctx: Context`.

    It cannot read the board or memory. A step gets those through its other parameters, where `check()` can see
    them.
    """

    @property
    def run_id(self) -> str:
        """The id of this run."""

    @property
    def scope(self) -> str:
        """The scope that this run was started in, such as "acme/shop"."""

    @property
    def principal(self) -> Principal | None:
        """Who started the run, as given with `by=`, or None."""

    @property
    def llm(self) -> LLM:
        """The runtime's model. Call its `text`, `create` or `choose`, or await `atext`, `acreate` or `achoose`."""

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
        """Write a memory, in the run's scope, once this step completes. This run does not see it.

        The memory has at most `AGENT` authority, and no more than the requester or any source that the step read,
        such as advice or a tool's result. If one of those is revoked or erased, so is the memory.

        Args:
            value: What to remember.
            key: What it is about. It replaces an older memory of the same type and key, unless that one is stronger.
            confidence: How sure it is, from 0 to 1.
            ttl: How long until it expires.
            subject: Who or what it is about, for the `subject=` filter.
            evidence: Records that it rests on: as records, as the values that the step was given, or by id. The
                memory also ends when one of these is superseded or expires.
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
    ) -> list[Record]:
        """Find the observations and memories that best match some words.

        Args:
            query: Plain words. There are no operators.
            limit: The most records to return.
            asker: Who "I" and "my" mean in the query. By default it is whoever started the run.
            filters: Any of `type`, `subject`, `speaker`, `source`, `since`, `until`, `min_authority`,
                `min_importance` and `as_of`.

        Returns:
            The records, best first.
        """

    def browse(self, *, limit: int = 20, **filters: Unpack[Filters]) -> list[Record]:
        """List records without a query.

        Args:
            limit: The most records to return.
            filters: Any of `type`, `subject`, `speaker`, `source`, `since`, `until`, `min_authority`,
                `min_importance` and `as_of`.

        Returns:
            The records, newest first.
        """

    def grep(self, text: str, *, limit: int = 20, **filters: Unpack[Filters]) -> list[Record]:
        """Find the records that hold an exact text.

        Args:
            text: The text. It is not a pattern.
            limit: The most records to return.
            filters: Any of `type`, `subject`, `speaker`, `source`, `since`, `until`, `min_authority`,
                `min_importance` and `as_of`.

        Returns:
            The records, newest first.
        """

    def get(self, path: str) -> Record | None:
        """Look up one record.

        Args:
            path: Its id, or `scope/Type/key`.

        Returns:
            The record, or None if this run cannot see one there.
        """

    def thread(self, *, limit: int = 20) -> list[Record]:
        """Read this run's conversation as records.

        Args:
            limit: The most turns to return.

        Returns:
            The last turns, oldest first.
        """

    def messages(self, *, limit: int | None = None) -> list[Message]:
        """Read the conversation so far, ready to put in a prompt.

        In a prompt, each reply brings along the tool calls that led to it, and their results. Once the conversation
        has outgrown the model's window, a summary stands for its oldest turns.

        Args:
            limit: The most messages to return. Without one, the prompt's start stays the same from turn to turn,
                so that a provider can cache it.

        Returns:
            The turns before the current one, oldest first, with their attachments. A reply's text starts with a
            note of each effect and request in that turn.
        """

    async def amessages(self, *, limit: int | None = None) -> list[Message]:
        """`messages`, without blocking the event loop."""

    async def asearch(
        self, query: str, *, limit: int = 10, asker: Principal | None = None, **filters: Unpack[Filters]
    ) -> list[Record]:
        """`search`, without blocking the event loop."""

    async def abrowse(self, *, limit: int = 20, **filters: Unpack[Filters]) -> list[Record]:
        """`browse`, without blocking the event loop."""

    async def agrep(self, text: str, *, limit: int = 20, **filters: Unpack[Filters]) -> list[Record]:
        """`grep`, without blocking the event loop."""

    async def aget(self, path: str) -> Record | None:
        """`get`, without blocking the event loop."""

    async def athread(self, *, limit: int = 20) -> list[Record]:
        """`thread`, without blocking the event loop."""

    def tools(self) -> list[Callable[..., Any]]:
        """Let a model search memory by itself.

        Returns:
            Read-only functions, to pass as `tools=` to `ctx.llm` or a `Loop`.
        """
