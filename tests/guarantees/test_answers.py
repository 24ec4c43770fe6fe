"""What a yes and a no cover, standing yeses, corrections of calls, and the ledger."""

from datetime import timedelta

import pytest

from blackboard import (
    Agent,
    Allow,
    AllowAdvice,
    Authority,
    Context,
    Escalate,
    InputError,
    Loop,
    Message,
    Principal,
    Recall,
    Reject,
    Status,
)
from tests.guarantees.assistant import CUSTOMER, DANA, URL, Assistant, Note, Script, call
from tests.support import MEMBER, OWNER, STRANGER, A, Out, at_once, tell

BILLING = Principal("billing", Authority.MEMBER, {"billing"})


def large(cents: int) -> Allow | Reject | Escalate:
    if cents > 5000:
        return Reject("too much")
    return Allow() if cents <= 1000 else Escalate(to="billing", reason="It is large.")


def capped(cents: int, ctx: Context) -> Allow | Reject:
    return (
        Allow() if cents + sum(one.arguments["cents"] for one in ctx.calls) <= 100 else Reject("over the cap")
    )


class Shop(Assistant):
    def __init__(self, open_rt, *guards):
        self.agent = agent = Agent("shop", strict=True)
        self.model = Script()
        self.rt = open_rt(llm=self.model)
        self.done = []

        @agent.tool(effect=True, min_authority=Authority.UNTRUSTED)
        def refund(cents: int, address: str = "") -> None:
            self.done.append(cents)

        @agent.tool(effect=True, min_authority=Authority.UNTRUSTED)
        def voucher(cents: int) -> None:
            self.done.append("voucher")

        @agent.guard(voucher)
        def any_voucher() -> Allow:
            return Allow()

        for guard in guards:
            agent.guard(refund)(guard)

        @agent.goal(tools=[refund, voucher])
        def reply(message: Message, memory: Recall, notes: list[Note]) -> Loop[Message]:
            return Loop([*memory.messages(), message])

    def refund(self, cents, *more, **options):
        return self.say("A refund, please", call("refund", cents=cents), *more, **{"by": CUSTOMER} | options)

    def answer(self, run, approve=True, by=BILLING, **options):
        return super().answer(run, approve, by, **options)


@pytest.fixture
def shop(open_rt):
    return Shop(open_rt, large)


def test_a_call_that_was_denied_is_refused_for_the_rest_of_the_run(shop):
    run = shop.answer(shop.refund(3000, call("refund", cents=3000)), False, reason="Too late")
    assert run.status is Status.DONE
    assert "said no to this same call: 'Too late'" in shop.last_result()


@pytest.mark.parametrize("way_round", [call("refund", cents=1000), call("voucher", cents=3000)])
def test_after_a_no_the_runs_other_effects_ask_the_same_role_and_show_it(shop, way_round):
    request = shop.asked(shop.answer(shop.refund(3000, way_round), False, reason="Too late"))
    assert request.to == "billing"
    assert "billing said no to refund" in request.question
    assert "Too late" in request.question


def test_a_no_follows_that_tool_through_its_thread_until_the_role_says_yes(shop):
    shop.answer(shop.refund(3000), False)
    assert shop.say("A voucher?", call("voucher", cents=1), by=CUSTOMER).status is Status.DONE
    assert shop.refund(10, thread="another").status is Status.DONE
    shop.answer(shop.refund(20))
    assert shop.refund(30).status is Status.DONE


def test_a_no_counts_before_its_run_is_resumed(shop):
    shop.rt.decide(shop.asked(shop.refund(3000)).id, by=BILLING, approve=False)
    assert shop.refund(10).status is Status.WAITING


def test_a_call_equal_to_one_that_waits_opens_no_second_request(shop):
    first = shop.refund(3000)
    assert shop.refund(3000).status is Status.DONE
    assert shop.asked(first).id in shop.last_result()
    assert len(shop.rt.pending()) == 1


def test_a_second_guards_new_reason_asks_again(open_rt):
    suspected = []

    def fraud() -> Allow | Escalate:
        return Escalate(to="billing", reason="Suspected fraud.") if suspected else Allow()

    shop = Shop(open_rt, large, fraud)
    run = shop.refund(3000)
    suspected.append(True)
    assert "Suspected fraud" in shop.asked(shop.answer(run)).question
    assert shop.done == []


