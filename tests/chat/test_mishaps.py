"""Threads in which something is stopped, refused, revoked or erased."""

import pytest
from pydantic import BaseModel
from pydantic_ai.exceptions import ModelRequestRejectedError

from blackboard import (
    Agent,
    Authority,
    Context,
    InputError,
    Loop,
    Message,
    ModelRefused,
    Principal,
    Recall,
    Runtime,
    Status,
)
from blackboard.models import Rejected
from blackboard.models._library_errors import translated
from blackboard.testing import ScriptedModel

from ..support import OWNER
from .talk import ANN, BOB, call, say, seen, shop, shown

LEAD = Principal("lee", Authority.MEMBER, {"lead"})


class Room(BaseModel):
    number: str


class Booked(BaseModel):
    pass


class Cut(Exception):
    pass


def browser(*, internal):
    agent = Agent("browser")

    def fetch() -> str:
        return f"refund {len(agent.name)}"

    @agent.goal(trust=Authority.UNTRUSTED)
    def reply(message: Message, ctx: Context) -> Message:
        ctx.llm.text("Rate the risk of fraud." if internal else [message], tools=[fetch])
        raise Cut

    return agent


class Truncating(ScriptedModel):
    def complete(self, prompt, timeout, on_token):
        reply = super().complete(prompt, timeout, on_token)
        return type(reply)(reply.turn, "truncated" if reply.turn.text.startswith("So far") else "end")


@pytest.mark.parametrize("uses_a_tool", [False, True])
def test_a_reply_that_was_cut_off_rests_on_all_that_its_step_had_read(database, uses_a_tool):
    made = shop()
    script = [*[call("fetch")] * uses_a_tool, "So far: refund 13", call("refund", cents=13)]
    with Runtime(database, llm=Truncating(*script)) as rt:
        list(rt.stream(browser(internal=False), Message.user("Read it."), by=ANN, thread="t"))
        assert "cut off" in shown(rt)[-1]
        assert say(rt, made.agent, "Go on.").status is Status.WAITING
        rt.revoke(source="tool:fetch" if uses_a_tool else "tool:reply", by=OWNER, reason="false")
        assert any("since been revoked" in text and "So far" in text for text in shown(rt))


def test_what_a_step_asks_for_itself_is_never_kept_as_its_reply(database):
    with Runtime(database, llm=Truncating("So far they seem to lie")) as rt:
        list(rt.stream(browser(internal=True), Message.user("Hello."), by=ANN, thread="t"))
        assert shown(rt) == ["Hello."]


def test_erasing_an_approver_leaves_the_customers_conversation(database):
    made = shop()
    with Runtime(database, llm=ScriptedModel(call("refund", cents=500), "Done.", "You are welcome.")) as rt:
        run = say(rt, made.agent, "Refund it.")
        rt.decide(rt.pending()[0].id, by=LEAD, approve=True, reason="A loyal customer")
        rt.resume(made.agent, run.id)
        say(rt, made.agent, "Thanks.")
        before = shown(rt)
        rt.erase(LEAD.name, by=OWNER)
        assert shown(rt) == before
        assert "loyal" not in str(rt.why(run.id))


def test_a_thread_still_knows_of_its_effects_after_a_bystander_is_erased(database):
    made = shop()
    model = ScriptedModel("Hello, Bob.", call("refund", cents=5), "Done.", "Yes.")
    with Runtime(database, llm=model) as rt:
        say(rt, made.agent, "Hello.", by=Principal(BOB.name, Authority.OWNER))
        say(rt, made.agent, "Refund it.")
        rt.erase(BOB.name, by=OWNER)
        say(rt, made.agent, "Did it work?")
        assert seen(model)[1] == ("assistant", '[refund({"cents": 5, "note": ""}) was performed.]')
        rt.erase(ANN.name, by=OWNER)
        assert shown(rt) == []


@pytest.mark.parametrize("error", [ModelRefused("no"), Rejected("no", {"unknown"})])
def test_a_refused_message_is_left_out_though_another_step_came_first(database, error):
    agent = Agent("two steps")

    @agent.action
    def prepare(message: Message) -> Room:
        return Room(number="1")

    @agent.goal
    def reply(message: Message, room: Room, memory: Recall) -> Loop[Message]:
        return Loop([*memory.messages(), message])

    model = ScriptedModel(error, "Hello.")
    with Runtime(database, llm=model) as rt:
        assert say(rt, agent, "poison").status is Status.FAILED
        say(rt, agent, "Hello?")
    assert "poison" not in model.prompts[-1]


