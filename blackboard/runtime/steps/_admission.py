"""Put an invocation before the gate, and act on the ruling: refuse it, ask a person, or record its intent.

Nothing is kept but the requests that were made. After a wait or a crash every guard runs again, so a call is allowed
only by the code and the memory of the moment at which it starts.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ... import gate
from ...actions import ActionSpec, GuardSpec, Kind, Spec
from ...board import Escalate, visible_from
from ...gate import CallAnswer, ProposedCall, Ruling
from ...memory._reader import by_id
from ...store import Edge, Tx, link, records
from ...store.records import StoredRecord
from ...tools import BadArguments
from .._outcomes import Ending, Halted, Status, Waiting
from ..journal import rows
from ._arguments import Arguments
from ._call_records import CallRecord
from ._doubtful_rules import DoubtfulRules
from ._effect_calls import effect_calls
from ._guard_runs import Findings, refreshed_sets, run_guards
from ._interface import StepRuntime, waiting_for
from ._invocation import Barred, Invocation, Parked, in_full
from ._precedents import dossier_on
from ._prohibitions import rules_quoted
from ._sets import CurrentSet


class _Outdated(Exception):
    """What the guards saw has changed since they ran."""


class _WrittenSince(Exception):
    """The call would be allowed, but its requester has written since it was proposed."""

    def __init__(self, messages: Sequence[StoredRecord]) -> None:
        self.messages = messages


def needs_gate(rt: StepRuntime, invocation: Invocation) -> bool:
    """False if nothing could hold the call up. It then takes a shorter way, with no lock and no audit."""
    spec = invocation.call.spec
    if judged_by_people_or_guards(rt, spec, invocation.item):
        return True
    if invocation.item == rows.WHOLE_LIST or not (spec.effect or invocation.call.within):
        return False
    if spec.floor is not None:
        behind = in_full(invocation.behind(), rt.graph, rt.state)
        if behind.read or any(
            rt.root.trust.get(one.kind, one.authority) < spec.floor for one in behind.results
        ):
            return True
    has_relatives = rt.thread or rt.graph.children or rt.run_id != rt.root_id or rt.state.start.keeps
    if (
        rt.state.has_a_no
        or (spec.effect and has_relatives)
        or rt.host.world.may_have_precedents(invocation.item)
    ):
        return True
    return rt.journal.read(lambda tx: records.any_prohibition(tx, visible_from(rt.journal.scope)))


def judged_by_people_or_guards(rt: StepRuntime, spec: Spec, item: int) -> bool:
    """A call that a person was asked about passes the gate even if its guards have gone, so that their no counts."""
    if _asked_about(rt, spec, item):
        return True
    if item == rows.WHOLE_LIST:
        return bool(spec.confirm)
    return bool(spec.guards or confirmation_for(spec) or refreshed_sets(spec))


def _asked_about(rt: StepRuntime, spec: Spec, item: int) -> list[rows.CallAsked]:
    by_item = rt.state.open.call_requests if rt.state.open else {}
    if isinstance(spec, ActionSpec) and not spec.each:
        # It makes one call, so every request of its step is about that.
        return [row for asked in by_item.values() for row in asked]
    return by_item.get(item, [])


def confirmation_for(spec: Spec) -> Escalate[Any] | None:
    """Who must agree to each single call. A fan-out's list is confirmed as a whole instead."""
    if isinstance(spec, ActionSpec) and spec.each:
        return None
    return spec.confirmation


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
        if invocation.call.spec.effect:
            yield from rt.learning.catch_up(rt.tasks.require_going)
        admission = _Admission(rt, invocation)
        if parked := (yield from admission.consult_guards()):
            return Parked(parked)
        try:
            return rt.recorder.transaction(invocation.call, admission.settle)
        except _Outdated:
            continue
        except _WrittenSince as written:
            yield from invocation.reconsider(written.messages)


