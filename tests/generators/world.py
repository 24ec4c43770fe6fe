"""What the generators share: runtimes that are emptied between histories, and a tally of what they reached."""

import json
import random
import re
from collections import Counter
from functools import cache

from blackboard import Runtime
from blackboard.memory import Policies, Screening
from blackboard.store import tables
from blackboard.testing import FakeClock, ScriptedModel

reached = Counter()
EMPTYING = [table.delete() for table in tables.metadata.sorted_tables]


class Broken(Exception):
    """A guarantee did not hold. Any other error is a fault in a generator, or a crash."""


def require(holds, what):
    if not holds:
        raise Broken(what)


def respond(prompt):
    """Extracts the whole text as one memory, and routes to the first goal. In a loop, its prompt picks its calls."""
    if asked := re.search(r"use (s\d) (\d+)", prompt):
        rng = random.Random(prompt)
        if rng.random() < 0.4:
            return {"n": int(asked[2])}
        tool = rng.choice(["look", "touch", "touch", "other"])
        return ScriptedModel.call(f"{asked[1]}_{tool}", n=rng.choice([*range(8), "x"]))
    if "Text: " not in prompt:
        return "generated.finish"
    text = json.loads(prompt.rpartition("Text: ")[2])
    return {"proposals": [{"memory": {"statement": text}, "quote": text, "confidence": 1}]}


POLICIES = Policies(
    write_filter=lambda value: Screening("hold" if "sweeping" in value.statement else "keep"),
    retention=lambda name, age: 0.5**age.days,
)


@cache
def _opened(name, **options):
    return Runtime(clock=FakeClock(), llm=ScriptedModel(respond=respond), policies=POLICIES, **options)


def empty_runtime(name, **options):
    """Opening a runtime costs more than most histories do, so each is used again. Returns it with its clock."""
    rt = _opened(name, **options)
    with rt._db.write(None) as tx:
        for statement in EMPTYING:
            tx.run(statement)
    rt._db.clock.now = FakeClock().now
    return rt, rt._db.clock
