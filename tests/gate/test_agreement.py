"""Claims that agree under a key, and claims that dispute it."""

from datetime import timedelta

import pytest
from pydantic import BaseModel

from blackboard import (
    Agent,
    Approved,
    Authority,
    AuthorityError,
    Context,
    DefinitionError,
    Escalate,
    InputError,
    Principal,
    Promote,
    Remembered,
    Status,
    Verdict,
    Wait,
)
from blackboard.rules import independent_sources
from blackboard.testing import try_promotion

FINANCE = Principal("finance lead", Authority.OWNER, {"finance"})
FRAUD = Principal("fraud desk", Authority.MEMBER, {"fraud"})


class Bill(BaseModel):
    supplier: str = "acme"


class Released(BaseModel): ...


class Transfer(BaseModel):
    iban: str


class RememberedIban(Remembered):
    __identity__ = ("iban",)
    iban: str


class ApprovedIban(Approved):
    iban: str


def payer(sources=1, ask=None, waits=False, **options):
    agent = Agent("payer", strict=True)

    @agent.promotion(**options)
    def trust(memory: RememberedIban) -> Verdict[ApprovedIban]:
        value = ApprovedIban(iban=memory.iban)
        return independent_sources(memory, sources) or (
            Escalate(value, "finance", **ask) if ask else Promote(value)
        )

    @agent.action
    def release(bill: Bill, to: ApprovedIban) -> Released | Wait[Released]:
        return Wait("Release it?") if waits else Released()

    @agent.goal(effect=True)
    def pay(released: Released, to: ApprovedIban) -> Transfer:
        return Transfer(iban=to.iban)

    @agent.goal(cost=9)
    def give_up(bill: Bill) -> Transfer:
        return Transfer(iban="none")

    return agent, trust


def claim(rt, name, iban="DE01", authority=Authority.OWNER, source=None, **options):
    text = f"{name} says that it is {iban}"
    said = rt.memory.observe(text, by=Principal(name, authority), source=source or f"mail from {name}")
    return rt.memory.remember(
        RememberedIban(statement=text, iban=iban), evidence=[said], key="acme", **options
    )


def dispute(rt, name="stranger", iban="XX99", **options):
    return claim(rt, name, iban, Authority.UNTRUSTED, **options)


def paid(rt, agent):
    return rt.run(agent, Bill()).result.iban


def test_two_wordings_of_one_account_are_two_sources_and_stay_two_records(rt):
    first, second = claim(rt, "one"), claim(rt, "two")
    assert [rt.memory.record(one.id).state for one in (first, second)] == ["live", "live"]
    assert second.provenance.independent == rt.memory.record(first.id).provenance.independent == 2
    run = rt.run(payer(2)[0], Bill())
    assert run.result.iban == "DE01"
    assert {memory.id for memory in rt.why(run.id).grants[0].memories} == {first.id, second.id}


def test_each_record_named_as_evidence_is_a_source(rt):
    said = [rt.memory.observe("DE01", by=Principal(name, Authority.OWNER), source=name) for name in "ab"]
    memory = rt.memory.remember(RememberedIban(statement="It is DE01", iban="DE01"), evidence=said)
    assert memory.provenance.independent == 2
    assert (paid(rt, payer(2)[0]), paid(rt, payer(3)[0])) == ("DE01", "none")


def test_what_a_step_only_read_is_no_source_for_its_claim(rt):
    class RememberedNote(Remembered): ...

    said = [rt.memory.observe("Hello", by=Principal(name, Authority.OWNER), source=name) for name in "ab"]
    for one in said:
        rt.memory.remember(RememberedNote(statement=one.source), evidence=[one])
    agent = Agent("clerk")

    @agent.goal
    def note(bill: Bill, notes: list[RememberedNote], ctx: Context) -> Released:
        ctx.remember(RememberedIban(statement="It is DE01", iban="DE01"))
        return Released()

    rt.run(agent, Bill())
    assert [one.provenance.independent for one in rt.memory.browse(type=RememberedIban)] == [1]


