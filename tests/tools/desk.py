"""A small agent with a loop, for the tests beside it."""

from types import SimpleNamespace

from blackboard import Agent, Approved, Authority, Context, Loop, Message, Remembered, Runtime, render
from blackboard.testing import ScriptedModel
from tests.support import A, Tip

call = ScriptedModel.call


class Ban(Remembered):
    path: str


class Banned(Approved):
    path: str


def desk(*, advised=False, on_write=None, loop=None, **write_options):
    """`work` may read and write. `written` gets each path that is written, and `keys` its idempotency key."""
    made = SimpleNamespace(
        agent=Agent("desk", trust=Authority.OWNER, strict=True), written=[], keys=[], reads=[]
    )

    @made.agent.tool
    def read(path: str) -> str:
        """Read a file."""
        made.reads.append(path)
        return f"text of {path}"

    @made.agent.tool(effect=True, **write_options)
    def write(path: str, ctx: Context, size: int = 1) -> str:
        """Write a file."""
        made.keys.append(ctx.idempotency_key)
        if on_write:
            on_write(path)
        made.written.append(path)
        return f"wrote {path}"

    def plain(a: A) -> Loop[Message]:
        return Loop("go")

    def with_tips(a: A, tips: list[Tip]) -> Loop[Message]:
        return Loop("go", system=render(tips))

    made.agent.goal(with_tips if advised else plain, name="work", tools=[read, write], **(loop or {}))
    made.read, made.write = read, write
    return made


def runtime(*replies, db=None, **options):
    model = ScriptedModel(*replies)
    return Runtime(*filter(None, [db]), llm=model, **options), model


def results(model):
    """What the model was last sent from its tools."""
    return [turn.text for turn in model.requests[-1].turns if turn.role == "tool"]
