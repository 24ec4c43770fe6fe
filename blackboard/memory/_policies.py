"""The replaceable parts of memory. None of them can raise an authority, widen a scope or pass the gate."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal

from ..board import Filters, InputError, Remembered, validate_text, with_binary_as_text

Progress = Callable[[int, int], object]
"""Called now and then with how many are done, and their total."""


@dataclass(frozen=True)
class Screening:
    """What a write filter decides about one memory.

    Args:
        outcome: "keep" or "reject" it, "demote" it to `UNTRUSTED`, or "hold" it until a person confirms it.
        reason: Why, for the audit.
    """

    outcome: Literal["keep", "reject", "demote", "hold"]
    reason: str = ""

    def __post_init__(self) -> None:
        if self.outcome not in ("keep", "reject", "demote", "hold"):
            raise InputError(f"{self.outcome!r} is not an outcome. Choose keep, reject, demote or hold.")
        validate_text(self.reason, "A reason")


_CREDENTIAL = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY|\bAKIA[0-9A-Z]{16}\b|\b(?:sk-ant-|sk-proj-|ghp_)[\w-]{20}"
)


def no_credentials(value: Remembered) -> Screening:
    if _CREDENTIAL.search(with_binary_as_text(value).model_dump_json()):
        return Screening("reject", "it holds what looks like a private key or an API token")
    return Screening("keep")


def pinned(query: str) -> Filters:
    return {"min_importance": 1}


def episodes_fade(type_name: str | None, age: timedelta) -> float:
    if type_name == "Episode":
        return math.pow(0.5, age / timedelta(days=30))
    return 1.0


@dataclass(frozen=True, kw_only=True)
class Policies:
    """Three functions that shape memory, for `Runtime(policies=...)`. Set one to None to switch it off.

    Args:
        write_filter: Judges each memory before it is stored. The default rejects private keys and some API tokens.
        forced: Picks records that lead a search's results. The default picks those whose importance is 1.
        retention: Lowers the rank of old records. By default only episodes fade.
    """

    write_filter: Callable[[Remembered], Screening] | None = no_credentials
    forced: Callable[[str], Filters | None] | None = pinned
    """Given a query, filters whose matches lead the results whatever their words."""
    retention: Callable[[str | None, timedelta], float] | None = episodes_fade
    """Given a record's type name and age, how much of its rank is left, from 0 to 1."""


def retained(policies: Policies, row: Any, now: float) -> float:
    """How much of a record's rank is left. By default only the episodes that runs write fade, whatever a name."""
    if policies.retention is None or (policies.retention is episodes_fade and not row.hidden):
        return 1.0
    return policies.retention(row.type, timedelta(seconds=max(now - row.at, 0)))


@dataclass(frozen=True, kw_only=True)
class Retrieval:
    """Models that improve memory search, for `Runtime(retrieval=...)`.

    Attributes:
        name: Keeps one embedder's stored vectors apart from another's. Change it when you change the model.
        embed: Given texts, returns a vector for each. It is called after each write, and for each query.
        embed_query: Takes the place of `embed` for queries, if the model treats them otherwise.
        rerank: Given a query and the best few texts, returns a score for each. Higher is better.
    """

    name: str = "default"
    embed: Callable[[Sequence[str]], Any] | None = None
    embed_query: Callable[[Sequence[str]], Any] | None = None
    rerank: Callable[[str, Sequence[str]], Sequence[float]] | None = None
