"""Which of the words in a LangChain agent's history are its requester's."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Annotated, Any, NotRequired

from langchain.agents.middleware import AgentMiddleware
from langchain.agents.middleware.types import AgentState, PrivateStateAttr
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage
from langgraph.config import get_config

from ..board import digest, is_watched
from ..store import new_id

_READER = "__pregel_read"
_log = logging.getLogger("blackboard.gate")


class GateState(AgentState[Any]):
    blackboard_input: NotRequired[Annotated[dict[str, Any], PrivateStateAttr]]
    """An id for the last invocation that brought a message, and what that said."""
    blackboard_seen: NotRequired[Annotated[str | None, PrivateStateAttr]]
    """The mark of the last message when the gate last looked. An invocation that ends with it has brought none."""


class GateInput(AgentMiddleware[Any, Any, Any]):
    state_schema = GateState

    def before_agent(self, state: Any, runtime: Any) -> dict[str, Any] | None:
        return take_input(state, self)

    async def abefore_agent(self, state: Any, runtime: Any) -> dict[str, Any] | None:
        return self.before_agent(state, runtime)


def take_input(state: Any, middleware: AgentMiddleware[Any, Any, Any]) -> dict[str, Any] | None:
    """Only this message is the requester's. Tools and middleware add others later, in the same role."""
    last = state["messages"][-1] if state["messages"] else None
    said = []
    if last and _mark(last) == state.get("blackboard_seen"):
        return None
    if not runs_first(middleware):
        _log.warning(
            "Other middleware ran before the gate saw the message, so it counts as UNTRUSTED. "
            "Write middleware=[gate.first, ..., gate]."
        )
        if not _has_news(state["messages"]):
            return None
    elif not isinstance(last, HumanMessage):
        return None
    # Inside another agent's tool or step, a model may have written it.
    elif not is_watched():
        said = [piece for piece in pieces_of([last]) if isinstance(piece, str)]
    return {"blackboard_input": {"id": new_id("input"), "said": said}}


def seen(state: Any) -> dict[str, Any]:
    return {"blackboard_seen": _mark(state["messages"][-1]) if state["messages"] else None}


def _mark(message: BaseMessage) -> str:
    """A message that is edited and sent again keeps its id."""
    return digest(message.id, str(message.text))


def _has_news(history: Sequence[BaseMessage]) -> bool:
    since_the_reply = takewhile(lambda one: not isinstance(one, AIMessage), reversed(history))
    return any(isinstance(one, HumanMessage) for one in since_the_reply)


def runs_first(middleware: AgentMiddleware[Any, Any, Any]) -> bool:
    """LangChain tells middleware nothing of its neighbours. The graph has a channel for each hook, in their order."""
    reader = get_config()["configurable"].get(_READER)
    channels = (name for part in getattr(reader, "args", ()) if isinstance(part, Mapping) for name in part)
    hooks = (name for name in channels if name.endswith(".before_agent"))
    return next(hooks, None) == f"branch:to:{middleware.name}.before_agent"


def pieces_of(history: Sequence[BaseMessage]) -> Iterator[object]:
    """System messages are the developer's own."""
    for message in (one for one in history if not isinstance(one, SystemMessage)):
        for block in message.content_blocks:
            yield block["text"] if block["type"] == "text" else dict(block)
