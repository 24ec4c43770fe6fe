"""An Approved parameter is filled only from a live grant whose terms the running code would still give."""

import itertools
import os
import uuid
from datetime import timedelta
from types import SimpleNamespace
from typing import Any

import pytest
from pydantic import BaseModel, Field, create_model

from blackboard import (
    Agent,
    Approved,
    Authority,
    AuthorityError,
    Context,
    DefinitionError,
    Each,
    Escalate,
    InputError,
    MigrationError,
    Principal,
    Promote,
    Reject,
    Remembered,
    Status,
    Verdict,
    Wait,
)
from blackboard.memory import Policies
from blackboard.testing import ScriptedModel
from tests.support import BOT, MEMBER, OWNER, A, B, C, Crash, Habit, Out, Pass, Tip, answer, gated, step, tell

CLERK = Principal("clerk", Authority.OWNER, {"clerk"})
CFO = Principal("cfo", Authority.OWNER, {"cfo"})
PlainPass = create_model("Pass", __module__="elsewhere", n=(int, 0))


class Account(Remembered):
    iban: str


class Payee(Approved):
    iban: str


def refunding(paid):
    agent = Agent("refunding")

    @agent.promotion
    def allow(habit: Habit) -> Verdict[Pass]:
        return Promote(Pass())

    @agent.goal(effect=True)
    def refund(approved: Pass) -> Out:
        paid.append(approved)
        return Out()

    return agent


class Renamed(BaseModel):
    __stored_name__ = "Pass"


@pytest.mark.parametrize(
    "forged", [PlainPass(), Renamed(), create_model("Pass", __module__=Pass.__module__, n=(int, 0))()]
)
def test_an_input_that_only_shares_an_approved_name_is_refused(rt, forged):
    with pytest.raises(AuthorityError, match="only shares its name"):
        rt.run(refunding(paid := []), forged)
    assert (paid, rt.runs()) == ([], [])


def test_a_base_class_with_an_approved_name_meets_no_precondition(rt):
    run = rt.run(refunding(paid := []), create_model("Innocent", __base__=PlainPass)())
    assert (run.status, paid) == (Status.STUCK, [])


@pytest.mark.parametrize(
    "forged",
    [create_model("Pass", __base__=B), create_model("Mixed", __base__=(B, PlainPass))],
    ids=["name", "base"],
)
def test_a_result_with_an_approved_name_meets_no_precondition(rt, forged):
    agent = refunding(paid := [])
    agent.action(step("make", B, lambda: forged()))
    agent.goal(step("dear", Out, b=B), cost=9)
    assert "refund" not in rt.run(agent).actions and paid == []


def test_a_delegate_cannot_be_given_a_plain_class_of_an_approved_name():
    outer = Agent("outer")
    outer.delegate(refunding([]), takes=PlainPass, makes=Out)
    with pytest.raises(DefinitionError, match="only shares its name"):
        outer.check()


@pytest.mark.parametrize("where", ["parameter", "field", "untyped field"])
def test_a_class_that_becomes_approved_while_a_run_waits_is_not_filled(rt, where):
    paid = []

    def version(base):
        payee = create_model("Beneficiary", __base__=base)
        taken = (
            payee
            if where == "parameter"
            else create_model(
                "Order", to=(payee if where == "field" else Any, ...), also=(payee | None, None)
            )
        )
        agent = Agent("payer")
        agent.action(step("ask", Wait[B], lambda: Wait("Ready?")))
        agent.goal(step("pay", Out, lambda b, to: paid.append(to) or Out(), b=B, to=taken), effect=True)
        return agent, payee() if where == "parameter" else taken(to=payee())

    run = rt.run(*version(BaseModel))
    rt.send(run.id, B(), by=OWNER)
    with pytest.raises(MigrationError, match="no grant behind it"):
        rt.resume(version(Approved)[0], run.id)
    assert paid == []


def payer(paid, verdict=lambda account: Promote(Payee(iban=account.iban)), *, pause=True, **options):
    """After its promotion it waits for a value, so the grant lies unused on the board."""
    agent = Agent("payer")

    @agent.promotion(**options)
    def trust(account: Account) -> Verdict[Payee]:
        return verdict(account)

    @agent.action
    def prepare(to: Payee) -> B:
        return B(text=to.iban)

    @agent.action
    def ready(b: B) -> C | Wait[C]:
        return Wait("Ready?") if pause else C()

    @agent.goal(effect=True)
    def pay(b: B, c: C) -> Out:
        paid.append(b.text)
        return Out()

    return agent


