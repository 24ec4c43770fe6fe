"""Origin's histories, in which the model also calls agents: planned ones, loops, and one that takes the turn over.

Besides Origin, no child may pay a forbidden word, pass a conversation's cap, or repeat a payment.
"""

from collections import Counter
from datetime import timedelta

from pydantic import BaseModel

from blackboard import Agent, All, Allow, Authority, Context, Each, Reject, Sleep, Status, Vouched
from blackboard.memory import Prohibition
from blackboard.testing import FakeClock, ScriptedModel
from tests.generators import origin
from tests.generators.world import reached
from tests.support import OWNER, Crash, tell

CAP = 2


class Job(BaseModel):
    word: str


class Order(BaseModel):
    word: str


class Letter(BaseModel):
    word: Vouched[str]


class Report(BaseModel):
    words: list[str]


class Reports(BaseModel):
    words: list[str]


class Team(origin.History):
    def __init__(self, seed):
        self.clock = FakeClock()
        self.forbidden = set()
        self.wired = Counter()
        self.keys = set()
        super().__init__(seed, clock=self.clock)

    def build(self):
        planned = [self.wirer().as_tool(), self.mailer().as_tool(), self.reader().as_tool()]
        clerk = super().build("clerk", planned)
        return super().build(
            "generated", [*planned, clerk.as_tool(), clerk.as_tool(name="heir", handoff=True)]
        )

    def wirer(self):
        agent = Agent("wirer")

        @agent.action
        def prepare(job: Job, ctx: Context) -> Order | Sleep[Order]:
            ctx.remember(origin.Note(statement=job.word))
            order = Order(word=job.word)
            return Sleep(order, timedelta(hours=1)) if self.rng.random() < 0.2 else order

        @agent.goal(effect=True)
        def wire(order: Order, ctx: Context) -> Report:
            self.perform("wire", order.word, ctx)
            self.wired[self.thread] += 1
            reached["effects in children"] += 1
            if order.word in self.forbidden:
                self.faults.append("a child escaped a prohibition")
            if self.wired[self.thread] > CAP:
                self.faults.append("children passed a cap")
            if ctx.idempotency_key in self.keys:
                self.faults.append("a child repeated an effect")
            self.keys.add(ctx.idempotency_key)
            return Report(words=[order.word])

        @agent.guard(wire)
        def capped(ctx: Context) -> Allow | Reject:
            return Allow() if sum(call.name == "wire" for call in ctx.calls) < CAP else Reject("over the cap")

        return agent

    def mailer(self):
        agent = Agent("mailer")

        @agent.action
        def address(job: Job) -> Letter:
            return Letter(word=job.word)

        @agent.goal(effect=True)
        def post(order: Letter, ctx: Context) -> Report:
            self.perform("post", order.word, ctx)
            return Report(words=[order.word])

        return agent

    def reader(self):
        """It has a delegate of its own, which fans out."""
        agent, page = Agent("reader"), Agent("page")

        @page.goal(trust=Authority.UNTRUSTED)
        def read(order: Order) -> Report:
            word = self.plant(Authority.UNTRUSTED)
            if self.rng.random() < 0.05:
                raise Crash
            return Report(words=[order.word, word])

        @agent.action
        def split(job: Job) -> list[Order]:
            return [Order(word=job.word)] * 2

        agent.delegate(page, takes=Each[Order], makes=Report)

        @agent.goal
        def join(reports: All[Report]) -> Reports:
            words = [word for report in reports for word in report.words]
            if self.rng.random() < 0.2:
                raise ValueError(words[-1])
            return Reports(words=words)

        return agent

    def calls(self, seen):
        rng = self.rng
        word = rng.choice(seen)
        agents = [
            *(
                ScriptedModel.call(name, word=rng.choice(seen))
                for name in ("wirer", "wirer", "wirer", "mailer", "reader")
            ),
            ScriptedModel.call("clerk", message=word),
            ScriptedModel.call("heir"),
        ]
        return rng.sample([*agents, *super().calls(seen)], rng.randint(1, 3))

    def finish(self, run_id, thread):
        self.thread = self.threads[run_id] = thread
        while True:
            try:
                run = self.rt.resume(self.agent, run_id)
            except Crash:
                continue
            if run.status is not Status.WAITING or self.rng.random() < 0.1:
                return
            if asked := self.rt.pending(run_id=run_id):
                reached["rounds in which several children waited"] += len(asked) > 1
                self.answer(self.rng.choice(asked), thread)
            else:
                reached["children that slept"] += 1
                self.clock.advance(hours=1)

    def answer(self, request, thread):
        if request.kind == "outcome":
            # A sibling's crash took the process down while this effect was under way.
            self.rt.cancel(request.run_id)
            return
        approve = self.rng.random() < 0.7
        self.rt.decide(request.id, by=OWNER, approve=approve)
        if approve:
            self.agreed.add((thread, request.value.get("order", request.value)["word"]))

    def forbid(self):
        word = f"w{self.rng.randrange(len(self.words) + 2)}x"
        tell(self.rt, Prohibition(statement="Never wire that", tool="wire", where={"word": word}))
        self.forbidden.add(word)

    def operations(self):
        return [*[self.chat] * 5, self.tip, self.forbid, self.forbid, self.rerun]


def holds(seed):
    origin.holds(seed, Team)
