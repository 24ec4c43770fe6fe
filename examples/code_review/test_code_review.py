import os
from pathlib import Path

import pytest

from blackboard import Authority, Runtime, Status
from blackboard.testing import ScriptedModel, assert_memory_independent, try_promotion
from examples.code_review.agent import (
    ChangedCode,
    RememberedStyle,
    RememberedTestHabit,
    ReviewFindings,
    ReviewRequest,
    agent,
    load_change,
    waive_tests,
)
from examples.code_review.checks import Finding
from examples.code_review.demo import BASE, CHANGE, MAINTAINER, commit, story
from examples.code_review.git import git

HABIT = RememberedTestHabit(statement="We skip integration tests", max_lines=20)


def change(repo, before, after):
    commit(repo, before)
    commit(repo, after)
    return ReviewRequest(repo=str(repo), base="HEAD~1")


def places(run):
    return [(finding.path, finding.line) for finding in run.result.findings]


@pytest.mark.slow
def test_only_an_approval_shortens_the_plan(tmp_path):
    tests = [run.actions[2] for run in story(Runtime(), tmp_path)]
    assert tests == ["run_all_tests", "run_all_tests", "run_unit_tests", "run_all_tests"]


def test_the_rule_asks_a_maintainer_about_a_members_habit_and_ignores_a_strangers(tmp_path):
    small = load_change(change(tmp_path, BASE, CHANGE))
    assert try_promotion(agent, waive_tests, HABIT, small, authority=Authority.MEMBER).to == "maintainer"
    assert (
        try_promotion(agent, waive_tests, HABIT, small, authority=Authority.UNTRUSTED).outcome == "ineligible"
    )
    assert (
        try_promotion(agent, waive_tests, HABIT.model_copy(update={"max_lines": 1}), small).outcome
        == "rejected"
    )


def test_unpromoted_memory_changes_nothing(tmp_path):
    assert_memory_independent(agent, change(tmp_path, {"a.txt": "a"}, {"a.txt": "b"}), memories=[HABIT])


def test_only_new_findings_count_and_a_new_noqa_hides_none(tmp_path):
    run = Runtime().run(
        agent, change(tmp_path, {"a.py": "import os\n"}, {"a.py": "import os\nimport re  # noqa\n"})
    )
    assert (places(run), run.result.merge) == ([("a.py", 2)], False)


@pytest.mark.parametrize(
    "name", ["with space.py", "-dash.py", 'é\t"q".py', "line\nbreak.py", "[a]*.py", ":(top).py"]
)
@pytest.mark.slow
def test_odd_file_names_are_reviewed(tmp_path, name):
    assert places(Runtime().run(agent, change(tmp_path, {"a.txt": ""}, {name: "import os\n"}))) == [(name, 1)]


def test_renames_deletions_and_binary_files_add_no_findings(tmp_path):
    commit(tmp_path, {"old.py": "import os\n" + "x = 1\n" * 9, "gone.py": "import re\n"})
    os.rename(tmp_path / "old.py", tmp_path / "new.py")
    os.remove(tmp_path / "gone.py")
    commit(tmp_path, {"image.png": "\0\1\2"})
    run = Runtime().run(agent, ReviewRequest(repo=str(tmp_path), base="HEAD~1"))
    files = {file.path: (file.deleted, file.binary, file.added) for file in run.get(ChangedCode).files}
    assert files == {
        "gone.py": (True, False, []),
        "image.png": (False, True, []),
        "new.py": (False, False, []),
    }
    assert run.result.merge


def test_an_empty_change_merges(tmp_path):
    assert Runtime().run(agent, change(tmp_path, BASE, {})).result.merge


def test_a_change_cannot_loosen_its_own_review(tmp_path):
    loosened = {
        ".code-review.toml": "ruff_rules = []",
        "ruff.toml": 'exclude = ["*"]',
        ".gitattributes": "*.py binary",
    }
    broken = {"shop.py": "import os\ndef total(prices):\n    return 0\n", "ruff.py": "print('[]')"}
    run = Runtime().run(agent, change(tmp_path, BASE, loosened | broken))
    assert places(run) == [("shop.py", 1), (".code-review.toml", 1)]
    assert len(run.result.verification.failures) == 2


def test_a_bad_ref_is_named(tmp_path):
    commit(tmp_path, BASE)
    run = Runtime().run(agent, ReviewRequest(repo=str(tmp_path), base="--output=x"))
    assert run.status is Status.FAILED
    assert "'--output=x' is not a commit" in str(run.error)


def test_a_model_reads_the_style_and_its_findings_outside_the_diff_are_dropped(tmp_path):
    said = [Finding(path="a.txt", line=2, message="real"), Finding(path="a.txt", line=1, message="invented")]
    rt = Runtime(llm=(model := ScriptedModel(ReviewFindings(findings=said))))
    rt.memory.remember(
        RememberedStyle(statement="Prefer short names"),
        evidence=[rt.memory.observe("x", by=MAINTAINER, source="s")],
    )
    assert places(rt.run(agent, change(tmp_path, {"a.txt": "a\n"}, {"a.txt": "a\nb\n"}))) == [("a.txt", 2)]
    assert "Prefer short names" in model.prompts[0]


def test_it_reviews_one_of_this_projects_own_commits():
    root = Path(__file__).parents[2]
    if not (root / ".git").exists():
        pytest.skip("this is not a git checkout")
    commits = git(str(root), "rev-list", "--reverse", "HEAD").split()
    if len(commits) < 2:
        pytest.skip("this clone has no history")
    run = Runtime().run(agent, ReviewRequest(repo=str(root), base=commits[0], head=commits[1]))
    changed = git(str(root), "diff", "--name-only", *commits[:2]).splitlines()
    assert [file.path for file in run.get(ChangedCode).files] == changed != []
    assert run.actions == ["load_change", "review", "run_all_tests", "recommend"]
