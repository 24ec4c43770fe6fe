"""Put an invocation before the gate, and act on the ruling: refuse it, ask a person, or record its intent.

Nothing is kept but the requests that were made. After a wait or a crash every guard runs again, so a call is allowed
only by the code and the memory of the moment at which it starts.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

from ... import gate
from ...actions import ActionSpec, GuardSpec, Kind, Spec
from ...gate import Ask, CallAnswer, GrantProposal, Ruling, Source
from ...store import Edge, Tx, audit, index, link, link_each, person
from .._outcomes import Ending, Halted, Status, Waiting
from ..journal import rows
from ._arguments import Arguments, apply_pins
from ._effect_calls import effect_calls
from ._guard_runs import Findings, refreshed_sets, run_guards
from ._interface import StepRuntime, waiting_for
from ._invocation import Barred, Invocation, Parked


class _Outdated(Exception):
    """What the guards saw has changed since they ran."""


def needs_gate(rt: StepRuntime, spec: Spec, item: int) -> bool:
    """A call that a person was asked about passes the gate even if its guards have gone, so that their no counts."""
    if _asked_about(rt, spec, item):
        return True
    if item == rows.WHOLE_LIST:
        return bool(spec.confirm)
    return bool(spec.guards or confirming_role(spec) or refreshed_sets(spec))


def _asked_about(rt: StepRuntime, spec: Spec, item: int) -> list[rows.CallAsked]:
    by_item = rt.state.open.call_requests if rt.state.open else {}
    if isinstance(spec, ActionSpec) and not spec.each:
        # It makes one call, so every request of its step is about that.
        return [row for asked in by_item.values() for row in asked]
    return by_item.get(item, [])


def confirming_role(spec: Spec) -> str | None:
    """Who must agree to each single call. A fan-out's list is confirmed as a whole instead."""
    if isinstance(spec, ActionSpec) and spec.each:
        return None
    return spec.confirm


def guards_before_confirming(spec: Spec, items: Iterable[int]) -> Iterator[tuple[int, Sequence[GuardSpec]]]:
    """The guards to run on each item before its list is confirmed, so that nobody is asked in vain or twice.

    One that reads `ctx.calls` or a service may depend on what the earlier items did, so it sees only the first.
    """
    guards: Sequence[GuardSpec] = spec.guards
    for item in items:
        if guards:
            yield item, guards
        guards = [
            one
            for one in guards
            if all(param.kind not in (Kind.CONTEXT, Kind.SERVICE) for param in one.params)
        ]


def pass_gate(rt: StepRuntime, invocation: Invocation) -> Waiting[Barred | Parked | None]:
    """None if the call may start. Its intent is then on record, in the transaction that allowed it."""
    if rt.state.open is None:
        rt.recorder.open(invocation.call)
    while True:
        admission = _Admission(rt, invocation)
        if parked := (yield from admission.consult_guards()):
            return Parked(parked)
        with suppress(_Outdated):
            return rt.recorder.transaction(invocation.call, admission.settle)