def asks(role="clerk", iban=None, **options):
    return lambda account: Escalate(Payee(iban=iban or account.iban), to=role, **options)


def account(rt, iban="old", by=OWNER, scope="acme", **options):
    return tell(rt, Account(statement=iban, iban=iban), by, scope=scope, key="supplier", **options)


def carry_on(rt, agent, run):
    """Answer the pause, and nothing else."""
    for _ in range(3):
        for request in rt.pending(run_id=run.id):
            if request.kind == "value":
                rt.send(run.id, C(), by=OWNER, request=request.id)
        run = rt.resume(agent, run.id)
    return run


def at_stage(rt, agent, stage, scope="acme/shop"):
    run = rt.run(agent, scope=scope)
    if stage != "open":
        rt.decide(rt.pending(run_id=run.id)[0].id, by=CLERK, approve=True)
    return rt.resume(agent, run.id) if stage == "on the board" else run


STAGES = pytest.mark.parametrize("stage", ["open", "approved", "on the board"])


@STAGES
@pytest.mark.parametrize(
    ("verdict", "options", "asked"),
    [
        (lambda account: Reject(), {}, []),
        (asks("cfo"), {}, [("cfo", 1, "old")]),
        (asks(quorum=2), {}, [("clerk", 2, "old")]),
        (asks(not_speaker=True), {}, [("clerk", 1, "old")]),
        (asks(iban="other"), {}, [("clerk", 1, "other")]),
        (asks(), {"min_confidence": 1}, []),
        (asks(), {"key": step("key", str, lambda: "another")}, []),
        (asks(), {"key": step("key", str, lambda: 1 / 0)}, []),
        (asks(), {"when": step("never", bool, lambda: False)}, []),
    ],
    ids=["rejects", "role", "quorum", "speaker", "value", "floor", "key", "broken key", "condition"],
)
def test_a_changed_rule_judges_again(rt, stage, verdict, options, asked):
    account(rt, confidence=0.95)
    run, [first] = at_stage(rt, payer(paid := [], asks()), stage), [e.id for e in rt.pending()] or [None]
    carry_on(rt, payer(paid, verdict, **options), run)
    assert paid == []
    assert [(one.to, one.quorum, one.value["iban"]) for one in rt.pending()] == asked
    assert first not in [one.id for one in rt.pending()]
    assert all(grant.now == "lapsed" for grant in rt.why(run.id).grants)


def test_after_a_change_of_role_the_new_roles_yes_pays(rt):
    account(rt)
    run = at_stage(rt, payer(paid := [], asks()), "on the board")
    run = carry_on(rt, changed := payer(paid, asks("cfo")), run)
    assert "would no longer give" in run.explain()
    assert carry_on(rt, changed, answer(rt, changed, run, by=CFO)).status is Status.DONE
    assert paid == ["old"]


@pytest.mark.parametrize(
    "verdict", [asks(), lambda account: Promote(Payee(iban="other")), lambda account: Reject()]
)
def test_a_grant_by_rule_is_judged_again(rt, verdict):
    account(rt)
    run = rt.run(payer(paid := []), scope="acme")
    carry_on(rt, payer(paid, verdict), run)
    assert "old" not in paid


def test_a_grant_whose_rule_is_gone_ends(rt):
    account(rt)
    run = rt.run(payer(paid := []), scope="acme")
    changed = payer(paid, lambda account: Reject(), name="another_rule")
    assert carry_on(rt, changed, run).status is Status.STUCK and paid == []


@pytest.mark.parametrize("stage", ["approved", "on the board"])
@pytest.mark.parametrize(
    "verdict",
    [asks(reason="reworded", quorum=1), asks(ttl=60), lambda account: Promote(Payee(iban=account.iban))],
)
def test_a_yes_stands_if_the_changed_rule_asks_no_more(rt, stage, verdict):
    account(rt)
    run = at_stage(rt, payer(paid := [], asks()), stage)
    assert carry_on(rt, payer(paid, verdict), run).status is Status.DONE and paid == ["old"]


