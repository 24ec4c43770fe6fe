"""What a round of a tool loop costs, and whether one survives kill -9: make bench-loops

python -m benchmarks.loops [KILLS]
"""

import asyncio
import multiprocessing
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from pydantic import BaseModel

from blackboard import Agent, Allow, Authority, Context, Loop, Message, Principal, Runtime, Status, events
from blackboard.models import Prompt, Reply, ToolCall, Turn

from .common import databases, least, table, verdict
from .ledger import lines, write

ROUNDS, RESULT = 50, "x" * 1000
OPERATOR = Principal("operator", Authority.OWNER)


class Counting:
    """A model that calls `work` once a round, and costs nothing itself."""

    provider, name, price = "scripted", "scripted", (0.0, 0.0)

    def __init__(self, rounds: int) -> None:
        self.rounds = rounds

    def complete(self, prompt: Prompt, timeout: float, on_token: object) -> Reply:
        n = len(prompt.turns) // 2
        calls = (ToolCall(f"c{n}", "work", f'{{"n": {n}}}'),) if n < self.rounds else ()
        return Reply(Turn("assistant", "" if calls else "done", calls), "end", 1, 1)

    async def acomplete(self, prompt: Prompt, timeout: float, on_token: object) -> Reply:
        return self.complete(prompt, timeout, on_token)


class Job(BaseModel): ...


async def work(n: int) -> str:
    """Do a piece of work."""
    return RESULT


def looping(tool, *, effect: bool = False, guarded: bool = False) -> Agent:
    agent = Agent("looping", trust=Authority.OWNER)
    agent.tool(tool, effect=effect, name="work")

    def allow(n: int) -> Allow:
        return Allow()

    if guarded:
        agent.guard(tool)(allow)

    @agent.goal(tools=[tool], max_rounds=10_000)
    async def loop(job: Job) -> Loop[Message]:
        return Loop("go")

    return agent


def ours(rounds: int, **kind: bool) -> tuple[float, float]:
    """The CPU seconds and the bytes of a round."""
    agent, tries = looping(work, **kind), 7
    with databases()["SQLite"]() as database:
        Runtime(database).close()
        empty = Path(database).stat().st_size

        def once() -> None:
            assert asyncio.run(rt.arun(agent, Job())).status is Status.DONE

        with Runtime(database, llm=Counting(rounds)) as rt:
            taken = least(once, tries)
        return taken / rounds, (Path(database).stat().st_size - empty) / rounds / tries


def theirs(rounds: int) -> float:
    from pydantic_ai import Agent, UsageLimits
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel
    from pydantic_ai.usage import RequestUsage

    async def counting(messages, info):
        n = len(messages) // 2
        part = ToolCallPart("work", f'{{"n": {n}}}') if n < rounds else TextPart("done")
        # With usage given, the model does not count the words of the whole history.
        return ModelResponse([part], usage=RequestUsage(input_tokens=1, output_tokens=1))

    agent, limits = Agent(FunctionModel(counting), tools=[work]), UsageLimits(request_limit=None)
    return least(lambda: asyncio.run(agent.run("go", usage_limits=limits)), 7) / rounds


def victim(database: str, ledger: Path, ready) -> None:
    """Finishes the unfinished loop, if there is one, and then starts new ones for as long as `ready` is given."""

    def effect(n: int, ctx: Context) -> str:
        write(ledger, f"effect {ctx.run_id} {n}")
        return RESULT

    def acknowledge(event: events.Event) -> None:
        """A tool is called only once the reply that asks for it is on record. No request for it may follow."""
        if isinstance(event, events.ToolCalled):
            write(ledger, f"replied {event.run_id} {event.call_id[1:]}")
            if ready:
                ready.set()
        elif isinstance(event, events.ModelInput):
            write(ledger, f"asked {event.run_id} {event.text.count(RESULT)}")

    agent = looping(effect, effect=True, guarded=True)
    with Runtime(database, llm=Counting(ROUNDS), listeners=[acknowledge]) as rt:
        for run in rt.runs(limit=None):
            while run.status in (Status.RUNNING, Status.WAITING):
                for request in rt.pending(run_id=run.id):
                    write(ledger, f"unknown {run.id}")
                    happened = [run.id, str(request.value["n"])] in lines(ledger, "effect")
                    rt.resolve(
                        request.id, by=OPERATOR, happened=happened, result=RESULT if happened else None
                    )
                run = rt.resume(agent, run.id)
        while ready:
            rt.run(agent, Job())


def soak(database: str, ledger: Path, kills: int, seed: int = 0) -> Counter:
    rng, processes = random.Random(seed), multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["benchmarks.ledger", "blackboard.runtime", "psutil"])
    ledger.touch()
    for _ in range(kills):
        process = processes.Process(
            target=victim, args=(database, ledger, ready := processes.Event()), daemon=True
        )
        process.start()
        assert ready.wait(60), "the process did not start"
        time.sleep(rng.uniform(0, 0.1))
        process.kill()
        process.join()
    victim(database, ledger, None)
    with Runtime(database) as rt:
        rt.verify()
        runs = rt.runs(limit=None)
    effects, replied, report = Counter(map(tuple, lines(ledger, "effect"))), set(), Counter()
    for kind, *place in (line.split() for line in ledger.read_text().splitlines()):
        report["model calls repeated"] += kind == "asked" and tuple(place) in replied
        replied |= {tuple(place)} if kind == "replied" else set()
    report["effects repeated"] = sum(n > 1 for n in effects.values())
    report["lost"] = sum(
        run.status is not Status.DONE or not all(effects[run.id, str(n)] for n in range(ROUNDS))
        for run in runs
    )
    report["runs"], report["unknown outcomes"], report["kills"] = (
        len(runs),
        len(lines(ledger, "unknown")),
        kills,
    )
    return report


def main(kills: int = 200) -> None:
    peer, rows = theirs(ROUNDS), []
    for name, kind in [
        ("A read", {}),
        ("An effect", {"effect": True}),
        ("A guarded effect", {"effect": True, "guarded": True}),
    ]:
        taken, _ = ours(ROUNDS, **kind)
        rows.append(
            [
                f"{name}, against pydantic-ai",
                f"{taken * 1e6:,.0f} µs",
                f"{peer * 1e6:,.0f} µs",
                f"{taken / peer:.2f}",
                1,
                verdict(taken <= peer),
            ]
        )
    (_, few), (_, many) = (ours(n, effect=True, guarded=True) for n in (ROUNDS, 400))
    rows.append(
        [
            "Bytes per round, 400 rounds against 50",
            f"{many:,.0f}",
            f"{few:,.0f}",
            f"{many / few:.2f}",
            1.25,
            verdict(many <= 1.25 * few),
        ]
    )
    table(["Measure", "Ours", "Against", "Ratio", "At most", ""], rows)
    reports = {}
    for store, new_database in databases().items() if kills else ():
        with new_database() as database, tempfile.TemporaryDirectory() as folder:
            print(
                store,
                dict(reports.setdefault(store, soak(database, Path(folder, "ledger"), kills))),
                flush=True,
            )
    sys.exit(
        any(one["lost"] or one["effects repeated"] or one["model calls repeated"] for one in reports.values())
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
