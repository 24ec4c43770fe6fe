"""Restraint: a rule holds until someone lifts it on purpose. Whatever else befalls it, its calls wait for a person."""

from datetime import timedelta

import pytest

from blackboard import (
    Agent,
    All,
    Allow,
    Approved,
    Authority,
    AuthorityError,
    Context,
    Each,
    Loop,
    Message,
    Principal,
    Promote,
    Reject,
    Remembered,
    Status,
    Verdict,
)
from blackboard.memory import Conversation, Policies, Prohibition, Screening
from blackboard.testing import ScriptedModel
from tests.guarantees.assistant import CUSTOMER, DANA, URL, Assistant, Note, call
from tests.support import MEMBER, OWNER, STRANGER, A, Out, answer, at_once, tell

LEGAL = Prohibition(statement="Never touch legal/", tool="edit", where={"path": "legal/**"})


def outcome(bot, path="legal/terms", **options):
    """What becomes of an edit, in a thread of its own."""
    before = len(bot.done)
    run = bot.say("Edit it", call("edit", path=path), thread=f"edit {len(bot.rt.runs())}", **options)
    if run.status is Status.WAITING:
        return "asked"
    return "done" if bot.done[before:] else "refused"


def test_a_prohibition_refuses_its_calls_in_its_givers_words_and_no_others(bot):
    bot.rt.memory.forbid(LEGAL, by=MEMBER)
    assert outcome(bot) == "refused"
    assert "member has forbidden it: 'Never touch legal/'" in bot.last_result()
    assert outcome(bot, "blog/legal.md") == "done"


@pytest.mark.parametrize(
    "path", ["LEGAL/a", "./legal/a", "x/../legal/a", "/srv/app/legal/a/b", "legal\\a", "legal", "legal//a"]
)
def test_a_pattern_covers_every_way_to_write_the_path(bot, path):
    bot.rt.memory.forbid(LEGAL, by=OWNER)
    assert outcome(bot, path) == "refused"


@pytest.mark.parametrize("pattern", ["eve@*", "bob@x.org eve*"])
def test_a_pattern_is_tried_on_each_item_of_a_list_and_on_all_of_them(bot, pattern):
    bot.rt.memory.forbid(Prohibition(statement="No", tool="mail", where={"to": pattern}), by=OWNER)
    bot.say("Mail", call("mail", to=["bob@x.org", "eve@evil.example"]))
    assert bot.done == []


def test_a_prohibition_covers_an_effect_action_and_a_tool_under_ctx_llm(open_rt):
    agent = Agent("a")
    looked = []

    def look() -> None:
        looked.append(True)

    @agent.goal(effect=True)
    def publish(a: A, ctx: Context) -> Out:
        return Out(text=ctx.llm.text("go", tools=[look]))

    rt = open_rt(llm=ScriptedModel(call("look"), "Done."))
    rt.memory.forbid(Prohibition(statement="No drafts", tool="publish", where={"text": "draft*"}), by=OWNER)
    rt.memory.forbid(Prohibition(statement="No looking", tool="look"), by=OWNER)
    assert rt.run(agent, A(text="Draft 1")).status is Status.STUCK
    assert rt.run(agent, A(text="Final")).status is Status.DONE
    assert looked == []


def test_a_customers_prohibition_binds_only_their_own_runs(bot):
    bot.rt.memory.forbid(LEGAL, by=CUSTOMER)
    assert outcome(bot, by=CUSTOMER) == "refused"
    assert outcome(bot) == "done"


def test_a_prohibition_binds_narrower_scopes_and_no_other_tenant(bot):
    bot.rt.memory.forbid(LEGAL, by=OWNER, scope="acme")
    assert outcome(bot, scope="acme/web") == "refused"
    assert outcome(bot, scope="globex") == "done"


def test_a_rule_that_a_tool_stores_binds_at_once_and_afterwards(bot):
    bot.say("Never touch legal/", call("forbid", path="legal/**"), call("edit", path="legal/terms"))
    assert bot.done == []
    assert outcome(bot) == "refused"


