"""Answers a replayed run's steps from its recording."""

import json
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from itertools import islice
from typing import Any, NoReturn

from ..actions import ActionSpec, Graph, Param, is_set
from ..board import (
    Entry,
    Message,
    ModelError,
    NotPerformed,
    Principal,
    Record,
    Remembered,
    moment,
    stored_name,
    to_json,
    unpack,
    with_subclasses,
)
from ..gate import Decoded, Precedents, Source, ThreadCalls
from ..memory._moments import Moment, claims_then, witnesses_of
from ..memory._policies import Policies, Retrieval
from ..memory._reader import Reader, Relevant, by_id
from ..memory._rows import View
from ..memory.search import Search
from ..models import History, Models, Recalled, Turn
from ..runtime._calls import Call
from ..runtime._earlier_steps import same_entry
from ..runtime._world import World
from ..runtime.drivers import Driver, Stop
from ..store import EVERYWHERE, Database, Tx, records
from ..store.records import StoredRecord
from ._format import RecordedRead, RecordedStep, Recording
from ._recorded_models import NoAnswer, Replies, diff

_MOST_CANDIDATES = 1000


@dataclass
class _Entered:
    name: str
    recorded: RecordedStep | None
    replies: Replies
    reads: list[RecordedRead]
    clock: list[float]


