"""Every read of memory. Each is audited, and a run's reads leave an edge to the step that they advised."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from typing import Any, Unpack

from ..board import (
    USE_RECALL,
    Advice,
    Authority,
    Filters,
    InputError,
    Message,
    Principal,
    Record,
    Remembered,
    optional_scope,
    principal,
    stored_name,
    validate_count,
    validate_text,
    visible_from,
    way_round,
    with_subclasses,
)
from ..store import RESULT, Database, Edge, HasPool, Tx, Where, audit, link, records, runs, twin
from ..store.records import Order, StoredRecord
from ._history import Place, behind_a_thread, read_history
from ._kinds import Preference
from ._recall_tools import memory_tools
from ._rivals import key_states, ranked_against_rivals, with_agreement
from ._rows import View, as_of, is_live, matching, origin_of, record_of
from ._sources import said_behind
from ._thread_notes import as_people_see, for_showing
from ._threads import source_of
from .search import Search

READS_MEMORY = f"reads rt.memory, and the gate cannot see what it finds. {USE_RECALL}"
_OWN_TURNS = 100
MAX_RESULTS = 1000
MAX_QUERY = 10_000


@dataclass(frozen=True)
class Candidates:
    """The memories that a rule may judge, strongest and newest first. There is no limit, so junk hides none."""

    view: View
    cls: type[Remembered]
    floor: tuple[Authority, float]
    key: str | None
    records: Sequence[Record] = ()
    """The page in hand."""
    has_more: bool = True
    after: tuple[int, float, float] | None = None
    page_size: int = 4

    def next_page(self, tx: Tx) -> "Candidates":
        rows = self._rows(tx, self.page_size, None)
        return replace(
            self,
            records=self._in_force(tx, rows),
            has_more=len(rows) == self.page_size,
            after=(rows[-1].authority, rows[-1].confidence, rows[-1].seq) if rows else None,
            page_size=min(4 * self.page_size, MAX_RESULTS),
        )

    def one(self, tx: Tx, id: str) -> Record | None:
        """The memory with that id, if it is a candidate."""
        return next(iter(self._in_force(tx, self._rows(tx, 1, id))), None)

    def _rows(self, tx: Tx, limit: int, id: str | None) -> Sequence[StoredRecord]:
        floor = Where(min_authority=int(self.floor[0]), min_confidence=self.floor[1])
        wanted = Where(key=self.key, id=id, weaker_than=self.after)
        where = self.view.sees(tx.now), matching({"type": self.cls}), floor, wanted
        return records.find(tx, *where, order="strongest", limit=limit)

    def _in_force(self, tx: Tx, rows: Sequence[StoredRecord]) -> list[Record]:
        identities = {stored_name(cls): cls.__identity__ for cls in with_subclasses(self.cls)}
        floor = int(self.floor[0]), self.floor[1]
        found = [
            with_agreement(tx, self.view, row, record, identities.get(row.type or "", ()), floor)
            for row, state in zip(rows, key_states(tx, self.view, rows), strict=True)
            if (record := record_of(row, tx.now, state)).state == "live"
        ]
        if found:
            audit.log(
                tx, "read", self.view.step or "", {"as": "candidates", "records": [one.id for one in found]}
            )
        return found


def in_force(tx: Tx, view: View, ids: Collection[str]) -> set[str]:
    """The ids of the memories that are live, and have lost their key to no other that the reader sees."""
    rows = [row for row in records.load(tx, ids).values() if is_live(row, tx.now)]
    return {row.id for row, state in zip(rows, key_states(tx, view, rows), strict=True) if state == "live"}


def preferences(tx: Tx, view: View) -> list[Record]:
    """The one in force under each key, newest first. There is no limit, so junk crowds out nothing."""
    rows = records.find(
        tx, view.sees(tx.now), matching({"type": Preference}), {"keyed": True}, order="newest"
    )
    found = ranked_against_rivals(tx, view, rows)
    return _noted(tx, view, [record for record in found if record.state == "live"], "profile")


@dataclass(frozen=True)
class Relevant:
    """The ids of memories that bear on a query, best first."""

    ids: Sequence[str] = ()
    sharing_words: frozenset[str] = frozenset()
    """The others are only the nearest in meaning, which some always are."""


def relevant(
    db: Database,
    search: Search,
    view: View,
    cls: type[Remembered],
    wanted: Advice,
    query: str,
) -> Relevant:
    """A step's input may be long, so only its start is the query."""
    where = [view.sees(db.now()), matching({"type": cls, "min_authority": wanted.min_authority})]
    query = checked_query(query[:MAX_QUERY])
    ranked = partial(
        search.ranked, query, visible_from(view.scope), where, wanted.limit, int(wanted.min_authority)
    )
    by_words = next(ranked(by_meaning=False), [])[:MAX_RESULTS]
    return Relevant(next(ranked(), [])[:MAX_RESULTS] if search.has_models else by_words, frozenset(by_words))


