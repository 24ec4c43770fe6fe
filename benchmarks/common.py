"""What the benchmarks share."""

import inspect
import os
import secrets
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from pydantic import BaseModel, create_model

from blackboard import Agent


def data(name: str) -> Path:
    """Public data sets are not part of the project. docs/performance.md gives their sources and format."""
    folder = Path(os.environ.get("BENCH_DATA", Path(__file__).parents[2] / "shared"), name)
    if not folder.is_dir():
        sys.exit(f"There is no {folder}. Set BENCH_DATA to the folder that holds {name}/.")
    return folder


@contextmanager
def _sqlite() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        yield f"{folder}/bench.db"


@contextmanager
def _postgres() -> Iterator[str]:
    import psycopg

    server, name = os.environ["BLACKBOARD_TEST_POSTGRES"], f"bench_{secrets.token_hex(6)}"
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    try:
        yield f"{server.rpartition('/')[0]}/{name}"
    finally:
        # The server may have been restarted meanwhile.
        with psycopg.connect(server, autocommit=True) as connection:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


def databases() -> dict[str, Callable[[], AbstractContextManager[str]]]:
    """For each store at hand, what makes a new and empty database."""
    return {"SQLite": _sqlite} | (
        {"PostgreSQL": _postgres} if "BLACKBOARD_TEST_POSTGRES" in os.environ else {}
    )


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print()
    for row in (headings, ["---"] * len(headings), *rows):
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def verdict(met: bool) -> str:
    return "met" if met else "**missed**"


def least(work: Callable[[], object], times: int, clock: Callable[[], float] = time.process_time) -> float:
    """The fastest of several tries, since noise only adds."""
    taken = []
    for _ in range(times):
        began = clock()
        work()
        taken.append(clock() - began)
    return min(taken)


def action(name: str, takes: Sequence[Any], returns: Any, body: Callable[..., Any]) -> Callable[..., Any]:
    def function(**arguments: Any) -> Any:
        return body(*arguments.values())

    kind = inspect.Parameter.KEYWORD_ONLY
    parameters = [inspect.Parameter(f"p{n}", kind, annotation=hint) for n, hint in enumerate(takes)]
    function.__name__, function.__signature__ = name, inspect.Signature(parameters, return_annotation=returns)
    return function


def chain(length: int, text: str = "", *, awaited: bool = False) -> tuple[Agent, BaseModel]:
    """An agent of that many steps in a row, and its input. Each step passes `text` on."""
    agent, types = (
        Agent("chain"),
        [create_model(f"Value{n}", n=(int, ...), text=(str, ...)) for n in range(length + 1)],
    )
    for n, cls in enumerate(types[1:]):
        declare = agent.goal if n + 1 == length else agent.action
        step = action(f"step{n}", [types[n]], cls, lambda value, cls=cls: cls(n=value.n + 1, text=value.text))
        declare(as_async(step) if awaited else step)
    return agent, types[0](n=0, text=text)


def as_async(function: Callable[..., Any]) -> Callable[..., Any]:
    async def awaited(*arguments: Any, **named: Any) -> Any:
        return function(*arguments, **named)

    awaited.__name__, awaited.__signature__ = function.__name__, inspect.signature(function)
    return awaited
