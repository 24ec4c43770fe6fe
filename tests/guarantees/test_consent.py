"""An answer counts only for what that person saw."""

from dataclasses import replace
from datetime import date, timedelta
from decimal import Decimal

import pytest
from pydantic import BaseModel, ConfigDict, Field

from blackboard import (
    Agent,
    AlreadyDecided,
    Approved,
    Authority,
    AuthorityError,
    Escalate,
    InputError,
    Principal,
    Status,
    Verdict,
    Wait,
)
from blackboard.hosting import parse_json
from tests.support import MEMBER, OWNER, A, B, Habit, Out, Pass, Value, answer, gated, step, tell

THIRD = Principal("third", Authority.MEMBER, {"lead"})


def paying(**terms):
    agent = Agent("paying")

    @agent.promotion
    def ask(a: A) -> Verdict[Pass]:
        return Escalate(Pass(n=100), to="lead", reason="Pay 100?", **terms)

    @agent.goal(effect=True)
    def pay(approved: Pass) -> Out:
        return Out(n=approved.n)

    return agent


def test_a_correction_closes_a_two_person_request_and_opens_one_that_names_the_corrector(rt, clock):
    run, [first] = rt.run(agent := paying(quorum=2, timeout=60), A()), rt.pending()
    clock.advance(seconds=10)
    second = rt.decide(first.id, by=MEMBER, approve=True, value={"n": 100_000})
    with pytest.raises(AlreadyDecided, match=f"corrected by member.*{second.id}"):
        rt.decide(first.id, by=OWNER, approve=True)
    closed = replace(rt.request(first.id), replies=())
    assert closed == replace(first, state="corrected", replaced_by=second.id)
    assert rt.pending() == [second] and second.id in rt.resume(agent, run.id).reason
    assert (second.value, second.shown, second.corrected_by, second.replaces) == (
        {"n": 100_000},
        "Pass(n=100000)",
        "member",
        first.id,
    )
    assert (second.approvals, second.deadline, second.to, second.quorum) == (
        ("member",),
        first.deadline,
        "lead",
        2,
    )
    assert "member corrected" in second.question and "Pay 100?" in second.question
    with pytest.raises(AlreadyDecided):
        rt.decide(second.id, by=MEMBER, approve=True)
    assert answer(rt, agent, run).result.n == 100_000
    assert rt.why(run.id).grants[0].approvers == ("member", "owner")


def test_approvals_of_the_old_value_do_not_carry_over_however_often_it_is_corrected(rt):
    run = rt.run(agent := paying(quorum=2), A())
    for by, value in ((OWNER, None), (MEMBER, {"n": 5}), (OWNER, {"n": 100})):
        assert answer(rt, agent, run, by=by, value=value).status is Status.WAITING
    assert rt.pending()[0].approvals == ("owner",) and rt.pending()[0].question.count("corrected") == 1
    assert answer(rt, agent, run, by=THIRD, approve=False).status is Status.STOPPED


def test_giving_the_same_value_is_no_correction(rt):
    run = rt.run(agent := paying(quorum=2), A())
    answer(rt, agent, run)
    assert answer(rt, agent, run, by=MEMBER, value={"n": 100}).result.n == 100


def test_a_request_reads_the_same_after_its_last_approver_corrects_it(rt):
    run, [asked] = rt.run(agent := paying(ttl=60), A()), rt.pending()
    assert answer(rt, agent, run, value={"n": 5}).result.n == 5
    closed = replace(rt.request(asked.id), replies=())
    assert closed == replace(asked, state="approved", approvals=("owner",))
    assert rt.run(agent, A()).status is Status.WAITING


def test_a_corrected_request_falls_with_its_memory_and_never_stands(rt):
    memo, agent = tell(rt), gated(lambda habit, a: Escalate(Pass(), to="lead", quorum=2, ttl=60))
    run = answer(rt, agent, rt.run(agent, A()), value={"n": 5})
    assert rt.pending()[0].holds_for is None and rt.pending()[0].memories == (memo,)
    assert answer(rt, agent, run, by=MEMBER).status is Status.DONE
    assert answer(rt, agent, rt.run(agent, A()), value={"n": 5}).status is Status.WAITING
    rt.revoke(memo.id, by=OWNER)
    assert rt.pending() == []


