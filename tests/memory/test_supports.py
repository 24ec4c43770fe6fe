"""A memory that several things stand behind, and the doubts that weaker ones can raise."""

from datetime import UTC, datetime, timedelta

import pytest

from blackboard import Agent, Authority, Context, InputError, Principal, Promote, Remembered, Status, Verdict
from blackboard.memory import Policies, Screening, _claims
from blackboard.store import EVERYWHERE, POSTGRES, audit, below
from blackboard.store.tables import records
from tests.support import BOT, MEMBER, OWNER, STRANGER, A, B, Habit, Out, Pass, Tip, gated, step, tell


def said(rt, by=OWNER, text="words", **options):
    return rt.memory.observe(text, by=by, **{"source": "chat", **options})


def state(rt, record):
    return rt.memory.record(record.id).state


def learn(rt, text, scope="default", cls=Habit):
    agent = Agent("learner")
    body = lambda tips, ctx: ctx.remember(cls(statement=text), key="k") or Out()  # noqa: E731
    agent.goal(step("learn", Out, body, tips=list[Tip], ctx=Context))
    rt.run(agent, scope=scope)
    return next(one for one in rt.memory.everything() if one.text == text)


class Other(Remembered): ...


def test_a_weakened_claim_casts_doubt_only_on_the_same_steps_live_claim_of_its_type_and_scope(rt):
    elsewhere, of_another_type = learn(rt, "elsewhere", "other"), learn(rt, "another type", "acme", Other)
    ended, same = learn(rt, "ended", "acme"), learn(rt, "same", "acme")
    tell(rt, Tip(statement="junk"), STRANGER, scope="acme")
    learn(rt, "weakened", "acme")
    assert [one.id for one in rt.memory.pending()] == [same.id]
    assert [rt.memory.record(one.id).review for one in (elsewhere, of_another_type, ended)] == [None] * 3


def test_a_doubt_is_raised_in_each_scope_and_saying_it_again_settles_it(rt):
    learn(rt, "first", "acme")
    junk = tell(rt, Tip(statement="junk"), STRANGER, scope="acme")
    learn(rt, "weakened", "acme/one")
    learn(rt, "weakened too", "acme/two")
    agent = gated(min_authority=Authority.AGENT)
    assert [rt.run(agent, A(), scope=f"acme/{one}").status for one in ("one", "two", "three")] == [
        Status.WAITING,
        Status.WAITING,
        Status.DONE,
    ]
    rt.revoke(junk.id, by=OWNER)
    learn(rt, "settled", "solo")
    junk = tell(rt, Tip(statement="junk"), STRANGER, scope="solo")
    learn(rt, "unsettled", "solo")
    rt.revoke(junk.id, by=OWNER)
    learn(rt, "settled", "solo")
    assert rt.memory.pending(scope="solo") == []


def test_a_persons_claim_is_not_outdated_by_a_step(rt):
    tell(rt, by=BOT, key="k")
    tell(rt, Tip(statement="junk"), STRANGER)
    learn(rt, "weakened")
    assert rt.memory.pending() == []


def test_another_steps_claim_is_not_outdated_by_a_step_that_only_repeated_it_without_a_run(rt):
    first = learn(rt, "first")
    rt.memory.remember(Habit(statement="first"), key="k", evidence=[said(rt, BOT)])
    tell(rt, Tip(statement="junk"), STRANGER)
    learn(rt, "weakened")
    assert [one.id for one in rt.memory.pending()] == [first.id]


def test_a_run_that_updates_the_memory_behind_its_own_effect_goes_on(rt):
    agent = Agent("a")
    agent.promotion(
        step("rule", Verdict[Pass], lambda h: Promote(Pass()), h=Habit), min_authority=Authority.AGENT
    )
    update = lambda p, ctx: ctx.remember(Habit(statement="new"), key="k") or B()  # noqa: E731
    agent.action(step("act", B, update, p=Pass, ctx=Context), effect=True)
    agent.goal(step("finish", Out, b=B))
    tell(rt, by=BOT, key="k")
    run = rt.run(agent)
    assert "superseded" not in run.reason and [one.text for one in rt.memory.browse(type=Habit)] == ["new"]


def test_a_claim_may_cite_what_it_replaces_and_others_that_cite_it_fall(rt):
    old = tell(rt, key="k")
    built = rt.memory.remember(Tip(statement="built"), evidence=[old])
    new = rt.memory.remember(Habit(statement="new"), evidence=[old], key="k")
    assert [state(rt, one) for one in (old, built, new)] == ["superseded", "revoked", "live"]


