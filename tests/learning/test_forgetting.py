import asyncio

import pytest

from blackboard import AuthorityError, InputError, Message, Status
from tests.learning.pupil import ANN, BOB, GUEST, call, everything_stored, fact, forget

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
