"""A shop's chat agent, and a model that a test can hold in the middle of a reply."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

from blackboard import Agent, Allow, Authority, Context, Escalate, Loop, Message, Principal, Recall
from blackboard.testing import ScriptedModel

ANN, BOB = Principal("ann"), Principal("bob")
call = ScriptedModel.call


def shop(*, on_refund=None, loop=True, limit=None, **options):
    made = SimpleNamespace(agent=Agent("shop", trust=Authority.OWNER, strict=True), refunds=[])

    def look(order: str, size: int = 0) -> str:
        return f"payment pay_{order} " + "x" * size

    made.agent.tool(look)

    @made.agent.tool(trust=Authority.UNTRUSTED, source_from="url")
    def fetch(url: str) -> str:
        return f"page at {url}"

    @made.agent.tool(effect=True)
    def refund(cents: int, note: str = "") -> str:
        if on_refund:
            on_refund()
        made.refunds.append(cents)
        return f"refunded {cents}"

    @made.agent.guard(refund)
    def small(cents: int) -> Allow | Escalate:
        return Allow() if cents < 100 else Escalate(to="lead")

    def reply(message: Message, memory: Recall) -> Loop[Message]:
        return Loop([*memory.messages(limit=limit), message], system="Be kind.", **options)

    def answer(message: Message, memory: Recall, ctx: Context) -> Message:
        return Message.assistant(ctx.llm.text([*memory.messages(), message], tools=[look], **options))

    if loop:
        made.agent.goal(reply, tools=[look, fetch, refund], max_rounds=2000)
    else:
        made.agent.goal(answer)
    return made


def say(rt, agent, *parts, by=ANN, **options):
    return rt.run(agent, *([Message.user(*parts)] if parts else []), by=by, thread="t", **options)


def shown(rt):
    return [message.text for message in rt.memory.messages("t")]


def seen(model):
    return [(turn.role, turn.text) for turn in model.requests[-1].turns]


class Hold:
    """Call it to wait until the test lets go."""

    def __init__(self):
        self.reached, self.released = threading.Event(), threading.Event()
        self._pool = ThreadPoolExecutor(8)

    def __call__(self):
        self.reached.set()
        assert self.released.wait(30)

    def start(self, function, *arguments, **options):
        return self._pool.submit(function, *arguments, **options)

    def close(self):
        self.released.set()
        self._pool.shutdown()