@pytest.mark.parametrize(
    "second",
    [
        {"name": "one", "source": "a call"},
        {"name": "two", "source": "mail from one"},
        {"name": "two", "authority": Authority.MEMBER},
        {"name": "two", "confidence": 0.5},
        {"name": "two", "scope": "default/elsewhere"},
    ],
)
def test_a_claim_adds_no_source_if_it_shares_one_or_is_under_the_floor_or_out_of_sight(rt, second):
    claim(rt, "one")
    claim(rt, **second)
    assert paid(rt, payer(2)[0]) == "none"


def test_a_weaker_claim_counts_where_it_meets_the_rules_floor(rt):
    weaker = claim(rt, "one", authority=Authority.MEMBER)
    claim(rt, "two")
    assert rt.memory.record(weaker.id).state == "live"
    assert paid(rt, payer(2, min_authority=Authority.MEMBER)[0]) == "DE01"


def test_a_stronger_claim_that_agrees_leaves_the_grant_from_the_weaker(rt):
    agent, _ = payer(waits=True, min_authority=Authority.MEMBER)
    claim(rt, "one", authority=Authority.MEMBER)
    run = rt.run(agent, Bill())
    claim(rt, "two")
    assert rt.why(run.id).grants[0].now == "live"


def test_a_different_claim_supersedes_all_that_agreed(rt):
    earlier = [claim(rt, "one"), claim(rt, "two")]
    claim(rt, "three", "DE02")
    assert {rt.memory.record(one.id).state for one in earlier} == {"superseded"}
    assert paid(rt, payer(2)[0]) == "none"


@pytest.mark.parametrize(("names", "result"), [("ab", "none"), ("abc", "DE01")])
@pytest.mark.parametrize("how", ["revoked", "expired"])
def test_when_a_source_ends_the_grant_is_judged_again(rt, clock, names, result, how):
    agent, _ = payer(2, waits=True)
    first, *_ = [claim(rt, name, ttl=timedelta(days=1) if name == "a" else None) for name in names]
    run = rt.run(agent, Bill())
    if how == "revoked":
        rt.revoke(first.id, by=FINANCE, reason="forged")
    clock.advance(days=2 * (how == "expired"))
    if rt.resume(agent, run.id).status is Status.WAITING:
        rt.send(run.id, Released(), by=FINANCE)
    assert rt.resume(agent, run.id).result.iban == result


def test_when_a_source_ends_an_open_request_is_asked_again_without_it(rt):
    agent, _ = payer(2, ask={"reason": "Pay?"})
    first, *others = [claim(rt, name) for name in "abc"]
    run = rt.run(agent, Bill())
    rt.revoke(first.id, by=FINANCE, reason="forged")
    rt.resume(agent, run.id)
    [request] = rt.pending()
    assert {one.id for one in request.memories} == {one.id for one in others}
    assert rt.why(run.id).steps[-1].judged[0][0].id == others[-1].id


@pytest.mark.parametrize("names", ["iban", ("account",), 3])
def test_an_identity_must_name_fields(names):
    with pytest.raises(DefinitionError, match=r"tuple of its fields' names, such as \('iban',\)"):

        class RememberedWrong(Remembered):
            __identity__ = names
            iban: str


def test_disputes_are_shown_and_decide_nothing_unless_the_rule_asks(rt):
    dispute(rt, "earlier")
    claim(rt, "one")
    dispute(rt, "agreeing", "DE01")
    against = [dispute(rt, "first"), dispute(rt, "second", "YY88")]
    run = rt.run(payer()[0], Bill())
    assert run.result.iban == "DE01"
    assert {one.id for one in rt.why(run.id).steps[0].disputes} == {one.id for one in against}
    assert f"disputed by {against[0].id}" in str(rt.why(run.id))


def test_a_request_shows_a_dispute_that_came_while_it_waited(rt):
    claim(rt, "one")
    rt.run(payer(ask={"reason": "Pay?"})[0], Bill())
    against = dispute(rt)
    assert [one.id for one in rt.pending()[0].disputes] == [against.id]


