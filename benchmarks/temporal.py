"""Runs on real Temporal workers, with and without kill -9: make bench-temporal

It needs BLACKBOARD_TEST_TEMPORAL, and BLACKBOARD_TEST_POSTGRES for a server on which it may create a database.
"""

import asyncio
import json
import os
import random
import secrets
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psycopg
from temporalio.client import Client

from blackboard import Agent, Runtime, Status
from blackboard.integrations.temporal import submit

from . import ledger as charging

WORKER = """
from benchmarks import ledger as charging
from blackboard import Agent
agent = Agent({name!r})
agent.include(charging.agent)
"""


async def fleet(
    database: str, temporal: str, folder: Path, runs: int, workers: int, kills: int
) -> dict[str, float]:
    agent, ledger, rng = Agent(f"fleet-{secrets.token_hex(4)}"), folder / "ledger", random.Random(0)
    agent.include(charging.agent)
    ledger.touch()
    (folder / "fleet.py").write_text(WORKER.format(name=agent.name))
    (folder / "blackboard.toml").write_text(
        f"database = {json.dumps(database)}\ntemporal = {json.dumps(temporal)}\n"
    )
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}

    def start() -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            [sys.executable, "-m", "blackboard", "worker", "fleet.py"], cwd=folder, env=environment
        )

    with Runtime(database) as rt:
        charging.allow_charges(rt)
        client = await Client.connect(temporal)
        scopes = [f"default/{n}" for n in range(runs)]
        ids = {
            await submit(client, rt, agent, charging.Job(ledger=str(ledger)), scope=scope) for scope in scopes
        }
        processes, killed, began = [start() for _ in range(workers)], 0, None
        try:
            while any(run.id in ids for run in rt.runs(status=Status.RUNNING, limit=10**6)):
                charged = len(charging.lines(ledger, "charged"))
                began = began or (time.monotonic() if charged else None)
                if killed < kills and charged > runs * killed / kills:
                    victim = rng.randrange(workers)
                    processes[victim].kill()
                    processes[victim].wait()
                    processes[victim], killed = start(), killed + 1
                await asyncio.sleep(0.1)
            took = time.monotonic() - (began or 0)
        finally:
            for process in processes:
                process.kill()
                process.wait()
        done = sum(run.id in ids for run in rt.runs(status=Status.DONE, limit=10**6))
        unknown = sum(request.run_id in ids and request.kind == "outcome" for request in rt.pending())
        rt.verify()
    repeated = sum(n > 1 for n in Counter(run for [run] in charging.lines(ledger, "charged")).values())
    return {
        "workers": workers,
        "kills": killed,
        "done": done,
        "unknown": unknown,
        "repeated": repeated,
        "runs/s": round(runs / took, 1),
    }


if __name__ == "__main__":
    admin, address = (
        os.environ.get(f"BLACKBOARD_TEST_{name}") or sys.exit(__doc__) for name in ("POSTGRES", "TEMPORAL")
    )
    with psycopg.connect(admin, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {(name := f'bench_{secrets.token_hex(4)}')}")
        try:
            for workers, kills in ((1, 0), (2, 0), (3, 10)):
                with tempfile.TemporaryDirectory() as place:
                    print(
                        asyncio.run(
                            fleet(
                                f"{admin.rpartition('/')[0]}/{name}",
                                address,
                                Path(place),
                                200,
                                workers,
                                kills,
                            )
                        )
                    )
        finally:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")
