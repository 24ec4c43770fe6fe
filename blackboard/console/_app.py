"""Put the console together."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse, Response
from starlette.exceptions import HTTPException

from .._runtime import Runtime, host_of
from ..actions import Agent
from ..board import AlreadyDecided, AuthorityError, BlackboardError, InputError, NotFound, printable
from ..hosting import Config
from ..hosting._notices import Notices
from . import _api, _inbox_pages, _memory_pages, _rule_pages, _run_pages, _sign_in
from ._html import FOLDER, page
from ._limits import Limits
from ._sessions import Caller, Failures

ROUTERS = [one.router for one in (_api, _sign_in, _inbox_pages, _run_pages, _memory_pages, _rule_pages)]
_CODES = (
    (NotFound, 404),
    (AuthorityError, 403),
    (AlreadyDecided, 409),
    (InputError, 400),
    (BlackboardError, 503),
)


def create_app(
    rt: Runtime, config: Config, agents: Sequence[Agent] = (), *, keep: bool | None = None
) -> FastAPI:
    """The console, as an ASGI application. While it is served, it also sends the config's webhook.

    Args:
        rt: The runtime whose runs and memory it shows.
        config: From `blackboard.hosting.load_config`. It says who may sign in, and what each may do.
        agents: Those whose runs it can start, resume and draw, and whose types it can build forms for.
        keep: Whether it runs their keeper, `rt.keep`. By default it does, unless the config names a Temporal server.

    Raises:
        InputError: Nobody could sign in, or a secret that the config names is not in the environment.
    """
    if not config.oidc and not any(account.token_sha256 for account in config.principals.values()):
        raise InputError(
            "Nobody could sign in. Run `blackboard token`, and put its token_sha256 line under "
            "[principals.NAME] in blackboard.toml."
        )
    notices = Notices(rt, config) if config.webhook else None

    @asynccontextmanager
    async def in_the_background(app: FastAPI) -> AsyncIterator[None]:
        stop = asyncio.Event()
        work = [notices.keep_sending(stop)] if notices else []
        if agents and (not config.temporal if keep is None else keep):
            work.append(rt.keep(agents, until=stop))
        going = asyncio.gather(*work)
        try:
            yield
        finally:
            stop.set()
            await going

    # The stock documentation pages load scripts from outside, so only the description is served.
    app = FastAPI(
        title="typed-blackboard",
        docs_url=None,
        redoc_url=None,
        openapi_url=None,
        lifespan=in_the_background,
    )
    app.state.rt = rt
    app.state.config = config
    app.state.agents = {host_of(rt).graph(agent).name: agent for agent in agents}
    app.add_middleware(Limits)
    app.state.provider = _sign_in.provider_for(config)
    app.state.sign_in_failures = Failures(10)
    app.state.api_failures = Failures(100)
    for router in ROUTERS:
        app.include_router(router)

    @app.get("/style.css", include_in_schema=False)
    def style() -> Response:
        return FileResponse(FOLDER / "style.css")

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
        code = error.status_code
        message = error.detail
        headers = error.headers
    else:
        code = next(code for kind, code in _CODES if isinstance(error, kind))
        message = str(error)
        headers = None
    if request.url.path.startswith("/api/"):
        return JSONResponse({"detail": message}, code, headers)
    if code == 401:
        here = f"{request.url.path}?{request.url.query}".rstrip("?")
        stays = request.method == "GET" or here.startswith(("/requests/", "/revoke/", "/agents/"))
        then = here if stays and not here.startswith("/sign-in") else "/"
        return page(request, "sign_in", 401, message=message, then=then, wrong=False)
    return page(request, "error", code, message=message, calm=isinstance(error, AlreadyDecided))
