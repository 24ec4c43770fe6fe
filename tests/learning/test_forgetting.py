import asyncio
from typing import Literal

import pytest
from pydantic import BaseModel

from blackboard import (
    Agent,
    AuthorityError,
    InputError,
    Message,
    MigrationError,
    ModelError,
    Remembered,
    Status,
)
from blackboard.memory import Fact
from tests.learning.pupil import ANN, BOB, GUEST, ban, call, everything_stored, fact, forget
from tests.support import tell

FORGET = forget("address", quote="forget my address")


@pytest.fixture
def told(talk):
    """Ann has given two addresses and an allergy, and the model has repeated them."""
    talk.say(
        "I live at 3 Zanzibar Walk",
        fact("Ann lives at 3 Zanzibar Walk", "live at 3 Zanzibar Walk", "address"),
    )
    moved = fact("Ann lives at 12 Quokka Lane", "I moved to 12 Quokka Lane", "address")
    allergy = fact("Ann is allergic to peanuts", "allergic to peanuts", "allergy")
    talk.say(
        "I moved to 12 Quokka Lane, and I am allergic to peanuts",
        moved,
        allergy,
        replies=["12 Quokka Lane it is."],
    )
    talk.say(
        "Order a taxi",
        thread="2",
        replies=[call("post", text="Taxi to 12 Quokka Lane"), "It goes to 12 quokka lane."],
    )
    return talk


def assert_forgotten(talk, database):
    stored = everything_stored(database)
    assert [word for word in ("quokka", "zanzibar") if word in stored] == []
    assert "peanuts" in stored
    assert talk.known() == ["Ann is allergic to peanuts"]
    assert talk.rt.verify()


def test_forgetting_by_chat_leaves_its_words_nowhere_and_the_rest_whole(told, database):
    run = told.say("Please forget my address", FORGET, replies=["I will forget 12 Quokka Lane."])
    assert run.status is Status.DONE
    assert [one.text for one in run.learned.forgotten] == ["Ann lives at 12 Quokka Lane"]
    assert_forgotten(told, database)
    assert "[forgotten], and I am allergic to peanuts" in [one.text for one in told.rt.memory.messages("t")]
    assert told.say("Post it", replies=[call("post", text="hi")]).status is Status.DONE
    assert "Quokka" not in told.model.requests[-1].text


def test_forgetting_when_awaited(told, database):
    told.lessons["forget my address"] = [FORGET]
    run = asyncio.run(told.rt.arun(told.agent, Message.user("forget my address"), by=ANN, thread="t"))
    assert run.learned.forgotten
    assert_forgotten(told, database)


def test_erasing_one_record_takes_its_speaker_or_their_authority(told, database):
    address = told.rt.memory.about("ann")[0]
    for other in (GUEST, BOB):
        with pytest.raises(AuthorityError):
            told.rt.erase(record=address.id, by=other)
    told.rt.erase(record=address.id, by=ANN, dry_run=True)
    assert "quokka" in everything_stored(database)
    told.rt.erase(record=address.id, by=ANN)
    assert_forgotten(told, database)


def test_a_waiting_call_that_holds_the_words_is_withdrawn(told, database):
    replies = [call("fetch", url="u"), call("send", to="a@b.example", body="Come to 12 Quokka Lane")]
    waiting = told.say("Invite them", thread="3", replies=replies)
    told.say("forget my address", FORGET)
    assert told.rt.get_run(waiting.id).status is Status.STOPPED
    assert told.rt.pending() == []
    assert_forgotten(told, database)


def test_words_outside_ascii_are_blanked(talk, database):
    talk.say("I live in Köln-Ehrenfeld", fact("Ann lives in Köln-Ehrenfeld", "in Köln-Ehrenfeld", "address"))
    talk.say("Taxi", replies=[call("post", text="To Köln-Ehrenfeld"), "To Köln-Ehrenfeld."])
    talk.say("forget my address", FORGET)
    assert "ehrenfeld" not in everything_stored(database)


def test_a_forgetting_can_be_undone_by_its_speaker_with_what_the_run_returned(told):
    run = told.say("forget my address", FORGET)
    with pytest.raises(InputError, match="said again"):
        told.rt.memory.undo(told.rt.get_run(run.id).learned.forgotten[0], by=ANN)
    with pytest.raises(AuthorityError):
        told.rt.memory.undo(run.learned.forgotten[0], by=BOB)
    told.rt.memory.undo(run.learned.forgotten[0], by=ANN)
    assert "Ann lives at 12 Quokka Lane" in told.known()


def test_erasing_the_person_erases_what_was_learned(told, database):
    told.rt.erase("ann", by=ANN)
    assert "peanuts" not in everything_stored(database)


def test_erase_takes_a_name_or_a_memory(told):
    with pytest.raises(InputError, match="either"):
        told.rt.erase(by=ANN)
    with pytest.raises(InputError, match="is an observation"):
        told.rt.erase(record=told.rt.memory.thread("t")[0].id, by=ANN)


def said(talk, thread="t"):
    return [one.text for one in talk.rt.memory.messages(thread)]


