"""All that a run has read so far, for what it leaves in a thread, the ledger or memory."""

from collections.abc import Iterable, Mapping, Sequence

from ...board import ANSWER, Origin, merged_origins
from ...memory._sources import origins_behind
from ...store import Tx, above, person, records, thread_node
from . import rows
from ._state import State


def with_requester(state: State, origins: Iterable[Origin]) -> list[Origin]:
    """For what outlives the run. The requester's inputs, and the answers to its questions, count as their words."""
    requester = state.requester
    if requester is None:
        return list(origins)
    own = person(requester.name)
    turn = state.start.turn or ""
    found = [Origin(own, origin.authority, turn) if origin.kind == ANSWER else origin for origin in origins]
    return [Origin(own, requester.authority, turn), *found]


def read_so_far(tx: Tx, state: State, root_id: str, added: Sequence[rows.Row] = ()) -> dict[str, int]:
    """The records that a run has read or was started with, each with its authority then."""
    read = dict(state.all_read)
    for row in added:
        read |= {id: int(authority) for id, (authority, _) in getattr(row, "read", {}).items()}
    turns = [edge.parent for edge in above(tx, [thread_node(root_id)])]
    return read | {turn.id: turn.authority for turn in records.briefs_among(tx, "id", turns)}


def results_so_far(state: State, added: Sequence[rows.Row] = ()) -> list[Origin]:
    return [*state.all_sources, *(Origin(*one) for row in added for one in getattr(row, "sources", ()))]


def origins_so_far(
    tx: Tx, state: State, read: Mapping[str, int], added: Sequence[rows.Row] = ()
) -> list[Origin]:
    """Of all that a run could be repeating, given the records that it has read."""
    return merged_origins(with_requester(state, [*origins_behind(tx, read), *results_so_far(state, added)]))
