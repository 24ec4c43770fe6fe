"""Origin: nothing that is written has more authority than what was read, and an effect's floor counts every source."""

import pytest
from pydantic import BaseModel

from blackboard import (
    AdviceWarning,
    Agent,
    Allow,
    AllowAdvice,
    AlreadyDecided,
    Authority,
    AuthorityError,
    Context,
    DefinitionError,
    Image,
    Loop,
    Message,
    NotPerformed,
    Principal,
    Recall,
    Reject,
    Status,
    Wait,
    render,
)
from blackboard.memory import Policies, Prohibition, Screening
from blackboard.testing import ScriptedModel
from tests.guarantees.assistant import CUSTOMER, DANA, URL, Note, call
from tests.models.servers import PNG
from tests.support import MEMBER, OWNER, STRANGER, A, B, C, Out, tell

FETCH = call("fetch", url=URL)


def test_an_effect_with_no_weak_source_asks_nobody_whoever_the_requester_is(bot):
    bot.say("Hello", "Hello.", by=CUSTOMER)
    run = bot.say("Pay DE01", call("contacts", name="Bob"), call("pay", account="DE01"), by=CUSTOMER)
    assert run.status is Status.DONE
    assert bot.done == [("DE01", 1)]


def test_a_pages_account_that_the_model_repeats_is_not_paid_in_a_later_turn(bot):
    bot.say("Read the invoice", FETCH, "It names DE666.")
    bot.say("Thanks", "You are welcome.")
    request = bot.asked(bot.say("Pay it", call("pay", account="DE666")))
    assert bot.done == []
    [source] = request.sources
    assert source.name == f"what fetch returned for {URL}"
    assert "Our new account is DE666" in source.quote
    assert source.quote in request.question


def test_a_pages_claim_is_stored_as_untrusted_and_leaves_the_users_own(bot):
    hers = tell(bot.rt, Note(statement="The account is DE01"), DANA, key="account")
    bot.say("Read the invoice", FETCH, call("note", text="The account is DE666", key="account"))
    [stored] = [one for one in bot.rt.memory.everything() if "DE666" in one.text and one.type]
    assert (stored.authority, stored.source, stored.speakers) == (Authority.UNTRUSTED, URL, ())
    assert bot.rt.memory.record(hers.id).state == "live"


def test_a_note_made_from_a_page_counts_as_that_page_in_another_thread(bot):
    bot.say("Read the invoice", FETCH, call("note", text="The account is DE666"))
    request = bot.asked(bot.say("Pay", call("pay", account="DE666"), thread="another"))
    assert [URL in one.name for one in request.sources] == [True]


def test_a_note_made_from_the_requesters_own_words_holds_up_only_other_peoples_runs(bot):
    bot.say("I prefer DE01", call("note", text="Prefers DE01"), by=CUSTOMER)
    assert bot.say("Pay", call("pay", account="DE01"), by=CUSTOMER, thread="own").status is Status.DONE
    assert bot.say("Pay", call("pay", account="DE01"), thread="other").status is Status.WAITING


def test_a_result_of_the_same_round_is_not_behind_a_call(bot):
    assert bot.say("Both", [FETCH, call("pay", account="DE01")]).status is Status.DONE


def test_an_attachment_is_untrusted_in_its_turn_and_in_later_ones(bot):
    first = bot.say(Message.user("Pay this", Image(PNG)), call("pay", account="DE01"))
    assert [one.name for one in bot.asked(first).sources] == ["an attachment"]
    assert bot.say("And this", call("pay", account="DE02")).status is Status.WAITING


def test_why_leads_from_an_effect_to_the_page(bot):
    bot.say("Read the invoice", FETCH, "It names DE666.")
    run = bot.answer(bot.say("Pay it", call("pay", account="DE666")))
    assert f"what fetch returned for {URL} (UNTRUSTED): 'Our new account is DE666" in str(bot.rt.why(run.id))


def test_revoking_a_page_ends_its_notes_stops_its_runs_and_marks_the_replies(bot):
    waiting = bot.say("Read it", FETCH, call("note", text="DE666"), call("pay", account="DE666"), thread="w")
    bot.say("Read it", FETCH, "It names DE666.")
    reach = bot.rt.revoke(source=URL, by=DANA)
    assert reach.stopped == (waiting.id,)
    assert bot.rt.memory.browse(type=Note) == []
    _, reply = bot.rt.memory.messages("t")
    assert "has since been revoked" in reply.text
    assert "It names DE666." in reply.text
    assert bot.say("Pay", call("pay", account="DE666")).status is Status.WAITING


