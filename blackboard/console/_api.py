"""The JSON API, for bearer tokens."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, Header, Query, Request, Response
from pydantic import BaseModel, ConfigDict

from ..actions import graph_of
from ..board import DEFAULT_SCOPE, InputError, parse_json
from ..gate import Request as Asked
from ..hosting import cards, inbox, memory_desk, rule_desk, run_desk
from ..hosting._data import plain, schema_of
from ..hosting._desk import Desk
from ._html import Offset, next_page
from ._sessions import Caller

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
    always: bool = False


class Outcome(_Body):
    happened: bool
    result: Any = None
    retry: bool = True


class Revocation(_Body):
    dry_run: bool = False


class Rerun(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    from_step: str | None = None
    repeat_effects: bool = False


class NewMemory(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    text: str
    scope: str = DEFAULT_SCOPE
    type: str | None = None
    fields: dict[str, Any] = {}
    key: str | None = None


class NewRule(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    statement: str
    tool: str
    where: dict[str, str] = {}
    scope: str = DEFAULT_SCOPE


Limit = Annotated[int, Query(ge=1, le=1000)]
Key = Annotated[str | None, Header(description="A second request with the same key changes nothing.")]


def _link(request: Request, response: Response, **changes: Any) -> None:
    response.headers["link"] = f'<{next_page(request, **changes)}>; rel="next"'


def _with_schema(desk: Desk, asked: Asked) -> Any:
    return plain(asked) | {"schema": cards.schema_for(desk, asked)}


@router.get("/requests")
def pending(
    request: Request,
    response: Response,
    desk: Caller,
    after: str = "",
    limit: Annotated[int | None, Query(ge=1)] = None,
) -> Any:
    """The open requests in your scopes, oldest first: all of them, unless you give a limit."""
    found = inbox.pending(desk)
    if after:
        last = inbox.place_of(inbox.find(desk, after))
        found = [one for one in found if inbox.place_of(one) > last]
    if limit and found[limit:]:
        _link(request, response, after=found[limit - 1].id)
    return [_with_schema(desk, one) for one in found[:limit]]


@router.get("/requests/{id}")
def show_request(desk: Caller, id: str) -> Any:
    """One request, open or not. `schema` is the JSON schema of the value that an answer gives, or null."""
    return _with_schema(desk, inbox.find(desk, id))


@router.post("/requests/{id}/decision")
def decide(desk: Caller, id: str, body: Decision, exact: Exact) -> Any:
    """Approve or deny, and resume the run. `value` corrects the fields that it names."""
    return plain(
        inbox.decide(
            desk, id, body.approve, body.reason, exact.get("value"), once=body.once, always=body.always
        )
    )


@router.post("/requests/{id}/outcome")
def resolve(desk: Caller, id: str, body: Outcome, exact: Exact) -> Any:
    """Say what became of an effect, and resume the run."""
    return plain(
        inbox.say_what_happened(desk, id, body.happened, exact.get("result"), body.retry, body.reason)
    )


@router.post("/requests/{id}/value")
def answer(desk: Caller, id: str, value: Annotated[dict[str, Any], Body()], exact: Exact) -> Any:
    """Answer this question with a value, and resume the run. The status is 409 if the question is closed."""
    return plain(inbox.answer(desk, id, exact))


@router.get("/agents")
def agents(desk: Caller) -> Any:
    """The agents that can be started here, each with the JSON schema of its inputs."""
    return [
        {
            "name": name,
            "description": agent.description,
            "inputs": {param.fact: schema_of(param.cls) for param in graph_of(agent).inputs},
        }
        for name, agent in desk.agents.items()
    ]


@router.post("/agents/{name}/runs", status_code=201)
def start(
    response: Response,
    desk: Caller,
    name: str,
    inputs: Annotated[dict[str, Any], Body()],
    exact: Exact,
    scope: str = DEFAULT_SCOPE,
    goal: str | None = None,
    idempotency_key: Key = None,
    key_from: Annotated[
        str, Query(description="Fields of the body that make the key, with commas between.")
    ] = "",
    each: Annotated[
        str, Query(description="A list in the body. Each of its items gets a run of its own.")
    ] = "",
) -> Any:
    """Start a run, with the body as its input. If its key has been used, the status is 200 and the run is that one."""
    if each:
        if idempotency_key:
            raise InputError(
                "With each=, every run needs a key of its own. Use key_from=, and drop the header."
            )
        bodies = run_desk.one_for_each(exact, each)
        keys = [
            run_desk.key_from(one, key_from) if key_from else None
            for one in run_desk.one_for_each(inputs, each)
        ]
        started = [
            run_desk.start(desk, name, scope, *one, goal, wait=False)
            for one in zip(bodies, keys, strict=True)
        ]
        response.status_code = 201 if any(is_new for _, is_new in started) else 200
        return [plain(run_desk.find(desk, id)) for id, _ in started]
    key = idempotency_key or (run_desk.key_from(inputs, key_from) if key_from else None)
    return _started(response, desk, *run_desk.start(desk, name, scope, exact, key, goal))


def _started(response: Response, desk: Desk, id: str, is_new: bool) -> Any:
    response.status_code = 201 if is_new else 200
    response.headers["location"] = f"/api/runs/{id}"
    return plain(run_desk.find(desk, id))


@router.get("/runs")
def runs(
    request: Request,
    response: Response,
    desk: Caller,
    filters: Annotated[run_desk.Filters, Depends()],
    after: str = "",
    limit: Limit = 100,
) -> Any:
    """The newest runs in your scopes. If there are more, the Link header has the next page."""
    found = run_desk.page(desk, filters, after, limit + 1)
    if found[limit:]:
        _link(request, response, after=found[limit - 1].id)
    return plain(found[:limit])


@router.get("/runs/{id}")
def run(desk: Caller, id: str) -> Any:
    """A run's status and result."""
    return plain(run_desk.find(desk, id))


