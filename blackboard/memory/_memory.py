"""`rt.memory`: the one way in and out of memory."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Literal, Protocol, Unpack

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
    kinds_to_learn,
    optional_scope,
    principal,
    render,
    stored_name,
    validate_fraction,
    validate_label,
    way_round,
)
from ..store import EVERYWHERE, Database, HasPool, Where, audit, records, twin
from . import _claims, _inheritance
from ._claims import Cited, Claim, cited_ids
from ._endings import expire
from ._extraction import extract
from ._keys import live_or_successors
from ._kinds import Preference, Prohibition, Skill, Summary
from ._known_rules import all_rules
from ._learned import learned_from
from ._lessons import Lesson
from ._observations import Said, observe
from ._overview import listed
from ._policies import Progress, retained
from ._reader import READS_MEMORY, Reader, preferences
from ._rows import View, require
from ._threads import without_attachments
from ._writer import Writer
from .importers import (
    Item,
    Part,
    identity,
    parts_of,
    read_items,
    read_skills,
    scopes_for,
    sync,
    to_export,
    write_records,
)
from .search import Search

Summarizer = Callable[[Sequence[Record]], str]


class Teacher(Protocol):
    """The parts of learning that need the gate."""

    def learn(self, observation: str, kinds: Sequence[type[Remembered]]) -> Lesson: ...
    def undo(self, learned: Record | str, by: Principal) -> Record | None: ...


class Memory(HasPool):
    """`rt.memory`: for the application around the agents. A step reads memory through `Recall` instead.

    Each method has an async twin whose name starts with `a`, such as `asearch`.
    """

    __is_memory__ = True

    def __init__(
        self, db: Database, search: Search, llm: Callable[[str, str], LLM], teacher: Teacher
    ) -> None:
        self._db = db
        self._pool = db.pool
        self._writer = Writer(db, search.policies)
        self._search = search
        self._llm = llm
        self._teacher = teacher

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
        """Record what someone said. To make a typed memory from it, cite it as evidence in `remember`.

        Args:
            text: Their words.
            by: The speaker. The record keeps the authority and the roles that they have now.
            source: Where it was said, such as "chat:42". Everything from one source can be revoked together.
            scope: Where it belongs. That scope and the narrower ones can see it.
            at: When it was said, if not now.
            subject: Who or what it is about, for the `subject=` filter.
            importance: From 0 to 1. A more important record ranks higher.

        Returns:
            The observation.

        Raises:
            InputError: The text, the scope or a label cannot be used.
        """
        return self.observe_many([Said(text, by, source, scope, at, subject, importance)])[0]

    def observe_many(self, batch: Iterable[Said]) -> list[Record]:
        """Record many observations in one transaction.

        Args:
            batch: A `Said` for each, with the arguments of `observe`.

        Returns:
            The observations, in the same order.

        Raises:
            InputError: One of them cannot be used. None was stored.
        """
        items = list(batch)
        if not all(isinstance(item, Said) for item in items):
            raise InputError("observe_many takes Said(text, by, source, scope) items.")
        tenants = {said.scope.partition("/")[0] for said in items}
        with self._db.write(tenants.pop() if len(tenants) == 1 else EVERYWHERE) as tx:
            if len(items) > 100:
                tx.allow_pauses()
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
        """Add a turn to a conversation. A run that has `thread=` does this by itself for its `Message` input and
        result.

        Args:
            thread: The conversation's name.
            text: What was said.
            by: The speaker.
            scope: The scope that the conversation belongs to.
            role: Whose turn it is.
            call: Give a tool call and its result the same label here, and they are kept together.

        Returns:
            The turn, as an observation.
        """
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
        """Store a typed memory. It gets the lowest authority in its evidence, or `UNTRUSTED` if it has none.

        Args:
            value: What to remember.
            evidence: The records that it rests on, or their ids. It ends if one of them is revoked.
            confidence: How sure it is, from 0 to 1.
            ttl: How long until it expires.
            key: What it is about. It replaces an older memory of the same type, scope and key, unless that one is
                stronger.
            scope: Where it belongs. By default that follows its evidence, and it can never be wider.
            subject: Who or what it is about, for the `subject=` filter.
            importance: From 0 to 1. A more important record ranks higher.

        Returns:
            The memory. Its `state` says whether it is in force.

        Raises:
            AuthorityError: The write filter rejected it.
            InputError: The value or an option cannot be used.
        """
        return self._writer.write(
            Claim(value, cited_ids(evidence), scope, key, confidence, ttl, subject, importance)
        )

    def confirm(self, id: str, *, by: Principal) -> Record:
        """Vouch for a memory. It then has your authority, and stays in force even if weaker evidence under it ends.

        Confirming also releases a memory that the write filter holds, settles a review, and gives again a rule that
        ended without being lifted. A memory that is
        stronger than you is not changed. If that one is held, it stays held, and a copy with your authority is
        released.

        Args:
            id: The memory's id.
            by: Who vouches for it. They need at least `MEMBER` authority.

        Returns:
            The confirmed memory, or the released copy.

        Raises:
            AuthorityError: `by` has too little authority.
            NotFound: There is no such record.
        """
        principal(by, at_least=Authority.MEMBER, to="confirm a memory")
        with self._db.write(EVERYWHERE) as tx:
            return _claims.confirm(tx, id, by)

    def pending(self, *, scope: str | None = None) -> list[Record]:
        """List the memories that wait for a person.

        Each is `held` by the write filter, or has a `review` that says what happened to it. That includes the rules
        that are in doubt. Someone who has the memory's authority answers with `confirm`, or with `rt.revoke`.

        Args:
            scope: Only those in this scope and the narrower ones.

        Returns:
            The memories, oldest first.
        """
        under = optional_scope(scope)
        with self._db.write(under or EVERYWHERE) as tx:
            waiting = records.find(tx, {"waiting": True, "unexpired_at": tx.now, "under": under})
            doubts = {rule.id: rule.review for rule in all_rules(tx, under) if rule.review}
            rows = records.among(tx, "id", {*doubts, *(row.id for row in waiting)})
            return [replace(one, review=doubts.get(one.id, one.review)) for one in listed(tx, rows)]

    def forbid(
        self, rule: Prohibition, *, by: Principal, scope: str = DEFAULT_SCOPE, ttl: timedelta | None = None
    ) -> Record:
        """Give a prohibition in someone's own words. It holds until someone with their authority revokes it.

        Args:
            rule: What is forbidden.
            by: Its giver. If they are less than a `MEMBER`, it binds only their own runs.
            scope: It binds the runs in this scope and the narrower ones.
            ttl: How long it holds, if not for good.

        Returns:
            The memory. Pass its id to `rt.revoke` to lift it.
        """
        if not isinstance(rule, Prohibition):
            raise InputError(
                f"forbid() takes a Prohibition, not {rule!r}. Write Prohibition(statement=..., tool=...)."
            )
        said = self.observe(rule.statement, by=by, source="rules", scope=scope)
        return self.remember(rule, evidence=[said], ttl=ttl)

    def rules(self, *, scope: str | None = None) -> list[Record]:
        """List the rules that nobody has lifted: prohibitions, and the memories that some guard takes as a set.

        Args:
            scope: Only those in this scope and the narrower ones.

        Returns:
            The rules, oldest first. One that is in doubt has a `review` that says why.
        """
        under = optional_scope(scope)
        with self._db.write(under or EVERYWHERE) as tx:
            found = all_rules(tx, under)
            listed(tx, records.among(tx, "id", [rule.id for rule in found]))
            return found

    def learn(self, observation: Record | str, kinds: Sequence[type[Remembered]]) -> Lesson:
        """Learn from what someone said, as an agent with `learn=` does from each message.

        Args:
            observation: The record of their words, or its id.
            kinds: The kinds of memory to look for, such as `[Fact]`.

        Returns:
            What was added, replaced and forgotten. No rule is lifted in this way.

        Raises:
            InputError: The record is not a live observation of a person's words.
            ModelError: The model gave no usable answer.
        """
        return self._teacher.learn(cited_ids([observation])[0], kinds_to_learn(kinds, "kinds"))

    def about(self, name: str, *, scope: str = DEFAULT_SCOPE) -> list[Record]:
        """List what has been learned from a person. To delete one, pass its id to `rt.erase(record=...)`.

        Args:
            name: The name of their `Principal`.
            scope: Where to look. This scope and the wider ones are searched.

        Returns:
            The memories, oldest first.
        """
        way_round(READS_MEMORY)
        with self._db.write(checked_scope(scope)) as tx:
            return listed(tx, learned_from(tx, validate_label(name, "A principal's name"), scope))

    def undo(self, learned: Record | str, *, by: Principal) -> Record | None:
        """Take back one change that learning made.

        Args:
            learned: One of a lesson's `added`, or its id; or one of its `forgotten`.
            by: The person whom it was learned from. What was added can also be undone by anyone who could revoke
                their words.

        Returns:
            The memory that holds again: the one that it had replaced, or the one that was forgotten. Otherwise None.

        Raises:
            AuthorityError: `by` may not undo it.
            InputError: It has ended since, or it was forgotten by another process and its words are gone.
        """
        return self._teacher.undo(learned, principal(by))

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
        """Have a model find memories in what someone said, and store them. They have at most `AGENT` authority.

        Args:
            observation: The record to read, or its id.
            cls: The kind of memory to look for.
            key: A function that gives each new memory its key, so that it replaces an older one. For a `Preference`,
                the model proposes a key unless you pass this.
            ttl: How long until the new memories expire.
            role: Which of the runtime's models to use.
            settings: The model's temperature, reasoning and caching.

        Returns:
            The new memories. The model call is counted in `rt.usage`. Each proposal that is dropped is named to the
            `blackboard.memory` logger.

        Raises:
            ModelError: The model gave no usable answer.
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
        llm = self._llm("extract", source.scope)
        reader = self._reader(View(source.scope, asker=""))
        return extract(
            self._db,
            self._writer,
            reader,
            llm,
            {"role": role, "settings": settings or {}},
            source,
            cls,
            key,
            ttl,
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
        """Find the observations and memories that best match some words.

        Args:
            query: Plain words, of at most 10,000 characters. There are no operators.
            scope: Where to look. This scope and the wider ones are searched.
            limit: The most records to return.
            asker: Who "I" and "my" mean in the query.
            filters: Any of `type`, `subject`, `speaker`, `source`, `since`, `until`, `min_authority`,
                `min_importance` and `as_of`.

        Returns:
            The records, best first.

        Raises:
            InputError: The query is too long, or a filter cannot be used.
        """
        return self._reader(View(checked_scope(scope))).search(query, limit=limit, asker=asker, **filters)

    def browse(
        self, *, scope: str = DEFAULT_SCOPE, limit: int = 100, **filters: Unpack[Filters]
    ) -> list[Record]:
        """List records without a query.

        Args:
            scope: Where to look. This scope and the wider ones are searched.
            limit: The most records to return.
            filters: Any of `type`, `subject`, `speaker`, `source`, `since`, `until`, `min_authority`,
                `min_importance` and `as_of`.

        Returns:
            The records, newest first.
        """
        return self._reader(View(checked_scope(scope))).browse(limit=limit, **filters)

    def grep(
        self, text: str, *, scope: str = DEFAULT_SCOPE, limit: int = 100, **filters: Unpack[Filters]
    ) -> list[Record]:
        """Find the records that hold an exact text.

        Args:
            text: The text. It is not a pattern.
            scope: Where to look. This scope and the wider ones are searched.
            limit: The most records to return.
            filters: Any of `type`, `subject`, `speaker`, `source`, `since`, `until`, `min_authority`,
                `min_importance` and `as_of`.

        Returns:
            The records, newest first.
        """
        return self._reader(View(checked_scope(scope))).grep(text, limit=limit, **filters)

    def get(self, path: str, *, scope: str = DEFAULT_SCOPE) -> Record | None:
        """Look up one record that a scope can see.

        Args:
            path: Its id, or `scope/Type/key`.
            scope: Where to look. This scope and the wider ones are searched.

        Returns:
            The record, or None.
        """
        return self._reader(View(checked_scope(scope))).get(path)

    def messages(self, thread: str, *, scope: str = DEFAULT_SCOPE, limit: int = 50) -> list[Message]:
        """Read a conversation as a chat page would show it.

        Args:
            thread: The conversation's name.
            scope: The scope that the conversation belongs to.
            limit: The most turns to return.

        Returns:
            The last turns, oldest first. They include attachments, and notes of effects and requests.
        """
        return self._reader(View(checked_scope(scope)), validate_label(thread, "A thread")).as_people_see(
            limit
        )

    def thread(self, thread: str, *, scope: str = DEFAULT_SCOPE, limit: int = 20) -> list[Record]:
        """Read a conversation as records, each with its speaker and authority.

        Args:
            thread: The conversation's name.
            scope: The scope that the conversation belongs to.
            limit: The most turns to return.

        Returns:
            The last turns, oldest first.
        """
        return self._reader(View(checked_scope(scope)), validate_label(thread, "A thread")).thread(
            limit=limit
        )

    def profile(self, *, scope: str = DEFAULT_SCOPE) -> dict[str, Preference]:
        """Read the preferences that apply in a scope.

        Args:
            scope: Where to look. This scope and the wider ones are searched.

        Returns:
            The `Preference` that is in force under each key.
        """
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
        """Look up any record, whatever its state and scope. This is for operators.

        Args:
            id: The record's id.

        Returns:
            The record.

        Raises:
            NotFound: There is no such record.
        """
        with self._db.read() as tx:
            scope = require(tx, id).scope
        with self._db.write(scope) as tx:
            return listed(tx, [require(tx, id)])[0]

    def everything(self, *, scope: str | None = None) -> list[Record]:
        """List all records, including those that have ended. This is for operators.

        Args:
            scope: Only those in this scope and the narrower ones.

        Returns:
            The records, oldest first.
        """
        under = optional_scope(scope)
        with self._db.write(under or EVERYWHERE) as tx:
            return listed(tx, records.find(tx, {"under": under, "listed": True}))

    def summarize(
        self,
        originals: Cited,
        *,
        key: str | None = None,
        using: Summarizer | None = None,
        role: str = "default",
        settings: Settings | None = None,
    ) -> Record:
        """Store a summary of some records. It is revoked when one of them is superseded or revoked.

        Args:
            originals: The records, or their ids.
            key: A newer summary under the same key replaces this one.
            using: A function that writes the summary, in place of the model.
            role: Which of the runtime's models to use.
            settings: The model's temperature, reasoning and caching.

        Returns:
            The summary.

        Raises:
            ModelError: The model gave no usable answer.
        """
        cited = [self.record(id) for id in cited_ids(originals)]
        if not cited:
            raise InputError("There is nothing to summarize. Pass one or more live records.")
        with self._db.read() as tx:
            cited = [without_attachments(tx, one) for one in cited]
        instruction = "Summarize these records in a few sentences. Say who said what."
        if using:
            text = using(cited)
        else:
            llm = self._llm("summarize", cited[0].scope)
            prompt = render(cited, tokens=100_000)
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
        """Write a summary again, from those of its originals that still stand and whatever replaced the others.

        Args:
            id: The old summary's id.
            using: A function that writes the summary, in place of the model.
            role: Which of the runtime's models to use.
            settings: The model's temperature, reasoning and caching.

        Returns:
            The new summary.

        Raises:
            InputError: That record is not a summary.
        """
        old = self.record(id)
        if old.type != "Summary":
            raise InputError(f"{id} is not a summary. Pass the id of one.")
        with self._db.read() as tx:
            current = live_or_successors(tx, old.provenance.evidence)
        return self.summarize(current, key=old.key, using=using, role=role, settings=settings)

    def forget(self, *, scope: str, by: Principal, below: float = 0.05) -> list[str]:
        """Expire the records that have faded, going by the retention policy. By default only episodes fade.

        Args:
            scope: Look in this scope and the narrower ones.
            by: Who does it. They need `MEMBER` authority, and records that are stronger than they are stay.
            below: A record expires if its retention, from 0 to 1, is under this.

        Returns:
            The ids of the records that expired.

        Raises:
            AuthorityError: `by` has too little authority.
        """
        principal(by, at_least=Authority.MEMBER, to="forget records")
        below = validate_fraction(below, "below=")
        mine = Where(under=checked_scope(scope), max_authority=int(by.authority))
        with self._db.read() as tx:
            rows = records.briefs(tx, mine, {"live_at": tx.now})
            now = tx.now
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
        choose: Callable[[Record], _inheritance.Inherit | None] = _inheritance.standards,
    ) -> _inheritance.Receipt:
        """Start a scope with copies of other scopes' memories. Grants and requests are never copied, and authority
        never rises.

        Args:
            predecessors: The scope or scopes to copy from.
            successor: The scope to copy to.
            by: Who does it. They need `OWNER` authority.
            choose: Says how each memory is copied, or returns None to leave it out. By default, those with `MEMBER`
                authority or more are copied word for word.

        Returns:
            A receipt that lists each copy, which is called a trait.

        Raises:
            AuthorityError: `by` is not an owner.
        """
        return _inheritance.fork(
            self._db, [predecessors] if isinstance(predecessors, str) else predecessors, successor, by, choose
        )

    def receipt(self, fork_id: str) -> _inheritance.Receipt:
        """Look up what a fork copied.

        Args:
            fork_id: The `id` of the receipt that `fork` returned.

        Returns:
            The same receipt, whatever has become of the traits since.

        Raises:
            NotFound: There is no such fork.
        """
        with self._db.read() as tx:
            return _inheritance.receipt(tx, fork_id)

    def rescind(self, id: str, *, by: Principal, reason: str) -> None:
        """Drop a memory that a fork copied, from now on. Grants made from it end, but memories that rest on it stand.

        Args:
            id: The trait's id.
            by: Who drops it. They need `OWNER` authority.
            reason: Why it no longer holds.

        Raises:
            AuthorityError: `by` is not an owner.
            InputError: The reason is empty, or the record is not a trait that is in force.
        """
        _inheritance.rescind(self._db, id, by, reason)

    def export(self, path: str | os.PathLike[str], *, scope: str | None = None) -> int:
        """Write out the live records, and those that wait for a person. Revoking and erasing cannot reach the copy.

        Args:
            path: A new `.jsonl` file, or a new folder, which gets Markdown files.
            scope: Only those in this scope and the narrower ones.

        Returns:
            How many records were written.

        Raises:
            InputError: The path is taken, or cannot be written.
        """
        under = optional_scope(scope)
        with self._db.write(under or EVERYWHERE) as tx:
            found = to_export(tx, under)
        write_records(Path(path), found)
        with self._db.write(under or EVERYWHERE) as tx:
            weakest = min((int(record.authority) for record, _ in found), default=None)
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
        """Import notes, JSON or CSV, all or nothing. Returns a record for each part: long files are cut at headings.

        Loading again is a sync. Unchanged parts add nothing, edited and removed ones are superseded, and revoked
        ones stay revoked. Whatever is passed over is named to the `blackboard.memory` logger.

        Args:
            path: A note in Markdown or plain text, or a folder of them; or JSON Lines, a JSON array or CSV.
            by: Who vouches for it. A record that states a lower `authority`, as an exported one may, gets that.
            scope: Where it holds. An export of several scopes keeps them apart, each under this one.
            progress: Called now and then with the parts done and their total. It must not use the database.
        """
        items = [(item, None) for item in read_items(Path(path)) if item.text]
        return self._load(items, identity(Path(path), skills=False), by, scope, progress)

    def load_skills(
        self, folder: str | os.PathLike[str], *, by: Principal, scope: str = DEFAULT_SCOPE
    ) -> list[Record]:
        """Import each `SKILL.md` under a folder as a `Skill`. On a later import, a changed or removed skill is
        superseded.

        Args:
            folder: Where to look.
            by: Who vouches for the files.
            scope: Where the skills belong.

        Returns:
            The skills' records.

        Raises:
            InputError: A file cannot be read as a skill.
        """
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
        return self._search.embed_all(optional_scope(scope), progress)

    aobserve = twin(observe)
    aobserve_many = twin(observe_many)
    asay = twin(say)
    aremember = twin(remember)
    aconfirm = twin(confirm)
    apending = twin(pending)
    aforbid = twin(forbid)
    arules = twin(rules)
    aabout = twin(about)
    aundo = twin(undo)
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
    alearn = twin(learn, calls_a_model=True)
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
        by = principal(by)
        scope = checked_scope(scope)
        by_scope: dict[str, list[Part]] = {scope: []}
        for (item, skill), place in zip(items, scopes_for([item for item, _ in items], scope), strict=True):
            parts = parts_of(item, skill, by, place, self._db.now())
            if parts[-1].claim and (reason := self._writer.screen(parts[-1].claim)) is not None:
                raise AuthorityError(
                    f"{item.where}: the write filter rejected it: {reason}. Nothing was imported."
                )
            by_scope.setdefault(place, []).extend(parts)
        with _claims.superseding_in(self._db, by_scope) as tx:
            tx.allow_pauses()
            found = [
                one for place, parts in by_scope.items() for one in sync(tx, parts, root, by, place, progress)
            ]
            # Embedded below instead, so that it too shows progress.
            new = tx.new_records
            tx.new_records = []
        self._search.embed_new(new, progress)
        return found

    def _reader(self, view: View, thread: str | None = None) -> Reader:
        return Reader(self._db, view, self._search, thread)
