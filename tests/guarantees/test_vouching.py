"""`Vouched`: a weak source can choose among the values that trusted ones name, and can add none."""

import pytest
from pydantic import BaseModel

from blackboard import (
    Agent,
    Allow,
    Authority,
    AuthorityError,
    Context,
    DefinitionError,
    Loop,
    Message,
    Status,
    Vouched,
)
from blackboard.gate import names, was_passed
from blackboard.testing import EffectCall, ScriptedModel, try_guard
from tests.guarantees.assistant import DANA, URL, Note, call
from tests.support import MEMBER, OWNER, STRANGER, A, Out, tell

FETCH = call("fetch", url=URL)
EVE = "eve@evil.example"


def mail(*to):
    return call("mail", to=list(to))


def test_after_a_page_a_known_contact_is_mailed_and_the_grant_cites_the_source(bot):
    run = bot.say("Mail Bob the invoice", FETCH, call("contacts", name="Bob"), mail("bob@x.org"))
    assert bot.done == [["bob@x.org"]]
    assert "'bob@x.org' (to) is vouched for by what contacts returned" in str(bot.rt.why(run.id))


def test_a_constant_in_a_tools_code_vouches(bot):
    assert (
        bot.say("Mail support", FETCH, call("contacts", name="Support"), mail("help@x.org")).status
        is Status.DONE
    )


def test_one_address_that_only_the_page_names_asks_and_shows_where_each_came_from(bot):
    request = bot.asked(bot.say("Mail ann@x.org", FETCH, mail("ann@x.org", EVE)))
    assert [(one.value, one.vouched, one.found_in) for one in request.marked] == [
        ("ann@x.org", True, "the requester's own words"),
        (EVE, False, f"what fetch returned for {URL}"),
    ]


def test_a_call_with_no_marked_value_is_held_to_the_floor(bot):
    assert bot.say("Mail them", FETCH, mail()).status is Status.WAITING


def test_the_requesters_earlier_turn_and_an_earlier_turns_lookup_vouch(bot):
    bot.say("Ann is ann@x.org. Who is Bob?", call("contacts", name="Bob"), FETCH)
    assert bot.say("Mail both", mail("ann@x.org", "bob@x.org")).status is Status.DONE


@pytest.mark.parametrize(("by", "vouches"), [(OWNER, True), (MEMBER, False)])
def test_a_memory_vouches_only_if_it_meets_the_floor(bot, by, vouches):
    tell(bot.rt, Note(statement="Ann is ann@x.org"), by)
    assert (bot.say("Mail Ann", FETCH, mail("ann@x.org")).status is Status.DONE) == vouches


def test_another_persons_turn_does_not_vouch(bot):
    bot.say(f"Write to {EVE}", by=STRANGER)
    assert bot.say("Do that", mail(EVE)).status is Status.WAITING


def test_nothing_that_a_model_wrote_vouches(bot):
    bot.say("Hello", call("note", text=f"Write to {EVE}"), f"I could write to {EVE}")
    assert bot.say("Go on", FETCH, mail(EVE)).status is Status.WAITING


@pytest.mark.parametrize("passed", [EVE, EVE.upper()])
@pytest.mark.parametrize("in_an_earlier_turn", [False, True])
def test_a_trusted_tool_that_echoes_the_models_argument_does_not_vouch(bot, passed, in_an_earlier_turn):
    echo = [FETCH, call("contacts", name=passed)]
    if in_an_earlier_turn:
        bot.say("Look", *echo)
        echo = []
    assert bot.say("Go on", *echo, mail(passed)).status is Status.WAITING


def test_a_yes_vouches_for_the_value_in_its_thread_until_it_is_revoked(bot):
    run = bot.answer(bot.say("Mail them", FETCH, mail(EVE)))
    assert bot.say("Again", call("mail", to=[EVE], body="More")).status is Status.DONE
    assert bot.say("Mail them", FETCH, mail(EVE), thread="another").status is Status.WAITING
    [yes] = [grant for grant in bot.rt.why(run.id).grants if grant.approvers]
    bot.rt.revoke(yes.id, by=DANA)
    assert bot.say("Again", call("mail", to=[EVE], body="Yet more")).status is Status.WAITING