def test_a_memory_falls_with_the_strongest_of_the_records_that_end(rt):
    for n in range(8):
        both = [said(rt, by, f"{n}", source=f"web{n}") for by in (STRANGER, OWNER)]
        memory = rt.memory.remember(Habit(statement=f"{n}"), evidence=both)
        rt.memory.confirm(memory.id, by=OWNER)
        rt.revoke(source=f"web{n}", by=OWNER)
        assert state(rt, memory) == "revoked"


def test_forgetting_expires_what_cites_the_memory_and_keeps_an_earlier_expiry(open_rt, clock):
    rt = open_rt(policies=Policies(retention=lambda name, age: 0.0 if name == "Habit" else 1.0))
    memory = tell(rt)
    built = rt.memory.remember(Tip(statement="built"), evidence=[memory])
    brief = rt.memory.remember(Tip(statement="brief"), evidence=[memory], ttl=timedelta(seconds=1))
    clock.advance(seconds=60)
    rt.memory.forget(scope="default", by=OWNER)
    assert (state(rt, built), rt.memory.record(brief.id).provenance.expiry) == (
        "expired",
        brief.provenance.expiry,
    )


def test_the_same_evidence_or_an_echo_adds_no_confidence(rt):
    words = said(rt)
    first = rt.memory.remember(Habit(statement="s"), evidence=[words], confidence=0.5)
    again = rt.memory.remember(Habit(statement="s"), evidence=[words], confidence=0.5)
    echo = rt.memory.remember(Habit(statement="s"), evidence=[first], confidence=0.9)
    assert (again.provenance, echo.provenance) == (first.provenance, first.provenance)


def test_a_confirmation_is_certain_and_is_kept_in_its_memorys_scope(rt):
    memory = rt.memory.confirm(tell(rt, by=STRANGER, scope="acme", confidence=0.2).id, by=OWNER)
    assert (memory.confidence, {one.scope for one in rt.memory.everything()}) == (1, {"acme"})


def test_only_a_live_or_held_memory_can_be_confirmed(rt):
    memory = tell(rt)
    rt.revoke(memory.id, by=OWNER)
    for id, what in ((memory.id, "revoked"), (said(rt).id, "an observation")):
        with pytest.raises(InputError, match=f"is {what}, and only"):
            rt.memory.confirm(id, by=OWNER)


def test_losing_a_support_does_not_bring_an_expired_memory_back(rt, clock):
    rt.memory.remember(Habit(statement="s"), evidence=[said(rt)], ttl=timedelta(seconds=1))
    memory = rt.memory.remember(
        Habit(statement="s"), evidence=[second := said(rt, text="again")], ttl=timedelta(seconds=2)
    )
    clock.advance(seconds=60)
    rt.revoke(second.id, by=OWNER)
    assert state(rt, memory) == "expired"


def test_a_lost_support_leaves_no_tie_to_its_memory_and_keeps_its_other_ties(rt):
    shared, extra = said(rt, text="shared"), said(rt, text="extra")
    memory = tell(rt, Habit(statement="first"))
    rt.memory.remember(Habit(statement="first"), evidence=[shared, extra])
    other = rt.memory.remember(Tip(statement="other"), evidence=[shared])
    rt.revoke(extra.id, by=OWNER)
    built = rt.memory.remember(Tip(statement="built"), evidence=[memory])
    rt.revoke(shared.id, by=OWNER)
    assert [state(rt, one) for one in (memory, built, other)] == ["live", "live", "revoked"]


def test_each_memory_that_others_also_claimed_is_written_again_on_their_word(rt):
    words = said(rt, OWNER)
    for n in range(6):
        rt.memory.remember(Tip(statement=f"alone {n}"), evidence=[words])
    for n in range(3):
        rt.memory.remember(Habit(statement=f"shared {n}"), evidence=[words])
        tell(rt, Habit(statement=f"shared {n}"), confidence=0.5)
        tell(rt, Habit(statement=f"shared {n}"), Principal("second", Authority.OWNER), source="later")
    rt.revoke(words.id, by=OWNER)
    assert [one.confidence for one in rt.memory.browse(type=Habit)] == [1] * 3
    rt.revoke(source="later", by=OWNER)
    assert [one.confidence for one in rt.memory.browse(type=Habit)] == [0.5] * 3


