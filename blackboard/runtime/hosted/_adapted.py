"""An adapter's turn, which accounts for all that the host's model is shown."""

import json
import logging
from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import Future
from dataclasses import replace
from typing import Any, TypeVar

from ...actions import Graph
from ...board import Authority, Message, StoreError, digest
from ...store import journal, new_id, runs
from ...tools import as_json
from .._host import Host
from .._outcomes import Waiting
from ..journal import Journal, State
from ._proceedings import Proceedings
from ._rulings import Ruling
from ._turn import Turn

T = TypeVar("T")
U = TypeVar("U")
_UNRECORDED = "an unrecorded source"
_log = logging.getLogger("blackboard.gate")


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

    _sees_history = True
    is_over = False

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
        return self._hearing([piece for piece in pieces if piece not in own], own, _UNRECORDED)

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
                # History may be anyone's, so erasing its author would not find a copy of it.
                text = (
                    "History that no turn recorded."
                    if kind == _UNRECORDED
                    else "\n".join(map(as_words, foreign))
                )
                yield from turn.read(text, None, kind, Authority.UNTRUSTED, vouches=False)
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
            if (yield from turn.record(call_id, result, failure)):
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

        self.is_over = True
        return self._sparing(finish)
