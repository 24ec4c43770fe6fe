"""What the release with format 0005 stored opens whole, and its runs finish."""

from pathlib import Path

import pytest

from blackboard import Agent, Authority, Budget, Message, Status
from blackboard.testing import assert_replays
from tests.release import program_0005 as program
from tests.release.program_0005 import CLERK, LEAD, PHOTO, RECEIPT, Filed, Job, Paid, call, decide, performed
from tests.release.restoring import restore

AGENTS = {one.name: one for one in vars(program).values() if isinstance(one, Agent)}
# As `Agent("shop", trust=...)`, the one step that CHANGELOG.md asks of this program.
program.shop._trust = Authority.OWNER


@pytest.fixture(autouse=True)
def nothing_performed():
    performed.clear()
    program.broken.clear()


@pytest.fixture
def open_rt(database):
    """Opens the database, with a model that gives these replies."""
    head = restore("0005", database)
    opened = []

    def open_runtime(*replies):
        opened.append(program.runtime(database, *replies))
        return opened[-1]

    yield open_runtime
    opened[0].verify(head)
    for runtime in opened:
        runtime.close()


def run_in(rt, scope):
    [run] = [one for one in rt.runs(scope=scope) if one.parent is None]
    return run


def resume(rt, run):
    return rt.resume(AGENTS[run.agent], run.id)


def test_its_requests_are_all_there(rt):
    assert sorted((one.scope, one.kind, one.to) for one in rt.pending()) == [
        ("action/confirm", "confirm", "finance"),
        ("action/guard", "confirm", "legal"),
        ("action/items", "outcome", "finance"),
        ("courier", "promotion", "finance"),
        ("drafts/value", "value", "legal"),
        ("loop/cancelled", "outcome", None),
        ("loop/confirm", "confirm", "legal"),
        ("loop/floor", "confirm", None),
        ("loop/guard", "confirm", "finance"),
        ("loop/outcome", "outcome", None),
        ("loop/quorum", "confirm", "finance"),
        ("sets/member", "promotion", "legal"),
    ]


@pytest.mark.slow
def test_every_run_can_be_explained(rt):
    assert len(rt.runs()) == 32
    for info in rt.runs():
        run = rt.get_run(info.id)
        assert info.id in run.explain()
        assert info.id in str(rt.why(info.id))
        assert [step.lacks for step in run.steps if step.lacks] == []


def test_why_still_names_the_people_the_words_and_the_way_round(rt):
    assert "approved by clerk" in str(rt.why(run_in(rt, "action/done").id))
    assert "Nothing to Atlantis" in str(rt.why(run_in(rt, "sets/done").id))
    assert "reads rt.memory" in rt.why(run_in(rt, "way-round").id).warnings[0]


@pytest.mark.parametrize(
    ("scope", "effects"),
    [
        ("loop/guard", ["refund 2000"]),
        ("loop/confirm", ["close"]),
        ("loop/quorum", ["refund 6000"]),
        ("loop/floor", ["refund 100"]),
        ("sets/member", ["ship Oz by Swift"]),
        ("action/confirm", ["reimburse 10"]),
        ("action/guard", ["reimburse 5000"]),
    ],
    ids=lambda given: given if "/" in str(given) else "",
)
@pytest.mark.parametrize("resume_first", [False, True])
@pytest.mark.slow
def test_one_yes_finishes_a_run_that_waited_for_it(open_rt, scope, effects, resume_first):
    rt = open_rt("Finished.")
    run = run_in(rt, scope)
    if resume_first:
        asked = [one.id for one in rt.pending()]
        assert resume(rt, run).status is Status.WAITING
        assert [one.id for one in rt.pending()] == asked
    decide(rt, run, LEAD)
    assert resume(rt, run).status is Status.DONE
    assert performed == effects


@pytest.mark.parametrize(
    ("scope", "effects"),
    [("loop/approved", ["refund 2000"]), ("loop/denied", []), ("action/approved", ["reimburse 10"])],
    ids=["yes", "no", "confirmed"],
)
def test_an_answer_from_before_the_upgrade_still_counts(open_rt, scope, effects):
    rt = open_rt("Finished.")
    assert resume(rt, run_in(rt, scope)).status is Status.DONE
    assert performed == effects


def test_a_promotion_before_a_loop_and_a_standing_yes_still_count(open_rt):
    rt = open_rt(call("ship", country="Oz"), "Sent.", call("ship", country="Oz"), "Sent.")
    decide(rt, run_in(rt, "courier"), CLERK)
    assert resume(rt, run_in(rt, "courier")).status is Status.DONE
    assert rt.run(program.exporter, Job(), scope="sets/new").status is Status.DONE
    assert performed == ["ship Oz by Snail", "ship Oz by Swift"]


def test_outcomes_and_a_value_can_be_given(open_rt):
    rt = open_rt("Finished.")
    rt.resolve(rt.pending(scope="loop/outcome")[0].id, by=CLERK, happened=False)
    rt.resolve(rt.pending(scope="action/items")[0].id, by=CLERK, happened=True, result=Paid(cents=2))
    rt.send(run_in(rt, "drafts/value").id, Filed(text="attic"), by=LEAD)
    assert resume(rt, run_in(rt, "loop/outcome")).result.text == "Finished."
    assert resume(rt, run_in(rt, "action/items")).result == Filed(text="3")
    assert resume(rt, run_in(rt, "drafts/value")).result == Filed(text="attic")
    assert performed == ["refund 300", "file"]


