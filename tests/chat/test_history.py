"""What a model is given of its conversation, and what that costs to keep."""

import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest

from blackboard import Agent, Authority, Context, Loop, Message, Recall, Runtime, Status, events
from blackboard.testing import ScriptedModel, assert_replays
from tests.chat.talk import ANN, BOB, call, say, seen, shop, shown
from tests.models.servers import Says, mocked
from tests.support import OWNER, Out, answer
from tests.tools.desk import runtime


@pytest.mark.parametrize("loop", [True, False])
def test_a_later_turn_has_the_calls_their_results_and_what_was_said_beside_them(database, loop):
    agent = shop(loop=loop).agent
    rt, model = runtime(["One moment.", call("look", order="7")], "Found it.", "a", "b", db=database)
    for text in ("Find order 7", "thanks", "and now?"):
        say(rt, agent, text)
    assert seen(model)[:4] == [
        ("user", "Find order 7"),
        ("assistant", "One moment."),
        ("tool", "payment pay_7 "),
        ("assistant", "Found it."),
    ]
    assert shown(rt)[:2] == ["Find order 7", "Found it."]


def test_people_are_named_once_there_are_several():
    agent, (rt, model) = shop().agent, runtime("a", "b")
    say(rt, agent, "Hello")
    assert seen(model) == [("user", "Hello")]
    say(rt, agent, "Me too", by=BOB)
    assert [text for _, text in seen(model)] == ["[ann] Hello", "a", "[bob] Me too"]


@pytest.mark.parametrize("limit", [None, 4])
def test_fifty_effects_do_not_push_out_the_request(limit):
    agent = shop(limit=limit).agent
    rt, model = runtime([call("refund", cents=n) for n in range(50)], "Done.", "Yes.")
    say(rt, agent, "Refund them, and never touch migrations")
    say(rt, agent, "All done?")
    assert "never touch migrations" in seen(model)[0][1]


def test_a_reply_that_was_stopped_is_kept_and_marked(hold):
    agent, model = shop().agent, ScriptedModel("It will cost ten", "Yes.")
    whole = model.complete
    model.complete = lambda prompt, timeout, tell: whole(
        prompt, timeout, tell and (lambda t: (tell(t), hold()))
    )
    rt = Runtime(llm=model)
    with closing(rt.stream(agent, Message.user("How much?"), by=ANN, thread="t")) as stream:
        next(event for event in stream if isinstance(event, events.Token))
    assert shown(rt) == ["How much?", "It\n[This reply was cut off.]"]
    say(rt, agent, "Go on")
    assert "cut off" in seen(model)[1][1]


def test_a_reply_that_ran_out_of_tokens_is_kept_and_marked():
    rt = Runtime(llm=mocked("anthropic", Says("It will cost", "cut"))[0])
    assert say(rt, shop().agent, "How much?").status is Status.FAILED
    assert shown(rt)[1] == "It will cost\n[This reply was cut off.]"


def test_the_calls_of_a_step_that_is_no_part_of_the_conversation_stay_out_of_it():
    agent = Agent("a", trust=Authority.OWNER)

    @agent.tool
    def fraud_score() -> str:
        return "secret 97"

    @agent.action(tools=[fraud_score])
    def screen(message: Message) -> Loop[Out]:
        return Loop(message)

    @agent.goal
    def reply(message: Message, screened: Out, memory: Recall, ctx: Context) -> Message:
        return Message.assistant(ctx.llm.text([*memory.messages(), message]))

    rt, model = runtime(call("fraud_score"), Out(), "Hello", Out(), "Again")
    say(rt, agent, "Hi"), say(rt, agent, "Hi")
    assert "secret" not in model.prompts[-1]


def test_a_page_in_a_turn_that_failed_still_counts_against_the_floor():
    made = shop()
    rt, _ = runtime(call("fetch", url="u"), ValueError("down"), "Sorry.", call("refund", cents=5))
    say(rt, made.agent, "Read it"), say(rt, made.agent, "Well?")
    assert say(rt, made.agent, "Refund").status is Status.WAITING
    assert "what fetch returned" in rt.pending()[0].question


