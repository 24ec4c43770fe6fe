import pytest

from blackboard import AuthorityError, ModelError, Status
from blackboard.memory import Fact, Prohibition
from blackboard.memory._learner import _answer_type
from blackboard.tools import strict
from tests.learning.pupil import ANN, BOB, GUEST, ban, call, forget
from tests.support import eventually

NEVER = ban("Never mail the press", to="*@press.example")
MAIL = call("send", to="desk@press.example")


def test_a_rule_binds_the_turn_that_gave_it_even_if_the_learner_is_slow(talk):
    talk.lessons["Never mail the press"] = lambda: eventually(lambda: talk.model.requests, 10) and [NEVER]
    run = talk.say("Never mail the press", replies=[MAIL])
    assert (run.status, talk.made.sent) == (Status.DONE, [])
    assert run.learned.uncovered == ("post",)


def test_a_members_rule_binds_everyone_and_a_guests_only_themself(talk):
    talk.say("Never post", ban("Never post", "post"), by=GUEST, thread="1")
    talk.say("Go", by=GUEST, thread="2", replies=[call("post", text="guest")])
    talk.say("Go", thread="3", replies=[call("post", text="ann")])
    talk.say("Never mail the press", NEVER, by=BOB, thread="4")
    talk.say("Go", thread="5", replies=[MAIL])
    assert talk.made.sent == ["ann"]


def test_an_effect_asks_if_learning_has_failed(talk):
    talk.lessons["Never mail the press"] = ModelError("it is down")
    talk.say("Never mail the press")
    run = talk.say("Go", replies=[MAIL])
    [request] = talk.rt.pending()
    assert (run.status, talk.made.sent) == (Status.WAITING, [])
    assert "Never mail the press" in request.question


def test_a_rule_that_is_learned_while_its_call_waits_refuses_it(talk):
    talk.lessons["Never mail the press"] = ModelError("it is down")
    run = talk.say("Never mail the press", replies=[MAIL])
    talk.lessons["Never mail the press"] = [NEVER]
    talk.rt.decide(talk.rt.pending()[0].id, by=ANN, approve=True)
    assert talk.rt.resume(talk.agent, run.id).status is Status.DONE
    assert talk.made.sent == []


@pytest.mark.parametrize("approve", [True, False])
@pytest.mark.parametrize(
    "change",
    [forget("ban", quote="that rule"), ban("that rule", to="tabloid@press.example")],
    ids=["lift", "narrow"],
)
def test_a_rule_ends_by_chat_only_once_its_giver_confirms(talk, change, approve):
    talk.say("Never mail the press", NEVER)
    run = talk.say("Change that rule", change, replies=[MAIL])
    assert (run.status, talk.made.sent) == (Status.DONE, [])
    [request] = run.learned.requests
    with pytest.raises(AuthorityError):
        talk.rt.decide(request, by=BOB, approve=True)
    talk.rt.decide(request, by=ANN, approve=approve)
    assert talk.say("Go", thread="2", replies=[MAIL]).status is Status.DONE
    assert talk.made.sent == ["desk@press.example"] * approve


def test_a_wider_rule_asks_nobody(talk):
    talk.say("Never mail the press", NEVER)
    assert not talk.say("Never mail", ban("Never mail")).learned.requests


def test_nobody_else_can_lift_it_by_chat(talk):
    talk.say("Never mail the press", NEVER, by=BOB)
    assert not talk.say("Drop that rule", forget("ban", quote="that rule"), by=GUEST).learned.requests


def test_a_rule_for_no_known_tool_is_reported(talk):
    lesson = talk.say("Never fax", ban("Never fax", "fax")).learned
    assert not lesson.added
    assert "forbids nothing" in lesson.dropped[0]


def test_its_giver_can_undo_it_and_an_erased_one_is_in_doubt(talk):
    [rule] = talk.say("Never mail the press", NEVER).learned.added
    with pytest.raises(AuthorityError):
        talk.rt.memory.undo(rule, by=BOB)
    talk.rt.memory.undo(rule, by=ANN)
    assert talk.say("Go", thread="2", replies=[MAIL]).status is Status.DONE
    [rule] = talk.say("Never post", ban("Never post", "post")).learned.added
    talk.rt.erase(record=rule.id, by=ANN)
    assert talk.say("Go", thread="3", replies=[call("post", text="x")]).status is Status.WAITING
    assert talk.made.sent == ["desk@press.example"]


def test_a_rule_whose_turn_was_cancelled_is_learned_before_the_next_effect_in_any_thread(talk):
    def cancel():
        talk.lessons["Never mail the press"] = [NEVER]
        talk.rt.cancel(talk.rt.runs()[0].id, by=ANN)
        return [NEVER]

    talk.lessons["Never mail the press"] = cancel
    assert talk.say("Never mail the press").learned.error == "the run was stopped first"
    talk.say("Go", thread="2", replies=[MAIL])
    assert (talk.made.sent, talk.known()) == ([], ["Never mail the press"])


