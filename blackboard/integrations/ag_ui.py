"""A chat agent behind the AG-UI protocol, which CopilotKit and other chat front ends speak."""

import base64
import inspect
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any
from urllib.parse import quote

from pydantic import ValidationError

from .._runtime import Runtime, host_of
from ..actions import Agent
from ..board import (
    AlreadyDecided,
    AuthorityError,
    BlackboardError,
    File,
    Image,
    InputError,
    Message,
    NotFound,
    Principal,
    explain_invalid,
    needs_extra,
)
from ..runtime._start import keyed_id
from ..store import runs

with needs_extra("ag-ui"):
    from ag_ui import core
    from ag_ui.encoder import EventEncoder
    from starlette.applications import Starlette
    from starlette.exceptions import HTTPException
    from starlette.requests import Request
    from starlette.responses import StreamingResponse
    from starlette.routing import Route

    from ._ag_ui_events import Narrator

__all__ = ["create_app"]

Visitor = tuple[Principal, str]
LARGEST_BODY = 32 * 2**20
_log = logging.getLogger("blackboard.ag_ui")


def create_app(
    rt: Runtime, agent: Agent, *, who: Callable[[Request], Visitor | Awaitable[Visitor]]
) -> Starlette:
    """Make an ASGI app that serves a chat agent at its root. Mount it in your own, as in `app.mount("/chat", ...)`.

    Only the newest message of a request is read. The conversation is the one in the database.

    Args:
        rt: The runtime to run it in.
        agent: It takes a `Message`, and replies with one.
        who: Given Starlette's `Request`, it returns the signed-in `Principal` and their scope. It may be async, and
            may raise an `HTTPException` to turn the visitor away.

    Returns:
        The app.
    """
    graph = host_of(rt).graph(agent)
    if not any(param.cls is Message for spec in graph.specs.values() for param in spec.params):
        raise InputError(f"No step of {agent.name} takes a Message. Give one `message: Message`.")

    async def serve(request: Request) -> StreamingResponse:
        found = who(request)
        by, scope = await found if inspect.isawaitable(found) else found
        given = await _read(request)
        chat = _Chat(rt, agent, by, scope, f"{quote(by.name, safe='')}/{given.thread_id}")
        encoder = EventEncoder()
        events = (encoder.encode(event) async for event in chat.answer(given))
        return StreamingResponse(
            events, media_type=encoder.get_content_type(), headers={"cache-control": "no-store"}
        )

    return Starlette(routes=[Route("/", serve, methods=["POST"])])


async def _read(request: Request) -> core.RunAgentInput:
    # Another site's form cannot send this type, so it cannot use a visitor's cookie.
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise HTTPException(415, "Send the body as application/json.")
    body = bytearray()
    async for piece in request.stream():
        body += piece
        if len(body) > LARGEST_BODY:
            raise HTTPException(
                413, "The request is over 32 MB. Send a smaller attachment, or fewer messages."
            )
    try:
        return core.RunAgentInput.model_validate_json(body)
    except ValidationError as error:
        raise HTTPException(422, f"That is no AG-UI request: {explain_invalid(error)}.") from None


