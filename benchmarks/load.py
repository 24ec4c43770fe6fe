"""Thousands of runs at once, beside LangGraph: make bench-load

Set BLACKBOARD_TEST_POSTGRES to measure PostgreSQL too. Each measure has a process of its own.
"""

import asyncio
import gc
import itertools
import multiprocessing
import sys
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager
from statistics import median
from typing import TypedDict

from pydantic import BaseModel

from blackboard import Agent, Runtime, Status

from .common import databases, table, verdict

Start = Callable[[int], Awaitable[bool]]


class Order(BaseModel):
    n: int


class Priced(BaseModel):
    n: int


class Charged(BaseModel):
    n: int


class Receipt(BaseModel):
    n: int


class Count(TypedDict):
    n: int


@asynccontextmanager
async def ours(database: str) -> AsyncIterator[Start]:
    agent = Agent("shop")

    @agent.action
    async def price(order: Order) -> Priced:
        return Priced(n=order.n)

    @agent.action(effect=True)
    async def charge(priced: Priced) -> Charged:
        await asyncio.sleep(1)
        return Charged(n=priced.n)

    @agent.goal
    async def receipt(charged: Charged) -> Receipt:
        return Receipt(n=charged.n)

    async def start(n: int) -> bool:
        return (await rt.arun(agent, Order(n=n))).status is Status.DONE

    async with Runtime(database) as rt:
        yield start


@asynccontextmanager
async def langgraph(database: str) -> AsyncIterator[Start]:
    from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
    from langgraph.graph import END, START, StateGraph

    async def quick(state: Count) -> Count:
        return {"n": state["n"]}

    async def charge(state: Count) -> Count:
        await asyncio.sleep(1)
        return {"n": state["n"]}

    graph, nodes = StateGraph(Count), {"price": quick, "charge": charge, "receipt": quick}
    for name, node in nodes.items():
        graph.add_node(name, node)
    for before, after in itertools.pairwise([START, *nodes, END]):
        graph.add_edge(before, after)

    async def start(n: int) -> bool:
        return (await compiled.ainvoke({"n": n}, {"configurable": {"thread_id": str(n)}}, durability="sync"))[
            "n"
        ] == n

    async with (AsyncPostgresSaver if "://" in database else AsyncSqliteSaver).from_conn_string(
        database
    ) as saver:
        await saver.setup()
        compiled = graph.compile(checkpointer=saver)
        yield start


async def crowd(system: Callable, database: str, runs: int) -> dict[str, float]:
    most = {"threads": 0.0, "connections": 0.0, "stall": 0.0, "collection": 0.0}
    collecting_since = 0.0

    def time_collection(phase: str, _: object) -> None:
        nonlocal collecting_since
        if phase == "stop":
            most["collection"] = max(most["collection"], time.thread_time() - collecting_since)
        collecting_since = time.thread_time()

    async def watch() -> None:
        while True:
            before = time.process_time()
            await asyncio.sleep(0.001)
            most["stall"] = max(most["stall"], time.process_time() - before)
            most["threads"] = max(most["threads"], threading.active_count())

    async with AsyncExitStack() as stack:
        start = await stack.enter_async_context(system(database))
        await start(-1)
        gc.callbacks.append(time_collection)
        watching = asyncio.create_task(watch())
        await asyncio.sleep(0)
        began = time.process_time()
        done = await asyncio.gather(*map(start, range(runs)))
        spent = time.process_time() - began
        watching.cancel()
        if "://" in database:
            import psycopg

            # Neither system closes a connection while it runs, so this is the most that it had.
            with psycopg.connect(database) as connection:
                query = "SELECT count(*) - 1 FROM pg_stat_activity WHERE datname = current_database()"
                [most["connections"]] = connection.execute(query).fetchone()
    return most | {"done": sum(done), "rate": runs / spent}


def measure(system: Callable, database: str, runs: int) -> dict[str, float]:
    return asyncio.run(crowd(system, database, runs))


def apart(system: Callable, store: str, runs: int) -> dict[str, float]:
    with (
        databases()[store]() as database,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
    ):
        return pool.submit(measure, system, database, runs).result()


def main(runs: int = 5000) -> None:
    rows = []
    for store in databases():
        mine, theirs = apart(ours, store, runs), apart(langgraph, store, runs)
        ratio = mine["rate"] / theirs["rate"]
        rows += [
            [
                f"{store}: runs done",
                f"{mine['done']:,}",
                f"{theirs['done']:,}",
                f"{runs:,}",
                verdict(mine["done"] == runs),
            ],
            [
                f"{store}: most threads",
                mine["threads"],
                theirs["threads"],
                "at most 40",
                verdict(mine["threads"] <= 40),
            ],
            [
                f"{store}: runs per CPU second",
                f"{mine['rate']:.0f} ({ratio:.1f} times)",
                f"{theirs['rate']:.0f}",
                "4 times",
                verdict(ratio >= 4),
            ],
        ]
        if used := mine["connections"]:
            rows.append(
                [f"{store}: connections", used, theirs["connections"], "at most 20", verdict(used <= 20)]
            )
    tries = [[apart(system, "SQLite", 500) for _ in range(3)] for system in (ours, langgraph)]
    stall, collection = (
        [median(one[what] for one in taken) for taken in tries] for what in ("stall", "collection")
    )
    rows += [
        [
            "Longest stall of the loop, 500 runs",
            *(f"{one:.3f} CPU s" for one in stall),
            "under 0.1",
            verdict(stall[0] < 0.1),
        ],
        ["Longest pause for garbage collection there", *(f"{one:.3f} CPU s" for one in collection), "", ""],
    ]
    table(["Measure", "Ours", "LangGraph", "Target", ""], rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
