"""The page of rules and standing yeses."""

from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import Response

from ..board import DEFAULT_SCOPE, AuthorityError, InputError
from ..hosting import rule_desk
from ..hosting._desk import Desk
from ..memory._prohibitions import what_it_forbids
from ._html import Field, page, to
from ._sessions import Visitor

router = APIRouter(include_in_schema=False)


def _page(request: Request, desk: Desk, status: int, **shown: Any) -> Response:
    rules = [(rule, what_it_forbids(rule)) for rule in rule_desk.rules(desk)]
    return page(request, "rules", status, rules=rules, standing=rule_desk.standing(desk), **shown)


@router.get("/rules")
def show(request: Request, desk: Visitor) -> Response:
    return _page(request, desk, 200, typed={"scope": next(iter(desk.scopes), None) or DEFAULT_SCOPE})


@router.post("/rules")
def forbid(
    request: Request,
    desk: Visitor,
    scope: Field = "",
    statement: Field = "",
    tool: Field = "",
    argument: Field = "",
    pattern: Field = "",
) -> Response:
    given = {"scope": scope, "statement": statement, "tool": tool, "argument": argument, "pattern": pattern}
    typed = {name: text.strip() for name, text in given.items()}
    try:
        if bool(typed["argument"]) != bool(typed["pattern"]):
            raise InputError("Fill in both the argument and its pattern, or neither.")
        where = {typed["argument"]: typed["pattern"]} if typed["argument"] else {}
        rule_desk.forbid(desk, typed["scope"], typed["statement"], typed["tool"], where)
    except (InputError, AuthorityError) as error:
        return _page(
            request, desk, 403 if isinstance(error, AuthorityError) else 400, typed=typed, error=str(error)
        )
    return to("/rules", "forbidden")
