"""The transactions with which a step starts, asks and ends."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias, TypeVar

from ... import gate
from ...actions import Graph, Kind, Param, StepSpec
from ...board import Advice, ModelError, ModelRefused, Record
from ...gate import Answer, GrantProposal, Terms
from ...memory._claims import Claim
from ...memory._reader import Relevant
from ...memory._results import NewResult, add_results
from ...memory._rows import View
from ...memory._writer import Writer
from ...store import EVERYWHERE, Edge, Tx, audit, grants, link, person, requests, runs, stop_runs
from ...store.requests import RequestKind
from .._calls import Call, Result
from .._outcomes import Meter, ModelCallFailed, NotStarted, Waiting
from .._world import World
from . import rows
from ._grant_bits import NEAREST
from ._journal import Journal, persistently, read_state
from ._ledger import Ledger
from ._state import State
from ._step_claims import tie_to_sources
from ._tracebacks import describe_error, raised

T = TypeVar("T")
Keepable: TypeAlias = rows.Done | rows.Item | rows.Round | rows.LoopStarted | rows.ToolResult


class Recorder:
    def __init__(
        self,
        journal: Journal,
        ledger: Ledger,
        graph: Graph,
        root_id: str,
        meter: Meter,
        memory: Writer,
        world: World,
    ) -> None:
        self.journal = journal
        self._state = journal.state
        self._ledger = ledger
        self._graph = graph
        self._root_id = root_id
        self._meter = meter
        self._memory = memory
        self._world = world

    def view(self, call: Call | None = None) -> View:
        requester = self._state.requester
        asker = requester.name if requester else None
        return View(self.journal.scope, self._root_id, call.node if call else None, asker=asker)

    def transaction(
        self, call: Call, change: Callable[[Tx], T], *, audited: bool = True, **options: bool
    ) -> T:
        """Like `Journal.write`. An attempt that is rolled back leaves the call as it was."""
        self._rank(call)
        before = vars(call) | {"read": dict(call.read)}

        def attempt(tx: Tx) -> T:
            vars(call).update(before, read=dict(before["read"]))
            return change(tx)

        return self.journal.write(attempt, audited=audited, **options)

    def nearest_grants(self, call: Call) -> list[str]:
        """All the grants behind a step, or in a long run the newest of them and those that it is given."""
        if not call.grants:
            return []
        given = (entry.grant for entry in (*call.entries.values(), *call.watched) if entry.grant)
        return sorted({*self._state.grants.ids(call.grants, NEAREST), *given})

    def sources(self, call: Call) -> list[str]:
        """Where the words in a step's arguments may come from. Its own node leads to any that are further back."""
        further = [call.node] if call.grants.bit_count() > NEAREST else []
        # A model wrote this run's input, so its words may be anywhere in the run.
        further += [self.journal.run_id] if self._state.start.brief else []
        return [*call.behind, *self.nearest_grants(call), *further]

    def dead_grants(self, tx: Tx, bits: int) -> list[str]:
        """The grants among `bits` that this run may no longer rely on."""
        known = self._state.grants
        looked_at = {*known.ids(bits, NEAREST), *known.ids(bits & ~known.own)}
        dead = {*gate.dead_grants(tx, looked_at, self.view()), *known.ids(bits & known.overruled)}
        if len(looked_at) < bits.bit_count():
            dead.update(known.among(grants.ended_in_run(tx, self._root_id), bits))
        return sorted(dead)

    def require_grants(self, tx: Tx, call: Call) -> None:
        if call.grants and self.dead_grants(tx, call.grants):
            raise NotStarted

    def begin(self, tx: Tx, call: Call, *, acting: bool = False) -> None:
        """Check that every grant behind the step is live and record its use, in the caller's one transaction."""
        self.require_grants(tx, call)
        if call.grants:
            nearest = self.nearest_grants(call)
            known = self._state.grants
            used = {*nearest, *known.ids(call.grants & ~known.acted)} if acting else nearest
            link(tx, used, call.node, Edge.ACTED if acting else Edge.ENABLED)
            audit.log(tx, "use", call.node, {"grants": nearest})
        if call.grants.bit_count() > NEAREST:
            link(
                tx,
                {one.node for one in call.entries.values() if one.grants and one.node},
                call.node,
                Edge.QUOTED,
            )
        if call.advice is None:
            pushed = (param for param in call.spec.advice if param.kind is Kind.ADVICE)
            call.advice = {param.key: self._push(tx, call, param) for param in pushed}
            call.note(record for records in call.advice.values() for record in records)
        if not call.begun:
            link(tx, call.memories, call.node, Edge.ADVISED)
        call.begun = True

    def _push(self, tx: Tx, call: Call, param: Param) -> list[Record]:
        wanted = param.wanted or Advice()
        ranked = (call.ranked or {}).get(param.key, Relevant())
        found, more = self._world.advice(tx, self.view(call), param, ranked)
        if more and (call.node, param.key) not in self._state.limited:
            about: dict[str, Any] = {"key": param.key, "parameter": param.name, "limit": wanted.limit}
            self.journal.add(rows.AdviceLimited(node=call.node, step=call.spec.name, **about))
        return found

    def _rank(self, call: Call) -> None:
        """Ahead of the transaction, since it may call an embedding model."""
        if call.queries and call.ranked is None:
            params = {param.key: param for param in call.spec.advice}
            call.ranked = {
                key: self._world.relevant(self.view(call), params[key], query)
                for key, query in call.queries.items()
            }

    def on_entries(self, call: Call) -> dict[str, Any]:
        """What every row that opens or closes a step says of it."""
        watched = [entry.id for entry in call.watched]
        return {
            "node": call.node,
            "step": call.spec.name,
            "inputs": call.inputs,
            "watched": watched,
            "grants": self.nearest_grants(call),
        }

    def hold_open(self, call: Call, **more: Any) -> None:
        """Inside a transaction: pin the step to its entries and advice, so that any process takes it up as it was."""
        if self._state.open is None:
            self.journal.add(self._opened(call, **more))

    def _opened(self, call: Call, **more: Any) -> rows.Opened:
        spec = call.spec
        assert isinstance(spec, StepSpec), "a tool's step is open before the tool is called"
        read = {key: [record.id for record in records] for key, records in (call.advice or {}).items()}
        if spec.effect:
            more |= {"role": spec.confirm, "expects": spec.expects}
        return rows.Opened(
            advice=read, read=dict(call.read), signature=spec.signature, **self.on_entries(call), **more
        )

    def intend(self, call: Call, item: int = 0, arguments: Any = None) -> Waiting[None]:
        """Record an effect's intent ahead of its first attempt, in a commit that other runs can share if it may."""
        if call.governed:
            self.transaction(call, lambda tx: self.record_start(tx, call, item, arguments))
            return
        call.advice = {}
        call.begun = True
        self._note_intent(call, item)
        opened = [] if self._state.open else [self._opened(call)]
        yield from self.journal.commit(*opened, self._began(call, item, arguments))

    def record_start(self, tx: Tx, call: Call, item: int, arguments: Any) -> None:
        """What goes before an attempt, in the caller's transaction. The next attempt then needs none of its own."""
        self.begin(tx, call, acting=call.spec.effect)
        self._note_intent(call, item)
        if call.spec.effect:
            self.hold_open(call)
            self.journal.add(self._began(call, item, arguments))

    def _note_intent(self, call: Call, item: int) -> None:
        call.start_recorded = True
        call.began_before = self._state.open is not None and item in self._state.open.outcome_unknown

    def _began(self, call: Call, item: int, arguments: Any) -> rows.Began:
        role = call.spec.confirm if call.within else None
        grants = self.nearest_grants(call)
        return rows.Began(
            node=call.node, step=call.spec.name, item=item, grants=grants, role=role, content=arguments
        )

    def open(self, call: Call) -> None:
        def change(tx: Tx) -> None:
            self.begin(tx, call)
            self.hold_open(call)

        self.transaction(call, change, audited=call.governed)

    def start(self, call: Call, item: int) -> None:
        """Before each attempt at a step's function. An effect's intent is on record before it is called."""
        if not call.start_recorded and (call.spec.effect or call.grants or (call.advised and not call.begun)):
            self.transaction(call, lambda tx: self.record_start(tx, call, item, None), audited=call.governed)
        call.start_recorded = False

    def remembering(
        self,
        call: Call,
        claims: Sequence[Claim],
        change: Callable[[Tx], T],
        *,
        audited: bool = False,
        even_if_stopped: bool = False,
    ) -> T:
        """A transaction that also records the step's new sources, and writes what it asked to remember.

        A memory that is refused fails no step.
        """
        kept, refusals = self._screened(call, claims)
        new = call.unrecorded.new

        def both(tx: Tx) -> T:
            sound: list[Claim] = []
            if not self.journal.stopped:
                sound, unsound = self._memory.still_sound(tx, kept)
                for reason in (*refusals, *unsound):
                    self.journal.add(rows.Unremembered(node=call.node, step=call.spec.name, reason=reason))
            self._record_sources(tx, call)
            self._memory.write_all(tx, sound, [one.id for one in new])
            return change(tx)

        everywhere = any(claim.lock == EVERYWHERE for claim in kept)
        # An erasure must not miss the name of a source.
        audited = audited or bool(kept) or any(one.name for one in new)
        result = self.transaction(
            call,
            both,
            audited=audited,
            even_if_stopped=even_if_stopped,
            remembers=bool(kept),
            everywhere=everywhere,
        )
        call.unrecorded.clear()
        return result

    def _record_sources(self, tx: Tx, call: Call) -> None:
        """The words of the call's own results must be in the next row that is added."""
        journal = self.journal

        def record(results: Sequence[NewResult]) -> None:
            if journal.redacted:
                results = [replace(one, name=None) for one in results]
            add_results(
                tx, results, journal.scope, self._root_id, call.node, (journal.run_id, journal.next_seq)
            )

        for one in call.unrecorded.consulted:
            record(one.results)
            words = {"arguments": one.arguments, "text": one.text}
            journal.add(
                rows.Consulted(
                    node=call.node, step=call.step, sources=[r.origin for r in one.results], content=words
                )
            )
        record(call.unrecorded.results)

    def _screened(self, call: Call, claims: Sequence[Claim]) -> tuple[list[Claim], list[str]]:
        """A step's memories, tied to all the sources behind it, and why any were refused."""
        if claims:
            self.journal.read(lambda tx: tie_to_sources(tx, self._state, self._root_id, call, claims))
            return persistently(self.journal.db, lambda: self._memory.screen_all(claims))
        return [], []

    def keep(
        self, call: Call, row: Keepable, claims: Sequence[Claim] = (), *, even_if_stopped: bool = False
    ) -> Waiting[None]:
        """A result, or a part of one, with the sources behind it and what the step asked to remember."""
        unrecorded = call.unrecorded
        if origins := unrecorded.origins:
            row = replace(row, sources=[*row.sources, *origins])
        if claims or origins or unrecorded.consulted:
            self.remembering(call, claims, lambda tx: self.journal.add(row), even_if_stopped=even_if_stopped)
        else:
            yield from self.journal.commit(row, even_if_stopped=even_if_stopped)

    def done(
        self, call: Call[StepSpec], result: Result, final: bool, kind: type[rows.Done], **more: Any
    ) -> rows.Done:
        spec = call.spec
        pairs = list(zip(spec.results[result.outcome], result.facts, strict=True))
        more = {"by_model": call.used_a_model, **more}
        if from_inside := {id for one in self._state.children.reports(call.node) for id in one.grants}:
            more["grants"] = sorted({*self.nearest_grants(call), *from_inside})
        if result.sleep:
            more["wakes_at"] = result.sleep.wakes_at(self.journal.db.now())
        return kind(
            outcome=result.outcome,
            elapsed=round(self._meter.elapsed, 3),
            out=[[out.slot, facts] for out, facts in pairs],
            advised=call.advised and not spec.gated,
            read=call.read,
            effect=spec.acts,
            followed=spec.followed,
            surprise=any(facts != out.facts for out, facts in pairs),
            final=final,
            began=call.began or self.journal.db.now(),
            attempts=call.attempts,
            clock=call.clock,
            # Items and rounds are in the journal already.
            content=None if kind in (rows.FannedOut, rows.Refined) else result.values,
            gated=spec.confirm is not None,
            **self.on_entries(call) | more,
        )

    def fail(self, call: Call[StepSpec], error: Exception, kind: type[rows.Failed], **more: Any) -> None:
        spec = call.spec
        current = self._state.open
        fatal = gate.ends_run(spec, "failed", advised=call.advised, confirmed=call.confirmed)
        if spec.acts and current and (done := current.items_done):
            more |= {
                "items": done,
                "fatal": f"{spec.name} failed after {done} items, which another route could repeat",
            }
        elif current and current.has_acted:
            more["fatal"] = f"{spec.name} failed after an effect, which another route could repeat"
        elapsed = round(self._meter.elapsed, 3)
        text = describe_error(error)
        facts: dict[str, Any] = {"fatal": fatal, "inputs": call.inputs, "read": call.read, "elapsed": elapsed}
        facts |= {
            "began": call.began or self.journal.db.now(),
            "attempts": call.attempts,
            "clock": call.clock,
            "by_model": isinstance(error, ModelError | ModelCallFailed),
            "refused": _what_was_refused(error),
        } | more
        failed = kind(node=call.node, step=spec.name, content=text, **facts)
        noted: list[rows.Row] = [failed] if spec.each else [raised(call.node, spec.name, error), failed]
        self.journal.write(lambda tx: list(map(self.journal.add, noted)))

    def refuse(
        self, call: Call[StepSpec], reason: str, *, denied: bool, by: str | None, forced: bool
    ) -> None:
        """Nothing was granted. Only a denial that no memory prompted leaves a trace that the planner can see."""
        if denied:
            what = "was denied"
        elif call.spec.guards:
            what = "was refused by a guard"
        elif call.spec.effect:
            what = "was refused at the gate"
        else:
            what = "granted nothing"
        fatal = gate.ends_run(call.spec, what, advised=call.advised, forced=forced)
        items = self._state.open.items_done if self._state.open and call.spec.effect else 0
        if items:
            fatal = fatal or f"{call.spec.name} {what} after {items} items, which another route could repeat"
        denials = (
            [fact for fact in call.spec.denials if fact in self._graph.heard] if denied and not fatal else []
        )

        def change(tx: Tx) -> None:
            # The words of a denial are its author's. On the board, they can reach anything in the run.
            link(tx, [person(by)] if by else [], self._root_id if denials else call.node, Edge.QUOTED)
            link(tx, [*call.behind, *self.nearest_grants(call)], call.node, Edge.QUOTED)
            words = {"by": by, "reason": reason}
            self.journal.add(
                rows.Refused(
                    denied=denied,
                    fatal=fatal,
                    denials=denials,
                    items=items,
                    sources=call.unrecorded.origins,
                    content=words,
                    **self.on_entries(call),
                )
            )

        self.remembering(call, (), change, audited=True)

    def proposal(
        self, call: Call, memories: Sequence[str], skips: Sequence[str] = (), *, asking: bool = True
    ) -> GrantProposal:
        """A request names every grant behind it, so that it is withdrawn the moment that one ends."""
        upon = self._state.grants.ids(call.grants) if asking else self.sources(call)[len(call.behind) :]
        return GrantProposal(
            self._root_id, call.node, call.spec.name, self.journal.scope, memories, sorted(upon), skips
        )

    def ask(
        self,
        tx: Tx,
        call: Call,
        kind: RequestKind,
        terms: Terms,
        words: dict[str, Any],
        timeout: float | None = None,
        **more: Any,
    ) -> None:
        terms = replace(terms, agent=self._graph.name)
        id = gate.open_request(
            tx, kind, self._root_id, self.journal.scope, call.spec.name, terms, words, timeout
        )
        self.note_request(tx, call, id, kind, **more)

    def note_request(self, tx: Tx, call: Call, id: str, kind: RequestKind, **more: Any) -> None:
        self.hold_open(call)
        link(tx, self.sources(call), id, Edge.QUOTED)
        if kind == "promotion" and self._state.start.brief:
            # After a no, the model that called this run could try to get there another way.
            who = gate.terms_of(requests.find(tx, id)).who
            place = call.node, self.journal.next_seq
            self._ledger.note(
                tx, *place, call.step, None, "waiting", effect=False, in_a_loop=True, request=id, who=who
            )
        elapsed = round(self._meter.elapsed, 3)
        self.journal.add(
            rows.Asked(node=call.node, step=call.spec.name, request=id, kind=kind, elapsed=elapsed, **more)
        )

    def answer_to(self, asked: rows.Asked | rows.CallAsked) -> Answer:
        return self.journal.write(lambda tx: gate.answer_to(tx, asked.request), audited=True)

    def withdraw(self, call: Call, asked: rows.Asked, again: Sequence[str | None] = ()) -> None:
        """The step no longer waits for this request, and makes no use of its answer."""

        def change(tx: Tx) -> None:
            self.take_back(tx, asked.request)
            self.journal.add(rows.Answered(node=call.node, again=again))

        self.journal.write(change, audited=True)

    def take_back(self, tx: Tx, request: str) -> None:
        """Close the request, and end the grant of its yes unless an effect has relied on that."""
        row = gate.latest(tx, request)
        gate.close(tx, row.id, "withdrawn")
        if grant := (row.answer or {}).get("grant"):
            self.end_unless_acted_on(tx, grant)

    def end_unless_acted_on(self, tx: Tx, grant: str) -> None:
        known = self._state.grants
        if not known.among([grant], known.acted):
            gate.end_grant(tx, grant)

    def drop_open_step(self) -> None:
        def change(tx: Tx) -> None:
            own = self._state.children.of(self._state.open.row.node) if self._state.open else {}
            stopped = runs.with_children(tx, [child.id for child in own.values()])
            stop_runs(tx, stopped, "the step that started it was dropped")
            withdraw_requests(tx, self._root_id, [self._state, *(read_state(tx, id) for id in stopped)])
            self.journal.add(rows.Dropped())

        self.journal.write(change, audited=True)


def withdraw_requests(tx: Tx, root_id: str, states: Sequence[State]) -> None:
    """Those that these runs have made. Other children of the same run go on waiting for theirs."""
    asking = (
        row
        for state in states
        for row in state.rows
        if isinstance(row, rows.Asked | rows.CallAsked | rows.Member)
    )
    theirs = {gate.latest(tx, row.request).id for row in asking if row.request}
    for request in requests.holding_up(tx, root_id):
        if request.kind != "outcome" and request.id in theirs:
            gate.close(tx, request.id, "withdrawn")


def _what_was_refused(error: Exception) -> str | None:
    if "attachment" in getattr(error, "about", ()):
        return "attachments"
    # A rejection that names no part may be about the message, and the thread must not go on sending that.
    if isinstance(error, ModelRefused) or "unknown" in getattr(error, "about", ()):
        return "words"
    return None
