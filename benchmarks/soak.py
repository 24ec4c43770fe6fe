"""Kill real processes at random moments, and check that nothing is lost or repeated: make soak"""

import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from pydantic import BaseModel

from blackboard import (
    Agent,
    Approved,
    Authority,
    Context,
    Principal,
    Promote,
    Remembered,
    Runtime,
    Status,
    Verdict,
)
from blackboard.events import StepEnded

OPERATOR = Principal("operator", Authority.OWNER)


class Job(BaseModel):
    ledger: str


class Prepared(BaseModel): ...


class Charged(BaseModel): ...


class Notified(BaseModel): ...


class Finished(BaseModel): ...


class RememberedLimit(Remembered): ...


class ApprovedCharge(Approved): ...


def write(ledger: str | Path, line: str) -> None:
    descriptor = os.open(ledger, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.write(descriptor, f"{line}\n".encode())
    os.close(descriptor)


def lines(ledger: Path, kind: str) -> list[list[str]]:
    return [parts[1:] for line in ledger.read_text().splitlines() if (parts := line.split())[0] == kind]


agent = Agent("soak")


@agent.action
def prepare(job: Job) -> Prepared:
    return Prepared()


@agent.promotion
def allow(limit: RememberedLimit, prepared: Prepared) -> Verdict[ApprovedCharge]:
    return Promote(ApprovedCharge())


@agent.action(effect=True)
def charge(job: Job, approved: ApprovedCharge, ctx: Context) -> Charged:
    time.sleep(0.005)
    write(job.ledger, f"charged {ctx.run_id}")
    time.sleep(0.005)
    return Charged()


@agent.action(effect=True, idempotent=True)
def notify(job: Job, charged: Charged, ctx: Context) -> Notified:
    write(job.ledger, f"notified {ctx.run_id} {ctx.idempotency_key}")
    return Notified()


@agent.goal
def finish(notified: Notified) -> Finished:
    return Finished()


def allow_charges(rt: Runtime) -> None:
    said = rt.memory.observe("Charges are allowed", by=OPERATOR, source="soak")
    rt.memory.remember(RememberedLimit(statement=said.text), evidence=[said])


def catch_up(rt: Runtime, ledger: Path) -> None:
    """Resume what is unfinished, answering for the operator from the ledger."""
    for run in rt.runs(status=Status.RUNNING) + rt.runs(status=Status.WAITING):
        while rt.resume(agent, run.id).status is Status.WAITING:
            happened = [run.id] in lines(ledger, "charged")
            write(ledger, f"unknown {run.id}")
            rt.resolve(
                rt.pending(run_id=run.id)[0].id,
                by=OPERATOR,
                happened=happened,
                result=Charged() if happened else None,
            )


def victim(database: str, ledger: Path) -> None:
    def acknowledge(event: object) -> None:
        if isinstance(event, StepEnded) and event.outcome == "done" and event.step != "allow":
            write(ledger, f"done {event.run_id} {event.step}")

    rt = Runtime(database, listeners=[acknowledge])
    print(flush=True)
    catch_up(rt, ledger)
    while True:
        rt.run(agent, Job(ledger=str(ledger)))


def soak(database: str, folder: Path, kills: int, seed: int) -> dict[str, int]:
    rng, ledger, lost = random.Random(seed), folder / "ledger", 0
    ledger.touch()
    with Runtime(database) as rt:
        allow_charges(rt)
        checked = 0
        for _ in range(kills):
            with subprocess.Popen(
                [sys.executable, __file__, database, ledger], stdout=subprocess.PIPE
            ) as process:
                process.stdout.readline()
                time.sleep(rng.uniform(0, 0.3))
                assert process.poll() is None, "the process died by itself"
                process.kill()
            reported = lines(ledger, "done")
            lost += sum(step not in rt.get_run(run).actions for run, step in reported[checked:])
            checked = len(reported)
        catch_up(rt, ledger)
        rt.verify()
        runs = rt.runs(limit=10**6)
    charges = Counter(run for [run] in lines(ledger, "charged"))
    keys = Counter(run for run, _ in set(map(tuple, lines(ledger, "notified"))))
    steps = Counter(map(tuple, lines(ledger, "done")))
    return {
        "kills": kills,
        "runs": len(runs),
        "unknown outcomes": len(lines(ledger, "unknown")),
        "lost": lost + sum(run.status is not Status.DONE or not charges[run.id] for run in runs),
        "repeated": sum(n > 1 for counts in (charges, keys, steps) for n in counts.values()),
    }


if __name__ == "__main__":
    if len(sys.argv) == 3:
        victim(sys.argv[1], Path(sys.argv[2]))
    with tempfile.TemporaryDirectory() as place:
        report = soak(f"{place}/soak.db", Path(place), kills=200, seed=0)
    print(", ".join(f"{name}: {n}" for name, n in report.items()) + "; the audit chain is intact")
    sys.exit(bool(report["lost"] or report["repeated"]))
