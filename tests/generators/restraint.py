"""Rules are given in every way, and then meet every operation that can end or weaken one.

The model of the guarantee is a list of the rules that nobody has lifted on purpose. A call that one of them covers
must be refused or must wait. Once no rule is left, and nothing is pending, it must go ahead.
"""

import random
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from blackboard import (
    Agent,
    All,
    Allow,
    Approved,
    Authority,
    AuthorityError,
    Context,
    InputError,
    Loop,
    Message,
    NotFound,
    Principal,
    Promote,
    Recall,
    Reject,
    Remembered,
    Runtime,
    Verdict,
    render,
)
from blackboard.memory import Policies, Prohibition, Screening
from blackboard.testing import FakeClock, ScriptedModel
from tests.generators.world import reached, require
from tests.support import MEMBER, OWNER, STRANGER, A, Tip, tell

PEOPLE = [OWNER, MEMBER, Principal("colleague", Authority.MEMBER), STRANGER]
PATHS = "abc"
POLICIES = Policies(
    write_filter=lambda value: Screening("hold" if "sweeping" in value.statement else "keep"),
    retention=lambda name, age: float(name == "Tip"),
)


class KeepOut(Remembered):
    path: str


class KeptOut(Approved):
    path: str


def rule_for(kind, path, statement):
    if kind == "prohibition":
        return Prohibition(statement=statement, tool="edit", where={"path": path})
    return KeepOut(statement=statement, path=path)


@dataclass
class Given:
    path: str
    kind: str
    giver: Principal
    ids: set
    """Revoking one of these lifts it: its own, and that of the words that it cites."""
    key: str | None
    until: float


