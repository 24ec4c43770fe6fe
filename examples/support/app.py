"""The support agent as a web app: make support, or python -m examples.support.app --model anthropic:NAME"""

import argparse
import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from pathlib import Path
from typing import Annotated, Any

import uvicorn
from fastapi import Body, Depends, FastAPI, Header, HTTPException, Request
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import FileResponse, JSONResponse, StreamingResponse

from blackboard import Authority, BlackboardError, Image, Message, Principal, Runtime, Status, events

from .agent import agent
from .script import scripted
from .shop import Shop

PEOPLE = {
    "customer": Principal("customer", Authority.UNTRUSTED),
    "neighbour": Principal("neighbour", Authority.UNTRUSTED),
    "billing": Principal("billing", Authority.MEMBER, roles={"billing"}),
}


def signed_in(x_user: Annotated[str, Header()]) -> Principal:
    """This believes whatever the page says. Put your own sign-in here before anyone else can reach the app."""
    if x_user not in PEOPLE:
        raise HTTPException(401, f"Sign in as one of: {', '.join(PEOPLE)}.")
    return PEOPLE[x_user]


Person = Annotated[Principal, Depends(signed_in)]


def scope_of(person: Principal) -> str:
    """Each customer's threads and preferences are out of every other's sight."""
    return f"shop/{person.name}"


def shown(message: Message) -> dict[str, Any]:
    photos = [
        f"data:{part.media_type};base64,{part.encoded}" for part in message.parts if isinstance(part, Image)
    ]
    return {"role": message.role, "text": message.text, "photos": photos}


def for_the_page(event: events.Event) -> dict[str, str] | None:
    match event:
        case events.ModelInput() | events.ModelRetrying():
            return {"restart": ""}
        case events.Token():
            return {"token": event.text}
        case events.RunEnded() if event.run.status not in (Status.DONE, Status.WAITING):
            return {"error": "Sorry, something went wrong. Please try again."}
    return None


def create_app(database: str, model: str | None = None, shop: Shop | None = None) -> FastAPI:
    rt = Runtime(database, llm=model or scripted(), services=[shop or Shop()])

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with rt:
            # The keeper resumes a run once billing has answered, and any that a crash left unfinished.
            keeper = asyncio.create_task(rt.keep([agent], until=(stop := asyncio.Event())))
            yield
            stop.set()
            await keeper

    app = FastAPI(lifespan=lifespan, openapi_url=None)
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])

    @app.exception_handler(BlackboardError)
    async def refused(request: Request, error: BlackboardError) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 400)

    @app.get("/")
    async def page() -> FileResponse:
        return FileResponse(Path(__file__).with_name("chat.html"))

    @app.get("/threads/{thread}")
    async def history(thread: str, person: Person) -> dict[str, Any]:
        messages = await rt.memory.amessages(thread, scope=scope_of(person), limit=200)
        return {"model": model, "messages": [shown(message) for message in messages]}

    @app.post("/threads/{thread}")
    async def say(
        thread: str,
        person: Person,
        text: Annotated[str, Body(min_length=1, max_length=10_000)],
        photo: Annotated[str | None, Body()] = None,
    ) -> StreamingResponse:
        message = Message.user(text, *([Image(data=photo)] if photo else []))

        async def lines() -> AsyncIterator[str]:
            # With "detach" the run goes on if the tab is closed, and its reply is in the thread when they return.
            stream = rt.astream(
                agent, message, by=person, scope=scope_of(person), thread=thread, on_cancel="detach"
            )
            async with aclosing(stream):
                async for event in stream:
                    if line := for_the_page(event):
                        yield f"{json.dumps(line)}\n"

        return StreamingResponse(lines(), media_type="application/x-ndjson")

    @app.get("/requests")
    async def waiting(person: Person) -> list[dict[str, str]]:
        theirs = [one for one in await rt.apending(scope="shop") if one.to in person.roles]
        return [{"id": one.id, "question": one.question, "shown": one.shown} for one in theirs]

    @app.post("/requests/{id}")
    async def decide(id: str, person: Person, approve: Annotated[bool, Body(embed=True)]) -> None:
        await rt.adecide(id, by=person, approve=approve)

    return app


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model")
    parser.add_argument("--db", default="support.db")
    parser.add_argument("--port", type=int, default=8000)
    given = parser.parse_args()
    uvicorn.run(create_app(given.db, given.model), host="127.0.0.1", port=given.port)