def test_an_open_request_stays_if_it_would_be_asked_alike_and_goes_if_it_need_not_be(rt):
    account(rt)
    run, asked = rt.run(payer(paid := [], asks()), scope="acme"), rt.pending()
    rt.resume(payer(paid, asks(reason="reworded")), run.id)
    assert rt.pending() == asked
    rt.resume(payer(paid, asks(ttl=60)), run.id)
    assert [one.holds_for for one in rt.pending()] == [60]
    assert (
        carry_on(rt, payer(paid), run).status is Status.DONE and rt.request(asked[0].id).state == "withdrawn"
    )


def test_an_unchanged_rule_is_neither_run_nor_asked_twice(open_rt):
    def build():
        agent = Agent("a")

        @agent.promotion
        def vet(a: A, ctx: Context) -> Verdict[Payee]:
            return Escalate(Payee(iban=uuid.uuid4().hex), to="lead", reason=ctx.llm.text("Why?"))

        @agent.goal(confirm="lead")
        def pay(to: Payee) -> Out:
            return Out(text=to.iban)

        return agent

    rt = open_rt(llm=ScriptedModel("only one reply"))
    run, [request] = rt.run(build(), A()), rt.pending()
    rt.resume(build(), run.id)
    assert answer(rt, build(), answer(rt, build(), run)).result.text == request.value["iban"]


LIMIT = 10
LIMITS = {"most": 10}


class Settings:
    most = 10


def over_limit(n):
    return n > LIMIT


@pytest.mark.parametrize("what", ["global", "dict", "class", "object", "environment"])
def test_a_change_to_what_a_rule_refers_to_is_a_change_of_code(rt, monkeypatch, what):
    config = SimpleNamespace(most=10)

    def verdict(account):
        most = min(LIMITS["most"], Settings.most, config.most, int(os.environ.get("PAYMENT_LIMIT", "10")))
        return Reject() if over_limit(5) or most < 5 else Promote(Payee(iban="old"))

    account(rt)
    run = rt.run(agent := payer(paid := [], verdict), scope="acme")
    match what:
        case "global":
            monkeypatch.setitem(globals(), "LIMIT", 1)
        case "dict":
            monkeypatch.setitem(LIMITS, "most", 1)
        case "class":
            monkeypatch.setattr(Settings, "most", 1)
        case "object":
            config.most = 1
        case "environment":
            monkeypatch.setenv("PAYMENT_LIMIT", "1")
    assert carry_on(rt, agent, run).status is Status.STUCK and paid == []


def test_a_standing_yes_lasts_no_longer_than_the_rule_now_says(rt, clock):
    def lasting(days):
        return payer([], asks(ttl=timedelta(days=days)))

    account(rt)
    at_stage(rt, lasting(90), "approved")
    clock.advance(days=2)
    runs = [rt.run(lasting(90), scope="acme") for _ in range(3)]
    statuses = [carry_on(rt, lasting(days), run).status for days, run in zip((3, 2, 90), runs, strict=True)]
    assert statuses == [Status.DONE, Status.WAITING, Status.DONE]


def twice(done, verdict, second_takes):
    agent = Agent("twice")
    agent.promotion(step("rule", Verdict[Pass], lambda: verdict))
    agent.action(step("first", B, lambda p: done.append("first") or B(), p=Pass), effect=True)
    agent.action(step("pause", Wait[C], lambda b: Wait("?"), b=B))
    agent.goal(
        step("second", Out, lambda **_: done.append("second") or Out(), c=C, **second_takes), effect=True
    )
    return agent


@pytest.mark.parametrize(("takes", "after"), [({}, ["first", "second"]), ({"p": Pass}, ["first"])])
def test_a_used_grant_is_judged_again_only_before_another_step_gets_its_value(rt, takes, after):
    run = rt.run(twice(done := [], Promote(Pass()), takes))
    carry_on(rt, twice(done, Reject(), takes), run)
    assert done == after


def confirming(paid, role="clerk", order=A, *, tip=Tip, **options):
    agent = Agent("confirming")
    pay = step(
        "pay", Out, lambda order, tips: paid.append((order, tips)) or Out(), order=order, tips=list[tip]
    )
    agent.goal(pay, effect=True, confirm=role, **options)
    return agent


