"""A correction changes the fields that it names, and no others."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from pydantic import BaseModel, Field

from blackboard import Agent, Approved, Escalate, InputError, Verdict
from tests.support import MEMBER, OWNER

PARIS = datetime(2030, 3, 1, 9, tzinfo=ZoneInfo("Europe/Paris"))


class Account(BaseModel):
    iban: str
    daily_limit: int = 1_000_000


class Pay(Approved):
    amount: int
    cap: int = 1_000_000
    to: Account = Account(iban="")
    tags: dict[str, str] = Field(default_factory=dict)
    due: datetime | None = None
    memo: str = Field("", alias="Memo")


class UrgentPay(Pay):
    fee: int = 0


PROPOSED = Pay(
    amount=50, cap=100, to=Account(iban="DE01", daily_limit=9), tags={"a": "1"}, due=PARIS, Memo="x"
)


def payer(quorum=1):
    agent = Agent("payer")

    @agent.promotion
    def ask() -> Verdict[Pay]:
        return Escalate(PROPOSED, to="lead", quorum=quorum)

    return agent


def granted(rt, correction):
    agent = payer()
    run = rt.run(agent, goal=Pay)
    rt.decide(rt.pending()[0].id, by=OWNER, approve=True, value=correction)
    return rt.resume(agent, run.id).result


@pytest.mark.parametrize(
    ("correction", "changes"),
    [
        ({"amount": 40}, {"amount": 40}),
        (Pay(amount=40), {"amount": 40}),
        (Pay(amount=40, cap=1_000_000), {"amount": 40, "cap": 1_000_000}),
        ({"to": {"iban": "DE02"}}, {"to": Account(iban="DE02", daily_limit=9)}),
        (Pay(amount=50, to=Account(iban="DE02")), {"to": Account(iban="DE02", daily_limit=9)}),
        ({"tags": {"b": "2"}}, {"tags": {"b": "2"}}),
        ({"due": None}, {"due": None}),
        ({"Memo": "y"}, {"memo": "y"}),
    ],
)
def test_the_other_fields_keep_their_proposed_values(rt, correction, changes):
    assert dict(granted(rt, correction)) == dict(PROPOSED) | changes


def test_a_field_that_is_kept_keeps_its_time_zone(rt):
    assert granted(rt, {"amount": 40}).due.tzinfo == PARIS.tzinfo


@pytest.mark.parametrize("correction", [{"__class__": "UrgentPay", "fee": 5}, UrgentPay(amount=50, fee=5)])
def test_a_correction_to_a_subclass_keeps_the_fields_that_both_have(rt, correction):
    assert dict(granted(rt, correction)) == dict(PROPOSED) | {"fee": 5}


@pytest.mark.parametrize("correction", [{"amont": 40}, {"total": 40}, {"to": {"ibam": "DE02"}}])
def test_a_correction_that_names_no_field_approves_nothing(rt, correction):
    with pytest.raises(InputError, match="has no field"):
        granted(rt, correction)
    assert rt.pending()[0].approvals == ()


def test_a_second_correction_starts_from_the_first(rt):
    rt.run(payer(quorum=2), goal=Pay)
    first = rt.decide(rt.pending()[0].id, by=OWNER, approve=True, value={"amount": 40})
    second = rt.decide(first.id, by=MEMBER, approve=True, value={"cap": 60})
    assert (second.value["amount"], second.value["cap"]) == (40, 60)
