"""Commands for what binds later calls: rules, and standing yeses. `revoke` lifts either."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

import typer

from ..board import DEFAULT_SCOPE, InputError, Record, checked_scope, within
from ..gate import StandingGrant
from ..hosting import rule_desk
from ..hosting._desk import Desk
from ..memory._prohibitions import what_it_forbids
from ._decision_commands import AgentOption
from ._shell import AnyScope, Scope, Shell, command, duration

app = typer.Typer()


def _desk(shell: Shell, agent: str | None, *, create: bool = False) -> Desk:
    loaded = shell.agents([agent])
    desk = shell.desk(shell.open(loaded, create=create, with_model=False))
    return replace(desk, agents={one.agent.name: one.agent for one in loaded})


def describe_rules(rules: Sequence[Record]) -> str:
    lines = []
    for rule in rules:
        givers = ", ".join(rule.speakers) or "someone"
        lines.append(f"{rule.id} in {rule.scope}, from {givers}: {rule.text!r}")
        if forbidden := what_it_forbids(rule):
            lines.append(f"  It forbids {forbidden}.")
        if rule.review:
            lines.append(f"  {rule.review}.")
    return "\n".join(lines) or "There are no rules."


def describe_standing(grants: Sequence[StandingGrant]) -> str:
    lines = []
    for one in grants:
        until = f", until {one.expiry:%Y-%m-%d %H:%M} UTC" if one.expiry else ""
        lines.append(
            f"{one.id} in {one.scope}, from {', '.join(one.approvers)}{until}: {one.step}: {one.covers!r}"
        )
    return "\n".join(lines) or "No yes is standing."


def patterns_in(pairs: Sequence[str]) -> dict[str, str]:
    where: dict[str, str] = {}
    for pair in pairs:
        name, _, pattern = pair.partition("=")
        if not (name and pattern):
            raise InputError(f"{pair!r} is no argument with a pattern. Write it like path=migrations/**.")
        if name in where:
            raise InputError(f"{name} has two patterns. Give a rule for each.")
        where[name] = pattern
    return where


@command(app)
def rules(shell: Shell, scope: AnyScope = None, agent: AgentOption = None) -> None:
    """List the rules that nobody has lifted, and say which are in doubt."""
    found = [one for one in rule_desk.rules(_desk(shell, agent)) if _bears_on(one.scope, scope)]
    shell.show(found, describe_rules(found))


@command(app)
def standing(shell: Shell, scope: AnyScope = None) -> None:
    """List the yeses that also cover later calls or runs."""
    found = [one for one in shell.open().standing() if _bears_on(one.scope, scope)]
    shell.show(found, describe_standing(found))


def _bears_on(own: str, scope: str | None) -> bool:
    return scope is None or within(own, checked_scope(scope)) or within(scope, own)


@command(app, acts=True)
def forbid(
    shell: Shell,
    statement: Annotated[str, typer.Argument(help="The rule in your words. A refusal quotes it.")],
    tool: Annotated[str, typer.Option(help="The name of a tool or an effect, or a glob.")],
    where: Annotated[
        list[str] | None, typer.Option(metavar="ARGUMENT=GLOB", help="Only the calls whose argument matches.")
    ] = None,
    scope: Scope = DEFAULT_SCOPE,
    ttl: Annotated[str | None, typer.Option(help="Such as 30d. Default: until it is revoked.")] = None,
    agent: AgentOption = None,
) -> None:
    """Give a prohibition."""
    lasting = duration(ttl) if ttl else None
    desk = _desk(shell, agent, create=True)
    rule = rule_desk.forbid(desk, scope, statement, tool, patterns_in(where or ()), lasting)
    shell.show(rule, describe_rules([rule]))
