"""Each operation touches what it names and nothing else, and the audit says who did it."""

import json
from datetime import timedelta

import pytest

from blackboard import (
    Agent,
    Authority,
    AuthorityError,
    Context,
    Escalate,
    NotFound,
    Principal,
    Promote,
    Reject,
    Status,
    Verdict,
    Wait,
)
from blackboard.gate import end_grant, scope_of
from blackboard.store import audit
from blackboard.store.requests import find
from blackboard.store.tables import metadata
from tests.support import (
    BOT,
    MEMBER,
    OWNER,
    STRANGER,
    A,
    B,
    C,
    Habit,
    Out,
    Pass,
    Tip,
    answer,
    gated,
    raises,
    step,
    tell,
)

DAY = timedelta(days=1)
OTHER = Principal("other", Authority.MEMBER, {"lead"})


def asking(**terms):
    return gated(lambda habit, a: Escalate(Pass(n=habit.n), to="lead", **terms))


def pausing(verdict=lambda habit: Promote(Pass(n=habit.n)), name="rule"):
    """Its grant lies on the board while it waits for a C."""
    agent = Agent("pausing")
    agent.promotion(step(name, Verdict[Pass], verdict, habit=Habit))
    agent.action(step("pause", Wait[C], lambda p: Wait("Ready?"), p=Pass))
    agent.goal(step("finish", Out, p=Pass, c=C))
    return agent


def finish(rt, agent, run):
    rt.send(run.id, C(), by=OWNER)
    return rt.resume(agent, run.id)


def events(rt, kind):
    found = [event for event in audit.events(rt._db) if event.kind == kind]
    return [
        (one.actor, one.content and json.loads(one.content).get("reason"), json.loads(one.facts))
        for one in found
    ]


def grant_of(rt, run):
    return rt.why(run.id).grants[-1]


def dump(rt):
    with rt._db.read() as tx:
        return repr([tx.all(table.select()) for table in metadata.tables.values()])


def test_pending_shows_only_a_scopes_own_requests(rt):
    for scope in ("acme", "acme2"):
        tell(rt, scope=scope)
        rt.run(asking(), A(), scope=f"{scope}/shop")
    assert [one.scope for one in rt.pending(scope="acme")] == ["acme/shop"]


def test_a_revocation_within_a_scope_finds_nothing_outside_it(rt):
    ours, theirs = (tell(rt, scope=scope, source="web") for scope in ("acme", "other"))
    with pytest.raises(NotFound, match=theirs.id):
        rt.revoke(theirs.id, by=OWNER, scope="acme")
    rt.revoke(source="web", by=OWNER, scope="acme")
    assert [rt.memory.record(one.id).state for one in (ours, theirs)] == ["revoked", "live"]
    assert scope_of(rt._db, theirs.id) == "other"


def test_a_request_shows_its_value_and_its_deadline(rt, clock):
    tell(rt, Habit(statement="s", n=7))
    rt.run(asking(timeout=60), A())
    [request] = rt.pending()
    assert (request.shown, request.deadline) == ("Pass(n=7)", clock() + timedelta(seconds=60))


def test_the_audit_names_who_decided_confirmed_revoked_and_erased_and_why(rt):
    memory = rt.memory.confirm(tell(rt, by=STRANGER).id, by=OWNER)
    run = answer(rt, asking(ttl=DAY), rt.run(asking(ttl=DAY), A()), by=MEMBER, reason="looks right")
    rt.revoke(grant_of(rt, run).id, by=OWNER, reason="second thoughts")
    assert [one[:2] for one in events(rt, "decide")] == [("member", "looks right")]
    assert [(reason, facts["standing"]) for _, reason, facts in events(rt, "grant")] == [
        ("looks right", True)
    ]
    assert [one[:2] for one in events(rt, "revoke")] == [("owner", "second thoughts")]
    assert events(rt, "confirm")[0][0] == "owner" and rt.memory.record(memory.id).state == "live"
    rt.erase("stranger", by=OWNER)
    rt.erase("member", by=MEMBER)
    assert [actor for actor, _, _ in events(rt, "erase")] == ["owner", None]


