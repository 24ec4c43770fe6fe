"""Try a real model on each thing that the mock tests cover: make smoke MODEL="anthropic:NAME openai:NAME"

It uses the key in your environment, and makes about ten short calls to each model.
"""

import asyncio
import struct
import sys
import zlib
from collections.abc import Awaitable, Callable

from pydantic import BaseModel

from blackboard import Agent, Context, File, Image, Message, Runtime, events


class Animal(BaseModel):
    name: str
    legs: int


class Plant(BaseModel):
    name: str


class Passed(BaseModel):
    ok: bool


def red_square() -> Image:
    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header, pixels = struct.pack(">IIBBBBB", 64, 64, 8, 2, 0, 0, 0), (b"\0" + b"\xff\0\0" * 64) * 64
    return Image(
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", header)
        + chunk(b"IDAT", zlib.compress(pixels))
        + chunk(b"IEND", b"")
    )


def pdf(text: str) -> File:
    drawn = f"BT /F1 24 Tf 20 40 Td ({text}) Tj ET"
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        "<</Type/Page/Parent 2 0 R/MediaBox[0 0 400 100]/Contents 4 0 R/Resources<</Font<</F1 5 0 R>>>>>>",
        f"<</Length {len(drawn)}>>stream\n{drawn}\nendstream",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
    ]
    body, table = "%PDF-1.4\n", "xref\n0 6\n0000000000 65535 f \n"
    for n, one in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{n} 0 obj\n{one}\nendobj\n"
    return File(
        f"{body}{table}trailer<</Size 6/Root 1 0 R>>\nstartxref\n{len(body)}\n%%EOF".encode(), name="note.pdf"
    )


def locker_code(owner: str) -> int:
    """The code of someone's locker."""
    return 4711


async def says(reply: Awaitable[object], word: str) -> bool:
    return word in repr(await reply).lower()


HISTORY = [
    Message.user("My name is Ada."),
    Message.assistant("Hello."),
    "Reply with one word: what is my name?",
]
CHECKS: dict[str, Callable[[Context], Awaitable[bool]]] = {
    "history": lambda ctx: says(ctx.llm.atext(HISTORY, system="Be brief."), "ada"),
    "a union": lambda ctx: says(ctx.llm.acreate(Animal | Plant, "Describe an oak."), "plant("),
    "a list": lambda ctx: says(ctx.llm.acreate(list[Animal], "List a dog and a spider."), "legs=8"),
    "an image": lambda ctx: says(ctx.llm.atext(["In one word, what colour is this?", red_square()]), "red"),
    "a PDF": lambda ctx: says(ctx.llm.atext(["What is the password?", pdf("Password: walrus")]), "walrus"),
    "a text file": lambda ctx: says(
        ctx.llm.atext(["What is the password?", File("Password: otter")]), "otter"
    ),
    "a tool, with reasoning": lambda ctx: says(
        ctx.llm.atext("What is Ada's locker code?", tools=[locker_code], settings={"reasoning": "low"}),
        "4711",
    ),
}


async def passes(model: str, name: str) -> bool:
    agent = Agent("smoke")

    @agent.goal
    async def check(ctx: Context) -> Passed:
        return Passed(ok=await CHECKS[name](ctx))

    async with Runtime(llm=model) as rt:
        *seen, last = [event async for event in rt.astream(agent)]
    streamed, run = any(isinstance(event, events.Token) for event in seen), last.run
    problem = run.error or ("a wrong answer" if not run.result.ok else None if streamed else "no tokens")
    print(
        f"{model}, {name}: {f'FAILED: {problem}' if problem else f'ok, {run.usage.tokens:,} tokens'}",
        flush=True,
    )
    return not problem


async def main(models: list[str]) -> bool:
    return all(await asyncio.gather(*(passes(model, name) for model in models for name in CHECKS)))


if __name__ == "__main__":
    sys.exit(not asyncio.run(main(sys.argv[1:])) if sys.argv[1:] else __doc__)
