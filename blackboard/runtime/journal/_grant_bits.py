"""A run's grants as bits, since in a long loop each value stands on all the grants before it."""

from collections.abc import Iterable

NEAREST = 8
"""How many of the grants behind a step its rows and edges name. Naming all would grow with the square of a loop."""


class GrantBits:
    def __init__(self) -> None:
        self.held = 0
        """Those that steps have stood on, and that are not known to have ended."""
        self.acted = 0
        """Those that effects stood on."""
        self.upon = 0
        """Those behind the step that started this run."""
        self.own = 0
        """Those made for this run alone. The store marks each as ended the moment that it does."""
        self.disowned = 0
        """Those that the running code would not give."""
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