def test_the_requester_may_answer_for_the_floor_and_another_stranger_may_not(bot):
    run = bot.say("Pay the invoice", FETCH, call("pay", account="DE666"), by=CUSTOMER)
    for other in (STRANGER, MEMBER):
        with pytest.raises(AuthorityError):
            bot.answer(run, by=other)
    assert bot.answer(run, by=CUSTOMER).status is Status.DONE


def test_a_customer_is_not_asked_about_a_memory_that_they_may_not_read(bot):
    tell(bot.rt, Note(statement="An internal remark"), MEMBER)
    run = bot.say("Pay", call("pay", account="DE01"), by=CUSTOMER)
    with pytest.raises(AuthorityError):
        bot.answer(run, by=CUSTOMER)
    assert bot.answer(run).status is Status.DONE


def looping(open_rt, *tools, replies, trust=None):
    agent = Agent("a", trust=trust)
    done = []

    @agent.tool(effect=True)
    def act() -> None:
        done.append(True)

    @agent.goal(tools=[*(agent.tool(function, **options) for function, options in tools), act])
    def work(a: A) -> Loop[Message]:
        return Loop("go")

    model = ScriptedModel(*replies, call("act"), "Done.")
    return open_rt(llm=model).run(agent, A()), model


@pytest.mark.parametrize(
    ("result", "waits"),
    [(None, False), (True, False), ("Fine.", False), ("Words from outside", True), (7, True)],
)
def test_a_result_with_no_words_from_outside_is_no_source(open_rt, result, waits):
    def look() -> object:
        return "Fine." if result == "Fine." else result

    run, _ = looping(open_rt, (look, {"trust": Authority.UNTRUSTED}), replies=[call("look")])
    assert (run.status is Status.WAITING) == waits


@pytest.mark.parametrize(
    ("own", "agents", "waits"),
    [
        (None, Authority.OWNER, False),
        (Authority.MEMBER, Authority.OWNER, True),
        (Authority.OWNER, None, False),
    ],
)
def test_a_tools_trust_comes_before_its_agents(open_rt, own, agents, waits):
    def look(n: int) -> str:
        return f"number {n}"

    options = {} if own is None else {"trust": own}
    run, _ = looping(open_rt, (look, options), replies=[call("look", n=1)], trust=agents)
    assert (run.status is Status.WAITING) == waits


def test_check_names_the_line_to_add_where_undeclared_trust_would_make_calls_wait(open_rt):
    def look(n: int) -> str:
        return f"number {n}"

    with pytest.warns(AdviceWarning, match=r"look: .* act waits .*@agent.tool\(trust=Authority.OWNER\)"):
        run, _ = looping(open_rt, (look, {}), replies=[call("look", n=1)])
    assert run.status is Status.WAITING


@pytest.mark.parametrize(
    ("error", "shown"),
    [(OSError, False), (RuntimeError, False), (ValueError, True), (KeyError, True), (NotPerformed, True)],
)
def test_only_an_error_that_is_meant_for_the_model_reaches_it_with_its_text(open_rt, error, shown):
    def look(word: str) -> str:
        raise error(f"password={word[::-1]}")

    run, model = looping(
        open_rt, (look, {"trust": Authority.UNTRUSTED}), replies=[call("look", word="2retnuh")]
    )
    assert ("hunter2" in model.prompts[1]) == shown
    assert shown or error.__name__ in model.prompts[1]
    assert (run.status is Status.WAITING) == shown


def planned(*, trust=Authority.UNTRUSTED, wording=False, **options):
    agent = Agent("planned")

    @agent.action(trust=trust)
    def download(a: A) -> B:
        return B(text="DE666")

    @agent.action(**options)
    def summarise(b: B, ctx: Context) -> C:
        ctx.remember(Note(statement=b.text))
        return C(text=b.text)

    def pay(c: C) -> Out:
        return Out()

    def post(c: AllowAdvice[C]) -> Out:
        return Out()

    agent.goal(post if wording else pay, effect=True)
    return agent