def advice(
    tx: Tx, view: View, cls: type[Remembered], wanted: Advice, ranked: Relevant
) -> tuple[list[Record], bool]:
    """The relevant ones and then the others, and whether the limit left any out."""
    where = [view.sees(tx.now), matching({"type": cls, "min_authority": wanted.min_authority})]
    rows = {row.id: row for row in records.among(tx, "id", ranked.ids, *where)}
    matches = ranked_against_rivals(tx, view, [rows[id] for id in ranked.ids if id in rows])
    found = [one for one in matches if one.state == "live"]
    found.sort(key=lambda one: -one.authority if one.id in ranked.sharing_words else 1)
    if len(found) <= wanted.limit:
        found += [one for one in _most_important(tx, view, where, wanted.limit + 1) if one.id not in rows]
    return _noted(tx, view, found[: wanted.limit], "advice"), len(found) > wanted.limit


def _most_important(tx: Tx, view: View, where: Sequence[Where], limit: int) -> list[Record]:
    """The index has this order only within one scope and type, so each is read alone."""
    [kinds] = [one["types"] or () for one in where if "types" in one]
    wider: Any = [
        {name: value for name, value in one.items() if name not in ("scopes", "types")} for one in where
    ]
    found: list[StoredRecord] = []
    for scope, kind in product(visible_from(view.scope), kinds):
        one_place = [*wider, Where(scope=scope, type=kind)]
        wanted = len(found) + limit
        offset = 0
        size = limit
        while len(found) < wanted and size:
            rows = records.find(tx, *one_place, order="most important", limit=size, offset=offset)
            found += [
                row for row, state in zip(rows, key_states(tx, view, rows), strict=True) if state == "live"
            ]
            offset = offset + size
            size = 4 * size if len(rows) == size else 0
    found.sort(key=lambda row: (row.authority, row.importance, row.seq), reverse=True)
    return [record_of(row, tx.now) for row in found[:limit]]


def by_id(tx: Tx, ids: Sequence[str]) -> list[Record]:
    rows = records.load(tx, ids)
    return [record_of(for_showing(tx, rows[id]), tx.now) for id in ids if id in rows]


def said_before(tx: Tx, id: str, at: float) -> list[Record]:
    """The observations behind a memory that were there at that time, oldest first."""
    earlier = records.among(tx, "id", said_behind(tx, [id]), {"created_by": at})
    return [record_of(for_showing(tx, row), tx.now) for row in earlier if row.text or row.role == RESULT]


def count_by_authority(tx: Tx, filters: Filters, scope: str | None) -> dict[Authority, int]:
    """The live records that the scope or one under it can see, strongest first."""
    counts = records.count_by_authority(
        tx, matching(filters), {"live_at": tx.now, "related_to": optional_scope(scope)}
    )
    return {Authority(authority): n for authority, n in sorted(counts.items(), reverse=True)}


def _first(
    tx: Tx,
    view: View,
    where: Sequence[Where],
    order: Order,
    limit: int,
    when: float | None,
    states: Sequence[str] = ("live", "contested"),
) -> list[Record]:
    found: list[Record] = []
    offset = 0
    while len(found) < limit and (
        rows := records.find(tx, *where, order=order, limit=limit + 100, offset=offset)
    ):
        found += [record for record in ranked_against_rivals(tx, view, rows, when) if record.state in states]
        offset += len(rows)
    return found[:limit]


def _still_there(
    tx: Tx, view: View, order: Sequence[str], where: Sequence[Where], limit: int, when: float | None
) -> list[Record]:
    """Ranking ran outside this transaction, so what was revoked meanwhile is dropped here.

    One that is contested gives way to any in force that came close behind it.
    """
    found: list[Record] = []
    contested: list[Record] = []
    start = 0
    while len(found) < limit and start < len(order) and (start < 2 * limit or len(found + contested) < limit):
        page = order[start : start + limit]
        rows = {row.id: row for row in records.among(tx, "id", page, *where)}
        ranked = ranked_against_rivals(tx, view, [rows[id] for id in page if id in rows], when)
        found += [record for record in ranked if record.state == "live"]
        contested += [record for record in ranked if record.state == "contested"]
        start += limit
    return found + contested


