"""Two processes share a few conversations, and are frozen and killed at random moments: make soak

python -m benchmarks.chat_soak [KILLS [SEED]]
"""

import asyncio
import io
import logging
import multiprocessing
import os
import random
import re
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from itertools import pairwise
from multiprocessing.synchronize import Event
from pathlib import Path

from pydantic import BaseModel
from sqlalchemy import func, select

from blackboard import (
    Agent,
    AlreadyDecided,
    Authority,
    Loop,
    Message,
    Principal,
    Recall,
    Runtime,
    Sleep,
    Status,
    Vouched,
    events,
)
from blackboard._runtime import host_of
from blackboard.store import EVERYWHERE, tables
from blackboard.store._schema import REVISIONS, VERSION
from blackboard.testing import ScriptedModel

from .common import databases, table
from .ledger import OPERATOR, lines, write

THREADS = ("a", "b", "c")
CUSTOMER = Principal("customer")


def respond(text: str) -> object:
    """Acts once on each message, and then answers it. A later message that says "stop" takes the call back."""
    time.sleep(0.005)
    if "They have since written" in text:
        return "withdraw" if "stop" in text.partition("They have since written")[2] else "keep"
    last = list(re.finditer(r"(?:go|stop) ([a-c]-\w+)", text))[-1]
    if text[last.end() :]:
        return f"re {last[1]}"
    if last[1][-1] < "8":
        return ScriptedModel.call("act", name=last[1])
    return [ScriptedModel.call("clerk", name=last[1]), ScriptedModel.call("clerk", name=f"{last[1]}+")]


class Job(BaseModel):
    name: str


class Ready(BaseModel):
    name: Vouched[str]


class Finished(BaseModel): ...


def clerk_for(ledger: Path) -> Agent:
    """Half of the turns call it twice at once. Some of its runs sleep first."""
    agent = Agent("clerk")

    @agent.action
    def prepare(job: Job) -> Ready | Sleep[Ready]:
        return Sleep(Ready(name=job.name), 0.05) if job.name.endswith("f") else Ready(name=job.name)

    @agent.goal(effect=True)
    def file(ready: Ready) -> Finished:
        write(ledger, f"acted {ready.name}")
        time.sleep(0.005)
        return Finished()

    return agent


def agent_for(ledger: Path) -> Agent:
    agent = Agent("chat", trust=Authority.OWNER)

    @agent.tool(effect=True)
    def act(name: Vouched[str]) -> str:
        write(ledger, f"acted {name}")
        time.sleep(0.005)
        return "Done."

    @agent.goal(tools=[act, clerk_for(ledger).as_tool()])
    def reply(message: Message, memory: Recall) -> Loop[Message]:
        return Loop([*memory.messages(limit=6), message])

    return agent


async def serve(database: str, ledger: Path, seed: int, ready: Event | None) -> None:
    """With no `ready`, it only finishes what there is."""
    rng, agent, stop = random.Random(seed), agent_for(ledger), asyncio.Event()
    rt = Runtime(database, llm=ScriptedModel(respond=respond))

    async def talk() -> None:
        while True:
            thread, kind = rng.choice(THREADS), rng.choice(["go", "go", "stop"])
            name = f"{thread}-{rng.getrandbits(48):x}"
            on_busy = "interrupt" if rng.random() < 0.2 else "queue"
            message = Message.user(f"{kind} {name}")
            async for event in rt.astream(agent, message, by=CUSTOMER, thread=thread, on_busy=on_busy):
                if isinstance(event, events.RunStarted) and event.parent is None:
                    write(ledger, f"sent {name} {event.run_id}")
                if isinstance(event, events.RunEnded):
                    ready.set()

    tasks = [asyncio.create_task(talk()) for _ in range(3 if ready else 0)]
    tasks.append(asyncio.create_task(rt.keep([agent], until=stop)))
    while (
        ready
        or await rt.apending()
        or any(run.status in ("running", "waiting") for run in await rt.aruns(limit=None))
    ):
        for request in await rt.apending():
            with suppress(AlreadyDecided):
                happened = [request.value.get("ready", request.value)["name"]] in lines(ledger, "acted")
                result = Finished() if happened and request.step == "file" else None
                await rt.aresolve(request.id, by=OPERATOR, happened=happened, result=result)
        assert not any(task.done() for task in tasks), [task.exception() for task in tasks if task.done()]
        await asyncio.sleep(0.05)
    stop.set()
    await asyncio.gather(*tasks)
    await rt.aclose()


def victim(database: str, ledger: Path, seed: int, ready: Event, is_refused: bool) -> None:
    logging.disable()
    if is_refused:
        sys.stderr = io.StringIO()
    if database.startswith("postgres"):
        # Each stands for another machine, with a clock of its own.
        true_time, skew = time.time, random.Random(seed).choice([-45, 0, 45])
        time.time = lambda: true_time() + skew
    asyncio.run(serve(database, ledger, seed, ready))


