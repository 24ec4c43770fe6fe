"""A seeded few of the histories that `make soak` runs by the thousand."""

from contextlib import suppress

import pytest
from hypothesis import Phase, settings
from hypothesis.stateful import run_state_machine_as_test

from blackboard import Agent, Allow, Authority, Loop, Runtime, Status, gate
from blackboard.actions import _advice
from blackboard.gate import _erasure, _forgetting, _learning, _proposed_calls, _verdicts, _vouching
from blackboard.memory import _keys, _learned, _learner, _prohibitions, _rules
from blackboard.memory._rows import Giver
from blackboard.runtime import _inputs
from blackboard.runtime.journal import State, _recorder, _step_claims, _thread
from blackboard.runtime.steps import (
    _admission,
    _guard_runs,
    _precedents,
    _tool_calls,
    _vouchers,
)
from blackboard.runtime.steps._prohibitions import Prohibitions
from blackboard.store import Where, records, runs
from blackboard.testing import ScriptedModel
from tests.generators import children, learning, loops, origin, path, reruns, restraint
from tests.generators.grants import Grants
from tests.generators.strength import Strength
from tests.generators.world import Broken, reached
from tests.support import OWNER, A, B, Out, step

pytestmark = pytest.mark.slow


def seeds(*likely):
    """First those that are known to show a fault, which spares a long search."""
    return [*likely, *range(1000)]


@pytest.fixture(autouse=True)
def tally():
    reached.clear()


def test_path_holds_and_most_histories_compare_effects():
    histories = 80
    for seed in range(histories):
        path.holds(seed)
    assert reached["histories that compared effects"] > histories / 2


def test_a_no_that_an_advised_call_led_to_opens_no_other_route():
    """A loop's call is denied, so a plain effect asks, and is denied too."""
    agent = Agent("a")
    touch = agent.tool(step("touch", None), effect=True, confirm="lead")
    agent.action(step("look", Loop[B], lambda a: Loop("Go."), a=A), tools=[touch])
    agent.goal(step("cheap", Out, b=B), effect=True, cost=1)
    agent.goal(step("dear", Out, b=B), cost=9)
    rt = Runtime(llm=ScriptedModel(ScriptedModel.call("touch"), B()))
    run = rt.run(agent, A(), by=OWNER)
    for _ in range(2):
        rt.decide(rt.pending()[0].id, by=OWNER, approve=False)
        run = rt.resume(agent, run.id)
    assert (run.status, "dear" in run.actions) == (Status.STOPPED, False)


def test_strength_holds():
    histories = 80
    run_state_machine_as_test(
        Strength, settings=settings(max_examples=histories, phases=[Phase.generate], stateful_step_count=12)
    )
    assert reached["confirmations of weak memories"] >= histories


def test_binding_and_consent_hold():
    histories = 80
    run_state_machine_as_test(
        Grants, settings=settings(max_examples=histories, phases=[Phase.generate], stateful_step_count=10)
    )
    assert reached["histories with a payment"] > histories / 4


def test_no_model_gets_a_call_past_the_gate():
    histories = 50
    for seed in range(histories):
        loops.holds(seed)
    assert (
        reached["effects in loops"] > histories
        and reached["calls that took a yes"]
        and reached["crashes in loops"]
    )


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
        for seed in seeds(39):
            loops.holds(seed)


def test_no_rerun_repeats_an_effect():
    histories = 60
    for seed in range(histories):
        reruns.holds(seed)
    assert (
        reached["reruns after an effect"] > histories
        and reached["histories that a rerun finished"] > histories / 4
    )


def test_the_generator_sees_an_effect_repeated_if_reruns_forget_each_other(monkeypatch):
    monkeypatch.setattr(runs, "family", lambda tx, id: [id])
    with pytest.raises(Broken, match="an effect was repeated"):
        for seed in range(300):
            # With no family, planning a rerun may also fail to find the step that it was to keep.
            with suppress(KeyError):
                reruns.holds(seed)


def without(guard):
    return _advice, "CHECKS", [other for other in _advice.CHECKS if other is not guard]


def undeclared(output, cls, advised, classes, real=gate.facts_made):
    return real(output, cls, False, classes)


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
        for seed in seeds(93, 55, 43, 38, 26, 24):
            path.holds(seed)


def test_no_weak_word_reaches_an_effect_or_a_stronger_record():
    histories = 60
    for seed in range(histories):
        origin.holds(seed)
    assert reached["effects after a model's choice"] > histories
    assert reached["weak words that a person agreed to"]