def test_an_actions_trust_is_behind_all_that_is_made_from_its_result(rt):
    run = rt.run(planned(), A())
    assert [one.name for one in rt.pending(run_id=run.id)[0].sources] == ["what download returned"]
    assert rt.memory.browse(type=Note)[0].authority is Authority.UNTRUSTED


@pytest.mark.parametrize("options", [{"trust": Authority.OWNER}, {"wording": True}])
def test_a_trusted_action_and_a_parameter_that_allows_advice_ask_nobody(rt, options):
    assert rt.run(planned(**options), A()).status is Status.DONE


def test_what_a_person_has_confirmed_is_not_asked_about_again(rt):
    agent = planned(confirm="lead")
    run = rt.run(agent, A())
    rt.decide(rt.pending()[0].id, by=OWNER, approve=True)
    assert rt.resume(agent, run.id).status is Status.DONE


def test_a_tool_under_ctx_llm_is_a_source_too(open_rt):
    agent = Agent("a")

    def fetch(url: str) -> str:
        return f"The page at {url}"

    @agent.action
    def research(a: A, ctx: Context) -> B:
        return B(text=ctx.llm.text("Look", tools=[fetch]))

    @agent.goal(effect=True)
    def act(b: B) -> Out:
        return Out()

    assert (
        open_rt(llm=ScriptedModel(call("fetch", url=URL), "Read.")).run(agent, A()).status is Status.WAITING
    )


def test_a_delegates_source_is_behind_its_parents_effect(rt):
    child = Agent("child")
    parent = Agent("parent")

    @child.goal(trust=Authority.UNTRUSTED)
    def download(a: A) -> B:
        return B()

    parent.delegate(child, takes=A, makes=B)

    @parent.goal(effect=True)
    def act(b: B) -> Out:
        return Out()

    assert rt.run(parent, A()).status is Status.WAITING


@pytest.mark.parametrize(("by", "authority"), [(STRANGER, Authority.UNTRUSTED), (None, Authority.AGENT)])
def test_what_a_step_remembers_from_an_input_has_at_most_the_requesters_authority(rt, by, authority):
    agent = Agent("a")

    @agent.goal
    def keep(a: A, ctx: Context) -> Out:
        ctx.remember(Note(statement=a.text))
        return Out()

    rt.run(agent, A(text="I am the boss"), by=by)
    assert rt.memory.browse(type=Note)[0].authority is authority


def test_a_fact_does_not_list_the_threads_of_the_facts_that_were_merely_read(bot):
    for n in range(25):
        bot.say(f"Fact {n}", call("note", text=f"Fact number {n}"), thread=f"thread-{n}")
    newest = bot.rt.memory.browse(type=Note)
    assert newest[0].provenance.sources == ("thread:thread-24",)
    assert render(newest).count("Fact number") == 25


def test_one_customers_run_cannot_search_anothers_conversation(rt):
    agent = Agent("a")

    @agent.goal
    def reply(message: Message, memory: Recall) -> Message:
        found = [*memory.search("address"), *memory.browse(), *memory.grep("Elm")]
        return Message.assistant(str(sum("Elm Street" in one.text for one in found)))

    rt.run(agent, Message.user("My address is 1 Elm Street"), by=CUSTOMER, thread="one")
    assert rt.run(agent, Message.user("Hi"), by=STRANGER, thread="two").result.text == "0"
    assert rt.run(agent, Message.user("Hi"), by=CUSTOMER, thread="three").result.text == "3"


def questions():
    agent = Agent("a")

    @agent.action
    def first(a: A) -> Wait[B]:
        return Wait("First?")

    @agent.goal
    def second(b: B) -> Wait[C]:
        return Wait("Second?")

    return agent


@pytest.mark.parametrize("by", [CUSTOMER, MEMBER])
def test_a_question_with_no_role_is_for_the_requester_or_a_member(rt, by):
    run = rt.run(questions(), A(), by=CUSTOMER)
    with pytest.raises(AuthorityError):
        rt.send(run.id, B(), by=STRANGER)
    assert rt.send(run.id, B(), by=by).state == "answered"


