"""The list of runs, a run's timeline, and the form that starts one."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request
from fastapi.responses import Response

from ..actions import graph_of
from ..board import DEFAULT_SCOPE, AuthorityError, InputError, validated
from ..history import Run, state_of
from ..hosting import inbox, run_desk
from ..hosting._data import BadInput, form_schema, plain
from ..hosting._desk import Desk
from ..runtime._outcomes import Status
from ._controls import Input
from ._diagram import diagram
from ._forms import form_for
from ._html import PAGE, Field, Offset, Sent, next_page, page, page_of, to
from ._sessions import Visitor

router = APIRouter(include_in_schema=False)


@router.get("/runs")
def list_runs(
    request: Request, desk: Visitor, filters: Annotated[run_desk.Filters, Depends()], after: str = ""
) -> Response:
    if not filters.id.strip().startswith("run_") and (address := page_of(filters.id)):
        return to(address)
    shown: dict[str, Any] = {"filters": filters, "statuses": list(Status)}
    try:
        found = run_desk.page(desk, filters, after, PAGE + 1)
    except InputError as error:
        return page(request, "runs", 400, runs=[], more=None, error=str(error), **shown)
    more = next_page(request, after=found[PAGE - 1].id) if found[PAGE:] else None
    return page(request, "runs", runs=found[:PAGE], more=more, **shown)


@router.get("/runs/{id}")
def show_run(
    request: Request, desk: Visitor, id: str, offset: Offset = 0, still: bool = False, cancel: bool = False
) -> Response:
    return _run_page(request, desk, id, offset, cancel=cancel, **({"refreshes": False} if still else {}))


@router.get("/runs/{id}/conversation")
def show_conversation(request: Request, desk: Visitor, id: str) -> Response:
    return page(request, "conversation", talk=run_desk.conversation_of(desk, id))


def _budget_form(run: Run[Any]) -> Input | None:
    state = state_of(run)
    if not (run.status is Status.STOPPED and state.out_of_budget):
        return None
    return form_for((form_schema(run_desk.Limits) or {}) | {"description": ""}, dict(state.start.budget))


def _under_way(run: Run[Any]) -> str | None:
    """A plain step leaves no row until it ends, so the plan names it, if anything does. None if it has a row."""
    state = state_of(run)
    if state.open:
        return None
    return str(state.plan[0][0]) if state.plan else ""


def _run_page(request: Request, desk: Desk, id: str, offset: int, status: int = 200, **more: Any) -> Response:
    run = run_desk.find(desk, id)
    setting = run_desk.setting(desk, id)
    why = run_desk.why(desk, id)
    steps = run.steps
    failed = {step.name for step in steps if step.outcome == "failed"}
    is_going = run.status is Status.RUNNING and setting.driven
    usual = {
        "typed": {},
        "cancel": False,
        "refreshes": is_going and status == 200,
        "budget": _budget_form(run),
    }
    return page(
        request,
        "run",
        status,
        run=run,
        setting=setting,
        why=why,
        steps=steps[offset : offset + PAGE],
        first=offset + 1,
        more=f"/runs/{id}?offset={offset + PAGE}" if steps[offset + PAGE :] else None,
        step_names=list(dict.fromkeys(step.name for step in steps)),
        cause=next((step for step in reversed(steps) if step.outcome == "failed"), None),
        asked=[inbox.find(desk, one.id) for one in desk.rt.pending(run_id=setting.root)],
        result=plain(run)["result"],
        diagram=setting.graph and diagram(setting.graph, list(state_of(run).runs), failed),
        under_way=_under_way(run) if is_going else None,
        **usual | more,
    )


@router.post("/runs/{id}/cancellation")
def cancel(desk: Visitor, id: str, reason: Field = "") -> Response:
    return to(f"/runs/{id}", "cancelled" if run_desk.cancel(desk, id, reason) else "ended-already")


@router.post("/runs/{id}/resumption")
def resume(desk: Visitor, id: str) -> Response:
    run_desk.resume(desk, id)
    return to(f"/runs/{id}")


@router.post("/runs/{id}/budget")
def give_budget(request: Request, desk: Visitor, id: str, sent: Sent) -> Response:
    if form := _budget_form(run_desk.find(desk, id)):
        form.fill(sent)
        try:
            if not form.changed:
                raise InputError("The same budget would stop it again. Raise a limit.")
            run_desk.resume(desk, id, validated(run_desk.Limits, form.value()))
        except InputError as error:
            form.mark(error)
            return _run_page(request, desk, id, 0, 400, error=str(error), budget=form)
    return to(f"/runs/{id}")


@router.post("/runs/{id}/reruns")
def rerun(
    request: Request,
    desk: Visitor,
    id: str,
    from_step: Field = "",
    repeat_effects: Field = "",
    key: Field = "",
) -> Response:
    try:
        new, is_new = run_desk.rerun(desk, id, from_step or None, bool(repeat_effects), key or None)
    except InputError as error:
        return _run_page(request, desk, id, 0, 400, error=str(error), typed={"from_step": from_step})
    return to(f"/runs/{new}", "started" if is_new else "started-already")


def _forms(desk: Desk, name: str) -> dict[str, Input]:
    """One for each of the agent's inputs. A list, or a class that has no schema, is typed as JSON."""
    forms = {}
    for n, param in enumerate(graph_of(run_desk.agent_named(desk, name)).inputs):
        schema = form_schema(param.cls) or {}
        if param.many:
            schema = {"type": "array", "items": schema, "$defs": schema.get("$defs", {})}
        forms[param.fact] = form_for(schema | {"title": param.fact}, name=f"input{n}")
    return forms


@router.get("/agents/{name}")
def start_form(request: Request, desk: Visitor, name: str) -> Response:
    scope = next(iter(desk.scopes), None) or DEFAULT_SCOPE
    return page(
        request,
        "start",
        agent=run_desk.agent_named(desk, name),
        forms=_forms(desk, name),
        scope=scope,
        left_out=(),
    )


@router.post("/agents/{name}")
def start(
    request: Request, desk: Visitor, name: str, sent: Sent, scope: Field = "", key: Field = ""
) -> Response:
    forms = _forms(desk, name)
    left_out = sent.getlist("leave_out")
    given = {fact: form for fact, form in forms.items() if fact not in left_out}
    for form in forms.values():
        form.fill(sent)
    try:
        data = {fact: form.value() for fact, form in given.items()}
        id, is_new = run_desk.start(desk, name, scope.strip(), data, key or None)
    except (InputError, AuthorityError) as error:
        if isinstance(error, BadInput):
            given[error.fact].mark(error)
        shown = {"agent": desk.agents[name], "forms": forms, "scope": scope, "left_out": left_out}
        return page(
            request, "start", 403 if isinstance(error, AuthorityError) else 400, error=str(error), **shown
        )
    return to(f"/runs/{id}", "started" if is_new else "started-already")
