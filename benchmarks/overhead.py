"""What a step, and an import, cost beside LangGraph: make bench"""

import itertools
import subprocess
import sys
import tempfile
import time
from typing import TypedDict

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph
from pydantic import create_model

from blackboard import Agent, Runtime

from .common import action, chain, least, table, verdict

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


class Count(TypedDict):
    n: int


def ours(length: int, database: str | None) -> float:
    agent, first = chain(length)
    with Runtime(database) as rt:
        assert rt.run(agent, first).result.n == length
        return least(lambda: rt.run(agent, first), max(3, 600 // length)) / length


def langgraph(length: int, saver: object, **options: str) -> float:
    graph, names, threads = StateGraph(Count), [f"step{n}" for n in range(length)], itertools.count()
    for name in names:
        graph.add_node(name, lambda state: {"n": state["n"] + 1})
    for before, after in itertools.pairwise([START, *names, END]):
        graph.add_edge(before, after)
    compiled = graph.compile(checkpointer=saver)

    def run() -> dict:
        config = {"configurable": {"thread_id": str(next(threads))}, "recursion_limit": length + 9}
        return compiled.invoke({"n": 0}, config, **options)

    assert run()["n"] == length
    return least(run, max(3, 600 // length)) / length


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
                0.5,
            )
        compare(
            f"CPU per step, {length} steps, in memory, against LangGraph",
            ours(length, None),
            langgraph(length, InMemorySaver()),
            1,
        )
    compare("CPU per step, 2,000 steps against our own 20", ours(2000, None), ours(20, None), 1.25)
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