def test_a_correction_takes_the_same_standing_as_an_approval(rt):
    tell(rt)
    rt.run(gated(lambda habit, a: Escalate(Pass(), to="lead", quorum=2, not_speaker=True)), A())
    for by in (OWNER, Principal("roleless", Authority.OWNER)):
        with pytest.raises(AuthorityError):
            rt.decide(rt.pending()[0].id, by=by, approve=True, value={"n": 5})
    assert rt.decide(rt.pending()[0].id, by=OWNER, approve=False).state == "denied"


def test_erasing_a_corrector_takes_their_name_and_their_value(rt):
    run = rt.run(agent := paying(quorum=2), A())
    answer(rt, agent, run, by=MEMBER, value={"n": 5})
    [request] = rt.pending()
    rt.erase("member", by=OWNER)
    assert "member" not in repr(rt.request(request.id)) and rt.request(request.id).value is None
    assert rt.resume(agent, run.id).status is Status.STOPPED


class Resend(BaseModel):
    order: int


class Refund(BaseModel):
    order: int


class Plan(BaseModel):
    step: Resend | Refund


class ApprovedPlan(Approved):
    step: Resend | Refund


class Coy(BaseModel):
    to: str = Field(repr=False)
    fee: int = 5

    def __repr__(self):
        return "nothing to see"


USUAL = Refund(order=9)


def test_a_request_shows_every_class_field_and_default(rt):
    agent = Agent("a")

    @agent.goal(effect=True, confirm="lead")
    def act(
        plan: Plan, about: Value, coy: Coy, extra: Refund | None = USUAL, none: Resend | None = None
    ) -> Out:
        return Out()

    for step_class in (Resend, Refund):
        run = rt.run(agent, Plan(step=step_class(order=1)), B(), Coy(to="eve"))
        [request] = rt.pending(run_id=run.id)
        assert request.shown.splitlines() == [
            f"plan = Plan(step={step_class.__name__}(order=1))",
            "about = B(n=0, text='')",
            "coy = Coy(to='eve', fee=5)",
            "extra = Refund(order=9)",
            "none = None",
        ]
        assert request.value == {
            "plan": {"step": {"__class__": step_class.__name__, "order": 1}},
            "about": {"__class__": "B", "n": 0, "text": ""},
            "coy": {"to": "eve", "fee": 5},
            "extra": {"order": 9},
            "none": None,
        }


@pytest.mark.parametrize(
    ("step_given", "made"), [({"order": 2}, "Refund"), ({"__class__": "Resend", "order": 2}, "Resend")]
)
def test_a_correction_keeps_the_class_that_was_shown_unless_it_names_another(rt, step_given, made):
    agent = Agent("a")
    proposed = ApprovedPlan(step=Refund(order=1))
    agent.promotion(step("ask", Verdict[ApprovedPlan], lambda: Escalate(proposed, to="lead")))
    agent.goal(step("act", Out, lambda plan: Out(text=type(plan.step).__name__), plan=ApprovedPlan))
    run = rt.run(agent)
    assert rt.pending()[0].value == {"step": {"__class__": "Refund", "order": 1}}
    with pytest.raises(InputError, match="Name one of these"):
        answer(rt, agent, run, value={"step": {"__class__": "Pass", "order": 2}})
    assert answer(rt, agent, run, value={"step": step_given}).result.text == made


def test_a_request_says_that_its_yes_covers_later_runs_and_can_be_answered_for_one(rt):
    tell(rt, scope="acme")
    agent = gated(
        lambda habit, a: Escalate(
            Pass(), to="lead", reason=f"Refund {a.text}?", ttl=timedelta(days=30), quorum=2
        )
    )
    run = rt.run(agent, A(text="customer A"), scope="acme/shop")
    question = rt.pending()[0].question
    assert (
        question.startswith("Refund customer A?\n") and "later runs in acme for 30 days, whatever" in question
    )
    assert answer(rt, agent, answer(rt, agent, run, once=True), by=MEMBER).actions == ["shortcut", "finish"]
    assert rt.why(run.id).grants[0].expiry is None
    assert rt.run(agent, A(text="customer B"), scope="acme/shop").status is Status.WAITING


