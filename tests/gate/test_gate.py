from datetime import timedelta

import pytest

from blackboard import (
    Agent,
    AlreadyDecided,
    Approved,
    Authority,
    AuthorityError,
    Context,
    Escalate,
    InputError,
    Principal,
    Promote,
    Reject,
    Runtime,
    Status,
    Verdict,
    rules,
)
from blackboard.testing import try_promotion
from tests.support import (
    BOT,
    MEMBER,
    OWNER,
    STRANGER,
    A,
    B,
    Habit,
    Out,
    Pass,
    Tip,
    answer,
    at_once,
    gated,
    raises,
    step,
    tell,
)

SHORT, LONG = ["shortcut", "finish"], ["long_way", "finish"]
HABIT = Habit(statement="s")


def escalating(**options):
    return gated(lambda habit, a: Escalate(Pass(n=a.n), to="lead", **options))


@pytest.mark.parametrize(
    ("options", "by", "confidence", "route"),
    [
        ({}, MEMBER, 0.7, SHORT),
        ({}, MEMBER, 0.69, LONG),
        ({}, BOT, 1, LONG),
        ({"effect": True}, OWNER, 0.9, SHORT),
        ({"effect": True}, OWNER, 0.89, LONG),
        ({"effect": True}, MEMBER, 1, LONG),
        ({"min_authority": Authority.UNTRUSTED, "min_confidence": 0}, STRANGER, 0.1, SHORT),
    ],
)
def test_the_floor_climbs_with_impact_and_keeps_a_candidate_from_the_rule(rt, options, by, confidence, route):
    seen = []
    tell(rt, by=by, confidence=confidence)
    assert (
        rt.run(gated(lambda habit, a: seen.append(habit) or Promote(Pass()), **options), A()).actions == route
    )
    assert bool(seen) == (route == SHORT)


def test_the_floor_sees_an_effect_that_lies_further_on():
    agent = gated()
    agent.action(step("announce", A, out=Out), effect=True)
    assert (
        try_promotion(agent, agent._declarations[0].function, HABIT, A(), authority=Authority.MEMBER).outcome
        == "ineligible"
    )


def test_candidates_go_strongest_and_newest_first_and_junk_crowds_out_none(rt):
    seen = []
    for n, by in [(0, MEMBER), (1, OWNER), *((n, MEMBER) for n in range(2, 32))]:
        tell(rt, Habit(statement="s", n=n), by)
    agent = gated(lambda habit, a: seen.append(habit.n) or (Reject() if habit.n else Promote(Pass())))
    assert rt.run(agent, A()).actions == SHORT
    assert seen == [1, *range(31, 1, -1), 0]


@pytest.mark.parametrize(
    "rule", [raises(KeyError()), lambda **_: True, lambda **_: Pass(), lambda **_: Promote(B())]
)
def test_a_rule_that_raises_or_gives_no_proper_verdict_has_rejected(rt, rule):
    tell(rt)
    assert rt.run(gated(rule), A()).actions == LONG


def test_candidates_are_chosen_by_key_scope_and_expiry(rt, clock):
    agent = gated(key=step("key", str, lambda a: a.text, a=A))
    tell(rt, scope="acme", key="x", ttl=timedelta(days=1))
    routes = [
        rt.run(agent, A(text=key), scope=scope).actions
        for key, scope in (("x", "acme/shop"), ("y", "acme"), ("x", "acme-corp"))
    ]
    clock.advance(days=1)
    assert [*routes, rt.run(agent, A(text="x"), scope="acme").actions] == [SHORT, LONG, LONG, LONG]


def test_a_rule_sees_provenance_from_the_store(rt):
    memo, seen = tell(rt, by=MEMBER, confidence=0.8), []
    rt.run(gated(lambda habit, a: seen.append(habit.provenance)), A())
    assert (seen[0].id, seen[0].speakers, seen[0].authority, seen[0].confidence) == (
        memo.id,
        ("member",),
        Authority.MEMBER,
        0.8,
    )


@pytest.mark.parametrize("approve", [None, "no", "false", 1])
def test_only_true_approves(rt, approve):
    tell(rt)
    rt.run(escalating(), A())
    with pytest.raises(InputError):
        rt.decide(rt.pending()[0].id, by=OWNER, approve=approve)
    assert len(rt.pending()) == 1


@pytest.mark.parametrize(
    "by", [Principal("roleless", Authority.OWNER), Principal("model", Authority.AGENT, {"lead"})]
)
def test_deciding_takes_the_role_and_a_person(rt, by):
    tell(rt)
    rt.run(escalating(), A())
    with pytest.raises(AuthorityError):
        rt.decide(rt.pending()[0].id, by=by, approve=True)


def test_of_two_deciders_the_first_stands_and_the_second_is_told(rt, open_rt):
    tell(rt)
    run, other = rt.run(agent := escalating(), A()), open_rt()
    [request] = rt.pending()
    assert (request.skips, request.adds, request.evidence[0].speakers) == (
        ("long_way",),
        ("shortcut",),
        ("owner",),
    )
    yes, no = at_once(
        lambda: rt.decide(request.id, by=OWNER, approve=True),
        lambda: other.decide(request.id, by=MEMBER, approve=False),
    )
    assert isinstance(yes, AlreadyDecided) != isinstance(no, AlreadyDecided)
    assert other.resume(agent, run.id).actions == (SHORT if isinstance(no, AlreadyDecided) else LONG)


