"""`confirm=` is a guard that escalates, and means the same on an action, a fan-out and a tool."""

import pytest
from pydantic import BaseModel

from blackboard import (
    Agent,
    All,
    Allow,
    Context,
    DefinitionError,
    Each,
    Escalate,
    Loop,
    Message,
    Reject,
    Remembered,
    Runtime,
    Status,
)
from blackboard._runtime import host_of
from blackboard.store import grants
from blackboard.testing import ScriptedModel
from tests.support import MEMBER, OWNER, A, B, Out, answer, step


class Bill(BaseModel):
    cents: int


class Paid(BaseModel):
    cents: int


def payer(kind, verdict, paid, confirm="lead"):
    """Pays through an action, a fan-out or a tool, whose guard gives `verdict(cents)`."""
    agent = Agent("payer")
    if kind == "tool":

        @agent.tool(effect=True, confirm=confirm)
        def pay(bill: Bill) -> str:
            paid.append(bill.cents)
            return "Paid."

        @agent.goal(tools=[pay])
        def chat() -> Loop[Message]:
            return Loop("Pay it")

    else:
        taken = Each[Bill] if kind == "fan-out" else Bill

        @agent.goal(effect=True, confirm=confirm)
        def pay(bill: taken) -> Paid:
            paid.append(bill.cents)
            return Paid(cents=bill.cents)

    @agent.guard(pay)
    def check(bill: Bill) -> Allow | Reject | Escalate:
        return verdict(bill.cents)

    return agent


@pytest.fixture
def rt(open_rt):
    return open_rt(llm=ScriptedModel(ScriptedModel.call("pay", bill={"cents": 5}), "Done."))


def start(rt, agent, kind):
    return rt.run(agent, [Bill(cents=5)] if kind == "fan-out" else Bill(cents=5))


every_kind = pytest.mark.parametrize("kind", ["action", "fan-out", "tool"])


@every_kind
def test_nobody_is_asked_about_a_call_that_a_guard_rejects(rt, kind):
    run = start(rt, payer(kind, lambda cents: Reject("never"), paid := []), kind)
    assert run.status is not Status.WAITING
    assert (rt.pending(), paid) == ([], [])
    assert "never" in str(rt.why(run.id))


@every_kind
def test_a_guard_that_escalates_to_the_confirming_role_asks_once(rt, kind):
    agent = payer(kind, lambda cents: Escalate(to="lead", reason="It is large."), paid := [])
    run = start(rt, agent, kind)
    assert "It is large." in rt.pending()[0].question
    assert answer(rt, agent, run).status is Status.DONE
    assert paid == [5]


@every_kind
def test_the_one_request_has_the_stricter_terms(rt, kind):
    agent = payer(kind, lambda cents: Escalate(to="lead", quorum=2), paid := [])
    run = start(rt, agent, kind)
    assert answer(rt, agent, run, by=OWNER).status is Status.WAITING
    assert answer(rt, agent, run, by=MEMBER).status is Status.DONE
    assert paid == [5]


@every_kind
def test_another_role_is_asked_too(rt, kind):
    agent = payer(kind, lambda cents: Escalate(to="legal"), paid := [])
    assert answer(rt, agent, start(rt, agent, kind)).status is Status.WAITING
    assert ([one.to for one in rt.pending()], paid) == (["legal"], [])


@every_kind
def test_a_guard_that_rejects_once_the_yes_is_given_outweighs_it(rt, kind):
    run = start(rt, payer(kind, lambda cents: Allow(), paid := []), kind)
    answer(rt, payer(kind, lambda cents: Reject("no longer"), paid), run)
    assert (rt.pending(), paid) == ([], [])


@every_kind
def test_a_no_stands_even_if_the_code_no_longer_asks(rt, kind):
    run = start(rt, payer(kind, lambda cents: Allow(), paid := []), kind)
    answer(rt, payer(kind, lambda cents: Allow(), paid, confirm=None), run, approve=False)
    assert paid == []


