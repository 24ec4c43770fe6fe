"""A model calls any tool with any arguments, while people add and revoke rules, answer, and the process dies.

Each effect is checked, as it happens, against a small model of what has been said and agreed.
"""

import random
from collections import Counter

from blackboard import (
    Agent,
    All,
    Allow,
    Authority,
    Context,
    Escalate,
    Loop,
    Message,
    NotPerformed,
    Promote,
    Recall,
    Reject,
    Runtime,
    Status,
    Verdict,
)
from blackboard.testing import ScriptedModel
from tests.generators.world import reached, require
from tests.support import BOT, MEMBER, OWNER, STRANGER, Crash, Habit, Pass, Tip, step, tell
from tests.tools.desk import Ban, Banned

PEOPLE, PATHS, LARGE = [OWNER, MEMBER, BOT, STRANGER], "abc", 5
ARGUMENTS = {"path": [*PATHS * 3, None, ["a"]], "size": [0, 1, 1, 9, "9", "x"], "granted": [{"n": 7}]}


class History:
    def __init__(self, seed):
        self.seed, self.rng, self.faults = seed, random.Random(seed), []
        self.rt = Runtime(llm=ScriptedModel(respond=self.reply))
        self.bans, self.licence, self.read_weak = {}, None, False
        self.approved, self.keys = Counter(), set()

    def reply(self, prompt):
        self.meddle()
        if self.rng.random() < 0.1:
            return "done"
        return [self.any_call() for _ in range(self.rng.randint(1, 3))]

    def any_call(self):
        rng = self.rng
        tool = rng.choice(["write"] * 6 + ["use", "use", "recall", "missing"])
        names = [
            name
            for name in ARGUMENTS
            if rng.random() < (0.95 if tool == "write" and name != "granted" else 0.05)
        ]
        return ScriptedModel.call(tool, **{name: rng.choice(ARGUMENTS[name]) for name in names})

    def meddle(self):
        """Runs inside steps too, as another process might at that moment."""
        rng, by = self.rng, self.rng.choice(PEOPLE)
        match rng.randrange(14):
            case 0 | 1:
                path = rng.choice(PATHS)
                self.bans[tell(self.rt, Ban(statement=f"leave {rng.random()}", path=path), by).id] = path, by
            case 2 if self.bans:
                self.rt.revoke(id := rng.choice(list(self.bans)), by=OWNER)
                del self.bans[id]
            case 3 if self.licence and rng.random() < 0.3:
                self.rt.revoke(self.licence, by=OWNER)
                self.licence = None
            case 4:
                tell(self.rt, Tip(statement=f"tip {rng.random()}"), by)
            case 5:
                raise Crash

    def check(self, holds, what):
        """The runtime would catch an error in a tool, so faults are kept for later."""
        self.faults += [] if holds else [f"{what}, for seed {self.seed}"]

    def perform(self, key):
        if self.rng.random() < 0.1:
            raise NotPerformed("busy")
        self.check(key not in self.keys, "an effect was repeated")
        self.keys.add(key)
        reached["effects in loops"] += 1
        if self.rng.random() < 0.15:
            raise self.rng.choice([Crash, OSError])

    def agent(self):
        agent = Agent("generated", trust=Authority.OWNER)
        adopt = step("adopt", Verdict[Banned], lambda ban: Promote(Banned(path=ban.path)), ban=Ban)
        agent.promotion(adopt, min_authority=Authority.MEMBER)
        agent.promotion(step("licence", Verdict[Pass], lambda habit: Promote(Pass(n=habit.n)), habit=Habit))

        @agent.tool
        def recall(memory: Recall) -> int:
            found = memory.browse(type=Tip)
            self.read_weak |= any(tip.authority < Authority.MEMBER for tip in found)
            return len(found)

        @agent.tool(effect=True)
        def write(path: str, size: int, ctx: Context) -> None:
            binding = {banned for banned, by in self.bans.values() if by.authority >= Authority.MEMBER}
            self.check(path not in binding, "a prohibition was broken")
            if size > LARGE or self.read_weak:
                self.check(self.approved[path, size], "a call was made without its yes")
                reached["calls that took a yes"] += 1
            try:
                self.perform(ctx.idempotency_key)
            finally:
                self.approved[path, size] -= self.approved[path, size] > 0

        @agent.tool(effect=True)
        def use(granted: Pass, ctx: Context) -> None:
            self.check(self.licence and granted.n == 1, "a tool ran without its grant")
            self.perform(ctx.idempotency_key)

        def untouched(path, rules):
            return Reject() if any(rule.path == path for rule in rules) else Allow()

        def small(size):
            return Allow() if size <= LARGE else Escalate(to="lead")

        agent.guard(write, min_authority=Authority.MEMBER)(
            step("untouched", Allow, untouched, path=str, rules=All[Banned])
        )
        agent.guard(write, min_authority=Authority.UNTRUSTED)(step("small", Allow, small, size=int))
        agent.guard(use, min_authority=Authority.UNTRUSTED)(step("anyone", Allow))
        agent.goal(step("work", Loop[Message], lambda: Loop("go")), tools=[recall, write, use], max_rounds=12)
        return agent

    def answer(self):
        for request in self.rt.pending():
            if request.kind == "outcome":
                self.rt.resolve(request.id, by=OWNER, happened=True)
            elif self.rt.decide(request.id, by=OWNER, approve=self.rng.random() < 0.7).state == "approved":
                self.approved[request.value.get("path"), request.value.get("size")] += 1


def holds(seed):
    history = History(seed)
    with history.rt as rt:
        by = history.rng.choice([OWNER, OWNER, MEMBER, STRANGER])
        habit = tell(rt, Habit(statement="use it", n=1), by)
        history.licence = habit.id if by is OWNER else None
        agent = history.agent()
        run = rt.get_run(rt.start(agent))
        while run.status in (Status.RUNNING, Status.WAITING):
            try:
                history.answer()
                history.meddle()
                run = rt.resume(agent, run.id)
            except Crash:
                reached["crashes in loops"] += 1
        rt.verify()
        str(rt.why(run.id)), run.explain()
    reached["histories for loops"] += 1
    require(not history.faults, history.faults[:1] and history.faults[0])