def test_a_yes_holds_for_its_run_alone(rt):
    tell(rt)
    agent = escalating()
    assert answer(rt, agent, rt.run(agent, A())).actions == SHORT
    assert rt.run(agent, A()).status is Status.WAITING


def test_a_standing_yes_covers_the_same_value_until_it_expires_or_is_revoked(rt, clock):
    tell(rt)
    answer(rt, agent := escalating(ttl=timedelta(days=1)), rt.run(agent, A()))
    assert rt.run(agent, A()).actions == SHORT
    assert rt.run(agent, A(n=1)).status is Status.WAITING
    clock.advance(days=1)
    run = answer(rt, agent, rt.run(agent, A()))
    rt.revoke(rt.why(run.id).grants[0].id, by=OWNER)
    assert rt.run(agent, A()).status is Status.WAITING


def test_silence_is_a_denial_and_a_late_yes_is_refused(rt, clock):
    tell(rt)
    run = rt.run(agent := escalating(timeout=timedelta(hours=1)), A())
    [request] = rt.pending()
    clock.advance(hours=1)
    with pytest.raises(AlreadyDecided, match="expired"):
        rt.decide(request.id, by=OWNER, approve=True)
    assert rt.resume(agent, run.id).actions == LONG


def test_after_a_revocation_the_rule_needs_a_person(rt):
    tell(rt)
    rt.revoke(rt.why(rt.run(agent := gated(), A()).id).grants[0].id, by=OWNER)
    run = rt.run(agent, A())
    with pytest.raises(AuthorityError):
        answer(rt, agent, run, by=MEMBER)
    assert answer(rt, agent, run).actions == SHORT


@pytest.mark.parametrize("how", ["expire", "revoke"])
def test_a_grant_that_ends_while_its_run_waits_enables_nothing(rt, clock, how):
    memo = tell(rt, ttl=timedelta(days=1))
    run = rt.run(agent := gated(confirm="lead"), A())
    clock.advance(days=1) if how == "expire" else rt.revoke(memo.id, by=OWNER)
    assert answer(rt, agent, rt.resume(agent, run.id)).actions == ["shortcut", *LONG]


def test_a_grant_that_only_met_a_condition_is_checked_too(rt):
    agent, memo = Agent("a"), tell(rt)
    agent.promotion(step("rule", Verdict[Pass], lambda habit: Promote(Pass()), habit=Habit))
    agent.goal(step("finish", Out, a=A), when=step("allowed", bool, lambda p: True, p=Pass), confirm="lead")
    run = rt.run(agent, A())
    rt.revoke(memo.id, by=OWNER)
    assert (rt.resume(agent, run.id).status, rt.pending()) == (Status.STUCK, [])


def vetting(**options):
    agent = Agent("vetting")
    agent.action(step("read", B, lambda tips: B(n=len(tips)), tips=list[Tip]))
    if options:
        agent.goal(
            step("act", Out, lambda b, tips: Out(n=len(tips)), b=B, tips=list[Tip]), effect=True, **options
        )
    else:
        agent.promotion(step("vet", Verdict[Pass], lambda b: Promote(Pass()) if b.n < 3 else Reject(), b=B))
        agent.goal(step("act", Out, granted=Pass), effect=True)
    agent.goal(step("other", Out), cost=9)
    return agent


def test_the_floor_covers_memory_behind_an_advised_input_and_its_refusal_ends_the_run(rt):
    agent = vetting()
    tell(rt, Tip(statement="1"))
    assert rt.run(agent).actions == ["read", "act"]
    tell(rt, Tip(statement="2"), STRANGER)
    run = rt.run(agent)
    assert rt.pending()[0].min_authority is Authority.OWNER
    denied = answer(rt, agent, run, approve=False)
    tell(rt, Tip(statement="3"))
    assert [(one.status, one.actions) for one in (denied, rt.run(agent))] == [(Status.STOPPED, ["read"])] * 2


def test_confirm_grants_the_exact_arguments_that_the_person_saw(rt, clock):
    tell(rt, Tip(statement="seen"), ttl=timedelta(hours=1))
    run = rt.run(agent := vetting(confirm="lead"))
    assert rt.pending()[0].value["tips"] == [{"statement": "seen"}]
    clock.advance(hours=2)
    tell(rt, Tip(statement="later")), tell(rt, Tip(statement="later still"))
    assert answer(rt, agent, run).result.n == 1


def test_a_quorum_needs_different_people_and_not_the_speaker(rt):
    tell(rt)
    run = rt.run(agent := escalating(quorum=2, not_speaker=True), A())
    with pytest.raises(AuthorityError, match="speaker"):
        answer(rt, agent, run)
    assert answer(rt, agent, run, by=MEMBER).status is Status.WAITING
    with pytest.raises(AlreadyDecided):
        answer(rt, agent, run, by=MEMBER)
    assert answer(rt, agent, run, by=Principal("third", Authority.MEMBER, {"lead"})).actions == SHORT


