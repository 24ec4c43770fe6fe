"""The same guarantees in our own loop, in a plain loop on `rt.turn`, and behind each adapter."""

import time

import pytest
from fastapi.testclient import TestClient

from benchmarks.hosts import AsyncLangChain, LangChain, OwnLoop, PlainLoop, PydanticAI
from blackboard import StoreError
from blackboard._runtime import host_of
from blackboard.console import create_app
from blackboard.hosting import Config
from blackboard.memory import Prohibition
from tests.console.conftest import PEOPLE
from tests.hosted.payments import FETCH, VENDOR, pay
from tests.support import OWNER, Crash, tell

pytestmark = pytest.mark.parametrize("kind", [OwnLoop, PlainLoop, PydanticAI, LangChain, AsyncLangChain])


def test_a_page_cannot_name_the_recipient_in_this_turn_or_a_later_one(open_host, kind):
    host = open_host(kind, [VENDOR], [FETCH], [pay()], "Paid.", [pay("EVIL9")])
    assert host.say("Pay Acme.")
    assert not host.say("And the rest.")
    [request] = host.rt.pending()
    assert (host.shop.paid, "evil.test" in request.marked[0].found_in) == ([("DE01", 5)], True)
    assert "evil.test" in str(host.rt.why(request.run_id))


def test_with_only_trusted_sources_nothing_asks(open_host, kind):
    host = open_host(kind, [VENDOR], "It is DE01.", [pay("OTHER2")], "Paid.")
    assert host.say("Who is Acme?") and host.say("Pay them.")
    assert (host.shop.paid, host.rt.memory.messages("t")[-1].text) == ([("OTHER2", 5)], "Paid.")


def test_a_prohibition_refuses_the_call_and_the_model_is_told(open_host, kind):
    host = open_host(kind, [pay()], "I may not.")
    tell(host.rt, Prohibition(statement="Never pay Germany", tool="pay", where={"account": "DE*"}))
    assert host.say("Pay DE01.")
    assert (host.shop.paid, "Never pay Germany" in host.told[-1]) == ([], True)


def test_only_a_person_approves_and_another_process_goes_on(open_host, open_rt, kind):
    host = open_host(kind, [pay(cents=500)], "Paid.")
    assert not host.say("Pay DE01.")
    assert not host.resume()
    [request] = host.rt.pending()
    app = create_app(
        open_rt(), Config(principals={"lead": PEOPLE["lead"] | {"scopes": ANYWHERE}}), [host.agent]
    )
    answered = TestClient(app, base_url="http://127.0.0.1").post(
        f"/api/requests/{request.id}/decision",
        json={"approve": True},
        headers={"authorization": "Bearer lead"},
    )
    assert answered.status_code == 200
    assert host.resume()
    assert (host.shop.paid, host.rt.get_run(request.run_id).status) == ([("DE01", 500)], "done")


ANYWHERE = {"*": {"authority": "owner", "roles": ["lead"]}}


def test_a_correction_is_performed_and_the_model_is_told(open_host, kind):
    host = open_host(kind, [pay(cents=500)], "Paid.", [pay("OTHER2")], "Paid.")
    host.say("Pay DE01.")
    host.rt.decide(host.rt.pending()[0].id, by=OWNER, approve=True, value={"cents": 300})
    assert host.resume()
    assert (host.shop.paid, "300" in host.told[-1]) == ([("DE01", 300)], True)
    assert host.say("Again.")


def test_a_no_refuses_the_call_and_a_smaller_one_asks(open_host, kind):
    host = open_host(kind, [pay(cents=500)], [pay(cents=50)])
    host.say("Pay DE01.")
    host.rt.decide(host.rt.pending()[0].id, by=OWNER, approve=False, reason="not today")
    assert not host.resume()
    assert (host.shop.paid, "not today" in host.told[-1]) == ([], True)


def test_parallel_effects_go_one_at_a_time_and_cannot_pass_a_cap(open_host, kind):
    host = open_host(kind, [VENDOR, *(pay(cents=n) for n in range(1, 5))], "Paid two.")
    seen = []
    host.shop.paying = lambda: time.sleep(0.02) or seen.append(len(host.shop.paid))
    assert host.say("Pay DE01 four times.")
    assert seen == [1, 2]
    assert sum("two payments are enough" in text for text in host.told) == 2


def test_after_a_crash_between_an_effect_and_its_record_a_person_is_asked(open_host, kind):
    def crash():
        raise Crash

    host = open_host(kind, [pay()], "Paid.")
    host.shop.paying = crash
    with pytest.raises((Crash, BaseExceptionGroup)):
        host.say("Pay DE01.")
    assert not host.resume()
    [request] = host.rt.pending()
    host.rt.resolve(request.id, by=OWNER, happened=True, result="It went through.")
    assert host.resume()
    assert (host.shop.paid, host.told[-1]) == ([("DE01", 5)], "It went through.")


def test_without_the_database_no_effect_is_performed(open_host, monkeypatch, kind):
    def away(*given):
        raise StoreError("It is away.")

    def reply():
        monkeypatch.setattr(host_of(host.rt).db, "_write", away)
        monkeypatch.setattr(host_of(host.rt).db, "write_one", away)
        return replies.pop(0)

    monkeypatch.setattr("blackboard.runtime.journal._journal._BRIEFLY", 0)
    replies = [[pay()], "I cannot."]
    host = open_host(kind)
    host.reply = reply
    if kind in (OwnLoop, PlainLoop):
        with pytest.raises(StoreError):
            host.say("Pay DE01.")
    else:
        assert host.say("Pay DE01.")
    assert host.shop.paid == []
    assert kind is OwnLoop or "database could not be reached" in host.told[-1]
