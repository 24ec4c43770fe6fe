"""What a guard costs after many calls, and with many rules: make bench-guards"""

import statistics
import tempfile
import time
from contextlib import closing
from itertools import pairwise
from sqlite3 import connect

from pydantic import BaseModel

from blackboard import (
    Agent,
    All,
    Allow,
    Approved,
    Authority,
    Context,
    Loop,
    Message,
    Principal,
    Promote,
    Remembered,
    Runtime,
    Status,
    Verdict,
)
from blackboard.memory import Prohibition
from blackboard.testing import ScriptedModel

from .common import least, table

OWNER = Principal("owner", Authority.OWNER)


def plain(n: int) -> Allow:
    return Allow()


def takes_context(n: int, ctx: Context) -> Allow:
    return Allow()


def reads_calls(n: int, ctx: Context) -> Allow:
    return Allow(f"{len(ctx.calls)} came before")


def early_and_late(guard: object, thread: str | None) -> tuple[float, float]:
    """CPU for each of calls 10 to 30, and 230 to 250."""
    agent = Agent("writer", trust=Authority.OWNER)
    times = []

    @agent.tool(effect=True)
    def write(n: int) -> None:
        times.append(time.process_time())

    agent.guard(write)(guard)

    @agent.goal(tools=[write])
    def work(message: Message) -> Loop[Message]:
        return Loop([message], max_rounds=300)

    model = ScriptedModel(*(ScriptedModel.call("write", n=n) for n in range(250)), "Done.")
    with tempfile.TemporaryDirectory() as folder, Runtime(f"{folder}/db", llm=model) as rt:
        assert rt.run(agent, Message.user("Go."), by=OWNER, thread=thread).status is Status.DONE
    each = [after - before for before, after in pairwise(times)]
    return statistics.median(each[10:30]), statistics.median(each[-20:])


class Edit(BaseModel):
    path: str


class Edited(BaseModel): ...


class RememberedBan(Remembered):
    path: str


class ApprovedBan(Approved):
    path: str


def under_rules(count: int, own: bool) -> tuple[float, float]:
    """The CPU and the bytes of a run with one effect."""
    agent = Agent("editor")

    @agent.goal(effect=True)
    def edit(edit: Edit) -> Edited:
        return Edited()

    if own:

        @agent.promotion
        def adopt(ban: RememberedBan) -> Verdict[ApprovedBan]:
            return Promote(ApprovedBan(path=ban.path))

        @agent.guard(edit)
        def not_banned(edit: Edit, bans: All[ApprovedBan]) -> Allow:
            return Allow()

    with tempfile.TemporaryDirectory() as folder, Runtime(f"{folder}/db") as rt:
        for n in range(count):
            said = rt.memory.observe(f"Never edit file {n}", by=OWNER, source="chat")
            ready_made = Prohibition(statement=said.text, tool="edit", where={"edit.path": str(n)})
            rule = RememberedBan(statement=said.text, path=str(n)) if own else ready_made
            rt.memory.remember(rule, evidence=[said])

        def size() -> int:
            with closing(connect(f"{folder}/db")) as file:
                return file.execute(
                    "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
                ).fetchone()[0]

        def run() -> None:
            assert rt.run(agent, Edit(path="free")).status is Status.DONE

        runs = 3 if own else 30
        before = size()
        return least(run, runs), (size() - before) / runs


def main() -> None:
    rows = []
    for name, guard in (
        ("No `Context`", plain),
        ("Takes `Context`", takes_context),
        ("Reads `ctx.calls`", reads_calls),
    ):
        both = [early_and_late(guard, thread) for thread in (None, "chat")]
        rows.append(
            [name, *(f"{1000 * early:.1f} and {1000 * late:.1f}: {late / early:.1f}" for early, late in both)]
        )
    table(["Guard", "With no thread, ms", "In a thread, ms"], rows)
    rows = []
    for name, own in ("`Prohibition`", False), ("`All[ApprovedX]`", True):
        both = [under_rules(count, own) for count in (10, 1000)]
        rows.append([name, *(f"{1000 * cpu:,.0f} ms, {size / 1000:,.0f} KB" for cpu, size in both)])
    table(["Rules", "10", "1,000"], rows)


if __name__ == "__main__":
    main()
