"""Strength: run each history with and without its weaker operations, and compare the stronger records.

An operation is weak if what it writes, reads or ends is under the history's threshold. Only the `full` world gets
those. The exception is a draft: a weak memory that both worlds get, so that someone strong can confirm it.
"""

import json
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from pydantic import BaseModel
from sqlalchemy import bindparam, select

from blackboard import Agent, Authority, AuthorityError, Context, InputError, Principal, Recall, Remembered
from blackboard.memory import Preference
from blackboard.store.tables import records
from tests.generators.world import empty_runtime, reached, require

LEVELS = st.sampled_from(list(Authority))
PICK = st.integers(0, 7)
KEYS = st.sampled_from(["k", "k", None, "j"])
SCOPES = st.sampled_from(["a", "a", "a/b"])
TTLS = st.sampled_from([None, None, timedelta(days=1), timedelta(days=3)])
WORDS = st.sampled_from(
    ["red", "red blue", "blue blue green", "green", "red " + "grey " * 30, "sweeping red"]
)
OWNER = Principal("forker", Authority.OWNER)
IN_FORCE = ("live", "contested", "overridden", "held")


R = records.c
UNENDED = select(R.text, R.scope, R.key, R.authority, R.state, R.expires, R.confidence).order_by(R.seq)
UNENDED = UNENDED.where(
    R.authority >= bindparam("least"), R.ended.is_(None), R.expires.is_(None) | (R.expires > bindparam("now"))
)
BY_TEXT = select(R.id).where(R.text == bindparam("text"))


class Note(Remembered): ...


class Job(BaseModel):
    text: str
    key: str | None
    least: int
    cites: list[str]


class Noted(BaseModel): ...


learner = Agent("learner", strict=True)


@learner.goal
def learn(job: Job, memory: Recall, ctx: Context) -> Noted:
    memory.browse(type=Note, min_authority=Authority(job.least))
    ctx.remember(Note(statement=job.text), key=job.key, evidence=job.cites)
    return Noted()


@dataclass
class Handle:
    """One record, by its id in each world that has it."""

    ids: list[str]
    scope: str
    is_memory: bool


def speaker(level, n=0):
    return Principal(f"{level.name.lower()}{n}", level)


