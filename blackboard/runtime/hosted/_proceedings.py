"""What a host does in a turn: it reads, proposes calls, records their results, and finishes."""

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ... import gate
from ...actions import TURN, ActionSpec
from ...board import Authority, InputError, Message, result_kind, to_json
from ...memory._reader import read_whole_thread
from ...memory._results import Consultation, NewResult
from ...memory._rows import View
from ...memory._threads import source_of
from ...models import ToolCall, Turn
from ...store import Edge, Tx, above, records, requests, runs
from ...tools import as_json
from .._calls import Call, Unrecorded, accept, bind
from .._host import Host
from .._loop import RunLoop
from .._outcomes import Ending, Halted, Status, Waiting
from .._session import Session
from .._snapshot import Snapshot, load_snapshot
from ..drivers import Skipped
from ..journal import describe_error, rows
from ..journal._line import has_left, leave_line
from ..steps import HostedCall
from ..steps._invocation import Errored, Parked, Unknown
from ._rulings import Busy, Proposal, Ruling

_WITH_WORDS = rows.Replied | rows.ToolResult
_ERASED = "A turn of this conversation was erased. The host's history may still have its words."


def read_other_turns(host: Host, view: View, thread: str) -> None:
    """Also those that never finished."""

    def read(tx: Tx) -> None:
        for one in runs.in_line(tx, view.scope, thread):
            if one.id != view.run_id and has_left(one, tx.real):
                leave_line(tx, one, thread)
        read_whole_thread(tx, view, thread)

    host.db.change(view.scope, thread, read)


