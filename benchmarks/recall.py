"""How often search finds the evidence for a question: make bench-recall

`words` uses no model, `models` uses local ones, and `documents` takes the same texts as unrelated documents.
"""

import json
import random
import re
import sqlite3
import sys
from collections.abc import Callable, Iterator
from datetime import datetime
from statistics import mean

from blackboard import Authority, Principal, Runtime
from blackboard.integrations.embeddings import local_models
from blackboard.memory import Retrieval, Said

from .common import data, table, verdict

SETS = {"LoCoMo": ("recall", 0.77), "BEAM": ("recall-long", 0.53)}
Finder = Callable[[dict], Iterator[list[str]]]
"""Given a conversation, the ids of the first ten turns for each of its questions."""


def conversations(folder: str) -> list[dict]:
    return [json.loads(path.read_text()) for path in sorted(data(folder).glob("*.json"))]


def said(turn: dict, scope: str = "bench") -> Said:
    speaker = Principal(turn["speaker"], Authority.MEMBER)
    return Said(turn["text"], speaker, turn["source"], scope, datetime.fromisoformat(turn["at"]))


def fts5_table(connection: sqlite3.Connection, texts: list[str]) -> None:
    with connection:
        connection.execute("CREATE VIRTUAL TABLE texts USING fts5(text, tokenize='porter unicode61')")
        connection.executemany("INSERT INTO texts(rowid, text) VALUES (?, ?)", enumerate(texts))


def fts5_search(connection: sqlite3.Connection, query: str) -> list[tuple[int, str]]:
    words = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", query))
    found = connection.execute(
        "SELECT rowid, text FROM texts WHERE texts MATCH ? ORDER BY rank LIMIT 10", [words]
    )
    return found.fetchall()


def plain_bm25(conversation: dict) -> Iterator[list[str]]:
    turns, connection = conversation["turns"], sqlite3.connect(":memory:")
    fts5_table(connection, [turn["text"] for turn in turns])
    for question in conversation["questions"]:
        yield [turns[n]["id"] for n, _ in fts5_search(connection, question["text"])]


def ours(retrieval: Retrieval | None = None) -> Finder:
    def find(conversation: dict) -> Iterator[list[str]]:
        turns = conversation["turns"]
        with Runtime(retrieval=retrieval) as rt:
            stored = rt.memory.observe_many(map(said, turns))
            ids = {record.id: turn["id"] for turn, record in zip(turns, stored, strict=True)}
            for question in conversation["questions"]:
                found = rt.memory.search(question["text"], scope="bench", asker=Principal("user"))
                yield [ids[record.id] for record in found]

    return find


def as_documents(conversation: dict) -> dict:
    """Shuffled, undated, and from one author and one source, so that only their words can help."""
    alike = {"speaker": "author", "source": "library", "at": "2000-01-01T00:00:00+00:00"}
    turns = [turn | alike for turn in conversation["turns"]]
    random.Random(0).shuffle(turns)
    return conversation | {"turns": turns}


def recall(find: Finder, given: list[dict]) -> tuple[float, float]:
    """Over all the questions, and over those of every second conversation, which took no part in tuning."""
    shares = [
        [
            mean(turn in found for turn in question["evidence"])
            for question, found in zip(conversation["questions"], find(conversation), strict=True)
        ]
        for conversation in given
    ]
    return mean(x for one in shares for x in one), mean(x for one in shares[1::2] for x in one)


def main(parts: list[str]) -> None:
    rows = []

    def add(name: str, method: str, scores: tuple[float, float], target: float | None = None) -> None:
        judged = ["", ""] if target is None else [f"at least {target:.3f}", verdict(scores[0] >= target)]
        rows.append([name, method, *(f"{score:.3f}" for score in scores), *judged])

    for name, (folder, target) in SETS.items():
        given = conversations(folder)
        add(name, "FTS5's BM25", recall(plain_bm25, given))
        add(name, "No model", by_words := recall(ours(), given), target)
        if "models" in parts:
            add(name, "Embeddings", recall(ours(local_models(reranker=None)), given))
            add(name, "Embeddings and reranking", recall(ours(local_models()), given), by_words[0] + 0.03)
        if "documents" in parts:
            documents = [*map(as_documents, given)]
            add(f"{name} as documents", "FTS5's BM25", plain := recall(plain_bm25, documents))
            add(f"{name} as documents", "No model", recall(ours(), documents), plain[0])
    table(["Data", "Method", "Recall@10", "Held back only", "Target", ""], rows)


if __name__ == "__main__":
    main(sys.argv[1:] or ["words", "models", "documents"])
