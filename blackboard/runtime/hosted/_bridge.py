"""What an adapter keeps between requests: its settings, and the turns that it has open."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

from ...actions import TURN, Agent, Graph, HostTool, hosted_graph
from ...board import (
    AuthorityError,
    DefinitionError,
    InputError,
    Message,
    NotFound,
    Principal,
    StoreError,
    fact,
    to_json,
    watching,
)
from ...store import runs
from ...tools import BadArguments, as_json
from .._host import Host
from .._start import Options
from ..steps import correction_note
from ._adapted import AdaptedTurn
from ._rulings import Ruling
from ._turn import Turn, begin_turn, take_up_turn

_log = logging.getLogger("blackboard.gate")

Who: TypeAlias = tuple[Principal | None, str, str | None]
"""The requester, the scope and the thread."""


class Bridge:
    """An adapter's settings, and the turns that it has open."""

    def __init__(
        self,
        host: Host,
        agent: Agent,
        who: Callable[[Any], Who],
        read_only: Collection[str],
        enforce: bool,
        recall: Callable[[Turn], str] | None,
    ) -> None:
        self.enforce = enforce
        self.current: ContextVar[Turn] = ContextVar("blackboard_turn")
        self._host = host
        self._agent = agent
        self._who = who
        self._read_only = read_only
        self._recall = recall
        self._open: WeakValueDictionary[str, AdaptedTurn] = WeakValueDictionary()
        self._recent: deque[AdaptedTurn] = deque(maxlen=256)
        self._lock = threading.Lock()
        self._graph()

    def _graph(self) -> Graph:
        """As it is now, since tools and guards may be declared after the gate was built."""
        graph = self._host.graph(self._agent)
        if wanted := [one for one in hosted_graph(graph).specs[TURN].required if one != fact(Message)]:
            raise DefinitionError(
                f"A guard or a promotion of {graph.name} takes a {wanted[0]}, and a Gate's turns have only a Message. "
                "Take it as an Injected service, or write your own loop on rt.turn."
            )
        return graph

    def _options(self, context: Any) -> Options:
        found = self._who(context)
        if not isinstance(found, tuple) or len(found) != 3:
            raise InputError(f"who= must return (principal, scope, thread), not {found!r}.")
        return Options(by=found[0], scope=found[1], thread=found[2], enforced=self.enforce)

    def begin(
        self, context: Any, said: Sequence[str], tools: Mapping[str, Iterable[str]]
    ) -> AdaptedTurn | None:
        """`tools` has the parameters of each that the host offers. None if the host is to go on unwatched."""
        others = tuple(HostTool(name, name in self._read_only, tuple(names)) for name, names in tools.items())
        if self.enforce:
            self._refuse_renamed(others)
        texts = [text for text in said if text.strip()]
        inputs = [Message.user(*texts)] if texts else []
        graph = hosted_graph(self._graph(), others)
        options = self._options(context)
        with self._unless_only_watching():
            turn = begin_turn(AdaptedTurn, self._host, graph, inputs, options, self._read_only)
            turn.told(said).result()
            return self._kept(turn, options)
        return None

    def _refuse_renamed(self, offered: Sequence[HostTool]) -> None:
        """Under another name, a tool would run without its guards."""
        declared = {tool.name: tool for tool in self._graph().tools}
        names = {one.name for one in offered}
        for tool in (one for one in declared.values() if one.name not in names):
            for other in (one for one in offered if one.name not in declared):
                is_alike = other.parameters and set(other.parameters) == set(
                    tool.tool.schema.get("properties", ())
                )
                if is_alike and (tool.guards or tool.effect) and not other.read_only:
                    raise DefinitionError(
                        f"{self._agent.name} declares {tool.name}, but the agent offers {other.name}, with the same "
                        f"parameters. If they are one tool, declare it with name={other.name!r}. If not, declare "
                        f"{other.name} too, or list it in read_only."
                    )

    @contextmanager
    def _unless_only_watching(self) -> Iterator[None]:
        try:
            yield
        except StoreError as error:
            if self.enforce:
                raise
            _log.warning("A turn of %s goes unrecorded: %s", self._agent.name, error)

    def leave(self, context: Any, run_id: str, *, is_settled: bool = False) -> None:
        """The host's history has moved on to a new message. An earlier turn that waits can never be resumed."""
        if (turn := self.at_hand(context, run_id)) and turn.is_over:
            return
        # It may have been pruned, or be another person's.
        with suppress(NotFound, InputError), self._unless_only_watching():
            with self._host.db.read() as tx:
                status = runs.find(tx, run_id).status
            if (status == "waiting" or is_settled) and (turn := self.take_up(context, run_id, tuple)):
                turn.ended("").result()

    def as_the_gate_reads(self, tool: str, arguments: Mapping[str, Any]) -> dict[str, Any] | None:
        """None if the tool is not declared, or they do not fit it."""
        with suppress(BadArguments):
            for declared in (one for one in self._graph().tools if one.name == tool):
                return declared.tool.arguments(to_json(as_json(dict(arguments))))
        return None

    def at_hand(self, context: Any, run_id: str) -> AdaptedTurn | None:
        """A stamp may have come back from a browser, so a turn is found only for its own requester."""
        return self._open.get(self._key(self._options(context), run_id))

    def take_up(
        self, context: Any, run_id: str, history: Callable[[], Iterable[object]]
    ) -> AdaptedTurn | None:
        options = self._options(context)
        with self._lock, self._unless_only_watching():
            if turn := self.at_hand(context, run_id):
                return turn
            turn = take_up_turn(
                AdaptedTurn, self._host, hosted_graph(self._graph()), run_id, options, self._read_only
            )
            turn.shown(history()).result()
            return self._kept(turn, options)
        return None

    def _kept(self, turn: AdaptedTurn, options: Options) -> AdaptedTurn:
        self._open[self._key(options, turn.run_id)] = turn
        self._recent.append(turn)
        return turn

    @staticmethod
    def _key(options: Options, run_id: str) -> str:
        return repr((run_id, options.by and options.by.name, options.scope, options.thread))

    def instructions(self, turn: AdaptedTurn) -> str:
        if turn.instructions is None:
            with self._unless_only_watching():
                turn.instructions = self._recall(turn) if self._recall else ""
        return turn.instructions or ""

    def watched(self) -> AbstractContextManager[None]:
        """Around the host's own code, which must not get at memory behind the gate's back."""

        def report(what: str) -> None:
            if not self.enforce:
                return
            raise AuthorityError(
                "This agent reads rt.memory, where the gate cannot see it. Read turn.memory instead: "
                "pass Gate(recall=...), or in a tool use gate.turn.memory."
            )

        return watching(report)

    @staticmethod
    def refusal(tool: str, ruling: Ruling, setting: str = "") -> str:
        """For the model. `setting` is what the host lacks in order to wait for a person."""
        if ruling.outcome == "escalated":
            words = f"{tool} needs a person's answer, and this agent cannot wait for one. Its developer must {setting}."
            _log.warning("%s", words)
            return words
        return ruling.reason if ruling.reason.startswith(tool) else f"{tool} was not allowed: {ruling.reason}"

    @staticmethod
    def note_on(ruling: Ruling) -> str:
        return correction_note(ruling.changed) if ruling.changed else ""
