import io
import re
import sys

import pytest

from blackboard.cli import main

RUNNER = """
from blackboard import Agent, Escalate, Loop, Message
from blackboard.testing import ScriptedModel

agent = Agent("runner")

def respond(prompt):
    last = demo_model.requests[-1].turns[-1]
    return "Done." if last.role == "tool" else ScriptedModel.call("run", command=last.text)

demo_model = ScriptedModel(respond=respond)

@agent.tool(effect=True)
def run(command: str) -> None: ...

@agent.guard(run)
def ask(command: str) -> Escalate:
    return Escalate(to="dev", covers=command)

@agent.goal(tools=[run])
def reply(message: Message) -> Loop[Message]:
    return Loop(message)
"""


@pytest.fixture
def chat(tmp_path, monkeypatch, capsys):
    def talk(*lines, agent="examples/support"):
        options = ["--db", str(tmp_path / "a.db"), "--as", "customer", "--thread", "t"]
        monkeypatch.setattr(sys, "argv", ["blackboard", "chat", agent, *options])
        monkeypatch.setattr(sys, "stdin", io.StringIO("".join(f"{line}\n" for line in lines)))
        with pytest.raises(SystemExit):
            main()
        return "".join(capsys.readouterr())

    return talk


def test_a_chat_shows_tool_calls_and_takes_an_approval_on_the_spot_or_on_return(chat):
    shown = chat("Order 1002 \x1b[2Jbroke", "yes", "no too dear", "Order 1002?", "yes", "later")
    assert "own script plays the model" in shown and "\x1b" not in shown
    assert "  * orders {}" in shown and shown.count("support> Order 1002 is your espresso machine") == 2
    assert (
        "support> Sorry, I cannot refund that: a person said no: too dear" in shown
        and "blackboard approve" in shown
    )
    shown = chat("y")
    assert "you> Order 1002?" in shown and shown.count("support> Refunded $480.00.") == 1


def test_an_agent_that_takes_no_message_is_refused(chat):
    assert "takes a Message" in chat(agent="examples/incident")


def test_rules_and_standing_yeses_are_given_listed_and_lifted_in_a_chat(chat, tmp_path):
    (file := tmp_path / "runner.py").write_text(RUNNER)
    lines = [
        "/forbid run command='rm *' Don't delete",
        "/forbid walk",
        "rm x",
        "ls",
        "yes but ls -l",
        "always",
        "ls",
        "/standing",
    ]
    shown = chat(*lines, agent=str(file))
    assert "It forbids run where command matches rm *." in shown
    assert "Nothing was forbidden" in shown
    assert "customer has forbidden it" in shown
    assert shown.count("[a]lways") == 2
    lifts = [f"/lift {id}" for id in re.findall(r"^(?:mem|grt)_\w+", shown, re.MULTILINE)]
    shown = chat(*lifts, "/lift nothing", "/rules", "/standing", agent=str(file))
    assert "There are no rules." in shown
    assert "No yes is standing." in shown
