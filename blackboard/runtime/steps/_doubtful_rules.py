"""The rules that a guard's set lacks although nobody has lifted them, and the values that they would be in it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

from ...actions import Param, PromotionSpec, rules_for
from ...board import Authority, Packed, Reject, pack
from ...gate import Doubted, Proposing
from ...memory._rows import matching, record_of
from ...memory._rules import Rule, rules_among
from ...store import Tx, Where
from .._calls import Call, bind
from .._outcomes import Waiting
from .._outlines import floor_for_rules
from ._interface import StepRuntime
from ._judgement import key_for, run_rule, verdict_from


@dataclass
class DoubtfulRules:
    values: list[tuple[Doubted, Packed]] = field(default_factory=list)
    unreadable: list[Doubted] = field(default_factory=list)
    checks: list[Callable[[Tx], bool]] = field(default_factory=list)

    def is_current(self, tx: Tx) -> bool:
        return all(check(tx) for check in self.checks)


def doubtful_rules(rt: StepRuntime, param: Param) -> Waiting[DoubtfulRules]:
    found = DoubtfulRules()
    for promotion in rules_for(param, rt.graph.promotions):
        call = bind(rt.run_id, promotion, rt.state.board)
        if call and promotion.candidate and not rt.planner.false_condition(promotion):
            yield from _add_from(rt, call, found)
    return found


def _add_from(rt: StepRuntime, call: Call[PromotionSpec], found: DoubtfulRules) -> Waiting[None]:
    try:
        read = partial(_in_doubt, rt, call, key_for(rt, call))
    except Exception:
        # The set itself has a gap for this.
        return
    rules = rt.journal.read(read)
    found.checks.append(lambda tx: [one.row.id for one in read(tx)] == [one.row.id for one in rules])
    for rule in rules:
        place = call.node, rule.row.id
        if place not in rt.doubtful_values:
            rt.doubtful_values[place] = yield from _verdict_on(rt, call, rule)
        verdict = rt.doubtful_values[place]
        doubt = Doubted(rule.row.id, rule.row.text, str(rule.doubt))
        if verdict is None:
            found.unreadable.append(doubt)
        elif not isinstance(verdict, Reject):
            found.values.append((doubt, pack(verdict.value, granted=True)))


def _in_doubt(rt: StepRuntime, call: Call[PromotionSpec], key: str | None, tx: Tx) -> list[Rule]:
    assert call.spec.candidate
    of_its_class = Where(
        types=matching({"type": call.spec.candidate.cls})["types"], min_giver=int(Authority.MEMBER)
    )
    floor = floor_for_rules(call.spec, rt.floor(call))
    rules = rules_among(tx, rt.journal.scope, of_its_class, floor, rt.recorder.view())
    return [
        rule for rule in rules if rule.doubt and (key in (None, rule.row.key) or rule.row.state == "erased")
    ]


def _verdict_on(rt: StepRuntime, call: Call[PromotionSpec], rule: Rule) -> Waiting[Proposing | Reject | None]:
    """Nothing is granted. Only the promotion's own `Reject` lifts the rule, so any other failure gives None."""
    if rule.row.value is None:
        return None
    probe = replace(call, grants=0, advice={}, begun=True, probing=True)
    returned = yield from run_rule(rt, probe, record_of(rule.row, rt.host.db.now()))
    verdict = verdict_from(rt, call, returned)
    return None if isinstance(verdict, Reject) and verdict is not returned else verdict
