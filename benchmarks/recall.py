"""Recall@10 on LoCoMo, and search in one scope of a large database: make bench-recall"""

import itertools
import json
import random
import sys
import tempfile
import time
from datetime import datetime
from statistics import mean

from blackboard import Authority, Principal, Runtime
from blackboard.integrations.embeddings import local_models
from blackboard.memory import Retrieval, Said

from .common import data, least, table, verdict


def recall(retrieval: Retrieval | None) -> float:
    shares = []
    with Runtime(retrieval=retrieval) as rt:
        for path in sorted(data("recall").glob("*.json")):
            conversation = json.loads(path.read_text())
            turns = conversation["turns"]
            stored = rt.memory.observe_many(
                Said(
                    t["text"],
                    Principal(t["speaker"], Authority.MEMBER),
                    t["source"],
                    path.stem,
                    datetime.fromisoformat(t["at"]),
                )
                for t in turns
            )
            ids = {turn["id"]: record.id for turn, record in zip(turns, stored, strict=True)}
            for question in conversation["questions"]:
                found = {
                    record.id for record in rt.memory.search(question["text"], scope=path.stem, limit=10)
                }
                shares.append(mean(ids.get(turn) in found for turn in question["evidence"]))
    return mean(shares)


def crowding() -> tuple[float, float]:
    """Seconds per search in a scope of 10,000: alone, and interleaved with 99 others on the same vocabulary."""
    words, speaker = [f"word{n}" for n in range(20_000)], Principal("speaker", Authority.MEMBER)
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))
    rng, taken = random.Random(0), []
    texts = [" ".join(rng.choices(words, cum_weights=weights, k=12)) for _ in range(10_000)]
    queries = [" ".join(rng.sample(words[20:2000], 4)) for _ in range(100)]
    for scopes in (1, 100):
        with tempfile.TemporaryDirectory() as folder, Runtime(f"{folder}/a.db") as rt:
            for start in range(0, len(texts), 200):
                batch = itertools.product(texts[start : start + 200], range(scopes))
                rt.memory.observe_many(Said(text, speaker, f"chat:{start}", f"team{n}") for text, n in batch)
            taken.append(
                least(lambda: [rt.memory.search(q, scope="team0") for q in queries], 3, time.perf_counter)
                / 100
            )
    return taken[0], taken[1]


def main(parts: list[str]) -> None:
    rows = []
    if "words" in parts:
        rows.append(
            ["Recall@10, no model", f"{(score := recall(None)):.3f}", "at least 0.78", verdict(score >= 0.78)]
        )
    if "models" in parts:
        score = recall(local_models())
        rows.append(
            ["Recall@10, embeddings and reranking", f"{score:.3f}", "at least 0.82", verdict(score >= 0.82)]
        )
    if "scale" in parts:
        alone, crowded = crowding()
        measured = f"{1000 * crowded:.1f} ms against {1000 * alone:.1f} ms: {crowded / alone:.2f}"
        rows.append(
            [
                "A scope of 10,000 among 1,000,000 records, against alone",
                measured,
                "at most 2",
                verdict(crowded <= 2 * alone),
            ]
        )
    table(["Measure", "Measured", "Target", ""], rows)


if __name__ == "__main__":
    main(sys.argv[1:] or ["words", "models", "scale"])
