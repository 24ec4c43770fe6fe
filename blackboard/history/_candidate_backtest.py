"""Put the memories that a promotion met before today's rule."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from .. import gate
from ..actions import Spec
from ..board import Escalate, MigrationError, Packed, Record, Reject, moment, pack, same_value, validate_label
from ..memory._moments import Moment, candidate_then, claims_then
from ..memory._rows import View
from ..runtime._calls import Call, arguments, bind
from ..runtime._plans import Broken, Planner, Target
from ..runtime.journal import Span, rows
from ..store import grants, records, requests
from ._scene import ERASED, Change, Outcome, Scene, Skip, data_of, skip

Recorded = Mapping[str | None, tuple[rows.Judged | rows.Member, float]]
"""By memory, the first verdict on it and its time."""


@dataclass(frozen=True)
class _Today:
    outcome: Outcome
    reason: str
    verdict: Any = None


def judge_again(
    scene: Scene, span: Span, name: str, recorded: Recorded, *, of_a_set: bool, select: bool
) -> None:
    """With `select`, the candidates that the run did not judge are tried too, as far as today's code would."""
    try:
        rule = _Rule(scene, span, name, recorded)
    except (Skip, MigrationError) as reason:
        skip(scene.found, _told(reason), len(recorded))
        return
    left, passed = dict(recorded), False
    passed_then = not of_a_set and any(
        row.verdict in ("granted", "escalated") for row, _ in recorded.values()
    )
    denied = {row.memory for row in span.all(rows.Judged) if row.verdict == "denied"}
    for id, candidate in rule.candidates():
        if id in left or (select and not passed):
            today = rule.compare(id, candidate, left.pop(id, None), quietly=passed_then)
            went_on = today == "escalated" and id in denied
            passed = passed or (not of_a_set and today in ("granted", "escalated") and not went_on)
        if not left and (passed or not select):
            return
    for id, before in left.items():
        rule.compare(id, None, before, quietly=False)


def _told(reason: Exception) -> str:
    return str(reason) if isinstance(reason, Skip) else "a stored value no longer fits its class"


