"""The gate's rulings, with no run and no database."""

from types import SimpleNamespace

import pytest

from blackboard import Allow, Approved, Authority, Escalate, Promote, Reject, gate
from blackboard.gate._candidates import Circumstances, rule_on_candidate
from blackboard.gate._proposed_calls import CallAnswer, ProposedCall, rule_on_list
from blackboard.gate._rulings import Disputed, Gaps, InDoubt, RevokedBefore, RuleSaid, SaidNo, UnderFloor, Who
from blackboard.gate._sources import Source, weakest
from blackboard.gate._verdicts import GuardVerdict, confirm_verdicts

OWNER, MEMBER = Authority.OWNER, Authority.MEMBER
ARGUMENTS = {"amount": 5}
TIP = Source("mem_tip", Authority.UNTRUSTED)
POLICY = Source("mem_policy", OWNER)


class Waiver(Approved):
    pass


def escalating(role="lead", **terms):
    return GuardVerdict("check", Escalate(to=role, **terms))


def rule_on_call(arguments, verdicts, sources, answers=()):
    return gate.rule_on_call(ProposedCall("pay", arguments, verdicts, OWNER, sources=sources), answers)


def confirmed_list(arguments):
    return ProposedCall("pay", arguments, confirm_verdicts(Escalate(to="lead")))


def yes_to(ruling):
    return [CallAnswer("req", [ask.mark, *ask.covers], ask.shows, grant="grt") for ask in ruling.asks]


@pytest.mark.parametrize(
    "stricter",
    [Who("lead", OWNER), Who("lead", quorum=2), Who("lead", not_speaker=True)],
)
def test_a_yes_from_stricter_people_satisfies_laxer_terms_and_not_the_reverse(stricter):
    assert stricter.satisfies(Who("lead"))
    assert not Who("lead").satisfies(stricter)
    assert Who("lead").and_also(stricter) == stricter
    assert stricter.and_also(Who("lead")) == stricter


def test_a_yes_from_one_role_satisfies_no_other():
    assert not Who("lead").satisfies(Who("billing"))
    assert Who("lead").satisfies(Who(None))


def test_a_rejection_asks_nobody_even_beside_an_escalation():
    ruling = rule_on_call(ARGUMENTS, [escalating(), GuardVerdict("cap", Reject("too much"))], [])
    assert ruling.outcome == "rejected"
    assert list(ruling.reasons) == [RuleSaid("cap", "too much")]
    assert not ruling.asks


def test_one_role_is_asked_once_on_the_strictest_terms():
    verdicts = [escalating(timeout=60), escalating(quorum=2, timeout=30), escalating(not_speaker=True)]
    [ask] = rule_on_call(ARGUMENTS, verdicts, []).asks
    assert ask.who == Who("lead", MEMBER, 2, True)
    assert ask.timeout == 30


def test_a_call_is_allowed_only_once_every_role_has_agreed():
    verdicts = [escalating("lead"), escalating("billing")]
    answers = yes_to(rule_on_call(ARGUMENTS, verdicts, []))
    assert rule_on_call(ARGUMENTS, verdicts, [], answers[:1]).unanswered.who.role == "billing"
    assert rule_on_call(ARGUMENTS, verdicts, [], answers).outcome == "allowed"


@pytest.mark.parametrize(
    ("arguments", "verdict"),
    [
        ({"amount": 6}, escalating()),
        (ARGUMENTS, escalating(quorum=2)),
        (ARGUMENTS, GuardVerdict("check", Escalate(to="lead"), gaps={"mem_rule": "it is held"})),
    ],
)
def test_a_yes_covers_no_other_arguments_people_or_gaps(arguments, verdict):
    answers = yes_to(rule_on_call(ARGUMENTS, [escalating()], []))
    assert rule_on_call(arguments, [verdict], [], answers).outcome == "escalated"


def test_an_open_request_is_reused_and_one_whose_yes_has_ended_is_not():
    [ask] = rule_on_call(ARGUMENTS, [escalating()], []).asks
    still_open = rule_on_call(ARGUMENTS, [escalating()], [], [CallAnswer("req", [ask.mark], is_open=True)])
    ended = rule_on_call(ARGUMENTS, [escalating()], [], [CallAnswer("req", [ask.mark])])
    assert still_open.unanswered.request == "req"
    assert ended.unanswered.request is None


def test_a_no_stands_when_no_guard_asks_any_more():
    no = SaidNo("lee", "not today", forced=False)
    ruling = rule_on_call(ARGUMENTS, [], [], [CallAnswer("req", ["old"], no=no)])
    assert ruling.outcome == "rejected"
    assert ruling.said_no == no


@pytest.mark.parametrize("source", [TIP, Source("mem_old", OWNER, live=False)])
def test_a_weak_or_ended_source_turns_an_allow_into_a_question_for_an_owner(source):
    ruling = rule_on_call(ARGUMENTS, [GuardVerdict("check", Allow())], [POLICY, source])
    assert ruling.unanswered.who == Who(None, OWNER)
    assert ruling.unanswered.forced
    assert [one.sources for one in ruling.reasons if isinstance(one, UnderFloor)] == [[source]]


