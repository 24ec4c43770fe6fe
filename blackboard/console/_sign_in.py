"""Signing in and out: with a token, or through an OpenID Connect provider."""

import base64
import hmac
import json
import logging
from typing import Annotated, Any

from fastapi import APIRouter, Form, HTTPException, Query, Request
from fastapi.responses import RedirectResponse, Response
from starlette.concurrency import run_in_threadpool

from ..hosting import Config
from ..hosting._config import from_environment
from . import _sessions
from ._html import Field, page
from ._sessions import Visitor

router = APIRouter(include_in_schema=False)
_log = logging.getLogger("blackboard.console")
_FLOW = "blackboard_sign_in"
_FLOW_SECONDS = 600


def provider_for(config: Config) -> Any:
    if config.oidc is None:
        return None
    from authlib.integrations.starlette_client import OAuth

    return OAuth().register(
        "provider",
        client_id=config.oidc.client_id,
        client_secret=from_environment(config.oidc.client_secret_env, "the OpenID Connect client's secret"),
        server_metadata_url=f"{config.oidc.issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={"scope": config.oidc.scopes, "code_challenge_method": "S256", "timeout": 10},
    )


@router.get("/sign-in")
def sign_in_form(request: Request, then: Annotated[str, Query(alias="next")] = "/") -> Response:
    return page(request, "sign_in", message="Sign in to go on.", then=then, wrong=False)


@router.post("/sign-in")
def sign_in(request: Request, token: Field = "", then: Annotated[str, Form(alias="next")] = "/") -> Response:
    try:
        name = request.app.state.sign_in_failures.name_for(request, token.strip())
    except HTTPException as refusal:
        response = page(request, "sign_in", 429, message=refusal.detail, then=then, wrong=True)
        response.headers.update(refusal.headers or {})
        return response
    if not name:
        message = "That token is not known. Check that you copied all of it, or ask for a new one."
        return page(request, "sign_in", 401, message=message, then=then, wrong=True)
    return _sessions.begin(request, name, token.strip(), None, then)


@router.post("/sign-out")
def sign_out(request: Request, desk: Visitor) -> Response:
    return _sessions.end(request)


def _provider(request: Request) -> tuple[Any, str]:
    """With the address that it sends people back to."""
    if request.app.state.provider is None:
        raise HTTPException(404, "No identity provider is configured. Sign in with a token.")
    return request.app.state.provider, f"{request.app.state.config.console_url.rstrip('/')}/sign-in/callback"


@router.get("/sign-in/provider")
async def to_provider(request: Request, then: Annotated[str, Query(alias="next")] = "/") -> Response:
    provider, callback = _provider(request)
    try:
        flow = await provider.create_authorization_url(callback)
    except Exception as error:
        _log.warning("the identity provider could not be reached: %r", error)
        raise HTTPException(
            502, "The identity provider could not be reached. Try again, or use a token."
        ) from error
    response = RedirectResponse(flow.pop("url"), 303)
    kept = base64.urlsafe_b64encode(json.dumps(flow | {"then": _sessions.local_path(then)}).encode()).decode()
    _sessions.set_cookie(request, response, _FLOW, kept.rstrip("="), _FLOW_SECONDS)
    return response


@router.get("/sign-in/callback")
async def from_provider(request: Request, code: str = "", state: str = "", error: str = "") -> Response:
    (provider, callback) = _provider(request)
    config = request.app.state.config
    flow = _flow_begun_here(request, state)
    if error:
        raise HTTPException(401, f"The identity provider refused: {error[:100]}. Try again.")
    try:
        token = await provider.fetch_access_token(callback, code=code, code_verifier=flow["code_verifier"])
        claims = dict(await provider.parse_id_token(token, nonce=flow["nonce"]))
        if not claims.keys() >= {config.oidc.name_claim, config.oidc.groups_claim}:
            claims = await _user_info(provider, token, claims["sub"]) | claims
    except Exception as failure:
        _log.warning("a sign-in through the identity provider failed: %r", failure)
        raise HTTPException(
            401, "The identity provider's answer could not be verified. Try again."
        ) from failure
    name, groups = _identity(config, claims)
    response = await run_in_threadpool(_sessions.begin, request, name, None, groups, flow["then"])
    response.delete_cookie(_FLOW)
    return response


async def _user_info(provider: Any, token: Any, subject: str) -> dict[str, Any]:
    """Some providers leave claims out of the ID token, and give them only here."""
    if "userinfo_endpoint" not in await provider.load_server_metadata():
        return {}
    claims = dict(await provider.userinfo(token=token))
    if claims.get("sub") != subject:
        raise ValueError("its UserInfo is about someone else")
    return claims


def _flow_begun_here(request: Request, state: str) -> dict[str, str]:
    try:
        flow = json.loads(base64.urlsafe_b64decode(request.cookies.get(_FLOW, "") + "=="))
        if state and flow["nonce"] and hmac.compare_digest(flow["state"].encode(), state.encode()):
            return {name: str(flow[name]) for name in ("nonce", "code_verifier", "then")}
    except (ValueError, KeyError, TypeError, AttributeError):
        pass
    raise HTTPException(401, "That sign-in took too long, or did not begin in this browser. Try again.")


def _identity(config: Config, claims: dict[str, Any]) -> tuple[str, list[str]]:
    assert config.oidc
    name = claims.get(config.oidc.name_claim)
    given = claims.get(config.oidc.groups_claim)
    if not isinstance(name, str) or not name:
        raise HTTPException(
            403, f"The provider gave no {config.oidc.name_claim!r} claim. Have it add one, or set name_claim."
        )
    if config.oidc.name_claim == "email" and claims.get("email_verified") in (False, "false"):
        raise HTTPException(403, f"The provider has not verified {name}. Verify that address with it first.")
    groups = [
        one
        for one in (given if isinstance(given, list) else [given])
        if isinstance(one, str) and one in config.groups
    ]
    if not groups:
        raise HTTPException(403, f"{name} is in no group that blackboard.toml lists. Ask to be added to one.")
    return config.person(name, groups).name, groups
