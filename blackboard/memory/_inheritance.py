"""Start a successor's scope from its predecessors' memories."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Literal

from ..board import (
    UNKNOWN,
    Authority,
    InputError,
    Principal,
    Record,
    Remembered,
    checked_scope,
    digest,
    moment,
    principal,
    to_json,
    validate_text,
    within,
)
from ..store import EVERYWHERE, Database, Tx, audit, forks, new_id, records
from ..store.records import StoredRecord
from ..store.terms import indexed, shelf_of
from ._claims import insert
from ._endings import end_grants
from ._keys import is_outdated
from ._known_rules import is_a_rule
from ._rivals import occasions, ranked_against_rivals
from ._rows import (
    Support,
    View,
    columns_from_supports,
    giver_of,
    is_live,
    is_trait,
    last_said,
    matching,
    origin_of,
    require,
    union,
    unstored_copy,
)
from ._sources import has_unknown_sources
from ._supports import reinforce

TraitClass = Literal["capability", "style", "disposition"]
Mode = Literal["verbatim", "paraphrased", "intent"]


@dataclass(frozen=True)
class Inherit:
    """How a fork copies one memory. Return it from the `choose=` function of `rt.memory.fork`.

    Args:
        kind: What sort of trait it is: "capability", "style" or "disposition".
        mode: "verbatim" copies it whole. "paraphrased" keeps its fields under a new statement, and "intent" keeps
            only a new statement. Those two have at most `AGENT` authority.
        statement: The new statement, for those two modes.
    """

    kind: TraitClass
    mode: Mode = "verbatim"
    statement: str | None = None

    def __post_init__(self) -> None:
        if self.kind not in ("capability", "style", "disposition") or self.mode not in (
            "verbatim",
            "paraphrased",
            "intent",
        ):
            raise InputError(
                "A trait is a capability, style or disposition, kept verbatim, paraphrased or as intent."
            )
        if (self.mode == "verbatim") != (self.statement is None):
            raise InputError("Give a new statement for a paraphrase or an intent, and none for verbatim.")
        validate_text(self.statement or "", "A statement")


@dataclass(frozen=True)
class Trait:
    """One memory that a fork copied.

    Attributes:
        id: The copy's id.
        origin: The original's id.
        predecessor: The scope that it came from.
        at: Its time.
        kind: As in `Inherit`.
        mode: As in `Inherit`.
    """

    id: str
    origin: str
    predecessor: str
    at: datetime
    kind: TraitClass
    mode: Mode


@dataclass(frozen=True)
class Receipt:
    """What a fork handed over. It never changes, whatever later becomes of the traits."""

    id: str
    lineage: str
    predecessors: tuple[str, ...]
    successor: str
    at: datetime
    traits: tuple[Trait, ...]


def standards(record: Record) -> Inherit | None:
    """What a member or owner stands behind carries over word for word. Drafts by a model or a stranger do not."""
    if record.authority < Authority.MEMBER and not (record.inherited_from and is_trait(record.source)):
        return None
    return Inherit(
        "capability" if record.type == "Skill" else "style" if record.type == "Preference" else "disposition"
    )


def fork(
    db: Database,
    predecessors: Sequence[str],
    successor: str,
    by: Principal,
    choose: Callable[[Record], Inherit | None],
) -> Receipt:
    principal(by, at_least=Authority.OWNER, to="fork memory")
    sources = [checked_scope(scope) for scope in dict.fromkeys(predecessors)]
    if not sources or checked_scope(successor) in sources:
        raise InputError("A fork needs one or more predecessors, and a successor that is none of them.")
    with db.read() as tx:
        offered = {
            record.id: (scope, record) for scope in sources for record in _offered(tx, scope, successor)
        }
        given = records.among(tx, "id", offered, {"min_giver": int(Authority.MEMBER)})
        # A rule that a tool stored for a member has less authority than its giver, and must not be left behind.
        rules = {
            row.id: Inherit("disposition") for row in given if choose is standards and is_a_rule(tx, row)
        }
    chosen = [
        (scope, record, how)
        for scope, record in offered.values()
        if (how := choose(record) or rules.get(record.id))
    ]
    with db.write(EVERYWHERE) as tx:
        tx.allow_pauses()
        id = new_id("fork")
        rows = records.load(tx, [record.id for _, record, _ in chosen])
        traits = [
            [
                _copy(tx, rows[record.id], id, scope, successor, how),
                record.id,
                scope,
                rows[record.id].at,
                how.kind,
                how.mode,
            ]
            for scope, record, how in chosen
            if record.id in rows and is_live(rows[record.id], tx.now)
        ]
        lineage = forks.lineage_of(tx, sources) or new_id("line")
        forks.create(tx, forks.StoredFork(id, lineage, successor, sources, traits, tx.now))
        row = {"predecessors": to_json(sources), "successor": successor, "traits": to_json(traits)}
        audit.log(tx, "fork", id, {"lineage": lineage, "receipt": digest(row)}, actor=by.name)
        return receipt(tx, id)


def _offered(tx: Tx, scope: str, successor: str) -> list[Record]:
    view = View(scope)
    rows = records.find(tx, view.sees(tx.now), matching({}), {"memories": True, "shown_to": ""})
    amended: dict[tuple[str | None, str | None], int] = {}
    for own in records.find(tx, {"scope": successor, "keyed": True, "live_at": tx.now}):
        if not is_trait(own.source):
            amended[own.type, own.key] = max(own.authority, amended.get((own.type, own.key), 0))
    # The successor's own claim under a key keeps a trait out only if it could have superseded it.
    unseen = [
        row
        for row in rows
        if not within(successor, row.scope) and row.authority > amended.get((row.type, row.key), -1)
    ]
    return [record for record in ranked_against_rivals(tx, view, unseen) if record.state == "live"]


def _copy(tx: Tx, row: StoredRecord, fork_id: str, predecessor: str, successor: str, how: Inherit) -> str:
    supports, notes = origin_of(row)
    # Reworded text is nobody's statement until a person confirms it.
    authority = row.authority if how.mode == "verbatim" else min(row.authority, int(Authority.AGENT))
    speakers = [*union(one.speakers for one in supports)]
    giver = giver_of(row)
    if row.scope.partition("/")[0] != successor.partition("/")[0]:
        # One tenant's people are not named to another.
        speakers = []
        giver = giver._replace(name=None)
    support = Support(
        authority,
        row.confidence,
        row.expires,
        [row.id],
        speakers,
        [fork_id],
        since=tx.now,
        said=last_said(row),
        giver=list(giver),
        origins=[[UNKNOWN, 0, ""]] if has_unknown_sources(row) else (),
    )
    if supports[0].cut_short:
        support = replace(support, cut_short=True, own_end=supports[0].own_end)
    value: Any = json.loads(row.value or "{}")
    if how.statement is not None:
        value = value if how.mode == "paraphrased" else {"type": Remembered.__name__, "data": {}}
        value["data"]["statement"] = how.statement
        row = replace(row, type=value["type"], text=how.statement, value=to_json(value))
    homes: dict[str, Any] = {"homes": notes["homes"]} if "homes" in notes and how.mode != "intent" else {}
    if notes.get("prohibits") and how.mode != "intent":
        homes["prohibits"] = True
    counted = "identity" in notes and how.mode == "verbatim"
    sources = {"identity": notes["identity"], "occasions": occasions(tx, row)} if counted else {}
    new = unstored_copy(
        row,
        scope=successor,
        source=fork_id,
        created=tx.now,
        run_id=None,
        fingerprint=digest(successor, row.key, row.subject, value, authority)[:32],
        **columns_from_supports([support], {"inherited_from": predecessor, **homes, **sources}),
        **indexed(row.text, successor, shelf_of(row.type, row.hidden)),
    )
    if twins := records.among(tx, "fingerprint", [new.fingerprint], {"live_at": tx.now}):
        return reinforce(tx, twins[0], support).id
    if is_outdated(tx, new, ()):
        new.state = "superseded"
        new.ended = tx.now
    return insert(tx, new, support).id


def receipt(tx: Tx, id: str) -> Receipt:
    row = forks.find(tx, id)
    traits = tuple(
        Trait(id, origin, scope, moment(at), kind, mode) for id, origin, scope, at, kind, mode in row.traits
    )
    return Receipt(row.id, row.lineage, tuple(row.predecessors), row.successor, moment(row.created), traits)


def rescind(db: Database, id: str, by: Principal, reason: str) -> None:
    principal(by, at_least=Authority.OWNER, to="rescind a trait")
    if not validate_text(reason, "A reason").strip():
        raise InputError("Rescinding needs a reason. Say why the trait no longer holds.")
    with db.write(EVERYWHERE) as tx:
        tx.allow_pauses()
        row = require(tx, id)
        if not is_trait(row.source) or row.ended is not None:
            raise InputError(f"{id} is not a standing inherited trait. Revoke it instead.")
        records.end(tx, [id], "rescinded")
        records.update(tx, [id], lifted=int(by.authority))
        reach = end_grants(tx, [id], f"{id}, which it relied on, was rescinded")
        audit.log(tx, "rescind", id, vars(reach), actor=by.name, reason=reason)