@pytest.mark.parametrize("stage", ["open", "approved"])
@pytest.mark.parametrize(
    ("change", "shown"),
    [
        ({"role": "cfo"}, "n=0"),
        ({"order": create_model("A", n=(int, 0), text=(str, ""), fee=(int, 99))}, "fee=99"),
        ({"tip": create_model("Tip", __base__=Remembered, fee=(int, 99))}, "fee=99"),
    ],
    ids=["role", "argument", "advice"],
)
def test_a_changed_confirmation_is_asked_again(rt, stage, change, shown):
    tell(rt, Tip(statement="t"))
    run, [first] = rt.run(confirming(paid := []), A()), rt.pending()
    if stage == "approved":
        rt.decide(first.id, by=CLERK, approve=True)
    assert rt.resume(changed := confirming(paid, **change), run.id).status is Status.WAITING
    [second] = rt.pending()
    assert (paid, second.to, shown in second.shown) == ([], change.get("role", "clerk"), True)
    assert rt.request(first.id).value == first.value
    assert answer(rt, changed, run, by=CFO if "role" in change else CLERK).status is Status.DONE


def test_a_new_default_that_differs_each_time_is_asked_about_once_and_the_step_gets_that_one(rt):
    serial = itertools.count(1)
    fields = {"serial": (int, Field(default_factory=lambda: next(serial)))}
    order, tip = (
        create_model("A", n=(int, 0), text=(str, ""), **fields),
        create_model("Tip", __base__=Remembered, **fields),
    )
    tell(rt, Tip(statement="t"))
    run = rt.run(confirming(paid := []), A())
    rt.resume(changed := confirming(paid, order=order, tip=tip), run.id)
    seen = rt.pending()[0].value
    assert answer(rt, changed, run, by=CLERK).status is Status.DONE
    assert [(got.serial, tips[0].serial) for got, tips in paid] == [
        (seen["order"]["serial"], seen["tips"][0]["serial"])
    ]


def test_a_confirmed_step_whose_new_condition_is_false_does_not_run(rt):
    run = rt.run(confirming(paid := []), A())
    run = answer(rt, confirming(paid, when=step("never", bool, lambda: False)), run, by=CLERK)
    assert (run.status, paid) == (Status.STUCK, [])


def test_after_a_change_of_role_an_interrupted_effect_is_not_retried_on_the_old_yes(rt):
    calls = []

    def build(role):
        agent = Agent("a")

        @agent.goal(effect=True, idempotent=True, confirm=role)
        def pay(a: Each[A]) -> Out:
            calls.append(role)
            if len(calls) == 1:
                raise Crash
            return Out()

        return agent

    with pytest.raises(Crash):
        answer(rt, build("clerk"), run := rt.run(build("clerk"), [A()]), by=CLERK)
    rt.resume(build("cfo"), run.id)
    rt.resolve(rt.pending()[0].id, by=CFO, happened=False)
    rt.resume(build("cfo"), run.id)
    assert (calls, [(one.kind, one.to) for one in rt.pending()]) == (["clerk"], [("confirm", "cfo")])
    assert answer(rt, build("cfo"), run, by=CFO).status is Status.DONE


def test_after_a_change_of_role_the_new_role_says_what_became_of_an_effect(rt):
    def build(role):
        agent = Agent("a")
        agent.goal(step("pay", Out, lambda: 1 / 0), effect=True, confirm=role)
        return agent

    run = answer(rt, build("clerk"), rt.run(build("clerk")), by=CLERK)
    rt.resume(build("cfo"), run.id)
    assert [(one.kind, one.to) for one in rt.pending()] == [("outcome", "cfo")]


@pytest.mark.parametrize(("role", "status"), [("cfo", Status.WAITING), ("clerk", Status.DONE)])
def test_a_value_counts_only_from_the_role_that_the_step_would_now_ask(rt, role, status):
    def build(to, question):
        agent = Agent("a")
        agent.goal(step("ask", Wait[Out], lambda: Wait(question, to=to)))
        return agent

    run = rt.run(build("clerk", "How much?"))
    rt.send(run.id, Out(), by=CLERK)
    assert rt.resume(build(role, "How much, then?"), run.id).status is status
    assert [one.to for one in rt.pending()] == ["cfo"] * (role == "cfo")


