"""The server-rendered pages."""

import json
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import jinja2
from fastapi import APIRouter, Form, Request
from fastapi.responses import FileResponse, HTMLResponse, RedirectResponse, Response

from ..actions import graph_of
from ..board import DEFAULT_SCOPE, printable
from ..hosting import parse_json, plain
from ..runtime import state_of
from ._diagram import diagram
from ._guard import COOKIE, Visitor, desk_for, form_token

router = APIRouter(include_in_schema=False)
Field = Annotated[str, Form()]
_FOLDER = Path(__file__).with_name("templates")
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_FOLDER),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=lambda value: printable(value) if type(value) is str else value,
)
_TEMPLATES.filters["pretty"] = partial(json.dumps, indent=2, ensure_ascii=False)
_TEMPLATES.filters["span"] = lambda seconds: str(timedelta(seconds=seconds)).removesuffix(", 0:00:00")


def page(request: Request, name: str, status: int = 200, **values: Any) -> HTMLResponse:
    values = {"desk": None, "csrf": form_token(request.cookies.get(COOKIE, "")), **values}
    return HTMLResponse(_TEMPLATES.get_template(f"{name}.html").render(values), status)


def _to(path: str) -> RedirectResponse:
    return RedirectResponse(path, 303)


@router.get("/style.css")
def style() -> Response:
    return FileResponse(_FOLDER / "style.css")


@router.post("/sign-in")
def sign_in(request: Request, token: Field = "") -> Response:
    desk_for(request, token.strip())
    response = _to("/")
    response.set_cookie(
        COOKIE, token.strip(), httponly=True, samesite="strict", secure=request.url.scheme == "https"
    )
    return response


@router.post("/sign-out")
def sign_out(desk: Visitor) -> Response:
    response = _to("/")
    response.delete_cookie(COOKIE)
    return response


@router.get("/")
def inbox(request: Request, desk: Visitor) -> Response:
    return page(request, "inbox", desk=desk, requests=desk.pending(), memories=desk.waiting_memories())


@router.post("/requests/{id}")
def answer(
    desk: Visitor,
    id: str,
    choice: Annotated[Literal["approve", "once", "deny", "happened", "retry", "fail"], Form()],
    reason: Field = "",
    value: Field = "",
) -> Response:
    given = (
        parse_json(value, "The value")
        if value.strip() and choice in ("approve", "once", "happened")
        else None
    )
    if choice in ("approve", "once", "deny"):
        answered = desk.decide(id, choice != "deny", reason, given, once=choice == "once")
    else:
        answered = desk.resolve(id, choice == "happened", given, choice == "retry", reason)
    return _to(f"/runs/{answered.run_id}")


@router.post("/runs/{id}/value")
def send(desk: Visitor, id: str, value: Field = "", request: Field = "") -> Response:
    return _to(f"/runs/{desk.send(id, parse_json(value, 'The value'), request or None).run_id}")


@router.get("/runs")
def runs(request: Request, desk: Visitor) -> Response:
    return page(request, "runs", desk=desk, runs=desk.runs())


@router.get("/runs/{id}")
def run(request: Request, desk: Visitor, id: str) -> Response:
    shown = desk.run(id)
    agent = desk.agents.get(shown.agent)
    drawn = diagram(graph_of(agent), list(state_of(shown).runs)) if agent else None
    return page(
        request, "run", desk=desk, run=shown, result=plain(shown)["result"], why=desk.why(id), diagram=drawn
    )


@router.get("/memory")
def memory(request: Request, desk: Visitor, scope: str = "", query: str = "") -> Response:
    scope = scope.strip() or next(iter(desk.scopes), None) or DEFAULT_SCOPE
    return page(request, "memory", desk=desk, scope=scope, query=query, records=desk.search(scope, query))


@router.get("/memory/{id}")
def record(request: Request, desk: Visitor, id: str) -> Response:
    shown, above, below, grants = desk.lineage(id)
    return page(request, "record", desk=desk, record=shown, above=above, below=below, grants=grants)


@router.post("/memory/{id}/confirmation")
def confirm(desk: Visitor, id: str) -> Response:
    return _to(f"/memory/{desk.confirm(id).id}")


@router.get("/revoke/{id}")
def preview(request: Request, desk: Visitor, id: str) -> Response:
    return page(request, "revoke", desk=desk, id=id, reach=desk.revoke(id, "", dry_run=True), done=False)


@router.post("/revoke/{id}")
def revoke(request: Request, desk: Visitor, id: str, reason: Field = "") -> Response:
    return page(request, "revoke", desk=desk, id=id, reach=desk.revoke(id, reason, dry_run=False), done=True)
