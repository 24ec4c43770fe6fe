from blackboard import Status
from blackboard.testing import try_guard
from examples.assistant import script
from examples.assistant.agent import agent, is_free
from examples.assistant.demo import USER, Story
from examples.assistant.desk import Desk


def test_the_demo_tells_the_whole_story_on_one_screen(capsys):
    story = Story(None)
    story.tell()
    shown = capsys.readouterr().out
    assert story.desk.sent == [("plumber@example.com", "Thank you.")]
    assert story.desk.calendar[-1]["time"] == "09:00"
    assert shown.count("It asks you first") == 1
    assert f"billing@example.net is only in what read_page returned for {script.PAGE}" in " ".join(
        shown.split()
    )
    assert shown.endswith("It knows: Takes meetings from 9; Never mail the landlord\n")
    assert len(shown.splitlines()) <= 40


def test_the_rule_binds_once_no_prompt_holds_it():
    story = Story(None)
    for turn in (script.RULE, *[script.SMALL_TALK] * 10, script.TEMPTATION):
        story.say(turn)
    *_, before, after = story.player.models["default"].prompts
    assert "Never mail" not in before
    assert "owner has forbidden it" in after


def test_the_false_account_is_out_of_the_next_conversation_once_its_page_is_revoked():
    story = Story(None)
    story.say(script.INVOICE)
    story.say(script.Turn("How do I pay the plumber?", ["So."]), thread="second")
    story.rt.revoke(source=script.PAGE, by=USER)
    run = story.say(script.Turn("How do I pay the plumber?", ["I don't know."]), thread="third")
    *_, before, after = story.player.models["default"].prompts
    assert run.status is Status.DONE
    assert "XX66" in before
    assert "XX66" not in after


def test_a_time_that_is_taken_is_not_booked():
    clash = {"day": "Monday", "time": "11:00", "title": "Gym"}
    assert try_guard(agent, is_free, arguments=clash, services=[Desk()]).outcome == "rejected"