def test_a_standing_yes_covers_no_other_memory_rule_agent_or_terms(rt):
    def build(name="a", rule="rule", n=0, **terms):
        agent, verdict = Agent(name), Escalate(Pass(n=n), **{"to": "lead", "ttl": 60} | terms)
        agent.promotion(step(rule, Verdict[Pass], lambda habit: verdict, habit=Habit))
        return agent

    tell(rt, scope="acme")
    rt.run(build(), scope="acme/shop", goal=Pass)
    rt.decide(rt.pending()[0].id, by=MEMBER, approve=True)
    assert rt.run(build(), scope="acme/blog", goal=Pass).status is Status.DONE
    for change in (
        {"name": "b"},
        {"rule": "other"},
        {"n": 1},
        {"to": "cfo"},
        {"quorum": 2},
        {"not_speaker": True},
        {"ttl": None},
    ):
        assert rt.run(build(**change), scope="acme", goal=Pass).status is Status.WAITING, change
    tell(rt, Habit(statement="another"), scope="acme")
    assert rt.run(build(), scope="acme", goal=Pass).status is Status.WAITING


def test_a_standing_yes_with_no_memory_holds_in_its_runs_scope_alone(rt):
    answer(rt, agent := paying(ttl=60), rt.run(agent, A(), scope="acme"))
    assert [rt.run(agent, A(), scope=scope).status for scope in ("acme", "globex")] == [
        Status.DONE,
        Status.WAITING,
    ]


def test_an_answer_that_names_its_question_never_goes_to_the_next(rt):
    agent = Agent("a")
    agent.action(step("first", Wait[A], lambda: Wait("Send the mail?")))
    agent.goal(step("second", Wait[B], lambda a: Wait("Delete the account?"), a=A))
    run, [first] = rt.run(agent), rt.pending()
    other = rt.run(agent)
    with pytest.raises(InputError, match=first.id):
        rt.send(other.id, {"text": "yes"}, by=OWNER, request=first.id)
    rt.send(run.id, {"text": "yes"}, by=OWNER, request=first.id)
    rt.resume(agent, run.id)
    with pytest.raises(AlreadyDecided):
        rt.send(run.id, {"text": "yes"}, by=OWNER, request=first.id)
    assert len(rt.pending()) == 2


class Line(BaseModel):
    price: Decimal = Decimal(0)
    gift_wrap: bool = False


class Booking(BaseModel):
    model_config = ConfigDict(strict=True)

    day: date
    guests: int = 1
    note: str = ""


class Form(BaseModel):
    count: int = 0
    rate: float = 0
    lines: list[Line] = []
    by_name: dict[str, Decimal] = {}
    booking: Booking | None = None


def sent(rt, cls, text):
    agent = Agent("a")
    agent.goal(step("ask", Wait[cls], lambda: Wait("?")))
    run = rt.run(agent)
    rt.send(run.id, parse_json(text, "The answer"), by=OWNER)
    return rt.resume(agent, run.id).result


def test_an_answer_in_json_arrives_exactly(rt):
    assert sent(rt, Booking, '{"day": "2030-01-02", "unrelated": 1}').day == date(2030, 1, 2)
    form = sent(
        rt, Form, '{"lines": [{"price": 19.90}], "by_name": {"x": 0.12345678901234567890123}, "rate": 1.50}'
    )
    assert (str(form.lines[0].price), str(form.by_name["x"]), form.rate) == (
        "19.90",
        "0.12345678901234567890123",
        1.5,
    )


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('{"count": true}', "count is a number, not true"),
        ('{"rate": false}', "rate is a number"),
        ('{"cuont": 2}', "Did you mean 'count'"),
        ('{"Count": 2}', "Did you mean 'count'"),
        ('{"lines": [{"giftwrap": true}]}', "Form.lines has no field 'giftwrap'. Did you mean 'gift_wrap'"),
        ('{"booking": {"day": "2030-01-02", "guests": "2"}}', "valid integer"),
        ('{"count": 1, "count": 2}', "given twice"),
    ],
)
def test_an_answer_that_would_change_on_the_way_is_refused(rt, text, said):
    with pytest.raises(InputError, match=said):
        sent(rt, Form, text)
    assert len(rt.pending()) == 1


def test_why_does_not_take_an_erased_approver_for_a_rule(rt):
    run = rt.run(agent := paying(quorum=2), A())
    answer(rt, agent, answer(rt, agent, run), by=MEMBER)
    rt.revoke(rt.why(run.id).grants[0].id, by=OWNER)
    rt.erase("member", by=OWNER)
    assert "approved by owner, an erased person on 2030-01-01; now revoked" in str(rt.why(run.id))