class _Admission:
    """One try at passing the gate."""

    def __init__(self, rt: StepRuntime, invocation: Invocation) -> None:
        self._rt = rt
        self._invocation = invocation
        self._call = invocation.call
        self._item = invocation.item
        self._asked = _asked_about(rt, self._call.spec, self._item)
        self._consulted = False
        self._own = Findings(Arguments())
        self._of_items: dict[int, Findings] = {}
        """For a whole list, what the guards say of each item."""

    def consult_guards(self) -> Waiting[Ending | None]:
        """Returns what the run must wait for first, if anything. After a person's no, no guard runs."""
        rt = self._rt
        if self._asked and any(answer.no for answer in rt.journal.write(self._answers, audited=True)):
            self._own = Findings(self._invocation.arguments())
            return None
        self._consulted = True
        if self._item != rows.WHOLE_LIST:
            self._own = yield from run_guards(rt, self._invocation, self._call.spec.guards)
            return self._own.parked
        self._own = Findings(self._invocation.arguments())
        for item, guards in self._guards_by_item():
            found = yield from run_guards(rt, Invocation(rt, self._call, item), guards)
            if found.parked:
                return found.parked
            self._of_items[item] = found
            self._own.grants += found.grants
        return None

    def _guards_by_item(self) -> Iterator[tuple[int, Sequence[GuardSpec]]]:
        spec = self._call.spec
        assert isinstance(spec, ActionSpec) and spec.each
        if spec.confirm and not self._call.confirmed:
            total = len(self._call.entries[spec.each.fact].value or ())
            yield from guards_before_confirming(
                spec, (n for n in range(total) if n not in self._rt.state.current.items)
            )

    def settle(self, tx: Tx) -> Barred | Parked | None:
        requester = self._rt.principal
        sources = gate.sources_of_a_call(tx, self._call.behind, requester.name if requester else None)
        answers = self._answers(tx)
        spec = self._call.spec
        if (
            isinstance(spec, ActionSpec)
            and spec.confirm
            and any(answer.revoked for answer in answers)
            and not self._may_have_happened
        ):
            raise Halted(Ending(Status.STOPPED, f"the confirmation of {spec.name} has ended"))
        ruling = self._ruling(sources, answers)
        if ruling.outcome == "rejected":
            self._refuse(tx, ruling, sources)
            return Barred(ruling.reason, ruling.said_no)
        self._rt.recorder.require_grants(tx, self._call)
        self._require_current(tx)
        if ruling.outcome == "escalated" and self._may_have_happened:
            # To ask whether it may run would hide that it may have run already.
            return Barred("it would take a new yes")
        self._take_back_all_but(tx, ruling.asks)
        link(tx, self._own.grants, self._call.node, Edge.ENABLED)
        if ruling.outcome == "escalated":
            request = ruling.unanswered.request or self._ask(tx, ruling, sources)
            return Parked(waiting_for(self._call.spec.name, "a decision", request))
        self._allow(tx, ruling, sources)
        return None

    @property
    def _may_have_happened(self) -> bool:
        unknown = self._rt.state.current.outcome_unknown
        if self._item == rows.WHOLE_LIST:
            return bool(unknown)
        return self._item in unknown

    def _ruling(self, sources: Sequence[Source], answers: Sequence[CallAnswer]) -> Ruling:
        spec = self._call.spec
        arguments = self._own.arguments.data
        if self._item == rows.WHOLE_LIST and spec.confirm:
            items = {
                item: gate.rule_on_call(found.arguments.data, found.verdicts, sources)
                for item, found in self._of_items.items()
            }
            return gate.rule_on_list(arguments, spec.confirm, items, answers)
        verdicts = [*gate.confirm_verdicts(confirming_role(spec)), *self._own.verdicts]
        return gate.rule_on_call(arguments, verdicts, sources, answers)

    def _answers(self, tx: Tx) -> list[CallAnswer]:
        """An item also has the yes to its whole list, for what that request showed about it."""
        current = self._rt.state.current
        asked = list(self._asked)
        if current.confirmed and self._item != rows.WHOLE_LIST:
            asked += [
                row
                for row in current.call_requests.get(rows.WHOLE_LIST, ())
                if row.request == current.confirmed.request
            ]
        view = self._rt.recorder.view()
        return [
            gate.call_answer(
                tx, view, CallAnswer(row.request, [row.mark, *row.covers], row.shows), forced=row.forced
            )
            for row in asked
        ]

    def _require_current(self, tx: Tx) -> None:
        own = self._own
        if not self._consulted or not all(one.is_current(tx) for one in own.sets.values()):
            raise _Outdated
        if own.calls is not None and own.calls != effect_calls(self._rt, self._call.node, self._item, tx):
            raise _Outdated

    def _take_back_all_but(self, tx: Tx, asks: Sequence[Ask]) -> None:
        """Withdraw the requests, and the yeses, that today's ruling has no use for."""
        rt = self._rt
        needed = {ask.request for ask in asks}
        for row in self._asked:
            if row.request in needed:
                continue
            rt.recorder.take_back(tx, row.request)
            if (confirmed := rt.state.current.confirmed) and confirmed.request == row.request:
                rt.journal.add(rows.Confirmed(node=self._call.node))
                self._call.grants &= ~rt.state.grants.bits(filter(None, [confirmed.grant]))
                self._call.confirmed = False

    def _refuse(self, tx: Tx, ruling: Ruling, sources: Sequence[Source]) -> None:
        rt = self._rt
        call = self._call
        no = ruling.said_no
        for row in self._asked:
            gate.close(tx, row.request, "withdrawn")
        link(tx, self._own.grants, call.node, Edge.ENABLED)
        quoted = [*self._own.grants, *([person(no.by)] if no and no.by else [])]
        # In a loop, the reason goes to the model, and from there it can reach anything in the run.
        link(tx, quoted, rt.root_id if call.within else call.node, Edge.QUOTED)
        audit.log(
            tx, "verdict", call.node, {"step": call.spec.name, "item": self._item, "verdict": "rejected"}
        )
        words = {"reason": ruling.reason, "arguments": self._own.arguments.data}
        rt.journal.add(rows.CallRefused(**self._facts(tx, sources), denied=no is not None, content=words))

    def _ask(self, tx: Tx, ruling: Ruling, sources: Sequence[Source]) -> str:
        rt = self._rt
        call = self._call
        name = call.spec.name
        ask = ruling.unanswered
        arguments = self._own.arguments
        terms = gate.Terms(
            *ask.who, adds=[name], proposal=asdict(self._proposal(asking=True)), agent=rt.graph.name
        )
        words = {
            "question": f"May {name} run with these arguments? {ask.question}".strip(),
            "reason": ask.question,
            "arguments": arguments.data,
            "shown": arguments.shown,
        }
        request = gate.open_request(
            tx, "confirm", rt.root_id, rt.journal.scope, name, terms, words, ask.timeout
        )
        link(tx, [call.node, *rt.recorder.sources(call), *ask.about], request, Edge.QUOTED)
        rt.journal.add(
            rows.CallAsked(
                **self._facts(tx, sources),
                request=request,
                mark=ask.mark,
                covers=ask.covers,
                shows=ask.shows,
                code=call.spec.code if isinstance(call.spec, ActionSpec) and call.spec.confirm else None,
                asks=[one.who for one in ruling.asks],
                forced=ask.forced,
                effect=call.spec.effect,
                elapsed=round(rt.meter.elapsed, 3),
                content={"arguments": arguments.data, "pins": arguments.pins},
            )
        )
        return request

    def _allow(self, tx: Tx, ruling: Ruling, sources: Sequence[Source]) -> None:
        rt = self._rt
        call = self._call
        spec = call.spec
        approvals = list(ruling.asks)
        if (
            isinstance(spec, ActionSpec)
            and (confirming_role(spec) or self._item == rows.WHOLE_LIST)
            and approvals
        ):
            self._stand_on(approvals.pop(0))
        apply_pins(call, self._own.arguments.pins)
        if self._item == rows.WHOLE_LIST:
            return
        granted = [ask.grant for ask in approvals if ask.grant]
        if spec.guards and not granted:
            proposal = replace(
                self._proposal(asking=False), rule=", ".join(guard.name for guard in spec.guards)
            )
            granted = [gate.write_grant(tx, proposal, None, ruling.reason)]
        if granted:
            link_each(tx, [(call.node, grant) for grant in granted], Edge.QUOTED)
            link(tx, granted, call.node, Edge.ACTED if spec.effect else Edge.ENABLED)
            rt.journal.add(rows.CallAllowed(**self._facts(tx, sources), grants=granted))
        rt.recorder.record_start(tx, call, self._item, self._own.arguments.data)

    def _stand_on(self, confirmation: Ask) -> None:
        """An action's result rests on the yes to its `confirm=`, which is why that result is not advised."""
        if confirmation.grant and not self._call.confirmed:
            self._rt.journal.add(
                rows.Confirmed(node=self._call.node, grant=confirmation.grant, request=confirmation.request)
            )
            self._call.grants |= self._rt.state.grants.bits([confirmation.grant])
            self._call.confirmed = True

    def _proposal(self, *, asking: bool) -> GrantProposal:
        return replace(
            self._rt.recorder.proposal(self._call, self._call.behind, asking=asking), confirmation=True
        )

    def _facts(self, tx: Tx, sources: Sequence[Source]) -> dict[str, Any]:
        """What every row about a ruling holds, so that a backtest can rule on the call again."""
        call = self._call
        facts: dict[str, Any] = {
            "node": call.node,
            "step": call.step,
            "tool": call.spec.name,
            "item": self._item,
            "seen": sorted(set(self._own.grants)),
            "weakest": gate.weakest(sources),
        }
        calls = next(
            (one.calls for one in (self._own, *self._of_items.values()) if one.calls is not None), None
        )
        if calls is not None and (self._rt.state.start.content or {}).get("thread"):
            facts["newest_record"] = index.newest(tx)
            facts["waiting"] = [key for key, one in calls.items() if one.state == "waiting"]
        return facts
