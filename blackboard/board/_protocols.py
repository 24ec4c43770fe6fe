"""What a step is handed. The runtime supplies the real ones, and `blackboard.testing` the doubles."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta
from typing import Any, Protocol, TypedDict, TypeVar, Unpack

from pydantic import BaseModel

from ._people import Authority, Principal
from ._records import Record
from ._values import Remembered

M = TypeVar("M", bound=BaseModel)
S = TypeVar("S", bound=str)


class CallOptions(TypedDict, total=False):
    system: str
    role: str
    tools: Sequence[Callable[..., Any]]
    max_tokens: int


class LLM(Protocol):
    """Model calls. A model sees the prompt, the system text and its tools' results, and nothing else."""

    @property
    def available(self) -> bool:
        """Whether a model is configured."""

    def create(self, cls: type[M], prompt: str, **options: Unpack[CallOptions]) -> M: ...
    def text(self, prompt: str, **options: Unpack[CallOptions]) -> str: ...
    def choose(self, choices: Sequence[S], prompt: str, **options: Unpack[CallOptions]) -> S: ...
    async def acreate(self, cls: type[M], prompt: str, **options: Unpack[CallOptions]) -> M: ...
    async def atext(self, prompt: str, **options: Unpack[CallOptions]) -> str: ...
    async def achoose(self, choices: Sequence[S], prompt: str, **options: Unpack[CallOptions]) -> S: ...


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

    def search(self, query: str, *, limit: int = 10, **filters: Unpack[Filters]) -> list[Record]: ...
    def browse(self, *, limit: int = 20, **filters: Unpack[Filters]) -> list[Record]: ...
    def grep(self, text: str, *, limit: int = 20, **filters: Unpack[Filters]) -> list[Record]: ...
    def get(self, path: str) -> Record | None: ...
    def thread(self, *, limit: int = 20) -> list[Record]:
        """The last turns of this run's conversation, oldest first."""

    async def asearch(self, query: str, *, limit: int = 10, **filters: Unpack[Filters]) -> list[Record]: ...
    async def abrowse(self, *, limit: int = 20, **filters: Unpack[Filters]) -> list[Record]: ...
    async def agrep(self, text: str, *, limit: int = 20, **filters: Unpack[Filters]) -> list[Record]: ...
    async def aget(self, path: str) -> Record | None: ...
    async def athread(self, *, limit: int = 20) -> list[Record]: ...
    def tools(self) -> list[Callable[..., Any]]:
        """Read-only tools for `ctx.llm`."""
