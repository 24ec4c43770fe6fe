"""A run's working memory: entries, what each was made from, and which are still live."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from ._codec import Packed
from ._origins import Origin


@dataclass(eq=False)
class Entry:
    """One value, or one list of values, in a slot. `value` is None once erased or purged."""

    slot: str
    facts: Sequence[str]
    value: Packed | list[Packed] | None
    made_by: str = ""
    parents: Sequence["Entry"] = field(default=(), repr=False)
    advised: bool = False
    memories: frozenset[str] = frozenset()
    """The advice behind it."""
    grants: int = 0
    """The grants that it stands on, as bits. The run's state says which is which."""
    node: str = ""
    """The step on the entries that made it."""
    granted: bool = False
    """The gate made it, so it may be read as an `Approved` or `Denied` value. No name can say that."""
    grant: str | None = None
    """The grant that made it."""
    from_thread: bool = False
    """The run's `Conversation` is behind it."""
    sources: frozenset[Origin] = frozenset()
    """The results, attachments and answers behind it."""
    by_model: bool = False
    """A model had a part in making it."""
    given: bool = False
    """The requester, another person or the gate put it there."""
    lasting: bool = False
    """It records that an effect happened, which no later value can undo."""
    id: int = -1
    live: bool = True
    children: list["Entry"] = field(default_factory=list, repr=False)


class Board:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self._slots: dict[str, Entry] = {}
        self._by_fact: dict[str, list[Entry]] = defaultdict(list)

    def newest(self, fact: str) -> Entry | None:
        found = self._by_fact.get(fact)
        while found and not found[-1].live:
            found.pop()
        return found[-1] if found else None

    def facts(self) -> set[str]:
        return {fact for fact in self._by_fact if self.newest(fact)}

    def put(self, results: Sequence[Entry]) -> bool:
        """Add one step's results. True if any replaced a live entry."""
        replaced = [old for new in results if (old := self._slots.get(new.slot)) and old.live]
        if replaced:
            self._outdate(replaced)
        for entry in results:
            entry.id = len(self.entries)
            self.entries.append(entry)
            self._slots[entry.slot] = entry
            for fact in entry.facts:
                self._by_fact[fact].append(entry)
            for parent in entry.parents:
                parent.children.append(entry)
        return bool(replaced)

    def withdraw(self, grants: int) -> None:
        """Make stale everything that stands on one of these grants."""
        for entry in self.entries:
            if entry.grants & grants:
                entry.live = False

    def _outdate(self, replaced: list[Entry]) -> None:
        # A stale entry can have a live descendant (a revision of it), so the walk passes through.
        seen = set(replaced)
        todo = list(replaced)
        for entry in todo:
            entry.live = entry.live and entry.lasting and entry not in replaced
            fresh = [child for child in entry.children if child not in seen]
            seen.update(fresh)
            todo += fresh