@every_kind
@pytest.mark.parametrize(
    "today",
    [Escalate(to="intern"), Escalate(to="legal"), Escalate(to="legal", quorum=2, not_speaker=True), Allow()],
)
def test_a_backtest_tells_when_other_people_would_be_asked(rt, kind, today):
    then = payer(kind, lambda cents: Escalate(to="legal", quorum=2), [])
    answer(rt, then, start(rt, then, kind))
    assert (rt.backtest(then).altered, rt.backtest(then).changed) == ([], [])
    found = rt.backtest(payer(kind, lambda cents: today, []))
    assert len(found.altered + found.changed) == 1


@every_kind
def test_a_backtest_tells_when_confirm_changes_or_goes(rt, kind):
    def agent(confirm):
        return payer(kind, lambda cents: Allow(), [], confirm)

    answer(rt, agent("lead"), start(rt, agent("lead"), kind))
    [altered] = rt.backtest(agent("intern")).altered
    assert altered.reason_after == "it would ask 1 of intern, not 1 of lead"
    assert [(one.before, one.after) for one in rt.backtest(agent(None)).changed] == [("escalated", "granted")]


BILLS = [Bill(cents=cents) for cents in (1, 200, 300)]


def test_a_list_is_not_confirmed_if_a_guard_rejects_a_later_item(rt):
    run = rt.run(payer("fan-out", lambda cents: Reject("big") if cents > 250 else Allow(), paid := []), BILLS)
    assert run.status is not Status.WAITING
    assert (rt.pending(), paid) == ([], [])


def test_one_yes_to_a_list_answers_what_it_showed_about_each_item(rt):
    agent = payer(
        "fan-out", lambda cents: Escalate(to="lead", reason="Big.") if cents > 9 else Allow(), paid := []
    )
    run = rt.run(agent, BILLS)
    assert "Item 2, 3: Big." in rt.pending()[0].question
    assert answer(rt, agent, run).status is Status.DONE
    assert paid == [1, 200, 300]


def test_a_reason_that_the_list_did_not_show_asks_again():
    agent, paid, seen = Agent("payer"), [], []

    @agent.action(effect=True, confirm="lead")
    def pay(bill: Each[Bill]) -> Paid:
        paid.append(bill.cents)
        return Paid(cents=bill.cents)

    @agent.guard(pay)
    def total(bill: Bill, ctx: Context) -> Allow | Escalate:
        seen.append([call.arguments["bill"]["cents"] for call in ctx.calls])
        return Escalate(to="lead") if sum(seen[-1]) > 100 else Allow()

    @agent.goal
    def close(all_paid: All[Paid]) -> Message:
        return Message.assistant("Done")

    with Runtime() as rt:
        run = answer(rt, agent, rt.run(agent, BILLS))
        assert (run.status, paid, seen[-1]) == (Status.WAITING, [1, 200], [1, 200])
        assert answer(rt, agent, run).status is Status.DONE


def test_tools_whose_names_a_model_cannot_tell_apart_are_refused():
    agent = Agent("orders")

    @agent.tool(name="orders.get")
    def by_dot() -> str: ...

    @agent.tool
    def orders_get() -> str: ...

    @agent.goal(tools=[by_dot, orders_get])
    def chat() -> Loop[Message]:
        return Loop("Look")

    with pytest.raises(DefinitionError, match=r"orders\.get and orders_get have one name"):
        agent.check()


def test_a_tool_that_a_loop_adds_cannot_hide_behind_a_declared_one(rt):
    agent = Agent("orders")

    @agent.tool(name="look.up")
    def declared() -> str: ...

    def look_up() -> str: ...

    @agent.goal(tools=[declared])
    def chat() -> Loop[Message]:
        return Loop("Look", tools=[look_up])

    assert "have one name" in str(rt.run(agent).error)


@every_kind
def test_a_yes_does_not_cover_a_reason_that_a_guard_gives_only_afterwards(rt, kind):
    paid = []
    verdicts = [Allow()]
    agent = payer(kind, lambda cents: verdicts[-1], paid)
    run = start(rt, agent, kind)
    verdicts.append(Escalate(to="lead", reason="The account was flagged."))
    run = answer(rt, agent, run)
    assert paid == []
    assert "flagged" in rt.pending()[0].question
    answer(rt, agent, run)
    assert paid == [5]


