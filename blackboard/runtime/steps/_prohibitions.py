"""Hold a call against the prohibitions in its scope, and against the rules that its guards can no longer read."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from ...actions import Spec
from ...board import Authority, visible_from
from ...gate import Doubted, Prohibited
from ...memory._known_rules import UNREADABLE, why_idle
from ...memory._prohibitions import Ban, ban_in, keys_in
from ...memory._rows import giver_of, origin_of
from ...memory._rules import Rule, RuleFloor, rules_among, tool_mark
from ...models import name_for_models
from ...store import Tx, Where, records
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


def prohibitions_on(rt: StepRuntime, tx: Tx, spec: Spec, arguments: Mapping[str, Any]) -> Prohibitions:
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
            if row.subject == tool_mark(spec.name) or (row.subject is None and spec.effect):
                why = rule.doubt
        elif not (ban.names(spec.name) or ban.names(name_for_models(spec.name))):
            found.others[row.id] = ban
        elif ban.covers(arguments) and rule.doubt is None:
            found.prohibited.append(Prohibited(row.id, giver_of(row).name or "someone", row.text))
        elif ban.covers(arguments):
            why = rule.doubt
        elif not ban.is_a_glob and (
            unknown := ban.unknown_argument([*argument_names(spec), *keys_in(arguments)])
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
