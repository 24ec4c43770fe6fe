"""Store how a conversation was made to fit a model's window, with any summary of its oldest turns."""

from dataclasses import replace

from ..board import Authority, Origin, Principal, merged_origins, printable
from ..models import HistoryCut
from ..store import Edge, Tx, Where, link, records
from ._history import MOST_RECORDS, Place, cuts_of, frontier, latest_cut, rows_since
from ._observations import Said, observation_of
from ._rows import columns_from_supports, origin_of
from ._sources import most_authority, origins_behind


def add_cut(tx: Tx, place: Place, cut: HistoryCut, agent: str) -> None:
    """Note how the conversation was made to fit, for later turns to start from.

    A summary has the weakest authority of what it covers, and ends or is erased with any of that.
    """
    source = cuts_of(place.thread)
    earlier = latest_cut(tx, place)
    done = {name: value for name, value in origin_of(earlier)[1].items() if name != "role"} if earlier else {}
    behind = [earlier] if earlier and earlier.text else []
    text = earlier.text if earlier else ""
    if cut.summary is not None:
        covered = rows_since(tx, place, done, Where(up_to=cut.summarised), MOST_RECORDS)
        behind += frontier([one for one in covered if one[0].ended is None], place.scope)
        own = (row.turn or 0 for row, _ in covered if row.scope == place.scope)
        is_a_group = done.get("group") or any(
            row.role == "user" and row.speaker != place.asker for row, _ in covered
        )
        done |= {
            "turn": max(own, default=done.get("turn", 0)),
            "summarised": cut.summarised,
            "group": is_a_group,
        }
        text = cut.summary
    done |= {name: max(getattr(cut, name), done.get(name, 0)) for name in ("shortened", "unattached")}
    origins: list[Origin] = merged_origins(origins_behind(tx, {row.id: row.authority for row in behind}))
    by = Principal(agent, Authority(min([most_authority(origins), *(row.authority for row in behind)])))
    row = observation_of(Said("-", by, source, place.scope), tx.now)
    [support], _ = origin_of(row)
    columns = columns_from_supports([replace(support, origins=origins)], done | {"role": "summary"})
    turn = records.last_turn(tx, source, place.scope) + 1
    row = replace(
        row, text=printable(text), turn=turn, hidden=True, terms="", length=0, run_id=place.run_id, **columns
    )
    records.insert(tx, [row])
    link(tx, [one.id for one in behind], row.id, Edge.INFORMED)