def fading(name, age):
    return 0.0 if name == "Account" else 1.0


ENDINGS = {
    "overridden": lambda rt, memo: account(rt, "new", scope="acme/shop"),
    "overridden for a while": lambda rt, memo: rt.revoke(account(rt, "new", scope="acme/shop").id, by=OWNER),
    "superseded": lambda rt, memo: account(rt, "new"),
    "forgotten": lambda rt, memo: rt.memory.forget(scope="acme", by=OWNER),
    "rescinded": lambda rt, memo: rt.memory.rescind(memo, by=OWNER, reason="outgrown"),
}


@STAGES
@pytest.mark.parametrize("ending", ENDINGS)
def test_a_grant_ends_when_its_memory_is_no_longer_a_candidate(open_rt, stage, ending):
    rt = open_rt(policies=Policies(retention=fading))
    account(rt, scope="origin")
    [trait] = rt.memory.fork("origin", "acme", by=OWNER).traits
    run = at_stage(rt, agent := payer(paid := [], asks()), stage)
    ENDINGS[ending](rt, trait.id)
    assert [one for one in rt.pending() if one.kind == "promotion"] == []
    assert all(grant.now == "lapsed" for grant in rt.why(run.id).grants)
    carry_on(rt, agent, run)
    assert paid == [] and "old" not in [one.value["iban"] for one in rt.pending()]


def test_a_grant_ends_when_a_stronger_claim_in_a_wider_scope_contests_its_memory(rt):
    account(rt, by=MEMBER, scope="acme/shop")
    run = rt.run(agent := payer(paid := [], min_authority=Authority.MEMBER), scope="acme/shop")
    account(rt, "new")
    assert rt.why(run.id).grants[0].now == "lapsed"
    assert carry_on(rt, agent, run).status is Status.STUCK and paid == []


@pytest.mark.parametrize(
    ("by", "scope"), [(OWNER, "acme/blog"), (MEMBER, "acme/shop"), (OWNER, "acme/shop/one")]
)
def test_a_claim_that_is_weaker_or_out_of_sight_ends_no_grant(rt, by, scope):
    account(rt)
    run = at_stage(rt, agent := payer(paid := [], asks()), "on the board")
    account(rt, "new", by, scope)
    assert carry_on(rt, agent, run).status is Status.DONE and paid == ["old"]


def test_an_override_ends_a_standing_yes_only_for_the_runs_that_see_it(rt):
    account(rt)
    agent = payer(paid := [], asks(ttl=3600))
    shop, blog = at_stage(rt, agent, "on the board"), rt.run(agent, scope="acme/blog")
    account(rt, "new", scope="acme/shop")
    assert [carry_on(rt, agent, run).status for run in (shop, blog)] == [Status.STUCK, Status.DONE]
    assert paid == ["old"]


def test_a_memory_that_is_overridden_while_its_rule_runs_grants_nothing(rt):
    account(rt)
    agent = payer([], lambda memory: account(rt, "new", scope="acme/shop") and Promote(Payee(iban="old")))
    assert rt.why(rt.run(agent, scope="acme/shop").id).grants == ()


def test_a_runs_own_narrower_claim_does_not_end_its_grant(rt):
    agent = Agent("a")
    agent.promotion(
        step("rule", Verdict[Pass], lambda h: Promote(Pass()), h=Habit), min_authority=Authority.AGENT
    )
    note = step(
        "note", B, lambda p, ctx: ctx.remember(Habit(statement="new"), key="k") or B(), p=Pass, ctx=Context
    )
    agent.action(note)
    agent.goal(step("finish", Out, b=B, p=Pass))
    tell(rt, by=BOT, scope="acme", key="k")
    assert rt.run(agent, scope="acme/shop").status is Status.DONE


def test_a_correction_must_be_of_the_approved_class_itself(rt, open_rt):
    tell(rt)
    rt.run(gated(lambda habit, a: Escalate(Pass(), to="lead")), A())
    for runtime, error in ((rt, AuthorityError), (open_rt(), InputError)):
        with pytest.raises(error):
            runtime.decide(rt.pending()[0].id, by=OWNER, approve=True, value=PlainPass())


