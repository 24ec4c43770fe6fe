from dataclasses import replace

import pytest

from blackboard import Message, Runtime
from blackboard.testing import ScriptedModel, try_guard
from examples.coding.agent import Report, agent, listed
from examples.coding.demo import DEVELOPER, PROJECT, RULE, make_project, story


@pytest.mark.slow
def test_the_demo_fixes_the_code_and_leaves_the_migrations(tmp_path, capsys):
    assert story(tmp_path).result.text.endswith("The tests pass.")
    assert (tmp_path / "migrations/0001.sql").read_text() == PROJECT["migrations/0001.sql"]
    shown = capsys.readouterr().out
    assert "+    return cents * (100" in shown and "only run the tests" in shown and "Never touch" in shown
    assert shown.count("They say: always.") == 1


def test_a_model_that_stops_too_soon_is_sent_back(tmp_path):
    workspace = replace(make_project(tmp_path), test_command=("python", "-S", "-c", "open('fixed')"))
    model = ScriptedModel(
        Report(summary="Done"),
        ScriptedModel.call("edit", path="fixed", old="", new="x"),
        Report(summary="Really"),
    )
    run = Runtime(llm=model, services=[workspace]).run(
        agent, Message.user("Fix it"), by=DEVELOPER, thread="t"
    )
    assert run.result.text == "Really\nThe tests pass." and "FileNotFoundError" in model.prompts[1]


@pytest.mark.parametrize(
    ("path", "outcome"),
    [
        ("prices.py", "allowed"),
        ("migrations_notes.md", "allowed"),
        *(
            (path, "rejected")
            for path in [
                "migrations/new.sql",
                "./x/../Migrations/a",
                "link/a",
                "twin",
                "../a",
                "/a",
                ".git/config",
            ]
        ),
    ],
)
def test_no_other_name_for_a_file_gets_round_the_rule(tmp_path, path, outcome):
    workspace = make_project(tmp_path)
    (tmp_path / "link").symlink_to("migrations")
    (tmp_path / "twin").hardlink_to(tmp_path / "migrations/0001.sql")
    model = ScriptedModel(ScriptedModel.call("edit", path=path, old="", new=""), Report(summary="Done"))
    rt = Runtime(llm=model, services=[replace(workspace, test_command=("python", "-S", "-c", ""))])
    rt.memory.forbid(RULE, by=DEVELOPER)
    [call] = rt.run(agent, Message.user("Fix it"), by=DEVELOPER, thread="t").steps[0].tool_calls
    assert ("was not allowed" in call.result) == (outcome == "rejected")


def test_a_command_that_is_not_listed_asks_a_person(tmp_path):
    trial = try_guard(
        agent, listed, arguments={"command": ["git", "diff", "--output=x"]}, services=[make_project(tmp_path)]
    )
    assert (trial.outcome, trial.to) == ("escalated", "developer")
