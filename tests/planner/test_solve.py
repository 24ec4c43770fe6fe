import heapq
import itertools
import os
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blackboard.planner import GaveUp, Plan, Step, Unreachable, solve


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


@settings(max_examples=600)
@given(problems())
def test_the_plan_costs_what_brute_force_finds(problem):
    plan, best = solve(*problem), brute_force(*problem)
    if best is None:
        assert isinstance(plan, Unreachable)
    else:
        assert works(plan, *problem[1:])
        assert (plan.cost, plan.optimal) == (pytest.approx(best), True)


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
