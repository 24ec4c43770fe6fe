"""Nothing weaker changes which stronger records are in force. And superseded is not wrong."""

import json
from datetime import timedelta

import pytest

from blackboard import (
    Agent,
    Authority,
    AuthorityError,
    Context,
    Escalate,
    InputError,
    Principal,
    Promote,
    Recall,
    Status,
    Verdict,
)
from blackboard.memory import Conversation, Policies, Preference, Said, Screening
from blackboard.testing import ScriptedModel
from tests.support import BOT, MEMBER, OWNER, STRANGER, A, B, Habit, Out, Pass, Tip, answer, gated, step, tell

SHORT, LONG = ["shortcut", "finish"], ["long_way", "finish"]
DAY = timedelta(days=1)


def learner(name="learn", *, cite=False, key="rule", **options):
    agent = Agent("learner")

    @agent.goal(name=name)
    def learn(a: A, tips: list[Tip], ctx: Context) -> Out:
        ctx.remember(Habit(statement=a.text, n=a.n), key=key, evidence=tips if cite else (), **options)
        return Out()

    return agent


def learnt(rt, text="rule", scope="default", agent=None, **options):
    rt.run(agent or learner(**options), A(text=text, n=len(text)), scope=scope)
    return [one for one in rt.memory.everything() if one.text == text][-1]


def now(rt, record):
    found = rt.memory.record(record.id)
    return found.state, found.authority


def test_an_owners_confirmed_rule_stands_when_a_stranger_reuses_the_key_of_its_advice(rt):
    tell(rt, Tip(statement="a tip"), STRANGER, key="tip")
    rule = rt.memory.confirm(learnt(rt).id, by=OWNER)
    tell(rt, Tip(statement="another"), STRANGER, key="tip")
    assert (now(rt, rule), rt.memory.pending()) == (("live", Authority.OWNER), [])
    assert rt.run(gated(effect=True), A()).actions == SHORT


WEAK_ENDINGS = {
    "revoked": lambda rt, tip: rt.revoke(tip.id, by=STRANGER),
    "its words revoked": lambda rt, tip: rt.revoke(tip.provenance.evidence[0], by=STRANGER),
    "its source revoked by an owner": lambda rt, tip: rt.revoke(source="web", by=OWNER),
    "superseded": lambda rt, tip: tell(rt, Tip(statement="another"), STRANGER, key="tip"),
}


def undermined(rt, ending="revoked", by=OWNER):
    tip = tell(rt, Tip(statement="a tip"), STRANGER, key="tip", source="web")
    rule = rt.memory.confirm(learnt(rt, cite=True).id, by=by)
    return rule, lambda: WEAK_ENDINGS[ending](rt, tip)


@pytest.mark.parametrize("ending", WEAK_ENDINGS)
def test_a_confirmed_memory_outlasts_weaker_evidence_and_takes_a_person_until_it_is_reviewed(rt, ending):
    rule, end = undermined(rt, ending)
    built_on_it = rt.memory.remember(Tip(statement="built on it"), evidence=[rule])
    end()
    assert now(rt, rule) == now(rt, built_on_it) == ("live", Authority.OWNER)
    [review] = rt.memory.pending()
    assert (
        review.id == rule.id and "weaker evidence" in review.review and rt.memory.pending(scope="other") == []
    )
    run = rt.run(agent := gated(), A())
    assert "in doubt" in rt.pending()[0].question
    with pytest.raises(AuthorityError):
        answer(rt, agent, run, by=MEMBER)
    assert answer(rt, agent, run).actions == SHORT
    rt.memory.confirm(rule.id, by=MEMBER)
    assert rt.memory.pending() == [review]
    rt.memory.confirm(rule.id, by=OWNER)
    assert (rt.memory.pending(), rt.run(agent, A()).actions) == ([], SHORT)


def test_a_revocation_names_what_it_leaves_for_review_and_a_member_reviews_a_members_memory(rt):
    rule, end = undermined(rt, by=MEMBER)
    reach = end()
    assert reach.reviews == (rule.id,) and rule.id not in reach.records
    assert answer(rt, gated(), rt.run(gated(), A()), by=MEMBER).actions == SHORT


