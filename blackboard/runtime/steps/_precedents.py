"""Look up all that bears on a call apart from its guards: sources, rules, earlier answers and standing yeses."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ... import gate
from ...actions import Spec
from ...board import Entry
from ...gate import FLOOR_KEY, LedgerQuery, MarkedValue, Objection, Place, Precedents, ProposedCall, Who
from ...memory._prohibitions import keys_in
from ...memory._results import words_in
from ...store import Tx, person, runs
from .._calls import Call, idempotency_key
from ..journal import State, mark_of, rows
from ._guard_runs import Findings
from ._interface import StepRuntime
from ._invocation import Invocation, in_full
from ._prohibitions import prohibitions_on, report_idle, unreadable_rules
from ._vouchers import Vouchers, marks_in, with_origin

_SHORTEST_TO_FIND = 4


@dataclass(frozen=True)
class Dossier:
    """A call as the gate is given it."""

    call: ProposedCall
    weakest: int | None
    quoted: Sequence[str]
    """The records, and the nodes of the people, whose words it holds."""


def place_of(rt: StepRuntime, spec: Spec) -> Place:
    return place_in(rt.state, rt.graph.name, rt.journal.scope, rt.root_id, spec)


def place_in(state: State, agent: str, scope: str, root_id: str, spec: Spec) -> Place:
    requester = state.requester
    conversation = runs.thread_key(state.thread) if state.thread else root_id
    return Place(agent, spec.name, scope, conversation, person(requester.name) if requester else None)


def dossier_on(rt: StepRuntime, tx: Tx, invocation: Invocation, found: Findings) -> Dossier:
    call = invocation.call
    spec = call.spec
    data = found.arguments.data
    requester = rt.principal
    behind = in_full(invocation.behind(), rt.graph, rt.state)
    # The yes to a whole list was a yes in spite of the sources behind it.
    floor = None if call.confirmed and invocation.item != rows.WHOLE_LIST and call.spec.each else spec.floor
    sources = gate.sources_of_a_call(tx, behind.read, behind.results, requester, rt.root.trust)
    weak = gate.under(floor, rt.host.world.sources(sources))
    marked: list[MarkedValue] = []
    if floor is not None and weak:
        vouchers = Vouchers(
            tx,
            rt.state,
            rt.run_id,
            rt.root_id,
            place_of(rt, spec),
            floor,
            rt.graph,
            rt.root.trust,
            behind.read,
            behind.entries,
        )
        if invocation.item != rows.WHOLE_LIST:
            marked = [vouchers.voucher_for(*mark) for mark in marks_in(spec, found.arguments.values)]
        values = [one.value for one in marked if not one.vouched] or list(_telling_values(data))
        weak, holding = gate.with_quotes(tx, weak, values, requester, runs.find(tx, rt.root_id))
        marked = [with_origin(one, holding) for one in marked]
    banned = prohibitions_on(rt, tx, spec, _each_call(invocation, data))
    report_idle(rt, tx, banned.others)
    nos, repeats, people = gate.earlier_calls(tx, _as_in_the_ledger(rt, tx, invocation, data))
    offers = {one.offer.key: one.offer.ttl for one in found.verdicts if one.offer} | (
        {FLOOR_KEY: None} if weak else {}
    )
    precedents = Precedents(
        prohibited=banned.prohibited,
        doubts=list(dict.fromkeys([*found.doubts, *banned.doubts, *unreadable_rules(rt, tx, spec)])),
        unlearned=rt.learning.failures(tx) if spec.effect else [],
        nos=nos,
        repeats=repeats,
        objections=objections_behind(rt, call) if spec.effect else [],
        standing=gate.standing_yeses(tx, place_of(rt, spec), offers),
        marked=marked,
    )
    if call.confirmed and invocation.item != rows.WHOLE_LIST and spec.each:
        shown = _doubts_shown_with_the_list(rt)
        unseen = [one for one in precedents.doubts if one in found.doubts or one.rule not in shown]
        precedents = replace(precedents, doubts=unseen, objections=[])
    rules: list[gate.Prohibited | gate.Doubted] = [*precedents.prohibited, *precedents.doubts]
    proposed = ProposedCall(
        spec.name,
        found.arguments.shown_data,
        found.verdicts,
        floor,
        spec.ask,
        weak,
        rt.host.world.precedents(invocation.item, precedents),
    )
    messages = (one.message for one in precedents.unlearned)
    return Dossier(proposed, gate.weakest(sources), [*people, *(one.rule for one in rules), *messages])


def _telling_values(arguments: Mapping[str, Any]) -> Iterator[str]:
    """Those by which to choose a passage to quote."""
    names = set(keys_in(arguments))
    return (text for text in words_in(arguments) if len(text) >= _SHORTEST_TO_FIND and text not in names)


def _as_in_the_ledger(
    rt: StepRuntime, tx: Tx, invocation: Invocation, arguments: Mapping[str, Any]
) -> LedgerQuery:
    call = invocation.call
    may_be_a_rerun = rt.state.start.keeps or rt.run_id != rt.root_id
    return LedgerQuery(
        key=idempotency_key(call.node, invocation.item),
        name=call.spec.name,
        mark=mark_of(call.spec.name, arguments),
        effect=call.spec.effect,
        in_a_loop=bool(call.within or rt.state.start.brief),
        run_id=rt.root_id,
        family=runs.family(tx, rt.root_id) if may_be_a_rerun else [rt.root_id],
        scope=rt.journal.scope,
        thread=rt.thread,
        requester=place_of(rt, call.spec).requester,
        calls_agents=bool(rt.root.children),
        has_siblings=rt.state.start.brief is not None and not call.spec.each,
    )


def objections_behind(rt: StepRuntime, call: Call) -> list[Objection]:
    """In a rerun: the kept effects that this call rests on, and that today's gate would not have let through."""
    start = rt.state.start
    if not start.objections:
        return []
    behind: list[Entry] = list(call.entries.values())
    for entry in behind:
        behind += [parent for parent in entry.parents if parent not in behind]
    steps = {call.within, *(entry.made_by for entry in behind)}
    return [
        Objection(step, Who(*who) if who else None)
        for step, who in start.objections.items()
        if start.under_objection or step in steps
    ]


def _each_call(invocation: Invocation, arguments: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    each = invocation.call.spec.each
    if each and invocation.item == rows.WHOLE_LIST:
        return [{**arguments, each.name: item} for item in arguments[each.name]]
    return [arguments]


def _doubts_shown_with_the_list(rt: StepRuntime) -> set[str]:
    asked = rt.state.current.call_requests.get(rows.WHOLE_LIST, ())
    shown = (Precedents.from_json((row.content or {}).get("precedents")) for row in asked)
    return {doubt.rule for one in shown for doubt in one.doubts}