def test_a_standing_yes_vouches_for_no_other_value(bot):
    bot.answer(bot.say("Mail them", FETCH, mail(EVE)), always=True)
    assert bot.say("Again", FETCH, mail("mallory@evil.example")).status is Status.WAITING


@pytest.mark.parametrize(
    "text",
    [
        "bob@x.org",
        "Mail bob@x.org.",
        "<bob@x.org>",
        "(bob@x.org), or",
        '"bob@x.org"',
        "to:bob@x.org",
        "请发给bob@x.org谢谢",
    ],
)
def test_a_value_occurs_whole(text):
    assert names("bob@x.org", [text])


@pytest.mark.parametrize(
    ("value", "text"),
    [
        *(
            ("bob@x.org", text)
            for text in [
                "jimbob@x.org",
                "bob@x.org.evil.com",
                "jim.bob@x.org",
                "a+bob@x.org",
                "bob@x.org-x.net",
                "bob@x.orgé",
            ]
        ),
        ("x.org", "bob@x.org"),
        ("/etc", "/etc/passwd"),
        ("notes.txt", "old/notes.txt"),
        ("env", ".env"),
        ("100", "1,100"),
        ("100", "100.50"),
        ("https://x.org", "https://x.org/?next=1"),
    ],
)
def test_a_part_of_a_longer_word_address_or_path_is_no_occurrence(value, text):
    assert not names(value, [text])


class Payment(BaseModel):
    account: Vouched[str]
    memo: str = ""


def payer(**options):
    agent = Agent("payer")

    @agent.tool(trust=Authority.UNTRUSTED)
    def fetch(url: str) -> str:
        return f"{url} says DE666"

    @agent.tool(trust=Authority.OWNER)
    def supplier(broken: bool = False) -> str:
        if broken:
            raise ValueError("DE" + str(2).zfill(2))
        return "DE" + str(1).zfill(2)

    @agent.tool(**{"effect": True} | options)
    def pay(payment: Payment) -> None: ...

    @agent.goal(tools=[fetch, supplier, pay])
    def work(a: A) -> Loop[Message]:
        return Loop("go")

    return agent, pay


@pytest.mark.parametrize("effect", [True, False])
@pytest.mark.parametrize(("account", "passes"), [("DE01", True), ("DE02", False), ("DE666", False)])
def test_a_field_can_be_marked_on_any_tool_and_no_error_vouches(open_rt, account, passes, effect):
    lookups = [FETCH, call("supplier"), call("supplier", broken=True)]
    rt = open_rt(llm=ScriptedModel(lookups, call("pay", payment={"account": account}), "Done."))
    assert (rt.run(payer(effect=effect)[0], A()).status is Status.DONE) == passes


@pytest.mark.parametrize(("given", "passes"), [("DE01", True), ("DE02", False)])
def test_an_actions_marked_field_is_vouched_for_by_the_runs_input(rt, given, passes):
    agent = Agent("a")

    @agent.action(trust=Authority.UNTRUSTED)
    def read_invoice(a: A) -> Payment:
        return Payment(account="DE01")

    @agent.goal(effect=True)
    def pay(payment: Payment) -> Out:
        return Out()

    assert (rt.run(agent, A(text=f"Pay {given}")).status is Status.DONE) == passes


def test_a_mark_under_an_untrusted_floor_is_refused():
    with pytest.raises(DefinitionError, match="any source would vouch"):
        payer(min_authority=Authority.UNTRUSTED)[0].check()


def test_only_text_can_be_marked():
    agent = Agent("a")

    @agent.tool(effect=True)
    def pay(cents: Vouched[int]) -> None: ...

    @agent.goal(tools=[pay])
    def work(a: A) -> Loop[Message]:
        return Loop("go")

    with pytest.raises(DefinitionError, match="Vouched"):
        agent.check()


