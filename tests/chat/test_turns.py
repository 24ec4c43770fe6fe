"""One turn at a time, and taking a turn or a call back."""

import asyncio

import pytest

from benchmarks.chat_soak import soak
from blackboard import AuthorityError, InputError, Message, ModelError, Runtime, Status, events
from blackboard.testing import ScriptedModel
from tests.chat.talk import ANN, BOB, call, say, seen, shop, shown
from tests.support import OWNER, Crash, answer, eventually
from tests.tools.desk import runtime


def slow(hold, *replies, **options):
    """A model whose first reply waits for the test."""
    model = ScriptedModel(*replies, **options)
    whole = model.complete

    def complete(*request):
        reply = whole(*request)
        if len(model.requests) == 1:
            hold()
        return reply

    model.complete = complete
    return model


def test_turns_take_place_in_order_of_arrival_across_runtimes(database, hold):
    agent, model = shop().agent, slow(hold, "Aye, Captain.", "Yes, Doctor.", "Hello, Doctor.")
    with Runtime(database, llm=model) as one, Runtime(database, llm=model) as other:
        turns = [hold.start(say, one, agent, "Call me Captain")]
        hold.reached.wait()
        for n, text in enumerate(["Call me Doctor", "Hi"], 2):
            turns.append(hold.start(say, other, agent, text))
            eventually(lambda n=n: len(shown(one)) == n)
        assert len(model.requests) == 1
        hold.released.set()
        assert [turn.result().result.text for turn in turns] == [
            "Aye, Captain.",
            "Yes, Doctor.",
            "Hello, Doctor.",
        ]
        in_order = ["Call me Captain", "Aye, Captain.", "Call me Doctor", "Yes, Doctor.", "Hi"]
        assert [text for _, text in seen(model)] == in_order
        assert [turn.text for turn in model.requests[1].turns] == in_order[:3]
        assert shown(one)[:5] == in_order


def test_async_turns_that_arrive_at_once_each_see_all_before_them():
    async def main():
        return await asyncio.gather(
            *(rt.arun(agent, Message.user("Hi"), by=ANN, thread="t") for _ in range(6))
        )

    agent, rt = shop().agent, Runtime(llm=ScriptedModel(respond=lambda text: str(text.count("Hi"))))
    assert sorted(run.result.text for run in asyncio.run(main())) == list("123456")


@pytest.mark.parametrize("on_busy", ["queue", "interrupt"])
def test_no_stop_to_a_slow_model_refunds_nothing(database, hold, on_busy):
    made = shop()
    rest = ["withdraw", "I have not."] if on_busy == "queue" else []
    rt = Runtime(database, llm=slow(hold, call("refund", cents=5), *rest, "Understood."))
    first = hold.start(say, rt, made.agent, "Yes, refund")
    hold.reached.wait()
    second = hold.start(say, rt, made.agent, "No, stop", on_busy=on_busy)
    eventually(lambda: "No, stop" in shown(rt))
    hold.released.set()
    assert second.result().result.text == "Understood."
    assert first.result().status is (Status.DONE if on_busy == "queue" else Status.STOPPED)
    assert made.refunds == []


def test_an_interruption_sees_out_the_effect_in_flight_and_the_new_turn_knows_of_it(database, hold):
    made, (rt, model) = shop(on_refund=hold), runtime(call("refund", cents=5), "Too late.", db=database)
    first = hold.start(say, rt, made.agent, "Refund")
    hold.reached.wait()
    second = hold.start(say, rt, made.agent, "Stop", on_busy="interrupt")
    eventually(lambda: "Stop" in shown(rt))
    hold.released.set()
    assert (first.result().status, second.result().status) == (Status.STOPPED, Status.DONE)
    assert ("tool", "refunded 5") in seen(model)


def test_nobody_interrupts_anothers_turn(hold):
    agent, rt = shop().agent, Runtime(llm=slow(hold, "a", "b"))
    first = hold.start(say, rt, agent, "Mine")
    hold.reached.wait()
    second = hold.start(say, rt, agent, "Stop", by=BOB, on_busy="interrupt")
    eventually(lambda: "Stop" in shown(rt))
    hold.released.set()
    assert (first.result().status, second.result().status) == (Status.DONE, Status.DONE)