def test_the_audit_tells_a_correction_from_a_denial_and_a_value_from_neither(rt):
    tell(rt)
    rt.run(asking(quorum=2), A())
    rt.decide(rt.pending()[0].id, by=OWNER, approve=True, value=Pass(n=1))
    finish(rt, pausing(), rt.run(pausing()))
    assert [(facts["approve"], facts.get("corrects")) for _, _, facts in events(rt, "decide")] == [
        (False, True),
        (True, None),
        (True, None),
    ]


@pytest.mark.parametrize("how", ["by rule", "by a person"])
def test_revoking_a_grant_takes_the_authority_behind_it(rt, how):
    tell(rt, by=OWNER if how == "by rule" else MEMBER)
    run = rt.run(gated(), A()) if how == "by rule" else answer(rt, asking(), rt.run(asking(), A()))
    assert grant_of(rt, run).value == {"n": 0}
    with pytest.raises(AuthorityError, match="takes OWNER"):
        rt.revoke(grant_of(rt, run).id, by=MEMBER)


def test_a_yes_for_one_run_holds_in_that_runs_scope(rt):
    tell(rt, scope="acme")
    run = answer(rt, asking(ttl=DAY), rt.run(asking(ttl=DAY), A(), scope="acme/shop"), once=True)
    assert scope_of(rt._db, grant_of(rt, run).id) == "acme/shop"


def test_revoking_a_standing_yes_leaves_other_grants(rt):
    tell(rt)
    other = rt.run(pausing(name="second"))
    rt.revoke(grant_of(rt, answer(rt, asking(ttl=DAY), rt.run(asking(ttl=DAY), A()))).id, by=OWNER)
    assert finish(rt, pausing(name="second"), other).status is Status.DONE


def test_a_revoked_grant_makes_only_its_own_rule_ask_and_only_about_its_own_memory(rt):
    tell(rt, scope="acme")
    tell(rt, Habit(statement="another"), scope="other")
    rt.run(pausing(), scope="other")
    rt.revoke(grant_of(rt, rt.run(pausing(), scope="acme")).id, by=OWNER)
    runs = [
        rt.run(pausing(name=name), scope=scope)
        for name, scope in [("rule", "acme"), ("second", "acme"), ("rule", "other")]
    ]
    assert [rt.pending(run_id=run.id)[0].kind for run in runs] == ["promotion", "value", "value"]


def test_a_changed_rule_ends_only_the_grant_and_the_request_of_the_run_that_resumes(rt):
    tell(rt)
    first, second = rt.run(pausing()), rt.run(pausing())
    rt.resume(pausing(lambda habit: Reject()), first.id)
    assert [grant_of(rt, run).now for run in (first, second)] == ["lapsed", "live"]
    first, second = rt.run(asking(), A()), rt.run(asking(), A())
    approved = rt.decide(rt.pending(run_id=first.id)[0].id, by=OWNER, approve=True)
    rt.resume(asking(quorum=2), first.id)
    assert (rt.request(approved.id).state, len(rt.pending(run_id=second.id))) == ("approved", 1)
    third = rt.run(asking(), A())
    rt.resume(asking(quorum=2), third.id)
    assert len(rt.pending(run_id=second.id)) == 1


def test_a_grant_stands_under_changed_code_that_would_give_it_too(rt, clock):
    def standing(reason):
        return pausing(lambda habit: Escalate(Pass(), to="lead", ttl=DAY, reason=reason))

    tell(rt)
    assert (
        finish(rt, pausing(lambda habit: Promote(Pass(), "reworded")), run := rt.run(pausing())).status
        is Status.DONE
    )
    assert [grant.now for grant in rt.why(run.id).grants] == ["live"]
    first, second = rt.run(standing("a")), rt.run(standing("a"))
    answer(rt, standing("a"), first)
    on_the_older_yes = rt.run(standing("a"))
    clock.advance(seconds=1)
    answer(rt, standing("a"), second)
    run = finish(rt, standing("b"), on_the_older_yes)
    assert run.status is Status.DONE and "no longer" not in run.explain()


