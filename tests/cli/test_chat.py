import io
import sys

import pytest

from blackboard.cli import main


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
