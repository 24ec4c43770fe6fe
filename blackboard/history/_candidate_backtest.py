"""Put the memories that a promotion met before today's rule."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from .. import gate
from ..actions import PromotionSpec, StepSpec
from ..board import MigrationError, Packed, Record, Reject, moment, pack, same_value, validate_label
from ..gate import Circumstances, InDoubt, Proposing, Source, Terms, Who
from ..memory._moments import Moment, candidate_then, claims_then
from ..memory._rows import View
from ..runtime._calls import Call, arguments, bind
from ..runtime._plans import Broken, Planner, Target
from ..runtime.journal import Span, rows
from ..store import grants, records, requests
from ._scene import ERASED, Backtested, Change, Scene, Skip, data_of, skip, why_skipped

Recorded = Mapping[str | None, tuple[rows.Judged | rows.Member, float]]
"""By memory, the first verdict on it and its time."""


@dataclass(frozen=True)
class _Today:
    outcome: Backtested
    reason: str
    verdict: Proposing | None = None
    who: Who | None = None


def judge_again(
    scene: Scene, span: Span, name: str, recorded: Recorded, *, of_a_set: bool, select: bool
) -> None:
    """Judge the recorded candidates again.

    With `select`, also those that today's code would try and the run did not.
    """
    try:
        rule = _Rule(scene, span, name, recorded)
    except (Skip, MigrationError) as reason:
        skip(scene.found, why_skipped(reason), len(recorded))
        return
    left = dict(recorded)
    passed = False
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


def _asks_others(row: rows.Judged | rows.Member, asked: Terms, today: Who) -> bool:
    """Leaves aside what followed from a standing yes or a doubt, which a backtest does not see again."""
    if asked.about_a_dispute and asked.proposal and asked.proposal["standing"]:
        today = today._replace(role=asked.role)
    if row.needs_person:
        today = today._replace(min_authority=asked.min_authority)
    return today != asked.who


class _Rule:
    def __init__(self, scene: Scene, span: Span, name: str, recorded: Recorded) -> None:
        self._scene = scene
        self._span = span
        self._name = name
        requester = scene.state.requester
        self._view = View(scene.scope, scene.root_id, asker=requester.name if requester else None)
        seen = {id: None for row, _ in recorded.values() for id in (*row.agreeing, *row.disputes)}
        stood = {id: row.stood for id, (row, _) in recorded.items() if id}
        self._then = Moment(span.began, span.all(rows.Opened)[0].newest_record, {**seen, **stood})
        self._call: Call[PromotionSpec] | None = None
        self._key: str | None = None
        self._barred = self._bind(scene.graph.specs.get(name))

    def _bind(self, spec: StepSpec | None) -> str:
        """Why today's rule would not have been tried at all."""
        scene = self._scene
        if not isinstance(spec, PromotionSpec):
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
        scene = self._scene
        spec = self._call.spec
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
    ) -> Backtested | None:
        """Note any change for one memory. With `quietly`, a rejection of one that the run never judged is not noted."""
        scene = self._scene
        row = before and before[0]
        at = before[1] if before else self._span.began
        with scene.host.db.read() as tx:
            stored = records.load(tx, [id]).get(id) if id else None
        try:
            if (id and stored is None) or (row and row.content is None):
                raise Skip(ERASED)
            if row and row.overtaken:
                raise Skip("its memory ended while the rule ran")
            today = self._today(*candidate, row, at) if candidate else _Today("ineligible", self._why_not())
        except (Skip, MigrationError) as reason:
            skip(scene.found, why_skipped(reason))
            return None
        if row is None and quietly and today.outcome == "rejected":
            return today.outcome
        was: Any = "ineligible"
        if row:
            was = "escalated" if row.standing else row.verdict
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
        if isinstance(self._span.end, rows.Promoted) and id == self._span.all(rows.Judged)[-1].memory:
            stricter = today.outcome != "granted" and (today.outcome != was or bool(altered))
            if stricter or (altered and today.outcome == "granted"):
                scene.object_to(self._span, today.who)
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
        scene = self._scene
        call = self._call
        spec = self._call.spec
        memory = record.value(spec.candidate.cls) if record and spec.candidate else None
        if record and memory and row and row.roles is not None:
            # Some of what supported it may have been taken back since.
            independent = record.provenance.independent if memory.__identity__ else row.independent
            provenance = replace(record.provenance, roles=frozenset(row.roles), independent=independent)
            memory = replace(record, provenance=provenance).value(type(memory))
            disputed = bool(row.disputes)
        returned = scene.call(spec, call.entries, lambda _: memory, self._span, at)
        verdict = gate.checked_verdict(returned, spec.output.cls, scene.graph.classes)
        given = Circumstances(
            scene.graph.floor(spec, scene.feeds_effect),
            self._advice(),
            doubt=InDoubt("", "it called for a person at the time") if row and row.needs_person else None,
            disputes=["a weaker claim"] if disputed else [],
            on_dispute=spec.on_dispute,
        )
        ruling = gate.rule_on_candidate(spec.name, verdict, given)
        if isinstance(verdict, Reject):
            return _Today("rejected", ruling.reason)
        if ruling.outcome == "allowed":
            return _Today("granted", ruling.reason, verdict)
        return _Today("escalated", ruling.reason, verdict, ruling.unanswered.who)

    def _advice(self) -> list[Source]:
        """What stood behind the rule's other inputs, as it was when it was read."""
        assert self._call
        state = self._scene.state
        if not self._call.memories:
            return []
        read = {id: then for row in state.rows for id, then in getattr(row, "read", {}).items()}
        return [
            Source(id, *read.get(id) or [state.all_read.get(id, 0)]) for id in sorted(self._call.memories)
        ]

    def _altered(
        self, candidate: tuple[Record | None, bool], row: rows.Judged | rows.Member, today: _Today, at: float
    ) -> str:
        """How what it would grant, or whom it would ask, differs."""
        if today.verdict is None:
            return ""
        value, terms = self._offered(row)
        if today.who and terms and _asks_others(row, terms, today.who):
            return f"it would ask {today.who}, not {terms.who}"
        now = pack(today.verdict.value, granted=True)
        if value is None or same_value(value, now):
            return ""
        # A value that differs each time, such as one with a new id in it, has not been altered.
        again = self._today(*candidate, row, at).verdict
        steady = again and same_value(now, pack(again.value, granted=True))
        if steady:
            return f"it would give {now['data']}, not {value['data']}"
        return ""

    def _offered(self, row: rows.Judged | rows.Member) -> tuple[Packed | None, gate.Terms | None]:
        asked = (one.request for one in self._span.all(rows.Asked) if one.memory == row.memory)
        request = row.request if isinstance(row, rows.Member) else next(asked, None)
        grant = row.grant if isinstance(row, rows.Member) else getattr(self._span.end, "grant", None)
        with self._scene.host.db.read() as tx:
            if grant and row.standing:
                request = requests.behind_grant(tx, grants.find(tx, grant).run_id, grant)
            if request:
                found = requests.find(tx, request)
                return gate.proposed_value(found), gate.terms_of(found)
            return grants.find(tx, grant).value if grant else None, None
