"""Hold a call against the prohibitions in its scope, and against the rules that its guards can no longer read."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...actions import Spec
from ...board import Authority, Origin, visible_from
from ...gate import Doubted, Prohibited, Reason
from ...memory._known_rules import UNREADABLE, why_idle
from ...memory._prohibitions import Ban, ban_in, keys_in
from ...memory._rows import giver_of, origin_of
from ...memory._rules import Rule, RuleFloor, rules_among, tool_mark
from ...memory._sources import origins_of
from ...store import Tx, Where, records
from ...tools import name_for_models
from .._outlines import argument_names
from ..journal import rows
from ._interface import StepRuntime

_log = logging.getLogger("blackboard.memory")


@dataclass
class Prohibitions:
    prohibited: list[Prohibited] = field(default_factory=list)
    doubts: list[Doubted] = field(default_factory=list)
    others: dict[str, Ban] = field(default_factory=dict)
    """Those that name some other tool."""


def prohibitions_on(rt: StepRuntime, tx: Tx, spec: Spec, calls: Sequence[Mapping[str, Any]]) -> Prohibitions:
    """`calls` has the arguments of one call, or of each item of a list that is confirmed as a whole."""
    found = Prohibitions()
    scope = rt.journal.scope
    if not records.any_prohibition(tx, visible_from(scope)):
        return found
    for rule in filter(
        lambda rule: _binds(rt, rule), rules_among(tx, scope, Where(prohibitions=True), RuleFloor())
    ):
        row = rule.row
        ban = ban_in(row)
        why = None
        if ban is None:
            if row.subject in (None, tool_mark(spec.name)):
                why = rule.doubt
        elif not (ban.names(spec.name) or ban.names(name_for_models(spec.name))):
            found.others[row.id] = ban
        elif any(map(ban.covers, calls)) and rule.doubt is None:
            found.prohibited.append(Prohibited(row.id, giver_of(row).name or "someone", row.text))
        elif any(map(ban.covers, calls)):
            why = rule.doubt
        elif not ban.is_a_glob and (
            unknown := ban.unknown_argument([*argument_names(spec), *keys_in(list(calls))])
        ):
            why = f"{spec.name} has no argument {unknown!r}"
        if why:
            found.doubts.append(Doubted(row.id, row.text, why, spec.ask))
    return found


def _binds(rt: StepRuntime, rule: Rule) -> bool:
    if (rule.row.giver or 0) >= Authority.MEMBER:
        return True
    requester = rt.principal
    return requester is not None and any(
        one.given_by.name == requester.name for one in origin_of(rule.row)[0]
    )


def rules_quoted(tx: Tx, reasons: Iterable[Reason]) -> list[Origin]:
    """A refusal gives the model a rule's words, which are then a source like any other."""
    ids = [reason.rule for reason in reasons if isinstance(reason, Prohibited | Doubted)]
    return [origin for row in records.load(tx, ids).values() for origin in origins_of(row)]


def unreadable_rules(rt: StepRuntime, tx: Tx, spec: Spec) -> Iterator[Doubted]:
    known = rt.host.known.get(rt.graph)
    for kind in (kind for kind in (known.unreadable if known else ()) if kind.tool == spec.name):
        of_that_type = Where(type=kind.type, min_giver=int(Authority.MEMBER))
        for rule in rules_among(tx, rt.journal.scope, of_that_type, kind.floor):
            yield Doubted(rule.row.id, rule.row.text, UNREADABLE, spec.ask)


def report_idle(rt: StepRuntime, tx: Tx, bans: Mapping[str, Ban]) -> None:
    """Once in a run, for each prohibition that can match nothing."""
    fresh = {id: ban for id, ban in bans.items() if id not in rt.state.idle_rules}
    if not fresh:
        return
    for id, why in zip(fresh, why_idle(tx, list(fresh.values())), strict=True):
        if why:
            rt.journal.add(rows.IdleRule(rule=id, why=why))
            _log.warning(
                "The prohibition %s forbids nothing, since %s. Revoke it, and give it again.", id, why
            )
