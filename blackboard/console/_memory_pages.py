"""Memory: searching it, a page for each record and grant, and adding, confirming and revoking."""

from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import Response

from ..board import DEFAULT_SCOPE, AuthorityError, InputError, NotFound
from ..hosting import memory_desk
from ..hosting._data import form_schema
from ..hosting._desk import Desk
from ._controls import Input
from ._forms import form_for
from ._html import PAGE, Field, Offset, Sent, next_page, page, page_of, to
from ._sessions import Visitor

router = APIRouter(include_in_schema=False)


def _scope(desk: Desk, given: str) -> str:
    return given.strip() or next(iter(desk.scopes), None) or DEFAULT_SCOPE


@router.get("/memory")
def search(
    request: Request, desk: Visitor, scope: str = "", query: str = "", ended: bool = False, offset: Offset = 0
) -> Response:
    if address := page_of(query):
        return to(address)
    scope = scope.strip() if None in desk.scopes else _scope(desk, scope)
    scope = "" if scope == "*" else scope
    found = memory_desk.search(desk, scope, query, ended, offset, PAGE + 1)
    more = next_page(request, offset=offset + PAGE) if found[PAGE:] else None
    return page(
        request,
        "memory",
        scope=scope,
        query=query,
        ended=ended,
        records=found[:PAGE],
        more=more,
        offset=offset,
    )


@router.get("/memory/{id}")
def record(request: Request, desk: Visitor, id: str, offset: Offset = 0) -> Response:
    try:
        story = memory_desk.story(desk, id, offset)
    except NotFound:
        return page(request, "erased", id=id, story=memory_desk.story_of_a_neighbour(desk, id))
    more = next_page(request, offset=offset + memory_desk.PAGE) if story.has_more else None
    return page(request, "record", story=story, record=story.record, more=more)


@router.get("/grants/{id}")
def grant(request: Request, desk: Visitor, id: str, offset: Offset = 0) -> Response:
    story = memory_desk.grant_story(desk, id)
    more = next_page(request, offset=offset + PAGE) if story.runs[offset + PAGE :] else None
    return page(
        request, "grant", story=story, grant=story.grant, runs=story.runs[offset : offset + PAGE], more=more
    )


@router.post("/memory/{id}/confirmation")
def confirm(desk: Visitor, id: str) -> Response:
    confirmed, changed = memory_desk.confirm(desk, id)
    return to(f"/memory/{confirmed.id}", "confirmed" if changed else "confirmed-already")


def _fields(desk: Desk, kind: str) -> Input | None:
    """The statement has a box of its own."""
    cls = memory_desk.memory_classes(desk).get(kind)
    if not (schema := cls and form_schema(cls)):
        return None
    return form_for(
        schema | {"properties": {key: one for key, one in schema["properties"].items() if key != "statement"}}
    )


def _add_page(request: Request, desk: Desk, status: int, form: Input | None, **shown: Any) -> Response:
    return page(request, "add", status, kinds=list(memory_desk.memory_classes(desk)), form=form, **shown)


@router.get("/add")
def add_form(request: Request, desk: Visitor, scope: str = "", kind: str = "") -> Response:
    return _add_page(
        request, desk, 200, _fields(desk, kind), scope=_scope(desk, scope), kind=kind, text="", key=""
    )


@router.post("/add")
def add(
    request: Request,
    desk: Visitor,
    sent: Sent,
    scope: Field = "",
    kind: Field = "",
    text: Field = "",
    key: Field = "",
) -> Response:
    if form := _fields(desk, kind):
        form.fill(sent)
    try:
        fields = form.value() if form else {}
        added, is_new = memory_desk.add(
            desk, scope.strip(), text.replace("\r\n", "\n"), kind or None, fields, key.strip() or None
        )
    except (InputError, AuthorityError) as error:
        if form:
            form.mark(error)
        status = 403 if isinstance(error, AuthorityError) else 400
        return _add_page(
            request, desk, status, form, scope=scope, kind=kind, text=text, key=key, error=str(error)
        )
    return to(f"/memory/{added.id}", "added" if is_new else "added-already")


@router.get("/revoke/{id}")
def preview(request: Request, desk: Visitor, id: str) -> Response:
    return page(
        request, "revoke", id=id, reach=memory_desk.revoke(desk, id, "", dry_run=True), done=False, also=()
    )


@router.post("/revoke/{id}")
def revoke(request: Request, desk: Visitor, id: str, sent: Sent, reason: Field = "") -> Response:
    also = list(map(str, sent.getlist("also")))
    reach = memory_desk.revoke(desk, id, "", dry_run=True)
    if not reach.already and not any(map(str.isalnum, reason)):
        error = "Say why, in words. The reason is kept in the audit for whoever looks at this later."
        return page(request, "revoke", 400, id=id, reach=reach, done=False, also=also, error=error)
    return page(
        request,
        "revoke",
        id=id,
        reach=memory_desk.revoke(desk, id, reason, dry_run=False, also=also),
        done=True,
        also=(),
    )
