"""What a step, and an import, cost beside LangGraph: make bench"""

import asyncio
import itertools
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import TypedDict

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import END, START, StateGraph
from pydantic import BaseModel, create_model

from blackboard import Agent, Approved, Authority, Budget, Principal, Promote, Remembered, Runtime, Verdict

from .common import action, as_async, chain, least, table, verdict

DEFINE = """
from pydantic import BaseModel
from blackboard import Agent
class A(BaseModel): n: int
class B(BaseModel): n: int
agent = Agent("a")
@agent.goal
def make(a: A) -> B: return B(n=a.n)
agent.check()
"""


ROUNDS = 2000
KILOBYTE = "0123456789abcdef" * 64


class Count(TypedDict):
    n: int
    text: str


def ours(length: int, database: str | None, awaited: bool = False) -> float:
    agent, first = chain(length, KILOBYTE, awaited=awaited)
    with Runtime(database) as rt, asyncio.Runner() as loop:

        def run() -> BaseModel:
            return (loop.run(rt.arun(agent, first)) if awaited else rt.run(agent, first)).result

        assert run().n == length
        return least(run, max(3, 600 // length)) / length


def langgraph(length: int, saver: object, loop: asyncio.Runner | None = None, **options: str) -> float:
    def node(state: Count) -> Count:
        return {"n": state["n"] + 1, "text": state["text"]}

    graph, names, threads = StateGraph(Count), [f"step{n}" for n in range(length)], itertools.count()
    for name in names:
        graph.add_node(name, as_async(node) if loop else node)
    for before, after in itertools.pairwise([START, *names, END]):
        graph.add_edge(before, after)
    compiled, first = graph.compile(checkpointer=saver), {"n": 0, "text": KILOBYTE}

    def run() -> dict:
        config = {"configurable": {"thread_id": str(next(threads))}, "recursion_limit": length + 9}
        return (
            loop.run(compiled.ainvoke(first, config, **options))
            if loop
            else compiled.invoke(first, config, **options)
        )

    assert run()["n"] == length
    return least(run, max(3, 600 // length)) / length


def langgraph_awaited(length: int, path: str) -> float:
    with asyncio.Runner() as loop:
        opening = AsyncSqliteSaver.from_conn_string(path)
        try:
            return langgraph(length, loop.run(opening.__aenter__()), loop, durability="sync")
        finally:
            loop.run(opening.__aexit__(None, None, None))


class Round(BaseModel):
    n: int


class Habit(Remembered): ...


class Go(Approved):
    n: int


class Halfway(BaseModel):
    n: int


def each_of(total: int, length: int, run: Callable[[], None]) -> float:
    """CPU per round. Short runs are repeated up to the same total, so that they get no more chances than long ones."""
    return least(lambda: [run() for _ in range(total // length)], 2) / total


def looping(rounds: int, granted: bool) -> float:
    """CPU per step, in a loop of two steps. If `granted`, one is a promotion and the other needs its grant."""
    agent, middle = Agent("loop"), Go if granted else Halfway
    more, enough = (
        action(name, [Round], bool, lambda r, on=on: (r.n < rounds) == on)
        for name, on in [("more", True), ("enough", False)]
    )
    if granted:
        agent.promotion(
            action("first", [Round, Habit], Verdict[Go], lambda r, _: Promote(Go(n=r.n))),
            when=more,
            max_runs=rounds,
        )
    else:
        agent.action(action("first", [Round], Halfway, lambda r: Halfway(n=r.n)), when=more, max_runs=rounds)
    agent.action(action("second", [middle], Round, lambda value: Round(n=value.n + 1)), max_runs=rounds)
    agent.goal(action("finish", [Round], end := create_model("End"), lambda _: end()), when=enough)
    with (
        tempfile.TemporaryDirectory() as folder,
        Runtime(f"{folder}/db", budget=Budget(steps=3 * rounds)) as rt,
    ):
        tell(rt)

        def run() -> None:
            assert rt.run(agent, Round(n=0)).get(Round).n == rounds

        return each_of(ROUNDS, rounds, run) / 2


def on_one_grant(length: int, granted: bool) -> float:
    """CPU per step, in a chain in which each step also takes one value that a promotion, or an action, has made."""
    agent, shared = Agent("chain"), Go if granted else Halfway
    if granted:
        agent.promotion(action("first", [Habit], Verdict[Go], lambda _: Promote(Go(n=0))))
    else:
        agent.action(action("first", [], Halfway, lambda: Halfway(n=0)))
    types = [create_model(f"Value{n}", text=(str, KILOBYTE)) for n in range(length + 1)]
    for n, cls in enumerate(types[1:]):
        declare = agent.goal if n + 1 == length else agent.action
        declare(action(f"step{n}", [types[n], shared], cls, lambda value, _, cls=cls: cls(text=value.text)))
    with tempfile.TemporaryDirectory() as folder, Runtime(f"{folder}/db") as rt:
        tell(rt)

        def run() -> None:
            assert rt.run(agent, types[0]()).result.text == KILOBYTE

        return each_of(ROUNDS, length, run)


def tell(rt: Runtime) -> None:
    said = rt.memory.observe("Go on", by=Principal("owner", Authority.OWNER), source="bench")
    rt.memory.remember(Habit(statement=said.text), evidence=[said])


def lookups() -> float:
    agent, types = Agent("lookups"), [create_model(f"Found{n}") for n in range(9)]
    for n, cls in enumerate(types[:8]):
        agent.action(action(f"look{n}", [], cls, lambda cls=cls: time.sleep(0.1) or cls()))
    agent.goal(action("join", types[:8], types[8], lambda *_: types[8]()))
    rt = Runtime()
    return least(lambda: rt.run(agent), 5, time.perf_counter)


def starting(script: str) -> float:
    return least(lambda: subprocess.run([sys.executable, "-c", script], check=True), 7, time.perf_counter)


def main() -> None:
    rows = []

    def compare(what: str, mine: float, theirs: float, target: float, unit: str = "µs") -> None:
        shown = [f"{value * (1e6 if unit == 'µs' else 1e3):,.0f} {unit}" for value in (mine, theirs)]
        rows.append([what, *shown, f"{mine / theirs:.2f}", target, verdict(mine <= target * theirs)])

    for length in (20, 200):
        with (
            tempfile.TemporaryDirectory() as folder,
            SqliteSaver.from_conn_string(f"{folder}/theirs.db") as saver,
        ):
            theirs = langgraph(length, saver, durability="sync")
            compare(
                f"CPU per step, {length} steps, SQLite, against LangGraph",
                ours(length, f"{folder}/ours.db"),
                theirs,
                0.25,
            )
            theirs = langgraph_awaited(length, f"{folder}/awaited.db")
            compare("The same, async", ours(length, f"{folder}/ours.db", awaited=True), theirs, 0.25)
        compare(
            f"CPU per step, {length} steps, in memory, against LangGraph",
            ours(length, None),
            langgraph(length, InMemorySaver()),
            1,
        )
    compare("CPU per step, 2,000 steps against our own 20", ours(2000, None), ours(20, None), 1.25)
    needing = on_one_grant(100, granted=True)
    compare("A step that needs a grant, against a plain one", needing, on_one_grant(100, granted=False), 3)
    compare("The same, 2,000 steps against 100", on_one_grant(2000, granted=True), needing, 1.25)
    granted = looping(100, granted=True)
    compare(
        "A loop that earns a new grant in each round, against one with none",
        granted,
        looping(100, granted=False),
        3,
    )
    compare("The same, 2,000 rounds against 100", looping(2000, granted=True), granted, 1.25)
    compare("Eight 100 ms lookups against one", lookups(), 0.1, 1.25, "ms")
    bare = starting("pass")
    compare(
        "Import and define an agent, against importing langgraph.graph",
        starting(DEFINE) - bare,
        starting("import langgraph.graph") - bare,
        0.25,
        "ms",
    )
    table(["Measure", "Ours", "Against", "Ratio", "At most", ""], rows)


if __name__ == "__main__":
    main()
