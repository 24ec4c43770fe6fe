"""A database that the release with format 0001 wrote opens whole, and its runs finish."""

import pytest

from blackboard import Agent, Authority, Runtime, Status
from blackboard.memory import Episode
from blackboard.testing import FakeClock
from tests.release import program_0001 as program
from tests.release.program_0001 import CLERK, LEAD, VISITOR, Bill, Settled, approve
from tests.release.restoring import restore


@pytest.fixture
def rt(database):
    head = restore("0001", database)
    with Runtime(database, clock=FakeClock()) as runtime:
        yield runtime
        runtime.verify(head)


def run_in(rt, scope):
    [run] = [one for one in rt.runs(scope=scope) if one.parent is None]
    return run


def test_its_requests_runs_and_memory_are_all_there(rt):
    assert sorted((request.scope, request.kind) for request in rt.pending()) == [
        ("blog/promotion", "promotion"),
        ("shop/child", "confirm"),
        ("shop/confirm", "confirm"),
        ("shop/corrected", "promotion"),
        ("shop/outcome", "outcome"),
        ("shop/quorum", "promotion"),
        ("shop/value", "value"),
    ]
    assert all(run.id in str(rt.why(run.id)) + rt.get_run(run.id).explain() for run in rt.runs())
    assert rt.get_run(run_in(rt, "shop/done").id).result == Settled(text="100 to DE01")
    assert [one.inherited_from for one in rt.memory.search("Acme", scope="heir")] == ["shop"]
    assert rt.memory.grep("private", scope="gone") == []
    assert rt.memory.search("standing", scope="shop/done") == []
    assert len(rt.memory.search("standing", scope="shop/done", type=Episode)) == 1


@pytest.mark.parametrize(
    ("scope", "agent", "result"),
    [
        ("blog/promotion", program.standing, "100 to DE01"),
        ("shop/confirm", program.by_rule, "100 to DE01"),
        ("shop/child", program.outer, "100 to DE01"),
        ("shop/quorum", program.two_people, "100"),
    ],
    ids=lambda given: given if "/" in str(given) else "",
)
@pytest.mark.parametrize("resume_first", [False, True])
def test_one_yes_finishes_a_run_that_waited_for_it(rt, scope, agent, result, resume_first):
    run, asked = run_in(rt, scope), [request.id for request in rt.pending()]
    if resume_first:
        assert rt.resume(agent, run.id).status is Status.WAITING
        assert [request.id for request in rt.pending()] == asked
    approve(rt, run, LEAD)
    assert rt.resume(agent, run.id).result == Settled(text=result)


def test_a_yes_from_before_the_upgrade_and_a_standing_grant_still_count(rt):
    assert rt.resume(program.by_rule, run_in(rt, "shop/confirmed").id).result.text == "100 to DE01"
    assert rt.run(program.standing, Bill(cents=7), scope="shop/new").result.text == "7 to DE01"


def test_an_outcome_and_a_value_can_be_given(rt):
    flaky, asking = run_in(rt, "shop/outcome"), run_in(rt, "shop/value")
    rt.resolve(rt.pending(run_id=flaky.id)[0].id, by=CLERK, happened=True, result=Settled(text="wired"))
    rt.send(asking.id, {"cents": 5}, by=VISITOR, agent=program.asking)
    assert rt.resume(program.flaky, flaky.id).result.text == "wired"
    assert rt.resume(program.asking, asking.id).result.text == "5"


def test_a_two_person_request_that_was_corrected_in_place_is_asked_again(rt):
    run = run_in(rt, "shop/corrected")
    approve(rt, run, LEAD)
    assert rt.resume(program.two_people, run.id).status is Status.WAITING
    assert rt.pending(run_id=run.id)[0].value == {"cents": 100}


def test_a_grant_from_before_the_upgrade_ends_when_its_memory_is_overridden(rt):
    run = run_in(rt, "shop/confirmed")
    program.tell(rt, program.RememberedIban(statement="moved", iban="DE09"), LEAD, run.scope, key="acme")
    assert rt.resume(program.by_rule, run.id).actions == []
    asked = rt.pending(scope="blog")[0]
    program.tell(rt, program.RememberedIban(statement="moved", iban="DE09"), LEAD, asked.scope, key="acme")
    assert rt.request(asked.id).state == "withdrawn"


def test_a_memory_confirmed_before_the_upgrade_stands_on_its_confirmer(rt):
    program.tell(rt, program.RememberedLesson(statement="junk"), VISITOR, "school", key="tip")
    rule = rt.memory.get("school/RememberedLesson/rule", scope="school")
    assert (rule.state, rule.authority) == ("live", Authority.OWNER)


def test_a_conversation_from_before_the_upgrade_caps_what_its_run_remembers(rt):
    run = run_in(rt, "shop/value")
    rt.send(run.id, program.Checked(cents=5), by=VISITOR)
    rt.resume(program.asking, run.id)
    assert [one.authority for one in rt.memory.grep("they owe", scope=run.scope)] == [Authority.UNTRUSTED]


def test_an_approver_erased_before_the_upgrade_is_not_taken_for_a_rule(rt):
    assert "approved by an erased person" in str(rt.why(run_in(rt, "gone").id))


def test_every_live_record_is_found_through_the_rebuilt_index(rt):
    live = [one for one in rt.memory.everything() if one.state == "live" and one.type != "Episode"]
    assert len(live) > 5
    for record in live:
        assert record.id in [one.id for one in rt.memory.search(record.text, scope=record.scope, limit=100)]


def test_its_runs_show_their_steps_and_can_be_replayed_and_backtested(rt):
    agents = {one.name: one for one in vars(program).values() if isinstance(one, Agent)}
    lacks, verdicts = set(), 0
    for info in (one for one in rt.runs() if one.parent is None):
        lacks.update(text for step in rt.get_run(info.id).steps for text in step.lacks)
        replayed = rt.replay(agents[info.agent], info.id)
        assert replayed.same or replayed.skipped, (info.scope, str(replayed))
    for agent in agents.values():
        found = rt.backtest(agent)
        verdicts += found.total - found.skipped
        assert found.changed == []
    assert verdicts > 3 and any("The release that ran it" in text for text in lacks)


def test_the_program_that_wrote_it_still_runs():
    with Runtime(clock=FakeClock()) as rt:
        program.write(rt)
        assert len(rt.pending()) == 7
