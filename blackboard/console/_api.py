"""The JSON API, for bearer tokens."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, Request
from pydantic import BaseModel, ConfigDict

from ..hosting import parse_json, plain
from ._guard import Caller

router = APIRouter(prefix="/api")


class _Body(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    reason: str = ""


async def _exact_body(request: Request, desk: Caller) -> Any:
    """The body again, with each number's own digits, which FastAPI's reading loses."""
    return parse_json(await request.body() or b"null", "The body")


Exact = Annotated[Any, Depends(_exact_body)]


class Decision(_Body):
    approve: bool
    value: dict[str, Any] | None = None
    once: bool = False


class Outcome(_Body):
    happened: bool
    result: Any = None
    retry: bool = True


class Revocation(_Body):
    dry_run: bool = False


@router.get("/requests")
def pending(desk: Caller) -> Any:
    """The open requests in your scopes."""
    return plain(desk.pending())


@router.post("/requests/{id}/decision")
def decide(desk: Caller, id: str, body: Decision, exact: Exact) -> Any:
    """Approve or deny, and resume the run."""
    return plain(desk.decide(id, body.approve, body.reason, exact.get("value"), body.once))


@router.post("/requests/{id}/outcome")
def resolve(desk: Caller, id: str, body: Outcome, exact: Exact) -> Any:
    """Say what became of an effect, and resume the run."""
    return plain(desk.resolve(id, body.happened, exact.get("result"), body.retry, body.reason))


@router.post("/requests/{id}/value")
def answer(desk: Caller, id: str, value: Annotated[dict[str, Any], Body()], exact: Exact) -> Any:
    """Answer this question with a value, and resume the run. The status is 409 if the question is closed."""
    return plain(desk.answer(id, exact))


@router.get("/runs")
def runs(desk: Caller) -> Any:
    """The newest runs in your scopes."""
    return plain(desk.runs())


@router.get("/runs/{id}")
def run(desk: Caller, id: str) -> Any:
    return plain(desk.run(id))


@router.get("/runs/{id}/why")
def why(desk: Caller, id: str) -> Any:
    """The grants and memories behind each step."""
    return plain(desk.why(id))


@router.post("/runs/{id}/value")
def send(desk: Caller, id: str, value: Annotated[dict[str, Any], Body()], exact: Exact) -> Any:
    """Deliver a value to whatever the run asks now, and resume it. For a person's answer, post to the request."""
    return plain(desk.send(id, exact))


@router.get("/memory")
def search(desk: Caller, scope: str, query: str = "") -> Any:
    return plain(desk.search(scope, query))


@router.post("/memory/{id}/revocation")
def revoke(desk: Caller, id: str, body: Revocation) -> dict[str, int]:
    """Revoke an observation, memory or grant. Returns how much it reaches."""
    return desk.revoke(id, body.reason, body.dry_run)