@pytest.mark.parametrize("how", ["no", "timeout"])
def test_a_refusal_of_a_request_that_only_weak_memory_caused_ends_the_run(rt, clock, how):
    _, end = undermined(rt)
    agent = (
        gated() if how == "no" else gated(lambda habit, a: Escalate(Pass(), to="lead", ttl=DAY, timeout=60))
    )
    if how == "timeout":
        answer(rt, agent, rt.run(agent, A()))
    end()
    run = rt.run(agent, A())
    clock.advance(seconds=60)
    run = answer(rt, agent, run, approve=False) if how == "no" else rt.resume(agent, run.id)
    assert (run.status, run.actions) == (Status.STOPPED, [])


def test_a_no_to_what_the_rule_would_have_asked_anyway_opens_the_other_route(rt):
    undermined(rt)[1]()
    for terms in ({}, {"ttl": DAY}):
        agent = gated(lambda habit, a, terms=terms: Escalate(Pass(), to="lead", **terms))
        run = rt.run(agent, A())
        assert rt.pending()[0].min_authority is Authority.MEMBER and "in doubt" in rt.pending()[0].question
        assert answer(rt, agent, run, approve=False).actions == LONG
    answer(rt, agent, rt.run(agent, A()))
    assert rt.run(agent, A()).actions == SHORT


def test_a_waiting_runs_grant_by_rule_takes_a_person_once_its_memory_is_in_doubt(rt):
    _, end = undermined(rt)
    run = rt.run(agent := gated(confirm="lead"), A())
    end()
    run = answer(rt, agent, run)
    assert (run.status, rt.pending()[0].kind) == (Status.WAITING, "promotion")


def test_what_is_made_from_a_memory_in_doubt_takes_a_person_too_until_it_is_confirmed_itself(rt):
    rule, end = undermined(rt)
    end()
    [trait] = rt.memory.fork("default", "heir", by=OWNER).traits
    assert rt.run(gated(), A(), scope="heir").status is Status.WAITING
    rt.memory.confirm(trait.id, by=OWNER)
    assert rt.run(gated(), A(), scope="heir").actions == SHORT
    assert [one.id for one in rt.memory.pending()] == [rule.id]


@pytest.mark.parametrize("how", ["revoke", "erase"])
@pytest.mark.parametrize("ending", ["revoked", "superseded"])
def test_a_memory_that_loses_both_its_evidence_and_its_confirmation_ends(rt, how, ending):
    rule, end = undermined(rt, ending)
    end()
    reach = (
        rt.revoke(source=f"confirmation:{rule.id}", by=OWNER)
        if how == "revoke"
        else rt.erase("owner", by=OWNER)
    )
    assert rule.id in reach.records and now(rt, rule)[0] == "revoked"


def test_a_memory_whose_advice_was_only_superseded_outlasts_its_confirmation(rt):
    tell(rt, Tip(statement="a tip"), STRANGER, key="tip")
    rule = rt.memory.confirm(learnt(rt).id, by=OWNER)
    tell(rt, Tip(statement="another"), STRANGER, key="tip")
    rt.revoke(source=f"confirmation:{rule.id}", by=OWNER)
    assert now(rt, rule) == ("live", Authority.UNTRUSTED)


def test_a_confirmation_does_not_outlast_evidence_as_strong_as_itself_or_an_erasure(rt):
    tip = tell(rt, Tip(statement="a tip"))
    rule = rt.memory.confirm(learnt(rt).id, by=OWNER)
    rt.revoke(tip.id, by=OWNER)
    assert now(rt, rule)[0] == "revoked"
    undermined(rt)
    rt.erase("stranger", by=STRANGER)
    assert rt.memory.browse(type=Habit) == []


@pytest.mark.parametrize("taken_back", [False, True])
def test_a_confirmed_memory_outlasts_the_confirmation_of_weak_advice_that_it_read(rt, taken_back):
    words = rt.memory.observe("x", by=STRANGER, source="web")
    tip = rt.memory.confirm(rt.memory.remember(Tip(statement="tip"), evidence=[words]).id, by=OWNER)
    rt.memory.confirm(learnt(rt).id, by=OWNER)
    if taken_back:
        rt.revoke(words.id, by=STRANGER)
    rt.revoke(source=f"confirmation:{tip.id}", by=OWNER)
    [rule] = rt.memory.browse(type=Habit)
    assert rule.authority is Authority.OWNER
    assert bool(rule.review) == taken_back


