"""Put the console together."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response
from starlette.exceptions import HTTPException

from ..actions import Agent
from ..board import AlreadyDecided, AuthorityError, BlackboardError, InputError, NotFound, printable
from ..hosting import Config
from ..runtime import Runtime, host_of
from . import _api, _pages
from ._guard import Caller, Limits

_CODES = (
    (NotFound, 404),
    (AuthorityError, 403),
    (AlreadyDecided, 409),
    (InputError, 400),
    (BlackboardError, 503),
)


def create_app(rt: Runtime, config: Config, agents: Sequence[Agent] = (), *, keep: bool = False) -> FastAPI:
    """An ASGI application. It resumes the runs of `agents` that are answered through it, and draws their graphs.

    With `keep=True` it also runs their keeper, `rt.keep`, for as long as it is served.
    """
    if not any(account.token_sha256 for account in config.principals.values()):
        raise InputError(
            "Nobody could sign in. Run `blackboard token`, and put its token_sha256 line under "
            "[principals.NAME] in blackboard.toml."
        )

    @asynccontextmanager
    async def keeping(app: FastAPI) -> AsyncIterator[None]:
        stop = asyncio.Event()
        keeper = asyncio.create_task(rt.keep(agents, until=stop))
        try:
            yield
        finally:
            stop.set()
            await keeper

    # The stock documentation pages load scripts from outside, so only the description is served.
    app = FastAPI(
        title="typed-blackboard",
        docs_url=None,
        redoc_url=None,
        openapi_url=None,
        lifespan=keeping if keep and agents else None,
    )
    app.state.rt, app.state.config = rt, config
    app.state.agents = {host_of(rt).graph(agent).name: agent for agent in agents}
    app.add_middleware(Limits)
    app.include_router(_api.router)
    app.include_router(_pages.router)

    @app.get("/api/openapi.json", include_in_schema=False)
    def description(desk: Caller) -> Response:
        return JSONResponse(app.openapi())

    app.add_exception_handler(BlackboardError, _refusal)
    app.add_exception_handler(HTTPException, _refusal)
    app.add_exception_handler(RequestValidationError, _refusal)
    return app


def _refusal(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        error = HTTPException(
            422, printable("; ".join(f"{e['loc'][-1]}: {e['msg']}" for e in error.errors()))
        )
    if isinstance(error, HTTPException):
        code, message, headers = error.status_code, error.detail, error.headers
    else:
        code, message, headers = (
            next(code for kind, code in _CODES if isinstance(error, kind)),
            str(error),
            None,
        )
    if request.url.path.startswith("/api/"):
        return JSONResponse({"detail": message}, code, headers)
    return _pages.page(request, "sign_in" if code == 401 else "error", code, message=message)
