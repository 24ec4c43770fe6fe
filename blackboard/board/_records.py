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
    """An observation or a memory, as it is stored.

    Attributes:
        id: Pass it to `rt.revoke`, or cite it as evidence.
        text: What was said, or the memory's statement.
        source: Where it was said.
        scope: Where it belongs. That scope and the narrower ones can see it.
        authority: How far it may be trusted.
        confidence: How sure it is, from 0 to 1.
        at: Its time.
        expiry: When it ends by itself, if it does.
        state: "live" if it is in force, and otherwise why it is not.
        type: The stored name of a memory's class, or None for an observation.
        key: What a memory is about, if it was given a key.
        subject: Who or what it is about, for the `subject=` filter.
        importance: From 0 to 1. A more important record ranks higher.
        provenance: Its evidence, speakers and sources.
    """

    id: str
    text: str
    source: str
    scope: str
    authority: Authority
    confidence: float
    at: datetime
    expiry: datetime | None
    state: Literal[
        "live", "contested", "overridden", "held", "expired", "superseded", "rescinded", "revoked", "erased"
    ]
    type: str | None
    key: str | None
    subject: str | None
    importance: float
    role: str | None
    """For a turn of a conversation: user, assistant or tool. For what a tool returned: result."""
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
        """The names of those whose words it rests on."""
        return self.provenance.speakers

    @property
    def path(self) -> str:
        """`scope/Type/key`, with the id where there is no key."""
        return f"{self.scope}/{self.type or 'Observation'}/{self.key or self.id}"

    def value(self, cls: builtins.type[R]) -> R:
        """Read a memory as an instance of its class.

        Args:
            cls: The `Remembered` subclass that it was stored as.

        Returns:
            The value, with its `provenance` filled in.
        """
        if self.packed is None:
            raise InputError(f"{self.id} is an observation, so it has no typed value. Read its .text.")
        value = unpack(self.packed, cls)
        value._provenance = self.provenance  # noqa: SLF001
        return value