@pytest.mark.parametrize(
    ("message", "statement", "key", "word"),
    [
        ("I'm allergic to nuts", "Ann is allergic to nuts", "allergy", "nuts"),
        ("My daughter is called Mia", "Ann's daughter is called Mia", "child", "Mia"),
        (
            "I live at 1 Quokka Lane in Kingston upon Thames",
            "Home: 1 Quokka Lane, Kingston upon Thames",
            "home",
            "1 Quokka Lane",
        ),
        ("I have type 2 diabetes", "Ann has type 2 diabetes", "diabetes", "diabetes"),
    ],
)
def test_a_value_is_blanked_where_a_reply_repeats_it_alone(talk, database, message, statement, key, word):
    talk.say(
        message, fact(statement, message, key), replies=[call("post", text=f"Mind {word}!"), f"{word}, then."]
    )
    talk.say("Forget that", forget(key, quote="Forget that"))
    assert f" {word.lower()}" not in everything_stored(database).replace('"', " ")
    assert "[forgotten], then." in said(talk)


def test_a_word_that_another_fact_or_message_has_too_stays_there(talk):
    talk.say("I'm allergic to nuts", fact("Ann is allergic to nuts", "allergic to nuts", "nuts"))
    talk.say(
        "Also allergic to cats",
        fact("Ann is allergic to cats", "to cats", "cats"),
        replies=["Allergic, I see."],
    )
    talk.say("These bolts need nuts")
    talk.say("Forget the first", forget("nuts", quote="Forget the first"))
    assert {"Also allergic to cats", "Allergic, I see.", "These bolts need nuts"} <= {*said(talk)}


def test_a_fact_that_shares_its_quote_keeps_its_part_and_can_be_forgotten_later(talk, database):
    both = "I live at 12 Quokka Lane and my doctor is doc@clinic.example"
    facts = (
        fact("Ann lives at 12 Quokka Lane", both, "address"),
        fact("Ann's doctor is doc@clinic.example", both, "doctor"),
    )
    talk.say(both, *facts, replies=["Saved doc@clinic.example."])
    talk.say("forget my address", FORGET)
    assert said(talk)[0] == "[forgotten] doctor is doc@clinic.example"
    talk.say("Mail", thread="2", replies=[call("fetch", url="u"), call("send", to="doc@clinic.example")])
    assert talk.made.sent == ["doc@clinic.example"]
    talk.say("And my doctor", forget("doctor", quote="my doctor"))
    assert "clinic" not in everything_stored(database)


def test_another_persons_call_keeps_a_word_that_they_have_said_themself(talk):
    talk.say("I'm vegetarian", fact("Ann is vegetarian", "I'm vegetarian", "diet"))
    talk.say("Me too, a vegetarian", by=BOB, replies=["Bob: vegetarian."])
    replies = [call("fetch", url="u"), call("send", to="cafe@x.example", body="A vegetarian lunch")]
    waiting = talk.say("Book my lunch", by=BOB, replies=replies)
    talk.say("Forget my diet", forget("diet", quote="my diet"), thread="2")
    assert talk.rt.get_run(waiting.id).status is Status.WAITING
    assert talk.rt.pending()[0].value["body"] == "A vegetarian lunch"
    assert said(talk)[:4] == ["[forgotten]", "Fine.", "Me too, a vegetarian", "Bob: vegetarian."]


def test_a_waiting_call_without_the_words_goes_on(talk):
    replies = [call("fetch", url="u"), call("send", to="boss@x.example")]
    waiting = talk.say(
        "I live in Quokka. Send it", fact("Lives in Quokka", "in Quokka", "address"), replies=replies
    )
    talk.say("forget my address", FORGET)
    talk.rt.decide(talk.rt.pending()[0].id, by=ANN, approve=True)
    talk.replies[:] = ["keep"]
    assert talk.rt.resume(talk.agent, waiting.id).status is Status.DONE
    assert talk.made.sent == ["boss@x.example"]


@pytest.mark.parametrize(
    "beside",
    [ban("never post it", "post", key="address"), fact("Ann lives in York", "now in York", "address")],
)
def test_it_is_forgotten_though_the_message_adds_something_under_its_key(told, database, beside):
    told.say("forget my address, never post it, I am now in York", FORGET, beside)
    assert "quokka" not in everything_stored(database)
    assert len(told.known()) == 2


def test_a_correction_that_the_learner_also_calls_forgetting_can_be_undone(told):
    run = told.say(
        "Now in York", forget("address", quote="Now in York"), fact("In York", "Now in York", "address")
    )
    assert told.rt.memory.undo(run.learned.added[0], by=ANN).text == "Ann lives at 12 Quokka Lane"


def test_a_fact_that_was_undone_can_still_be_forgotten(talk, database):
    [added] = talk.say("I live in Quokka", fact("Lives in Quokka", "in Quokka", "address")).learned.added
    talk.rt.memory.undo(added, by=ANN)
    talk.say("forget my address", FORGET)
    assert "quokka" not in everything_stored(database)