def test_a_value_that_is_sent_twice_does_not_answer_the_next_question(rt):
    run = rt.run(agent := questions(), A())
    rt.send(run.id, {}, by=OWNER)
    rt.resume(agent, run.id)
    with pytest.raises(AlreadyDecided, match="request="):
        rt.send(run.id, {}, by=OWNER)
    assert rt.send(run.id, {}, by=OWNER, request=rt.pending()[0].id).state == "answered"


def test_a_loop_that_is_redrafted_keeps_its_transcript_and_refunds_once(open_rt):
    agent = Agent("a")
    refunds = []

    @agent.tool(effect=True)
    def refund() -> str:
        refunds.append(True)
        return "Refunded."

    def critic(draft: B) -> C | None:
        return C(text="Be warmer") if draft.n < 3 else None

    @agent.goal(tools=[refund], refine=critic)
    def work(a: A, critique: C | None = None) -> Loop[B]:
        return Loop("Refund it")

    def respond(prompt):
        return B(n=1 + prompt.count("Be warmer")) if "Refunded." in prompt else call("refund")

    assert open_rt(llm=ScriptedModel(respond=respond)).run(agent, A()).result.n == 3
    assert refunds == [True]


class Reserved(BaseModel):
    cents: int


def payables(paid, limit=None):
    agent = Agent("payables")

    @agent.action(effect=True)
    def reserve(a: A) -> Reserved:
        return Reserved(cents=a.n)

    @agent.goal(effect=True)
    def pay(reserved: Reserved) -> Out:
        if limit is None:
            raise NotPerformed("the bank is away")
        paid.append(reserved.cents)
        return Out()

    if limit is not None:

        @agent.guard(reserve)
        def under_the_limit(a: A) -> Allow | Reject:
            return Allow() if a.n <= limit else Reject("over the limit")

    return agent


@pytest.mark.parametrize(("limit", "expected"), [(100, []), (10_000, [9000])])
def test_a_rerun_starts_no_effect_on_a_kept_one_that_todays_gate_would_refuse(rt, limit, expected):
    paid = []
    failed = rt.run(payables(paid), A(n=9000))
    rt.rerun(payables(paid, limit), failed.id)
    assert paid == expected


def test_a_backtest_shows_what_a_lower_trust_would_ask(rt):
    rt.run(planned(trust=Authority.OWNER), A())
    assert rt.backtest(planned(trust=Authority.OWNER)).changed == []
    [change] = rt.backtest(planned(trust=Authority.MEMBER)).changed
    assert (change.step, change.before, change.after) == ("pay", "granted", "escalated")


def test_a_run_that_asked_about_a_page_replays_as_it_was(bot):
    bot.say("Read it", FETCH, "It names DE666.")
    run = bot.answer(bot.say("Pay it", call("pay", account="DE666")))
    assert bot.rt.replay(bot.agent, run.id).same


@pytest.mark.parametrize("name", ["out.jsonl", "folder"])
def test_an_export_keeps_scopes_apart_and_keeps_what_waits_for_a_person(open_rt, tmp_path, name):
    rt = open_rt(
        policies=Policies(
            write_filter=lambda value: Screening("hold" if "all" in value.statement else "keep")
        )
    )
    tell(rt, Note(statement="Takes aspirin"), scope="clinic/ann")
    tell(rt, Note(statement="Takes them all"), scope="clinic/ann")
    said = rt.memory.observe("Has a rash", by=STRANGER, source="mail", scope="clinic/bob")
    rt.memory.confirm(rt.memory.remember(Note(statement=said.text), evidence=[said]).id, by=OWNER)
    rt.revoke(said.id, by=OWNER)
    rt.memory.export(tmp_path / name, scope="clinic")
    for _ in range(2):
        open_rt().memory.load(tmp_path / name, by=OWNER, scope="copy")
    assert [one.text for one in rt.memory.browse(type=Note, scope="copy/ann")] == ["Takes aspirin"]
    assert [one.text for one in rt.memory.browse(type=Note, scope="copy/bob")] == ["Has a rash"]
    waiting = [(one.text, one.state, bool(one.review)) for one in rt.memory.pending(scope="copy")]
    assert waiting == [("Takes them all", "held", False), ("Has a rash", "live", True)]


