"""Sign-in, forgery checks and size limits, for every request."""

import hmac
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ._desk import Desk

COOKIE = "blackboard_token"
MAX_BODY = 256_000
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

        headers, body, more = Headers(scope=scope), b"", True
        if (
            scope["method"] != "GET"
            and "origin" in headers
            and headers["origin"].partition("://")[2] != headers.get("host")
        ):
            return await PlainTextResponse("This form came from another site.", 403)(scope, receive, secured)
        while more:
            message = await receive()
            body, more = body + message.get("body", b""), message.get("more_body", False)
            if len(body) > MAX_BODY:
                return await PlainTextResponse(f"A request may hold {MAX_BODY:,} bytes.", 413)(
                    scope, receive, secured
                )
        waiting: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return waiting.pop() if waiting else await receive()

        return await self.app(scope, replay, secured)


def form_token(token: str) -> str:
    return hmac.new(token.encode(errors="replace"), b"form", "sha256").hexdigest()


def desk_for(request: Request, token: str) -> Desk:
    state: Any = request.app.state
    if not token or not (name := state.config.bearer(token)):
        raise HTTPException(401, "Sign in with a token from blackboard.toml.", {"WWW-Authenticate": "Bearer"})
    return Desk(state.rt, state.config, state.agents, name)


def _from_header(
    request: Request,
    given: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))],
) -> Desk:
    return desk_for(request, given.credentials if given else "")


async def _from_cookie(request: Request) -> Desk:
    desk = desk_for(request, token := request.cookies.get(COOKIE, ""))
    if request.method != "GET":
        sent = str((await request.form()).get("csrf", ""))
        if not hmac.compare_digest(sent.encode(errors="replace"), form_token(token).encode()):
            raise HTTPException(403, "This form is stale or forged. Reload the page and try again.")
    return desk


# The API never reads the cookie, so a browser cannot be made to call it.
Caller = Annotated[Desk, Depends(_from_header)]
Visitor = Annotated[Desk, Depends(_from_cookie)]
