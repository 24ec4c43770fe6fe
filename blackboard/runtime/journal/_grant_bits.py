"""A run's grants as bits, since in a long loop each value stands on all the grants before it."""

from collections.abc import Iterable

NEAREST = 8
"""How many of the grants behind a step its rows and edges name. Naming all would grow with the square of a loop."""


class GrantBits:
    def __init__(self) -> None:
        self.held = 0
        """The grants that this run's steps have used, and that are still live as far as it knows."""
        self.acted = 0
        """The grants that an effect relied on. If one of them ends, the run stops."""
        self.upon = 0
        """For a delegate's run, the grants behind the step that started it."""
        self.own = 0
        """The grants that were made for this run alone. The store marks each the moment that it ends."""
        self.overruled = 0
        """The grants that were judged again after a resumption, and that today's code would not give."""
        self._ids: list[str] = []
        self._places: dict[str, int] = {}

    def bits(self, ids: Iterable[str]) -> int:
        found = 0
        for id in ids:
            if id not in self._places:
                self._places[id] = len(self._ids)
                self._ids.append(id)
            found |= 1 << self._places[id]
        return found

    def among(self, ids: Iterable[str], bits: int) -> list[str]:
        return [id for id in ids if id in self._places and bits >> self._places[id] & 1]

    def ids(self, bits: int, most: int | None = None) -> list[str]:
        """Oldest first. With `most`, only that many of the newest."""
        found: list[str] = []
        while bits and len(found) != most:
            place = bits.bit_length() - 1
            found.append(self._ids[place])
            bits ^= 1 << place
        return found[::-1]
