"""People, types and a small gated agent that many tests share."""

import asyncio
import inspect
import os
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Barrier

import pytest
from pydantic import BaseModel

from blackboard import Agent, Approved, Authority, Principal, Promote, Remembered, Verdict

OWNER = Principal("owner", Authority.OWNER, roles={"lead"})
MEMBER = Principal("member", Authority.MEMBER, roles={"lead"})
BOT = Principal("bot", Authority.AGENT)
STRANGER = Principal("stranger")


class Value(BaseModel):
    n: int = 0
    text: str = ""


class A(Value): ...


class B(Value): ...


class C(Value): ...


class D(Value): ...


class Out(Value): ...


class Tip(Remembered): ...


class Habit(Remembered):
    n: int = 0


class Pass(Approved):
    n: int = 0


def step(name, returns, body=None, /, **parameters):
    """A function with that signature. By default it returns an empty value of its type."""

    def function(**arguments):
        return body(**arguments) if body else returns()

    kind = inspect.Parameter.KEYWORD_ONLY
    listed = [inspect.Parameter(key, kind, annotation=hint) for key, hint in parameters.items()]
    function.__name__, function.__signature__ = name, inspect.Signature(listed, return_annotation=returns)
    return function


def raises(error):
    def body(**arguments):
        raise error

    return body


def gated(
    rule=lambda habit, a: Promote(Pass(n=habit.n)), *, effect=False, confirm=None, shortcut=None, **options
):
    """A -> (shortcut, with a Pass | long_way) -> finish."""
    agent = Agent("gated")
    agent.promotion(step("rule", Verdict[Pass], rule, habit=Habit, a=A), **options)
    agent.action(step("shortcut", B, shortcut, a=A, granted=Pass), effect=effect)
    agent.action(step("long_way", B, a=A), cost=5)
    agent.goal(step("finish", Out, b=B), confirm=confirm)
    return agent


def tell(rt, value=None, by=OWNER, *, scope="default", source="chat", **options):
    value = value or Habit(statement="take the shortcut")
    said = rt.memory.observe(value.statement, by=by, source=source, scope=scope)
    return rt.memory.remember(value, evidence=[said], **options)


def answer(rt, agent, run, approve=True, by=OWNER, **options):
    [request] = rt.pending(run_id=run.id)
    rt.decide(request.id, by=by, approve=approve, **options)
    return rt.resume(agent, run.id)


def at_once(*calls):
    """Each call's result or error, with all released at the same moment."""
    gate = Barrier(len(calls))

    def attempt(call):
        gate.wait()
        try:
            return call()
        except Exception as error:
            return error

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(attempt, calls))


def eventually(condition, seconds=60):
    give_up = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < give_up, "it never happened"
        time.sleep(0.05)
    return found


@contextmanager
def kept(rt, *agents):
    loop, stop = asyncio.new_event_loop(), asyncio.Event()
    thread = threading.Thread(target=loop.run_until_complete, args=[rt.keep(agents, until=stop)])
    thread.start()
    try:
        yield lambda: loop.call_soon_threadsafe(stop.set)
    finally:
        loop.call_soon_threadsafe(stop.set)
        thread.join()
        loop.close()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def missing(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def server(name):
    return os.environ.get(f"BLACKBOARD_TEST_{name}") or missing(
        f"BLACKBOARD_TEST_{name} (see docs/architecture.md)"
    )


class Crash(BaseException):
    """Leaves a run as a killed process would: nothing more is written."""