def _with_places_for(strongest: Sequence[Record], found: list[Record]) -> list[Record]:
    """Each of the strongest matches takes the place of the last result that is weaker."""
    kept = {record.id for record in strongest}
    for record in strongest:
        weaker = [one for one in found if one.authority < record.authority and one.id not in kept]
        if weaker and record.state == "live" and all(one.id != record.id for one in found):
            found = [*(one for one in found if one is not weaker[-1]), record]
    return found


def _noted(tx: Tx, view: View, found: list[Record], how: str, **facts: Any) -> list[Record]:
    """Log the read, with any `facts` that a replay needs in order to give the same."""
    # The query is left out: it could repeat words that are later erased.
    ids = [record.id for record in found]
    if view.step and not tx.dialect.one_writer:
        # A step's events may lie in several chains, and a replay needs their order.
        facts["place"] = audit.count_about(tx, view.step)
    audit.log(
        tx,
        "read",
        view.step or "",
        {"as": how, "records": ids, **facts} | ({"item": view.item} if view.item else {}),
        scope=view.scope,
    )
    if view.step:
        link(tx, ids, view.step, Edge.ADVISED)
    if ids and view.tells_a_thread and view.run_id:
        runs.set_turn(tx, view.run_id, turn_state="speaking")
    return found


def read_whole_thread(tx: Tx, view: View, thread: str) -> None:
    """For a model whose history another framework keeps."""
    behind = behind_a_thread(tx, Place(view.scope, thread, view.run_id or "", None, view.asker))
    _noted(tx, view, [record_of(row, tx.now) for row in behind], "hosted thread")


def checked_limit(limit: int) -> int:
    if validate_count(limit, "limit=", least=0) > MAX_RESULTS:
        raise InputError(
            f"limit={limit} is over the most, {MAX_RESULTS:,}. Narrow it with filters, or export."
        )
    return limit


def checked_query(text: str) -> str:
    if isinstance(text, str):
        if len(text) > MAX_QUERY:
            raise InputError(f"The query has {len(text):,} characters. Shorten it to {MAX_QUERY:,}.")
        text = text.replace("\0", " ").encode(errors="replace").decode()
    return validate_text(text, "A query")