def test_advice_under_the_floors_authority_makes_a_rule_ask_an_owner(rt):
    agent = Agent("a")
    agent.action(step("draft", B, tips=list[Tip]))
    agent.promotion(
        step("rule", Verdict[Pass], lambda b: Promote(Pass()), b=B), min_authority=Authority.MEMBER
    )
    agent.goal(step("finish", Out, p=Pass))
    tell(rt, Tip(statement="t"), BOT)
    rt.run(agent)
    [request] = rt.pending()
    assert request.min_authority is Authority.OWNER and "an owner must agree" in request.question


def test_a_runs_own_narrower_claim_does_not_bar_a_later_promotion(rt):
    agent = Agent("a")
    agent.action(
        step("note", B, lambda ctx: ctx.remember(Habit(statement="new"), key="k") or B(), ctx=Context)
    )
    agent.promotion(
        step("rule", Verdict[Pass], lambda b, h: Promote(Pass(n=h.n)), b=B, h=Habit),
        min_authority=Authority.AGENT,
    )
    agent.goal(step("finish", Out, lambda p: Out(n=p.n), p=Pass))
    tell(rt, Habit(statement="old", n=1), BOT, scope="acme", key="k")
    assert rt.run(agent, scope="acme/shop").result == Out(n=1)


def test_what_a_step_remembers_on_a_grant_is_no_stronger_than_the_advice_behind_the_grant(rt):
    agent = Agent("a")
    agent.action(step("draft", B, tips=list[Tip]))
    agent.promotion(step("rule", Verdict[Pass], lambda b: Escalate(Pass(), to="lead"), b=B))
    agent.goal(
        step("note", Out, lambda p, ctx: ctx.remember(Habit(statement="noted")) or Out(), p=Pass, ctx=Context)
    )
    tell(rt, Tip(statement="t"), STRANGER)
    answer(rt, agent, rt.run(agent))
    assert [one.authority for one in rt.memory.browse(type=Habit)] == [Authority.UNTRUSTED]


def test_a_memory_that_two_people_claimed_is_not_the_weaker_ones_to_revoke(rt):
    tell(rt, by=STRANGER)
    with pytest.raises(AuthorityError, match="being the speaker"):
        rt.revoke(tell(rt, by=OWNER).id, by=STRANGER)


def test_erasing_what_someone_gave_to_a_run_takes_a_member(rt):
    rt.run(gated(), A(), by=OTHER)
    with pytest.raises(AuthorityError):
        rt.erase("other", by=BOT)
    assert rt.erase("nobody", by=STRANGER).records == ()
    assert len(rt.erase("other", by=MEMBER).finished) == 1


def test_erasure_takes_a_runs_memories_requests_and_answers_and_leaves_other_runs(rt):
    agent = Agent("a")
    agent.action(step("note", B, lambda a, ctx: ctx.remember(Tip(statement=a.text)) or B(), a=A, ctx=Context))
    agent.action(step("ask", Wait[C], lambda a, b: Wait(a.text), a=A, b=B))
    agent.goal(step("last", Wait[Out], lambda c: Wait(c.text), c=C))
    erased, kept = (
        rt.run(agent, A(text=text), by=by) for text, by in [("secret-1", OTHER), ("kept", MEMBER)]
    )
    sent = rt.send(erased.id, C(text="secret-2"), by=OWNER)
    rt.resume(agent, erased.id)
    [waiting] = rt.pending(run_id=erased.id)
    rt.erase("other", by=OWNER)
    assert "secret" not in dump(rt)
    assert [rt.request(one.id).state for one in (sent, waiting)] == ["answered", "withdrawn"]
    assert [(one.run_id, one.question) for one in rt.pending()] == [(kept.id, "kept")]