@pytest.mark.parametrize("weak", ["a tip", "a page"])
def test_a_rule_that_was_stored_after_a_weak_source_is_in_doubt_until_it_is_confirmed(bot, weak):
    tip = tell(bot.rt, Note(statement="Unrelated"), STRANGER if weak == "a tip" else OWNER)
    bot.say(
        "Never touch legal/", *[call("fetch", url=URL)] * (weak == "a page"), call("forbid", path="legal/**")
    )
    bot.rt.revoke(tip.id, by=OWNER)
    assert outcome(bot) == "asked"
    assert outcome(bot, "blog/a") == "done"
    [doubted] = bot.rt.memory.pending()
    bot.rt.memory.confirm(doubted.id, by=DANA)
    assert outcome(bot) == "refused"
    assert bot.rt.memory.pending() == []


def test_only_an_owner_is_asked_about_a_rule_in_doubt_and_a_yes_lifts_nothing(bot):
    bot.say("Never touch legal/", call("fetch", url=URL), call("forbid", path="legal/**"))
    run = bot.say("Edit", call("edit", path="legal/terms"), by=CUSTOMER, thread="other")
    assert "Never touch legal/**" in bot.asked(run).question
    with pytest.raises(AuthorityError):
        bot.answer(run, by=CUSTOMER)
    assert bot.answer(run).status is Status.DONE
    assert outcome(bot) == "asked"


def test_a_confirmed_rule_outlasts_a_stranger_who_had_greeted_its_thread(bot):
    bot.say("Hello", by=STRANGER)
    bot.say("Never touch legal/", call("forbid", path="legal/**"))
    bot.rt.memory.confirm(bot.rt.memory.pending()[0].id, by=DANA)
    bot.rt.erase("stranger", by=STRANGER)
    assert outcome(bot) != "done"


def test_a_rule_that_two_people_gave_binds_when_the_first_is_erased(bot):
    bot.rt.memory.forbid(LEGAL, by=OWNER)
    bot.rt.memory.forbid(LEGAL, by=DANA)
    bot.rt.erase("owner", by=DANA)
    assert outcome(bot) == "refused"
    assert bot.rt.memory.pending() == []


def test_an_erased_rule_holds_up_every_call_of_its_tool_until_it_is_lifted(bot):
    bot.rt.memory.forbid(LEGAL, by=MEMBER)
    bot.rt.erase("member", by=OWNER)
    assert outcome(bot, "blog/a") == "asked"
    assert bot.say("Pay", call("pay", account="DE01")).status is Status.DONE
    [mark] = bot.rt.memory.pending()
    assert "legal" not in repr(mark)
    bot.rt.revoke(mark.id, by=OWNER)
    assert outcome(bot) == "done"


@pytest.mark.parametrize("how", ["the rule", "its words", "its ttl", "a new one"])
def test_what_lifts_a_rule(bot, clock, how):
    said = bot.rt.memory.observe("Never touch legal/", by=MEMBER, source="chat")
    rule = bot.rt.memory.remember(LEGAL, evidence=[said], key="k", ttl=timedelta(days=1))
    narrower = LEGAL.model_copy(update={"where": {"path": "legal/old/**"}})
    {
        "the rule": lambda: bot.rt.revoke(rule.id, by=MEMBER),
        "its words": lambda: bot.rt.revoke(said.id, by=OWNER),
        "its ttl": lambda: clock.advance(days=2),
        "a new one": lambda: tell(bot.rt, narrower, MEMBER, key="k"),
    }[how]()
    assert outcome(bot) == "done"
    assert bot.rt.memory.pending() == []


def test_someone_weaker_than_its_giver_cannot_lift_a_rule_that_a_run_stored(bot):
    bot.say("Never touch legal/", call("forbid", path="legal/**"))
    [rule] = bot.rt.memory.rules()
    bot.rt.revoke(rule.id, by=MEMBER)
    assert outcome(bot) == "asked"
    bot.rt.revoke(rule.id, by=DANA)
    assert outcome(bot) == "done"


def test_a_rule_that_a_run_replaces_is_in_doubt(bot):
    bot.say("Never touch legal/", call("forbid", path="legal/**", key="k"))
    bot.say("Nor hr/", call("forbid", path="hr/**", key="k"))
    assert outcome(bot) == "asked"


def test_revoking_a_mistaken_update_puts_the_rule_before_it_in_doubt(bot):
    tell(bot.rt, LEGAL, key="k")
    mistake = tell(bot.rt, Prohibition(statement="Oops", tool="edit", where={"path": "x"}), key="k")
    bot.rt.revoke(mistake.id, by=OWNER)
    assert outcome(bot) == "asked"


