"""What the adapters share: finding a host's turn, and accounting for all that its model is shown."""

import json
import logging
import threading
from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, TypeAlias, TypeVar
from weakref import WeakValueDictionary

from ...actions import Graph, HostTool, hosted_graph
from ...board import Authority, AuthorityError, InputError, Message, Principal, StoreError, digest, watching
from ...store import journal, new_id, runs
from ...tools import as_json
from .._host import Host
from .._outcomes import Waiting
from .._start import Options
from ..journal import Journal, State
from ..steps import correction_note
from ._proceedings import Proceedings, Ruling
from ._turn import Turn, begin_turn, take_up_turn

T = TypeVar("T")
U = TypeVar("U")
_log = logging.getLogger("blackboard.gate")

Who: TypeAlias = tuple[Principal | None, str, str | None]
"""The requester, the scope and the thread."""


def as_words(piece: object) -> str:
    return (
        piece
        if isinstance(piece, str)
        else json.dumps(as_json({"": piece})[""], ensure_ascii=False, sort_keys=True)
    )


def _mark(piece: object) -> str:
    return digest(as_words(piece))[:16]


def _then(first: Future[T], outcome: Callable[[Future[T]], U]) -> Future[U]:
    second = Future[U]()
    second.set_running_or_notify_cancel()

    def pass_on(done: Future[T]) -> None:
        try:
            second.set_result(outcome(done))
        except BaseException as error:
            second.set_exception(error)

    first.add_done_callback(pass_on)
    return second


class AdaptedTurn(Turn):
    """Each method returns a future, so that sync and async adapters share it."""

    def __init__(
        self,
        host: Host,
        graph: Graph,
        run: runs.StoredRun,
        state: State,
        read_only: Collection[str],
        held: Journal | None,
    ) -> None:
        # Before the thread is read, so that the sources of all this are counted.
        with host.db.read() as tx:
            turns = runs.in_thread(tx, [run.scope], run.thread) if run.thread else [run]
            heard = journal.of_kinds(tx, [one.id for one in turns], ["heard"])
        self._accounted = {mark for row in heard for mark in json.loads(row.content or "[]")}
        self._unheard: deque[tuple[str, list[object], set[str]]] = deque()
        self._saw: int | None = None
        self.instructions: str | None = None
        super().__init__(host, graph, run, state, read_only, held)

    def shown(self, pieces: Iterable[object], own: Iterable[object] = ()) -> Future[None]:
        """Before a request to the model. What no turn has accounted for is an untrusted source, unless it is `own`."""
        own = list(own)
        return self._hearing(
            [piece for piece in pieces if piece not in own], own, "history that no turn recorded"
        )

    def replied(self, own: Iterable[object], from_provider: Iterable[object]) -> Future[None]:
        """After it. `from_provider` are the results of tools that the provider ran."""
        return self._hearing(from_provider, own, "a provider's tool")

    def _hearing(self, pieces: Iterable[object], own: Iterable[object], kind: str) -> Future[None]:
        foreign = {mark: piece for piece in pieces if (mark := _mark(piece)) not in self._accounted}
        self._unheard.append((kind, list(foreign.values()), {*foreign, *map(_mark, own)}))
        return self._sparing(self._hear)

    def _hear(self, turn: Proceedings) -> Waiting[None]:
        """What could not be written stays here, and no call is ruled on before it has been."""
        while self._unheard:
            kind, foreign, marks = self._unheard[0]
            if foreign:
                yield from turn.read(
                    "\n".join(map(as_words, foreign)), None, kind, Authority.UNTRUSTED, vouches=False
                )
            turn.note_reading()
            self._saw = self._account_for(turn, marks)
            self._unheard.popleft()

    def _account_for(self, turn: Proceedings, marks: Iterable[str]) -> int:
        rows = turn.account_for(fresh := sorted(set(marks) - self._accounted))
        self._accounted.update(fresh)
        return rows

    def _sparing(self, work: Callable[[Proceedings], Waiting[object]]) -> Future[None]:
        """Without the database the host's run goes on, so that its model can say why its calls are refused."""

        def outcome(done: Future[object]) -> None:
            try:
                done.result()
            except StoreError as error:
                _log.warning("The gate could not record a part of %s: %s", self.run_id, error)

        return _then(self._clerk.submit(work), outcome)

    def stamp(self) -> dict[str, str]:
        """For a reply, so that its calls find their turn in any process. Some models give every call the same id."""
        return {"turn": self.run_id, "round": new_id("round")}

    def rule(
        self, tool: str, arguments: Mapping[str, Any], call_id: str, *, awaited: bool = False
    ) -> Future[Ruling]:
        """An effect waits for the one before it."""
        proposal = self._proposal(tool, arguments, call_id)

        def propose(turn: Proceedings) -> Waiting[Ruling]:
            yield from self._hear(turn)
            return (yield from turn.propose(replace(proposal, saw=self._saw, waits=True)))

        return _then(
            self._clerk.submit(propose, awaited=awaited), lambda asked: self._ruling(asked, proposal)
        )

    def ran(
        self, call_id: str, result: object, error: BaseException | None, told: Iterable[object]
    ) -> Future[None]:
        """`told` are the pieces that the host's history will have for it."""
        marks = [_mark(piece) for piece in told]
        failure = error if isinstance(error, Exception | None) else RuntimeError("It was interrupted.")

        def record(turn: Proceedings) -> Waiting[None]:
            yield from turn.record(call_id, result, failure)
            self._account_for(turn, marks)

        return self._sparing(record)

    def told(self, pieces: Iterable[object]) -> Future[None]:
        """Words that the gate has given the model, or that the host has made from a call's own."""
        marks = [_mark(piece) for piece in pieces]

        def note(turn: Proceedings) -> Waiting[None]:
            self._account_for(turn, marks)
            yield from ()

        return self._sparing(note)

    def ended(self, reply: str) -> Future[None]:
        def finish(turn: Proceedings) -> Waiting[object]:
            yield from self._hear(turn)
            return (yield from turn.finish(Message.assistant(reply) if reply.strip() else None))

        return self._sparing(finish)


