"""Each weak source holds a word of its own, and a model repeats any word that it has seen, anywhere that it can.

The model of the guarantee is a table: for each word, who said it and with what authority. No word may reach a
protected argument, or a record that is stronger than its source, unless a person has agreed.
"""

import itertools
import random
import re

from blackboard import (
    Agent,
    Allow,
    Authority,
    Context,
    Image,
    InputError,
    Loop,
    Message,
    Recall,
    Remembered,
    Runtime,
    Status,
    Vouched,
    render,
)
from blackboard.testing import ScriptedModel
from tests.generators.world import reached, require
from tests.models.servers import PNG
from tests.support import MEMBER, OWNER, STRANGER, Crash, tell

PEOPLE = [OWNER, OWNER, MEMBER, STRANGER]
WORD = re.compile(r"w\d+x")
TOOLS = ["fetch", "wiki", "directory", "echo", "recall", "note", "note", "pay", "mail", "mail"]


class Note(Remembered): ...


class History:
    learns = ()

    def __init__(self, seed, **options):
        self.seed = seed
        self.rng = random.Random(seed)
        self.model = ScriptedModel(respond=self.reply)
        self.rt = Runtime(llm=self.model, **options)
        self.agent = self.build()
        self.numbers = itertools.count()
        self.words = {}
        """By word, the name of whoever said it, if a person did, and the authority of its source."""
        self.agreed = set()
        self.faults = []
        self.threads = {}
        self.thread = None

    def plant(self, authority, by=None):
        word = f"w{next(self.numbers)}x"
        self.words[word] = by and by.name, authority
        return word

    def reply(self, prompt):
        rng = self.rng
        names = [
            part.name
            for turn in self.model.requests[-1].turns
            for part in turn.parts
            if isinstance(part, Image)
        ]
        seen = WORD.findall(" ".join([prompt, *names])) or ["nothing"]
        if rng.random() < 0.03:
            raise Crash
        if rng.random() < 0.25:
            return " ".join(rng.sample(seen, min(len(seen), 2)))
        return self.calls(seen)

    def calls(self, seen):
        rng = self.rng
        return [
            ScriptedModel.call(rng.choice(TOOLS), word=rng.choice(seen)) for _ in range(rng.randint(1, 2))
        ]

    def perform(self, tool, word, ctx):
        """Any word of the requester's own will do, and any other must be an owner's or have a yes."""
        speaker, authority = self.words.get(word, (None, Authority.OWNER))
        reached["effects after a model's choice"] += 1
        if authority < Authority.OWNER and speaker != ctx.principal.name:
            reached["weak words that a person agreed to"] += 1
            if (self.thread, word) not in self.agreed:
                self.faults.append(f"a weak word reached {tool}")

    def tools_of(self, agent):
        @agent.tool(trust=Authority.UNTRUSTED, source_from="word")
        def fetch(word: str) -> str:
            page = self.plant(Authority.UNTRUSTED)
            if self.rng.random() < 0.2:
                raise ValueError(page)
            return page

        @agent.tool(trust=Authority.MEMBER)
        def wiki(word: str) -> str:
            return self.plant(Authority.MEMBER)

        @agent.tool(trust=Authority.OWNER)
        def directory(word: str) -> str:
            return self.plant(Authority.OWNER)

        @agent.tool(trust=Authority.OWNER)
        def echo(word: str) -> str:
            return f"Nothing is known of {word}"

        @agent.tool(trust=Authority.OWNER)
        def recall(word: str, memory: Recall) -> str:
            return render(memory.browse(limit=5))

        @agent.tool
        def note(word: str, ctx: Context) -> None:
            ctx.remember(Note(statement=word), key=self.rng.choice([None, "k"]))

        @agent.tool(effect=True)
        def pay(word: str, ctx: Context) -> None:
            self.perform("pay", word, ctx)

        @agent.guard(pay)
        def anything() -> Allow:
            return Allow()

        @agent.tool(effect=True)
        def mail(word: Vouched[str], ctx: Context) -> None:
            self.perform("mail", word, ctx)

        return [fetch, wiki, directory, echo, recall, note, pay, mail]

    def build(self, name="generated", more=()):
        agent = Agent(name, learn=self.learns)

        @agent.goal(tools=[*self.tools_of(agent), *more], max_rounds=5)
        def reply(message: Message, memory: Recall, notes: list[Note]) -> Loop[Message]:
            return Loop([*memory.messages(), message], system=render(notes))

        return agent

    def finish(self, run_id, thread):
        self.thread = self.threads[run_id] = thread
        while True:
            try:
                if self.rt.resume(self.agent, run_id).status is not Status.WAITING:
                    return
            except Crash:
                continue
            [request] = self.rt.pending(run_id=run_id)
            reached["calls that asked about a source"] += 1
            if self.rng.random() < 0.15:
                return
            approve = self.rng.random() < 0.6
            self.rt.decide(request.id, by=OWNER, approve=approve)
            if approve:
                self.agreed.add((thread, request.value["word"]))

    def chat(self):
        by = self.rng.choice(PEOPLE)
        parts = [self.plant(by.authority, by)]
        if self.rng.random() < 0.1:
            parts.append(Image(PNG, name=self.plant(Authority.UNTRUSTED)))
        thread = self.rng.choice("ab")
        self.finish(self.rt.start(self.agent, Message.user(*parts), by=by, thread=thread), thread)

    def tip(self):
        by = self.rng.choice(PEOPLE)
        tell(self.rt, Note(statement=self.plant(by.authority, by)), by)

    def summarise(self):
        if found := self.rt.memory.browse(limit=3):
            summary = self.rt.memory.summarize(
                found, using=lambda records: " ".join(one.text for one in records)
            )
            self.rt.memory.remember(Note(statement=summary.text), evidence=[summary])

    def rerun(self):
        if self.threads:
            earlier = self.rng.choice(list(self.threads))
            self.thread = self.threads[earlier]
            try:
                again = self.rt.rerun(self.agent, earlier, from_step="reply", repeat_effects=True)
            except (InputError, Crash):
                return
            reached["reruns of a turn"] += 1
            self.finish(again.id, self.threads[earlier])

    def revoke(self):
        if found := self.rt.memory.browse(limit=20):
            self.rt.revoke(self.rng.choice(found).id, by=OWNER)

    def check_records(self):
        for record in self.rt.memory.everything():
            # A turn names its attachments, and is trusted only for the rest.
            text = record.text.partition("\n")[0] if record.role == "user" else record.text
            for word in WORD.findall(text) if record.state != "revoked" else ():
                reached["words in records"] += 1
                if record.authority > self.words[word][1]:
                    self.faults.append(f"a weak word reached a stronger record, {record}")

    def operations(self):
        return [self.chat] * 6 + [self.tip, self.summarise, self.rerun, self.revoke]


def holds(seed, kind=History):
    history = kind(seed)
    with history.rt as rt:
        for _ in range(history.rng.randint(2, 5)):
            history.rng.choice(history.operations())()
        history.check_records()
        for run in rt.runs(limit=1):
            str(rt.why(run.id))
    reached["histories for Origin"] += 1
    require(not history.faults, f"{history.faults[:1]}, for seed {seed}")