def test_a_held_memory_that_is_written_again_is_still_held_even_if_it_was_once_confirmed(open_rt):
    rt = open_rt(policies=Policies(write_filter=lambda value: Screening("hold", "look first")))
    memory = tell(rt, by=OWNER, source="first")
    rt.memory.confirm(memory.id, by=OWNER)
    tell(rt, by=OWNER, source="second")
    rt.revoke(source=f"confirmation:{memory.id}", by=OWNER)
    assert rt.memory.browse(type=Habit) == []
    rt.revoke(source="first", by=OWNER)
    assert rt.memory.browse(type=Habit) == []


@pytest.mark.parametrize(("also_cites", "settled"), [(BOT, True), (STRANGER, False)])
def test_an_echo_changes_nothing_and_settles_a_doubt_only_at_the_memorys_own_authority(
    rt, also_cites, settled
):
    first = learn(rt, "first")
    tell(rt, Tip(statement="junk"), STRANGER)
    learn(rt, "weakened")
    echo = rt.memory.remember(Habit(statement="first"), key="k", evidence=[first, said(rt, also_cites)])
    assert (echo.id, rt.memory.pending() == []) == (first.id, settled)


def test_a_claim_made_at_the_moment_that_its_twin_expires_is_a_new_memory(rt, clock):
    first = tell(rt, ttl=timedelta(seconds=1))
    clock.advance(seconds=1)
    assert tell(rt).id != first.id and state(rt, first) == "expired"


def test_a_claim_contradicts_the_other_value_under_its_key(rt):
    stronger, weaker = tell(rt, Habit(statement="a"), key="k"), tell(rt, Habit(statement="b"), BOT, key="k")
    with rt._db.read() as tx:
        assert (weaker.id, stronger.id, "contradicts") in [tuple(edge) for edge in below(tx, [weaker.id])]


def test_what_a_step_remembers_is_nobodys_own_words(rt):
    agent, words = Agent("a"), said(rt, STRANGER)
    agent.goal(
        step(
            "note", Out, lambda ctx: ctx.remember(Tip(statement="t"), evidence=[words]) or Out(), ctx=Context
        )
    )
    rt.run(agent)
    assert rt.memory.browse(type=Tip, speaker="stranger") == [] != rt.memory.browse(type=Tip)


def test_only_a_keyed_write_in_a_forked_tenant_locks_every_tenant(rt):
    def lock(scope, key):
        with rt._db.read() as tx:
            # SQLite has one lock in any case, so this asks what a server would do.
            tx.dialect = POSTGRES
            return _claims.lock_for(tx, _claims.Claim(Tip(statement="t"), scope=scope, key=key))

    tell(rt, scope="abc/one")
    rt.memory.fork("abc/one", "heir", by=OWNER)
    assert lock("abc/two", "k") == EVERYWHERE
    assert [lock(*one) for one in [("abc/two", None), ("abd", "k"), ("a_c", "k")]] == [
        "abc/two",
        "abd",
        "a_c",
    ]


@pytest.mark.parametrize("differs", ["scope", "key", "subject"])
def test_the_same_words_under_another_scope_key_or_subject_are_another_memory(rt, differs):
    first, second = (tell(rt, **{differs: name}) for name in ("one", "two"))
    assert (getattr(first, differs), getattr(second, differs)) == ("one", "two")


@pytest.mark.parametrize("label", ["key", "subject"])
def test_a_key_or_a_subject_must_be_a_label(rt, label):
    with pytest.raises(InputError, match=label):
        tell(rt, **{label: "two\nlines"})


def test_a_memory_has_the_speaker_and_the_time_of_its_evidence_and_a_steps_has_its_own_time(rt, clock):
    agent, words = Agent("a"), said(rt, MEMBER)
    agent.goal(
        step(
            "note", Out, lambda ctx: ctx.remember(Tip(statement="t"), evidence=[words]) or Out(), ctx=Context
        )
    )
    clock.advance(days=1)
    memory = rt.memory.remember(Habit(statement="s"), evidence=[words])
    rt.run(agent)
    assert (memory.at, rt.memory.browse(type=Tip)[0].at) == (words.at, clock())
    assert [one.id for one in rt.memory.browse(type=Habit, speaker="member")] == [memory.id]