class Bridge:
    """An adapter's settings, and the turns that it has open."""

    def __init__(
        self,
        host: Host,
        graph: Graph,
        who: Callable[[Any], Who],
        read_only: Collection[str],
        enforce: bool,
        recall: Callable[[Turn], str] | None,
    ) -> None:
        self.enforce = enforce
        self.current: ContextVar[Turn] = ContextVar("blackboard_turn")
        self._host = host
        self._graph = graph
        self._who = who
        self._read_only = read_only
        self._recall = recall
        self._open: WeakValueDictionary[str, AdaptedTurn] = WeakValueDictionary()
        self._recent: deque[AdaptedTurn] = deque(maxlen=256)
        self._lock = threading.Lock()

    def _options(self, context: Any) -> Options:
        found = self._who(context)
        if not isinstance(found, tuple) or len(found) != 3:
            raise InputError(f"who= must return (principal, scope, thread), not {found!r}.")
        return Options(by=found[0], scope=found[1], thread=found[2], enforced=self.enforce)

    def begin(self, context: Any, said: Sequence[str], tools: Mapping[str, Iterable[str]]) -> AdaptedTurn:
        """`tools` has the parameters of each that the host offers."""
        others = tuple(HostTool(name, name in self._read_only, tuple(names)) for name, names in tools.items())
        texts = [text for text in said if text.strip()]
        inputs = [Message.user(*texts)] if texts else []
        graph = hosted_graph(self._graph, others)
        options = self._options(context)
        turn = begin_turn(AdaptedTurn, self._host, graph, inputs, options, self._read_only)
        turn.told(said).result()
        return self._kept(turn, options)

    def at_hand(self, context: Any, run_id: str) -> AdaptedTurn | None:
        """A stamp may have come back from a browser, so a turn is found only for its own requester."""
        return self._open.get(self._key(self._options(context), run_id))

    def take_up(self, context: Any, run_id: str, history: Callable[[], Iterable[object]]) -> AdaptedTurn:
        options = self._options(context)
        with self._lock:
            if turn := self.at_hand(context, run_id):
                return turn
            turn = take_up_turn(
                AdaptedTurn, self._host, hosted_graph(self._graph), run_id, options, self._read_only
            )
            turn.shown(history()).result()
            return self._kept(turn, options)

    def _kept(self, turn: AdaptedTurn, options: Options) -> AdaptedTurn:
        self._open[self._key(options, turn.run_id)] = turn
        self._recent.append(turn)
        return turn

    @staticmethod
    def _key(options: Options, run_id: str) -> str:
        return repr((run_id, options.by and options.by.name, options.scope, options.thread))

    def instructions(self, turn: AdaptedTurn) -> str:
        if turn.instructions is None:
            turn.instructions = self._recall(turn) if self._recall else ""
        return turn.instructions

    def watched(self) -> AbstractContextManager[None]:
        """Around the host's own code, which must not get at memory behind the gate's back."""

        def report(what: str) -> None:
            raise AuthorityError(
                "This agent reads rt.memory, where the gate cannot see it. Read turn.memory instead: "
                "pass Gate(recall=...), or in a tool use gate.turn.memory."
            )

        return watching(report if self.enforce else None)

    @staticmethod
    def refusal(tool: str, ruling: Ruling, setting: str = "") -> str:
        """For the model. `setting` is what the host lacks in order to wait for a person."""
        if ruling.outcome == "escalated":
            return f"{tool} needs a person's answer, and this agent cannot wait for one. Its developer must {setting}."
        return ruling.reason if ruling.reason.startswith(tool) else f"{tool} was not allowed: {ruling.reason}"

    @staticmethod
    def note_on(ruling: Ruling) -> str:
        return correction_note(ruling.changed) if ruling.changed else ""