def test_a_tool_gets_the_advice_that_its_approver_was_shown(open_rt):
    agent = Agent("a")
    sent = []

    @agent.tool(effect=True)
    def post(notes: AllowAdvice[list[Note]]) -> None:
        sent.extend(note.statement for note in notes)

    @agent.guard(post)
    def ask() -> Escalate:
        return Escalate(to="lead")

    @agent.goal(tools=[post])
    def work(a: A) -> Loop[Message]:
        return Loop("go")

    rt = open_rt(llm=(model := Script()))
    model.left = [call("post")]
    tell(rt, Note(statement="Shown"))
    run = rt.run(agent, A())
    assert "Shown" in rt.decide(rt.pending()[0].id, by=OWNER, approve=True).shown
    tell(rt, Note(statement="Added"), STRANGER)
    rt.resume(agent, run.id)
    assert sent == ["Shown"]


def test_a_corrected_call_is_performed_and_the_model_is_told(shop):
    run = shop.say("Refund", call("refund", cents=3000, address="Elm"), by=CUSTOMER)
    assert shop.answer(run, value={"cents": 2000}).status is Status.DONE
    assert shop.done == [2000]
    assert 'changed its arguments: {"cents":2000}' in shop.last_result()
    assert shop.rt.replay(shop.agent, run.id).same


def test_the_guards_judge_a_corrected_call(shop):
    shop.answer(shop.refund(3000), value={"cents": 9000})
    assert shop.done == []
    assert "too much" in shop.last_result()


@pytest.mark.parametrize("value", [{"cents": "many"}, {"euros": 1}])
def test_a_correction_that_does_not_fit_leaves_the_request_open(shop, value):
    run = shop.refund(3000)
    with pytest.raises(InputError):
        shop.answer(run, value=value)
    assert shop.asked(run).state == "open"


def test_a_correction_of_an_action_changes_only_the_fields_that_it_names(rt):
    agent = Agent("a")

    @agent.goal(effect=True, confirm="lead")
    def pay(a: A) -> Out:
        return Out(n=a.n, text=a.text)

    run = rt.run(agent, A(n=50, text="rent"))
    rt.decide(rt.pending()[0].id, by=OWNER, approve=True, value={"n": 40})
    assert rt.resume(agent, run.id).result == Out(n=40, text="rent")


def offering(cents: int) -> Escalate:
    return Escalate(
        to="billing", covers="small refunds" if cents < 100 else "large refunds", ttl=timedelta(days=1)
    )


def test_a_standing_yes_answers_the_same_offer_in_its_scope(open_rt):
    shop = Shop(open_rt, offering)
    run = shop.refund(1)
    assert shop.asked(run).always == "small refunds for 1 day"
    shop.answer(run, always=True)
    assert shop.refund(2, thread="another").status is Status.DONE
    assert shop.refund(200, thread="a third").status is Status.WAITING
    assert shop.refund(2, scope="elsewhere").status is Status.WAITING


@pytest.mark.parametrize("how", ["never given", "revoked", "expired", "the guard changed"])
def test_what_ends_a_standing_yes(open_rt, clock, how):
    shop = Shop(open_rt, offering)
    shop.answer(shop.refund(1), always=how != "never given")
    if how == "revoked":
        [yes] = shop.rt.standing()
        assert (yes.step, yes.covers, yes.approvers) == ("refund", "small refunds", ("billing",))
        shop.rt.revoke(yes.id, by=BILLING)
    elif how == "expired":
        clock.advance(days=2)
    elif how == "the guard changed":

        def changed(cents: int) -> Escalate:
            return Escalate(to="billing", covers="small refunds", ttl=timedelta(days=1))

        changed.__name__ = "offering"
        shop = Shop(open_rt, changed)
    assert shop.refund(2).status is Status.WAITING


def test_always_is_refused_where_it_was_not_offered(shop):
    with pytest.raises(InputError, match="covers="):
        shop.answer(shop.refund(3000), always=True)