@pytest.mark.parametrize(
    "other",
    [
        {"scope": "b"},
        {"source": "b"},
        {"text": "b"},
        {"by": Principal("b", Authority.OWNER)},
        {"by": Principal("owner")},
        {"at": datetime(2020, 1, 2, tzinfo=UTC)},
    ],
    ids=["scope", "source", "text", "speaker", "authority", "time"],
)
def test_dated_words_are_one_observation_only_if_everything_about_them_is_the_same(rt, other):
    when = {"at": datetime(2020, 1, 1, tzinfo=UTC)}
    first = said(rt, **when)
    assert said(rt, **when).id == first.id != said(rt, **when | other).id


def test_turns_are_numbered_within_a_source_and_scope(rt):
    for source, scope in [("a", "one"), ("b", "one"), ("a", "two"), ("a", "one"), ("a", "one")]:
        said(rt, source=source, scope=scope)
    with rt._db.read() as tx:
        assert [row.turn for row in tx.all(records.select().order_by(records.c.seq))] == [1, 1, 1, 2, 3]


def test_a_claim_on_evidence_that_is_known_or_that_rests_on_the_memory_is_no_new_support(rt):
    words = said(rt)
    memory = rt.memory.remember(Habit(statement="s"), evidence=[words])
    built = rt.memory.remember(Tip(statement="built"), evidence=[memory])
    for evidence in (words, built):
        rt.memory.remember(Habit(statement="s"), evidence=[evidence])
    assert "reinforce" not in [event.kind for event in audit.events(rt._db)]


def test_confirming_a_memory_that_cites_its_rival_does_not_end_it(rt):
    rival = tell(rt, by=MEMBER, key="k")
    weak = rt.memory.remember(Habit(statement="new"), evidence=[rival, said(rt, BOT)], key="k")
    assert rt.memory.confirm(weak.id, by=MEMBER).state == state(rt, weak) == "live"


def test_an_observation_keeps_its_speakers_roles(rt):
    assert tell(rt).provenance.roles == {"lead"}


def test_a_runs_update_spares_its_own_memories_and_ends_the_others_that_cite_the_old_claim(rt):
    old, agent = tell(rt, by=BOT, key="k"), Agent("a")

    def update(ctx):
        for n in range(12):
            ctx.remember(Tip(statement=f"own {n}"), evidence=[old])
        ctx.remember(Habit(statement="new"), key="k")
        return Out()

    agent.goal(step("update", Out, update, ctx=Context))
    for n in range(12):
        rt.memory.remember(Tip(statement=f"other {n}"), evidence=[old])
    rt.run(agent)
    assert {one.text.split()[0] for one in rt.memory.browse(type=Tip)} == {"own"}


def test_a_released_memory_that_is_written_again_without_its_release_is_held_again(open_rt):
    rt = open_rt(policies=Policies(write_filter=lambda value: Screening("hold", "look first")))
    rt.memory.confirm(tell(rt, source="first").id, by=OWNER)
    tell(rt, source="second")
    rt.revoke(source="first", by=OWNER)
    assert [one.source for one in rt.memory.pending()] == ["second"]


def test_a_memory_that_loses_its_confirmation_with_its_evidence_takes_only_what_is_no_stronger(rt):
    words = said(rt, STRANGER)
    memory = rt.memory.confirm(rt.memory.remember(Tip(statement="t"), evidence=[words]).id, by=MEMBER)
    made = rt.memory.confirm(rt.memory.remember(Habit(statement="h"), evidence=[memory]).id, by=OWNER)
    rt.revoke(words.id, by=STRANGER)
    rt.revoke(source=f"confirmation:{memory.id}", by=MEMBER)
    assert (state(rt, memory), state(rt, made)) == ("revoked", "live")


def test_a_confirmation_rests_on_the_confirmers_word_and_not_on_the_evidence_that_it_lists(rt):
    words = said(rt, STRANGER)
    memory = rt.memory.confirm(rt.memory.remember(Tip(statement="t"), evidence=[words]).id, by=MEMBER)
    rt.memory.confirm(memory.id, by=OWNER)
    rt.revoke(words.id, by=STRANGER)
    [_, owners] = rt.memory.browse(source=f"confirmation:{memory.id}")[::-1]
    rt.revoke(owners.id, by=OWNER)
    assert (state(rt, memory), rt.memory.record(memory.id).authority) == ("live", Authority.MEMBER)