def soak(database: str, folder: Path, kills: int, seed: int) -> Counter:
    rng, ledger = random.Random(seed), folder / "ledger"
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["benchmarks.ledger", "blackboard.runtime", "psycopg", "psutil"])
    ledger.touch()
    Runtime(database).close()

    def started(is_refused: bool = False) -> multiprocessing.Process:
        process = context.Process(
            target=victim,
            args=(database, ledger, rng.random(), ready := context.Event(), is_refused),
            daemon=True,
        )
        process.start()
        assert ready.wait(60), "the process finished no turn"
        return process

    late = writes_after_a_migration(database, started(is_refused=True))
    processes = [started(), started()]
    for n in range(kills):
        if n % 3 == 0:
            os.kill(frozen := rng.choice(processes).pid, signal.SIGSTOP)
            time.sleep(rng.uniform(0.2, 1))
            os.kill(frozen, signal.SIGCONT)
        time.sleep(rng.uniform(0, 0.3))
        process = processes.pop(rng.randrange(len(processes)))
        assert process.is_alive(), "the process died by itself"
        process.kill()
        process.join()
        processes += [started()] if n < kills - 2 else []
    asyncio.run(asyncio.wait_for(serve(database, ledger, seed, None), 120))
    with Runtime(database) as rt:
        rt.verify()
        return checked(rt, ledger) + Counter(
            {"kills": kills, "freezes": -(kills // -3), "rows after a migration": late}
        )


def writes_after_a_migration(database: str, process: multiprocessing.Process) -> int:
    """The format's number is raised under a running process, and put back once that is dead."""
    with Runtime(database) as rt:
        db = host_of(rt).db

        def rows_after(seconds: float) -> int:
            time.sleep(seconds)
            with db.read() as tx:
                return tx.run(select(func.count()).select_from(tables.journal)).scalar()

        with db.write(EVERYWHERE) as tx:
            tx.run(VERSION.update().values(version_num="9999"))
        before, after = rows_after(0.3), rows_after(1)
        process.kill()
        process.join()
        with db.read() as tx:
            tx.run(VERSION.update().values(version_num=REVISIONS[-1]))
    return after - before


def checked(rt: Runtime, ledger: Path) -> Counter:
    said = {thread: [one.text for one in rt.memory.messages(thread, limit=1000)] for thread in THREADS}
    times = Counter(text for texts in said.values() for text in texts)
    acted = Counter(name for [name] in lines(ledger, "acted"))
    report = Counter(repeated=sum(n > 1 for n in acted.values()))
    in_one_stretch = set()
    for name, run_id in lines(ledger, "sent"):
        run = rt.get_run(run_id)
        children = [rt.get_run(id) for step in run.steps for id in step.children]
        stories = [one.explain() for one in (run, *children)]
        withdrawn = any("withdrew a call" in story for story in stories)
        report.update(children=len(children), slept=sum("it woke" in story for story in stories))
        report.update(
            ["turns", *["interrupted"] * (run.status is Status.STOPPED), *["withdrawn"] * withdrawn]
        )
        is_answered = times[f"re {name}"] and (
            withdrawn or (acted[name] and (not children or acted[f"{name}+"]))
        )
        is_lost = run.status is not Status.STOPPED and not is_answered
        report["lost"] += is_lost or times[f"go {name}"] + times[f"stop {name}"] != 1
        report["repeated"] += times[f"re {name}"] > 1 or (withdrawn and not children and acted[name])
        if not rt.why(run_id).replies and not name.endswith("f"):
            in_one_stretch.add(name)
    for texts in said.values():
        turns = [text.split()[:2] for text in texts if not text.startswith("[") and "cut off" not in text]
        # A reply follows its own message, unless its run gave up its turn to sleep, or to ask about an outcome.
        report["out of order"] += sum(
            b[0] == "re" and b[1] in in_one_stretch and a[1] != b[1] for a, b in pairwise(turns)
        )
    return report


def main(kills: int = 300, seed: int = 0) -> None:
    reports = {store: Counter() for store in databases()}
    for store, new_database in databases().items():
        for first in range(0, kills // len(reports), 15):
            with new_database() as database, tempfile.TemporaryDirectory() as folder:
                reports[store].update(soak(database, Path(folder), 15, seed + first))
    names = [
        "kills",
        "freezes",
        "turns",
        "children",
        "slept",
        "interrupted",
        "withdrawn",
        "lost",
        "repeated",
        "out of order",
        "rows after a migration",
    ]
    table(["", *reports], [[name, *(f"{report[name]:,}" for report in reports.values())] for name in names])
    sys.exit(any(report[name] for report in reports.values() for name in names[-4:]))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