def test_a_reason_that_differs_only_in_the_time_of_day_is_no_new_reason(rt):
    paid = []
    times = iter(range(10, 60))
    agent = payer("action", lambda cents: Escalate(to="lead", reason=f"It is 23:{next(times)}."), paid)
    answer(rt, agent, start(rt, agent, "action"))
    assert paid == [5]


def test_a_reason_that_a_model_words_afresh_is_no_new_reason(open_rt):
    agent = Agent("payer")

    @agent.goal(effect=True)
    def pay(bill: Bill) -> Paid:
        return Paid(cents=bill.cents)

    @agent.guard(pay)
    def check(ctx: Context) -> Escalate:
        return Escalate(to="lead", reason=ctx.llm.text("Why ask?"))

    rt = open_rt(llm=ScriptedModel("It is large.", "That is a lot."))
    assert answer(rt, agent, rt.run(agent, Bill(cents=5))).status is Status.DONE


def test_unchanged_code_backtests_the_same_where_a_list_yes_covered_its_items(rt):
    agent = payer("fan-out", lambda cents: Escalate(to="lead", reason="It is large."), [])
    answer(rt, agent, start(rt, agent, "fan-out"))
    assert rt.backtest(agent).changed == []


def test_revoking_a_yes_to_an_action_stops_its_run(rt):
    paid = []
    agent = payer("action", lambda cents: Allow(), paid)
    run = start(rt, agent, "action")
    rt.decide(rt.pending()[0].id, by=MEMBER, approve=True)
    with host_of(rt).db.read() as tx:
        [yes] = grants.of_runs(tx, [run.id])
    rt.revoke(yes, by=OWNER)
    assert rt.resume(agent, run.id).status is Status.STOPPED
    assert paid == []


class Tip(Remembered): ...


def with_a_second_route(**options):
    agent = Agent("payer")

    @agent.goal(effect=True, confirm="lead", **options)
    def pay(bill: Bill, tips: list[Tip]) -> Paid:
        return Paid(cents=bill.cents)

    @agent.goal(effect=True, cost=5)
    def send_voucher(bill: Bill) -> Paid:
        return Paid(cents=bill.cents)

    return agent


def test_a_no_counts_even_if_changed_code_would_not_have_asked(rt):
    def is_large(bill: Bill) -> bool:
        return bill.cents > 100

    run = rt.run(with_a_second_route(), Bill(cents=5))
    run = answer(rt, with_a_second_route(when=is_large), run, approve=False)
    assert (run.status, run.actions) == (Status.STOPPED, [])


def test_an_unchanged_condition_that_turns_false_does_not_discard_a_yes(rt):
    office = {"open": True}

    def is_open(bill: Bill) -> bool:
        return office["open"]

    agent = with_a_second_route(when=is_open)
    run = rt.run(agent, Bill(cents=5))
    office["open"] = False
    assert answer(rt, agent, run).actions == ["pay"]


@pytest.mark.parametrize("each", [False, True])
def test_confirm_can_set_a_quorum_and_a_deadline(rt, clock, each):
    agent = Agent("payer")
    asks = Escalate(to="lead", quorum=2, timeout=60, reason="It is a payment.")
    agent.action(step("pay", B, a=Each[A] if each else A), effect=True, confirm=asks)
    agent.goal(step("end", Out, b=All[B] if each else B))
    agreed, late = (rt.run(agent, [A()] if each else A()) for _ in range(2))
    [request] = rt.pending(run_id=agreed.id)
    assert (request.quorum, request.reason, (request.deadline - clock()).seconds) == (
        2,
        "It is a payment.",
        60,
    )
    assert answer(rt, agent, agreed, by=MEMBER).status is Status.WAITING
    assert answer(rt, agent, agreed, by=OWNER).status is Status.DONE
    clock.advance(seconds=60)
    assert rt.resume(agent, late.id).actions == []
    assert rt.pending() == []


def test_confirm_offers_no_standing_yes():
    agent = Agent("payer")
    agent.goal(step("pay", Out, a=A), effect=True, confirm=Escalate(to="lead", covers="any payment"))
    with pytest.raises(DefinitionError, match="offer a standing yes"):
        agent.check()