@dataclass(frozen=True)
class _Chat:
    rt: Runtime
    agent: Agent
    by: Principal
    scope: str
    thread: str
    """It starts with the person's name, so that no id from a browser opens another person's conversation."""

    async def answer(self, given: core.RunAgentInput) -> AsyncIterator[core.BaseEvent]:
        narrator = Narrator(self.rt, self.agent, self.by, given)
        yield core.RunStartedEvent(thread_id=given.thread_id, run_id=given.run_id)
        try:
            async for run_id in self._runs(given):
                # A closed tab loses nothing: the run goes on, and its reply is in the thread.
                async for event in self.rt.astream_resume(self.agent, run_id, on_cancel="detach"):
                    for told in narrator.tell(event):
                        yield told
            yield await narrator.ending()
        except (InputError, AuthorityError, NotFound) as error:
            yield core.RunErrorEvent(message=str(error), code=type(error).__name__)
        except BlackboardError:
            _log.exception("A chat of %s could not be answered", self.agent.name)
            yield core.RunErrorEvent(message="The assistant is not available. Try again.", code="Unavailable")

    async def _runs(self, given: core.RunAgentInput) -> AsyncIterator[str]:
        """A new message is stored first, so that it can take back what a resumed run is about to do."""
        resumed = [await self._answer(entry) for entry in given.resume or ()]
        last = given.messages[-1] if given.messages else None
        new = await self._start(last, may_replace=not resumed) if isinstance(last, core.UserMessage) else None
        if not (resumed or new):
            raise InputError(
                "There is nothing to answer. End the messages with the user's, or resume an interrupt."
            )
        for run_id in dict.fromkeys([*filter(None, [new]), *resumed]):
            yield run_id

    async def _start(self, said: core.UserMessage, *, may_replace: bool) -> str | None:
        """A message that was answered before is asked again, with the text that it has now."""
        tries = await host_of(self.rt).db.pool.call(partial(self._tries, said.id))
        if tries and not may_replace:
            return None
        return await self.rt.astart(
            self.agent,
            _message(said),
            by=self.by,
            scope=self.scope,
            thread=self.thread,
            replaces=tries[-1] if tries else None,
            idempotency_key=self._key(said.id, len(tries)),
        )

    def _key(self, message_id: str, attempt: int) -> str:
        return keyed_id(self.thread, message_id, str(attempt))

    def _tries(self, message_id: str) -> list[str]:
        found: list[str] = []
        with host_of(self.rt).db.read() as tx:
            for attempt in count():
                id = keyed_id(self.agent.name, self.scope, self._key(message_id, attempt))
                if not runs.exists(tx, id):
                    break
                found.append(id)
        return found

    async def _answer(self, entry: core.ResumeEntry) -> str:
        """Returns the run that waited. With no payload, it is only looked at again."""
        rt = self.rt
        request = await rt.arequest(entry.interrupt_id)
        if not await host_of(rt).db.pool.call(partial(self._is_own, request.run_id)):
            raise NotFound(
                f"There is no request {entry.interrupt_id!r}. List the pending ones to find its id."
            )
        payload: Any = entry.payload
        with suppress(AlreadyDecided):
            if entry.status == "cancelled":
                await rt.acancel(request.run_id, by=self.by)
            elif payload is not None and request.kind == "value":
                await rt.asend(request.run_id, payload, by=self.by, request=request.id)
            elif payload is not None and not isinstance(payload, dict):
                raise InputError('Answer with {"approved": true} or {"approved": false}.')
            elif payload is not None:
                approve: Any = payload.get("approved")
                await rt.adecide(request.id, by=self.by, approve=approve, reason=payload.get("reason") or "")
        return request.run_id

    def _is_own(self, run_id: str) -> bool:
        with host_of(self.rt).db.read() as tx:
            run = runs.find(tx, run_id)
        return (run.agent, run.scope, run.thread) == (
            self.agent.name,
            self.scope,
            runs.thread_key(self.thread),
        )


def _message(said: core.UserMessage) -> Message:
    if isinstance(said.content, str):
        return Message.user(said.content)
    return Message.user(
        *(part.text if isinstance(part, core.TextPart) else _attachment(part) for part in said.content)
    )


def _attachment(part: Any) -> Image | File:
    if not isinstance(part.source, core.DataSource):
        raise InputError("An attachment must be sent as data. The server fetches no URL.")
    try:
        data = base64.b64decode(part.source.value, validate=True)
    except ValueError:
        raise InputError("An attachment's data is not base64. Encode it, with no data: prefix.") from None
    if isinstance(part, core.ImagePart):
        return Image(data, part.source.mime_type)
    return File(data, part.source.mime_type)