@pytest.mark.parametrize("approve", [True, False])
def test_on_dispute_turns_promote_into_a_request_and_a_no_opens_no_other_route(rt, approve):
    agent, _ = payer(on_dispute="fraud")
    claim(rt, "one")
    assert paid(rt, agent) == "DE01"
    against = dispute(rt)
    run = rt.run(agent, Bill())
    [request] = rt.pending()
    assert (request.to, [one.id for one in request.disputes]) == ("fraud", [against.id])
    rt.decide(request.id, by=FRAUD, approve=approve)
    run = rt.resume(agent, run.id)
    assert run.result == Transfer(iban="DE01") if approve else run.status is Status.STOPPED


def test_a_dispute_reaches_a_grant_that_no_effect_has_used(rt):
    agent, _ = payer(waits=True, on_dispute="fraud")
    claim(rt, "one")
    run = rt.run(agent, Bill())
    rt.send(run.id, Released(), by=FINANCE)
    dispute(rt)
    assert rt.resume(agent, run.id).status is Status.WAITING
    assert [request.to for request in rt.pending()] == ["fraud"]


def test_a_yes_does_not_cover_a_dispute_that_came_after_it(rt):
    agent, _ = payer(on_dispute="fraud")
    claim(rt, "one")
    dispute(rt)
    run = rt.run(agent, Bill())
    rt.decide(rt.pending()[0].id, by=FRAUD, approve=True)
    dispute(rt, "another", "YY88")
    assert rt.resume(agent, run.id).status is Status.WAITING
    assert len(rt.pending()[0].disputes) == 2


def test_a_standing_yes_is_asked_about_once_for_each_dispute_and_lasts_no_longer(rt, clock):
    agent, _ = payer(ask={"ttl": timedelta(days=10)}, on_dispute="fraud")
    claim(rt, "one")

    def asks():
        run = rt.run(agent, Bill())
        asked = rt.pending()
        for request in asked:
            rt.decide(request.id, by=FRAUD if request.to == "fraud" else FINANCE, approve=True)
        assert rt.resume(agent, run.id).result.iban == "DE01"
        return [request.to for request in asked]

    assert (asks(), asks()) == (["finance"], [])
    clock.advance(days=8)
    dispute(rt)
    assert (asks(), asks()) == (["fraud"], [])
    clock.advance(days=3)
    assert (asks(), asks()) == (["finance"], [])


@pytest.mark.parametrize("how", ["confirm", "revoke", "expire"])
def test_a_dispute_is_settled_by_confirming_the_memory_or_ending_the_claim(rt, clock, how):
    memory, against = claim(rt, "one"), dispute(rt, ttl=timedelta(days=1))
    if how == "confirm":
        rt.memory.confirm(memory.id, by=FINANCE)
    if how == "revoke":
        rt.revoke(against.id, by=FINANCE, reason="phishing")
    clock.advance(days=2 * (how == "expire"))
    assert paid(rt, payer(on_dispute="fraud")[0]) == "DE01"


def test_a_dispute_cannot_be_buried_by_speaking_after_it(rt):
    claim(rt, "one")
    against = dispute(rt)
    dispute(rt, "accomplice", "DE01")
    rt.run(payer(on_dispute="fraud")[0], Bill())
    assert [one.id for one in rt.pending()[0].disputes] == [against.id]


def test_whoever_is_asked_about_a_dispute_cannot_put_in_a_value_of_their_own(rt):
    claim(rt, "one")
    claim(rt, FRAUD.name, "XX99", Authority.MEMBER)
    rt.run(payer(on_dispute="fraud")[0], Bill())
    [request] = rt.pending()
    assert request.question.startswith(
        "May trust grant this ApprovedIban? A weaker claim disputes its memory"
    )
    with pytest.raises(AuthorityError, match="Approve or deny it as it is"):
        rt.decide(request.id, by=FRAUD, approve=True, value={"iban": "XX99"})


def test_a_later_claim_that_agrees_clears_no_dispute_and_confirming_any_of_them_does(rt):
    agent, first, against = payer(on_dispute="fraud")[0], claim(rt, "one"), dispute(rt)
    claim(rt, "two")
    assert rt.run(agent, Bill()).status is Status.WAITING
    assert [one.id for one in rt.pending()[0].disputes] == [against.id]
    rt.memory.confirm(first.id, by=FINANCE)
    assert paid(rt, agent) == "DE01"


