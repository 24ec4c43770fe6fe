"""After a resumption, run rules again so that the gate can say whether their requests and grants still stand."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ... import gate
from ...actions import PromotionSpec
from ...board import Packed, Record, Reject, moment, pack
from ...gate import Answer, Proposing
from ...memory._doubts import doubt_about
from ...memory._reader import Candidates
from ...memory._rivals import disputes
from ...store import Tx, records, requests
from .._calls import Call, bind, call_on
from .._outcomes import Waiting
from .._plans import Planner, Target
from ..journal import Granted, read_state, rows
from ._interface import StepRuntime
from ._judgement import key_for, offer_digest, offer_for, run_rule, verdict_from, version_of_rule


@dataclass(frozen=True)
class _Earlier:
    """A verdict from before, and what came of it."""

    memory: str | None
    code: str | None
    at: float
    asked: rows.Asked | None
    grant: str | None
    used: bool = False
    """An effect has stood on its grant."""


def request_stands(
    rt: StepRuntime, call: Call[PromotionSpec], asked: rows.Asked, answer: Answer
) -> Waiting[bool]:
    earlier = _Earlier(
        asked.memory, rt.state.current.code, rt.state.judged_at, asked, answer.given.get("grant")
    )
    stands, code = yield from _stands(rt, call, earlier)
    if stands and code != earlier.code:
        rt.journal.append(rows.Rejudged(node=call.node, step=call.spec.name, code=code))
    return stands


def member_stands(rt: StepRuntime, call: Call[PromotionSpec], member: rows.Member) -> Waiting[bool]:
    """Whether a verdict on a candidate for a set still holds. A person's no always does."""
    if member.verdict == "denied":
        return True
    if member.verdict == "rejected":
        return not (member.gap or gate.rule_changed(member.code, version_of_rule(rt, call, None)))
    asked = None
    if member.request:
        facts: dict[str, Any] = {"request": member.request, "code": member.code, "offer": member.offer}
        asked = rows.Asked(node=member.node, step=member.step, kind="promotion", elapsed=0, **facts)
    used = bool(member.grant and rt.state.grants.among([member.grant], rt.state.grants.acted))
    earlier = _Earlier(member.memory, member.code, member.judged_at, asked, member.grant, used)
    return (yield from _stands(rt, call, earlier))[0]


def _grant_in_a_set_stands(rt: StepRuntime, grant: str) -> Waiting[bool]:
    member = next((one for one in rt.state.members.values() if one.grant == grant), None)
    rule = member and rt.graph.specs.get(member.step)
    call = bind(rt.run_id, rule, rt.state.board) if isinstance(rule, PromotionSpec) else None
    return bool(member and call and call.node == member.of and (yield from member_stands(rt, call, member)))


def judge_again(rt: StepRuntime, grants: Iterable[str]) -> Waiting[None]:
    """Overrule each of these grants that the running code would not give."""
    for grant in grants:
        granted = rt.state.granted[grant]
        known = rt.state.grants
        stands, code = yield from _grant_stands(
            rt, grant, granted, used=bool(known.among([grant], known.acted))
        )
        if not stands or code != granted.code:
            row = rows.Rejudged(
                node=granted.done.node, step=granted.done.step, grant=grant, stands=stands, code=code
            )
            rt.journal.write(partial(_record, rt, row), audited=True)


def _record(rt: StepRuntime, row: rows.Rejudged, tx: Tx) -> None:
    if row.grant and not row.stands:
        gate.end_grant(tx, row.grant)
    rt.journal.add(row)


def _grant_stands(
    rt: StepRuntime, grant: str, granted: Granted, used: bool
) -> Waiting[tuple[bool, str | None]]:
    done = granted.done
    spec = rt.graph.specs.get(granted.done.step)
    if spec is None:
        return False, None
    if isinstance(done, rows.Gathered):
        return (yield from _grant_in_a_set_stands(rt, grant)), granted.code
    if granted.children:
        insides = (_inside(rt, done.step, child) for child in granted.children)
        if not (inner := next((one for one in insides if one and grant in one.state.granted), None)):
            return False, None
        within = inner.state.granted[grant]
        return (
            yield from _grant_stands(inner, grant, replace(within, code=granted.code or within.code), used)
        )
    if granted.confirmation:
        # A confirmed step has run, on the arguments that were shown. Only who had to agree can still differ.
        asked = rt.journal.read(partial(requests.find, id=granted.confirmation))
        terms = gate.terms_of(asked)
        now = spec.confirmation
        return now is None or (now.to == terms.role and now.quorum <= terms.quorum), None
    entries = {fact: rt.state.board.entries[id] for fact, id in done.inputs.items()}
    if not isinstance(spec, PromotionSpec) or not entries.keys() >= set(spec.required):
        return False, None
    earlier = _Earlier(granted.memory, granted.code, granted.judged_at, granted.asked, grant, used)
    return (yield from _stands(rt, call_on(spec, done.node, entries, 0), earlier))


