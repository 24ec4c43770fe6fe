"""Reruns: however a run and its reruns fail and are rerun, no effect happens twice unless someone allowed that.

Each history is a random chain of steps of every kind. Every run in it must also replay as itself.
"""

import random
from collections import Counter
from contextlib import suppress
from functools import cache

from pydantic import BaseModel, create_model

from blackboard import (
    Agent,
    All,
    Each,
    Injected,
    InputError,
    Loop,
    ModelError,
    NotPerformed,
    Promote,
    Runtime,
    Status,
    Verdict,
)
from blackboard.store import tables
from blackboard.testing import FakeClock, ScriptedModel
from tests.generators.world import reached, require
from tests.support import OWNER, Habit, Pass, step, tell

KINDS = ("plain", "plain", "effect", "granted effect", "fan-out", "loop", "delegate")
VALUES = [create_model(f"Rerun{n}", n=(int, 0)) for n in range(6)]
PARTS = [create_model(f"RerunPart{n}", n=(int, 0)) for n in range(6)]
POSTS = [create_model(f"RerunPost{n}", n=(int, 0)) for n in range(6)]


class World:
    def __init__(self):
        self.rng, self.faults, self.performed, self.varies = random.Random(0), 0.0, Counter(), False

    def work(self, value):
        if self.rng.random() < self.faults:
            raise KeyError("a fault")
        return value + (self.rng.randrange(9) if self.varies else 0)

    def perform(self, what):
        if self.rng.random() < self.faults:
            raise NotPerformed("a fault")
        self.performed[what] += 1

    def respond(self, prompt):
        """Calls the loop's tool until it has succeeded twice."""
        if self.rng.random() < self.faults:
            return ModelError("a fault")
        done = prompt.count("performed")
        return ScriptedModel.call(f"tool{prompt[0]}", n=done) if done < 2 else {"n": 0}


WORLD = World()


def add_step(agent, n, kind):
    takes, makes, world = VALUES[n], VALUES[n + 1], Injected[World]

    def effect(value, world, **granted):
        world.perform(n)
        return makes(n=value.n)

    if kind == "plain":
        agent.action(
            step(f"s{n}", makes, lambda value, world: makes(n=world.work(value.n)), value=takes, world=world)
        )
    elif kind in ("effect", "granted effect"):
        granted = {"granted": Pass} if kind == "granted effect" else {}
        agent.action(step(f"s{n}", makes, effect, value=takes, world=world, **granted), effect=True)
    elif kind == "fan-out":
        part, post = PARTS[n], POSTS[n]
        agent.action(step(f"split{n}", list[part], lambda value: [part(n=k) for k in range(3)], value=takes))
        each = step(
            f"s{n}", post, lambda one, world: world.perform((n, one.n)) or post(), one=Each[part], world=world
        )
        agent.action(each, effect=True)
        agent.action(step(f"join{n}", makes, lambda posts: makes(), posts=All[post]))
    elif kind == "loop":
        tool = step(
            f"tool{n}", str, lambda n, world, at=n: world.perform((at, n)) or "performed", n=int, world=world
        )
        agent.action(
            step(f"s{n}", Loop[makes], lambda value: Loop(f"{n}"), value=takes),
            tools=[agent.tool(tool, effect=True)],
        )
    else:
        inner = Agent(f"s{n}")
        add_step(inner, n, "fan-out")
        agent.delegate(inner, takes=takes, makes=makes)


class End(BaseModel): ...


@cache
def agent_for(kinds):
    agent = Agent("chain")
    agent.promotion(step("rule", Verdict[Pass], lambda habit: Promote(Pass()), habit=Habit))
    for n, kind in enumerate(kinds):
        add_step(agent, n, kind)
    agent.goal(
        step(
            "end",
            End,
            lambda value, world: world.work(0) * 0 or End(),
            value=VALUES[len(kinds)],
            world=Injected[World],
        )
    )
    return agent


@cache
def runtime():
    return Runtime(
        clock=FakeClock(), services=[WORLD], llm=ScriptedModel(respond=WORLD.respond), concurrency=1
    )


def holds(seed):
    rng, rt = random.Random(seed), runtime()
    with rt._db.write(None) as tx:
        for table in tables.metadata.sorted_tables:
            tx.run(table.delete())
    agent = agent_for(tuple(rng.choices(KINDS, k=rng.randint(2, 5))))
    vars(WORLD).update(rng=rng, faults=0.2, performed=Counter(), varies=rng.random() < 0.5)
    memory, runs = tell(rt), []
    runs.append(rt.run(agent, VALUES[0]()))
    for _ in range(6):
        source = rng.choice(runs[-2:] if rng.random() < 0.7 else runs)
        from_step = rng.choice([None, None, rng.choice(source.steps).name])
        if rng.random() < 0.05:
            rt.revoke(memory.id, by=OWNER)
            memory = tell(rt, Habit(statement=f"again {len(runs)} {rng.random()}"))
        with suppress(InputError):
            before = WORLD.performed.total()
            runs.append(rt.rerun(agent, source.id, from_step=from_step))
            reached["reruns after an effect"] += bool(before)
        require(max(WORLD.performed.values(), default=1) == 1, f"an effect was repeated: {WORLD.performed}")
    reached["histories with reruns"] += 1
    reached["histories that a rerun finished"] += any(run.status is Status.DONE for run in runs[1:])
    if not WORLD.varies and (done := [run for run in runs if run.status is Status.DONE]):
        WORLD.faults, performed = 0, WORLD.performed.copy()
        replayed = rt.replay(agent, done[-1].id)
        require(
            replayed.same and WORLD.performed == performed, f"a run does not replay as itself: {replayed}"
        )
        reached["replays"] += 1
