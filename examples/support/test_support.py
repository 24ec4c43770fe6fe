import json
import time

import pytest
from fastapi.testclient import TestClient

from blackboard import Principal
from blackboard.testing import EffectCall, FakeContext
from examples.support.agent import within_policy
from examples.support.app import create_app
from examples.support.shop import Shop


@pytest.fixture
def client(tmp_path):
    with opened(tmp_path) as client:
        yield client


def opened(folder):
    return TestClient(create_app(str(folder / "a.db")), base_url="http://127.0.0.1")


def as_(user):
    return {"cookie": f"user={user}"}


def page(client, user="customer"):
    return client.get("/threads/t", headers=as_(user)).json()


def say(client, text, thread="t", user="customer"):
    lines = client.post(f"/threads/{thread}", json={"text": text}, headers=as_(user)).iter_lines()
    return "".join(json.loads(line).get("token", "") for line in lines)


def test_a_small_refund_is_made_once_even_after_a_restart(tmp_path):
    with opened(tmp_path) as client:
        assert say(client, "Order 1001 broke").endswith("Shall I refund it?")
        assert say(client, "yes please") == "Refunded $15.00."
    with opened(tmp_path) as client:
        say(client, "Order 1001 broke", thread="another")
        assert "refunded already" in say(client, "yes", thread="another")
        assert page(client)["refunded"] == ["$15.00 for order 1001"]
        assert page(client, "billing")["requests"] == []


def test_billing_sees_that_a_customer_has_thought_again_and_nothing_is_paid(client):
    say(client, "Order 1002 broke"), say(client, "yes"), say(client, "I will keep it after all")
    [request] = page(client, "billing")["requests"]
    assert (request["refund"], request["since"]) == ("$480.00 for order 1002", ["I will keep it after all"])
    client.post(f"/requests/{request['id']}", json={"approve": True}, headers=as_("billing"))
    while "withdrawn" not in page(client)["messages"][-1]["text"]:
        time.sleep(0.05)
    assert page(client)["refunded"] == []


def test_a_file_that_is_no_photo_is_refused(client):
    response = client.post("/threads/t", json={"text": "Look", "photo": "AAAAAAAA"})
    assert (response.status_code, page(client)["messages"]) == (400, [])


def test_a_preference_outlasts_its_thread_can_change_and_stops_no_refund(client):
    for name in ("Captain", "Doctor"):
        say(client, f"Call me {name}", thread=name)
        assert say(client, "Order 1001?").startswith(f"{name}: ")
    assert say(client, "yes") == "Doctor: Refunded $15.00."


def test_a_customer_can_undo_what_was_learned_and_what_was_forgotten(client):
    def known():
        return [one["text"] for one in page(client)["known"]]

    def undo():
        client.post("/memory/undo", json={"id": page(client)["changes"][0]["id"]})

    say(client, "Call me Captain"), say(client, "Call me Doctor")
    undo()
    assert known() == ["Call them Captain"]
    say(client, "Forget my name")
    assert (known(), page(client)["changes"][0]["forgot"]) == ([], True)
    undo()
    assert known() == ["Call them Captain"]


def test_only_the_customer_can_delete_what_is_known_of_them(client):
    say(client, "Call me Captain")
    [known] = page(client)["known"]
    client.post("/memory/forget", json={"id": known["id"]}, headers=as_("billing"))
    assert page(client)["known"] == [known]
    client.post("/memory/forget", json={"id": known["id"]})
    assert page(client)["known"] == []
    assert "Captain" not in str(page(client)["messages"])


def test_a_customer_sees_nothing_of_anothers(client):
    say(client, "Call me Captain"), say(client, "Order 1002 broke"), say(client, "yes")
    assert say(client, "Order 1001 broke", user="neighbour") == "I cannot find that order in your account."
    assert len(page(client, "neighbour")["messages"]) == 2
    client.post("/threads/t/stop", json={"run": page(client)["own"][0]["run"]}, headers=as_("neighbour"))
    [request] = page(client, "billing")["requests"]
    assert page(client)["requests"] == []
    assert client.post(f"/requests/{request['id']}", json={"approve": True}).status_code == 400


@pytest.mark.parametrize(
    ("number", "earlier", "verdict"),
    [("1002", 0, "Allow"), ("1002", 1500, "Escalate"), ("1003", 0, "Reject")],
)
def test_the_guard_checks_the_owner_and_the_total(number, earlier, verdict):
    ctx = FakeContext(principal=Principal("customer"), calls=[EffectCall("refund", {"cents": earlier})])
    assert type(within_policy(number, 1000, Shop(), ctx)).__name__ == verdict