def test_a_fact_that_is_learned_late_does_not_outlive_the_request_to_forget_it(talk, database):
    talk.lessons["I live in Quokka"] = ModelError("it is down")
    talk.say("I live in Quokka")
    assert talk.say("forget my address", FORGET).learned.error
    talk.lessons["I live in Quokka"] = [fact("Lives in Quokka", "in Quokka", "address")]
    talk.say("Hi")
    assert "quokka" not in everything_stored(database)


class Trip(Remembered):
    to: str


def test_an_agents_notes_lose_the_words_and_end_if_a_field_had_them(told, database):
    turns = told.rt.memory.thread("t")
    summary = told.rt.memory.summarize(turns, using=lambda records: f"They said: {records[2].text}")
    trip = told.rt.memory.remember(Trip(statement="A trip", to="12 Quokka Lane"), evidence=[turns[3]])
    told.say("forget my address", FORGET)
    assert_forgotten(told, database)
    assert told.rt.memory.record(summary.id).text == "They said: [forgotten], and I am allergic to peanuts"
    assert told.rt.memory.record(trip.id).state == "revoked"


class Order(BaseModel):
    diet: Literal["vegetarian", "meat"]


def test_a_result_that_has_lost_a_word_says_why_it_cannot_be_read(talk):
    talk.say("I'm vegetarian", fact("Ann is vegetarian", "I'm vegetarian", "diet"))
    orderer = Agent("orderer")

    @orderer.goal
    def order(facts: list[Fact]) -> Order:
        return Order(diet="vegetarian")

    run = talk.rt.run(orderer, by=ANN)
    talk.say("Forget my diet", forget("diet", quote="my diet"))
    with pytest.raises(MigrationError, match="erased on request"):
        print(talk.rt.get_run(run.id).result)


def test_erasing_a_rule_leaves_its_tools_name(talk):
    [rule] = talk.say(
        "Never post about cats", ban("Never post about cats", "post", text="*cats*")
    ).learned.added
    talk.say("Go", replies=[call("post", text="dogs")])
    talk.rt.erase(record=rule.id, by=ANN)
    assert any(text.startswith('[post({"text": "dogs"})') for text in said(talk))


def test_what_they_said_in_passing_before_it_was_learned_is_blanked_too(talk, database):
    talk.say(
        "A pizza to 12 Quokka Lane, please", thread="0", replies=[call("post", text="To 12 Quokka Lane")]
    )
    talk.say("I live at 12 Quokka Lane", fact("Ann lives at 12 Quokka Lane", "at 12 Quokka Lane", "address"))
    talk.say("forget my address", FORGET)
    assert "quokka" not in everything_stored(database)
    assert said(talk, "0")[0] == "A pizza to [forgotten], please"


def test_a_learner_that_restates_its_notes_ties_no_words_to_them_and_stops_no_forgetting(talk):
    talk.say("I live in Quokka", fact("Lives in Quokka", "in Quokka", "address"))
    talk.say("Good morning", fact("Lives in Quokka", "Good morning", "address"))
    talk.say("forget my address", fact("Lives in Quokka", "forget my address", "address"), FORGET)
    assert talk.known() == []
    assert "Good morning" in said(talk)


def test_a_run_whose_own_waiting_call_holds_the_words_says_that_it_was_stopped(told):
    replies = [call("fetch", url="u"), call("send", to="a@b.example", body="Come to 12 Quokka Lane")]
    run = told.say("Invite them, and forget my address", FORGET, replies=replies)
    assert (run.status, told.rt.pending()) == (Status.STOPPED, [])
    assert run.learned.forgotten[0].text == "Ann lives at 12 Quokka Lane"


def test_erasing_a_memory_with_no_quote_blanks_its_value_in_replies_too(talk, database):
    stored = tell(talk.rt, Fact(statement="The door code is Quokka7"), ANN)
    talk.say("What is it?", replies=["Quokka7."])
    talk.rt.erase(record=stored.id, by=ANN)
    assert "quokka7" not in everything_stored(database)


def test_forgetting_one_address_leaves_another_with_the_same_name_whole(talk):
    talk.say("Lee is at lee@x.org", fact("Lee is at lee@x.org", "Lee is at lee@x.org", "lee"))
    talk.say("Mail lee@other.org", thread="2", replies=[call("send", to="lee@other.org"), "Done."])
    talk.say("Forget Lee's address", forget("lee", quote="Forget Lee's address"), thread="3")
    assert '{"to": "lee@other.org"' in talk.rt.memory.messages("2")[1].text
    assert "lee@x.org" not in str(talk.rt.memory.messages("t"))


def test_a_forgotten_word_is_blanked_before_an_at_sign_too(talk, database):
    said = talk.rt.memory.observe("It is Quokka7. Use db://app:Quokka7@db.test/shop", by=ANN, source="chat")
    stored = talk.rt.memory.remember(Fact(statement="The password is Quokka7"), evidence=[said])
    talk.rt.erase(record=stored.id, by=ANN)
    assert "quokka7" not in everything_stored(database)
