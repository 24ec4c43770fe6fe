"""A database that an earlier release wrote opens whole, and its runs finish."""

import gzip
from pathlib import Path

import pytest

from blackboard import Runtime, Status
from blackboard.memory import Episode
from blackboard.testing import FakeClock
from tests.release import program
from tests.release.program import CLERK, LEAD, VISITOR, Bill, Settled, approve

FOLDER = Path(__file__).with_name("0001")


@pytest.fixture
def rt(database):
    if "://" in database:
        import psycopg

        with psycopg.connect(database) as connection:
            connection.execute(gzip.decompress((FOLDER / "postgres.sql.gz").read_bytes()))
    else:
        Path(database).write_bytes(gzip.decompress((FOLDER / "sqlite.db.gz").read_bytes()))
    with Runtime(database, clock=FakeClock()) as runtime:
        yield runtime
        runtime.verify((FOLDER / f"{'postgres' if '://' in database else 'sqlite'}.head").read_text().strip())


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


def test_the_program_that_wrote_it_still_runs():
    with Runtime(clock=FakeClock()) as rt:
        program.write(rt)
        assert len(rt.pending()) == 7