def test_junk_does_not_push_a_members_dispute_out_of_sight(rt):
    claim(rt, "one")
    members = claim(rt, "member", "XX99", Authority.MEMBER)
    for n in range(21):
        dispute(rt, iban=f"junk {n}")
    rt.run(payer(on_dispute="fraud")[0], Bill())
    assert rt.pending()[0].disputes[0].id == members.id
    assert "20 or more weaker claims" in rt.pending()[0].question


def test_one_more_source_does_not_cancel_a_standing_yes(rt):
    agent, _ = payer(2, ask={"ttl": timedelta(days=10)})
    claim(rt, "one"), claim(rt, "two")
    rt.run(agent, Bill())
    rt.decide(rt.pending()[0].id, by=FINANCE, approve=True)
    claim(rt, "three")
    assert paid(rt, agent) == "DE01"


@pytest.mark.parametrize(("source", "result"), [("a call", "DE01"), ("mail from one", "none")])
@pytest.mark.parametrize("when", ["before", "after"])
def test_a_fork_neither_loses_a_source_nor_invents_one(rt, when, source, result):
    claim(rt, "one")
    if when == "before":
        claim(rt, "two", source=source)
    rt.memory.fork("default", "heir", by=FINANCE)
    if when == "after":
        said = rt.memory.observe("DE01", by=Principal("two", Authority.OWNER), source=source, scope="heir")
        rt.memory.remember(RememberedIban(statement="DE01", iban="DE01"), evidence=[said], key="acme")
    assert rt.run(payer(2)[0], Bill(), scope="heir").result.iban == result


def test_try_promotion_takes_several_claims():
    agent, trust = payer(2, on_dispute="fraud")
    claims = [RememberedIban(statement=text, iban="DE01") for text in ("It is DE01", "Pay to DE01")]
    assert try_promotion(agent, trust, *claims, key="acme").outcome == "granted"
    assert try_promotion(agent, trust, *claims, key="acme", by=FINANCE).outcome == "rejected"
    claims.append(RememberedIban(statement="It has changed", iban="XX99"))
    speakers = [FINANCE, Principal("auditor", Authority.OWNER), Principal("stranger")]
    assert try_promotion(agent, trust, *claims, key="acme", by=speakers).to == "fraud"
    with pytest.raises(InputError, match="2 speakers for 3 memories"):
        try_promotion(agent, trust, *claims, by=speakers[:2])


def test_a_request_for_two_sources_is_judged_again_when_one_expires(rt, clock):
    agent, _ = payer(2, ask={"reason": "Pay?"})
    claim(rt, "one")
    claim(rt, "two", ttl=timedelta(hours=1))
    run = rt.run(agent, Bill())
    clock.advance(hours=2)
    assert rt.resume(agent, run.id).result.iban == "none"
    assert rt.pending() == []


def test_a_grant_expires_with_the_first_of_its_memories(rt):
    memory = claim(rt, "one", ttl=timedelta(hours=1))
    assert rt.why(rt.run(payer()[0], Bill()).id).grants[0].expiry == memory.expiry


def standing(rt, **options):
    agent, _ = payer(ask={"ttl": 3600}, **options)
    claim(rt, "one")
    rt.run(agent, Bill())
    rt.decide(rt.pending()[0].id, by=FINANCE, approve=True)
    dispute(rt)
    return agent, rt.run(agent, Bill())


def test_a_dispute_leaves_a_standing_yes_alone_unless_its_rule_names_a_role(rt):
    assert standing(rt)[1].result.iban == "DE01"


def test_the_role_for_a_dispute_cannot_correct_a_standing_yes_and_its_no_opens_no_other_route(rt):
    agent, run = standing(rt, on_dispute="fraud")
    [request] = rt.pending(run_id=run.id)
    with pytest.raises(AuthorityError):
        rt.decide(request.id, by=FRAUD, approve=True, value={"iban": "XX99"})
    rt.decide(request.id, by=FRAUD, approve=False)
    assert rt.resume(agent, run.id).status is Status.STOPPED
