"""What a new claim under a key does to the others: supersede, override or contest them."""

from typing import Any

from sqlalchemy import bindparam, select

from ..board import visible_from
from ..store import IDS, AnyRow, Edge, Tx, audit, link_each
from ..store.tables import records, under
from ._ending import cascade, end_grants
from ._rows import R, live_at, precedence

_RELATED = (
    select(records)
    .where(
        R.scope.in_(bindparam("wider", expanding=True))
        | under(R.scope, bindparam("scope", type_=R.scope.type)),
        R.type == bindparam("type"),
        R.key == bindparam("key"),
        live_at(bindparam("now")),
    )
    .order_by(R.seq)
)
_SUPERSEDE = records.update().where(R.id.in_(IDS))


def settle_key(tx: Tx, new: Any) -> str:
    """Returns the state of the new claim: live, or contested if a stronger one stands in its scope."""
    if new.key is None:
        return "live"
    place = {"scope": new.scope, "wider": visible_from(new.scope), "type": new.type, "key": new.key}
    found = [row for row in tx.all(_RELATED, now=tx.now, **place) if row.id != new.id]
    rivals = [row for row in found if row.scope == new.scope]
    link_each(tx, [(new.id, row.id) for row in rivals if row.value != new.value], Edge.CONTRADICTS)
    if beaten := [row for row in rivals if row.authority <= new.authority]:
        _supersede(tx, new, beaten)
    if outranked := [row.id for row in found if row.scope != new.scope and precedence(row) < precedence(new)]:
        _override(tx, new, outranked)
    if stronger := [row.id for row in rivals if row.authority > new.authority]:
        audit.log(tx, "contest", new.id, {"against": stronger})
        return "contested"
    return "live"


def _supersede(tx: Tx, new: Any, beaten: list[AnyRow]) -> None:
    # A run's updates may cite what they replace, and must not take each other down.
    ending = cascade(tx, beaten, revoked=False, spare=[new.id], run_id=new.run_id)
    reach, ids = ending.reach(tx, spare=new.run_id), [row.id for row in beaten]
    tx.among(_SUPERSEDE, ids, state="superseded", ended=tx.now)
    ending.carry_out(tx, reach, f"{ids[0]}, which it relied on, was superseded by {new.id}")
    audit.log(tx, "supersede", ids[0], {"by": new.id, **vars(reach)})


def _override(tx: Tx, new: Any, outranked: list[str]) -> None:
    """They stay in force elsewhere. Runs that can see the new claim lose what they were granted from them."""
    reason = f"a memory that it relied on was overridden by {new.id}"
    reach = end_grants(tx, outranked, reason, under=new.scope, run_id=new.run_id)
    if reach.grants or reach.requests:
        audit.log(tx, "override", outranked[0], {"by": new.id, **vars(reach)})
