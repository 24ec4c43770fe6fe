"""A correction of a call whose arguments have aliases, secrets or hidden fields."""

import pytest
from pydantic import BaseModel, Field, SecretStr

from blackboard import Agent, Escalate, InputError
from tests.support import MEMBER, OWNER, step


class Money(BaseModel):
    cents: int = 1
    currency_code: str = Field("USD", alias="currencyCode")


class Note(BaseModel):
    text: str
    blind_copy: str = Field("", exclude=True)


class Login(BaseModel):
    user: str
    password: SecretStr


def proposing(rt, cls, written, quorum=1):
    agent = Agent("a")
    agent.tool(step("send", None, to=str, what=cls), effect=True, confirm=Escalate(to="lead", quorum=quorum))
    turn = rt.turn(agent, "Go.", by=OWNER)
    return lambda: turn.propose("send", {"to": "a", "what": written}, call_id="c")


@pytest.mark.parametrize(
    ("change", "currency"),
    [({"currency_code": "EUR"}, "EUR"), ({"currencyCode": "EUR"}, "EUR"), ({"cents": 2}, "JPY")],
)
def test_an_aliased_field_is_corrected_under_either_name(rt, change, currency):
    propose = proposing(rt, Money, {"currencyCode": "JPY"})
    rt.decide(propose().request.id, by=OWNER, approve=True, value={"what": change})
    assert propose().arguments["what"].currency_code == currency


@pytest.mark.parametrize(
    ("cls", "written", "change"),
    [
        (Note, {"text": "Hi", "blind_copy": "eve"}, {"text": "Bye"}),
        (Note, {"text": "Hi", "blind_copy": "eve"}, {"blind_copy": ""}),
        (Note, {"text": "Hi"}, {"blind_copy": "boss"}),
        (Login, {"user": "a", "password": "p"}, {"user": "b"}),
        (Login, {"user": "a", "password": "p"}, {"password": "q"}),
    ],
)
def test_a_correction_that_would_be_lost_or_spoil_a_field_is_refused(rt, cls, written, change):
    with pytest.raises(InputError, match="what cannot be corrected"):
        rt.decide(proposing(rt, cls, written)().request.id, by=OWNER, approve=True, value={"what": change})


def test_the_second_approver_of_a_corrected_call_sees_its_hidden_fields(rt):
    propose = proposing(rt, Note, {"text": "Hi", "blind_copy": "eve"}, quorum=2)
    again = rt.decide(propose().request.id, by=OWNER, approve=True, value={"to": "b"})
    assert "eve" in again.shown
    rt.decide(again.id, by=MEMBER, approve=True)
    assert propose().arguments == {"to": "b", "what": Note(text="Hi", blind_copy="eve")}