class Player(World):
    """`source` is the run's own database, if it is at hand. Other candidates than the recorded ones come from there."""

    learns = False

    def __init__(
        self,
        recording: Recording,
        without: Collection[str],
        played: Collection[str],
        source: Database | None,
        services: Mapping[type, object],
    ) -> None:
        self.driver = Driver()
        self.stopped: tuple[str, NoAnswer] | None = None
        """The first step for which the recording had no answer."""
        self.outermost = ""
        """The step of the run itself that was entered last."""
        self._recording = recording
        self._without = without
        self._source = source
        self._time = recording.steps[0].at if recording.steps else 0.0
        db = Database(None, self._clock)
        super().__init__(db, Search(db, Policies(write_filter=None), Retrieval()), Models(None), services)
        self._left = list(recording.steps)
        self._entered: dict[str, _Entered] = {}
        self._current = _Entered("", None, Replies([], self.stop), [], [])
        self._acted = False
        self._played = played

    def _clock(self) -> datetime:
        return moment(self._time)

    def note(self, missing: NoAnswer) -> None:
        self.stopped = self.stopped or (self._current.name, missing)
        self.driver.request(Stop.DROP)

    def stop(self, missing: NoAnswer) -> NoReturn:
        self.note(missing)
        raise ModelError(f"The replay stops here: {missing.reason}.")

    def check_ready(self, graph: Graph, budget: Mapping[str, Any]) -> None:
        """A replay calls no effect, so it may not need every service."""

    def enter(self, graph: Graph, call: Call) -> None:
        name = call.spec.name
        self.outermost = name if call.node.startswith(self._recording.run_id) else self.outermost
        if call.node not in self._entered:
            step = next((one for one in self._left if (one.agent, one.name) == (graph.name, name)), None)
            if step is None:
                self._entered[call.node] = _Entered(name, None, Replies([], self.stop), [], [])
            else:
                self._left = [one for one in self._left if one is not step]
                replies = Replies(
                    step.replies, self.stop, step.error if step.model_failed else None, step.complete
                )
                self._entered[call.node] = _Entered(name, step, replies, list(step.reads), list(step.clock))
                self._time = max(self._time, step.at)
        self._current = self._entered[call.node]

    def models(self, item: int | None) -> Models:
        if self._recording.has_model or item is None:
            return self._current.replies.models(item)
        return Models(None)

    def now(self) -> float:
        return self._current.clock.pop(0) if self._current.clock else self._time

    def has_come(self, time: float) -> bool:
        step = self._current.recorded
        return not (step and step.asleep)

    def calls_in_thread(self, tx: Tx, scope: str, thread: str | None, decoded: Decoded) -> ThreadCalls:
        return ThreadCalls(dict(self._recording.calls_elsewhere), self._recording.calls_erased)

    def may_have_precedents(self, item: int) -> bool:
        return self._current.recorded is not None and item in self._current.recorded.precedents

    def was_withdrawn(self, item: int) -> bool:
        step = self._current.recorded
        return bool(step and item in step.tools and step.tools[item].withdrawn)

    def sources(self, found: list[Source]) -> list[Source]:
        """Nobody was asked about a source that the run did not count, so the recording has no answer for one."""
        return [one for one in found if one.is_from_memory or not self._recording.only_memory_counted]

    def precedents(self, item: int, found: Precedents) -> Precedents:
        """What came from other runs, or from rules that have since been lifted, is in the recording alone."""
        step = self._current.recorded
        if step is None or item not in step.precedents:
            return found
        then = Precedents.from_json(step.precedents[item])
        vouched = {(one.argument, one.value): replace(one, source=None) for one in then.marked if one.vouched}
        return replace(
            then,
            prohibited=[one for one in then.prohibited if one.rule not in self._without],
            doubts=[one for one in then.doubts if one.rule not in self._without],
            marked=[
                one if one.vouched else vouched.get((one.argument, one.value), one) for one in found.marked
            ],
        )

    def stand_in(self, graph: Graph, call: Call, item: int) -> Callable[[], Any] | None:
        spec = call.spec
        step = self._current.recorded
        tool = step.tools.get(item) if step and spec.role == "tool" else None
        if tool and tool.name == spec.name:
            # Once an effect has been passed over, the world is not as a tool that reads it found it.
            passed_over = spec.name in self._played or (self._acted and not spec.advice)
            looks = not spec.effect and tool.ran and passed_over
            if looks or (spec.effect and tool.began):
                self._acted = self._acted or spec.effect
                return partial(Turn.from_json, tool.result)
        if not spec.effect and (spec.role in ("guard", "promotion") or spec.name not in self._played):
            return None
        self._acted = self._acted or spec.effect
        return partial(self._effect, graph, call, item, step)

    def _effect(self, graph: Graph, call: Call, item: int, step: RecordedStep | None) -> Any:
        spec = call.spec
        each = isinstance(spec, ActionSpec) and spec.each
        made: Any = step and (
            step.items.get(item) if each else step.outputs if step.outcome == "done" else None
        )
        failed = step and (item in step.items if each else step.outcome == "failed")
        if step is None or not isinstance(spec, ActionSpec) or (made is None and not failed):
            self._not_performed(NoAnswer(f"it would call {spec.name}, and the run has no result for that"))
        for param in (param for param in spec.params if param.fact in call.entries and not is_set(param)):
            before = step.inputs.get(param.fact)
            now = call.entries[param.fact]
            if not same_entry(Entry(now.slot, (), before), now):
                self._not_performed(
                    NoAnswer(
                        f"its {param.name} has changed", diff(shown(before), shown(now.value)), changed=True
                    )
                )
        if made is None:
            raise NotPerformed(step.error or "It failed.")
        read = partial(unpack, known=graph.classes)
        if isinstance(made, list):
            output = next((out for outputs in spec.outcomes for out in outputs), None)
            values = [read(one, output.cls) for one in made] if output else []
            if output and output.many:
                return values
            return values[0] if values else None
        outputs = next((outs for outs in spec.outcomes if [out.slot for out in outs] == list(made)), None)
        if outputs is None:
            self._not_performed(NoAnswer("it no longer returns the type that it did"))
        parts = [
            [read(one, out.cls) for one in made[out.slot]] if out.many else read(made[out.slot], out.cls)
            for out in outputs
        ]
        return tuple(parts) or None

    def _not_performed(self, missing: NoAnswer) -> NoReturn:
        self.note(missing)
        raise NotPerformed(missing.reason)

    def advice(self, tx: Tx, view: View, param: Param, ranked: Relevant) -> tuple[list[Record], bool]:
        kinds = _kinds(param.cls)
        known = self._recording.memories
        fitting = (one for one in self._current.reads if one.how == "advice")
        read = next((one for one in fitting if all(known[id].type in kinds for id in one.ids)), None)
        step = self._current.recorded
        if read is None or step is None:
            self.note(NoAnswer(f"it takes {param.name} as advice, which the run did not read"))
            return [], False
        self._current.reads.remove(read)
        return self._recalled(tx, read.ids), param.key in step.limited

    def reader(
        self,
        view: View,
        thread: str | None,
        seen: dict[str, Record],
        turn: str | None,
        asker: Principal | None,
    ) -> Reader:
        return _RecordedReader(self.db, view, self.search, thread, seen, turn, asker).playing(self)

    def read(self, how: str, item: int) -> tuple[list[Record], RecordedRead]:
        read = next((one for one in self._current.reads if (one.how, one.item) == (how, item)), None)
        if read is None:
            step = self._current.recorded
            self.stop(
                NoAnswer(
                    f"it calls memory.{how}() where the run did not",
                    unrecorded=bool(step and not step.complete),
                )
            )
        self._current.reads.remove(read)
        with self.db.write(EVERYWHERE) as tx:
            return self._recalled(tx, read.ids), read

    def _recalled(self, tx: Tx, ids: Sequence[str]) -> list[Record]:
        rows = self._put(tx, map(self._as_seen, ids))
        return by_id(tx, [id for id in ids if id in rows])

    def before_reading_candidates(self, cls: type[Remembered], key: str | None) -> None:
        """Make the store hold those memories as they were."""
        step = self._current.recorded
        kinds = _kinds(cls)
        recording = self._recording
        seen = step.memory if step else {}
        found = {id: self._as_seen(id) for id in seen if recording.memories[id].type in kinds}
        if self._source:
            then = Moment(self._time, step.newest_record if step else None)
            by = recording.started_by.get("by")
            view = View(recording.scope, recording.run_id, asker=by and by[0])
            others = claims_then(self._source, view, cls, key, then)
            found = {row.id: row for row in islice(others, _MOST_CANDIDATES)} | found
        elif step is None:
            found = {id: row for id, row in recording.memories.items() if row.type in kinds}
        named = (id for row in found.values() for id in witnesses_of(row))
        cited = [
            recording.memories[id]
            for id in dict.fromkeys(named)
            if id in recording.memories and id not in found
        ]
        with self.db.write(EVERYWHERE) as tx:
            self._put(tx, [*cited, *found.values()])
            # An earlier step may have brought a claim that had been replaced by the time of this one.
            keys = {row.key for row in found.values() if row.key is not None}
            held = records.briefs_among(tx, "key", keys, {"types": kinds, "unended": True})
            records.end(tx, [row.id for row in held if row.id not in found], "superseded")

    def _as_seen(self, id: str) -> StoredRecord:
        row = self._recording.memories[id]
        step = self._current.recorded
        if step and (stood := step.memory.get(id)):
            row = replace(row, authority=stood[0], confidence=stood[1])
        if step and id in step.needed_a_person:
            row = replace(row, doubts=to_json([{"kind": "review", "cause": "", "scope": row.scope}]))
        return row

    def _put(self, tx: Tx, given: Iterable[StoredRecord]) -> set[str]:
        rows = sorted((row for row in given if row.id not in self._without), key=lambda row: row.seq)
        there = records.load(tx, [row.id for row in rows])
        records.insert(tx, [row for row in rows if row.id not in there])
        for row in (row for row in rows if row.id in there):
            records.update(
                tx, [row.id], authority=row.authority, confidence=row.confidence, state="live", ended=None
            )
        return {row.id for row in rows}