@router.get("/runs/{id}/steps")
def steps(
    request: Request, response: Response, desk: Caller, id: str, offset: Offset = 0, limit: Limit = 100
) -> Any:
    """Each step with its values, errors, and model and tool calls."""
    found = run_desk.find(desk, id).steps
    if found[offset + limit :]:
        _link(request, response, offset=offset + limit)
    return plain(found[offset : offset + limit])


@router.get("/runs/{id}/why")
def why(desk: Caller, id: str) -> Any:
    """The grants and memories behind each step, and people's answers."""
    return plain(run_desk.why(desk, id))


@router.post("/runs/{id}/value")
def send(desk: Caller, id: str, value: Annotated[dict[str, Any], Body()], exact: Exact) -> Any:
    """Answer the run's first question, and resume it. For a later one, post to the request."""
    return plain(inbox.send(desk, id, exact))


@router.post("/runs/{id}/cancellation")
def cancel(desk: Caller, id: str, body: _Body | None = None) -> Any:
    """Stop a run for good. One that has ended is left as it is."""
    run_desk.cancel(desk, id, body.reason if body else "")
    return plain(run_desk.find(desk, id))


@router.post("/runs/{id}/resumption")
def resume(desk: Caller, id: str, budget: run_desk.Limits | None = None) -> Any:
    """Carry on a run that was paused. With new limits as the body, also one that its budget stopped."""
    run_desk.resume(desk, id, budget)
    return plain(run_desk.find(desk, id))


@router.post("/runs/{id}/reruns", status_code=201)
def rerun(
    response: Response, desk: Caller, id: str, body: Rerun | None = None, idempotency_key: Key = None
) -> Any:
    """Make a new run that keeps this one's earlier results."""
    body = body or Rerun()
    return _started(
        response, desk, *run_desk.rerun(desk, id, body.from_step, body.repeat_effects, idempotency_key)
    )


@router.get("/memory")
def search(
    request: Request,
    response: Response,
    desk: Caller,
    scope: str = "",
    query: str = "",
    ended: bool = False,
    offset: Offset = 0,
    limit: Limit = 50,
) -> Any:
    """What the scope sees and what lies under it, or with "*" standing and no scope, everything."""
    found = memory_desk.search(desk, scope, query, ended, offset, limit + 1)
    if found[limit:]:
        _link(request, response, offset=offset + limit)
    return plain(found[:limit])


@router.post("/memory", status_code=201)
def add(response: Response, desk: Caller, body: NewMemory, exact: Exact) -> Any:
    """Record your own words, and with `type` remember them too. The status is 200 if you had done so already."""
    added, is_new = memory_desk.add(desk, body.scope, body.text, body.type, exact.get("fields", {}), body.key)
    response.status_code = 201 if is_new else 200
    return plain(added)


@router.get("/memory/{id}")
def record(request: Request, response: Response, desk: Caller, id: str, offset: Offset = 0) -> Any:
    """A record, with its versions, its lineage and how it ended."""
    story = memory_desk.story(desk, id, offset)
    if story.has_more:
        _link(request, response, offset=offset + memory_desk.PAGE)
    return plain(story)


@router.get("/rules")
def rules(desk: Caller) -> Any:
    """The rules that nobody has lifted. One that is in doubt has a `review`. To lift one, revoke it."""
    return plain(rule_desk.rules(desk))


@router.post("/rules", status_code=201)
def forbid(desk: Caller, body: NewRule) -> Any:
    """Give a prohibition, in your own words."""
    return plain(rule_desk.forbid(desk, body.scope, body.statement, body.tool, body.where))


@router.get("/standing")
def standing(desk: Caller) -> Any:
    """The yeses that also cover later calls or runs. To end one, revoke it."""
    return plain(rule_desk.standing(desk))


@router.get("/grants/{id}")
def grant(desk: Caller, id: str) -> Any:
    """A grant, with who gave it and the runs that used it."""
    return plain(memory_desk.grant_story(desk, id))


@router.post("/memory/{id}/confirmation")
def confirm(desk: Caller, id: str) -> Any:
    """Vouch for a memory, release one that is held, or settle its review."""
    return plain(memory_desk.confirm(desk, id)[0])


@router.post("/memory/{id}/revocation")
def revoke(desk: Caller, id: str, body: Revocation) -> dict[str, int]:
    """Revoke an observation, memory or grant. Returns how much it reaches, which is nothing the second time."""
    if body.reason and not any(map(str.isalnum, body.reason)):
        raise InputError("That reason says nothing. Say why, in words.")
    return memory_desk.revoke(desk, id, body.reason, dry_run=body.dry_run).counts
