"""How storage and revocation grow: make bench-storage"""

import os
import tempfile
import time

from blackboard import Authority, Principal, Remembered, Runtime
from blackboard.memory._claims import Claim, remember

from .common import chain, table, verdict

OWNER = Principal("owner", Authority.OWNER)


def bytes_per_step(length: int) -> float:
    """Over 2,000 steps in all, so that the file's page size does not show."""
    agent, first = chain(length)
    with tempfile.TemporaryDirectory() as folder:
        Runtime(path := f"{folder}/a.db").close()
        empty = os.path.getsize(path)
        with Runtime(path) as rt:
            for _ in range(2000 // length):
                assert rt.run(agent, first).result.n == length
        return (os.path.getsize(path) - empty) / 2000


def seconds_to_revoke(descendants: int) -> float:
    """A tree in which each record supports ten memories."""
    with tempfile.TemporaryDirectory() as folder, Runtime(f"{folder}/a.db") as rt:
        ids = [rt.memory.observe("the root", by=OWNER, source="wiki").id]
        with rt._db.write("default") as tx:
            for n in range(descendants):
                ids.append(remember(tx, Claim(Remembered(statement=f"fact {n}"), [ids[n // 10]])).id)
        began = time.perf_counter()
        assert len(rt.revoke(source="wiki", by=OWNER).records) == descendants + 1
        return time.perf_counter() - began


if __name__ == "__main__":
    short, long = bytes_per_step(20), bytes_per_step(2000)
    few, many = seconds_to_revoke(10_000), seconds_to_revoke(100_000)
    table(
        ["Measure", "Small", "Large", "Ratio", "At most", ""],
        [
            [
                "Bytes per step, runs of 20 and 2,000 steps",
                f"{short:.0f}",
                f"{long:.0f}",
                f"{long / short:.2f}",
                1.25,
                verdict(long <= 1.25 * short),
            ],
            [
                "Revoking 10,000 and 100,000 descendants",
                f"{few:.2f} s",
                f"{many:.2f} s",
                f"{many / few:.1f}",
                15,
                verdict(many <= 15 * few),
            ],
        ],
    )
