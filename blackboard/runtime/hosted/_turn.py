"""`rt.turn`: one message to an agent whose model and tools another framework runs."""

import asyncio
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from datetime import timedelta
from typing import TYPE_CHECKING, Any, TypeVar

from ...actions import TURN, Graph
from ...board import (
    Authority,
    InputError,
    Message,
    Recall,
    StoreError,
    fact,
    unpack,
    validate_label,
)
from ...memory._rows import View
from ...store import runs
from .._calls import bind
from .._host import Host
from .._outcomes import Waiting
from .._start import Options, start
from ..journal import Journal, State, read_state, rows
from ._clerk import Clerk
from ._proceedings import Proceedings, read_other_turns
from ._rulings import Proposal, Ruling

if TYPE_CHECKING:
    from ...history import Run

T = TypeVar("T")
U = TypeVar("U", bound="Turn")
_LONGEST_READ = 10_000_000


class Turn:
    """One message, as the gate sees it while your own loop calls the model and runs the tools. Get one from `rt.turn`.

    Each method has an async twin, such as `apropose`. They may be called from several threads.

    Attributes:
        run_id: A turn is a run. Pass this to `rt.why`, or to `rt.turn` in another process.
        message: What the requester said, if anything.
        memory: A `Recall`. What it gives counts as read by the model.
    """

    _sees_history = False

    def __init__(
        self,
        host: Host,
        graph: Graph,
        run: runs.StoredRun,
        state: State,
        read_only: Collection[str],
        held: Journal | None,
    ) -> None:
        self.run_id: str = run.id
        said = next(
            (row.content for row in state.rows if isinstance(row, rows.Input) and fact(Message) in row.facts),
            None,
        )
        self.message: Message | None = unpack(said, Message) if said else None
        self._host = host
        self._read_only = read_only
        self._enforced = state.start.enforced
        self._clerk = Clerk(host, graph, run.id, held)
        step = bind(run.id, graph.specs[TURN], state.board)
        asker = state.requester
        view = View(run.scope, run.id, step.node if step else run.id, asker=asker.name if asker else None)
        self._view = view
        telling = replace(view, tells_a_thread=bool(state.thread))
        self.memory: Recall = host.world.reader(telling, state.thread, {}, state.start.turn, asker)
        if state.thread and run.status in runs.UNFINISHED:
            read_other_turns(host, view, state.thread)
        if held:
            self._clerk.submit(lambda turn: turn.begin(announced=not self._sees_history)).result()

    def read(self, text: str, *, source: str | None = None, trust: Authority = Authority.UNTRUSTED) -> None:
        """Report something else that the model reads, such as a page or a retrieved document.

        Args:
            text: The words.
            source: Their name, such as a URL, for `why` and `rt.revoke(source=)`.
            trust: The authority of the weakest person who could have written them.
        """
        self._blocking(_reading(text, source, trust), "read").result()

    async def aread(
        self, text: str, *, source: str | None = None, trust: Authority = Authority.UNTRUSTED
    ) -> None:
        """`read`, without blocking the event loop."""
        await self._awaited(_reading(text, source, trust))

    def propose(self, tool: str, arguments: Mapping[str, Any], *, call_id: str) -> Ruling:
        """Put a call that the model has made before the gate.

        "allowed" records an effect's intent. To propose it again before `record` makes its outcome unknown, so a
        person is asked. Effects go one at a time: another is rejected until this one is recorded.

        Args:
            tool: Its name. One that is neither declared nor `read_only` counts as an effect.
            arguments: As the model wrote them.
            call_id: Stands for this tool with these arguments, in this turn. Use it again after a wait or a crash.

        Returns:
            The ruling. If the database cannot be reached, the call is rejected.
        """
        proposal = self._proposal(tool, arguments, call_id)
        return self._ruling(self._blocking(self._proposing(proposal), "propose"), proposal)

    async def apropose(self, tool: str, arguments: Mapping[str, Any], *, call_id: str) -> Ruling:
        """`propose`, without blocking the event loop."""
        proposal = self._proposal(tool, arguments, call_id)
        asked = self._clerk.submit(self._proposing(proposal), awaited=True)
        await asyncio.gather(asyncio.wrap_future(asked), return_exceptions=True)
        return self._ruling(asked, proposal)

    def record(self, call_id: str, result: object = None, *, error: Exception | None = None) -> None:
        """Report what became of a call that was allowed. It is then a source, with its tool's trust.

        Args:
            call_id: As it was proposed.
            result: What it returned.
            error: What it raised. For an effect, anything but `NotPerformed` leaves its outcome unknown.

        Raises:
            InputError: No such call is under way.
        """
        self._blocking(_recording(call_id, result, error), "record").result()

    async def arecord(self, call_id: str, result: object = None, *, error: Exception | None = None) -> None:
        """`record`, without blocking the event loop."""
        await self._awaited(_recording(call_id, result, error))

    def finish(self, reply: str | Message | None = None) -> "Run[Any]":
        """End the turn, once it has been learned from. Requests for approval that are still open are withdrawn.

        Args:
            reply: What the requester was told, for the thread.

        Returns:
            The turn, as a run.
        """
        run: Run[Any] = self._host.as_run(self._blocking(_finishing(reply), "finish").result())
        return run

    async def afinish(self, reply: str | Message | None = None) -> "Run[Any]":
        """`finish`, without blocking the event loop."""
        run: Run[Any] = self._host.as_run(await self._awaited(_finishing(reply)))
        return run

    def _proposing(self, proposal: Proposal) -> Callable[[Proceedings], Waiting[Ruling]]:
        def propose(turn: Proceedings) -> Waiting[Ruling]:
            yield from turn.catch_up(self._view)
            return (yield from turn.propose(proposal))

        return propose

    def _blocking(self, work: Callable[[Proceedings], Waiting[T]], method: str) -> Future[T]:
        if self._clerk.needs_this_loop():
            raise InputError(
                f"turn.{method} would block the event loop that this turn's guards run on. Await turn.a{method}."
            )
        return self._clerk.submit(work)

    async def _awaited(self, work: Callable[[Proceedings], Waiting[T]]) -> T:
        return await asyncio.wrap_future(self._clerk.submit(work, awaited=True))

    def _proposal(self, tool: str, arguments: Mapping[str, Any], call_id: str) -> Proposal:
        if not isinstance(arguments, Mapping):
            raise InputError(
                f"A call's arguments are a dict, not {type(arguments).__name__}. Parse JSON text first."
            )
        name = validate_label(tool, "A tool's name")
        return Proposal(validate_label(call_id, "call_id="), name, arguments, name in self._read_only)

    def _ruling(self, asked: Future[Ruling], proposal: Proposal) -> Ruling:
        try:
            return asked.result()
        except StoreError:
            if not self._enforced:
                return Ruling("allowed", arguments=proposal.arguments)
            # The error may name the server, and the reason goes to a model.
            return Ruling("rejected", "the gate's database could not be reached. Try again later.")


