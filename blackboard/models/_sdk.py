"""What the SDK-backed providers share: their sync and async clients, streams, and the translation of errors."""

import asyncio
import importlib
import inspect
import os
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Protocol
from urllib.parse import urlsplit

from ..board import BlackboardError, InputError, ModelError
from ._bridges import HomeLoop, on_a_thread
from ._failures import Unavailable, ended_early, failure, retry_after, unreadable
from ._wire import OnToken, Prompt, Reply

LOCAL_ONLY = "BLACKBOARD_LOCAL_MODELS_ONLY"
_LOOPBACK = ("127.0.0.1", "localhost", "::1")
Json = dict[str, Any]


class Stream(Protocol):
    """Gathers a stream's events into the body that an unstreamed reply would have had."""

    def add(self, event: Json) -> None: ...
    def body(self) -> Json | None:
        """The whole reply, or None if the stream ended before the reply did."""


class SdkProvider(ABC):
    provider: str
    package: str
    client_class: str

    def __init__(self, name: str, client: Any) -> None:
        if client is not None and (not hasattr(client, "with_options") or self._is_the_other_sdks(client)):
            raise InputError(
                f"client= takes {self.package}.{self.client_class} or its async twin, not a {type(client).__name__}."
            )
        self.name = name
        # The SDKs retry by themselves and obey any Retry-After, which no step's timeout could bound.
        self._given = client and client.with_options(max_retries=0)
        self._home = HomeLoop() if inspect.iscoroutinefunction(getattr(client, "close", None)) else None
        self._own: Any = None
        self._own_async: dict[asyncio.AbstractEventLoop, tuple[Any, AsyncIterator[None]]] = {}
        self._connecting = threading.Lock()

    def _is_the_other_sdks(self, client: Any) -> bool:
        return type(client).__module__.partition(".")[0] in {"anthropic", "openai"} - {self.package}

    @abstractmethod
    def _create(self, client: Any, prompt: Prompt, *, stream: bool, timeout: float) -> Any:
        """Call the SDK."""

    @abstractmethod
    def _stream(self, on_token: Callable[[str], None]) -> Stream: ...

    @abstractmethod
    def _reply(self, body: Json, prompt: Prompt) -> Reply: ...

    def complete(self, prompt: Prompt, timeout: float, on_token: OnToken) -> Reply:
        if self._home:
            return self._home.blocking(partial(self._complete_async, self._given, prompt, timeout, on_token))
        client = self._given or self._sync_client()
        with self._translating():
            answer = self._create(client, prompt, stream=on_token is not None, timeout=timeout)
            if on_token is None:
                return self._whole(_data(answer), prompt)
            with answer:
                if _is_whole(answer):
                    answer.response.read()
                    return self._unstreamed(answer, prompt, on_token)
                stream = self._stream(on_token)
                for event in answer:
                    stream.add(_data(event))
            return self._streamed(stream, prompt)

    async def acomplete(self, prompt: Prompt, timeout: float, on_token: OnToken) -> Reply:
        if self._home:
            return await self._home.awaiting(
                partial(self._complete_async, self._given, prompt, timeout, on_token)
            )
        if self._given:
            return await on_a_thread(partial(self.complete, prompt, timeout, on_token))
        return await self._complete_async(await self._async_client(), prompt, timeout, on_token)

    async def _complete_async(self, client: Any, prompt: Prompt, timeout: float, on_token: OnToken) -> Reply:
        with self._translating():
            answer = await self._create(client, prompt, stream=on_token is not None, timeout=timeout)
            if on_token is None:
                return self._whole(_data(answer), prompt)
            async with answer:
                if _is_whole(answer):
                    await answer.response.aread()
                    return self._unstreamed(answer, prompt, on_token)
                stream = self._stream(on_token)
                async for event in answer:
                    stream.add(_data(event))
            return self._streamed(stream, prompt)

    def _whole(self, body: Json, prompt: Prompt) -> Reply:
        if body.get("error"):
            raise failed(self.name, body)
        return self._reply(body, prompt)

    def _streamed(self, stream: Stream, prompt: Prompt) -> Reply:
        if (body := stream.body()) is None:
            raise ended_early(self.name)
        return self._reply(body, prompt)

    def _unstreamed(self, answer: Any, prompt: Prompt, on_token: Callable[[str], None]) -> Reply:
        """Some gateways answer in one piece when they are asked for a stream."""
        reply = self._whole(answer.response.json(), prompt)
        on_token(reply.turn.text)
        return reply

    @contextmanager
    def _translating(self) -> Iterator[None]:
        sdk = importlib.import_module(self.package)
        http = importlib.import_module("httpx2")
        try:
            yield
        except BlackboardError:
            raise
        except (sdk.APITimeoutError, http.TimeoutException) as error:
            raise Unavailable(
                f"{self.name} did not answer in time. Raise the step's timeout=, or ask for less."
            ) from error
        except (sdk.APIConnectionError, http.TransportError) as error:
            raise Unavailable(
                f"{self.name} could not be reached: {str(error).rstrip('.')}. Check the base URL and the network."
            ) from error
        except sdk.APIError as error:
            status = getattr(error, "status_code", 200)
            headers = getattr(getattr(error, "response", 0), "headers", {})
            body = error.body or error.message
            raise failed(self.name, body, None if status == 200 else status, retry_after(headers)) from error
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            if "authentication" in str(error):
                raise ModelError(
                    f"{self.name} has no API key. Set {self.package.upper()}_API_KEY."
                ) from error
            raise unreadable(self.name, error) from error

    def _sync_client(self) -> Any:
        with self._connecting:
            if self._own is None:
                self._own = self._connect(self.client_class)
                weakref.finalize(self, self._own.close)
        return self._own

    async def _async_client(self) -> Any:
        """One for each event loop. Importing an SDK and loading certificates take too long to do on the loop."""
        loop = asyncio.get_running_loop()

        def connect() -> bool:
            with self._connecting:
                if loop in self._own_async:
                    return False
                client = self._connect(f"Async{self.client_class}")
                self._own_async[loop] = client, _closing(client, self._own_async, loop)
                return True

        if loop not in self._own_async and await asyncio.to_thread(connect):
            await anext(self._own_async[loop][1])
        return self._own_async[loop][0]

    def _connect(self, client_class: str) -> Any:
        variable = f"{self.package.upper()}_BASE_URL"
        if (
            os.environ.get(LOCAL_ONLY) == "1"
            and urlsplit(os.environ.get(variable, "")).hostname not in _LOOPBACK
        ):
            raise ModelError(
                f"A test tried to reach {self.name}. Use blackboard.testing.ScriptedModel, point {variable} "
                f"at loopback, or set {LOCAL_ONLY}=0 if you mean it."
            )
        try:
            return getattr(importlib.import_module(self.package), client_class)(max_retries=0)
        except Exception as error:
            raise ModelError(f"Cannot make a client for {self.name}: {error}") from error


async def _closing(client: Any, clients: dict[Any, Any], loop: object) -> AsyncIterator[None]:
    """An event loop closes its unfinished async generators before it ends. It has no other hook for that."""
    try:
        yield
    finally:
        clients.pop(loop, None)
        await client.close()


def failed(name: str, body: object, status: int | None = None, pause: float | None = None) -> ModelError:
    """From an error as any of the APIs words it."""
    while isinstance(body, dict) and body.get("error"):
        body = body["error"]
    if not isinstance(body, dict):
        return failure(name, str(body or ""), None, status, pause)
    explained = (body.get("misalignment") or {}).get("detailed_explanation")
    said = " ".join(str(part) for part in (body.get("message") or body.get("detail"), explained) if part)
    if body.get("param"):
        said += f" [{body['param']}]"
    return failure(name, said, body.get("code") or body.get("type"), status, pause)


def _is_whole(answer: Any) -> bool:
    return "application/json" in answer.response.headers.get("content-type", "")


def _data(model: Any) -> Json:
    """The JSON as it came, with the fields that the SDK does not know."""
    data: Json = model.to_dict(warnings=False)
    return data