@dataclass
class Reader(HasPool):
    """Reads from one place. An action's `Recall` is one of these."""

    __is_memory__ = True

    _db: Database
    _view: View
    _search: Search
    _thread: str | None = None
    _seen: dict[str, Record] = field(default_factory=dict)
    """Gets each record that is read."""
    _turn: str | None = None
    """The turn that started the run."""
    _asker: Principal | None = None

    def __post_init__(self) -> None:
        self._pool = self._db.pool

    def search(
        self, query: str, *, limit: int = 10, asker: Principal | None = None, **filters: Unpack[Filters]
    ) -> list[Record]:
        asking = self._asker if asker is None else principal(asker, named="asker=")
        query = checked_query(query)
        limit = checked_limit(limit)
        when = as_of(filters)
        where = [self._sees(self._db.now(), when), matching(filters)]
        if asking:
            where.append(Where(shown_to=asking.name))
        least = int(filters.get("min_authority") or 0)
        name = asking.name if asking else None
        ranked = self._search.ranked(query, visible_from(self._view.scope), where, limit, least, name)
        forced = self._search.policies.forced and self._search.policies.forced(query)
        strongest = (
            [] if least else self._search.strongest(query, visible_from(self._view.scope), where, limit, name)
        )
        order: list[str] = []
        while True:
            order += (more := next(ranked, None)) or []
            with self._db.noted_read(self._view.scope, self._thread) as tx:
                found: list[Record] = []
                if forced:
                    leading = [*where, matching(forced)]
                    found = _first(tx, self._view, leading, "strongest", max(limit // 2, 1), when, ("live",))
                others = [id for id in order if all(id != record.id for record in found)] if found else order
                found += _still_there(tx, self._view, others, where, limit - len(found), when)
                if len(found) >= limit or more is None or len(order) < limit:
                    kept = _still_there(tx, self._view, strongest, where, len(strongest), when)
                    return self._note(tx, _with_places_for(kept, found[:limit]), "search")

    def browse(self, *, limit: int = 20, **filters: Unpack[Filters]) -> list[Record]:
        """The newest records."""
        return self._newest(matching(filters), limit, as_of(filters), "browse")

    def grep(self, text: str, *, limit: int = 20, **filters: Unpack[Filters]) -> list[Record]:
        """The newest records that hold exactly this text."""
        return self._newest(
            matching(filters) | {"holding_text": checked_query(text)}, limit, as_of(filters), "grep"
        )

    def get(self, path: str) -> Record | None:
        """By id, or by `scope/Type/key`."""
        path = checked_query(path)
        found = self._newest({"path": path} if "/" in path else {"id": path}, 1, None, "get")
        return found[0] if found else None

    def thread(self, *, limit: int = 20) -> list[Record]:
        if self._thread is None:
            raise InputError("This run has no thread. Start it with rt.run(..., thread=...).")
        with self._db.noted_read(self._view.scope, self._thread) as tx:
            rows = turns(tx, self._view, self._thread, 2 * checked_limit(limit) + 100)
            return self._note(
                tx, [record_of(for_showing(tx, row), tx.now) for row in _window(rows, limit)], "thread"
            )

    def messages(self, *, limit: int | None = None) -> list[Message]:
        if self._thread is None:
            raise InputError(
                "This run has no thread. Start it with rt.run(..., by=..., thread=...), or --thread."
            )
        view = self._view
        place = Place(
            view.scope, self._thread, view.run_id or "", self._turn, self._asker.name if self._asker else None
        )
        with self._db.noted_read(view.scope, self._thread) as tx:
            reading = read_history(tx, place, None if limit is None else checked_limit(limit))
            behind = [record_of(row, tx.now) for row in reading.behind]
            self._note(tx, behind, "history", reading=reading.history.reading)
        return [message for _, message in reading.messages]

    def as_people_see(self, limit: int) -> list[Message]:
        assert self._thread
        view = self._view
        with self._db.noted_read(view.scope, self._thread) as tx:
            rows = turns(tx, view, self._thread, 3 * checked_limit(limit) + 100)
            line = runs.in_line(tx, view.scope, self._thread)
            speaking = next((run.id for run in line if run.turn_state == "speaking" and not run.erased), None)
            found = as_people_see(tx, rows, speaking=speaking)
            found = found[max(len(found) - limit, 0) :]
            self._note(tx, [record_of(row, tx.now) for row, _ in found if row], "thread")
        return [message for _, message in found]

    amessages = twin(messages)
    asearch = twin(search)
    abrowse = twin(browse)
    agrep = twin(grep)
    aget = twin(get)
    athread = twin(thread)

    def tools(self) -> list[Callable[..., Any]]:
        return memory_tools(self)

    def _sees(self, now: float, when: float | None) -> Where:
        """A run sees its own conversation, and those in which its requester has spoken."""
        sees = self._view.sees(now, when)
        if self._view.run_id:
            sees["turns_only_of"] = (source_of(self._thread or ""), self._asker.name if self._asker else "")
        return sees

    def _newest(self, where: Where, limit: int, when: float | None, how: str) -> list[Record]:
        with self._db.noted_read(self._view.scope, self._thread) as tx:
            seen = [self._sees(tx.now, when), where]
            order: Order = "most authority" if how == "get" else "newest"
            return self._note(tx, _first(tx, self._view, seen, order, checked_limit(limit), when), how)

    def _note(self, tx: Tx, found: list[Record], how: str, **facts: Any) -> list[Record]:
        if self._view.step is None:
            way_round(READS_MEMORY)
        self._seen.update((record.id, record) for record in found)
        return _noted(tx, self._view, found, how, **facts)


def turns(tx: Tx, view: View, thread: str, limit: int, *where: Where) -> list[StoredRecord]:
    in_thread = Where(source=f"thread:{thread}", observations=True)
    return records.find(tx, view.sees(tx.now), in_thread, *where, order="newest", limit=limit)[::-1]


def own_turns(tx: Tx, view: View, thread: str, speaker: str) -> list[Record]:
    rows = turns(tx, view, thread, _OWN_TURNS, {"speaker": speaker, "role": "user"})
    return _noted(tx, view, [record_of(row, tx.now) for row in rows], "own turns")


def _window(rows: list[StoredRecord], limit: int) -> list[StoredRecord]:
    """The last turns, starting late enough that no tool call is cut from its result."""
    calls = [origin_of(row)[1].get("call") for row in rows]
    last = {call: n for n, call in enumerate(calls) if call}
    start = max(len(rows) - limit, 0)
    for n, call in enumerate(calls):
        if n < start and call:
            start = max(start, last[call] + 1)
    return rows[start:]