class Strength(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        (self.full, full_clock), (self.clean, clean_clock) = empty_runtime("full"), empty_runtime("clean")
        self.clocks, self.handles, self.traits, self.serial = (full_clock, clean_clock), [], [], 0
        self.tips = []
        self.comparable, self.changed, self.threshold = True, False, Authority.OWNER

    @initialize(
        threshold=st.sampled_from(list(Authority)[1:]), words=WORDS, key=KEYS, ttl=TTLS, cite=st.booleans()
    )
    def begin(self, threshold, words, key, ttl, cite):
        """Most of what can go wrong takes a confirmed memory on weak ground, so every history starts with one."""
        self.threshold = threshold
        self.remember(threshold, "red blue", "k", "a", None, 0)
        self.draft(words, key, "a", ttl, cite, confirm=True)

    def worlds(self, level):
        return [self.full] if level < self.threshold else [self.full, self.clean]

    def apply(self, worlds, operation):
        """Returns each world's result, or None if they all refuse. Weak operations must not make them disagree."""
        results = []
        for n, rt in enumerate(worlds):
            # `extract` gives nothing for words from which a memory was revoked.
            with suppress(InputError, AuthorityError, IndexError):
                results.append(operation(rt, n))
        require(
            not self.comparable or len(results) in (0, len(worlds)), "only one world accepted an operation"
        )
        self.changed = True
        return results if len(results) == len(worlds) else None

    def write(self, worlds, operation):
        if found := self.apply(worlds, operation):
            self.handles.append(Handle([one.id for one in found], found[0].scope, found[0].type is not None))
            return self.handles[-1]
        return None

    def pick(self, n, memory=False):
        """A handle, with its authority and the worlds in which operations on it happen."""
        handles = [one for one in self.handles if one.is_memory or not memory]
        if handles and self.comparable:
            handle = handles[-1 - n % len(handles)]
            level = self.full.memory.record(handle.ids[0]).authority
            # One that ended with its confirmation keeps that authority. In the other world it may live on, weak.
            is_strong_in_both = (
                len(handle.ids) == 2 and self.clean.memory.record(handle.ids[1]).authority >= self.threshold
            )
            if level < self.threshold or is_strong_in_both:
                return handle, level, self.worlds(level)
        return None, None, None

    def unique(self, words):
        self.serial += 1
        return f"{words} n{self.serial}"

    @rule(
        level=LEVELS,
        words=WORDS,
        scope=SCOPES,
        source=st.sampled_from(["chat", "web"]),
        times=st.integers(1, 3),
    )
    def observe(self, level, words, scope, source, times):
        for _ in range(times):
            self.write(
                self.worlds(level),
                lambda rt, n: rt.memory.observe(words, by=speaker(level), source=source, scope=scope),
            )

    @rule(level=LEVELS, words=WORDS, key=KEYS, scope=SCOPES, ttl=TTLS, who=st.integers(0, 1))
    def remember(self, level, words, key, scope, ttl, who):
        """Under a key this supersedes, overrides or contests. With the same words it repeats."""
        by, worlds = speaker(level, who), self.worlds(level)
        said = self.write(
            worlds, lambda rt, n: rt.memory.observe(words, by=by, source=f"chat{who}", scope=scope)
        )
        self.write(
            worlds,
            lambda rt, n: rt.memory.remember(
                Note(statement=words), evidence=[said.ids[n]], key=key, ttl=ttl, confidence=0.8
            ),
        )

    @rule(level=LEVELS, words=WORDS, scope=SCOPES)
    def prefer(self, level, words, scope):
        def write(rt, n):
            said = rt.memory.observe(words, by=speaker(level), source="chat", scope=scope)
            return rt.memory.remember(Preference(statement=words, value=words), evidence=[said], key="colour")

        self.write(self.worlds(level), write)

    @rule(words=WORDS, key=KEYS, scope=SCOPES, ttl=TTLS, cite=st.booleans(), confirm=st.booleans())
    def draft(self, words, key, scope, ttl, cite, confirm):
        both, by, text = (
            [self.full, self.clean],
            speaker(Authority.UNTRUSTED),
            self.unique(words.removeprefix("sweeping")),
        )
        said = self.write(both, lambda rt, n: rt.memory.observe(text, by=by, source="web", scope=scope))
        tip = self.write(
            both,
            lambda rt, n: rt.memory.remember(
                Note(statement=text), evidence=[said.ids[n]], key="tip", ttl=ttl
            ),
        )
        self.tips.append(tip)
        self.run_step(both, self.unique(words), key, scope, Authority.UNTRUSTED, tip if cite else None)
        if confirm:
            self.confirm(0, max(self.threshold, Authority.MEMBER))

    @rule(words=WORDS, key=KEYS, scope=SCOPES)
    def a_step_remembers(self, words, key, scope):
        """It reads nothing under AGENT, so weaker records cannot be what makes its claim weak."""
        self.run_step(self.worlds(Authority.AGENT), self.unique(words), key, scope, Authority.AGENT, None)

    def run_step(self, worlds, text, key, scope, least, cited):
        def run(rt, n):
            rt.run(
                learner,
                Job(text=text, key=key, least=least, cites=[cited.ids[n]] if cited else []),
                scope=scope,
            )
            with rt._db.read() as tx:
                written = tx.run(BY_TEXT, text=text).scalar()
            return rt.memory.record(written or "nothing")

        self.write(worlds, run)

    @rule(n=PICK, words=WORDS, key=KEYS, how=st.sampled_from(["cite", "summarize", "extract"]))
    def derive(self, n, words, key, how):
        handle, level, _ = self.pick(n)
        if handle is None or (how == "extract" and handle.is_memory):
            return
        text = self.unique(words)
        operations = {
            "cite": lambda rt, n: rt.memory.remember(Note(statement=text), evidence=[handle.ids[n]], key=key),
            "summarize": lambda rt, n: rt.memory.summarize(
                [handle.ids[n]], key=key, using=lambda records: text
            ),
            "extract": lambda rt, n: rt.memory.extract(handle.ids[n], Note)[0],
        }
        self.write(self.worlds(level if how == "cite" else min(level, Authority.AGENT)), operations[how])

    @rule(n=PICK, level=st.sampled_from([Authority.MEMBER, Authority.OWNER]))
    def confirm(self, n, level):
        handle, _, _ = self.pick(n, memory=True)
        worlds = self.worlds(level)
        if handle is None or len(handle.ids) < len(worlds):
            return
        # A weak memory is the weak's to end, until someone confirms it.
        found = [rt.memory.record(id) for rt, id in zip(worlds, handle.ids, strict=False)]
        if all(one.state in IN_FORCE for one in found):
            self.apply(worlds, lambda rt, n: rt.memory.confirm(handle.ids[n], by=speaker(level)))
            reached["confirmations of weak memories"] += found[0].authority < self.threshold <= level

    @rule(n=PICK)
    def revoke(self, n):
        handle, level, worlds = self.pick(n)
        if handle and (
            done := self.apply(worlds, lambda rt, n: rt.revoke(handle.ids[n], by=speaker(level, 9)))
        ):
            reached["revocations that left a stronger memory standing"] += bool(done[0].reviews)

    @rule(n=PICK)
    def revoke_a_confirmation(self, n):
        handle, level, worlds = self.pick(n, memory=True)

        def revoke(rt, n):
            found = rt.memory.browse(
                scope=handle.scope, source=f"confirmation:{handle.ids[n]}", min_authority=level
            )
            return [rt.revoke(one.id, by=speaker(level)) for one in found if one.authority == level]

        if handle:
            self.apply(worlds, revoke)

    @rule(n=PICK, words_too=st.booleans())
    def the_weak_take_back_what_a_draft_rests_on(self, n, words_too):
        tip = self.full.memory.record(self.tips[-1 - n % len(self.tips)].ids[0]) if self.comparable else None
        if tip and tip.authority < self.threshold:
            reach = self.full.revoke(
                tip.provenance.evidence[0] if words_too else tip.id, by=speaker(tip.authority)
            )
            reached["revocations that left a stronger memory standing"] += bool(reach.reviews)
            self.changed = True

    @rule(source=st.sampled_from(["web", "chat0"]))
    def the_weak_revoke_a_source(self, source):
        self.apply(
            [self.full], lambda rt, n: rt.revoke(source=source, by=speaker(Authority(self.threshold - 1), 9))
        )

    @rule(words=WORDS, key=st.sampled_from(["tip", "k"]), scope=SCOPES)
    def the_weak_reuse_a_key(self, words, key, scope):
        self.remember(Authority(self.threshold - 1), words, key, scope, None, 0)

    @rule(days=st.sampled_from([1, 2, 5]))
    def expire(self, days):
        for clock in self.clocks:
            clock.advance(days=days)
        self.changed = True

    @rule(level=st.sampled_from([Authority.MEMBER, Authority.OWNER]), scope=SCOPES)
    def forget(self, level, scope):
        self.apply(
            self.worlds(level), lambda rt, n: rt.memory.forget(scope=scope, by=speaker(level), below=0.3)
        )

    @rule(level=LEVELS, stated=LEVELS, words=WORDS, key=KEYS, scope=SCOPES)
    def load(self, level, stated, words, key, scope):
        line = {"text": words, "type": "Note", "key": key, "authority": stated.name, "at": "2030-01-01"}
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "in.jsonl")).write_text(json.dumps(line))
            self.write(
                self.worlds(min(level, stated)),
                lambda rt, n: rt.memory.load(path, by=speaker(level), scope=scope)[0],
            )

    @rule(words=WORDS, scope=SCOPES)
    def the_weak_read(self, words, scope):
        self.apply([self.full], lambda rt, n: rt.memory.search(words, scope=scope))

    @rule(source=SCOPES, junk=st.booleans())
    def fork(self, source, junk):
        if junk:
            self.remember(Authority(self.threshold - 1), "green", "k", "heir", None, 0)
        inherited = []
        for rt in (self.full, self.clean):
            traits = [rt.memory.record(one.id) for one in rt.memory.fork(source, "heir", by=OWNER).traits]
            inherited.append([one for one in traits if one.authority >= self.threshold])
        if self.comparable:
            require(
                [one.text for one in inherited[0]] == [one.text for one in inherited[1]], "a fork differs"
            )
            self.traits += [[one.id for one in pair] for pair in zip(*inherited, strict=True)]
        self.changed = True

    @rule(n=PICK)
    def rescind(self, n):
        if self.traits:
            ids = self.traits[n % len(self.traits)]
            self.apply(
                [self.full, self.clean], lambda rt, n: rt.memory.rescind(ids[n], by=OWNER, reason="outgrown")
            )

    @rule(level=LEVELS, really=st.integers(0, 3))
    def erase(self, level, really):
        """The one exception: it may take stronger records with it, so the worlds are not compared afterwards."""
        name = speaker(level).name
        if really == 3:
            self.search_and_compare()
            self.comparable = False
        for rt in self.worlds(level):
            rt.erase(name, by=OWNER, dry_run=really < 3)
        left = [one for one in self.full.memory.everything() if name in one.speakers]
        require(really < 3 or not left, "words outlast erasure")

    def stored(self, rt):
        with rt._db.read() as tx:
            return list(map(tuple, tx.all(UNENDED, least=int(self.threshold), now=tx.now)))

    def strong(self, rt):
        return [
            (one.text, one.type, one.scope, one.key, one.authority, one.state, one.expiry, one.confidence)
            for one in rt.memory.everything()
            if one.authority >= self.threshold and one.state in IN_FORCE
        ]

    @invariant()
    def the_same_stronger_records_are_in_force(self):
        """After each operation it compares the stored rows, which is quicker. The public view is compared last."""
        if self.changed and self.comparable:
            full, clean = self.stored(self.full), self.stored(self.clean)
            require(full == clean, f"with weak operations {full}, and without {clean}")
        self.changed = False

    def search_and_compare(self):
        def look(rt):
            found = rt.memory.search("red blue green", scope="a/b", limit=3, min_authority=self.threshold)
            profile = rt.memory.profile(scope="a/b").values()
            return (
                self.strong(rt),
                [(one.text, one.scope, one.at) for one in found],
                [p for p in profile if p.provenance.authority >= self.threshold],
            )

        require(
            not self.comparable or look(self.full) == look(self.clean),
            "the records, a search or a profile differ",
        )

    def teardown(self):
        self.search_and_compare()
        reached["histories for Strength"] += 1
