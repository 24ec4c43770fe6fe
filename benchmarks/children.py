"""Whether children overlap, and what sleeping runs cost an idle keeper: make bench-children"""

import asyncio
import time
from datetime import timedelta

from pydantic import BaseModel

from blackboard import Agent, Loop, Message, Runtime, Sleep, Status, Wait
from blackboard.testing import ScriptedModel

from .common import databases, least, table, verdict


class Job(BaseModel):
    n: int = 0


class Done(BaseModel): ...


def supervisor() -> Agent:
    worker, boss = Agent("worker"), Agent("boss")

    @worker.goal
    def work(job: Job) -> Done:
        time.sleep(0.1)
        return Done()

    @boss.goal(tools=[worker.as_tool()])
    def supervise(message: Message) -> Loop[Message]:
        return Loop(message)

    return boss


def round_of(database: str, children: int, awaited: bool) -> float:
    calls = [ScriptedModel.call("worker", n=n) for n in range(children)]
    boss = supervisor()
    with Runtime(database, llm=ScriptedModel(*[calls, "Done."] * 10)) as rt:

        def run() -> None:
            message = Message.user("Go.")
            ended = asyncio.run(rt.arun(boss, message)) if awaited else rt.run(boss, message)
            assert len(ended.steps[0].children) == children and ended.status is Status.DONE

        return least(run, 10, time.perf_counter)


def idler() -> Agent:
    agent = Agent("idler")

    @agent.goal
    def pause(job: Job) -> Sleep[Done] | Wait[Done]:
        return Wait("Done?", timeout=timedelta(days=3)) if job.n else Sleep(Done(), timedelta(days=3))

    return agent


async def idle_cost(database: str, job: Job, sizes: tuple[int, int]) -> list[float]:
    """The share of a core that a keeper uses at each size."""
    agent, costs, stored = idler(), [], 0
    async with Runtime(database) as rt:
        for size in sizes:
            await asyncio.gather(*(rt.arun(agent, job) for _ in range(size - stored)))
            stored = size
            costs.append(min([await _keep_for(rt, agent, 2) for _ in range(3)]))
    return costs


async def _keep_for(rt: Runtime, agent: Agent, seconds: float) -> float:
    stop = asyncio.Event()
    asyncio.get_running_loop().call_later(seconds, stop.set)
    began = time.process_time()
    await rt.keep([agent], until=stop)
    return (time.process_time() - began) / seconds


def main() -> None:
    overlap, idle = [], []
    for store, new_database in databases().items():
        for awaited in (False, True):
            with new_database() as database:
                one, eight = (round_of(database, n, awaited) for n in (1, 8))
            figures = (
                f"{one * 1000:.0f}",
                f"{eight * 1000:.0f}",
                f"{eight / one:.2f}",
                verdict(eight <= 1.5 * one),
            )
            overlap.append([store, "arun" if awaited else "run", *figures])
        for kind, job, sizes in (("sleep", Job(), (100, 10_000)), ("wait", Job(n=1), (200, 20_000))):
            with new_database() as database:
                few, many = asyncio.run(idle_cost(database, job, sizes))
            idle.append(
                [
                    store,
                    f"{sizes[0]:,} and {sizes[1]:,} {kind}",
                    f"{few:.2%}",
                    f"{many:.2%}",
                    f"{many / few:.2f}",
                ]
            )
    table(["Store", "Call", "One child, ms", "Eight, ms", "Ratio", "At most 1.5"], overlap)
    table(["Store", "Runs", "Few, of a core", "Many", "Ratio"], idle)


if __name__ == "__main__":
    main()
