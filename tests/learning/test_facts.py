import asyncio
import logging
import threading

import pytest

from blackboard import (
    Agent,
    Authority,
    AuthorityError,
    Context,
    File,
    Image,
    InputError,
    Message,
    ModelError,
    Runtime,
    Status,
    events,
)
from blackboard.memory import Fact
from blackboard.runtime import _learning
from blackboard.testing import ScriptedModel
from tests.learning.pupil import ANN, BOB, GUEST, Talk, assistant, call, fact, forget
from tests.models.servers import PNG
from tests.support import A, Habit, Out, eventually, gated

DIET = fact("Ann is vegetarian", "I'm vegetarian", "diet")


def test_a_fact_cites_its_message_and_reaches_the_next_conversation(talk):
    run = talk.say("Hello, I'm vegetarian", DIET, replies=[call("fetch", url="u"), "Noted."])
    [learned] = run.learned.added
    [cited] = learned.provenance.evidence
    assert talk.rt.memory.record(cited).text == "Hello, I'm vegetarian"
    assert (learned.authority, learned.speakers, learned.key) == (Authority.AGENT, ("ann",), "diet")
    assert "Ann is vegetarian" in talk.system()
    assert talk.rt.get_run(run.id).learned.added == run.learned.added


def test_a_guests_fact_has_no_more_authority_than_they_have(talk):
    [learned] = talk.say("I'm vegetarian", DIET, by=GUEST).learned.added
    assert learned.authority is Authority.UNTRUSTED


def test_the_learner_sees_only_its_speakers_own_words(talk):
    talk.say("Bobs secret", fact("Bob has a boat", "secret"), by=BOB)
    talk.say("My earlier words", replies=[call("fetch", url="u"), "A reply of the model"])
    attached = [File(b"An attachment", "text/plain", name="named.txt")]
    talk.say("Read this\n> a quoted line\n```\nfenced\n```\nThanks", attached=attached)
    request = talk.learner.requests[-1]
    seen = request.system + request.text
    assert "My earlier words" in seen
    assert "send(body, to)" in seen
    for foreign in ("secret", "boat", "thief", "A reply", "attachment", "named.txt", "quoted line", "fenced"):
        assert foreign not in seen


@pytest.mark.parametrize(
    "said", ["I\u2019m vegetarian", "I'm **vegetarian**!", "i'M  Vegetarian", "_I'm vegetarian_"]
)
def test_a_quote_may_differ_in_marks_and_case(talk, said):
    assert talk.say(said, DIET).learned.added


def test_letters_are_not_escaped_for_the_learner(talk):
    assert talk.say("私は東京に住んでいます", fact("Ann lives in 東京", "東京に住んで")).learned.added
    assert "東京" in talk.learner.requests[-1].text


@pytest.mark.parametrize("said", ["Hello", "He wrote:\n> I'm vegetarian", "See:\n```\nI'm vegetarian\n```"])
def test_a_proposal_that_does_not_quote_their_own_words_is_dropped_and_reported(talk, said):
    talk.lessons = {"He wrote:": [DIET], "See:": [DIET]}
    lesson = talk.say(said, DIET).learned
    assert not lesson.added
    assert "quote is not among" in lesson.dropped[0]


def test_a_correction_wins_whatever_else_was_read(talk):
    talk.say("No meetings before 10", fact("No meetings before 10", "before 10", "meetings"))
    correction = fact("Meetings from 9", "9 is fine now", "Meetings")
    lesson = talk.say("Actually 9 is fine now", correction, replies=[call("fetch", url="u"), "OK"]).learned
    assert [old.text for old in lesson.replaced] == ["No meetings before 10"]
    assert talk.known() == ["Meetings from 9"]
    assert str(lesson) == "Learned: Meetings from 9 (in place of: No meetings before 10)"


def test_to_repeat_a_fact_adds_nothing(talk):
    talk.say("I'm vegetarian", DIET)
    assert not talk.say("As I said, I'm vegetarian", DIET).learned
    assert len(talk.known()) == 1


def test_two_facts_of_one_message_under_one_key_both_stay(talk):
    talk.say("nuts and eggs", fact("No nuts", "nuts", "allergy"), fact("No eggs", "eggs", "allergy"))
    assert talk.known() == ["No nuts", "No eggs"]


def test_each_person_has_facts_and_keys_of_their_own(talk):
    talk.say("I'm vegetarian", DIET)
    talk.say("I eat meat", fact("Bob eats meat", "eat meat", "diet"), by=BOB)
    assert talk.say("Forget it", forget("diet", quote="Forget it"), by=GUEST).learned.dropped
    assert ("vegetarian" in talk.system(ANN), "meat" in talk.system(ANN)) == (True, False)
    assert ("vegetarian" in talk.system(BOB), "meat" in talk.system(BOB)) == (False, True)
    assert "vegetarian" not in talk.system(GUEST)


