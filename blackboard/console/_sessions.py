"""Who is asking: a bearer token for the API, and a session for the pages."""

import hmac
import secrets
import threading
import time
from collections import deque
from typing import Annotated, Any
from urllib.parse import urlsplit

from fastapi import Depends, HTTPException, Request
from fastapi.responses import RedirectResponse, Response
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from starlette.concurrency import run_in_threadpool

from .._runtime import host_of
from ..hosting import Config
from ..hosting._config import Person, hash_token
from ..hosting._desk import Desk
from ..store import sessions

COOKIE = "blackboard_session"
_WINDOW_SECONDS = 60
_MOST_ADDRESSES = 10_000
_BEARER = {"WWW-Authenticate": "Bearer"}


class Failures:
    """Counts each address's wrong tokens in the last minute. Past the limit, even a right one must wait."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._times: dict[str, deque[float]] = {}
        self._lock = threading.Lock()

    def name_for(self, request: Request, token: str) -> str | None:
        address = request.client.host if request.client else ""
        now = time.monotonic()
        with self._lock:
            times = self._times.get(address, deque(maxlen=self._most))
            if len(times) == self._most and (wait := int(times[0] + _WINDOW_SECONDS - now) + 1) > 0:
                message = f"Too many wrong tokens came from your address. Try again in {wait} seconds."
                raise HTTPException(429, message, {"Retry-After": str(wait)})
            name: str | None = request.app.state.config.bearer(token) if token else None
            if token and not name:
                times.append(now)
                self._times[address] = self._times.pop(address, times)
                if len(self._times) > _MOST_ADDRESSES:
                    del self._times[next(iter(self._times))]
        return name


def form_token(cookie: str) -> str:
    return hmac.new(cookie.encode(errors="replace"), b"form", "sha256").hexdigest()


def local_path(given: str) -> str:
    """Where to go after signing in. Anything but a path of this site is taken for the inbox."""
    plain = given.isascii() and given.isprintable() and "\\" not in given
    if plain and given.startswith("/") and not given.startswith("//"):
        return given
    return "/"


def set_cookie(request: Request, response: Response, name: str, value: str, seconds: float) -> None:
    """`lax` lets a link from a chat message arrive signed in. Every form carries a token of its own."""
    secure = "https" in (request.url.scheme, urlsplit(request.app.state.config.console_url or "").scheme)
    response.set_cookie(name, value, max_age=int(seconds), httponly=True, samesite="lax", secure=secure)


def begin(request: Request, name: str, token: str | None, groups: list[str] | None, then: str) -> Response:
    cookie = secrets.token_urlsafe(32)
    seconds = 3600 * request.app.state.config.session_hours
    with host_of(request.app.state.rt).db.write(None) as tx:
        sessions.end(tx, hash_token(request.cookies.get(COOKIE, "")))
        begun_by = hash_token(hash_token(token)) if token else None
        sessions.create(
            tx, sessions.StoredSession(hash_token(cookie), name, begun_by, groups, tx.now + seconds)
        )
    response = RedirectResponse(local_path(then), 303)
    set_cookie(request, response, COOKIE, cookie, seconds)
    return response


def end(request: Request) -> Response:
    with host_of(request.app.state.rt).db.write(None) as tx:
        sessions.end(tx, hash_token(request.cookies.get(COOKIE, "")))
    response = RedirectResponse("/", 303)
    response.delete_cookie(COOKIE)
    return response


def _desk(request: Request, person: Person) -> Desk:
    state: Any = request.app.state
    request.state.desk = desk = Desk(state.rt, state.config, state.agents, person)
    return desk


def _signed_in(request: Request, cookie: str) -> Person | None:
    """Standings come from today's config, so a session ends with its token and follows its groups."""
    config: Config = request.app.state.config
    with host_of(request.app.state.rt).db.read() as tx:
        session = sessions.find(tx, hash_token(cookie))
    if session is None:
        return None
    if session.groups is None:
        token = getattr(config.principals.get(session.name), "token_sha256", None)
        if token and hash_token(token.lower()) == session.token:
            return config.person(session.name)
        return None
    if config.groups.keys() & set(session.groups):
        return config.person(session.name, session.groups)
    return None


def _from_header(
    request: Request,
    given: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))],
) -> Desk:
    if not (name := request.app.state.api_failures.name_for(request, given.credentials if given else "")):
        what = "That token is not known. Use one" if given else "Sign in with a token"
        raise HTTPException(401, f"{what} from blackboard.toml.", _BEARER)
    return _desk(request, request.app.state.config.person(name))


async def _from_cookie(request: Request) -> Desk:
    cookie = request.cookies.get(COOKIE, "")
    person = await run_in_threadpool(_signed_in, request, cookie) if cookie else None
    if person is None:
        unsent = "" if request.method == "GET" else " What you sent was not carried out."
        raise HTTPException(
            401, f"{'Your session has ended.' if cookie else 'Sign in to go on.'}{unsent}", _BEARER
        )
    if request.method != "GET":
        sent = str((await request.form()).get("csrf", ""))
        if not hmac.compare_digest(sent.encode(errors="replace"), form_token(cookie).encode()):
            raise HTTPException(403, "This form is stale or forged. Reload the page and try again.")
    return _desk(request, person)


# The API never reads the cookie, so a browser cannot be made to call it.
Caller = Annotated[Desk, Depends(_from_header)]
Visitor = Annotated[Desk, Depends(_from_cookie)]