def test_a_rule_that_is_learned_late_holds_beside_a_newer_one_with_its_key(talk):
    talk.lessons["Never mail the press"] = ModelError("it is down")
    talk.say("Never mail the press")
    talk.say("Never mail the police", ban("Never mail the police", to="*@police.example"))
    talk.lessons["Never mail the press"] = [NEVER]
    talk.say("Go", replies=[MAIL])
    assert (talk.made.sent, len(talk.known()), talk.rt.pending()) == ([], 2, [])


def test_undoing_a_narrower_rule_brings_the_wider_one_back(talk):
    talk.say("Never mail the press", NEVER)
    narrowed = talk.say("Only desk", ban("Only desk", to="desk@press.example")).learned
    talk.rt.decide(narrowed.requests[0], by=ANN, approve=True)
    assert talk.rt.memory.undo(narrowed.added[0], by=ANN).text == "Never mail the press"
    talk.say("Go", replies=[call("send", to="other@press.example")])
    assert talk.made.sent == []


def test_narrowing_a_rule_into_two_asks_once(talk):
    talk.say("Never mail the press", NEVER)
    run = talk.say("Only a and b", ban("Only a", to="a@press.example"), ban("and b", to="b@press.example"))
    assert list(run.learned.requests) == [one.id for one in talk.rt.pending()]


def test_lifting_a_rule_whose_turn_was_regenerated_leaves_nothing_in_doubt(talk):
    first = talk.say("Never mail the press", NEVER)
    talk.rt.run(talk.agent, by=ANN, thread="t", replaces=first.id)
    [request] = talk.say("Drop that rule", forget("ban", quote="that rule")).learned.requests
    talk.rt.decide(request, by=ANN, approve=True)
    assert talk.say("Go", thread="2", replies=[MAIL]).status is Status.DONE
    assert talk.made.sent == ["desk@press.example"]


def test_a_provider_can_enforce_the_learners_schema_and_its_list_becomes_the_rules_patterns(talk):
    rule = {
        "statement": "Never mail the press",
        "tool": "send",
        "where": [{"argument": "to", "pattern": "*@press.example"}],
    }
    changes = {"Prohibition": [{"quote": "Never mail", "key": "press", "note": rule}]}
    talk.lessons["Never mail the press"] = changes
    [added] = talk.say("Never mail the press").learned.added
    assert added.value(Prohibition).where == {"to": "*@press.example"}
    assert strict(_answer_type((Fact, Prohibition)).model_json_schema())


@pytest.mark.parametrize(
    ("argument", "arguments", "is_sent"),
    [
        ("to", {"to": "Lee <lee@flat.test>"}, False),
        ("to", {"to": "bo@x.org, lee@flat.test"}, False),
        ("to", {"to": "ashlee@flat.test"}, True),
        ("to", {"to": "bo@x.org", "body": "cc: lee@flat.test."}, True),
        ("*", {"to": "bo@x.org", "body": "cc: lee@flat.test."}, False),
        ("*", {"to": "bo@x.org"}, True),
    ],
)
def test_a_rule_about_an_address_covers_its_usual_spellings(talk, argument, arguments, is_sent):
    run = talk.say("Never mail Lee", ban("Never mail Lee", **{argument: "lee@flat.test"}))
    assert f"It forbids send where {'to' if argument == 'to' else 'any argument'} matches lee@" in str(
        run.learned
    )
    talk.say("Write", replies=[call("send", **arguments), "Done."])
    assert bool(talk.made.sent) == is_sent


def test_a_request_says_that_a_value_was_refused_before_and_not_that_nobody_named_it(talk):
    run = talk.say("Read it", replies=[call("fetch", url="u"), call("send", to="bo@x.org")])
    talk.rt.decide(talk.rt.pending()[0].id, by=ANN, approve=False)
    talk.rt.resume(talk.agent, run.id)
    talk.say("Mail bo@x.org", replies=[call("send", to="bo@x.org")])
    assert "Someone said no to 'bo@x.org'" in talk.rt.pending()[0].question


def test_why_names_only_the_weakest_of_very_many_sources(talk):
    run = talk.say("Read them", replies=[[call("fetch", url=str(n)) for n in range(30)], "Done."])
    report = str(talk.rt.why(run.id))
    assert (report.count("what fetch returned"), "and 10 more sources" in report) == (20, True)


@pytest.mark.parametrize(
    "to", ["Sean <o'brien@flat.test>", "'o'brien@flat.test'", "a@b.test,o'brien@flat.test"]
)
def test_a_rule_covers_an_address_with_an_apostrophe(talk, to):
    talk.say("Never mail Sean", ban("Never mail Sean", to="o'brien@flat.test"))
    run = talk.say("Write", replies=[call("send", to=to), "Done."])
    assert (run.status.value, talk.made.sent) == ("done", [])
