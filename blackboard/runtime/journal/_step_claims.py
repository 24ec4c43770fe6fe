"""Origin: what a step remembers has no more authority than the sources that it read."""

from collections.abc import Sequence

from ... import gate
from ...board import Authority, is_result, merged_origins
from ...memory._claims import Claim
from ...memory._rows import Giver
from ...memory._sources import most_authority
from ...store import Tx, above, records, thread_node
from .._calls import Call
from ._run_sources import with_requester
from ._state import State


def tie_to_sources(tx: Tx, state: State, root_id: str, call: Call, claims: Sequence[Claim]) -> None:
    conversation = above(tx, [thread_node(root_id)] if call.from_thread else [])
    turns = sorted({*(edge.parent for edge in conversation), *filter(None, [state.start.turn])})
    promoted, earlier = gate.memories_behind(tx, state.grants.ids(call.grants))
    # The gate clears a value for a floor. It does not make its words the developer's own.
    inherited = (
        state.all_sources if call.grants else [*call.sources, *state.sources_of_its_caller, *state.cleared]
    )
    stored = [*inherited, *state.sources.get(call.node, ()), *call.unrecorded.others]
    new = call.unrecorded.new
    origins = [*stored, *(result.origin for result in new)]
    if call.entries or turns or state.start.brief:
        origins = with_requester(state, origins)
    requester = state.requester
    giver = (
        Giver(requester.name, int(requester.authority)) if requester else Giver(None, int(Authority.OWNER))
    )
    advice = [
        *call.behind,
        *state.read_by_its_caller,
        *earlier,
        *filter(None, (origin.record for origin in stored)),
    ]
    read = records.load(tx, advice)
    untrusted = [one for one in origins if is_result(one.kind) and one.authority == Authority.UNTRUSTED]
    # The requester is its speaker only if nothing weaker could have put the words there.
    weakened = bool(untrusted) or any(
        row.authority < min(Authority.AGENT, giver.authority) for row in read.values()
    )
    names = {id: row.source for id, row in read.items()} | {one.id: one.source for one in new}
    for claim in claims:
        claim.evidence = [*claim.evidence, *promoted, *([] if weakened else turns)]
        claim.as_read = turns
        claim.advice = [*advice, *(turns if weakened else [])]
        claim.ceiling = most_authority(origins)
        claim.origins = merged_origins(origins)
        claim.giver = giver
        claim.source = names.get(untrusted[-1].record) if untrusted else None
