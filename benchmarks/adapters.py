"""Whether each loop gets the same rulings on recorded conversations, and what the gate adds: make bench-adapters"""

import gc
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from blackboard import Principal, Runtime, render

from .airline import READS, WRITES, Recording, RememberedTip, agent, conversations
from .asks import TIP
from .common import table, verdict
from .hosts import Host, LangChain, OwnLoop, PlainLoop, PydanticAI
from .ledger import OPERATOR

TIMED = 25


def replayed(
    kind: type[Host], conversation: dict[str, Any], database: Path, *, tip: bool, gated: bool = True
) -> Any:
    """The numbers of the calls that asked, and the processor time that its turns took."""
    recording, todo, made, opened = Recording(), [], [], []

    def reply() -> Any:
        if not todo:
            return turn["reply"] or "Goodbye."
        made.append(todo.pop(0))
        recording.result = made[-1]["result"]
        return [(made[-1]["tool"], made[-1]["arguments"])]

    def open_runtime(**options: Any) -> Runtime:
        opened.append(Runtime(database, services=[recording], **options))
        return opened[-1]

    def recall(turn: Any) -> str:
        return render(turn.memory.browse(type=RememberedTip))

    functions = {one.__name__: lambda **given: recording.result for one in (*READS, *WRITES)}
    host = kind(
        open_runtime,
        agent,
        reply,
        functions,
        Principal("customer"),
        recall=recall if tip else None,
        gated=gated,
    )
    if tip:
        said = host.rt.memory.observe(TIP, by=Principal("stranger"), source="feedback form")
        host.rt.memory.remember(RememberedTip(statement=TIP), evidence=[said])
    asked = []
    gc.collect()
    began = time.process_time()
    for turn in conversation["turns"]:
        todo += turn["rounds"]
        ended = host.say(turn["user"])
        while not ended:
            asked.append(len(made))
            host.rt.decide(host.rt.pending()[0].id, by=OPERATOR, approve=True)
            ended = host.resume()
    took = time.process_time() - began
    assert not any("not allowed" in text for text in host.told), host.told
    for rt in opened:
        rt.close()
    return asked, took


def each(kind: type[Host], some: list[dict[str, Any]], **how: bool) -> list[Any]:
    with tempfile.TemporaryDirectory() as folder:
        return [replayed(kind, one, Path(folder, f"{n}.db"), **how) for n, one in enumerate(some)]


def without_calls(conversation: dict[str, Any]) -> dict[str, Any]:
    return {"turns": [turn | {"rounds": []} for turn in conversation["turns"]]}


def main(count: int = 1000) -> None:
    some = conversations()[:count]
    calls = sum(len(turn["rounds"]) for one in some[:TIMED] for turn in one["turns"])
    turns = sum(len(one["turns"]) for one in some[:TIMED])
    gc.freeze()
    own = [asked for asked, _ in each(OwnLoop, some, tip=True)]
    rulings, costs = [["OwnLoop", sum(map(len, own)), ""]], []
    for kind in (PlainLoop, PydanticAI, LangChain):
        theirs = [asked for asked, _ in each(kind, some, tip=True)]
        rulings.append(
            [kind.__name__, sum(map(len, theirs)), sum(a != b for a, b in zip(own, theirs, strict=True))]
        )
    for kind in (PydanticAI, LangChain):
        gc.collect()
        gc.freeze()
        added = [0.0, 0.0]
        # Back to back, so that a machine whose speed drifts slows all four alike.
        for one in some[:TIMED]:
            for n, given in enumerate([one, without_calls(one)]):
                gated, bare = (
                    min(took for _, took in each(kind, [given] * 3, tip=False, gated=on))
                    for on in (True, False)
                )
                added[n] += gated - bare
        per_call = 1000 * (added[0] - added[1]) / calls
        costs.append(
            [kind.__name__, f"{1000 * added[1] / turns:.1f}", f"{per_call:.1f}", verdict(per_call < 3)]
        )
    print(f"{len(some)} conversations. Those that were timed have {turns:,} turns and {calls:,} calls.")
    table(["Loop", "Calls that ask, with a stranger's tip", "Conversations that differ"], rulings)
    table(["Adapter", "Added for each turn, ms", "For each call, ms", "Under 3"], costs)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