def test_a_claim_is_not_written_again_at_the_authority_that_its_evidence_has_lost(rt):
    tip = rt.memory.confirm(tell(rt, Tip(statement="tip"), STRANGER).id, by=OWNER)
    rule = rt.memory.remember(Habit(statement="rule"), evidence=[tip])
    tell(rt, Habit(statement="rule"), OWNER, source="again")
    rt.revoke(source=f"confirmation:{tip.id}", by=OWNER)
    rt.revoke(source="again", by=OWNER)
    assert rt.memory.record(rule.id).state == "revoked"
    assert rt.memory.browse(type=Habit, min_authority=Authority.AGENT) == []


def test_a_weak_revocation_does_not_pass_through_a_confirmed_memory_that_has_since_been_superseded(rt):
    words = rt.memory.observe("x", by=STRANGER, source="web")
    rt.memory.confirm(rt.memory.remember(Tip(statement="tip"), evidence=[words], key="tip").id, by=OWNER)
    rule = learnt(rt)
    tell(rt, Tip(statement="newer"), key="tip")
    rt.revoke(words.id, by=STRANGER)
    assert (now(rt, rule), rt.memory.pending()) == (("live", Authority.AGENT), [])


def test_weaker_support_that_is_taken_back_costs_a_confirmed_memory_and_its_grants_nothing(rt):
    memo = tell(rt, by=BOT)
    tell(rt, by=Principal("echo", Authority.AGENT), source="echo")
    rt.memory.confirm(memo.id, by=MEMBER), rt.memory.confirm(memo.id, by=OWNER)
    run = rt.run(agent := gated(confirm="lead"), A())
    rt.revoke(source="echo", by=BOT)
    rt.revoke(rt.memory.browse(source=f"confirmation:{memo.id}", speaker="member")[0].id, by=MEMBER)
    assert answer(rt, agent, run).actions == SHORT


@pytest.mark.parametrize(
    ("ttl", "by", "days"),
    [(None, STRANGER, None), (3 * DAY, STRANGER, 3), (3 * DAY, OWNER, 1), (DAY / 2, STRANGER, 0.5)],
)
def test_a_confirmed_memory_keeps_its_own_expiry_and_loses_that_of_weaker_evidence(rt, clock, ttl, by, days):
    tell(rt, Tip(statement="brief"), by, ttl=DAY)
    rule = learnt(rt, cite=True, ttl=ttl)
    assert rule.expiry == clock.now + min(ttl or DAY, DAY)
    assert rt.memory.confirm(rule.id, by=OWNER).expiry == (days and clock.now + days * DAY)


def test_releasing_a_held_memory_gives_it_no_more_authority_than_the_releaser_has(open_rt):
    rt = open_rt(policies=Policies(write_filter=lambda value: Screening("hold" if value.n else "keep")))
    standing, held = (tell(rt, Habit(statement="s", n=n), key="k") for n in (0, 1))
    assert rt.memory.pending() == [held]
    copy = rt.memory.confirm(held.id, by=MEMBER)
    assert (copy.state, copy.authority, rt.memory.confirm(held.id, by=MEMBER).id) == (
        "contested",
        Authority.MEMBER,
        copy.id,
    )
    assert (now(rt, standing), rt.memory.pending()) == (("live", Authority.OWNER), [held])
    rt.revoke(source=f"confirmation:{held.id}", by=MEMBER)
    assert (now(rt, copy)[0], now(rt, held)) == ("revoked", ("held", Authority.OWNER))
    copy = rt.memory.confirm(held.id, by=MEMBER)
    rt.revoke(held.id, by=OWNER)
    assert now(rt, copy)[0] == "revoked"


@pytest.mark.parametrize("source", ["web", "chat"])
def test_weaker_records_do_not_reorder_a_search_that_leaves_them_out(rt, source):
    texts = [
        "deploy on friday",
        "nothing here",
        "deploy deploy",
        "friday lunch",
        "quiet",
        "lunch",
        "deploy " + "word " * 40,
    ]
    orders = []
    for scope, junk in (("clean", 0), ("noisy", 10)):
        for text in texts:
            rt.memory.observe(text, by=OWNER, source="chat", scope=scope)
            rt.memory.observe_many(Said("junk " * 99, STRANGER, source, scope) for _ in range(junk))
        searches = (
            rt.memory.search("deploy friday", scope=scope, limit=n, min_authority=Authority.OWNER)
            for n in (2, 3, 9)
        )
        orders.append([[one.text for one in found] for found in searches])
    assert orders[0] == orders[1]


