"""One connection to an MCP server, which the steps of a run share whatever thread or event loop they are on."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

from mcp import Client, MCPError, types

from ..board import NotPerformed
from ..models import background_loop, submit

T = TypeVar("T")
_SECONDS_TO_CLOSE = 10


class Connection:
    """The client must be opened and closed by one task, so a task on the background loop holds it."""

    def __init__(self, address: Any) -> None:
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
        if self._client is None or self._holder is None or self._holder.done() or self._closing.is_set():
            self._client = asyncio.get_running_loop().create_future()
            self._closing = asyncio.Event()
            self._holder = asyncio.create_task(self._hold(self._client, self._closing))
        closing = self._closing
        client = await asyncio.shield(self._client)
        try:
            return await work(client)
        except Exception as error:
            if not isinstance(error, MCPError) or error.code == types.CONNECTION_CLOSED:
                # The server may have died. The next call starts afresh.
                closing.set()
            raise

    async def _hold(self, opened: asyncio.Future[Client], closing: asyncio.Event) -> None:
        try:
            async with Client(self._address) as client:
                opened.set_result(client)
                await closing.wait()
        except Exception as error:
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            if not opened.done():
                opened.set_exception(
                    NotPerformed(
                        f"The MCP server could not be reached: {error!r}. Check its address or command."
                    )
                )

    async def _close(self) -> None:
        self._closing.set()
        if self._holder:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._holder, _SECONDS_TO_CLOSE)