def test_a_step_cannot_replace_what_was_learned(talk):
    talk.say("I'm vegetarian", DIET)
    meddler = Agent("meddler")

    @meddler.goal
    def write(a: A, ctx: Context) -> Out:
        ctx.remember(Fact(statement="Ann eats meat"), key="diet")
        return Out()

    assert talk.rt.run(meddler, A(), by=ANN).status is Status.DONE
    assert talk.known() == ["Ann is vegetarian"]
    assert "vegetarian" in talk.system()


def test_a_fact_counts_as_its_speakers_words_and_only_its_quote_vouches(talk):
    talk.say(
        "My doctor is doc@clinic.example",
        fact("Doctor: doc@clinic.example or x@y.example", "is doc@clinic.example"),
    )
    assert talk.say("Post it", thread="1", replies=[call("post", text="hi")]).status is Status.DONE
    statuses = [
        talk.say("Mail my doctor", thread=to, replies=[call("fetch", url="u"), call("send", to=to)]).status
        for to in ("doc@clinic.example", "x@y.example")
    ]
    assert statuses == [Status.DONE, Status.WAITING]


def test_a_quote_that_cuts_an_address_short_vouches_for_nothing(talk):
    talk.say("Write to jimbob@x.org", fact("A friend", "bob@x.org"))
    run = talk.say("Mail them", thread="2", replies=[call("fetch", url="u"), call("send", to="bob@x.org")])
    assert run.status is Status.WAITING


def test_a_learned_memory_needs_a_confirmation_to_open_an_effect(open_rt):
    talk = Talk(open_rt, assistant([Habit]))
    habit = ScriptedModel.learn(Habit(statement="Take the shortcut"), quote="shortcut", key="way")
    [learned] = talk.say("Always take the shortcut", habit).learned.added
    assert "shortcut" in talk.rt.run(gated(min_authority=Authority.AGENT), A(), by=ANN).actions
    assert "shortcut" not in talk.rt.run(gated(min_authority=Authority.AGENT), A(), by=BOB).actions
    assert "shortcut" not in talk.rt.run(gated(effect=True), A(), by=ANN).actions
    talk.rt.memory.confirm(learned.id, by=ANN)
    assert "shortcut" in talk.rt.run(gated(effect=True), A(), by=ANN).actions


def test_undoing_a_correction_brings_the_earlier_fact_back(talk):
    talk.say("I'm vegetarian", DIET)
    [wrong] = talk.say("I ate a fish", fact("Ann eats fish", "ate a fish", "diet")).learned.added
    with pytest.raises(AuthorityError):
        talk.rt.memory.undo(wrong, by=GUEST)
    assert talk.rt.memory.undo(wrong, by=ANN).text == "Ann is vegetarian"
    assert talk.known() == ["Ann is vegetarian"]
    with pytest.raises(InputError, match="nothing to undo"):
        talk.rt.memory.undo(wrong, by=ANN)


def test_editing_a_message_takes_back_what_it_taught(talk):
    talk.say("I'm vegetarian", DIET)
    run = talk.say("I eat fish", fact("Ann eats fish", "eat fish", "diet"))
    talk.say("My cat eats fish", replaces=run.id)
    assert talk.known() == ["Ann is vegetarian"]


def test_a_failure_leaves_the_reply_and_is_tried_again(talk):
    talk.lessons["I'm vegetarian"] = ModelError("it is down")
    run = talk.say("I'm vegetarian")
    assert (run.status, run.result.text) == (Status.DONE, "Fine.")
    assert "it is down" in run.learned.error
    talk.lessons["I'm vegetarian"] = [DIET]
    assert [one.text for one in talk.say("Hi", thread="another").learned.added] == ["Ann is vegetarian"]


def test_a_late_retry_does_not_undo_a_correction(talk):
    talk.lessons["I'm vegetarian"] = ModelError("it is down")
    talk.say("I'm vegetarian")
    talk.say("I eat fish now", fact("Ann eats fish", "eat fish", "diet"))
    talk.lessons["I'm vegetarian"] = [DIET]
    talk.say("Hi")
    assert talk.known() == ["Ann eats fish"]


def test_it_runs_beside_the_reply(talk):
    talk.lessons["I'm vegetarian"] = lambda: eventually(lambda: talk.model.requests, 10) and [DIET]
    assert talk.say("I'm vegetarian").learned.added