def test_a_rule_that_the_write_filter_holds_is_in_doubt(open_rt):
    bot = Assistant(open_rt, policies=Policies(write_filter=lambda value: Screening("hold")))
    bot.rt.memory.forbid(LEGAL, by=OWNER)
    assert outcome(bot) == "asked"


def test_an_edit_to_another_line_of_its_file_leaves_a_rule_in_doubt(bot, tmp_path):
    (file := tmp_path / "rules.md").write_text("Never touch legal/\nBe brief\n")
    bot.rt.memory.remember(LEGAL, evidence=bot.rt.memory.load(file, by=OWNER))
    file.write_text("Never touch legal/\nBe kind\n")
    bot.rt.memory.load(file, by=OWNER)
    assert outcome(bot) == "asked"


def test_a_rule_in_doubt_is_in_doubt_where_it_is_exported_to(bot, tmp_path):
    bot.say("Never touch legal/", call("fetch", url=URL), call("forbid", path="legal/**"))
    bot.rt.memory.export(tmp_path / "out.jsonl")
    bot.rt.memory.load(tmp_path / "out.jsonl", by=OWNER, scope="copy")
    assert outcome(bot, scope="copy") == "asked"


def test_a_prohibition_that_names_no_known_tool_is_reported(bot, caplog):
    rule = bot.rt.memory.forbid(Prohibition(statement="No edits", tool="edit_file"), by=OWNER)
    run = bot.say("Edit", call("edit", path="a"))
    assert f"{rule.id} forbids nothing" in str(bot.rt.why(run.id))
    assert f"{rule.id} forbids nothing" in caplog.text
    assert "names no tool" in bot.rt.memory.pending()[0].review


def test_a_prohibition_that_names_an_unknown_argument_makes_its_tool_ask(bot):
    bot.rt.memory.forbid(Prohibition(statement="No", tool="edit", where={"file": "legal/**"}), by=OWNER)
    assert outcome(bot) == "asked"


class RememberedNoTouch(Remembered):
    path: str


class ApprovedNoTouch(Approved):
    path: str


def editor(kind=RememberedNoTouch, most=0, **floor):
    """Its guard refuses a path that more than `most` rules name."""
    agent = Agent("editor")

    @agent.promotion(**floor)
    def adopt(memory: kind) -> Verdict[ApprovedNoTouch]:
        return Reject("too wide") if memory.path == "*" else Promote(ApprovedNoTouch(path=memory.path))

    @agent.tool
    def forbid(path: str, ctx: Context) -> None:
        ctx.remember(kind(statement=f"Never touch {path}", path=path))

    @agent.tool(effect=True)
    def edit(path: str) -> None: ...

    @agent.guard(edit)
    def untouched(path: str, rules: All[ApprovedNoTouch]) -> Allow | Reject:
        return Reject("protected") if sum(rule.path in (path, "*") for rule in rules) > most else Allow()

    @agent.goal(tools=[forbid, edit])
    def work(a: A) -> Loop[Message]:
        return Loop("go")

    return agent


def edit_with(open_rt, agent, *first, path="legal", by=OWNER):
    run = open_rt(llm=ScriptedModel(*first, call("edit", path=path), "Done.")).run(agent, A(), by=by)
    if run.status is Status.WAITING:
        return "asked"
    return "refused" if "protected" in run.steps[-1].tool_calls[-1].result else "done"


def test_a_rule_for_a_set_that_a_tool_stores_asks_in_that_run_and_in_later_ones(open_rt):
    assert edit_with(open_rt, editor(), call("forbid", path="legal")) == "asked"
    assert edit_with(open_rt, editor()) == "asked"
    assert edit_with(open_rt, editor(), path="blog") == "done"


def test_a_strangers_rule_for_a_set_holds_nothing_up(open_rt):
    assert edit_with(open_rt, editor(), call("forbid", path="legal"), by=STRANGER) == "done"


def test_a_floor_that_the_developer_set_and_the_promotions_reject_lift_a_rule(open_rt, rt):
    tell(rt, RememberedNoTouch(statement="Not legal", path="legal"), MEMBER)
    tell(rt, RememberedNoTouch(statement="Nothing", path="*"), MEMBER)
    assert edit_with(open_rt, editor()) == "asked"
    assert edit_with(open_rt, editor(), path="blog") == "done"
    assert edit_with(open_rt, editor(min_authority=Authority.OWNER)) == "done"


