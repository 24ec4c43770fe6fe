"""The support agent as a web app: make support, or python -m examples.support.app --model anthropic:NAME"""

import argparse
import asyncio
import hashlib
import json
import logging
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from pathlib import Path
from typing import Annotated, Any

import uvicorn
from fastapi import APIRouter, Body, Cookie, Depends, FastAPI, HTTPException, Request, Response
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import FileResponse, JSONResponse, StreamingResponse
from pydantic import Base64Bytes

from blackboard import (
    Authority,
    BlackboardError,
    Image,
    InputError,
    Message,
    Principal,
    Record,
    Runtime,
    Status,
    events,
)

from .agent import RememberedPreference, agent
from .script import scripted
from .shop import Shop, dollars

PEOPLE = {
    "customer": Principal("customer", Authority.UNTRUSTED),
    "neighbour": Principal("neighbour", Authority.UNTRUSTED),
    "billing": Principal("billing", Authority.MEMBER, roles={"billing"}),
}
log = logging.getLogger("support")
routes = APIRouter()


def signed_in(user: Annotated[str, Cookie()] = "customer") -> Principal:
    """This believes whatever the page says. Put your own sign-in here before anyone else can reach the app."""
    if user not in PEOPLE:
        raise HTTPException(401, f"Sign in as one of: {', '.join(PEOPLE)}.")
    return PEOPLE[user]


class Visit:
    """One person's request, with what it may reach."""

    def __init__(self, request: Request, person: Annotated[Principal, Depends(signed_in)]) -> None:
        self.rt: Runtime = request.app.state.rt
        self.shop: Shop = request.app.state.shop
        self.model: str | None = request.app.state.model
        self.person = person
        # Each customer's threads and preferences are out of every other's sight.
        self.scope = f"shop/{person.name}"
        # What was last learned or forgotten. Forgotten words are nowhere else, and go with the next message.
        self.changes: list[Record] = request.app.state.changes[person.name]

    async def messages(self, thread: str) -> list[Message]:
        return await self.rt.memory.amessages(thread, scope=self.scope, limit=200)

    def runs_in(self, thread: str) -> list[str]:
        return self.shop.runs_in(self.person.name, thread)


Visitor = Annotated[Visit, Depends()]


def photos_in(message: Message) -> dict[str, Image]:
    return {hashlib.sha256(part.data).hexdigest(): part for part in message.parts if isinstance(part, Image)}


def is_a_note(message: Message) -> bool:
    """Notes of effects are written for a model. The page says the same in a customer's words."""
    return message.role == "assistant" and message.text.startswith("[") and message.text.endswith("]")


def refund_in_words(request: Any) -> str:
    return f"{dollars(request.value['cents'])} for order {request.value['number']}"


@routes.get("/")
async def page() -> FileResponse:
    return FileResponse(Path(__file__).with_name("chat.html"))


@routes.get("/threads/{thread}")
async def everything_on_the_page(thread: str, visit: Visitor) -> dict[str, Any]:
    rt, shop, name = visit.rt, visit.shop, visit.person.name
    runs = visit.runs_in(thread)
    last = (await rt.aget_run(runs[-1])).status if runs else Status.DONE
    said = (one for one in await visit.messages(thread) if not is_a_note(one))
    waiting = [one for one in await rt.apending(scope="shop") if one.kind == "confirm"]
    paid = ((order.number, shop.refunded(order.number)) for order in shop.orders_of(name))
    return {
        "model": visit.model,
        "conversations": shop.conversations_of(name),
        "messages": [{"role": one.role, "text": one.text, "photos": list(photos_in(one))} for one in said],
        "last": last.value,
        "known": [
            {"id": one.id, "text": one.text} for one in await rt.memory.aabout(name, scope=visit.scope)
        ],
        "changes": [
            {"id": one.id, "text": one.text, "forgot": one.state == "erased"} for one in visit.changes
        ],
        "refunded": [f"{dollars(cents)} for order {number}" for number, cents in paid if cents],
        "own": [{"run": one.run_id, "refund": refund_in_words(one)} for one in waiting if one.run_id in runs],
        "requests": [
            {"id": one.id, "refund": refund_in_words(one), "reason": one.reason, "since": one.written_since}
            for one in waiting
            if one.to in visit.person.roles
        ],
    }


@routes.get("/threads/{thread}/photos/{digest}")
async def photo(thread: str, digest: str, visit: Visitor) -> Response:
    for message in await visit.messages(thread):
        if found := photos_in(message).get(digest):
            kept = {"cache-control": "private, max-age=86400, immutable", "vary": "cookie"}
            return Response(found.data, media_type=found.media_type, headers=kept)
    raise HTTPException(404, "There is no such photo.")