def test_a_gap_in_a_set_asks_the_role_that_the_guard_names():
    verdict = GuardVerdict("check", Allow(), ask="lead", gaps={"mem_rule": "it is held"})
    ruling = rule_on_call(ARGUMENTS, [verdict], [])
    assert ruling.unanswered.who == Who("lead")
    assert list(ruling.unanswered.about) == ["mem_rule"]
    assert Gaps({"mem_rule": "it is held"}) in ruling.reasons


def test_an_ask_is_not_forced_if_a_guard_would_have_asked_that_role_anyway():
    verdicts = [GuardVerdict("check", Allow(), ask="lead"), escalating()]
    assert not rule_on_call(ARGUMENTS, verdicts, [TIP]).unanswered.forced


def test_a_yes_to_a_list_answers_what_it_showed_of_each_item_and_no_other_role():
    verdicts = [escalating("lead", quorum=2), escalating("billing")]
    whole = rule_on_list(confirmed_list({"all": [5]}), {0: rule_on_call(ARGUMENTS, verdicts, [])}, [])
    assert [ask.who for ask in whole.asks] == [Who("lead", MEMBER, 2)]
    assert rule_on_call(ARGUMENTS, verdicts, [], yes_to(whole)).unanswered.who.role == "billing"


def test_one_rejected_item_refuses_its_list():
    items = {0: rule_on_call({}, [], []), 1: rule_on_call({}, [GuardVerdict("cap", Reject())], [])}
    assert rule_on_list(confirmed_list({}), items, []).outcome == "rejected"


def test_the_weakest_source_is_below_every_floor_once_it_has_ended():
    assert weakest([POLICY, TIP]) == Authority.UNTRUSTED
    assert weakest([POLICY, Source("mem_old", OWNER, live=False)]) < Authority.UNTRUSTED
    assert weakest([]) is None


def candidate(verdict, source=POLICY, **circumstances):
    return rule_on_candidate("waive", verdict, Circumstances((MEMBER, 0.7), [source], **circumstances))


def test_a_candidate_exactly_at_the_floor_is_granted():
    assert candidate(Promote(Waiver()), Source("mem", MEMBER, 0.7)).outcome == "allowed"


@pytest.mark.parametrize("source", [TIP, Source("mem", OWNER, 0.6), Source("mem", OWNER, live=False)])
def test_a_candidate_under_the_floor_takes_an_owner(source):
    assert candidate(Promote(Waiver()), source).unanswered.who == Who(None, OWNER)
    assert candidate(Promote(Waiver()), source).unanswered.forced
    assert candidate(Escalate(Waiver(), "lead"), source).unanswered.who == Who("lead", OWNER)


@pytest.mark.parametrize(("source", "needed"), [(POLICY, OWNER), (Source("mem", MEMBER), MEMBER)])
def test_a_doubt_takes_someone_as_strong_as_the_memory(source, needed):
    ruling = candidate(Promote(Waiver()), source, doubt=InDoubt("obs", "its evidence was revoked"))
    assert ruling.unanswered.who == Who(None, needed)
    assert ruling.unanswered.forced


def test_a_rule_whose_grant_was_revoked_asks_an_owner_from_then_on():
    ruling = candidate(Promote(Waiver()), Source("mem", MEMBER), revoked_before=True)
    assert ruling.unanswered.who == Who(None, OWNER)
    assert not ruling.unanswered.forced
    assert RevokedBefore() in ruling.reasons


def test_a_dispute_asks_only_where_the_rule_names_a_role_for_it():
    assert candidate(Promote(Waiver()), disputes=["mem_rival"]).outcome == "allowed"
    assert candidate(Promote(Waiver()), on_dispute="lead").outcome == "allowed"
    ruling = candidate(Promote(Waiver()), disputes=["mem_rival"], on_dispute="lead")
    assert ruling.unanswered.who == Who("lead")
    assert ruling.unanswered.forced
    assert Disputed(["mem_rival"]) in ruling.reasons


def test_a_rule_that_escalates_keeps_its_own_terms_in_a_dispute():
    verdict = Escalate(Waiver(), "legal", quorum=2, not_speaker=True, timeout=9)
    ask = candidate(verdict, disputes=["mem_rival"], on_dispute="lead").unanswered
    assert ask.who == Who("legal", MEMBER, 2, True)
    assert ask.timeout == 9
    assert not ask.forced


def test_two_guards_gaps_are_both_told_of():
    verdicts = [GuardVerdict(name, Allow(), gaps={f"mem_{name}": "it is held"}) for name in "ab"]
    assert list(rule_on_call(ARGUMENTS, verdicts, []).unanswered.about) == ["mem_a", "mem_b"]


def test_a_rules_version_changes_with_a_doubt_and_with_the_disputes_that_it_heeds():
    def version(role, doubt=None, disputes=()):
        return gate.rule_version(SimpleNamespace(code="c", on_dispute=role), (OWNER, 0.9), doubt, disputes)

    heeding = [version("lead"), version("legal"), version("lead", "obs"), version("lead", None, ["mem"])]
    assert len({version(None), *heeding}) == 5
    assert version(None, None, ["mem"]) == version(None)
