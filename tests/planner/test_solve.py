import heapq
import itertools
import math
import os
import random
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blackboard.planner import GaveUp, Plan, Step, Unreachable, _cover, solve


def facts(most):
    return st.frozensets(st.integers(0, 7), max_size=most)


@st.composite
def problems(draw):
    removes = facts(2) if draw(st.booleans()) else st.just(frozenset())
    shapes = draw(
        st.lists(
            st.tuples(facts(2), facts(3), removes, st.sampled_from([0, 0, 0.1, 0.2, 0.3, 1, 1, 5])),
            max_size=14,
        )
    )
    return [Step(f"s{n}", *shape) for n, shape in enumerate(shapes)], draw(facts(2)), draw(facts(3))


def brute_force(steps, initial, goal):
    ties, seen = itertools.count(), set()
    heap = [(0, next(ties), initial)]
    while heap:
        cost, _, state = heapq.heappop(heap)
        if goal <= state:
            return cost
        if state not in seen:
            seen.add(state)
            for step in (step for step in steps if step.needs <= state):
                heapq.heappush(heap, (cost + step.cost, next(ties), (state - step.removes) | step.gives))
    return None


def works(plan, state, goal):
    for step in plan.steps:
        assert step.needs <= state
        state = (state - step.removes) | step.gives
    return goal <= state


@pytest.mark.slow
@settings(max_examples=600)
@given(problems())
def test_the_plan_costs_what_brute_force_finds(problem):
    plan, best = solve(*problem), brute_force(*problem)
    if best is None:
        assert isinstance(plan, Unreachable)
    else:
        assert works(plan, *problem[1:])
        assert (plan.cost, plan.optimal) == (pytest.approx(best), True)


@pytest.mark.slow
@settings(max_examples=300)
@given(problems(), st.integers(1, 300))
def test_at_its_limit_it_never_claims_what_it_has_not_proved(problem, limit):
    plan, best = solve(*problem, limit=limit), brute_force(*problem)
    if isinstance(plan, Plan):
        assert works(plan, *problem[1:])
        assert not plan.optimal or plan.cost == pytest.approx(best)
    else:
        assert isinstance(plan, GaveUp) or best is None


def test_forty_independent_lookups_need_no_search_over_orders():
    lookups = [Step(f"get{n}", {"start"}, {n}) for n in range(40)]
    plan = solve([*lookups, Step("join", range(40), {"goal"})], {"start"}, {"goal"}, limit=50_000)
    assert (plan.cost, plan.optimal) == (41, True)


@pytest.mark.slow
def test_ties_break_alike_in_every_process():
    script = (
        "from blackboard.planner import *\n"
        "steps = [Step(f'{a}{b}{k}', {f'f{a}'}, {f'f{b}'}) for a in range(7)"
        " for b in range(a, min(a + 3, 7)) for k in 'xy']\n"
        "print([step.name for step in solve(steps, {'f0'}, {'f5', 'f6'}).steps])"
    )
    plans = {
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": s})
        for s in "123"
    }
    assert len(plans) == 1


@pytest.mark.parametrize("cost", [-1, float("nan"), float("inf")])
def test_a_bad_cost_names_its_step(cost):
    with pytest.raises(ValueError, match="'odd'"):
        Step("odd", cost=cost)


def in_layers(seed, layers, width, gives=1):
    rng, steps = random.Random(seed), []
    facts = [[(layer, n) for n in range(width)] for layer in range(layers + 1)]
    for layer in range(1, layers + 1):
        below = [fact for near in facts[max(layer - 2, 0) : layer] for fact in near]
        for fact in facts[layer] * 2:
            given = [fact, *rng.sample(facts[layer], gives - 1)]
            steps.append(
                Step(str(len(steps)), rng.sample(below, rng.randint(1, 3)), given, cost=rng.randint(0, 20))
            )
    return steps, facts[0], rng.sample(facts[-1], 3)


@pytest.mark.parametrize("gives", [1, 2])
def test_the_search_by_layers_finds_what_branch_and_bound_does(monkeypatch, gives):
    for seed in range(30):
        problem, found = in_layers(seed, 5, 5, gives), []
        for quick in (0, math.inf):
            monkeypatch.setattr(_cover, "_QUICK", quick)
            found.append(solve(*problem))
        assert [plan.optimal for plan in found] == [True, True] and found[0].cost == found[1].cost
        have = set(problem[1])
        for step in found[0].steps:
            assert step.needs <= have
            have |= step.gives
        assert have >= set(problem[2])


def test_a_dense_layered_problem_is_proved():
    assert solve(*in_layers(1, 14, 9), limit=3_000_000).optimal