class _RecordedReader(Reader):
    """Each read gives what the same read gave then. Its query is not compared, since none is ever stored."""

    def playing(self, player: Player) -> "_RecordedReader":
        self._player = player
        return self

    def _played(self, how: str) -> tuple[list[Record], RecordedRead]:
        found, read = self._player.read(how, self._view.item)
        self._seen.update((record.id, record) for record in found)
        return found, read

    def search(self, *given: Any, **options: Any) -> list[Record]:
        return self._played("search")[0]

    def _newest(self, where: Any, limit: int, when: float | None, how: str) -> list[Record]:
        return self._played(how)[0]

    def thread(self, *, limit: int = 20) -> list[Record]:
        return self._played("thread")[0]

    def messages(self, *, limit: int | None = None) -> list[Message]:
        found, read = self._played("thread")
        messages = {
            one.id: Message.model_validate(read.messages[one.id]) for one in found if one.id in read.messages
        }
        history = History([], read.speaker, None)
        for id in messages.keys() & read.turns.keys():
            turns = tuple(map(Turn.from_json, read.turns[id]))
            Recalled(tuple(messages[id].parts), turns, history).attach_to(messages[id])
        return list(messages.values())


def _kinds(cls: type[Remembered]) -> list[str]:
    return [stored_name(one) for one in with_subclasses(cls)]


def shown(value: Any) -> str:
    """Stored values, as lines for a diff."""

    def data(one: Any) -> Any:
        if isinstance(one, list):
            return [data(part) for part in one]
        return one and {one["type"]: one["data"]}

    return json.dumps(data(value), indent=1, ensure_ascii=False)