def _reading(text: str, source: str | None, trust: Authority) -> Callable[[Proceedings], Waiting[None]]:
    if not isinstance(text, str) or len(text) > _LONGEST_READ:
        raise InputError(
            f"turn.read takes a string of at most {_LONGEST_READ:,} characters. Pass the words that were read."
        )
    if not isinstance(trust, Authority):
        raise InputError(f"trust={trust!r} is not an authority. Pass one such as Authority.OWNER.")
    name = None if source is None else str(source)
    kind = "the host" if trust is Authority.UNTRUSTED else f"the host, as {trust.name}"
    return lambda turn: turn.read(text, name, kind, trust, vouches=True)


def _recording(
    call_id: str, result: object, error: Exception | None
) -> Callable[[Proceedings], Waiting[bool]]:
    if error is not None and (result is not None or not isinstance(error, Exception)):
        raise InputError("Pass either a result, or an exception as error=.")
    return lambda turn: turn.record(call_id, result, error)


def _finishing(reply: str | Message | None) -> Callable[[Proceedings], Waiting[Any]]:
    if not isinstance(reply, str | Message | None):
        raise InputError(f"A reply is a string or a Message, not {type(reply).__name__}.")
    said = (Message.assistant(reply) if reply.strip() else None) if isinstance(reply, str) else reply
    return lambda turn: turn.finish(said)


def begin_turn(
    cls: type[U],
    host: Host,
    graph: Graph,
    inputs: Sequence[Any],
    options: Options,
    read_only: Collection[str],
) -> U:
    if not isinstance(options.enforced, bool):
        raise InputError(f"enforce= takes True or False, not {options.enforced!r}.")
    if isinstance(read_only, str):
        raise InputError(f"read_only= takes a set of names. Write read_only={{{read_only!r}}}.")
    # The host decides how long a turn takes, and it may wait for days.
    options = replace(options, hosted=True, budget=replace(host.budget, seconds=timedelta(days=36500)))
    held = start(
        host,
        graph,
        [Message.user(one) if isinstance(one, str) else one for one in inputs],
        options,
        held=False,
    )
    with host.db.read() as tx:
        run = runs.find(tx, held.run_id)
    return cls(host, graph, run, held.state, read_only, held)


def take_up_turn(
    cls: type[U], host: Host, graph: Graph, run_id: str, options: Options, read_only: Collection[str]
) -> U:
    """With `by=`, it must be a turn of that person, and with `thread=`, of that conversation."""
    with host.db.read() as tx:
        run = runs.find(tx, run_id)
        state = read_state(tx, run_id)
    if run.agent != graph.name or not state.start.hosted:
        raise InputError(f"{run_id} is no turn of {graph.name}. Pass the run_id of one that rt.turn began.")
    is_theirs = options.by is None or (state.requester and state.requester.name == options.by.name)
    if not is_theirs or (
        options.thread is not None and (run.scope, state.thread) != (options.scope, options.thread)
    ):
        raise InputError(f"{run_id} is a turn of another person or conversation. Begin a new one.")
    return cls(host, graph, run, state, read_only, None)
