"""The planner beside Fast Downward and LangGOAP: make bench"""

import importlib.util
import json
import math
import re
import resource
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean

from langgoap import ActionSpec, GoalSpec
from langgoap.planner.astar import plan as langgoap_plan
from pydantic import BaseModel, create_model

from blackboard import Agent, Runtime, Status
from blackboard.planner import Plan, Step, Unreachable, solve

from .common import action, data, least, table, verdict

PEER_SECONDS = 5
SEARCH = "astar(lmcut(), pruning=atom_centric_stubborn_sets())"
DOWNWARD = Path(importlib.util.find_spec("up_fast_downward").origin).parent / "downward"


def flattened(problem: dict) -> tuple[list[Step], set[str], set[str]]:
    """Having a type means having its ancestors. Every planner gets that spelt out, outside the timing."""

    def closed(facts: list[str]) -> set[str]:
        found = set()
        for fact in facts:
            while fact and fact not in found:
                found.add(fact)
                fact = problem["parents"].get(fact)
        return found

    steps = [Step(a["name"], a["pre"], closed(a["add"]), a["del"], a["cost"]) for a in problem["actions"]]
    return steps, closed(problem["init"]), set(problem["goal"])


def is_right(found: object, state: set[str], goal: set[str], best: float | None) -> bool:
    if not isinstance(found, Plan) or best is None:
        return isinstance(found, Unreachable) and best is None
    for step in found.steps:
        if not step.needs <= state:
            return False
        state = (state - step.removes) | step.gives
    return goal <= state and (math.isclose(found.cost, best) if found.optimal else found.cost <= 1.1 * best)


def child_seconds(command: list, folder: str, limit: int) -> tuple[float, int]:
    def used() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = used()
    done = subprocess.run(
        command,
        cwd=folder,
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (limit, limit + 1)),
    )
    return used() - before, done.returncode


def fast_downward(
    steps: list[Step], initial: set[str], goal: set[str], best: float | None
) -> tuple[float, float]:
    """Seconds to translate, and seconds to search. It is given only the facts that something needs."""
    number = {fact: n for n, fact in enumerate(sorted(goal.union(*(step.needs for step in steps))))}

    def atoms(facts: set[str]) -> str:
        return " ".join(f"(f{number[fact]})" for fact in sorted(facts) if fact in number)

    actions = "\n".join(
        f"(:action a{n} :parameters () :precondition (and {atoms(step.needs)}) "
        f":effect (and {atoms(step.gives)} (increase (total-cost) {round(step.cost * 1000)})))"
        for n, step in enumerate(steps)
    )
    with tempfile.TemporaryDirectory() as folder:
        header = f"(:requirements :action-costs) (:predicates {atoms(set(number))}) (:functions (total-cost))"
        Path(folder, "d.pddl").write_text(f"(define (domain d) {header}\n{actions})")
        start = f"(:init {atoms(initial)} (= (total-cost) 0)) (:goal (and {atoms(goal)}))"
        Path(folder, "p.pddl").write_text(
            f"(define (problem p) (:domain d) {start} (:metric minimize (total-cost)))"
        )
        translating, code = child_seconds(
            [sys.executable, "-m", "fast_downward.translate", "d.pddl", "p.pddl"], folder, 120
        )
        assert code == 0
        search = [
            "sh",
            "-c",
            'exec "$0" --search "$1" < output.sas',
            DOWNWARD / "builds/release/bin/downward",
            SEARCH,
        ]
        searching, code = child_seconds(search, folder, PEER_SECONDS)
        if code == 0:
            assert int(re.search(r"cost = (\d+)", Path(folder, "sas_plan").read_text())[1]) == round(
                best * 1000
            )
    return translating, searching


