"""Size limits, security headers and the check on where a form came from, for every request."""

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY = 256_000
MAX_ANSWER = 1_000_000
"""For a card's form, which sends back the value that it shows."""
_HEADERS = {
    "content-security-policy": "default-src 'none'; style-src 'self'; form-action 'self'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}


class Limits:
    """Refuses a large body before reading it all, and a form sent from another site."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)

        async def secured(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        headers = Headers(scope=scope)
        limit = MAX_ANSWER if scope["path"].startswith("/requests/") else MAX_BODY
        body = b""
        more = True
        if (
            scope["method"] != "GET"
            and "origin" in headers
            and headers["origin"].partition("://")[2] != headers.get("host")
        ):
            return await PlainTextResponse("This form came from another site.", 403)(scope, receive, secured)
        while more:
            message = await receive()
            body = body + message.get("body", b"")
            more = message.get("more_body", False)
            if len(body) > limit:
                words = f"A request may hold {limit:,} bytes, so nothing was done. Go back, and send less."
                return await PlainTextResponse(words, 413)(scope, receive, secured)
        waiting: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return waiting.pop() if waiting else await receive()

        return await self.app(scope, replay, secured)