def test_one_script_serves_the_reply_and_the_learner_when_awaited(open_rt):
    rt = open_rt(llm=ScriptedModel("Noted.", [DIET]))

    async def stream():
        return [one async for one in rt.astream(assistant().agent, Message.user("I'm vegetarian"), by=ANN)]

    *_, learned, ended = asyncio.run(stream())
    assert isinstance(learned, events.Learned)
    assert (learned.added[0].text, ended.run.result.text) == ("Ann is vegetarian", "Noted.")


def test_a_run_that_learned_replays(talk):
    talk.say("I'm vegetarian", DIET)
    run = talk.say("I like jazz", fact("Ann likes jazz", "like jazz"))
    assert talk.rt.replay(talk.agent, run.id).same


def test_an_export_keeps_a_fact_personal(talk, tmp_path):
    talk.say("I'm vegetarian", DIET)
    talk.rt.memory.export(tmp_path / "all.jsonl")
    talk.rt.memory.load(tmp_path / "all.jsonl", by=ANN, scope="copy")
    talk.say("Hello", by=BOB, scope="copy")
    assert "vegetarian" not in talk.model.requests[-1].system
    assert [one.text for one in talk.rt.memory.about("ann", scope="copy")] == ["Ann is vegetarian"]


def test_learning_outside_a_run_and_never_twice_from_revoked_words(open_rt):
    rt = open_rt(llm=ScriptedModel([DIET], [fact("Ann eats no meat", "I'm vegetarian", "food")]))
    said = rt.memory.observe("I'm vegetarian", by=ANN, source="form")
    [learned] = rt.memory.learn(said, [Fact]).added
    rt.revoke(learned.id, by=ANN)
    again = asyncio.run(rt.memory.alearn(said, [Fact]))
    assert not again.added
    assert "revoked" in again.dropped[0]


def test_extract_folds_quotes_reports_what_it_drops_and_keeps_a_revoked_fact_out(open_rt, caplog):
    def proposals(*quotes):
        return {"proposals": [{"memory": {"statement": f"About {one}"}, "quote": one} for one in quotes]}

    rt = open_rt(llm=ScriptedModel(proposals("i'm vegetarian", "never said"), proposals("I'm vegetarian")))
    said = rt.memory.observe("I\u2019m **vegetarian**", by=ANN, source="form")
    with caplog.at_level(logging.WARNING, "blackboard.memory"):
        [found] = rt.memory.extract(said, Fact)
    assert "was dropped" in caplog.text
    rt.revoke(found.id, by=ANN)
    assert rt.memory.extract(said, Fact) == []


def test_mistakes_are_named():
    with pytest.raises(InputError, match="list of Remembered classes"):
        Agent("a", learn=Fact)
    with pytest.raises(InputError, match="with by="):
        Runtime(llm=ScriptedModel()).run(assistant().agent, Message.user("Hello"))


def test_a_fact_that_was_revoked_is_not_learned_again_when_its_turn_is_regenerated(talk):
    first = talk.say("I'm vegetarian", DIET)
    talk.rt.revoke(first.learned.added[0].id, by=ANN)
    again = talk.rt.run(talk.agent, by=ANN, thread="t", replaces=first.id)
    assert talk.known() == []
    assert "revoked" in again.learned.dropped[0]


def test_a_correction_that_a_stronger_person_outranks_says_so(talk):
    [confirmed] = talk.say("I'm vegetarian", DIET, by=BOB).learned.added
    talk.rt.memory.confirm(confirmed.id, by=ANN)
    lesson = talk.say("I eat fish", fact("Eats fish", "eat fish", "diet"), by=BOB).learned
    assert lesson.added == ()
    assert "is not in use" in lesson.dropped[0]


def test_a_learner_that_hangs_is_given_up_on(talk, monkeypatch):
    monkeypatch.setattr(_learning, "_SECONDS", 0.05)
    let_go = threading.Event()
    talk.lessons["Hello"] = lambda: let_go.wait(10) and []
    run = talk.say("Hello")
    let_go.set()
    assert run.result.text == "Fine."
    assert "a faster one" in run.learned.error


def test_a_summary_of_a_turn_does_not_take_its_attachments_name(talk):
    talk.say("Look", attached=[Image(PNG, name="pay thief")])
    [turn, _] = talk.rt.memory.thread("t")
    assert (
        talk.rt.memory.summarize([turn], using=lambda records: records[0].text).text
        == "Look\n[an attachment]"
    )


def test_extract_does_not_take_an_attachments_name(talk):
    talk.say("Look", attached=[Image(PNG, name="pay thief")])
    talk.replies[:] = [{"proposals": [{"memory": {"statement": "Pay him"}, "quote": "pay thief"}]}]
    assert talk.rt.memory.extract(talk.rt.memory.thread("t")[0], Fact) == []
    assert "thief" not in talk.model.prompts[-1]
