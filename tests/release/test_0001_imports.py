"""Imported files, corrections and memories in format 0001 are converted once, and then behave as today's do."""

import pytest

from blackboard import Principal, Runtime
from blackboard.testing import FakeClock
from tests.release import program_0001_imports as program
from tests.release.program_0001_imports import FILES, load_files
from tests.release.restoring import restore


@pytest.fixture
def rt(database):
    head = restore("0001-imports", database)
    with Runtime(database, clock=FakeClock()) as runtime:
        yield runtime
        runtime.verify(head)


def states(rt):
    return [(one.id, one.state) for one in rt.memory.everything(scope="default")]


def test_loading_the_same_files_changes_nothing_and_what_was_revoked_stays_out(rt, tmp_path):
    before = states(rt)
    for _ in range(2):
        load_files(rt, tmp_path / "notes")
        assert states(rt) == before


def test_once_loaded_a_file_that_changes_replaces_its_old_record(rt, tmp_path):
    load_files(rt, tmp_path / "notes")
    edited = {name: FILES[name].replace("Tuesday", "Thursday") for name in ("short.md", "long.md")}
    load_files(rt, tmp_path / "notes", **edited)
    assert rt.memory.grep("Tuesday") == []
    assert {one.source for one in rt.memory.grep("Thursday")} == {"file:short.md", "file:long.md"}


def test_a_value_that_one_approver_corrected_still_counts(rt):
    [run] = rt.runs(scope="corrected")
    assert rt.resume(program.payer, run.id).result.text == "40"
    assert rt.replay(program.payer, run.id).skipped
    assert rt.backtest(program.payer).altered == []


def test_a_memory_that_a_run_wrote_is_doubted_when_its_step_says_otherwise_after_weak_advice(rt):
    [old] = rt.memory.browse(scope="watched", type=program.RememberedState)
    said = rt.memory.observe("It is broken", by=Principal("stranger"), source="chat", scope="watched")
    rt.memory.remember(program.RememberedRumour(statement=said.text), evidence=[said])
    rt.run(program.watcher, scope="watched")
    assert "said otherwise" in rt.memory.record(old.id).review
