"""Break real processes at random moments, and check that nothing is lost or repeated: make soak

python -m benchmarks.soak [FAULTS [SEED]] shares the faults between the stores. Set BLACKBOARD_TEST_POSTGRES to include
PostgreSQL, and BLACKBOARD_SOAK_RESTART to a shell command that restarts that server.
"""

import asyncio
import logging
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from multiprocessing.synchronize import Event
from pathlib import Path

from blackboard import AlreadyDecided, Runtime, Status, StoreError
from blackboard.events import StepEnded
from blackboard.gate import Request

from .common import databases, table
from .ledger import (
    OPERATOR,
    PARCELS,
    Charged,
    Closed,
    Job,
    Shipped,
    Signature,
    allow_charges,
    lines,
    orders,
    write,
)

AT_ONCE = 10
FAULTS_PER_LEDGER = 50


def answer(rt: Runtime, request: Request, ledger: Path) -> None:
    """As the operator, who looks in the ledger to see whether an effect happened."""
    if request.kind == "value":
        rt.send(request.run_id, Signature(), by=OPERATOR, request=request.id)
        return
    write(ledger, f"unknown {request.run_id}")
    if request.step == "ship":
        result, happened = (
            Shipped(),
            [request.run_id, str(request.value["parcel"]["n"])] in lines(ledger, "shipped"),
        )
    elif request.step == "close":
        result, happened = Closed(), [request.run_id] in lines(ledger, "closed")
    else:
        children = [[run.id] for run in rt.runs(scope=request.scope, limit=None)]
        result, happened = Charged(), any(run in children for run in lines(ledger, "charged"))
    rt.resolve(request.id, by=OPERATOR, happened=happened, result=result if happened else None, agent=orders)


async def serve(database: str, ledger: Path, ready: Event | None) -> None:
    """Keep runs going, start new ones and answer them, until SIGTERM. With no `ready`, only finish what there is."""

    def acknowledge(event: object) -> None:
        if isinstance(event, StepEnded) and event.outcome == "done" and event.step != "allow":
            write(ledger, f"done {event.run_id} {event.step}")
            # A fault tests nothing until the process is at work.
            if ready:
                ready.set()

    async def order() -> None:
        with suppress(StoreError):
            await rt.arun(
                orders, Job(ledger=str(ledger)), scope=f"default/{os.urandom(6).hex()}", on_cancel="detach"
            )

    rt, stop, started = Runtime(database, listeners=[acknowledge]), asyncio.Event(), set()
    if ready:
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    keeper = asyncio.create_task(rt.keep([orders], until=stop))
    while not stop.is_set():
        with suppress(StoreError, AlreadyDecided):
            for request in await rt.apending():
                await asyncio.to_thread(answer, rt, request, ledger)
            going = [
                run for run in await rt.aruns(limit=None) if run.status in (Status.RUNNING, Status.WAITING)
            ]
            if not (ready or going):
                stop.set()
            for _ in range(AT_ONCE - len(going) if ready else 0):
                started.add(asyncio.create_task(order()))
        await asyncio.sleep(0.02)
    await asyncio.gather(keeper, *started)


def victim(database: str, ledger: Path, ready: Event | None) -> None:
    logging.disable()
    asyncio.run(serve(database, ledger, ready))


def drop_connections(database: str) -> None:
    import psycopg

    with psycopg.connect(database, autocommit=True) as connection:
        others = "datname = current_database() AND pid <> pg_backend_pid()"
        connection.execute(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {others}")


def soak(database: str, folder: Path, faults: int, seed: int, restart: str | None = None) -> Counter:
    rng, ledger, report = random.Random(seed), folder / "ledger", Counter()
    kinds = ["kill -9"] * 5 + ["SIGTERM"] * 2
    if "://" in database:
        kinds += ["connections dropped"] * 2 + (["server restarted"] if restart else [])
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["benchmarks.ledger", "blackboard.runtime", "psycopg", "psutil"])
    ledger.touch()
    with Runtime(database) as rt:
        allow_charges(rt)
        process, checked = None, 0
        for kind in rng.choices(kinds, k=faults):
            if process is None:
                process = processes.Process(
                    target=victim, args=(database, ledger, ready := processes.Event()), daemon=True
                )
                process.start()
                assert ready.wait(60), "the process did not start"
            time.sleep(rng.uniform(0, 0.4))
            assert process.is_alive(), "the process died by itself"
            report[kind] += 1
            if kind == "connections dropped":
                drop_connections(database)
            elif kind == "server restarted":
                subprocess.run(restart, shell=True, check=True)
            else:
                process.kill() if kind == "kill -9" else process.terminate()
                process.join(120)
                assert process.exitcode == (-signal.SIGKILL if kind == "kill -9" else 0), process.exitcode
                process, reported = None, lines(ledger, "done")
                report["lost"] += sum(step not in rt.get_run(run).actions for run, step in reported[checked:])
                checked = len(reported)
        if process:
            process.terminate()
            process.join()
        asyncio.run(asyncio.wait_for(serve(database, ledger, None), 120))
        rt.verify()
        runs = rt.runs(limit=None)
    done = {
        kind: Counter(map(tuple, lines(ledger, kind))) for kind in ("charged", "shipped", "closed", "done")
    }
    keys = Counter(run for run, _ in set(map(tuple, lines(ledger, "notified"))))
    for run in runs:
        shipped = all(done["shipped"][run.id, str(n)] for n in range(PARCELS))
        whole = (
            done["charged"][run.id,] and keys[run.id] if run.parent else shipped and done["closed"][run.id,]
        )
        if run.status is not Status.DONE or not whole:
            report["lost"] += 1
            print("lost:", run, file=sys.stderr)
    children = Counter(run.parent for run in runs if run.parent)
    report["repeated"] = sum(n > 1 for counts in (*done.values(), keys, children) for n in counts.values())
    report["runs"], report["unknown outcomes"] = len(runs), len(lines(ledger, "unknown"))
    return report


def main(faults: int = 2000, seed: int = 0) -> None:
    reports = {}
    for store, new_database in databases().items():
        reports[store], share = Counter(), faults // len(databases())
        for first in range(0, share, FAULTS_PER_LEDGER):
            with new_database() as database, tempfile.TemporaryDirectory() as folder:
                count, restart = (
                    min(FAULTS_PER_LEDGER, share - first),
                    os.environ.get("BLACKBOARD_SOAK_RESTART"),
                )
                reports[store].update(soak(database, Path(folder), count, seed + first, restart))
            print(store, dict(reports[store]), flush=True)
    names = sorted({name for report in reports.values() for name in report}, key=str.lower)
    table(["", *reports], [[name, *(f"{report[name]:,}" for report in reports.values())] for name in names])
    sys.exit(any(report["lost"] or report["repeated"] for report in reports.values()))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
