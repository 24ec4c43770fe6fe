"""Rules and standing yeses, as one person may list and give them. `memory_desk.revoke` lifts either."""

from collections.abc import Mapping
from datetime import timedelta

from .._runtime import host_of
from ..actions import graph_of
from ..board import Record, checked_scope, validated
from ..gate import StandingGrant
from ..memory._kinds import Prohibition
from ._desk import Desk


def rules(desk: Desk) -> list[Record]:
    """Those that bind any run in this person's scopes."""
    _introduce_agents(desk)
    found = {one.id: one for tenant in _tenants(desk) for one in desk.rt.memory.rules(scope=tenant)}
    return [desk.shown(one) for one in found.values() if desk.reads(one.scope)]


def standing(desk: Desk) -> list[StandingGrant]:
    found = {one.id: one for tenant in _tenants(desk) for one in desk.rt.standing(scope=tenant)}
    return [one for one in found.values() if desk.reads(one.scope)]


def _tenants(desk: Desk) -> list[str | None]:
    return list(dict.fromkeys(scope and scope.partition("/")[0] for scope in desk.scopes))


def _introduce_agents(desk: Desk) -> None:
    """Only their guards and tools can say what is a rule, and whether a prohibition names anything."""
    for agent in desk.agents.values():
        host_of(desk.rt).introduce(graph_of(agent))


def forbid(
    desk: Desk, scope: str, statement: str, tool: str, where: Mapping[str, str], ttl: timedelta | None = None
) -> Record:
    """Returns the rule. If it names no known tool or argument, its `review` says so."""
    by = desk.acting(checked_scope(scope))
    rule = validated(Prohibition, {"statement": statement, "tool": tool, "where": dict(where)})
    given = desk.rt.memory.forbid(rule, by=by, scope=scope, ttl=ttl)
    return next((one for one in rules(desk) if one.id == given.id), given)
