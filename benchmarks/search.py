"""What search and import cost beside bare FTS5, and how they grow: make bench-search"""

import itertools
import os
import random
import sqlite3
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from statistics import mean
from typing import Annotated

import numpy
from pydantic import BaseModel

from blackboard import Advice, Agent, Authority, Principal, Remembered, Runtime
from blackboard.integrations.embeddings import local_models
from blackboard.memory import Retrieval, Said

from .common import databases, least, table, verdict
from .recall import conversations, fts5_search, fts5_table, said

Row = list[str]


class Question(BaseModel):
    text: str


class Answer(BaseModel):
    tips: int


class RememberedTip(Remembered): ...


def corpus(size: int) -> tuple[list[dict], list[str]]:
    """LoCoMo's turns, repeated under new sources until there are enough, and 100 questions about them."""
    given = conversations("recall")
    turns = [turn | {"source": f"{one['name']}/{turn['source']}"} for one in given for turn in one["turns"]]
    repeated = (turn | {"source": f"{n}/{turn['source']}"} for n in itertools.count() for turn in turns)
    asked = [question["text"] for one in given[: 1 if size < 1000 else None] for question in one["questions"]]
    return list(itertools.islice(repeated, size)), random.Random(0).sample(asked, 100)


def compared(measure: str, ours: float, other: float, most: float) -> Row:
    measured = f"{1000 * ours:,.2f} ms against {1000 * other:,.2f} ms: {ours / other:.1f}"
    return [measure, measured, f"at most {most}", verdict(ours <= most * other)]


def against_fts5(size: int, most: int) -> Iterator[Row]:
    turns, queries = corpus(size)
    batch, texts = [*map(said, turns)], [turn["text"] for turn in turns]
    imports, searches = [], []
    for _ in range(5 if size < 1000 else 2):
        with (
            tempfile.TemporaryDirectory() as folder,
            Runtime(f"{folder}/ours.db") as rt,
            closing(sqlite3.connect(f"{folder}/bare.db")) as bare,
        ):
            imports.append(
                (least(lambda: rt.memory.observe_many(batch), 1), least(lambda: fts5_table(bare, texts), 1))
            )
            searches.append(
                (
                    least(lambda: [rt.memory.search(query, scope="bench") for query in queries], 2) / 100,
                    least(lambda: [fts5_search(bare, query) for query in queries], 2) / 100,
                )
            )
    yield compared(
        f"CPU per search at {size:,} records, against FTS5", *map(min, zip(*searches, strict=True)), most
    )
    yield compared(f"CPU to import {size:,} records, against FTS5", *map(min, zip(*imports, strict=True)), 8)


def pushed_advice() -> Iterator[Row]:
    plain, relevant, taken = Agent("plain"), Agent("relevant"), []

    def topic(question: Question) -> str:
        return question.text

    @plain.goal
    def advise(question: Question, tips: list[RememberedTip]) -> Answer:
        return Answer(tips=len(tips))

    @relevant.goal
    def advise_about(question: Question, tips: Annotated[list[RememberedTip], Advice(about=topic)]) -> Answer:
        return Answer(tips=len(tips))

    turns, queries = corpus(100_000)
    with tempfile.TemporaryDirectory() as folder, Runtime(f"{folder}/ours.db") as rt:
        for start, end in ((0, 1000), (1000, 100_000)):
            for n in range(start, end):
                rt.memory.remember(RememberedTip(statement=f"{turns[n]['text']} ({n})"))
            taken.append(
                [
                    least(lambda a=agent: [rt.run(a, Question(text=text)) for text in queries], 3) / 100
                    for agent in (plain, relevant)
                ]
            )
    yield compared("A run with pushed advice at 100,000 memories, against 1,000", taken[1][0], taken[0][0], 3)
    yield compared("The same with `Advice(about=)`", taken[1][1], taken[0][1], 3)


def with_embeddings() -> Iterator[Row]:
    """To save an hour of embedding, a repeated turn gets its own vector mixed with two others'."""
    turns, queries = corpus(100_000)
    texts, rng = list(dict.fromkeys(turn["text"] for turn in turns)), numpy.random.default_rng(0)
    real = dict(zip([*texts, *queries], local_models().embed([*texts, *queries]), strict=True))
    others = numpy.array([real[text] for text in texts])[rng.integers(len(texts), size=(2, len(turns)))]
    matrix = numpy.array([real[turn["text"]] for turn in turns]) + 0.5 * others[0] + 0.3 * others[1]
    matrix /= numpy.linalg.norm(matrix, axis=1, keepdims=True)

    # A record's text is only its number, so that whatever a search finds, it has found by meaning.
    def embed(given: list[str]) -> list:
        return [real[text] if text in real else matrix[int(text.rpartition("n")[2])] for text in given]

    for store, database in databases().items():
        taken = []
        with database() as url, Runtime(url, retrieval=Retrieval(embed=embed)) as rt:
            for start, end in ((0, 10_000), (10_000, 100_000)):
                rt.memory.observe_many(
                    Said(f"n{n}", Principal("author"), "library") for n in range(start, end)
                )
                taken.append(
                    least(lambda: [rt.memory.search(q) for q in queries], 3, time.perf_counter) / 100
                )
            shares = [
                mean(int(record.text[1:]) in exact for record in rt.memory.search(query))
                for query in queries
                for exact in [set(numpy.argsort(matrix @ real[query])[-10:].tolist())]
            ]
        row = compared(f"Search with embeddings on {store} at 100,000, against 10,000", taken[1], taken[0], 3)
        yield row if store == "PostgreSQL" else [*row[:2], "", ""]
        yield [
            "Its share of the exact top ten",
            f"{mean(shares):.3f}",
            "at least 0.95",
            verdict(mean(shares) >= 0.95),
        ]


def crowding() -> Iterator[Row]:
    """Interleaved with 99 other scopes that hold the same texts."""
    (turns, queries), taken = corpus(10_000), []
    speaker = Principal("speaker", Authority.MEMBER)
    for scopes in (1, 100):
        with tempfile.TemporaryDirectory() as folder, Runtime(f"{folder}/a.db") as rt:
            for start in range(0, len(turns), 200):
                batch = itertools.product(turns[start : start + 200], range(scopes))
                rt.memory.observe_many(
                    Said(turn["text"], speaker, f"chat:{start}", f"team{n}") for turn, n in batch
                )
            taken.append(least(lambda: [rt.memory.search(q, scope="team0") for q in queries], 3) / 100)
    yield compared("A scope of 10,000 among 1,000,000 records, against alone", taken[1], taken[0], 2)


PARTS = {
    "small": lambda: against_fts5(500, 4),
    "large": lambda: against_fts5(100_000, 3),
    "advice": pushed_advice,
    "embeddings": with_embeddings,
    "crowding": crowding,
}

if __name__ == "__main__":
    if "BLACKBOARD_TEST_POSTGRES" not in os.environ:
        print("Set BLACKBOARD_TEST_POSTGRES to a server with pgvector to measure PostgreSQL too.")
    table(
        ["Measure", "Measured", "Target", ""],
        (row for name in sys.argv[1:] or PARTS for row in PARTS[name]()),
    )