def langgoap(steps: list[Step], initial: set[str], goal: set[str]) -> float:
    def effects(step: Step) -> dict[str, bool]:
        return dict.fromkeys(step.removes, False) | dict.fromkeys(step.gives, True)

    def give_up(*arguments: object) -> None:
        raise TimeoutError

    specs = [
        ActionSpec(step.name, dict.fromkeys(step.needs, True), effects(step), cost=step.cost)
        for step in steps
    ]
    signal.signal(signal.SIGPROF, give_up)
    signal.setitimer(signal.ITIMER_PROF, PEER_SECONDS)
    try:
        return least(
            lambda: langgoap_plan(dict.fromkeys(initial, True), GoalSpec(dict.fromkeys(goal, True)), specs),
            1,
            time.perf_counter,
        )
    except TimeoutError:
        return PEER_SECONDS
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def typed(problem: dict) -> tuple[float, float, bool]:
    """The problem as real classes and actions: seconds to check, seconds to run, and whether it ran the optimum."""
    classes: dict[str, type[BaseModel]] = {}

    def cls(name: str) -> type[BaseModel]:
        if name not in classes:
            parent = problem["parents"].get(name)
            classes[name] = create_model(name, __base__=cls(parent) if parent else BaseModel)
        return classes[name]

    agent, done = Agent("typed"), create_model("Done")
    for one in problem["actions"]:
        made = [cls(name) for name in one["add"]]
        function = action(
            one["name"],
            [cls(name) for name in one["pre"]],
            tuple[*made],
            lambda *_, made=made: tuple(c() for c in made),
        )
        agent.action(function, cost=one["cost"])
    agent.goal(action("finish", [cls(name) for name in problem["goal"]], done, lambda *_: done()), cost=0)
    checking, rt, began = least(agent.check, 1), Runtime(), time.process_time()
    run = rt.run(agent, *(cls(name)() for name in problem["init"]))
    return (
        checking,
        time.process_time() - began,
        run.status is Status.DONE and len(run.actions) - 1 == problem["optimal_cost"],
    )


def milliseconds(seconds: float) -> str:
    return f"{1000 * seconds:,.1f}" if seconds < PEER_SECONDS else f"over {1000 * PEER_SECONDS:,}"


def main() -> None:
    problems = {path.stem: json.loads(path.read_text()) for path in sorted(data("planning").glob("*.json"))}
    rows, right, whole, search, goap, slowest = [], 0, [], [], [], 0.0
    for name, problem in problems.items():
        task, best = flattened(problem), problem["optimal_cost"]
        found = solve(*task)
        ours = least(lambda task=task: solve(*task), 3, time.perf_counter)
        right += is_right(found, *task[1:], best)
        cost = (
            f"{found.cost:g}" + ("" if found.optimal else f" (unproved; best {best:g})")
            if isinstance(found, Plan)
            else "none"
        )
        if any(step.removes for step in task[0]):
            goap.append((theirs := langgoap(*task)) / ours)
            slowest = max(slowest, ours)
            rows.append([name, cost, milliseconds(ours), "", "", milliseconds(theirs)])
        else:
            translating, searching = fast_downward(*task, best)
            whole.append((translating + searching) / ours)
            search.append(searching / ours)
            rows.append(
                [name, cost, milliseconds(ours), f"{1000 * translating:,.0f}", milliseconds(searching), ""]
            )
    table(
        ["Problem", "Cost", "Ours, ms", "Fast Downward translation", "Fast Downward search", "LangGOAP"], rows
    )
    checking, running, optimal = typed(problems["wsc08-05"])
    targets = [
        ["Every problem answered rightly", f"{right} of {len(problems)}", verdict(right == len(problems))]
    ]
    for what, ratios in (("Fast Downward", whole), ("its search stage alone", search)):
        behind, mean = sum(ratio < 1 for ratio in ratios), geometric_mean(ratios)
        targets.append(
            [
                f"No deletes: never slower than {what}",
                f"slower on {behind} of {len(ratios)}",
                verdict(not behind),
            ]
        )
        targets.append(
            [
                f"No deletes: 5 times faster than {what}, geometric mean",
                f"{mean:.1f} times",
                verdict(mean >= 5),
            ]
        )
    targets += [
        [
            "Deletes: faster than LangGOAP, geometric mean",
            f"{geometric_mean(goap):.1f} times",
            verdict(geometric_mean(goap) > 1),
        ],
        ["Deletes: none over 3 s", f"{slowest:.2f} s", verdict(slowest <= 3)],
        ["wsc08-05 as 1,090 typed actions: check() under 1 s", f"{checking:.2f} s", verdict(checking < 1)],
        ["The same, planned and run at the optimal cost", f"{running:.2f} s", verdict(optimal)],
    ]
    table(["Target", "Measured", ""], targets)


if __name__ == "__main__":
    main()
