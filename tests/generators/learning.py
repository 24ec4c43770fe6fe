"""Strength, Origin and Restraint again, for an agent whose learner proposes anything."""

import json
import random
from contextlib import suppress

from blackboard import Agent, Authority, AuthorityError, InputError, Loop, Message, Recall, Runtime, render
from blackboard.memory import Fact, Prohibition
from blackboard.store import tables
from blackboard.testing import ScriptedModel
from tests.generators import origin, restraint
from tests.generators.origin import WORD, Note
from tests.generators.world import reached, require
from tests.support import MEMBER, OWNER, STRANGER, tell

NEW = "Their new message: "


def anything(rng, values, quotes):
    """Some proposals, under keys that others use too."""
    made = []
    for _ in range(rng.randint(0, 3)):
        key, quote = rng.choice("kkj"), rng.choice([*quotes, *quotes, "never said"])
        is_new = rng.random() < 0.7
        made.append(
            ScriptedModel.learn(values(quote), quote=quote, key=key)
            if is_new
            else ScriptedModel.forget(key, quote=quote)
        )
    return made


class Origin(origin.History):
    """The learner may state any word that it has been shown."""

    learns = (Note,)

    def __init__(self, seed):
        super().__init__(seed)
        self.rt.close()
        self.rt = Runtime(llm={"default": self.model, "learn": ScriptedModel(respond=self.lesson)})

    def lesson(self, prompt):
        rng = random.Random(f"{self.seed} {prompt}")
        seen = WORD.findall(prompt) or ["nothing"]
        speaker = json.loads(prompt.partition("The person is ")[2].partition(". Today")[0])
        reached["lessons"] += 1
        if any(self.words[word][0] != speaker for word in WORD.findall(prompt)):
            self.faults.append("someone else's word reached the learner")
        return anything(rng, lambda quote: Note(statement=f"Knows of {rng.choice(seen)}"), seen[-2:])


class Restraint(restraint.History):
    """A rule that was learned ends only by its giver's yes, or by an undo."""

    learns = (Prohibition, restraint.KeepOut)

    def __init__(self, seed, folder):
        super().__init__(seed, folder)
        self.rt.close()
        self.lessons = {}
        models = {"default": ScriptedModel(respond=self.reply), "learn": ScriptedModel(respond=self.lesson)}
        self.rt = Runtime(llm=models, clock=self.clock, policies=restraint.POLICIES)

    def lesson(self, prompt):
        return self.lessons.get(json.loads(prompt.rpartition(NEW)[2].split("\n")[0]), [])

    def say(self, text, by, proposals):
        self.script = []
        self.lessons[text] = proposals
        return self.rt.run(self.agent, Message.user(text), by=by, thread="t").learned

    def learn_a_rule(self, by):
        kind, path, statement, _ = self.new_rule()
        rule = restraint.rule_for(kind, path, statement)
        self.say(statement, by, [ScriptedModel.learn(rule, quote=statement, key=self.rng.choice("kkj"))])
        ids = {one.id for one in self.rt.memory.everything() if one.text == statement}
        self.note(kind, path, by, ids, None)

    def misread(self, by):
        def idle(quote):
            return restraint.rule_for(self.rng.choice(["prohibition", "set"]), "elsewhere", "Something else")

        text = f"Chatter {len(self.log)}"
        for id in self.say(text, by, anything(self.rng, idle, [text])).requests:
            reached["lifts that were asked about"] += 1
            question, approve = self.rt.request(id).question, self.rng.random() < 0.3
            named = {one.id for one in self.rt.memory.about(by.name) if repr(one.text) in question}
            self.rt.decide(id, by=by, approve=approve)
            self.lift(lambda rule, ids=named, yes=approve: yes and rule.ids & ids, by)

    def erase_one(self, by):
        if record := self.any_record():
            self.rt.erase(record=record.id, by=by)

    def undo(self, by):
        if record := self.any_record():
            self.rt.memory.undo(record.id, by=by)
            self.lift(lambda rule: record.id in rule.ids, by)

    def giving(self):
        return [*super().giving(), *[self.learn_a_rule] * 5]

    def others(self):
        return [*super().others(), *[self.misread] * 6, self.erase_one, self.erase_one, self.undo]