@pytest.mark.parametrize(
    ("removal", "fault"),
    [
        ((_proposed_calls, "_weigh_floor", lambda *case: None), "reached (pay|mail)"),
        ((_tool_calls, "results_of_tool", lambda *call, **how: []), "reached"),
        ((_vouching, "was_passed", lambda value, words: False), "reached mail"),
        ((_vouchers, "is_model_written", lambda row: False), "reached mail"),
        ((_vouchers.Vouchers, "_meets_the_floor", lambda *sources: True), "reached mail"),
        ((_recorder, "tie_to_sources", lambda *claims: None), "reached"),
        ((_thread, "origins_so_far", lambda *run: []), "reached"),
        ((_inputs, "attachments_in", lambda stored: []), "reached"),
    ],
)
def test_the_generator_sees_origin_break_without_a_check(monkeypatch, removal, fault):
    monkeypatch.setattr(*removal)
    with pytest.raises(Broken, match=fault):
        for seed in seeds(297, 58, 13, 9):
            origin.holds(seed)


def test_no_rule_lapses():
    histories = 60
    for seed in range(histories):
        restraint.holds(seed)
    assert reached["calls that a rule covered"] > histories / 2
    assert reached["calls with no rule"]


def nothing(*given):
    yield from ()


@pytest.mark.parametrize(
    "removal",
    [
        (_rules, "why_it_ended", lambda row, now: None),
        (_erasure, "leave_marks", lambda tx, erased: None),
        (_guard_runs, "_try_rules_in_doubt", nothing),
        (_keys, "lifts_by_replacing", lambda new: int(Authority.OWNER)),
        (_step_claims, "Giver", lambda name, authority: Giver(name, 0)),
        (_prohibitions.Ban, "covers", lambda ban, arguments: False),
    ],
    ids=["endings", "erasure", "sets", "replacement", "givers", "prohibitions"],
)
def test_the_generator_sees_a_rule_lapse_without_a_check(monkeypatch, removal):
    monkeypatch.setattr(*removal)
    with pytest.raises(Broken, match="a rule lapsed"):
        for seed in seeds(181, 24, 11):
            restraint.holds(seed)


def test_the_guarantees_hold_whatever_a_learner_proposes():
    histories = 60
    for seed in range(histories):
        learning.holds(seed)
    assert reached["lessons"] > histories / 3
    assert reached["learned facts that were checked"] > histories / 3


def lift_unasked(tx, rule, said, successor, notes):
    _learned.take_back(tx, rule, said.speaker, rule.giver, "")


def everyones_messages(tx, said):
    return [row.text for row in records.find(tx, Where(source=said.source))]


@pytest.mark.parametrize(
    ("first_seed", "removal", "fault"),
    [
        (0, (_forgetting, "_blank_run", lambda *run: False), "a forgotten word is still in"),
        (0, (_forgetting, "require_authority", lambda *who: None), "a stronger record changed"),
        (0, (_learning, "require_authority", lambda *who: None), "a stronger record changed"),
        (1, (_learner, "_recent_messages", everyones_messages), "someone else's word reached the learner"),
        (2, (_forgetting, "leave_marks", lambda tx, erased: None), "a rule lapsed"),
        (2, (_learning, "ask_to_lift", lift_unasked), "a rule lapsed"),
    ],
    ids=["blanking", "who erases", "who undoes", "what the learner sees", "erased rules", "lifting by chat"],
)
def test_the_generator_sees_learning_go_wrong_without_a_check(monkeypatch, first_seed, removal, fault):
    monkeypatch.setattr(*removal)
    with pytest.raises(Broken, match=fault):
        for seed in range(first_seed, 1800, 3):
            learning.holds(seed)


def test_the_guarantees_hold_across_children():
    histories = 20
    for seed in range(histories):
        children.holds(seed)
    assert reached["effects in children"] > histories / 3


@pytest.mark.parametrize(
    ("removal", "fault"),
    [
        ((State, "sources_of_its_caller", []), "a weak word reached"),
        ((State, "read_by_its_caller", {}), "a weak word reached"),
        ((_precedents, "prohibitions_on", lambda *call: Prohibitions()), "escaped a prohibition"),
        ((_admission._Admission, "_require_current", lambda admission, tx: None), "passed a cap"),
    ],
    ids=["results", "records", "prohibitions", "siblings"],
)
def test_the_generator_sees_a_child_go_wrong_without_a_check(monkeypatch, removal, fault):
    monkeypatch.setattr(*removal)
    with pytest.raises(Broken, match=fault):
        for seed in range(300):
            children.holds(seed)
