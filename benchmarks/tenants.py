"""Whether conversations and tenants hold each other up on PostgreSQL: make bench-tenants"""

import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from datetime import timedelta
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import psycopg
from sqlalchemy import Engine, event

from blackboard import Agent, Authority, Loop, Message, Principal, Recall, Runtime, Status
from blackboard.testing import ScriptedModel

from .common import chain, databases, least, table, verdict

OWNER = Principal("owner", Authority.OWNER)
TURNS = 30
agent = Agent("chat")


@agent.goal
def reply(message: Message, memory: Recall) -> Loop[Message]:
    return Loop([*memory.messages(limit=10), message], system="Be brief. " * 100)


def runtime(database: str) -> Runtime:
    return Runtime(database, llm=ScriptedModel(respond=lambda prompt: "Hello."))


def turn(rt: Runtime, scope: str, thread: str) -> float:
    began = time.perf_counter()
    assert (
        rt.run(agent, Message.user("Hi."), by=Principal(thread), scope=scope, thread=thread).status
        is Status.DONE
    )
    return time.perf_counter() - began


def slow_commit(connection: Any) -> None:
    """Only a transaction that has written waits for a disk."""
    if connection.exec_driver_sql("SELECT pg_current_xact_id_if_assigned()").scalar():
        time.sleep(0.02)


def chatting(database: str, begin: float, scope: str, thread: str) -> float:
    with runtime(database) as rt:
        turn(rt, scope, thread)
        event.listen(Engine, "commit", slow_commit)
        time.sleep(max(begin - time.time(), 0))
        took = sum(turn(rt, scope, thread) for _ in range(TURNS))
        event.remove(Engine, "commit", slow_commit)
    return took


def importing(database: str, count: int) -> None:
    with tempfile.TemporaryDirectory() as folder, Runtime(database) as rt:
        lines = (json.dumps({"text": f"Note {n} is about order {n % 977}."}) for n in range(count))
        (path := Path(folder, "notes.jsonl")).write_text("\n".join(lines))
        rt.memory.load(path, by=OWNER, scope="large")


def filling(database: str, count: int, scope: str = "large") -> None:
    steps, given = chain(1)
    with Runtime(database) as rt:
        for _ in range(count):
            rt.run(steps, given, scope=scope)


def multiplying(database: str, scope: str, copies: int) -> None:
    """Copy the scope's runs under new ids, which is far quicker than running as many."""
    each = "runs, generate_series(1, %(copies)s) n"
    copy = "INSERT INTO {0} SELECT copy.* FROM {1}, json_populate_record(NULL::{0}, {2}::json) copy WHERE {3}"
    renamed = "replace(to_json({})::text, runs.id, runs.id || '_' || n || 'of' || %(copies)s)"
    with psycopg.connect(database) as connection:
        for name, more, joined in ("journal", ", journal", " AND journal.run_id = runs.id"), ("runs", "", ""):
            statement = copy.format(
                name, each + more, renamed.format(name), "runs.scope = %(scope)s" + joined
            )
            connection.execute(statement, {"copies": copies, "scope": scope})
        connection.execute("ANALYZE")


def pruning(database: str) -> None:
    with Runtime(database) as rt:
        assert rt.prune(timedelta(0), by=OWNER)


def beside(database: str, pool: ProcessPoolExecutor, work: Callable[[], None]) -> list[object]:
    with runtime(database) as rt:
        usual = statistics.median(turn(rt, "small", "before") for _ in range(TURNS))
        began, job, turns = time.perf_counter(), pool.submit(work), []
        while not job.done():
            turns.append(turn(rt, "small", f"t{len(turns) // TURNS}"))
            time.sleep(0.05)
        job.result()
    ratio = max(turns) / usual
    took = time.perf_counter() - began
    return [
        f"{took:.0f}",
        f"{1000 * usual:.0f}",
        f"{1000 * max(turns):.0f}",
        f"{ratio:.1f}",
        verdict(ratio <= 5),
    ]


def listing(database: str) -> list[float]:
    with Runtime(database) as rt:
        kinds = {"status": Status.DONE}, {"scope": "large"}, {"scope": "quiet"}
        return [least(partial(rt.runs, **kind), 20, time.perf_counter) for kind in kinds]


def main(count: int = 100_000) -> None:
    if "PostgreSQL" not in databases():
        sys.exit("Set BLACKBOARD_TEST_POSTGRES to a server's URL.")
    new_database = databases()["PostgreSQL"]
    with ProcessPoolExecutor(4, get_context("spawn")) as pool:
        times = {}
        for name, scope in (("Four tenants", "t{}"), ("One tenant", "shop/c{}"), ("One scope", "shop")):
            with new_database() as database:
                chats = partial(chatting, database, time.time() + 8)
                times[name] = max(pool.map(chats, map(scope.format, range(4)), "abcd"))
        ratios = {name: took / times["Four tenants"] for name, took in times.items()}
        rows = [
            [name, f"{times[name]:.1f}", f"{ratio:.2f}", verdict(ratio <= 1.3)]
            for name, ratio in ratios.items()
        ]
        table(["Four chats in", "Seconds", "Ratio", "At most 1.3"], rows)
        with new_database() as database:
            rows = [["Import", *beside(database, pool, partial(importing, database, count))]]
        with new_database() as database:
            filling(database, 100, "quiet")
            filling(database, 500)
            multiplying(database, "large", 3)
            few = listing(database)
            multiplying(database, "large", count // 2000 - 1)
            many = listing(database)
            rows.append(["Prune", *beside(database, pool, partial(pruning, database))])
    table([f"Of {count:,}", "Seconds", "Usual turn, ms", "Slowest", "Ratio", "At most 5"], rows)
    names = "By status", "A busy scope", "A quiet scope"
    table(
        ["rt.runs", "Among 2,000, ms", f"Among {count:,}"],
        [[name, f"{1000 * a:.1f}", f"{1000 * b:.1f}"] for name, a, b in zip(names, few, many, strict=True)],
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
