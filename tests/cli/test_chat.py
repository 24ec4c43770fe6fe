import io
import re
import sys

import pytest

from blackboard.cli import main
from blackboard.cli._new import new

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


@pytest.fixture
def learner(chat, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])
    new(str(folder := tmp_path / "helper"), chat=True)
    file = (folder / "agent.py").rename(folder / f"{tmp_path.name}.py")
    return lambda *lines: chat(*lines, agent=str(file))


def test_a_chat_shows_what_it_learns_and_takes_a_correction_back(learner):
    shown = learner("I live in Leeds", "I live in York", "/undo", "Where do I live?")
    assert "* Learned: Lives in York (in place of: Lives in Leeds)" in shown
    assert "I know this: Lives in Leeds." in shown


def test_what_was_forgotten_in_a_chat_can_be_brought_back_there(learner):
    shown = learner("I live in Leeds", "Forget where I live", "/memory", "/undo", "Where do I live?")
    assert "* Forgot: Lives in Leeds" in shown
    assert "Nothing has been learned from you." in shown
    assert "I know this: Lives in Leeds." in shown


def test_a_person_lists_and_erases_what_is_known_of_them(learner):
    id = re.search(r"(mem_\w+)  Lives in Leeds", learner("I live in Leeds", "/memory"))[1]
    assert "Say what to erase" in learner("/forget mem_0")
    assert "Forgot: Lives in Leeds" in learner(f"/forget {id}")
    assert "Nothing has been learned from you." in learner("/memory")


def test_a_rule_that_a_person_erases_holds_no_call_up(learner):
    shown = learner("Never write to a@example.com", "mail a@example.com", "/memory")
    assert "has forbidden it" in shown
    id = re.search(r"(mem_\w+)  Never", shown)[1]
    assert "Sent." in learner(f"/forget {id}", "mail a@example.com")


LIFTER = """
from blackboard import Agent, Loop, Message
from blackboard.memory import Prohibition
from blackboard.testing import ScriptedModel

agent = Agent("lifter", learn=[Prohibition])

def respond(prompt):
    if "new message" not in prompt:
        return "Fine."
    if prompt.endswith('"Lift it"'):
        return [ScriptedModel.forget("rule", quote="Lift it")]
    return [ScriptedModel.learn(Prohibition(statement="Never run", tool="run"), quote="Never run", key="rule")]

demo_model = ScriptedModel(respond=respond)

@agent.tool(effect=True)
def run() -> None: ...

@agent.goal(tools=[run])
def reply(message: Message) -> Loop[Message]:
    return Loop(message)
"""


@pytest.mark.parametrize(("answer", "holds"), [("yes", False), ("no", True), ("later", True)])
def test_a_chat_asks_before_it_lifts_a_rule(chat, tmp_path, monkeypatch, answer, holds):
    monkeypatch.setattr(sys, "path", sys.path[:])
    (file := tmp_path / f"lifter_{answer}.py").write_text(LIFTER)
    assert "Lift this rule? 'Never run'" in chat("Never run", "Lift it", answer, agent=str(file))
    assert ("There are no rules" not in chat("/rules", agent=str(file))) == holds


def test_a_mistyped_command_is_not_sent_to_the_model(chat):
    assert "There is no command /bogus" in chat("/bogus")
