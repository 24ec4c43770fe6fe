"""A correction of a call whose arguments have aliases, secrets or hidden fields."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from pydantic import BaseModel, Field, SecretStr

from blackboard import Agent, Approved, Escalate, InputError, Verdict
from tests.support import MEMBER, OWNER, Out, step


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


class Patch(BaseModel):
    name: str | None = None
    email: str | None = None
    phone: str | None = None


@pytest.mark.parametrize("whole", [False, True])
def test_a_calls_unset_fields_stay_unset(rt, whole):
    propose = proposing(rt, Patch, {"email": "a@nwe", "phone": None})
    asked = propose().request
    change = (asked.value["what"] if whole else {}) | {"email": "a@new"}
    rt.decide(asked.id, by=OWNER, approve=True, value={"what": change})
    ruling = propose()
    wanted = {"email": "a@new", "phone": None}
    assert ruling.arguments["what"].model_dump(exclude_unset=True) == wanted == ruling.changed["what"]


class Booking(BaseModel):
    seats: int
    at: datetime
    ticket: bytes
    note: str | None = None


class ApprovedBooking(Approved, Booking): ...


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize("quorum", [1, 2])
@pytest.mark.parametrize("cls", [Booking, ApprovedBooking])
def test_a_values_other_fields_stay_exactly_as_they_were(rt, cls, quorum, whole):
    made = cls(seats=1, at=datetime(2030, 3, 30, 9, tzinfo=ZoneInfo("Europe/Berlin")), ticket=b"\xff\x00")
    agent, got = Agent("a"), []
    booking = step("book", Out, lambda value: got.append(value) or Out(), value=cls)
    if cls is Booking:
        agent.action(step("make", cls, lambda: made))
        agent.goal(booking, effect=True, confirm=Escalate(to="lead", quorum=quorum))
    else:
        agent.promotion(step("make", Verdict[cls], lambda: Escalate(made, to="lead", quorum=quorum)))
        agent.goal(booking, effect=True)
    run = rt.run(agent)
    for seats, by in [(2, OWNER), (3, MEMBER)][:quorum]:
        [asked] = rt.pending()
        change = (asked.value.get("value", asked.value) if whole else {}) | {"seats": seats}
        last = rt.decide(asked.id, by=by, approve=True, value=change)
    if quorum == 2:
        rt.decide(last.id, by=OWNER, approve=True)
    rt.resume(agent, run.id)
    assert repr(got) == repr([made.model_copy(update={"seats": seats})])
    assert got[0].model_fields_set == made.model_fields_set
