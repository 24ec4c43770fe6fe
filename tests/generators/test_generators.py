"""A seeded few of the histories that `make soak` runs by the thousand."""

import pytest
from hypothesis import Phase, settings
from hypothesis.stateful import run_state_machine_as_test

from blackboard import Allow, gate
from blackboard.actions import _advice
from blackboard.gate import _proposed_calls, _verdicts
from blackboard.store import runs
from tests.generators import loops, path, reruns
from tests.generators.grants import Grants
from tests.generators.strength import Strength
from tests.generators.world import Broken, reached

SIZES = pytest.mark.parametrize("histories", [20, pytest.param(200, marks=pytest.mark.slow)])


@pytest.fixture(autouse=True)
def tally():
    reached.clear()


@SIZES
def test_path_holds_and_most_histories_compare_effects(histories):
    for seed in range(histories):
        path.holds(seed)
    assert reached["histories that compared effects"] > histories / 2


@SIZES
def test_strength_holds(histories):
    run_state_machine_as_test(
        Strength, settings=settings(max_examples=histories, phases=[Phase.generate], stateful_step_count=12)
    )
    assert reached["confirmations of weak memories"] >= histories


@SIZES
def test_binding_and_consent_hold(histories):
    run_state_machine_as_test(
        Grants, settings=settings(max_examples=histories, phases=[Phase.generate], stateful_step_count=10)
    )
    assert reached["histories with a payment"] > histories / 4


@pytest.mark.parametrize("histories", [10, pytest.param(100, marks=pytest.mark.slow)])
def test_no_model_gets_a_call_past_the_gate(histories):
    for seed in range(histories):
        loops.holds(seed)
    assert (
        reached["effects in loops"] > histories
        and reached["calls that took a yes"]
        and reached["crashes in loops"]
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("removal", "fault"),
    [
        ((_verdicts, "_checked", lambda returned: Allow()), "a prohibition|a call was made without"),
        ((_proposed_calls, "_weigh_verdict", lambda *guard: None), "a call was made without its yes"),
        ((gate.Source, "meets", lambda *floor: True), "a call was made without its yes"),
        ((gate, "dead_grants", lambda *grants: []), "a tool ran without its grant"),
    ],
    ids=["verdicts", "requests", "the floor", "dead grants"],
)
def test_the_generator_sees_a_loop_go_wrong_without_a_guard(monkeypatch, removal, fault):
    monkeypatch.setattr(*removal)
    with pytest.raises(Broken, match=fault):
        for seed in range(500):
            loops.holds(seed)


@pytest.mark.parametrize("histories", [10, pytest.param(150, marks=pytest.mark.slow)])
def test_no_rerun_repeats_an_effect(histories):
    for seed in range(histories):
        reruns.holds(seed)
    assert (
        reached["reruns after an effect"] > histories
        and reached["histories that a rerun finished"] > histories / 4
    )


@pytest.mark.slow
def test_the_generator_sees_an_effect_repeated_if_reruns_forget_each_other(monkeypatch):
    monkeypatch.setattr(runs, "family", lambda tx, id: [id])
    with pytest.raises(Broken, match="an effect was repeated"):
        for seed in range(300):
            reruns.holds(seed)


def without(guard):
    return _advice, "CHECKS", [other for other in _advice.CHECKS if other is not guard]


def undeclared(output, cls, advised, classes, real=gate.facts_made):
    return real(output, cls, False, classes)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("removal", "what_differs"),
    [
        (without(_advice._conditions), "actions"),
        (without(_advice._costs), "actions"),
        (without(_advice._branches), "actions"),
        (without(_advice._fan_outs), "effects"),
        (without(_advice._loops), "effects"),
        (without(_advice._effects), "effects"),
        ((gate, "facts_made", undeclared), "actions"),
        ((gate, "ends_run", lambda *step, **how: None), "actions"),
    ],
    ids=["conditions", "costs", "branches", "fan-outs", "loops", "effects", "declared type", "ends the run"],
)
def test_the_generator_sees_path_break_in_the_expected_way_without_a_guard(
    monkeypatch, removal, what_differs
):
    monkeypatch.setattr(*removal)
    with pytest.raises(Broken, match=f"^the {what_differs} differ"):
        for seed in range(1000):
            path.holds(seed)