def test_a_run_that_its_budget_stopped_takes_a_new_one(rt):
    run = rt.resume(program.publisher, run_in(rt, "drafts/budget").id, budget=Budget(steps=10))
    assert run.status is Status.WAITING


def test_a_failed_run_is_rerun_without_repeating_its_effects(rt):
    assert rt.rerun(program.payroll, run_in(rt, "failed").id).result == Filed(text="5")
    assert performed == ["file"]


def test_a_stopped_runs_effect_that_did_not_happen_is_no_bar_to_a_rerun(open_rt):
    rt = open_rt("Finished.")
    rt.resolve(rt.pending(scope="loop/cancelled")[0].id, by=CLERK, happened=False)
    assert rt.rerun(program.shop, run_in(rt, "loop/cancelled").id).status is Status.DONE
    assert performed == ["refund 300"]


def test_a_rerun_still_knows_what_it_kept(rt):
    [first, second] = sorted(
        map(rt.get_run, (one.id for one in rt.runs(scope="rerun"))), key=lambda r: r.status
    )
    assert (first.rerun_of, first.steps[0].kept_from) == (second.id, second.id)
    assert first.actions == ["pay_each", "pay_each", "file_all"]


def test_a_thread_keeps_its_attachments_and_its_cap(open_rt):
    rt = open_rt(call("refund", cents=8000), "I cannot.")
    assert rt.memory.messages("help", scope="chat")[0] == Message.user("It broke", PHOTO, RECEIPT)
    [refused] = program.say(rt, "chat", "More").steps[0].tool_calls
    assert "over the limit" in refused.result


def test_loading_its_files_again_changes_nothing_and_what_was_revoked_stays_out(rt, tmp_path):
    before = [(one.id, one.state) for one in rt.memory.everything(scope="files")]
    (folder := tmp_path / "handbook").mkdir()
    rt.memory.load(program.write_handbook(folder), by=LEAD, scope="files")
    assert [(one.id, one.state) for one in rt.memory.everything(scope="files")] == before
    assert rt.memory.grep("moon", scope="files") == []


def test_its_vectors_are_used_as_they_are(rt):
    assert rt.memory.embed(scope="files") == 0
    assert "kettle" in rt.memory.search("kettlebell", scope="files")[0].text


@pytest.mark.slow
def test_its_runs_replay_as_they_were_and_a_backtest_shows_what_would_now_ask(rt):
    for info in rt.runs():
        if info.parent is None and info.agent in AGENTS:
            program.broken.clear()
            if info.status is Status.FAILED:
                program.broken.add("file")
            replayed = rt.replay(AGENTS[info.agent], info.id)
            assert replayed.same, (info.scope, str(replayed))
    found = [rt.backtest(agent) for agent in AGENTS.values()]
    assert [(one.altered, one.skipped) for one in found] == [([], 0)] * len(found)
    [changed] = [change for one in found for change in one.changed]
    assert "an attachment" in changed.reason_after
    assert sum(one.total for one in found) > 20
    assert set(performed) == {"file"}


@pytest.mark.parametrize(
    ("file", "agent"),
    [
        ("chat", "shop"),
        ("confirmed", "expenses"),
        ("drafts", "publisher"),
        ("rerun", "payroll"),
        ("sets", "exporter"),
    ],
)
def test_its_exported_runs_replay(file, agent):
    assert_replays(AGENTS[agent], Path(__file__).with_name("0005") / f"{file}.json")
    assert set(performed) <= {"file"}


@pytest.mark.slow
def test_the_program_that_wrote_it_still_runs(database, tmp_path):
    program.write_waiting_loops(database)
    for write in (program.write_sets, program.write_confirmations, program.write_drafts):
        write(database, tmp_path)
    program.write_files(database)
    with program.runtime(database) as rt:
        assert len(rt.pending()) == 12


def test_a_reply_from_before_the_upgrade_has_unknown_sources(open_rt):
    rt = open_rt(call("refund", cents=100))
    [request] = rt.pending(run_id=program.say(rt, "chat", "One euro more").id)
    assert "something written before sources were recorded" in [one.name for one in request.sources]


def test_a_no_from_before_the_upgrade_still_refuses_that_call(open_rt):
    rt = open_rt(call("refund", cents=2000), "I cannot.")
    run = resume(rt, run_in(rt, "loop/denied"))
    assert run.status is Status.DONE
    assert "said no to this same call" in run.steps[0].tool_calls[1].result


def test_its_rules_are_in_force_and_none_is_in_doubt(open_rt):
    rt = open_rt()
    resume(rt, run_in(rt, "sets/member"))
    assert [(one.text, one.review) for one in rt.memory.rules()] == [
        ("Nothing to Atlantis", None),
        ("Nothing to Mu", None),
    ]