@pytest.mark.parametrize(
    ("decision", "refunds"), [("withdraw", []), ({"choice": "keep"}, [500]), (ModelError("down"), [])]
)
def test_the_approver_sees_what_was_written_since_and_the_model_may_withdraw(database, decision, refunds):
    def respond(text):
        return decision if "They have since written" in text else "ok"

    made = shop()
    rt = Runtime(database, llm=(model := ScriptedModel(call("refund", cents=500), respond=respond)))
    waiting = say(rt, made.agent, "Refund it")
    say(rt, made.agent, "Not for me", by=BOB)
    say(rt, made.agent, "Keep it after all")
    assert rt.pending()[0].written_since == ("Keep it after all",)
    assert answer(rt, made.agent, waiting).status is Status.DONE
    assert made.refunds == refunds
    assert "Not for me" not in model.prompts[-2]
    assert rt.replay(made.agent, waiting.id).same


def test_a_turn_whose_process_died_is_finished_before_the_next():
    made, (rt, _) = shop(), runtime(Crash(), "First.", "Second.")
    with pytest.raises(Crash):
        say(rt, made.agent, "One")
    say(rt, made.agent, "Two")
    assert shown(rt) == ["One", "First.", "Two", "Second."]


def test_a_turn_that_was_cancelled_in_the_line_holds_nobody_up():
    agent, (rt, model) = shop().agent, runtime("ok")
    rt.cancel(rt.start(agent, Message.user("One"), by=ANN, thread="t"))
    say(rt, agent, "Two")
    assert seen(model) == [("user", "One"), ("user", "Two")]


def test_a_listener_that_writes_in_its_own_thread_does_not_wait_for_itself():
    def once(event):
        if isinstance(event, events.ModelOutput) and event.text == "a":
            say(rt, agent, "Two")

    agent, (rt, _) = shop().agent, runtime("a", "b", listeners=[once])
    assert say(rt, agent, "One").status is Status.DONE


@pytest.mark.parametrize("edited", [(), ("Two, edited",)])
def test_the_last_turn_can_be_regenerated_or_edited(database, edited):
    agent, (rt, model) = shop().agent, runtime("a", call("look", order="7"), "b", "c", db=database)
    say(rt, agent, "One")
    say(rt, agent, *edited, replaces=say(rt, agent, "Two").id)
    assert shown(rt) == ["One", "a", *(edited or ["Two"]), "c"]
    assert [text for _, text in seen(model)] == shown(rt)[:3]


def test_a_turn_that_waits_is_stopped_when_it_is_replaced():
    agent, (rt, _) = shop().agent, runtime(call("refund", cents=500), "Fine.")
    say(rt, agent, "Never mind", replaces=say(rt, agent, "Refund").id)
    assert (rt.pending(), shown(rt)) == ([], ["Never mind", "Fine."])


def test_only_ones_own_last_turn_with_no_effect_can_be_replaced():
    agent, (rt, _) = shop().agent, runtime("a", call("refund", cents=5), "b")
    first, last = say(rt, agent, "One"), say(rt, agent, "Refund")
    with pytest.raises(InputError, match="not the last"):
        say(rt, agent, "x", replaces=first.id)
    with pytest.raises(AuthorityError, match="requester"):
        say(rt, agent, "x", by=OWNER, replaces=last.id)
    with pytest.raises(InputError, match="has called refund"):
        say(rt, agent, "x", replaces=last.id)


def test_a_keeper_reports_the_turns_that_it_finishes(caplog):
    async def main():
        keeper = asyncio.create_task(rt.keep([agent], until=(stop := asyncio.Event())))
        await asyncio.to_thread(eventually, lambda: caplog.text)
        stop.set()
        await keeper

    caplog.set_level("INFO", "blackboard.keeper")
    agent, (rt, _) = shop().agent, runtime("ok")
    rt.start(agent, Message.user("Hi"), by=ANN, thread="t")
    asyncio.run(main())
    assert "is DONE" in caplog.text


@pytest.mark.slow
def test_two_processes_that_are_killed_lose_no_turn_and_repeat_nothing(database, tmp_path):
    report = soak(str(database), tmp_path, 4, seed=0)
    assert report["turns"]
    assert (report["lost"], report["repeated"], report["out of order"]) == (0, 0, 0)
