"""pydantic-ai takes only async SDK clients. This gives it one that hands each request to a sync client."""

import importlib
import json
from collections.abc import AsyncIterator
from functools import partial
from typing import Any

import httpx2

from ._bridges import on_a_thread


def async_twin(client: Any) -> Any:
    """The sync client still adds its own key, headers and address."""
    package = "openai" if hasattr(client, "chat") else "anthropic"
    sdk = importlib.import_module(package)
    twin = sdk.AsyncOpenAI if package == "openai" else sdk.AsyncAnthropic
    http_client = httpx2.AsyncClient(transport=_Relay(sdk, client), trust_env=False)
    return twin(api_key="unused", base_url=client.base_url, http_client=http_client)


class _Relay(httpx2.AsyncBaseTransport):
    def __init__(self, sdk: Any, client: Any) -> None:
        self._sdk = sdk
        self._client = client

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        response = await on_a_thread(partial(self._send, request))
        headers = {name: value for name, value in response.headers.items() if name != "content-encoding"}
        return httpx2.Response(response.status_code, headers=headers, stream=_Body(response))

    def _send(self, request: httpx2.Request) -> httpx2.Response:
        body = json.loads(request.content)
        betas = [one.get("anthropic-beta") for one in (self._client.default_headers, request.headers)]
        headers = {
            "anthropic-beta": ",".join(filter(None, betas)),
            "anthropic-version": request.headers.get("anthropic-version"),
        }
        options = {
            "headers": {name: value for name, value in headers.items() if value},
            "params": dict(request.url.params),
            "timeout": request.extensions["timeout"]["read"],
            "max_retries": 0,
        }
        path = request.url.path.removeprefix(self._client.base_url.path.rstrip("/"))
        try:
            response: httpx2.Response = self._client.post(
                path, cast_to=httpx2.Response, body=body, options=options, stream=bool(body.get("stream"))
            )
        except self._sdk.APIStatusError as error:
            response = error.response
        except self._sdk.APIConnectionError as error:
            raise error.__cause__ or error from None
        return response


class _Body(httpx2.AsyncByteStream):
    def __init__(self, response: httpx2.Response) -> None:
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        if self._response.is_closed:
            yield self._response.content
            return
        chunks = self._response.iter_bytes()
        while (chunk := await on_a_thread(partial(next, chunks, None))) is not None:
            yield chunk

    async def aclose(self) -> None:
        self._response.close()
