"""One connection to an MCP server, which the steps of a run share whatever thread or event loop they are on."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from concurrent.futures import Future
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

import httpx2
from mcp import Client, MCPError, SessionNotFoundError, types
from mcp.client.streamable_http import streamable_http_client

from ..board import NotPerformed
from ..models import background_loop, submit

T = TypeVar("T")
_SECONDS_TO_CLOSE = 10
_NOT_LET_IN = -31401


class _Http(httpx2.AsyncClient):
    """The `mcp` package reports every HTTP error alike. A request that was not let in is known to have done nothing."""

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        response = await super().send(request, **options)
        if response.status_code not in (401, 403):
            return response
        await response.aclose()
        error = {
            "code": _NOT_LET_IN,
            "message": f"it answered {response.status_code} {response.reason_phrase}",
        }
        body = {"jsonrpc": "2.0", "id": None, "error": error}
        return httpx2.Response(response.status_code, json=body, request=request)


@dataclass(frozen=True)
class Address:
    """Where a server is, and what it takes to be let in."""

    target: Any
    headers: Mapping[str, str] | None = field(repr=False)
    auth: Any = field(repr=False)
    timeout: float

    def silent(self) -> NotPerformed:
        return NotPerformed(
            f"The MCP server did not answer in {self.timeout:g} seconds. Check its address or command, "
            "or raise the Toolbox's timeout=."
        )

    @asynccontextmanager
    async def client(self) -> AsyncIterator[Client]:
        async with AsyncExitStack() as stack:
            target = self.target
            if isinstance(target, str):
                timeout = httpx2.Timeout(self.timeout, read=None)
                http = _Http(headers=self.headers, auth=self.auth, timeout=timeout)
                target = streamable_http_client(target, http_client=await stack.enter_async_context(http))
            # To validate a result it would ask for the tools again. If that failed, a call that was
            # performed would look like one that was turned away.
            yield await stack.enter_async_context(Client(target, validate_tool_results=False))


class Connection:
    """The client must be opened and closed by one task, so a task on the background loop holds it."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._holder: asyncio.Task[None] | None = None
        self._client: asyncio.Future[Client] | None = None
        self._closing = asyncio.Event()

    async def use(self, work: Callable[[Client], Awaitable[T]]) -> T:
        """Raises `NotPerformed` if the server could not be reached, so that nothing was sent."""
        return await asyncio.wrap_future(submit(background_loop(), lambda: self._use(work)))

    def close(self) -> Future[Any]:
        return submit(background_loop(), self._close)

    async def _use(self, work: Callable[[Client], Awaitable[T]]) -> T:
        # A server that has restarted turns the request away unread, so even an effect can be sent again.
        with suppress(SessionNotFoundError):
            return await self._use_once(work)
        try:
            return await self._use_once(work)
        except SessionNotFoundError as error:
            raise NotPerformed(
                "The MCP server forgot a new session at once. Check that it is healthy."
            ) from error

    async def _use_once(self, work: Callable[[Client], Awaitable[T]]) -> T:
        if self._client is None or self._holder is None or self._holder.done() or self._closing.is_set():
            self._client = asyncio.get_running_loop().create_future()
            self._closing = asyncio.Event()
            self._holder = asyncio.create_task(self._hold(self._client, self._closing))
        closing = self._closing
        holder = self._holder
        try:
            client = await asyncio.wait_for(asyncio.shield(self._client), self._address.timeout)
        except TimeoutError:
            closing.set()
            holder.cancel()
            raise self._address.silent() from None
        try:
            return await work(client)
        except Exception as error:
            if isinstance(error, MCPError) and error.code == _NOT_LET_IN:
                raise NotPerformed(
                    f"The MCP server did not let the call in: {error.message}. Check the Toolbox's headers= or auth=."
                ) from error
            is_an_answer = isinstance(error, MCPError) and error.code != types.CONNECTION_CLOSED
            if isinstance(error, SessionNotFoundError) or not is_an_answer:
                # The server may have died. The next call starts afresh.
                closing.set()
            raise

    async def _hold(self, opened: asyncio.Future[Client], closing: asyncio.Event) -> None:
        try:
            async with self._address.client() as client:
                opened.set_result(client)
                await closing.wait()
        except Exception as error:
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            if not opened.done():
                opened.set_exception(
                    NotPerformed(
                        f"The MCP server could not be reached: {error!r}. Check its address or command, "
                        "and any headers= or auth= that it needs."
                    )
                )

    async def _close(self) -> None:
        self._closing.set()
        if self._holder:
            await asyncio.wait([self._holder], timeout=_SECONDS_TO_CLOSE)
            self._holder.cancel()