def test_erasure_takes_a_grants_value_and_leaves_the_rest_of_a_finished_run(rt):
    tell(rt, Habit(statement="s", n=987654321), OTHER)
    run = answer(rt, asking(ttl=DAY), rt.run(asking(ttl=DAY), A(text="the input")))
    assert rt.erase("other", by=OWNER).finished == (run.id,)
    assert "987654321" not in dump(rt)
    assert (grant_of(rt, run).now, rt.get_run(run.id).get(A).text) == ("erased", "the input")


def test_erasure_takes_a_name_from_votes_and_the_audit_and_leaves_the_other_voters(rt):
    someone = Principal("zebedee", Authority.OWNER, {"lead"})
    memory = tell(rt)
    run = rt.run(asking(quorum=2), A())
    request = rt.decide(rt.pending()[0].id, by=someone, approve=True)
    answer(rt, asking(quorum=2), run, by=MEMBER)
    rt.revoke(memory.id, by=someone, reason="words")
    rt.erase("zebedee", by=someone)
    assert "zebedee" not in dump(rt)
    with rt._db.read() as tx:
        assert [vote["by"] for vote in find(tx, request.id).votes] == ["(erased)", "member"]
    rt.verify()


def test_an_effect_that_ends_after_an_erasure_writes_none_of_the_erased_words(rt):
    agent = Agent("a")
    agent.promotion(step("rule", Verdict[Pass], lambda h: Promote(Pass(n=h.n)), h=Habit))
    agent.goal(step("act", Out, lambda p: rt.erase("owner", by=OWNER) and Out(n=p.n), p=Pass), effect=True)
    tell(rt, Habit(statement="s", n=987654321))
    assert rt.run(agent).status is Status.STOPPED and "987654321" not in dump(rt)


def test_erasure_stops_a_run_that_the_words_only_advised(rt):
    agent = Agent("a")
    agent.action(step("draft", B, tips=list[Tip]))
    agent.goal(step("ask", Wait[Out], lambda b: Wait("?"), b=B))
    tell(rt, Tip(statement="t"), OTHER)
    run = rt.run(agent)
    assert rt.erase("other", by=OWNER).stopped == (run.id,)


def test_erasing_a_confirmer_stops_a_run_that_their_word_alone_advised(rt):
    agent = Agent("a")
    agent.action(step("draft", B, tips=list[Tip]))
    agent.goal(step("ask", Wait[Out], lambda b: Wait("?"), b=B))
    tip = tell(rt, Tip(statement="t"), STRANGER)
    rt.memory.confirm(tip.id, by=OTHER)
    rt.revoke(tip.provenance.evidence[0], by=STRANGER)
    run = rt.run(agent)
    reach = rt.erase("other", by=OWNER)
    assert (reach.stopped, reach.replanned, rt.memory.browse(type=Tip)) == ((run.id,), (), [])


def test_a_memory_that_someone_else_also_claimed_outlasts_an_erasure_on_their_word_alone(rt):
    agent = Agent("a")
    agent.goal(
        step("note", Out, lambda a, ctx: ctx.remember(Tip(statement=a.text)) or Out(), a=A, ctx=Context)
    )
    rt.run(agent, A(text="one"), by=OTHER)
    said = rt.memory.observe("unrelated", by=BOT, source="log")
    rt.memory.remember(Tip(statement="one"), evidence=[said])
    heard = rt.memory.observe("two", by=OTHER, source="chat")
    noting = Agent("b")
    noting.goal(
        step(
            "note",
            Out,
            lambda ctx: ctx.remember(Tip(statement="two"), evidence=[heard]) or Out(),
            ctx=Context,
        )
    )
    rt.run(noting)
    tell(rt, Tip(statement="two"), BOT)
    rt.erase("other", by=OWNER)
    assert {one.text: one.speakers for one in rt.memory.browse(type=Tip)} == {
        "one": ("bot",),
        "two": ("bot",),
    }


def test_a_revoked_grant_stays_revoked_when_changed_code_lets_go_of_it(rt):
    tell(rt)
    run = rt.run(pausing())
    rt.revoke(grant := grant_of(rt, run).id, by=OWNER)
    with rt._db.write("default") as tx:
        end_grant(tx, grant)
    assert grant_of(rt, run).now == "revoked"