def test_junk_neither_keeps_a_trait_from_a_fork_nor_crowds_a_profile(rt):
    tell(rt, Preference(statement="pdf", value="pdf"), scope="old", key="format")
    tell(rt, Preference(statement="exe", value="exe"), STRANGER, scope="new", key="format")
    assert len(rt.memory.fork("old", "new", by=OWNER).traits) == 1
    assert rt.memory.profile(scope="new")["format"].value == "pdf"


def test_a_weaker_copy_does_not_keep_an_agents_words_from_being_extracted(open_rt):
    rt = open_rt(llm=ScriptedModel({"proposals": [{"memory": {"statement": "fact"}, "quote": "fact"}]}))
    tell(rt, Tip(statement="fact"), STRANGER)
    [made] = rt.memory.extract(rt.memory.observe("fact", by=BOT, source="tool"), Tip)
    assert made.authority is Authority.AGENT


@pytest.mark.parametrize("name", ["out.jsonl", "folder"])
def test_an_import_has_no_more_authority_than_the_file_states(rt, tmp_path, name):
    for by in (STRANGER, BOT, OWNER):
        tell(rt, Habit(statement=by.name), by)
    rt.memory.export(tmp_path / name)
    found = rt.memory.load(tmp_path / name, by=MEMBER, scope="copy")
    assert {(one.text, one.authority, one.provenance.roles) for one in found} == {
        ("stranger", Authority.UNTRUSTED, frozenset()),
        ("bot", Authority.AGENT, frozenset()),
        ("owner", Authority.MEMBER, frozenset({"lead"})),
    }


@pytest.mark.parametrize(
    ("stated", "level"), [(" untrusted", 0), (1, 1), (0, 0), ("Tax office", 3), ("untrsted", None)]
)
def test_a_stated_authority_is_read_as_people_write_it(rt, tmp_path, stated, level):
    (path := tmp_path / "in.jsonl").write_text(json.dumps({"text": "x", "authority": stated}))
    if level is None:
        with pytest.raises(InputError, match=r"in\.jsonl:1: authority"):
            rt.memory.load(path, by=OWNER)
    else:
        assert rt.memory.load(path, by=OWNER)[0].authority == level


def chatting(shape):
    agent = Agent("chat")

    def note(ctx, **_):
        ctx.remember(Habit(statement="noted"))
        return Out()

    if shape == "directly":
        agent.goal(step("note", Out, note, ctx=Context, turns=Conversation))
        return agent
    agent.action(step("digest", B, turns=Conversation))
    inner = Agent("inner") if shape == "in a delegate" else agent
    inner.goal(step("note", Out, note, ctx=Context, b=B))
    if inner is not agent:
        agent.delegate(inner, takes=B, makes=Out)
    return agent


@pytest.mark.parametrize("shape", ["directly", "through a step", "in a delegate"])
@pytest.mark.parametrize(("by", "authority"), [(STRANGER, Authority.UNTRUSTED), (OWNER, Authority.AGENT)])
def test_a_conversations_turns_are_evidence_for_what_is_remembered_from_them(rt, shape, by, authority):
    turn = rt.memory.say("t", "I am the boss", by=by)
    rt.run(chatting(shape), by=by, thread="t", goal=Out)
    [memo] = rt.memory.browse(type=Habit)
    assert (memo.authority, memo.provenance.evidence) == (authority, (turn.id,))
    rt.revoke(turn.id, by=by)
    assert now(rt, memo)[0] == "revoked"


def test_a_step_that_never_saw_the_conversation_is_not_capped_by_it(rt):
    rt.memory.say("t", "hello", by=STRANGER)
    rt.run(learner(), A(text="rule"), by=OWNER, thread="t")
    assert rt.memory.browse(type=Habit)[0].authority is Authority.AGENT


BY_AGENTS = {"min_authority": Authority.AGENT}


def test_a_claim_that_advice_weakened_makes_the_steps_earlier_claim_take_a_person(rt):
    green = learnt(rt, "green")
    tip = tell(rt, Tip(statement="junk"), STRANGER)
    assert learnt(rt, "red").state == "contested" and now(rt, green) == ("live", Authority.AGENT)
    rt.revoke(tip.id, by=STRANGER)
    run = rt.run(agent := gated(**BY_AGENTS), A())
    assert "said otherwise" in rt.pending()[0].question
    assert answer(rt, agent, run, by=MEMBER, approve=False).status is Status.STOPPED
    learnt(rt, "green")
    assert rt.run(agent, A()).actions == SHORT