@pytest.mark.parametrize(("choice", "booked"), [("keep", ["13"]), ("withdraw", [])])
def test_an_effect_action_that_a_model_proposed_can_be_taken_back(database, choice, booked):
    agent, made = Agent("hotel"), []

    @agent.action
    def pick(message: Message, ctx: Context) -> Room:
        return ctx.llm.create(Room, message)

    @agent.goal(effect=True, confirm="lead")
    def book(room: Room) -> Booked:
        made.append(room.number)
        return Booked()

    model = ScriptedModel(Room(number="13"), choice)
    with Runtime(database, llm=model) as rt:
        run = say(rt, agent, "Book a room.")
        rt.memory.say("t", "Read this. " * 1000 + "Do not book.", by=ANN)
        rt.decide(rt.pending()[0].id, by=LEAD, approve=True)
        rt.resume(agent, run.id)
    assert made == booked
    assert "Do not book." in model.prompts[-1]


def test_a_revoked_result_is_left_out_of_later_prompts(database):
    made = shop()
    model = ScriptedModel([call("fetch", url="bad.example"), call("look", order="7")], "Read.", "Yes.")
    with Runtime(database, llm=model) as rt:
        say(rt, made.agent, "Read it.")
        rt.revoke(source="bad.example", by=OWNER, reason="false")
        say(rt, made.agent, "And?")
    assert "page at" not in model.prompts[-1]
    assert "pay_7" in model.prompts[-1]


@pytest.mark.parametrize(("happened", "words"), [(True, "it was performed"), (False, "it did not happen")])
def test_word_of_an_outcome_reaches_the_thread_after_its_run_was_cancelled(database, happened, words):
    made = shop(on_refund=lambda: 1 / 0)
    with Runtime(database, llm=ScriptedModel(call("refund", cents=5))) as rt:
        rt.cancel(say(rt, made.agent, "Refund it.").id, by=ANN)
        rt.resolve(rt.pending()[0].id, by=OWNER, happened=happened)
        assert f"confirmed that {words}" in shown(rt)[-1]


def test_a_rerun_can_be_replaced_unless_its_first_run_performed_an_effect(database):
    made = shop()
    model = ScriptedModel(OSError(), "Hello.", "Hi.", call("refund", cents=5), OSError(), "Done.")
    with Runtime(database, llm=model) as rt:
        again = rt.rerun(made.agent, say(rt, made.agent, "Hello.").id)
        say(rt, made.agent, replaces=again.id)
        assert shown(rt) == ["Hello.", "Hi."]
        again = rt.rerun(made.agent, say(rt, made.agent, "Refund it.").id)
        with pytest.raises(InputError, match="has called refund"):
            say(rt, made.agent, replaces=again.id)


def fussy(*replies):
    """Refuses any prompt that holds the word "vile"."""
    script = iter(replies)

    def respond(prompt):
        if any(
            "vile" in turn.text
            for turn in model.requests[-1].turns
            if turn.role != "assistant" or not turn.calls
        ):
            raise ModelRefused("No.")
        return next(script)

    model = ScriptedModel(respond=respond)
    return model


def test_a_result_that_the_provider_refuses_is_left_out_and_no_message_is_blamed(database):
    agent = shop().agent
    with Runtime(
        database, llm=(model := fussy(call("look", order="a"), call("look", order="vile"), "Fine."))
    ) as rt:
        assert say(rt, agent, "Look them up.").status is Status.FAILED
        assert say(rt, agent, "Hello?").status is Status.DONE
    assert [text for role, text in seen(model) if role in ("user", "tool")] == [
        "Look them up.",
        "payment pay_a ",
        "[This result is left out, since the model refused it.]",
        "Hello?",
    ]


def test_a_reply_that_the_provider_will_not_read_back_does_not_break_the_thread(database):
    agent = shop().agent
    with Runtime(database, llm=fussy("It is vile.", "Fine.")) as rt:
        statuses = [say(rt, agent, "Hello.").status for _ in range(4)]
        assert statuses == [Status.DONE, Status.FAILED, Status.FAILED, Status.DONE]
        assert "It is vile." in shown(rt)


def test_a_rejected_setting_is_not_blamed_on_the_message():
    def about(said):
        return translated("m", ModelRequestRejectedError("m", said)).about

    assert not about("Unsupported parameter: 'temperature'")
    assert about("That is not allowed") == {"unknown"}


def test_an_approver_is_told_what_became_of_an_earlier_request(database):
    agent = shop().agent
    with Runtime(
        database, llm=ScriptedModel(call("refund", cents=500), "Paid.", call("refund", cents=600))
    ) as rt:
        first = say(rt, agent, "Refund.")
        rt.decide(rt.pending()[0].id, by=LEAD, approve=True)
        rt.resume(agent, first.id)
        say(rt, agent, "Again.")
        [request] = rt.pending()
        told = [one.text for one in (*request.memories, *request.evidence, *rt.memory.thread("t"))]
    stale = [text for text in told if "500" in text and "waits" in text]
    assert stale and all(text.endswith("has since been approved.") for text in stale)