def test_a_floors_standing_yes_covers_that_tool_and_those_results_in_its_thread(bot):
    fetch = call("fetch", url=URL)
    bot.answer(bot.say("Pay", fetch, call("pay", account="DE01")), always=True)
    assert (
        bot.say("Pay", call("fetch", url="https://other.example"), call("pay", account="DE02")).status
        is Status.DONE
    )
    assert bot.say("Edit", call("edit", path="a")).status is Status.WAITING
    assert bot.say("Pay", fetch, call("pay", account="DE03"), thread="another").status is Status.WAITING
    tell(bot.rt, Note(statement="A tip"), STRANGER)
    assert bot.say("Pay", call("pay", account="DE04")).status is Status.WAITING


def test_a_customers_standing_yes_does_not_cover_another_persons_runs(bot):
    bot.answer(
        bot.say("Pay", call("fetch", url=URL), call("pay", account="DE01"), by=MEMBER), by=MEMBER, always=True
    )
    assert bot.say("Pay", call("pay", account="DE02"), by=MEMBER).status is Status.DONE
    assert bot.say("Pay", call("pay", account="DE03"), by=DANA).status is Status.WAITING


def test_erasing_a_bystander_leaves_the_cap(open_rt):
    shop = Shop(open_rt, capped)
    tell(shop.rt, Note(statement="Be kind"), MEMBER)
    shop.refund(100)
    shop.rt.erase("member", by=OWNER)
    shop.refund(100)
    assert shop.done == [100]
    assert "over the cap" in shop.last_result()


def test_after_the_requester_is_erased_a_guard_that_counts_calls_asks(open_rt):
    shop = Shop(open_rt, capped)
    shop.refund(100)
    shop.rt.erase("customer", by=OWNER)
    assert "some of those were erased" in shop.asked(shop.refund(100)).question


def test_what_a_guard_quotes_from_the_ledger_is_erased_with_its_speaker(open_rt):
    def one_address(ctx: Context) -> Allow | Reject:
        return Reject(f"it went to {ctx.calls[0].arguments['address']}") if ctx.calls else Allow()

    shop = Shop(open_rt, one_address)
    shop.say("Refund", call("refund", cents=1, address="1 Elm Street"), by=CUSTOMER)
    run = shop.refund(1, by=STRANGER)
    assert "Elm Street" in shop.last_result()
    shop.rt.erase("customer", by=OWNER)
    left = [shop.rt.get_run(run.id).steps, shop.rt.memory.everything(), str(shop.rt.why(run.id))]
    assert "Elm Street" not in repr(left)


def test_two_turns_at_once_do_not_pass_a_cap_together(open_rt):
    shops = [Shop(open_rt, capped) for _ in range(4)]
    at_once(*(lambda shop=shop: shop.refund(100) for shop in shops))
    assert [cents for shop in shops for cents in shop.done] == [100]


def test_a_correction_does_not_hide_a_new_reason(open_rt):
    def watchful(cents: int, address: str) -> Escalate:
        return Escalate(
            to="billing", reason="It is on the fraud list." if address else f"It is {cents} cents."
        )

    shop = Shop(open_rt, watchful)
    assert shop.answer(shop.refund(3000), value={"cents": 2900}).status is Status.DONE
    assert "fraud list" in shop.asked(shop.answer(shop.refund(3000), value={"address": "Elm"})).question


def test_a_no_outlasts_its_run_even_if_that_never_heard_it(shop, clock):
    run = shop.refund(3000)
    shop.rt.decide(shop.asked(run).id, by=BILLING, approve=False)
    shop.rt.cancel(run.id)
    clock.advance(days=2)
    shop.rt.prune(timedelta(days=1), by=OWNER)
    assert shop.refund(10).status is Status.WAITING


def test_a_no_that_a_yes_has_settled_does_not_come_back_when_its_run_is_resumed(shop):
    denied = shop.refund(3000)
    shop.rt.decide(shop.asked(denied).id, by=BILLING, approve=False)
    shop.answer(shop.refund(20))
    shop.rt.resume(shop.agent, denied.id)
    assert shop.refund(30).status is Status.DONE


def test_a_strangers_no_holds_up_only_their_own_runs(bot):
    bot.answer(
        bot.say("Pay", call("fetch", url=URL), call("pay", account="DE01"), by=STRANGER), False, by=STRANGER
    )
    assert "said no" not in bot.asked(bot.say("Pay", call("pay", account="DE02"), by=MEMBER)).question