@pytest.mark.parametrize(
    ("check", "passes"),
    [
        (lambda m, ctx: rules.said_by(m, "lead"), True),
        (lambda m, ctx: rules.said_by(m, "billing"), False),
        (lambda m, ctx: rules.own_preference(m, ctx), False),
        (lambda m, ctx: rules.independent_sources(m, 2), True),
        (lambda m, ctx: rules.independent_sources(m, 3), False),
        (lambda m, ctx: rules.newer_than(m, timedelta(days=3), ctx), True),
        (lambda m, ctx: rules.newer_than(m, timedelta(days=1), ctx), False),
        (lambda m, ctx: rules.matches(m.n, 0), True),
        (lambda m, ctx: rules.matches(m.n, 1), False),
    ],
)
def test_stock_rules(clock, check, passes):
    agent, rt = Agent("a"), Runtime(clock=clock)
    agent.promotion(
        step("rule", Verdict[Pass], lambda m, ctx: check(m, ctx) or Promote(Pass()), m=Habit, ctx=Context)
    )
    tell(rt), tell(rt, source="again"), tell(rt, by=Principal("second", Authority.OWNER), source="wiki")
    clock.advance(days=2)
    assert (rt.run(agent, goal=Pass, by=OWNER).status is Status.DONE) == passes


def test_a_persons_own_preference_passes_for_them_alone():
    agent, rt = Agent("a"), Runtime()
    agent.promotion(
        step(
            "rule",
            Verdict[Pass],
            lambda m, ctx: rules.own_preference(m, ctx) or Promote(Pass()),
            m=Habit,
            ctx=Context,
        )
    )
    tell(rt, by=MEMBER)
    assert [rt.run(agent, goal=Pass, by=by).status for by in (MEMBER, OWNER, None)] == [
        "done",
        "stuck",
        "stuck",
    ]


def test_revoking_a_standing_yes_revokes_its_twin(rt):
    tell(rt)
    agent = escalating(ttl=timedelta(days=1))
    first, _ = [answer(rt, agent, run) for run in [rt.run(agent, A()), rt.run(agent, A())]]
    rt.revoke(rt.why(first.id).grants[0].id, by=OWNER)
    assert rt.run(agent, A()).status is Status.WAITING


def test_a_yes_that_expires_before_the_run_resumes_never_reaches_the_board(rt, clock):
    tell(rt)
    run = rt.run(agent := escalating(ttl=60), A())
    rt.decide(rt.pending()[0].id, by=OWNER, approve=True)
    clock.advance(seconds=60)
    assert (rt.resume(agent, run.id).actions, rt.why(run.id).grants) == (LONG, ())


def test_a_memory_that_is_revoked_while_its_rule_runs_grants_and_asks_nothing(rt):
    memo = tell(rt)
    agent = gated(lambda habit, a: rt.revoke(memo.id, by=OWNER) and Promote(Pass()))
    assert rt.run(agent, A()).actions == LONG


def test_a_rule_whose_own_grant_dies_while_it_runs_grants_nothing(rt):
    class Further(Approved): ...

    agent, memo = gated(), tell(rt)
    agent.promotion(
        step("on", Verdict[Further], lambda p: rt.revoke(memo.id, by=OWNER) and Promote(Further()), p=Pass)
    )
    assert rt.run(agent, A(), goal=Further).status is Status.STUCK


def test_an_effect_whose_grant_expires_stops_its_run(rt, clock):
    tell(rt, ttl=timedelta(days=1))
    run = rt.run(agent := gated(effect=True, confirm="lead"), A())
    clock.advance(days=1)
    assert rt.resume(agent, run.id).status is Status.STOPPED


@pytest.mark.parametrize(("by", "scope"), [(OWNER, "a/b"), (MEMBER, "a")], ids=["overridden", "contested"])
def test_a_memory_that_has_lost_its_key_is_no_candidate(rt, by, scope):
    tell(rt, Habit(statement="first", n=int(by is OWNER)), scope="a", key="k")
    tell(rt, Habit(statement="second", n=int(by is MEMBER)), by, scope=scope, key="k")
    agent = gated(lambda habit, a: Promote(Pass()) if habit.n else Reject())
    assert rt.run(agent, A(), scope="a/b").actions == LONG


@pytest.mark.parametrize("verdict", [Promote(Pass()), Escalate(Pass(), to="lead")])
def test_unsure_advice_behind_any_verdict_needs_an_owner(rt, verdict):
    agent = Agent("a")
    agent.action(step("read", B, tips=list[Tip]))
    agent.promotion(step("vet", Verdict[Pass], lambda b: verdict, b=B))
    tell(rt, Tip(statement="perhaps"), confidence=0.5)
    with pytest.raises(AuthorityError, match="OWNER"):
        answer(rt, agent, rt.run(agent, goal=Pass), by=MEMBER)