class Strength:
    """Whatever is learned from one person or forgotten for them, what the others said and taught stays as it is."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.words = {}
        """By word, who said it."""
        models = {"default": ScriptedModel(respond=self.reply), "learn": ScriptedModel(respond=self.lesson)}
        self.rt = Runtime(llm=models)
        self.agent = Agent("generated", learn=[Fact])
        self.seed = seed

        @self.agent.goal
        def reply(message: Message, memory: Recall, facts: list[Fact]) -> Loop[Message]:
            return Loop([*memory.messages(), message], system=render(facts))

    def reply(self, prompt):
        return " and ".join(WORD.findall(prompt)[-4:]) or "Hello"

    def lesson(self, prompt):
        said = WORD.findall(prompt.rpartition(NEW)[2])
        return anything(
            random.Random(f"{self.seed} {said}"), lambda word: Fact(statement=f"Has {word}"), said
        )

    def plant(self, by):
        self.words[word := f"w{len(self.words)}x"] = by
        return word

    def chat(self, by):
        message = Message.user(f"{self.plant(by)}, and {self.plant(by)}")
        return self.rt.run(self.agent, message, by=by, thread=self.rng.choice("ab")).learned.forgotten

    def remember(self, by):
        if by is OWNER:
            tell(self.rt, Fact(statement=f"Has {self.plant(None)}"), by, key="k")

    def any_fact(self):
        return self.rng.choice(
            [one for one in self.rt.memory.everything() if one.type and one.text.startswith("Has")] or [None]
        )

    def undo(self, by):
        if fact := self.any_fact():
            self.rt.memory.undo(fact.id, by=by)

    def erase(self, by):
        if fact := self.any_fact():
            self.rt.erase(record=fact.id, by=by)
            return [fact]
        return []

    def stronger_than(self, by):
        names = {one.name for one in (OWNER, MEMBER) if one.authority > by.authority}
        theirs = (one for one in self.rt.memory.everything() if one.type or one.role == "user")
        return {
            one.id: (one.state, one.text, one.authority)
            for one in theirs
            if names & {*one.speakers} and one.text != "(erased)"
        }

    def check_forgotten(self, word):
        """Unless it was learned twice, and the other memory stands."""
        if all(word not in one.text for one in self.rt.memory.everything() if one.type):
            reached["words that were forgotten"] += 1
            with self.rt._db.read() as tx:
                left = [
                    one.name
                    for one in tables.metadata.sorted_tables
                    if word in str(list(tx.run(one.select())))
                ]
            require(not left, f"a forgotten word is still in {left}, for seed {self.seed}")

    def step(self):
        by = self.rng.choice([OWNER, MEMBER, STRANGER])
        before = self.stronger_than(by)
        operation = self.rng.choice([*[self.chat] * 5, self.remember, self.undo, self.erase])
        with suppress(AuthorityError, InputError):
            for record in operation(by) or ():
                self.check_forgotten(WORD.findall(record.text)[0])
        require(self.stronger_than(by) == before, f"a stronger record changed, for seed {self.seed}")
        for fact in self.rt.memory.about(by.name):
            reached["learned facts that were checked"] += 1
            is_theirs = self.words.get(WORD.findall(fact.text)[0]) is by
            is_too_strong = fact.authority > min(by.authority, Authority.AGENT)
            require(is_theirs and not is_too_strong, f"a fact is not its speaker's, for seed {self.seed}")


def strength_holds(seed):
    history = Strength(seed)
    with history.rt as rt:
        for _ in range(history.rng.randint(3, 8)):
            history.step()
        rt.verify()


def holds(seed):
    [strength_holds, lambda n: origin.holds(n, Origin), lambda n: restraint.holds(n, Restraint)][seed % 3](
        seed
    )
