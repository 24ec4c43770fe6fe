"""What the reviewer may call a pass, and what it must not call a finding."""

import pytest

from tests.review.test_command import LACKS_OS, LINTER, POLICY, USES_OS

pytestmark = pytest.mark.slow
MATCH = "match 1:\n    case _: ...\n"


@pytest.mark.parametrize(
    "change",
    [
        {"main.go": "package b"},
        {"main.go": None},
        {"vendor/a.py": "x = y"},
        {"gen/a.py": "x = y"},
        {"main.go": "", "a.py": None},
        {"main.go": "", POLICY: ""},
    ],
)
def test_files_that_nothing_checked_have_not_passed(repo, change):
    repo.start(
        {
            "main.go": "package a",
            "a.py": "a = 1",
            "ruff.toml": 'exclude = ["vendor"]\nlint.exclude = ["gen/*"]',
        }
    ).write(change)
    text = repo.run()
    assert f"Nothing checked {next(iter(change))}" in text
    assert "passed" not in text.lower()
    assert (repo.report()["passed"], repo.code) == (False, 0)


def test_a_pass_counts_only_the_files_that_were_read(repo):
    text = repo.start(USES_OS).write({"main.go": "", "b.py": "", "app.py": None}).run()
    assert text.endswith(
        "Passed: no findings, in 2 changed files against main. Not checked: 1 changed file.\n"
    )


@pytest.mark.parametrize(
    ("files", "old", "unchecked"),
    [('["*.js"]', "", ["c.go"]), ("[]", "eval()", ["b.js", "c.go"]), ("[]", "", ["b.js", "c.go"])],
)
def test_another_linter_covers_the_files_that_it_is_known_to_read(repo, files, old, unchecked):
    policy = f'[[linters]]\nname = "words"\ncommand = "python lint.py"\nfiles = {files}'
    repo.start({POLICY: policy, "lint.py": LINTER, "word.cfg": "eval", "a.js": old})
    assert repo.write({"b.js": "1", "c.go": "2"}).report()["unchecked"] == unchecked


def test_a_folder_that_is_renamed_with_its_settings_brings_only_what_is_new(repo):
    settings = '[lint]\nselect = ["T20", "F"]\nper-file-ignores = {{"{}/*" = ["T201"]}}\n'.format
    code = "".join(f"print({n})\n" for n in range(20))
    repo.start({"ruff.toml": settings("scripts"), "scripts/a.py": code})
    repo.write({"ruff.toml": settings("tools"), "scripts/a.py": None, "tools/a.py": f"{code}x = y\n"})
    assert repo.found() == [("tools/a.py", 21, "F821")]


@pytest.mark.parametrize("folder", ["", "packages/a/"])
@pytest.mark.parametrize(
    "settings",
    ['[project]\nrequires-python = ">=3.{}, <4"\n[tool.ruff]\n', '[tool.ruff]\ntarget-version = "py3{}"\n'],
)
def test_a_change_may_raise_the_python_version_and_use_its_syntax(repo, folder, settings):
    rules = 'lint.select = ["UP"]\n'
    old = "from typing import List\nx: List[int] = []\n"
    repo.start({f"{folder}pyproject.toml": settings.format(8) + rules, f"{folder}old.py": old})
    assert repo.write({f"{folder}a.py": MATCH}).found() == [(f"{folder}a.py", 1, "invalid-syntax")]
    assert repo.write({f"{folder}pyproject.toml": settings.format(10) + rules}).found() == []


@pytest.mark.parametrize(
    ("policy", "code"), [("", 1), ('ruff_blockers = ["F"]', 1), ('ruff_blockers = ["E9"]', 0)]
)
def test_an_undefined_name_blocks_however_few_rules_are_selected(repo, policy, code):
    repo.start(USES_OS | {"ruff.toml": 'lint.select = ["I"]', POLICY: policy}).write(
        LACKS_OS | {"b.py": "import re\n"}
    )
    assert (repo.found(), repo.code) == ([("app.py", 2, "F821")] * code, code)


@pytest.mark.parametrize("others", [{}, {"test_b.py": "def test_it(): ...\n"}])
def test_guessed_tests_that_cannot_be_collected_are_no_pass(repo, others):
    repo.start({"test_a.py": "import not_installed\n"} | others).write({"b.py": "x = 1\n"})
    assert "could not run the tests" in repo.run()
    assert repo.code == 1


def test_githubs_log_has_the_place_and_id_of_every_finding(repo):
    repo.start(USES_OS).write({"b.py": "".join(f"x = y{n}\n" for n in range(12))})
    log = [line for line in repo.run("--format", "github").splitlines() if not line.startswith("::")]
    ids = [one["id"] for one in repo.report()["findings"]]
    assert [(line.split(": ")[0], line[-17:-1]) for line in log[:12]] == [
        (f"b.py:{n}", id) for n, id in enumerate(ids, 1)
    ]


def test_a_rename_hides_no_blocker(repo):
    repo.start({"ruff.toml": 'exclude = ["drafts"]', "drafts/a.py": "x = y\n"})
    assert repo.write({"drafts/a.py": None, "app/a.py": "x = y\n"}).found() == [("app/a.py", 1, "F821")]


def test_only_the_projects_own_python_version_counts(repo):
    project = '[project]\nrequires-python = ">=3.8"\n'
    repo.start({"pyproject.toml": project})
    repo.write({"pyproject.toml": f'[tool.docs]\nrequires-python = ">=3.12"\n{project}', "a.py": MATCH})
    assert repo.found() == [("a.py", 1, "invalid-syntax")]


@pytest.mark.parametrize("command", ["./lint.py", "python -B lint.py"])
def test_a_change_cannot_edit_the_script_that_lints_it_and_the_edit_is_linted(repo, command):
    policy = f'[[linters]]\nname = "words"\ncommand = "{command}"\nfiles = ["*.js"]'
    repo.write({"lint.py": f"#!/usr/bin/env python\n{LINTER}"})
    (repo.path / "lint.py").chmod(0o755)
    repo.start({POLICY: policy, "word.cfg": "eval"})
    repo.write({"a.js": "eval()", "lint.py": "print('{\"runs\": []}')\nx = lambda: y\n"})
    assert sorted(path for path, _, _ in repo.found()) == ["a.js", "lint.py"]