def _inside(rt: StepRuntime, step: str, child_id: str) -> StepRuntime | None:
    """A delegate's finished run, seen through today's code. Whatever is recorded goes to this run's journal."""
    if not (graph := rt.graph.children.get(step)):
        return None
    state = rt.journal.read(partial(read_state, run_id=child_id))
    planner = Planner(child_id, graph, state, Target(*state.start.goal))
    feeds_effect = rt.leads_to_an_effect(step)
    return replace(rt, graph=graph, state=state, planner=planner, feeds_effect=feeds_effect, judged_now=set())


def _stands(rt: StepRuntime, call: Call[PromotionSpec], earlier: _Earlier) -> Waiting[tuple[bool, str]]:
    def version(tx: Tx) -> str:
        behind = records.load(tx, sorted({*call.behind, *filter(None, [earlier.memory])}))
        found = doubt_about(tx, behind.values(), rt.journal.scope)
        against = disputes(tx, rt.recorder.view(), earlier.memory) if call.spec.on_dispute else []
        return gate.rule_version(call.spec, rt.floor(call), found.cause if found else None, against)

    code = rt.journal.read(version)
    if (
        earlier.asked
        and not earlier.grant
        and rt.journal.read(partial(_lost_a_source, earlier.asked.request))
    ):
        return False, code
    changed = gate.rule_changed(earlier.code, code)
    called_a_model = call.node in rt.state.called_a_model
    if not gate.must_judge_again(
        call.spec,
        earlier.code,
        code,
        granted=bool(earlier.grant),
        used=earlier.used,
        called_a_model=called_a_model,
    ):
        return True, earlier.code or code
    # Nothing is granted here, so no grant is used and no advice is read.
    probe = replace(call, grants=0, advice={}, begun=True, probing=True)
    return (yield from _would_be_given(rt, probe, earlier, changed)), code


def _lost_a_source(request: str, tx: Tx) -> bool:
    """Whether its memory, or a claim that the rule counted as agreeing, has expired."""
    proposal = gate.terms_of(requests.find(tx, request)).proposal or {}
    counted = records.load(tx, filter(None, [proposal.get("candidate"), *proposal.get("agreeing", ())]))
    return any(row.expires is not None and row.expires <= tx.now for row in counted.values())


def _would_be_given(
    rt: StepRuntime, call: Call[PromotionSpec], earlier: _Earlier, changed: bool
) -> Waiting[bool]:
    spec = call.spec
    record = None
    if (spec.candidate is None) != (earlier.memory is None) or (changed and rt.planner.false_condition(spec)):
        return False
    if spec.candidate and earlier.memory:
        try:
            wanted = Candidates(rt.recorder.view(call), spec.candidate.cls, rt.floor(call), key_for(rt, call))
        except Exception:
            return False
        if not (record := rt.journal.write(partial(wanted.one, id=earlier.memory), audited=True)):
            # Its grant has ended, if it has one. Only changed code is a reason to start afresh.
            return not changed and not rt.journal.read(partial(_is_live, rt, earlier.grant))
    as_of = None if changed else moment(earlier.at)
    rejections = 0
    earlier_try = None
    # A rule may answer otherwise each time. A second answer of the same kind tells that from a change.
    while rejections < (1 if changed else 2):
        verdict = verdict_from(rt, call, (yield from run_rule(rt, call, record, as_of)))
        if isinstance(verdict, Reject):
            rejections += 1
        elif rt.journal.write(
            partial(_matches, rt, call, verdict, record, earlier, earlier_try), audited=True
        ):
            return True
        elif earlier_try:
            return False
        else:
            earlier_try = pack(verdict.value, granted=True)
    return False


def _is_live(rt: StepRuntime, grant: str | None, tx: Tx) -> bool:
    return grant is not None and not gate.dead_grants(tx, [grant], rt.recorder.view())


def _matches(
    rt: StepRuntime,
    call: Call[PromotionSpec],
    verdict: Proposing,
    record: Record | None,
    earlier: _Earlier,
    other_try: Packed | None,
    tx: Tx,
) -> bool:
    if not (offer := offer_for(rt, tx, call, verdict, record)):
        return False
    if earlier.asked is None:
        return earlier.grant is not None and gate.grant_stands(tx, earlier.grant, offer, other_try)
    same_offer = offer_digest(call, offer.value) == earlier.asked.offer
    return gate.request_stands(tx, earlier.asked.request, offer, other_try, same_offer=same_offer)