class Proceedings:
    def __init__(self, session: Session, running: dict[int, str]) -> None:
        """`running` has, by item, the tool of each call that this process was allowed and has not yet recorded."""
        self._session = session
        self._rt = rt = session.rt
        self._running = running
        self._allowed: dict[int, HostedCall] = {}
        self._is_open = False
        self._last_turn: int | None = None
        self._knows_of_erasure = False
        self._waits = session.journal.had_waited
        spec = rt.graph.specs[TURN]
        assert isinstance(spec, ActionSpec)
        if (step := bind(rt.run_id, spec, rt.state.board)) is None:
            missing = next(fact for fact in spec.required if not rt.state.board.newest(fact))
            raise InputError(
                f"A guard or a promotion of {rt.graph.name} takes a {missing}. Pass one to rt.turn."
            )
        self._step: Call[ActionSpec] = replace(step, advice={}, begun=True)
        self._items = {
            row.content["calls"][0][0]: row.first_item
            for row in rt.state.rows
            if isinstance(row, rows.Replied) and row.content
        }
        if rt.thread:
            rt.journal.to_ledger = self._tell_the_thread

    def _tell_the_thread(self, tx: Tx, added: Sequence[rows.Row]) -> None:
        """The turn may never finish. While it has news, the next turn of its thread passes that on for it."""
        self._rt.ledger(tx, added)
        if any(
            getattr(row, "sources", None) or getattr(row, "read", None) or isinstance(row, rows.Began)
            for row in added
        ):
            runs.set_turn(tx, self._rt.run_id, turn_state="speaking")

    def begin(self, *, announced: bool) -> Waiting[None]:
        """With `announced`, the journal names the step at once, so that the thread can find what it has read."""
        if announced:
            self._rt.journal.append(rows.Heard(node=self._step.node, step=TURN))
        self._rt.host.introduce(self._rt.graph)
        self._rt.learning.begin()
        yield from ()

    def read(
        self, text: str, source: str | None, kind: str, trust: Authority, *, vouches: bool
    ) -> Waiting[None]:
        call = replace(self._step, unrecorded=Unrecorded())
        result = NewResult(result_kind(self._rt.graph.name, kind), kind, trust, source, vouches)
        call.unrecorded.consulted.append(Consultation({}, text, [result]))
        self._rt.recorder.remembering(call, (), lambda tx: None, even_if_stopped=True)
        yield from ()

    def account_for(self, digests: Sequence[str]) -> int:
        """Note pieces of a host's history whose sources are on record. Returns the number of rows."""
        if digests:
            self._rt.journal.append(
                rows.Heard(node=self._step.node, step=TURN, content=digests), even_if_stopped=True
            )
        return len(self._rt.state.rows)

    def note_reading(self) -> int:
        """Journal what memory has given the host, in any process. Returns the number of rows."""
        rt = self._rt
        node = self._step.node

        def unnoted(tx: Tx) -> dict[str, list[float]]:
            given = (edge.parent for edge in above(tx, [node]) if edge.kind == Edge.ADVISED)
            fresh = records.load(tx, [id for id in given if id not in rt.state.all_read])
            return {id: [row.authority, row.confidence] for id, row in fresh.items()}

        if read := rt.journal.read(unnoted):
            row = rows.Heard(node=node, step=TURN, read=read)
            rt.journal.write(lambda tx: rt.journal.add(row), even_if_stopped=True)
        return len(rt.state.rows)

    def catch_up(self, view: View) -> Waiting[None]:
        """A host that does not show its history may have any other turn in it, also one that overlaps this one."""
        rt = self._rt
        if not rt.thread or rt.state.ending:
            return
        thread = rt.thread

        def look(tx: Tx) -> tuple[bool, bool]:
            last = records.last_turn(tx, source_of(thread), view.scope)
            others = any(one.id != rt.run_id for one in runs.in_line(tx, view.scope, thread))
            before, self._last_turn = self._last_turn, last
            return others or last != before, not self._knows_of_erasure and runs.any_erased(
                tx, view.scope, thread
            )

        has_news, erased = rt.journal.read(look)
        if has_news:
            read_other_turns(rt.host, view, thread)
        if erased:
            yield from self.read(_ERASED, None, "an erased turn", Authority.UNTRUSTED, vouches=False)
            self._knows_of_erasure = True

    def propose(self, proposal: Proposal) -> Waiting[Ruling]:
        try:
            ruling = yield from self._rule(proposal)
            self._set_waiting(ruling)
        except Halted as halt:
            ruling = Ruling("rejected", f"its turn has ended: {halt.ending.reason}")
        except Skipped:
            ruling = Ruling("rejected", "its turn has ended")
        if self._rt.state.start.enforced or ruling.outcome == "allowed":
            return ruling
        return Ruling("allowed", arguments=proposal.arguments)

    def _rule(self, proposal: Proposal) -> Waiting[Ruling]:
        rt = self._rt
        written = to_json(as_json(dict(proposal.arguments)))
        item = self._items.get(proposal.call_id)
        if rt.journal.stopped and not all(
            row.content for row in rt.state.rows if isinstance(row, _WITH_WORDS)
        ):
            return Ruling("rejected", "its turn was erased")
        if item is not None and (settled := self._as_settled(item, proposal.name, written)):
            return settled
        if rt.state.ending:
            return Ruling("rejected", "its turn has ended")
        if waiting := (yield from self._open()):
            return waiting
        is_new = item is None or item in rt.state.current.results
        first = self._unsettled_effect(None if is_new else item) if self._is_an_effect(proposal) else None
        if first is not None and (held_up := (yield from self._behind(first, proposal))):
            return held_up
        if item is None or is_new:
            item = self._number(proposal, written)
        return (yield from self._ruling(item))

    def _as_settled(self, item: int, name: str, written: str) -> Ruling | None:
        """None if it has no result, or ran and failed. A host may try that again."""
        found = self._rt.state.rows
        reply = next(
            row for row in reversed(found) if isinstance(row, rows.Replied) and row.first_item == item
        )
        asked = ToolCall(*reply.content["calls"][0])
        if (asked.name, json.loads(asked.arguments)) != (name, json.loads(written)):
            return Ruling("rejected", f"the id {asked.id!r} belongs to another call. Give each call its own.")
        result = next(
            (row for row in reversed(found) if isinstance(row, rows.ToolResult) and row.item == item), None
        )
        if result is None or (result.failed and result.content.get("error_type")):
            return None
        text = result.content["text"]
        if result.failed:
            return Ruling("rejected", text.removeprefix("Error: "))
        with suppress(ValueError):
            return Ruling("performed", result=json.loads(text) if result.is_json else text)
        return Ruling("performed", result=text)

    def _open(self) -> Waiting[Ruling | None]:
        """First run the promotions whose values the tools take. They may ask a person."""
        rt = self._rt
        if self._is_open:
            return None
        ending = yield from RunLoop(rt).run(None)
        if ending.status is Status.WAITING:
            return self._escalated(None)
        if ending.status is not Status.RUNNING:
            return Ruling("rejected", ending.reason)
        self._is_open = True
        self._step = replace(self._step, node=rt.state.current.row.node)
        return None

    def _is_an_effect(self, proposal: Proposal) -> bool:
        declared = (spec.effect for spec in self._step.spec.tools if spec.name == proposal.name)
        return next(declared, not proposal.read_only)

    def _unsettled_effect(self, own: int | None) -> int | None:
        if not self._rt.state.start.enforced:
            return None
        return min(self._rt.state.current.outcome_unknown - {own}, default=None)

    def _behind(self, first: int, proposal: Proposal) -> Waiting[Ruling | None]:
        """Effects go one at a time, and that one has no result."""
        if first in self._running and proposal.waits:
            raise Busy
        if first in self._running:
            return Ruling(
                "rejected", f"{self._running[first]} is under way. Record its result, and propose again."
            )
        call = self._call(first)
        outcome = call.word()
        if isinstance(outcome, Parked):
            return self._escalated(first)
        if outcome:
            yield from call.keep(outcome)
        return None

    def _number(self, proposal: Proposal, written: str) -> int:
        """Items start at 1, since a step's own result would settle an effect that was item 0."""
        rt = self._rt
        saw = self.note_reading() if proposal.saw is None else proposal.saw
        item = rt.state.current.calls_made + 1
        turn = Turn("assistant", "", (ToolCall(proposal.call_id, proposal.name, written),))
        rt.journal.append(
            rows.Replied(
                node=self._step.node,
                first_item=item,
                calls=1,
                saw=saw,
                read_only=proposal.read_only,
                content=turn.to_json(),
            )
        )
        self._items[proposal.call_id] = item
        return item

    def _call(self, item: int) -> HostedCall:
        others = Counter(name for other, name in self._running.items() if other != item)
        return HostedCall(self._rt, self._step, item, others)

    def _ruling(self, item: int) -> Waiting[Ruling]:
        call = self._call(item)
        self._running.pop(item, None)
        if not self._rt.state.start.enforced and call.may_have_happened:
            call.take_up()
            outcome = None
        else:
            outcome = yield from call.rule()
        if outcome is None:
            self._allowed[item] = call
            self._running[item] = call.call.spec.name
            return Ruling("allowed", arguments=call.values, changed=call.changes)
        if isinstance(outcome, Parked):
            return self._escalated(item)
        if isinstance(outcome, Errored) and isinstance(outcome.error, Skipped):
            raise outcome.error
        yield from call.keep(outcome)
        return self._as_settled(item, *call.as_written) or Ruling(
            "rejected", "a grant that it needs has ended"
        )

    def _escalated(self, item: int | None) -> Ruling:
        current = self._rt.state.current
        own: list[Any] = [*current.call_requests.get(item or 0, ()), current.outcome_requests.get(item or 0)]

        def described(tx: Tx) -> gate.Request:
            open_ones = requests.holding_up(tx, self._rt.run_id)
            ids = {gate.latest(tx, row.request).id for row in own if row}
            return gate.describe(tx, next((one for one in open_ones if one.id in ids), open_ones[0]))

        request = self._rt.journal.read(described)
        return Ruling("escalated", request.reason or request.question, request)

    def _set_waiting(self, ruling: Ruling) -> None:
        rt = self._rt

        def change(tx: Tx) -> bool:
            asked = requests.holding_up(tx, rt.run_id)
            reason = f"{asked[0].step} waits for a person: {asked[0].id}" if asked else None
            runs.update(
                tx, rt.run_id, rt.journal.epoch, status="waiting" if asked else "running", reason=reason
            )
            return bool(asked)

        if (ruling.request or self._waits) and not rt.state.ending:
            self._waits = rt.journal.write(change)

    def record(self, call_id: str, result: object, error: Exception | None) -> Waiting[bool]:
        """False if the turn could not keep it."""
        rt = self._rt
        item = self._items.get(call_id)
        if item is None or rt.state.open is None or item in rt.state.current.results:
            if not rt.state.start.enforced:
                # It went ahead without the gate, which was only watching.
                yield from self.read(
                    str(error or result), None, "the host", Authority.UNTRUSTED, vouches=False
                )
                return True
            raise InputError(f"No call {call_id!r} of this turn is under way. Record each allowed call once.")
        if (call := self._allowed.get(item)) is None:
            (call := self._call(item)).take_up()
        self._running.pop(item, None)
        if error and not call.says_nothing(error):
            spec = call.call.spec
            yield from self.read(describe_error(error), None, spec.name, call.trust, vouches=False)
        if asked := rt.state.current.outcome_requests.get(item):
            rt.journal.write(
                lambda tx: gate.close(tx, asked.request, "withdrawn"), audited=True, even_if_stopped=True
            )
        kept = False
        with suppress(Halted):
            yield from call.record(result, error)
            kept = True
        self._allowed.pop(item, None)
        return kept

    def finish(self, reply: Message | None) -> Waiting[Snapshot]:
        rt = self._rt
        if rt.state.ending and rt.state.ending.status is Status.DONE:
            return load_snapshot(rt.host.db, rt.run_id, rt.graph)
        try:
            ending = yield from self._reply(reply)
        except Halted as halt:
            ending = halt.ending
        except Skipped:
            ending = Ending(Status.STOPPED)
        rt.learning.cancel()
        return (yield from self._session.end(ending))

    def _reply(self, reply: Message | None) -> Waiting[Ending]:
        rt = self._rt
        self.note_reading()
        if rt.state.open and rt.state.open.row.step != TURN:
            rt.recorder.drop_open_step()
        yield from rt.learning.finish()
        for item in (
            sorted(rt.state.open.outcome_unknown - rt.state.open.outcome_requests.keys())
            if rt.state.open and rt.state.start.enforced
            else ()
        ):
            self._call(item).asked_about(Unknown("its turn ended before its result was recorded"))
        step = self._step
        step.read = {
            id: then for row in rt.state.rows if isinstance(row, rows.Heard) for id, then in row.read.items()
        }
        step.used_a_model = True
        result = accept(step.spec, reply, True, rt.graph.classes)
        yield from rt.recorder.keep(step, rt.recorder.done(step, result, True, rows.Done))
        unenforced = f"Rulings that were not enforced: {rt.state.unenforced}." if rt.state.unenforced else ""
        return Ending(Status.DONE, unenforced)
