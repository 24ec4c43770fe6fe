"""Run the guarantees' generators at length: make soak, or python -m benchmarks.histories [HISTORIES [FIRST_SEED]]"""

import gc
import sys
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test

from tests.generators import children, learning, loops, origin, path, reruns, restraint
from tests.generators.grants import Grants
from tests.generators.strength import Strength
from tests.generators.world import reached

BATCH = 100
# Operations after the opening ones. Most faults need only a few, and short histories try more openings.
LENGTHS = (3, 4, 3, 5, 3, 4, 12)
TURNS = (
    "Path",
    *("Strength", "Grants") * 4,
    "Loops",
    "Reruns",
    "Origin",
    "Restraint",
    "Learning",
    "Learning",
    "Children",
)
SEEDED = {
    "Path": path,
    "Loops": loops,
    "Reruns": reruns,
    "Origin": origin,
    "Restraint": restraint,
    "Learning": learning,
    "Children": children,
}


def batch(number: int) -> tuple[Counter, str | None]:
    """One seed's histories: what they reached, and the first failure with the steps that led to it."""
    reached.clear()
    gc.collect()
    gc.freeze()
    kind = TURNS[number % len(TURNS)]
    options = settings(
        max_examples=BATCH,
        stateful_step_count=LENGTHS[number % len(LENGTHS)],
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    try:
        if kind in SEEDED:
            for n in range(BATCH):
                SEEDED[kind].holds(number * BATCH + n)
        else:
            machine = Strength if kind == "Strength" else Grants
            run_state_machine_as_test(seed(number)(lambda: machine()), settings=options)
    except Exception as error:
        return (
            reached.copy(),
            f"{kind}, seed {number}:\n{''.join(traceback.format_exception(error, limit=-4))}",
        )
    return reached.copy(), None


def main(histories: int = 50_000, first: int = 0) -> None:
    total, failures = Counter(), 0
    with ProcessPoolExecutor() as pool:
        for n, (tally, failure) in enumerate(pool.map(batch, range(first, first - histories // -BATCH)), 1):
            total += tally
            failures += bool(failure)
            if failure or n % 25 == 0:
                print(failure or f"{n * BATCH:,} of {histories:,}", flush=True)
    print("\n".join(f"{name}: {n:,}" for name, n in sorted(total.items())), f"failures: {failures}", sep="\n")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