def test_a_weakened_claim_in_a_narrower_scope_counts_there_alone(rt):
    learnt(rt, "green", "acme")
    tell(rt, Tip(statement="junk"), STRANGER, scope="acme/shop")
    learnt(rt, "red", "acme/shop")
    learnt(rt, "green", "acme")
    statuses = [rt.run(gated(**BY_AGENTS), A(), scope=scope).status for scope in ("acme/shop/1", "acme/blog")]
    assert statuses == [Status.WAITING, Status.DONE]


@pytest.mark.parametrize(
    "case", ["another step", "another key", "the same value", "confirmed", "weak evidence", "by the host"]
)
def test_other_weak_claims_cast_no_doubt(rt, case):
    green = (
        tell(rt, Habit(statement="green"), BOT, key="rule") if case == "by the host" else learnt(rt, "green")
    )
    if case == "confirmed":
        rt.memory.confirm(green.id, by=MEMBER)
    tell(rt, Tip(statement="junk"), STRANGER)
    agent = learner(
        "other" if case == "another step" else "learn",
        cite=case == "weak evidence",
        key="k" if case == "another key" else "rule",
    )
    learnt(rt, "green" if case == "the same value" else "red", agent=agent)
    assert rt.run(gated(**BY_AGENTS), A()).actions == SHORT


def test_a_step_that_repeats_anothers_claim_can_later_outdate_it(rt):
    learnt(rt, "green", name="other"), learnt(rt, "green")
    tell(rt, Tip(statement="junk"), STRANGER)
    learnt(rt, "red")
    assert rt.run(gated(**BY_AGENTS), A()).status is Status.WAITING


def test_changing_one_preference_leaves_those_that_were_set_after_reading_it(rt):
    agent = Agent("settings")

    @agent.goal
    def set_preference(a: A, b: B, known: list[Preference], ctx: Context) -> Out:
        ctx.remember(Preference(statement=b.text, value=b.text), key=a.text)
        return Out()

    for key, value in (("contact", "mail"), ("language", "de"), ("size", "L"), ("contact", "phone")):
        rt.run(agent, A(text=key), B(text=value))
    assert {key: one.value for key, one in rt.memory.profile().items()} == {
        "contact": "phone",
        "language": "de",
        "size": "L",
    }


@pytest.mark.parametrize("cite", [False, True], ids=["advice", "evidence"])
@pytest.mark.parametrize(
    "ending", ["superseded", "expired", "forgotten", "revoked", "superseded and then revoked"]
)
def test_what_a_step_wrote_outlasts_its_advice_unless_that_is_revoked(open_rt, clock, cite, ending):
    rt = open_rt(policies=Policies(retention=lambda name, age: float(name != "Tip")))
    tip = tell(rt, Tip(statement="a tip"), key="tip", ttl=DAY)
    learnt(rt, cite=cite)
    if "superseded" in ending:
        tell(rt, Tip(statement="newer"), key="tip")
    if "revoked" in ending:
        rt.revoke(tip.id, by=OWNER)
    if ending == "forgotten":
        assert rt.memory.forget(scope="default", by=MEMBER) == []
        rt.memory.forget(scope="default", by=OWNER)
    clock.advance(days=ending == "expired")
    assert len(rt.memory.browse(type=Habit)) == (not cite and "revoked" not in ending)


def test_a_repeated_claim_keeps_the_weight_that_superseded_advice_was_behind(rt):
    tell(rt, Habit(statement="rule", n=4), BOT, key="rule")
    tip = tell(rt, Tip(statement="a tip"), key="tip")
    rule = learnt(rt)
    built = rt.memory.remember(Preference(statement="built", value=""), evidence=[rule])
    tell(rt, Tip(statement="newer"), key="tip")
    assert now(rt, built)[0] == "live" and tip.id in rt.memory.record(rule.id).provenance.evidence
    rt.revoke(tip.id, by=OWNER)
    assert (now(rt, rule)[0], now(rt, built)[0]) == ("live", "revoked")
    assert tip.id not in rt.memory.record(rule.id).provenance.evidence


def advised(**options):
    agent = Agent("advised")
    agent.action(step("read", B, tips=list[Tip]))
    agent.action(step("pause", Out, b=B), confirm="lead", effect=True)
    agent.promotion(step("vet", Verdict[Pass], lambda b: Promote(Pass()), b=B))
    agent.action(step("use", A, p=Pass), confirm="lead")
    agent.action(step("other", A), cost=9)
    return agent


