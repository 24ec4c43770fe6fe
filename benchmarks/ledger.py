"""Agents whose effects write to a file, so that what was really done can be held against what was recorded."""

import asyncio
import os
import time
from pathlib import Path

from pydantic import BaseModel

from blackboard import (
    Agent,
    All,
    Approved,
    Authority,
    Context,
    Each,
    Principal,
    Promote,
    Remembered,
    Runtime,
    Verdict,
    Wait,
)

OPERATOR = Principal("operator", Authority.OWNER)
PARCELS = 3


class Job(BaseModel):
    ledger: str


class Prepared(BaseModel): ...


class Charged(BaseModel): ...


class Notified(BaseModel): ...


class Finished(BaseModel): ...


class RememberedLimit(Remembered): ...


class ApprovedCharge(Approved): ...


def write(ledger: str | Path, line: str) -> None:
    descriptor = os.open(ledger, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.write(descriptor, f"{line}\n".encode())
    os.close(descriptor)


def lines(ledger: Path, kind: str) -> list[list[str]]:
    return [parts[1:] for line in ledger.read_text().splitlines() if (parts := line.split())[0] == kind]


agent = Agent("charging")


@agent.action
def prepare(job: Job) -> Prepared:
    return Prepared()


@agent.promotion
def allow(limit: RememberedLimit, prepared: Prepared) -> Verdict[ApprovedCharge]:
    return Promote(ApprovedCharge())


@agent.action(effect=True)
def charge(job: Job, approved: ApprovedCharge, ctx: Context) -> Charged:
    time.sleep(0.005)
    write(job.ledger, f"charged {ctx.run_id}")
    time.sleep(0.005)
    return Charged()


@agent.action(effect=True, idempotent=True)
def notify(job: Job, charged: Charged, ctx: Context) -> Notified:
    write(job.ledger, f"notified {ctx.run_id} {ctx.idempotency_key}")
    return Notified()


@agent.goal
def finish(notified: Notified) -> Finished:
    return Finished()


def allow_charges(rt: Runtime) -> None:
    said = rt.memory.observe("Charges are allowed", by=OPERATOR, source="soak")
    rt.memory.remember(RememberedLimit(statement=said.text), evidence=[said])


class Parcel(BaseModel):
    ledger: str
    n: int


class Shipped(BaseModel): ...


class Signature(BaseModel): ...


class Closed(BaseModel): ...


orders = Agent("orders")
"""A fan-out of effects, a wait, the agent above as a child run, and an async effect."""


@orders.action
async def pack(job: Job) -> list[Parcel]:
    return [Parcel(ledger=job.ledger, n=n) for n in range(PARCELS)]


@orders.action(effect=True)
def ship(parcel: Each[Parcel], ctx: Context) -> Shipped:
    write(parcel.ledger, f"shipped {ctx.run_id} {parcel.n}")
    time.sleep(0.003)
    return Shipped()


@orders.action
def sign(shipped: All[Shipped]) -> Wait[Signature]:
    return Wait("Did it arrive?")


orders.delegate(agent, takes=[Job], makes=Finished, name="bill", after=sign)


@orders.goal(effect=True)
async def close(job: Job, signature: Signature, finished: Finished, ctx: Context) -> Closed:
    await asyncio.sleep(0.003)
    write(job.ledger, f"closed {ctx.run_id}")
    await asyncio.sleep(0.003)
    return Closed()