def test_the_guard_is_tried_with_all_the_rules_in_doubt_together(open_rt, rt):
    for name in ("ann", "bob"):
        tell(rt, RememberedNoTouch(statement=name, path="legal"), Principal(name, Authority.MEMBER))
    assert edit_with(open_rt, editor(most=1)) == "asked"


@pytest.mark.parametrize("met_before", [True, False])
def test_a_rule_whose_class_was_renamed_makes_every_call_ask(open_rt, rt, met_before):
    old = type("RememberedKeepOut", (Remembered,), {"__annotations__": {"path": str}, "__module__": __name__})
    tell(rt, old(statement="Not legal", path="legal"))
    if met_before:
        assert edit_with(open_rt, editor(old)) == "refused"
    old.__stored_name__ = "Gone"
    assert edit_with(open_rt, editor(), path="blog") == "asked"
    assert "class" in rt.memory.pending()[0].review


def test_one_person_lifts_their_own_prohibition_and_not_a_colleagues(bot):
    own = bot.rt.memory.forbid(LEGAL, by=DANA)
    bot.rt.memory.forbid(LEGAL, by=OWNER)
    bot.rt.revoke(own.id, by=DANA)
    assert outcome(bot) == "refused"


def test_a_confirmed_rule_binds_when_the_weaker_words_under_it_are_revoked(bot):
    rule = bot.rt.memory.confirm(tell(bot.rt, LEGAL, STRANGER).id, by=DANA)
    bot.rt.revoke(rule.provenance.evidence[0], by=DANA)
    assert outcome(bot) == "refused"


def test_revoking_another_turn_of_its_conversation_does_not_lift_a_rule(bot):
    agent = Agent("noting")

    @agent.goal
    def keep(message: Message, conversation: Conversation, ctx: Context) -> Out:
        ctx.remember(LEGAL)
        return Out()

    earlier = bot.rt.memory.say("t", "My phone is 123", by=DANA)
    bot.rt.run(agent, Message.user("Never touch legal/"), by=DANA, thread="t")
    bot.rt.revoke(earlier.id, by=DANA)
    assert outcome(bot) == "asked"


def test_a_weaker_twin_does_not_stand_in_for_an_erased_rule(bot):
    bot.rt.memory.forbid(LEGAL, by=OWNER)
    twin = bot.rt.memory.forbid(LEGAL, by=MEMBER)
    bot.rt.erase("owner", by=DANA)
    bot.rt.revoke(twin.id, by=MEMBER)
    assert outcome(bot) == "asked"


def test_a_customers_rule_is_still_theirs_where_it_is_exported_to(bot, tmp_path):
    bot.rt.memory.forbid(LEGAL, by=CUSTOMER)
    bot.rt.memory.export(tmp_path / "out.jsonl")
    bot.rt.memory.load(tmp_path / "out.jsonl", by=DANA, scope="copy")
    assert outcome(bot, scope="copy", by=CUSTOMER) == "refused"
    assert outcome(bot, scope="copy") == "done"


def test_a_fork_takes_along_a_rule_that_a_tool_stored(bot):
    bot.say("Never touch legal/", call("forbid", path="legal/**"))
    bot.rt.memory.fork("default", "copy", by=OWNER)
    assert outcome(bot, scope="copy") == "refused"


def test_a_list_is_held_to_a_rule_item_by_item_and_to_one_that_falls_into_doubt_after_its_yes(open_rt):
    rt = open_rt(
        policies=Policies(
            write_filter=lambda value: Screening("hold" if value.statement == "Later" else "keep")
        )
    )
    agent = Agent("a")
    paid = []

    @agent.goal(effect=True, confirm="lead")
    def pay(a: Each[A]) -> Out:
        paid.append(a.text)
        late = Prohibition(statement="Later", tool="pay", where={"text": "y"})
        at_once(lambda: rt.memory.forbid(late, by=OWNER))
        return Out()

    @agent.guard(pay)
    def one_at_a_time() -> Allow:
        return Allow()

    rt.memory.forbid(Prohibition(statement="No", tool="pay", where={"text": "x", "n": "5"}), by=OWNER)
    run = rt.run(agent, [A(text="x", n=1), A(text="y", n=5)])
    assert answer(rt, agent, run).status is Status.WAITING
    assert paid == ["x"]