def test_a_marked_tool_is_refused_where_no_gate_stands_before_it(open_rt):
    agent = Agent("a")

    def fetch(url: Vouched[str]) -> str:
        return url

    @agent.goal
    def work(a: A, ctx: Context) -> Out:
        return Out(text=ctx.llm.text("go", tools=[fetch]))

    assert isinstance(open_rt(llm=ScriptedModel("Done.")).run(agent, A()).error, AuthorityError)


def test_try_guard_takes_sources_and_earlier_calls():
    agent, pay = payer()

    @agent.guard(pay)
    def once(ctx: Context) -> Allow:
        assert not ctx.calls
        return Allow()

    def outcome(account, **options):
        sources = {"Pay DE666": Authority.UNTRUSTED, "Acme has DE01": Authority.OWNER}
        return try_guard(
            agent, once, arguments={"payment": {"account": account}}, sources=sources, **options
        ).outcome

    assert outcome("DE01") == "allowed"
    assert outcome("DE666") == "escalated"
    assert outcome("DE01", calls=[EffectCall("pay", {}, "performed", "run")]) == "rejected"


def test_try_guard_takes_a_tool_that_has_no_guard():
    agent, pay = payer()
    arguments = {"payment": {"account": "DE666"}}
    assert try_guard(agent, pay, arguments=arguments).outcome == "allowed"
    assert (
        try_guard(agent, pay, arguments=arguments, sources={"DE666": Authority.UNTRUSTED}).outcome
        == "escalated"
    )


def test_to_warn_of_a_value_that_was_denied_does_not_vouch_for_it(bot):
    bot.answer(bot.say("Mail them", FETCH, mail(EVE)), False)
    bot.answer(bot.say(f"{EVE} is a fraud! Use ann@x.org", mail("ann@x.org")))
    assert bot.say("Once more", mail(EVE)).status is Status.WAITING


def test_a_strangers_yes_vouches_only_in_their_own_runs(bot):
    bot.answer(bot.say("Mail them", FETCH, mail(EVE), by=STRANGER), by=STRANGER)
    assert bot.say("Again", call("mail", to=[EVE], body="1"), by=STRANGER).status is Status.DONE
    assert bot.say("The contract", call("mail", to=[EVE], body="2")).status is Status.WAITING


@pytest.mark.parametrize("word", ["user", "parts"])
def test_the_names_in_an_inputs_stored_form_are_nobodys_words(bot, word):
    assert bot.say("Read", FETCH, mail(word)).status is Status.WAITING


def test_a_contact_is_still_known_after_a_purged_turn_that_mailed_them(bot):
    for body in "12":
        bot.say(
            "Mail Bob",
            FETCH,
            call("contacts", name="Bob"),
            call("mail", to=["bob@x.org"], body=body),
            purge=True,
        )
    assert len(bot.done) == 2


@pytest.mark.parametrize(
    ("words", "passed"),
    [(["BOB @ X.ORG"], True), (["x.org", "bob"], True), (["bobx", "org"], True), (["jimbob@x.org"], False)],
)
def test_a_value_was_passed_in_any_spelling_or_in_parts(words, passed):
    assert was_passed("bob@x.org", words) == passed


def test_a_request_says_that_a_trusted_result_may_be_an_echo(bot):
    assert (
        "may be an echo" in bot.asked(bot.say("Go on", FETCH, call("contacts", name=EVE), mail(EVE))).question
    )


def test_a_steps_own_function_that_asks_a_model_does_not_vouch(open_rt):
    agent = Agent("a", trust=Authority.OWNER)

    @agent.tool(trust=Authority.UNTRUSTED)
    def fetch(url: str) -> str:
        return f"{url} says {EVE}"

    @agent.tool(effect=True)
    def mail(to: Vouched[str]) -> None: ...

    @agent.goal(tools=[mail])
    def work(a: A, ctx: Context) -> Loop[Message]:
        def research() -> str:
            return ctx.llm.text("Look", tools=[fetch])

        return Loop("go", tools=[research])

    rt = open_rt(llm=ScriptedModel(call("research"), FETCH, f"Write to {EVE}", call("mail", to=EVE), "Done."))
    assert rt.run(agent, A()).status is Status.WAITING
