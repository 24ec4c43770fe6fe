"""An observation or memory, as callers see it."""

import builtins
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, TypeVar

from ._codec import Packed, unpack
from ._errors import InputError
from ._people import Authority
from ._values import Provenance, Remembered

R = TypeVar("R", bound=Remembered)


@dataclass(frozen=True)
class Record:
    """`type` is None for an observation, and the stored name of its class for a memory."""

    id: str
    text: str
    source: str
    scope: str
    authority: Authority
    confidence: float
    at: datetime
    expiry: datetime | None
    state: Literal["live", "contested", "overridden", "held", "expired", "superseded", "rescinded", "revoked"]
    type: str | None
    key: str | None
    subject: str | None
    importance: float
    role: str | None
    """For a turn of a conversation: user, assistant or tool."""
    inherited_from: str | None
    """The predecessor's scope, if it is or rests on an inherited trait."""
    provenance: Provenance = field(repr=False, compare=False)
    packed: Packed | None = field(repr=False, compare=False)
    review: str | None = None
    """Why someone with its authority should look at it again. Until one confirms it, no rule alone promotes it."""
    line: int | None = None
    heading: str | None = None
    """With `line`, where an imported record stood in its file at the last import. In a JSON array, its place."""
    title: str | None = None
    status: str | None = None
    """With `title`, what its file says of it, such as "superseded". It is shown, and decides nothing."""

    @property
    def speakers(self) -> tuple[str, ...]:
        return self.provenance.speakers

    @property
    def path(self) -> str:
        """`scope/Type/key`, with the id where there is no key."""
        return f"{self.scope}/{self.type or 'Observation'}/{self.key or self.id}"

    def value(self, cls: builtins.type[R]) -> R:
        """The memory as its class, with its provenance filled in."""
        if self.packed is None:
            raise InputError(f"{self.id} is an observation, so it has no typed value. Read its .text.")
        value = unpack(self.packed, cls)
        value._provenance = self.provenance  # noqa: SLF001
        return value
