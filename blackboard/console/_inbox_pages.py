"""The inbox, and a page for each request."""

from contextlib import suppress
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form, Request
from fastapi.responses import Response

from .. import gate
from ..board import AlreadyDecided, Authority, InputError, parse_json
from ..hosting import cards, inbox
from ..hosting._desk import Desk
from ._controls import Input
from ._forms import form_for
from ._html import Field, Offset, Sent, next_page, page, to
from ._sessions import Visitor

router = APIRouter(include_in_schema=False)
Choice = Literal["approve", "once", "always", "deny", "happened", "retry", "fail", "send"]
_CARDS = 20


def _form(card: cards.Card) -> Input | None:
    if card.schema is None:
        return None
    if card.request.kind == "promotion":
        return form_for(card.schema, card.request.value)
    if card.request.kind == "confirm":
        # A server's tool may have any schema, and its arguments need not fit that. They are then typed as JSON.
        with suppress(LookupError, TypeError, AttributeError):
            arguments = {name: part for name, part in card.value.items() if name in card.request.correctable}
            return form_for(card.schema, arguments)
        return None
    return form_for(card.schema)


@router.get("/")
def show_inbox(request: Request, desk: Visitor, offset: Offset = 0) -> Response:
    """What this person can answer comes first."""
    asked = [(not inbox.why_barred(desk, one), one) for one in inbox.pending(desk)]
    held = [
        (desk.may(one.scope, max(one.authority, Authority.MEMBER)), one)
        for one in inbox.waiting_memories(desk)
    ]
    waiting: list[tuple[bool, Any]] = sorted([*asked, *held], key=lambda item: not item[0])
    items = [
        (mine, card := cards.card(desk, one), _form(card))
        if isinstance(one, gate.Request)
        else (mine, one, None)
        for mine, one in waiting[offset : offset + _CARDS]
    ]
    more = next_page(request, offset=offset + _CARDS) if len(waiting) > offset + _CARDS else None
    return page(
        request, "inbox", items=items, more=more, yours=sum(mine for mine, _ in waiting), total=len(waiting)
    )


@router.get("/requests/{id}")
def show_request(request: Request, desk: Visitor, id: str) -> Response:
    card = cards.card(desk, inbox.find(desk, id))
    return page(request, "request", card=card, form=_form(card), typed={})


@router.post("/requests/{id}")
def answer(
    request: Request,
    desk: Visitor,
    id: str,
    sent: Sent,
    choice: Annotated[Choice, Form()],
    reason: Field = "",
    value: Field = "",
) -> Response:
    """`value` is JSON, for a type that has no form."""
    card = cards.card(desk, inbox.find(desk, id))
    if form := _form(card):
        form.fill(sent)
    try:
        answered = _answer(desk, card.request, choice, reason, _given(card.request, form, choice, value))
    except AlreadyDecided:
        return _already_answered(request, desk, id)
    except InputError as error:
        problem = str(error)
        if form and choice == "happened" and not form.changed:
            problem = form.check() or problem
        if form:
            form.mark(error)
        typed = {"reason": reason, "value": value}
        return page(request, "request", 400, card=card, form=form, typed=typed, error=problem)
    return to(
        f"/runs/{answered.run_id}", "answered-late" if choice == "retry" and card.has_ended else "answered"
    )


def _already_answered(request: Request, desk: Desk, id: str) -> Response:
    """After a double click, this is the only page that its person sees."""
    card = cards.card(desk, inbox.find(desk, id))
    own = next((reply for reply in card.request.replies if reply.by == desk.name), None)
    notice = "This had been answered or closed already, so nothing was changed."
    if own:
        notice = f"Your answer is on record: you {own.answer}. Only the first answer that you sent counts."
    return page(request, "request", 409, card=card, form=None, typed={}, notice=notice)


def _given(asked: gate.Request, form: Input | None, choice: Choice, value: str) -> Any:
    if choice in ("deny", "retry", "fail") or asked.state != "open":
        return None
    if value.strip():
        given = parse_json(value, "The value")
        # The box starts with the proposed value, and to leave that as it is corrects nothing.
        if asked.kind == "promotion" and given == asked.value:
            return None
        if asked.kind == "confirm" and given == inbox.correctable_arguments(asked):
            return None
        return given
    if form is None or (asked.kind in ("promotion", "confirm") and not form.changed):
        return None
    if asked.kind == "confirm":
        arguments = form.value()
        return {
            part.key: arguments[part.key] for part in form.parts if part.changed and part.key in arguments
        } or None
    # An effect of a run that was stopped needs no result.
    blank = asked.kind == "outcome" and not form.changed and any(part.required for part in form.parts)
    return None if blank else form.value()


def _answer(desk: Desk, asked: gate.Request, choice: Choice, reason: str, given: Any) -> gate.Request:
    if asked.state != "open":
        desk.acting(asked.scope)
        raise AlreadyDecided(f"{asked.id} is {asked.state}.")
    if choice == "send":
        return inbox.answer(desk, asked.id, given)
    if choice == "always" and given is not None:
        raise InputError("A corrected call can be approved only once. Press Approve, or undo the correction.")
    if choice in ("approve", "once", "always", "deny"):
        return inbox.decide(
            desk, asked.id, choice != "deny", reason, given, once=choice == "once", always=choice == "always"
        )
    return inbox.say_what_happened(desk, asked.id, choice == "happened", given, choice == "retry", reason)
