"""`rt.memory`: the one way in and out of memory."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Literal, Unpack

from ..board import (
    DEFAULT_SCOPE,
    LLM,
    Authority,
    AuthorityError,
    Filters,
    InputError,
    Message,
    MigrationError,
    Principal,
    Record,
    Remembered,
    Settings,
    checked_scope,
    is_model,
    principal,
    render,
    stored_name,
    validate_fraction,
    validate_label,
    way_round,
)
from ..store import EVERYWHERE, Database, HasPool, audit, records, twin
from ..store.records import Where
from . import _fork, _writing
from ._ending import expire
from ._exporting import write_records
from ._extraction import extract
from ._file_claims import identity, parts_of
from ._files import Item, read_items, read_skills
from ._keys import live_or_successors
from ._kinds import Preference, Skill, Summary
from ._observing import Said, observe
from ._overview import listed
from ._policies import Progress, retained
from ._reading import READS_MEMORY, Reader, preferences
from ._rows import View, require
from ._search import Search
from ._syncing import sync
from ._writer import Writer
from ._writing import Cited, Claim, cited_ids

Summarizer = Callable[[Sequence[Record]], str]


class Memory(HasPool):
    """`rt.memory`: for the application around the agents. A step reads memory through `Recall` instead.

    Each method has an async twin whose name starts with `a`, such as `asearch`.
    """

    __is_memory__ = True

    def __init__(self, db: Database, search: Search, llm: Callable[[str, str], LLM]) -> None:
        self._db, self._pool = db, db.pool
        self._writer = Writer(db, search.policies)
        self._search = search
        self._llm = llm

    def observe(
        self,
        text: str,
        *,
        by: Principal,
        source: str,
        scope: str = DEFAULT_SCOPE,
        at: datetime | None = None,
        subject: str | None = None,
        importance: float = 0.5,
    ) -> Record:
        """Record what was said, with the speaker's authority as it is now."""
        return self.observe_many([Said(text, by, source, scope, at, subject, importance)])[0]

    def observe_many(self, batch: Iterable[Said]) -> list[Record]:
        """All or nothing, in one transaction."""
        items = list(batch)
        if not all(isinstance(item, Said) for item in items):
            raise InputError("observe_many takes Said(text, by, source, scope) items.")
        tenants = {said.scope.partition("/")[0] for said in items}
        with self._db.write(tenants.pop() if len(tenants) == 1 else EVERYWHERE) as tx:
            return observe(tx, items)

    def say(
        self,
        thread: str,
        text: str,
        *,
        by: Principal,
        scope: str = DEFAULT_SCOPE,
        role: Literal["user", "assistant", "tool"] = "user",
        call: str | None = None,
    ) -> Record:
        """Add a turn to a conversation. Give a tool call and its result the same `call`."""
        return self.observe_many(
            [Said(text, by, f"thread:{validate_label(thread, 'A thread')}", scope, role=role, call=call)]
        )[0]

    def remember(
        self,
        value: Remembered,
        *,
        evidence: Cited = (),
        confidence: float = 1.0,
        ttl: timedelta | None = None,
        key: str | None = None,
        scope: str | None = None,
        subject: str | None = None,
        importance: float = 0.5,
    ) -> Record:
        """Store a memory, with the lowest authority in its evidence. With no evidence it is UNTRUSTED."""
        return self._writer.write(
            Claim(value, cited_ids(evidence), scope, key, confidence, ttl, subject, importance)
        )

    def confirm(self, id: str, *, by: Principal) -> Record:
        """A person vouches for a memory, which then has their authority. It then stands on their word.

        If weaker evidence under it is revoked or expires later, it stays in force. Confirming also releases a held
        memory, and settles a review. It takes `MEMBER` authority, and changes nothing about a stronger memory.
        If that one is held, it stays so, and a copy with the confirmer's authority is released and returned.
        """
        principal(by, at_least=Authority.MEMBER, to="confirm a memory")
        with self._db.write(EVERYWHERE) as tx:
            return _writing.confirm(tx, id, by)

    def pending(self, *, scope: str | None = None) -> list[Record]:
        """The memories that wait for a person, oldest first, in a scope and under it.

        One is either `held` by the write filter, or in force with a `review` that says what happened to it. Answer
        with `confirm`, by someone who has the memory's authority, or with `rt.revoke`.
        """
        under = None if scope is None else checked_scope(scope)
        with self._db.write(under or EVERYWHERE) as tx:
            return listed(tx, records.find(tx, {"waiting": True, "unexpired_at": tx.now, "under": under}))

    def extract(
        self,
        observation: Record | str,
        cls: type[Remembered],
        *,
        key: Callable[[Any], str | None] | None = None,
        ttl: timedelta | None = None,
        role: str = "default",
        settings: Settings | None = None,
    ) -> list[Record]:
        """Have a model propose memories from a record, at no more than AGENT authority.

        `key` is given each proposed memory, and returns its key, so that a newer one supersedes an older. For a
        `Preference` the model proposes a key unless you pass this.
        `role` and `settings` are as for `ctx.llm`. The call is counted in `rt.usage`.
        """
        if not is_model(cls, Remembered):
            raise InputError(f"extract() makes subclasses of Remembered, not {cls!r}.")
        if key is not None and not callable(key):
            raise InputError(
                f"key= takes a function of each proposed memory, such as `lambda memory: {key!r}`."
            )
        source = self.record(cited_ids([observation])[0])
        if source.type is not None:
            return [source] if source.type == stored_name(cls) else []
        llm, reader = self._llm("extract", source.scope), self._reader(View(source.scope))
        return extract(
            self._writer, reader, llm, {"role": role, "settings": settings or {}}, source, cls, key, ttl
        )

    def search(
        self,
        query: str,
        *,
        scope: str = DEFAULT_SCOPE,
        limit: int = 10,
        asker: Principal | None = None,
        **filters: Unpack[Filters],
    ) -> list[Record]:
        """Observations and memories that are visible from the scope, best first. "I" and "my" mean `asker`."""
        return self._reader(View(checked_scope(scope))).search(query, limit=limit, asker=asker, **filters)

    def browse(
        self, *, scope: str = DEFAULT_SCOPE, limit: int = 100, **filters: Unpack[Filters]
    ) -> list[Record]:
        """What is visible from the scope, newest first."""
        return self._reader(View(checked_scope(scope))).browse(limit=limit, **filters)

    def grep(
        self, text: str, *, scope: str = DEFAULT_SCOPE, limit: int = 100, **filters: Unpack[Filters]
    ) -> list[Record]:
        """The records that hold exactly this text, newest first."""
        return self._reader(View(checked_scope(scope))).grep(text, limit=limit, **filters)

    def get(self, path: str, *, scope: str = DEFAULT_SCOPE) -> Record | None:
        """The record with this id or `scope/Type/key` path, if it is visible from the scope."""
        return self._reader(View(checked_scope(scope))).get(path)

    def messages(self, thread: str, *, scope: str = DEFAULT_SCOPE, limit: int = 50) -> list[Message]:
        """A conversation as a chat page shows it: both roles, attachments, and notes of effects and requests."""
        return self._reader(View(checked_scope(scope)), validate_label(thread, "A thread")).messages(
            limit=limit
        )

    def thread(self, thread: str, *, scope: str = DEFAULT_SCOPE, limit: int = 20) -> list[Record]:
        """A conversation's last turns, oldest first."""
        return self._reader(View(checked_scope(scope)), validate_label(thread, "A thread")).thread(
            limit=limit
        )

    def profile(self, *, scope: str = DEFAULT_SCOPE) -> dict[str, Preference]:
        """The preference in force under each key."""
        way_round(READS_MEMORY)
        with self._db.write(checked_scope(scope)) as tx:
            found = preferences(tx, View(scope))
        profile = {}
        for record in found:
            # One that does not fit is of another class, which only shares the name.
            with suppress(MigrationError):
                profile[str(record.key)] = record.value(Preference)
        return profile

    def record(self, id: str) -> Record:
        """Any record by id, in whatever state and scope."""
        with self._db.write(EVERYWHERE) as tx:
            return listed(tx, [require(tx, id)])[0]

    def everything(self, *, scope: str | None = None) -> list[Record]:
        """All records in a scope and the narrower ones, in whatever state, oldest first."""
        under = None if scope is None else checked_scope(scope)
        with self._db.write(under or EVERYWHERE) as tx:
            return listed(tx, records.find(tx, {"under": under}))

    def summarize(
        self,
        originals: Cited,
        *,
        key: str | None = None,
        using: Summarizer | None = None,
        role: str = "default",
        settings: Settings | None = None,
    ) -> Record:
        """Write a summary that cites its originals, by the model or by `using`. It is revoked when one of them ends."""
        cited = [self.record(id) for id in cited_ids(originals)]
        if not cited:
            raise InputError("There is nothing to summarize. Pass one or more live records.")
        instruction = "Summarize these records in a few sentences. Say who said what."
        if using:
            text = using(cited)
        else:
            llm, prompt = self._llm("summarize", cited[0].scope), render(cited, tokens=100_000)
            text = llm.text(prompt, system=instruction, role=role, settings=settings or {})
        return self._writer.write(
            Claim(Summary(statement=text), [one.id for one in cited], key=key, ceiling=Authority.AGENT)
        )

    def regenerate(
        self,
        id: str,
        *,
        using: Summarizer | None = None,
        role: str = "default",
        settings: Settings | None = None,
    ) -> Record:
        """Summarize again, from the originals that stand and whatever superseded the others."""
        old = self.record(id)
        if old.type != "Summary":
            raise InputError(f"{id} is not a summary. Pass the id of one.")
        with self._db.read() as tx:
            current = live_or_successors(tx, old.provenance.evidence)
        return self.summarize(current, key=old.key, using=using, role=role, settings=settings)

    def forget(self, *, scope: str, by: Principal, below: float = 0.05) -> list[str]:
        """Expire the records in and under a scope whose retention has fallen below a level."""
        principal(by, at_least=Authority.MEMBER, to="forget records")
        below, mine = (
            validate_fraction(below, "below="),
            Where(under=checked_scope(scope), max_authority=int(by.authority)),
        )
        with self._db.read() as tx:
            rows, now = records.briefs(tx, mine, {"live_at": tx.now}), tx.now
        faded = [row.id for row in rows if retained(self._search.policies, row, now) < below]
        with self._db.write(EVERYWHERE) as tx:
            # One may have been confirmed meanwhile.
            rows = sorted(records.briefs_among(tx, "id", faded, mine), key=lambda row: row.seq)
            expire(tx, rows)
            audit.log(tx, "forget", "", {"records": [row.id for row in rows]}, actor=by.name)
        return [row.id for row in rows]

    def fork(
        self,
        predecessors: str | Sequence[str],
        successor: str,
        *,
        by: Principal,
        choose: Callable[[Record], _fork.Inherit | None] = _fork.standards,
    ) -> _fork.Receipt:
        """Start a scope from others' memories. Grants and requests never carry over, and authority never rises."""
        return _fork.fork(
            self._db, [predecessors] if isinstance(predecessors, str) else predecessors, successor, by, choose
        )

    def receipt(self, fork_id: str) -> _fork.Receipt:
        with self._db.read() as tx:
            return _fork.receipt(tx, fork_id)

    def rescind(self, id: str, *, by: Principal, reason: str) -> None:
        """Drop an inherited trait from now on. Memories that rest on it stand; grants from it end."""
        _fork.rescind(self._db, id, by, reason)

    def export(self, path: str | os.PathLike[str], *, scope: str | None = None) -> int:
        """Write the live records to a new `.jsonl` file or a new folder of Markdown. Returns how many."""
        found = [one for one in self.everything(scope=scope) if one.state == "live"]
        write_records(Path(path), found)
        with self._db.write(scope or EVERYWHERE) as tx:
            weakest = min((int(one.authority) for one in found), default=None)
            audit.log(tx, "export", "export", {"records": len(found), "weakest": weakest})
        return len(found)

    def load(
        self,
        path: str | os.PathLike[str],
        *,
        by: Principal,
        scope: str = DEFAULT_SCOPE,
        progress: Progress | None = None,
    ) -> list[Record]:
        """Import Markdown or JSON, all or nothing. Returns a record for each part: long files are cut at headings.

        Loading again is a sync. Unchanged parts add nothing, edited and removed ones are superseded, and revoked
        ones stay revoked. Whatever is passed over is named to the `blackboard.memory` logger.

        Args:
            path: A Markdown file, a folder of them, or a file of JSON Lines or with a JSON array.
            by: Who vouches for it. A record that states a lower `authority`, as an exported one may, gets that.
            scope: Where it holds, whatever a file claims.
            progress: Called now and then with the parts done and their total. It must not use the database.
        """
        items = [(item, None) for item in read_items(Path(path)) if item.text]
        return self._load(items, identity(Path(path), skills=False), by, scope, progress)

    def load_skills(
        self, folder: str | os.PathLike[str], *, by: Principal, scope: str = DEFAULT_SCOPE
    ) -> list[Record]:
        """Import each `SKILL.md` under a folder. As with `load`, a changed or removed skill is superseded."""
        return self._load(
            list(read_skills(Path(folder))), identity(Path(folder), skills=True), by, scope, None
        )

    def embed(self, *, scope: str | None = None, progress: Progress | None = None) -> int:
        """Make the vectors that records lack, in a scope and under it. Returns how many it made.

        A `Runtime` with `retrieval=` embeds what it writes. Call this for records that were written without one, or
        after changing the model, so that the next search need not. It can be stopped, and keeps what it has done.

        Args:
            scope: By default, every scope.
            progress: Called now and then with the records done and their total.

        Raises:
            InputError: The `Runtime` has no embedder.
        """
        return self._search.embed_all(None if scope is None else checked_scope(scope), progress)

    aobserve = twin(observe)
    aobserve_many = twin(observe_many)
    asay = twin(say)
    aremember = twin(remember)
    aconfirm = twin(confirm)
    apending = twin(pending)
    asearch = twin(search)
    abrowse = twin(browse)
    agrep = twin(grep)
    aget = twin(get)
    amessages = twin(messages)
    athread = twin(thread)
    aprofile = twin(profile)
    arecord = twin(record)
    aeverything = twin(everything)
    aforget = twin(forget)
    afork = twin(fork)
    areceipt = twin(receipt)
    arescind = twin(rescind)
    aexport = twin(export)
    aload = twin(load)
    aload_skills = twin(load_skills)
    aembed = twin(embed, calls_a_model=True)
    aextract = twin(extract, calls_a_model=True)
    asummarize = twin(summarize, calls_a_model=True)
    aregenerate = twin(regenerate, calls_a_model=True)

    def _load(
        self,
        items: Sequence[tuple[Item, Skill | None]],
        root: str,
        by: Principal,
        scope: str,
        progress: Progress | None,
    ) -> list[Record]:
        by, scope, parts = principal(by), checked_scope(scope), []
        for item, skill in items:
            parts += parts_of(item, skill, by, scope, self._db.now())
            if parts[-1].claim and (reason := self._writer.screen(parts[-1].claim)) is not None:
                raise AuthorityError(
                    f"{item.where}: the write filter rejected it: {reason}. Nothing was imported."
                )
        with self._db.write(EVERYWHERE) as tx:
            found = sync(tx, parts, root, by, scope, progress)
            # Embedded below instead, so that it too shows progress.
            new, tx.new_records = tx.new_records, []
        self._search.embed_new(new, progress)
        return found

    def _reader(self, view: View, thread: str | None = None) -> Reader:
        return Reader(self._db, view, self._search, thread)