def test_a_speaker_who_has_lost_authority_may_revoke_only_what_is_theirs_alone(rt):
    demoted, second = Principal("owner"), Principal("second", Authority.OWNER)
    alone, shared = tell(rt, Habit(statement="alone")), tell(rt)
    tell(rt, by=second)
    with pytest.raises(AuthorityError):
        rt.revoke(shared.id, by=demoted)
    assert rt.revoke(alone.id, by=demoted).records == (alone.id,)


def test_a_standing_yes_from_before_a_doubt_does_not_cover_it_and_one_from_after_does(rt):
    memory = rt.memory.confirm(tell(rt, by=STRANGER).id, by=OWNER)
    answer(rt, agent := asking(ttl=DAY), rt.run(agent, A()))
    rt.revoke(memory.provenance.evidence[0], by=STRANGER)
    run = rt.run(agent, A())
    assert run.status is Status.WAITING
    answer(rt, agent, run)
    assert rt.run(agent, A()).status is Status.DONE


def test_a_standing_yes_from_the_first_format_learns_its_memory_and_so_ends_on_an_override(rt):
    agent = pausing(lambda habit: Escalate(Pass(), to="lead", ttl=DAY))
    tell(rt, scope="acme", key="k")
    answer(rt, agent, rt.run(agent, scope="acme"))
    with rt._db.write(None) as tx:
        tx.run(metadata.tables["grants"].update().values(candidate=None))
    run = rt.run(agent, scope="acme/shop")
    tell(rt, Habit(statement="narrower"), scope="acme/shop", key="k")
    assert "finish" not in rt.resume(agent, run.id).actions and " ended, and " in rt.get_run(run.id).explain()


def test_erasing_a_confirmer_ends_what_a_step_wrote_on_the_advice_that_they_alone_stood_behind(rt):
    agent = Agent("a")
    body = lambda tips, ctx: ctx.remember(Habit(statement="learnt")) or Out()  # noqa: E731
    agent.goal(step("learn", Out, body, tips=list[Tip], ctx=Context))
    tip = rt.memory.confirm(tell(rt, Tip(statement="t"), STRANGER).id, by=OTHER)
    rt.revoke(tip.provenance.evidence[0], by=STRANGER)
    rt.run(agent)
    rt.erase("other", by=OWNER)
    assert rt.memory.browse(type=Habit) == []


def test_an_open_question_about_an_effect_outlasts_an_erasure_without_the_words(rt):
    agent = Agent("a")
    agent.goal(step("act", Out, raises(TimeoutError()), a=A), effect=True)
    rt.run(agent, A(text="secret"), by=OTHER)
    rt.erase("other", by=OWNER)
    assert [one.kind for one in rt.pending()] == ["outcome"] and "secret" not in dump(rt)


def test_erasure_takes_the_voters_reasons_from_a_request_that_is_still_open(rt):
    tell(rt, by=OTHER)
    rt.run(asking(quorum=2), A())
    request = rt.decide(rt.pending()[0].id, by=OWNER, approve=True, reason="secret")
    rt.erase("other", by=OWNER)
    with rt._db.read() as tx:
        assert (find(tx, request.id).state, "secret" in repr(find(tx, request.id))) == ("withdrawn", False)


@pytest.mark.parametrize("role", ["confirmer", "weaker supporter"])
def test_erasure_takes_a_name_from_memories_that_hold_none_of_its_words(rt, role):
    someone = Principal("zebedee", Authority.MEMBER if role == "confirmer" else Authority.UNTRUSTED)
    tip = tell(rt, Tip(statement="t"), STRANGER)
    if role == "confirmer":
        rt.memory.confirm(tip.id, by=someone)
        rt.revoke(tip.provenance.evidence[0], by=STRANGER)
    else:
        tell(rt, Tip(statement="t"), someone, source="web")
        rt.memory.remember(Habit(statement="made from it"), evidence=[rt.memory.confirm(tip.id, by=OWNER)])
    rt.erase("zebedee", by=OWNER)
    assert "zebedee" not in dump(rt)