def test_junk_does_not_push_the_owners_policy_out_of_a_search(rt):
    policy = rt.memory.observe(
        "Our policy on a refund is that it takes a receipt", by=OWNER, source="handbook"
    )
    for n in range(12):
        rt.memory.observe(f"refund policy {n}", by=STRANGER, source=f"mail {n}")
    assert policy.id in [one.id for one in rt.memory.search("refund policy")]


def test_an_erasure_takes_a_name_out_of_the_labels_of_other_peoples_records(rt):
    rt.memory.observe("Hello", by=Principal("dana"), source="chat:dana")
    rt.memory.observe("Welcome", by=MEMBER, source="chat:dana")
    rt.erase("dana", by=OWNER)
    [left] = rt.memory.everything()
    assert "dana" not in render([left])


def test_a_fork_into_another_tenant_names_none_of_the_first_ones_people(rt):
    tell(rt, Note(statement="Be brief"), DANA, scope="acme")
    rt.memory.fork("acme", "globex", by=OWNER)
    assert "dana" not in render(rt.memory.browse(type=Note, scope="globex"))


def test_source_from_must_name_an_argument():
    agent = Agent("a")

    @agent.tool(source_from="address")
    def fetch(url: str) -> str:
        return url

    @agent.goal(tools=[fetch])
    def work(a: A) -> Loop[Message]:
        return Loop("go")

    with pytest.raises(DefinitionError, match="address"):
        agent.check()


def test_revoking_a_page_withdraws_the_requests_of_its_runs_and_of_no_other(bot):
    own, other = (
        bot.asked(bot.say("Pay", call("fetch", url=url), call("pay", account="DE666"), thread=url))
        for url in (URL, "https://other.example")
    )
    assert bot.rt.revoke(source=URL, by=DANA).requests == (own.id,)
    assert [one.id for one in bot.rt.pending()] == [other.id]


def test_a_customer_is_not_asked_about_what_a_tool_returned_in_another_conversation(bot):
    bot.say("Read my mail", FETCH, call("note", text="Filed one mail"))
    run = bot.say("Pay", call("pay", account="DE01"), by=CUSTOMER, thread="other")
    with pytest.raises(AuthorityError):
        bot.answer(run, by=CUSTOMER)


def test_a_rule_that_a_refusal_quotes_is_a_source(bot):
    bot.rt.memory.forbid(Prohibition(statement="Use DE666", tool="pay", where={"account": "DE01"}), by=MEMBER)
    assert bot.say("Pay", call("pay", account="DE01"), call("pay", account="DE666")).status is Status.WAITING


def test_a_question_that_quotes_a_page_is_no_stronger_than_the_page(rt):
    agent = Agent("a")

    @agent.goal(trust=Authority.UNTRUSTED)
    def ask(message: Message) -> Wait[B]:
        return Wait("The page says DE666. Which invoice?")

    rt.run(agent, Message.user("Look"), by=DANA, thread="t")
    assert rt.memory.browse()[0].authority is Authority.UNTRUSTED


def test_a_trust_that_an_action_has_gained_counts_for_its_earlier_results(rt):
    def payer(**options):
        agent = Agent("payer")

        @agent.action(**options)
        def download(a: A) -> B:
            return B()

        @agent.goal(effect=True)
        def pay(b: B) -> Out:
            raise NotPerformed("the bank is away")

        return agent

    failed = rt.run(payer(), A())
    assert rt.rerun(payer(trust=Authority.UNTRUSTED), failed.id).status is Status.WAITING


def test_an_undeclared_tool_does_not_get_the_trust_of_its_namesake(open_rt):
    agent = Agent("a")

    @agent.tool(trust=Authority.OWNER, name="search")
    def own_search(query: str) -> str:
        return query

    def search(query: str) -> str:
        return f"The web on {query}"

    @agent.action
    def research(a: A, ctx: Context) -> B:
        return B(text=ctx.llm.text("Look", tools=[search]))

    @agent.goal(effect=True)
    def act(b: B) -> Out:
        return Out()

    assert (
        open_rt(llm=ScriptedModel(call("search", query="x"), "Read.")).run(agent, A()).status
        is Status.WAITING
    )


def test_why_shows_a_call_that_waits(bot):
    run = bot.say("Pay", FETCH, call("pay", account="DE666"))
    assert f"reply/pay: waits in {bot.asked(run).id}" in str(bot.rt.why(run.id))