class _Admission:
    """One try at passing the gate."""

    def __init__(self, rt: StepRuntime, invocation: Invocation) -> None:
        self._rt = rt
        self._invocation = invocation
        self._call = invocation.call
        self._item = invocation.item
        self._asked = _asked_about(rt, self._call.spec, self._item)
        self._consulted = False
        self._corrections_seen: list[tuple[str, Mapping[str, Any]]] = []
        self._corrected: str | None = None
        """The request whose approver gave the call the arguments that it has now."""
        self._own = Findings(Arguments())
        self._of_items: dict[int, Findings] = {}
        """For a whole list, what the guards say of each item."""

    def consult_guards(self) -> Waiting[Ending | None]:
        """Returns what the run must wait for first, if anything. After a person's no, no guard runs."""
        rt = self._rt
        if self._call.advice is None:
            rt.recorder.transaction(self._call, self._read_advice)
        if self._asked:
            self._take_correction()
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
            self._own.quoted |= found.quoted
            self._own.calls = self._own.calls or found.calls
        return None

    def _read_advice(self, tx: Tx) -> None:
        """A tool's advice is read before it is judged, and stays as a person was shown it."""
        call = self._call
        shown = next(
            (row.content["advice"] for row in self._asked if row.content and "advice" in row.content), None
        )
        if shown is not None:
            call.advice = {param.key: by_id(tx, shown.get(param.key, [])) for param in call.spec.advice}
            call.note(record for found in call.advice.values() for record in found)
        self._rt.recorder.begin(tx, call)

    def _take_correction(self) -> None:
        found = self._corrections_seen = self._rt.journal.read(self._corrections)
        if not (found and all(row.content for row in self._asked)):
            return
        # Changed code may no longer take them. The person is then asked about the call as the model made it.
        with suppress(BadArguments):
            self._invocation.correct({name: value for _, one in found for name, value in one.items()})
            self._corrected = found[-1][0]

    def _corrections(self, tx: Tx) -> list[tuple[str, Mapping[str, Any]]]:
        return [
            (row.request, changes)
            for row in self._asked
            if (changes := gate.changes_by_approver(tx, row.request))
        ]

    def _guards_by_item(self) -> Iterator[tuple[int, Sequence[GuardSpec]]]:
        spec = self._call.spec
        assert isinstance(spec, ActionSpec) and spec.each
        if spec.confirm and not self._call.confirmed:
            total = len(self._call.entries[spec.each.fact].value or ())
            yield from guards_before_confirming(
                spec, (n for n in range(total) if n not in self._rt.state.current.items)
            )

    def settle(self, tx: Tx) -> Barred | Parked | None:
        spec = self._call.spec
        if spec.effect and self._rt.learning.is_behind(tx):
            raise _Outdated
        answers = self._answers(tx)
        taken_back = any(answer.revoked for answer in answers) and not self._may_have_happened
        if taken_back and isinstance(spec, ActionSpec) and spec.confirm:
            raise Halted(Ending(Status.STOPPED, f"the confirmation of {spec.name} has ended"))
        dossier = dossier_on(self._rt, tx, self._invocation, self._own)
        ruling = self._ruling(dossier.call, answers)
        record = CallRecord(self._rt, tx, self._invocation, self._own, dossier, ruling)
        if not self._rt.state.start.enforced and ruling.outcome != "allowed":
            record.unenforced()
            return None
        if ruling.outcome == "rejected":
            record.refusal(self._asked, next((answer.request for answer in answers if answer.no), None))
            self._own.reason_sources.others += rules_quoted(tx, ruling.reasons)
            return Barred(ruling.reason, ruling.said_no, self._own.reason_sources)
        self._rt.recorder.require_grants(tx, self._call)
        self._require_current(tx)
        if ruling.outcome == "escalated" and self._may_have_happened:
            # To ask whether it may run would hide that it may have run already.
            return Barred("it would take a new yes")
        if ruling.outcome == "allowed" and self._rt.state.start.enforced and not self._may_have_happened:
            if reason := self._invocation.withdrawal():
                self._take_back_the_rest(tx, replace(ruling, asks=(), rests_on=()), answers, ())
                record.withdrawal(reason)
                return Barred(reason)
            if unseen := self._invocation.unseen_messages(tx):
                raise _WrittenSince(unseen)
        corrections = [answer.grant for answer in answers if answer.corrected and answer.grant]
        self._take_back_the_rest(tx, ruling, answers, corrections)
        link(tx, self._own.grants, self._call.node, Edge.ENABLED)
        if ruling.outcome == "escalated":
            request = ruling.unanswered.request or record.request()
            return Parked(waiting_for(spec.name, "a decision", request))
        if self._asked and self._asked[-1].content:
            self._call.up_to = self._asked[-1].content.get("up_to")
        record.permission(
            corrections, is_confirmed=bool(confirmation_for(spec)) or self._item == rows.WHOLE_LIST
        )
        return None

    @property
    def _may_have_happened(self) -> bool:
        unknown = self._rt.state.current.outcome_unknown
        if self._item == rows.WHOLE_LIST:
            return bool(unknown)
        return self._item in unknown

    def _ruling(self, call: ProposedCall, answers: Sequence[CallAnswer]) -> Ruling:
        spec = self._call.spec
        if self._item == rows.WHOLE_LIST and spec.confirm:
            items = {
                item: gate.rule_on_call(ProposedCall(spec.name, found.arguments.data, found.verdicts))
                for item, found in self._of_items.items()
            }
            return gate.rule_on_list(
                replace(call, verdicts=gate.confirm_verdicts(spec.confirmation)), items, answers
            )
        verdicts = [*gate.confirm_verdicts(confirmation_for(spec)), *call.verdicts]
        return gate.rule_on_call(replace(call, verdicts=verdicts), answers)

    def _answers(self, tx: Tx) -> list[CallAnswer]:
        """An item also has the yes to its whole list, for what that request showed about it."""
        current = self._rt.state.current
        asked = list(self._asked)
        if current.confirmed and self._item != rows.WHOLE_LIST and self._call.spec.each:
            asked += [
                row
                for row in current.call_requests.get(rows.WHOLE_LIST, ())
                if row.request == current.confirmed.request
            ]
        corrected = dict(self._corrections(tx))
        found = []
        for row in asked:
            is_latest = row.request == self._corrected
            # A correction that someone has changed again agrees to neither set of arguments.
            marks = [row.mark, *row.covers] if is_latest or row.request not in corrected else []
            shown = row.content.get("arguments") if row.content and marks else None
            answer = CallAnswer(row.request, marks, row.shows, shown, corrected=is_latest)
            found.append(gate.call_answer(tx, self._rt.recorder.view(), answer, forced=row.forced))
        return found

    def _require_current(self, tx: Tx) -> None:
        own = self._own
        gathered: list[CurrentSet | DoubtfulRules] = [*own.sets.values(), *own.doubtful.values()]
        if not self._consulted or not all(one.is_current(tx) for one in gathered):
            raise _Outdated
        if self._corrections(tx) != self._corrections_seen:
            raise _Outdated
        if own.calls and own.read_calls and self._item != rows.WHOLE_LIST:
            now = effect_calls(self._rt, self._call.node, self._item, tx)
            if (own.calls.calls, own.calls.erased) != (now.calls, now.erased):
                raise _Outdated

    def _take_back_the_rest(
        self, tx: Tx, ruling: Ruling, answers: Sequence[CallAnswer], also: Sequence[str]
    ) -> None:
        """Withdraw the requests, and the yeses, that today's ruling has no use for."""
        rt = self._rt
        needed = {ask.request for ask in ruling.asks}
        needed |= {answer.request for answer in answers if answer.grant in (*ruling.rests_on, *also)}
        for row in self._asked:
            if row.request in needed:
                continue
            rt.recorder.take_back(tx, row.request)
            if (confirmed := rt.state.current.confirmed) and confirmed.request == row.request:
                rt.journal.add(rows.Confirmed(node=self._call.node))
                self._call.grants &= ~rt.state.grants.bits(filter(None, [confirmed.grant]))
                self._call.confirmed = False