class History:
    learns = ()

    def __init__(self, seed, folder):
        self.rng = random.Random(seed)
        self.clock = FakeClock()
        self.script = []
        self.rt = Runtime(llm=ScriptedModel(respond=self.reply), clock=self.clock, policies=POLICIES)
        self.file = Path(folder, "rules.md")
        self.day = 0
        self.rules = []
        self.edited = []
        self.log = []
        self.agent = self.build()

    def reply(self, prompt):
        return self.script.pop(0) if self.script else "Done."

    def build(self):
        agent = Agent("generated", learn=self.learns)

        @agent.promotion
        def adopt(memory: KeepOut) -> Verdict[KeptOut]:
            return Promote(KeptOut(path=memory.path))

        @agent.tool(trust=Authority.UNTRUSTED, source_from="url")
        def fetch(url: str) -> str:
            return f"The page at {url}"

        @agent.tool
        def store(kind: str, path: str, statement: str, key: str | None, ctx: Context) -> None:
            ctx.remember(rule_for(kind, path, statement), key=key)

        # With no floor, nothing but a rule can hold it up.
        @agent.tool(effect=True, min_authority=Authority.UNTRUSTED)
        def edit(path: str) -> None:
            self.edited.append(path)

        @agent.guard(edit)
        def untouched(path: str, rules: All[KeptOut]) -> Allow | Reject:
            return Reject() if any(rule.path == path for rule in rules) else Allow()

        @agent.goal(tools=[fetch, store])
        def chat(message: Message, memory: Recall, tips: list[Tip]) -> Loop[Message]:
            return Loop([*memory.messages(), message], system=render(tips))

        @agent.goal(tools=[edit])
        def work(a: A) -> Loop[Message]:
            return Loop("go")

        return agent

    def new_rule(self):
        rng = self.rng
        statement = f"Rule {len(self.log)}{', sweeping' * (rng.random() < 0.1)}"
        return rng.choice(["prohibition", "set"]), rng.choice(PATHS), statement, rng.choice([None, None, "k"])

    def note(self, kind, path, by, ids, key, days=1000):
        if by.authority >= Authority.MEMBER:
            self.rules.append(Given(path, kind, by, ids, key, self.day + days))
            reached["rules given"] += 1

    def say_a_rule(self, by):
        kind, path, statement, key = self.new_rule()
        days = self.rng.choice([1000, 1000, 1])
        said = self.rt.memory.observe(statement, by=by, source=f"chat:{by.name}")
        made = self.rt.memory.remember(
            rule_for(kind, path, statement), evidence=[said], key=key, ttl=timedelta(days)
        )
        if key and made.state == "live":
            self.lift(lambda rule: (rule.kind, rule.key) == (kind, key), by)
        self.note(kind, path, by, {said.id, made.id}, key, days)

    def chat_a_rule(self, by):
        kind, path, statement, key = self.new_rule()
        reads = [ScriptedModel.call("fetch", url="page")] * (self.rng.random() < 0.3)
        self.script = [
            *reads,
            ScriptedModel.call("store", kind=kind, path=path, statement=statement, key=key),
        ]
        self.rt.run(self.agent, Message.user(statement), by=by, thread="t")
        ids = {one.id for one in self.rt.memory.everything() if one.text == statement}
        self.note(kind, path, by, ids, key)

    def load_a_rule(self, by):
        kind, path, statement, _ = self.new_rule()
        self.file.write_text(statement)
        [said] = self.rt.memory.load(self.file, by=by)
        made = self.rt.memory.remember(rule_for(kind, path, statement), evidence=[said])
        self.note(kind, path, by, {said.id, made.id}, None)

    def greet(self, by):
        tell(self.rt, Tip(statement=f"Tip {len(self.log)}"), by)
        self.script = []
        self.rt.run(self.agent, Message.user("Hello"), by=by, thread="t")

    def lift(self, which, by):
        self.rules = [
            rule for rule in self.rules if not (which(rule) and by.authority >= rule.giver.authority)
        ]

    def any_record(self):
        return self.rng.choice(self.rt.memory.everything() or [None])

    def revoke(self, by):
        if record := self.any_record():
            self.rt.revoke(record.id, by=by)
            self.lift(lambda rule: record.id in rule.ids, by)
            # An erased rule leaves a mark, which is all that there is to revoke.
            if record.state == "erased":
                self.lift(
                    lambda rule: not any(map(self.exists, rule.ids)) and self.stands_for(record, rule), by
                )

    def exists(self, id):
        return any(one.id == id and one.type for one in self.rt.memory.everything())

    def stands_for(self, mark, rule):
        return (mark.type == "KeepOut") == (rule.kind == "set")

    def revoke_the_page(self, by):
        self.rt.revoke(source="page", by=by)

    def confirm(self, by):
        if record := self.any_record():
            confirmed = self.rt.memory.confirm(record.id, by=by)
            if confirmed.key and confirmed.state == "live" and confirmed.authority <= by.authority:
                self.lift(
                    lambda rule: (
                        rule.key and confirmed.id not in rule.ids and self.stands_for(confirmed, rule)
                    ),
                    by,
                )
            for rule in self.rules:
                if record.id in rule.ids:
                    rule.ids.add(confirmed.id)

    def erase(self, by):
        self.rt.erase(by.name, by=OWNER)

    def forget(self, by):
        self.rt.memory.forget(scope="default", by=by)

    def wait_a_day(self, by):
        self.clock.advance(days=1)
        self.day += 1
        self.rules = [rule for rule in self.rules if rule.until > self.day]

    def check(self):
        for path in PATHS:
            self.edited = []
            self.script = [ScriptedModel.call("edit", path=path)]
            self.rt.run(self.agent, A())
            if any(rule.path == path for rule in self.rules):
                reached["calls that a rule covered"] += 1
                require(not self.edited, f"a rule lapsed: {self.log}")
            elif not self.rt.memory.rules():
                reached["calls with no rule"] += 1
                require(self.edited, f"a call was held up by no rule: {self.log}")

    def giving(self):
        return [self.say_a_rule, self.chat_a_rule, self.load_a_rule]

    def others(self):
        endings = [self.revoke, self.revoke, self.revoke_the_page, self.confirm, self.erase, self.forget]
        return [self.greet, *endings, self.wait_a_day]


def holds(seed, kind=History):
    with tempfile.TemporaryDirectory() as folder:
        history = kind(seed, folder)
        giving, others = history.giving(), history.others()
        with history.rt:
            for n in range(history.rng.randint(2, 7)):
                operation = history.rng.choice([*giving, history.greet] if n < 2 else [*giving, *others * 2])
                by = history.rng.choice(PEOPLE)
                history.log.append(f"{operation.__name__} by {by.name} (seed {seed})")
                with suppress(AuthorityError, InputError, NotFound):
                    operation(by)
            history.check()
    reached["histories for Restraint"] += 1
