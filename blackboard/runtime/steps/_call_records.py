"""Put the gate's ruling on a call on record: as a refusal, a request, or a permission with the intent to act."""

import inspect
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from ... import gate
from ...actions import ActionSpec, Kind, Spec, ToolSpec
from ...gate import Ask, GrantProposal, Ruling, UnderFloor, Who
from ...store import Edge, Tx, audit, index, link, link_each, person, records, requests, with_prefix
from ...store.ledger import CallState
from ..journal import rows
from ._arguments import apply_pins
from ._guard_runs import Findings
from ._interface import StepRuntime
from ._invocation import Invocation
from ._precedents import Dossier, place_of
from ._vouchers import marks_in

_SOURCES_SHOWN = 20


@dataclass(frozen=True)
class CallRecord:
    """For use inside the transaction in which the call was ruled on."""

    rt: StepRuntime
    tx: Tx
    invocation: Invocation
    found: Findings
    dossier: Dossier
    ruling: Ruling

    def refusal(self, asked: Sequence[rows.CallAsked], denied: str | None) -> None:
        """`denied` is the request to which a person said no, if that is why."""
        rt = self.rt
        tx = self.tx
        call = self.invocation.call
        no = self.ruling.said_no
        for row in asked:
            gate.close(tx, gate.latest(tx, row.request).id, "withdrawn")
        link(tx, self.found.grants, call.node, Edge.ENABLED)
        quoted = [*self.found.grants, *self._quoted, *([person(no.by)] if no and no.by else [])]
        # In a loop, the reason goes to the model, and from there it can reach anything in the run.
        link(tx, quoted, rt.root_id if call.within else call.node, Edge.QUOTED)
        logged = {"step": call.spec.name, "item": self.invocation.item, "verdict": "rejected"}
        audit.log(tx, "verdict", call.node, logged)
        if denied:
            self._note("denied", denied, gate.terms_of(requests.find(tx, denied)).who)
        elif call.spec.effect or asked:
            self._note("refused")
        words = {"reason": self.ruling.reason, "arguments": self.found.arguments.data}
        guard = next((one.rule for one in self.ruling.reasons if isinstance(one, gate.RuleSaid)), None)
        rt.journal.add(rows.CallRefused(**self._facts(words), denied=no is not None, guard=guard))

    def unenforced(self) -> None:
        """The gate would stop it, and is only watching."""
        call = self.invocation.call
        link(self.tx, [*self.found.grants, *self._quoted], call.node, Edge.QUOTED)
        words = {"reason": self.ruling.reason, "arguments": self.found.arguments.data}
        would_be: Any = self.ruling.outcome
        self.rt.journal.add(rows.CallUnenforced(**self._facts(words), would_be=would_be))
        self.rt.recorder.record_start(self.tx, call, self.invocation.item, self.found.arguments.data)

    def withdrawal(self, reason: str) -> None:
        """The gate would allow it, and its model has taken it back."""
        self._note("refused")
        words = {"reason": reason, "arguments": self.found.arguments.data}
        self.rt.journal.add(rows.CallRefused(**self._facts(words), denied=False, withdrawn=True))

    def request(self) -> str:
        """Ask the next of those who must agree. Returns the request's id."""
        rt = self.rt
        call = self.invocation.call
        spec = call.spec
        ask = self.ruling.unanswered
        arguments = self.found.arguments
        place = place_of(rt, spec)
        terms = gate.Terms(
            *ask.who,
            adds=[spec.name],
            proposal=asdict(self._proposal(asking=True)),
            agent=rt.graph.name,
            requester=place.requester,
            or_requester=ask.or_requester and place.requester is not None,
            offers=gate.offered(place, ask.offers),
            nos=list(ask.nos),
            correctable=self.invocation.correctable(),
        )
        id = gate.open_request(
            self.tx,
            "confirm",
            rt.root_id,
            rt.journal.scope,
            spec.name,
            terms,
            self._shown(terms),
            ask.timeout,
        )
        link(self.tx, [call.node, *rt.recorder.sources(call), *ask.about], id, Edge.QUOTED)
        link(self.tx, self._quoted, call.node, Edge.QUOTED)
        self._note("waiting", id, ask.who)
        pinned: dict[str, Any] = {"arguments": arguments.shown_data, "pins": arguments.pins}
        if call.within and call.spec.advice:
            pinned["advice"] = {key: [one.id for one in found] for key, found in (call.advice or {}).items()}
        if any(param.kind is Kind.RECALL for param in spec.params):
            pinned["up_to"] = index.newest(self.tx)
        rt.journal.add(
            rows.CallAsked(
                **self._facts(pinned),
                request=id,
                mark=ask.mark,
                covers=ask.covers,
                shows=ask.shows,
                code=spec.code if isinstance(spec, ActionSpec) and spec.confirm else None,
                asks=[one.who for one in self.ruling.asks],
                forced=ask.forced,
                effect=spec.effect,
                elapsed=round(rt.meter.elapsed, 3),
            )
        )
        return id

    def _shown(self, terms: gate.Terms) -> dict[str, Any]:
        ask = self.ruling.unanswered
        arguments = self.found.arguments
        requester = self.rt.principal
        under_floor = next((one for one in self.ruling.reasons if isinstance(one, UnderFloor)), None)
        words = {
            "question": f"May {self.invocation.call.spec.name} run with these arguments? {ask.question}".strip(),
            "reason": ask.question,
            "arguments": arguments.shown_data,
            "shown": arguments.shown,
        }
        more = {
            "sources": under_floor and list(map(vars, under_floor.sources[:_SOURCES_SHOWN])),
            "marked": under_floor and list(map(vars, under_floor.marked)),
            "other_reasons": under_floor and ask.question.replace(gate.in_words([under_floor]), "").strip(),
            "purpose": purpose_of(self.invocation.call.spec),
            "unmasked": arguments.unmasked,
            "notes": arguments.notes,
            "offers": [offer.text for offer in ask.offers],
            "requester": requester.name if requester and terms.or_requester else None,
        }
        return words | {name: part for name, part in more.items() if part}

    def permission(self, corrections: Sequence[str], *, is_confirmed: bool) -> None:
        """`corrections` are the grants of yeses that changed its arguments. With `is_confirmed`, it has `confirm=`."""
        rt = self.rt
        tx = self.tx
        call = self.invocation.call
        spec = call.spec
        approvals = list(self.ruling.asks)
        agreed = [value for _, value in marks_in(spec, self.found.arguments.values)]
        as_requester = dict.fromkeys(corrections, True) | {
            ask.grant: ask.or_requester for ask in approvals if ask.grant
        }
        for yes, own_runs_only in as_requester.items() if agreed else ():
            gate.note_agreed(tx, place_of(rt, spec), agreed, yes, as_requester=own_runs_only)
        if isinstance(spec, ActionSpec) and is_confirmed and approvals:
            self._stand_on(approvals.pop(0))
        apply_pins(call, self.found.arguments.pins)
        if self.invocation.item == rows.WHOLE_LIST:
            return
        vouching = [one.source for one in self.dossier.call.precedents.marked if one.vouched and one.source]
        others = [
            *(ask.grant for ask in approvals),
            *corrections,
            *self.ruling.rests_on,
            *with_prefix("grt_", vouching),
        ]
        confirmation = self.ruling.asks[0].grant if len(approvals) < len(self.ruling.asks) else None
        granted = [grant for grant in dict.fromkeys(others) if grant and grant != confirmation]
        own = [ask.grant for ask in approvals]
        if not own and (spec.guards or self._is_vouched):
            own = [self._grant_by_rule()]
            granted = [*filter(None, own), *granted]
        if granted or corrections:
            link_each(tx, [(call.node, grant) for grant in own if grant], Edge.QUOTED)
            link(tx, granted, call.node, Edge.ACTED if spec.effect else Edge.ENABLED)
            link(tx, self._quoted, call.node, Edge.QUOTED)
            taken = (
                {fact: entry.value for fact, entry in call.entries.items()}
                if corrections and not call.within
                else None
            )
            rt.journal.add(
                rows.CallAllowed(**self._facts({"inputs": taken} if taken else {}), grants=granted)
            )
        rt.recorder.record_start(tx, call, self.invocation.item, self.found.arguments.data)

    @property
    def _is_vouched(self) -> bool:
        marked = self.dossier.call.precedents.marked
        return bool(marked) and all(value.vouched for value in marked)

    def _grant_by_rule(self) -> str:
        names = [guard.name for guard in self.invocation.call.spec.guards]
        reasons = [self.ruling.reason]
        if self._is_vouched:
            names.append("Vouched")
            reasons += map(str, self.dossier.call.precedents.marked)
        proposal = replace(self._proposal(asking=False), rule=", ".join(names))
        return gate.write_grant(self.tx, proposal, None, " ".join(filter(None, reasons)))

    def _stand_on(self, confirmation: Ask) -> None:
        """An action's result rests on the yes to its `confirm=`, which is why that result is not advised."""
        call = self.invocation.call
        if confirmation.grant and not call.confirmed:
            self.rt.journal.add(
                rows.Confirmed(node=call.node, grant=confirmation.grant, request=confirmation.request)
            )
            call.grants |= self.rt.state.grants.bits([confirmation.grant])
            call.confirmed = True

    @property
    def _quoted(self) -> list[str]:
        """Apart from the requester, whose erasure reaches the whole run anyway."""
        own = place_of(self.rt, self.invocation.call.spec).requester
        return [node for node in (*self.dossier.quoted, *self.found.quoted) if node != own]

    def _proposal(self, *, asking: bool) -> GrantProposal:
        """It cites the advice behind the call, its weak sources, and those that vouch for its values."""
        call = self.invocation.call
        proposed = self.dossier.call
        cited = [
            *(one.id for one in proposed.sources[:_SOURCES_SHOWN]),
            *(one.source or "" for one in proposed.precedents.marked),
        ]
        stored = [row.id for row in records.briefs_among(self.tx, "id", with_prefix(("obs_", "mem_"), cited))]
        memories = sorted({*call.behind, *stored})
        return replace(self.rt.recorder.proposal(call, memories, asking=asking), confirmation=True)

    def _note(self, state: CallState, request: str | None = None, who: Who | None = None) -> None:
        call = self.invocation.call
        item = self.invocation.item
        # An earlier attempt may have happened, and its entry must stand.
        if (call.node, item) not in self.rt.state.effects:
            effect = call.spec.effect and item != rows.WHOLE_LIST
            self.rt.ledger.note(
                self.tx,
                call.node,
                item,
                call.spec.name,
                self.found.arguments.data,
                state,
                effect=effect,
                in_a_loop=bool(call.within),
                request=request,
                who=who,
            )

    def _facts(self, content: dict[str, Any]) -> dict[str, Any]:
        """What every row about a ruling holds, so that a replay or a backtest can rule on the call again."""
        call = self.invocation.call
        if precedents := self.dossier.call.precedents.to_json():
            content = content | {"precedents": precedents}
        facts: dict[str, Any] = {
            "node": call.node,
            "step": call.step,
            "tool": call.spec.name,
            "item": self.invocation.item,
            "seen": sorted(set(self.found.grants)),
            "weakest": self.dossier.weakest,
            "content": content or None,
        }
        if self.found.calls and self.rt.thread:
            facts["newest_record"] = index.newest(self.tx)
            facts["waiting"] = [key for key, one in self.found.calls.calls.items() if one.state == "waiting"]
        return facts


def purpose_of(spec: Spec) -> str:
    """The first paragraph of what its developer wrote about it."""
    if isinstance(spec, ToolSpec):
        written = spec.tool.definition["description"]
    else:
        written = (inspect.isroutine(spec.body.call) and inspect.getdoc(spec.body.call)) or ""
    return " ".join(written.partition("\n\n")[0].split())