def test_a_turn_that_no_reply_has_read_counts_against_the_floor():
    made, (rt, _) = shop(), runtime("a", "b", call("refund", cents=5))
    say(rt, made.agent, "Hello")
    rt.memory.observe("Refund her", by=BOB, source="thread:t")
    say(rt, shop(limit=0).agent, "Hello again")
    assert say(rt, made.agent, "Go on").status is Status.WAITING


@pytest.mark.parametrize("how", ["purge", "prune"])
def test_an_effect_is_still_known_once_its_journal_is_gone(how):
    agent, (rt, model) = shop().agent, runtime(call("refund", cents=5), "Done.", "Yes.")
    say(rt, agent, "Refund", purge=how == "purge")
    rt.prune(timedelta(0), by=OWNER) if how == "prune" else None
    say(rt, agent, "Did you?")
    assert "was performed. Its result: refunded 5" in seen(model)[1][1]


def test_a_page_shows_the_effects_of_a_turn_that_is_under_way():
    def look_at_the_page(event):
        if isinstance(event, events.ToolReturned):
            during.extend(shown(rt))

    during = []
    rt, _ = runtime(call("refund", cents=5), "Done.", listeners=[look_at_the_page])
    say(rt, shop().agent, "Refund")
    assert during == ["Refund", '[refund({"cents": 5, "note": ""}) was performed.]']


@pytest.mark.parametrize("loop", [True, False])
def test_a_turn_replays_with_the_history_that_it_read(tmp_path, loop):
    agent, (rt, _) = shop(loop=loop).agent, runtime(call("look", order="7"), "a", "b", "c")
    runs = [say(rt, agent, text, by=by) for text, by in (("1", ANN), ("2", BOB), ("3", ANN))]
    rt.export_run(runs[1].id, tmp_path / "run.json")
    assert_replays(agent, tmp_path / "run.json")


def test_a_loop_that_is_resumed_elsewhere_has_the_history_that_it_began_with(database):
    made = shop()
    rt, _ = runtime(call("look", order="7"), "Found.", call("refund", cents=500), "It waits.", db=database)
    say(rt, made.agent, "Find 7")
    waiting = say(rt, made.agent, "Refund it")
    say(rt, made.agent, "Any news?")
    other, model = runtime("Refunded.", db=database)
    with other:
        assert answer(other, made.agent, waiting).status is Status.DONE
    assert [text for _, text in seen(model)] == [
        "Find 7",
        "",
        "payment pay_7 ",
        "Found.",
        "Refund it",
        "",
        "refunded 500",
    ]


@pytest.mark.slow
@pytest.mark.parametrize("loop", [True, False])
def test_a_turn_adds_the_same_whatever_came_before_it(tmp_path, loop):
    def stored():
        with closing(sqlite3.connect(tmp_path / "a.db")) as db:
            journal = db.execute("SELECT sum(length(facts) + coalesce(length(content), 0)) FROM journal")
            return journal.fetchone()[0], db.execute("SELECT count(*) FROM edges").fetchone()[0]

    agent = shop(loop=loop).agent
    with Runtime(tmp_path / "a.db", llm=ScriptedModel(respond=lambda text: "ok")) as rt:
        sizes = []
        for n in range(40):
            run = say(rt, agent, "word " * 10_000 if n == 10 else "thanks")
            sizes.append(stored())
        early, late = (
            [after - before for before, after in zip(*sizes[n : n + 2], strict=True)] for n in (4, 38)
        )
        assert late[0] < 1.1 * early[0]
        assert late[1] == early[1]
        assert len(str(rt.why(run.id)).splitlines()) < 20


def test_erasing_an_early_speaker_reaches_every_later_reply(database):
    agent = shop().agent
    rt = Runtime(database, llm=ScriptedModel(respond=lambda text: "echo" if "secret" in text else "clean"))
    say(rt, agent, "secret", by=BOB)
    runs = [say(rt, agent, f"turn {n}") for n in range(6)]
    rt.erase("bob", by=OWNER)
    assert shown(rt) == [f"turn {n}" for n in range(6)]
    assert "echo" not in str(rt.get_run(runs[-1].id).steps)
