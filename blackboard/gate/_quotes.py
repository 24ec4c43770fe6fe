"""Say what a weak source is, and quote it, for the person who is asked."""

from collections.abc import Sequence
from dataclasses import replace

from ..board import UNKNOWN, Authority, Principal, is_result
from ..memory._results import quote_from, words_of
from ..memory._rows import origin_of
from ..store import RESULT, Tx, records, runs
from ..store.records import StoredRecord
from ..store.runs import StoredRun
from ._sources import Source

_SEARCHED = 100


def with_quotes(
    tx: Tx, weak: Sequence[Source], values: Sequence[str], requester: Principal | None, run: StoredRun | None
) -> tuple[list[Source], dict[str, Source]]:
    """One source for each key, and by value the first that holds it. Those that hold a value come first."""
    newest = list(reversed(weak))
    one_of_each = list({source.key: source for source in weak}.values())
    looked_at = list(dict.fromkeys([*newest[:_SEARCHED], *one_of_each]))
    rows = records.load(tx, {source.id for source in looked_at})
    holding: dict[str, Source] = {}
    described = []
    for source in looked_at:
        row = rows.get(source.id)
        words = words_of(tx, row) if row and not source.kind.startswith("attachment") else []
        held = [value for value in values if any(value in text for text in words)]
        shown = replace(
            source,
            name=name_of_source(row, source.kind),
            quote=quote_from([row.text] if row and row.value and not held else words, held),
            private=_is_private(tx, row, requester, run),
        )
        described.append((not held, shown))
        holding = dict.fromkeys(held, shown) | holding
    by_key: dict[str, Source] = {}
    for _, source in sorted(described, key=lambda pair: pair[0]):
        by_key.setdefault(source.key, source)
    return list(by_key.values()), holding


def name_of_source(row: StoredRecord | None, kind: str = "") -> str:
    if kind.startswith("attachment"):
        return "an attachment"
    if row is None:
        return f"what {kind.rpartition('/')[2]} returned" if is_result(kind) else "something that was erased"
    supports, notes = origin_of(row)
    speakers = ", ".join(supports[0].speakers)
    if row.role == RESULT:
        named = "" if row.source == f"tool:{speakers}" else f" for {row.source}"
        return f"what {speakers} returned{named}"
    if kind == UNKNOWN:
        return "something written before sources were recorded"
    if "marked" in notes:
        return "a reply that rests on a revoked source"
    what = "a memory" if row.type else "a message"
    return f"{what} from {speakers}" if speakers else what


def _is_private(tx: Tx, row: StoredRecord | None, requester: Principal | None, run: StoredRun | None) -> bool:
    """Someone from outside may see their own conversation and what its tools returned, and nothing else."""
    if requester is None or requester.authority >= Authority.MEMBER or row is None or run is None:
        return False
    if row.role == RESULT:
        made_in = runs.among(tx, [row.run_id or ""])
        in_its_thread = run.thread and any(one.thread == run.thread for one in made_in)
        return not (in_its_thread or row.run_id in runs.family(tx, run.id))
    is_a_turn = row.type is None and row.source.startswith("thread:")
    return not (is_a_turn and runs.thread_key(row.source.removeprefix("thread:")) == run.thread)