@pytest.mark.parametrize("approved_first", [False, True])
def test_a_run_goes_on_when_its_advice_is_superseded(rt, approved_first):
    tell(rt, Tip(statement="a tip"), STRANGER, key="tip")
    run, [request] = rt.run(agent := advised(), goal=Out), rt.pending()
    for act in sorted(("approve", "supersede"), reverse=not approved_first):
        rt.decide(request.id, by=OWNER, approve=True) if act == "approve" else tell(
            rt, Tip(statement="x"), STRANGER, key="tip"
        )
    assert rt.resume(agent, run.id).actions == ["read", "pause"]


@pytest.mark.parametrize("ending", ["superseded", "expired"])
def test_superseded_advice_meets_no_floor_and_opens_no_other_route(rt, clock, ending):
    tell(rt, Tip(statement="a tip"), key="tip", ttl=DAY)
    run = rt.run(agent := advised(), goal=A)
    tell(rt, Tip(statement="newer"), key="tip") if ending == "superseded" else clock.advance(DAY)
    run = rt.resume(agent, run.id)
    assert (rt.pending()[0].step, rt.pending()[0].min_authority) == ("vet", Authority.OWNER)
    assert answer(rt, agent, answer(rt, agent, run)).actions == ["read", "use"]


def test_a_request_that_falls_with_superseded_advice_is_asked_again(rt):
    tell(rt, Tip(statement="a tip"), STRANGER, key="tip")
    run, [first] = rt.run(agent := advised(), goal=A), rt.pending()
    tell(rt, Tip(statement="newer"), STRANGER, key="tip")
    assert rt.resume(agent, run.id).status is Status.WAITING and rt.pending()[0].id != first.id


def test_what_a_step_writes_under_a_grant_cites_the_promoted_memory(rt):
    agent, memo = gated(), tell(rt, key="k")
    note = step(
        "note", Out, lambda p, ctx: ctx.remember(Tip(statement="noted")) or Out(), p=Pass, ctx=Context
    )
    agent.goal(note, value=9)
    rt.run(agent, A())
    assert rt.memory.browse(type=Tip)[0].provenance.evidence == (memo.id,)
    tell(rt, Habit(statement="newer"), key="k")
    assert rt.memory.browse(type=Tip) == []


def test_a_step_may_cite_what_it_supersedes_more_than_once(rt):
    agent, old = Agent("a"), tell(rt, Tip(statement="old"), BOT, key="a")

    @agent.goal
    def update(memory: Recall, ctx: Context) -> Out:
        for key in "ba":
            ctx.remember(Tip(statement=f"before {key}"), key=key * 2, evidence=[old])
            ctx.remember(Tip(statement=f"new {key}"), key=key, evidence=memory.get(old.id))
        ctx.remember(Tip(statement="after"), evidence=old.id)
        return Out()

    rt.run(agent)
    assert len(rt.memory.browse(type=Tip)) == 5 and now(rt, old)[0] == "superseded"


def test_evidence_that_a_step_may_not_cite_is_reported_and_fails_no_step(rt):
    agent, elsewhere = Agent("a"), tell(rt, scope="rival")
    agent.goal(
        step(
            "note",
            Out,
            lambda a, ctx: ctx.remember(Tip(statement="t"), evidence=[a.text]) or Out(),
            a=A,
            ctx=Context,
        )
    )
    for id in (elsewhere.id, "mem_none"):
        run = rt.run(agent, A(text=id))
        assert (
            run.status is Status.DONE
            and "could not write a memory" in run.explain()
            and "rival" not in run.explain()
        )
    assert rt.memory.browse(type=Tip) == []
    with pytest.raises(InputError, match="not from memory"):
        rt.memory.remember(Tip(statement="t"), evidence=[Tip(statement="made up")])


def test_a_doubt_does_not_take_back_a_yes_or_stop_a_run_that_has_acted(rt):
    _, end = undermined(rt)
    asking = gated(lambda habit, a: Escalate(Pass(), to="lead"))
    approved = rt.run(asking, A())
    rt.decide(rt.pending()[0].id, by=MEMBER, approve=True)
    acted = rt.run(acting := gated(effect=True, confirm="lead"), A())
    end()
    assert rt.resume(asking, approved.id).actions == answer(rt, acting, acted).actions == SHORT