class _Rule:
    def __init__(self, scene: Scene, span: Span, name: str, recorded: Recorded) -> None:
        self._scene, self._span, self._name = scene, span, name
        self._view = View(scene.scope, scene.root_id)
        seen = {id: None for row, _ in recorded.values() for id in (*row.agreeing, *row.disputes)}
        stood = {id: row.stood for id, (row, _) in recorded.items() if id}
        self._then = Moment(span.began, span.all(rows.Opened)[0].horizon, {**seen, **stood})
        self._call: Call | None = None
        self._key: str | None = None
        self._barred = self._bind(scene.graph.specs.get(name))

    def _bind(self, spec: Spec | None) -> str:
        """Why today's rule would not have been tried at all."""
        scene = self._scene
        if spec is None or spec.role != "promotion":
            return "the agent no longer has this promotion"
        if (call := bind(scene.run_id, spec, scene.state.board)) is None:
            raise Skip("its rule now takes a value that the run did not have")
        if scene.state.start.content is None or any(
            entry.value is None for fact, entry in call.entries.items() if not fact.startswith("after:")
        ):
            raise Skip(ERASED)
        given = spec.key and arguments(spec.key, call.entries, scene.graph.classes)
        try:
            if condition := Planner(scene.run_id, scene.graph, scene.state, Target()).false_condition(spec):
                return f"its condition {condition.name} is false"
            self._key = validate_label(spec.key.call(**given or {}), "A key") if spec.key else None
        except Exception as error:
            return f"its key or condition raised {(error.error if isinstance(error, Broken) else error)!r}"
        self._call = call
        return ""

    def candidates(self) -> Iterator[tuple[str | None, tuple[Record | None, bool]]]:
        if self._call is None:
            return
        scene, spec = self._scene, self._call.spec
        if spec.candidate is None:
            yield None, (None, False)
            return
        floor = scene.graph.floor(spec, scene.feeds_effect)
        for row in claims_then(scene.host.db, self._view, spec.candidate.cls, self._key, self._then):
            if row.authority < floor[0]:
                return
            with scene.host.db.read() as tx:
                found = candidate_then(tx, self._view, row, spec.candidate.cls, floor, self._then)
            if found:
                yield row.id, found

    def compare(
        self,
        id: str | None,
        candidate: tuple[Record | None, bool] | None,
        before: tuple[rows.Judged | rows.Member, float] | None,
        *,
        quietly: bool,
    ) -> Outcome | None:
        """With `quietly`, a memory that nothing reached then, and that is rejected now, is no change."""
        scene, row, at = self._scene, before and before[0], before[1] if before else self._span.began
        with scene.host.db.read() as tx:
            stored = records.load(tx, [id]).get(id) if id else None
        try:
            if (id and stored is None) or (row and row.content is None):
                raise Skip(ERASED)
            today = self._today(*candidate, row, at) if candidate else _Today("ineligible", self._why_not())
        except (Skip, MigrationError) as reason:
            skip(scene.found, _told(reason))
            return None
        if row is None and quietly and today.outcome == "rejected":
            return today.outcome
        was: Any = (
            "ineligible" if row is None else "escalated" if row.content == gate.STANDING_YES else row.verdict
        )
        inputs = {
            fact: data_of(entry)
            for fact, entry in (self._call.entries if self._call else self._span.inputs).items()
            if entry.value
        }
        inputs = ({"memory": stored.text} if stored else {}) | inputs
        altered = (
            self._altered(candidate, row, today, at) if candidate and row and was == today.outcome else ""
        )
        reasons = row.content if row else "", altered or today.reason
        scene.note(
            Change(scene.root_id, self._name, was, today.outcome, *reasons, id, inputs, moment(at)),
            altered=bool(altered),
        )
        return today.outcome

    def _why_not(self) -> str:
        if self._call is None:
            return self._barred
        authority, confidence = self._scene.graph.floor(self._call.spec, self._scene.feeds_effect)
        return (
            f"it is not of the rule's type or key, or is under its floor, {authority.name} and {confidence:g}"
        )

    def _today(
        self, record: Record | None, disputed: bool, row: rows.Judged | rows.Member | None, at: float
    ) -> _Today:
        assert self._call
        scene, call, spec = self._scene, self._call, self._call.spec
        memory = record.value(spec.candidate.cls) if record and spec.candidate else None
        if record and memory and row and row.roles is not None:
            # Some of what supported it may have been taken back since.
            independent = record.provenance.independent if memory.__identity__ else row.independent
            provenance = replace(record.provenance, roles=frozenset(row.roles), independent=independent)
            memory, disputed = replace(record, provenance=provenance).value(type(memory)), bool(row.disputes)
        returned = scene.call(spec, call.entries, lambda _: memory, self._span, at)
        verdict = gate.checked_verdict(returned, spec.outcomes[0][0].cls, scene.graph.classes)
        if isinstance(verdict, Reject):
            return _Today("rejected", verdict.reason)
        if isinstance(verdict, Escalate):
            return _Today("escalated", verdict.reason, verdict)
        floor = scene.graph.floor(spec, scene.feeds_effect)
        read = (
            {id: then for one in scene.state.rows for id, then in getattr(one, "read", {}).items()}
            if call.memories
            else {}
        )
        stood = (read.get(id) or (scene.state.all_read.get(id, 0), 1) for id in call.memories)
        if any(authority < floor[0] or confidence < floor[1] for authority, confidence in stood):
            return _Today("escalated", "advice behind its inputs is under the floor", verdict)
        if disputed and spec.on_dispute:
            return _Today("escalated", "its memory is disputed", verdict)
        # The first format kept this only in words.
        if row and (row.insisted or "an earlier grant from this memory was revoked" in row.content):
            return _Today("escalated", row.content, verdict)
        return _Today("granted", verdict.reason, verdict)

    def _altered(
        self, candidate: tuple[Record | None, bool], row: rows.Judged | rows.Member, today: _Today, at: float
    ) -> str:
        """How what it would grant, or whom it would ask, differs."""
        if today.verdict is None:
            return ""
        value, terms = self._offered(row)
        who = (today.verdict.to, today.verdict.quorum) if isinstance(today.verdict, Escalate) else None
        if who and terms and not terms.about_a_dispute and who != (terms.role, terms.quorum):
            return f"it would ask {who[1]} of {who[0]}, not {terms.quorum} of {terms.role}"
        now = pack(today.verdict.value, granted=True)
        if value is None or same_value(value, now):
            return ""
        # A value that differs each time, such as one with a new id in it, has not been altered.
        again = self._today(*candidate, row, at).verdict
        steady = again and same_value(now, pack(again.value, granted=True))
        return f"it would give {now['data']}, not {value['data']}" if steady else ""

    def _offered(self, row: rows.Judged | rows.Member) -> tuple[Packed | None, gate.Terms | None]:
        asked = (one.request for one in self._span.all(rows.Asked) if one.memory == row.memory)
        request = row.request if isinstance(row, rows.Member) else next(asked, None)
        grant = row.grant if isinstance(row, rows.Member) else getattr(self._span.end, "grant", None)
        with self._scene.host.db.read() as tx:
            if request:
                found = requests.find(tx, request)
                # The first format wrote a correction over the proposed value.
                value = found.content.get("value") if "shown" in found.content or not found.votes else None
                return value, gate.terms_of(found)
            return grants.find(tx, grant).value if grant else None, None