def replying(visit: Visit, thread: str, *said: Message, **options: Any) -> StreamingResponse:
    async def lines() -> AsyncIterator[str]:
        visit.changes.clear()
        # With "detach" the run goes on if the tab is closed, and its reply is in the thread when they return.
        stream = visit.rt.astream(
            agent, *said, by=visit.person, scope=visit.scope, thread=thread, on_cancel="detach", **options
        )
        try:
            async with aclosing(stream):
                async for event in stream:
                    if isinstance(event, events.RunStarted):
                        visit.shop.note_turn(
                            event.run_id, visit.person.name, thread, said[0].text if said else ""
                        )
                    if isinstance(event, events.Learned):
                        visit.changes[:] = [*event.added, *event.forgotten]
                    if line := for_the_page(event):
                        yield f"{json.dumps(line)}\n"
        except InputError:
            yield f"{json.dumps({'error': 'That turn cannot be tried again. Please send a new message.'})}\n"

    return StreamingResponse(lines(), media_type="application/x-ndjson")


def for_the_page(event: events.Event) -> dict[str, str] | None:
    match event:
        case events.ModelInput(step="learn") | events.ModelRetrying(step="learn"):
            return None
        case events.RunStarted() | events.ModelInput() | events.ModelRetrying():
            return {"restart": ""}
        case events.Token(aside=False):
            return {"token": event.text}
    return None


@routes.post("/threads/{thread}")
async def say(
    thread: str,
    visit: Visitor,
    text: Annotated[str, Body(min_length=1, max_length=10_000)],
    photo: Annotated[Base64Bytes | None, Body()] = None,
) -> StreamingResponse:
    try:
        # Given only bytes, Image goes by what they are, and not by what the browser calls them.
        attached = [Image(photo)] if photo else []
    except InputError:
        raise HTTPException(
            400, "That file is not a photo, or is over 10 MB. Send a JPEG, PNG, GIF or WebP."
        ) from None
    return replying(visit, thread, Message.user(text, *attached), on_busy="interrupt")


@routes.post("/threads/{thread}/again")
async def try_again(
    thread: str, visit: Visitor, sure: Annotated[bool, Body(embed=True)]
) -> StreamingResponse:
    if not (sure and (runs := visit.runs_in(thread))):
        raise HTTPException(400, "There is nothing to try again.")
    return replying(visit, thread, replaces=runs[-1])


@routes.post("/threads/{thread}/stop")
async def stop(thread: str, visit: Visitor, run: Annotated[str | None, Body(embed=True)]) -> None:
    """Stop the reply that is being written; or with `run`, withdraw the refund that it waits for."""
    own = visit.runs_in(thread)
    for run_id in [one for one in own if one == run] if run else own[-1:]:
        await visit.rt.acancel(run_id, by=visit.person)


@routes.post("/memory/forget")
async def forget(visit: Visitor, id: Annotated[str, Body(embed=True)]) -> None:
    if any(one.id == id for one in await visit.rt.memory.aabout(visit.person.name, scope=visit.scope)):
        await visit.rt.aerase(record=id, by=visit.person)
        visit.changes.clear()


@routes.post("/memory/undo")
async def undo(visit: Visitor, id: Annotated[str, Body(embed=True)]) -> None:
    for record in [one for one in visit.changes if one.id == id]:
        visit.changes.remove(record)
        await visit.rt.memory.aundo(record, by=visit.person)


@routes.post("/requests/{id}")
async def decide(id: str, visit: Visitor, approve: Annotated[bool, Body(embed=True)]) -> None:
    await visit.rt.adecide(id, by=visit.person, approve=approve)


def log_failures(event: events.Event) -> None:
    if isinstance(event, events.RunEnded) and event.run.status in (Status.FAILED, Status.STUCK):
        log.error("%s", event.run.explain())


def create_app(database: str, model: str | None = None, shop: Shop | None = None) -> FastAPI:
    shop = shop or Shop("shop.db" if "://" in database else f"{database.removesuffix('.db')}-shop.db")
    rt = Runtime(
        database, llm=model or scripted(RememberedPreference), services=[shop], listeners=[log_failures]
    )

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with rt:
            # The keeper resumes a run once billing has answered, and any that a crash left unfinished.
            keeper = asyncio.create_task(rt.keep([agent], until=(stopping := asyncio.Event())))
            yield
            stopping.set()
            await keeper

    app = FastAPI(lifespan=lifespan, openapi_url=None)
    app.state.rt, app.state.shop, app.state.model = rt, shop, model
    app.state.changes = defaultdict(list)
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])
    app.include_router(routes)

    @app.exception_handler(BlackboardError)
    async def refused(request: Request, error: BlackboardError) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 400)

    return app


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model")
    parser.add_argument("--db", default="support.db")
    parser.add_argument("--port", type=int, default=8000)
    given = parser.parse_args()
    uvicorn.run(create_app(given.db, given.model), host="127.0.0.1", port=given.port)
