import json

import pytest
from fastapi.testclient import TestClient

from blackboard import Principal
from blackboard.testing import EffectCall, FakeContext
from examples.support.agent import within_policy
from examples.support.app import create_app
from examples.support.shop import Shop


@pytest.fixture
def client(tmp_path):
    shop = Shop()
    with TestClient(create_app(str(tmp_path / "a.db"), shop=shop), base_url="http://127.0.0.1") as client:
        client.shop = shop
        yield client


def say(client, text, thread="t", user="customer"):
    lines = client.post(f"/threads/{thread}", json={"text": text}, headers={"x-user": user}).iter_lines()
    return "".join(json.loads(line).get("token", "") for line in lines)


def test_a_small_refund_is_offered_and_made_once(client):
    assert say(client, "Order 1001 broke").endswith("Shall I refund it?")
    assert say(client, "yes please") == "Refunded $15.00."
    say(client, "Order 1001 broke", thread="another"), say(client, "yes", thread="another")
    assert list(client.shop.refunds.values()) == [("1001", 1500)]


def test_a_preference_outlasts_its_thread_can_change_and_stops_no_refund(client):
    for name in ("Captain", "Doctor"):
        say(client, f"Call me {name}", thread=name)
        assert say(client, "Order 1001?").startswith(f"{name}: ")
    assert say(client, "yes") == "Doctor: Refunded $15.00."


def test_a_customer_sees_nothing_of_anothers(client):
    say(client, "Call me Captain"), say(client, "Order 1002 broke"), say(client, "yes")
    assert say(client, "Order 1001 broke", user="neighbour") == "I cannot find that order in your account."
    assert len(client.get("/threads/t", headers={"x-user": "neighbour"}).json()["messages"]) == 2
    [request] = client.get("/requests", headers={"x-user": "billing"}).json()
    own = {"x-user": "customer"}
    assert client.get("/requests", headers=own).json() == []
    assert client.post(f"/requests/{request['id']}", json={"approve": True}, headers=own).status_code == 400


@pytest.mark.parametrize(
    ("number", "earlier", "verdict"),
    [("1002", 0, "Allow"), ("1002", 1500, "Escalate"), ("1003", 0, "Reject")],
)
def test_the_guard_checks_the_owner_and_the_total(number, earlier, verdict):
    ctx = FakeContext(principal=Principal("customer"), calls=[EffectCall("refund", {"cents": earlier})])
    assert type(within_policy(number, 1000, Shop(), ctx)).__name__ == verdict