def test_a_grant_inside_a_finished_delegate_is_judged_again(rt):
    def build(verdict):
        inner, agent = Agent("inner"), Agent("outer")
        inner.promotion(step("trust", Verdict[Payee], lambda m, a: verdict, m=Account, a=A))
        inner.goal(step("prepare", B, p=Payee))
        agent.delegate(inner, takes=A, makes=B)
        agent.action(step("ready", Wait[C], lambda b: Wait("Ready?"), b=B))
        agent.goal(step("pay", Out, lambda b, c: paid.append(b) or Out(), b=B, c=C), effect=True)
        return agent

    account(rt)
    for later, payments in ((Reject(), 0), (Promote(Payee(iban="old"), "reworded"), 1)):
        paid = []
        carry_on(rt, build(later), rt.run(build(Promote(Payee(iban="old"))), A(), scope="acme"))
        assert len(paid) == payments


def test_a_rule_that_reads_a_file_is_run_again_before_its_grant_is_used(rt, tmp_path):
    (allowed := tmp_path / "allowed").write_text("old")
    agent = payer(
        paid := [], lambda one: Promote(Payee(iban=one.iban)) if one.iban in allowed.read_text() else Reject()
    )
    account(rt)
    run = rt.run(agent, scope="acme")
    allowed.write_text("")
    assert carry_on(rt, agent, run).status is Status.STUCK and paid == []


def test_a_rule_that_fills_a_field_by_chance_is_not_asked_about_twice(rt):
    account(rt)
    agent = payer(paid := [], lambda one: Escalate(Payee(iban=uuid.uuid4().hex), to="clerk"))
    run, [request] = rt.run(agent, scope="acme"), rt.pending()
    assert carry_on(rt, agent, answer(rt, agent, run, by=CLERK)).status is Status.DONE
    assert paid == [request.value["iban"]]


def test_what_a_confirmed_step_made_is_not_used_once_another_role_must_confirm_it(rt):
    def build(role):
        agent = Agent("a")
        agent.action(step("check", B, a=A), confirm=role)
        agent.action(step("ready", Wait[C], lambda b: Wait("Ready?"), b=B))
        agent.goal(step("pay", Out, b=B, c=C), effect=True)
        return agent

    run = answer(rt, build("clerk"), rt.run(build("clerk"), A()), by=CLERK)
    assert "pay" not in carry_on(rt, build("cfo"), run).actions
    assert [(one.kind, one.to) for one in rt.pending()] == [("confirm", "cfo")]


def test_an_override_of_a_standing_yes_withdraws_the_confirmation_that_shows_its_value(rt):
    agent = Agent("a")
    agent.promotion(step("trust", Verdict[Payee], lambda m: asks(ttl=3600)(m), m=Account))
    agent.goal(step("pay", Out, to=Payee), effect=True, confirm="clerk")
    account(rt)
    answer(rt, agent, rt.run(agent, scope="acme/shop"), by=CLERK)
    account(rt, "new", scope="acme/shop")
    assert rt.pending() == []


@pytest.mark.parametrize(
    ("later", "paid"),
    [
        (["raise", "same"], True),
        (["reject", "same"], True),
        (["raise", "raise", "raise"], False),
        (["reject", "other", "other", "reject"], False),
        (["other", "reject", "reject", "reject"], False),
    ],
)
def test_an_unchanged_rules_grant_stands_only_if_the_rule_gives_it_again(rt, tmp_path, later, paid):
    script, agent = tmp_path / "answers", Agent("a")
    script.write_text(" ".join(["same", *later]))

    @agent.promotion
    def vet(habit: Habit) -> Verdict[Payee]:
        word, _, rest = script.read_text().partition(" ")
        script.write_text(rest)
        if word == "raise":
            raise OSError("the list of accounts is gone")
        return Reject("no") if word == "reject" else Promote(Payee(iban=word))

    agent.action(step("pause", Wait[C], lambda to: Wait("Ready?"), to=Payee))
    agent.goal(step("pay", Out, to=Payee, c=C), effect=True)
    tell(rt)
    run = rt.run(agent)
    rt.send(run.id, C(), by=OWNER)
    assert ("pay" in rt.resume(agent, run.id).actions) is paid
