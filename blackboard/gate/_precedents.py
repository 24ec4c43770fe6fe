"""What the gate is told about a call from outside the call itself. A journal keeps this, for replays and backtests."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from pydantic import TypeAdapter

from ._rulings import Doubted, EarlierNo, MarkedValue, Objection, Prohibited, Repeated, Unlearned


@dataclass(frozen=True)
class StandingYes:
    grant: str
    key: str
    """That of the `StandingOffer` which a person took."""
    sources: Sequence[str] = ()
    """For a floor, the keys of the sources that it covers."""


@dataclass(frozen=True)
class Precedents:
    prohibited: Sequence[Prohibited] = ()
    doubts: Sequence[Doubted] = ()
    """The rules in doubt that would stop the call, or that cannot be read."""
    unlearned: Sequence[Unlearned] = ()
    nos: Sequence[EarlierNo] = ()
    repeats: Repeated | None = None
    objections: Sequence[Objection] = ()
    standing: Sequence[StandingYes] = ()
    marked: Sequence[MarkedValue] = ()
    """The call's `Vouched` values. They are looked for only if some source is under the floor."""

    def to_json(self) -> Any:
        given = {name for name, part in vars(self).items() if part}
        return (
            _adapter().dump_python(self, mode="json", include=given, exclude_defaults=True) if given else None
        )

    @classmethod
    def from_json(cls, data: Any) -> "Precedents":
        return _adapter().validate_python(data) if data else cls()


@cache
def _adapter() -> TypeAdapter[Precedents]:
    return TypeAdapter(Precedents)
